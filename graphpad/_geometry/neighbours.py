"""Graphs from positions: all pairs within a cutoff, or each node's nearest."""

import functools
import math
from typing import cast

import jax
import numpy as np

from .._core.arrays import Array, as_count, is_traced
from .._core.graphs.graph import Graph, check_leaf_transfers, graph_namespace, schema_of
from .._core.graphs.sets import EdgeSet
from .._data.dataset import Dataset
from .._data.edits.chunked import StorePath
from .._data.edits.transforms import Graphs, graph_without_path
from .._data.edits.unstored import with_counted_edges, without_search_for
from .._ops.edge_features import SHIFT
from .._padding.budget import Budget
from .._padding.fill import Fill
from .._search.compiled.search import Outcome, search_nearest, search_within
from .._search.host.search import nearest_on_host, search_on_host
from .._search.systems import GeometryNames, Pairs, positions_of, systems_of
from .attach import (
    attach_in_dataset,
    attach_on_host,
    attach_traced,
    budget_for,
    check_dataset_takes,
    check_replaceable,
    is_known_failure,
    loose_edges,
    room_check,
)


@jax.named_scope("radius_graph")
def radius_graph(
    graphs: Graphs,
    cutoff: float | Array,
    budget: Budget | None = None,
    *,
    name: str = "edges",
    nodes: str = "nodes",
    positions: str = "positions",
    cell: str | None = "cell",
    pbc: str = "pbc",
    fill: Fill = None,
    path: StorePath | None = None,
    store_edges: bool = True,
) -> Graphs:
    """Join every two nodes of a graph that are closer than `cutoff`, in any periodic image.

    An edge has the int32 feature `"shift"`, and its vector is `positions[receiver] -
    positions[sender] + shift @ cell`. Each edge has its reverse, and no node is joined to itself in
    the same image. Positions need not lie in the cell.

    A search outside `jit` uses SciPy. For dense cells that are periodic on all three axes it uses
    vesin, from the `atoms` extra. If that is installed, it searches slabs and wires too.

    Args:
        graphs: A `Dataset`, or an unstacked `Graph`, which may be padded or traced.
        cutoff: A length in the units of the positions. Under `jit` it may be traced.
        budget: The static shapes that a graph is then padded to. Without one, a padded graph keeps
            its shapes. An unpadded graph then gets just the rows that it needs, which is not
            possible under `jit`.
        name: The name of the edge set to add. If the set exists, it is replaced, with all its
            features.
        nodes: The name of the set whose rows are joined.
        positions: The key of that set's feature of shape `[nodes, 3]` or `[nodes, 2]`. If the
            features are one bare array, that array is used. Outside `jit`, points with no cell may
            have any other number of coordinates, and their edges then have no `"shift"`.
        cell: The key of the global whose rows are the cell's vectors. If there is no such global,
            or if this is `None`, nothing is periodic.
        pbc: The key of the global that says which axes are periodic. If there is no such global,
            all axes of the cell are periodic.
        fill: The values of padding rows, as in `gp.pad`.
        path: For a dataset, a folder to write the result to as a store, as in `Dataset.map`.
        store_edges: If false, a dataset keeps only the cutoff and each graph's number of edges. It
            finds the same edges again whenever graphs are read, as for a batch. This holds through
            `subset`, `concat`, `map` and the store. New positions or cells are counted again, with
            the same cutoff. `to_device` and `graph` search for all the edges.

    Returns:
        The graphs with their edges. Under `jit`, the errors below make the result overflow.

    Raises:
        BudgetError: If the edges do not fit. The error gives a budget that would fit.
        ValueError: If a position is not finite, or a periodic cell is flat. The message names the
            graph.

    >>> line = gp.Graph.from_edges([], [], 3, nodes=[[0.0, 0.0], [1.0, 0.0], [3.0, 0.0]])
    >>> joined = gp.radius_graph(line, 1.5)
    >>> joined.senders.tolist(), joined.receivers.tolist()
    ([1, 0], [0, 1])

    In a periodic cell, an atom can be joined to its own images:

    >>> cell = np.array([[[1.0, 0.0], [0.0, 5.0]]])
    >>> atom = gp.Graph({"nodes": gp.NodeSet(1, {"positions": [[0.0, 0.0]]})}, {"cell": cell})
    >>> gp.radius_graph(atom, 1.5).edges["shift"].tolist()
    [[-1, 0], [1, 0]]
    """
    names = GeometryNames(name, nodes, positions, cell, pbc).checked()
    if store_edges:
        return _connect(graphs, cutoff, None, budget, names, fill, path, "radius_graph")
    if not isinstance(graphs, Dataset):
        raise TypeError("store_edges=False is for a Dataset; gp.Dataset(graph) makes one")
    check_dataset_takes(graphs, name, budget, fill)
    bare = without_search_for(graphs, name)
    return cast(Graphs, with_counted_edges(bare, as_length(cutoff, "cutoff"), names, path))


