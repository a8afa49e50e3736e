"""Reducing rows into groups, with NumPy or JAX. This knows nothing of graphs."""

from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import (
    Array,
    expand,
    is_first_of_run,
    is_float,
    is_narrow_float,
    namespace,
    outside,
)
from .groups import Groups, copy_to_rows, sum_groups

Reduce = Literal["sum", "mean", "max", "min", "var", "std"]

_EXACT_IN_FLOAT32 = 2**24


def zero_unless(keep: Array, values: Array) -> Array:
    xp = namespace([keep, values])
    return xp.where(expand(keep, values.ndim), values, xp.zeros((), values.dtype))


def reduce_groups(values: Array, groups: Groups, reduce: Reduce) -> Array:
    """One value for each group, from its real rows."""
    if reduce not in get_args(Reduce):
        raise ValueError(f"reduce must be one of {get_args(Reduce)}, got {reduce!r}")
    # Padding rows only ever reach padding groups, so zeros in their place change nothing real.
    values = zero_unless(groups.real, values)
    if reduce in ("max", "min"):
        return _extreme(values, groups, largest=reduce == "max")
    _check_no_dates(values)
    if reduce in ("var", "std"):
        return _deviation(values, groups, root=reduce == "std")
    on_host, dtype = namespace([values, groups.ids]) is np, values.dtype
    if on_host and reduce == "sum" and not is_float(values):
        return _exact_sum(values, groups)

    result = mean_dtype(values) if is_float(values) or reduce == "mean" else sum_dtype(dtype)
    total: Array
    if on_host:
        total = _add_on_host(values, groups, np.complex128 if dtype.kind == "c" else np.float64)
    else:
        total = sum_groups(values.astype(sum_dtype(result)), groups)
    if reduce == "mean":
        total = divided(total, groups.sizes())
    return total.astype(result)


def divided(totals: Array, counts: Array) -> Array:
    """Means, which are 0 where nothing was added."""
    counts = namespace([totals]).maximum(counts, 1)
    return totals / expand(counts, totals.ndim).astype(totals.dtype)


def _add_on_host(values: Array, groups: Groups, dtype: type | np.dtype) -> np.ndarray:
    total = np.zeros((groups.length, *values.shape[1:]), dtype)
    values = values.astype(dtype, copy=False)
    if groups.run_sizes is None:
        np.add.at(total, groups.ids, values)
    else:  # This is several times as fast.
        starts = np.flatnonzero(is_first_of_run(np.asarray(groups.ids)))
        total[groups.ids[starts]] = np.add.reduceat(values, starts, dtype=dtype)
    return total


def _exact_sum(values: Array, groups: Groups) -> np.ndarray:
    """A sum of integers on the host. It has 64 bits if 32 would wrap."""
    dtype = sum_dtype(values.dtype)
    total = _add_on_host(values, groups, np.uint64 if dtype.kind == "u" else np.int64)
    if dtype.itemsize < 8:
        return total.astype(dtype) if outside(total, dtype) is None else total
    if (lost := wrapping_sum(values, groups)) is not None:
        raise ValueError(
            f"these values add up to {lost:.0f}, which would wrap in {dtype}; cast them to float64"
        )
    return total


def wrapping_sum(integers: Array, groups: Groups) -> float | None:
    """The first sum of a group that would wrap in `sum_dtype`, if there is one."""
    dtype, values = sum_dtype(integers.dtype), zero_unless(groups.real, integers)
    most = np.iinfo(dtype).max
    if _largest(values) * len(values) <= most:
        return None
    # A wrap moves a sum by the whole range of its dtype, far beyond a float's rounding.
    rough = _add_on_host(values, groups, np.float64)
    wrapped = rough[np.abs(rough - _add_on_host(values, groups, dtype)) > most / 2]
    return float(wrapped[0]) if wrapped.size else None


def _largest(integers: Array) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


def _extreme(values: Array, groups: Groups, *, largest: bool) -> Array:
    ids, dtype = groups.ids, values.dtype
    if namespace([values, ids]) is np:
        out = np.zeros((groups.length, *values.shape[1:]), dtype)
        out[ids] = values  # any member will do as a start
        (np.maximum if largest else np.minimum).at(out, ids, values)
        return out
    extreme = jax.ops.segment_max if largest else jax.ops.segment_min
    if is_narrow_float(dtype):  # The gradient counts the rows that tie, in this dtype.
        values = values.astype(np.float32)
    found: Array
    if groups.link is None:
        found = extreme(values, ids, groups.length)
    else:  # Rows that tie share the gradient equally, in whichever parts they lie.
        fixed = jax.lax.stop_gradient(values)
        found = groups.link.extreme(extreme(fixed, ids, groups.length), largest=largest)
        if is_float(values):
            winners = zero_unless(groups.real, fixed == copy_to_rows(found, groups))
            totals = sum_groups(zero_unless(winners, values), groups)
            ties = sum_groups(winners.astype(np.int32), groups)
            found = with_tangent_of(divided(totals, ties), found)
    return zero_unless(groups.sizes() > 0, found).astype(dtype)


@jax.custom_jvp
def with_tangent_of(other: Array, values: Array) -> Array:
    return values


@with_tangent_of.defjvp
def _tangent_of_other(primals: tuple[Array, Array], tangents: Any) -> tuple[Array, Array]:
    return with_tangent_of(*primals), tangents[0]


def _deviation(values: Array, groups: Groups, *, root: bool) -> Array:
    """The variance, or its `root`. The mean is taken off first, or large values would cancel."""
    xp, dtype = namespace([values, groups.ids]), mean_dtype(values)
    if values.dtype.kind in "iu":  # A float may not hold large integers, but it holds their gaps.
        gaps = values - copy_to_rows(_extreme(values, groups, largest=False), groups)
        values = gaps.view(f"u{values.dtype.itemsize}")
    wide = values.astype(sum_dtype(dtype))
    centred = wide - copy_to_rows(reduce_groups(wide, groups, "mean"), groups)
    result = reduce_groups((centred * centred.conj()).real, groups, "mean")
    if root:  # The square root has an infinite slope at 0, so it must never see one.
        result = xp.where(result == 0, 0, xp.sqrt(xp.where(result == 0, 1, result)))
    return result.astype(dtype) if is_narrow_float(dtype) else result


def mean_dtype(values: Array) -> np.dtype:
    """That of floats. For integers it is float32, unless the host can see that this rounds them."""
    _check_no_dates(values)
    if jnp.issubdtype(values.dtype, np.inexact):
        return values.dtype
    if isinstance(values, np.ndarray):
        is_wide = values.dtype.itemsize >= 4 and _largest(values) > _EXACT_IN_FLOAT32
    else:
        is_wide = values.dtype.itemsize == 8
    return np.dtype(np.float64 if is_wide else np.float32)


def _check_no_dates(values: Array) -> None:
    if values.dtype.kind == "M":
        raise TypeError(
            f'{values.dtype} cannot be added up; take the "min" or the "max" of dates, or turn '
            "them into numbers first"
        )


def sum_dtype(dtype: np.dtype) -> np.dtype:
    """At least 32 bits: a bfloat16 sum stalls at 256, and an int8 sum wraps."""
    if dtype.itemsize >= 4:
        return dtype
    return np.dtype(np.float32 if jnp.issubdtype(dtype, np.floating) else np.int32)
