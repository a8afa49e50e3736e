"""Rows as a `[graph, slot, ...]` array and back, and edges as `[graph, slot, slot, ...]`."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import (
    INT32_MAX,
    Array,
    PyTree,
    as_count,
    describe,
    is_traced,
    namespace,
    rows_at,
    starts_of,
)
from .._core.checks.overflow import nan_if
from .._core.checks.report import MaybeTracedBool, negate
from .._core.errors import BudgetError
from .._core.frozen import Public
from .._core.graphs.graph import Graph, check_graph, check_name, schema_of
from .._core.graphs.schema import GLOBALS
from .._core.transfer import to_jax
from .indices import end_fields
from .masks import axis_of, graph_ids, real_rows
from .operands import per_leaf
from .reducing.groups import Groups
from .reducing.reductions import Reduce, reduce_groups, zero_unless
from .trust import has_failed


class _DenseFields(NamedTuple):
    values: PyTree
    mask: Array
    overflow: Array


class DenseView(_DenseFields, metaclass=Public):
    """A `DenseView` is the named tuple that `gp.to_dense` returns.

    From `to_dense_pairs`, both arrays have two axes of slots.

    Attributes:
        values: `[graphs, slots, ...]`, with zeros where there is no real row.
        mask: `[graphs, slots]`, true where there is a real row.
        overflow: True if the graph had overflowed, or a traced graph has more rows than slots.
            Floats are then NaN, integers are as large as can be, and the mask is true everywhere.

    >>> view = gp.to_dense(gp.Graph.from_edges([], [], [1, 2]), "nodes", np.array([7, 8, 9]))
    >>> view.values.tolist(), view.mask.tolist()
    ([[7, 0], [8, 9]], [[True, False], [True, True]])
    """

    __slots__ = ()


@jax.named_scope("to_dense")
def to_dense(graph: Graph, name: str, values: PyTree, slots: int | None = None) -> DenseView:
    """Arrange the rows of the set `name` as `[graph, slot, ...]`, as attention layers need them.

    Args:
        graph: Any unstacked graph.
        name: The name of a set.
        values: An array of shape `[rows, ...]`, or a pytree of such arrays.
        slots: The static number of slots for each graph. By default it is the size of the largest
            real graph, so it must be given if the sizes are traced.

    Returns:
        A named tuple `(values, mask, overflow)`. The mask is true where a slot holds a real row,
        and the other slots hold zeros. `overflow` is true if the graph had overflowed, or if a
        traced graph has more rows than slots. Floats are then NaN, and the whole mask is true.

    Raises:
        BudgetError: If concrete sizes show that a graph has more rows than slots.

    >>> dense = gp.to_dense(gp.Graph.from_edges([], [], [2, 1]), "nodes", np.array([4, 5, 6]))
    >>> dense.values.tolist(), dense.mask.tolist()
    ([[4, 5], [6, 0]], [[True, True], [True, False]])
    """
    check_graph(graph, "to_dense")
    slots = _checked_slots(graph, name, slots, "to_dense")
    xp = namespace(jax.tree.leaves((graph, values)))
    slot = xp.arange(slots, dtype=np.int32)[None]
    held = xp.where(real_rows(graph), axis_of(graph, name)[0], 0)
    failed = _too_few_slots(graph, name, slots) | has_failed(graph, name)
    filled, rows = (slot < held[:, None]) & negate(failed), starts_of(held)[:, None] + slot

    def one(graph: Graph, leaf: Array) -> Array:
        leaf = nan_if(failed, to_jax(leaf, "values") if xp is jnp else leaf)
        leaf = zero_unless(real_rows(graph, name), leaf)  # for vmap, as in `broadcast`
        return _spoilt_if(failed, zero_unless(filled, rows_at(leaf, rows)))

    dense = per_leaf(one, graph, name, values, "to_dense")
    return DenseView(dense, filled | failed, xp.asarray(failed))


@jax.named_scope("to_dense_pairs")
def to_dense_pairs(
    graph: Graph,
    name: str,
    values: PyTree,
    slots: int | tuple[int, int] | None = None,
    *,
    reduce: Reduce = "sum",
) -> DenseView:
    """Arrange the edges of the set `name` as `[graph, sender's slot, receiver's slot, ...]`.

    The slots are those that `gp.to_dense` gives the nodes, so the result can be added to their
    attention logits.

    Args:
        graph: Any unstacked graph.
        name: The name of an edge set.
        values: An array of shape `[edges, ...]`, or a pytree of such arrays.
        slots: The static number of slots, as in `gp.to_dense`. For edges between two sets, it may
            be a pair with one number for each end.
        reduce: How parallel edges are combined. The choices and dtypes are those of `gp.pool`. With
            `"max"`, bools stay bools.

    Returns:
        A named tuple `(values, mask, overflow)`, as from `gp.to_dense`. The mask is true where
        there is a real edge.

    >>> path = gp.Graph.from_edges([0, 1], [1, 2], 3)
    >>> gp.to_dense_pairs(path, "edges", np.array([4, 5])).values.tolist()
    [[[0, 4, 0], [0, 0, 5], [0, 0, 0]]]
    """
    check_graph(graph, "to_dense_pairs")
    check_name(name, schema_of(graph).sets)
    if name not in schema_of(graph).edge_sets:
        raise ValueError(f'"{name}" is no edge set; for the rows of any set, use gp.to_dense')
    xp, edges = namespace(jax.tree.leaves((graph, values))), graph.sets[name]
    wanted = slots if isinstance(slots, (tuple, list)) else (slots, slots)
    if len(wanted) != 2:
        raise ValueError(f"slots is one number, or one for each of the two ends; got {slots}")
    ends = edges.senders, edges.receivers
    height, width = (
        _checked_slots(graph, end.into, count, "to_dense_pairs")
        for end, count in zip(ends, wanted, strict=True)
    )
    shape = graph.num_graphs, max(height, 1), max(width, 1)  # Padding edges need a cell too.
    if math.prod(shape) > INT32_MAX:
        raise ValueError(
            f"{shape[0]} graphs of {height} by {width} slots are more than {INT32_MAX} cells; "
            "use smaller batches"
        )

    owners = cells = xp.asarray(graph_ids(graph, name))
    failed = has_failed(graph, name, end_fields(graph, name))
    for end, count in zip(ends, (height, width), strict=True):
        sizes = axis_of(graph, end.into)[0]
        failed = failed | _too_few_slots(graph, end.into, count)
        slot = end.values - rows_at(starts_of(sizes), owners)
        cells = cells * max(count, 1) + xp.clip(slot, 0, max(count - 1, 0))
    groups = Groups(cells, real_rows(graph, name) & negate(failed), math.prod(shape))

    def as_matrices(flat: Array) -> Array:
        return flat.reshape(*shape, *flat.shape[1:])[:, :height, :width]

    def one(graph: Graph, leaf: Array) -> Array:
        leaf = nan_if(failed, to_jax(leaf, "values") if xp is jnp else leaf)
        return _spoilt_if(failed, as_matrices(reduce_groups(leaf, groups, reduce)))

    dense = per_leaf(one, graph, name, values, "to_dense_pairs")
    return DenseView(dense, as_matrices(groups.sizes() > 0) | failed, xp.asarray(failed))


def _spoilt_if(failed: MaybeTracedBool, dense: Array) -> Array:
    """Dense integers are often looked up in a table, where `jnp.take` makes the largest one NaN."""
    if failed is False or dense.dtype.kind not in "iu":
        return nan_if(failed, dense)
    largest = np.asarray(np.iinfo(dense.dtype).max, dense.dtype)
    return namespace([failed, dense]).where(failed, largest, dense)


def _too_few_slots(graph: Graph, name: str, slots: int) -> MaybeTracedBool:
    """Whether a graph's traced size is more than `slots`. `_checked_slots` sees to the others."""
    sizes = axis_of(graph, name)[0]
    return is_traced(sizes, graph.num_real) and (real_rows(graph) & (sizes > slots)).any()


