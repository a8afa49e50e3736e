"""Datasets that keep only how many edges each graph has, and search for them when they are read.

Their own columns have the edge set with no rows. Whatever reads graphs gets `SearchedColumns`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array, read_only, starts_of
from .._core.features.index import Index
from .._core.graphs.graph import Graph, field_arrays, schema_of, sizes_of
from .._core.graphs.schema import GLOBALS, Field, Schema
from .._core.graphs.sets import EdgeSet, NodeSet
from .._core.tables.columns import GraphColumns
from .._core.tables.convert import to_graph
from .._core.tables.regroup import regroup_columns, skeletons_of
from .._core.tables.table import Table, total_rows_by_axis
from .._ops.edge_features import SHIFT
from .._padding.batching import unpad
from .._search.host.search import search_on_host
from .._search.systems import GeometryNames, Pairs, systems_of
from .intake import columns_of_graph
from .store.checks import checked_chunks

SEARCH_BYTES = 1 << 18  # of atoms at a time. Their edges may take fifty times that.


class EdgeSearch(NamedTuple):
    """The arguments of `radius_graph`, and the number of edges that it finds in each graph."""

    cutoff: float
    names: GeometryNames
    counts: np.ndarray

    def pairs(self, graph: Graph, first: int) -> Pairs:
        systems = systems_of(graph, self.names, any_dimensions=True)
        return search_on_host(systems, self.cutoff, first)

    def subset(self, ids: np.ndarray | slice) -> "EdgeSearch":
        return self._replace(counts=read_only(self.counts[ids]))

    def to_json(self) -> dict[str, Any]:
        """All but the counts."""
        return {"cutoff": self.cutoff, **self.names._asdict()}

    @classmethod
    def from_json(cls, fields: dict[str, Any], counts: np.ndarray) -> "EdgeSearch":
        names = GeometryNames(*(fields[key] for key in GeometryNames._fields)).checked()
        return cls(float(fields["cutoff"]), names, counts)

    def refusal(self, what: str) -> ValueError:
        return ValueError(
            f'this dataset searches for its "{self.names.edges}" whenever they are read, so '
            f"{what}. To store them, call gp.radius_graph without store_edges=False."
        )


class SearchedColumns(GraphColumns):
    """Columns whose sizes count the edges, and which find those of any graphs that are gathered."""

    def __init__(self, bare: GraphColumns, search: EdgeSearch) -> None:
        counts = {search.names.edges: read_only(search.counts)}
        table = bare.table._replace(sizes={**bare.table.sizes, **counts})
        super().__init__(table, bare.starts, bare.own_starts)
        self._bare, self._search = bare, search

    @property
    def stored(self) -> GraphColumns:
        return self._bare

    def subset(self, ids: np.ndarray | slice) -> GraphColumns:
        return SearchedColumns(self._bare.subset(ids), self._search.subset(ids))

    def graph(self, index: int) -> Graph:
        return GraphColumns(self.gather(slice(index, index + 1))).graph(0)

    def gather(self, ids: np.ndarray | slice = slice(None)) -> Table:
        table, names = self._bare.gather(ids), self._search.names
        pairs = self._search.pairs(_as_graph(table), 0)
        if (differs := pairs.sizes != self._search.counts[ids]).any():
            at = differs.argmax()
            raise ValueError(
                f"graph {np.arange(len(self))[ids][at]} had {self._search.counts[ids][at]} "
                f'"{names.edges}" when they were counted, and a search now finds '
                f"{pairs.sizes[at]}. A pair may lie at the very cutoff, where another machine "
                "rounds otherwise. Call gp.radius_graph again, to count them here."
            )
        firsts = starts_of(table.sizes[names.nodes]).repeat(pairs.sizes)
        found = pairs.senders - firsts, pairs.receivers - firsts, pairs.shift
        columns = list(table.columns)
        own = [i for i, column in enumerate(table.schema.columns) if column.axis == names.edges]
        for number, array in zip(own, found, strict=False):  # Some edges have no shift.
            columns[number] = array
        return table._replace(sizes={**table.sizes, names.edges: pairs.sizes}, columns=columns)


def _as_graph(table: Table) -> Graph:
    return to_graph(table, total_rows_by_axis(table))


def _no_edges(like: Graph, names: GeometryNames, num_graphs: int) -> EdgeSet:
    """The set that a search of such graphs makes, but with no rows in it."""
    axes = systems_of(like, names, any_dimensions=True).pbc.shape[1]
    ends = Index(np.zeros(0, np.int32), names.nodes)
    features = {SHIFT: np.zeros((0, axes), np.int32)} if axes else None
    return EdgeSet(np.zeros(num_graphs, np.int32), ends, ends, features)


def with_empty_edge_set(columns: GraphColumns, names: GeometryNames) -> GraphColumns:
    """The same arrays, beside the set that a search makes, or in place of one of its name."""
    edges = _no_edges(_as_graph(columns.gather(slice(1))), names, len(columns))
    blank = Graph({names.nodes: NodeSet(edges.sizes), names.edges: edges})
    sources = [columns, columns_of_graph(blank, "radius_graph")]
    (sets, globals_), (new, _) = skeletons_of(sources)
    return regroup_columns(sources, ({**sets, names.edges: new[names.edges]}, globals_))


def leaving_edges_out(
    function: Callable[[Graph, int], Any], search: EdgeSearch
) -> Callable[[Graph, int], Any]:
    """An edit of chunks that leaves out the edges, and counts them again if atoms have moved."""
    names = search.names

    def edit(chunk: Graph, first: int) -> Any:
        result = function(chunk, first)
        if not isinstance(result, Graph) or names.edges not in schema_of(result).sets:
            return result
        result = unpad(result)
        _check_edit(search, schema_of(chunk), schema_of(result))
        if not _are_equal(_arrays_of(chunk, names.edges), _arrays_of(result, names.edges)):
            raise search.refusal("an edit of those edges would be lost")
        blank = _no_edges(result, names, result.num_graphs)
        bare = result.replace(sets={**result.sets, names.edges: blank})
        before = systems_of(chunk, names, any_dimensions=True)
        after = systems_of(bare, names, any_dimensions=True)
        if not _are_equal(before._asdict(), after._asdict()):
            search.counts[first:][: chunk.num_graphs] = search.pairs(bare, first).sizes
        return bare

    return edit


def _check_edit(search: EdgeSearch, before: Schema, after: Schema) -> None:
    if any(column.into == search.names.edges for column in after.columns):
        raise search.refusal("nothing that it keeps can point at them")
    old = {field.label for field in _read_by(search.names, before)}
    new = {field.label for field in _read_by(search.names, after)}
    if old - new:
        raise search.refusal(f"it cannot do without {sorted(old - new)}")


def _read_by(names: GeometryNames, schema: Schema) -> list[Field]:
    """The positions, which may be a set's one bare array, the cell and `pbc`."""
    places = {
        (names.nodes, ()),
        (names.nodes, (names.positions,)),
        (GLOBALS, (names.cell,)),
        (GLOBALS, (names.pbc,)),
    }
    return [field for field in schema.fields if (field.owner, field.path) in places]


