"""The raw CSV layouts of the Open Graph Benchmark (Hu et al. 2020)."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..._data.dataset import Dataset, dataset_of_graph
from .._shared.files import MAX_UNPACKED_BYTES, Files, PathLike, only_one
from .info import read_info
from .known import adds_reverses
from .sets import read_one_type, read_several_types
from .splits import pickled_splits, read_splits

# The files that show the layout, the surest first.
_MARKS = ("num-node-dict", "num-node-list", "triplet-type-list", "num-edge-list")
_SEVERAL_TYPES = ("num-node-dict", "triplet-type-list")
_BINARY = r"(?:.*/)?raw/(?:data|edge_index_dict)\.npz"


def holds_ogb(files: Files) -> bool:
    return any(files.find(_pattern(name)) for name in _MARKS)


def read_ogb(
    path: PathLike,
    *,
    reverse_edges: bool | None = None,
    ignore: str | Iterable[str] = (),
    max_unpacked_bytes: int = MAX_UNPACKED_BYTES,
) -> Dataset:
    """Read an OGB data set from its folder (the one that holds `raw/`) or its zip.

    Nodes, edges and globals are each a dict of `[rows, columns]` arrays, or `None`:
    `"attributes"` from `*-feat.csv`, `"label"` from `*-label.csv`, and other files by their names.
    Empty labels are NaN. `data.splits` has `"train"`, `"valid"` and `"test"`, or
    `"scaffold/train"` and so on if there are several schemes. `data.info["smiles"]` comes from
    `mapping/mol.csv`, if there is one. Graph labels that are words go to `data.info["label"]`.

    A node-level or link-level data set is one graph. Its node splits are row numbers. If it has
    several types, each is a set, its edge sets are named `source__relation__target`, and its splits
    `"paper/train"` and so on. Pickled splits are never loaded, and are listed in
    `data.attrs["pickled_splits"]`.

    Args:
        path: The folder or the zip.
        reverse_edges: Whether to follow each edge with its reverse. Between two types, the
            reverses form the set `target__rev_relation__source`. By default it is as in OGB's own
            loader, and it must be given for a data set that is not known as one of OGB's.
        ignore: Files or folders to leave out, such as `"mapping"` or `"node-feat.csv"`.
        max_unpacked_bytes: The most that the compressed files may unpack to, in all.

    >>> import pathlib, tempfile
    >>> files = {"num-node-list.csv": "3", "num-edge-list.csv": "1", "edge.csv": "0,2"}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pathlib.Path(folder, "raw").mkdir()
    ...     for name, text in files.items():
    ...         _ = pathlib.Path(folder, "raw", name).write_text(text)
    ...     data = gp.io.read_ogb(folder, reverse_edges=True)
    >>> data[0].senders.tolist(), data[0].receivers.tolist()
    ([0, 2], [2, 0])
    """
    path = Path(path)
    if path.absolute().name == "raw" and (path.absolute().parent / "split").is_dir():
        path = path.absolute().parent
    files = Files(path, max_unpacked_bytes)
    for pattern in [ignore] if isinstance(ignore, str) else ignore:
        if not files.leave_out(pattern):
            raise ValueError(f'ignore names "{pattern}", which is no file or folder in {path}')
    mark = _mark(files)
    raw = only_one(files, _pattern(mark), f"{mark}.csv")[1]
    has_types = mark in _SEVERAL_TYPES
    root = re.sub(r"(?i)raw/$", "", raw)
    if reverse_edges is None:
        reverse_edges = adds_reverses(files, root)
    read_graph = read_several_types if has_types else read_one_type
    graph = read_graph(files, raw, reverse_edges)
    splits = read_splits(files, root, graph, has_types=has_types)
    info = read_info(files, root, raw, graph.num_graphs)
    pickles = pickled_splits(files, root)
    attrs = {"pickled_splits": pickles} if pickles else None
    return dataset_of_graph(graph, splits=splits, info=info, attrs=attrs)


def _pattern(mark: str) -> str:
    """Matches a file in any folder. Its first group is that folder."""
    return rf"((?:.*/)?){mark}\.csv"


def _mark(files: Files) -> str:
    for mark in _MARKS:
        if files.find(_pattern(mark)):
            return mark
    if binary := files.find(_BINARY):
        raise ValueError(
            f"{files.label(binary[0].string)} is in OGB's binary layout, and only the CSV "
            "layouts are read; open it with np.load, and build a gp.Graph from its arrays"
        )
    raise FileNotFoundError(
        f"{files.path} has no raw/num-node-list.csv.gz, so it is no OGB data set"
    )
