"""Columns together with where each graph starts in them, so that any graphs can be gathered."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from .arrays import Array, is_traced, namespace, read_only, rows_of_runs, starts_of
from .convert import to_graph
from .graph import Graph
from .table import Table, check_length, check_transfers, total_rows_by_axis
from .transfer import device_put

_CHUNK_BYTES = 32 << 20


class GraphColumns:
    """Graphs that lie anywhere in the columns of a table with local indices. A pytree.

    A subset shares its parent's columns, so the sizes need not add up to the columns' lengths.

    Args:
        table: The columns, and the graphs' sizes.
        starts: For each axis, each graph's first row. By default the graphs lie end to end.
    """

    def __init__(self, table: Table, starts: Mapping[str, Array] | None = None) -> None:
        self.table = table
        if starts is not None:
            self.starts = starts

    @functools.cached_property
    def starts(self) -> Mapping[str, Array]:
        """They are int64 on the host, where an axis may pass 2**31 rows."""
        return {
            axis: starts_of(sizes.astype(np.int64) if isinstance(sizes, np.ndarray) else sizes)
            for axis, sizes in self.table.sizes.items()
        }

    def __len__(self) -> int:
        return self.table.num_graphs

    @property
    def is_on_host(self) -> bool:
        return namespace(self.table.arrays()) is np

    def host_sizes(self) -> dict[str, np.ndarray]:
        """The sizes as NumPy arrays, wherever the columns are."""
        if is_traced(*self.table.sizes.values()):
            raise TypeError(
                "plans are made and checked on the host, so the dataset cannot be an argument of "
                "jit here; call this outside jit, or use gp.take with rows of plan.ids inside it"
            )
        return {axis: np.asarray(jax.device_get(x)) for axis, x in self.table.sizes.items()}

    def subset(self, ids: np.ndarray | slice) -> "GraphColumns":
        """The graphs `ids`, in the same columns."""
        sizes = {axis: read_only(array[ids]) for axis, array in self.table.sizes.items()}
        starts = {axis: read_only(array[ids]) for axis, array in self.starts.items()}
        return GraphColumns(self.table._replace(sizes=sizes), starts)

    def gather(self, ids: np.ndarray | slice = slice(None)) -> Table:
        """The graphs `ids`, end to end. If they lie so already, the columns are views."""
        table = self.table
        sizes = {axis: np.asarray(array)[ids] for axis, array in table.sizes.items()}
        rows = {
            axis: _slice_or_rows(np.asarray(self.starts[axis])[ids], sizes[axis])
            for axis in {column.axis for column in table.schema.columns}
        }
        pairs = zip(table.schema.columns, table.columns, strict=True)
        return table._replace(sizes=sizes, columns=[array[rows[c.axis]] for c, array in pairs])

    def chunks(self) -> Iterator[tuple[int, Table]]:
        """At least one host table of bounded size, each with the number of its first graph."""
        host, size = self.on_host(), np.ones(len(self), np.int64)
        for column, array in zip(host.table.schema.columns, host.table.columns, strict=True):
            size += host.table.sizes[column.axis] * np.int64(max(array[:1].nbytes, 8))
        firsts = np.flatnonzero(np.diff(size.cumsum() // _CHUNK_BYTES)) + 1
        for first, stop in itertools.pairwise([0, *firsts.tolist(), len(self)]):
            yield first, host.gather(slice(first, stop))

    def graph(self, index: int) -> Graph:
        """One graph, whose dense features are views of the columns."""
        table, sizes, lengths, rows = self.table, {}, {}, {}
        for axis, array in table.sizes.items():
            start, length = self.starts[axis].item(index), array.item(index)
            sizes[axis], lengths[axis] = array[index : index + 1], length
            rows[axis] = slice(start, start + length)
        columns = [
            array[rows[axis]] if into is None else array[rows[axis]].astype(np.int32, copy=False)
            for (_, axis, into), array in zip(table.schema.columns, table.columns, strict=True)
        ]
        return to_graph(Table(table.schema, sizes, columns, table.widths, local=False), lengths)

    def on_host(self) -> "GraphColumns":
        return self if self.is_on_host else jax.device_get(self)

    def to_device(self, target: Any) -> "GraphColumns":
        """A copy of these graphs alone, on a device or replicated by a sharding."""
        check_length(total_rows_by_axis(self.table))
        table = self.gather()
        check_transfers(table)
        starts = {axis: starts_of(sizes) for axis, sizes in table.sizes.items()}
        return device_put(GraphColumns(table, starts), target)


def _slice_or_rows(starts: np.ndarray, sizes: np.ndarray) -> slice | np.ndarray:
    first, ends = int(starts[:1].sum()), sizes.cumsum(dtype=np.int64)
    if np.array_equal(starts - first, ends - sizes):
        return slice(first, first + int(ends[-1:].sum()))
    return rows_of_runs(starts, sizes)


jax.tree_util.register_pytree_node(
    GraphColumns,
    lambda columns: ((columns.table, columns.starts), None),
    lambda _, children: GraphColumns(*children),
)


def misplaced_ids(ids: Array, num_graphs: int) -> Array:
    """Where the graph numbers of a batch are out of range, or follow a -1."""
    xp = namespace([ids])
    before = xp.concatenate([ids[..., :1], ids[..., :-1]], axis=-1)
    return (ids < -1) | (ids >= num_graphs) | ((ids >= 0) & (before < 0))


def check_batch_ids(ids: np.ndarray, num_graphs: int) -> None:
    bad = ids[misplaced_ids(ids, num_graphs)]
    if bad.size and 0 <= bad[0] < num_graphs:
        raise ValueError(f"ids has graph {bad[0]} after a -1, and -1 may only fill the tail")
    if bad.size:
        raise IndexError(f"ids has graph {bad[0]}, but the dataset has {num_graphs} graphs")
