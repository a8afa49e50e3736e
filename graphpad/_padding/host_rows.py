"""Moving rows with NumPy."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array, aligned_empty, expand, gather, rows_of_runs
from .layout import AxisLayout, Layout

# With fewer rows than this, working out the blocks costs more than it saves.
_FEW_ROWS = 8192
_LONGEST_BLOCK = 512
_SCRATCH_BYTES = 1 << 19  # blocks pass through a temporary array, which should stay in the cache


class _Blocks(NamedTuple):
    """Blocks of `length` rows: each one's run, and its first row in the source and the target."""

    length: int
    runs: np.ndarray
    sources: np.ndarray
    targets: np.ndarray


class PrefixRows:
    """A `RowMover` for one batch whose real rows are the source's first rows."""

    def __init__(self, layout: AxisLayout) -> None:
        self._held, self._used, self._capacity = layout.held, int(layout.used), layout.capacity

    def padding_ranks(self) -> np.ndarray:
        return np.arange(self._capacity - self._used, dtype=np.int32)

    def for_padding(self, per_batch: int) -> int:
        return per_batch

    def features(self, column: np.ndarray, fill: np.ndarray | None) -> np.ndarray:
        out = np.zeros((self._capacity, *column.shape[1:]), column.dtype)
        out[: self._used] = column[: self._used]
        if fill is not None:
            out[self._used :] = fill
        return out

    def indices(
        self, column: np.ndarray, shift: np.ndarray | None, targets: np.ndarray
    ) -> np.ndarray:
        out = np.empty((self._capacity, *column.shape[1:]), np.int32)
        moves = 0 if shift is None else expand(shift.repeat(self._held), out.ndim)
        np.add(column[: self._used], moves, out=out[: self._used])
        out[self._used :] = expand(targets, out.ndim)
        return out


class RunRows:
    """A `RowMover` for many batches at once, whose real rows are runs from anywhere.

    A *run* is the rows of one graph, and `first` is the source row at which each run starts.
    """

    def __init__(self, first: np.ndarray, layout: AxisLayout) -> None:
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
        out = self._gather(column)
        if out.size:
            row = np.zeros((1, *column.shape[1:]), column.dtype)
            if fill is not None:
                row[0] = fill
            _blocks_of(out, 1).put(self._padding, _blocks_of(row, 1))
        return out.reshape(self._shape + column.shape[1:])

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
        out = self._gather(column, shift.reshape(self._held.shape))
        out[self._padding] = expand(targets, out.ndim)
        return out.reshape(self._shape + column.shape[1:])

    def _gather(self, column: np.ndarray, shift: np.ndarray | None = None) -> np.ndarray:
        """All batches end to end, with the real rows in place and anything in the padding.

        If there is a `shift`, each run's own is added to its rows.
        """
        shape = (math.prod(self._shape), *column.shape[1:])
        dtype = column.dtype if shift is None else shift.dtype
        if column.size == 0:
            return np.zeros(shape, dtype)
        column = np.ascontiguousarray(column)
        if shape[0] < _FEW_ROWS:
            return self._gather_by_row(column, shift)
        out = aligned_empty(shape, dtype)
        if is_wide(column) or not self._blocks:
            return self._gather_by_row(column, shift, out)
        for blocks in self._blocks:
            _copy_blocks(blocks, column, shift, out)
        return out

    def _gather_by_row(
        self, column: np.ndarray, shift: np.ndarray | None, out: np.ndarray | None = None
    ) -> np.ndarray:
        if shift is None:
            return column.take(self._source_rows, axis=0, out=out, mode="clip")
        local = column.take(self._source_rows, axis=0, mode="clip")
        return np.add(local, expand(self._for_rows(shift), local.ndim), out=out)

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
            held = self._held.take(runs).astype(np.intp)
            counts = (held + (length - 1)) // length * (held >= length)
            owners = runs.repeat(counts)
            if len(owners):
                offsets = np.minimum(_ranks(counts) * length, (held - length).repeat(counts))
                sources = self._first.take(owners) + offsets
                targets = self._targets.take(owners) + offsets
                blocks.append(_Blocks(length, owners, sources, targets))
            runs, length = runs[held < length], max(length // 6, 1)
        return blocks


def run_movers(starts: Mapping[str, Array], ids: Array, layout: Layout) -> dict[str, RunRows]:
    """A mover for each axis, for the graphs `ids` of columns in which they have these `starts`."""
    return {
        axis: RunRows(np.asarray(gather(starts[axis], ids)), rows)
        for axis, rows in layout.axes.items()
    }


def _copy_blocks(
    blocks: _Blocks, column: np.ndarray, shift: np.ndarray | None, out: np.ndarray
) -> None:
    """Copy each block from `column` to `out` as one item, adding its run's `shift` on the way."""
    sources, targets = _blocks_of(column, blocks.length), _blocks_of(out, blocks.length)
    at_a_time = max(_SCRATCH_BYTES // targets.itemsize, 1)
    for first in range(0, len(blocks.runs), at_a_time):
        part = slice(first, first + at_a_time)
        items = sources[blocks.sources[part]]
        if shift is not None:
            shifted = shift.take(blocks.runs[part]).repeat(blocks.length * column[0].size)
            shifted += items.view(column.dtype)
            items = shifted.view(targets.dtype)
        targets[blocks.targets[part]] = items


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
