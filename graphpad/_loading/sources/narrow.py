"""Narrow copies of integer features, from which batches are cut faster.

Categories such as atom types are small numbers in wide dtypes. A shuffled epoch mostly waits for
memory, so it pays to read a quarter or an eighth of the bytes, and to widen each batch afterwards.
"""

import mmap
from collections.abc import Sequence

import numpy as np

from ..._core.arrays import Array
from ..._core.tables.columns import GraphColumns
from ..._core.tables.table import total_rows_by_axis

_FEWEST_BYTES = 1 << 20  # A smaller column stays in the cache as it is.
_MOST_VALUES = 1 << 28  # This bounds the memory of a copy.
_RANGES = [np.iinfo(name) for name in ("uint8", "int8", "uint16", "int16")]


def narrowed(columns: GraphColumns, fills: Sequence[Array | None]) -> GraphColumns:
    """Host columns with the same values, in narrower dtypes where a copy is worth making."""
    table, rows = columns.table, total_rows_by_axis(columns.table)
    arrays = list(table.columns)
    for i, (column, fill) in enumerate(zip(table.schema.columns, fills, strict=True)):
        is_mostly_used = 2 * rows[column.axis] >= len(arrays[i])  # A subset shares its columns.
        if column.into is None and is_mostly_used:
            arrays[i] = _narrow(arrays[i], fill)
    return columns.with_table(table._replace(columns=arrays))


def _narrow(array: Array, fill: Array | None) -> Array:
    if array.dtype.kind not in "iu" or array.dtype.itemsize < 4 or is_mapped(array):
        return array
    if array.nbytes < _FEWEST_BYTES or array.size > _MOST_VALUES:
        return array
    values = [array] if fill is None else [array, fill]
    low, high = min(int(x.min()) for x in values), max(int(x.max()) for x in values)
    for narrow in _RANGES:
        if narrow.min <= low and high <= narrow.max:
            return array.astype(narrow.dtype)
    return array


def is_mapped(array: object) -> bool:
    """Whether the array is a view of a file, which must not be read into memory."""
    while isinstance(array, (np.ndarray, memoryview)):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return isinstance(array, mmap.mmap)
