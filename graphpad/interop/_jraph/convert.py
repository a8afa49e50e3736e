"""A graph as a `GraphsTuple`, and back."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, PyTree, as_int32, is_traced, namespace, resize
from ..._core.checks.validate import check_not_overflowed
from ..._core.extras import require
from ..._core.graphs.graph import (
    Graph,
    Padding,
    check_graph,
    graph_namespace,
    leading_axes,
    num_rows_of,
    with_padding,
)
from ..._core.graphs.stacking import map_shards
from ..._core.transfer import check_transfer
from ..._ops.masks import mask
from ..._padding.batching import unpad
from .._shared import check_convertible, each_of
from .lists import dataset_of_tuples


def to_jraph(graph: Graph) -> Any:
    """A `jraph.GraphsTuple`, on the host or under `jit`. A stacked graph stays stacked.

    jraph infers padding from the sizes, and needs a padding graph with a node, which an exact fit
    lacks. So a padded graph always gains one graph and one node, at the end, and its first
    padding graph takes all the padding. The new rows are copies of a padding row, so they have
    the batch's `fill`, or zeros if there is no such row. An unpadded graph stays as it is.

    >>> batch = gp.pad(gp.Graph.from_edges([0], [1], 2), gp.Budget(2, nodes=4, edges=3))
    >>> gp.interop.to_jraph(batch).n_node.tolist()
    [2, 3, 0]
    """
    jraph = require("jraph", "jraph")
    check_graph(graph, "to_jraph", stacked=True)
    check_not_overflowed(graph)
    check_convertible(graph, "jraph", homogeneous=True)
    if leading_axes(graph):
        return map_shards(to_jraph, graph)
    fields = {name: getattr(graph, name) for name in jraph.GraphsTuple._fields}
    fields = jax.tree.map(lambda leaf: leaf, fields)  # The tuple's dicts are its own to change.
    if graph.is_padded:
        xp, real = graph_namespace(graph), mask(graph)
        num_real = real.sum(dtype=np.int32)  # After an overflow, no mask may hide the NaN.
        first_padding = xp.arange(graph.num_graphs + 1, dtype=np.int32) == num_real

        def sizes(held: Array, total: int) -> Array:
            held = resize(xp.where(real, held, 0), graph.num_graphs + 1)
            return xp.where(first_padding, total - held.sum(dtype=np.int32), held)

        fields["n_node"] = sizes(graph.n_node, num_rows_of(graph, "nodes") + 1)
        fields["n_edge"] = sizes(graph.n_edge, num_rows_of(graph, "edges"))
        real_nodes = xp.where(real, graph.n_node, 0).sum(dtype=np.int32)
        fields["nodes"] = _with_extra_row(graph.nodes, real_nodes, "nodes")
        fields["globals"] = _with_extra_row(graph.globals, num_real, "globals")
    return jraph.GraphsTuple(**fields)


def _with_extra_row(features: PyTree, real_rows: Array | int, owner: str) -> PyTree:
    """Each leaf with its last row again if that row is padding, and otherwise with zeros."""

    def grow(leaf: Array) -> Array:
        if len(leaf) == 0:
            return resize(leaf, 1)
        has_padding = real_rows < len(leaf)
        if is_traced(has_padding):
            check_transfer(leaf, f'a feature of "{owner}"')
            xp = jnp
        else:
            xp = namespace([leaf])
        extra = xp.where(has_padding, leaf[-1:], xp.zeros_like(leaf[-1:]))
        return xp.concatenate([leaf, extra])

    return jax.tree.map(grow, features)


def from_jraph(graphs: Any, *, padded: bool) -> Any:
    """A `Graph` from a `jraph.GraphsTuple`, or a `Dataset` from an iterable of them.

    One tuple converts on the host or under `jit`. An iterable is read once, and the real graphs of
    all its tuples are joined by column. Strings among their globals go to the dataset's `info`.

    Args:
        graphs: A tuple with one or several graphs, or an iterable of such tuples.
        padded: Whether it was padded by jraph's rules. The tuple does not say, and a guess would
            turn a real graph into padding, or padding into a real graph.

    >>> import jraph
    >>> tuples = [jraph.get_fully_connected_graph(nodes, 1) for nodes in (2, 3)]
    >>> gp.interop.from_jraph(tuples[0], padded=False).senders.tolist()
    [0, 1, 0, 1]
    >>> gp.interop.from_jraph(tuples, padded=False).sizes["edges"].tolist()
    [4, 9]
    """
    if hasattr(graphs, "n_node"):
        return _from_tuple(graphs, padded)
    return dataset_of_tuples(_unpadded_tuples(graphs, padded))


def _unpadded_tuples(items: Any, padded: bool) -> Iterator[Any]:
    """Each item as an unstacked tuple of real graphs, with its `n_edge`."""
    for number, item in enumerate(each_of(items, "from_jraph", "a GraphsTuple")):
        if not hasattr(item, "n_node"):
            raise TypeError(f"from_jraph needs GraphsTuples, and item {number} is {item!r:.60}")
        if padded or np.ndim(item.n_node) > 1 or item.n_edge is None:
            try:
                item = unpad(_from_tuple(item, padded))
            except (TypeError, ValueError) as error:
                raise type(error)(f"tuple {number}: {error}") from None
        elif not isinstance(items, Sequence):  # A generator may write to its arrays again.
            item = jax.tree.map(lambda x: x.copy() if isinstance(x, np.ndarray) else x, item)
        yield item


def _from_tuple(graphs: Any, padded: bool) -> Graph:
    n_node = as_int32(graphs.n_node, "n_node")
    if n_node.ndim > 1:
        return map_shards(lambda shard: _from_tuple(shard, padded), graphs)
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
