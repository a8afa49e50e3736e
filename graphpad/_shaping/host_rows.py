"""Moving rows with NumPy."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from .._structures.arrays import Array, expand

# With fewer rows than this, working out the blocks costs more than it saves.
_FEW_ROWS = 8192
_LONGEST_BLOCK = 512
_SCRATCH_BYTES = 1 << 19  # blocks pass through a temporary array, which should stay in the cache


class PrefixRows:
    """The rows of one axis in one batch: the source's first rows, then padding.

    Args:
        held: The rows of each real graph.
        used: Their sum, with one axis of length 1.
        capacity: The rows in the batch.
    """

    def __init__(self, held: np.ndarray, used: np.ndarray, capacity: int) -> None:
        self._held, self._used, self._capacity = held, int(used[0]), capacity

    def padding_ranks(self) -> np.ndarray:
        """Each padding row's number among its batch's padding rows."""
        return np.arange(self._capacity - self._used, dtype=np.int32)

    def for_padding(self, per_batch: np.ndarray) -> int:
        """Each padding row's copy of its batch's value."""
        return int(per_batch[0])

    def features(self, column: np.ndarray, fill: np.ndarray | None) -> np.ndarray:
        """The real rows of `column`, then `fill` (or zeros)."""
        out = np.zeros((self._capacity, *column.shape[1:]), column.dtype)
        out[: self._used] = column[: self._used]
        if fill is not None:
            out[self._used :] = fill
        return out

    def indices(self, column: np.ndarray, shift: np.ndarray | None, aim: np.ndarray) -> np.ndarray:
        """The real rows of `column`, each graph's moved by its `shift`, then `aim`."""
        out = np.empty((self._capacity, *column.shape[1:]), np.int32)
        moves = 0 if shift is None else expand(shift.repeat(self._held), out.ndim)
        np.add(column[: self._used], moves, out=out[: self._used])
        out[self._used :] = expand(aim, out.ndim)
        return out


class RunRows:
    """As `PrefixRows`, for many batches at once, whose real rows are runs from anywhere.

    `first` is the source row at which each run starts. It and `held` are `[..., runs]`.
    """

    def __init__(
        self, first: np.ndarray, held: np.ndarray, used: np.ndarray, capacity: int
    ) -> None:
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

    def features_by_step(self, column: np.ndarray, fill: np.ndarray | None) -> Iterator[np.ndarray]:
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

    def indices(self, column: np.ndarray, shift: np.ndarray, aim: np.ndarray) -> np.ndarray:
        out = self._gather(column, shift.reshape(self._held.shape))
        out[self._padding] = expand(aim, out.ndim)
        return out.reshape(self._shape + column.shape[1:])

    def _gather(self, column: np.ndarray, shift: np.ndarray | None = None) -> np.ndarray:
        """All batches end to end, with the real rows in place and anything in the padding."""
        shape = (math.prod(self._shape), *column.shape[1:])
        dtype = column.dtype if shift is None else shift.dtype
        if column.size == 0:
            return np.zeros(shape, dtype)
        column = np.ascontiguousarray(column)
        if shape[0] < _FEW_ROWS or is_wide(column) or not self._blocks:
            out = column.take(self._source_rows, axis=0, mode="clip")
            return out if shift is None else out + expand(self._for_rows(shift), out.ndim)
        out = np.empty(shape, dtype)
        for length, runs, source, target in self._blocks:
            sources, targets = _blocks_of(column, length), _blocks_of(out, length)
            step = max(_SCRATCH_BYTES // targets.itemsize, 1)
            for first in range(0, len(runs), step):
                part = slice(first, first + step)
                blocks = sources[source[part]]
                if shift is not None:
                    moved = shift.take(runs[part]).repeat(length * column[0].size)
                    moved += blocks.view(column.dtype)
                    blocks = moved.view(targets.dtype)
                targets[target[part]] = blocks
        return out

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
        rows = self._for_rows(self._first - self._targets)
        rows += np.arange(len(rows))
        return rows

    @functools.cached_property
    def _blocks(self) -> list[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """Blocks of a few fixed lengths that cover the runs: `(length, runs, sources, targets)`.

        A run's last block is moved back to end with the run, so blocks overlap but never spill,
        and the order of the copies does not matter. Runs shorter than a block get a smaller one.
        The list is empty if the runs are too short to gain.
        """
        runs = (self._held.ravel() > 0).nonzero()[0]
        mean = int(self._used.sum()) // max(len(runs), 1)
        if mean < 8:
            return []
        blocks, length = [], min(mean // 2, _LONGEST_BLOCK)
        while len(runs):
            held = self._held.take(runs).astype(np.intp)
            counts = (held + (length - 1)) // length * (held >= length)
            if len(owners := runs.repeat(counts)):
                offsets = np.minimum(_ranks(counts) * length, (held - length).repeat(counts))
                source, target = (
                    rows.take(owners) + offsets for rows in (self._first, self._targets)
                )
                blocks.append((length, owners, source, target))
            runs, length = runs[held < length], max(length // 6, 1)
        return blocks


def is_wide(column: Array) -> bool:
    """Whether a row is worth a memcpy of its own. Narrower ones move in blocks."""
    return column[:1].nbytes >= 64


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
