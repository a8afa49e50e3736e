"""Building the indexes by which a sampler finds a node's edges, and a row's values.

Each has `"starts"`: the items of row `i` lie from `starts[i]` up to `starts[i + 1]`.
"""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from .._core.arrays import INT32_MAX, is_first_of_run

Arrays: TypeAlias = dict[str, np.ndarray]

_KEYS_AT_A_TIME = 1 << 20


def edges_by_receiver(
    senders: np.ndarray, receivers: np.ndarray, num_receivers: int, *, with_rows: bool
) -> Arrays:
    """The edges in order of receiver, and then of sender, so that parallel ones lie together.

    It has their `"senders"` and, on request, their `"rows"` in the edge set.
    """
    if not with_rows:
        keys = _sorted_pairs(receivers, senders)
        return {"starts": _starts(keys, num_receivers), "senders": _second(keys)}
    return edges_in_order(senders, receivers, num_receivers, None, [senders])


def edges_in_order(
    senders: np.ndarray,
    receivers: np.ndarray,
    num_receivers: int,
    rows: np.ndarray | None,
    by: Sequence[np.ndarray],
) -> Arrays:
    """The same for only some `rows`. A node's edges are in order of the int32 columns `by`."""
    *major, minor = by
    if rows is None:
        order = _second(_sorted_pairs(minor, np.arange(len(senders), dtype=np.int32)))
    else:
        order = _second(_sorted_pairs(minor[rows], rows))
    for column in [*major[::-1], receivers]:
        keys = _sorted_pairs(column[order], np.arange(len(order), dtype=np.int32))
        order = order[_second(keys)]
    in_order = senders[order].astype(np.int32, copy=False)
    return {"starts": _starts(keys, num_receivers), "senders": in_order, "rows": order}


def values_by_row(owners: np.ndarray, num_rows: int) -> Arrays:
    """For one level of a ragged or sparse feature. It has `"rows"` if they are not in order."""
    if (owners[1:] >= owners[:-1]).all():
        return {"starts": owners.searchsorted(np.arange(num_rows + 1)).astype(np.int32)}
    keys = _sorted_pairs(owners, np.arange(len(owners), dtype=np.int32))
    return {"starts": _starts(keys, num_rows), "rows": _second(keys)}


def linked_by_sender(
    links: Sequence[tuple[np.ndarray, np.ndarray]], used: np.ndarray, num_senders: int
) -> Arrays:
    """The distinct receivers that each of the `used` senders has a link to.

    `"unlinked_before"` says, for each of these in order, how many lower nodes have no such link.
    """
    is_used = np.zeros(num_senders, bool)
    is_used[used] = True
    keys = np.concatenate([pair_keys(*ends)[is_used[ends[0]]] for ends in links])
    keys.sort()
    keys = keys[is_first_of_run(keys)]
    if len(keys) > INT32_MAX:
        raise ValueError(
            f"the seeds' senders have {len(keys)} links that a negative must avoid, and at most "
            f"{INT32_MAX} can be indexed; divide the seeds between several samplers"
        )
    starts = _starts(keys, num_senders)
    ranks = np.arange(len(keys), dtype=np.int32) - starts[:-1].repeat(np.diff(starts))
    return {"starts": starts, "unlinked_before": _second(keys) - ranks}


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One int64 for each pair. NumPy sorts these many times faster than it finds an order."""
    keys = first.astype(np.int64)
    keys <<= 32
    keys |= second
    return keys


def places_in(distinct: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each key is among some `distinct` ones that are in order, or -1."""
    places = np.full(len(keys), -1, np.int32)
    if not len(distinct):
        return places
    for rows, wanted in _in_order(keys):
        found = distinct.searchsorted(wanted)
        places[rows] = np.where(distinct.take(found, mode="clip") == wanted, found, -1)
    return places


def count_at_most(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each key, how many of some `values` that are in order do not exceed it."""
    counts = np.empty(len(keys), np.int32)
    for rows, wanted in _in_order(keys):
        counts[rows] = values.searchsorted(wanted, side="right")
    return counts


def _in_order(keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of a block of keys at a time in their order, and those keys.

    A search for keys in no order misses the cache at each of its last steps, and more often the
    longer the list is.
    """
    for first in range(0, len(keys), _KEYS_AT_A_TIME):
        block = keys[first : first + _KEYS_AT_A_TIME]
        order = np.arange(len(block)) if (block[1:] >= block[:-1]).all() else block.argsort()
        yield first + order, block[order]


def _sorted_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    keys = pair_keys(first, second)
    keys.sort()
    return keys


def _second(keys: np.ndarray) -> np.ndarray:
    return keys.astype(np.int32)  # This keeps the lower half.


def _starts(keys: np.ndarray, num_rows: int) -> np.ndarray:
    return keys.searchsorted(np.arange(num_rows + 1, dtype=np.int64) << 32).astype(np.int32)
