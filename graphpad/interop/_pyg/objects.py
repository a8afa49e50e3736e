"""Reading one PyG object: its stores, its tensors, and its own rules for batching them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..._core.arrays import check_unmasked
from ..._core.extras import require
from ..._core.graphs.schema import GLOBALS
from .columns import (
    EDGE_INDEX,
    PLAIN,
    UNSHIFTED,
    Collated,
    Counts,
    PygColumn,
    PygKey,
    PygTargets,
    how_to_drop,
    join_columns,
)
from .owners import Owners, is_dropped, is_named
from .shifting import has_group_name, has_index_name, is_shifted_by_nodes


class PygSource:
    """A `Data` or a `HeteroData`, whether it holds one graph or many.

    Attributes:
        node_stores: The store of each node set.
        ends: The two node sets of each edge set.
        has_own_increments: Whether its class overrides `__inc__`.
    """

    def __init__(self, data: Any, owners: Owners) -> None:
        pyg = require("torch_geometric.data", "pyg")
        self._torch = require("torch", "pyg")
        self.data, self.owners = data, owners
        self.is_heterogeneous = isinstance(data, pyg.HeteroData)
        self.has_own_increments = type(data).__inc__ not in (
            pyg.Data.__inc__,
            pyg.HeteroData.__inc__,
        )
        self._stores: dict[str | None, Any]
        self._edge_types: dict[str | None, tuple[str, str, str]] = {}
        if self.is_heterogeneous:
            self.node_stores = dict(data.node_items())
            edges = {"__".join(kind): (kind, store) for kind, store in data.edge_items()}
            self.ends = {name: (kind[0], kind[2]) for name, (kind, _) in edges.items()}
            self._edge_types = {name: kind for name, (kind, _) in edges.items()}
            self._stores = {GLOBALS: data.stores[0], **self.node_stores}
            self._stores.update({name: store for name, (_, store) in edges.items()})
        else:
            self._stores = {None: data.stores[0]}
            self.node_stores = {"nodes": self._stores[None]}
            self.ends = {"edges": ("nodes", "nodes")}

    def attributes(self) -> Iterator[tuple[PygKey, Any]]:
        """Every attribute that `owners` does not drop. Each `edge_index` comes first."""
        for name, store in self._stores.items():
            if EDGE_INDEX in store:
                yield PygKey(name, EDGE_INDEX), store[EDGE_INDEX]
        for name, store in self._stores.items():
            for attribute, value in store.items():
                key = PygKey(name, attribute)
                if attribute not in (EDGE_INDEX, "num_nodes") and not is_dropped(key, self.owners):
                    yield key, value

    def key_of(self, name: str, attribute: str) -> PygKey:
        """An attribute in the store that holds the set `name`."""
        return PygKey(name if self.is_heterogeneous else None, attribute)

    def recorded(self, records: Mapping[Any, Any] | None, key: PygKey) -> Any:
        """What one of the dicts that PyG fills as it collates has for an attribute, or `None`."""
        if records is not None and key.store not in (None, GLOBALS):
            records = records.get(self._edge_types.get(key.store, key.store))
        return None if records is None else records.get(key.name)

    def is_tensor(self, value: Any) -> bool:
        """Whether `value` is a dense tensor."""
        torch = self._torch
        return (
            isinstance(value, torch.Tensor)
            and value.layout == torch.strided
            and not value.is_nested
        )

    def as_array(self, key: PygKey, value: Any) -> np.ndarray:
        """The value in NumPy, perhaps in the same memory. A string has the dtype `object`."""
        if self.is_tensor(value):
            if hasattr(value, "as_tensor"):  # PyG's EdgeIndex and Index wrap a tensor.
                value = value.as_tensor()
            if value.dtype == self._torch.bfloat16:
                return value.detach().view(self._torch.int16).numpy(force=True).view(jnp.bfloat16)
            return value.numpy(force=True)
        if isinstance(value, str):
            return np.array(value, object)
        if _is_numbers(value):
            check_unmasked(value, repr(key.label))
            try:
                array = np.asarray(value)
            except ValueError:  # Its lists differ in length.
                array = np.array(None)
            if array.dtype.kind not in "OSUTMm":
                return array
        raise ValueError(f"{key.label!r} is not a dense tensor. {how_to_drop(key)}")

    def rows_of(
        self, key: PygKey, value: Any, *, is_collated: bool
    ) -> tuple[np.ndarray, int | None]:
        """The value with its rows on the first axis, and the axis on which PyG has them."""
        array = self.as_array(key, value)
        if array.ndim == 0:
            return array[None], 0
        axis = self.data.__cat_dim__(key.name, value, self._stores[key.store])
        if key.name == EDGE_INDEX:
            return _as_pairs(key, array, axis)
        if axis is None:
            return (array if is_collated else array[None]), None
        axis %= array.ndim
        return (np.moveaxis(array, axis, 0) if axis else array), axis

    def column_of(self, key: PygKey, value: Any, sizes: Mapping[str, int]) -> PygColumn:
        """A copy of the attribute of one graph, whose sets have these `sizes`."""
        values, axis = self.rows_of(key, value, is_collated=False)
        if axis and is_named(key, self.owners) and len(values) not in sizes.values():
            given = np.moveaxis(values, 0, axis)
            if len(given) in sizes.values() and len(given) > 1:  # It has a row for each item.
                values, axis = given, 0
        targets = self.targets_of(key, value, values, axis, sizes)
        return PygColumn(values.copy(), [len(values)], axis, targets)

    def column_of_items(self, key: PygKey, items: Sequence[Any]) -> PygColumn:
        """An attribute that is no tensor, which PyG keeps as a list with an item for each graph."""
        if all(isinstance(item, str) for item in items):
            return PygColumn(np.array(items, object), np.ones(len(items), np.int64))
        return join_columns(key, [self.column_of(key, item, {}) for item in items], int)

    def targets_of(
        self, key: PygKey, value: Any, rows: np.ndarray, axis: int | None, sizes: Mapping[str, int]
    ) -> PygTargets:
        """The sets that the object's `__inc__` says an attribute points into."""
        usual = self._usual_targets(key)
        if rows.dtype == object:
            return PLAIN
        if not (self.is_tensor(value) or isinstance(value, (int, float))):
            if usual != PLAIN and key.name != EDGE_INDEX and not is_named(key, self.owners):
                raise ValueError(
                    f"{key.label!r} is named like indices, but PyG shifts only tensors in a batch. "
                    f"Make it a tensor, or name its set in owners=. {how_to_drop(key)}"
                )
            return usual
        if not (self.has_own_increments and sizes):
            return usual
        added = self.data.__inc__(key.name, value, self._stores[key.store])
        increments = _increments_in_a_row(self.as_array(key, added), rows, axis)
        targets = []
        for position, increment in enumerate(increments):
            likely = [UNSHIFTED] if increment == 0 else []
            names = dict.fromkeys([*usual[position % len(usual)], *sizes])
            targets.append((*likely, *(name for name in names if sizes.get(name) == increment)))
        if has_group_name(key.name) and not has_index_name(key.name):
            return PLAIN
        return tuple(targets) or ((),)

    def _usual_targets(self, key: PygKey) -> PygTargets:
        """What the `__inc__` of PyG's own classes says."""
        is_typed, is_of_edges = self.is_heterogeneous, key.store in self.ends
        if not is_shifted_by_nodes(key.name, is_heterogeneous=is_typed, is_of_edges=is_of_edges):
            return PLAIN
        if key.store is None:
            return (("nodes",),)
        source, target = self.ends[key.store]
        return (source,), (target,)


