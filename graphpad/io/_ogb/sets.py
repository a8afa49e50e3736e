"""The nodes, edges and features in OGB's `raw` folder, for one type of each or for several."""

import re
from typing import NamedTuple

import numpy as np

from ..._core.arrays import starts_of
from ..._core.features.index import Index
from ..._core.graphs.graph import Graph
from ..._core.graphs.sets import EdgeSet, NodeSet, as_sizes, named_edge_set, named_node_set
from .._shared.files import Files
from .._text.cells import filled
from .._text.headerless import bare_layout
from .._text.matrix import Matrix
from .._text.numbers import NumberCollector, Spelling
from .labels import has_words, numeric_labels

_KEYS = {"feat": "attributes"}
_MAX_UNSEEN_NODES = 10_000_000  # nodes that neither a feature nor an edge accounts for

Features = dict[str, np.ndarray]


class _RawNodes(NamedTuple):
    """A node set, with the file and line of its largest count for messages."""

    name: str
    counts: np.ndarray
    features: Features
    largest: str


class _RawEdges(NamedTuple):
    """An edge set. The `[edges, 2]` ends count from the start of their node sets."""

    counts: np.ndarray
    ends: np.ndarray
    features: Features


class _ListedLine(NamedTuple):
    """A line that has anything on it, with its cells up to the last that is filled."""

    where: str
    cells: list[str]


def read_one_type(files: Files, raw: str, reverse_edges: bool) -> Graph:
    node_list, edge_list = (
        Matrix(files, files.need(f"{raw}num-{kind}-list.csv")) for kind in ("node", "edge")
    )
    num_graphs = max(len(node_list), len(edge_list))
    counts = _counts(node_list, num_graphs, edge_list.label)
    features = _features(files, raw, "node", int(counts.sum()), node_list.label)
    if species := files.get(f"{raw}species.csv"):  # The proteins data set names this one so.
        reason = f"{node_list.label} calls for {counts.sum()}"
        features["species"] = Matrix(files, species).expect(int(counts.sum()), reason).features()
    nodes = _RawNodes("nodes", counts, features, _largest(node_list, counts))
    edges = _edges(files, raw, edge_list, (nodes, nodes), node_list.label)
    _check_accounted_for([nodes], [edges])
    own = _edge_set("edges", _both_ways(edges) if reverse_edges else edges, "nodes", "nodes")
    globals_ = _features(files, raw, "graph", num_graphs, node_list.label)
    return Graph({"nodes": _node_set(nodes), "edges": own}, globals_ or None)


def read_several_types(files: Files, raw: str, reverse_edges: bool) -> Graph:
    counts_file = files.need(f"{raw}num-node-dict.csv")
    label, types = files.label(counts_file), _node_types(files, raw, counts_file)
    sets: dict[str, NodeSet | EdgeSet] = {}

    def add(name: str, edges: _RawEdges, source: str, target: str, where: str) -> None:
        if name in sets or name in types:
            raise ValueError(f'{where}: this makes a second set called "{name}"; rename one')
        sets[name] = _edge_set(name, edges, source, target)

    relations, triplets = [], _triplets(files, raw, list(types))
    folders = ["___".join(triplet.cells) for triplet in triplets]
    _check_listed(files, f"{raw}relations", folders, "triplet-type-list.csv")
    for folder in ("node-feat", "node-label"):
        _check_listed(files, raw + folder, list(types), "num-node-dict.csv")
    for where, (source, relation, target) in triplets:
        folder = f"{raw}relations/{source}___{relation}___{target}/"
        edge_list = Matrix(files, files.need(f"{folder}num-edge-list.csv"))
        edges = _edges(files, folder, edge_list, (types[source], types[target]), label)
        relations.append(edges)
        if reverse_edges and source == target:
            edges = _both_ways(edges)
        elif reverse_edges:
            reverses = edges._replace(ends=edges.ends[:, ::-1])
            add(f"{target}__rev_{relation}__{source}", reverses, target, source, where)
        add(f"{source}__{relation}__{target}", edges, source, target, where)
    _check_accounted_for(list(types.values()), relations)
    sets |= {name: _node_set(nodes) for name, nodes in types.items()}
    num_graphs = len(next(iter(types.values())).counts)
    return Graph(sets, _features(files, raw, "graph", num_graphs, label) or None)


def _listed_lines(files: Files, name: str) -> list[_ListedLine]:
    label, rows = files.label(name), bare_layout(files, name).all_rows()
    return [_ListedLine(f"{label}, line {row.line.number}", filled(row.cells)) for row in rows]


def _node_types(files: Files, raw: str, name: str) -> dict[str, _RawNodes]:
    lines, label = _listed_lines(files, name), files.label(name)
    if len(lines) < 2 or len(set(lines[0].cells)) != len(lines[0].cells):
        raise ValueError(
            f"{label} needs a line with the distinct names of the node types, and then a line of "
            "counts for each graph"
        )
    header, rows = lines[0].cells, lines[1:]
    counts = np.stack([_type_counts(row, header) for row in rows], axis=1)
    types = {}
    for kind, own in zip(header, counts, strict=True):
        features = _features(files, f"{raw}node-feat/{kind}/", "node", int(own.sum()), label)
        features |= _features(files, f"{raw}node-label/{kind}/", "node", int(own.sum()), label)
        types[kind] = _RawNodes(kind, own, features, rows[int(own.argmax())].where)
    return types


