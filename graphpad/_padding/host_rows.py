"""Moving the rows of many batches at once with NumPy."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from .._core.arrays import Array, aligned_empty, expand, rows_at, rows_of_runs
from .._core.tables.columns import GraphColumns
from .layout import AxisLayout, Layout

# With fewer rows than this, working out the blocks costs more than it saves.
_FEW_ROWS = 8192
_LONGEST_BLOCK = 256
_SCRATCH_BYTES = 1 << 20  # blocks pass through a temporary array, which should stay in the cache

Schedule: TypeAlias = Callable[[Callable[[], None]], None]


class _Blocks(NamedTuple):
    """Blocks of `length` rows: each one's run, and its first row in the source and the target."""

    length: int
    runs: np.ndarray
    sources: np.ndarray
    targets: np.ndarray


class RunRows:
    """A `RowMover` for many batches at once, whose real rows are runs from anywhere.

    A *run* is the rows of one graph, and `first` is the source row at which each run starts.

    The large copies are independent of one another, and each is handed to `schedule`. The arrays
    that the methods return are complete once those have run.
    """

    def __init__(self, first: np.ndarray, layout: AxisLayout, schedule: Schedule) -> None:
        self._schedule = schedule
        held, used, capacity = np.asarray(layout.held), np.asarray(layout.used), layout.capacity
        self._shape = (*held.shape[:-1], capacity)
        self._held = held.reshape(used.size, held.shape[-1])
        self._first = first.reshape(self._held.shape)
        self._used = used.reshape(-1).astype(np.intp)
        self._spare = capacity - self._used
        self._origins = np.arange(used.size) * capacity
        self._ranks = _ranks(self._spare)
        self._padding = self.for_padding(self._origins + self._used) + self._ranks

    def padding_ranks(self) -> np.ndarray:
        return self._ranks.astype(np.int32)

    def for_padding(self, per_batch: np.ndarray) -> np.ndarray:
        return per_batch.reshape(-1).repeat(self._spare)

    def features(self, column: np.ndarray, fill: np.ndarray | None) -> np.ndarray:
        """The result has the dtype of `fill`, which may be wider than the column's."""
        row = np.zeros((1, *column.shape[1:]), column.dtype if fill is None else fill.dtype)
        if fill is not None:
            row[0] = fill
        return self._gather(column, None, row)

    def features_by_step(self, column: Array, fill: Array | None) -> Iterator[np.ndarray]:
        """`features` along its first axis, each copied when asked for and so left in the cache."""
        column, steps = np.ascontiguousarray(column), self._shape[0]
        value = np.zeros((), column.dtype) if fill is None else fill
        sources = self._source_rows.reshape(self._shape)
        for rows, used in zip(sources, self._used.reshape(steps, -1).tolist(), strict=True):
            out = column.take(rows, axis=0, mode="clip")
            for shard, count in zip(
                out.reshape(len(used), self._shape[-1], *column.shape[1:]), used, strict=True
            ):
                shard[count:] = value
            yield out

    def indices(self, column: np.ndarray, shift: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The result has the wider dtype of `column` and `shift`."""
        shift = shift.astype(np.promote_types(column.dtype, shift.dtype), copy=False)
        padding = np.empty((len(targets), *column.shape[1:]), shift.dtype)
        padding[...] = expand(targets, column.ndim)
        return self._gather(column, shift.reshape(self._held.shape), padding)

    def _gather(
        self, column: np.ndarray, shift: np.ndarray | None, padding: np.ndarray
    ) -> np.ndarray:
        """The batches, with each run's `shift` added to its rows if there is one.

        `padding` has a row for each padding row, or one for them all.
        """
        column, rows = np.ascontiguousarray(column), math.prod(self._shape)
        allocate = np.empty if rows < _FEW_ROWS else aligned_empty
        out = allocate((rows, *column.shape[1:]), padding.dtype)
        if column.size == 0:
            self._write_padding(padding, out)
        elif rows < _FEW_ROWS or is_wide(column) or not self._blocks:
            self._schedule(functools.partial(self._copy_by_row, column, shift, padding, out))
        else:
            self._write_padding(padding, out)
            for blocks in self._blocks:
                for copy in _block_copies(blocks, column, shift, out):
                    self._schedule(copy)
        return out.reshape(self._shape + column.shape[1:])

    def _write_padding(self, padding: np.ndarray, out: np.ndarray) -> None:
        if out.size and padding.size:
            _blocks_of(out, 1).put(self._padding, _blocks_of(padding, 1))

    def _copy_by_row(
        self, column: np.ndarray, shift: np.ndarray | None, padding: np.ndarray, out: np.ndarray
    ) -> None:
        if column.dtype == out.dtype:
            column.take(self._source_rows, axis=0, out=out, mode="clip")
        else:
            out[...] = column.take(self._source_rows, axis=0, mode="clip")
        if shift is not None:
            out += expand(self._for_rows(shift), out.ndim)
        self._write_padding(padding, out)

    def _for_rows(self, per_run: np.ndarray) -> np.ndarray:
        """Each real row's copy of its run's value, and 0 for padding."""
        values = np.zeros(self._lengths.shape, per_run.dtype)
        values[:, :-1] = per_run
        return values.ravel().repeat(self._lengths.ravel())

    @functools.cached_property
    def _lengths(self) -> np.ndarray:
        """The runs of each batch, with its padding as one more."""
        return np.concatenate([self._held, self._spare[:, None]], axis=1)

    @functools.cached_property
    def _targets(self) -> np.ndarray:
        """The row at which each run starts, with all batches end to end."""
        return self._held.cumsum(axis=1) - self._held + self._origins[:, None]

    @functools.cached_property
    def _source_rows(self) -> np.ndarray:
        """For each row of all batches, the row that it copies. For padding, it is arbitrary."""
        first = np.zeros(self._lengths.shape, np.int64)
        first[:, :-1] = self._first
        return rows_of_runs(first.ravel(), self._lengths.ravel())

    @functools.cached_property
    def _blocks(self) -> list[_Blocks]:
        """Blocks of a few fixed lengths that cover the runs; none if the runs are too short.

        A run's last block is moved back to end with the run, so blocks overlap but never spill,
        and the order of the copies does not matter. Runs shorter than a block get a smaller one.
        """
        runs = (self._held.ravel() > 0).nonzero()[0]
        mean = int(self._used.sum()) // max(len(runs), 1)
        if mean < 8:
            return []
        blocks, length = [], min(mean // 2, _LONGEST_BLOCK)
        while len(runs):
            is_long = self._held.take(runs) >= length
            if is_long.any():
                blocks.append(self._cover(runs[is_long], length))
            runs, length = runs[~is_long], max(length // 6, 1)
        return blocks

    def _cover(self, runs: np.ndarray, length: int) -> _Blocks:
        """Blocks for some runs that have at least `length` rows."""
        held, starts = self._held.take(runs), self._targets.take(runs)
        counts = ((held + (length - 1)) // length).astype(np.intp)
        ends = counts.cumsum()
        targets = (starts - (ends - counts) * length).repeat(counts)
        targets += np.arange(0, len(targets) * length, length)
        targets[ends - 1] = starts + held - length
        sources = (self._first.take(runs) - starts).repeat(counts)
        sources += targets
        return _Blocks(length, runs.repeat(counts), sources, targets)


def run_movers(
    columns: GraphColumns, ids: Array, layout: Layout, schedule: Schedule = operator.call
) -> dict[str | int, RunRows]:
    """The `Movers` for the graphs `ids`."""
    return {
        key: RunRows(np.asarray(rows_at(starts, ids)), layout.axes[axis], schedule)
        for key, axis, starts in columns.all_starts()
    }


def _block_copies(
    blocks: _Blocks, column: np.ndarray, shift: np.ndarray | None, out: np.ndarray
) -> list[Callable[[], None]]:
    """Jobs that copy each block to `out` as one item, and add its run's `shift` on the way."""
    sources, targets = _blocks_of(column, blocks.length), _blocks_of(out, blocks.length)
    shifts = None if shift is None else shift.take(blocks.runs)
    at_a_time = max(_SCRATCH_BYTES // targets.itemsize, 1)

    def copy(part: slice) -> None:
        items = sources[blocks.sources[part]]
        if shifts is not None:
            shifted = shifts[part].repeat(blocks.length * column[0].size)
            shifted += items.view(column.dtype)
            items = shifted.view(targets.dtype)
        elif column.dtype != out.dtype:
            items = items.view(column.dtype).astype(out.dtype).view(targets.dtype)
        targets[blocks.targets[part]] = items

    firsts = range(0, len(blocks.runs), at_a_time)
    return [functools.partial(copy, slice(first, first + at_a_time)) for first in firsts]


def is_wide(column: Array) -> bool:
    """Whether a row is worth a memcpy of its own. Narrower ones move in blocks."""
    return column[:1].nbytes >= 64


def _ranks(counts: np.ndarray) -> np.ndarray:
    """0, 1, ... within each group."""
    return rows_of_runs(0, counts)


def _blocks_of(array: np.ndarray, length: int) -> np.ndarray:
    """A view in which item `i` is rows `i` to `i + length` of a contiguous array, as raw bytes."""
    row = array.nbytes // len(array)
    raw = array.reshape(-1).view(np.uint8)
    return np.ndarray((len(array) - length + 1,), f"V{row * length}", raw, strides=(row,))
