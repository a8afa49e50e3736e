"""Values that belong to a whole graph, of which each part has a copy, and their gradients.

To JAX, the copies of an energy are so many outputs, and `jax.grad` inside the map adds them up.
Forces would then be too large by the number of parts. `shard_map` avoids that, because it knows
which values are copies. For a named `vmap`, the primitive here does the same. The `vmap` replaces
it with a plain sum, so a gradient that is taken outside the map never meets its rules.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from .._core.arrays import Array, is_float
from .._core.graph_part import Axis
from .._core.overflow import nan_if

_copies_p = Primitive("copies_in_parts")  # Its second operand shows which `vmap` is the axis.


def sum_over_parts(values: Array, axis: Axis) -> Array:
    """Inside the map, its gradient is that of one copy of the sum."""
    for name in axis.names:
        if is_float(values) and _is_of_a_vmap(name):
            values = _copies_p.bind(values, jax.lax.axis_index(name), step="add")
        else:
            values = jax.lax.psum(values, name)
    return values


def shared_with_parts(values: Array, axis: Axis) -> Array:
    """A value of the whole graph, for one part's rows. Its gradient takes in all parts."""
    for name in filter(_is_of_a_vmap, axis.names if is_float(values) else ()):
        values = _copies_p.bind(values, jax.lax.axis_index(name), step="share")
    return values


def _is_of_a_vmap(name: str) -> bool:
    return name not in jax.sharding.get_abstract_mesh().manual_axes


def _jvp(tangent: Array, _: Array, place: Array, *, step: str) -> Array:
    return _copies_p.bind(tangent, place, step=step)


def _transpose(cotangent: Any, _: Any, place: Array, *, step: str) -> list[Any]:
    back = "share if equal" if step == "add" else "add"
    return [_copies_p.bind(ad.instantiate_zeros(cotangent), place, step=back), None]


def _batch(operands: Sequence[Array], axes: Sequence[Any], *, step: str) -> tuple[Array, Any]:
    (values, places), (axis, axis_of_places) = operands, axes
    if axis_of_places is None:
        return _copies_p.bind(values, places, step=step), axis
    if step == "add":
        return values * len(places) if axis is None else values.sum(axis), None
    if step == "share" or axis is None:
        return values, axis
    # Copies differ if the sum reached the rows by some other way than `shared_with_parts`.
    fixed = jax.lax.stop_gradient(values)
    gaps = jnp.abs(fixed - jax.lax.slice_in_dim(fixed, 0, 1, axis=axis))
    rounding = 16 * jnp.finfo(values.dtype).eps * jnp.abs(fixed).max(initial=0)
    return nan_if(gaps.max(initial=0) > rounding, values), axis


_copies_p.def_abstract_eval(lambda values, _, step: values)
ad.defjvp(_copies_p, _jvp, None)
ad.primitive_transposes[_copies_p] = _transpose
batching.primitive_batchers[_copies_p] = _batch