def _type_counts(row: _ListedLine, header: list[str]) -> np.ndarray:
    hint = f"; the first line, {header}, names the types, and the others hold counts"
    collector = NumberCollector("", lambda _: row.where, Spelling(gaps=False), hint)
    collector.add(row.cells)
    numbers = collector.exact().astype(np.float64)
    are_counts = (numbers >= 0) & (numbers < 2**31) & (numbers == np.floor(numbers))
    if len(numbers) != len(header) or not are_counts.all():
        raise ValueError(f"{row.where}: {row.cells} is not a count for each of the types {header}")
    return numbers.astype(np.int64)


def _triplets(files: Files, raw: str, types: list[str]) -> list[_ListedLine]:
    rows = _listed_lines(files, files.need(f"{raw}triplet-type-list.csv"))
    if not rows:
        raise ValueError(f"{files.label(raw + 'triplet-type-list.csv')} lists no relation")
    for where, cells in rows:
        if len(cells) != 3 or not {cells[0], cells[2]} <= set(types):
            raise ValueError(
                f"{where}: {cells} is not a source type, a relation and a target type; the types "
                f"are {types}, and this file has no header"
            )
    return rows


def _check_listed(files: Files, folder: str, listed: list[str], listing: str) -> None:
    found = files.find(rf"{re.escape(folder)}/([^/]+)/[^/]+\.csv")
    if unlisted := sorted({match[1].lower() for match in found} - set(map(str.lower, listed))):
        paths = [f"{folder.rpartition('/')[2]}/{name}" for name in unlisted]
        raise ValueError(
            f"{files.label(folder)} has {unlisted}, which {listing} does not list. Add them to "
            f"it, or leave them out with ignore={paths}."
        )


def _counts(matrix: Matrix, num_graphs: int, other: str) -> np.ndarray:
    counts = matrix.expect(num_graphs, f"{other} has {num_graphs}").integers(1)[:, 0]
    matrix.refuse((counts < 0) | (counts > 2**31 - 1), "is not a possible count")
    return counts.astype(np.int64)


def _largest(matrix: Matrix, counts: np.ndarray) -> str:
    return matrix.where(int(counts.argmax())) if len(counts) else matrix.label


def _features(files: Files, folder: str, kind: str, rows: int, source: str) -> Features:
    columns = {}
    for match in files.find(rf"{re.escape(folder)}{kind}[-_]([^/]+)\.csv"):
        key, name, reason = match[1].lower(), match.string, f"{source} calls for {rows}"
        if key != "label":
            columns[_KEYS.get(key, key)] = Matrix(files, name).expect(rows, reason).features()
        elif kind != "graph" or not has_words(files, name):
            columns[key] = numeric_labels(files, name, rows, reason)
    return columns


def _edges(
    files: Files, folder: str, edge_list: Matrix, nodes: tuple[_RawNodes, _RawNodes], other: str
) -> _RawEdges:
    counts = _counts(edge_list, len(nodes[0].counts), other)
    total, adjacency = int(counts.sum()), Matrix(files, files.need(f"{folder}edge.csv"))
    ends = adjacency.expect(total, f"{edge_list.label} calls for {total}").integers(2)
    for end, own in zip(ends.T, nodes, strict=True):
        stray = np.flatnonzero((end < 0) | (end >= own.counts.astype(np.int32).repeat(counts)))
        if stray.size:
            graph = np.searchsorted(counts.cumsum(), stray[0], side="right")
            noun = "nodes" if own.name == "nodes" else f'nodes of type "{own.name}"'
            raise ValueError(
                f"{adjacency.where(stray[0])}: the edge {ends[stray[0], 0]},{ends[stray[0], 1]} "
                f"leaves graph {graph}, which has {own.counts[graph]} {noun}; node ids count from "
                "0 in each graph"
            )
    if len(counts) > 1:
        if max(own.counts.sum() for own in nodes) >= 2**31:
            ends = ends.astype(np.int64)
        for end, own in zip(ends.T, nodes, strict=True):
            end += starts_of(own.counts).astype(ends.dtype).repeat(counts)
    return _RawEdges(counts, ends, _features(files, folder, "edge", total, edge_list.label))


def _check_accounted_for(types: list[_RawNodes], relations: list[_RawEdges]) -> None:
    """A few bytes must not call for gigabytes."""
    bare = [nodes for nodes in types if not nodes.features]
    total, edges = sum(int(x.counts.sum()) for x in bare), sum(len(x.ends) for x in relations)
    if total > 2 * edges + _MAX_UNSEEN_NODES:
        largest = max(bare, key=lambda nodes: nodes.counts.max())
        raise ValueError(
            f"{largest.largest}: {largest.counts.max()} nodes bring the total to {total}, with "
            f"only {edges} edges and no node features; at most {_MAX_UNSEEN_NODES} nodes may have "
            "neither"
        )


def _both_ways(edges: _RawEdges) -> _RawEdges:
    """Each edge, followed by its reverse."""
    ends = np.hstack([edges.ends, edges.ends[:, ::-1]]).reshape(-1, 2)
    features = {key: column.repeat(2, axis=0) for key, column in edges.features.items()}
    return _RawEdges(2 * edges.counts, ends, features)


def _node_set(nodes: _RawNodes) -> NodeSet:
    return named_node_set(nodes.name, as_sizes(nodes.counts, "n_node"), nodes.features or None)


def _edge_set(name: str, edges: _RawEdges, source: str, target: str) -> EdgeSet:
    ends = Index(edges.ends[:, 0], source), Index(edges.ends[:, 1], target)
    return named_edge_set(name, as_sizes(edges.counts, "n_edge"), *ends, edges.features or None)
