"""Filling a layout with a table's columns, whichever way the rows are moved."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, namespace
from .._core.tables.table import Table
from .layout import AxisLayout, Layout


class RowMover(Protocol):
    """Copies the rows of one axis into a batch. See `host_rows.py` and `device_rows.py`."""

    def padding_ranks(self) -> Array:
        """Each padding row's number among its batch's padding rows."""

    def for_padding(self, per_batch: Any) -> Any:
        """Each padding row's copy of its batch's value, or one value that serves for all."""

    def features(self, column: Any, fill: Any) -> Array:
        """The real rows of `column`, and then `fill`, or zeros if that is `None`."""

    def indices(self, column: Any, shift: Any, targets: Any) -> Array:
        """The real rows of `column`, each graph's moved by its `shift`, and then `targets`."""


# A mover for each axis by name, and one for each column that has starts of its own, by number.
Movers: TypeAlias = Mapping[str | int, RowMover]


def column_jobs(
    table: Table, layout: Layout, movers: Movers, fills: Sequence[Array | None]
) -> list[Callable[[], Any]]:
    """For each column of `table`, a function that returns it as the batch has it."""
    targets = {
        (axis, into): padding_targets(movers[axis], layout.axes[axis], layout.axes[into])
        for axis, into in table.schema.links
    }
    jobs: list[Callable[[], Any]] = []
    for i, (_, axis, into) in enumerate(table.schema.columns):
        mover, column = movers.get(i, movers[axis]), table.columns[i]
        if into is None:
            jobs.append(functools.partial(mover.features, column, fills[i]))
        else:
            shift = layout.axes[into].begins if table.local else None
            jobs.append(functools.partial(mover.indices, column, shift, targets[axis, into]))
    return jobs


def padded_table(source: Table, layout: Layout, columns: Sequence[Array]) -> Table:
    """The table of a batch, from what the `column_jobs` for `source` returned."""
    return Table(source.schema, layout.sizes, columns, source.widths, local=False)


def padding_targets(mover: RowMover, source: AxisLayout, target: AxisLayout) -> Array:
    """The row of `target` that each padding row of `source` points at.

    That is a row of the same padding graph, or the last padding row if that graph has none.
    """
    rank = mover.padding_ranks()
    first_target = mover.for_padding(target.used)
    count = mover.for_padding(source.first_padding)
    choices = mover.for_padding(target.first_padding)
    in_first_graph = first_target + _spread(rank, count, choices)
    if not source.minimum:  # The first padding graph owns all the padding rows.
        return in_first_graph

    in_later_graph: Array | int = target.capacity - 1
    if target.minimum:
        graph, row = (rank - count) // source.minimum, (rank - count) % source.minimum
        graph_start = first_target + choices + graph * target.minimum
        in_later_graph = graph_start + _spread(row, source.minimum, target.minimum)
    return namespace([rank]).where(rank < count, in_first_graph, in_later_graph)


def _spread(rank: Array, count: Any, choices: Any) -> Array:
    """Deal `count` rows to `choices` targets in order, evenly, without a product that overflows.

    The first `extra` targets get `share + 1` rows and the others `share`.
    """
    xp = namespace([rank])
    divide: Any = operator.floordiv if xp is np else _divide_on_device
    larger: Any = max if xp is np and isinstance(count, int) else xp.maximum
    share = divide(count, larger(choices, 1))
    extra = count - share * choices
    if xp is np:
        return np.maximum(rank // (share + 1), (rank - extra) // larger(share, 1))
    is_early = rank < extra * (share + 1)  # XLA divides one number at a time, so once is enough.
    return divide(xp.where(is_early, rank, rank - extra), larger(share + jnp.int32(is_early), 1))


def _divide_on_device(a: Array | int, b: Array | int) -> jax.Array:
    """XLA's truncating division is the cheaper one, and no result that is used is negative."""
    return jax.lax.div(jnp.int32(a), jnp.int32(b))
