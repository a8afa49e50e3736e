"""Collectives over the axes of a graph's parts. Over those of a mesh, they are JAX's own.

Over a named `vmap`, a primitive hands the whole mapped array to a plain function. There are two
reasons. JAX's collectives fail in a `vmap` that is inside `shard_map`. And to JAX, the copies
of an energy are so many outputs, which `jax.grad` inside the map adds up, so that forces would be
too large by the number of parts. `shard_map` knows which values are copies, and `vmap` does not.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from ..arrays import Array, is_float
from ..checks.overflow import nan_if

# From all parts' values, stacked, to all their results, or to one that they share.
_Stacked: TypeAlias = Callable[[jax.Array], Array]


def psum(values: Array, names: Sequence[str]) -> Array:
    for name in names:
        values = _over(name, values, _sum, _sum) if _is_vmap(name) else jax.lax.psum(values, name)
    return values


def sum_once(values: Array, names: Sequence[str]) -> Array:
    """`psum` for a value of the whole graph. Inside the map, one copy of it is differentiated."""
    for name in names:
        values = _over(name, values, _sum, _if_equal) if _is_vmap(name) else psum(values, [name])
    return values


def share(values: Array, names: Sequence[str]) -> Array:
    """A value of the whole graph, for one part's rows. Its gradient takes in all parts."""
    for name in filter(_is_vmap, names):
        values = _over(name, values, jnp.asarray, _sum)
    return values


def extreme(values: Array, names: Sequence[str], *, largest: bool) -> Array:
    """It has no gradient."""
    found = values
    for name in names:
        if _is_vmap(name):
            found = _over(name, found, functools.partial(jnp.max if largest else jnp.min, axis=0))
        else:
            found = (jax.lax.pmax if largest else jax.lax.pmin)(found, name)
    if not is_float(values):
        return found
    has_nan = psum(jnp.int32(jnp.isnan(values)), names) > 0  # `pmax` may drop a NaN.
    return jnp.where(has_nan, np.nan, found)


def all_to_all(blocks: Array, names: Sequence[str]) -> Array:
    """Each part has a block for every part on its first axis, and gets one from every part."""
    by_axis: Array = blocks.reshape(*map(jax.lax.axis_size, names), *blocks.shape[1:])
    for number, name in enumerate(names):
        if _is_vmap(name):
            swap = functools.partial(jnp.swapaxes, axis1=0, axis2=number + 1)
            by_axis = _over(name, by_axis, swap, swap)
        else:
            by_axis = jax.lax.all_to_all(by_axis, name, number, number)
    return by_axis.reshape(blocks.shape)


def send(values: Array, name: str, targets: np.ndarray) -> Array:
    """Each part's values go to its target. The targets are a permutation of the parts."""
    if not _is_vmap(name):
        return jax.lax.ppermute(values, name, list(enumerate(targets.tolist())))
    return _over(name, values, lambda x: x[targets.argsort()], lambda x: x[targets])


def _is_vmap(name: str) -> bool:
    return name not in jax.sharding.get_abstract_mesh().manual_axes


def _sum(stacked: jax.Array) -> Array:
    return stacked.sum(axis=0, dtype=stacked.dtype)


def _if_equal(copies: jax.Array) -> Array:
    """The gradients of a sum's copies differ if it has reached the rows without `share`."""
    fixed = jax.lax.stop_gradient(copies)
    rounding = 16 * jnp.finfo(copies.dtype).eps * jnp.abs(fixed).max(initial=0)
    return nan_if(jnp.abs(fixed - fixed[:1]).max(initial=0) > rounding, copies)


def _over(name: str, values: Array, forward: _Stacked, backward: _Stacked | None = None) -> Array:
    """The `vmap` replaces this with `forward`. So `backward` serves only gradients inside it."""
    return _over_p.bind(values, jax.lax.axis_index(name), forward=forward, backward=backward)


def _jvp(tangent: Array, _: Array, place: Array, **functions: _Stacked) -> Array:
    return _over_p.bind(tangent, place, **functions)


def _transpose(
    cotangent: Any, _: Any, place: Array, *, forward: _Stacked, backward: _Stacked
) -> list[Any]:
    cotangent = ad.instantiate_zeros(cotangent)
    return [_over_p.bind(cotangent, place, forward=backward, backward=forward), None]


def _batch(operands: Sequence[Array], axes: Sequence[Any], **functions: Any) -> tuple[Array, Any]:
    (values, places), (axis, axis_of_places) = operands, axes
    if axis_of_places is None:  # This is some other `vmap`, which adds a last axis.
        return _over_p.bind(jnp.moveaxis(values, axis, -1), places, **functions), values.ndim - 1
    stacked = jax.vmap(lambda x, _: x, tuple(axes))(values, places)
    result = functions["forward"](stacked)
    return result, 0 if result.ndim == stacked.ndim else None


_over_p = Primitive("over_parts")
_over_p.def_abstract_eval(lambda values, _, **functions: values)
ad.defjvp(_over_p, _jvp, None)
ad.primitive_transposes[_over_p] = _transpose
batching.primitive_batchers[_over_p] = _batch
