"""The times of a graph's rows."""

import functools
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from ..._core.tables.table import Table
from ..inputs.columns import column_named, label_for
from ..inputs.one_graph import end_sets, ends_of
from .values import as_ticks, checked_times, shared_dtype

_ALL = slice(None)


class Timeline:
    """It gives ticks, or `None` for what is timeless.

    Args:
        table: The graph.
        names: The name of the time, for each set that has one.
        dtype: The one that all times share.
    """

    def __init__(self, table: Table, names: Mapping[str, str], dtype: np.dtype) -> None:
        self.table, self.dtype = table, dtype
        self.columns = {name: column_named(table, name, key) for name, key in names.items()}

    @classmethod
    def checked(
        cls, table: Table, names: Mapping[str, str], others: Mapping[str, np.ndarray]
    ) -> Self:
        """With a dtype that also holds some `others`, which are keyed by their labels."""
        columns = {label_for(*own): column_named(table, *own) for own in names.items()}
        columns = {label: checked_times(array, label) for label, array in columns.items()}
        return cls(table, names, shared_dtype({**columns, **others}))

    def of_rows(self, name: str, rows: np.ndarray | slice = _ALL) -> np.ndarray | None:
        return as_ticks(self.columns[name][rows], self.dtype) if name in self.columns else None

    def of_edges(
        self, name: str, rows: np.ndarray | slice = _ALL, *, ends: Sequence[int]
    ) -> list[np.ndarray]:
        """Those that there are of some edges' own times, and of the times of these `ends`."""
        sets, nodes = end_sets(self.table.schema, name), ends_of(self.table, name)
        timed = [end for end in ends if sets[end] in self.columns]
        found = [self.of_rows(name, rows), *(self.of_rows(sets[i], nodes[i][rows]) for i in timed)]
        return [ticks for ticks in found if ticks is not None]

    def is_timed(self, name: str) -> bool:
        """Whether time decides which edges of a set can be drawn."""
        return name in self.columns or end_sets(self.table.schema, name)[0] in self.columns


def last_of(times: Sequence[np.ndarray | None]) -> np.ndarray | None:
    known = [ticks for ticks in times if ticks is not None]
    return functools.reduce(np.maximum, known) if known else None
