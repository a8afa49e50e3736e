"""Rows as a `[graph, slot, ...]` array, and back."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import (
    Array,
    PyTree,
    as_count,
    describe,
    gather,
    is_traced,
    namespace,
    starts_of,
)
from .._core.graph import Graph, check_graph
from .._core.schema import GLOBALS
from .._core.transfer import to_jax
from .._padding.conditions import BudgetError
from .masks import axis_of, graph_ids, mask
from .segments import per_leaf, zero_unless


class DenseView(NamedTuple):
    """What `to_dense` returns.

    Attributes:
        values: `[graphs, slots, ...]`, with zeros where there is no real row.
        mask: `[graphs, slots]`, true for real rows.
        overflow: True if the graph had overflowed, or a traced graph has more rows than slots.
            The mask is then all false.
    """

    values: PyTree
    mask: Array
    overflow: Array


def to_dense(graph: Graph, name: str, values: PyTree, slots: int | None = None) -> DenseView:
    """Put each graph's rows of the set `name` side by side, as attention layers want them.

    `slots` is static. It defaults to the largest real graph, which needs concrete sizes.

    >>> gp.to_dense(gp.Graph.from_edges([], [], [2, 1]), "nodes", np.array([4, 5, 6])).values
    array([[4, 5],
           [6, 0]])
    """
    check_graph(graph, "to_dense")
    sizes = axis_of(graph, name)[0]
    if not is_traced(sizes, graph.num_real):
        real = np.asarray(sizes)[: int(graph.num_real)]
        slots = int(real.max(initial=0)) if slots is None else slots
        if real.max(initial=0) > as_count(slots, "slots"):
            raise BudgetError(
                f'graph {real.argmax()} has {real.max()} rows in "{name}", and there are '
                f"{slots} slots; slots={real.max()} would fit"
            )
    elif slots is None:
        raise TypeError("the sizes are traced, so to_dense needs a static number of slots")
    xp = namespace(jax.tree.leaves((graph, values)))
    slot = xp.arange(as_count(slots, "slots"), dtype=np.int32)[None]
    held = xp.where(mask(graph), sizes, 0)
    overflow = xp.asarray((held > slots).any() | graph.overflow)
    filled, rows = (slot < held[:, None]) & ~overflow, starts_of(held)[:, None] + slot

    def one(graph: Graph, leaf: Array) -> Array:
        leaf = to_jax(leaf, "values") if xp is jnp else leaf
        leaf = zero_unless(mask(graph, name), leaf)  # for vmap, as in `broadcast`
        return zero_unless(filled, gather(leaf, rows))

    return DenseView(per_leaf(one, graph, name, values, "to_dense"), filled, overflow)


def from_dense(graph: Graph, name: str, dense: PyTree) -> PyTree:
    """The way back from `to_dense`: `[graphs, slots, ...]` to `[rows, ...]`. Padding rows get 0.

    Too few slots raise, or give all zeros if the sizes are traced, as `to_dense` flags.
    """
    check_graph(graph, "from_dense")

    def one(graph: Graph, leaf: Array) -> Array:
        if leaf.ndim < 2:
            raise ValueError(f"from_dense needs [graphs, slots, ...], got {describe(leaf)}")
        sizes, num_rows = axis_of(graph, name)
        xp, ids, slots = namespace([leaf]), graph_ids(graph, name), leaf.shape[1]
        slot = xp.arange(num_rows, dtype=np.int32) - gather(starts_of(sizes), ids)
        real = mask(graph, name) & ~to_dense(graph, name, None, slots).overflow
        leaf = zero_unless(mask(graph), leaf)  # for vmap, as in `broadcast`
        flat = leaf.reshape(leaf.shape[0] * slots, *leaf.shape[2:])
        return zero_unless(real, gather(flat, ids * slots + slot))

    return per_leaf(one, graph, GLOBALS, dense, "from_dense")
