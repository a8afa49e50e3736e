"""Atoms sorted into bins, in compiled code, so that each need only look at the bins around it.

Bins are a cutoff wide, but a quarter of that along the first axis. There the bins of a *tile* have
consecutive slots, so the atoms of several bins are one run in the sorted order. A *probe* is an
atom's look at one such run, in one periodic image.

Space is cut into blocks of bins, and each block is hashed to a place in its system's table. So
empty space costs nothing. Blocks that share a place only add candidates, which the distance test
then refuses. No pair is found twice, because an atom's bins in one image never span more than a
block, and so have different slots within one.

A *row* is the bins that an atom looks at along the first axis. To find each pair in one direction
only, an atom skips the rows before its own, and the atoms of its own row up to itself.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, count_ids, owners_of, resize, rows_at, splits_of, starts_of
from ..._core.checks.overflow import Cause, MaybeTracedCause, main_cause, unless
from ..cells import basis_of, reach_of, times
from ..ordering import order_below
from ..soundness import most_cells_away
from ..systems import Systems
from .fusion import kept

WORD_BITS = 32  # the candidates that are tested together, into the bits of one word

_BINS_IN_A_CUTOFF = (4, 1, 1)
_BLOCK_BITS = (5, 2, 2)  # A block has 32 by 4 by 4 bins.
_ATOMS_FOR_A_BLOCK = 64  # A system with fewer has one bin.
_HASH = (0xD1B54A33, 0xABC98389, 0x8CB92BA7)  # 2**32 over powers of the root of x**4 = x + 1
_OPEN_BINS = 2**30  # An open axis is like a periodic one whose ends no atom comes near.
_MOST_PROBES, _MOST_PROBES_OF_AN_ATOM = 2**30, 2**20


class Grid(NamedTuple):
    """Atoms in bins. Rows are in the atoms' own order, unless they are called sorted.

    Attributes:
        positions: Wrapped into the cell.
        wraps: The cell vectors that wrapping took off.
        owners: Each atom's system.
        lowest: The first bin that each atom looks at, on each axis. Bins count on across images.
        highest: The last, likewise.
        own: The bin that each atom is in, if it finds its pairs in one direction, or else `None`.
        probe_ends: The running total of the atoms' probes.
        ranks: Each atom's place in the sorted order.
        sorted_rows: What the atom at each place adds to a pair that it sends, as in `Found.rows`.
        sorted_positions: One vector for each axis, with `WORD_BITS` spare entries.
        slot_starts: The place at which the atoms of each slot start.
        cell: The vectors of each system's `Basis`, which images count.
        steps: What turns those counts into counts of the system's own vectors, as the wraps are.
        bins: The bins along each axis of each system's cell.
        blocks: The first block of each system's table, and how many it has.
        cause: Why the systems cannot be searched, if so. There are then no probes.
    """

    positions: Array
    wraps: Array
    owners: Array
    lowest: Array
    highest: Array
    own: Array | None
    probe_ends: Array
    ranks: Array
    sorted_rows: Array
    sorted_positions: list[Array]
    slot_starts: Array
    cell: Array
    steps: Array
    bins: Array
    blocks: Array
    cause: MaybeTracedCause


def grid_of(systems: Systems, cutoff: Array, *, one_way: bool) -> Grid:
    positions, sizes, cell, pbc = systems
    num_atoms, dimensions = positions.shape
    atoms = jnp.arange(num_atoms, dtype=np.int32)
    owners, is_real = owners_of(sizes, num_atoms), atoms < sizes.sum(dtype=np.int32)
    cell, steps, dual, is_sound = basis_of(cell, pbc)
    is_finite = jnp.isfinite(positions).all(axis=1)
    scale, reach, bins = _binning(sizes, cell, pbc, dual, cutoff)
    own_cell, own_steps, own_pbc, own_dual, scale, reach, own_bins = (
        rows_at(array, owners) for array in (cell, steps, pbc, dual, scale, reach, bins)
    )

    positions, wraps = _wrapped(positions, own_cell, own_pbc, own_dual)
    is_near = times(jnp.abs(wraps), jnp.abs(own_steps)) <= most_cells_away(wraps.dtype) + 1
    is_near &= jnp.isfinite(positions)
    wraps = times(wraps.astype(np.int32), own_steps.astype(np.int32))
    centre = (times(positions, own_dual) + 0.5 * own_pbc.astype(positions.dtype)) * scale
    span = (reach + _rounding(jnp.abs(positions), own_dual)) * scale
    origin = jnp.where(own_pbc, np.int32(0), np.int32(_OPEN_BINS // 2))
    lowest, own, highest = (_bin_at(x) + origin for x in (centre - span, centre, centre + span))
    # XLA could compute this anew, and round it otherwise, for each use. A scatter's result is kept.
    own = jnp.zeros_like(own).at[atoms].set(jnp.clip(own, 0, own_bins - 1), unique_indices=True)

    widest = 2 ** np.array([_BLOCK_BITS[:dimensions]], np.int32)
    is_placed = is_near & (~own_pbc | (span < _last_even_bin(span.dtype) / 2))
    is_placed &= jnp.minimum(highest - lowest + 1, own_bins) <= widest
    counts = jnp.where(is_real[:, None], _probe_counts(lowest, highest, own_bins), 0)
    rough = counts.astype(np.float32).prod(axis=1)  # Unlike integers, these cannot wrap.
    causes = [
        unless((is_finite | ~is_real).all(), Cause.POSITION),
        unless((is_sound | (sizes == 0)).all(), Cause.CELL),
        unless((cutoff > 0) & jnp.isfinite(cutoff), Cause.CUTOFF),
        unless((is_placed.all(axis=1) | ~is_real).all(), Cause.REACH),
        unless((rough.sum() < _MOST_PROBES) & (rough.max() < _MOST_PROBES_OF_AN_ATOM), Cause.REACH),
    ]
    cause = main_cause(causes)
    rows = counts[:, 1:].prod(axis=1, dtype=np.int32)
    rows -= _row_of(own, lowest, highest) if one_way else 0
    probe_ends = jnp.where(cause == 0, counts[:, 0] * rows, 0).cumsum(dtype=np.int32)

    num_blocks = 1 + sizes // _ATOMS_FOR_A_BLOCK
    blocks = jnp.stack([starts_of(num_blocks), num_blocks], axis=1)
    num_slots = (len(sizes) + num_atoms // _ATOMS_FOR_A_BLOCK) * int(widest.prod())
    slots = jnp.where(is_real, _slot_of(list(own.T), rows_at(blocks, owners)), num_slots)
    order = order_below(slots, num_slots + 1)
    return Grid(
        positions=positions,
        wraps=wraps,
        owners=owners,
        lowest=lowest,
        highest=highest,
        own=own if one_way else None,
        probe_ends=probe_ends,
        ranks=jnp.zeros_like(order).at[order].set(atoms, unique_indices=True),
        sorted_rows=jnp.column_stack([order, jnp.zeros_like(order), rows_at(wraps, order)]),
        sorted_positions=[
            resize(axis, num_atoms + WORD_BITS) for axis in rows_at(positions, order).T
        ],
        slot_starts=splits_of(count_ids(slots, num_slots)),
        cell=cell,
        steps=steps.astype(np.int32),
        bins=bins,
        blocks=blocks,
        cause=cause,
    )


class _Binning(NamedTuple):
    """For each system and axis: the bins in a unit of its coordinate, the reach, and all bins."""

    scale: Array
    reach: Array
    bins: Array


def _binning(sizes: Array, cell: Array, pbc: Array, dual: Array, cutoff: Array) -> _Binning:
    reach = reach_of(dual, cutoff)
    slack = _rounding(times(reach + 2, jnp.abs(cell)) + cutoff, dual)
    scale = np.array([_BINS_IN_A_CUTOFF[: cell.shape[-1]]], cell.dtype) / (reach + 2 * slack)
    scale = jnp.where(sizes[:, None] < _ATOMS_FOR_A_BLOCK, 0, scale)
    whole = jnp.clip(jnp.floor(scale), 1, _last_even_bin(cell.dtype) / 4)
    bins = jnp.where(pbc, whole.astype(np.int32), _OPEN_BINS)
    return _Binning(jnp.where(pbc, whole, scale), reach + slack, bins)


def _rounding(magnitudes: Array, dual: Array) -> Array:
    """A bound on the error in the coordinates of a point whose components are this large."""
    return 8 * float(np.finfo(dual.dtype).eps) * times(magnitudes, jnp.abs(dual))


def _wrapped(positions: Array, cell: Array, pbc: Array, dual: Array) -> tuple[Array, Array]:
    """The positions within their cells, and the vectors that were taken off.

    The cell is centred on the origin, so that an atom never goes where floats are coarser.
    """
    wraps = jnp.zeros_like(positions)
    for _ in range(2):  # For a distant atom, rounding can make the first pass miss the cell.
        away = jnp.where(pbc, jnp.round(times(positions, dual)), 0)
        positions, wraps = positions - times(away, cell), wraps + away
    return positions, wraps


def _last_even_bin(dtype: np.dtype) -> int:
    return 2**17 if dtype.itemsize < 8 else 2**20


def _bin_at(coordinate: Array) -> jax.Array:
    """Far from the origin, bins widen as the gaps between floats do.

    There a bin is counted by the float's exponent and the first bits of its fraction, so that each
    doubling has `last` bins. `jnp.frexp` would give both, but fails under `shard_map` in JAX 0.12.
    """
    dtype, last = coordinate.dtype, _last_even_bin(coordinate.dtype)
    integer = np.dtype(f"i{dtype.itemsize}")
    bits = jnp.minimum(jnp.abs(coordinate) / last, 2.0**100).view(integer)
    unused_bits = np.finfo(dtype).nmant - (last.bit_length() - 1)
    far = last + ((bits - np.ones((), dtype).view(integer)) >> unused_bits).astype(np.int32)
    far = jnp.where(coordinate < 0, -far - 1, far)
    return jnp.where(jnp.abs(coordinate) < last, jnp.floor(coordinate).astype(np.int32), far)


def _slot_of(bins: list[Array], blocks: Array) -> jax.Array:
    """The slots of some bins within the cell, given their systems' `blocks`."""
    hashes, within, size = jnp.uint32(0), jnp.int32(0), 1
    for along, bits, factor in zip(bins, _BLOCK_BITS, _HASH, strict=False):
        hashes += (along >> bits).astype(np.uint32) * np.uint32(factor)
        within += (along & (2**bits - 1)) * size
        size *= 2**bits
    first, count = blocks[:, 0], blocks[:, 1]
    share = (hashes >> 9).astype(np.float32) * (count.astype(np.float32) / 2**23)
    return (first + share.astype(np.int32)) * size + within


