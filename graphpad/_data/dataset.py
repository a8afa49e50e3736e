"""Many graphs, stored by column."""

import contextlib
import json
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, Self, SupportsIndex, TypeVar

import jax
import numpy as np

from .._core.arrays import ArrayLike, PyTree, read_only
from .._core.checks.spec import spec, table_spec
from .._core.checks.validate import validate
from .._core.frozen import Frozen, unchecked
from .._core.graphs.graph import Graph, check_graph, map_leaves
from .._core.graphs.schema import GLOBALS
from .._core.tables.columns import GraphColumns, compact_columns
from .._core.tables.convert import to_graph
from .._core.tables.joiner import Joiner
from .._core.tables.table import Table, check_length, total_rows_by_axis
from .._core.transfer import device_put
from .contents import DatasetContents, describe_contents, validate_contents
from .edits.chunked import CHUNK_SIZE, StorePath, checked_mask, keep_tables, mask_by_chunks
from .edits.concat import concatenated
from .edits.features import with_new_features
from .edits.mapping import edit_chunks_with_checks, with_edited_graphs
from .edits.zipping import zipped
from .intake import columns_of_graph, each_checked_for_copying
from .metadata.info import Info
from .metadata.metadata import Splits, checked_metadata
from .metadata.row_splits import RowSplit
from .pickling import from_state, to_state
from .pytree import flatten_contents, unflatten_contents
from .store.checks import check_columns, check_files, check_one_graph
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

    _contents: DatasetContents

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
        self._set(_contents=DatasetContents(columns, metadata))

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
        metadata = checked_metadata(len(columns), splits, info, attrs, columns.table)
        return dataset_of(DatasetContents(columns, metadata), cls)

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
        return dataset_of(open_store(path, verify=verify), cls)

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
        given = [] if isinstance(datasets, Dataset) else list(datasets)
        if not given:
            raise ValueError("concat needs a list with at least one Dataset")
        pieces = [_checked_dataset(data, "concat")._contents for data in given]
        return dataset_of(concatenated(pieces, missing, path, progress), cls)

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
        members = {key: _checked_dataset(data, "zip")._contents for key, data in datasets.items()}
        return dataset_of(zipped(members), cls)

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
            writer.copy(self._contents.columns)
            writer.commit(self._contents.metadata)

    def __len__(self) -> int:
        return len(self._contents.columns)

    def __getitem__(self, index: SupportsIndex) -> Graph:
        """Return one graph, whose arrays are read-only."""
        if isinstance(index, (slice, list, str)) or np.ndim(index):  # type: ignore[arg-type]
            raise TypeError("a Dataset is indexed by one integer; use data.subset(ids) for more")
        position, count = operator.index(index), len(self)
        if not -count <= position < count:
            raise IndexError(f"there is no graph {position} in a dataset of {count} graphs")
        position %= count
        check_one_graph(self._contents.columns, position)
        return map_leaves(read_only, self._contents.verified_columns.graph(position))

    def __iter__(self) -> Iterator[Graph]:
        check_files(self._contents.columns.table.columns)
        return (self[index] for index in range(len(self)))

    @property
    def sizes(self) -> Mapping[str, np.ndarray]:
        """Return the number of rows that each graph has, for each name that a budget needs."""
        table = self._contents.all_columns.table
        return MappingProxyType({a: np.asarray(table.sizes[a]) for a in table.schema.axes[1:]})

    @property
    def splits(self) -> Mapping[str, np.ndarray]:
        """Return the named lists of graph numbers. `subset` takes any of their names.

        A split of the nodes of one graph has row numbers, which a sampler takes as its `ids`.
        """
        return MappingProxyType(self._contents.metadata.all_splits())

    @property
    def info(self) -> Mapping[str, np.ndarray]:
        """Return the named, read-only vectors that have one entry for each graph.

        Strings have NumPy's `StringDType`. Those of a store are read when they are first looked up,
        and a subset decodes only its own.
        """
        return Info(self._contents.metadata.info)

    @property
    def attrs(self) -> Mapping[str, Any]:
        """Return the dataset's JSON values by name. To change them, use `replace`."""
        return MappingProxyType(json.loads(self._contents.metadata.attrs))

    @property
    def source_ids(self) -> np.ndarray:
        """Return each graph's number in the original dataset, before any subset, filter or edit.

        The original is the dataset that was built, read, opened or zipped.

        Raises:
            ValueError: If JAX has rebuilt the dataset from its arrays, as `jax.device_put` does.
        """
        source_ids = self._contents.metadata.source_ids_of(len(self))
        if (source_ids < 0).any():
            raise ValueError(
                "JAX has rebuilt this dataset from its arrays, so its source_ids are not known. "
                "Read them from the dataset that JAX was given, or move that with data.to_device()."
            )
        return source_ids

    @property
    def graph(self) -> Graph:
        """Return all the graphs as one unpadded `Graph`."""
        rows = total_rows_by_axis(self._contents.all_columns.table)
        check_length(rows)
        check_columns(self._contents.columns)
        return map_leaves(read_only, to_graph(self._contents.all_columns.gather(), rows))

    def subset(self, ids: ArrayLike | slice | range | str) -> Self:
        """Return a dataset of the graphs `ids`, in that order. No features are copied.

        The result has no splits of graphs. `filter` picks graphs and keeps their splits.

        Args:
            ids: Graph numbers, a slice, a mask, or the name of a split.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 0, 1]), splits={"test": [2, 1]})
        >>> data.subset("test").source_ids
        array([2, 1], dtype=int32)
        """
        columns, metadata = self._contents.columns, self._contents.metadata
        chosen = metadata.graph_numbers(ids, len(self))
        return self._with(DatasetContents(columns.subset(chosen), metadata.subset(chosen)))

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
        contents = self._contents
        if callable(fn):
            keep = mask_by_chunks(contents.all_columns, fn, chunk_size, progress)
        else:
            keep = checked_mask(fn, len(self), "the mask")
        columns = contents.columns.subset(np.flatnonzero(keep))
        return self._with(DatasetContents(columns, contents.metadata.filter(keep)))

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
        contents = self._contents
        edited = edit_chunks_with_checks(contents, fn, chunk_size, keeps_splits=splits is None)
        contents = with_edited_graphs(contents, edited, path, splits=splits, progress=progress)
        return self._with(contents)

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
        columns, metadata = self._contents.columns, self._contents.metadata
        metadata = metadata.with_checked(len(self), splits, info, attrs, columns.table)
        given = {"nodes": nodes, "edges": edges, GLOBALS: globals}
        changes = {name: features for name, features in given.items() if features is not _UNCHANGED}
        return self._with(
            with_new_features(DatasetContents(columns, metadata), changes, merge=False)
        )

    def with_features(self, name: str, features: PyTree) -> Self:
        """Return a copy in which the set `name`, or `"globals"`, has new features.

        The features cover all the graphs, as those of `data.graph` do.

        >>> data = gp.Dataset(gp.Graph({"atoms": gp.NodeSet([2, 1])}))
        >>> data.with_features("atoms", [1, 1, 8])[1].sets["atoms"].features.tolist()
        [8]
        """
        return self._with(with_new_features(self._contents, {name: features}, merge=False))

    def add_features(self, name: str, features: Mapping[Any, PyTree]) -> Self:
        """Return a copy in which the set `name`, or `"globals"`, has these features as well.

        The new features cover all the graphs. The features that the set already has must be a dict,
        or `None`. If a key is already there, it gets the new value.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 1], globals={"y": [0, 1]}))
        >>> data.add_features("globals", {"weight": [0.5, 2.0]})[1].globals
        {'weight': array([2.]), 'y': array([1])}
        """
        return self._with(with_new_features(self._contents, {name: features}, merge=True))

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
        check_columns(self._contents.columns)
        columns, metadata = self._contents.all_columns.to_device(device), self._contents.metadata
        splits = device_put(metadata.splits, device)
        return self._with(DatasetContents(columns, metadata._replace(splits=splits, search=None)))

    def _with(self, contents: DatasetContents) -> Self:
        return dataset_of(contents, type(self))

    def __getstate__(self) -> dict[str, Any]:
        return to_state(self._contents)

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._set(_contents=from_state(state))

    def __repr__(self) -> str:
        return describe_contents(self._contents)


