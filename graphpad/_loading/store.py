"""Reading a store: `.npy` files and a manifest. `docs/store.md` describes the format."""

import dataclasses
import json
import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._structures.arrays import Array, describe, read_only
from .._structures.form import GLOBALS
from .._structures.table import Table
from .._structures.validate import check_sizes
from .manifest import decode_form, dtype_named, stored_dtype

MANIFEST = "manifest.json"
FORMAT, VERSION = "graphpad-store", 1
# A save's files start with its own token, so they never overwrite those of the store in use.
OWN_FILE = re.compile(r"[0-9a-f]{12}-((sizes|column|split)-\d+\.npy|manifest\.tmp)")


def read(path: str | os.PathLike[str]) -> tuple[Table, dict[str, Array]]:
    """Map a store's columns, and read its sizes and splits."""
    folder = Path(path)
    if not (folder / MANIFEST).is_file():
        raise FileNotFoundError(
            f"{folder / MANIFEST} does not exist, so {folder} is not a finished graphpad store"
        )
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            raise ValueError(f"its format is {manifest['format']!r}")
        newer = manifest["version"] > VERSION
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
            f"version {VERSION}; upgrade graphpad"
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
        if not OWN_FILE.fullmatch(entry["file"]):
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
        if OWN_FILE.fullmatch(path.name):
            return _Reference(_Entry(path.name, array.dtype, array.shape), path.parent)
    return array


@dataclasses.dataclass
class _Reference:
    entry: _Entry
    folder: Path

    def __reduce__(self) -> tuple[Any, ...]:
        return self.entry.map, (self.folder,)
