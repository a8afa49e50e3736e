"""Refusing 64-bit features that JAX would ruin, before batches of them are handed out.

JAX narrows the NumPy arguments of a jitted function without a word, and has no hook at which that
could be stopped. So the batches are checked where they are made, unless they are `numpy_only`.
"""

import dataclasses
import weakref
from collections.abc import Mapping, Sequence

import jax
import numpy as np

from ..._core.arrays import Array
from ..._core.graphs.graph import Graph, labelled_leaves
from ..._core.tables.columns import GraphColumns
from ..._core.tables.table import Table, total_rows_by_axis
from ..._core.transfer import check_range, check_spread, is_narrowed, sample_graphs
from ..._data.dataset import Dataset, dataset_columns
from ..._padding.fill import Fill, resolve_fill
from ..._sampling.samplers import Sampler, sampling_of
from ..sources.narrow import is_mapped

NUMPY_ONLY = "If JAX never computes with this leaf, pass numpy_only=True."

_MOST_MAPPED_BYTES = 256 << 20  # A larger file is not read ahead, and each batch is checked.

# What is known of each dataset and sampler, so that it is read only once.
_well_spread, _in_range = weakref.WeakSet[object](), weakref.WeakKeyDictionary[object, bool]()


@dataclasses.dataclass(frozen=True)
class DataCheck:
    """The checks of a loader's data as a whole, which are made before any batch is."""

    data: object
    fill: Fill
    numpy_only: bool

    def run(self, *, is_moved: bool) -> bool:
        """Raise if a leaf would merge. Return whether NumPy batches must pass `check_ranges`."""
        if is_moved:  # `place` then checks the ranges.
            check_spreads(self.data)
            return False
        if self.numpy_only or jax.enable_x64.value:
            return False
        check_spreads(self.data, NUMPY_ONLY)
        return not _is_certainly_in_range(self.data, self.fill)


def check_ranges(batch: Graph, remedy: str = "") -> Graph:
    """Refuse a batch with a value that would wrap or become infinite.

    One batch says nothing about a leaf's spread, because its values may be close by chance.
    """
    for label, leaf in labelled_leaves(batch):
        if leaf.dtype.itemsize >= 8:
            check_range(leaf, f'"{label}"', remedy)
    return batch


def check_spreads(data: object, remedy: str = "") -> None:
    """Refuse a dataset or a sampler that has a leaf whose values would merge."""
    if jax.enable_x64.value or not isinstance(data, (Dataset, Sampler)) or data in _well_spread:
        return
    if isinstance(data, Dataset):
        samples = sample_columns(dataset_columns(data, "Loader"))
    else:  # Its table has the features of its one graph, whole.
        table = sampling_of(data).blank
        samples = {
            column.label: sample_graphs(array, np.array([0]), np.array([len(array)]))
            for column, array in zip(table.schema.columns, table.columns, strict=True)
        }
    check_samples(samples, remedy)
    _well_spread.add(data)


def sample_columns(columns: GraphColumns) -> dict[str, list[np.ndarray]]:
    """`sample_graphs` for the values of each feature, by its label."""
    table, samples = columns.table, {}
    for i, (label, axis, _) in enumerate(table.schema.columns):
        if rows := sample_graphs(table.columns[i], columns.starts_of_column(i), table.sizes[axis]):
            samples[label] = rows
    return samples


def check_samples(samples: Mapping[str, Sequence[np.ndarray]], remedy: str) -> None:
    for label, rows in samples.items():
        check_spread(rows, f'"{label}"', remedy)


def _is_certainly_in_range(data: object, fill: Fill) -> bool:
    """Whether every batch of `data` would pass `check_ranges`."""
    if isinstance(data, Dataset):
        table = dataset_columns(data, "Loader").table
        if data not in _in_range and _is_small_subset(table):
            _in_range[data] = False
    elif isinstance(data, Sampler):
        table = sampling_of(data).blank
    else:
        return False
    if data not in _in_range:
        _in_range[data] = all_in_range(table.columns)
    return _in_range[data] and all_in_range(resolve_fill(table, fill))


def _is_small_subset(table: Table) -> bool:
    """Whether checking each batch costs less than reading the columns that it shares."""
    rows, pairs = total_rows_by_axis(table), zip(table.schema.columns, table.columns, strict=True)
    return any(len(x) > 100 * rows[column.axis] and is_narrowed(x.dtype) for column, x in pairs)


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
