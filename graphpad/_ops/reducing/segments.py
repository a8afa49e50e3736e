"""Reductions and broadcasts that leave padding out of every value and every gradient."""

import math
from collections.abc import Hashable

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import (
    Array,
    ArrayLike,
    PyTree,
    as_array,
    describe,
    namespace,
)
from ..._core.graphs.collectives import sum_once
from ..._core.graphs.graph import (
    Graph,
    field_arrays,
)
from ..._core.graphs.graph_part import (
    names_of_mapped_parts,
)
from ..._core.graphs.layer import Layer, operand_of
from ..._core.graphs.schema import GLOBALS
from ..._core.transfer import to_jax
from ..indices import index_field, target_of
from ..masks import real_rows
from ..operands import per_leaf
from ..trust import nan_where_failed
from .grouping import groups_at, groups_of, index_values
from .groups import Groups, copy_to_rows
from .reductions import Reduce, mean_dtype, reduce_groups, sum_dtype, zero_unless


@jax.named_scope("pool")
def pool(graph: Graph | Layer, name: str, values: PyTree, reduce: Reduce = "sum") -> PyTree:
    """Reduce the rows of the set `name` to one value for each graph.

    Padding graphs and graphs with no rows give 0, whatever `reduce` is. Floats narrower than
    float32 are summed in float32 and returned in their own dtype. Sums of bools and of narrower
    integers are int32, and means of integers are float32. In NumPy, a result has 64 bits instead
    if 32 would wrap the sum or round the integers. In JAX, a sum wraps as that of `jnp.sum` does.

    Args:
        graph: Any graph, stacked or not.
        name: The name of a set.
        values: An array of shape `[rows, ...]`, or a pytree of such arrays.
        reduce: `"sum"`, `"mean"`, `"max"`, `"min"`, `"var"` or `"std"`. The last two divide by the
            number of rows, as NumPy's do. Where `"std"` is 0, its gradient is 0.

    >>> gp.pool(gp.Graph.from_edges([], [], [2, 0]), "nodes", np.array([4.0, 5.0]))
    array([9., 0.])
    """

    def one(graph: Graph, values: Array) -> Array:
        totals = reduce_groups(values, groups_of(graph, name), reduce)
        return nan_where_failed(graph, GLOBALS, totals)

    return per_leaf(one, graph, name, values, "pool")


@jax.named_scope("aggregate")
def aggregate(
    graph: Graph | Layer,
    name: str,
    values: PyTree,
    reduce: Reduce = "sum",
    *,
    at: str = "receivers",
) -> PyTree:
    """Reduce the edges of the set `name` to one value for each row that they point at.

    A row that no real edge points at gets 0, whatever `reduce` is.

    Args:
        graph: Any graph, stacked or not.
        name: The name of a set, usually of edges.
        values: An array of shape `[edges, ...]`, or a pytree of such arrays.
        reduce: `"sum"`, `"mean"`, `"max"`, `"min"`, `"var"` or `"std"`. The dtype of the result is
            as in `gp.pool`.
        at: The end that collects the values. It is `"receivers"`, `"senders"`, or the key of an
            `Index` in the set's features.

    >>> gp.aggregate(gp.Graph.from_edges([0, 2], [1, 1], 3), "edges", np.array([4.0, 5.0]))
    array([0., 9., 0.])
    """
    graph = operand_of(graph, "aggregate")
    field = index_field(graph, name, at)

    def one(graph: Graph, values: Array) -> Array:
        totals = reduce_groups(values, groups_at(graph, field), reduce)
        return nan_where_failed(graph, target_of(graph, field), totals)

    return per_leaf(one, graph, name, values, "aggregate", [field])


@jax.named_scope("gather")
def gather(graph: Graph | Layer, name: str, values: PyTree, *, at: str = "senders") -> PyTree:
    """Give each row of the set `name` the value of the row that it points at. Padding rows get 0.

    Args:
        graph: Any graph, stacked or not.
        name: A set, or `"globals"`.
        values: An array or a pytree of arrays, with a value for each row of the set pointed into.
        at: `"senders"`, `"receivers"`, or the key of an `Index` in the set's features. An `Index`
            of shape `[rows, k]` gives `[rows, k, ...]`.

    >>> gp.gather(gp.Graph.from_edges([0, 2], [1, 1], 3), "edges", np.array([4.0, 5.0, 6.0]))
    array([4., 6.])
    """
    graph = operand_of(graph, "gather")
    field = index_field(graph, name, at)
    into = target_of(graph, field)

    def one(graph: Graph, values: Array) -> Array:
        values = zero_unless(real_rows(graph, into), values)  # for vmap, as in `broadcast`
        (ids,) = field_arrays(graph, field)
        real = real_rows(graph, name)
        if ids.ndim == 1:
            return zero_unless(real, copy_to_rows(values, groups_at(graph, field)))
        index, each = index_values(graph, field), real.repeat(math.prod(ids.shape[1:]))
        groups = Groups(index.ids.reshape(-1), each, index.num_targets, link=index.halo)
        copies = copy_to_rows(values, groups)
        return zero_unless(real, copies.reshape(ids.shape + values.shape[1:]))

    return per_leaf(one, graph, into, values, "gather", [field])


