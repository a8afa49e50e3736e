"""Record columns as a heterogeneous graph, and a graph as nodes and edges again."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core.arrays import rows_of_runs, splits_of
from ..._core.features.index import Index
from ..._core.features.ragged import Ragged
from ..._core.graphs.graph import Graph
from ..._core.graphs.sets import EdgeSet, NodeSet
from .columns import KINDS, SCALARS, DeclaredFeature, RecordColumns


def decode(columns: RecordColumns, features: Sequence[DeclaredFeature]) -> Graph:
    """See `RecordSchema.decode`."""
    expected = {*SCALARS, "attribute", "weight", *(f"{kind}_feature_index" for kind in KINDS)}
    for name in sorted(columns.names - expected - {feature.column for feature in features})[:1]:
        raise ValueError(f'{columns.where(0)}: the schema does not declare the column "{name}"')
    ids, sources, targets, types = (columns.scalars(*pair) for pair in SCALARS.items())
    weighted = "weight" in columns.names
    weights = columns.scalars("weight", "float32") if weighted else np.ones(len(ids), np.float32)
    marks = np.char.lower(np.char.strip(columns.need("attribute")[0].astype(str)))
    for row in np.flatnonzero(~np.isin(marks, list(KINDS.values())))[:1]:
        raise ValueError(f'{columns.where(row)}: "attribute" is "{marks[row]}", not "n" or "e"')
    stored = [
        part
        for kind, mark in KINDS.items()
        for part in _read_features(columns, kind, marks == mark, features)
    ]

    def features_of(kind: str, rows: np.ndarray) -> dict[str, Any]:
        found = {"id": ids[rows], "weight": weights[rows]}
        for part in stored:
            found |= part.take(rows) if part.feature.kind == kind else {}
        return found

    nodes = np.flatnonzero(marks == "n")
    nodes = nodes[np.argsort(ids[nodes], kind="stable")]
    if not nodes.size:
        raise ValueError(f"{columns.where(0)}: there is no node among the rows")
    for at in np.flatnonzero(ids[nodes[1:]] == ids[nodes[:-1]])[:1]:
        raise ValueError(
            f"{columns.where(nodes[at + 1])}: node id {ids[nodes[at]]} is also at "
            f"{columns.where(nodes[at])}; node ids are unique across all types"
        )
    sets: dict[str, NodeSet | EdgeSet] = {}
    places = np.zeros(len(ids), np.int64)  # each node's row in its set
    for (kind,), rows in _groups(nodes, [types[nodes]]):
        places[rows] = np.arange(len(rows))
        sets[f"node_{kind}"] = NodeSet(len(rows), features_of("node", rows))

    edges = np.flatnonzero(marks == "e")
    edges = edges[np.lexsort((targets[edges], sources[edges], ids[edges]))]
    first, second = np.zeros((2, len(ids)), np.int64)  # the rows of each edge's nodes
    for end, wanted in ((first, sources[edges]), (second, targets[edges])):
        end[edges] = nodes[np.minimum(np.searchsorted(ids[nodes], wanted), len(nodes) - 1)]
        for at in np.flatnonzero(ids[end[edges]] != wanted)[:1]:
            raise ValueError(
                f"{columns.where(edges[at])}: edge {ids[edges[at]]} dangles: "
                f"there is no node {wanted[at]}"
            )
    keys = [types[first[edges]], types[edges], types[second[edges]]]
    for (source, kind, target), rows in _groups(edges, keys):
        senders = Index(places[first[rows]], f"node_{source}")
        receivers = Index(places[second[rows]], f"node_{target}")
        name = f"edge_{source}_{kind}_{target}"
        sets[name] = EdgeSet(len(rows), senders, receivers, features_of("edge", rows))
    return Graph(sets)


def _groups(rows: np.ndarray, keys: list[np.ndarray]) -> Iterator[tuple[list[int], np.ndarray]]:
    """`rows`, split by their keys, in their order within each group."""
    order = np.lexsort(keys)
    table = np.stack(keys, axis=1)[order]
    firsts = np.flatnonzero(np.append(True, (table[1:] != table[:-1]).any(axis=1))[: len(rows)])
    return zip(table[firsts].tolist(), np.split(rows[order], firsts[1:]), strict=False)


class _Stored:
    """One feature's values in the rows that have it."""

    def __init__(
        self, columns: RecordColumns, feature: DeclaredFeature, present: np.ndarray
    ) -> None:
        values, lengths = columns.lists(feature.column, feature.dtype)
        for row in np.flatnonzero(present & ~feature.fits(lengths))[:1]:
            raise ValueError(
                f'{columns.where(row)}: "{feature.column}" has {lengths[row]} values, '
                f"and its declared shape is {feature.shape}"
            )
        for row in np.arange(len(lengths)).repeat(lengths)[
            ~present.repeat(lengths) & (values != 0)
        ][:1]:
            raise ValueError(
                f'{columns.where(row)}: "{feature.column}" has a value, but '
                f'"{feature.kind}_feature_index" does not list {feature.number}'
            )
        self.feature, self._present, self._values = feature, present, values
        self._starts, self._lengths = lengths.cumsum() - lengths, lengths * present
        self._unit = abs(int(np.prod(feature.shape)))
        seen = np.unique(lengths[present])
        self._length = None if len(seen) > 1 else int(seen[0]) if len(seen) else self._unit

    def take(self, rows: np.ndarray) -> dict[str, Any]:
        shape, lengths, present = self.feature.shape, self._lengths[rows], self._present[rows]
        splits = splits_of(lengths)
        picked = rows_of_runs(self._starts[rows], lengths)
        values: Any = self._values[picked]
        if self._length is not None:
            dense = np.zeros((len(rows), self._length), values.dtype)
            dense[present] = values.reshape(present.sum(), self._length)
            values = dense.reshape(
                len(rows), *(self._length // self._unit if n < 0 else n for n in shape)
            )
        elif shape[0] == -1:
            values = Ragged(values.reshape(-1, *shape[1:]), [splits // self._unit])
        else:
            values = Ragged(values, [splits])
        return {self.feature.key: values, f"has_{self.feature.key}": present}


def _read_features(
    columns: RecordColumns, kind: str, own: np.ndarray, features: Sequence[DeclaredFeature]
) -> list[_Stored]:
    declared, name = [f for f in features if f.kind == kind], f"{kind}_feature_index"
    numbers, lengths = columns.lists(name, np.dtype(np.int32))
    rows = np.arange(len(lengths)).repeat(lengths)
    known = (numbers == -1) | (own[rows] & (numbers >= 1) & (numbers <= len(declared)))
    for at in np.flatnonzero(~known)[:1]:
        allowed = f"{len(declared)} are declared" if own[rows[at]] else f"this row is no {kind}"
        raise ValueError(f'{columns.where(rows[at])}: "{name}" lists {numbers[at]}, but {allowed}')
    masks = (np.bincount(rows[numbers == f.number], minlength=len(own)) > 0 for f in declared)
    return [_Stored(columns, *pair) for pair in zip(declared, masks, strict=True)]


def items_of(graph: Graph) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The nodes and the edges of a decoded graph, as the dicts that a schema encodes."""
    nodes: list[dict[str, Any]] = []
    edges: list[dict[str, Any]] = []
    sets = graph.sets
    for name, rows in sets.items():
        is_edges = isinstance(rows, EdgeSet)
        match = re.fullmatch(r"edge_-?\d+_(-?\d+)_-?\d+" if is_edges else r"node_(-?\d+)", name)
        if not match or not isinstance(rows.features, dict) or "id" not in rows.features:
            raise ValueError(
                f'"{name}" cannot be encoded: sets are named node_TYPE or edge_SOURCE_TYPE_TARGET, '
                'and their features are a dict with an "id", as decode gives them'
            )
    for name, rows in sets.items():
        columns = {
            key: value.to_list() if isinstance(value, Ragged) else np.asarray(value).tolist()
            for key, value in rows.features.items()
        }
        if isinstance(rows, EdgeSet):
            for key, end in (("src_id", rows.senders), ("dst_id", rows.receivers)):
                columns[key] = sets[end.into].features["id"][end.values].tolist()
        kind = int(name.split("_")[2 if isinstance(rows, EdgeSet) else 1])
        masks = {
            key.removeprefix("has_"): columns.pop(key)
            for key in list(columns)
            if key.startswith("has_")
        }
        for row in range(rows.num_rows):
            item = {k: v[row] for k, v in columns.items() if k not in masks or masks[k][row]}
            (edges if isinstance(rows, EdgeSet) else nodes).append({**item, "type": kind})
    nodes.sort(key=lambda item: item["id"])
    edges.sort(key=lambda item: item["id"])
    return nodes, edges
