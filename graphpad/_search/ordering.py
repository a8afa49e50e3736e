"""Sorting rows by several integer keys, with NumPy or JAX."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, namespace, rows_at


def order_by(keys: Sequence[Array]) -> Array:
    """The stable order of the rows, with the first key deciding first."""
    if namespace(keys) is jnp:
        return jnp.lexsort(keys[::-1]).astype(np.int32)
    lows = [int(key.min(initial=0)) for key in keys]
    spans = [int(key.max(initial=0)) - low + 1 for key, low in zip(keys, lows, strict=True)]
    count = len(keys[0])
    if math.prod(spans) * count >= 2**63:
        return np.lexsort(keys[::-1])
    # Sorting plain numbers that end in the row's own is many times as fast.
    packed = np.zeros(count, np.int64)
    for key, low, span in zip(keys, lows, spans, strict=True):
        packed *= span
        packed += key
        packed -= low
    return np.sort(packed * count + np.arange(count)) % max(count, 1)


def order_below(keys: Array, bound: int) -> jax.Array:
    """The stable order of keys from 0 to below `bound`, on a device.

    A CPU sorts plain numbers five times as fast as pairs. So each pass sorts some bits of the keys,
    with the row's number in the bits below them.
    """
    rows = jnp.arange(len(keys), dtype=np.uint32)
    low, bits = (len(keys) - 1).bit_length(), (bound - 1).bit_length()
    if bits > 3 * (32 - low):
        return jnp.argsort(keys).astype(np.int32)
    order = rows.astype(np.int32)
    for done in range(0, bits, 32 - low):
        digits = (rows_at(keys, order) if done else keys).astype(np.uint32) >> done
        places = (jnp.sort(digits << low | rows) & np.uint32(2**low - 1)).astype(np.int32)
        order = jnp.asarray(rows_at(order, places)) if done else places
    return order
