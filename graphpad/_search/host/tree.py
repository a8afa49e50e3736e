"""Searches on the host with SciPy's k-d tree, which cares nothing for how much space is empty.

One tree holds all systems, with the periodic images that lie near their cells. An extra coordinate
keeps the systems apart.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array, count_ids, is_first_of_run, owners_of, rows_of_runs, starts_of
from ..cells import Basis, periodic_part, reach_of, times
from ..ordering import order_by
from ..systems import Pairs, Systems

_SLACK = 1e-9  # The tree only proposes pairs, so it looks a little too far.


class _Images(NamedTuple):
    """A k-d `tree` of periodic images, and for each of its points, the atom and the image."""

    tree: Any
    atoms: np.ndarray
    images: np.ndarray


class _Candidates(NamedTuple):
    """Pairs that a tree has proposed. `images` are those of the wrapped senders."""

    senders: np.ndarray
    receivers: np.ndarray
    images: np.ndarray


class _Atoms:
    """The real atoms of some host systems, wrapped into their cells."""

    def __init__(self, systems: Systems, basis: Basis) -> None:
        positions, self.sizes, cell, self.pbc = map(np.asarray, systems)
        self.positions, self.owners = positions[: self.sizes.sum()], owners_of(self.sizes, 0)
        self.given_cell = periodic_part(cell, self.pbc)
        self.cell, self.steps, self.dual, _ = map(np.asarray, basis)
        coordinates = times(self.positions, self.dual[self.owners])
        self.wraps = np.floor(np.where(self.pbc[self.owners], coordinates, 0)).astype(np.int32)
        self.coordinates = coordinates - self.wraps
        self.wrapped = self.positions - self.across(self.wraps, self.cell, self.owners)
        # Wrapping a distant atom rounds it.
        self.rounding = 1e-14 * abs(self.positions - self.wrapped).max(initial=0)
        self.sending = np.arange(len(self.owners))  # the atoms that an edge may start at

    def across(self, shift: Array, cell: Array, owners: Array) -> Array | int:
        return times(shift, cell[owners]) if self.pbc.any() else 0

    def keep_first_in_each_place(self, count: int) -> None:
        """Of the atoms of a system that have one position, let only the first `count` send."""
        order = np.lexsort([*self.positions.T, self.owners])
        is_first = is_first_of_run(np.asarray(self.owners[order]))
        is_first[1:] |= np.diff(self.positions[order], axis=0).any(axis=1)
        places = np.arange(len(order))
        self.sending = np.sort(order[places - np.maximum.accumulate(places * is_first) < count])

    def points_and_images(self, margins: np.ndarray) -> tuple[np.ndarray, _Images]:
        """The atoms' points, and the images within each system's margin of its cell."""
        from scipy.spatial import KDTree

        reach = reach_of(self.dual, self.beyond(margins)[:, None]) + _SLACK
        atoms, images = self.sending, np.zeros_like(self.wraps[self.sending])
        for axis in np.flatnonzero(self.pbc.any(axis=0)):
            owners, along = self.owners[atoms], self.coordinates[atoms, axis]
            is_periodic, margin = self.pbc[owners, axis], reach[owners, axis]
            low = np.where(is_periodic, np.ceil(-margin - along), 0).astype(np.int64)
            high = np.where(is_periodic, np.floor(1 + margin - along), 0).astype(np.int64)
            atoms, images = atoms.repeat(high - low + 1), images.repeat(high - low + 1, axis=0)
            images[:, axis] = rows_of_runs(low, high - low + 1)
        points = self.wrapped[atoms] + self.across(images, self.cell, self.owners[atoms])
        gap = 4 * (abs(points).max(initial=0) * points.shape[1] ** 0.5 + margins.max(initial=0)) + 1
        own = np.column_stack([self.wrapped, gap * self.owners])
        tree = KDTree(np.column_stack([points, gap * self.owners[atoms]]), balanced_tree=False)
        return own, _Images(tree, atoms, images)

    def beyond(self, distance: Any) -> Any:
        return distance * (1 + _SLACK) + self.rounding

    def closer_than(self, cutoff: float, candidates: _Candidates) -> tuple[Pairs, np.ndarray]:
        """The true edges among these, sorted by receiver, sender and shift, and their squares."""
        senders, receivers, images = candidates
        owners = self.owners[receivers]
        shift = self.wraps[senders] - self.wraps[receivers] - images
        if (self.steps != np.eye(self.steps.shape[1])).any():
            shift = times(shift, self.steps[owners]).astype(np.int32)
        vectors = self.positions[receivers] - self.positions[senders]
        vectors += self.across(shift, self.given_cell, owners)
        squares = (vectors * vectors).sum(axis=1)
        is_edge = (squares < cutoff * cutoff) & (owners == self.owners[senders])
        rows = np.flatnonzero(is_edge & ((senders != receivers) | shift.any(axis=1)))
        rows = rows[order_by([receivers[rows], senders[rows], *shift[rows].T])]
        return self.pairs(senders[rows], receivers[rows], shift[rows]), squares[rows]

    def pairs(self, senders: Array, receivers: Array, shift: Array) -> Pairs:
        sizes = count_ids(self.owners[receivers], len(self.sizes))
        return Pairs(sizes, senders.astype(np.int32), receivers.astype(np.int32), shift)


def pairs_within(systems: Systems, basis: Basis, cutoff: float) -> Pairs:
    from scipy.spatial import KDTree

    atoms = _Atoms(systems, basis)
    points, (tree, sources, images) = atoms.points_and_images(np.full(len(atoms.sizes), cutoff))
    near = KDTree(points, balanced_tree=False).sparse_distance_matrix(
        tree, atoms.beyond(cutoff), output_type="ndarray"
    )
    candidates = _Candidates(sources[near["j"]], near["i"], images[near["j"]])
    pairs, _ = atoms.closer_than(cutoff, candidates)
    return pairs


def nearest_pairs(systems: Systems, basis: Basis, cutoff: float, k: int) -> Pairs:
    """Each receiver's `k` shortest pairs, by length, then sender, then shift."""
    atoms = _Atoms(systems, basis)
    atoms.keep_first_in_each_place(k + 1)
    pairs, squares = atoms.closer_than(cutoff, _nearest_candidates(atoms, cutoff, k))
    _, senders, receivers, shift = pairs
    order = np.lexsort([squares, receivers])
    firsts = starts_of(count_ids(receivers, len(atoms.owners)))
    rows = order[np.arange(len(order)) - firsts[receivers] < k]
    return atoms.pairs(senders[rows], receivers[rows], shift[rows])


