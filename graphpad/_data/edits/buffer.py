"""Appending tables in memory. Joining them at the end would hold every array twice."""

import math

import numpy as np

from ..._core.tables.table import Table, with_int32_indices

# Room is reserved for this many times the expected rows. Untouched, it costs nothing.
_SLACK = 1.25
_MOST_GROWTH = 16  # The first graphs may be far larger than the rest.


class TableBuffer:
    """Local host tables of one schema, end to end. There are to be `num_graphs` graphs in all."""

    def __init__(self, num_graphs: int) -> None:
        self._num_graphs, self._seen = num_graphs, 0
        self._arrays: list[_GrowingArray] = []

    def append(self, table: Table) -> None:
        sizes = [table.sizes[axis] for axis in table.schema.axes]
        arrays = [*sizes, *with_int32_indices(table).columns]
        self._arrays = self._arrays or [_GrowingArray() for _ in arrays]
        self._schema, self._widths = table.schema, table.widths
        self._seen += table.num_graphs
        growth = min(self._num_graphs / max(self._seen, 1), _MOST_GROWTH)
        for growing, array in zip(self._arrays, arrays, strict=True):
            growing.append(np.asarray(array), growth)

    def table(self) -> Table:
        arrays = (growing.finish() for growing in self._arrays)
        sizes = {axis: next(arrays) for axis in self._schema.axes}
        return Table(self._schema, sizes, list(arrays), self._widths, local=True)


class _GrowingArray:
    def __init__(self) -> None:
        self._array, self._rows = np.empty(0), 0

    def append(self, rows: np.ndarray, growth: float) -> None:
        """Add `rows`. The whole is expected to become `growth` times as long as it then is."""
        used, self._rows = self._rows, self._rows + len(rows)
        held = self._array[:used]
        # Until there are values, the dtype and the shape may still change.
        if self._rows > len(self._array) or not held.size:
            room = math.ceil(self._rows * growth * _SLACK)
            self._array = np.empty((room, *rows.shape[1:]), rows.dtype)
            if held.size:
                self._array[:used] = held
        self._array[used : self._rows] = rows

    def finish(self) -> np.ndarray:
        self._array.resize((self._rows, *self._array.shape[1:]), refcheck=False)  # It has no views.
        return self._array
