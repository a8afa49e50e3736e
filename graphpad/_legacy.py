"""The private paths that pickles from the first release name, and what they lead to now."""

import sys
from pathlib import Path
from types import ModuleType

from ._data.store.manifest import FileEntry
from ._data.store.npy import Origin
from ._data.store.reader import map_again
from ._structures.arrays import Array


class _StoreEntry(FileEntry):
    """A column of an opened store was pickled as a call of this method."""

    def map(self, folder: Path) -> Array:
        return map_again([Origin(folder, self, None)])[0]


def register_old_modules(package: str) -> None:
    module = ModuleType(f"{package}._loading.store")
    vars(module).update(_Entry=_StoreEntry)
    sys.modules[module.__name__] = module
