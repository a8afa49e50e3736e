"""Arrays that take long to work out, such as the index of a graph's edges. Each is built once.

Samplers in one process share them by a digest of what they were made from. A pickle names
temporary files in place of them, which worker processes map. The files last as long as the arrays
do in the process that built them, and a pickle that is opened after that builds them again.
"""

import hashlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..._core.arrays import read_only
from ..index import Arrays

_FORMAT = 1  # Raise this if the contents of any derived array change.
_VALUES_AT_A_TIME = 1 << 20


class _Entry:
    def __init__(self, arrays: Arrays, folder: str | None = None) -> None:
        self.arrays = {name: read_only(array) for name, array in arrays.items()}
        self._folder = folder

    def reference(self) -> dict[str, Any]:
        if self._folder is None or not os.path.isdir(self._folder):
            folder = tempfile.mkdtemp(prefix="graphpad-index-")
            weakref.finalize(self, _remove, folder, os.getpid())
            for name, array in self.arrays.items():
                np.save(Path(folder, f"{name}.npy"), array)
            self._folder = folder
        return {"format": _FORMAT, "folder": self._folder, "names": list(self.arrays)}


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked worker has a copy of this finalizer.
        shutil.rmtree(folder, ignore_errors=True)


def _mapped(reference: Mapping[str, Any] | None) -> _Entry | None:
    if reference is None or reference["format"] != _FORMAT:
        return None
    paths = {name: Path(reference["folder"], f"{name}.npy") for name in reference["names"]}
    try:
        arrays = {name: np.asarray(np.load(path, mmap_mode="r")) for name, path in paths.items()}
    except (FileNotFoundError, PermissionError):
        return None
    return _Entry(arrays, reference["folder"])


_in_use = weakref.WeakValueDictionary[str, _Entry]()


class Derived:
    """One sampler's derived arrays.

    Args:
        state: What `state()` returned in the process that pickled the sampler.
    """

    def __init__(self, state: Mapping[str, Any] | None = None) -> None:
        self._digests: dict[str, str] = dict(state["digests"]) if state else {}
        self._references = state["references"] if state else {}
        self._entries: dict[str, _Entry] = {}

    def digest(self, label: str, array: np.ndarray) -> str:
        """A digest of some int32 values, whatever their dtypes. A worker is told it."""
        if label not in self._digests:
            digest = hashlib.sha256(repr([array.shape]).encode())
            for first in range(0, len(array), _VALUES_AT_A_TIME):
                block = array[first : first + _VALUES_AT_A_TIME]
                digest.update(np.ascontiguousarray(block, "<i4").reshape(-1).data)
            self._digests[label] = digest.hexdigest()[:32]
        return self._digests[label]

    def arrays(self, key: str, build: Callable[[], Arrays]) -> Arrays:
        """What `build` returns. `key` must spell out everything that this depends on."""
        entry = _in_use.get(key) or _mapped(self._references.get(key)) or _Entry(build())
        self._entries[key] = _in_use[key] = entry
        return entry.arrays

    def state(self) -> dict[str, Any]:
        """Plain values for a pickle. The first call writes the files."""
        references = {key: entry.reference() for key, entry in self._entries.items()}
        return {"digests": self._digests, "references": references}
