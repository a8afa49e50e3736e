"""From the ids in the tables to each node's graph and each edge's nodes."""

import unicodedata
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import is_first_of_run
from .._keys import Coded, Keys, as_text, coded, length_of, show, spelled_integers
from .choices import Contents
from .lookup import Lookup
from .strays import warn_of_stray_edges, warn_of_unused_strays


class Links(NamedTuple):
    """The nodes and edges in the tables' order, with the ids of the nodes and the graphs."""

    owners: np.ndarray
    senders: np.ndarray
    receivers: np.ndarray
    node_ids: Keys
    graph_ids: Keys


class _Graphs:
    """The graphs, from their own table, or in the order in which another first names them."""

    def __init__(self, table: Contents, *, is_own: bool) -> None:
        ids = table.ids.get("graph_id", np.zeros(1, np.int64))
        self._label, self._lookup = table.sheet.label, Lookup(ids)
        first = self._lookup.find(ids)
        is_first = first == np.arange(len(first))
        if is_own and not is_first.all():
            row = int(is_first.argmin())
            where, earlier = table.sheet.where(row), table.sheet.where(first[row])
            raise ValueError(f"{where}: graph {show(ids, row)} is also at {earlier}")
        self._numbers = np.append(is_first.cumsum(dtype=np.int32) - 1, np.int32(-1))
        self.ids = _rows_of(ids, np.flatnonzero(is_first))

    def numbers_in(self, table: Contents) -> np.ndarray:
        numbers = self._numbers[self._lookup.find(ids := table.ids["graph_id"])]
        if (numbers < 0).any():
            row = int(numbers.argmin())
            raise ValueError(
                f"{table.sheet.where(row)}: graph {show(ids, row)} is not in {self._label}"
            )
        return numbers


def link(nodes: Contents, edges: Contents, graphs: Contents | None) -> Links:
    """Look up each edge's ends. They are matched within its graph if the edges say which."""
    ids = nodes.ids["node_id"]
    listed = _Graphs(graphs or nodes, is_own=graphs is not None)
    is_grouped, is_scoped = "graph_id" in nodes.ids, "graph_id" in edges.ids
    owners = listed.numbers_in(nodes) if is_grouped else np.zeros(length_of(ids), np.int32)
    by_id = Lookup(ids)
    by_graph = Lookup(_pairs(owners, by_id.find(ids), len(owners))) if is_scoped else None

    def rows_of(column: Keys, scopes: np.ndarray) -> np.ndarray:
        rows = by_id.find(column)
        return rows if by_graph is None else by_graph.find(_pairs(scopes, rows, len(owners)))

    def name(column: Keys, row: int, scopes: np.ndarray) -> str:
        of_graph = f" of graph {show(listed.ids, scopes[row])}" if is_scoped else ""
        return f"node {show(column, row)}{of_graph}"

    first = rows_of(ids, owners)
    if len(repeats := np.flatnonzero(first != np.arange(len(first)))):
        row, hint = repeats[0], ""
        if not is_grouped:
            hint = (
                "; if the tables hold several graphs, name the column that says which in graph_id"
            )
        elif not is_scoped:
            hint = f"; if ids restart in each graph, give {edges.sheet.label} a graph-id column too"
        raise ValueError(
            f"{nodes.sheet.where(row)}: {name(ids, row, owners)} is also at "
            f"{nodes.sheet.where(first[row])}{hint}"
        )

    scopes, ends = listed.numbers_in(edges) if is_scoped else owners, []
    for option in ("source", "target"):
        column = edges.ids.pop(option)  # Its memory is freed as soon as it has been looked up.
        ends.append(rows_of(column, scopes))
        if ends[-1].min(initial=0) < 0:
            row = int(ends[-1].argmin())
            raise ValueError(
                f"{edges.sheet.where(row)}: {name(column, row, scopes)} is not in "
                f"{nodes.sheet.label}"
            )
    if is_grouped and len(crossing := np.flatnonzero(owners[ends[0]] != owners[ends[1]])):
        start, end = (show(listed.ids, owners[rows[crossing[0]]]) for rows in ends)
        raise ValueError(
            f"{edges.sheet.where(crossing[0])}: the edge crosses from graph {start} to graph {end}"
        )
    warn_of_unused_strays(nodes.sheet, ids, ends, "node")
    return Links(owners, ends[0], ends[1], ids, listed.ids)


def link_edges_alone(edges: Contents, graphs: Contents | None) -> Links:
    """The nodes are the ids that the edges name, in ascending order within each graph."""
    ends = [edges.ids.pop(option) for option in ("source", "target")]
    if any(isinstance(column, Coded) for column in ends):
        ends = [_composed(as_text(column)) for column in ends]
    ids = _distinct(*ends)
    warn_of_stray_edges(edges.sheet, ends, ids)
    lookup, count = Lookup(ids), length_of(ids)
    senders, receivers = (lookup.find(column) for column in ends)
    listed = _Graphs(graphs or edges, is_own=graphs is not None)
    if "graph_id" not in edges.ids:
        return Links(np.zeros(count, np.int32), senders, receivers, ids, listed.ids)
    scopes = listed.numbers_in(edges)
    senders, receivers = _pairs(scopes, senders, count), _pairs(scopes, receivers, count)
    nodes = _sorted_distinct(senders, receivers)
    lookup, (owners, rows) = Lookup(nodes), np.divmod(nodes, max(count, 1))
    return Links(
        owners, lookup.find(senders), lookup.find(receivers), _rows_of(ids, rows), listed.ids
    )


def _pairs(graphs: np.ndarray, rows: np.ndarray, num_rows: int) -> np.ndarray:
    """One integer for each pair of a graph and a row; -1 if the row is."""
    return np.where(rows < 0, -1, graphs.astype(np.int64) * num_rows + rows)


def _rows_of(ids: Keys, rows: np.ndarray) -> Keys:
    return coded(ids.codes[rows], ids.names) if isinstance(ids, Coded) else ids[rows]


def _composed(ids: Coded) -> Coded:
    """An accent may be part of its letter or follow it. Either way it is the same node."""
    return coded(ids.codes, [unicodedata.normalize("NFC", name) for name in ids.names])


def _sorted_distinct(*columns: np.ndarray) -> np.ndarray:
    values = np.concatenate(columns)
    values.sort()
    return values[is_first_of_run(values)]


def _distinct(*columns: Keys) -> Keys:
    if not isinstance(columns[0], Coded):
        return _sorted_distinct(*map(np.asarray, columns))
    names = list({name for column in columns for name in as_text(column).names})
    values = sorted(set[Any](spelled_integers(names) or names))
    return Coded(np.arange(len(values), dtype=np.int32), list(map(str, values)))
