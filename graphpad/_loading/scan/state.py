"""Preparing a scan's state, so that the next epoch does not compile again."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import PyTree, is_traced
from ..._core.transfer import device_put, transferable


def as_loop_state(
    state: PyTree, anchor: jax.Array, types_after_step: Callable[[PyTree], PyTree], *, donate: bool
) -> PyTree:
    """The state as the loop will return it: with strong dtypes, and on the devices of `anchor`.

    As in `lax.scan`, a Python number takes the dtype that the step gives it.
    """

    def prepare(leaf: Any, wanted: Any) -> jax.Array:
        return put_beside(anchor, _with_strong_dtype(leaf, wanted.dtype))

    state = transferable(_without_repeats(state) if donate else state, "state")
    own_types = jax.tree.map_with_path(_type_of, state)
    prepared = jax.tree.map(prepare, state, own_types)
    if any(own.weak_type for own in jax.tree.leaves(own_types)):
        return jax.tree.map(prepare, state, types_after_step(prepared))
    return prepared


def _type_of(path: jax.tree_util.KeyPath, leaf: Any) -> Any:
    try:
        return jax.typeof(leaf)
    except TypeError:
        raise TypeError(
            f"state{jax.tree_util.keystr(path)} is {leaf!r}, and a scan's state may hold only "
            "arrays and numbers. Keep the rest outside the state: for an Equinox module, pass "
            "the first half of eqx.partition(model, eqx.is_array), and call eqx.combine in "
            "the step."
        ) from None


def _without_repeats(state: PyTree) -> PyTree:
    """An array that stands in the state twice can be donated only once, so repeats are copied."""
    seen = set[int]()

    def own(leaf: Any) -> Any:
        is_repeat = isinstance(leaf, jax.Array) and id(leaf) in seen
        seen.add(id(leaf))
        return jax.device_put(leaf, may_alias=False) if is_repeat else leaf

    return jax.tree.map(own, state)


def _with_strong_dtype(leaf: Any, wanted: Any) -> Any:
    """A weakly typed leaf becomes `wanted`, unless that is no number or would drop a fraction."""
    own = jax.typeof(leaf)
    if not own.weak_type:
        return leaf
    kind = np.inexact if jnp.issubdtype(own.dtype, np.inexact) else np.number
    dtype = wanted if jnp.issubdtype(wanted, kind) else own.dtype
    return jnp.asarray(leaf, dtype) if isinstance(leaf, jax.Array) else np.asarray(leaf, dtype)


def put_beside(anchor: jax.Array, leaf: Any) -> jax.Array:
    """`leaf` on the devices that `anchor` is bound to. If it is there, it keeps its sharding."""
    if is_traced(leaf, anchor) or not anchor.committed:
        return leaf if isinstance(leaf, jax.Array) else device_put(leaf)
    is_bound = isinstance(leaf, jax.Array) and leaf.committed
    if is_bound and leaf.sharding.device_set == anchor.sharding.device_set:
        return leaf
    return device_put(leaf, anchor.sharding)
