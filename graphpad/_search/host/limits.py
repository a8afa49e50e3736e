"""Refusing a search on the host that would fill the memory, before it starts."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..._core.arrays import INT32_MAX, starts_of
from ..cells import Basis, reach_of
from ..soundness import MOST_IMAGES_OF_A_NODE, images_within
from ..systems import Systems

# It may raise, given two numbers between which a count lies.
CheckCount: TypeAlias = Callable[[int, int], None]

FEW_ROWS = 2**22  # So many take little time and memory to find, even if they then do not fit.

_MOST_IMAGES = 2**27
_ERRORS = 6  # Chance takes a count this many standard errors away about once in a billion times.


def check_images(systems: Systems, basis: Basis, cutoff: float, first: int) -> None:
    """Refuse a cell that is so small beside the cutoff that the search would fill the memory."""
    sizes = systems.sizes
    with np.errstate(all="ignore"):  # The cells of empty systems may hold anything.
        images = np.where(sizes > 0, images_within(basis, systems.pbc, cutoff) * sizes, 0)
    most = np.clip(_MOST_IMAGES, 27.0 * sizes, float(MOST_IMAGES_OF_A_NODE) * sizes)
    if (is_bad := images > most).any():
        graph = is_bad.argmax()
        raise ValueError(
            f"graph {first + graph}: a cutoff of {cutoff} reaches about {images[graph]:.2g} "
            f"periodic images of its nodes in the cell {systems.cell[graph].tolist()}; "
            f"the limit is {most[graph]:.2g}, so check that both are in the same units"
        )


def check_pairs(
    systems: Systems, basis: Basis, cutoff: float, first: int, check_count: CheckCount | None
) -> None:
    """Refuse systems that have far too many pairs, which are counted in a sample."""
    positions, sizes, _, pbc = map(np.asarray, systems)
    with np.errstate(all="ignore"):
        reach = np.where(pbc & (sizes > 0)[:, None], np.round(reach_of(basis.dual, cutoff)), 0)
    candidates = np.float64(sizes) ** 2 * (2 * reach + 1).prod(axis=1)
    if candidates.sum() <= (INT32_MAX if check_count is None else FEW_ROWS):
        return
    # Each draw is a pair of atoms of one system, and one of the images around the nearest.
    rng = np.random.default_rng(0)
    draws = int(np.clip(candidates.sum() / 2**19, 2**12, 2**12 + len(positions) // 8))
    graphs = rng.choice(len(sizes), draws, p=candidates / candidates.sum())
    ends = starts_of(sizes)[graphs] + rng.integers(sizes[graphs], size=(2, draws))
    vectors = positions[ends[0]] - positions[ends[1]]
    nearest = np.round(np.einsum("ij,ijk->ik", vectors, basis.dual[graphs]))
    images = rng.integers(-reach[graphs], reach[graphs], endpoint=True) - nearest
    vectors += np.einsum("ij,ijk->ik", images, basis.cell[graphs])
    hits = graphs[(vectors * vectors).sum(axis=1) < cutoff * cutoff]
    weight, doubt = candidates.sum() / draws, _ERRORS * math.sqrt(len(hits))
    least = int(weight * (len(hits) - doubt)) - len(positions)  # No atom is its own neighbour.
    if least > INT32_MAX:
        graph = np.bincount(hits).argmax()
        raise ValueError(
            f"a cutoff of {cutoff} joins about {weight * len(hits):.2g} pairs, and a graph holds "
            f"at most {INT32_MAX} edges. Graph {first + graph}, of {sizes[graph]} nodes, has the "
            "most. Check that the cutoff and the positions are in the same units, or use "
            "gp.knn_graph."
        )
    if check_count is not None:
        check_count(least, min(int(weight * (len(hits) + doubt + _ERRORS**2)), INT32_MAX))
