"""From the ids in the tables to each node's graph and each edge's nodes."""

from typing import NamedTuple

import numpy as np

from .._shared.keys import Coded, Keys, coded, length_of, show_key
from .contents import Contents
from .ids import check_declared, check_unique, distinct_ids, sorted_distinct
from .lookup import Lookup
from .slips import check_first_edge


class Structure(NamedTuple):
    """The nodes and edges in the tables' order, with the ids of the nodes and the graphs."""

    owners: np.ndarray
    senders: np.ndarray
    receivers: np.ndarray
    node_ids: Keys
    graph_ids: Keys


class _Graphs:
    """The graphs, from their own table, or in the order in which another first names them."""

    def __init__(self, table: Contents, *, is_own: bool) -> None:
        self._column = table.ids.get("graph_id")
        ids = np.zeros(1, np.int64) if self._column is None else self._column.keys
        self._label, self._lookup, self._is_own = table.sheet.label, Lookup(ids), is_own
        if is_own and self._column is not None:
            check_unique(self._column, self._lookup, "graph")
        is_first = self._lookup.find(ids) == np.arange(length_of(ids))
        self._numbers = np.append(is_first.cumsum(dtype=np.int32) - 1, np.int32(-1))
        self.ids = _rows_of(ids, np.flatnonzero(is_first))

    def numbers_in(self, table: Contents) -> np.ndarray:
        ids = table.ids["graph_id"].keys
        numbers = self._numbers[self._lookup.find(ids)]
        if (numbers < 0).any():
            row = int(numbers.argmin())
            raise ValueError(
                f"{table.sheet.where(row)}: graph {show_key(ids, row)} is not in {self._label}"
            )
        return numbers

    def check(self, owners: np.ndarray) -> None:
        """Look for slips among the ids, given each node's graph."""
        if self._column is not None:
            check_declared(self._column, [owners] if self._is_own else [])


def link(nodes: Contents, edges: Contents | None, graphs: Contents | None) -> Structure:
    """Look up each edge's ends. They are matched within its graph if the edges say which."""
    ids = nodes.ids["node_id"].keys
    listed = _Graphs(graphs or nodes, is_own=graphs is not None)
    is_grouped = "graph_id" in nodes.ids
    is_scoped = is_grouped if edges is None else "graph_id" in edges.ids
    owners = listed.numbers_in(nodes) if is_grouped else np.zeros(length_of(ids), np.int32)
    by_id = Lookup(ids)
    by_graph = Lookup(_pairs(owners, by_id.find(ids), len(owners))) if is_scoped else None

    def rows_of(column: Keys, scopes: np.ndarray) -> np.ndarray:
        rows = by_id.find(column)
        return rows if by_graph is None else by_graph.find(_pairs(scopes, rows, len(owners)))

    def name(column: Keys, row: int, scopes: np.ndarray) -> str:
        of_graph = f" of graph {show_key(listed.ids, scopes[row])}" if is_scoped else ""
        return f"node {show_key(column, row)}{of_graph}"

    first = rows_of(ids, owners)
    if len(repeats := np.flatnonzero(first != np.arange(len(first)))):
        row, hint = repeats[0], ""
        if not is_grouped:
            hint = (
                "; if the tables hold several graphs, name the column that says which in graph_id"
            )
        elif edges is not None and not is_scoped:
            hint = f"; if ids restart in each graph, give {edges.sheet.label} a graph-id column too"
        raise ValueError(
            f"{nodes.sheet.where(row)}: {name(ids, row, owners)} is also at "
            f"{nodes.sheet.where(first[row])}{hint}"
        )

    listed.check(owners)
    if edges is None:
        check_declared(nodes.ids["node_id"], [])
        return Structure(owners, owners[:0], owners[:0], ids, listed.ids)
    scopes, ends = listed.numbers_in(edges) if is_scoped else owners, []
    for option in ("source", "target"):
        column = edges.ids.pop(option).keys  # Its memory is freed once it has been looked up.
        ends.append(rows_of(column, scopes))
        if ends[-1].min(initial=0) < 0:
            row = int(ends[-1].argmin())
            raise ValueError(
                f"{edges.sheet.where(row)}: {name(column, row, scopes)} is not in "
                f"{nodes.sheet.label}"
            )
    if is_grouped and len(crossing := np.flatnonzero(owners[ends[0]] != owners[ends[1]])):
        start, end = (show_key(listed.ids, owners[rows[crossing[0]]]) for rows in ends)
        raise ValueError(
            f"{edges.sheet.where(crossing[0])}: the edge crosses from graph {start} to graph {end}"
        )
    check_declared(nodes.ids["node_id"], ends)
    return Structure(owners, ends[0], ends[1], ids, listed.ids)


def link_edges_alone(edges: Contents, graphs: Contents | None, two_kinds: str | None) -> Structure:
    """The nodes are the ids that the edges name, in ascending order within each graph.

    `two_kinds` says why the sources and the targets may be of two kinds, if they may.
    """
    ends, ids = distinct_ids([edges.ids.pop(option) for option in ("source", "target")])
    if edges.sheet.layouts and edges.sheet.layouts[0].header is None:
        check_first_edge(ends)
    lookup, count = Lookup(ids), length_of(ids)
    senders = lookup.find(ends.pop(0).keys)  # Its memory is freed once it has been looked up.
    receivers = lookup.find(ends.pop(0).keys)
    # A name that is on both sides is one node. But two kinds of node may each count from 1.
    if two_kinds and lookup.has_integers:
        sent, received = (np.bincount(end, minlength=count) > 0 for end in (senders, receivers))
        if shared := np.count_nonzero(sent & received):
            raise ValueError(
                f"{edges.sheet.label}: {two_kinds}, and {shared} ids are on both sides, so each "
                "would merge two nodes. Read two kinds of node with gp.io.read_relational. If "
                "they are of one kind, pass one_kind=True."
            )
    listed = _Graphs(graphs or edges, is_own=graphs is not None)
    if "graph_id" not in edges.ids:
        return Structure(np.zeros(count, np.int32), senders, receivers, ids, listed.ids)
    scopes = listed.numbers_in(edges)
    listed.check(scopes)
    senders, receivers = _pairs(scopes, senders, count), _pairs(scopes, receivers, count)
    nodes = sorted_distinct(senders, receivers)
    lookup, (owners, rows) = Lookup(nodes), np.divmod(nodes, max(count, 1))
    return Structure(
        owners, lookup.find(senders), lookup.find(receivers), _rows_of(ids, rows), listed.ids
    )


def _pairs(graphs: np.ndarray, rows: np.ndarray, num_rows: int) -> np.ndarray:
    """One integer for each pair of a graph and a row; -1 if the row is."""
    return np.where(rows < 0, -1, graphs.astype(np.int64) * num_rows + rows)


def _rows_of(ids: Keys, rows: np.ndarray) -> Keys:
    return coded(ids.codes[rows], ids.names) if isinstance(ids, Coded) else ids[rows]
