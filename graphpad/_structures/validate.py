"""The invariants of a graph, checked on the host."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .arrays import as_array, as_int32, describe, expand, is_traced, starts_of
from .coo import check_bounds
from .form import GLOBALS, Field
from .graph import Graph, check_graph, graph_of
from .ragged import Ragged, raise_bad_splits
from .report import Truth, all_of, negate, settle
from .table import Table, head, lower, rebase, rows_of_table


@functools.singledispatch
def validate(graph: Any) -> None:
    """Check every invariant of a `Graph` or a `Dataset`, on the host.

    For a dataset that was opened from a store, this also compares each file with its checksum.

    Raises:
        ValueError: Naming the graph and the leaf, if sizes and rows disagree, an index leaves its
            own graph, padding points at real rows, or the graph has overflowed. Naming the file,
            if one is damaged.
    """
    graph = to_host(graph, "validate")
    for shard in np.ndindex(graph._lead):
        try:
            _validate(graph_of(graph._form, (np.asarray(x[shard]) for x in graph._leaves)))
        except ValueError as error:
            if not shard:
                raise
            raise ValueError(f"shard {', '.join(map(str, shard))}: {error}") from None


def to_host(graph: Graph, function: str) -> Graph:
    """The graph as NumPy arrays. Raises if it is traced or has overflowed."""
    check_graph(graph, function, stacked=True)
    if is_traced(*graph._leaves):
        raise TypeError(
            f"{function} needs concrete arrays, so it cannot run under jit, vmap or grad"
        )
    graph = graph_of(graph._form, (as_array(np.asarray(x)) for x in jax.device_get(graph._leaves)))
    if np.any(graph.overflow):
        raise ValueError(
            "this graph has overflowed: traced data did not fit the budget, so it is all "
            "padding. Use a larger budget; gp.check on the input says which condition fails."
        )
    return graph


def _validate(graph: Graph) -> None:
    form = graph._form
    integers = [
        *form.size_leaves.values(),
        *(f.leaves[0] for f in form.fields if f.kind == "index"),
    ]
    for leaf in integers:
        if graph._leaves[leaf].dtype != np.int32:
            raise ValueError(
                f'"{form.leaf_labels[leaf]}" must be int32, and is {describe(graph._leaves[leaf])}'
            )
    for name in form.sets:
        if graph._sizes(name).shape != (graph.num_graphs,):
            raise ValueError(
                f'"{name}.sizes" is {describe(graph._sizes(name))}, '
                f"but there are {graph.num_graphs} graphs"
            )
    if not 0 <= graph.num_real <= graph.num_graphs:
        raise ValueError(f"num_real is {graph.num_real}, but there are {graph.num_graphs} graphs")
    check_compounds(graph)
    table = lower(graph)
    check_sizes(table)
    rows = rows_of_table(table)
    for name, leaf in form.marker_leaves.items():
        if len(graph._leaves[leaf]) != rows[name]:
            raise ValueError(
                f'"{name}" has {len(graph._leaves[leaf])} rows, but the sizes call for {rows[name]}'
            )
    real = head(table, int(graph.num_real))
    check_indices(real)
    used = rows_of_table(real)
    for (label, axis, into), array in zip(form.columns, table.columns, strict=True):
        if into is not None:
            padding = array[used[axis] :]
            stray = padding[(padding < used[into]) | (padding >= rows[into])]
            if stray.size:
                raise ValueError(
                    f'a padding row of "{label}" points at row {stray[0]} of "{into}", whose '
                    f"padding is rows {used[into]} to {rows[into] - 1}; gp.pad writes it afresh"
                )


def is_intact(graph: Graph) -> Truth:
    """Whether a graph has not overflowed, and its traced sizes and splits agree with its rows."""
    truths = [negate(settle(graph.overflow))]
    for name in graph._form.sets:
        if is_traced(sizes := graph._sizes(name)):
            rows = graph._num_rows(name)
            truths.append((sizes.sum() == rows) & ((sizes >= 0) & (sizes <= rows)).all())
    for field in graph._form.fields:
        arrays = [graph._leaves[leaf] for leaf in field.leaves]
        if field.kind == "ragged" and is_traced(*arrays[1:]):
            truths.append(Ragged._unchecked(values=arrays[0], splits=arrays[1:]).check().ok)
        elif field.kind == "sparse" and is_traced(arrays[2]):
            truths.append(arrays[2][0] >= 0)  # the mark that ragged_to_coo leaves
    return all_of(truths)


def check_compounds(graph: Graph) -> None:
    """Check the concrete splits and coordinates of ragged and sparse features."""
    for field in graph._form.fields:
        if field.kind in ("ragged", "sparse"):
            _check_compound(graph, field)


def _check_compound(graph: Graph, field: Field) -> None:
    arrays, prefix = [graph._leaves[leaf] for leaf in field.leaves], f'"{field.label}": '
    if field.kind == "ragged":
        raise_bad_splits(Ragged._unchecked(values=arrays[0], splits=arrays[1:]).check(), prefix)
        rows = len(arrays[1]) - 1
    else:
        check_bounds(arrays[0], arrays[2], prefix)
        if is_traced(arrays[2]):
            return
        rows = int(np.asarray(arrays[2])[0])
    expected = graph.num_graphs if field.owner == GLOBALS else graph._num_rows(field.owner)
    if rows != expected:
        raise ValueError(f'"{field.label}" has {rows} rows, but the sizes call for {expected}')


def check_sizes(table: Table) -> None:
    """Check that concrete sizes are not negative, and add up to each column's length."""
    for axis, sizes in table.sizes.items():
        sizes = np.asarray(sizes)
        if sizes.size and sizes.min() < 0:
            raise ValueError(f'graph {sizes.argmin()} has {sizes.min()} rows in "{axis}"')
    rows = rows_of_table(table)
    for (label, axis, _), array in zip(table.form.columns, table.columns, strict=True):
        if array.shape[:1] != (rows[axis],):
            raise ValueError(
                f'"{label}" is {describe(array)}, but the sizes call for {rows[axis]} rows'
            )


def check_indices(table: Table, name: Callable[[int], str] = "graph {}".format) -> None:
    """Check that each concrete index stays inside its own graph. Sizes must be concrete."""
    limits: dict[tuple[str, str], np.ndarray] = {}
    for (label, axis, into), array in zip(table.form.columns, table.columns, strict=True):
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
    for field in table.form.fields:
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
                ends = table.sizes[table.form.columns[column].axis].cumsum()
                graph = first + np.searchsorted(ends, bad.argmax(), side="right")
                raise ValueError(f'graph {graph}: "{field.label}" has {fault}')
