"""The raw CSV layout of the Open Graph Benchmark (Hu et al. 2020)."""

import re
import warnings

import numpy as np

from .._core.graph import Graph
from .._data.dataset import Dataset
from ._cells import delimiter_of, split_rows
from ._files import MAX_UNPACKED_BYTES, Files, PathLike, only_one
from ._matrix import Matrix

MARK = r"((?:.*/)?)num-(?:node|edge)-list\.csv"

_KEYS = {"feat": "attributes"}
_MAX_UNSEEN_NODES = 10_000_000  # nodes that neither a feature nor an edge accounts for


def read_ogb(
    path: PathLike, *, reverse_edges: bool = True, max_unpacked_bytes: int = MAX_UNPACKED_BYTES
) -> Dataset:
    """Read an OGB data set from its folder (the one that holds `raw/`) or its zip.

    Nodes, edges and globals are each a dict of `[rows, columns]` arrays, or `None`:
    `"attributes"` from `*-feat.csv`, `"label"` from `*-label.csv`, and other files by their names.
    Empty labels are NaN. `data.splits` has `"train"`, `"valid"` and `"test"`, or
    `"scaffold/train"` and so on if there are several schemes. `data.info["smiles"]` comes from
    `mapping/mol.csv`, if there is one.

    Args:
        path: The folder or the zip.
        reverse_edges: Follow each edge with its reverse, as OGB does for its molecules.
        max_unpacked_bytes: The most that the compressed files may unpack to, in all.
    """
    files = Files(path, max_unpacked_bytes)
    has_nodes = files.find(r"(.*/)?num-node-list\.csv")
    pattern = MARK.replace("(?:node|edge)", "node") if has_nodes else MARK
    raw = only_one(files, pattern, "raw/num-node-list.csv.gz, so it is no OGB data set")[1]
    node_list, edge_list, adjacency = (
        Matrix(files, files.need(f"{raw}{name}.csv"))
        for name in ("num-node-list", "num-edge-list", "edge")
    )
    num_graphs = max(len(node_list.values), len(edge_list.values))
    n_node, n_edge = (
        _counts(node_list, num_graphs, edge_list),
        _counts(edge_list, num_graphs, node_list),
    )

    def features(kind: str, rows: int, source: Matrix) -> dict[str, np.ndarray]:
        columns = {}
        for match in files.find(rf"{re.escape(raw)}{kind}[-_]([^/]+)\.csv"):
            key = match[1].lower()
            matrix = Matrix(files, match.string, rows if key == "label" else None)
            matrix.expect(rows, f"{source.label} calls for {rows}")
            columns[_KEYS.get(key, key)] = matrix.features()
        return columns

    total_nodes, total_edges = int(n_node.sum()), int(n_edge.sum())
    ends = adjacency.expect(total_edges, f"{edge_list.label} calls for {total_edges}").integers(2)
    nodes, edges = (
        features("node", total_nodes, node_list),
        features("edge", total_edges, edge_list),
    )
    if not nodes and total_nodes > 2 * total_edges + _MAX_UNSEEN_NODES:
        raise ValueError(
            f"{node_list.where(int(n_node.argmax()))}: {n_node.max()} nodes bring the total to "
            f"{total_nodes}, with only {total_edges} edges and no node features; at most "
            f"{_MAX_UNSEEN_NODES} nodes may have neither"
        )
    limits = n_node.repeat(n_edge)[:, None]
    for edge in np.flatnonzero(((ends < 0) | (ends >= limits)).any(axis=1))[:1]:
        graph = np.searchsorted(n_edge.cumsum(), edge, side="right")
        raise ValueError(
            f"{adjacency.where(edge)}: the edge {ends[edge, 0]},{ends[edge, 1]} leaves graph "
            f"{graph}, which has {n_node[graph]} nodes; node ids count from 0 in each graph"
        )
    ends = ends + (n_node.cumsum() - n_node).repeat(n_edge)[:, None]
    senders, receivers = ends.T
    if reverse_edges:
        senders, receivers, n_edge = ends.ravel(), ends[:, ::-1].ravel(), 2 * n_edge
        edges = {key: column.repeat(2, axis=0) for key, column in edges.items()}
    whole = Graph.from_edges(
        senders,
        receivers,
        n_node,
        n_edge=n_edge,
        nodes=nodes or None,
        edges=edges or None,
        globals=features("graph", num_graphs, node_list) or None,
    )
    root = re.sub(r"(?i)raw/$", "", raw)
    splits = _splits(files, root, num_graphs)
    return Dataset(whole, splits=splits, info=_info(files, root, num_graphs))


def _counts(matrix: Matrix, num_graphs: int, other: Matrix) -> np.ndarray:
    counts = matrix.expect(num_graphs, f"{other.label} has {num_graphs}").integers(1)[:, 0]
    matrix.refuse((counts < 0) | (counts >= 2**31), "is not a possible count")
    return counts


def _splits(files: Files, root: str, num_graphs: int) -> dict[str, np.ndarray]:
    found = files.find(rf"{re.escape(root)}split/([^/]+)/([^/]+)\.csv")
    several, splits = len({match[1] for match in found}) > 1, {}
    for match in found:
        matrix = Matrix(files, match.string)
        ids = matrix.integers(1)[:, 0]
        matrix.refuse(
            (ids < 0) | (ids >= num_graphs),
            f"is not one of the {num_graphs} graphs; only splits of whole graphs are read",
        )
        splits[f"{match[1]}/{match[2]}".lower() if several else match[2].lower()] = ids
    return splits


def _info(files: Files, root: str, num_graphs: int) -> dict[str, list[str]]:
    """The graphs are whole without their names, so a fault here is only a warning."""
    name = files.get(f"{root}mapping/mol.csv")
    try:
        return {} if name is None else {"smiles": _smiles(files, name, num_graphs)}
    except (OSError, ValueError) as error:
        warnings.warn(f'{error}. The graphs were read without info["smiles"].', stacklevel=3)
        return {}


def _smiles(files: Files, name: str, num_graphs: int) -> list[str]:
    text, label = files.text(name), files.label(name)
    rows = [row for row in split_rows(text, delimiter_of(text), label) if any(row[1])]
    header = [cell.lower() for cell in rows[0][1]] if rows else []
    if "smiles" not in header:
        raise ValueError(f'{label} has no column "smiles" in its first line')
    for line, cells in rows[1:]:
        if len(cells) != len(header):
            raise ValueError(
                f"{label}, line {line}: there are {len(cells)} values, and the header has "
                f"{len(header)}"
            )
    if len(rows) - 1 != num_graphs:
        raise ValueError(f"{label} has {len(rows) - 1} rows, and there are {num_graphs} graphs")
    column = header.index("smiles")
    return [cells[column] for _, cells in rows[1:]]
