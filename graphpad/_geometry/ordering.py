"""Sorting rows by several integer keys, with NumPy or JAX."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, namespace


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
