"""Graphs as columns along axes. `schema.py` says what those are."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import INT32_MAX, Array, expand, in_native_order, repeat, starts_of
from ..graphs.schema import GLOBALS, Schema
from ..transfer import check_transfer


class Table(NamedTuple):
    """Graphs by column, end to end. A pytree of its arrays.

    Attributes:
        schema: The axes and columns.
        sizes: For each axis, the rows that each graph owns.
        columns: One array for each of `schema.columns`.
        widths: For each sparse feature, its dense shape after the row axis.
        local: Whether indices count from their own graph's first row, as in a dataset, and not
            from the start of the axis, as in a `Graph`.
    """

    schema: Schema
    sizes: Mapping[str, Array]
    columns: Sequence[Array]
    widths: Sequence[Array]
    local: bool

    @property
    def num_graphs(self) -> int:
        return self.sizes[GLOBALS].shape[-1]

    def arrays(self) -> list[Array]:
        return [*self.sizes.values(), *self.columns, *self.widths]


def _flatten(table: Table) -> tuple[tuple[Any, ...], tuple[Schema, bool]]:
    return (table.sizes, table.columns, table.widths), (table.schema, table.local)


def _unflatten(static: tuple[Schema, bool], children: Any) -> Table:
    (schema, local), (sizes, columns, widths) = static, children
    return Table(schema, sizes, columns, widths, local)


jax.tree_util.register_pytree_node(Table, _flatten, _unflatten)


def total_rows_by_axis(table: Table) -> dict[str, int]:
    """The length of each axis, from concrete sizes."""
    return {axis: _total(np.asarray(sizes)) for axis, sizes in table.sizes.items()}


def _total(sizes: np.ndarray) -> int:
    if len(sizes) <= 128:  # Python adds up this few in less time than NumPy takes to start.
        return sum(sizes.tolist())
    return int(sizes.sum(dtype=np.int64))


def check_length(lengths: Mapping[str, int]) -> None:
    for axis, count in lengths.items():
        if count > INT32_MAX:
            raise ValueError(
                f'"{axis}" has {count} rows, and a Graph or a device holds at most {INT32_MAX}; '
                "work on a subset, or take batches on the host"
            )


def rebase(table: Table, *, local: bool) -> Table:
    """Make the indices count from each graph's first row, or from the start of the axis."""
    if table.local == local:
        return table
    columns, shifts = list(table.columns), dict[tuple[str, str], Array]()
    for i, (_, axis, into) in enumerate(table.schema.columns):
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


def with_int32_indices(table: Table) -> Table:
    """A host table whose indices are as wide as a graph's. A dataset may keep them narrower."""
    pairs = zip(table.schema.columns, table.columns, strict=True)
    columns = [x if column.into is None else np.asarray(x, np.int32) for column, x in pairs]
    return table._replace(columns=columns)


def first_graphs(table: Table, count: int) -> Table:
    """The first `count` graphs of a table with concrete sizes."""
    sizes = {axis: np.asarray(sizes)[:count] for axis, sizes in table.sizes.items()}
    table = table._replace(sizes=sizes)
    rows = total_rows_by_axis(table)
    pairs = zip(table.schema.columns, table.columns, strict=True)
    return table._replace(columns=[array[: rows[column.axis]] for column, array in pairs])


def on_host(table: Table) -> Table:
    sizes = {axis: np.asarray(array) for axis, array in table.sizes.items()}
    columns = [in_native_order(np.asarray(column)) for column in table.columns]
    widths = [np.asarray(width) for width in table.widths]
    return Table(table.schema, sizes, columns, widths, table.local)


def on_device(table: Table) -> Table:
    check_transfers(table)
    return jax.tree.map(jnp.asarray, table)


def check_transfers(table: Table) -> None:
    for column, array in zip(table.schema.columns, table.columns, strict=True):
        check_transfer(array, f'"{column.label}"')
