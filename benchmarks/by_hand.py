"""What a careful user would write with NumPy alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import graphpad as gp

from .peers import Pipeline


class Batch(NamedTuple):
    nodes: np.ndarray
    edges: np.ndarray | None
    senders: np.ndarray
    receivers: np.ndarray
    globals: np.ndarray
    n_node: np.ndarray
    n_edge: np.ndarray
    num_real: int


def columnar_gather(data: gp.Dataset, budget: gp.Budget) -> Pipeline:
    """Flat columns, one gather for each batch, in arrival order, padded to the same budget."""
    whole = data.graph
    nodes, edges, labels = whole.nodes, whole.edges, whole.globals
    n_node, n_edge = whole.n_node, whole.n_edge
    first_node, first_edge = n_node.cumsum() - n_node, n_edge.cumsum() - n_edge
    owner_start = first_node.repeat(n_edge).astype(np.int32)
    senders, receivers = whole.senders - owner_start, whole.receivers - owner_start
    max_nodes, max_edges, max_graphs = budget["nodes"], budget["edges"], budget.graphs

    def rows(first: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        ends = sizes.cumsum()
        return (first - ends + sizes).repeat(sizes) + np.arange(ends[-1])

    def padded(column: np.ndarray, chosen: np.ndarray, length: int, value: int = 0) -> np.ndarray:
        out = np.empty((length, *column.shape[1:]), column.dtype)
        column.take(chosen, axis=0, out=out[: len(chosen)], mode="clip")
        out[len(chosen) :] = value
        return out

    def cut(ids: np.ndarray) -> Batch:
        sizes = padded(n_node, ids, max_graphs), padded(n_edge, ids, max_graphs)
        own_nodes, own_edges = (x[: len(ids)] for x in sizes)
        node_rows, edge_rows = rows(first_node[ids], own_nodes), rows(first_edge[ids], own_edges)
        shift = (own_nodes.cumsum(dtype=np.int32) - own_nodes).repeat(own_edges)
        ends = [padded(end, edge_rows, max_edges, len(node_rows)) for end in (senders, receivers)]
        for end in ends:
            end[: len(shift)] += shift
        sizes[0][len(ids)], sizes[1][len(ids)] = max_nodes - len(node_rows), max_edges - len(shift)
        return Batch(
            padded(nodes, node_rows, max_nodes),
            None if edges is None else padded(edges, edge_rows, max_edges),
            ends[0],
            ends[1],
            padded(labels, ids, max_graphs),
            sizes[0],
            sizes[1],
            len(ids),
        )

    def epoch(seed: int) -> Iterator[Batch]:
        order = np.random.default_rng(seed).permutation(len(data))
        nodes_before, edges_before = (np.append([0], x[order].cumsum()) for x in (n_node, n_edge))
        start = 0
        while start < len(order):
            stop = min(
                nodes_before.searchsorted(nodes_before[start] + max_nodes - 1, "right") - 1,
                edges_before.searchsorted(edges_before[start] + max_edges, "right") - 1,
                start + max_graphs - 1,
            )
            yield cut(order[start:stop])
            start = stop

    def to_graph(batch: Batch) -> gp.Graph:
        fields = batch._asdict()
        real = range(fields.pop("num_real"))
        return gp.Dataset(gp.Graph.from_edges(**fields)).subset(real).graph

    return Pipeline(epoch, to_graph)


def first_fit_decreasing(data: gp.Dataset, budget: gp.Budget) -> int:
    """Its steps for sets without indices, with graphs in order of their largest share of a set."""
    sizes = np.stack([np.ones(len(data), int), *data.sizes.values()], axis=1)
    capacity = np.array([budget.graphs - 1, *(budget[name] for name in data.sizes)])
    shares = sizes[:, 1:] / np.maximum(capacity[1:], 1)
    room, used = np.tile(capacity, (len(data), 1)), 0
    for size in sizes[np.argsort(-shares.max(axis=1), kind="stable")]:
        first = int((room[: used + 1] >= size).all(axis=1).argmax())
        room[first] -= size
        used = max(used, first + 1)
    return used
