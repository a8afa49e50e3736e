"""Writing a store, so that the folder holds the old one or the new one at every moment."""

import contextlib
import errno
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.graphs.schema_json import encode_schema
from ..._core.tables.columns import GraphColumns
from ..._core.tables.table import Table, with_int32_indices
from ..metadata.info import Vector, arrays_of
from ..metadata.metadata import Metadata
from ..metadata.text import Text
from ..progress import progress_bar
from .checks import check_columns, check_files, files_behind
from .lock import FolderLock
from .manifest import (
    FORMAT,
    MANIFEST,
    OWN_FILE,
    FileEntry,
    Manifest,
    RowSplitEntry,
    SearchEntry,
    encode_manifest,
)
from .npy import GrowingFile, Origin, origin_of


class _Original(NamedTuple):
    """A whole file of another store that is being copied, and its recorded checksum."""

    array: Array
    crc32: int


class TableWriter:
    """Appends local host tables of one schema. Nothing changes for readers until `commit`.

    Call `begin`, `append` and `commit` in a `try` block, and `close` whatever happens.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._folder, self._token = Path(path), secrets.token_hex(6)
        self._lock = FolderLock(self._folder)
        self._folder_is_new = not self._folder.exists()
        self._bar = progress_bar(None, "graphs", False)
        self._files: dict[str, GrowingFile] = {}
        self._kept: dict[str, FileEntry] = {}
        self._copied: dict[str, _Original] = {}
        self._last: Table | None = None
        self.num_graphs = 0

    def begin(self, total: int | None, progress: bool | None) -> None:
        """Make the folder and lock it. `total` and `progress` are for the progress bar."""
        if not self._folder_is_new and not _is_replaceable(self._folder):
            raise FileExistsError(
                f"{self._folder} exists and is not a graphpad store; choose a new or empty folder"
            )
        self._folder.mkdir(parents=True, exist_ok=True)
        self._lock.acquire()
        self._bar = progress_bar(total, "graphs", progress)

    def copy(self, columns: GraphColumns) -> None:
        """Append all the graphs of the store, and make sure that no damage comes with them.

        A column that is a file in this folder already is neither read nor written. It gets a second
        name, so that it outlives the store that is being replaced, and it keeps its checksum.
        """
        if any(file.origin.entry.crc32 is None for file in files_behind(columns.table.columns)):
            check_columns(columns)
        for i, column in enumerate(columns.table.columns):
            key, origin = f"column-{i}", origin_of(column)
            if origin is None or origin.entry.crc32 is None or not columns.is_whole(i):
                check_files([column])
            elif not self._link(key, origin):
                self._copied[key] = _Original(column, origin.entry.crc32)
        for _, table in columns.chunks():
            self.append(table)

    def _link(self, key: str, origin: Origin) -> bool:
        name = self._file_name(key)
        with contextlib.suppress(OSError):  # Then the file is gone, or there are no links here.
            if origin.folder.samefile(self._folder):
                os.link(origin.path, self._folder / name)
                self._kept[key] = origin.entry._replace(file=name)
        return key in self._kept

    def append(self, table: Table) -> None:
        if self._last is None:
            encode_schema(table.schema)  # raises for containers that cannot be stored
        with self._naming_the_store():
            for i, axis in enumerate(table.schema.axes[1:]):
                self._write(f"sizes-{i}", table.sizes[axis])
            for i, column in enumerate(with_int32_indices(table).columns):
                self._write(f"column-{i}", column)
        self._last = table._replace(sizes={}, columns=[])
        self.num_graphs += table.num_graphs
        self._bar.update(table.num_graphs)

    def commit(self, metadata: Metadata) -> None:
        """Make what was appended the store, in one atomic rename, and close."""
        assert self._last is not None, "callers append at least one table"
        draft = self._folder / f"{self._token}-manifest.tmp"
        self._check_lock()
        with self._naming_the_store():
            manifest = self._finish_files(self._last, metadata)
            with draft.open("wb") as file:
                file.write(encode_manifest(manifest))
                file.flush()
                os.fsync(file.fileno())
            _sync_folder(self._folder)  # The files' names must reach the disk before the rename.
            draft.replace(self._folder / MANIFEST)
        self.close()  # If this is interrupted, the caller's own call finishes it.

    def close(self) -> None:
        """Remove the files that are not the store's, and unlock. It is safe to call again."""
        self._bar.close()
        if self._lock.is_held:
            with contextlib.suppress(OSError):  # What is left is removed by the next save.
                self._remove_unused_files()
        self._lock.release()
        if self._folder_is_new:
            with contextlib.suppress(OSError):  # It goes only if it is empty.
                self._folder.rmdir()

    def _finish_files(self, last: Table, metadata: Metadata) -> Manifest:
        """Write the metadata, and bring every file to the disk."""
        rows = [split.rows for split in metadata.row_splits.values()]
        split_files = iter(self._write_whole("split", [*metadata.splits.values(), *rows]))
        splits = {name: next(split_files) for name in metadata.splits}
        row_splits = {
            name: RowSplitEntry(split.into, next(split_files))
            for name, split in metadata.row_splits.items()
        }
        num_axes, search = len(last.schema.axes) - 1, None  # The globals need no file of sizes.
        if metadata.search is not None:  # The counts are one more such file.
            key = f"sizes-{num_axes}"
            self._write(key, metadata.search.counts)
            search = SearchEntry(metadata.search.to_json(), self._finish_file(key))
        return Manifest(
            last.schema,
            self.num_graphs,
            sizes=self._finish("sizes", num_axes),
            columns=self._finish("column", len(last.schema.columns)),
            widths=last.widths,
            splits=splits,
            row_splits=row_splits,
            info=self._write_info(metadata.info),
            attrs=metadata.attrs,
            search=search,
        )

    def _check_lock(self) -> None:
        if not self._lock.is_held:
            raise BlockingIOError(
                errno.EAGAIN,
                f"this writer no longer has the lock on {self._folder}, so another may be saving "
                "to it; nothing was stored, so save again",
            )

    def _remove_unused_files(self) -> None:
        # Ask the disk whose store this is. An interrupt could fall between the rename and any
        # flag that was meant to record it.
        manifest = self._folder / MANIFEST
        committed = manifest.exists() and self._token.encode() in manifest.read_bytes()
        if committed:
            _sync_folder(self._folder)  # The rename must reach the disk before the old files go.
        for path in list(self._folder.iterdir()):
            is_own = path.name.startswith(self._token)
            unused = not is_own if committed else is_own
            if unused and OWN_FILE.fullmatch(path.name):
                with contextlib.suppress(OSError):  # Windows cannot remove a mapped file.
                    path.unlink()

    def _write(self, key: str, array: Array) -> None:
        if key in self._kept:
            return
        if key not in self._files:
            self._files[key] = GrowingFile(self._folder / self._file_name(key))
        self._files[key].append(np.asarray(array))

    def _finish(self, kind: str, count: int) -> list[FileEntry]:
        keys = [f"{kind}-{i}" for i in range(count)]
        return [self._kept.get(key) or self._finish_file(key) for key in keys]

    def _finish_file(self, key: str) -> FileEntry:
        entry = self._files[key].finish()
        original = self._copied.get(key)
        # A copy with the same checksum spares a second pass over the file.
        if original is not None and entry.crc32 != original.crc32:
            check_files([original.array])
        return entry

    def _write_whole(self, kind: str, arrays: Sequence[Array]) -> list[FileEntry]:
        check_files(arrays)
        for i, array in enumerate(arrays):
            self._write(f"{kind}-{i}", array)
        return self._finish(kind, len(arrays))

    def _write_info(self, info: Mapping[str, Vector]) -> dict[str, list[FileEntry]]:
        by_name = {
            name: arrays_of(vector.compact() if isinstance(vector, Text) else vector)
            for name, vector in info.items()
        }
        flat = [array for arrays in by_name.values() for array in arrays]
        entries = iter(self._write_whole("info", flat))
        return {name: [next(entries) for _ in arrays] for name, arrays in by_name.items()}

    def _file_name(self, key: str) -> str:
        return f"{self._token}-{key}.npy"

    @contextlib.contextmanager
    def _naming_the_store(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = f"could not write {self._folder} ({error.strerror or error})"
            raise OSError(error.errno, f"{reason}; any earlier store there is intact") from error


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Windows cannot open a folder.
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _is_replaceable(folder: Path) -> bool:
    """Whether `folder` is a store, is empty, or holds only what a killed save left behind."""
    if not folder.is_dir():
        return False
    names = [path.name for path in folder.iterdir() if not path.name.startswith(".")]
    if MANIFEST in names and not any(map(OWN_FILE.fullmatch, names)):
        return FORMAT.encode() in (folder / MANIFEST).read_bytes()
    return MANIFEST in names or all(map(OWN_FILE.fullmatch, names))
