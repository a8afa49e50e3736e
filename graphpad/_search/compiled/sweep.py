"""Visiting every pair within a cutoff, in compiled code, a fixed number of pairs at a time.

Atoms expand into probes, probes into *words* of `WORD_BITS` consecutive candidates, and words into
the pairs whose bits the distance test has set. Each turn of the loop has room for a fixed number of
each, and goes on until one of the three is full. So no system is too dense or too skewed for it.
"""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import INT32_MAX, Array, resize, rows_at
from ..cells import times
from .fusion import kept
from .grid import WORD_BITS, Grid, probe

State = TypeVar("State")

_PAIRS_FOR_A_WORD = 4
_CPU_WORDS, _OTHER_WORDS = 2**12, 2**18


class Found(NamedTuple):
    """Some pairs, in the order of their receivers.

    Attributes:
        first: How many came before.
        rows: Each pair's sender, receiver and shift. Any rows after those hold the number of atoms.
    """

    first: Array
    rows: Array


class _TurnStart(NamedTuple):
    """Where a turn starts: its atom, its probe, the words of that probe that are done, its pair."""

    atom: Array
    probe: Array
    word: Array
    pair: Array


def pairs_in_a_turn(num_atoms: int) -> int:
    """On a CPU a turn should stay in the cache. Elsewhere each turn makes the device wait."""
    most_words = _CPU_WORDS if jax.default_backend() == "cpu" else _OTHER_WORDS
    return _PAIRS_FOR_A_WORD * min(max(4 * num_atoms, 64), most_words)


