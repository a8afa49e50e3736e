"""Edits that take either a `Graph` or a `Dataset`, and return the same kind."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import ArrayLike, splits_of
from ..._core.checks.validate import check_not_overflowed, checked_table, to_host
from ..._core.graphs.graph import (
    Graph,
    check_graph,
    check_leaf_transfers,
    graph_namespace,
    hops_of,
    nan_if_overflowed,
    schema_of,
    with_hops,
)
from ..._core.graphs.moving_graph import moving_like
from ..._core.tables.convert import axis_lengths, to_table
from ..._core.tables.table import Table, total_rows_by_axis
from ..._ops.edits import additions
from ..._ops.edits.coalesce import Merge, without_parallel_edges
from ..._ops.edits.edge_order import by_sender_columns, with_sorted_edges, without_by_sender
from ..._ops.edits.select import checked_keep, select_rows
from ..._padding.budget import Budget
from ..._padding.fill import Fill
from ..dataset import Dataset, contents_of, dataset_columns, dataset_of, node_splits_of
from ..intake import checked_for_copying
from ..metadata.metadata import Splits
from ..metadata.row_splits import edit_with_splits
from .chunked import CHUNK_SIZE, ChunkFunction, StorePath
from .mapping import edit_chunks, with_edited_graphs
from .zipping import member_takers, unzipped

Graphs = TypeVar("Graphs", bound=Graph | Dataset)
Edit = Callable[[Graph, Table], Graph]


@jax.named_scope("add_self_loops")
def add_self_loops(
    graphs: Graphs, name: str = "edges", *, fill: Fill = None, path: StorePath | None = None
) -> Graphs:
    """Add an edge from every node to itself, even where the node already has one.

    The new edges come after each graph's own edges.

    Args:
        graphs: A `Dataset`, or a `Graph`, which may be padded or traced.
        name: The name of the edge set.
        fill: The features of the new edges, keyed as in `gp.pad`. By default they are zeros. Their
            ragged and sparse features are empty.
        path: For a dataset, a folder to write the result to as a store, as in `Dataset.map`.

    >>> gp.add_self_loops(gp.Graph.from_edges([0], [1], 2)).receivers
    array([1, 0, 1], dtype=int32)
    """
    edit = functools.partial(additions.with_self_loops, name=name, fill=fill)
    return _apply(_unsorting(name, edit), graphs, "add_self_loops", path)


@jax.named_scope("add_reverse_edges")
def add_reverse_edges(
    graphs: Graphs,
    name: str = "edges",
    *,
    as_set: str | None = None,
    negate: str | Sequence[str] = (),
    path: StorePath | None = None,
) -> Graphs:
    """Add the reverse of each edge, with the same features, after each graph's own edges.

    A `"shift"` with two or three numbers for each edge says which periodic image the edge leads to,
    so it changes sign. The `"reverse"` of a new edge is a new edge too.

    Args:
        graphs: A `Dataset`, or a `Graph`, which may be padded or traced.
        name: The name of the edge set.
        as_set: If given, the reverse edges go into a new set of this name. It is needed if the two
            ends point into different sets.
        negate: Any further features that change sign in a reverse edge, such as a vector.
        path: For a dataset, a folder to write the result to as a store, as in `Dataset.map`.

    >>> gp.add_reverse_edges(gp.Graph.from_edges([0], [1], 2)).receivers
    array([1, 0], dtype=int32)
    """
    keys = [negate] if isinstance(negate, str) else negate
    if as_set is None:
        edit = _unsorting(
            name, functools.partial(additions.with_reverse_edges, name=name, negate=keys)
        )
    else:
        edit = functools.partial(
            additions.with_reverse_set, name=name, new_name=as_set, negate=keys
        )
    return _apply(edit, graphs, "add_reverse_edges", path)


@jax.named_scope("add_virtual_node")
def add_virtual_node(
    graphs: Graphs, name: str = "edges", *, fill: Fill = None, path: StorePath | None = None
) -> Graphs:
    """Add a last node to each graph, with an edge from each of its other nodes, and one back.

    Args:
        graphs: A `Dataset`, or a `Graph`, which may be padded or traced.
        name: The name of the edge set that gets the new edges.
        fill: The features of the new nodes and edges, keyed as in `gp.pad`. By default they are
            zeros. Their ragged and sparse features are empty.
        path: For a dataset, a folder to write the result to as a store, as in `Dataset.map`.

    >>> star = gp.add_virtual_node(gp.Graph.from_edges([], [], 2))
    >>> star.senders.tolist(), star.receivers.tolist()
    ([0, 1, 2, 2], [2, 2, 0, 1])
    """
    edit = functools.partial(additions.with_virtual_node, name=name, fill=fill)
    return _apply(_unsorting(name, edit), graphs, "add_virtual_node", path)


def coalesce(
    graphs: Graphs, name: str = "edges", *, reduce: Merge = "first", path: StorePath | None = None
) -> Graphs:
    """Merge the edges that have the same sender and receiver. This cannot run under `jit`.

    The merged edge takes the place of the first of them, and an `Index` that pointed at any of them
    points at it. Edges that lead to different periodic images, as their `"shift"` says, are
    different edges. A padded graph keeps its shapes.

    Args:
        graphs: A `Dataset` or a `Graph`.
        name: The name of the edge set.
        reduce: How the features are merged. `"first"` keeps those of the first edge, and any
            reduction of `gp.pool` combines all but the shift.
        path: For a dataset, a folder to write the result to as a store, as in `Dataset.map`.

    Raises:
        ValueError: If a sum of integers would not fit its dtype. The message names the feature.

    >>> twice = gp.Graph.from_edges([0, 1, 0], [1, 0, 1], 2, edges=[1.0, 2.0, 4.0])
    >>> gp.coalesce(twice, reduce="sum").edges
    array([5., 2.])
    """
    edit = functools.partial(without_parallel_edges, name=name, reduce=reduce)
    return _apply_on_host(edit, graphs, "coalesce", path)


def sort_edges(graph: Graphs, name: str = "edges", *, path: StorePath | None = None) -> Graphs:
    """Put each graph's edges in order of receiver, which speeds up `gp.propagate` on large graphs.

    Edges with one receiver keep their order. Their features move with them, and any `Index` into
    them is renumbered. The new edge feature `"by_sender"` is an `Index` that lists the edges in
    order of sender. `gp.select` and `gp.coalesce` keep both orders, and the edits that add edges
    drop that feature. This cannot run under `jit`. `to_jraph` and `to_networkx` have no place for
    `"by_sender"`, so convert before you sort.

    Args:
        graph: A `Dataset` or a `Graph`.
        name: The name of an edge set whose features are a dict or `None`.
        path: For a dataset, a folder to write the result to as a store, as in `Dataset.map`.

    >>> graph = gp.sort_edges(gp.Graph.from_edges([0, 2, 1], [2, 0, 1], 3))
    >>> graph.receivers.tolist(), graph.senders[graph.edges["by_sender"].values].tolist()
    ([0, 1, 2], [0, 1, 2])
    """
    edit = functools.partial(with_sorted_edges, name=name)
    return _apply_on_host(edit, graph, "sort_edges", path)


@jax.named_scope("select")
def select(
    graph: Graphs,
    keep: Mapping[str, ArrayLike],
    budget: Budget | None = None,
    *,
    fill: Fill = None,
    path: StorePath | None = None,
) -> Graphs:
    """Keep the chosen rows of some sets, drop the others, and renumber every `Index`.

    A row that points at a dropped row is dropped too, through any number of steps. So edges are
    dropped with their nodes, and triplets with their edges. Every graph stays, even if it becomes
    empty. A dataset's splits of nodes lose the dropped rows, and are renumbered too.

    Args:
        graph: Any unstacked graph, or a `Dataset`.
        keep: A mask for each of some sets, by name. It has one bool for each row, padding included.
            The bools of padding rows are ignored.
        budget: The static shapes that a graph is then padded to. Without one, a padded graph keeps
            its shapes. An unpadded graph then shrinks, which it cannot do under `jit`.
        fill: The values of padding rows, as in `gp.pad`. By default a padded graph keeps those
            that it has.
        path: For a dataset, a folder to write the result to as a store, as in `Dataset.map`.

    Returns:
        The graph or the dataset with the rows that are left. It is an error if these do not fit the
        budget, if globals point at a dropped row, or if a batch has no padding graph or padding
        node for the rows that become padding. With traced data, each of these sets `overflow` and
        does not raise.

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
    result = select_rows(own, checked_table(own), masks, budget, fill=fill)
    if budget is None:  # What is left of a sample is still in the order of its hops.
        result = with_hops(result, tuple(hops_of(own).items()))
    return cast(Graphs, moving_like(own, result))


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

    if not node_splits_of(data):
        return map_chunks(data, in_chunk, path)
    whole = jax.device_get(data).graph
    rest, renumbered = edit_with_splits(lambda g: in_chunk(g, 0), whole, node_splits_of(data))
    return map_chunks(data, lambda *_: rest, path, splits={**data.splits, **renumbered})


