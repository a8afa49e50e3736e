"""Moving host arrays to JAX, which would narrow their 64-bit values without a word."""

from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .arrays import Array, PyTree, in_native_order, outside


def check_transfer(value: object, what: str) -> None:
    """Refuse a host array or number that would wrap or become infinite on its way to a device."""
    if not isinstance(value, (np.ndarray, np.generic, float, complex)):
        return
    array = np.asarray(value)
    if array.dtype.itemsize < 8:
        return
    dtype = np.dtype(jax.dtypes.canonicalize_dtype(array.dtype.newbyteorder("=")))
    if dtype.itemsize == array.dtype.itemsize:
        return
    lost: object
    if dtype.kind in "iu":
        lost, fate, remedy = outside(array, dtype), "wrap", "renumber"
    else:
        lost, fate, remedy = _too_large(array, dtype), "become infinite", "rescale"
    if lost is not None:
        raise ValueError(
            f"{what} holds {lost}, and JAX stores {array.dtype} as {dtype}, where it would "
            f"{fate}. Drop or {remedy} this leaf, or turn on jax_enable_x64."
        )


def _too_large(array: np.ndarray, dtype: np.dtype) -> float | None:
    """A finite value of `array` that is infinite as `dtype`, if there is one."""
    if array.dtype.kind == "c":
        part = np.finfo(dtype).dtype
        return _too_large(array.real, part) or _too_large(array.imag, part)
    # These two reductions pass over NaN, and settle the usual case without a copy.
    limit = float(np.finfo(dtype).max)
    low, high = np.fmin.reduce(array, None, initial=0), np.fmax.reduce(array, None, initial=0)
    if -limit <= low and high <= limit:
        return None
    with np.errstate(all="ignore"):
        lost = array[np.isfinite(array) & np.isinf(array.astype(dtype))]
    return float(lost[0]) if lost.size else None


def to_jax(array: Array, what: str) -> jax.Array:
    """`jnp.asarray`, once `check_transfer` passes."""
    check_transfer(array, what)
    return jnp.asarray(in_native_order(array))


def transferable(tree: PyTree, prefix: str) -> PyTree:
    """`tree`, ready for JAX once each leaf is checked. Messages put `prefix` before its path."""

    def check(path: jax.tree_util.KeyPath, leaf: Any) -> Any:
        check_transfer(leaf, prefix + jax.tree_util.keystr(path))
        return in_native_order(leaf)

    return jax.tree.map_with_path(check, tree)


def explicit_transfers() -> AbstractContextManager[Any]:
    """For JAX's `make_array_from_...`, which its transfer guard takes for accidental transfers."""
    return jax.transfer_guard_host_to_device("allow")


def device_put(tree: PyTree, target: Any) -> PyTree:
    """`jax.device_put` of checked leaves, which every process holds if `target` spans several.

    There JAX would compare the processes' copies, and find that NaN differs from itself and a
    float64 from its float32.
    """
    if not isinstance(target, jax.sharding.Sharding) or target.is_fully_addressable:
        return jax.device_put(tree, target)

    def put(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
            return jax.device_put(leaf, target)
        if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            bits = put(jax.random.key_data(leaf))
            return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(leaf))
        host = np.asarray(leaf)
        host = np.asarray(host, jax.dtypes.canonicalize_dtype(host.dtype))
        return jax.make_array_from_callback(host.shape, target, host.__getitem__)

    with explicit_transfers():
        return jax.tree.map(put, tree)
