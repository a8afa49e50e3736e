"""Putting a new edge set into a graph, on the host or traced."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import jax
import numpy as np

from .._core.arrays import Array, PyTree, is_traced
from .._core.checks.overflow import Cause, MaybeTracedCause, main_cause, unless
from .._core.checks.traced import fault_in
from .._core.checks.validate import to_host
from .._core.errors import BudgetError
from .._core.features.index import Index
from .._core.frozen import unchecked
from .._core.graphs.graph import Graph, check_leaf_transfers, graph_namespace, schema_of
from .._core.graphs.schema import GLOBALS, Schema
from .._core.graphs.sets import EdgeSet
from .._core.tables.convert import axis_lengths, to_table
from .._data.dataset import Dataset, dataset_columns
from .._data.edits.chunked import StorePath
from .._data.edits.transforms import map_chunks
from .._data.edits.unstored import without_search_for
from .._data.searched import SEARCH_BYTES
from .._padding.batching import unpad
from .._padding.budget import Budget
from .._padding.conditions import enforce
from .._padding.counts import count_first_graphs
from .._padding.fill import Fill
from .._padding.limits import check_budget, limits_of
from .._padding.no_budget import check_fill_has_budget, own_budget
from .._padding.pad import pad_first_graphs, pad_like
from .._search.host.limits import FEW_ROWS, CheckCount

# From unpadded host graphs, and the number that messages give the first, to their new edges.
HostEdges: TypeAlias = Callable[[Graph, int], EdgeSet]


def check_replaceable(schema: Schema, name: str) -> None:
    """Raise if there is a set `name` that cannot make way for new edges."""
    if name in schema.sets and name not in schema.edge_sets:
        raise ValueError(f'"{name}" is a node set, so the new edges need another name')
    for field in schema.fields:
        if field.owner != name and schema.columns[field.columns[0]].into == name:
            raise ValueError(
                f'"{field.label}" points into "{name}", whose rows are about to be replaced. '
                "Give the new edges another name, or remove it first and make it again afterwards. "
                "graph.replace(sets=...) keeps only the sets that it is given, and data.map does "
                "that to a dataset."
            )


def with_set(graph: Graph, name: str, edges: EdgeSet) -> Graph:
    return graph.replace(sets={**graph.sets, name: edges})


def without_set(graph: Graph, name: str) -> Graph:
    return graph.replace(sets={key: rows for key, rows in graph.sets.items() if key != name})


def check_has_entry(budget: Budget, name: str, function: str) -> None:
    check_budget(budget)
    if name not in budget.sets:
        raise ValueError(
            f'{budget} has no entry for "{name}", which {function} makes; give it one, as '
            f'with budget.replace(sets={{"{name}": ...}})'
        )


def budget_for(graph: Graph, name: str, budget: Budget | None, function: str) -> Budget | None:
    """The shapes of the result. A padded graph that has the set `name` keeps its own."""
    if budget is not None:
        check_has_entry(budget, name, function)
        return budget
    if graph.is_padded and name in graph.sets:
        shapes, schema = own_budget(graph), schema_of(graph)
        replaced = [i for field in schema.fields if field.owner == name for i in field.columns]
        gone = {schema.columns[i].axis for i in replaced} - {name}  # of ragged and sparse features
        sets = {axis: rows for axis, rows in shapes.sets.items() if axis not in gone}
        return Budget(shapes.graphs, sets)
    if graph.is_padded or is_traced(*jax.tree.leaves(graph)):
        raise TypeError(
            f'{function} needs a budget with room for "{name}", because this graph is padded or '
            "traced, and so its shapes cannot depend on what is found"
        )
    return None


def room_check(graph: Graph, name: str, budget: Budget | None) -> CheckCount | None:
    """What refuses to make many new rows for a host graph if they would not fit anyway."""
    return None if budget is None else functools.partial(_check_room, graph, name, budget)


def _check_room(graph: Graph, name: str, budget: Budget, least: int, most: int) -> None:
    if least <= max(budget[name], FEW_ROWS):
        return
    rows = {axis: max(n + 1, budget.sets.get(axis, 0)) for axis, n in axis_lengths(graph).items()}
    graphs = max(rows.pop(GLOBALS), budget.graphs)
    needed = budget.replace(graphs=graphs, sets=rows | {name: most})
    count = least if least == most else f"over {least}"
    error = BudgetError(
        f'"{name}" would have {count} rows, and {budget} has room for {budget[name]}; '
        f"{needed} would fit"
    )
    error.needed = needed
    raise error


def attach_on_host(
    graph: Graph, name: str, make: HostEdges, budget: Budget | None, fill: Fill, function: str
) -> Graph:
    """The result for a concrete graph, in the kind of arrays that came in."""
    check_fill_has_budget(fill, budget)
    host = to_host(graph, function)
    real = unpad(host)
    result = with_set(real, name, make(real, 0))
    if budget is not None:
        result = pad_like(result, budget, fill, without_set(host, name))
    if graph_namespace(graph) is np:
        return result
    check_leaf_transfers(result)
    return jax.device_put(result)


def attach_traced(
    graph: Graph, name: str, edges: EdgeSet, cause: MaybeTracedCause, budget: Budget, fill: Fill
) -> Graph:
    """Pad `graph` with `edges`, in which arbitrary rows follow those of the real graphs."""
    joined = with_set(graph, name, edges)
    table = to_table(joined)
    limits = limits_of(table.schema, budget)
    counts = count_first_graphs(table.sizes, axis_lengths(joined), graph.num_real, limits)
    kept = without_set(graph, name)
    causes = [cause, unless(enforce(counts, limits), Cause.ROOM), fault_in(kept, to_table(kept))]
    return pad_first_graphs(table, graph.num_real, main_cause(causes), limits, fill, like=kept)


def is_known_failure(cause: MaybeTracedCause) -> bool:
    """Whether compiled work can be seen to have failed. Doing it on the host then says why."""
    return not is_traced(cause) and bool(cause)


def loose_edges(
    sizes: Array, senders: Array, receivers: Array, into: str, features: PyTree = None
) -> EdgeSet:
    """An edge set that may have more rows than its sizes count, for `attach_traced`."""
    ends = {"senders": Index(senders, into), "receivers": Index(receivers, into)}
    return unchecked(EdgeSet, sizes=sizes, features=features, **ends)


def check_dataset_takes(data: Dataset, name: str, budget: Budget | None, fill: Fill) -> None:
    if budget is not None or fill is not None:
        raise ValueError("a Dataset has no padding, so it takes no budget or fill")
    check_replaceable(dataset_columns(data, "a search").table.schema, name)


def attach_in_dataset(
    data: Dataset,
    name: str,
    make: HostEdges,
    budget: Budget | None,
    fill: Fill,
    path: StorePath | None,
) -> Dataset:
    check_dataset_takes(data, name, budget, fill)

    def in_chunk(chunk: Graph, first: int) -> Graph:
        return with_set(chunk, name, make(chunk, first))

    return map_chunks(without_search_for(data, name), in_chunk, path, chunk_bytes=SEARCH_BYTES)
