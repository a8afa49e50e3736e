"""Edits that take either a `Graph` or a `Dataset`, and return the same kind."""

import functools
from collections.abc import Callable
from typing import TypeVar, cast

from .._core.convert import to_table
from .._core.graph import Graph, check_graph
from .._core.table import Table
from .._core.validate import checked_table
from .._ops import edits
from .._padding.fill import Fill
from .dataset import Dataset

Graphs = TypeVar("Graphs", bound=Graph | Dataset)


def add_self_loops(graphs: Graphs, name: str = "edges", *, fill: Fill = None) -> Graphs:
    """Add an edge from every node to itself, after each graph's edges, even where one exists.

    Like the other `add_` functions, this takes a `Dataset`, or a `Graph` (padded or traced, too).
    New rows hold zeros, or `fill`, keyed as in `pad`; their ragged and sparse features are empty.

    >>> gp.add_self_loops(gp.Graph.from_edges([0], [1], 2)).receivers
    array([1, 0, 1], dtype=int32)
    """
    edit = functools.partial(edits.with_self_loops, name=name, fill=fill)
    return _apply(edit, graphs, "add_self_loops")


def add_reverse_edges(graphs: Graphs, name: str = "edges", *, as_set: str | None = None) -> Graphs:
    """Add each edge's reverse, with the same features, after each graph's edges.

    Args:
        graphs: A `Dataset` or a `Graph`.
        name: An edge set.
        as_set: Put the reverse edges in a new set of this name. Needed if the ends differ in type.

    >>> gp.add_reverse_edges(gp.Graph.from_edges([0], [1], 2)).receivers
    array([1, 0], dtype=int32)
    """

    def edit(graph: Graph, table: Table) -> Graph:
        if as_set is None:
            return edits.with_reverse_edges(graph, table, name)
        return edits.with_reverse_set(graph, name, as_set)

    return _apply(edit, graphs, "add_reverse_edges")


def add_virtual_node(graphs: Graphs, name: str = "edges", *, fill: Fill = None) -> Graphs:
    """Add a last node to each graph, with an edge from each of its other nodes, and one back.

    >>> star = gp.add_virtual_node(gp.Graph.from_edges([], [], 2))
    >>> star.senders.tolist(), star.receivers.tolist()
    ([0, 1, 2, 2], [2, 2, 0, 1])
    """
    edit = functools.partial(edits.with_virtual_node, name=name, fill=fill)
    return _apply(edit, graphs, "add_virtual_node")


def _apply(edit: Callable[[Graph, Table], Graph], graphs: Graphs, function: str) -> Graphs:
    if isinstance(graphs, Dataset):  # The new dataset checks the result, so once is enough.
        graph = graphs.graph
        return cast(Graphs, Dataset(edit(graph, to_table(graph)), splits=graphs.splits))
    check_graph(graphs, function)
    return cast(Graphs, edit(graphs, checked_table(graphs)))
