"""Filling a layout with a table's columns, whichever way the rows are moved."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from .._core.arrays import Array
from .._core.tables.table import Table
from .layout import Layout, padding_targets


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
    targets = {}
    for link in table.schema.links:
        mover, (source, target) = movers[link[0]], (layout.axes[end] for end in link)
        targets[link] = padding_targets(mover.padding_ranks(), source, target, mover.for_padding)
    jobs: list[Callable[[], Any]] = []
    for i, (_, axis, into) in enumerate(table.schema.columns):
        mover, column = movers.get(i, movers[axis]), table.columns[i]
        if into is None:
            jobs.append(functools.partial(mover.features, column, fills[i]))
        else:
            shift = layout.axes[into].begins if table.local else None
            jobs.append(functools.partial(mover.indices, column, shift, targets[axis, into]))
    return jobs
