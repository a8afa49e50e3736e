"""The private paths that pickles from the first release name, and what they lead to now."""

import sys
from pathlib import Path
from types import ModuleType

from .._core.arrays import Array
from .._core.graphs.schema import schema_of_skeleton
from .._data.dataset import unflatten_dataset
from .._data.store.manifest import FileEntry
from .._data.store.npy import Origin
from .._data.store.reader import map_again
from .._ops.dense import DenseView


class _StoreEntry(FileEntry):
    """A column of an opened store was pickled as a call of this method."""

    def map(self, folder: Path) -> Array:
        return map_again([Origin(folder, self)])[0]


# The modules that are gone. Each held some of the public names, so its stand-in has them all.
_OLD_MODULES = {
    "_structures": "coo form graph index ragged ragged_coo report sets spec validate",
    "_shaping": "batching blank branches buckets budget conditions dense masks segments select "
    "stacking",
    "_loading": "augment dataset find_budget plan store",
}

_OLD_PRIVATE_NAMES: dict[str, dict[str, object]] = {
    "_structures.form": {"_form_of_tree": schema_of_skeleton},
    "_shaping.dense": {"DenseView": DenseView},
    "_loading.dataset": {"_unflatten": unflatten_dataset},
    "_loading.store": {"_Entry": _StoreEntry},
}


def register_old_modules(package: str) -> None:
    root = sys.modules[package]
    public = {name: getattr(root, name) for name in root.__all__}
    for folder, files in _OLD_MODULES.items():
        sys.modules.setdefault(f"{package}.{folder}", ModuleType(f"{package}.{folder}"))
        for file in files.split():
            module = ModuleType(f"{package}.{folder}.{file}")
            vars(module).update(public, **_OLD_PRIVATE_NAMES.get(f"{folder}.{file}", {}))
            sys.modules[module.__name__] = module
