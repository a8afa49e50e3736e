"""A graph from nodes and edges that come in any order."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._core.arrays import rows_of_runs
from ..._core.features.ragged import Ragged
from ..._core.graphs.graph import Graph

NamedFeatures = Mapping[str, np.ndarray | Ragged]
Order = np.ndarray | slice


def assemble(
    num_graphs: int,
    owners: np.ndarray,
    senders: np.ndarray,
    receivers: np.ndarray,
    *,
    nodes: NamedFeatures | None = None,
    edges: NamedFeatures | None = None,
    globals: NamedFeatures | None = None,
) -> tuple[Graph, Order]:
    """Group rows by graph, keeping their order within it.

    Args:
        num_graphs: The number of graphs, with the empty ones.
        owners: Each node's graph.
        senders: The node that each edge starts from.
        receivers: The node that each edge leads to, which is in the same graph.
        nodes: The nodes' features by name.
        edges: The edges' features by name.
        globals: The graphs' features by name.

    Returns:
        The graphs, and which of the given nodes each of their nodes is.
    """
    node_order, n_node = _grouped(owners, num_graphs)
    edge_order: Order = slice(None)
    n_edge = np.array([len(senders)])
    if num_graphs != 1:
        edge_order, n_edge = _grouped(owners[senders], num_graphs)
    ends = [senders[edge_order], receivers[edge_order]]
    if not isinstance(node_order, slice):
        places = np.empty(len(owners), np.int32)
        places[node_order] = np.arange(len(owners))
        ends = [places[end] for end in ends]
    graph = Graph.from_edges(
        ends[0],
        ends[1],
        n_node,
        n_edge=n_edge,
        nodes=take_rows(nodes, node_order),
        edges=take_rows(edges, edge_order),
        globals=dict(globals or {}) or None,
    )
    return graph, node_order


def _grouped(owners: np.ndarray, num_graphs: int) -> tuple[Order, np.ndarray]:
    is_sorted = (owners[1:] >= owners[:-1]).all()
    order = slice(None) if is_sorted else np.argsort(owners, kind="stable")
    return order, np.bincount(owners, minlength=num_graphs)


def take_rows(columns: NamedFeatures | None, order: Order) -> dict[str, Any] | None:
    """Some rows of each feature, or `None` if there are no features."""
    return {name: _take(column, order) for name, column in (columns or {}).items()} or None


def _take(column: np.ndarray | Ragged, order: Order) -> np.ndarray | Ragged:
    if not isinstance(column, Ragged):
        return column[order]
    splits = np.asarray(column.splits[0])
    starts, lengths = splits[:-1][order], np.diff(splits)[order]
    return Ragged.from_lengths(column.values[rows_of_runs(starts, lengths)], [lengths])
