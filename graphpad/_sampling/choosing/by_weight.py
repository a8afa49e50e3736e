"""The `Draw` that goes by weight, and the tree that it needs.

Let each edge *arrive* after a random wait, which is exponential with a mean of one over its weight.
The first edges to arrive are a draw without replacement, in proportion to the weights. They are
found without giving every edge a wait. A *block* is an aligned stretch of `2**level` places, and
its first edge arrives after such a wait for the block's total weight. So a search starts with a few
large blocks, halves them level by level, and keeps only as many as there are edges to draw.

Weights are only ever added, so a heavy edge that is not eligible costs the others no precision.
NumPy and XLA round the same sums and products in the same way. Saved positions resume into these
draws, and they may never change.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, namespace, rows_at, starts_of
from ..draws import random_bits
from ..index import Arrays, pair_keys
from ..lists import join, pick, places_where, put, repeat_while, sorting_order, sums_by
from .by_rank import choosers_of, numbers_of
from .interface import EdgeIndex, EdgeRuns, Eligible, WantedDraws

MOST_EDGES = 2**30 - 1  # Twice as many blocks must be numbered in int32.

# The total weight may be this many times the least. All waits are then normal float32 numbers.
MOST_SPREAD, _LONGEST_MEAN = 1e61, 2.0**117

_WAIT_BITS = 16


class Arrivals(NamedTuple):
    """Tables with a row for each run or chooser. A block is known by its number in its level.

    A time is infinite where a row has no block.
    """

    times: Array
    blocks: Array


def tree_of(weights: np.ndarray) -> Arrays:
    """For positive float64 weights in the order of an index: each block's mean wait, by level."""
    _, least_exponent = np.frexp(weights.min(initial=np.inf))
    sums = np.ldexp(weights, -least_exponent)
    levels = [np.zeros(0, np.float32)]
    while len(sums):
        levels.append((_LONGEST_MEAN / sums).astype(np.float32))
        sums = sums[:-1:2] + sums[1::2]
    starts = np.cumsum([*map(len, levels)], dtype=np.int32)
    return {"mean_waits": np.concatenate(levels), "levels": starts, "unit_waits": _unit_waits()}


@functools.cache
def _unit_waits() -> np.ndarray:
    """Evenly spaced quantiles of the exponential. NumPy and XLA differ in their logarithms."""
    waits: np.ndarray = -np.log((np.arange(2**_WAIT_BITS) + 0.5) / 2**_WAIT_BITS)
    return waits.astype(np.float32)


def by_weight(index: EdgeIndex, eligible: Eligible, wanted: WantedDraws) -> Array:
    """A node that is no chooser takes its edges in order."""
    in_order, counts = eligible.places(wanted.owners, wanted.turns), eligible.counts
    if not wanted.most_choosers:
        return in_order
    xp, choosers = namespace([counts]), choosers_of(counts, wanted)
    numbers, search = numbers_of(choosers, len(counts)), _ArrivalSearch(index, wanted)

    def add(first: Arrivals, runs: EdgeRuns) -> Arrivals:
        rows = pick(numbers, runs.owners)
        own = places_where((rows >= 0) & (rows < len(choosers)), len(rows))
        ends = None if runs.ends is None else pick(runs.ends, own)
        found = search.first_in(EdgeRuns(pick(runs.owners, own), pick(runs.begins, own), ends))
        return _merged(first, found, pick(rows, own))

    if (whole := eligible.one_run_each(choosers)) is not None:
        first = search.first_in(whole)
    else:
        none = xp.zeros_like(choosers, np.int32)[:, None].repeat(wanted.fanout, axis=1)
        first = eligible.fold(add, Arrivals(none.astype(np.float32) + np.inf, none))
    rows = rows_at(numbers, wanted.owners)
    chosen = rows_at(first.blocks.ravel(), rows * wanted.fanout + wanted.turns)
    return xp.where(rows < len(choosers), chosen, in_order)


