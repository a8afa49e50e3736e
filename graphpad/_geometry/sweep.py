"""Visiting every pair within a cutoff, in compiled code, a fixed number of pairs at a time.

Atoms expand into probes, probes into *words* of `LANES` consecutive candidates, and words into the
pairs whose bits the distance test has set. Each turn of the loop has room for a fixed number of
each, and goes on until one of the three is full. So no system is too dense or too skewed for it.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import INT32_MAX, Array, gather, owners_from_starts, starts_of
from .cells import times
from .grid import LANES, Grid, probe

State = TypeVar("State")

_PAIRS_FOR_A_WORD = 4
_CPU_WORDS = 4096


class Found(NamedTuple):
    """Some pairs, in the order of their receivers.

    Attributes:
        first: How many came before.
        senders: One for each row.
        receivers: Likewise. The rows after the last pair have the number of atoms here.
        shift: Likewise.
    """

    first: Array
    senders: Array
    receivers: Array
    shift: Array


class _Cursor(NamedTuple):
    """Where a turn starts: its atom, its probe, the words of that probe that are done, its pair."""

    atom: Array
    probe: Array
    word: Array
    pair: Array


def pairs_in_a_turn(num_atoms: int) -> int:
    """On a CPU a turn should stay in the cache. Elsewhere each turn makes the device wait."""
    most_words = _CPU_WORDS if jax.default_backend() == "cpu" else 1 << 18
    return _PAIRS_FOR_A_WORD * min(max(4 * num_atoms, 64), most_words)


def sweep(
    grid: Grid,
    cutoff: Array,
    visit: Callable[[State, Found], State],
    state: State,
    most: int = INT32_MAX // 2,
) -> tuple[State, Array]:
    """The state after all visits, and the number of pairs. It stops once that is over `most`."""
    num_atoms = len(grid.positions)
    room = pairs_in_a_turn(num_atoms) // _PAIRS_FOR_A_WORD
    num_probes = grid.probe_ends[-1]
    probe_starts = jnp.pad(grid.probe_ends, (1, room), constant_values=(0, INT32_MAX))
    rows = jnp.arange(room + 1, dtype=np.int32)  # The extra one is where the next turn may start.

    def turn(carry: tuple[_Cursor, State]) -> tuple[_Cursor, State]:
        at, state = carry
        ahead = jax.lax.dynamic_slice_in_dim(probe_starts, at.atom, room + 1) - at.probe
        atom_of_probe = owners_from_starts(ahead, room + 1)
        atoms = at.atom + atom_of_probe
        starts, stops, images = probe(grid, atoms, rows - gather(ahead, atom_of_probe))
        starts += jnp.where(rows == 0, at.word * LANES, 0)
        is_due = rows < jnp.minimum(num_probes - at.probe, room)
        num_words = jnp.where(is_due, jnp.clip((stops - starts - 1) // LANES + 1, 0, room + 1), 0)

        word_starts = starts_of(num_words)
        probes = owners_from_starts(word_starts, room + 1)
        words_before = rows - gather(word_starts, probes)
        places = gather(starts, probes) + words_before * LANES
        lanes = jnp.where(gather(is_due, probes), gather(stops, probes) - places, 0)
        atoms, images = gather(atoms, probes), gather(images, probes)
        words = _test(grid, cutoff, atoms, images, places, lanes)

        found, taken, count = _pairs(grid, at.pair, words, atoms, images, places)
        words_done = words_before[taken] + jnp.where(probes[taken] == 0, at.word, 0)
        words_done = jnp.where(probes[taken] == room, 0, words_done)
        after = _Cursor(atoms[taken], at.probe + probes[taken], words_done, at.pair + count)
        return after, visit(state, found)

    def has_more(carry: tuple[_Cursor, State]) -> Array:
        return (carry[0].probe < num_probes) & (carry[0].pair <= most)

    # Under shard_map, all that a loop carries must vary between the shards from the start.
    zero = jnp.minimum(num_probes, 0)
    state = jax.tree.map(lambda array: array + zero.astype(array.dtype), state)
    end, state = jax.lax.while_loop(has_more, turn, (_Cursor(zero, zero, zero, zero), state))
    return state, end.pair


def _test(
    grid: Grid, cutoff: Array, atoms: Array, images: Array, places: Array, lanes: Array
) -> jax.Array:
    """For each atom, a bit for each of the `lanes` candidates from its place on."""
    centres = gather(grid.positions, atoms)
    offsets = times(images.astype(centres.dtype), gather(grid.cell, gather(grid.owners, atoms)))
    squares = []
    for axis, coordinates in enumerate(grid.sorted_positions):
        candidates = jax.vmap(lambda at, x=coordinates: jax.lax.dynamic_slice(x, [at], [LANES]))(
            places.astype(np.uint32)
        )
        # Subtracting first makes a pair's two vectors exact opposites, so both pass or neither.
        difference = (candidates - centres[:, axis, None]) + offsets[:, axis, None]
        squares.append(difference * difference)
    bits = np.uint32(1) << np.arange(LANES, dtype=np.uint32)[None]
    words = jnp.where(sum(squares) < cutoff * cutoff, bits, 0).sum(axis=1, dtype=np.uint32)

    # In XLA a shift by 32 or more gives 0.
    in_run = ~(np.uint32(2**LANES - 1) << jnp.maximum(lanes, 0).astype(np.uint32))
    itself = np.uint32(1) << (gather(grid.ranks, atoms) - places).astype(np.uint32)
    return words & in_run & ~jnp.where((images == 0).all(axis=1), itself, 0)


def _pairs(
    grid: Grid, first: Array, words: Array, atoms: Array, images: Array, places: Array
) -> tuple[Found, Array, Array]:
    """The pairs of as many words as fit, how many words those are, and how many pairs."""
    room = _PAIRS_FOR_A_WORD * (len(words) - 1)
    starts = starts_of(jax.lax.population_count(words).astype(np.int32))
    taken = (starts <= room).sum(dtype=np.int32) - 1
    rows, of = jnp.arange(room, dtype=np.int32), owners_from_starts(starts, room)
    lane = _set_bit(gather(words, of), (rows - gather(starts, of)).astype(np.uint32))
    senders = gather(grid.order, gather(places, of) + lane)
    receivers = jnp.where(rows < starts[taken], gather(atoms, of), len(grid.positions))
    shift = gather(grid.wraps, senders) - gather(gather(grid.wraps, atoms) + images, of)
    return Found(first, senders, receivers, shift), taken, starts[taken]


def _set_bit(words: Array, rank: Array) -> jax.Array:
    """The position of the set bit that has `rank` set bits below it, found by halving."""
    position = jnp.zeros_like(words)
    for width in (16, 8, 4, 2, 1):
        higher = position + width
        below = jax.lax.population_count(words & ((np.uint32(1) << higher) - 1))
        position = jnp.where(below <= rank, higher, position)
    return position.astype(np.int32)
