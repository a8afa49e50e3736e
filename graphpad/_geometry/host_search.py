"""The radius search on the host: vesin for crystals and liquids, and a k-d tree for the rest."""

import numpy as np

from .._core.arrays import owners_of, starts_of
from .._core.table import check_length
from .._extras import require
from .cells import reach_of
from .systems import Pairs, Systems
from .tree_search import pairs_within

_MOST_IMAGES = 2**27
_MOST_IMAGES_OF_A_NODE = 2**16  # With more, the compiled search could refuse what the host took.
_EMPTIEST = 16  # bins for each atom. Vesin's work grows with its bins, and it limits their number.
_ATOMS_FOR_THREADS = 2000


def check_images(systems: Systems, dual: np.ndarray, cutoff: float, first: int) -> None:
    """Refuse a cell that is so small beside the cutoff that the search would fill the memory."""
    across = np.where(systems.pbc, 2 * reach_of(dual, cutoff) + 1, 1)
    images = np.where(systems.sizes > 0, across.prod(axis=1) * systems.sizes, 0)
    most = np.clip(
        _MOST_IMAGES, 27.0 * systems.sizes, float(_MOST_IMAGES_OF_A_NODE) * systems.sizes
    )
    if (is_bad := images > most).any():
        graph = is_bad.argmax()
        raise ValueError(
            f"graph {first + graph}: a cutoff of {cutoff} reaches about {images[graph]:.2g} "
            f"periodic images of its nodes in the cell {systems.cell[graph].tolist()}; "
            f"the limit is {most[graph]:.2g}, so check that both are in the same units"
        )


def search_on_host(systems: Systems, dual: np.ndarray, cutoff: float) -> Pairs:
    """Every pair within `cutoff`. A system's pairs and their order depend on that system alone."""
    positions, sizes, cell, pbc = map(np.asarray, systems)
    with np.errstate(all="ignore"):  # The cells of empty systems may hold anything.
        bins = np.maximum(1 / reach_of(dual, cutoff), 1).prod(axis=1)
    is_bulk = pbc.all(axis=1) & (bins <= _EMPTIEST * sizes) & (positions.shape[1] == 3)
    if not is_bulk.any():
        return pairs_within(systems, dual, cutoff)
    bulk = _with_vesin(positions, sizes, cell, np.flatnonzero(is_bulk), cutoff)
    rest = np.flatnonzero(~is_bulk[owners_of(sizes, 0)]).astype(np.int32)
    if not len(rest):
        return bulk
    others = Systems(positions[rest], np.where(is_bulk, 0, sizes), cell, pbc)
    counts, senders, receivers, shift = pairs_within(others, dual, cutoff)
    order = np.concatenate([owners_of(bulk.sizes, 0), owners_of(counts, 0)]).argsort(stable=True)
    columns = zip(bulk[1:], (rest[senders], rest[receivers], shift), strict=True)
    return Pairs(bulk.sizes + counts, *(np.concatenate(parts)[order] for parts in columns))


def _with_vesin(
    positions: np.ndarray, sizes: np.ndarray, cell: np.ndarray, chosen: np.ndarray, cutoff: float
) -> Pairs:
    vesin = require("vesin", "atoms")
    search = vesin.NeighborList(cutoff=cutoff, full_list=False, n_threads=1)
    starts, periodic = starts_of(sizes).tolist(), np.ones(3, bool)
    counts, senders, receivers, shifts = np.zeros(len(sizes), np.int64), [], [], []
    for graph in chosen.tolist():
        own = positions[starts[graph] : starts[graph] + sizes[graph]]
        ends, shift = search.compute(own, cell[graph], periodic, "PS", copy=False)
        first, second = (ends.astype(np.int32) + starts[graph]).T
        senders += [first, second]
        receivers += [second, first]
        shifts += [shift.copy(), -shift]
        counts[graph] = 2 * len(shift)
    check_length({"edges": int(counts.sum())})
    return Pairs(counts.astype(np.int32), *map(np.concatenate, (senders, receivers, shifts)))
