"""Searches on the host with SciPy's k-d tree, which cares nothing for how much space is empty.

One tree holds all systems, with the periodic images that lie near their cells. An extra coordinate
keeps the systems apart.
"""

from typing import Any

import numpy as np

from .._core.arrays import count_ids, owners_of, rows_of_runs, starts_of
from .cells import periodic_part, reach_of, times
from .ordering import order_by
from .systems import Pairs, Systems

_SLACK = 1e-9  # The tree only proposes pairs, so it looks a little too far.


class _Atoms:
    """The real atoms of some host systems, wrapped into their cells."""

    def __init__(self, systems: Systems, dual: np.ndarray) -> None:
        positions, self.sizes, cell, self.pbc = map(np.asarray, systems)
        self.positions, self.dual = positions[: self.sizes.sum()], dual
        self.owners, self.cell = owners_of(self.sizes, 0), periodic_part(cell, self.pbc)
        coordinates = times(self.positions, dual[self.owners])
        self.wraps = np.floor(np.where(self.pbc[self.owners], coordinates, 0)).astype(np.int32)
        self.coordinates = coordinates - self.wraps
        self.wrapped = self.positions - times(self.wraps, self.cell[self.owners])
        # Wrapping a distant atom rounds it.
        self.rounding = 1e-14 * abs(self.positions - self.wrapped).max(initial=0)

    def trees(self, margins: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray, np.ndarray]:
        """The atoms' points, and a tree of the images within each system's margin of its cell.

        The last two results are the atom behind each of the tree's points, and its image.
        """
        from scipy.spatial import KDTree

        reach = reach_of(self.dual, self.beyond(margins)[:, None]) + _SLACK
        atoms, images = np.arange(len(self.owners)), np.zeros_like(self.wraps)
        for axis in np.flatnonzero(self.pbc.any(axis=0)):
            owners, along = self.owners[atoms], self.coordinates[atoms, axis]
            is_periodic, margin = self.pbc[owners, axis], reach[owners, axis]
            low = np.where(is_periodic, np.ceil(-margin - along), 0).astype(np.int64)
            high = np.where(is_periodic, np.floor(1 + margin - along), 0).astype(np.int64)
            atoms, images = atoms.repeat(high - low + 1), images.repeat(high - low + 1, axis=0)
            images[:, axis] = rows_of_runs(low, high - low + 1)
        points = self.wrapped[atoms] + times(images, self.cell[self.owners[atoms]])
        gap = 4 * (abs(points).max(initial=0) + margins.max(initial=0)) + 1
        own = np.column_stack([self.wrapped, gap * self.owners])
        tree = KDTree(np.column_stack([points, gap * self.owners[atoms]]), balanced_tree=False)
        return own, tree, atoms, images

    def beyond(self, distance: Any) -> Any:
        return distance * (1 + _SLACK) + self.rounding

    def closer_than(
        self, cutoff: float, senders: np.ndarray, receivers: np.ndarray, images: np.ndarray
    ) -> tuple[Pairs, np.ndarray]:
        """The true edges among these, sorted by receiver, sender and shift, and their squares."""
        owners = self.owners[receivers]
        shift = self.wraps[senders] - self.wraps[receivers] - images
        vectors = self.positions[receivers] - self.positions[senders]
        if self.pbc.any():
            vectors += times(shift, self.cell[owners])
        squares = (vectors * vectors).sum(axis=1)
        is_edge = (squares < cutoff * cutoff) & (owners == self.owners[senders])
        rows = np.flatnonzero(is_edge & ((senders != receivers) | shift.any(axis=1)))
        rows = rows[order_by([receivers[rows], senders[rows], *shift[rows].T])]
        return self.pairs(senders[rows], receivers[rows], shift[rows]), squares[rows]

    def pairs(self, senders: Any, receivers: Any, shift: Any) -> Pairs:
        sizes = count_ids(self.owners[receivers], len(self.sizes))
        return Pairs(sizes, senders.astype(np.int32), receivers.astype(np.int32), shift)


def pairs_within(systems: Systems, dual: np.ndarray, cutoff: float) -> Pairs:
    from scipy.spatial import KDTree

    atoms = _Atoms(systems, dual)
    points, tree, sources, images = atoms.trees(np.full(len(atoms.sizes), cutoff))
    near = KDTree(points, balanced_tree=False).sparse_distance_matrix(
        tree, atoms.beyond(cutoff), output_type="ndarray"
    )
    return atoms.closer_than(cutoff, sources[near["j"]], near["i"], images[near["j"]])[0]


def nearest_pairs(systems: Systems, dual: np.ndarray, cutoff: float, k: int) -> Pairs:
    """Each receiver's `k` shortest pairs, by length, then sender, then shift."""
    atoms = _Atoms(systems, dual)
    (_, senders, receivers, shift), squares = atoms.closer_than(
        cutoff, *_candidates(atoms, cutoff, k)
    )
    order = np.lexsort([squares, receivers])
    firsts = starts_of(count_ids(receivers, len(atoms.owners)))
    rows = order[np.arange(len(order)) - firsts[receivers] < k]
    return atoms.pairs(senders[rows], receivers[rows], shift[rows])


def _candidates(atoms: _Atoms, cutoff: float, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Senders, receivers and images that include each atom's `k` nearest, and all that tie."""
    lengths = np.linalg.norm(atoms.cell, axis=2)
    # Beyond this margin, any image has k images of the same atom that are nearer.
    widest = np.minimum((k / 2 + 1) * lengths.sum(axis=1), cutoff)
    shortest = np.where(atoms.pbc, lengths, np.inf).min(axis=1)
    margins = np.minimum(shortest * np.cbrt(k / np.maximum(atoms.sizes, 1)) / 2, widest)
    while True:
        points, tree, sources, images = atoms.trees(margins)
        # An atom is its own nearest. One in an open system may have fewer than k others.
        is_open = ~atoms.pbc.any(axis=1)
        wanted = np.where(is_open, np.minimum(atoms.sizes, k + 1), k + 1)[atoms.owners]
        count = int(wanted.max(initial=0)) + 1
        distances, found = _query(tree, points, count, atoms.beyond(cutoff))
        radii = np.minimum(distances[np.arange(len(points)), wanted - 1], cutoff)
        needed = np.zeros(len(margins))
        np.maximum.at(needed, atoms.owners, radii)
        if ((needed := np.minimum(needed, widest)) <= margins).all():
            break
        margins = np.clip(needed, margins, 2 * margins)

    parts, rows = [], np.arange(len(points))
    while True:
        is_near = (distances <= atoms.beyond(radii[rows, None])) & (found < tree.n)
        is_done = ~is_near[:, -1]
        at, place = np.nonzero(is_near & is_done[:, None])
        parts.append((rows[at], found[at, place]))
        if is_done.all():
            break
        rows, count = rows[~is_done], 2 * count  # These may have more that tie.
        distances, found = _query(tree, points[rows], count, atoms.beyond(cutoff))
    receivers, found = map(np.concatenate, zip(*parts, strict=True))
    return sources[found], receivers, images[found]


def _query(tree: Any, points: np.ndarray, count: int, within: float) -> Any:
    return tree.query(points, np.arange(1, count + 1), distance_upper_bound=within)
