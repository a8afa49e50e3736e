"""One padded graph from a table: the operation behind `pad`, `batch`, `take` and `select`.

The callers have checked that the graphs fit. If `ok` is false, the result is all padding, and its
`overflow` is set.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, gather, namespace, resize
from .._core.columns import GraphColumns
from .._core.convert import to_graph
from .._core.graph import Graph, Padding
from .._core.report import MaybeTracedBool, negate
from .._core.table import Table, on_device
from .device_rows import DeviceRows, runs_of
from .fill import Fill, resolve_fill
from .host_rows import PrefixRows, run_movers
from .layout import Layout, held_rows, lay_out, lay_out_first
from .limits import Limits
from .rows import Movers, column_jobs, padded_table


def pad_first_graphs(
    table: Table, count: int | Array, ok: MaybeTracedBool, limits: Limits, fill: Fill
) -> Graph:
    """The first `count` graphs of a table, padded."""
    if table.num_graphs <= 1:  # Its indices count from row 0 either way, and need no shift.
        table = table._replace(local=False)
    if not _all_on_host(table, count, ok, fill):
        table, ids = on_device(table), first_ids(count, limits.budget.graphs)
        return _compiled_assemble(limits, table, ids, ok, resolve_fill(table, fill))
    layout = lay_out_first(table.sizes, int(count) if ok else 0, limits)
    movers: Movers = {axis: PrefixRows(rows) for axis, rows in layout.axes.items()}
    return _assemble(limits, table, layout, movers, resolve_fill(table, fill), np.asarray(not ok))


def pad_chosen_graphs(
    columns: GraphColumns, ids: Array, ok: MaybeTracedBool, limits: Limits, fill: Fill
) -> Graph:
    """The graphs `ids`, padded. Any number of -1 may follow them."""
    table, ids = columns.table, resize(ids, limits.budget.graphs, -1)
    if not _all_on_host(table, ids, ok, fill):
        columns = columns.with_table(on_device(table))
        return _compiled_assemble(limits, columns, ids, ok, resolve_fill(columns.table, fill))
    if not ok:
        ids = np.full_like(ids, -1)
    layout = lay_out(held_rows(table.sizes, ids, limits), limits)
    movers = run_movers(columns, ids, layout)
    return _assemble(limits, table, layout, movers, resolve_fill(table, fill), np.asarray(not ok))


def assemble_on_device(
    limits: Limits,
    source: Table | GraphColumns,
    ids: Array,
    ok: MaybeTracedBool,
    fills: Sequence[Array | None],
) -> Graph:
    """The traced form of both functions above, for exactly `budget.graphs` ids.

    From a plain table, the ids must be those of its first graphs.
    """
    table = source if isinstance(source, Table) else source.table
    if ok is not True:
        ids = jnp.where(ok, ids, -1)
    layout = lay_out(held_rows(table.sizes, ids, limits), limits)
    runs = dict(zip(layout.axes, runs_of(layout.begins, [*limits.capacity.values()]), strict=True))
    movers: Movers
    if isinstance(source, Table):
        movers = {axis: DeviceRows(None, rows, runs[axis]) for axis, rows in layout.axes.items()}
    else:
        movers = {
            key: DeviceRows(gather(starts, ids), layout.axes[axis], runs[axis])
            for key, axis, starts in source.all_starts()
        }
    # Under shard_map the flag must vary between shards, as the rest of the graph does.
    false_on_every_shard = layout.num_real < 0
    return _assemble(limits, table, layout, movers, fills, negate(ok) | false_on_every_shard)


_compiled_assemble = jax.jit(assemble_on_device, static_argnums=0)


def first_ids(count: int | Array, slots: int) -> Array:
    """0 to `count - 1`, then -1, `slots` in all."""
    ids = np.arange(slots, dtype=np.int32)
    return namespace([count]).where(ids < count, ids, np.int32(-1))


def _all_on_host(table: Table, chosen: int | Array, ok: MaybeTracedBool, fill: Fill) -> bool:
    return namespace([*table.arrays(), chosen, ok, *jax.tree.leaves(fill)]) is np


def _assemble(
    limits: Limits,
    table: Table,
    layout: Layout,
    movers: Movers,
    fills: Sequence[Array | None],
    overflow: Array,
) -> Graph:
    columns = [job() for job in column_jobs(table, layout, movers, fills)]
    padding = Padding(layout.num_real, overflow)
    return to_graph(padded_table(table, layout, columns), limits.capacity, padding)