def read_object(source: PygSource) -> Collated:
    """The one graph that `source` holds."""
    stores = source.node_stores if source.is_heterogeneous else {"nodes": source.data}
    sizes = {name: int(store.num_nodes or 0) for name, store in stores.items()}
    sizes |= dict.fromkeys(source.ends, 0)
    columns = {}
    for key, value in source.attributes():
        columns[key] = source.column_of(key, value, sizes)
        if key.name == EDGE_INDEX:
            sizes[key.own_set] = len(columns[key].values)
    counts: dict[str, Counts] = {name: [size] for name, size in sizes.items()}
    return Collated(1, source.is_heterogeneous, counts, source.ends, columns)


def _is_numbers(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return all(map(_is_numbers, value))
    return isinstance(value, (np.ndarray, np.generic, int, float, complex))


def _as_pairs(key: PygKey, array: np.ndarray, axis: int | None) -> tuple[np.ndarray, int]:
    """An `edge_index` as a sender and a receiver in each row."""
    if array.size == 0:
        return np.zeros((0, 2), np.int64), 1
    pairs, axis = (array, 0) if axis == 0 else (array.T, 1)
    if pairs.shape[1:] != (2,):
        raise ValueError(
            f"{key.label!r} has the shape {array.shape}, and needs two ends for an edge"
        )
    return pairs, axis


def _increments_in_a_row(added: np.ndarray, rows: np.ndarray, axis: int | None) -> list[Any]:
    """What is added to all values, or to each value in a row. It is empty if neither is so."""
    if len(set(added.ravel().tolist())) == 1:
        return [added.flat[0]]
    if rows.ndim != 2 or axis is None:
        return []
    width = rows.shape[1]
    fitting = [(width, 1)] if axis == 1 else [(width,), (1, width)]
    return added.ravel().tolist() if added.shape in fitting else []
