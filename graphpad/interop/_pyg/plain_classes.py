"""Subclasses of `Data` and `HeteroData` that keep PyG from shifting some features."""

import functools
from typing import Any, TypeAlias

from ..._core.extras import require
from .private import type_of_store

# A node type or an edge type. It is `None` for the globals, and for the one store of a `Data`.
StoreType: TypeAlias = str | tuple[str, str, str] | None

# Each subclass and its base. Users' pickles hold these names.
PLAIN_CLASSES = {"_PlainData": "Data", "_PlainHeteroData": "HeteroData"}


def new_data(is_homogeneous: bool, plain: frozenset[tuple[StoreType, str]]) -> Any:
    """An empty object, in which PyG will not shift the `plain` attributes."""
    if not plain:
        pyg = require("torch_geometric.data", "pyg")
        return pyg.Data() if is_homogeneous else pyg.HeteroData()
    data = plain_class("_PlainData" if is_homogeneous else "_PlainHeteroData")()
    data._plain_features = plain
    return data


class _PlainFeatures:
    """Makes PyG batch the attributes in `_plain_features` as features, whatever their names."""

    _plain_features: frozenset[tuple[StoreType, str]]

    def _is_plain(self, key: str, store: Any) -> bool:
        return (type_of_store(store), key) in getattr(self, "_plain_features", ())

    def __inc__(self, key: str, value: Any, store: Any = None, *args: Any, **kwargs: Any) -> Any:
        if self._is_plain(key, store):
            return 0
        return super().__inc__(key, value, store, *args, **kwargs)  # type: ignore[misc]

    def __cat_dim__(
        self, key: str, value: Any, store: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if self._is_plain(key, store):
            return 0
        return super().__cat_dim__(key, value, store, *args, **kwargs)  # type: ignore[misc]

    def stores_as(self, data: Any) -> Any:
        """PyG calls this on each new object, both as it batches and as it takes a batch apart."""
        self._plain_features = getattr(data, "_plain_features", frozenset())
        return super().stores_as(data)  # type: ignore[misc]


@functools.cache
def plain_class(name: str) -> type:
    """One of `PLAIN_CLASSES`. They need PyG, so they are made on use."""
    base = getattr(require("torch_geometric.data", "pyg"), PLAIN_CLASSES[name])
    return type(name, (_PlainFeatures, base), {"__module__": "graphpad.interop"})
