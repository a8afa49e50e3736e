"""Padding the first graphs of a table, which is how `pad`, `batch` and the edits end.

A host table is padded here, from top to bottom. Anything else is handed to `assemble.py`.
"""

import jax
import numpy as np

from .._core.arrays import Array, expand, is_traced
from .._core.checks.overflow import Cause, MaybeTracedCause, main_cause, unless
from .._core.checks.traced import fault_in
from .._core.checks.validate import checked_table
from .._core.graphs.graph import Graph, cause_of, check_graph, nan_if_overflowed, padding_after
from .._core.tables.convert import to_graph
from .._core.tables.table import Table
from .assemble import all_on_host, pad_first_on_device
from .budget import Budget
from .conditions import enforce
from .counts import count_real_graphs
from .fill import Fill, resolve_fill
from .layout import Layout, lay_out_first, padded_table, padding_targets
from .limits import Limits, limits_of

Targets = dict[tuple[str, str], Array]


@jax.named_scope("pad")
def pad(graph: Graph, budget: Budget, *, fill: Fill = None) -> Graph:
    """Pad `graph` to the shapes of `budget`.

    The padding goes at the end. The first padding graph owns the spare rows, and the indices of
    padding rows are spread over the padding rows of the set that they point into. If the graph is
    already padded, its padding is replaced, so it may grow or shrink.

    Args:
        graph: Any unstacked graph.
        budget: The shapes of the result. It is static under `jit`.
        fill: The values that padding rows get in place of zeros, by set (or `"globals"`) and then
            by leaf, as in `{"edges": {"shift": [1.0, 0.0, 0.0]}}`. Features that are vectors
            usually need one, because the gradient of a norm is NaN at zero. It is an error to name
            a feature that does not exist, or to give a value that its dtype cannot hold.

    Returns:
        The padded graph. If traced data does not fit or is malformed, its `overflow` is true, and
        its floats are NaN.

    Raises:
        BudgetError: If shapes or concrete values show that the graph does not fit.

    >>> padded = gp.pad(gp.Graph.from_edges([0], [1], 2), gp.Budget(2, nodes=4, edges=3))
    >>> padded.n_node.tolist(), padded.senders.tolist()
    ([2, 2], [0, 2, 3])
    """
    check_graph(graph, "pad")
    return pad_like(graph, budget, fill, None)


def pad_like(graph: Graph, budget: Budget, fill: Fill, like: Graph | None) -> Graph:
    """`pad`, but where `fill` says nothing, the padding holds what it does in `like`."""
    table, num_real = checked_table(graph), graph.num_real
    limits = limits_of(table.schema, budget)
    fits = enforce(count_real_graphs(graph, table.sizes, limits), limits)
    if is_traced(num_real, *table.arrays()):  # The checks above could see only the shapes.
        cause = main_cause([unless(fits, Cause.ROOM), fault_in(graph, table)])
    else:
        cause = cause_of(graph)
    return pad_first_graphs(table, num_real, cause, limits, fill, like)


def pad_first_graphs(
    table: Table,
    count: int | Array,
    cause: MaybeTracedCause,
    limits: Limits,
    fill: Fill,
    like: Graph | None = None,
) -> Graph:
    """The first `count` graphs of a table, padded. `resolve_fill` says what `like` is for.

    The caller has checked that they fit. If it gives a `cause` of overflow, the result is all
    padding, its `overflow` is set, and its floats are NaN.
    """
    if table.num_graphs <= 1:  # Its indices count from row 0 either way, and need no shift.
        table = table._replace(local=False)
    if not all_on_host(table, count, cause, fill):
        return pad_first_on_device(table, count, cause, limits, fill, like)

    fills = resolve_fill(table, fill, like)
    layout = lay_out_first(table.sizes, 0 if cause else int(count), limits)
    targets = targets_of_links(table, layout)
    columns = [padded_column(table, i, layout, fills[i], targets) for i in range(len(fills))]
    padded = padded_table(table, layout, columns)
    graph = to_graph(padded, limits.capacity, padding_after(cause, layout.num_real))
    return nan_if_overflowed(graph) if cause else graph


def targets_of_links(table: Table, layout: Layout) -> Targets:
    """For each axis that points into another, the rows that its padding rows point at."""
    targets = {}
    for axis, into in table.schema.links:
        source = layout.axes[axis]
        ranks = np.arange(source.capacity - int(source.used), dtype=np.int32)
        targets[axis, into] = padding_targets(ranks, source, layout.axes[into])
    return targets


def padded_column(
    table: Table, number: int, layout: Layout, fill: Array | None, targets: Targets
) -> np.ndarray:
    """One column of a host table as the batch has it: the real rows, and then the padding."""
    (_, axis, into), column = table.schema.columns[number], table.columns[number]
    rows = layout.axes[axis]
    shape, used = (rows.capacity, *column.shape[1:]), rows.used
    if into is None:
        out = np.zeros(shape, column.dtype)
        out[:used] = column[:used]
        if fill is not None:
            out[used:] = fill
        return out

    out = np.empty(shape, np.int32)
    shift = expand(layout.axes[into].begins.repeat(rows.held), out.ndim) if table.local else 0
    np.add(column[:used], shift, out=out[:used])
    out[used:] = expand(targets[axis, into], out.ndim)
    return out
