"""SciPy's sparse arrays, as features and as adjacency matrices."""

from typing import Any

import numpy as np

from .._core.arrays import ArrayLike, describe
from .._core.extras import require
from .._core.features.coo import Coo, check_bounds
from .._core.graphs.graph import Graph, check_name, num_rows_of, schema_of
from .._ops.masks import mask
from .._padding.batching import unpad


def from_scipy(array: Any) -> Coo:
    """A `Coo` with the stored entries of a SciPy sparse array or matrix, in any format.

    >>> import scipy.sparse
    >>> coo = gp.interop.from_scipy(scipy.sparse.csr_array([[0, 5], [7, 0]]))
    >>> coo.indices.tolist(), coo.values.tolist()
    ([[0, 1], [1, 0]], [5, 7])
    """
    if not require("scipy.sparse", "scipy").issparse(array):
        raise TypeError(f"expected a SciPy sparse array, got {type(array).__name__}")
    entries = array.tocoo()
    return Coo(np.stack(entries.coords, axis=1), entries.data.copy(), entries.shape)


def to_scipy(coo: Coo) -> Any:
    """A `scipy.sparse.coo_array` with the same entries.

    >>> gp.interop.to_scipy(gp.Coo([[0, 1]], [5], [2, 2])).toarray().tolist()
    [[0, 5], [0, 0]]
    """
    check_bounds(coo.indices, coo.dense_shape)
    entries = np.array(coo.values), tuple(np.array(coo.indices).T)
    shape = tuple(np.asarray(coo.dense_shape).tolist())
    return require("scipy.sparse", "scipy").coo_array(entries, shape=shape)


def from_adjacency(matrix: Any, *, keep_zeros: bool = False) -> Graph:
    """A graph with an edge from `i` to `j` for each nonzero `matrix[i, j]`, which is its feature.

    Entries that are stored more than once are added up, as SciPy does. With `keep_zeros`, a zero
    that is stored is an edge too.

    >>> import scipy.sparse
    >>> graph = gp.interop.from_adjacency(scipy.sparse.csr_array([[0, 0.5], [0, 0]]))
    >>> graph.senders.tolist(), graph.receivers.tolist(), graph.edges.tolist()
    ([0], [1], [0.5])
    """
    coo = from_scipy(matrix)
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"an adjacency matrix is square, got {matrix.shape}; for two node sets, build an "
            "EdgeSet from the indices that from_scipy gives"
        )
    summed = matrix.tocsr(copy=True)
    summed.sum_duplicates()
    if summed.nnz < len(coo.values):  # Otherwise the edges keep the order of the entries.
        coo = from_scipy(summed)
    is_edge = slice(None) if keep_zeros else coo.values != 0
    senders, receivers = coo.indices[is_edge].T
    return Graph.from_edges(senders, receivers, matrix.shape[0], edges=coo.values[is_edge])


def to_adjacency(graph: Graph, name: str = "edges", weights: ArrayLike | None = None) -> Any:
    """The real edges of the set `name` as a `scipy.sparse.coo_array`, senders by receivers.

    `weights` has one value for each edge, padding included. Without it, each edge counts 1.

    >>> gp.interop.to_adjacency(gp.Graph.from_edges([0, 0], [1, 1], 2)).toarray().tolist()
    [[0, 2], [0, 0]]
    """
    real = unpad(graph)
    check_name(name, schema_of(real).edge_sets)
    keep = np.asarray(mask(graph, name))
    values = np.ones(keep.shape, np.int32) if weights is None else np.asarray(weights)
    if values.shape != keep.shape:
        raise ValueError(f"weights must have the shape {keep.shape}, got {describe(values)}")
    ends = real.sets[name].senders, real.sets[name].receivers
    indices = np.stack([end.values for end in ends], axis=1)
    return to_scipy(Coo(indices, values[keep], [num_rows_of(real, end.into) for end in ends]))
