"""What is checked, and what is copied, when a user's graph becomes part of a dataset or a store."""

import mmap
from collections.abc import Iterable, Sequence

import jax
import numpy as np

from .._core.arrays import Array
from .._core.columns import GraphColumns, compact_columns
from .._core.graph import Graph, labelled_leaves
from .._core.table import rebase
from .._core.validate import check_not_overflowed, to_host, validated_table
from .store.checks import check_files, files_behind
from .store.npy import file_behind, is_any_file_mapped


def checked_for_copying(graph: Graph) -> Graph:
    """`graph`, unless it has overflowed, or some of its arrays are views of a damaged store."""
    if isinstance(graph, Graph):  # Anything else is for the caller to refuse.
        check_not_overflowed(graph)
        if is_any_file_mapped():
            check_files([leaf for _, leaf in labelled_leaves(graph)])
    return graph


def each_checked_for_copying(graphs: Iterable[Graph]) -> Iterable[Graph]:
    """A sequence stays one, because the graphs of any other iterable are copied as they come."""

    def check(number: int, graph: Graph) -> Graph:
        try:
            return checked_for_copying(graph)
        except ValueError as error:
            error.add_note(f"This happened at graph {number}.")
            raise

    checked = (check(number, graph) for number, graph in enumerate(graphs))
    return list(checked) if isinstance(graphs, Sequence) else checked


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
