"""From an order of graphs to packed batches. Plans and streams both come through here.

Saved positions resume into these batches, so the result for given arguments may never change.
"""

from typing import Literal, NamedTuple, cast, get_args

import numpy as np

from .._core.arrays import as_count
from .capacity import BinCapacity
from .first_fit import pack_decreasing
from .packer import pack_tightly, stack_rows

Packing = Literal["tight", "arrival", "thorough"]

# Graphs are packed in windows of the shuffled order, which keeps the work linear and in the cache.
# A window loses half a batch to rounding, so it also spans at least this many batches.
_WINDOW_GRAPHS, _WINDOW_BATCHES = 1 << 16, 500


class Ordering(NamedTuple):
    """How graphs are mixed and packed.

    Attributes:
        rng: The source of every random draw.
        tight: Whether to pack tightly, which always shuffles.
        seeded: Whether to shuffle for packing in arrival order too.
        thorough: Whether to try first-fit-decreasing after tight packing.
    """

    rng: np.random.RandomState
    tight: bool
    seeded: bool
    thorough: bool

    @classmethod
    def of(cls, seed: int | None, epoch: int, packing: Packing | None) -> "Ordering":
        packing = resolve_packing(seed, packing)
        entropy, key = (0, 0) if seed is None else (as_count(seed, "seed"), epoch)
        bits = np.random.PCG64(np.random.SeedSequence(entropy, spawn_key=[key]))
        rng = np.random.RandomState(bits)
        return cls(rng, packing != "arrival", seed is not None, packing == "thorough")


def resolve_packing(seed: int | None, packing: Packing | None) -> Packing:
    if packing is None:
        return "arrival" if seed is None else "tight"
    if packing not in get_args(Packing):
        raise ValueError(f"packing must be one of {get_args(Packing)}, got {packing!r}")
    return cast(Packing, str(packing))


def pack_order(
    order: np.ndarray,
    weights: np.ndarray,
    capacity: BinCapacity,
    ordering: Ordering,
    *,
    waiting: int = 0,
) -> np.ndarray:
    """Mix the graphs `order` in place, and return them as `[batches, budget.graphs]`.

    Args:
        order: Numbers of graphs, each of which fits alone.
        weights: `capacity.weights` of all graphs.
        capacity: The budget.
        ordering: Whether to shuffle, and how to pack.
        waiting: In arrival order, this many graphs at the front keep their places.
    """
    if ordering.tight:
        ordering.rng.shuffle(order)
    elif ordering.seeded:
        ordering.rng.shuffle(order[waiting:])
    if ordering.tight and order.size:
        batches = _pack_by_window(order, weights, capacity, ordering.rng)
        if ordering.thorough:
            return _improve_on(batches, order, weights, capacity, ordering.rng)
        return batches
    batches = _graphs_at(capacity.cut(weights[:, order]), order)
    return stack_rows([batches], capacity.limits.budget.graphs)


def pack_some(
    graphs: np.ndarray, weights: np.ndarray, capacity: BinCapacity, ordering: Ordering
) -> np.ndarray:
    """`pack_order` for a sample, which may repeat graphs and be of any size."""
    positions = np.arange(len(graphs), dtype=np.int32)
    return _graphs_at(pack_order(positions, weights[:, graphs], capacity, ordering), graphs)


def _improve_on(
    batches: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    capacity: BinCapacity,
    rng: np.random.RandomState,
) -> np.ndarray:
    """The batches of first-fit-decreasing if they are fewer. The given ones are better mixed."""
    safe = capacity.is_safe(weights[:, order])
    alone, rest = order[~safe, None], np.sort(order[safe])
    found = pack_decreasing(weights[:, rest], capacity.safe, len(batches) - len(alone), rng)
    if found is None:
        return batches
    places = rng.permutation(len(alone) + len(found))
    return stack_rows([alone, _graphs_at(found, rest)], batches.shape[1], places)


def _pack_by_window(
    order: np.ndarray, weights: np.ndarray, capacity: BinCapacity, rng: np.random.RandomState
) -> np.ndarray:
    needed = capacity.needed(weights).max()
    windows = max(1, min(round(len(order) / _WINDOW_GRAPHS), int(needed) // _WINDOW_BATCHES))
    pieces, by_graph = [], np.ascontiguousarray(weights.T)  # one cache miss for each graph
    for window in np.array_split(order, windows):
        own = np.ascontiguousarray(by_graph.take(window, axis=0).T)
        safe = capacity.is_safe(own)
        if not safe.all():  # These fit only exactly, so each is a batch of its own.
            pieces.append(window[~safe, None])
            window, own = window[safe], own[:, safe]
        if window.size:
            pieces.append(_graphs_at(pack_tightly(own, capacity, rng), window))
    places = rng.permutation(sum(map(len, pieces)))
    return stack_rows(pieces, capacity.limits.budget.graphs, places)


def _graphs_at(positions: np.ndarray, order: np.ndarray) -> np.ndarray:
    """`order[positions]`, where -1 stays -1."""
    return np.append(order, np.int32(-1))[positions]


def as_steps(ids: np.ndarray, shards: int) -> np.ndarray:
    """Group batches into steps, halving the last step's batches until each shard has one."""
    whole = len(ids) - len(ids) % shards
    if whole < len(ids):
        last = [row[row >= 0] for row in ids[whole:]]
        while len(last) < shards and max(map(len, last)) > 1:
            at = int(np.argmax([len(row) for row in last]))
            last[at : at + 1] = np.array_split(last[at], 2)
        last += [ids[0, :0]] * (shards - len(last))
        ids = stack_rows([ids[:whole], *(row[None] for row in last)], ids.shape[1])
    return ids.reshape(len(ids) // shards, shards, ids.shape[1])