def _nearest_candidates(atoms: _Atoms, cutoff: float, k: int) -> _Candidates:
    """Pairs that include each atom's `k` nearest, and all that tie."""
    lengths = np.linalg.norm(atoms.cell, axis=2)
    # Beyond this margin, any image has k images of the same atom that are nearer.
    widest = np.minimum((k / 2 + 1) * lengths.sum(axis=1), cutoff)
    shortest = np.where(atoms.pbc, lengths, np.inf).min(axis=1, initial=np.inf)
    margins = np.minimum(shortest * np.cbrt(k / np.maximum(atoms.sizes, 1)) / 2, widest)
    while True:
        points, (tree, sources, images) = atoms.points_and_images(margins)
        # An atom is its own nearest. One in an open system may have fewer than k others.
        is_open = ~atoms.pbc.any(axis=1)
        wanted = np.where(is_open, np.minimum(atoms.sizes, k + 1), k + 1)[atoms.owners]
        count = int(wanted.max(initial=0)) + 1
        distances, found = _query(tree, points, count, atoms.beyond(cutoff))
        radii = np.minimum(distances[np.arange(len(points)), wanted - 1], cutoff)
        needed = np.zeros(len(margins))
        np.maximum.at(needed, atoms.owners, radii)
        needed = np.minimum(needed, widest)
        if (needed <= margins).all():
            break
        margins = np.clip(needed, margins, 2 * margins)

    finished, rows = [], np.arange(len(points))
    while True:
        is_near = (distances <= atoms.beyond(radii[rows, None])) & (found < tree.n)
        is_done = ~is_near[:, -1]
        at, place = np.nonzero(is_near & is_done[:, None])
        finished.append((rows[at], found[at, place]))
        if is_done.all():
            break
        rows, count = rows[~is_done], 2 * count  # These may have more that tie.
        distances, found = _query(tree, points[rows], count, atoms.beyond(cutoff))
    receivers, found = map(np.concatenate, zip(*finished, strict=True))
    return _Candidates(sources[found], receivers, images[found])


def _query(tree: Any, points: np.ndarray, count: int, within: float) -> Any:
    return tree.query(points, np.arange(1, count + 1), distance_upper_bound=within)