@jax.named_scope("knn_graph")
def knn_graph(
    graphs: Graphs,
    k: int,
    budget: Budget | None = None,
    *,
    cutoff: float | Array | None = None,
    name: str = "edges",
    nodes: str = "nodes",
    positions: str = "positions",
    cell: str | None = "cell",
    pbc: str = "pbc",
    fill: Fill = None,
    path: StorePath | None = None,
) -> Graphs:
    """Give each node an edge from each of its `k` nearest nodes, or from all if there are fewer.

    Periodic images count as neighbours, including a node's own images. A node's edges are in order
    of length. If two are equally long, the one with the lower sender comes first, and then the one
    with the lower shift.

    With a `cutoff`, only nodes that are closer than that count. Under `jit` a cutoff is needed, and
    the work grows with the number of pairs within it. `gp.radius_graph` describes the other
    arguments and the result.

    >>> line = gp.Graph.from_edges([], [], 3, nodes=[[0.0, 0.0], [1.0, 0.0], [3.0, 0.0]])
    >>> gp.knn_graph(line, 1).senders
    array([1, 0, 1], dtype=int32)
    """
    names = GeometryNames(name, nodes, positions, cell, pbc).checked()
    return _connect(graphs, cutoff, as_count(k, "k", 1), budget, names, fill, path, "knn_graph")


def as_length(value: object, what: str, *, may_be_zero: bool = False) -> float:
    number = np.asarray(value)
    if number.shape or number.dtype.kind not in "iuf":
        raise TypeError(f"{what} must be one number, got {value!r}")
    if not (0 < number < math.inf or (may_be_zero and number == 0)):
        least = "0 or more" if may_be_zero else "more than 0"
        raise ValueError(f"{what} must be finite and {least}, got {value}")
    return float(number)


def edge_set(pairs: Pairs, nodes: str) -> EdgeSet:
    features = {SHIFT: pairs.shift} if pairs.shift.shape[1] else None
    return loose_edges(pairs.sizes, pairs.senders, pairs.receivers, nodes, features)


def _connect(
    graphs: Graphs,
    cutoff: float | Array | None,
    k: int | None,
    budget: Budget | None,
    names: GeometryNames,
    fill: Fill,
    path: StorePath | None,
    function: str,
) -> Graphs:
    if not is_traced(cutoff) and (k is None or cutoff is not None):
        cutoff = as_length(cutoff, "cutoff")

    def make(graph: Graph, first: int) -> EdgeSet:
        systems = systems_of(graph, names, any_dimensions=True)
        length = math.inf if cutoff is None else float(cutoff)
        if k is not None:
            return edge_set(nearest_on_host(systems, length, first, k), names.nodes)
        check = room_check(graph, names.edges, budget)
        return edge_set(search_on_host(systems, length, first, check_count=check), names.nodes)

    if isinstance(graphs, Dataset):
        return cast(Graphs, attach_in_dataset(graphs, names.edges, make, budget, fill, path))
    graph = graph_without_path(graphs, function, path)
    check_replaceable(schema_of(graph), names.edges)
    budget = budget_for(graph, names.edges, budget, function)
    on_host = functools.partial(attach_on_host, graph, names.edges, make, budget, fill, function)
    if is_traced(cutoff, *jax.tree.leaves(graph)):
        if cutoff is None or budget is None:
            raise TypeError(f"under jit, {function} needs a budget and a cutoff")
    elif cutoff is None or budget is None or not _compiles(graph, names):
        return cast(Graphs, on_host())
    check_leaf_transfers(graph)
    pairs, _, cause = compiled_search(graph, cutoff, budget[names.edges], names, k)
    if is_known_failure(cause):
        return cast(Graphs, on_host())
    edges = edge_set(pairs, names.nodes)
    return cast(Graphs, attach_traced(graph, names.edges, edges, cause, budget, fill))


def _compiles(graph: Graph, names: GeometryNames) -> bool:
    """Whether a concrete graph is searched on its device."""
    shape = np.shape(positions_of(graph, names.nodes, names.positions))
    return graph_namespace(graph) is not np and shape[1:] in ((2,), (3,))


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def compiled_search(
    graph: Graph, cutoff: Array, room: int, names: GeometryNames, k: int | None
) -> Outcome:
    systems = systems_of(graph, names)
    if k is None:
        return search_within(systems, cutoff, room)
    return search_nearest(systems, cutoff, room, k)
