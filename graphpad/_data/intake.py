"""What is checked, and what is copied, when a user's graph becomes part of a dataset or a store."""

import mmap
from collections.abc import Iterable, Sequence

import jax
import numpy as np

from .._core.arrays import Array
from .._core.checks.validate import to_host, validated_table
from .._core.graphs.graph import Graph, labelled_leaves
from .._core.tables.columns import GraphColumns, compact_columns
from .._core.tables.table import rebase
from .store.checks import check_files, files_behind
from .store.npy import file_behind, is_any_file_mapped


def checked_for_copying(graph: Graph) -> Graph:
    """`graph`, unless some of its arrays are views of a damaged store."""
    if is_any_file_mapped() and isinstance(graph, Graph):  # The caller refuses anything else.
        check_files([leaf for _, leaf in labelled_leaves(graph)])
    return graph


def each_checked_for_copying(graphs: Iterable[Graph]) -> Iterable[Graph]:
    """A sequence stays one, because the graphs of any other iterable are copied as they come."""
    if not isinstance(graphs, Sequence):
        return map(checked_for_copying, graphs)
    if is_any_file_mapped():
        check_files(jax.tree.leaves(graphs))
    return graphs


def columns_of_graph(graph: Graph, function: str, *, copy: bool = True) -> GraphColumns:
    """The real graphs, validated. With `copy`, no later write to their arrays shows in them."""
    table = rebase(validated_table(to_host(graph, function)), local=True)
    arrays = [
        np.array(array, order="C") if copy and column.into is None and _may_change(array) else array
        for column, array in zip(table.schema.columns, table.columns, strict=True)
    ]
    columns = compact_columns(table._replace(columns=arrays))
    # A file that stays mapped keeps its checksum, and is checked when it is copied.
    mapped = set(map(id, files_behind(columns.table.columns)))
    check_files(leaf for leaf in jax.tree.leaves(graph) if id(file_behind(leaf)) not in mapped)
    return columns


def _may_change(array: Array) -> bool:
    """Whether the array's owner can write to it. A mapped file may be too large to copy."""
    owner = np.asarray(array)
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    return owner.flags.writeable and not isinstance(owner.base, mmap.mmap)
