"""A dataset from nodes and edges that come in any order."""

from collections.abc import Mapping

import numpy as np

from .._core.graph import Graph
from .._data.dataset import Dataset

Columns = Mapping[str, np.ndarray]


def assemble(
    num_graphs: int,
    owners: np.ndarray,
    ends: np.ndarray,
    nodes: Columns,
    edges: Columns,
    globals_: Columns,
) -> tuple[Dataset, np.ndarray]:
    """Group rows by graph, keeping their order within it.

    Args:
        num_graphs: Empty ones included.
        owners: Each node's graph.
        ends: `[edges, 2]` node numbers; both lie in one graph.
        nodes: Node features by name; likewise `edges` and `globals_`.

    Returns:
        The dataset, and which of the given nodes each of its nodes is.
    """
    node_order = np.argsort(owners, kind="stable")
    edge_owners = owners[ends[:, 0]]
    edge_order = np.argsort(edge_owners, kind="stable")
    places = np.empty(len(owners), np.int64)
    places[node_order] = np.arange(len(owners))
    graph = Graph.from_edges(
        places[ends[edge_order, 0]],
        places[ends[edge_order, 1]],
        np.bincount(owners, minlength=num_graphs),
        n_edge=np.bincount(edge_owners, minlength=num_graphs),
        nodes={name: column[node_order] for name, column in nodes.items()} or None,
        edges={name: column[edge_order] for name, column in edges.items()} or None,
        globals=dict(globals_) or None,
    )
    return Dataset(graph), node_order
