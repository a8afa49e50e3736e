"""Edits that take either a `Graph` or a `Dataset`, and return the same kind."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import ArrayLike, splits_of
from .._core.convert import axis_lengths, to_table
from .._core.graph import Graph, check_graph, check_leaf_transfers, graph_namespace, schema_of
from .._core.table import Table, total_rows_by_axis
from .._core.validate import checked_table, to_host
from .._ops import edits
from .._ops.coalesce import Merge, without_parallel_edges
from .._ops.select import checked_keep, select_rows
from .._padding.budget import Budget
from .._padding.fill import Fill
from .chunked import StorePath
from .dataset import Dataset, dataset_columns, map_chunks, unzip_dataset
from .zipping import part_takers

Graphs = TypeVar("Graphs", bound=Graph | Dataset)


def add_self_loops(
    graphs: Graphs, name: str = "edges", *, fill: Fill = None, path: StorePath | None = None
) -> Graphs:
    """Add an edge from every node to itself, after each graph's edges, even where one exists.

    Like the other `add_` functions, this takes a `Dataset`, or a `Graph` (padded or traced, too).
    New rows hold zeros, or `fill`, keyed as in `pad`; their ragged and sparse features are empty.
    A dataset is edited by chunks, and with `path` into a store, as in `Dataset.map`.

    >>> gp.add_self_loops(gp.Graph.from_edges([0], [1], 2)).receivers
    array([1, 0, 1], dtype=int32)
    """
    edit = functools.partial(edits.with_self_loops, name=name, fill=fill)
    return _apply(edit, graphs, "add_self_loops", path)


def add_reverse_edges(
    graphs: Graphs,
    name: str = "edges",
    *,
    as_set: str | None = None,
    negate: str | Sequence[str] = (),
    path: StorePath | None = None,
) -> Graphs:
    """Add each edge's reverse, with the same features, after each graph's edges.

    Args:
        graphs: A `Dataset` or a `Graph`.
        name: An edge set.
        as_set: Put the reverse edges in a new set of this name. Needed if the ends differ in type.
        negate: The features that change sign in a reverse edge, such as `"shift"`.
        path: For a dataset, as in `Dataset.map`.

    >>> gp.add_reverse_edges(gp.Graph.from_edges([0], [1], 2)).receivers
    array([1, 0], dtype=int32)
    """

    def edit(graph: Graph, table: Table) -> Graph:
        keys = [negate] if isinstance(negate, str) else negate
        if as_set is None:
            return edits.with_reverse_edges(graph, table, name, keys)
        return edits.with_reverse_set(graph, table, name, as_set, keys)

    return _apply(edit, graphs, "add_reverse_edges", path)


def add_virtual_node(
    graphs: Graphs, name: str = "edges", *, fill: Fill = None, path: StorePath | None = None
) -> Graphs:
    """Add a last node to each graph, with an edge from each of its other nodes, and one back.

    >>> star = gp.add_virtual_node(gp.Graph.from_edges([], [], 2))
    >>> star.senders.tolist(), star.receivers.tolist()
    ([0, 1, 2, 2], [2, 2, 0, 1])
    """
    edit = functools.partial(edits.with_virtual_node, name=name, fill=fill)
    return _apply(edit, graphs, "add_virtual_node", path)


def coalesce(
    graphs: Graphs, name: str = "edges", *, reduce: Merge = "first", path: StorePath | None = None
) -> Graphs:
    """Leave one edge for each sender and receiver, where the first of them was. Not under `jit`.

    An `Index` that pointed at a merged edge points at the one that is left. A padded graph keeps
    its shapes, as in `select`.

    Args:
        graphs: A `Dataset` or a `Graph`.
        name: An edge set.
        reduce: `"first"` keeps the first edge's features. Any reduction of `pool` merges them.
        path: For a dataset, as in `Dataset.map`.

    Raises:
        ValueError: Naming the feature, if a sum of integers would not fit its dtype.

    >>> twice = gp.Graph.from_edges([0, 1, 0], [1, 0, 1], 2, edges=[1.0, 2.0, 4.0])
    >>> gp.coalesce(twice, reduce="sum").edges
    array([5., 2.])
    """
    edit = functools.partial(without_parallel_edges, name=name, reduce=reduce)
    if (
        isinstance(graphs, Dataset)
        or graph_namespace(graph_without_path(graphs, "coalesce", path)) is np
    ):
        return _apply(edit, graphs, "coalesce", path)
    result = _apply(edit, to_host(graphs, "coalesce"), "coalesce", path)
    check_leaf_transfers(result)
    return jax.tree.map(jnp.asarray, result)


def select(
    graph: Graphs,
    keep: Mapping[str, ArrayLike],
    budget: Budget | None = None,
    *,
    fill: Fill = None,
    path: StorePath | None = None,
) -> Graphs:
    """Keep the chosen rows, and renumber every `Index`.

    A row that points at a dropped row is dropped too, through any number of steps: edges go with
    their nodes, and triplets with their edges. Graphs stay, even if they become empty.

    Args:
        graph: Any unstacked graph, or a `Dataset`.
        keep: For some sets, one bool per row (padding included, and ignored).
        budget: The shapes that a graph is then padded to. Static. Without one, a padded graph keeps
            its shapes, and an unpadded one shrinks, which it cannot do under `jit`.
        fill: As in `pad`.
        path: For a dataset, as in `Dataset.map`.

    Returns:
        As `pad`. Dropping a row that globals point at raises, or sets `overflow` if traced. So does
        dropping rows from a batch that then has no padding graph or padding node for them.

    >>> chain = gp.Graph.from_edges([0, 1], [1, 2], 3)
    >>> rest = gp.select(chain, {"nodes": [False, True, True]})
    >>> rest.senders.tolist(), rest.receivers.tolist()
    ([0], [1])
    """
    if isinstance(graph, Dataset):
        if budget is not None or fill is not None:
            raise ValueError("a Dataset has no padding, so select takes no budget or fill for one")
        return cast(Graphs, _select_in_dataset(graph, keep, path))
    own = graph_without_path(graph, "select", path)
    masks = checked_keep(keep, schema_of(own), axis_lengths(own))
    return cast(Graphs, select_rows(own, checked_table(own), masks, budget, fill=fill))


def _select_in_dataset(
    data: Dataset, keep: Mapping[str, ArrayLike], path: StorePath | None
) -> Dataset:
    table = dataset_columns(data, "select").table
    masks = jax.device_get(checked_keep(keep, table.schema, total_rows_by_axis(table)))
    bounds = {name: splits_of(data.sizes[name].astype(np.int64)) for name in masks}

    def in_chunk(chunk: Graph, first: int) -> Graph:
        stop = first + chunk.num_graphs
        own = {name: masks[name][bounds[name][first] : bounds[name][stop]] for name in masks}
        return select_rows(chunk, to_table(chunk), own, first=first)

    return map_chunks(data, in_chunk, path)


def unzip(graphs: Graphs) -> dict[str, Graphs]:
    """The parts of a batch from `Dataset.zip`, or of that dataset, by name. Nothing is copied.

    Each part of a batch has the batch's padding, and graph `i` of each belongs to the same pair.
    It works under `jit`, and on stacked graphs. Globals and sets that belong to no part, such as
    a pair's label, are read from the batch itself.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 0, 1]))
    >>> pairs = gp.Dataset.zip({"left": data.subset([0, 0]), "right": data.subset([1, 2])})
    >>> gp.unzip(pairs.graph)["right"].n_node
    array([0, 1], dtype=int32)
    """
    if isinstance(graphs, Dataset):
        return cast(dict[str, Graphs], unzip_dataset(graphs))
    check_graph(graphs, "unzip", stacked=True)
    parts = {key: take(graphs) for key, take in part_takers(schema_of(graphs)).items()}
    return cast("dict[str, Graphs]", parts)


def _apply(
    edit: Callable[[Graph, Table], Graph], graphs: Graphs, function: str, path: StorePath | None
) -> Graphs:
    if isinstance(graphs, Dataset):  # Each result is checked, so once is enough.
        return cast(Graphs, map_chunks(graphs, lambda chunk, _: edit(chunk, to_table(chunk)), path))
    graph = graph_without_path(graphs, function, path)
    return cast(Graphs, edit(graph, checked_table(graph)))


def graph_without_path(graph: Graph, function: str, path: StorePath | None) -> Graph:
    check_graph(graph, function)
    if path is not None:
        raise ValueError(f"{function} takes a path only for a Dataset; gp.Dataset(graph) makes one")
    return graph