def _divmod(number: Array, divisor: Array) -> tuple[Array, Array]:
    """Exact for numbers within `_MOST_PROBES_OF_AN_ATOM` of 0, and for the bins of an open axis.

    A CPU divides many floats at once, and integers only one by one.
    """
    quotient = jnp.floor((number.astype(np.float32) + 0.5) / divisor.astype(np.float32))
    return quotient.astype(np.int32), number - quotient.astype(np.int32) * divisor


def _probe_counts(lowest: Array, highest: Array, bins: Array) -> jax.Array:
    """The tiles that each atom looks at along the first axis, and the bins along the others."""
    tiles = _tile_at(highest[:, 0], bins[:, 0]) - _tile_at(lowest[:, 0], bins[:, 0])
    return jnp.concatenate([tiles[:, None], (highest - lowest)[:, 1:]], axis=1) + 1


def _tile_at(along: Array, bins: Array) -> Array:
    """Tiles count on across images, and the last of each image may be short."""
    image, along = _divmod(along, bins)
    return image * _tiles_in(bins) + (along >> _BLOCK_BITS[0])


def _tiles_in(bins: Array) -> Array:
    return ((bins - 1) >> _BLOCK_BITS[0]) + 1


def _row_of(own: Array, lowest: Array, highest: Array) -> Array:
    """How many of the rows that each atom could look at come before its own."""
    before, width = own - lowest, highest[:, 1] - lowest[:, 1] + 1
    return before[:, 1] + (before[:, 2] * width if own.shape[1] == 3 else 0)