def unzip(graphs: Graphs) -> dict[str, Graphs]:
    """Take a dataset from `Dataset.zip`, or a batch of it, apart into a dict of its parts.

    Nothing is copied. Each part of a batch has the batch's padding, and graph `i` of every part
    belongs to the same pair. This works under `jit`, and on stacked graphs. Globals and sets that
    belong to no part, such as a pair's label, are left out, so read them from the batch itself.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 0, 1]))
    >>> pairs = gp.Dataset.zip({"left": data.subset([0, 0]), "right": data.subset([1, 2])})
    >>> gp.unzip(pairs.graph)["right"].n_node
    array([0, 1], dtype=int32)
    """
    if isinstance(graphs, Dataset):
        members = unzipped(contents_of(graphs))
        datasets = {key: dataset_of(member, type(graphs)) for key, member in members.items()}
        return cast("dict[str, Graphs]", datasets)
    check_graph(graphs, "unzip", stacked=True)
    takers = member_takers(schema_of(graphs))
    return cast("dict[str, Graphs]", {key: take(graphs) for key, take in takers.items()})


def map_chunks(
    data: Dataset,
    function: ChunkFunction,
    path: StorePath | None,
    *,
    chunk_bytes: int | None = None,
    splits: Splits | None = None,
) -> Dataset:
    """`data.map`, for a function that also needs to know where each chunk starts.

    Unless new `splits` are given, the function must leave each node at its number.
    """
    contents = contents_of(data)
    edited = edit_chunks(contents, function, CHUNK_SIZE, chunk_bytes)
    return dataset_of(with_edited_graphs(contents, edited, path, splits=splits), type(data))


