"""Record columns as a heterogeneous graph."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core.arrays import rows_of_runs, splits_of
from ..._core.features.index import Index
from ..._core.features.ragged import Ragged
from ..._core.graphs.graph import Graph
from ..._core.graphs.sets import EdgeSet, NodeSet
from .._shared.places import row_of_value
from .columns import KINDS, SCALARS, DeclaredFeature, RecordColumns


def decode(columns: RecordColumns, features: Sequence[DeclaredFeature]) -> Graph:
    """See `RecordSchema.decode`."""
    expected = {*SCALARS, "attribute", "weight", *(f"{kind}_feature_index" for kind in KINDS)}
    if undeclared := columns.names - expected - {feature.column for feature in features}:
        name = min(undeclared)
        raise ValueError(f'{columns.where(0)}: the schema does not declare the column "{name}"')
    ids, sources, targets, types = (columns.scalars(*pair) for pair in SCALARS.items())
    weighted = "weight" in columns.names
    weights = columns.scalars("weight", "float32") if weighted else np.ones(len(ids), np.float32)
    marks = np.char.lower(np.char.strip(columns.need("attribute").values.astype(str)))
    is_known = np.isin(marks, list(KINDS.values()))
    if not is_known.all():
        row = int(is_known.argmin())
        raise ValueError(f'{columns.where(row)}: "attribute" is "{marks[row]}", not "n" or "e"')
    stored = {
        kind: _read_features(columns, kind, marks == mark, features) for kind, mark in KINDS.items()
    }

    def features_of(kind: str, rows: np.ndarray) -> dict[str, Any]:
        found = {"id": ids[rows], "weight": weights[rows]}
        for values in stored[kind]:
            found |= values.take(rows)
        return found

    nodes = np.flatnonzero(marks == "n")
    nodes = nodes[np.argsort(ids[nodes], kind="stable")]
    if not nodes.size:
        raise ValueError(f"{columns.where(0)}: there is no node among the rows")
    if len(repeats := np.flatnonzero(ids[nodes[1:]] == ids[nodes[:-1]])):
        at = repeats[0]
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
        if len(dangling := np.flatnonzero(ids[end[edges]] != wanted)):
            at = dangling[0]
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
        if len(misshapen := np.flatnonzero(present & ~feature.fits(lengths))):
            row = misshapen[0]
            raise ValueError(
                f'{columns.where(row)}: "{feature.column}" has {lengths[row]} values, '
                f"and its declared shape is {feature.shape}"
            )
        if len(unlisted := np.flatnonzero(~present.repeat(lengths) & (values != 0))):
            row = row_of_value(lengths, unlisted[0])
            raise ValueError(
                f'{columns.where(row)}: "{feature.column}" has a value, but '
                f'"{feature.kind}_feature_index" does not list {feature.number}'
            )
        self._feature, self._present, self._values = feature, present, values
        self._starts, self._lengths = lengths.cumsum() - lengths, lengths * present
        self._unit = abs(int(np.prod(feature.shape)))
        seen = np.unique(lengths[present])
        self._length: int | None = None  # that of every row, unless they differ
        if len(seen) <= 1:
            self._length = int(seen[0]) if len(seen) else self._unit

    def take(self, rows: np.ndarray) -> dict[str, Any]:
        shape, lengths, present = self._feature.shape, self._lengths[rows], self._present[rows]
        splits = splits_of(lengths)
        picked = rows_of_runs(self._starts[rows], lengths)
        values: Any = self._values[picked]
        if self._length is not None:
            dense = np.zeros((len(rows), self._length), values.dtype)
            dense[present] = values.reshape(present.sum(), self._length)
            sizes = [self._length // self._unit if size < 0 else size for size in shape]
            values = dense.reshape(len(rows), *sizes)
        elif shape[0] == -1:
            values = Ragged(values.reshape(-1, *shape[1:]), [splits // self._unit])
        else:
            values = Ragged(values, [splits])
        return {self._feature.key: values, f"has_{self._feature.key}": present}


def _read_features(
    columns: RecordColumns, kind: str, own: np.ndarray, features: Sequence[DeclaredFeature]
) -> list[_Stored]:
    declared, name = [f for f in features if f.kind == kind], f"{kind}_feature_index"
    numbers, lengths = columns.lists(name, np.dtype(np.int32))
    rows = np.arange(len(lengths)).repeat(lengths)
    known = (numbers == -1) | (own[rows] & (numbers >= 1) & (numbers <= len(declared)))
    if not known.all():
        at = int(known.argmin())
        allowed = f"{len(declared)} are declared" if own[rows[at]] else f"this row is no {kind}"
        raise ValueError(f'{columns.where(rows[at])}: "{name}" lists {numbers[at]}, but {allowed}')
    masks = (np.bincount(rows[numbers == f.number], minlength=len(own)) > 0 for f in declared)
    return [_Stored(columns, *pair) for pair in zip(declared, masks, strict=True)]