@jax.named_scope("broadcast")
def broadcast(graph: Graph | Layer, name: str, values: PyTree) -> PyTree:
    """Give each row of the set `name` the value of its graph. Padding rows get 0.

    `values` is an array of shape `[graphs, ...]`, or a pytree of such arrays.

    >>> gp.broadcast(gp.Graph.from_edges([], [], [2, 1]), "nodes", np.array([4, 5]))
    array([4, 4, 5])
    """

    def one(graph: Graph, values: Array) -> Array:
        # Masking first also maps the values as the graph is mapped. On an Explicit mesh, vmap
        # cannot gather from shared values by sharded ids.
        return copy_to_rows(zero_unless(real_rows(graph), values), groups_of(graph, name))

    return per_leaf(one, graph, GLOBALS, values, "broadcast")


@jax.named_scope("softmax")
def softmax(graph: Graph | Layer, name: str, logits: PyTree, *, at: str | None = None) -> PyTree:
    """Take a softmax over the rows of each graph, or over the edges that meet at each node.

    Padding rows get 0, and so do the rows of a group whose logits are all `-inf`.

    Args:
        graph: Any graph, stacked or not.
        name: The name of a set.
        logits: An array of shape `[rows, ...]`, or a pytree of such arrays.
        at: Without it, the rows of each graph form a group. With `"receivers"`, `"senders"` or the
            key of an `Index` in the set's features, the rows that point at the same row form a
            group.

    >>> gp.softmax(gp.Graph.from_edges([], [], [2, 1]), "nodes", np.zeros(3))
    array([0.5, 0.5, 1. ])
    >>> graph = gp.Graph.from_edges([0, 1, 2], [2, 2, 0], 3)
    >>> gp.softmax(graph, "edges", np.zeros(3), at="receivers")
    array([0.5, 0.5, 1. ])
    """
    graph = operand_of(graph, "softmax")
    fields = [] if at is None else [index_field(graph, name, at)]

    def one(graph: Graph, logits: Array) -> Array:
        groups = groups_at(graph, *fields) if fields else groups_of(graph, name)
        xp, real, dtype = namespace([logits]), groups.real, mean_dtype(logits)
        wide = zero_unless(real, logits).astype(sum_dtype(dtype))
        top = reduce_groups(wide if xp is np else jax.lax.stop_gradient(wide), groups, "max")
        top = copy_to_rows(xp.where(top == -np.inf, 0, top), groups)
        weights = zero_unless(real, xp.exp(zero_unless(real, wide - top)))
        total = copy_to_rows(reduce_groups(weights, groups, "sum"), groups)
        return (weights / xp.where(total == 0, 1, total)).astype(dtype)

    return per_leaf(one, graph, name, logits, "softmax", fields)


@jax.named_scope("masked_mean")
def masked_mean(values: ArrayLike, mask: ArrayLike, *, axis_name: Hashable | None = None) -> Array:
    """Return the mean of the values where `mask` is true, or 0 if it is nowhere true.

    Args:
        values: Any array. A value where the mask is false affects neither the result nor its
            gradient.
        mask: Bools with the shape of the leading axes of `values`, or of all its axes.
        axis_name: The name of a mapped axis. The sums and the counts are added over that axis
            before they are divided, so a device with more real values has more weight. The axis of
            a graph's parts is taken in without being named. If you gave that axis a name of your
            own, do name it in a function that is compiled by itself and gets only arrays.

    >>> float(gp.masked_mean(np.array([2.0, 4.0, np.nan]), np.array([True, True, False])))
    3.0
    """
    array, keep = as_array(values), as_array(mask)
    if keep.dtype != bool or array.shape[: keep.ndim] != keep.shape:
        raise ValueError(
            f"the mask must be bools that match the leading axes of {describe(array)}, "
            f"got {describe(keep)}"
        )
    xp = namespace([array, keep])
    if xp is jnp:
        array = to_jax(array, "values")
    kept = zero_unless(keep, array)
    dtype = mean_dtype(kept)
    wide = sum_dtype(dtype)
    total = kept.astype(wide).sum()
    count = keep.sum().astype(wide) * (array.size // max(keep.size, 1))
    named = axis_name if isinstance(axis_name, (tuple, list)) else [axis_name]
    of_parts = names_of_mapped_parts()
    others = tuple(name for name in named if name not in (None, *of_parts))
    if others or of_parts:
        sums = jnp.stack([to_jax(total, "the sum of the values"), count])
        total, count = jax.lax.psum(sum_once(sums, of_parts), others)
        xp = jnp
    return xp.asarray(total / xp.maximum(count, 1)).astype(dtype)
