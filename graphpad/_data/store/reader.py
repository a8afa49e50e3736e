"""Opening a store, or those of its files that a pickle names."""

import errno
import itertools
import json
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..._core.arrays import Array, read_only
from ..._core.checks.validate import check_sizes
from ..._core.features.index import Index
from ..._core.graphs.schema import GLOBALS
from ..._core.tables.columns import GraphColumns
from ..._core.tables.table import Table
from ..contents import DatasetContents
from ..metadata.info import vector_of
from ..metadata.metadata import Metadata
from ..metadata.row_splits import RowSplit, checked_row_split
from ..searched import EdgeSearch
from .checks import check_files, describe_damage
from .manifest import MANIFEST, FileEntry, decode_manifest, matches_its_checksum, read_manifest
from .npy import REMEDY, Origin, open_array


def open_store(path: str | os.PathLike[str], *, verify: bool = True) -> DatasetContents:
    """Map a store's columns and `info`, and read and check its manifest, sizes and splits."""
    folder = Path(path)
    text = read_manifest(folder)
    while True:
        try:
            return _open_files(folder, text, verify)
        except FileNotFoundError as error:
            # A save may have replaced the store, and removed these files, since `text` was read.
            before, text = text, read_manifest(folder)
            if text == before:
                raise _missing(error.filename) from None


def _open_files(folder: Path, text: bytes, verify: bool) -> DatasetContents:
    manifest, absolute = decode_manifest(text, folder), folder.absolute()
    if not matches_its_checksum(text):
        raise ValueError(
            f"{folder / MANIFEST} is damaged: it does not match its checksum; {REMEDY}"
        )

    def load(entry: FileEntry) -> np.ndarray:
        return open_array(Origin(absolute, entry), mapped=False)

    sizes: dict[str, Array] = dict(
        zip(manifest.schema.axes[1:], map(load, manifest.sizes), strict=True)
    )
    sizes[GLOBALS] = read_only(np.ones(manifest.num_graphs, np.int32))
    splits: dict[str, Array] = {name: load(entry) for name, entry in manifest.splits.items()}
    row_splits = {name: RowSplit(x.into, load(x.rows)) for name, x in manifest.row_splits.items()}
    entries = itertools.chain(manifest.columns, *manifest.info.values())
    mapped = iter(_map_columns([Origin(absolute, entry, verify) for entry in entries]))
    columns = [next(mapped) for _ in manifest.columns]
    info = {name: vector_of([next(mapped) for _ in files]) for name, files in manifest.info.items()}
    table = Table(manifest.schema, sizes, columns, manifest.widths, local=True)
    loaded = [*sizes.values(), *splits.values(), *(split.rows for split in row_splits.values())]
    try:
        check_sizes(table)
        _check_splits(splits, manifest.num_graphs)
        for name, split in row_splits.items():
            checked_row_split(name, Index(split.rows, split.into), table)
    except (IndexError, TypeError, ValueError) as error:
        damage = describe_damage(loaded)
        raise ValueError(f"{folder} is damaged: {error}. {damage}".strip()) from None
    search = None
    if manifest.search is not None:
        search = EdgeSearch.from_json(manifest.search.arguments, load(manifest.search.counts))
        loaded.append(search.counts)
    check_files(loaded)
    metadata = Metadata(splits, info, manifest.attrs, row_splits=row_splits, search=search)
    return DatasetContents(GraphColumns(table), metadata)


def _map_columns(origins: list[Origin]) -> list[np.ndarray]:
    try:
        return [open_array(origin, mapped=True) for origin in origins]
    except OSError as error:
        if error.errno != errno.EMFILE:
            raise
    # Out here the error is gone, and with it the mappings that had used up the limit.
    limit = f"the limit of {os.sysconf('SC_OPEN_MAX')}" if os.name == "posix" else "the limit"
    raise OSError(
        errno.EMFILE,
        f"{origins[0].folder} needs an open file for each of its {len(origins)} columns, which "
        f"takes this process past {limit} open files. Raise the limit with `ulimit -n`, join "
        "features into wider arrays, or use Python 3.13 or later, which keeps no file open",
    )


def _check_splits(splits: Mapping[str, Array], num_graphs: int) -> None:
    for name, ids in splits.items():
        if ids.ndim != 1 or ids.dtype != np.int32 or ((ids < 0) | (ids >= num_graphs)).any():
            raise ValueError(f'the split "{name}" must hold int32 numbers below {num_graphs}')


def _missing(path: str | Path) -> FileNotFoundError:
    return FileNotFoundError(f"{path} is missing; {REMEDY}")


def has_checksums(path: str | os.PathLike[str]) -> bool:
    """Whether the manifest and every file that it lists have one."""
    folder = Path(path)
    text = read_manifest(folder)
    entries = decode_manifest(text, folder).entries()
    return "crc32" in json.loads(text) and all(entry.crc32 is not None for entry in entries)


def map_again(origins: list[Origin]) -> list[np.ndarray]:
    """Map the files that a pickle names."""
    try:
        return _map_columns(origins)
    except FileNotFoundError as error:
        path = Path(error.filename)
    if path.name.encode() in read_manifest(path.parent):
        raise _missing(path)
    raise FileNotFoundError(
        f"the store {path.parent} was replaced after this dataset was opened, and a pickle holds "
        "the names of the earlier files in place of their data. Open it again with Dataset.open, "
        "and save new data to another folder while workers use this one."
    )
