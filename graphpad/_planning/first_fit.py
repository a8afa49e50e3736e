"""First-fit-decreasing on all axes at once, for the cases in which swaps get stuck.

Its bins are the same if they are filled one at a time, each with the largest remaining graphs that
fit. That is done here, with two savings. Consecutive graphs of one size form a *kind*, so a bin's
contents are repeated while its kinds last. And the kinds that fit a bin are the bits of a Python
int, so one `&` tests thousands of them.

As in `packer.py`, the result for given arguments may never change.
"""

import bisect
import math
from collections.abc import Iterator

import numpy as np

from .._core.arrays import starts_of
from .capacity import as_rows

_KINDS_IN_A_BLOCK = 1 << 14
_MOST_SCATTERED = 1 << 16
_MIXING_ROUNDS = 8
_NEIGHBOURS = 16  # how far apart two graphs that trade places may lie, in order of size


def pack_decreasing(
    weights: np.ndarray, capacity: np.ndarray, to_beat: int, rng: np.random.RandomState
) -> np.ndarray | None:
    """Fewer than `to_beat` batches as `[batches, width]`, or `None` if there are not fewer.

    Args:
        weights: `[axes, graphs]`, each within `capacity`.
        capacity: What a bin holds on each axis. The first axis counts graphs.
        to_beat: The batches of the best packing so far.
        rng: For mixing the result.
    """
    capacity = np.maximum(capacity, 1)
    needed = weights.sum(axis=1, dtype=np.int64) / capacity
    fewest, best = math.ceil(needed.max()), None
    if to_beat <= fewest or not weights.size:
        return None
    by_kind = np.lexsort(weights)
    for ranked in _decreasing_orders(weights[1:] / capacity[1:, None], needed[1:], by_kind):
        ordered = weights[:, ranked]
        firsts = np.append(True, np.diff(ordered, axis=1).any(axis=0)).nonzero()[0]
        counts = np.diff(firsts, append=len(ranked))
        members, lengths = _fill_bins(ordered[:, firsts], counts, capacity)
        if len(lengths) < to_beat:
            best, to_beat = (ranked, members, lengths), len(lengths)
        if to_beat <= fewest:
            break
    if best is None:
        return None

    ranked, members, lengths = best
    bins = np.arange(len(lengths)).repeat(lengths)[np.argsort(members, kind="stable")]
    _mix(bins, weights[:, ranked], capacity, rng)
    # Any graph may stand in for another of the same size.
    shuffled, stand_in = rng.permutation(len(ranked)), np.empty_like(by_kind)
    stand_in[by_kind] = shuffled[np.lexsort(weights[:, shuffled])]
    return as_rows(stand_in[ranked[np.argsort(bins, kind="stable")]], lengths)


def _decreasing_orders(
    shares: np.ndarray, needed: np.ndarray, by_kind: np.ndarray
) -> Iterator[np.ndarray]:
    """With several sets, "decreasing" has more than one meaning, and none is always best."""

    def order(size: np.ndarray, ties: np.ndarray = by_kind) -> np.ndarray:
        return ties[np.argsort(-size[ties], kind="stable")]

    scarcity = needed / max(needed.max(), 1)
    for _ in range(3):
        scarcity = scarcity * scarcity
    # Python's `sum` adds the sets in the same order on every machine.
    yield order(sum(shares * scarcity[:, None], np.zeros(len(by_kind))))
    yield order(sum(shares, np.zeros(len(by_kind))))
    yield order(shares[needed.argmax()])
    # In the textbook, ties stay in the given order. That scatters the kinds, which costs time.
    textbook = np.arange(len(by_kind)) if len(by_kind) <= _MOST_SCATTERED else by_kind
    yield order(shares.max(axis=0), ties=textbook)


class _KindBlock:
    """Consecutive kinds as the bits of an int, with the first kind in the highest bit.

    Attributes:
        last: The kind in bit 0.
        remaining: The kinds of which graphs are left.
        steps: For each axis, the weights that occur, in ascending order.
        within: For each axis, the kinds that weigh less than each of those, and then all kinds.
    """

    def __init__(self, kinds: np.ndarray, first: int) -> None:
        self.last, self.remaining = first + kinds.shape[1] - 1, (1 << kinds.shape[1]) - 1
        self.steps, self.within = [], []
        for weights in kinds[:, ::-1]:
            steps = np.unique(weights)
            lighter = (np.packbits(weights < step, bitorder="little") for step in steps)
            self.steps.append(steps.tolist())
            self.within.append(
                [*(int.from_bytes(bits, "little") for bits in lighter), self.remaining]
            )

    def fitting(self, axis: int, room: int) -> int:
        return self.within[axis][bisect.bisect(self.steps[axis], room)]