def _are_equal(first: Mapping[str, Array], second: Mapping[str, Array]) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def _arrays_of(graph: Graph, name: str) -> dict[str, Array]:
    fields = [field for field in schema_of(graph).fields if field.owner == name]
    return {name: sizes_of(graph, name)} | {f.label: field_arrays(graph, f)[0] for f in fields}


def counted(tables: Iterable[Table], search: EdgeSearch) -> Iterator[Table]:
    """The same tables. As each passes, its graphs' entries of `search.counts` are written."""
    first = 0
    for table in tables:
        for start, piece in GraphColumns(table).chunks(most_bytes=SEARCH_BYTES):
            sizes = search.pairs(_as_graph(piece), first + start).sizes
            search.counts[first + start :][: len(sizes)] = sizes
        first += table.num_graphs
        yield table


def recounted(search: EdgeSearch, before: GraphColumns, after: GraphColumns) -> EdgeSearch:
    """The search for columns that have some new features."""
    _check_edit(search, before.table.schema, after.table.schema)
    old, new = geometry_of(before.table, search.names), geometry_of(after.table, search.names)
    if old.keys() == new.keys() and all(old[label] is new[label] for label in old):
        return search
    return counted_in(after, search)


def counted_in(columns: GraphColumns, search: EdgeSearch) -> EdgeSearch:
    search = search._replace(counts=np.zeros(len(columns), np.int32))
    for _ in counted((table for _, table in checked_chunks(columns)), search):
        pass
    return search


def geometry_of(table: Table, names: GeometryNames) -> dict[str, Array]:
    """By label, the columns that a search reads."""
    return {f.label: table.columns[f.columns[0]] for f in _read_by(names, table.schema)}


def joined_search(searches: Sequence[EdgeSearch | None]) -> EdgeSearch | None:
    """The search of some datasets end to end."""
    described = ["stored edges" if x is None else x.to_json() for x in searches]
    if odd := [i for i, text in enumerate(described) if text != described[0]]:
        raise ValueError(
            f"dataset 0 has {described[0]}, and dataset {odd[0]} has {described[odd[0]]}; concat "
            "needs all to come from one kind of call of gp.radius_graph"
        )
    if searches[0] is None:
        return None
    counts = [search.counts for search in searches if search is not None]
    return searches[0]._replace(counts=np.concatenate(counts))
