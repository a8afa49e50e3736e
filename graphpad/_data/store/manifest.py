"""The manifest: the one file that says which other files make up a store."""

import json
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.graphs.schema import Schema
from ..._core.graphs.schema_json import decode_schema, dtype_named, encode_schema

MANIFEST = "manifest.json"
FORMAT, VERSION = "graphpad-store", 3
# A save's files start with its own token, so they never overwrite those of the store in use.
OWN_FILE = re.compile(r"[0-9a-f]{12}-((sizes|column|split|info)-\d+\.npy|manifest\.tmp)")


class FileEntry(NamedTuple):
    """What the manifest says of one file. Not every store has checksums."""

    file: str
    dtype: np.dtype
    shape: tuple[int, ...]
    crc32: int | None = None

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> "FileEntry":
        if not OWN_FILE.fullmatch(entry["file"]):
            raise ValueError(f"{entry['file']!r} is not the name of a store's file")
        dtype = dtype_named(entry["dtype"])
        if dtype.hasobject:
            raise ValueError(f"{entry['file']} cannot hold {dtype}")
        return cls(entry["file"], dtype, tuple(map(int, entry["shape"])), entry.get("crc32"))

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "dtype": self.dtype.name, "shape": list(self.shape)}


class RowSplitEntry(NamedTuple):
    """A split of the rows of the set `into`."""

    into: str
    rows: FileEntry


class SearchEntry(NamedTuple):
    """For edges that are not stored, the arguments of their search, and each graph's count."""

    arguments: dict[str, Any]
    counts: FileEntry


class Manifest(NamedTuple):
    """A store's schema and files.

    Attributes:
        sizes: A file for each axis but the globals.
        columns: A file for each column.
        widths: As in `Table`.
        splits: A file for each split, by name.
        info: For each name, a file of numbers; or for text, the files of its offsets and bytes.
        attrs: As in `Metadata`.
        row_splits: The splits of rows, by name.
        search: The edges that are not stored, if there are any.
    """

    schema: Schema
    num_graphs: int
    sizes: Sequence[FileEntry]
    columns: Sequence[FileEntry]
    widths: Sequence[Array]
    splits: Mapping[str, FileEntry]
    info: Mapping[str, Sequence[FileEntry]]
    attrs: str
    row_splits: Mapping[str, RowSplitEntry]
    search: SearchEntry | None

    def entries(self) -> list[FileEntry]:
        info = [entry for files in self.info.values() for entry in files]
        rows = [split.rows for split in self.row_splits.values()]
        counts = [self.search.counts] if self.search else []
        return [*self.sizes, *counts, *self.columns, *self.splits.values(), *rows, *info]


def encode_manifest(manifest: Manifest) -> bytes:
    schema = manifest.schema
    sizes = zip(schema.axes[1:], manifest.sizes, strict=True)
    columns = zip(schema.columns, manifest.columns, strict=True)
    fields = {
        "format": FORMAT,
        "version": 1,
        "num_graphs": manifest.num_graphs,
        "schema": encode_schema(schema),
        "sizes": [{"axis": axis, **entry.to_json()} for axis, entry in sizes],
        "columns": [
            {"leaf": column.label, "axis": column.axis, **entry.to_json()}
            for column, entry in columns
        ],
        "sparse_shapes": [width.tolist() for width in manifest.widths],
        "splits": [{"name": name, **entry.to_json()} for name, entry in manifest.splits.items()],
    }
    if manifest.row_splits:
        fields["row_splits"] = [
            {"name": name, "set": into, **entry.to_json()}
            for name, (into, entry) in manifest.row_splits.items()
        ]
    attrs = json.loads(manifest.attrs)
    # A store has the lowest version that can hold it, so that older readers can open it.
    if manifest.info or attrs or manifest.search:
        info = [
            {"name": name, "files": [entry.to_json() for entry in files]}
            for name, files in manifest.info.items()
        ]
        fields |= {"version": 2, "info": info, "attrs": attrs}
    if manifest.search:
        arguments, counts = manifest.search
        fields |= {"version": 3, "search": {"arguments": arguments, **counts.to_json()}}
    return json.dumps({**fields, "crc32": _checksum(fields)}, indent=1).encode()


