"""The TU format (Morris et al. 2020)."""

import numpy as np

from .._core.features.ragged import Ragged
from .._data.dataset import Dataset, dataset_of_graph
from ._shared.assemble import assemble
from ._shared.files import MAX_UNPACKED_BYTES, Files, PathLike, only_one
from ._text.matrix import Matrix, may_have_decimal_commas
from ._text.numbers import check_decimal

TU_FILE = r"(.+)_(?:A|graph_indicator)\.txt"


def read_tu(
    path: PathLike, *, decimal: str | None = None, max_unpacked_bytes: int = MAX_UNPACKED_BYTES
) -> Dataset:
    """Read a TU data set from a folder or its published zip.

    Every graph is kept, the empty ones too, and so is every edge, repeats included. Nodes, edges
    and globals are each a dict with what the files hold, or `None`: `"label"` (as stored, and
    `[rows]` if it has one column) and `"attributes"` (floats, `[rows, columns]`). The labels of
    the temporal data sets, whose lines have any number of pairs, are a `Ragged`.

    Args:
        path: The folder or the zip.
        decimal: The decimal mark of the attributes, `"."` or `","`. It settles whether a line
            such as `1,5` is two numbers or one.
        max_unpacked_bytes: The most that the compressed files may unpack to, in all.

    Raises:
        FileNotFoundError: If a required file is missing.
        ValueError: Naming the file and line, if a file is short or an edge crosses graphs; or if
            the archive unpacks to more than `max_unpacked_bytes`.

    >>> import pathlib, tempfile
    >>> files = {"X_A.txt": "1, 2", "X_graph_indicator.txt": "1\\n1", "X_graph_labels.txt": "5"}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for name, text in files.items():
    ...         _ = pathlib.Path(folder, name).write_text(text)
    ...     data = gp.io.read_tu(folder)
    >>> data[0].senders.tolist(), data[0].globals["label"].tolist()
    ([0], [5])
    """
    check_decimal(decimal)
    files = Files(path, max_unpacked_bytes)
    mark = r"(.+)_A\.txt" if files.find(r".+_A\.txt") else TU_FILE
    prefix = only_one(files, mark, "NAME_A.txt, so it is no TU data set")[1]
    adjacency = Matrix(files, files.need(f"{prefix}_A.txt"))
    indicator = Matrix(files, files.need(f"{prefix}_graph_indicator.txt"))

    def matrices(kind: str) -> dict[str, Matrix]:
        found = {}
        if name := files.get(f"{prefix}_{kind}_labels.txt"):
            found["label"] = Matrix(files, name, ragged=True)
        if name := files.get(f"{prefix}_{kind}_attributes.txt"):
            found["attributes"] = _attributes(files, name, decimal)
        return found

    # Only the labels show how many graphs there are: the last ones may have no nodes.
    per_graph = matrices("graph")
    if not per_graph:
        files.need(f"{prefix}_graph_labels.txt")
    counted = max(per_graph.values(), key=len)
    num_graphs, owners, ends = len(counted), indicator.integers(1)[:, 0], adjacency.integers(2)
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
    if num_graphs == owners.max(initial=0) + 1:
        _check_for_header(list(per_graph.values()))
    graphs = owners[ends - 1]
    if len(crossing := np.flatnonzero(graphs[:, 0] != graphs[:, 1])):
        edge = crossing[0]
        raise ValueError(
            f"{adjacency.where(edge)}: the edge {ends[edge, 0]}, {ends[edge, 1]} crosses from "
            f"graph {graphs[edge, 0]} to graph {graphs[edge, 1]}; an edge stays inside its graph"
        )

    def features(found: dict[str, Matrix], source: Matrix) -> dict[str, np.ndarray | Ragged]:
        for matrix in found.values():
            matrix.expect(len(source), f"{source.label} has {len(source)}")
        return {
            key: _labels(matrix) if key == "label" else matrix.floats()
            for key, matrix in found.items()
        }

    graph, _ = assemble(
        num_graphs,
        owners - 1,
        ends[:, 0] - 1,
        ends[:, 1] - 1,
        nodes=features(matrices("node"), indicator),
        edges=features(matrices("edge"), adjacency),
        globals=features(per_graph, counted),
    )
    return dataset_of_graph(graph)


def _check_for_header(per_graph: list[Matrix]) -> None:
    """Nothing else gives the number of graphs, so pandas' header would pass for the first label."""
    if all(matrix.starts_like_a_header() for matrix in per_graph):
        first = ",".join(per_graph[0].first_cells)
        raise ValueError(
            f"{per_graph[0].where(0)}: {first!r} may be a header that pandas "
            f"wrote, because the file has {len(per_graph[0])} rows and the nodes name one graph "
            "fewer. If it is, remove it. If the last graph really has no nodes, write that line's "
            "0 as +0."
        )


def _labels(matrix: Matrix) -> np.ndarray | Ragged:
    if matrix.lengths is None:
        return matrix.features()[:, 0] if matrix.width == 1 else matrix.features()
    if (matrix.lengths % 2).any():  # Temporal labels are pairs of a time and a label.
        row = int(np.argmax(matrix.lengths != matrix.lengths[0]))
        raise ValueError(
            f"{matrix.where(row)}: there are {matrix.lengths[row]} values, and the first line has "
            f"{matrix.lengths[0]}. Give each line the same number, or for a temporal data set, "
            "pairs of a time and a label."
        )
    return Ragged.from_lengths(matrix.features()[:, 0], [matrix.lengths])


def _attributes(files: Files, name: str, decimal: str | None) -> Matrix:
    if decimal is None and (line := may_have_decimal_commas(files, name)):
        raise ValueError(
            f"{files.label(name)}, line {line.number}: {line.text!r} may be two numbers, or one "
            'with a decimal comma; pass decimal="." for two, or decimal="," for one'
        )
    return Matrix(files, name, decimal=decimal)
