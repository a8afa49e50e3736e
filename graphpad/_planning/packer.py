"""Packing graphs tightly on all axes at once, while keeping batches random.

The shuffled graphs are cut into barely more bins than arithmetic demands, so some bins overflow.
Then, in rounds, every overfull bin is paired with emptier ones and makes the best of a few
randomly drawn swaps. Most graphs never move, so batches stay close to uniform samples, and a round
costs a few NumPy calls for all bins together. When progress stalls, bins are added.

A plan must be the same on every host and in every release, so this uses only stable sorts,
exactly rounded arithmetic, and NumPy's frozen `RandomState` streams.
"""

import math

import numpy as np

from .capacity import BinCapacity, as_rows

_SLACK = 0.005  # bins beyond the lower bound, at the start and at each stall
_PATIENCE = 10  # rounds within which the excess must halve
_MAX_STALLS = 16
_GIANT = 3  # a giant takes this many times the room of an average graph


def pack_tightly(
    weights: np.ndarray, capacity: BinCapacity, rng: np.random.RandomState
) -> np.ndarray:
    """Batches of the graphs with these shuffled `[axes, graphs]` weights, as `[batches, width]`.

    Each graph must be within `capacity.safe`.
    """
    needed = capacity.needed(weights)
    count = min(math.ceil(needed.max() * (1 + _SLACK)), weights.shape[1])
    if needed.argmax() == 0 or (weights[:, :64] == weights[:, :1]).all():
        # Counting may be all there is to it, and graphs of one size may fit exactly.
        plain = capacity.cut(weights)
        if len(plain) <= count:
            return plain

    bins = _Bins(weights, capacity.safe, *_deal(weights, capacity.safe, needed, count, rng))
    for stall in range(_MAX_STALLS):
        previous = math.inf
        while 0 < (excess := bins.excess()) < previous / 2:
            previous = excess
            for _ in range(_PATIENCE):
                if not bins.swap(rng):
                    break
        if excess == 0:
            break
        bins.add(math.ceil(max(excess, count * _SLACK / 2) * (1 + stall // 4)))

    over = (bins.loads > bins.capacity).any(axis=0)
    rows = bins.members[~over & (bins.counts > 0)]
    if over.any():
        rest = bins.members[over][bins.members[over] >= 0]
        rows = stack_rows([rows, np.append(rest, [-1])[capacity.cut(weights[:, rest])]])
    if stall > 1 and len(plain := capacity.cut(weights)) < len(rows):
        return plain
    return rows


def stack_rows(
    pieces: list[np.ndarray], width: int | None = None, places: np.ndarray | None = None
) -> np.ndarray:
    """Concatenate matrices whose tails of -1 differ in length, putting row `i` at `places[i]`."""
    width = max(piece.shape[1] for piece in pieces) if width is None else width
    rows, first = np.full((sum(map(len, pieces)), width), -1, np.int32), 0
    for piece in pieces:
        span = slice(first, first + len(piece))
        rows[span if places is None else places[span], : piece.shape[1]] = piece[:, :width]
        first += len(piece)
    return rows


def _deal(
    weights: np.ndarray,
    capacity: np.ndarray,
    needed: np.ndarray,
    count: int,
    rng: np.random.RandomState,
) -> tuple[np.ndarray, np.ndarray]:
    """A first, roughly level assignment: the graphs in bin order, and how many each bin has."""
    shares = weights * (1 / np.maximum(capacity, 1)).astype(np.float32)[:, None]
    # Level a blend of the axes, in which the scarcest count most.
    importance = needed / needed.max()
    for _ in range(3):
        importance = importance * importance
    blend = (shares * importance[:, None]).sum(axis=0)

    # Swaps cannot part two giants, as that takes many small graphs in return. So giants are
    # dealt first, largest to smallest, back and forth over the bins.
    largest = shares.max(axis=0)
    giant = largest > _GIANT * largest.mean(dtype=np.float64)
    giants, rest = giant.nonzero()[0], (~giant).nonzero()[0]
    jitter = 1 + rng.random_sample(len(giants)) / 4
    giants = giants[np.argsort(-largest[giants] * jitter, kind="stable")]
    lap, home = np.divmod(np.arange(len(giants)), count)
    home = np.where(lap % 2, count - 1 - home, home)

    ends = np.cumsum(blend[rest])
    taken = np.bincount(home, blend[giants], count)
    level = (ends[-1] + np.cumsum(taken)[-1]) / count
    wanted = np.maximum(level - taken, level / 1024)
    bounds = np.cumsum(wanted)
    firsts = np.searchsorted(ends - blend[rest] / 2, (bounds - wanted) * (ends[-1] / bounds[-1]))
    by_home = np.argsort(home, kind="stable")
    counts = np.diff(firsts, append=len(rest)) + np.bincount(home, minlength=count)
    return np.insert(rest, firsts[home[by_home]], giants[by_home]), counts


class _Bins:
    """Bins that may overflow. `members` has -1 in empty slots, which picks a weight of zero."""

    def __init__(
        self, weights: np.ndarray, capacity: np.ndarray, order: np.ndarray, counts: np.ndarray
    ) -> None:
        self.counts, longest = counts, int(counts.max())
        self.members = as_rows(order, counts, longest + longest // 4 + 4)
        # An axis on which no bin can overflow only costs time.
        binding = weights.max(axis=1).astype(np.int64) * self.members.shape[1] > capacity
        binding[0] |= not binding.any()
        self.capacity = np.maximum(capacity[binding], 1)[:, None]
        self.weights = np.zeros((binding.sum(), len(order) + 1), np.int32)
        self.weights[:, :-1] = weights[binding]
        self.shares = self.weights.astype(np.float32) / self.capacity.astype(np.float32)
        ordered = self.weights.take(np.append(order, [-1]), axis=1)
        self.loads = np.add.reduceat(ordered, counts.cumsum() - counts, axis=1, dtype=np.int64)
        self.loads[:, counts == 0] = 0

    def excess(self) -> float:
        """The overflow on the worst axis, in bins."""
        return self._overflow().max()

    def _overflow(self) -> np.ndarray:
        return np.maximum(self.loads - self.capacity, 0).sum(axis=1) / self.capacity[:, 0]

    def add(self, count: int) -> None:
        self.members = np.pad(self.members, ((0, count), (0, 0)), constant_values=-1)
        self.counts = np.pad(self.counts, (0, count))
        self.loads = np.pad(self.loads, ((0, 0), (0, count)))

    def swap(self, rng: np.random.RandomState) -> bool:
        """One round of swaps. Returns whether any bin was overfull."""
        # Work on the worst axis. The bins with room there are good partners even if they
        # overflow on another axis, because a swap then helps both.
        axis = self._overflow().argmax()
        overfull = int((self.loads[axis] > self.capacity[axis]).sum())
        if overfull == 0:
            return False
        order = self.loads[axis].argsort(kind="stable")
        count = min(overfull, len(order) // 2)
        givers, rest = order[-count:], order[:-count]
        # The fewer bins are left, the harder each is tried. No bin is in two trades.
        partners = max(1, min(len(rest) // count, 128 // count, 8))
        tries = 5 if count > 128 else 8 if count > 8 else 12
        emptiest = min(count, len(rest) // 8 + 1)
        others = rng.permutation(rest[emptiest : max(count * partners, len(rest) // 2)])
        takers = np.concatenate([rest[:emptiest], others])[: count * partners]
        takers = rng.permutation(takers).reshape(partners, count)

        draws = rng.random_sample((tries, partners + 1, count))
        give = (draws[:, 0] * self.counts[givers]).astype(np.intp)
        get = (draws[:, 1:] * self.counts[takers]).astype(np.intp)
        get[0] = np.minimum(self.counts[takers], self.members.shape[1] - 1)  # nothing in return
        given, gotten = self.members[givers, give], self.members[takers, get]

        # The change in squared overflow, in bins, for [given, gotten, partner, giver].
        moved = (
            self.shares.take(given, axis=1)[:, :, None, None]
            - self.shares.take(gotten, axis=1)[:, None]
        )
        over = ((self.loads - self.capacity) / self.capacity).astype(np.float32)
        giving, taking = over.take(givers, axis=1)[:, None], over.take(takers, axis=1)
        after = _squared_excess(giving[:, None, None] - moved)
        after += _squared_excess(taking[:, None, None] + moved)
        change = after.sum(axis=0) - (_squared_excess(giving) + _squared_excess(taking)).sum(axis=0)
        options = change.reshape(-1, count)
        best = options.argmin(axis=0)
        trades = (options[best, np.arange(count)] < 0).nonzero()[0]
        i, j, partner = np.unravel_index(best[trades], (tries, tries, partners))
        self._trade(
            givers[trades], give[i, trades], takers[partner, trades], get[j, partner, trades]
        )
        return True

    def _trade(self, a: np.ndarray, slot_a: np.ndarray, b: np.ndarray, slot_b: np.ndarray) -> None:
        given, gotten = self.members[a, slot_a], self.members[b, slot_b]
        self.members[a, slot_a], self.members[b, slot_b] = gotten, given
        moved = self.weights[:, given] - self.weights[:, gotten]
        self.loads[:, a] -= moved
        self.loads[:, b] += moved
        gift = gotten < 0
        a, slot_a = a[gift], slot_a[gift]
        self.counts[b[gift]] += 1
        self.counts[a] -= 1
        self.members[a, slot_a] = self.members[a, self.counts[a]]
        self.members[a, self.counts[a]] = -1


def _squared_excess(over: np.ndarray) -> np.ndarray:
    """Overwrites `over`."""
    return np.square(np.maximum(over, 0, out=over), out=over)
