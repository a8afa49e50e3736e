"""Joining graphs into a batch, and taking them apart again."""

from collections.abc import Iterable, Sequence

import jax

from .._core.arrays import is_traced, namespace, true_first
from .._core.checks.overflow import Cause, main_cause, unless
from .._core.checks.traced import fault_in, with_strays_out_of_range
from .._core.checks.validate import to_host
from .._core.graphs.graph import Graph, cause_of, check_graph, leading_axes
from .._core.graphs.stacking import unstack
from .._core.tables.columns import GraphColumns
from .._core.tables.convert import axis_lengths, to_graph, to_table
from .._core.tables.join import join_graphs, real_table, snapshots
from .._core.tables.table import Table, first_graphs, on_device, rebase, total_rows_by_axis
from .assemble import first_ids, nan_columns_if, pad_chosen_graphs
from .budget import Budget
from .conditions import enforce
from .counts import add_counts, count_all_graphs, count_real_graphs
from .fill import Fill
from .limits import Limits, limits_of
from .no_budget import budget_of_lengths, check_fill_has_budget
from .pad import pad_first_graphs


@jax.named_scope("batch")
def batch(graphs: Iterable[Graph], budget: Budget | None = None, *, fill: Fill = None) -> Graph:
    """Join the real graphs of `graphs` into one graph, and pad it if there is a `budget`.

    Args:
        graphs: Graphs of one schema. Each may hold several graphs, and may be padded.
        budget: The shapes of the result. Without one, the result is unpadded, unless an input is
            padded. In that case each axis is as long as the inputs' axes together.
        fill: The values of padding rows, as in `gp.pad`.

    Returns:
        One graph. If traced data does not fit, it overflows, as in `gp.pad`.

    Raises:
        BudgetError: If shapes or concrete values show that the graphs do not fit.

    >>> graph = gp.Graph.from_edges([0], [1], 2)
    >>> gp.batch([graph, graph]).receivers.tolist()
    [1, 3]
    >>> gp.batch([graph, graph], gp.Budget(3, nodes=8, edges=4)).n_node.tolist()
    [2, 2, 4]
    """
    if isinstance(graphs, Graph):
        raise TypeError("batch takes a list of graphs; for a single one, use gp.pad")
    graphs = list(snapshots(graphs))
    if not graphs:
        raise ValueError(
            "cannot batch no graphs: the schema is unknown. gp.empty_batch(spec, budget) makes "
            "a batch that is all padding."
        )
    table, parts = join_graphs(graphs, "batch")
    if budget is None:
        if not parts or not any(graph.is_padded for graph in graphs):
            check_fill_has_budget(fill, budget)
            return _unpadded_batch(graphs, table)
        budget = budget_of_lengths(_summed_lengths(graphs))
    limits = limits_of(table.schema, budget)
    if parts and is_traced(*table.arrays(), *(graph.num_real for graph in graphs)):
        return _pad_traced_inputs(graphs, table, parts, limits, fill)

    # Everything is concrete, so the table holds the real graphs and nothing else.
    enforce(count_all_graphs(table.sizes, total_rows_by_axis(table), limits), limits)
    cause = main_cause(map(cause_of, graphs)) if parts else Cause.NONE
    return pad_first_graphs(table, table.num_graphs, cause, limits, fill)


def _unpadded_batch(graphs: Sequence[Graph], table: Table) -> Graph:
    table = with_strays_out_of_range(table)
    if is_traced(*table.sizes.values()):
        return to_graph(table, _summed_lengths(graphs))
    return to_graph(table, total_rows_by_axis(table))


def _pad_traced_inputs(
    graphs: Sequence[Graph], table: Table, parts: Sequence[Table], limits: Limits, fill: Fill
) -> Graph:
    """Pad the joined `table` of graphs that have traced arrays, and their own `parts` of it."""
    inputs = list(zip(graphs, parts, strict=True))
    counts = add_counts([count_real_graphs(graph, part.sizes, limits) for graph, part in inputs])
    faults = [fault_in(graph, part) for graph, part in inputs]
    cause = main_cause([unless(enforce(counts, limits), Cause.ROOM), *faults])
    if not any(g.is_padded and is_traced(g.num_real, *part.sizes.values()) for g, part in inputs):
        return pad_first_graphs(table, table.num_graphs, cause, limits, fill)

    # Padding whose place is traced is still in the table, between the real graphs.
    is_real = [first_ids(graph.num_real, part.num_graphs) >= 0 for graph, part in inputs]
    ids = true_first(namespace(is_real).concatenate(is_real))
    columns = GraphColumns(nan_columns_if(cause, on_device(table)))
    return pad_chosen_graphs(columns, ids, cause, limits, fill)


def _summed_lengths(graphs: Sequence[Graph]) -> dict[str, int]:
    """The length of each axis over all the graphs, padding included."""
    lengths = [axis_lengths(graph) for graph in graphs]
    return {axis: sum(own[axis] for own in lengths) for axis in lengths[0]}


def unpad(graph: Graph) -> Graph:
    """Remove the padding, and return the real graphs as one graph of NumPy arrays.

    The result is NumPy even if `graph` holds JAX arrays, and this cannot run under `jit`. The
    shards of a stacked graph are joined.

    Raises:
        BudgetError: If the graph has overflowed. The message gives the cause.

    >>> padded = gp.pad(gp.Graph.from_edges([0], [1], 2), gp.Budget(2, nodes=5, edges=3))
    >>> padded.n_node.tolist(), gp.unpad(padded).n_node.tolist()
    ([2, 3], [2])
    """
    check_graph(graph, "unpad", stacked=True)
    graph = to_host(graph, "unpad")
    if leading_axes(graph):
        return batch([unpad(shard) for shard in unstack(graph)])
    table = first_graphs(to_table(graph), int(graph.num_real))
    return to_graph(table, total_rows_by_axis(table))


def unbatch(graph: Graph) -> list[Graph]:
    """Split a batch into a list of its real graphs, each made of NumPy arrays.

    The results are NumPy even if `graph` holds JAX arrays, and this cannot run under `jit`.

    Raises:
        BudgetError: If the batch has overflowed. The message gives the cause.

    >>> [int(g.n_node[0]) for g in gp.unbatch(gp.Graph.from_edges([], [], [2, 0, 1]))]
    [2, 0, 1]
    """
    graph = to_host(graph, "unbatch")
    if leading_axes(graph):
        return [single for shard in unstack(graph) for single in unbatch(shard)]
    columns = GraphColumns(rebase(real_table(graph), local=True))
    return [columns.graph(index) for index in range(len(columns))]
