"""Refusing graphs that were damaged in a store.

A dataset in memory was validated when it was made. Opening a store reads none of its columns, so
they are checked when batches are first cut. The indices have a check of their own, because the
checksums may be missing, or turned off with `verify=False`.
"""

from collections.abc import Sequence

import numpy as np

from ..._core.arrays import Array, starts_of
from ..._core.tables.columns import GraphColumns
from ..._core.tables.table import Table
from ..._data.store.checks import (
    check_before_reading,
    check_graphs,
    coordinate_columns,
    stored_indices,
)
from ..._padding.layout import AxisLayout, Layout

_MOST_BYTES_AT_ONCE = 64 << 20


class StoreCheck:
    """Checks each graph of some columns once, for a `Cutter`.

    A small store's indices are checked at once and in order, which is quickest. Those of a large
    store, or of a subset, are checked as they are cut, so that no others need be read.
    """

    def __init__(self, columns: GraphColumns) -> None:
        self._columns, stored = columns, stored_indices(columns)
        is_small = sum(columns.table.columns[i].nbytes for i in stored) <= _MOST_BYTES_AT_ONCE
        self._is_checked: np.ndarray | None = None
        if is_small and all(map(columns.is_whole, stored)):
            check_graphs(columns)
        else:
            self._is_checked = np.zeros(len(columns), bool)
        check_before_reading(columns.table.columns)

    def check_cut(self, ids: np.ndarray, layout: Layout, cut: Sequence[Array]) -> None:
        """Raise if the columns `cut` for the batches `ids` are from a damaged graph."""
        if self._is_checked is None:
            return
        graphs = ids[ids >= 0]
        if not self._is_checked[graphs].all():
            if not _look_sound(self._columns.table, layout, cut):
                check_graphs(self._columns, graphs)
            self._is_checked[graphs] = True


def _look_sound(source: Table, layout: Layout, cut: Sequence[Array]) -> bool:
    """Whether the columns `cut` for some batches show that their graphs pass `check_graphs`.

    They are in the cache and in order, so this takes a fraction of the time.
    """
    schema = source.schema
    for axis, into in schema.links:
        pairs = zip(schema.columns, cut, strict=True)
        arrays = [array for column, array in pairs if (column.axis, column.into) == (axis, into)]
        if not _stay_inside(arrays, layout.axes[axis], layout.axes[into]):
            return False
    for i, width in zip(coordinate_columns(source), source.widths, strict=True):
        if ((cut[i] < 0) | (cut[i] >= width)).any():
            return False
    owners = [i for field in schema.fields if field.kind == "ragged" for i in field.columns[:-1]]
    return not any((cut[i][..., 1:] < cut[i][..., :-1]).any() for i in owners)


def _stay_inside(arrays: Sequence[Array], rows: AxisLayout, targets: AxisLayout) -> bool:
    """Whether the real rows of each array point at `targets` of their own graph."""
    # Each batch's padding is one more run, which may point anywhere in the batch.
    lengths = _then(rows.held, rows.capacity - np.asarray(rows.used))
    runs = np.flatnonzero(lengths)
    lengths, first = lengths[runs], _then(targets.begins, 0)[runs]
    stop = first + _then(targets.held, targets.capacity)[runs]
    starts, num_rows = starts_of(lengths.astype(np.intp)), np.size(rows.used) * rows.capacity
    for array in arrays:
        if array.size:
            flat, at = array.reshape(-1), starts * (array.size // num_rows)
            low, high = np.minimum.reduceat(flat, at), np.maximum.reduceat(flat, at)
            if (low < first).any() or (high >= stop).any():
                return False
    return True


def _then(per_graph: Array, last: Array | int) -> np.ndarray:
    """Each batch's values and then `last`, for all batches end to end."""
    joined = np.empty((*per_graph.shape[:-1], per_graph.shape[-1] + 1), np.int32)
    joined[..., :-1], joined[..., -1:] = per_graph, last
    return joined.ravel()
