"""Graphs as columns along axes (see `form.py`), and the way back."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from .arrays import (
    INT32_MAX,
    Array,
    count_ids,
    expand,
    gather,
    in_native_order,
    namespace,
    owners_of,
    repeat,
    splits_of,
    starts_of,
)
from .form import GLOBALS, Field, Form
from .graph import Graph, graph_of
from .sets import row_marker
from .transfer import check_transfer

_ONE = np.ones(1, np.int32)
_ONE.flags.writeable = False


class Table(NamedTuple):
    """Graphs by column.

    Attributes:
        form: The axes and columns.
        sizes: For each axis, the rows that each graph owns.
        columns: One array for each of `form.columns`.
        widths: For each sparse feature, its dense shape after the row axis.
        local: Whether indices count from their own graph's first row, as in a dataset, and not
            from the start of the axis, as in a `Graph`.
    """

    form: Form
    sizes: Mapping[str, Array]
    columns: Sequence[Array]
    widths: Sequence[Array]
    local: bool

    @property
    def num_graphs(self) -> int:
        return self.sizes[GLOBALS].shape[-1]

    def arrays(self) -> list[Array]:
        return [*self.sizes.values(), *self.columns, *self.widths]


def lower(graph: Graph) -> Table:
    """The columns of an unstacked graph, padding included."""
    form, leaves = graph._form, graph._leaves
    sizes = {name: leaves[leaf] for name, leaf in form.size_leaves.items()}
    num_graphs = len(sizes[form.sets[0]])
    sizes[GLOBALS] = _ONE if num_graphs == 1 else np.ones(num_graphs, np.int32)
    columns, widths = [], []
    for field in form.fields:
        if field.kind == "ragged":
            columns += _lower_ragged(graph, field, sizes)
        elif field.kind == "sparse":
            columns += _lower_sparse(graph, field, sizes)
            widths.append(leaves[field.leaves[2]][1:])
        else:
            columns.append(leaves[field.leaves[0]])
    return Table(form, sizes, columns, widths, num_graphs <= 1)


def _lower_ragged(graph: Graph, field: Field, sizes: dict[str, Array]) -> list[Array]:
    values, *levels = (graph._leaves[leaf] for leaf in field.leaves)
    counts = [len(splits) - 1 for splits in levels[1:]] + [len(values)]
    columns, bounds = [], splits_of(sizes[field.owner])
    for column, splits, count in zip(field.columns, levels, counts, strict=False):
        bounds = gather(splits, bounds)
        sizes[graph._form.columns[column].axis] = bounds[1:] - bounds[:-1]
        columns.append(owners_of(splits[1:] - splits[:-1], count))
    return [*columns, values]


def _lower_sparse(graph: Graph, field: Field, sizes: dict[str, Array]) -> list[Array]:
    indices, values, _ = (graph._leaves[leaf] for leaf in field.leaves)
    axis, num_graphs = graph._form.columns[field.columns[0]].axis, graph.num_graphs
    if num_graphs <= 1:
        sizes[axis] = np.full(num_graphs, len(values), np.int32)
    else:
        graphs = indices[:, 0]
        if field.owner != GLOBALS:
            graphs = gather(owners_of(sizes[field.owner], graph._num_rows(field.owner)), graphs)
        sizes[axis] = count_ids(graphs, num_graphs)
        # The entries may come in any order, and an axis is grouped by graph.
        if not isinstance(graphs, np.ndarray) or (graphs[1:] < graphs[:-1]).any():
            order = namespace([graphs]).argsort(graphs, stable=True)
            indices, values = gather(indices, order), gather(values, order)
    return [indices[:, 0], indices[:, 1:], values]


def leaves_of_table(table: Table, rows: dict[str, int]) -> list[Array]:
    """A graph's leaves, from a table with global indices and `rows` rows along each axis.

    On the host the arrays may have leading axes, so that many batches convert at once.
    """
    form = table.form
    leaves: list[Any] = [None] * form.num_leaves
    for name, leaf in form.size_leaves.items():
        leaves[leaf] = table.sizes[name]
    for name, leaf in form.marker_leaves.items():
        leaves[leaf] = row_marker(table.sizes[name], rows[name])
    widths = iter(table.widths)
    for field in form.fields:
        values = table.columns[field.columns[-1]]
        if len(field.leaves) == 1:
            leaves[field.leaves[0]] = values
            continue
        parts, arrays = table.columns[field.columns[0] : field.columns[-1]], [values]
        if field.kind == "ragged":
            for column, owners in zip(field.columns, parts, strict=False):
                arrays.append(splits_of(count_ids(owners, rows[str(form.columns[column].into)])))
        else:
            width = next(widths)
            xp = namespace([*parts, width])
            shape = xp.concatenate([np.array([rows[field.owner]], np.int32), width])
            shape = xp.tile(shape, (*values.shape[:-1], 1))
            arrays = [xp.concatenate([parts[0][..., None], parts[1]], axis=-1), values, shape]
        for leaf, array in zip(field.leaves, arrays, strict=True):
            leaves[leaf] = array
    return leaves


def lift(table: Table, rows: dict[str, int]) -> Graph:
    """The unpadded graph that holds a whole table."""
    check_length(rows)
    return graph_of(table.form, leaves_of_table(rebase(table, local=False), rows))


def check_length(rows: dict[str, int]) -> None:
    for axis, count in rows.items():
        if count > INT32_MAX:
            raise ValueError(
                f'"{axis}" has {count} rows, and a Graph or a device holds at most {INT32_MAX}; '
                "work on a subset, or take batches on the host"
            )


def rows_of_graph(graph: Graph) -> dict[str, int]:
    """The length of each axis, which shapes show."""
    form, axis = graph._form, len(graph._lead)
    rows = {name: graph._num_rows(name) for name in form.sets} | {GLOBALS: graph.num_graphs}
    for field in form.fields:
        if field.kind in ("ragged", "sparse"):
            first, *rest = (graph._leaves[leaf].shape[axis] for leaf in field.leaves)
            counts = [n - 1 for n in rest[1:] if field.kind == "ragged"] + [first]
            axes = (form.columns[column].axis for column in field.columns)
            rows.update(zip(axes, counts, strict=False))
    return rows


def rows_of_table(table: Table) -> dict[str, int]:
    """The length of each axis, from concrete sizes."""
    return {
        axis: int(np.add.reduce(np.asarray(s), dtype=np.int64)) for axis, s in table.sizes.items()
    }


def rebase(table: Table, *, local: bool) -> Table:
    """Make the indices count from each graph's first row, or from the start of the axis."""
    if table.local == local:
        return table
    columns, shifts = list(table.columns), dict[tuple[str, str], Array]()
    for i, (_, axis, into) in enumerate(table.form.columns):
        if into is None:
            continue
        columns[i] = columns[i].astype(np.int32) if columns[i].dtype != np.int32 else columns[i]
        if table.num_graphs > 1:
            if (axis, into) not in shifts:
                starts = starts_of(table.sizes[into])
                shift = repeat(-starts if local else starts, table.sizes[axis], len(columns[i]))
                shifts[axis, into] = shift
            columns[i] = columns[i] + expand(shifts[axis, into], columns[i].ndim)
    return table._replace(columns=columns, local=local)


