"""Finding the repeats in a list, at a cost that follows its length and not the range of its values.

Every item writes its place into a slot of a table, where the first place wins. An item is done if
the winner of its slot is a copy of it. The few others try again, in other slots.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, rows_at
from .lists import numbers_like

_SLOTS_AN_ITEM = 4
_LARGEST_DIRECT = 1 << 22  # Beyond this many slots, hashing into the cache is quicker.
_MULTIPLIER, _GROUP_MULTIPLIER = np.uint32(0x9E3779B1), np.uint32(0x85EBCA77)


def first_copies(values: Array, bound: int, groups: Array | None = None) -> Array:
    """For each item, the place of the first item that equals it. A hole gets its own place.

    Args:
        values: A list of numbers below `bound`.
        bound: If it is small, each value gets a slot of its own.
        groups: If they are given, only items of one group can be equal.
    """
    bits = min(max(_SLOTS_AN_ITEM * len(values) - 1, 1).bit_length(), 30)
    if isinstance(values, np.ndarray):
        if groups is None and bound <= min(32 << bits, _LARGEST_DIRECT):
            return _winners(values, bound)
        return _by_hashing(values, groups, bits, 0)
    is_direct = groups is None and bound <= 2 << bits  # Here every slot has to be cleared.
    return _on_device(values, groups, bits, bound if is_direct else None)


def _slots(values: Array, groups: Array | None, bits: int, attempt: Array) -> Array:
    """Items that share a slot in one attempt are unlikely to share one in the next."""
    mixed: Any = values.astype(np.uint32) * _MULTIPLIER
    if groups is not None:
        mixed ^= mixed >> 15
        mixed += groups.astype(np.uint32) * _GROUP_MULTIPLIER
    mixed *= 2 * attempt * _GROUP_MULTIPLIER + 1
    return (mixed >> (32 - bits)).astype(np.int32)


def _winners(slots: np.ndarray, length: int) -> np.ndarray:
    """Only the slots that are written are read, so the table needs no clearing."""
    table = np.empty(length, np.int32)
    backwards = slots[::-1].astype(np.intp)  # Of several writes to a slot, NumPy keeps the last.
    table[backwards] = np.arange(len(slots) - 1, -1, -1, dtype=np.int32)
    return table.take(slots, mode="clip")


def _by_hashing(values: np.ndarray, groups: Array | None, bits: int, attempt: int) -> np.ndarray:
    slots = _slots(values, groups, bits, np.array([attempt], np.uint32))
    first = _winners(np.asarray(slots), 1 << bits)
    differs = values.take(first) != values
    if groups is not None:
        differs |= groups.take(first) != groups
    rest = differs.nonzero()[0]
    if len(rest):
        groups = None if groups is None else groups.take(rest)
        first[rest] = rest.take(_by_hashing(values.take(rest), groups, bits, attempt + 1))
    return first


def _on_device(values: jax.Array, groups: Array | None, bits: int, bound: int | None) -> Array:
    places = numbers_like(values)

    def winners(slots: Array, is_open: Array, length: int) -> Array:
        table = jnp.full(length, len(values), np.int32)
        return rows_at(table.at[jnp.where(is_open, slots, length)].min(places, mode="drop"), slots)

    if bound is not None:
        return jnp.where(values >= 0, winners(values, values >= 0, bound), places)

    def try_again(state: tuple[Array, Array]) -> tuple[Array, Array]:
        first, attempt = state
        found = winners(_slots(values, groups, bits, attempt), first < 0, 1 << bits)
        is_copy = rows_at(values, found) == values
        if groups is not None:
            is_copy &= rows_at(groups, found) == groups
        return jnp.where((first < 0) & is_copy, found, first), attempt + 1

    start: tuple[Array, Array] = jnp.where(values >= 0, -1, places), jnp.zeros(1, np.uint32)
    return jax.lax.while_loop(lambda state: (state[0] < 0).any(), try_again, start)[0]
