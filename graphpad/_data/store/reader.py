"""Opening a store, checking its files, and naming them in pickles."""

import errno
import itertools
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..._core.arrays import Array, read_only
from ..._core.index import Index
from ..._core.schema import GLOBALS
from ..._core.table import Table
from ..._core.validate import check_sizes
from ..info import vector_of
from ..metadata import Metadata
from ..row_splits import RowSplit, checked_row_split
from .manifest import MANIFEST, FileEntry, decode_manifest, matches_its_checksum, read_manifest
from .npy import REMEDY, Origin, checksum_of, file_behind, open_array, origin_of


def open_store(path: str | os.PathLike[str]) -> tuple[Table, Metadata]:
    """Map a store's columns and `info`, and read its sizes and splits."""
    folder = Path(path)
    text = read_manifest(folder)
    while True:
        try:
            return _open_files(folder, text)
        except FileNotFoundError as error:
            # A save may have replaced the store, and removed these files, since `text` was read.
            before, text = text, read_manifest(folder)
            if text == before:
                raise _missing(error.filename) from None


def _open_files(folder: Path, text: bytes) -> tuple[Table, Metadata]:
    manifest, absolute = decode_manifest(text, folder), folder.absolute()

    def load(entry: FileEntry) -> np.ndarray:
        return open_array(Origin(absolute, entry, text), mapped=False)

    sizes: dict[str, Array] = dict(
        zip(manifest.schema.axes[1:], map(load, manifest.sizes), strict=True)
    )
    sizes[GLOBALS] = read_only(np.ones(manifest.num_graphs, np.int32))
    splits: dict[str, Array] = {name: load(entry) for name, entry in manifest.splits.items()}
    indexes = {name: (into, load(entry)) for name, (into, entry) in manifest.row_splits.items()}
    entries = itertools.chain(manifest.columns, *manifest.info.values())
    mapped = iter(_map_columns([Origin(absolute, entry, text) for entry in entries]))
    columns = [next(mapped) for _ in manifest.columns]
    info = {name: vector_of([next(mapped) for _ in files]) for name, files in manifest.info.items()}
    table = Table(manifest.schema, sizes, columns, manifest.widths, True)
    try:
        check_sizes(table)
        _check_splits(splits, manifest.num_graphs)
        for name, (into, rows) in indexes.items():
            checked_row_split(name, Index(rows, into), table)
    except (IndexError, TypeError, ValueError) as error:
        loaded = [*sizes.values(), *splits.values(), *(rows for _, rows in indexes.values())]
        damage = describe_damage(loaded)
        raise ValueError(f"{folder} is damaged: {error}. {damage}".strip()) from None
    row_splits = {name: RowSplit(*index) for name, index in indexes.items()}
    return table, Metadata(splits, info, manifest.attrs, row_splits=row_splits)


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


def describe_damage(arrays: Iterable[Array]) -> str:
    """Name the files behind `arrays` that differ from their checksums. It is empty if none do."""
    behind = (file_behind(array) for array in arrays)
    files = {file.origin.path: file for file in behind if file is not None}
    damaged = [
        path
        for path, file in files.items()
        if file.origin.entry.crc32 is not None and file.origin.entry.crc32 != checksum_of(file)
    ]
    manifests = {file.origin.manifest: file.origin.folder for file in files.values()}
    for text, folder in manifests.items():
        if text is not None and not matches_its_checksum(text):
            damaged.append(folder / MANIFEST)
    if not damaged:
        return ""
    names = ", ".join(map(str, damaged))
    if len(damaged) == 1:
        return f"{names} is damaged: it does not match its checksum; {REMEDY}."
    return f"{names} are damaged: they do not match their checksums; {REMEDY}."


def has_checksums(path: str | os.PathLike[str]) -> bool:
    """Whether the manifest and every file that it lists have one."""
    folder = Path(path)
    text = read_manifest(folder)
    entries = decode_manifest(text, folder).entries()
    return "crc32" in json.loads(text) and all(entry.crc32 is not None for entry in entries)


def to_reference(column: Array) -> Array | dict[str, Any]:
    """Plain values that name the file, if `column` is a whole mapped one; otherwise `column`."""
    origin = origin_of(column)
    return column if origin is None else {"folder": str(origin.folder), **origin.entry.to_json()}


def from_references(items: Iterable[Array | dict[str, Any]]) -> list[Array]:
    """The way back from `to_reference`, for all columns of a dataset."""
    items = list(items)
    origins = [
        Origin(Path(item["folder"]), FileEntry.from_json(item), None)
        for item in items
        if isinstance(item, dict)
    ]
    mapped = iter(map_again(origins))
    return [next(mapped) if isinstance(item, dict) else item for item in items]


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
