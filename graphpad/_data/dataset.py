"""Many graphs, stored by column."""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, SupportsIndex

import jax
import numpy as np

from .._core.arrays import Array, ArrayLike, describe, is_traced, read_only
from .._core.columns import GraphColumns
from .._core.convert import to_graph
from .._core.frozen import Frozen, unchecked
from .._core.graph import Graph, check_graph, map_leaves
from .._core.joiner import Joiner
from .._core.schema import GLOBALS, Schema, schema_of_skeleton
from .._core.spec import Spec, spec, table_spec
from .._core.table import Table, check_length, on_host, rebase, total_rows_by_axis
from .._core.transfer import device_put
from .._core.validate import (
    check_compound_columns,
    check_indices,
    to_host,
    validate,
    validated_table,
)
from .store.reader import describe_damage, from_references, open_store, to_reference
from .store.writer import TableWriter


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

    _columns: GraphColumns
    _splits: dict[str, Array]

    def __init__(self, graph: Graph, *, splits: Mapping[str, ArrayLike] | None = None) -> None:
        if not isinstance(graph, Graph):
            raise TypeError(
                f"Dataset takes one Graph, got {type(graph).__name__}; "
                "for a list of graphs use Dataset.from_graphs"
            )
        check_graph(graph, "Dataset")
        table = rebase(validated_table(to_host(graph, "Dataset")), local=True)
        self._set(
            _columns=_compact_columns(table), _splits=checked_splits(splits, table.num_graphs)
        )

    @classmethod
    def from_graphs(
        cls, graphs: Iterable[Graph], *, splits: Mapping[str, ArrayLike] | None = None
    ) -> "Dataset":
        """Join the real graphs of an iterable. It is read once, a chunk at a time."""
        joiner = Joiner("from_graphs")
        tables = list(joiner.chunks(graphs))
        if joiner.blank is None:
            raise ValueError("cannot make a Dataset of no graphs: the schema is unknown")
        return from_table(joiner.rejoin(tables), splits)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Dataset":
        """Open a store, memory-mapped. Only the sizes and splits are read now."""
        table, splits = open_store(path)
        return unchecked(cls, _columns=GraphColumns(table), _splits=splits)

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
            for _, table in self._columns.chunks():
                writer.append(table)
            writer.commit(self.splits)
        finally:
            writer.close()

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, index: SupportsIndex) -> Graph:
        """One graph, as read-only arrays."""
        if isinstance(index, (slice, list)) or np.ndim(index):  # type: ignore[arg-type]
            raise TypeError("a Dataset is indexed by one integer; use data.subset(ids) for more")
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(f"there is no graph {position} in a dataset of {len(self)} graphs")
        return map_leaves(read_only, self._columns.graph(position % len(self)))

    def __iter__(self) -> Iterator[Graph]:
        return (self[index] for index in range(len(self)))

    @property
    def sizes(self) -> Mapping[str, np.ndarray]:
        """The rows of each graph, for each name that a budget needs."""
        table = self._columns.table
        return MappingProxyType({a: np.asarray(table.sizes[a]) for a in table.schema.axes[1:]})

    @property
    def splits(self) -> Mapping[str, np.ndarray]:
        """Named lists of graph numbers, to pass to `subset`. A subset itself has none."""
        return MappingProxyType({name: np.asarray(ids) for name, ids in self._splits.items()})

    @property
    def graph(self) -> Graph:
        """All the graphs as one unpadded `Graph`."""
        rows = total_rows_by_axis(self._columns.table)
        check_length(rows)
        return map_leaves(read_only, to_graph(self._columns.gather(), rows))

    def subset(self, ids: ArrayLike | slice | range) -> "Dataset":
        """The graphs `ids` (numbers, a slice or a mask), in that order. No features are copied."""
        if isinstance(ids, slice):
            ids = np.arange(*ids.indices(len(self)))
        chosen = np.asarray(ids)
        if chosen.dtype == bool and chosen.shape == (len(self),):
            chosen = chosen.nonzero()[0]
        chosen = checked_ids(chosen, len(self), "ids")
        return unchecked(type(self), _columns=self._columns.subset(chosen), _splits={})

    def to_device(self, device: Any = None) -> "Dataset":
        """A copy on a device, or replicated by a sharding. Raises if a value would be lost."""
        columns, splits = self._columns.to_device(device), device_put(self._splits, device)
        return unchecked(type(self), _columns=columns, _splits=splits)

    def __getstate__(self) -> dict[str, Any]:
        """A memory-mapped column is pickled as its file's name, so worker processes map it too."""
        (sizes, starts, columns, widths, splits), schema = _flatten(self)
        return {
            "skeleton": schema.skeleton,
            "sizes": sizes,
            "starts": starts,
            "columns": [to_reference(column) for column in columns],
            "widths": widths,
            "splits": splits,
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        schema, columns = schema_of_skeleton(state["skeleton"]), from_references(state["columns"])
        table = Table(schema, state["sizes"], columns, state["widths"], local=True)
        self._set(_columns=GraphColumns(table, state["starts"]), _splits=state["splits"])

    def __repr__(self) -> str:
        table = self._columns.table
        sizes = table.sizes.values()
        if is_traced(*sizes) or not all(hasattr(array, "sum") for array in sizes):
            return f"Dataset({table.schema})"
        rows = {a: n for a, n in sorted(total_rows_by_axis(table).items()) if a != GLOBALS}
        splits = f", splits={list(self._splits)}" if self._splits else ""
        return f"Dataset(graphs={len(self)}, rows={rows}{splits})"


def from_table(table: Table, splits: Mapping[str, ArrayLike] | None = None) -> Dataset:
    """A dataset from a local table that is known to be valid."""
    columns = _compact_columns(on_host(table))
    return unchecked(Dataset, _columns=columns, _splits=checked_splits(splits, len(columns)))


def dataset_columns(data: Dataset, function: str) -> GraphColumns:
    """The columns of a dataset that was passed to `function`. Raises if it is anything else."""
    check_dataset(data, function)
    return data._columns


def _compact_columns(table: Table) -> GraphColumns:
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
    return table_spec(data._columns.table)


@validate.register
def _(data: Dataset) -> None:
    damage = describe_damage([*data._columns.table.arrays(), *data._splits.values()])
    try:
        for first, table in data._columns.chunks():
            check_indices(table, lambda graph, first=first: f"graph {first + graph}")  # type: ignore[misc]
            check_compound_columns(table, first)
    except ValueError as error:
        if not damage:
            raise
        raise ValueError(f"{error}. {damage}") from None
    if damage:
        raise ValueError(damage)


def _flatten(data: Dataset) -> tuple[tuple[Any, ...], Schema]:
    table, starts = data._columns.table, data._columns.starts
    return (table.sizes, starts, table.columns, table.widths, data._splits), table.schema


def unflatten_dataset(schema: Schema, children: Iterable[Any]) -> Dataset:
    sizes, starts, columns, widths, splits = children
    table = Table(schema, sizes, columns, widths, local=True)
    return unchecked(Dataset, _columns=GraphColumns(table, starts), _splits=splits)


jax.tree_util.register_pytree_node(Dataset, _flatten, unflatten_dataset)