class Probes(NamedTuple):
    """Where each probe's run starts and stops in the sorted order, and its image on each axis."""

    starts: Array
    stops: Array
    images: list[Array]


def probe(grid: Grid, atoms: Array, numbers: Array) -> Probes:
    """The probes with these numbers among those of these atoms."""
    owners = rows_at(grid.owners, atoms)
    lowest, highest = rows_at(grid.lowest, atoms), rows_at(grid.highest, atoms)
    bins = rows_at(grid.bins, owners)
    own = None if grid.own is None else rows_at(grid.own, atoms)
    low, high = lowest[:, 0], highest[:, 0]
    first_tile = _tile_at(low, bins[:, 0])
    row, tile = _divmod(numbers, _tile_at(high, bins[:, 0]) - first_tile + 1)
    tile, is_first_row = tile + first_tile, row == 0
    row += 0 if own is None else _row_of(own, lowest, highest)

    images, inside = [], []
    for axis in range(1, bins.shape[1]):
        row, step = _divmod(row, highest[:, axis] - lowest[:, axis] + 1)
        image, along = _divmod(lowest[:, axis] + step, bins[:, axis])
        images.append(image)
        inside.append(along)

    bins = bins[:, 0]
    image, within = _divmod(tile, _tiles_in(bins))
    first = jnp.maximum(low - image * bins, within << _BLOCK_BITS[0])
    stop = jnp.minimum(jnp.minimum(high - image * bins + 1, bins), (within + 1) << _BLOCK_BITS[0])
    slots = _slot_of([first, *inside], rows_at(grid.blocks, owners))
    is_true = jnp.asarray(grid.cause == 0)  # Otherwise there would be no probes.
    bounds, images = kept(((slots, slots + stop - first), [image, *images]), is_true)
    starts, stops = (rows_at(grid.slot_starts, slot) for slot in bounds)
    if own is not None:
        past = tile - (own[:, 0] >> _BLOCK_BITS[0])
        onward = jnp.where(past == 0, rows_at(grid.ranks, atoms) + 1, stops)
        starts = jnp.where(is_first_row & (past <= 0), onward, starts)
    return Probes(starts, stops, images)
