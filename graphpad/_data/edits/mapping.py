"""A dataset's graphs through a function, with its splits and its unstored edges kept true."""

import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..._core.graphs.graph import Graph
from ..._core.tables.table import Table
from ..contents import DatasetContents
from ..metadata.metadata import Splits
from ..metadata.row_splits import check_rows_stay
from ..searched import EdgeSearch, leaving_edges_out
from .chunked import ChunkFunction, StorePath, check_order_of_graphs, keep_tables, mapped_tables


class EditedGraphs(NamedTuple):
    """The graphs as they are being made, and the search that holds once all have been."""

    tables: Iterable[Table]
    search: EdgeSearch | None


def edit_chunks_with_checks(
    contents: DatasetContents, fn: Callable[[Graph], Graph], chunk_size: int, *, keeps_splits: bool
) -> EditedGraphs:
    """`edit_chunks` for a user's function, which may have reordered the graphs, or their nodes."""

    def in_chunk(chunk: Graph, _: int) -> Graph:
        result = fn(chunk)
        check_order_of_graphs(chunk, result)
        return result

    edited = edit_chunks(contents, in_chunk, chunk_size)
    if not (keeps_splits and contents.metadata.row_splits):
        return edited
    (after,) = edited.tables  # Only a dataset of one graph has splits of rows.
    check_rows_stay(contents.metadata.row_splits, contents.columns.on_host().gather(), after)
    return edited._replace(tables=[after])


def edit_chunks(
    contents: DatasetContents,
    function: ChunkFunction,
    chunk_size: int,
    chunk_bytes: int | None = None,
) -> EditedGraphs:
    """What `function` makes of each chunk."""
    search, columns = contents.metadata.search, contents.all_columns
    if search is None:
        return EditedGraphs(mapped_tables(columns, function, chunk_size, chunk_bytes), None)
    search = search._replace(counts=np.array(search.counts))
    tables = mapped_tables(columns, leaving_edges_out(function, search), chunk_size, chunk_bytes)
    first = next(tables)
    has_edges = search.names.edges in first.schema.sets
    return EditedGraphs(itertools.chain([first], tables), search if has_edges else None)


def with_edited_graphs(
    contents: DatasetContents,
    edited: EditedGraphs,
    path: StorePath | None,
    *,
    splits: Splits | None = None,
    progress: bool | None = None,
) -> DatasetContents:
    """The `edited` graphs in place of those of `contents`, in memory or in a store."""
    tables, like, count = edited.tables, contents.columns.table, len(contents.columns)
    if splits is not None and count == 1:  # Splits of rows must fit the edited graph.
        (like,) = tables
        tables = [like]
    metadata = contents.metadata.with_checked(count, splits, None, None, like)
    return keep_tables(tables, count, metadata._replace(search=edited.search), path, progress)
