"""Memory for large arrays, used again once nothing refers to them.

The allocator takes new pages from the system for every array of this size, and clearing those
costs half as much as gathering a sample's features into them.
"""

import collections
import math
import weakref

import numpy as np

from ..._core.arrays import aligned_empty

_LARGE_BYTES = 24 << 20
_MOST_IDLE = 3  # blocks of each size


class _Lease:
    """The base of an array on a block, and of all its views. It lives as long as any of them."""

    def __init__(self, block: np.ndarray) -> None:
        self._block, self.__array_interface__ = block, block.__array_interface__


class Recycler:
    def __init__(self) -> None:
        self._idle: dict[int, collections.deque[np.ndarray]] = {}

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """As `aligned_empty`. Any thread may call it."""
        size = math.prod(shape) * dtype.itemsize
        if size < _LARGE_BYTES:
            return aligned_empty(shape, dtype)
        idle = self._idle.setdefault(size, collections.deque(maxlen=_MOST_IDLE))
        try:
            block = idle.pop()
        except IndexError:
            block = aligned_empty((size,), np.dtype(np.uint8))
        lease = _Lease(block)
        weakref.finalize(lease, idle.append, block)
        return np.asarray(lease).view(dtype).reshape(shape)
