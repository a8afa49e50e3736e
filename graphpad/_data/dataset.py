"""Many graphs, stored by column."""

import contextlib
import functools
import itertools
import json
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, Self, SupportsIndex, TypeVar

import jax
import numpy as np

from .._core.arrays import ArrayLike, PyTree, describe, is_traced, read_only
from .._core.checks.spec import Spec, spec, table_spec
from .._core.checks.validate import validate
from .._core.frozen import Frozen, unchecked
from .._core.graphs.graph import Graph, check_graph, map_leaves
from .._core.graphs.schema import GLOBALS, Schema
from .._core.tables.columns import GraphColumns, compact_columns
from .._core.tables.convert import to_graph
from .._core.tables.joiner import Joiner
from .._core.tables.regroup import regroup_columns
from .._core.tables.table import Table, check_length, total_rows_by_axis
from .._core.transfer import device_put
from .._search.systems import Names
from .edits.chunked import (
    CHUNK_SIZE,
    ChunkFunction,
    StorePath,
    check_order_of_graphs,
    checked_mask,
    keep_tables,
    mapped_tables,
    mask_by_chunks,
)
from .edits.concat import concatenated_metadata, concatenated_tables
from .edits.features import with_features
from .edits.zipping import part_metadata, part_skeletons, zip_columns, zip_metadata
from .intake import columns_of_graph, each_checked_for_copying
from .metadata.info import Info, arrays_of
from .metadata.metadata import Metadata, Splits, checked_ids, checked_metadata
from .metadata.row_splits import RowSplit, check_rows_stay
from .pickling import from_state, to_state
from .searched import (
    EdgeSearch,
    SearchedColumns,
    counted,
    counted_in,
    geometry_of,
    keeping,
    recounted,
    with_empty_edge_set,
)
from .store.checks import (
    check_before_reading,
    check_columns,
    check_files,
    check_one_graph,
    check_rows,
    checked_chunks,
    describe_damage,
)
from .store.reader import open_store
from .store.writer import TableWriter


class _Unchanged:
    """The default where `None` is a value: a set may have `None` for its features."""

    def __repr__(self) -> str:
        return "unchanged"


_UNCHANGED = _Unchanged()

D = TypeVar("D", bound="Dataset")


