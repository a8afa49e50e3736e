"""jraph's `GraphsTuple`."""

from typing import Any

import jax
import numpy as np

from .._core.arrays import Array, as_int32, is_traced, namespace, resize
from .._core.graph import (
    Graph,
    Padding,
    check_graph,
    graph_namespace,
    leading_axes,
    num_rows_of,
    with_padding,
)
from .._core.stacking import map_shards
from .._extras import require
from .._ops.masks import mask
from ._shared import check_convertible


def to_jraph(graph: Graph) -> Any:
    """A `jraph.GraphsTuple`, on the host or under `jit`. A stacked graph stays stacked.

    jraph infers padding from the sizes, and needs a padding graph with a node, which an exact fit
    lacks. So a padded graph always gains one graph and one node, at the end, and its first
    padding graph takes all the padding. An unpadded graph stays as it is.
    """
    jraph = require("jraph", "jraph")
    check_graph(graph, "to_jraph", stacked=True)
    check_convertible(graph, "jraph", homogeneous=True)
    if leading_axes(graph):
        return map_shards(to_jraph, graph)
    fields = {name: getattr(graph, name) for name in jraph.GraphsTuple._fields}
    if graph.is_padded:
        xp, real = graph_namespace(graph), mask(graph)
        first_padding = xp.arange(graph.num_graphs + 1, dtype=np.int32) == graph.num_real

        def sizes(held: Array, total: int) -> Array:
            held = resize(xp.where(real, held, 0), graph.num_graphs + 1)
            return xp.where(first_padding, total - held.sum(dtype=np.int32), held)

        fields["n_node"] = sizes(graph.n_node, num_rows_of(graph, "nodes") + 1)
        fields["n_edge"] = sizes(graph.n_edge, num_rows_of(graph, "edges"))
        for name in ("nodes", "globals"):
            fields[name] = jax.tree.map(lambda leaf: resize(leaf, len(leaf) + 1), fields[name])
    return jraph.GraphsTuple(**fields)


def from_jraph(graphs: Any, *, padded: bool) -> Graph:
    """A `Graph` from a `jraph.GraphsTuple`, on the host or under `jit`.

    Args:
        graphs: One or several graphs.
        padded: Whether it was padded by jraph's rules. The tuple does not say, and a guess would
            turn a real graph into padding, or padding into a real graph.
    """
    n_node = as_int32(graphs.n_node, "n_node")
    if n_node.ndim > 1:
        return map_shards(lambda shard: from_jraph(shard, padded=padded), graphs)
    graph = Graph.from_edges(
        [] if graphs.senders is None else graphs.senders,
        [] if graphs.receivers is None else graphs.receivers,
        n_node,
        n_edge=graphs.n_edge,
        nodes=graphs.nodes,
        edges=graphs.edges,
        globals=graphs.globals,
    )
    if not padded:
        return graph
    # The last graph that has nodes is the first padding graph.
    xp, has_nodes = namespace([n_node]), graph.n_node > 0
    if not is_traced(has_nodes) and not has_nodes.any():
        raise ValueError("no graph has a node, so this GraphsTuple was not padded by jraph")
    num_real = (graph.num_graphs - 1 - has_nodes[::-1].argmax()).astype(np.int32)
    lost = ~has_nodes.any()
    return with_padding(graph, Padding(xp.where(lost, 0, num_real), xp.asarray(lost)))
