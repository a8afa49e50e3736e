"""Adding up long groups of rows in pieces, so that no sum has many terms.

The rows of a long group go to *pieces*, which are summed as groups of their own. The pieces then go
to their groups, or to further pieces if they could be many. A *level* says where each row or piece
goes: to a group, or to a piece. The pieces are numbered on from the groups, those of the last level
first.
"""

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, owners_of, resize, rows_at, starts_of

_PIECE = 32  # rows, or up to twice as many
_GOLDEN = np.uint32(0x9E3779B9)  # Multiples of this fraction of 2**32 are spread evenly.


def sum_in_pieces(values: Array, levels: list[Array], length: int) -> jax.Array:
    first, *later = levels
    stop = length + sum(map(len, later))
    sums = jax.ops.segment_sum(values, first, stop)
    for level in later:
        # With the pieces in an array of their own, XLA can add them to the others in place.
        pieces = jax.lax.optimization_barrier(sums[stop - len(level) : stop])
        sums, stop = sums.at[level].add(pieces), stop - len(level)
    return sums[:length]


def copy_through_pieces(values: Array, levels: list[Array]) -> Array:
    """Each row gets the value of its group, by a way whose transpose is `sum_in_pieces`."""
    first, *later = levels
    start, stop = len(values), len(values) + sum(map(len, later))
    other_axes = [(0, 0)] * (values.ndim - 1)
    values = jnp.pad(values, [(0, stop - start), *other_axes])
    for level in reversed(later):
        pieces = jax.lax.optimization_barrier(rows_at(values, level))
        values += jnp.pad(pieces, [(start, stop - start - len(level)), *other_axes])
        start += len(level)
    return rows_at(values, first)


def levels_of(ids: Array, sizes: Array | None, length: int) -> list[Array]:
    """The levels for rows in the groups `ids`. Without their `sizes`, the groups must be runs."""
    if len(ids) <= 2 * _PIECE:
        return [ids]
    if sizes is None:
        pieces, owners = _stretches(ids)
    else:
        pieces, owners, sizes = _dealt(ids, sizes)
    later = levels_of(owners, sizes, length)
    first = length + sum(map(len, later[1:]))
    return [jnp.where(pieces < 0, ids, first + pieces), *later]


def _stretches(ids: Array) -> tuple[Array, Array]:
    """Each row's piece or -1, and each piece's group. A piece is a stretch of one group's run."""
    stretches = ids[: len(ids) // _PIECE * _PIECE].reshape(-1, _PIECE)
    numbers = jnp.arange(len(stretches), dtype=np.int32)
    pieces = jnp.where(stretches[:, 0] == stretches[:, -1], numbers, -1)
    return resize(pieces.repeat(_PIECE), len(ids), -1), stretches[:, 0]


def _dealt(ids: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """The same for rows in any order, and each group's number of pieces. Unused ones come last."""
    counts = jnp.where(sizes >= 2 * _PIECE, sizes // _PIECE, 0)
    pieces = deal(jnp.arange(len(ids)), rows_at(starts_of(counts), ids), rows_at(counts, ids))
    return pieces, owners_of(counts, len(ids) // _PIECE), counts


def deal(rows: Array, firsts: Array, choices: Array) -> Array:
    """For each row number, one of `choices` pieces from `firsts` on, or -1 if there is none."""
    # Hashing deals a group's rows evenly wherever they lie, so they need not be sorted.
    share = ((rows.astype(np.uint32) * _GOLDEN) >> 8).astype(np.float32) / 2**24
    piece = jnp.minimum((share * choices.astype(np.float32)).astype(np.int32), choices - 1)
    return jnp.where(choices > 0, firsts + piece, -1)