def matches_its_checksum(text: bytes) -> bool:
    """Whether a manifest is as it was written. One without a checksum passes."""
    fields = json.loads(text)
    recorded = fields.pop("crc32", None)
    return recorded is None or recorded == _checksum(fields)


def _checksum(fields: Mapping[str, Any]) -> int:
    """It is taken of the values, so that line endings and indentation may change."""
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())


def read_manifest(folder: Path) -> bytes:
    try:
        return (folder / MANIFEST).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(
            f"{folder / MANIFEST} does not exist, so {folder} is not a finished graphpad store"
        ) from None


def decode_manifest(text: bytes, folder: Path) -> Manifest:
    try:
        fields = json.loads(text)
        if fields["format"] != FORMAT:
            raise ValueError(f"its format is {fields['format']!r}")
        if fields["version"] <= VERSION:
            return _decode_fields(fields)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{folder / MANIFEST} is damaged, or is not graphpad's: {reason}"
        ) from None
    raise ValueError(
        f"{folder} has format version {fields['version']}, and this graphpad reads up to "
        f"version {VERSION}; upgrade graphpad"
    )


def _decode_fields(fields: Mapping[str, Any]) -> Manifest:
    schema, num_graphs = decode_schema(fields["schema"]), fields["num_graphs"]
    sizes = [FileEntry.from_json(entry) for entry in fields["sizes"]]
    columns = [FileEntry.from_json(entry) for entry in fields["columns"]]
    split_files = [FileEntry.from_json(entry) for entry in fields["splits"]]
    split_names = [str(entry["name"]) for entry in fields["splits"]]
    widths = [np.array(shape, np.int32) for shape in fields["sparse_shapes"]]

    needed = len(schema.axes) - 1, len(schema.columns), len(schema.sparse)
    if (len(sizes), len(columns), len(widths)) != needed:
        raise ValueError("its files do not match its schema")
    search, counts = None, []
    if fields["version"] >= 3:
        counts = [FileEntry.from_json(fields["search"])]
        search = SearchEntry(dict(fields["search"]["arguments"]), counts[0])
    for entry in sizes + counts:
        if (entry.dtype, entry.shape) != (np.int32, (num_graphs,)):
            raise ValueError(f"{entry.file} must hold an int32 for each graph")
    for column, entry in zip(schema.columns, columns, strict=True):
        if column.into is not None and entry.dtype != np.int32:
            raise ValueError(f"{entry.file} must hold int32 indices")
    splits = dict(zip(split_names, split_files, strict=True))
    info, attrs = {}, {}
    if fields["version"] >= 2:
        info = {str(entry["name"]): _info_files(entry, num_graphs) for entry in fields["info"]}
        attrs = dict(fields["attrs"].items())
    row_splits = {
        str(entry["name"]): RowSplitEntry(str(entry["set"]), FileEntry.from_json(entry))
        for entry in fields.get("row_splits", [])
    }
    attrs_text = json.dumps(attrs)
    return Manifest(
        schema, num_graphs, sizes, columns, widths, splits, info, attrs_text, row_splits, search
    )


def _info_files(entry: Mapping[str, Any], num_graphs: int) -> list[FileEntry]:
    files = [FileEntry.from_json(file) for file in entry["files"]]
    match [(file.dtype.name, *file.shape) for file in files]:
        case [(_, count)] if count == num_graphs:
            return files
        case [("int64", count), ("uint8", _)] if count == num_graphs + 1:
            return files
    raise ValueError(f"the files of info[{entry['name']!r}] must hold an entry for each graph")
