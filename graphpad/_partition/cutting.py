"""Choosing each node's part, so that the parts have equal work and neighbours stay together.

Here the nodes of all sets are numbered on from one set to the next.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import inverse_of, is_first_of_run
from .._core.extras import require

_HUB = 32  # A node with this many times the mean degree has neighbours in most parts anyway.


class Workload(NamedTuple):
    """Each node's set and share of the work, and the pairs of nodes that are best kept together."""

    sets: np.ndarray
    work: np.ndarray
    senders: np.ndarray
    receivers: np.ndarray


def by_neighbours(workload: Workload, count: int) -> np.ndarray:
    """Halve each piece along a breadth-first search from its rim, as Cuthill and McKee order it."""
    adjacency = _adjacency(workload)
    degrees = np.diff(adjacency.indptr)
    rows = np.arange(len(degrees), dtype=np.int32).repeat(degrees)
    is_hub = degrees > _HUB * max(degrees.mean(), 1)
    is_plain = ~(is_hub[rows] | is_hub[adjacency.indices])

    def ranks(pieces: np.ndarray) -> np.ndarray:
        is_inside = is_plain & (pieces[rows] == pieces[adjacency.indices])
        return _ranks_from_rim(rows[is_inside], adjacency.indices[is_inside], len(pieces))

    return _by_halving(workload, count, ranks)


def by_positions(workload: Workload, count: int, positions: np.ndarray) -> np.ndarray:
    """Halve each piece across the coordinate along which it is most spread out."""

    def coordinates(pieces: np.ndarray) -> np.ndarray:
        sizes = np.maximum(np.bincount(pieces), 1)
        centred = [x - (np.bincount(pieces, x) / sizes)[pieces] for x in positions.T]
        widest = np.argmax([np.bincount(pieces, x * x) for x in centred], axis=0)
        return positions[np.arange(len(pieces)), widest[pieces]]

    return _by_halving(workload, count, coordinates)


def by_metis(workload: Workload, count: int) -> np.ndarray:
    pymetis = require("pymetis", "metis")
    if len(workload.work) <= count:  # METIS prints complaints about so few.
        return np.arange(len(workload.work), dtype=np.int32)
    adjacency, dtype = _adjacency(workload), pymetis.zero_copy_dtype()
    lists = pymetis.CSRAdjacency(adjacency.indptr.astype(dtype), adjacency.indices.astype(dtype))
    weights = np.ceil(16 * workload.work / workload.work.mean()).astype(dtype)
    return np.asarray(pymetis.part_graph(count, lists, vweights=weights)[1], np.int32)


def _adjacency(workload: Workload) -> Any:
    """A SciPy matrix that has each pair once in each direction, and no loops."""
    from scipy.sparse import csr_array  # It is slow to import.

    is_pair, size = workload.senders != workload.receivers, len(workload.work)
    ends = workload.senders[is_pair], workload.receivers[is_pair]
    matrix = csr_array((np.ones(len(ends[0]), bool), ends), (size, size))
    return matrix + matrix.T


def _by_halving(
    workload: Workload, count: int, keys: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """A piece is named by its first part. `keys` puts the nodes of each piece in an order.

    Each set is cut by itself, because its largest share decides the shapes of all parts.
    """
    firsts, spans = (
        np.zeros(len(workload.work), np.int32),
        np.full(len(workload.work), count, np.int32),
    )
    for _ in range((count - 1).bit_length()):
        groups = workload.sets.astype(np.int64) * count + firsts
        order = np.lexsort((keys(firsts), groups))
        groups, work = groups[order], workload.work[order]
        is_first = is_first_of_run(groups)
        runs, before = np.cumsum(is_first) - 1, work.cumsum() - work
        shares = np.empty(len(order))
        shares[order] = (before - before[is_first][runs] + work / 2) / np.bincount(runs, work)[runs]
        halves = spans // 2
        is_second = shares * spans >= halves
        firsts, spans = firsts + is_second * halves, np.where(is_second, spans - halves, halves)
    return firsts


def _ranks_from_rim(rows: np.ndarray, columns: np.ndarray, size: int) -> np.ndarray:
    """Each node's place in a search of its component, from the node that an earlier one ended at.

    SciPy's own Cuthill-McKee order breaks ties differently on different processors, and all hosts
    must find the same parts.
    """
    from scipy.sparse import csgraph, csr_array

    splits = np.concatenate([[0], np.bincount(rows, minlength=size).cumsum()])

    def matrix(starts: np.ndarray) -> csr_array:
        """One more node leads to all the `starts`, so that one search covers every component."""
        indices = np.concatenate([columns, starts])
        arrays = np.ones(len(indices)), indices, np.append(splits, [len(indices)]).astype(np.int32)
        return csr_array(arrays, (size + 1, size + 1))

    # Every edge has its reverse, and strong components are found without a transpose.
    labels = csgraph.connected_components(matrix(columns[:0]), connection="strong")[1][:size]
    order = np.argsort(labels, stable=True).astype(np.int32)
    for _ in range(2):
        starts = order[is_first_of_run(labels[order[::-1]])[::-1]]
        order = csgraph.breadth_first_order(matrix(starts), size, return_predecessors=False)[1:]
        order = order[np.argsort(labels[order], stable=True)]
    return np.asarray(inverse_of(order))
