"""The public function, which checks its arguments."""

from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, ArrayLike, PyTree, as_array, namespace
from ..._core.checks.overflow import nan_gradient_if, nan_if
from ..._core.checks.report import MaybeTracedBool
from ..._core.features.index import Index
from ..._core.features.trees import as_features, is_compound, label_of, named_leaves
from ..._core.graphs.graph import (
    Graph,
    check_name,
    graph_namespace,
    leading_axes,
    schema_of,
    sizes_of,
)
from ..._core.graphs.layer import Layer, is_drawn_in_a_layer
from ..._core.graphs.schema import Field
from ..._core.graphs.stacking import map_shards
from ..._core.transfer import to_jax
from ..edits.edge_order import by_sender_of
from ..indices import end_fields, single_indices, target_of
from ..masks import count_real_rows
from ..operands import check_leading_axes, check_rows_of, mapped_operand_of
from ..reducing.grouping import index_values
from ..trust import has_failed, nan_where_failed
from .compiled import reduce_messages
from .host import reduce_on_host
from .message import Arguments, MessageReduce, UserMessage
from .routes import MessageEdges


@jax.named_scope("propagate")
def propagate(
    graph: Graph | Layer,
    name: str,
    values: PyTree,
    reduce: MessageReduce = "sum",
    *,
    weights: ArrayLike | None = None,
    message: UserMessage | None = None,
    edges: PyTree = None,
    receivers: PyTree = None,
) -> PyTree:
    """Send a message along each edge of the set `name`, and reduce them at the receivers.

    The result is that of `gp.aggregate` on the messages, but those of a large graph are never all
    in memory, in any derivative either. Padding edges send nothing. The size of a block follows
    JAX's default backend.

    Args:
        graph: Any graph, stacked or not, or one of `gp.layers`.
        name: The name of an edge set. Its edges may be in any order.
        values: An array or a pytree of arrays, with a row for each node that the senders point
            into. By default, an edge's message is its sender's row.
        reduce: `"sum"`, `"mean"`, `"max"` or `"min"`. A node that receives no edge gets 0.
        weights: A factor for each edge's message. For messages of shape `[edges, heads, ...]` it
            may also have the shape `[edges, heads]`.
        message: A function `message(sent, edges, received)` that makes the messages of a block of
            edges, from their senders' `values`, their rows of `edges`, and their receivers' rows of
            `receivers`. It must treat each row by itself. It may close over parameters, and may
            return a pytree. It runs again in the backward pass, and never sees the values of
            padding.
        edges: For `message`, a pytree with a row for each edge.
        receivers: For `message`, a pytree with a row for each node that the result has.

    >>> graph = gp.Graph.from_edges([0, 2], [1, 1], 3)
    >>> h = np.array([4.0, 5.0, 6.0])
    >>> gp.propagate(graph, "edges", h, weights=np.array([1.0, 0.5]))
    array([0., 7., 0.])
    >>> gp.propagate(graph, "edges", h, "max", message=lambda s, _, r: s - r, receivers=h)
    array([0., 1., 0.])
    """
    graph = mapped_operand_of(graph, "propagate")
    check_name(name, schema_of(graph).edge_sets)
    if reduce not in get_args(MessageReduce):
        raise ValueError(
            f"reduce must be one of {get_args(MessageReduce)}, got {reduce!r}; "
            "gp.aggregate has more"
        )
    if message is None and not (edges is None and receivers is None):
        raise ValueError("only a message function reads edges= and receivers=; pass message= too")
    ends = end_fields(graph, name)
    factors = None if weights is None else as_array(weights)
    trees = zip((values, edges, receivers, factors), Arguments._fields, strict=True)
    given = Arguments(*(as_features(tree, argument) for tree, argument in trees))
    axes = [target_of(graph, ends[0]), name, target_of(graph, ends[1]), name]

    def shard(graph: Graph, given: Arguments) -> PyTree:
        _check_rows(graph, given, axes)
        if leading_axes(graph):
            return map_shards(shard, graph, given)
        return _in_one_shard(graph, ends, given, message, reduce)

    return shard(graph, given)


def _check_rows(graph: Graph, given: Arguments, axes: list[str]) -> None:
    for argument, tree, axis in zip(Arguments._fields, given, axes, strict=True):
        for path, leaf in named_leaves(tree):
            caller = f'propagate, for "{label_of(argument, path)}",'
            if is_compound(leaf) and not (isinstance(leaf, Index) and argument != "values"):
                raise TypeError(f"{caller} takes dense arrays, got {leaf!r}")
            array = leaf.values if isinstance(leaf, Index) else leaf
            check_leading_axes(graph, array)
            if not leading_axes(graph):
                check_rows_of(graph, axis, array, caller)


def _in_one_shard(
    graph: Graph,
    ends: list[Field],
    given: Arguments,
    message: UserMessage | None,
    reduce: MessageReduce,
) -> PyTree:
    for end in ends:
        single_indices(graph, end)
    name = ends[0].owner
    senders, receivers = (index_values(graph, end) for end in ends)
    num_senders, num_receivers = senders.num_targets, receivers.num_targets
    if senders.halo is not None:
        given = given._replace(values=jax.tree.map(senders.halo.spread, given.values))
    count, failed = count_real_rows(graph, sizes_of(graph, name)), has_failed(graph, name, ends)
    edges = MessageEdges(count, senders.ids, receivers.ids, by_sender_of(graph, name))

    on_host = graph_namespace(graph) is np and namespace(jax.tree.leaves(given)) is np
    result = reduce_on_host(edges, num_receivers, given, message, reduce) if on_host else None
    if result is None:
        edges, given = _as_jax_arrays(edges, given, failed)
        is_drawn = is_drawn_in_a_layer(graph, name)
        result = reduce_messages(
            edges, num_senders, num_receivers, given, message, reduce, is_of_a_sample=is_drawn
        )
    into = target_of(graph, ends[1])
    return jax.tree.map(lambda leaf: nan_where_failed(graph, into, nan_if(failed, leaf)), result)


def _as_jax_arrays(
    edges: MessageEdges, given: Arguments, failed: MaybeTracedBool
) -> tuple[MessageEdges, Arguments]:
    def moved(path: jax.tree_util.KeyPath, leaf: Array) -> Array:
        argument, *within = path
        label = argument.name + jax.tree_util.keystr(tuple(within))
        return nan_gradient_if(failed, to_jax(leaf, label))

    if failed is not False:  # All edges then count, so that NaN reaches the function's parameters.
        count = jnp.where(failed, np.int32(len(edges.senders)), edges.num_real)
        edges = edges._replace(num_real=count)
    edges = MessageEdges(*(to_jax(as_array(array), "the edges") for array in edges))
    return edges, jax.tree.map_with_path(moved, given)