class _ArrivalSearch:
    """Descends the tree of one edge set, for the draws of one hop."""

    def __init__(self, index: EdgeIndex, wanted: WantedDraws) -> None:
        self._index, self._key, self._count = index, wanted.key, wanted.fanout
        self._streams, self._xp = random_bits(wanted.key, wanted.streams), namespace([wanted.key])

    def first_in(self, runs: EdgeRuns) -> Arrivals:
        """The first edges of each run to arrive, in that order."""
        xp, streams = self._xp, rows_at(self._streams, runs.owners)[:, None]
        begins = runs.begins.astype(np.int32)[:, None]
        if runs.ends is None:
            return Arrivals(self._waits(streams, 0, begins), begins)
        ends, width = runs.ends.astype(np.int32)[:, None], 2 * self._count + 2

        # Each run starts at the lowest level at which it has at most `width` whole blocks.
        tops = xp.frexp((xp.maximum(ends - begins, 0) // (width + 1)).astype(np.float32))[1]
        blocks = -(-begins >> tops) + xp.arange(width, dtype=np.int32)[None]
        times = xp.where(blocks < ends >> tops, self._waits(streams, tops, blocks), np.inf)

        def descend(state: tuple[Any, Arrivals]) -> tuple[Any, Arrivals]:
            level, first = state[0] - 1, state[1]
            rows = places_where(tops[:, 0] > level, len(tops))
            own = (rows_at(x, rows) for x in (streams, begins, ends, *first))
            found = self._halved(level, *own)
            return level, Arrivals(*(put(x, rows, y) for x, y in zip(first, found, strict=True)))

        start = tops.max(initial=0), _earliest(times, blocks, self._count)
        return repeat_while(lambda state: state[0] > 0, descend, start)[1]

    def _halved(
        self, level: Any, streams: Array, begins: Array, ends: Array, times: Array, blocks: Array
    ) -> Arrivals:
        """From the first blocks of the level above, to those of this one.

        One half of a block has its first edge, and the other follows by the difference of their
        waits. Each end of a run may have a block that was too small for the level above.
        """
        xp, count = self._xp, self._count
        low, high = -(-begins >> level), ends >> level
        blocks = xp.hstack([2 * blocks, 2 * blocks + 1, low, high - 1])
        waits = self._waits(streams, level, blocks)
        lead = waits[:, :count] - waits[:, count:-2]
        halves = [times + xp.maximum(lead, 0), times + xp.maximum(-lead, 0)]
        is_new = xp.hstack([low, high]) & 1 == 1
        times = xp.hstack([*halves, xp.where(is_new, waits[:, -2:], np.inf)])
        return _earliest(times, blocks, count)

    def _waits(self, streams: Array, level: Any, blocks: Array) -> Array:
        """Clearing the last bit keeps XLA from fusing this product with a later sum."""
        places = self._index["levels"][level] + blocks
        bits = random_bits(self._key, streams + places.view(np.uint32)) >> (32 - _WAIT_BITS)
        unit_waits = rows_at(self._index["unit_waits"], bits)
        waits = unit_waits * rows_at(self._index["mean_waits"], places)
        return (waits.view(np.int32) & -2).view(np.float32)


def _earliest(times: Array, blocks: Array, count: int) -> Arrivals:
    """The first `count` of each row."""
    if isinstance(times, np.ndarray):
        keys = _sort_keys(times, blocks)
        keys.sort()
        first = keys[:, :count]
        return Arrivals((first >> 32).astype(np.int32).view(np.float32), first.astype(np.int32))
    bits, blocks = jax.lax.sort([times.view(np.int32), jnp.asarray(blocks)], num_keys=2)
    return Arrivals(bits[:, :count].view(np.float32), blocks[:, :count])


def _sort_keys(times: np.ndarray, blocks: Any) -> np.ndarray:
    """Positive floats are in the order of their bits."""
    return pair_keys(times.view(np.int32), blocks.view(np.uint32))


def _merged(first: Arrivals, found: Arrivals, rows: Array) -> Arrivals:
    """The `first` arrivals, once each row of those `found` has joined one of their `rows`."""
    xp, (length, count), width = namespace([rows]), first.times.shape, found.times.shape[1]
    times, blocks = (join([x.ravel(), y.ravel()]) for x, y in zip(first, found, strict=True))
    owners = join([xp.arange(length, dtype=np.int32).repeat(count), rows.repeat(width)])
    if isinstance(times, np.ndarray):
        order: Array = _sort_keys(times, blocks).argsort()
    else:
        order = jnp.lexsort([blocks, times.view(np.int32)])
    order = rows_at(order, sorting_order(rows_at(owners, order)))
    starts = starts_of(count + sums_by(rows, xp.full(len(rows), width, np.int32), length))
    places = rows_at(order, starts[:, None] + xp.arange(count, dtype=np.int32)[None])
    return Arrivals(rows_at(times, places), rows_at(blocks, places))