def sweep(
    grid: Grid,
    cutoff: Array,
    visit: Callable[[State, Found], State],
    state: State,
    most: int | Array,
) -> tuple[State, Array]:
    """The state after all visits, and the number of pairs. It stops once that is over `most`."""
    num_atoms = len(grid.positions)
    room = pairs_in_a_turn(num_atoms) // _PAIRS_FOR_A_WORD
    num_probes = grid.probe_ends[-1]
    probe_starts = jnp.pad(grid.probe_ends, (1, room), constant_values=(0, INT32_MAX))
    rows = jnp.arange(room + 1, dtype=np.int32)  # The extra one is where the next turn may start.

    def turn(carry: tuple[_TurnStart, State]) -> tuple[_TurnStart, State]:
        at, state = carry
        ahead = jax.lax.dynamic_slice_in_dim(probe_starts, at.atom, room + 1) - at.probe
        atom_of_probe = _owners(ahead, room + 1)
        atoms = at.atom + atom_of_probe
        starts, stops, images = probe(grid, atoms, rows - rows_at(ahead, atom_of_probe))
        starts += jnp.where(rows == 0, at.word * WORD_BITS, 0)
        is_due = rows < jnp.minimum(num_probes - at.probe, room)
        num_words = jnp.where(
            is_due, jnp.clip((stops - starts - 1) // WORD_BITS + 1, 0, room + 1), 0
        )

        word_starts = _starts(num_words)
        probes = _owners(word_starts, room + 1)
        words_before = rows - rows_at(word_starts, probes)
        places = rows_at(starts, probes) + words_before * WORD_BITS
        lanes = jnp.where(rows_at(is_due, probes), rows_at(stops, probes) - places, 0)
        atoms, images = rows_at(atoms, probes), [rows_at(image, probes) for image in images]
        words = _test(grid, cutoff, atoms, images, places, lanes)

        found, taken, count = _pairs(grid, at.pair, words, atoms, images, places)
        words_done = words_before[taken] + jnp.where(probes[taken] == 0, at.word, 0)
        words_done = jnp.where(probes[taken] == room, 0, words_done)
        after = _TurnStart(atoms[taken], at.probe + probes[taken], words_done, at.pair + count)
        return after, visit(state, found)

    def has_more(carry: tuple[_TurnStart, State]) -> Array:
        at, _ = carry
        return (at.probe < num_probes) & (at.pair <= most)

    # Under shard_map, all that a loop carries must vary between the shards from the start.
    zero = jnp.minimum(num_probes, 0)
    state = jax.tree.map(lambda array: array + zero.astype(array.dtype), state)
    end, state = jax.lax.while_loop(has_more, turn, (_TurnStart(zero, zero, zero, zero), state))
    return state, end.pair


def _test(
    grid: Grid, cutoff: Array, atoms: Array, images: list[Array], places: Array, lanes: Array
) -> jax.Array:
    """For each atom, a bit for each of the `lanes` candidates from its place on."""
    centres = rows_at(grid.positions, atoms)
    cell = rows_at(grid.cell, rows_at(grid.owners, atoms))
    squares = []
    for axis, coordinates in enumerate(grid.sorted_positions):
        candidates = jax.vmap(
            lambda at, x=coordinates: jax.lax.dynamic_slice(x, [at], [WORD_BITS])
        )(places.astype(np.uint32))
        offsets = sum(image.astype(cell.dtype) * cell[:, k, axis] for k, image in enumerate(images))
        # Moving each end half the way makes a pair's two vectors exact opposites, so both pass or
        # neither. Ends at opposite faces meet near the origin, where floats are finest.
        half = jnp.expand_dims(offsets / 2, 1)
        difference = (candidates + half) - (centres[:, axis, None] - half)
        squares.append(difference * difference)
    bits = np.uint32(1) << np.arange(WORD_BITS, dtype=np.uint32)[None]
    words = jnp.where(sum(squares) < cutoff * cutoff, bits, 0).sum(axis=1, dtype=np.uint32)

    # In XLA a shift by 32 or more gives 0.
    in_run = ~(np.uint32(2**WORD_BITS - 1) << jnp.maximum(lanes, 0).astype(np.uint32))
    if grid.own is not None:
        return words & in_run
    itself = np.uint32(1) << (rows_at(grid.ranks, atoms) - places).astype(np.uint32)
    return words & in_run & ~jnp.where(functools.reduce(operator.or_, images) == 0, itself, 0)


class _Taken(NamedTuple):
    """The pairs of as many words as fit into a turn."""

    found: Found
    num_words: Array
    num_pairs: Array


def _pairs(
    grid: Grid, first: Array, words: Array, atoms: Array, images: list[Array], places: Array
) -> _Taken:
    room = _PAIRS_FOR_A_WORD * (len(words) - 1)
    starts = _starts(jax.lax.population_count(words).astype(np.int32))
    taken = (starts <= room).sum(dtype=np.int32) - 1
    steps = rows_at(grid.steps, rows_at(grid.owners, atoms))
    offsets = rows_at(grid.wraps, atoms) + times(jnp.stack(images, axis=1), steps)
    by_word = jnp.column_stack([jnp.zeros_like(atoms), atoms, -offsets])
    rows, is_true = jnp.arange(room, dtype=np.int32), first >= 0
    of, by_word, places = kept((_owners(starts, room), by_word, places), is_true)
    word, start = kept((rows_at(words, of), rows_at(starts, of)), is_true)
    lane = kept(_set_bit(word, (rows - start).astype(np.uint32)), is_true)
    pairs = rows_at(grid.sorted_rows, rows_at(places, of) + lane) + rows_at(by_word, of)
    pairs = jnp.where((rows < starts[taken])[:, None], pairs, len(grid.positions))
    return _Taken(Found(first, pairs), taken, starts[taken])


def _set_bit(words: Array, rank: Array) -> jax.Array:
    """The position of the set bit that has `rank` set bits below it, found by halving."""
    position = jnp.zeros_like(words)
    for width in (16, 8, 4, 2, 1):
        higher = position + width
        below = jax.lax.population_count(words & ((np.uint32(1) << higher) - 1))
        position = jnp.where(below <= rank, higher, position)
    return position.astype(np.int32)


def _running_totals(counts: Array) -> jax.Array:
    """`cumsum`, exact up to 2**24. On a CPU, a matrix product is several times as fast."""
    if jax.default_backend() != "cpu":
        return jnp.cumsum(counts, dtype=np.int32)
    width = 32
    rows = resize(counts.astype(np.float32), len(counts) + -len(counts) % width).reshape(-1, width)
    within = jnp.dot(rows, np.tri(width, dtype=np.float32).T, precision="highest")
    before = jnp.cumsum(within[:, -1]) - within[:, -1]
    return (within + before[:, None]).astype(np.int32).ravel()[: len(counts)]


def _starts(counts: Array) -> jax.Array:
    return _running_totals(counts) - counts


def _owners(starts: Array, num_rows: int) -> jax.Array:
    """The last run that starts at or before each row."""
    marks = jnp.zeros(num_rows, np.int32).at[starts[1:]]
    return _running_totals(marks.add(1, mode="drop", wrap_negative_indices=False))
