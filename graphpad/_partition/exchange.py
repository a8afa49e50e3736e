"""Planning which rows the parts send each other, so that each has all that it points at."""

from typing import NamedTuple

import numpy as np

from .._core.arrays import is_first_of_run, starts_of
from .._core.graphs.graph_part import Axis, Rounds

# One collective between all parts is quicker than several rounds, unless it is mostly padding.
_MOST_PADDING = 3


class Exchange(NamedTuple):
    """Each wanted row's place in its halo, and the `sent` and `rounds` of `RemoteIndices`."""

    places: np.ndarray
    sent: np.ndarray
    rounds: Rounds


def plan_exchange(
    sources: np.ndarray, targets: np.ndarray, rows: np.ndarray, length: int, axis: Axis
) -> Exchange:
    """For parts `targets` that want these `rows` of parts `sources`, which have `length` rows."""
    keys = (sources.astype(np.int64) * axis.size + targets) * length + rows
    keys, wanted = np.unique(keys, return_inverse=True)
    pairs, rows = np.divmod(keys, length)
    starts = np.flatnonzero(is_first_of_run(pairs))
    counts = np.diff(starts, append=[len(keys)])
    sources, targets = np.divmod(pairs[starts], axis.size)

    turns, rounds = _rounds(sources, targets, counts, axis.size)
    most, sizes = counts.max(initial=0), np.array([count for count, _ in rounds], np.int64)
    is_nested = len(axis.names) > 1  # A round goes along one axis only.
    if is_nested or (axis.size - 1) * most <= _MOST_PADDING * sizes.sum():
        rounds, total = (), axis.size * most
        sent_from, received_at = targets * most, sources * most
    else:
        total = sizes.sum()
        sent_from = received_at = starts_of(sizes)[turns]

    within = np.arange(len(keys)) - starts.repeat(counts)
    sent = np.full((axis.size, total), length - 1, np.int32)  # The last row is always padding.
    sent[sources.repeat(counts), sent_from.repeat(counts) + within] = rows
    return Exchange((received_at.repeat(counts) + within)[wanted], sent, rounds)


def _rounds(
    sources: np.ndarray, targets: np.ndarray, counts: np.ndarray, size: int
) -> tuple[np.ndarray, Rounds]:
    """Each pair's round, and the rounds. In one, a part sends to one part and receives from one.

    A round is padded to its largest pair, so the pairs take the first free one in order of size.
    """
    order = np.argsort(-counts, stable=True)
    turns, sending, receiving = np.zeros(len(order), np.int64), [0] * size, [0] * size
    sizes, partners = list[int](), list[dict[int, int]]()
    for pair, source, target in np.stack([order, sources[order], targets[order]], 1).tolist():
        taken = sending[source] | receiving[target]  # These have a bit for each round.
        turns[pair] = turn = (~taken & (taken + 1)).bit_length() - 1
        sending[source] |= 1 << turn
        receiving[target] |= 1 << turn
        if turn == len(sizes):
            sizes.append(int(counts[pair]))
            partners.append({})
        partners[turn][source] = target
    return turns, tuple(zip(sizes, (_completed(own, size) for own in partners), strict=True))


def _completed(partners: dict[int, int], size: int) -> tuple[int, ...]:
    """`vmap` needs a whole permutation. Where it can, an idle part sends to itself."""
    free = set(range(size)) - set(partners.values())
    others = iter(sorted(free & partners.keys()))
    targets = dict(partners)
    for part in range(size):
        if part not in partners:
            targets[part] = part if part in free else next(others)
    return tuple(targets[part] for part in range(size))