def _apply(edit: Edit, graphs: Graphs, function: str, path: StorePath | None) -> Graphs:
    if isinstance(graphs, Dataset):  # Each result is checked, so once is enough.
        return cast(Graphs, map_chunks(graphs, lambda chunk, _: edit(chunk, to_table(chunk)), path))
    graph = graph_without_path(graphs, function, path)
    return cast(Graphs, moving_like(graph, nan_if_overflowed(edit(graph, checked_table(graph)))))


def _apply_on_host(edit: Edit, graphs: Graphs, function: str, path: StorePath | None) -> Graphs:
    if isinstance(graphs, Dataset):
        return _apply(edit, graphs, function, path)
    if graph_namespace(graph_without_path(graphs, function, path)) is np:
        return cast(Graphs, _apply(edit, graphs, function, path))
    result = _apply(edit, to_host(graphs, function), function, path)
    check_leaf_transfers(result)
    return jax.tree.map(jnp.asarray, result)


def _unsorting(name: str, edit: Edit) -> Edit:
    """An edit that adds edges to the set `name`, which is then in no order."""

    def unsorted(graph: Graph, table: Table) -> Graph:
        if name in by_sender_columns(table.schema):
            graph = graph.with_features(name, without_by_sender(graph.sets[name].features))
            table = to_table(graph)
        return edit(graph, table)

    return unsorted


def graph_without_path(graph: Graph, function: str, path: StorePath | None) -> Graph:
    check_graph(graph, function)
    if path is not None:
        raise ValueError(f"{function} takes a path only for a Dataset; gp.Dataset(graph) makes one")
    check_not_overflowed(graph)
    return checked_for_copying(graph)
