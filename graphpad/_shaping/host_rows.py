"""Moving rows with NumPy, for many batches at once."""

import functools
import math

import numpy as np

from .._structures.arrays import expand

# A row narrower than this is too small to be worth a memcpy of its own, so it moves in blocks.
_WIDE_ROW_BYTES = 64
# With fewer rows than this, working out the blocks costs more than it saves.
_FEW_ROWS = 8192
_LONGEST_BLOCK = 512


class HostRows:
    """The rows of one axis in some batches: runs of real rows, then each batch's padding.

    Args:
        first: The source row at which each run starts, `[..., runs]`. `None` stands for a single
            batch whose real rows are the source's first.
        held: The length of each run, `[..., runs]`.
        capacity: The rows in a batch.
    """

    def __init__(self, first: np.ndarray | None, held: np.ndarray, capacity: int) -> None:
        self._shape = (*held.shape[:-1], capacity)
        self._held = held.reshape(math.prod(held.shape[:-1]), held.shape[-1])
        self._first = first
        self._used = self._held.sum(axis=1)
        self._spare = capacity - self._used
        self._origins = np.arange(len(self._held)) * capacity
        self._shifts: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    @functools.cached_property
    def padding_rank(self) -> np.ndarray:
        """Each padding row's number among its batch's padding rows."""
        return _ranks(self._spare).astype(np.int32)

    def for_padding(self, per_batch: np.ndarray) -> np.ndarray:
        """Each padding row's copy of its batch's value."""
        return per_batch if len(self._held) == 1 else per_batch.reshape(-1).repeat(self._spare)

    def features(self, column: np.ndarray, fill: np.ndarray | None) -> np.ndarray:
        """The chosen rows of `column`, then `fill` (or zeros)."""
        out = self._copy(column)
        if out.size:
            row = np.zeros((1, *column.shape[1:]), column.dtype)
            if fill is not None:
                row[0] = fill
            _blocks_of(out, 1)[self._padding_rows] = _blocks_of(row, 1)
        return out.reshape(self._shape + column.shape[1:])

    def indices(self, column: np.ndarray, shift: np.ndarray | None, aim: np.ndarray) -> np.ndarray:
        """The chosen rows of `column`, each run moved by its `shift`, then the padding's `aim`."""
        out = self._copy(column).astype(np.int32, copy=False)
        if shift is not None:
            out += expand(self._per_row(shift), out.ndim)
        out[self._padding_rows] = expand(aim.reshape(-1), out.ndim)
        return out.reshape(self._shape + column.shape[1:])

    def _per_row(self, per_run: np.ndarray) -> np.ndarray:
        """Each row's copy of its run's value. Both ends of an edge set usually ask for the same."""
        if id(per_run) not in self._shifts:
            values = np.zeros(self._lengths.shape, np.int32)
            values[:, :-1] = per_run.reshape(self._held.shape)
            self._shifts[id(per_run)] = per_run, values.ravel().repeat(self._lengths.ravel())
        return self._shifts[id(per_run)][1]

    def _copy(self, column: np.ndarray) -> np.ndarray:
        """All batches end to end, with the real rows in place and anything in the padding."""
        shape = (math.prod(self._shape), *column.shape[1:])
        if column.size == 0:
            return np.zeros(shape, column.dtype)
        if self._first is None:
            out = np.empty(shape, column.dtype)
            out[: self._used[0]] = column[: self._used[0]]
        elif shape[0] < _FEW_ROWS or column[0].nbytes >= _WIDE_ROW_BYTES or not self._blocks:
            out = np.ascontiguousarray(column).take(self._source_rows, axis=0, mode="clip")
        else:
            out, column = np.empty(shape, column.dtype), np.ascontiguousarray(column)
            for length, source, target in self._blocks:
                _blocks_of(out, length)[target] = _blocks_of(column, length)[source]
        return out

    @functools.cached_property
    def _lengths(self) -> np.ndarray:
        """The runs of each batch, with its padding as one more."""
        return np.concatenate([self._held, self._spare[:, None]], axis=1)

    @functools.cached_property
    def _padding_rows(self) -> np.ndarray | slice:
        if len(self._held) == 1:
            return slice(self._used[0], None)
        return self.for_padding(self._origins + self._used) + self.padding_rank

    @functools.cached_property
    def _source_rows(self) -> np.ndarray:
        assert self._first is not None
        lengths = self._lengths.ravel()
        offsets = (lengths - lengths.cumsum()).reshape(self._lengths.shape)
        offsets[:, :-1] += self._first.reshape(self._held.shape)
        rows = offsets.ravel().repeat(lengths)
        rows += np.arange(len(rows))
        return rows

    @functools.cached_property
    def _blocks(self) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """Blocks of a few fixed lengths that cover the runs: `(length, sources, targets)`.

        A run's last block is moved back to end with the run, so blocks overlap but never spill,
        and the order of the copies does not matter. Runs shorter than a block get a smaller one.
        The list is empty if the runs are too short to gain.
        """
        assert self._first is not None
        runs = (self._held.ravel() > 0).nonzero()[0]
        mean = self._used.sum() // max(len(runs), 1)
        if mean < 8:
            return []
        target = (self._held.cumsum(axis=1) - self._held + self._origins[:, None]).ravel()[runs]
        held, source = self._held.ravel()[runs], self._first.ravel()[runs]
        blocks, length = [], min(int(mean) * 5 // 8, _LONGEST_BLOCK)
        while len(held):
            long = held >= length
            counts = (held + (length - 1)) // length * long
            offsets = _ranks(counts) * length
            offsets[counts.cumsum()[long] - 1] = held[long] - length
            if len(offsets):
                blocks.append(
                    (length, source.repeat(counts) + offsets, target.repeat(counts) + offsets)
                )
            short = (~long).nonzero()[0]
            held, source, target = held[short], source[short], target[short]
            length = max(length // 4, 1)
        return blocks


def _ranks(counts: np.ndarray) -> np.ndarray:
    """0, 1, ... within each group."""
    ranks = (counts - counts.cumsum()).repeat(counts)
    ranks += np.arange(len(ranks))
    return ranks


def _blocks_of(array: np.ndarray, length: int) -> np.ndarray:
    """A view in which item `i` is rows `i` to `i + length` of a contiguous array, as raw bytes."""
    row = array.nbytes // len(array)
    raw = array.reshape(-1).view(np.uint8)
    return np.ndarray((len(array) - length + 1,), f"V{row * length}", raw, strides=(row,))
