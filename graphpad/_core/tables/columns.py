"""Columns together with where each graph starts in them, so that any graphs can be gathered."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from ..arrays import Array, is_traced, namespace, read_only, rows_of_runs, starts_of
from ..graphs.graph import Graph
from ..transfer import device_put
from .convert import to_graph
from .table import Table, check_length, check_transfers, total_rows_by_axis

_CHUNK_BYTES = 16 << 20  # The allocator reuses the memory of arrays as small as this.


class GraphColumns:
    """Graphs that lie anywhere in the columns of a table with local indices. A pytree.

    A subset shares its parent's columns, so the sizes need not add up to the columns' lengths.

    Args:
        table: The columns, and the graphs' sizes.
        starts: For each axis, each graph's first row. By default the graphs lie end to end.
        own_starts: The same for single columns, by their numbers, whose graphs lie elsewhere than
            the rest of their axis. A feature that was added to a subset is such a column.
    """

    def __init__(
        self,
        table: Table,
        starts: Mapping[str, Array] | None = None,
        own_starts: Mapping[int, Array] | None = None,
    ) -> None:
        self.table, self.own_starts = table, own_starts or {}
        if starts is not None:
            self.starts = starts

    @functools.cached_property
    def starts(self) -> Mapping[str, Array]:
        """They are int64 on the host, where an axis may pass 2**31 rows."""
        return {
            axis: starts_of(sizes.astype(np.int64) if isinstance(sizes, np.ndarray) else sizes)
            for axis, sizes in self.table.sizes.items()
        }

    def starts_of_column(self, number: int) -> Array:
        return self.own_starts.get(number, self.starts[self.table.schema.columns[number].axis])

    def all_starts(self) -> Iterator[tuple[str | int, str, Array]]:
        """Each of `starts` and `own_starts`, after its key and its axis."""
        for axis, starts in self.starts.items():
            yield axis, axis, starts
        for number, starts in self.own_starts.items():
            yield number, self.table.schema.columns[number].axis, starts

    def with_table(self, table: Table) -> "GraphColumns":
        """Other arrays, in which the graphs lie in the same places."""
        return GraphColumns(table, self.starts, self.own_starts)

    @property
    def stored(self) -> "GraphColumns":
        """The rows that are in the arrays. A subclass may make more as graphs are gathered."""
        return self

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
        own_starts = {i: read_only(array[ids]) for i, array in self.own_starts.items()}
        return GraphColumns(self.table._replace(sizes=sizes), starts, own_starts)

    def gather(self, ids: np.ndarray | slice = slice(None)) -> Table:
        """The graphs `ids`, end to end. If they lie so already, the columns are views."""
        table = self.table
        sizes = {axis: np.asarray(array)[ids] for axis, array in table.sizes.items()}
        rows, columns = dict[str | int, slice | np.ndarray](), []
        for i, (_, axis, _) in enumerate(table.schema.columns):
            key = i if i in self.own_starts else axis
            if key not in rows:
                rows[key] = _slice_or_rows(np.asarray(self.starts_of_column(i))[ids], sizes[axis])
            columns.append(table.columns[i][rows[key]])
        return table._replace(sizes=sizes, columns=columns)

    def is_whole(self, number: int) -> bool:
        """Whether a column holds these graphs end to end, and nothing else."""
        sizes = np.asarray(self.table.sizes[self.table.schema.columns[number].axis])
        rows = _as_slice(np.asarray(self.starts_of_column(number)), sizes)
        return rows == slice(0, len(self.table.columns[number]))

    def chunks(
        self, most_graphs: int | None = None, most_bytes: int | None = None
    ) -> Iterator[tuple[int, Table]]:
        """At least one host table of bounded size, each with the number of its first graph."""
        host, size = self.on_host(), np.ones(len(self), np.int64)
        for name in host.table.schema.marker_leaves:  # Rows without a column cost something too.
            size += host.table.sizes[name] * np.int64(8)
        for column, array in zip(host.table.schema.columns, host.table.columns, strict=True):
            size += host.table.sizes[column.axis] * np.int64(max(array[:1].nbytes, 8))
        firsts = np.flatnonzero(np.diff(size.cumsum() // (most_bytes or _CHUNK_BYTES))) + 1
        for first, stop in itertools.pairwise([0, *firsts.tolist(), len(self)]):
            step = most_graphs or max(stop - first, 1)
            for start in range(first, max(stop, first + 1), step):
                yield start, host.gather(slice(start, min(start + step, stop)))

    def graph(self, index: int) -> Graph:
        """One graph, whose dense features are views of the columns."""
        table, sizes, lengths, rows = self.table, {}, {}, {}
        for axis, array in table.sizes.items():
            start, length = self.starts[axis].item(index), array.item(index)
            sizes[axis], lengths[axis] = array[index : index + 1], length
            rows[axis] = slice(start, start + length)
        columns = []
        for i, (_, axis, into) in enumerate(table.schema.columns):
            if i in self.own_starts:
                array = table.columns[i][self.own_starts[i].item(index) :][: lengths[axis]]
            else:
                array = table.columns[i][rows[axis]]
            columns.append(array if into is None else array.astype(np.int32, copy=False))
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


def compact_columns(table: Table) -> GraphColumns:
    """A local host table as read-only, contiguous columns."""
    columns = []
    for column, array in zip(table.schema.columns, table.columns, strict=True):
        if column.into is None:
            array = np.ascontiguousarray(array)
        else:  # Local indices are small, and narrow ones stay in the cache.
            largest = int(table.sizes[column.into].max(initial=0))
            dtype = np.uint8 if largest <= 2**8 else np.uint16 if largest <= 2**16 else np.int32
            array = np.array(array, dtype, order="C")
        columns.append(read_only(array))
    sizes = {axis: read_only(np.array(sizes)) for axis, sizes in table.sizes.items()}
    widths = [read_only(np.array(width)) for width in table.widths]
    return GraphColumns(Table(table.schema, sizes, columns, widths, local=True))


def gathered_for(columns: GraphColumns, ids: np.ndarray) -> tuple[GraphColumns, np.ndarray]:
    """Plain columns of just the graphs in the batches `ids`, and the ids within those."""
    is_used = ids >= 0
    numbers = np.where(is_used, is_used.cumsum(dtype=np.int32).reshape(ids.shape) - 1, -1)
    return GraphColumns(columns.gather(ids[is_used])), numbers


def _slice_or_rows(starts: np.ndarray, sizes: np.ndarray) -> slice | np.ndarray:
    return _as_slice(starts, sizes) or rows_of_runs(starts, sizes)


def _as_slice(starts: np.ndarray, sizes: np.ndarray) -> slice | None:
    first, ends = int(starts[:1].sum()), sizes.cumsum(dtype=np.int64)
    if np.array_equal(starts - first, ends - sizes):
        return slice(first, first + int(ends[-1:].sum()))
    return None


jax.tree_util.register_pytree_node(
    GraphColumns,
    lambda columns: ((columns.table, columns.starts, columns.own_starts), None),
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
