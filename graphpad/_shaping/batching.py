"""Joining graphs, padding them, and taking them apart again."""

from collections.abc import Iterable, Sequence

import numpy as np

from .._structures.arrays import Array, is_traced, namespace, true_first
from .._structures.concat import (
    checked_table,
    concatenate,
    has_concrete_padding,
    real_table,
    snapshots,
)
from .._structures.form import GLOBALS
from .._structures.graph import Graph, check_graph
from .._structures.report import all_of
from .._structures.table import (
    Table,
    head,
    lift,
    lower,
    on_device,
    one_graph,
    rebase,
    rows_of_graph,
    rows_of_table,
    starts_of_table,
)
from .._structures.validate import is_intact, to_host
from .budget import Budget
from .conditions import check_names, enforce, tally_graph
from .fill import Fill
from .layout import lay_out
from .stacking import unstack
from .tally import add_tallies, tally_prefix


def pad(graph: Graph, budget: Budget, *, fill: Fill = None) -> Graph:
    """Give `graph` the shapes of `budget`. A padded graph grows or shrinks.

    Padding goes at the end and is written afresh. The first padding graph owns the spare rows,
    and padding indices are spread over padding rows.

    Args:
        graph: Any unstacked graph.
        budget: The shapes that come out. Static.
        fill: Values for padding rows in place of zeros, by set (or `"globals"`) and then by leaf:
            `{"edges": {"shift": [1.0, 0.0, 0.0]}}`. Padding edges have length zero, where the
            gradient of a norm is NaN, so vectors usually need one.

    Returns:
        The padded graph. If traced data does not fit, it is all padding, with `overflow` true.

    Raises:
        BudgetError: If shapes or concrete values show that the graph does not fit.

    >>> padded = gp.pad(gp.Graph.from_edges([0], [1], 2), gp.Budget(2, nodes=4, edges=3))
    >>> padded.n_node.tolist(), padded.senders.tolist()
    ([2, 2], [0, 2, 3])
    """
    check_graph(graph, "pad")
    table = checked_table(graph)
    ok = all_of([enforce(table.form, tally_graph(graph, budget), budget), is_intact(graph)])
    ids = first_ids(graph.num_real, budget.graphs)
    return lay_out(table, None, ids, ok, budget, fill)


def batch(graphs: Iterable[Graph], budget: Budget | None = None, *, fill: Fill = None) -> Graph:
    """Join the real graphs of `graphs` into one graph, and pad it if there is a `budget`.

    All graphs need one schema. Without a budget the result is unpadded, unless an input is padded:
    then capacities add. `fill` and failures are as in `pad`.

    >>> graph = gp.Graph.from_edges([0], [1], 2)
    >>> gp.batch([graph, graph]).receivers
    array([1, 3], dtype=int32)
    """
    if isinstance(graphs, Graph):
        raise TypeError("batch takes a list of graphs; for a single one, use gp.pad")
    graphs = list(snapshots(graphs))
    if not graphs:
        raise ValueError(
            "cannot batch no graphs: the schema is unknown. gp.empty_batch(spec, budget) makes "
            "a batch that is all padding."
        )
    table = concatenate(graphs, "batch")
    unpadded_leaves = table.form.num_leaves
    padded = [graph for graph in graphs if len(graph._leaves) > unpadded_leaves]
    if budget is None:
        if not padded and fill is not None:
            raise ValueError("fill needs a budget: without one there is no padding to fill")
        rows = _total_rows(graphs, table)
        if not padded:
            return lift(table, rows)
        budget = Budget(rows.pop(GLOBALS), rows)
    check_names(table.form, budget)

    # Padding whose place is traced is still in the table, between the real graphs.
    trimmed = all(has_concrete_padding(graph, lower(graph)) for graph in padded)
    if trimmed and not is_traced(*table.sizes.values()):
        tally = tally_prefix(table, rows_of_table(table), None, budget._least)
    else:
        tally = add_tallies([tally_graph(graph, budget) for graph in graphs])
    doubtful = graphs if is_traced(*table.arrays()) else padded
    ok = all_of([enforce(table.form, tally, budget), *map(is_intact, doubtful)])
    if trimmed:
        return lay_out(table, None, first_ids(table.num_graphs, budget.graphs), ok, budget, fill)
    real = [first_ids(graph.num_real, real_table(graph).num_graphs) >= 0 for graph in graphs]
    ids, table = true_first(namespace(real).concatenate(real)), on_device(table)
    return lay_out(table, starts_of_table(table), ids, ok, budget, fill)


def unpad(graph: Graph) -> Graph:
    """The real graphs as one unpadded graph of NumPy arrays. Raises if it has overflowed."""
    check_graph(graph, "unpad", stacked=True)
    graph = to_host(graph, "unpad")
    if graph._lead:
        return batch([unpad(shard) for shard in unstack(graph)])
    table = head(lower(graph), int(graph.num_real))
    return lift(table, rows_of_table(table))


def unbatch(graph: Graph) -> list[Graph]:
    """Each real graph on its own, as NumPy arrays. Raises if the batch has overflowed.

    >>> [int(g.n_node[0]) for g in gp.unbatch(gp.Graph.from_edges([], [], [2, 0, 1]))]
    [2, 0, 1]
    """
    graph = to_host(graph, "unbatch")
    if graph._lead:
        return [single for shard in unstack(graph) for single in unbatch(shard)]
    table = rebase(real_table(graph), local=True)
    starts = starts_of_table(table)
    return [one_graph(table, starts, index) for index in range(table.num_graphs)]


def first_ids(count: int | Array, slots: int) -> Array:
    """0 to `count - 1`, then -1, `slots` in all."""
    ids = np.arange(slots, dtype=np.int32)
    if isinstance(count, int):
        ids[count:] = -1
        return ids
    return namespace([count]).where(ids < count, ids, np.int32(-1))


def _total_rows(graphs: Sequence[Graph], table: Table) -> dict[str, int]:
    """The summed length of each axis, padding included."""
    if not is_traced(*table.sizes.values()) and not any(graph.is_padded for graph in graphs):
        return rows_of_table(table)
    counts = [rows_of_graph(graph) for graph in graphs]
    return {axis: sum(rows[axis] for rows in counts) for axis in table.form.axes}
