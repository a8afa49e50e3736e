"""The choice between NumPy and JAX, and the few array primitives that differ between them."""

import math
import operator
from collections.abc import Hashable, Iterable
from types import ModuleType
from typing import Any, SupportsIndex, TypeAlias, TypeGuard, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

Array: TypeAlias = np.ndarray | jax.Array
ArrayLike: TypeAlias = Array | np.generic | int | float | list[Any] | tuple[Any, ...]
PyTree: TypeAlias = Any

T = TypeVar("T")
SameArray = TypeVar("SameArray", bound=Array)

INT32_MAX = 2**31 - 1

_PLAIN = {np.ndarray, int, bool}  # JAX's isinstance checks are slow, so these skip them


def is_traced(*values: object) -> bool:
    return not _PLAIN.issuperset(map(type, values)) and any(
        isinstance(value, jax.core.Tracer) for value in values
    )


def is_array(value: object) -> TypeGuard[Array]:
    return isinstance(value, (np.ndarray, jax.Array))


def namespace(values: Iterable[object]) -> ModuleType:
    """`jax.numpy` if any value is a JAX array or a tracer, and `numpy` otherwise."""
    for value in values:
        if type(value) not in _PLAIN and isinstance(value, jax.Array):
            return jnp
    return np


def varying_axes(value: Array) -> frozenset[Hashable]:
    """Under `shard_map`, the mesh axes along which a value differs between devices."""
    return jax.typeof(value).mat.varying


def made_varying(value: Array, axes: frozenset[Hashable]) -> Array:
    missing = tuple(axes - varying_axes(value))
    return jax.lax.pcast(value, missing, to="varying") if missing else value


def for_custom_jvp(*arguments: PyTree) -> PyTree:
    """The same values. Under `jit`, a `custom_jvp` fails on NumPy arrays that `vmap` maps."""
    return jax.tree.map(lambda leaf: leaf.copy() if is_traced(leaf) else leaf, arguments)


def as_array(value: object) -> Array:
    return value if isinstance(value, jax.Array) else in_native_order(np.asarray(value))


def in_native_order(leaf: T) -> T:
    """`leaf`, unless it is an array in the other byte order, which compiled code would misread."""
    if isinstance(leaf, np.ndarray) and not leaf.dtype.isnative:
        return cast(T, leaf.astype(leaf.dtype.newbyteorder("=")))
    return leaf


def check_unmasked(value: object, what: str) -> None:
    """Converting a masked array would pass its hidden values off as real ones."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise TypeError(
            f"{what} has {np.ma.count_masked(value)} masked values, and the mask would be lost; "
            "give them a value, as with .filled(np.nan)"
        )


def as_count(value: SupportsIndex, what: str, least: int = 0) -> int:
    """`value` as a Python int of at least `least`."""
    if isinstance(value, (bool, np.bool_)) or is_traced(value):
        raise TypeError(f"{what} must be a static integer, got {value!r}")
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, got {value!r}") from None
    if count < least:
        raise ValueError(f"{what} must be at least {least}, got {count}")
    return count


def as_int32(values: object, what: str) -> Array:
    """Convert integers of any width to int32, refusing a value that would wrap.

    A traced value cannot be refused. It saturates, so it can never pass for a small one.
    """
    array = as_array(values)
    if array.dtype == np.int32:
        return array
    if array.size == 0:
        return namespace([array]).zeros(array.shape, np.int32)
    python_ints = array.dtype == object and all(isinstance(x, int) for x in array.ravel())
    if not (python_ints or jnp.issubdtype(array.dtype, np.integer)):
        remedy = "cast them to int32"
        if array.dtype == bool:
            remedy += ", or for the rows of a mask, use np.flatnonzero"
        raise TypeError(f"{what} must be integers, got {array.dtype}; {remedy}")
    if array.dtype.itemsize >= 4:
        if is_traced(array):
            low = 0 if array.dtype.kind == "u" else -INT32_MAX
            array = jnp.clip(array, low, INT32_MAX)
        elif (value := outside(array, np.dtype(np.int32))) is not None:
            raise ValueError(f"{what} must fit int32 (at most {INT32_MAX}), got {value}")
    return array.astype(np.int32)


def outside(array: Array, dtype: np.dtype) -> int | None:
    """A value of the concrete integer `array` that `dtype` cannot hold, if there is one."""
    if array.size:
        host, limits = np.asarray(array), np.iinfo(dtype)
        for value in (int(host.max()), int(host.min())):
            if not limits.min <= value <= limits.max:
                return value
    return None


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """`np.empty` at a multiple of 64 bytes, which JAX on a CPU can use without a copy."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, offset=-raw.ctypes.data % 64)


def read_only(array: T) -> T:
    if not isinstance(array, np.ndarray):
        return array
    view = array.view()
    view.setflags(write=False)
    return cast(T, view)


def expand(per_row: Array, ndim: int) -> Array:
    """Add trailing axes of length 1 until `per_row` has `ndim` axes."""
    missing = ndim - per_row.ndim
    return per_row.reshape(per_row.shape + (1,) * missing) if missing else per_row


