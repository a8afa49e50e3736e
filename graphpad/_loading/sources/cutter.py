"""Cutting the batches of many steps out of a dataset, on the host."""

import functools
import math
import operator
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.graphs.graph import Graph, Padding
from ..._core.tables.columns import GraphColumns, gathered_for
from ..._core.tables.convert import to_graph, to_graphs_by_step
from ..._core.tables.table import Table
from ..._core.threads import in_two_threads
from ..._data.store.checks import check_before_reading, check_graphs
from ..._padding.host_rows import is_wide, run_movers
from ..._padding.layout import Layout, held_rows, lay_out, padded_table
from ..._padding.limits import Limits
from ..._padding.rows import column_jobs
from .damage import StoreCheck
from .narrow import narrowed

# Batches are cut this many bytes at a time: enough to hide NumPy's cost per call, and few enough
# for the allocator to reuse the memory.
_CHUNK_BYTES = 16 << 20
_ROWS_FOR_TWO_THREADS = 200_000
_SEARCHED_ROWS = 400_000


class Cutter:
    """Makes the batches for steps of a plan. Their graphs must fit.

    Args:
        columns: The graphs, on the host.
        fills: From `resolve_fill`.
        reused: Whether the graphs are read so often that `narrowed` copies pay.
    """

    def __init__(
        self, columns: GraphColumns, fills: Sequence[Array | None], *, reused: bool
    ) -> None:
        self._given, self._fills, self._reused = columns, fills, reused
        pairs = zip(columns.table.schema.columns, columns.table.columns, strict=True)
        self._dtypes = [np.dtype(np.int32) if c.into is not None else x.dtype for c, x in pairs]
        self._store_check = StoreCheck(columns)
        keep_freed_memory()

    def by_step(self, ids: np.ndarray, limits: Limits) -> Generator[Graph, None, None]:
        """The batch for each step.

        A chunk of steps is cut at once, in dtypes as narrow as can be. A batch is widened, and its
        wide features are copied, only when it is due, so that it is in the cache when it is used.
        """
        columns, narrow = self._columns_for(ids), self._narrowing_pays(ids)
        wide = _wide_columns(columns.table)
        step_bytes = math.prod(ids.shape[1:-1]) * _bytes_per_batch(columns.table, limits, wide)
        steps_per_chunk = max(1, _CHUNK_BYTES // max(step_bytes, 1))
        for first in range(0, len(ids), steps_per_chunk):
            chunk = ids[first : first + steps_per_chunk]
            table, padding = self._cut(columns, chunk, limits, narrow=narrow, by_step=wide)
            table = table._replace(columns=self._widened_by_step(table))
            yield from to_graphs_by_step(table, limits.capacity, padding)
            del table  # Its memory can then serve the next chunk.

    def stacked(self, ids: np.ndarray, limits: Limits, *, narrow: bool) -> Graph:
        """The batches as one graph with a leading axis of steps. It may stay `narrow`."""
        table, padding = self._cut(self._columns_for(ids), ids, limits, narrow=narrow, by_step=())
        return to_graph(table, limits.capacity, padding)

    def _columns_for(self, ids: np.ndarray) -> GraphColumns:
        return self._narrowed if self._narrowing_pays(ids) else self._given

    def _narrowing_pays(self, ids: np.ndarray) -> bool:
        """A single step, such as a worker process asks for, is not worth any copy."""
        return self._reused and len(ids) > 1

    @functools.cached_property
    def _narrowed(self) -> GraphColumns:
        return narrowed(self._given, self._fills)

    def _cut(
        self,
        columns: GraphColumns,
        ids: np.ndarray,
        limits: Limits,
        *,
        narrow: bool,
        by_step: Sequence[int],
    ) -> tuple[Table, Padding]:
        """Each column for all steps; but for those in `by_step`, an iterator over the steps."""
        table, ids = columns.table, _without_unused_slots(ids)
        held = held_rows(table.sizes, ids, limits)
        layout = lay_out(held, limits)
        if narrow:
            layout = _with_narrow_shifts(layout)
        dtypes = [array.dtype for array in table.columns] if narrow else self._dtypes
        fills = [  # A feature is cut in the dtype of its fill.
            np.zeros((), dtype) if fill is None else np.asarray(fill, dtype)
            for fill, dtype in zip(self._fills, dtypes, strict=True)
        ]
        copies = list[Callable[[], None]]()
        movers = run_movers(columns, ids, layout, copies.append)
        jobs = column_jobs(table, layout, movers, fills)
        for i in by_step:
            mover = movers.get(i, movers[table.schema.columns[i].axis])
            jobs[i] = functools.partial(mover.features_by_step, table.columns[i], fills[i])
        arrays = [job() for job in jobs]
        if held.sum(dtype=np.int64) >= _ROWS_FOR_TWO_THREADS:
            in_two_threads(copies)
        else:
            for copy in copies:
                copy()
        copies.clear()  # They and the movers refer to each other, which would keep the chunk alive.
        self._store_check.check_cut(ids, layout, arrays)
        padding = Padding(layout.num_real, np.zeros(layout.num_real.shape, bool))
        return padded_table(table, layout, arrays), padding

    def _widened_by_step(self, table: Table) -> list[Any]:
        """A chunk's columns in their own dtypes. Those that become leaves are widened lazily."""
        leaves = {field.columns[-1] for field in table.schema.fields}
        columns: list[Any] = list(table.columns)
        for i, dtype in enumerate(self._dtypes):
            if not isinstance(columns[i], np.ndarray) or columns[i].dtype != dtype:
                widen = operator.methodcaller("astype", dtype, copy=False)
                columns[i] = map(widen, columns[i]) if i in leaves else widen(columns[i])
        return columns


class SearchingCutter:
    """A `Cutter` for columns that search for their edges. It does so for a few steps at a time."""

    def __init__(self, columns: GraphColumns, fills: Sequence[Array | None]) -> None:
        self._columns, self._fills = columns, fills
        check_before_reading(columns.table.columns)

    def by_step(self, ids: np.ndarray, limits: Limits) -> Generator[Graph, None, None]:
        step_rows = math.prod(ids.shape[1:-1]) * sum(limits.capacity.values())
        steps_per_chunk = max(1, _SEARCHED_ROWS // step_rows)
        for first in range(0, len(ids), steps_per_chunk):
            cutter, numbers = self._cutter_for(ids[first : first + steps_per_chunk])
            yield from cutter.by_step(numbers, limits)

    def stacked(self, ids: np.ndarray, limits: Limits, *, narrow: bool) -> Graph:
        cutter, numbers = self._cutter_for(ids)
        return cutter.stacked(numbers, limits, narrow=narrow)

    def _cutter_for(self, ids: np.ndarray) -> tuple[Cutter, np.ndarray]:
        check_graphs(self._columns, ids)
        columns, numbers = gathered_for(self._columns, ids)
        return Cutter(columns, self._fills, reused=False), numbers


def _with_narrow_shifts(layout: Layout) -> Layout:
    """A layout under which narrow indices into a small axis come out as uint16."""
    axes = {
        name: axis._replace(begins=axis.begins.astype(np.uint16)) if axis.capacity < 2**16 else axis
        for name, axis in layout.axes.items()
    }
    return layout._replace(axes=axes)


def _wide_columns(table: Table) -> list[int]:
    """The features whose rows are so wide that cutting many batches at once gains nothing."""
    values = [field.columns[-1] for field in table.schema.fields if field.kind != "index"]
    return [i for i in values if is_wide(table.columns[i])]


def _bytes_per_batch(table: Table, limits: Limits, wide: Sequence[int]) -> int:
    """Roughly what a chunk holds for each of its batches."""
    total = 32 * len(table.schema.axes) * limits.budget.graphs  # the layout
    for i, (column, array) in enumerate(zip(table.schema.columns, table.columns, strict=True)):
        # Of a wide column, the chunk holds only the row numbers.
        row_bytes = 8 if i in wide else max(array[:1].nbytes, 2)
        total += limits.capacity[column.axis] * row_bytes
    return total


def _without_unused_slots(ids: np.ndarray) -> np.ndarray:
    """Cut off the end of the last axis where every batch has -1. NumPy gathers by `intp`."""
    used = (ids >= 0).any(axis=tuple(range(ids.ndim - 1)))
    return ids[..., : int(used.sum())].astype(np.intp)


@functools.cache
def keep_freed_memory() -> None:
    """Stop glibc from returning each chunk to the system, only to fault it in again.

    It keeps free memory up to twice the largest block (under 32 MB) that it has seen freed. This
    block is never touched, so it costs nothing, with any allocator.
    """
    np.empty(30 << 20, np.uint8)
