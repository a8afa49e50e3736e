"""The invariants of a graph, checked on the host."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ..arrays import as_int32, describe, expand, in_native_order, is_traced, starts_of
from ..features.coo import check_bounds
from ..features.ragged import Ragged, raise_bad_splits
from ..frozen import unchecked
from ..graphs.graph import (
    Graph,
    cause_of,
    check_graph,
    field_arrays,
    leading_axes,
    map_leaves,
    num_rows_of,
    schema_of,
    sizes_of,
)
from ..graphs.schema import GLOBALS, Field
from ..tables.convert import to_table
from ..tables.table import Table, first_graphs, rebase, total_rows_by_axis
from .overflow import is_readable, overflow_error, settled


@functools.singledispatch
def validate(graph: Any) -> None:
    """Check on the host that a `Graph` or a `Dataset` is well formed, and raise if it is not.

    For a dataset that was opened from a store, this also compares each file with its checksum.

    Raises:
        BudgetError: If the graph has overflowed. The message gives the cause.
        ValueError: If the sizes and the rows disagree, an index leaves its own graph, padding
            points at real rows, or a file is damaged. The message names the graph and the leaf, or
            the file, that is at fault.

    >>> gp.validate(gp.Graph.from_edges([0], [1], 2))
    >>> gp.validate(gp.Graph.from_edges([0], [5], 2))
    Traceback (most recent call last):
    ValueError: graph 0: "edges.receivers" holds the index 5, but that graph has 2 rows in ...
    """
    graph = to_host(graph, "validate")
    for shard in np.ndindex(leading_axes(graph)):
        try:
            validated_table(map_leaves(operator.itemgetter((*shard, ...)), graph))
        except ValueError as error:
            if not shard:
                raise
            raise ValueError(f"shard {', '.join(map(str, shard))}: {error}") from None


def to_host(graph: Graph, function: str) -> Graph:
    """The graph as NumPy arrays. Raises if it is traced or has overflowed."""
    check_graph(graph, function, stacked=True)
    if is_traced(*jax.tree.leaves(graph)):
        raise TypeError(
            f"{function} needs concrete arrays, so it cannot run under jit, vmap or grad"
        )
    graph = map_leaves(lambda leaf: in_native_order(np.asarray(leaf)), jax.device_get(graph))
    check_not_overflowed(graph)
    return graph


def check_not_overflowed(graph: Graph, subject: str = "this graph") -> None:
    """Raise a `BudgetError` with the cause, if the graph or a shard is seen to have overflowed."""
    failed = settled(graph.overflow)
    if is_readable(failed):
        graph = jax.device_get(graph)
        shard = tuple(np.argwhere(graph.overflow)[0].tolist())
        cause = cause_of(map_leaves(operator.itemgetter((*shard, ...)), graph))
        where = f"shard {', '.join(map(str, shard))} of " if shard else ""
        raise overflow_error(int(cause), where + subject)


def validated_table(graph: Graph, first: int = 0) -> Table:
    """The real graphs of an unstacked host graph as a table, once every invariant is checked.

    Messages number the graphs from `first`.
    """
    _check_integer_leaves(graph)
    check_compounds(graph)
    table = to_table(graph)
    check_sizes(table)
    rows = total_rows_by_axis(table)
    for name in table.schema.marker_leaves:
        if num_rows_of(graph, name) != rows[name]:
            raise ValueError(
                f'"{name}" has {num_rows_of(graph, name)} rows, but the sizes call for {rows[name]}'
            )
    real = first_graphs(table, int(graph.num_real))
    check_indices(real, lambda graph: f"graph {first + graph}")
    _check_padding_indices(table, total_rows_by_axis(real), rows)
    return real


def checked_table(graph: Graph) -> Table:
    """`to_table`, with every check of the real graphs that concrete values allow."""
    check_compounds(graph)
    table = to_table(graph)
    if not is_traced(graph.num_real, *table.sizes.values()):
        real = first_graphs(table, int(graph.num_real)) if graph.is_padded else table
        check_sizes(real)
        check_indices(real)
    return table


def _check_integer_leaves(graph: Graph) -> None:
    schema = schema_of(graph)
    sizes = [(f"{name}.sizes", sizes_of(graph, name)) for name in schema.sets]
    indices = [(f.label, field_arrays(graph, f)[0]) for f in schema.fields if f.kind == "index"]
    for label, array in sizes + indices:
        if array.dtype != np.int32:
            raise ValueError(f'"{label}" must be int32, and is {describe(array)}')
    for label, array in sizes:
        if array.shape != (graph.num_graphs,):
            raise ValueError(
                f'"{label}" is {describe(array)}, but there are {graph.num_graphs} graphs'
            )
    if not 0 <= graph.num_real <= graph.num_graphs:
        raise ValueError(f"num_real is {graph.num_real}, but there are {graph.num_graphs} graphs")


def _check_padding_indices(table: Table, used: dict[str, int], rows: dict[str, int]) -> None:
    for (label, axis, into), array in zip(table.schema.columns, table.columns, strict=True):
        if into is not None:
            padding = array[used[axis] :]
            stray = padding[(padding < used[into]) | (padding >= rows[into])]
            if stray.size:
                raise ValueError(
                    f'a padding row of "{label}" points at row {stray[0]} of "{into}", whose '
                    f"padding is rows {used[into]} to {rows[into] - 1}; gp.pad writes it afresh"
                )


def check_compounds(graph: Graph) -> None:
    """Check the concrete splits and coordinates of ragged and sparse features."""
    for field in schema_of(graph).compounds:
        _check_compound(graph, field)


def _check_compound(graph: Graph, field: Field) -> None:
    arrays, prefix = field_arrays(graph, field), f'"{field.label}": '
    if field.kind == "ragged":
        raise_bad_splits(unchecked(Ragged, values=arrays[0], splits=arrays[1:]).check(), prefix)
        rows = len(arrays[1]) - 1
    else:
        check_bounds(arrays[0], arrays[2], prefix)
        if is_traced(arrays[2]):
            return
        rows = int(np.asarray(arrays[2])[0])
    expected = graph.num_graphs if field.owner == GLOBALS else num_rows_of(graph, field.owner)
    if rows != expected:
        raise ValueError(f'"{field.label}" has {rows} rows, but the sizes call for {expected}')


def check_sizes(table: Table) -> None:
    """Check that concrete sizes are not negative, and add up to each column's length."""
    for axis, sizes in table.sizes.items():
        sizes = np.asarray(sizes)
        if sizes.size and sizes.min() < 0:
            raise ValueError(f'graph {sizes.argmin()} has {sizes.min()} rows in "{axis}"')
    rows = total_rows_by_axis(table)
    for (label, axis, _), array in zip(table.schema.columns, table.columns, strict=True):
        if array.shape[:1] != (rows[axis],):
            raise ValueError(
                f'"{label}" is {describe(array)}, but the sizes call for {rows[axis]} rows'
            )


