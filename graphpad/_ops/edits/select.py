"""Keeping some rows of a `Graph`. The public `select` is in `_data/edits/transforms.py`."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import (
    Array,
    ArrayLike,
    as_array,
    describe,
    is_traced,
    namespace,
    rows_at,
    splits_of,
    true_first,
)
from ..._core.checks.overflow import Cause, main_cause, unless
from ..._core.checks.report import MaybeTracedBool, to_python_bool
from ..._core.checks.traced import fault_in
from ..._core.graphs.graph import Graph, check_name
from ..._core.graphs.schema import GLOBALS, Schema
from ..._core.tables.convert import axis_lengths, to_graph
from ..._core.tables.table import Table, on_device
from ..._padding.assemble import nan_columns_if
from ..._padding.budget import Budget
from ..._padding.conditions import enforce
from ..._padding.counts import count_first_graphs
from ..._padding.fill import Fill
from ..._padding.limits import limits_of
from ..._padding.no_budget import check_fill_has_budget, own_budget
from ..._padding.pad import pad_first_graphs
from ..masks import real_rows
from .edge_order import by_sender_columns, checked_order


def checked_keep(
    keep: Mapping[str, ArrayLike], schema: Schema, rows: Mapping[str, int]
) -> dict[str, Array]:
    """The masks that a user gave, for sets with these `rows`."""
    if not isinstance(keep, Mapping):
        raise TypeError(f'keep maps sets to masks, as in {{"nodes": mask}}; got {describe(keep)}')
    masks = {}
    for name, chosen in keep.items():
        check_name(name, schema.sets)
        chosen = as_array(chosen)
        if chosen.shape != (rows[name],) or (chosen.size and chosen.dtype != bool):
            raise ValueError(
                f'keep["{name}"] must be bool[{rows[name]}], one for each row of that set and any '
                f"padding; got {describe(chosen)}"
            )
        masks[name] = chosen if chosen.size else chosen.astype(bool)
    return masks


def select_rows(
    graph: Graph,
    table: Table,
    keep: Mapping[str, Array],
    budget: Budget | None = None,
    *,
    fill: Fill = None,
    first: int = 0,
) -> Graph:
    """`gp.select` for a graph and its checked table. Messages number the graphs from `first`."""
    rows = axis_lengths(graph)
    kept = {axis: real_rows(graph, axis) for axis in table.schema.axes}
    for name, chosen in keep.items():
        kept[name] = kept[name] & chosen
    if namespace([*table.arrays(), *kept.values()]) is jnp:
        table, kept = on_device(table), jax.tree.map(jnp.asarray, kept)

    orders = by_sender_columns(table.schema)
    kept = _cascade(table, kept, orders.values())
    table = _with_kept_edges_listed(graph, table, kept, orders)
    rooted = _keeps_roots(table, kept[GLOBALS], real_rows(graph), first)
    kept[GLOBALS] = namespace(kept.values()).asarray(real_rows(graph))
    if budget is None and not graph.is_padded:
        return _unpadded(table, kept, fill)

    limits = limits_of(table.schema, own_budget(graph) if budget is None else budget)
    places, sizes = _places_and_sizes(table, kept)
    fits = enforce(count_first_graphs(sizes, rows, graph.num_real, limits), limits)
    causes = [unless(fits, Cause.ROOM), unless(rooted, Cause.ROOT), fault_in(graph, table)]
    cause = main_cause(causes)
    table = _compact(nan_columns_if(cause, table), kept, places, sizes, limits.capacity)
    return pad_first_graphs(table, graph.num_real, cause, limits, fill, like=graph)


def _unpadded(table: Table, kept: dict[str, Array], fill: Fill) -> Graph:
    if is_traced(*kept.values(), *table.sizes.values()):
        raise TypeError(
            "under jit, the shapes cannot depend on which rows are kept; give select a budget, or "
            "a padded graph"
        )
    check_fill_has_budget(fill, None)
    rows = {axis: int(keep.sum()) for axis, keep in kept.items()}
    return to_graph(_compact(table, kept, *_places_and_sizes(table, kept), rows), rows)


def _with_kept_edges_listed(
    graph: Graph, table: Table, kept: dict[str, Array], orders: Mapping[str, int]
) -> Table:
    """In the rows that are kept, each `"by_sender"` lists the kept edges, in the same order."""
    columns = list(table.columns)
    for name, number in orders.items():
        order, keep = checked_order(columns[number], real_rows(graph, name)), kept[name]
        listed = rows_at(order, true_first(rows_at(keep, order)))
        columns[number] = rows_at(listed, keep.cumsum(dtype=np.int32) - 1)
    return table._replace(columns=columns)


class _Sweep(NamedTuple):
    """The rows of each axis that are kept, before and after one look at every index."""

    before: dict[str, Array]
    after: dict[str, Array]


def _cascade(table: Table, kept: dict[str, Array], ignored: Collection[int]) -> dict[str, Array]:
    """Drop rows that point at dropped rows, by all but the `ignored` columns, until none does."""
    pointers = [
        (axis, into, table.columns[i])
        for i, (_, axis, into) in enumerate(table.schema.columns)
        if into is not None and i not in ignored
    ]

    def sweep(kept: dict[str, Array]) -> dict[str, Array]:
        kept = dict(kept)
        for axis, into, column in pointers:
            alive = rows_at(kept[into], column).all(axis=tuple(range(1, column.ndim)))
            kept[axis] = kept[axis] & alive
        return kept

    def again(last: _Sweep) -> _Sweep:
        return _Sweep(last.after, sweep(last.after))

    def has_dropped(last: _Sweep) -> Array:
        differs = [(last.before[axis] != last.after[axis]).any() for axis in kept]
        return namespace(differs).stack(differs).any()

    last = _Sweep(kept, sweep(kept))
    sources = {axis for axis, _, _ in pointers}
    if not any(into in sources for _, into, _ in pointers):
        return last.after
    if is_traced(*last.after.values()):
        # After a second sweep both masks vary between shards, as a loop's carry must.
        return jax.lax.while_loop(has_dropped, again, again(last)).after
    while has_dropped(last):
        last = again(last)
    return last.after


def _keeps_roots(table: Table, alive: Array, real: Array, first: int) -> MaybeTracedBool:
    """Whether every real graph's globals still have the rows that they point at."""
    roots = [
        column.label for column in table.schema.columns if column.axis == GLOBALS and column.into
    ]
    ok = not roots or to_python_bool((alive == real).all())
    if ok is False:
        raise ValueError(
            f"graph {first + int((alive != real).argmax())} would lose a row that its globals "
            f"point at ({', '.join(roots)}); keep that row, or replace the globals first"
        )
    return ok


def _places_and_sizes(
    table: Table, kept: dict[str, Array]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """For each axis: the number of kept rows before each row, and the kept rows of each graph."""
    places, sizes = {}, {}
    for axis, keep in kept.items():
        places[axis] = splits_of(keep.astype(np.int32))
        bounds = rows_at(places[axis], splits_of(table.sizes[axis]))
        sizes[axis] = bounds[1:] - bounds[:-1]
    return places, sizes


def _compact(
    table: Table,
    kept: dict[str, Array],
    places: dict[str, Array],
    sizes: dict[str, Array],
    capacity: Mapping[str, int],
) -> Table:
    """Move the kept rows to the front. What follows them is arbitrary, and no more than fits."""
    order = {axis: true_first(keep)[: capacity[axis]] for axis, keep in kept.items()}
    columns = []
    for (_, axis, into), column in zip(table.schema.columns, table.columns, strict=True):
        column = rows_at(column, order[axis])
        columns.append(column if into is None else rows_at(places[into], column))
    return table._replace(sizes=sizes, columns=columns)