class Dataset(Frozen):
    """A `Dataset` stores many graphs of one schema by column, so that batches are quick to cut.

    `len(data)` is the number of graphs, and `data[i]` is one of them. A dataset is a pytree, and
    its arrays are NumPy's until `to_device` is called. The graphs are validated once, when it is
    made. It never changes, so it copies the features of `graph`, unless they are read-only or
    memory-mapped.

    Args:
        graph: One `Graph` that holds all the graphs. Any padding is dropped.
        splits: Named lists of graph numbers, such as `{"train": ..., "test": ...}`. A dataset of
            one graph may also have splits of its nodes, each given as an `Index` into their set.
        info: Named vectors with one string or number for each graph, such as its name.
        attrs: JSON values by name, such as a cutoff. Both `info` and `attrs` stay on the host, and
            are not part of the pytree.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 0, 1]), info={"name": ["a", "b", "c"]})
    >>> len(data), data[2].n_node.tolist(), data.info["name"][2]
    (3, [1], 'c')
    """

    _columns: GraphColumns
    _metadata: Metadata

    def __init__(
        self,
        graph: Graph,
        *,
        splits: Splits | None = None,
        info: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(graph, Graph):
            raise TypeError(
                f"Dataset takes one Graph, got {type(graph).__name__}; "
                "for a list of graphs use Dataset.from_graphs"
            )
        check_graph(graph, "Dataset")
        columns = columns_of_graph(graph, "Dataset")
        metadata = checked_metadata(len(columns), splits, info, attrs, columns.table)
        self._set(_columns=columns, _metadata=metadata)

    @classmethod
    def _of(cls, columns: GraphColumns, metadata: Metadata) -> Self:
        return unchecked(cls, _columns=columns, _metadata=metadata)

    @classmethod
    def from_graphs(
        cls,
        graphs: Iterable[Graph],
        *,
        splits: Splits | None = None,
        info: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> Self:
        """Make a dataset of the real graphs in an iterable, which is read once, in chunks.

        `splits`, `info` and `attrs` mean what they do in the constructor of `Dataset`. A generator
        may reuse its arrays, because each graph is copied as it arrives.

        >>> data = gp.Dataset.from_graphs(gp.Graph.from_edges([0], [1], n) for n in (2, 3, 4))
        >>> len(data), data.sizes["nodes"].tolist()
        (3, [2, 3, 4])
        """
        joiner = Joiner("from_graphs")
        tables = list(joiner.chunks(each_checked_for_copying(graphs)))
        if joiner.blank is None:
            raise ValueError("cannot make a Dataset of no graphs: the schema is unknown")
        columns = compact_columns(joiner.rejoin(tables))
        return cls._of(columns, checked_metadata(len(columns), splits, info, attrs, columns.table))

    @classmethod
    def open(cls, path: StorePath, *, verify: bool = True) -> Self:
        """Open the store in the folder `path` as a memory-mapped dataset.

        Only the sizes, the splits and `attrs` are read and checked now. Each other file is compared
        with its checksum when it is first used, which reads all of it once.

        Args:
            path: The folder.
            verify: If false, `data[i]` and batches read only their own rows, and do not notice a
                damaged feature. Whatever copies a file, as `save` and `map` do, still checks it. So
                do `data.graph`, `to_device`, a loop over the dataset, and `filter` with a function.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     gp.Dataset(gp.Graph.from_edges([], [], [2, 1], nodes=[7, 8, 9])).save(folder)
        ...     print(gp.Dataset.open(folder)[0].nodes.tolist())
        [7, 8]
        """
        table, metadata = open_store(path, verify=verify)
        return cls._of(GraphColumns(table), metadata)

    @classmethod
    def concat(
        cls,
        datasets: Iterable["Dataset"],
        *,
        missing: Any = None,
        path: StorePath | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Join several datasets end to end. Splits that have the same name are joined too.

        Args:
            datasets: The datasets. They must have the same sets, and their `attrs` of the same name
                must be equal.
            missing: The value to use where a dataset lacks a feature, or an entry of `info`, that
                another has. Give one value for all, or a dict by set (or `"globals"`, or `"info"`)
                and then by name. Missing ragged and sparse rows are then empty. Missing strings are
                empty too, unless the value is a string. Without `missing`, such a feature is an
                error.
            path: If given, the result is written to a store in this folder, and opened.
            progress: Whether to show a progress bar, as in `Dataset.save`.

        >>> graph = gp.Graph.from_edges([], [], 2)
        >>> labelled = gp.Dataset(graph.replace(globals={"y": [0.5]}))
        >>> gp.Dataset.concat([labelled, gp.Dataset(graph)], missing=np.nan).graph.globals
        {'y': array([0.5, nan])}
        """
        parts = [] if isinstance(datasets, Dataset) else list(datasets)
        if not parts:
            raise ValueError("concat needs a list with at least one Dataset")
        columns = [dataset_columns(part, "concat").stored.on_host() for part in parts]
        tables, lengths = concatenated_tables(columns, missing), list(map(len, parts))
        metadata = concatenated_metadata([part._metadata for part in parts], lengths, missing)
        if search := metadata.search:
            geometries = [geometry_of(part.table, search.names).keys() for part in columns]
            if any(labels != geometries[0] for labels in geometries):  # `missing` makes some up.
                tables = counted(tables, search)
        return cls._of(*keep_tables(tables, sum(lengths), metadata, path, progress))

    @classmethod
    def zip(cls, datasets: Mapping[str, "Dataset"]) -> Self:
        """Join graph `i` of each dataset into one graph, to make pairs or triples.

        No features are copied. Sets, `info` and `attrs` get the name of their part in front, as in
        `"left/nodes"`. So does a split, unless it is the same in all parts. The globals become a
        dict with an entry for each part. `gp.unzip` takes a batch of the result apart.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 0, 1]))
        >>> pairs = gp.Dataset.zip({"left": data.subset([0, 0]), "right": data.subset([1, 2])})
        >>> pairs.sizes["right/nodes"]
        array([0, 1], dtype=int32)
        """
        if not isinstance(datasets, Mapping):
            raise TypeError(
                f'zip takes a dict, as in {{"left": a, "right": b}}, got {type(datasets).__name__}'
            )
        columns = zip_columns({k: dataset_columns(x, "zip").stored for k, x in datasets.items()})
        for part in datasets.values():
            if search := part._metadata.search:
                raise search.refusal("it cannot be zipped")
        return cls._of(columns, zip_metadata({key: x._metadata for key, x in datasets.items()}))

    def save(self, path: StorePath, *, progress: bool | None = None) -> None:
        """Write the dataset to a store in the folder `path`, which `Dataset.open` reads.

        A store that is already there is replaced atomically, and other files beside it are left
        alone. If the dataset was opened from `path`, the columns that it still has are not written
        again.

        Args:
            path: A folder that is new, empty or already a store. Files whose names start with a dot
                are ignored.
            progress: Whether to show a progress bar. By default, long work shows one if tqdm is
                installed and stderr is a terminal.

        Raises:
            FileExistsError: If `path` is not such a folder.
            BlockingIOError: If another writer is saving to the same folder.
            ValueError: If a file that would be copied is damaged. The message names it.

        >>> import tempfile
        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 0, 1]), splits={"test": [2]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     data.save(folder)
        ...     print(gp.Dataset.open(folder).splits["test"].tolist())
        [2]
        """
        with contextlib.closing(TableWriter(path)) as writer:
            writer.begin(len(self), progress)
            writer.copy(self._columns)
            writer.commit(self._metadata)

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, index: SupportsIndex) -> Graph:
        """Return one graph, whose arrays are read-only."""
        if isinstance(index, (slice, list, str)) or np.ndim(index):  # type: ignore[arg-type]
            raise TypeError("a Dataset is indexed by one integer; use data.subset(ids) for more")
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(f"there is no graph {position} in a dataset of {len(self)} graphs")
        position %= len(self)
        check_one_graph(self._columns, position)
        return map_leaves(read_only, self._verified_columns.graph(position))

    @functools.cached_property
    def _verified_columns(self) -> GraphColumns:
        check_before_reading(self._columns.table.columns)
        return self._all_columns

    @functools.cached_property
    def _all_columns(self) -> GraphColumns:
        """The columns with any edges that are not stored."""
        search = self._metadata.search
        return self._columns if search is None else SearchedColumns(self._columns, search)

    def __iter__(self) -> Iterator[Graph]:
        check_files(self._columns.table.columns)
        return (self[index] for index in range(len(self)))

    @property
    def sizes(self) -> Mapping[str, np.ndarray]:
        """Return the number of rows that each graph has, for each name that a budget needs."""
        table = self._all_columns.table
        return MappingProxyType({a: np.asarray(table.sizes[a]) for a in table.schema.axes[1:]})

    @property
    def splits(self) -> Mapping[str, np.ndarray]:
        """Return the named lists of graph numbers. `subset` takes any of their names.

        A split of the nodes of one graph has row numbers, which a sampler takes as its `ids`.
        """
        splits = {name: np.asarray(ids) for name, ids in self._metadata.splits.items()}
        rows = {name: split.rows for name, split in self._metadata.row_splits.items()}
        return MappingProxyType(splits | rows)

    @property
    def info(self) -> Mapping[str, np.ndarray]:
        """Return the named, read-only vectors that have one entry for each graph.

        Strings have NumPy's `StringDType`. Those of a store are read when they are first looked up,
        and a subset decodes only its own.
        """
        return Info(self._metadata.info)

    @property
    def attrs(self) -> Mapping[str, Any]:
        """Return the dataset's JSON values by name. To change them, use `replace`."""
        return MappingProxyType(json.loads(self._metadata.attrs))

    @property
    def source_ids(self) -> np.ndarray:
        """Return each graph's number in the original dataset, before any subset, filter or edit.

        The original is the dataset that was built, read, opened or zipped.

        Raises:
            ValueError: If JAX has rebuilt the dataset from its arrays, as `jax.device_put` does.
        """
        source_ids = self._metadata.source_ids_of(len(self))
        if (source_ids < 0).any():
            raise ValueError(
                "JAX has rebuilt this dataset from its arrays, so its source_ids are not known. "
                "Read them from the dataset that JAX was given, or move that with data.to_device()."
            )
        return source_ids

    @property
    def graph(self) -> Graph:
        """Return all the graphs as one unpadded `Graph`."""
        rows = total_rows_by_axis(self._all_columns.table)
        check_length(rows)
        check_columns(self._columns)
        return map_leaves(read_only, to_graph(self._all_columns.gather(), rows))

    def subset(self, ids: ArrayLike | slice | range | str) -> Self:
        """Return a dataset of the graphs `ids`, in that order. No features are copied.

        The result has no splits of graphs. `filter` picks graphs and keeps their splits.

        Args:
            ids: Graph numbers, a slice, a mask, or the name of a split.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 0, 1]), splits={"test": [2, 1]})
        >>> data.subset("test").source_ids
        array([2, 1], dtype=int32)
        """
        if isinstance(ids, str):
            if ids in self._metadata.row_splits:
                raise ValueError(
                    f'the split {ids!r} lists rows of "{self._metadata.row_splits[ids].into}", and '
                    f"subset takes graphs; pass {ids!r} to a sampler as its ids"
                )
            if ids not in self.splits:
                raise KeyError(f"there is no split {ids!r}; the splits are {list(self.splits)}")
            ids = self.splits[ids]
        elif isinstance(ids, slice):
            ids = np.arange(*ids.indices(len(self)))
        chosen = np.asarray(ids)
        if chosen.dtype == bool and chosen.size:
            if chosen.shape != (len(self),):
                raise TypeError(
                    f"ids must be graph numbers, or a mask for all {len(self)} graphs, "
                    f"got {describe(chosen)}"
                )
            chosen = chosen.nonzero()[0]
        chosen = checked_ids(chosen, len(self), "ids")
        return self._of(self._columns.subset(chosen), self._metadata.subset(chosen))

    def filter(
        self,
        fn: Callable[[Graph], ArrayLike] | ArrayLike,
        *,
        chunk_size: int = CHUNK_SIZE,
        progress: bool | None = None,
    ) -> Self:
        """Return a dataset of the graphs that `fn` keeps, with the splits renumbered.

        No features are copied.

        Args:
            fn: A function that gets consecutive graphs as one unpadded `Graph`, and returns one
                bool for each of them. In place of a function, you may give the bools for all
                graphs, computed from `sizes` or `info` for example.
            chunk_size: The most graphs that `fn` gets at a time.
            progress: Whether to show a progress bar, as in `Dataset.save`.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 0, 1]), splits={"test": [2, 1]})
        >>> data.filter(lambda graph: graph.n_node > 0).splits["test"]
        array([1], dtype=int32)
        """
        if callable(fn):
            keep = mask_by_chunks(
                self._all_columns, lambda graph, _: fn(graph), chunk_size, progress
            )
        else:
            keep = checked_mask(fn, len(self), "the mask")
        return self._of(self._columns.subset(np.flatnonzero(keep)), self._metadata.filter(keep))

    def map(
        self,
        fn: Callable[[Graph], Graph],
        *,
        path: StorePath | None = None,
        chunk_size: int = CHUNK_SIZE,
        progress: bool | None = None,
        splits: Splits | None = None,
    ) -> Self:
        """Apply `fn` to the graphs, a chunk at a time, and return a dataset of the results.

        Args:
            fn: A function that gets consecutive graphs as one unpadded `Graph` of read-only NumPy
                arrays. It must return as many graphs, in the same order, and always with one
                schema. If the dataset has no graphs, `fn` gets one empty chunk, so that the schema
                of the result is known.
            path: If given, the result is written to a store in this folder as it is made, and then
                opened. After an error, a store that was there is unchanged.
            chunk_size: The most graphs in a chunk. A chunk also ends at about 16 MB.
            progress: Whether to show a progress bar, as in `Dataset.save`.
            splits: The splits of the result, in place of the dataset's own. They are needed if the
                dataset has splits of nodes, and `fn` may have dropped or reordered those nodes.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 1], nodes=[1, 2, 3]))
        >>> data.map(lambda graph: graph.replace(nodes=10 * graph.nodes))[1].nodes
        array([30])
        """
        if not callable(fn):
            raise TypeError(f"map needs a function of a Graph, got {type(fn).__name__}")

        def in_chunk(chunk: Graph, _: int) -> Graph:
            result = fn(chunk)
            check_order_of_graphs(chunk, result)
            return result

        tables, search = _mapped(self, in_chunk, chunk_size, None)
        if splits is None and (of_rows := self._metadata.row_splits):
            tables = (after,) = list(tables)
            check_rows_stay(of_rows, self._columns.on_host().gather(), after)
        return _edited(self, tables, search, splits, path, progress)

    def replace(
        self,
        *,
        nodes: PyTree = _UNCHANGED,
        edges: PyTree = _UNCHANGED,
        globals: PyTree = _UNCHANGED,
        splits: Splits | None = None,
        info: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> Self:
        """Return a copy with new features, splits, `info` or `attrs`.

        Each part that is given is replaced whole. The other parts are shared with this dataset, and
        are not read. New features cover all the graphs, as those of `data.graph` do. An empty dict
        clears the splits, `info` or `attrs`.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 1]), splits={"test": [1]})
        >>> data.replace(nodes=[1, 2, 3]).subset("test")[0].nodes
        array([3])
        """
        metadata = self._metadata.with_checked(len(self), splits, info, attrs, self._columns.table)
        given = {"nodes": nodes, "edges": edges, GLOBALS: globals}
        changes = {name: features for name, features in given.items() if features is not _UNCHANGED}
        return self._of(self._columns, metadata)._with_features(changes, merge=False)

    def _with_features(self, changes: Mapping[str, PyTree], *, merge: bool) -> Self:
        columns, search = self._columns, self._metadata.search
        for name, features in changes.items():
            if search is not None and name == search.names.edges:
                raise search.refusal("they can have no features of their own")
            columns = with_features(columns, name, features, merge=merge)
        search = search and recounted(search, self._columns, columns)
        return self._of(columns, self._metadata._replace(search=search))

    def with_features(self, name: str, features: PyTree) -> Self:
        """Return a copy in which the set `name`, or `"globals"`, has new features.

        The features cover all the graphs, as those of `data.graph` do.

        >>> data = gp.Dataset(gp.Graph({"atoms": gp.NodeSet([2, 1])}))
        >>> data.with_features("atoms", [1, 1, 8])[1].sets["atoms"].features.tolist()
        [8]
        """
        return self._with_features({name: features}, merge=False)

    def add_features(self, name: str, features: Mapping[Any, PyTree]) -> Self:
        """Return a copy in which the set `name`, or `"globals"`, has these features as well.

        The new features cover all the graphs. The features that the set already has must be a dict,
        or `None`. If a key is already there, it gets the new value.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 1], globals={"y": [0, 1]}))
        >>> data.add_features("globals", {"weight": [0.5, 2.0]})[1].globals
        {'weight': array([2.]), 'y': array([1])}
        """
        return self._with_features({name: features}, merge=True)

    def to_device(self, device: Any = None) -> Self:
        """Copy the dataset to a device, so that compiled code can cut batches from it.

        Args:
            device: A JAX device, or a sharding that replicates the dataset over several. Without
                one, JAX's default device is used.

        Raises:
            ValueError: If a value would be lost, such as an integer that is too large for JAX's 32
                bits.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 1], nodes=[7, 8, 9])).to_device()
        >>> len(data), all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(data))
        (2, True)
        """
        check_columns(self._columns)
        columns = self._all_columns.to_device(device)
        splits = device_put(self._metadata.splits, device)
        return self._of(columns, self._metadata._replace(splits=splits, search=None))

    def __getstate__(self) -> dict[str, Any]:
        return to_state(self._columns, self._metadata)

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        columns, metadata = from_state(state)
        self._set(_columns=columns, _metadata=metadata)

    def __repr__(self) -> str:
        table, search = self._all_columns.table, self._metadata.search
        sizes = table.sizes.values()
        if is_traced(*sizes) or not all(hasattr(array, "sum") for array in sizes):
            return f"Dataset({table.schema})"
        rows = {a: n for a, n in sorted(total_rows_by_axis(table).items()) if a != GLOBALS}
        splits = [*self._metadata.splits, *self._metadata.row_splits]
        named = {"splits": splits, "info": self.info, "attrs": self.attrs}
        head = [f"graphs={len(self)}", f"rows={rows}"]
        head += [f"{part}={list(names)}" for part, names in named.items() if names]
        head += [f'"{search.names.edges}" searched for within {search.cutoff}'] if search else []
        lines = [f"  {label}: {leaf}" for label, leaf in table_spec(table).leaves.items()]
        return "\n".join([f"Dataset({', '.join(head)},", *lines, ")"])


def dataset_columns(data: Dataset, function: str) -> GraphColumns:
    """The columns of a dataset that was passed to `function`. Raises if it is anything else."""
    check_dataset(data, function)
    return data._all_columns


def node_splits_of(data: Dataset) -> Mapping[str, RowSplit]:
    return data._metadata.row_splits


def map_chunks(
    data: Dataset,
    function: ChunkFunction,
    path: StorePath | None,
    *,
    chunk_bytes: int | None = None,
    splits: Splits | None = None,
) -> Dataset:
    """`data.map`, for a function that also needs to know where each chunk starts.

    Unless new `splits` are given, the function must leave each node at its number.
    """
    return _edited(data, *_mapped(data, function, CHUNK_SIZE, chunk_bytes), splits, path, None)


def with_counted_edges(
    data: Dataset, cutoff: float, names: Names, path: StorePath | None
) -> Dataset:
    """The dataset with edges that it does not store."""
    if data._metadata.search is not None:
        raise data._metadata.search.refusal(f'it cannot search for "{names.edges}" too')
    columns = with_empty_edge_set(data._columns.on_host(), names)
    search = EdgeSearch(cutoff, names, np.zeros(len(data), np.int32))
    if path is None:
        return data._of(columns, data._metadata._replace(search=counted_in(columns, search)))
    tables = (table for _, table in checked_chunks(columns))
    return _edited(data, counted(tables, search), search, None, path, None)


def without_search_for(data: Dataset, name: str) -> Dataset:
    """If the dataset searches for the edges `name`, which are to be replaced, one with none."""
    if data._metadata.search is None or data._metadata.search.names.edges != name:
        return data
    return data._of(data._columns, data._metadata._replace(search=None))


def _mapped(
    data: Dataset, function: ChunkFunction, chunk_size: int, chunk_bytes: int | None
) -> tuple[Iterable[Table], EdgeSearch | None]:
    """What `function` makes of each chunk, and the search that holds once all have been made."""
    if (search := data._metadata.search) is None:
        return mapped_tables(data._columns, function, chunk_size, chunk_bytes), None
    search = search._replace(counts=np.array(search.counts))
    tables = mapped_tables(data._all_columns, keeping(function, search), chunk_size, chunk_bytes)
    first = next(tables)
    has_edges = search.names.edges in first.schema.sets
    return itertools.chain([first], tables), search if has_edges else None


def _edited(
    data: D,
    tables: Iterable[Table],
    search: EdgeSearch | None,
    splits: Splits | None,
    path: StorePath | None,
    progress: bool | None,
) -> D:
    """The dataset that has `tables` in place of the graphs of `data`."""
    like = data._columns.table
    if splits is not None and len(data) == 1:  # Splits of rows must fit the edited graph.
        tables = (like,) = list(tables)
    metadata = data._metadata.with_checked(len(data), splits, None, None, like)._replace(
        search=search
    )
    return data._of(*keep_tables(tables, len(data), metadata, path, progress))


def dataset_of_graph(
    graph: Graph,
    *,
    splits: Splits | None = None,
    info: Mapping[str, Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> Dataset:
    """`Dataset(graph)` with no copy of the features, for arrays that nothing else will write to."""
    columns = columns_of_graph(graph, "Dataset", copy=False)
    return Dataset._of(columns, checked_metadata(len(columns), splits, info, attrs, columns.table))


def dataset_of_tables(
    tables: Iterable[Table], num_graphs: int, info: Mapping[str, Any], path: StorePath | None
) -> Dataset:
    """Valid local tables of one schema, end to end, in memory or in a store."""
    metadata = checked_metadata(num_graphs, None, info, None)
    return Dataset._of(*keep_tables(tables, num_graphs, metadata, path, None))


def unzip_dataset(data: Dataset) -> dict[str, Dataset]:
    if search := data._metadata.search:
        raise search.refusal("it cannot be unzipped")
    columns = data._columns.on_host()
    skeletons = part_skeletons(columns.table.schema)
    return {
        key: data._of(
            regroup_columns([columns], skeleton), part_metadata(data._metadata, key, [*skeletons])
        )
        for key, skeleton in skeletons.items()
    }


def check_dataset(data: object, function: str) -> None:
    if not isinstance(data, Dataset):
        kind, remedy = (
            type(data).__name__,
            "gp.Dataset(graph) and gp.Dataset.from_graphs(graphs) make one",
        )
        if kind in ("NodeSampler", "LinkSampler"):
            remedy = "use sampler.budget(), and gp.Loader(sampler, budget) for plans and batches"
        elif any(cls.__module__.startswith("torch_geometric") for cls in type(data).__mro__):
            remedy = "gp.interop.from_pyg(dataset) converts PyG's graphs"
        raise TypeError(f"{function} needs a Dataset, got {kind}; {remedy}")


@spec.register
def _(data: Dataset) -> Spec:
    return table_spec(data._columns.table)


@validate.register
def _(data: Dataset) -> None:
    splits, info, *_ = data._metadata
    arrays = [*data._columns.table.arrays(), *splits.values()]
    arrays += [split.rows for split in data._metadata.row_splits.values()]
    damage = describe_damage([*arrays, *(x for vector in info.values() for x in arrays_of(vector))])
    try:
        for first, table in data._columns.chunks():
            check_rows(table, first)
    except ValueError as error:
        if not damage:
            raise
        raise ValueError(f"{error}. {damage}") from None
    if damage:
        raise ValueError(damage)


def _flatten(data: Dataset) -> tuple[tuple[Any, ...], Schema]:
    """Few datasets have `own_starts`, and checkpoints of the others have no such child."""
    columns = data._columns
    check_files(columns.table.columns)  # JAX may copy them.
    if data._metadata.search is not None:  # It needs the edges as arrays.
        columns = GraphColumns(data._all_columns.gather())
    table = columns.table
    children = table.sizes, columns.starts, table.columns, table.widths, data._metadata.splits
    return (*children, columns.own_starts) if columns.own_starts else children, table.schema


def unflatten_dataset(schema: Schema, children: Iterable[Any]) -> Dataset:
    sizes, starts, columns, widths, splits, *own_starts = children
    table = Table(schema, sizes, columns, widths, local=True)
    return Dataset._of(GraphColumns(table, starts, *own_starts), Metadata(splits))


def _rebuild(schema: Schema, children: Iterable[Any]) -> Dataset:
    """JAX knows nothing of the original, so the result must not pass for one."""
    data = unflatten_dataset(schema, children)
    unknown = np.broadcast_to(np.int32(-1), np.shape(data._columns.table.sizes[GLOBALS]))
    return Dataset._of(data._columns, data._metadata._replace(source_ids=unknown))


jax.tree_util.register_pytree_node(Dataset, _flatten, _rebuild)
