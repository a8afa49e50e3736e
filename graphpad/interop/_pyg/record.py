"""What PyG noted as it made a `Batch`. Transforms leave these notes as they are."""

from typing import Any

import numpy as np

from .columns import EDGE_INDEX, PygColumn, PygKey
from .objects import PygSource
from .private import collated_increments, collated_slices


class Record:
    """The notes of one batch. A method gives `None` if there is no note that can be true."""

    def __init__(self, source: PygSource, num_graphs: int) -> None:
        self._source, self._num_graphs = source, num_graphs
        self._slices = collated_slices(source.data)
        self._increments = collated_increments(source.data)

    def is_bookkeeping(self, key: PygKey) -> bool:
        """Whether PyG added the attribute to say where rows lie, as `follow_batch` does too."""
        if key.name in ("batch", "ptr"):
            return key.store is None or key.store in self._source.node_stores
        stem, _, suffix = key.name.rpartition("_")
        return (
            suffix in ("batch", "ptr")
            and self._source.recorded(self._slices, key) is None
            and self._source.recorded(self._slices, key._replace(name=stem)) is not None
        )

    def has_an_item_for_each_graph(self, key: PygKey, value: Any) -> bool:
        """A list of tensors does not, whatever its length: PyG batches each position by itself."""
        if isinstance(self._source.recorded(self._slices, key), list):
            return False
        return isinstance(value, (list, tuple)) and len(value) == self._num_graphs

    def counts(self, key: PygKey, rows: int | None = None) -> np.ndarray | None:
        """The rows of an attribute that each graph had, if those add up to `rows`."""
        counts = self._differences(self._source.recorded(self._slices, key))
        return counts if counts is not None and rows in (None, counts.sum()) else None

    def sizes(self, name: str) -> np.ndarray | None:
        """The rows of a set that each graph had."""
        if name in self._source.ends:
            return self.counts(self._source.key_of(name, EDGE_INDEX))
        return self._differences(self._source.node_stores[name].get("ptr"))

    def _differences(self, bounds: Any) -> np.ndarray | None:
        if not self._source.is_tensor(bounds) or bounds.shape != (self._num_graphs + 1,):
            return None
        return np.diff(bounds.numpy(force=True))

    def increments(self, key: PygKey) -> np.ndarray | None:
        """What was added in each graph: one number, or one for each value in a row."""
        increments = self._source.recorded(self._increments, key)
        if not self._source.is_tensor(increments) or len(increments) != self._num_graphs:
            return None
        return increments.numpy(force=True).reshape(self._num_graphs, -1)

    def unshifted(self, key: PygKey, column: PygColumn) -> PygColumn:
        """The column with the values that the graphs had before PyG shifted them."""
        values, increments = column.values, self.increments(key)
        counts = self.counts(key, len(values))
        if counts is None or increments is None or not (values.size and increments.any()):
            return column
        added = increments.repeat(counts, axis=0).astype(values.dtype)
        if added.shape[1] == 1:
            added = added.reshape(-1, *[1] * (values.ndim - 1))
        elif added.shape != values.shape:
            return column
        return column._replace(values=values - added)
