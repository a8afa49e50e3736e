"""Writing a store, so that a save that fails leaves the earlier one intact."""

import contextlib
import json
import os
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._progress import progress_bar
from .._structures.arrays import Array
from .._structures.table import Table
from .manifest import encode_form, stored_dtype
from .store import FORMAT, MANIFEST, OWN_FILE, VERSION

_HEADER_BYTES = 512
_WRITE_BYTES = 16 << 20


class TableWriter:
    """Appends local host tables of one schema. Nothing changes for readers until `commit`."""

    def __init__(
        self, path: str | os.PathLike[str], total: int | None, progress: bool | None
    ) -> None:
        self._folder, self._token = Path(path), secrets.token_hex(6)
        self._created = not self._folder.exists()
        if not self._created and not _replaceable(self._folder):
            raise FileExistsError(
                f"{self._folder} exists and is not a graphpad store; choose a new or empty folder"
            )
        self._bar = progress_bar(total, "graphs", progress)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._files: dict[str, _GrowingFile] = {}
        self._last: Table | None = None
        self.committed = False
        self.num_graphs = 0

    def append(self, table: Table) -> None:
        encode_form(table.form)  # raises for containers that cannot be stored
        for i, axis in enumerate(table.form.axes[1:]):
            self._write(f"sizes-{i}", table.sizes[axis])
        for i, (column, array) in enumerate(zip(table.form.columns, table.columns, strict=True)):
            self._write(f"column-{i}", array if column.into is None else array.astype(np.int32))
        self._last = table._replace(sizes={}, columns=[])
        self.num_graphs += table.num_graphs
        self._bar.update(table.num_graphs)

    def commit(self, splits: Mapping[str, Array]) -> None:
        """Make what was appended the store, in one atomic rename, and remove the earlier files."""
        assert self._last is not None, "callers append at least one table"
        form = self._last.form
        for i, ids in enumerate(splits.values()):
            self._write(f"split-{i}", ids)
        with self._naming_the_store():
            entries = {key: file.finish() for key, file in self._files.items()}
            manifest = {
                "format": FORMAT,
                "version": VERSION,
                "num_graphs": self.num_graphs,
                "schema": encode_form(form),
                "sizes": [
                    {"axis": a, **entries[f"sizes-{i}"]} for i, a in enumerate(form.axes[1:])
                ],
                "columns": [
                    {"leaf": column.label, "axis": column.axis, **entries[f"column-{i}"]}
                    for i, column in enumerate(form.columns)
                ],
                "sparse_shapes": [width.tolist() for width in self._last.widths],
                "splits": [{"name": n, **entries[f"split-{i}"]} for i, n in enumerate(splits)],
            }
            draft = self._folder / f"{self._token}-manifest.tmp"
            with draft.open("w", encoding="utf-8") as file:
                json.dump(manifest, file, indent=1)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._folder / MANIFEST)
        self.committed = True
        with contextlib.suppress(OSError):  # Windows cannot open a folder.
            handle = os.open(self._folder, os.O_RDONLY)
            os.fsync(handle)
            os.close(handle)
        self._remove(own=False)

    def close(self) -> None:
        """Remove this writer's files unless they were committed."""
        self._bar.close()
        if not self.committed:
            self._remove(own=True)
            if self._created:
                with contextlib.suppress(OSError):
                    self._folder.rmdir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write(self, key: str, array: Array) -> None:
        with self._naming_the_store():
            if key not in self._files:
                self._files[key] = _GrowingFile(self._folder / f"{self._token}-{key}.npy")
            self._files[key].append(np.asarray(array))

    def _remove(self, own: bool) -> None:
        for path in self._folder.iterdir() if self._folder.exists() else ():
            if OWN_FILE.fullmatch(path.name) and path.name.startswith(self._token) == own:
                with contextlib.suppress(OSError):  # Windows cannot remove a mapped file.
                    path.unlink()

    @contextlib.contextmanager
    def _naming_the_store(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = f"could not write {self._folder} ({error.strerror or error})"
            raise OSError(error.errno, f"{reason}; any earlier store there is intact") from error


class _GrowingFile:
    """A `.npy` file whose header is written last. It is open only while it is being written."""

    def __init__(self, path: Path) -> None:
        self._path, self._rows, self._empty = path, 0, np.zeros(0)
        path.write_bytes(bytes(_HEADER_BYTES))

    def append(self, array: np.ndarray) -> None:
        if self._rows == 0:
            self._empty = np.zeros(
                (0, *array.shape[1:]),
                array.dtype.newbyteorder("=") if array.dtype.byteorder == ">" else array.dtype,
            )
        self._rows += len(array)
        step = max(1, _WRITE_BYTES // max(array[:1].nbytes, 1))
        with self._path.open("r+b") as file:
            file.seek(0, os.SEEK_END)
            for first in range(0, len(array), step):
                part = np.ascontiguousarray(array[first : first + step], self._empty.dtype)
                file.write(part.reshape(-1).view(np.uint8).data)

    def finish(self) -> dict[str, Any]:
        dtype, shape = self._empty.dtype, (self._rows, *self._empty.shape[1:])
        header = repr({"descr": stored_dtype(dtype).str, "fortran_order": False, "shape": shape})
        length = _HEADER_BYTES - 10
        with self._path.open("r+b") as file:
            file.write(np.lib.format.magic(1, 0) + length.to_bytes(2, "little"))
            file.write(header.ljust(length - 1).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        return {"file": self._path.name, "dtype": dtype.name, "shape": list(shape)}


def _replaceable(folder: Path) -> bool:
    """Whether `folder` is a store, is empty, or holds only what a killed save left behind."""
    if not folder.is_dir():
        return False
    names = [path.name for path in folder.iterdir() if not path.name.startswith(".")]
    if MANIFEST in names and not any(map(OWN_FILE.fullmatch, names)):
        return FORMAT.encode() in (folder / MANIFEST).read_bytes()
    return MANIFEST in names or all(map(OWN_FILE.fullmatch, names))
