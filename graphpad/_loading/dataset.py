"""Many graphs, stored by column."""

import functools
import itertools
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, SupportsIndex

import jax
import numpy as np

from .._data.store.reader import describe_damage, from_references, open_store, to_reference
from .._data.store.writer import TableWriter
from .._structures.arrays import Array, ArrayLike, describe, is_traced, read_only
from .._structures.concat import Joiner, snapshots
from .._structures.form import GLOBALS, Form
from .._structures.frozen import Frozen
from .._structures.graph import Graph, check_graph
from .._structures.spec import Spec, spec, table_spec
from .._structures.table import (
    Table,
    check_length,
    check_transfers,
    head,
    lift,
    lower,
    on_host,
    one_graph,
    rebase,
    rows_of_table,
    starts_of_table,
)
from .._structures.transfer import device_put
from .._structures.validate import check_compound_columns, check_indices, to_host, validate

_JOIN_GRAPHS = 1024  # graphs read from an iterable at a time
_CHUNK_BYTES = 32 << 20  # data copied at a time when a whole dataset is saved or checked


class Dataset(Frozen):
    """Graphs of one schema, stored by column, so that a batch is a gather. A pytree.

    The graphs are validated once, here. Feature arrays are shared with `graph`, not copied, so
    do not write to them afterwards.

    Args:
        graph: A graph that holds all the graphs. Padding is dropped.
        splits: Named lists of graph numbers, such as `{"train": ..., "test": ...}`.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 0, 1]))
    >>> len(data), data[2].n_node.tolist()
    (3, [1])
    """

    # Indices are local to each graph. A subset shares its parent's columns, so `_starts` says
    # where each graph is, and the sizes need not add up to the columns' lengths.
    _table: Table
    _splits: dict[str, Array]

    def __init__(self, graph: Graph, *, splits: Mapping[str, ArrayLike] | None = None) -> None:
        if not isinstance(graph, Graph):
            raise TypeError(
                f"Dataset takes one Graph, got {type(graph).__name__}; "
                "for a list of graphs use Dataset.from_graphs"
            )
        check_graph(graph, "Dataset")
        graph = to_host(graph, "Dataset")
        validate(graph)
        self._own(rebase(head(lower(graph), int(graph.num_real)), local=True), splits)

    @classmethod
    def from_graphs(
        cls, graphs: Iterable[Graph], *, splits: Mapping[str, ArrayLike] | None = None
    ) -> "Dataset":
        """Join the real graphs of an iterable. It is read once, a chunk at a time."""
        joiner, stream = Joiner("from_graphs"), snapshots(graphs)
        tables = []
        while chunk := list(itertools.islice(stream, _JOIN_GRAPHS)):
            tables.append(joiner(chunk))
        if joiner.blank is None:
            raise ValueError("cannot make a Dataset of no graphs: the schema is unknown")
        return from_table(joiner.rejoin(tables), splits)

    def _own(self, table: Table, splits: Mapping[str, ArrayLike] | None) -> "Dataset":
        columns = []
        for column, array in zip(table.form.columns, table.columns, strict=True):
            if column.into is None:
                array = np.ascontiguousarray(array)
            else:  # Local indices are small, and narrow ones stay in the cache.
                largest = int(table.sizes[column.into].max(initial=0))
                dtype = np.uint8 if largest <= 2**8 else np.uint16 if largest <= 2**16 else np.int32
                array = np.array(array, dtype, order="C")
            columns.append(read_only(array))
        sizes = {axis: read_only(np.array(sizes)) for axis, sizes in table.sizes.items()}
        widths = [read_only(np.array(width)) for width in table.widths]
        return self._set(
            _table=Table(table.form, sizes, columns, widths, True),
            _splits=checked_splits(splits, table.num_graphs),
        )

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Dataset":
        """Open a store, memory-mapped. Only the sizes and splits are read now."""
        table, splits = open_store(path)
        return cls._unchecked(_table=table, _splits=splits)

    def save(self, path: str | os.PathLike[str], *, progress: bool | None = None) -> None:
        """Write a store to the folder `path`. One that is already there is replaced atomically.

        Args:
            path: A folder that is new, empty or a store.
            progress: Whether to show a bar. By default, if tqdm is there and stderr is a terminal.

        Raises:
            BlockingIOError: If another writer is saving to the same folder.
        """
        writer = TableWriter(path)
        try:
            writer.begin(len(self), progress)
            for _, table in self._chunks():
                writer.append(table)
            writer.commit(self.splits)
        finally:
            writer.close()

    def __len__(self) -> int:
        return self._table.num_graphs

    def __getitem__(self, index: SupportsIndex) -> Graph:
        """One graph, as read-only arrays."""
        if isinstance(index, (slice, list)) or np.ndim(index):  # type: ignore[arg-type]
            raise TypeError("a Dataset is indexed by one integer; use data.subset(ids) for more")
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(f"there is no graph {position} in a dataset of {len(self)} graphs")
        graph = one_graph(self._table, self._starts, position % len(self))
        return jax.tree.map(read_only, graph)

    def __iter__(self) -> Iterator[Graph]:
        return (self[index] for index in range(len(self)))

    @property
    def sizes(self) -> Mapping[str, np.ndarray]:
        """The rows of each graph, for each name that a budget needs."""
        table = self._table
        return MappingProxyType({a: np.asarray(table.sizes[a]) for a in table.form.axes[1:]})

    @property
    def splits(self) -> Mapping[str, np.ndarray]:
        """Named lists of graph numbers, to pass to `subset`. A subset itself has none."""
        return MappingProxyType({name: np.asarray(ids) for name, ids in self._splits.items()})

    @property
    def graph(self) -> Graph:
        """All the graphs as one unpadded `Graph`."""
        rows = rows_of_table(self._table)
        check_length(rows)
        return jax.tree.map(read_only, lift(self._packed(), rows))

    def subset(self, ids: ArrayLike | slice | range) -> "Dataset":
        """The graphs `ids` (numbers, a slice or a mask), in that order. No features are copied."""
        if isinstance(ids, slice):
            ids = np.arange(*ids.indices(len(self)))
        chosen = np.asarray(ids)
        if chosen.dtype == bool and chosen.shape == (len(self),):
            chosen = chosen.nonzero()[0]
        chosen = checked_ids(chosen, len(self), "ids")
        sizes, starts = jax.tree.map(
            lambda x: read_only(x[chosen]), (self._table.sizes, self._starts)
        )
        return self._unchecked(_table=self._table._replace(sizes=sizes), _starts=starts, _splits={})

    def to_device(self, device: Any = None) -> "Dataset":
        """The dataset on a device, or replicated by a sharding. Raises if a value would be lost."""
        check_length(rows_of_table(self._table))
        table = self._packed()
        check_transfers(table)
        starts = {axis: s.astype(np.int32) for axis, s in starts_of_table(table).items()}
        packed = self._unchecked(_table=table, _starts=starts, _splits=self._splits)
        return device_put(packed, device)

    @functools.cached_property
    def _starts(self) -> dict[str, Array]:
        return starts_of_table(self._table)

    def _planning_table(self) -> Table:
        """The table with its sizes on the host, wherever its columns are."""
        if is_traced(*self._table.sizes.values()):
            raise TypeError(
                "plans are made and checked on the host, so the dataset cannot be an argument of "
                "jit here; call this outside jit, or use gp.take with rows of plan.ids inside it"
            )
        return self._table._replace(sizes={a: np.asarray(s) for a, s in self._table.sizes.items()})

    def _on_host(self) -> "Dataset":
        if all(isinstance(array, np.ndarray) for array in self._table.arrays()):
            return self
        return jax.tree.map(np.asarray, self)

    def _packed(self, first: int = 0, stop: int | None = None) -> Table:
        """Graphs `first` to `stop` as a table in which they lie end to end."""
        table = self._table
        sizes = {axis: np.asarray(sizes)[first:stop] for axis, sizes in table.sizes.items()}
        rows: dict[str, Any] = {}
        for axis in {column.axis for column in table.form.columns}:
            held = sizes[axis].astype(np.int64)
            gaps = np.asarray(self._starts[axis])[first:stop] - (held.cumsum() - held)
            if (gaps == gaps[:1]).all():
                rows[axis] = slice(int(gaps[:1].sum()), int(gaps[:1].sum() + held.sum()))
            else:
                rows[axis] = gaps.repeat(held) + np.arange(held.sum())
        pairs = zip(table.form.columns, table.columns, strict=True)
        return table._replace(sizes=sizes, columns=[array[rows[c.axis]] for c, array in pairs])

    def _chunks(self) -> Iterator[tuple[int, Table]]:
        """The first graph's number and a host table, for pieces of bounded size. At least one."""
        data, size = self._on_host(), np.ones(len(self), np.int64)
        for column, array in zip(data._table.form.columns, data._table.columns, strict=True):
            size += data._table.sizes[column.axis] * np.int64(max(array[:1].nbytes, 8))
        firsts = np.flatnonzero(np.diff(size.cumsum() // _CHUNK_BYTES)) + 1
        for first, stop in itertools.pairwise([0, *firsts.tolist(), len(self)]):
            yield first, data._packed(first, stop)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a memory-mapped column as its file's name, so worker processes map it too."""
        form, (sizes, starts, columns, widths, splits) = _flatten(self)[::-1]
        columns = [to_reference(column) for column in columns]
        return _unpickle, (form, (sizes, starts, columns, widths, splits))

    def __repr__(self) -> str:
        sizes = self._table.sizes
        if is_traced(*sizes.values()) or not all(hasattr(s, "sum") for s in sizes.values()):
            return f"Dataset({self._table.form})"
        rows = {a: n for a, n in sorted(rows_of_table(self._table).items()) if a != GLOBALS}
        splits = f", splits={list(self._splits)}" if self._splits else ""
        return f"Dataset(graphs={len(self)}, rows={rows}{splits})"


def from_table(table: Table, splits: Mapping[str, ArrayLike] | None = None) -> Dataset:
    """A dataset from a local table that is known to be valid."""
    return Dataset._unchecked()._own(on_host(table), splits)


def check_dataset(data: object, function: str) -> None:
    if not isinstance(data, Dataset):
        raise TypeError(
            f"{function} needs a Dataset, got {type(data).__name__}; "
            "gp.Dataset(graph) and gp.Dataset.from_graphs(graphs) make one"
        )


def checked_ids(ids: ArrayLike, num_graphs: int, what: str) -> np.ndarray:
    array = np.asarray(ids)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"{what} must be a vector of graph numbers, got {describe(array)}")
    stray = array[(array < 0) | (array >= num_graphs)]
    if stray.size:
        raise IndexError(f"{what} has graph {stray[0]}, but the dataset has {num_graphs} graphs")
    return array.astype(np.int32)


def checked_splits(splits: Mapping[str, ArrayLike] | None, num_graphs: int) -> dict[str, Array]:
    for name in splits or {}:
        if not isinstance(name, str):
            raise TypeError(f"a split's name is a string, got {name!r}")
    return {
        name: read_only(checked_ids(ids, num_graphs, f'the split "{name}"'))
        for name, ids in (splits or {}).items()
    }


@spec.register
def _(data: Dataset) -> Spec:
    return table_spec(data._table)


@validate.register
def _(data: Dataset) -> None:
    damage = describe_damage([*data._table.arrays(), *data._splits.values()])
    try:
        for first, table in data._chunks():
            check_indices(table, lambda graph, first=first: f"graph {first + graph}")  # type: ignore[misc]
            check_compound_columns(table, first)
    except ValueError as error:
        if not damage:
            raise
        raise ValueError(f"{error}. {damage}") from None
    if damage:
        raise ValueError(damage)


def _unpickle(form: Form, children: Iterable[Any]) -> Dataset:
    sizes, starts, columns, widths, splits = children
    return _unflatten(form, (sizes, starts, from_references(columns), widths, splits))


def _flatten(data: Dataset) -> tuple[tuple[Any, ...], Form]:
    table = data._table
    return (table.sizes, data._starts, table.columns, table.widths, data._splits), table.form


def _unflatten(form: Form, children: Iterable[Any]) -> Dataset:
    sizes, starts, columns, widths, splits = children
    table = Table(form, sizes, columns, widths, True)
    return Dataset._unchecked(_table=table, _starts=starts, _splits=splits)


jax.tree_util.register_pytree_node(Dataset, _flatten, _unflatten)
