"""Moving host arrays to JAX, which would narrow their 64-bit values and share their memory."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np

from .arrays import INT32_MAX, Array, PyTree, aligned_empty, in_native_order, outside

_SWAMPED = 0.01  # Rounding swamps a spread if it moves values against each other by this share.
_NOISE = 1e-4  # Solvers leave this much in a constant, such as 93.00002 for 93 electrons.
SAMPLE_GRAPHS, _SAMPLE_ROWS = 128, 2048


def is_narrowed(dtype: np.dtype) -> bool:
    """Whether JAX, as it is configured now, keeps fewer bits than `dtype` has."""
    if dtype.itemsize < 8 or dtype.kind not in "iufc":
        return dtype.kind == "M"  # JAX has no dates at all.
    return _on_device(dtype).itemsize < dtype.itemsize


def _on_device(dtype: np.dtype) -> np.dtype:
    return np.dtype(jax.dtypes.canonicalize_dtype(dtype.newbyteorder("=")))


def check_transfer(value: object, what: str) -> None:
    """Refuse a host array or number that would wrap, become infinite or merge on a device."""
    check_range(value, what)
    if _is_rounded(value) and value.ndim:
        check_spread([_spaced(value, _SAMPLE_ROWS)], what)


def check_range(value: object, what: str, remedy: str = "") -> None:
    """Refuse a value that would wrap or become infinite. `remedy` is a further sentence."""
    if not isinstance(value, (np.ndarray, np.generic, float, complex)):
        return
    array = np.asarray(value)
    if not is_narrowed(array.dtype):
        return
    if array.dtype.kind == "M":
        raise ValueError(
            f"{what} holds dates, and JAX has no dtype for them. Name it as a sampler's time=, "
            f"turn it into numbers, or drop it. {remedy}".strip()
        )
    lost: object
    dtype = _on_device(array.dtype)
    if dtype.kind in "iu":
        if array.dtype.isnative and array.view(np.uint64).max(initial=0) <= INT32_MAX:
            return  # One pass settles the usual case, in which no value is negative.
        lost, fate, edit = outside(array, dtype), "wrap", "renumber"
    else:
        lost, fate, edit = _too_large(array, dtype), "become infinite", "rescale"
    if lost is not None:
        raise ValueError(
            f"{what} holds {lost}, and JAX stores {array.dtype} as {dtype}, where it would "
            f"{fate}. Drop or {edit} this leaf, or turn on jax_enable_x64. {remedy}".strip()
        )


def _too_large(array: np.ndarray, dtype: np.dtype) -> float | None:
    """A finite value of `array` that is infinite as `dtype`, if there is one."""
    if array.dtype.kind == "c":
        part = np.finfo(dtype).dtype
        return _too_large(array.real, part) or _too_large(array.imag, part)
    if _magnitude(array) <= float(np.finfo(dtype).max):  # This settles it without a copy.
        return None
    with np.errstate(all="ignore"):
        lost = array[np.isfinite(array) & np.isinf(array.astype(dtype))]
    return float(lost[0]) if lost.size else None


def _magnitude(array: np.ndarray) -> float:
    """The largest absolute value, without regard to NaN."""
    return max(-np.fmin.reduce(array, None, initial=0), np.fmax.reduce(array, None, initial=0))


def sample_graphs(array: Array, starts: Array, sizes: Array) -> list[np.ndarray]:
    """Copies of some rows of some graphs, for `check_spread`. Only float64 gives any."""
    if not _is_rounded(array):
        return []
    step = len(sizes) // (SAMPLE_GRAPHS + 1) + 1
    runs = zip(starts[::step].tolist(), sizes[::step].tolist(), strict=True)
    graphs = [array[start : start + size] for start, size in runs if size]
    return [_spaced(rows, max(_SAMPLE_ROWS // len(graphs), 16)).copy() for rows in graphs]


def _is_rounded(value: object) -> TypeGuard[np.ndarray]:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and is_narrowed(value.dtype)


def _spaced(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the rows, evenly spaced."""
    return rows[:: len(rows) // (most + 1) + 1]


def check_spread(samples: Sequence[np.ndarray], what: str, remedy: str = "") -> None:
    """Refuse a leaf whose spread would be swamped by rounding, overall or within most graphs."""
    if not samples:
        return
    swamped = _swamped(np.concatenate(samples))
    if swamped is None and len(samples) > 1:
        within = [_swamped(rows) for rows in samples if len(rows) > 1]
        found = [ends for ends in within if ends]
        swamped = found[0] if 2 * len(found) > len(within) else None
    if swamped is not None:
        low, high = swamped
        step = np.spacing(np.float32(max(-low, high)))
        raise ValueError(
            f"{what} has values from {low} to {high}, and JAX stores float64 as float32, which has "
            f"steps of {step:.3g} there, so they would merge. Subtract an offset from this leaf or "
            "rescale it, cast it to float32 if the differences do not matter, or turn on "
            f"jax_enable_x64. {remedy}".strip()
        )


def _swamped(rows: np.ndarray) -> tuple[float, float] | None:
    """The ends of a spread that float32 swamps: that of one column, or of all the values."""
    if rows.size < 2 or 1e-30 < (magnitude := _magnitude(rows)) < 1024:
        return None  # There float32 rounds by less than `_NOISE`.
    columns = rows.reshape(len(rows), -1)
    for values in (columns, columns.reshape(-1, 1))[: columns.shape[1]]:
        with np.errstate(all="ignore"):
            errors = values.astype(np.float32) - values
            # Zeros are padding, or stand for gaps. But a few other values may be close by chance.
            counted = np.isfinite(errors) & ((values != 0) | (np.count_nonzero(values, axis=0) < 8))
            (low, high), (least, most) = _ends(values, counted), _ends(errors, counted)
            spread, lost = high - low, np.minimum(most - least, high - low)
            # The second term is the rounding of float64 itself.
            noise = _NOISE * min(magnitude, 1) + 1e-14 * np.maximum(-low, high)
            bad = np.flatnonzero((lost > _SWAMPED * spread) & (lost > noise))
        if bad.size:
            return float(low[bad[0]]), float(high[bad[0]])
    return None


def _ends(values: np.ndarray, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low = values.min(axis=0, where=counted, initial=np.inf)
    return low, values.max(axis=0, where=counted, initial=-np.inf)


def to_jax(array: Array, what: str) -> jax.Array:
    """`jnp.asarray` of a private copy, once `check_transfer` passes."""
    check_transfer(array, what)
    return jnp.asarray(_private_copy(array))


def transferable(tree: PyTree, prefix: str) -> PyTree:
    """`tree`, ready for JAX once each leaf is checked. Messages put `prefix` before its path."""

    def check(path: jax.tree_util.KeyPath, leaf: Any) -> Any:
        check_transfer(leaf, prefix + jax.tree_util.keystr(path))
        return in_native_order(leaf)

    return jax.tree.map_with_path(check, tree)


def explicit_transfers() -> AbstractContextManager[Any]:
    """For JAX's `make_array_from_...`, which its transfer guard takes for accidental transfers."""
    return jax.transfer_guard_host_to_device("allow")


def device_put(tree: PyTree, target: Any = None) -> PyTree:
    """`jax.device_put` of checked leaves. Later writes to them do not show in the result."""
    return hand_over(jax.tree.map(_private_copy, tree), target)


def _private_copy(leaf: Any) -> Any:
    """A NumPy array as JAX would have it, in memory that a CPU device can use as it is.

    JAX keeps an aligned array's memory, and reads any other only after the call has returned.
    Neither `may_alias=False` nor `jnp.array` stops both.
    """
    if not isinstance(leaf, np.ndarray) or leaf.dtype.hasobject or leaf.size == 0:
        return in_native_order(leaf)
    copy = aligned_empty(leaf.shape, _on_device(leaf.dtype))
    copy[...] = leaf
    return copy


def _is_spread(leaf: object) -> bool:
    """Whether an array lies on the devices of several processes."""
    return isinstance(leaf, jax.Array) and not leaf.is_fully_addressable


def hand_over(tree: PyTree, target: Any) -> PyTree:
    """`device_put` without its copy, for arrays that nobody writes to again.

    If `target` spans several processes, each holds the leaves. There JAX would compare their
    copies, and find that NaN differs from itself and a float64 from its float32.
    """
    if not isinstance(target, jax.sharding.Sharding) or target.is_fully_addressable:
        return jax.device_put(tree, target)

    def put(leaf: Any) -> jax.Array:
        if _is_spread(leaf):
            return jax.device_put(leaf, target)
        if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            bits = put(jax.random.key_data(leaf))
            return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(leaf))
        host = np.asarray(leaf)
        host = np.asarray(host, jax.dtypes.canonicalize_dtype(host.dtype))
        return jax.make_array_from_callback(host.shape, target, host.__getitem__)

    with explicit_transfers():
        return jax.tree.map(put, tree)


def finished_if_spread(tree: PyTree) -> PyTree:
    """The same tree, once the leaves that are spread over several processes have been computed.

    On a CPU, programs that exchange values between processes can block each other for good if many
    run at once. So such programs must take turns, unless each needs the result of the last.
    """
    for leaf in jax.tree.leaves(tree):
        if _is_spread(leaf):
            leaf.block_until_ready()
    return tree


def to_numpy(tree: PyTree) -> PyTree:
    """All leaves on the host. If one is spread over several processes, all must call this."""

    def addressable(leaf: Any) -> Any:
        if _is_spread(leaf):
            everywhere = jax.NamedSharding(leaf.sharding.mesh, jax.P())
            return finished_if_spread(jax.device_put(leaf, everywhere))
        return leaf

    gathered = jax.tree.map(addressable, finished_if_spread(tree))
    return jax.tree.map(np.asarray, jax.device_get(gathered))
