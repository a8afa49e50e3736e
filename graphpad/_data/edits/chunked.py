"""Working through a dataset a chunk at a time, and keeping the results in memory or a store."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from ..._core.arrays import as_count, describe, read_only
from ..._core.checks.validate import to_host, validated_table
from ..._core.graphs.graph import Graph, check_graph, map_leaves, schema_of, sizes_of
from ..._core.tables.columns import GraphColumns, compact_columns
from ..._core.tables.convert import to_graph
from ..._core.tables.joiner import Joiner
from ..._core.tables.table import Table, rebase, total_rows_by_axis
from ..contents import DatasetContents
from ..intake import checked_for_copying
from ..metadata.metadata import Metadata
from ..progress import progress_bar
from ..row_order import is_shuffled
from ..store.checks import checked_chunks
from ..store.reader import open_store
from ..store.writer import TableWriter
from .buffer import TableBuffer

StorePath: TypeAlias = str | os.PathLike[str]
# A function of a chunk of graphs, and of the number that the first of them has in the dataset.
ChunkFunction: TypeAlias = Callable[[Graph, int], Any]

CHUNK_SIZE = 4096


class _Called(NamedTuple):
    """What a function returned for the chunk of `num_graphs` graphs from `first` on."""

    first: int
    num_graphs: int
    result: Any


def mapped_tables(
    columns: GraphColumns, function: ChunkFunction, chunk_size: int, chunk_bytes: int | None = None
) -> Iterator[Table]:
    """The graphs that `function` makes of each chunk, once they are checked."""
    joiner = Joiner("map")

    def edit(chunk: Graph, first: int) -> Graph:
        return checked_for_copying(function(chunk, first))

    for first, count, result in _results(columns, edit, chunk_size, chunk_bytes):
        name = f"the result for {_graphs(first, count)}"
        if not isinstance(result, Graph):
            raise TypeError(f"{name} is a {type(result).__name__}, and map needs a Graph")
        try:
            check_graph(result, "map")
            table = validated_table(to_host(result, "map"), first)
        except ValueError as error:
            raise type(error)(f"{name}: {error}") from None
        if table.num_graphs != count:
            raise ValueError(
                f"{name} has {table.num_graphs} graphs, and map needs {count}, one for each that "
                "it gave the function; to drop graphs, use filter"
            )
        yield joiner.add(rebase(table, local=True), name)


def check_order_of_graphs(chunk: Graph, result: Graph) -> None:
    """Raise if the sizes show that `result` has the graphs of `chunk` in another order."""
    if not isinstance(result, Graph) or chunk.num_graphs < 2:
        return
    schema, count = schema_of(chunk), chunk.num_graphs
    names = [name for name in schema.sets if name in schema_of(result).sets]
    if not names or sizes_of(result, names[0]).ndim != 1 or result.num_graphs < count:
        return
    before, after = (
        np.stack([np.asarray(sizes_of(graph, name))[:count] for name in names])
        for graph in (chunk, result)
    )
    of_nodes = [name not in schema.edge_sets for name in names]
    if not np.array_equal(before[of_nodes], after[of_nodes]) and is_shuffled(before.T, after.T):
        raise ValueError(
            "the function returned the graphs in another order, so they would not match the "
            "dataset's splits, info and source_ids; to reorder a dataset, use subset"
        )


def mask_by_chunks(
    columns: GraphColumns, function: Callable[[Graph], Any], chunk_size: int, progress: bool | None
) -> np.ndarray:
    """The bool that `function` gives each graph."""
    keep = np.zeros(len(columns), bool)
    with contextlib.closing(progress_bar(len(columns), "graphs", progress)) as bar:
        for first, count, result in _results(columns, lambda chunk, _: function(chunk), chunk_size):
            name = f"the result for {_graphs(first, count)}"
            keep[first : first + count] = checked_mask(result, count, name)
            bar.update(count)
    return keep


def checked_mask(values: Any, num_graphs: int, name: str) -> np.ndarray:
    mask = np.asarray(values)
    if mask.shape != (num_graphs,) or (mask.size and mask.dtype != bool):
        raise ValueError(
            f"{name} is {describe(mask)}, and filter needs bool[{num_graphs}], one for each graph"
        )
    return mask.astype(bool)


def _results(
    columns: GraphColumns, function: ChunkFunction, chunk_size: int, chunk_bytes: int | None = None
) -> Iterator[_Called]:
    most_graphs = as_count(chunk_size, "chunk_size", 1)
    for first, table in checked_chunks(columns, most_graphs, chunk_bytes):
        chunk = map_leaves(read_only, to_graph(table, total_rows_by_axis(table)))
        try:
            result = function(chunk, first)
        except Exception as error:
            error.add_note(f"This happened in the chunk with {_graphs(first, chunk.num_graphs)}.")
            raise
        yield _Called(first, chunk.num_graphs, result)


def _graphs(first: int, count: int) -> str:
    if count == 0:
        return "no graphs"
    return f"graph {first}" if count == 1 else f"graphs {first} to {first + count - 1}"


def keep_tables(
    tables: Iterable[Table],
    num_graphs: int,
    metadata: Metadata,
    path: StorePath | None,
    progress: bool | None,
) -> DatasetContents:
    """The tables end to end, in memory or in a store at `path`.

    There is at least one table. Only their empty columns may differ in dtype and shape, and the
    last table has the right ones.
    """
    if path is None:
        joined = TableBuffer(num_graphs)
        with contextlib.closing(progress_bar(num_graphs, "graphs", progress)) as bar:
            for table in tables:
                joined.append(table)
                bar.update(table.num_graphs)
        return DatasetContents(compact_columns(joined.table()), metadata)
    with contextlib.closing(TableWriter(path)) as writer:
        writer.begin(num_graphs, progress)
        _write_behind(writer, tables)
        writer.commit(metadata)
    stored = open_store(path)
    return DatasetContents(stored.columns, stored.metadata._replace(source_ids=metadata.source_ids))


def _write_behind(writer: TableWriter, tables: Iterable[Table]) -> None:
    """A second thread writes each table while this one makes the next."""
    with ThreadPoolExecutor(1, "graphpad-write") as pool:
        writing = None
        for table in tables:
            # A user's function may write its next result into the same arrays.
            own = jax.tree.map(lambda x: x.copy() if x.flags.writeable else x, table)
            if writing is not None:
                writing.result()
            writing = pool.submit(writer.append, own)
        assert writing is not None, "there is at least one table"
        writing.result()
