"""Each peer's shuffled epoch, set up as its own documentation advises."""

import collections
import hashlib
import importlib.util
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

import graphpad as gp

from .timing import read_fields


class Pipeline(NamedTuple):
    epoch: Callable[[int], Iterable[Any]]
    to_graph: Callable[[Any], gp.Graph]  # for checking only; never timed
    read: Callable[[Iterable[Any]], None] = read_fields  # takes every array out of every batch


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def census(graphs: Iterable[gp.Graph]) -> collections.Counter[bytes]:
    """How often each graph occurs, by a digest of its features and edges."""
    counts = collections.Counter[bytes]()
    for batch in graphs:
        for g in gp.unbatch(batch):
            parts = [g.nodes, g.edges, g.senders, g.receivers, g.globals]
            counts[
                hashlib.sha1(b"|".join(p.tobytes() for p in parts if p is not None)).digest()
            ] += 1
    return counts


def check_same_graphs(data: gp.Dataset, pipelines: dict[str, Pipeline]) -> None:
    expected = census([data.graph])
    for name, pipeline in pipelines.items():
        if census(map(pipeline.to_graph, pipeline.epoch(0))) != expected:
            raise RuntimeError(f"{name} does not deliver each graph of the dataset exactly once")


def with_jraph(data: gp.Dataset, budget: gp.Budget) -> Pipeline:
    import jraph

    graphs = [gp.interop.to_jraph(graph) for graph in data]

    def epoch(seed: int) -> Iterator[Any]:
        order = np.random.default_rng(seed).permutation(len(graphs)).tolist()
        shuffled = (graphs[i] for i in order)
        return jraph.dynamically_batch(shuffled, budget["nodes"], budget["edges"], budget.graphs)

    return Pipeline(epoch, lambda batch: gp.interop.from_jraph(batch, padded=True))


def threaded(items: Iterable[Any]) -> Iterator[Any]:
    """The prefetch thread that jraph's users add."""
    ready: queue.Queue[Any] = queue.Queue(8)

    def produce() -> None:
        try:
            for item in items:
                ready.put(item)
        finally:
            ready.put(None)

    threading.Thread(target=produce, daemon=True).start()
    while (item := ready.get()) is not None:
        yield item


def with_pyg(data: gp.Dataset, batch_size: int) -> Pipeline:
    """PyG does not pad, so it gets the same number of graphs a batch and less to do."""
    from torch_geometric.loader import DataLoader

    loader = DataLoader([gp.interop.to_pyg(graph) for graph in data], batch_size, shuffle=True)

    def to_graph(batch: Any) -> gp.Graph:
        senders, receivers = batch.edge_index.numpy()
        owners = batch.batch.numpy()[senders]
        return gp.Graph.from_edges(
            senders,
            receivers,
            np.diff(batch.ptr.numpy()),
            n_edge=np.bincount(owners, minlength=batch.num_graphs),
            nodes=batch.x.numpy(),
            edges=None if batch.edge_attr is None else batch.edge_attr.numpy(),
            globals=batch.y.numpy(),
        )

    def read(batches: Iterable[Any]) -> None:
        for b in batches:
            _ = b.x, b.edge_attr, b.edge_index, b.y, b.ptr

    return Pipeline(lambda _: loader, to_graph, read)


def with_tfgnn(data: gp.Dataset, budget: gp.Budget, batch_size: int) -> dict[str, Pipeline]:
    """Cached `tf.data` pipelines that shuffle, batch, merge, pad and prefetch.

    The documented one takes a fixed number of graphs, so it needs a roomier budget to lose none.
    `dynamic_batch` is not exported, but is the only way to fill the same budget as the others.
    """
    os.environ.update(TF_USE_LEGACY_KERAS="1", TF_CPP_MIN_LOG_LEVEL="3")
    import tensorflow as tf
    import tensorflow_gnn as tfgnn
    from tensorflow_gnn.graph.batching_utils import dynamic_batch

    whole = data.graph
    first = np.repeat(whole.n_node.cumsum() - whole.n_node, whole.n_edge).astype(np.int32)

    def rows(values: np.ndarray, sizes: np.ndarray) -> Any:
        return tf.RaggedTensor.from_row_lengths(values, sizes)

    ends = [("nodes", rows(end - first, whole.n_edge)) for end in (whole.senders, whole.receivers)]
    nodes = tfgnn.NodeSet.from_fields(
        features={"x": rows(whole.nodes, whole.n_node)}, sizes=whole.n_node[:, None]
    )
    edges = tfgnn.EdgeSet.from_fields(
        features={} if whole.edges is None else {"x": rows(whole.edges, whole.n_edge)},
        sizes=whole.n_edge[:, None],
        adjacency=tfgnn.Adjacency.from_indices(*ends),
    )
    context = tfgnn.Context.from_fields(features={"y": whole.globals[:, None]}, shape=[len(data)])
    graphs = tfgnn.GraphTensor.from_pieces(context, {"nodes": nodes}, {"edges": edges})
    shuffled = tf.data.Dataset.from_tensor_slices(graphs).cache().shuffle(len(data), seed=0)

    def padded(batches: Any, sizes: Any) -> Any:
        return batches.map(
            lambda graph: tfgnn.pad_to_total_sizes(graph.merge_batch_to_components(), sizes),
            num_parallel_calls=tf.data.AUTOTUNE,
        ).prefetch(tf.data.AUTOTUNE)

    def constraints(graphs: int, rows: Any) -> Any:
        return tfgnn.SizeConstraints(graphs, {"nodes": rows["nodes"]}, {"edges": rows["edges"]})

    rng = np.random.default_rng(0)
    draws = rng.integers(len(data), size=(50 * len(data) // batch_size, batch_size))
    roomy = {name: int(1.2 * s[draws].sum(axis=1).max()) for name, s in data.sizes.items()}
    fixed = padded(shuffled.batch(batch_size), constraints(batch_size + 1, roomy))
    same = constraints(budget.graphs, budget)
    dynamic = padded(dynamic_batch(shuffled, same), same)

    def to_graph(item: Any) -> gp.Graph:
        graph, real = item
        nodes, edges = graph.node_sets["nodes"], graph.edge_sets["edges"]
        everything = gp.Graph.from_edges(
            edges.adjacency.source.numpy(),
            edges.adjacency.target.numpy(),
            nodes.sizes.numpy(),
            n_edge=edges.sizes.numpy(),
            nodes=nodes["x"].numpy(),
            edges=edges["x"].numpy() if edges.features else None,
            globals=graph.context["y"].numpy(),
        )
        return gp.Dataset(everything).subset(real.numpy()).graph

    def read(batches: Iterable[Any]) -> None:
        for graph, _real in batches:
            nodes, edges = graph.node_sets["nodes"], graph.edge_sets["edges"]
            ends = edges.adjacency.source, edges.adjacency.target
            _ = nodes["x"], edges.features, ends, graph.context["y"], nodes.sizes, edges.sizes

    return {
        "TF-GNN": Pipeline(lambda _: fixed, to_graph, read),
        "TF-GNN dynamic": Pipeline(lambda _: dynamic, to_graph, read),
    }