def contents_of(data: Dataset) -> DatasetContents:
    return data._contents


def dataset_of(contents: DatasetContents, cls: type[D]) -> D:
    """An instance of `cls`, which is `Dataset` or a user's subclass. Nothing is checked."""
    return unchecked(cls, _contents=contents)


def dataset_columns(data: Dataset, function: str) -> GraphColumns:
    """The columns of a dataset that was passed to `function`. Raises if it is anything else."""
    return _checked_dataset(data, function)._contents.all_columns


def node_splits_of(data: Dataset) -> Mapping[str, RowSplit]:
    return data._contents.metadata.row_splits


def _checked_dataset(data: object, function: str) -> Dataset:
    if isinstance(data, Dataset):
        return data
    kind = type(data).__name__
    if kind in ("NodeSampler", "LinkSampler"):  # This folder cannot import them.
        remedy = "use sampler.budget(), and gp.Loader(sampler, budget) for plans and batches"
    elif any(cls.__module__.startswith("torch_geometric") for cls in type(data).__mro__):
        remedy = "gp.interop.from_pyg(dataset) converts PyG's graphs"
    else:
        remedy = "gp.Dataset(graph) and gp.Dataset.from_graphs(graphs) make one"
    raise TypeError(f"{function} needs a Dataset, got {kind}; {remedy}")


def dataset_of_graph(
    graph: Graph,
    *,
    splits: Splits | None = None,
    info: Mapping[str, Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> Dataset:
    """`Dataset(graph)` with no copy of the features, for arrays that nothing else will write to."""
    columns = columns_of_graph(graph, "Dataset", copy=False)
    metadata = checked_metadata(len(columns), splits, info, attrs, columns.table)
    return dataset_of(DatasetContents(columns, metadata), Dataset)


def dataset_of_tables(
    tables: Iterable[Table], num_graphs: int, info: Mapping[str, Any], path: StorePath | None
) -> Dataset:
    """Valid local tables of one schema, end to end, in memory or in a store."""
    metadata = checked_metadata(num_graphs, None, info, None)
    return dataset_of(keep_tables(tables, num_graphs, metadata, path, None), Dataset)


spec.register(Dataset, lambda data: table_spec(data._contents.columns.table))
validate.register(Dataset, lambda data: validate_contents(data._contents))
jax.tree_util.register_pytree_node(
    Dataset,
    lambda data: flatten_contents(data._contents),
    lambda schema, children: dataset_of(unflatten_contents(schema, children), Dataset),
)
