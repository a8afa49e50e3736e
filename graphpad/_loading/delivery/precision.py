"""Refusing 64-bit features that JAX would ruin, before batches of them are handed out.

JAX narrows the NumPy arguments of a jitted function without a word, and has no hook at which that
could be stopped. So the batches are checked where they are made, unless they are `numpy_only`.
"""

import weakref
from collections.abc import Callable, Mapping, Sequence

import jax
import numpy as np

from ..._core.arrays import Array
from ..._core.graphs.graph import Graph, labelled_leaves
from ..._core.transfer import check_range, check_spread, is_narrowed
from ..sources.interface import BatchSource, WholeSource
from ..sources.narrow import is_mapped

Samples = Mapping[str, Sequence[np.ndarray]]

NUMPY_ONLY = "If JAX never computes with this leaf, pass numpy_only=True."

_MOST_MAPPED_BYTES = 256 << 20  # A larger file is not read ahead, and each batch is checked.

# What is known of the data of each source, so that it is read only once.
_well_spread = weakref.WeakSet[object]()
_in_range = weakref.WeakKeyDictionary[object, bool]()


class DataCheck:
    """The checks of some `data` as a whole, which are made before its source makes any batch."""

    def __init__(self, data: object, source: BatchSource, *, numpy_only: bool = False) -> None:
        self._data, self._numpy_only = data, numpy_only
        self._source = source if isinstance(source, WholeSource) else None

    def before_moving(self) -> None:
        """Raise if a leaf would merge on a device. The ranges are checked as the batches move."""
        self._check_spreads("")

    def before_numpy_batches(self) -> bool:
        """Raise if a leaf would merge. Return whether each batch must pass `check_ranges`."""
        if self._numpy_only or jax.enable_x64.value:
            return False
        self._check_spreads(NUMPY_ONLY)
        return not self._is_certainly_in_range()

    def _check_spreads(self, remedy: str) -> None:
        if self._source is not None:
            check_spreads(self._data, self._source.feature_samples, remedy)

    def _is_certainly_in_range(self) -> bool:
        if self._source is None:
            return False
        if self._data not in _in_range:
            features = self._source.whole_features()
            _in_range[self._data] = features is not None and all_in_range(features)
        return _in_range[self._data] and all_in_range(self._source.fills)


def check_ranges(batch: Graph, remedy: str = "") -> Graph:
    """Refuse a batch with a value that would wrap or become infinite.

    One batch says nothing about a leaf's spread, because its values may be close by chance.
    """
    for label, leaf in labelled_leaves(batch):
        if leaf.dtype.itemsize >= 8:
            check_range(leaf, f'"{label}"', remedy)
    return batch


def check_spreads(data: object, take_samples: Callable[[], Samples], remedy: str = "") -> None:
    """Refuse `data` that has a leaf whose values would merge."""
    if not jax.enable_x64.value and data not in _well_spread:
        check_samples(take_samples(), remedy)
        _well_spread.add(data)


def check_samples(samples: Samples, remedy: str) -> None:
    for label, rows in samples.items():
        check_spread(rows, f'"{label}"', remedy)


def all_in_range(arrays: Sequence[Array | None]) -> bool:
    """Whether it is certain that no value would wrap or become infinite."""
    for array in arrays:
        if isinstance(array, np.ndarray) and is_narrowed(array.dtype):
            if array.nbytes > _MOST_MAPPED_BYTES and is_mapped(array):
                return False
            try:
                check_range(array, "")
            except ValueError:
                return False
    return True
