"""The TU format (Morris et al. 2020)."""

import numpy as np

from .._data.dataset import Dataset
from ._assemble import assemble
from ._files import MAX_UNPACKED_BYTES, Files, PathLike, only_one
from ._matrix import Matrix

MARK = r"(.+)_(?:A|graph_indicator)\.txt"


def read_tu(path: PathLike, *, max_unpacked_bytes: int = MAX_UNPACKED_BYTES) -> Dataset:
    """Read a TU data set from a folder or its published zip.

    Every graph is kept, the empty ones too, and so is every edge, repeats included. Nodes, edges
    and globals are each a dict with what the files hold, or `None`: `"label"` (as stored, and
    `[rows]` if it has one column) and `"attributes"` (float32 `[rows, columns]`).

    Raises:
        FileNotFoundError: If a required file is missing.
        ValueError: Naming the file and line, if a file is short or an edge crosses graphs; or if
            the archive unpacks to more than `max_unpacked_bytes`.
    """
    files = Files(path, max_unpacked_bytes)
    has_edges = files.find(r".+_A\.txt")
    mark = only_one(
        files, r"(.+)_A\.txt" if has_edges else MARK, "NAME_A.txt, so it is no TU data set"
    )
    prefix = mark[1]
    adjacency = Matrix(files, files.need(f"{prefix}_A.txt"))
    indicator = Matrix(files, files.need(f"{prefix}_graph_indicator.txt"))

    def matrices(kind: str) -> dict[str, Matrix]:
        names = {
            "label": f"{prefix}_{kind}_labels.txt",
            "attributes": f"{prefix}_{kind}_attributes.txt",
        }
        return {key: Matrix(files, found) for key, n in names.items() if (found := files.get(n))}

    # Only the labels show how many graphs there are: the last ones may have no nodes.
    per_graph = matrices("graph")
    if not per_graph:
        files.need(f"{prefix}_graph_labels.txt")
    counted = max(per_graph.values(), key=lambda matrix: len(matrix.values))
    num_graphs, owners, ends = (
        len(counted.values),
        indicator.integers(1)[:, 0],
        adjacency.integers(2),
    )
    indicator.refuse(owners < 1, "is no graph id; they count from 1")
    indicator.refuse(
        owners > num_graphs,
        f"is no graph id, or {counted.label} ends early: it lists {num_graphs} graphs",
    )
    adjacency.refuse(ends < 1, "is no node id; they count from 1")
    adjacency.refuse(
        ends > len(owners),
        f"is no node id, or {indicator.label} ends early: it lists {len(owners)} nodes",
    )
    graphs = owners[ends - 1]
    for edge in np.flatnonzero(graphs[:, 0] != graphs[:, 1])[:1]:
        raise ValueError(
            f"{adjacency.where(edge)}: the edge {ends[edge, 0]}, {ends[edge, 1]} crosses from "
            f"graph {graphs[edge, 0]} to graph {graphs[edge, 1]}; an edge stays inside its graph"
        )

    def features(found: dict[str, Matrix], source: Matrix) -> dict[str, np.ndarray]:
        columns = {}
        for key, matrix in found.items():
            matrix.expect(len(source.values), f"{source.label} has {len(source.values)}")
            values = matrix.features() if key == "label" else matrix.floats()
            columns[key] = values[:, 0] if key == "label" and values.shape[1] == 1 else values
        return columns

    nodes, edges = features(matrices("node"), indicator), features(matrices("edge"), adjacency)
    return assemble(num_graphs, owners - 1, ends - 1, nodes, edges, features(per_graph, counted))[0]
