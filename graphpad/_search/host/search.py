"""The searches on the host: vesin for crystals, slabs and liquids, and a k-d tree for the rest.

The work of vesin grows with the volume, and that of a tree does not. A sheared cell is first
exchanged for short vectors that span the same lattice, and the shifts are turned back at the end.
"""

import functools
import importlib.util
import itertools

import numpy as np

from ..._core.arrays import owners_of, splits_of, starts_of
from ..._core.extras import require
from ..._core.tables.table import check_length
from ..._core.threads import in_two_threads
from ..cells import Basis, reach_of, times
from ..soundness import checked_basis
from ..systems import Pairs, Systems
from .limits import CheckCount, check_images, check_pairs
from .tree import nearest_pairs, pairs_within

_EMPTIEST = 16  # bins for each atom. Vesin's work grows with its bins, and it limits their number.
_ATOMS_FOR_THREADS = 64  # With fewer in a system, a call of vesin mostly holds the GIL.
_SHIFT_ROW = np.dtype("V12")


def search_on_host(
    systems: Systems,
    cutoff: float,
    first: int,
    *,
    check_count: CheckCount | None = None,
    needs_vesin: bool = True,
) -> Pairs:
    """Every pair within `cutoff`.

    A system's pairs and their order depend on that system alone. Messages number the systems from
    `first`. Unless the search `needs_vesin`, it does without if that is not installed.
    """
    basis = checked_basis(systems, first)
    check_images(systems, basis, cutoff, first)
    check_pairs(systems, basis, cutoff, first, check_count)
    return _within(systems, basis, cutoff, needs_vesin)


def nearest_on_host(systems: Systems, cutoff: float, first: int, k: int) -> Pairs:
    """Of the pairs within `cutoff`, which may be infinite, each atom's `k` nearest."""
    return nearest_pairs(systems, checked_basis(systems, first), cutoff, k)


def _in_given_cells(pairs: Pairs, basis: Basis) -> Pairs:
    """The same pairs, with shifts that count the vectors of the cells that the user gave."""
    steps = np.asarray(basis.steps)
    is_changed = (steps != np.eye(steps.shape[1])).any(axis=(1, 2)) & (pairs.sizes > 0)
    starts, shift = starts_of(pairs.sizes), np.asarray(pairs.shift)
    for graph in np.flatnonzero(is_changed).tolist():
        own = shift[starts[graph] :][: pairs.sizes[graph]]
        rows = np.flatnonzero(functools.reduce(np.bitwise_or, own.T))
        own[rows] = own[rows] @ steps[graph]
    return pairs


def _within(systems: Systems, basis: Basis, cutoff: float, needs_vesin: bool) -> Pairs:
    positions, sizes, cell, pbc = map(np.asarray, systems)
    dual = np.asarray(basis.dual)
    is_dense = pbc.any(axis=1) & (sizes > 0)
    if positions.shape[1] != 3 or not is_dense.any():
        return pairs_within(systems, basis, cutoff)
    if importlib.util.find_spec("vesin") is None:
        is_dense &= pbc.all(axis=1) & needs_vesin
    with np.errstate(all="ignore"):  # The cells of empty systems may hold anything.
        widths = np.where(pbc, 1, _extents(positions, sizes, dual, pbc) + 1.01 * cutoff)
        bins = np.maximum(widths / reach_of(dual, cutoff), 1).prod(axis=1)
        # Across so wide a cell, no pair meets along an open axis.
        closed = np.where(pbc[..., None], basis.cell, widths[..., None] * dual.mT)
    is_dense &= bins <= _EMPTIEST * sizes
    if not is_dense.any():
        return pairs_within(systems, basis, cutoff)
    dense = _with_vesin(positions, sizes, closed, np.flatnonzero(is_dense), cutoff)
    dense = _in_given_cells(dense, basis)
    rest = np.flatnonzero(~is_dense[owners_of(sizes, 0)]).astype(np.int32)
    if not len(rest):
        return dense
    others = Systems(positions[rest], np.where(is_dense, 0, sizes), cell, pbc)
    counts, senders, receivers, shift = pairs_within(others, basis, cutoff)
    order = np.concatenate([owners_of(dense.sizes, 0), owners_of(counts, 0)]).argsort(stable=True)
    columns = zip(dense[1:], (rest[senders], rest[receivers], shift), strict=True)
    return Pairs(dense.sizes + counts, *(np.concatenate(pair)[order] for pair in columns))


def _extents(
    positions: np.ndarray, sizes: np.ndarray, dual: np.ndarray, pbc: np.ndarray
) -> np.ndarray:
    """How far the atoms of each system spread along its open axes."""
    extents = np.zeros(pbc.shape)
    if not pbc[sizes > 0].all():
        owners, starts = owners_of(sizes, 0), starts_of(sizes)[sizes > 0]
        along = times(positions[: len(owners)], dual[owners])
        extents[sizes > 0] = np.maximum.reduceat(along, starts) - np.minimum.reduceat(along, starts)
    return extents


def _with_vesin(
    positions: np.ndarray, sizes: np.ndarray, cell: np.ndarray, chosen: np.ndarray, cutoff: float
) -> Pairs:
    """Vesin finds each pair in one direction, and its reverse is put after it."""
    vesin, starts = require("vesin", "atoms"), starts_of(sizes)
    bounds, periodic = splits_of(sizes).tolist(), np.ones(3, bool)

    def halves(graphs: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        search, found = vesin.NeighborList(cutoff=cutoff, full_list=False, n_threads=1), []
        for graph in graphs.tolist():
            own = positions[bounds[graph] : bounds[graph + 1]]
            ends, shift = search.compute(own, cell[graph], periodic, "PS", copy=False)
            found.append((ends.astype(np.int32), shift.copy()))
        return found

    pieces = min(len(chosen), 8) if sizes[chosen].mean() >= _ATOMS_FOR_THREADS else 1
    jobs = [functools.partial(halves, graphs) for graphs in np.array_split(chosen, pieces)]
    ends, shifts = zip(*itertools.chain(*in_two_threads(jobs)), strict=True)
    counts = np.zeros(len(sizes), np.int64)
    counts[chosen] = [2 * len(shift) for shift in shifts]
    check_length({"edges": int(counts.sum())})

    senders = np.concatenate(ends).ravel()
    senders += starts.repeat(counts)
    receivers = np.empty_like(senders)
    receivers[::2], receivers[1::2] = senders[1::2], senders[::2]
    there = np.concatenate(shifts)
    rows = [x.view(_SHIFT_ROW) for x in (there, -there)]  # NumPy moves whole rows much faster.
    shift = np.hstack(rows).view(np.int32).reshape(-1, 3)
    return Pairs(counts.astype(np.int32), senders, receivers, shift)