def head(table: Table, count: int) -> Table:
    """The first `count` graphs of a table with concrete sizes."""
    sizes = {axis: sizes[:count] for axis, sizes in _concrete(table.sizes).items()}
    table = table._replace(sizes=sizes)
    rows = rows_of_table(table)
    pairs = zip(table.form.columns, table.columns, strict=True)
    return table._replace(columns=[array[: rows[column.axis]] for column, array in pairs])


def one_graph(table: Table, starts: dict[str, Array], index: int) -> Graph:
    """Graph `index` of a local table with concrete sizes, as views of its columns."""
    sizes = {axis: sizes[index : index + 1] for axis, sizes in table.sizes.items()}
    rows = {axis: int(size[0]) for axis, size in sizes.items()}
    columns = []
    for (_, axis, _), array in zip(table.form.columns, table.columns, strict=True):
        start = int(starts[axis][index])
        columns.append(array[start : start + rows[axis]])
    return lift(Table(table.form, sizes, columns, table.widths, True), rows)


def starts_of_table(table: Table) -> dict[str, Array]:
    """Each graph's first row on each axis: int64 on the host, where an axis may be long."""
    return {
        axis: starts_of(sizes.astype(np.int64) if isinstance(sizes, np.ndarray) else sizes)
        for axis, sizes in table.sizes.items()
    }


def on_host(table: Table) -> Table:
    columns = [in_native_order(np.asarray(column)) for column in table.columns]
    widths = [np.asarray(width) for width in table.widths]
    return table._replace(sizes=_concrete(table.sizes), columns=columns, widths=widths)


def on_device(table: Table) -> Table:
    check_transfers(table)
    sizes = {axis: jnp.asarray(sizes) for axis, sizes in table.sizes.items()}
    columns, widths = ([jnp.asarray(a) for a in part] for part in (table.columns, table.widths))
    return table._replace(sizes=sizes, columns=columns, widths=widths)


def check_transfers(table: Table) -> None:
    for column, array in zip(table.form.columns, table.columns, strict=True):
        check_transfer(array, f'"{column.label}"')


def _concrete(sizes: Mapping[str, Array]) -> dict[str, Array]:
    return {axis: np.asarray(array) for axis, array in sizes.items()}
