"""Reading many PyG objects: the storage of an `InMemoryDataset`, or else one object at a time."""

import pickle
import random
from typing import Any

import numpy as np

from ..._core.arrays import rows_of_runs
from ..._core.extras import require
from .._shared import each_of
from .batches import BatchReader, holds_a_batch
from .columns import EDGE_INDEX, Collated, Counts, PygColumn, concatenate
from .objects import PygSource, read_object
from .owners import Owners
from .private import collated_node_counts, dataset_storage

# PyG takes the number of nodes from the first of these that a store has.
_NODE_COUNTERS = ("x", "feat", "pos", "node_type", "n_id")


def is_graph_object(item: object) -> bool:
    pyg = require("torch_geometric.data", "pyg")
    return isinstance(item, (pyg.Data, pyg.HeteroData))


def read_graph_object(data: Any, owners: Owners) -> Collated:
    """The graph or graphs of one `Data`, `HeteroData` or `Batch`."""
    source = PygSource(data, owners)
    return BatchReader(source).read() if holds_a_batch(source) else read_object(source)


def read_many(items: Any, owners: Owners) -> Collated:
    """All graphs of a dataset or an iterable."""
    if _is_as_stored(items) and (collated := _read_storage(items, owners)) is not None:
        return collated
    _refuse_random_transform(items)
    pieces, count = [], 0
    for number, item in enumerate(each_of(items, "from_pyg", "a Data, a HeteroData or a Batch")):
        if not is_graph_object(item):
            raise TypeError(
                f"from_pyg needs a Data, a HeteroData or a Batch; item {number} is {item!r:.60}"
            )
        try:
            pieces.append(read_graph_object(item, owners))
        except ValueError as error:
            name = "graph" if count == number and "batch" not in item else "item"
            raise ValueError(f"{name} {number}: {error}") from None
        count += pieces[-1].num_graphs
    return concatenate(pieces)


def _refuse_random_transform(dataset: Any) -> None:
    """PyG would draw it again in each epoch, so converting would silently end the augmentation."""
    base = require("torch_geometric.data", "pyg").Dataset
    if not isinstance(dataset, base) or dataset.transform is None or not len(dataset):
        return
    before = _random_states()
    dataset[0]
    if _random_states() != before:
        raise ValueError(
            "this dataset's transform is random, and a gp.Dataset would hold one draw for all "
            "epochs. To accept that, pass list(dataset). Otherwise set dataset.transform = None, "
            "and augment each batch in the training step."
        )


def _random_states() -> bytes:
    of_torch = require("torch", "pyg").get_rng_state().numpy()
    return pickle.dumps([of_torch, np.random.get_state(), random.getstate()])  # noqa: NPY002


def _is_as_stored(dataset: Any) -> bool:
    """Whether this is an `InMemoryDataset` whose graphs are plain slices of its storage."""
    base = require("torch_geometric.data", "pyg").InMemoryDataset
    if not isinstance(dataset, base) or dataset.transform is not None:
        return False
    methods = ("get", "len", "__getitem__", "__iter__")
    if any(getattr(type(dataset), name) is not getattr(base, name) for name in methods):
        return False
    return dataset.len() > 1 and len(dataset) > 0


def _read_storage(dataset: Any, owners: Owners) -> Collated | None:
    """It is `None` where only each graph's own object can tell its sizes or its increments."""
    storage = dataset_storage(dataset)
    if not is_graph_object(storage):
        return None
    source = PygSource(storage, owners)
    base = require("torch_geometric.data", "pyg").Data
    if source.has_own_increments or any("batch" in s for s in source.node_stores.values()):
        return None
    if not source.is_heterogeneous and type(source.data).num_nodes is not base.num_nodes:
        return None
    stored, chosen = dataset.len(), dataset.indices()
    ids = np.arange(stored)
    is_whole = isinstance(chosen, range) and chosen == range(stored)
    if not is_whole:
        ids = ids[np.asarray(chosen)]

    sizes: dict[str, Counts] = {}
    for name in source.node_stores:
        counts = _node_counts(source, dataset.slices, name)
        if counts is None or len(counts) != stored:
            return None
        sizes[name] = counts[ids]
    sizes |= {name: np.zeros(len(ids), np.int64) for name in source.ends}

    columns = {}
    for key, value in source.attributes():
        slices = source.recorded(dataset.slices, key)
        if slices is None:  # The dataset's own graphs do not have it either.
            continue
        if not source.is_tensor(slices) or len(slices) != stored + 1:
            return None
        if isinstance(value, list):
            columns[key] = source.column_of_items(key, [value[i] for i in ids.tolist()])
        elif source.is_tensor(value):
            values, axis = source.rows_of(key, value, is_collated=True)
            bounds = slices.numpy(force=True)
            counts = np.diff(bounds)[ids]
            if is_whole:
                values = values[bounds[0] : bounds[-1]]
            else:
                values = values.take(rows_of_runs(bounds[ids], counts), axis=0)
            if len(values) != counts.sum():
                return None
            targets = source.targets_of(key, value, values, axis, {})
            columns[key] = PygColumn(values, counts, axis, targets)
        else:
            return None
        if key.name == EDGE_INDEX:
            sizes[key.own_set] = columns[key].counts
    return Collated(len(ids), source.is_heterogeneous, sizes, source.ends, columns)


def _node_counts(source: PygSource, slices: Any, name: str) -> np.ndarray | None:
    """The nodes that each stored graph has in the set `name`, if the storage shows them."""
    store = source.node_stores[name]
    if (given := collated_node_counts(store)) is not None:
        return None if None in given else np.array(given, np.int64)
    if source.recorded(slices, source.key_of(name, "num_nodes")) is not None:
        return None
    for attribute, value in store.items():
        if attribute in _NODE_COUNTERS:
            bounds = source.recorded(slices, source.key_of(name, attribute))
            is_sliced = source.is_tensor(value) and source.is_tensor(bounds)
            return np.diff(bounds.numpy(force=True)) if is_sliced else None
    return None