def check_indices(table: Table, name: Callable[[int], str] = "graph {}".format) -> None:
    """Check that each concrete index stays inside its own graph. Sizes must be concrete."""
    limits: dict[tuple[str, str], np.ndarray] = {}
    for (label, axis, into), array in zip(table.schema.columns, table.columns, strict=True):
        if into is None or is_traced(array) or array.size == 0:
            continue
        sizes, targets = np.asarray(table.sizes[axis]), np.asarray(table.sizes[into])
        values = np.asarray(array)
        local = as_int32(values, f'"{label}"')
        if not table.local:
            local = local - expand(starts_of(targets).repeat(sizes), values.ndim)
        # As unsigned integers, negative indices are too large as well.
        if (axis, into) not in limits:
            limits[axis, into] = targets.astype(np.uint32).repeat(sizes)
        bad = local.view(np.uint32) >= expand(limits[axis, into], values.ndim)
        if np.count_nonzero(bad):
            at = tuple(np.argwhere(bad)[0])
            graph = int(np.searchsorted(sizes.cumsum(), at[0], side="right"))
            raise ValueError(
                f'{name(graph)}: "{label}" holds the index {values[at]}, but that graph has '
                f'{targets[graph]} rows in "{into}", counted from '
                f"{0 if table.local else targets[:graph].sum()}; "
                "an index must stay inside its own graph"
            )


def check_compound_columns(table: Table, first: int) -> None:
    """Check a local host table's ragged and sparse columns, numbering its graphs from `first`."""
    widths = iter(table.widths)
    for field in table.schema.fields:
        faults = []
        if field.kind == "sparse":
            coordinates, width = table.columns[field.columns[1]], next(widths)
            outside = ((coordinates < 0) | (coordinates >= width)).any(axis=1)
            faults = [(field.columns[1], outside, f"coordinates outside {width.tolist()}")]
        elif field.kind == "ragged":
            shifted = rebase(table, local=False).columns
            for column in field.columns[:-1]:
                falls = np.diff(shifted[column], prepend=0) < 0
                faults.append((column, falls, "values that are out of row order"))
        for column, bad, fault in faults:
            if bad.any():
                ends = table.sizes[table.schema.columns[column].axis].cumsum()
                graph = first + np.searchsorted(ends, bad.argmax(), side="right")
                raise ValueError(f'graph {graph}: "{field.label}" has {fault}')