def _checked_slots(graph: Graph, name: str, slots: int | None, function: str) -> int:
    """`slots`, or its default. Raises if concrete sizes show that a graph has more rows."""
    sizes = axis_of(graph, name)[0]
    if is_traced(sizes, graph.num_real):
        if slots is None:
            raise TypeError(f"the sizes are traced, so {function} needs a static number of slots")
        return as_count(slots, "slots")
    real = np.asarray(sizes)[: int(graph.num_real)]
    largest = int(real.max(initial=0))
    slots = largest if slots is None else as_count(slots, "slots")
    if largest > slots:
        raise BudgetError(
            f'graph {real.argmax()} has {largest} rows in "{name}", and there are '
            f"{slots} slots; slots={largest} would fit"
        )
    return slots


@jax.named_scope("from_dense")
def from_dense(graph: Graph, name: str, dense: PyTree) -> PyTree:
    """Turn an array of shape `[graphs, slots, ...]` back into the rows of the set `name`.

    This undoes `gp.to_dense`, and padding rows get 0. If a graph has more rows than there are
    slots, this raises. If the sizes are traced it cannot raise, so floats are NaN, and the
    `overflow` from `gp.to_dense` is true.

    >>> graph = gp.Graph.from_edges([], [], [2, 1])
    >>> gp.from_dense(graph, "nodes", np.array([[4, 5], [6, 0]])).tolist()
    [4, 5, 6]
    """
    check_graph(graph, "from_dense")
    if isinstance(dense, DenseView):
        raise TypeError("from_dense takes the .values of what to_dense returns")

    def one(graph: Graph, leaf: Array) -> Array:
        if leaf.ndim < 2:
            raise ValueError(f"from_dense needs [graphs, slots, ...], got {describe(leaf)}")
        sizes, num_rows = axis_of(graph, name)
        xp, ids, slots = namespace([leaf]), graph_ids(graph, name), leaf.shape[1]
        slot = xp.arange(num_rows, dtype=np.int32) - rows_at(starts_of(sizes), ids)
        failed = _too_few_slots(graph, name, _checked_slots(graph, name, slots, "from_dense"))
        real = real_rows(graph, name) & negate(failed)
        leaf = zero_unless(real_rows(graph), nan_if(failed, leaf))  # for vmap, as in `broadcast`
        flat = leaf.reshape(leaf.shape[0] * slots, *leaf.shape[2:])
        return nan_if(failed, zero_unless(real, rows_at(flat, ids * slots + slot)))

    return per_leaf(one, graph, GLOBALS, dense, "from_dense")
