"""Random draws that are a pure function of a key and a counter, in 32-bit integers alone.

So NumPy and XLA give the same ones. Saved positions resume into them, and they may never change.
A *key* is two uint32.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import INT32_MAX, Array, namespace, rows_at
from .distinct import first_copies
from .lists import repeat_while

# Up to this many draws in a row are compared with one another. Longer rows go through a table.
_FEW_DRAWS = 48


def random_bits(key: Array, counters: Array) -> Array:
    """A uint32 for each counter. The constants are those of Chris Wellons's `lowbias32`."""
    bits: Any = counters.astype(np.uint32)
    bits += key[0]
    bits ^= bits >> 16
    bits *= np.uint32(0x7FEB352D)
    bits ^= bits >> 15
    bits += key[1]
    bits *= np.uint32(0x846CA68B)
    bits ^= bits >> 16
    return bits


def split_key(key: Array, shape: tuple[int, ...]) -> Array:
    """An array of this `shape` of independent keys."""
    counters = namespace([key]).arange(2 * math.prod(shape), dtype=np.int32)
    return random_bits(key, counters).reshape(*shape, 2)


def choose(key: Array, streams: Array, totals: Array, count: int) -> Array:
    """For each stream, `count` distinct numbers below its total, as `[count, streams]`.

    Every subset is equally likely. This is Robert Floyd's algorithm: draw `j` takes any number up
    to `total - count + j`, or that largest one if the number is taken. A total must be at least
    `count`, and if it is no more, the result is 0, 1, 2 and so on.
    """
    turns = namespace([totals]).arange(count, dtype=np.int32)[:, None]
    lowest = (totals - count).astype(np.int32)
    draws = _up_to(random_bits(key, (streams * count)[None] + turns), lowest[None] + turns)
    if count > _FEW_DRAWS:
        return _without_repeats_by_table(draws, lowest)
    return _without_repeats(draws, lowest)


def choose_many(key: Array, total: Any, count: Any, most: int) -> Array:
    """A sorted list of `count` distinct numbers below `total`. Both may be traced."""
    xp = namespace([key])
    turns = xp.arange(count if xp is np else most, dtype=np.int32)
    lowest = xp.asarray(total - count, np.int32)[None]
    draws = _up_to(random_bits(key, turns), lowest + xp.minimum(turns, xp.int32(count)))
    chosen = _without_repeats_by_table(draws[:, None], lowest)[:, 0]
    return xp.sort(xp.where(turns < count, chosen, -1).astype(np.uint32)).astype(np.int32)


def _up_to(bits: Array, largest: Array) -> Array:
    return (bits % (largest.view(np.uint32) + 1)).view(np.int32)


def _without_repeats(draws: Array, lowest: Array) -> Array:
    if isinstance(draws, np.ndarray):
        for turn in range(1, len(draws)):
            is_taken = (draws[:turn] == draws[turn]).any(axis=0)
            draws[turn] += is_taken * (lowest + turn - draws[turn])
        return draws

    turns = jnp.arange(len(draws), dtype=np.int32)[:, None]

    def settle(turn: jax.Array, draws: jax.Array) -> jax.Array:
        is_taken = ((draws == draws[turn][None]) & (turns < turn)).any(axis=0)
        return draws.at[turn].set(jnp.where(is_taken, lowest + turn, draws[turn]))

    return jax.lax.fori_loop(np.int32(1), np.int32(len(draws)), settle, draws)


def _without_repeats_by_table(draws: Array, lowest: Array) -> Array:
    """The same result, for all turns at once.

    A number is taken if an earlier turn drew it, or if it is the largest of an earlier turn whose
    own draw was taken. Such chains are short, and each round follows them one link further.
    """
    xp, (count, width) = namespace([draws]), draws.shape
    turns, streams = xp.arange(count, dtype=np.int32)[:, None], xp.arange(width, dtype=np.int32)
    places = (turns * width + streams[None]).ravel()
    groups = xp.tile(streams, count) if width > 1 else None
    is_repeat = first_copies(draws.ravel(), INT32_MAX, groups) != places
    earlier = draws - lowest[None]
    links = xp.where((earlier >= 0) & (earlier < turns), earlier, turns) * width + streams[None]

    def follow(state: tuple[Array, Array]) -> tuple[Array, Array]:
        is_taken = state[0] | rows_at(state[0], links.ravel())
        return is_taken, (is_taken != state[0]).any()

    is_taken, _ = repeat_while(lambda state: state[1], follow, (is_repeat, is_repeat.any()))
    return xp.where(is_taken.reshape(count, width), lowest[None] + turns, draws)