def starts_of(sizes: SameArray) -> SameArray:
    """Where each segment starts, given the sizes along the last axis."""
    starts: Any = sizes.cumsum(axis=-1, dtype=sizes.dtype) - sizes
    return starts


def splits_of(sizes: Array) -> Array:
    """Segment boundaries along the last axis: 0, then the running totals."""
    xp = namespace([sizes])
    zero = xp.zeros((*sizes.shape[:-1], 1), sizes.dtype)
    return xp.concatenate([zero, xp.cumsum(sizes, axis=-1, dtype=sizes.dtype)], axis=-1)


def owners_of(sizes: Array, num_rows: int) -> Array:
    """Each row's segment. On a device, rows past the sizes' total go to the last segment."""
    if isinstance(sizes, np.ndarray):
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return owners_from_starts(starts_of(sizes), num_rows)


def owners_from_starts(starts: Array, num_rows: int) -> jax.Array:
    """On a device: the last segment that starts at or before each row."""
    marks = jnp.zeros(num_rows, np.int32).at[starts[1:]]
    begins = marks.add(1, mode="drop", wrap_negative_indices=False)
    return jnp.cumsum(begins, dtype=np.int32)


def repeat(values: Array, sizes: Array, num_rows: int) -> Array:
    """Row `i` of `values`, `sizes[i]` times over."""
    if namespace([values, sizes]) is np:
        return np.repeat(values, sizes, axis=0)
    return rows_at(values, owners_of(sizes, num_rows))


def rows_of_runs(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """The row numbers of consecutive runs: `lengths[i]` rows from `starts[i]` on, for each `i`."""
    rows = (starts - (lengths.cumsum(dtype=np.int64) - lengths)).repeat(lengths)
    rows += np.arange(len(rows))
    return rows


def is_first_of_run(keys: np.ndarray) -> np.ndarray:
    """Whether each value differs from the one before it."""
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    return is_first


def rows_at(values: Array, rows: Array) -> Array:
    """`values[rows]` with rows clipped into range, and zeros if `values` has no rows."""
    xp = namespace([values, rows])
    if values.shape[0] == 0:
        return xp.zeros(rows.shape + values.shape[1:], values.dtype)
    if xp is jnp and is_narrow_float(values.dtype):
        return _narrow_floats_at(*for_custom_jvp(values, rows))
    return xp.asarray(values).take(rows, axis=0, mode="clip")


def is_float(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, np.inexact)


def is_narrow_float(dtype: np.dtype) -> bool:
    """Whether sums in `dtype` need more bits: one in bfloat16 stalls at 256."""
    return jnp.issubdtype(dtype, np.floating) and dtype.itemsize < 4


@jax.custom_jvp
def _narrow_floats_at(values: Array, rows: Array) -> jax.Array:
    """A gather whose gradient, a sum over the copies of each row, is added up in float32."""
    return jnp.take(values, rows, axis=0, mode="clip")


@_narrow_floats_at.defjvp
def _narrow_tangents(primals: tuple[Array, Array], tangents: tuple[Array, Any]) -> tuple[Any, Any]:
    values, rows = primals
    wide = jnp.take(tangents[0].astype(np.float32), rows, axis=0, mode="clip")
    return _narrow_floats_at(values, rows), wide.astype(values.dtype)


def count_ids(ids: Array, length: int) -> Array:
    """How often each of `0 .. length - 1` occurs along the last axis of `ids`."""
    if isinstance(ids, np.ndarray):
        lead = ids.shape[:-1]
        groups = int(np.prod(lead))
        flat = ids + (np.arange(groups) * length).reshape(*lead, 1) if lead else ids
        counts = np.bincount(flat.ravel(), minlength=groups * length)
        return counts.astype(np.int32).reshape(*lead, length)
    return jnp.zeros(length, np.int32).at[ids].add(1, mode="drop")


def resize(array: Array, length: int, value: int = 0) -> Array:
    """Cut the first axis to `length`, or extend it with `value`."""
    if array.shape[0] >= length:
        return array[:length]
    xp = namespace([array])
    extra = xp.full((length - array.shape[0], *array.shape[1:]), value, array.dtype)
    return xp.concatenate([array, extra])


def true_first(keep: Array) -> Array:
    """The positions where `keep` is true, in order, followed by -1 up to the same length."""
    if isinstance(keep, np.ndarray):
        return resize(np.flatnonzero(keep).astype(np.int32), len(keep), -1)
    return jnp.nonzero(keep, size=len(keep), fill_value=-1)[0].astype(np.int32)


def inverse_of(order: Array) -> Array:
    """Each row's place in an order."""
    rows = np.arange(len(order), dtype=np.int32)
    if isinstance(order, jax.Array):
        return jnp.zeros_like(order).at[order].set(jnp.arange(len(order), dtype=np.int32))
    places = np.empty_like(rows)
    places[order] = rows
    return places


def describe(array: Any) -> str:
    """A short form such as `float32[3,2]`; anything that is no array gets its repr."""
    if hasattr(array, "shape") and hasattr(array, "dtype"):
        return f"{array.dtype}[{','.join(map(str, array.shape))}]"
    return repr(array)
