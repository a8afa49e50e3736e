"""Sums over groups of rows, and copies from groups to rows. Each is the other's gradient.

XLA adds a group's rows one after another, so that a million float32 values of 0.1 come to 100,958.
A long group is therefore dealt into *pieces* of a few rows. A *block* of pieces is added up by a
dense sum, and then the blocks of each group are added, in the same way if they are many. The
running program takes this slower way only if it has a long group.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, count_ids, gather, is_narrow_float, owners_of, starts_of

_SHORT = 128  # This many rows in a row lose about one part in a million.
_PIECES = 32  # in a block, and also the rows in a piece
_GOLDEN = np.uint32(0x9E3779B9)  # Multiples of this fraction of 2**32 are spread evenly.


class Groups(NamedTuple):
    """Rows that belong to groups. Padding rows only ever belong to padding groups.

    Attributes:
        ids: Each row's group.
        real: Whether each row is real.
        length: The number of groups.
        known_sizes: The real rows of each group, if they need not be counted.
    """

    ids: Array
    real: Array
    length: int
    known_sizes: Array | None = None

    def sizes(self) -> Array:
        if self.known_sizes is not None:
            return self.known_sizes
        if isinstance(self.ids, np.ndarray) and isinstance(self.real, np.ndarray):
            return count_ids(self.ids[self.real], self.length)
        return count_ids(jnp.where(self.real, self.ids, self.length), self.length)


def sum_groups(values: Array, groups: Groups) -> jax.Array:
    """The sum of each group, on a device. Padding rows must hold zeros."""
    if len(values) <= _SHORT or not jnp.issubdtype(values.dtype, np.inexact):
        return jax.ops.segment_sum(values, groups.ids, groups.length)
    return _compiled_sum(values, groups.ids, groups.sizes())


def copy_to_rows(values: Array, groups: Groups) -> Array:
    """The value of each row's group. Its gradient is added up as `sum_groups` would, in float32."""
    is_differentiable = isinstance(values, jax.Array) and jnp.issubdtype(values.dtype, np.inexact)
    if not is_differentiable or len(groups.ids) <= _SHORT or not groups.length:
        return gather(values, groups.ids)
    return _copy(values, groups.ids, groups.real, groups.known_sizes)


@jax.jit
def _compiled_sum(values: Array, ids: Array, sizes: Array) -> jax.Array:
    plain = functools.partial(jax.ops.segment_sum, num_segments=len(sizes))
    return _by_length(plain, _sum_in_pieces, values, ids, sizes)


@jax.custom_jvp
def _copy(values: Array, ids: Array, real: Array, sizes: Array | None) -> Array:
    return gather(values, ids)


@_copy.defjvp
def _copy_tangents(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    """JAX transposes this into the gradient, and so a copy by way of pieces becomes their sum."""
    values, ids, real, sizes = primals
    wide = tangents[0].astype(np.float32) if is_narrow_float(values.dtype) else tangents[0]
    copied = _compiled_copy(wide, ids, Groups(ids, real, len(values), sizes).sizes())
    return _copy(*primals), copied.astype(values.dtype)


@jax.jit
def _compiled_copy(values: Array, ids: Array, sizes: Array) -> jax.Array:
    return _by_length(gather, _copy_through_pieces, values, ids, sizes)


def _by_length(
    plain: Callable[..., Array],
    in_pieces: Callable[..., Array],
    values: Array,
    ids: Array,
    sizes: Array,
) -> jax.Array:
    is_long = anywhere(sizes.max(initial=0) > _SHORT)
    # Under shard_map the devices may choose differently, so no branch may have to add up over them,
    # as the gradient of a shared value would. This makes the values each device's own beforehand.
    values = jnp.where(is_long, values, values)
    return jax.lax.cond(
        is_long, lambda x: in_pieces(x, ids, sizes), lambda x: plain(x, ids), values
    )


@jax.custom_batching.custom_vmap
def anywhere(flag: Array) -> Array:
    """One flag for all that `vmap` maps over. With a flag for each, both branches would run."""
    return flag


@anywhere.def_vmap
def _anywhere_in_batch(size: int, is_mapped: list[bool], flags: Array) -> tuple[Array, bool]:
    return anywhere(flags.any()), False


class _Blocks(NamedTuple):
    """The blocks of the long groups.

    Attributes:
        slots: For each row, its group if that is short. Otherwise its piece, after all groups.
        owners: Each block's group. The unused blocks come last, and stay zero.
        counts: The blocks of each group.
        are_many: Whether one group could have enough of them to be long again.
    """

    slots: Array
    owners: Array
    counts: Array
    are_many: bool


def _blocks_of(ids: Array, sizes: Array) -> _Blocks:
    rows, length, rows_in_a_block = len(ids), len(sizes), _PIECES * _PIECES
    counts = jnp.where(sizes > _SHORT, (sizes - 1) // rows_in_a_block + 1, 0)
    most = min(rows // _SHORT, length) + rows // rows_in_a_block
    pieces = gather(counts, ids) * _PIECES
    # Hashing deals a group's rows evenly wherever they lie, so they need not be sorted.
    share = ((jnp.arange(rows, dtype=np.uint32) * _GOLDEN) >> 8).astype(np.float32) / 2**24
    piece = jnp.minimum((share * pieces.astype(np.float32)).astype(np.int32), pieces - 1)
    slots = jnp.where(pieces > 0, length + gather(starts_of(counts), ids) * _PIECES + piece, ids)
    return _Blocks(slots, owners_of(counts, most), counts, rows > _SHORT * rows_in_a_block)


def _sum_in_pieces(values: Array, ids: Array, sizes: Array) -> Array:
    (slots, owners, counts, are_many), length = _blocks_of(ids, sizes), len(sizes)
    sums = jax.ops.segment_sum(values, slots, length + len(owners) * _PIECES)
    blocks = sums[length:].reshape(len(owners), _PIECES, *values.shape[1:]).sum(axis=1)
    if are_many:
        return sums[:length] + _sum_in_pieces(blocks, owners, counts)
    return sums[:length].at[owners].add(blocks)


def _copy_through_pieces(values: Array, ids: Array, sizes: Array) -> Array:
    slots, owners, counts, are_many = _blocks_of(ids, sizes)
    blocks = _copy_through_pieces(values, owners, counts) if are_many else gather(values, owners)
    return gather(jnp.concatenate([values, jnp.repeat(blocks, _PIECES, axis=0)]), slots)
