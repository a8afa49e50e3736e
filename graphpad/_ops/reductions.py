"""Reducing rows into groups, with NumPy or JAX. This knows nothing of graphs."""

from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, count_ids, expand, gather, is_narrow_float, namespace

Reduce = Literal["sum", "mean", "max", "min", "var", "std"]


def zero_unless(keep: Array, values: Array) -> Array:
    xp = namespace([keep, values])
    return xp.where(expand(keep, values.ndim), values, xp.zeros((), values.dtype))


def reduce_groups(values: Array, ids: Array, real: Array, length: int, reduce: Reduce) -> Array:
    """One value for each of `length` groups, from the `real` rows that `ids` put there."""
    if reduce not in get_args(Reduce):
        raise ValueError(f"reduce must be one of {get_args(Reduce)}, got {reduce!r}")
    if reduce in ("var", "std"):
        return _deviation(values, ids, real, length, root=reduce == "std")
    xp, dtype = namespace([values, ids]), values.dtype
    # Padding rows only ever reach padding groups, so zeros in their place change nothing real.
    values = zero_unless(real, values)
    shape = (length, *values.shape[1:])
    if reduce in ("max", "min"):
        if xp is np:
            out = np.zeros(shape, dtype)
            out[ids] = values  # any member will do as a start
            (np.maximum if reduce == "max" else np.minimum).at(out, ids, values)
            return out
        extreme = jax.ops.segment_max if reduce == "max" else jax.ops.segment_min
        if is_narrow_float(dtype):  # The gradient counts the rows that tie, in this dtype.
            values = values.astype(np.float32)
        return zero_unless(count_ids(ids, length) > 0, extreme(values, ids, length)).astype(dtype)

    floating = jnp.issubdtype(dtype, np.inexact)
    result = mean_dtype(dtype) if floating or reduce == "mean" else sum_dtype(dtype)
    values = values.astype(sum_dtype(result))
    if xp is np:
        total = xp.zeros(shape, values.dtype)
        np.add.at(total, ids, values)
    else:
        total = jax.ops.segment_sum(values, ids, length)
    if reduce == "mean":
        total = total / expand(xp.maximum(count_ids(ids, length), 1), total.ndim).astype(
            total.dtype
        )
    return total.astype(result)


def _deviation(values: Array, ids: Array, real: Array, length: int, *, root: bool) -> Array:
    """The variance, or its `root`. The mean is taken off first, or large values would cancel."""
    xp, dtype = namespace([values, ids]), mean_dtype(values.dtype)
    wide = zero_unless(real, values).astype(sum_dtype(dtype))
    centred = wide - gather(reduce_groups(wide, ids, real, length, "mean"), ids)
    result = reduce_groups((centred * centred.conj()).real, ids, real, length, "mean")
    if root:  # The square root has an infinite slope at 0, so it must never see one.
        result = xp.where(result == 0, 0, xp.sqrt(xp.where(result == 0, 1, result)))
    return result.astype(dtype) if is_narrow_float(dtype) else result


def mean_dtype(dtype: np.dtype) -> np.dtype:
    return dtype if jnp.issubdtype(dtype, np.inexact) else np.dtype(np.float32)


def sum_dtype(dtype: np.dtype) -> np.dtype:
    """At least 32 bits: a bfloat16 sum stalls at 256, and an int8 sum wraps."""
    if dtype.itemsize >= 4:
        return dtype
    return np.dtype(np.float32 if jnp.issubdtype(dtype, np.floating) else np.int32)
