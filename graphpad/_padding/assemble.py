"""One padded graph from any graphs of a table on the host, or from a table on a device.

The callers have checked that the graphs fit. If they give a `cause` of overflow, the result is all
padding, its `overflow` is set, and its floats are NaN.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, is_traced, namespace, resize, rows_at
from .._core.checks.overflow import Cause, MaybeTracedCause, nan_if
from .._core.graphs.graph import Graph, nan_if_overflowed, padding_after
from .._core.tables.columns import GraphColumns
from .._core.tables.convert import to_graph
from .._core.tables.table import Table, on_device
from .device_rows import DeviceRows, runs_of
from .fill import Fill, resolve_fill
from .host_rows import run_movers
from .layout import Layout, held_rows, lay_out, padded_table
from .limits import Limits
from .rows import Movers, column_jobs


def pad_first_on_device(
    table: Table,
    count: int | Array,
    cause: MaybeTracedCause,
    limits: Limits,
    fill: Fill,
    like: Graph | None,
) -> Graph:
    """`pad_first_graphs`, where some of its arguments are JAX's arrays."""
    table, ids = on_device(table), first_ids(count, limits.budget.graphs)
    table, fills = nan_columns_if(cause, table), resolve_fill(table, fill, like)
    return _compiled_assemble(limits, table, ids, fills, _as_array(cause))


def pad_chosen_graphs(
    columns: GraphColumns, ids: Array, cause: MaybeTracedCause, limits: Limits, fill: Fill
) -> Graph:
    """The graphs `ids`, padded. Any number of -1 may follow them."""
    table, ids = columns.table, resize(ids, limits.budget.graphs, -1)
    if not all_on_host(table, ids, cause, fill):
        columns = columns.with_table(on_device(table))
        fills = resolve_fill(columns.table, fill)
        return _compiled_assemble(limits, columns, ids, fills, _as_array(cause))
    if cause:
        ids = np.full_like(ids, -1)
    layout = lay_out(held_rows(table.sizes, ids, limits), limits)
    movers = run_movers(columns, ids, layout)
    return _assemble(limits, table, layout, movers, resolve_fill(table, fill), cause)


def nan_columns_if(cause: MaybeTracedCause, table: Table) -> Table:
    """A table that is about to lose rows, so that an overflow reaches those rows' gradients too."""
    return table._replace(columns=[nan_if(cause > 0, column) for column in table.columns])


def assemble_on_device(
    limits: Limits,
    source: Table | GraphColumns,
    ids: Array,
    fills: Sequence[Array | None],
    cause: MaybeTracedCause = Cause.NONE,
) -> Graph:
    """The traced form of both functions above, for exactly `budget.graphs` ids.

    From a plain table, the ids must be those of its first graphs.
    """
    table = source if isinstance(source, Table) else source.table
    failed = cause > 0
    if failed is not False:
        ids = jnp.where(failed, -1, ids)
    layout = lay_out(held_rows(table.sizes, ids, limits), limits)
    runs = dict(zip(layout.axes, runs_of(layout.begins, [*limits.capacity.values()]), strict=True))
    movers: Movers
    if isinstance(source, Table):
        movers = {axis: DeviceRows(None, rows, runs[axis]) for axis, rows in layout.axes.items()}
    else:
        movers = {
            key: DeviceRows(rows_at(starts, ids), layout.axes[axis], runs[axis], failed)
            for key, axis, starts in source.all_starts()
        }
    return _assemble(limits, table, layout, movers, fills, cause)


_compiled_assemble = jax.jit(assemble_on_device, static_argnums=0)


def first_ids(count: int | Array, slots: int) -> Array:
    """0 to `count - 1`, then -1, `slots` in all."""
    ids = np.arange(slots, dtype=np.int32)
    return namespace([count]).where(ids < count, ids, np.int32(-1))


def all_on_host(table: Table, chosen: int | Array, cause: MaybeTracedCause, fill: Fill) -> bool:
    return namespace([*table.arrays(), chosen, cause, *jax.tree.leaves(fill)]) is np


def _as_array(cause: MaybeTracedCause) -> Array:
    return np.asarray(cause, np.int32) if isinstance(cause, int) else cause


def _assemble(
    limits: Limits,
    table: Table,
    layout: Layout,
    movers: Movers,
    fills: Sequence[Array | None],
    cause: MaybeTracedCause,
) -> Graph:
    columns = [job() for job in column_jobs(table, layout, movers, fills)]
    padding = padding_after(cause, layout.num_real)
    graph = to_graph(padded_table(table, layout, columns), limits.capacity, padding)
    return nan_if_overflowed(graph) if is_traced(cause) or cause else graph
