"""The compiled searches. Each returns a fixed number of rows, and says how many it needed."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import INT32_MAX, Array, owners_of, resize, rows_at, splits_of, starts_of
from ..._core.checks.overflow import Cause, MaybeTracedCause, main_cause, unless
from ..cells import periodic_part, times
from ..systems import Pairs, Systems
from .grid import grid_of
from .sweep import Found, pairs_in_a_turn, sweep


class Outcome(NamedTuple):
    """What a search found.

    Attributes:
        pairs: The edges, unless the search failed.
        needed: How many there are. Far beyond the room that it had, a search stops counting.
        cause: Why it failed, if the systems were not sound or their edges did not fit.
    """

    pairs: Pairs
    needed: Array
    cause: MaybeTracedCause


def search_within(systems: Systems, cutoff: Array | float, room: int) -> Outcome:
    """Every pair that is closer than `cutoff`."""
    return _run(functools.partial(_within, room=room), systems, cutoff)


def search_nearest(systems: Systems, cutoff: Array | float, room: int, k: int) -> Outcome:
    """Of those pairs, the `k` shortest for each receiver."""
    return _run(functools.partial(_nearest, room=room, k=k), systems, cutoff)


def _run(
    search: Callable[[Systems, Array], Outcome], systems: Systems, cutoff: Array | float
) -> Outcome:
    """Under `vmap` the searches take turns, since mapped loops would copy all edges each turn."""
    positions = resize(systems.positions, max(len(systems.positions), 1))
    arguments = systems._replace(positions=positions), jnp.asarray(cutoff).astype(positions.dtype)
    return jax.custom_batching.sequential_vmap(search)(*jax.lax.stop_gradient(arguments))


def _within(systems: Systems, cutoff: Array, room: int) -> Outcome:
    """Each pair is found in one direction, and its reverse is put after it."""
    grid = grid_of(systems, cutoff, one_way=True)
    num_atoms, dimensions = systems.positions.shape
    half = (room + 1) // 2

    def append(rows: Array, found: Found) -> Array:
        return jax.lax.dynamic_update_slice_in_dim(rows, found.rows, found.first, 0)

    blank: Array = jnp.full(
        (half + pairs_in_a_turn(num_atoms), 2 + dimensions), num_atoms, np.int32
    )
    most = min(32 * room + 2**15, INT32_MAX // 4)
    rows, count = sweep(grid, cutoff, append, blank, most)
    sizes = 2 * jnp.diff(jnp.searchsorted(rows[:, 1], splits_of(systems.sizes)).astype(np.int32))
    ends = rows[:half, :2]
    senders, receivers = (x.ravel()[:room] for x in (ends, ends[:, ::-1]))
    signs = np.array([[[1], [-1]]], np.int32)
    shift = (rows[:half, None, 2:] * signs).reshape(-1, dimensions)[:room]
    cause = main_cause([grid.cause, unless(count <= min(room // 2, most), Cause.ROOM)])
    return Outcome(Pairs(sizes, senders, receivers, shift), 2 * count, cause)


def _nearest(systems: Systems, cutoff: Array, room: int, k: int) -> Outcome:
    grid = grid_of(systems, cutoff, one_way=False)
    num_atoms, dimensions = systems.positions.shape
    positions, cell = systems.positions, periodic_part(systems.cell, systems.pbc)

    def keep_best(best: list[Array], found: Found) -> list[Array]:
        """`best` has each receiver's `k` squared lengths, senders and parts of the shift."""
        senders, receivers, *shift = found.rows.T
        offsets = times(
            jnp.stack(shift, axis=1).astype(cell.dtype),
            rows_at(cell, rows_at(grid.owners, receivers)),
        )
        vectors = rows_at(positions, receivers) - rows_at(positions, senders) + offsets
        keys = [receivers, (vectors * vectors).sum(axis=1), senders, *shift]
        # Only the first receiver can have had pairs in an earlier turn.
        earlier = [jnp.full(k, receivers[0]), *(rows_at(table, receivers[0]) for table in best)]
        joined = [jnp.concatenate(pair) for pair in zip(earlier, keys, strict=True)]
        receivers, *ordered = jax.lax.sort(joined, num_keys=len(joined))
        rows = jnp.arange(len(receivers), dtype=np.int32)
        ranks = rows - jax.lax.cummax(jnp.where(receivers != jnp.roll(receivers, 1), rows, 0))
        pairs = zip(best, ordered, strict=True)
        return [jnp.asarray(table).at[receivers, ranks].set(x, mode="drop") for table, x in pairs]

    best: list[Array] = [jnp.full((num_atoms, k), np.inf, positions.dtype)]
    best += [jnp.zeros((num_atoms, k), np.int32)] * (1 + dimensions)
    # Most atoms that share a slot are a pair, so a search that would only give up does not start.
    is_crowded = (jnp.diff(grid.slot_starts).astype(np.float32) ** 2).sum() > INT32_MAX
    most = jnp.where(is_crowded, -1, INT32_MAX // 2)
    (squares, *tables), seen = sweep(grid, cutoff, keep_best, best, most)
    counts = jnp.isfinite(squares).sum(axis=1, dtype=np.int32)
    receivers = owners_of(counts, room)
    ranks = jnp.arange(room, dtype=np.int32) - rows_at(starts_of(counts), receivers)
    senders, *shift = (rows_at(table.ravel(), receivers * k + ranks) for table in tables)
    sizes = jnp.diff(rows_at(splits_of(counts), splits_of(systems.sizes)))
    needed = counts.sum(dtype=np.int32)
    causes = [grid.cause, unless(needed <= room, Cause.ROOM), unless(seen <= most, Cause.REACH)]
    cause = main_cause(causes)
    return Outcome(Pairs(sizes, senders, receivers, jnp.stack(shift, axis=1)), needed, cause)
