"""Reductions and broadcasts that leave padding out of every value and every gradient."""

from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import (
    Array,
    ArrayLike,
    PyTree,
    as_array,
    describe,
    namespace,
)
from .._core.arrays import gather as take_rows
from .._core.features import as_features, is_compound
from .._core.graph import (
    Graph,
    check_graph,
    check_name,
    field_arrays,
    graph_namespace,
    leading_axes,
    num_rows_of,
    schema_of,
)
from .._core.schema import GLOBALS, Field
from .._core.stacking import map_shards
from .._core.transfer import to_jax
from .masks import axis_of, graph_ids, mask
from .reductions import Reduce, mean_dtype, reduce_groups, sum_dtype, zero_unless


def pool(graph: Graph, name: str, values: PyTree, reduce: Reduce = "sum") -> PyTree:
    """Reduce the rows of the set `name` to one value for each graph.

    Padding graphs and graphs with no rows give 0, whatever `reduce` is. Floats narrower than
    float32 are summed in float32 and returned in their own dtype. Sums of bools and of narrower
    integers are int32, and their means are float32.

    Args:
        graph: Any graph, stacked or not.
        name: The name of a set.
        values: An array of shape `[rows, ...]`, or a pytree of such arrays.
        reduce: `"sum"`, `"mean"`, `"max"`, `"min"`, `"var"` or `"std"`. The last two divide by the
            number of rows, as NumPy's do. Where `"std"` is 0, its gradient is 0.

    >>> gp.pool(gp.Graph.from_edges([], [], [2, 0]), "nodes", np.array([4.0, 5.0]))
    array([9., 0.])
    """
    return per_leaf(
        lambda g, x: reduce_groups(x, *_groups(g, name, None), reduce), graph, name, values, "pool"
    )


def aggregate(
    graph: Graph, name: str, values: PyTree, reduce: Reduce = "sum", *, at: str = "receivers"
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
    return per_leaf(
        lambda g, x: reduce_groups(x, *_groups(g, name, at), reduce),
        graph,
        name,
        values,
        "aggregate",
    )


def gather(graph: Graph, name: str, values: PyTree, *, at: str = "senders") -> PyTree:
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
    check_graph(graph, "gather", stacked=True)
    field, into = _index_field(graph, name, at)

    def one(graph: Graph, values: Array) -> Array:
        (ids,) = field_arrays(graph, field)
        values = zero_unless(mask(graph, into), values)  # for vmap, as in `broadcast`
        return zero_unless(mask(graph, name), take_rows(values, ids))

    return per_leaf(one, graph, into, values, "gather")


def broadcast(graph: Graph, name: str, values: PyTree) -> PyTree:
    """Give each row of the set `name` the value of its graph. Padding rows get 0.

    `values` is an array of shape `[graphs, ...]`, or a pytree of such arrays.

    >>> gp.broadcast(gp.Graph.from_edges([], [], [2, 1]), "nodes", np.array([4, 5]))
    array([4, 4, 5])
    """

    def one(graph: Graph, values: Array) -> Array:
        # Masking first also maps the values as the graph is mapped. On an Explicit mesh, vmap
        # cannot gather from shared values by sharded ids.
        return take_rows(zero_unless(mask(graph), values), graph_ids(graph, name))

    return per_leaf(one, graph, GLOBALS, values, "broadcast")


def softmax(graph: Graph, name: str, logits: PyTree, *, at: str | None = None) -> PyTree:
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

    def one(graph: Graph, logits: Array) -> Array:
        xp, groups = namespace([logits]), _groups(graph, name, at)
        ids, real, _ = groups
        dtype = mean_dtype(logits.dtype)
        wide = zero_unless(real, logits).astype(sum_dtype(dtype))
        top = reduce_groups(wide if xp is np else jax.lax.stop_gradient(wide), *groups, "max")
        top = take_rows(xp.where(top == -np.inf, 0, top), ids)
        weights = zero_unless(real, xp.exp(zero_unless(real, wide - top)))
        total = take_rows(reduce_groups(weights, *groups, "sum"), ids)
        return (weights / xp.where(total == 0, 1, total)).astype(dtype)

    return per_leaf(one, graph, name, logits, "softmax")


def masked_mean(values: ArrayLike, mask: ArrayLike, *, axis_name: Hashable | None = None) -> Array:
    """Return the mean of the values where `mask` is true, or 0 if it is nowhere true.

    Args:
        values: Any array. A value where the mask is false affects neither the result nor its
            gradient.
        mask: Bools with the shape of the leading axes of `values`, or of all its axes.
        axis_name: The name of a mapped axis. The sums and the counts are added over that axis
            before they are divided, so a device with more real values has more weight.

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
    dtype = mean_dtype(array.dtype)
    wide = sum_dtype(dtype)
    total = zero_unless(keep, array).astype(wide).sum()
    count = keep.sum().astype(wide) * (array.size // max(keep.size, 1))
    if axis_name is not None:
        total = to_jax(total, "the sum of the values")
        (total, count), xp = jax.lax.psum((total, count), axis_name), jnp
    return xp.asarray(total / xp.maximum(count, 1)).astype(dtype)


def per_leaf(
    function: Callable[[Graph, Array], Any], graph: Graph, axis: str, values: PyTree, caller: str
) -> PyTree:
    """Apply `function` to each shard of each leaf of `values`, whose rows lie along `axis`."""
    check_graph(graph, caller, stacked=True)

    def shard(graph: Graph, leaf: Array) -> Any:
        if leading_axes(graph):
            return map_shards(shard, graph, leaf)
        rows = axis_of(graph, axis)[1]
        if leaf.shape[:1] != (rows,):
            raise ValueError(
                f'{caller} needs one value for each of the {rows} rows of "{axis}", padding '
                f"included, and got {describe(leaf)}"
            )
        return function(graph, leaf)

    def apply(leaf: Any) -> Any:
        if is_compound(leaf):
            raise TypeError(f"{caller} takes dense arrays, got {leaf!r}")
        lead = leading_axes(graph)
        if leaf.shape[: len(lead)] != lead:
            raise ValueError(f"the graph is stacked as {lead}, but got {describe(leaf)}")
        if graph_namespace(graph) is jnp:
            leaf = to_jax(leaf, "values")
        return shard(graph, leaf)

    return jax.tree.map(apply, as_features(values, "values"), is_leaf=is_compound)


def _groups(graph: Graph, name: str, at: str | None) -> tuple[Array, Array, int]:
    """Each row's group, whether the row is real, and the number of groups."""
    if at is None:
        return graph_ids(graph, name), mask(graph, name), graph.num_graphs
    field, into = _index_field(graph, name, at)
    (ids,) = field_arrays(graph, field)
    if ids.ndim != 1:
        raise ValueError(f'"{field.label}" must hold one index a row, and is {describe(ids)}')
    return ids, mask(graph, name), num_rows_of(graph, into)


def _index_field(graph: Graph, name: str, at: str) -> tuple[Field, str]:
    """The `Index` called `at` in the set `name`, and the set that it points into."""
    schema = schema_of(graph)
    if name != GLOBALS:
        check_name(name, schema.sets)
    fields = [f for f in schema.fields if f.owner == name and f.kind == "index"]
    ends = {field.label[len(name) + 1 :]: field for field in reversed(fields)}
    if at not in ends:
        raise ValueError(f'"{name}" has no Index called {at!r}; it has {sorted(ends)}')
    return ends[at], str(schema.columns[ends[at].columns[0]].into)
