"""A table on disk: `.npy` files and a manifest. `docs/store.md` describes the format."""

import contextlib
import dataclasses
import json
import math
import os
import re
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from .._progress import progress_bar
from .._structures.arrays import Array, describe, read_only
from .._structures.form import GLOBALS
from .._structures.table import Table
from .._structures.validate import check_sizes
from .manifest import decode_form, dtype_named, encode_form, stored_dtype

MANIFEST = "manifest.json"
_FORMAT, _VERSION = "graphpad-store", 1
# A save's files start with its own token, so they never overwrite those of the store in use.
_OWN_FILE = re.compile(r"[0-9a-f]{12}-((sizes|column|split)-\d+\.npy|manifest\.tmp)")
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
                "format": _FORMAT,
                "version": _VERSION,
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
            if _OWN_FILE.fullmatch(path.name) and path.name.startswith(self._token) == own:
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
    if MANIFEST in names and not any(map(_OWN_FILE.fullmatch, names)):
        return _FORMAT.encode() in (folder / MANIFEST).read_bytes()
    return MANIFEST in names or all(map(_OWN_FILE.fullmatch, names))


def read(path: str | os.PathLike[str]) -> tuple[Table, dict[str, Array]]:
    """Map a store's columns, and read its sizes and splits."""
    folder = Path(path)
    if not (folder / MANIFEST).is_file():
        raise FileNotFoundError(
            f"{folder / MANIFEST} does not exist, so {folder} is not a finished graphpad store"
        )
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != _FORMAT:
            raise ValueError(f"its format is {manifest['format']!r}")
        newer = manifest["version"] > _VERSION
        if not newer:
            form = decode_form(manifest["schema"])
            entries = {
                key: [_Entry.of(e) for e in manifest[key]] for key in ("sizes", "columns", "splits")
            }
            names = [str(entry["name"]) for entry in manifest["splits"]]
            widths: list[Array] = [np.array(shape, np.int32) for shape in manifest["sparse_shapes"]]
            counts = len(entries["sizes"]), len(entries["columns"]), len(widths)
            if counts != (len(form.axes) - 1, len(form.columns), len(form.sparse)):
                raise ValueError("its files do not match its schema")
            for entry in entries["sizes"]:
                if (entry.dtype, entry.shape) != (np.int32, (manifest["num_graphs"],)):
                    raise ValueError(f"{entry.file} must hold an int32 for each graph")
            for column, entry in zip(form.columns, entries["columns"], strict=True):
                if column.into is not None and entry.dtype != np.int32:
                    raise ValueError(f"{entry.file} must hold int32 indices")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{folder / MANIFEST} is damaged, or is not graphpad's: {reason}"
        ) from None
    if newer:
        raise ValueError(
            f"{folder} has format version {manifest['version']}, and this graphpad reads up to "
            f"version {_VERSION}; upgrade graphpad"
        )

    arrays = {key: [entry.map(folder) for entry in group] for key, group in entries.items()}
    sizes = {a: read_only(np.array(s)) for a, s in zip(form.axes[1:], arrays["sizes"], strict=True)}
    sizes[GLOBALS] = read_only(np.ones(manifest["num_graphs"], np.int32))
    table = Table(form, sizes, list(arrays["columns"]), widths, True)
    try:
        check_sizes(table)
    except ValueError as error:
        raise ValueError(f"{folder} is damaged: {error}") from None
    return table, dict(zip(names, arrays["splits"], strict=True))


class _Entry(NamedTuple):
    """What the manifest says of one file."""

    file: str
    dtype: np.dtype
    shape: tuple[int, ...]

    @classmethod
    def of(cls, entry: dict[str, Any]) -> "_Entry":
        if not _OWN_FILE.fullmatch(entry["file"]):
            raise ValueError(f"{entry['file']!r} is not the name of a store's file")
        return cls(entry["file"], dtype_named(entry["dtype"]), tuple(map(int, entry["shape"])))

    def map(self, folder: Path) -> np.ndarray:
        path = (folder / self.file).absolute()
        if not path.is_file():
            raise FileNotFoundError(f"{path} is missing; copy the whole store, or save it again")
        size, needed = path.stat().st_size, math.prod(self.shape) * self.dtype.itemsize
        try:
            array = np.load(path, mmap_mode="r")
        except (EOFError, ValueError) as error:
            raise ValueError(
                f"{path} is truncated or damaged: it has {size} bytes, and needs a header and "
                f"{needed} bytes of data ({error}); copy it or save it again"
            ) from None
        if (array.dtype, array.shape) != (stored_dtype(self.dtype), self.shape):
            raise ValueError(
                f"{path} holds {describe(array)}, and the manifest says {describe(self)}"
            )
        return np.asarray(array).view(self.dtype)


def by_reference(array: Array) -> object:
    """`array`; or, if it is a whole mapped file of a store, something that unpickles as that."""
    base: Any = array
    while isinstance(base, np.ndarray) and not isinstance(base, np.memmap):
        base = base.base
    if isinstance(base, np.memmap) and base.filename and base.shape == array.shape:
        path = Path(base.filename)
        if _OWN_FILE.fullmatch(path.name):
            return _Reference(_Entry(path.name, array.dtype, array.shape), path.parent)
    return array


@dataclasses.dataclass
class _Reference:
    entry: _Entry
    folder: Path

    def __reduce__(self) -> tuple[Any, ...]:
        return self.entry.map, (self.folder,)