def _fill_bins(
    kinds: np.ndarray, counts: np.ndarray, capacity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The kind of each graph, bin after bin, and how many graphs each bin has."""
    firsts = range(0, len(counts), _KINDS_IN_A_BLOCK)
    blocks = [_KindBlock(kinds[:, first : first + _KINDS_IN_A_BLOCK], first) for first in firsts]
    needs, left, empty = _nonzero_weights(kinds), counts.tolist(), capacity.tolist()
    members, lengths = list[int](), list[int]()
    while unfinished := [block for block in blocks if block.remaining]:
        contents = _fill_one_bin(unfinished, needs, left, empty)
        repeats = min(left[kind] // count for kind, count in contents)
        for kind, count in contents:
            left[kind] -= repeats * count
            if not left[kind]:
                block = blocks[kind // _KINDS_IN_A_BLOCK]
                block.remaining ^= 1 << (block.last - kind)
        graphs = [kind for kind, count in contents for _ in range(count)]
        members += graphs * repeats
        lengths += [len(graphs)] * repeats
    return np.array(members), np.array(lengths)


def _nonzero_weights(kinds: np.ndarray) -> list[list[tuple[int, int]]]:
    """For each kind, its `(axis, weight)` wherever the weight is not 0."""
    owners, axes = kinds.T.nonzero()
    pairs = list(zip(axes.tolist(), kinds[axes, owners].tolist(), strict=True))
    counts = np.bincount(owners)
    spans = zip(starts_of(counts).tolist(), counts.tolist(), strict=True)
    return [pairs[start : start + count] for start, count in spans]


def _fill_one_bin(
    blocks: list[_KindBlock],
    needs: list[list[tuple[int, int]]],
    left: list[int],
    capacity: list[int],
) -> list[tuple[int, int]]:
    """The kinds that go into the next bin, and how many graphs of each."""
    room, contents = dict[int, int](), []  # `room` has only the axes that are in use.
    for block in blocks:
        candidates = block.remaining
        for axis, rows in room.items():
            candidates &= block.fitting(axis, rows)
            if not candidates:
                break
        while candidates:
            bit = candidates.bit_length() - 1
            kind = block.last - bit
            count = left[kind]
            if count > 1:
                count = min(
                    count, *(room.get(a, capacity[a]) // weight for a, weight in needs[kind])
                )
            contents.append((kind, count))
            candidates ^= 1 << bit
            for axis, weight in needs[kind]:
                room[axis] = rows = room.get(axis, capacity[axis]) - count * weight
                candidates &= block.fitting(axis, rows)
    return contents


def _mix(
    bins: np.ndarray, weights: np.ndarray, capacity: np.ndarray, rng: np.random.RandomState
) -> None:
    """Let graphs of like size trade `bins` where both still fit, so that epochs differ.

    The graphs are in order of size. In a round, each bin takes part in at most one trade.
    """
    count, num_bins = len(bins), int(bins.max()) + 1
    loads = np.stack([np.bincount(bins, row, num_bins) for row in weights]).astype(np.int64)
    room = capacity[:, None] - loads
    for _ in range(_MIXING_ROUNDS):
        a = rng.permutation(count)
        b = np.minimum(a + 1 + (rng.random_sample(count) * _NEIGHBOURS).astype(np.intp), count - 1)
        moved = weights[:, a] - weights[:, b]
        fits = ((moved <= room[:, bins[b]]) & (-moved <= room[:, bins[a]])).all(axis=0)
        trades = (fits & (bins[a] != bins[b])).nonzero()[0]
        first_trade = np.full(num_bins, count)
        for end in (a, b):
            np.minimum.at(first_trade, bins[end[trades]], trades)
        is_first = first_trade[bins[a[trades]]] == trades
        is_first &= first_trade[bins[b[trades]]] == trades
        a, b, moved = a[trades[is_first]], b[trades[is_first]], moved[:, trades[is_first]]
        room[:, bins[a]] += moved
        room[:, bins[b]] -= moved
        bins[a], bins[b] = bins[b], bins[a]
