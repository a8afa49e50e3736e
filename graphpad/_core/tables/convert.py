"""From a graph to a table of columns, and back. Each call of graphpad does either at most once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays import Array, count_ids, namespace, owners_of, read_only, rows_at, splits_of
from ..graphs.graph import (
    Graph,
    Padding,
    field_arrays,
    graph_from_leaves,
    graphs_from_leaves,
    leading_axes,
    num_rows_of,
    schema_of,
    sizes_of,
)
from ..graphs.schema import GLOBALS, Field
from ..graphs.sets import row_marker
from .table import Table, check_length, rebase

_ONE = read_only(np.ones(1, np.int32))


def to_table(graph: Graph) -> Table:
    """The columns of an unstacked graph, padding included. `padding_of` says what is real."""
    schema = schema_of(graph)
    sizes = {name: sizes_of(graph, name) for name in schema.sets}
    sizes[GLOBALS] = _owner_sizes(graph, GLOBALS)
    columns, widths = list[Array](), list[Array]()
    for field in schema.fields:
        if field.kind == "ragged":
            sizes |= _ragged_sizes(graph, field)
            columns += _ragged_columns(graph, field)
        elif field.kind == "sparse":
            axis = schema.columns[field.columns[0]].axis
            sizes[axis], entries = _sparse_columns(graph, field)
            columns += entries
            widths.append(field_arrays(graph, field)[2][1:])
        else:
            columns += field_arrays(graph, field)
    return Table(schema, sizes, columns, widths, local=len(sizes[GLOBALS]) <= 1)


def axis_sizes(graph: Graph, axis: str) -> Array:
    """The rows that each graph owns on one axis, without building any column."""
    schema = schema_of(graph)
    if axis == GLOBALS or axis in schema.sets:
        return _owner_sizes(graph, axis)
    field = next(f for f in schema.fields if any(schema.columns[i].axis == axis for i in f.columns))
    if field.kind == "ragged":
        return _ragged_sizes(graph, field)[axis]
    return _sparse_sizes(graph, field)[0]


def axis_lengths(graph: Graph) -> dict[str, int]:
    """The length of each axis, padding included. Shapes show it, so it is never traced."""
    schema, row_axis = schema_of(graph), len(leading_axes(graph))
    lengths = {name: num_rows_of(graph, name) for name in schema.sets}
    lengths[GLOBALS] = graph.num_graphs
    for field in schema.compounds:
        first, *rest = (array.shape[row_axis] for array in field_arrays(graph, field))
        inner_levels = [count - 1 for count in rest[1:]] if field.kind == "ragged" else []
        axes = (schema.columns[column].axis for column in field.columns)
        lengths.update(zip(axes, [*inner_levels, first], strict=False))
    return lengths


def _owner_sizes(graph: Graph, owner: str) -> Array:
    if owner != GLOBALS:
        return sizes_of(graph, owner)
    return _ONE if graph.num_graphs == 1 else np.ones(graph.num_graphs, np.int32)


def _ragged_sizes(graph: Graph, field: Field) -> dict[str, Array]:
    _, *levels = field_arrays(graph, field)
    sizes, bounds = {}, splits_of(_owner_sizes(graph, field.owner))
    for column, splits in zip(field.columns, levels, strict=False):
        bounds = rows_at(splits, bounds)
        sizes[schema_of(graph).columns[column].axis] = bounds[1:] - bounds[:-1]
    return sizes


def _ragged_columns(graph: Graph, field: Field) -> list[Array]:
    """For each level, the row that owns each item; and then the values."""
    values, *levels = field_arrays(graph, field)
    counts = [len(splits) - 1 for splits in levels[1:]] + [len(values)]
    pairs = zip(levels, counts, strict=True)
    return [*(owners_of(splits[1:] - splits[:-1], count) for splits, count in pairs), values]


def _sparse_sizes(graph: Graph, field: Field) -> tuple[Array, Array | None]:
    """The entries that each graph owns, and each entry's graph if there are several."""
    indices, values, _ = field_arrays(graph, field)
    if graph.num_graphs <= 1:
        return np.full(graph.num_graphs, len(values), np.int32), None
    graphs = indices[:, 0]
    if field.owner != GLOBALS:
        owners = owners_of(sizes_of(graph, field.owner), num_rows_of(graph, field.owner))
        graphs = rows_at(owners, graphs)
    return count_ids(graphs, graph.num_graphs), graphs


def _sparse_columns(graph: Graph, field: Field) -> tuple[Array, list[Array]]:
    """The sizes; and each entry's row, its other coordinates and its value."""
    indices, values, _ = field_arrays(graph, field)
    sizes, graphs = _sparse_sizes(graph, field)
    # The entries may come in any order, and an axis is grouped by graph.
    in_order = graphs is None or (
        isinstance(graphs, np.ndarray) and not (graphs[1:] < graphs[:-1]).any()
    )
    if not in_order:
        order = namespace([graphs]).argsort(graphs, stable=True)
        indices, values = rows_at(indices, order), rows_at(values, order)
    return sizes, [indices[:, 0], indices[:, 1:], values]


def to_graph(table: Table, lengths: Mapping[str, int], padding: Padding | None = None) -> Graph:
    """The graph that holds a whole table, whose axes have these lengths."""
    check_length(lengths)
    leaves = _leaves_of_table(rebase(table, local=False), lengths)
    return graph_from_leaves(table.schema, leaves, padding)


def to_graphs_by_step(
    table: Table, lengths: Mapping[str, int], padding: Padding
) -> Iterator[Graph]:
    """A padded graph for each position along the first axis of a host table's arrays.

    The indices must count from the start of each batch. A column of values may be an iterator.
    """
    by_leaf = [*_leaves_of_table(table, lengths), *map(_as_arrays_by_step, padding)]
    return graphs_from_leaves(table.schema, zip(*by_leaf, strict=True))


def _as_arrays_by_step(array: Array) -> Iterable[Array]:
    """Iterating over a vector would give NumPy scalars, and a graph's leaves are arrays."""
    return array if array.ndim > 1 else [array[step, ...] for step in range(len(array))]


def _leaves_of_table(table: Table, lengths: Mapping[str, int]) -> list[Any]:
    schema = table.schema
    leaves: list[Any] = [None] * schema.num_leaves
    for name, leaf in schema.size_leaves.items():
        leaves[leaf] = table.sizes[name]
    for name, leaf in schema.marker_leaves.items():
        leaves[leaf] = row_marker(table.sizes[name], lengths[name])
    widths = iter(table.widths)
    for field in schema.fields:
        if field.kind == "ragged":
            arrays = _ragged_arrays(table, field, lengths)
        elif field.kind == "sparse":
            arrays = _sparse_arrays(table, field, lengths[field.owner], next(widths))
        else:
            arrays = [table.columns[field.columns[0]]]
        leaves[field.leaves] = arrays
    return leaves


def _ragged_arrays(table: Table, field: Field, lengths: Mapping[str, int]) -> Sequence[Array]:
    """The values, and then the splits of each level."""
    *levels, values = field.columns
    arrays = [table.columns[values]]
    for level in levels:
        num_rows = lengths[str(table.schema.columns[level].into)]
        arrays.append(splits_of(count_ids(table.columns[level], num_rows)))
    return arrays


def _sparse_arrays(table: Table, field: Field, num_rows: int, width: Array) -> Sequence[Array]:
    """The indices, the values and the dense shape."""
    rows, coordinates, values = (table.columns[column] for column in field.columns)
    xp = namespace([rows, coordinates, width])
    shape = xp.concatenate([np.array([num_rows], np.int32), width])
    indices = xp.concatenate([rows[..., None], coordinates], axis=-1)
    return [indices, values, xp.tile(shape, (*rows.shape[:-1], 1))]
