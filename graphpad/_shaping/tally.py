"""How many real graphs and rows there are, and how much of that is known before running."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._structures.arrays import INT32_MAX, Array, gather, is_traced, namespace
from .._structures.form import GLOBALS
from .._structures.report import Truth
from .._structures.table import Table


@dataclasses.dataclass(slots=True)
class Count:
    """A number, with bounds that hold even if it is traced.

    `value` may also be a NumPy vector, which checks many batches at once.
    """

    value: Any
    low: int
    high: int

    @classmethod
    def of(cls, value: Any, low: int = 0, high: int = INT32_MAX) -> "Count":
        """An exact count if `value` is a concrete scalar; otherwise one within the bounds."""
        if type(value) is int:
            return cls(value, value, value)
        if is_traced(value):
            return cls(low, low, low) if low == high else cls(value, low, high)
        if getattr(value, "ndim", 0):
            return cls(value, 0, 2**62)
        return cls(int(value), int(value), int(value))

    def __add__(self, other: "Count") -> "Count":
        return Count(self.value + other.value, self.low + other.low, self.high + other.high)

    def times(self, factor: int) -> "Count":
        ends = self.low * factor, self.high * factor
        return Count(self.value * factor, min(ends), max(ends))

    def at_most(self, limit: int) -> Truth:
        return self.high <= limit or (self.low <= limit and self.value <= limit)

    def at_least(self, limit: int) -> Truth:
        return self.low >= limit or (self.high >= limit and self.value >= limit)

    def differs_from(self, limit: int) -> Truth:
        outside = not self.low <= limit <= self.high
        return outside or (self.low != self.high and self.value != limit)

    def __str__(self) -> str:
        if self.low == self.high:
            return str(self.low)
        return f"{self.low} to {self.high}" if self.high < INT32_MAX else "a traced number of"


class Tally(NamedTuple):
    """What the conditions need to know about some real graphs.

    Attributes:
        rows: The real rows on each axis; on `"globals"`, that is the real graphs.
        smallest: The rows of the smallest real graph, on the axes that have a minimum.
    """

    rows: dict[str, Count]
    smallest: dict[str, Count]


def tally_prefix(
    table: Table, rows: dict[str, int], num_real: Any, minimums: Iterable[str]
) -> Tally:
    """Count a table's first `num_real` graphs (`None`: all), given the length of each axis."""
    if num_real is None:
        counts, real = {axis: Count.of(count) for axis, count in rows.items()}, np.True_
    else:
        graphs = Count.of(num_real, 0, table.num_graphs)
        real = np.arange(table.num_graphs, dtype=np.int32) < graphs.value
        counts = {GLOBALS: graphs}
        for axis in table.form.axes[1:]:
            total = _masked(table.sizes[axis], real, 0).sum(
                dtype=_sum_dtype(table.sizes[axis], real)
            )
            counts[axis] = Count.of(total, 0, rows[axis] if graphs.high else 0)
    smallest = {}
    for axis in minimums:
        least = _masked(table.sizes[axis], real, INT32_MAX).min(initial=INT32_MAX)
        graphs, total = counts[GLOBALS], counts[axis]
        high = total.high // graphs.low if graphs.low else INT32_MAX  # never above the mean
        low = INT32_MAX if graphs.high == 0 else total.low if graphs.high == 1 else 0
        smallest[axis] = Count.of(least, min(low, high), high)
    return Tally(counts, smallest)


def tally_ids(table: Table, ids: Array, minimums: Iterable[str]) -> Tally:
    """Count the graphs `ids` of a table; negative ids are none. NumPy ids may be many rows."""
    axes, real = table.form.axes, (ids >= 0)[None]
    parts = [gather(table.sizes[axis], ids) for axis in axes]
    sizes = namespace(parts).asarray(parts)
    held = _masked(sizes, real, 0)
    totals = held.sum(axis=-1, dtype=_sum_dtype(held))
    if is_traced(held):  # If an int32 sum wraps, it is negative or a rough sum is far above it.
        wrapped = (totals < 0) | (held.astype(np.float32).sum(axis=-1) > 1.5 * 2**31)
        totals = namespace([held]).where(wrapped, INT32_MAX, totals)
    rows, smallest = {}, {}
    for i, axis in enumerate(axes):
        rows[axis] = Count.of(totals[i], 0, ids.shape[-1] if axis == GLOBALS else INT32_MAX)
        if axis in minimums:
            smallest[axis] = Count.of(
                _masked(sizes[i], real[0], INT32_MAX).min(-1, initial=INT32_MAX)
            )
    return Tally(rows, smallest)


def add_tallies(tallies: Sequence[Tally]) -> Tally:
    rows = {axis: sum((t.rows[axis] for t in tallies), Count.of(0)) for axis in tallies[0].rows}
    smallest = {}
    for axis in tallies[0].smallest:
        counts = [tally.smallest[axis] for tally in tallies]
        values = [count.value for count in counts]
        least = namespace(values).asarray(values, np.int32).min()
        smallest[axis] = Count.of(least, min(c.low for c in counts), min(c.high for c in counts))
    return Tally(rows, smallest)


def _masked(sizes: Array, real: Any, other: int) -> Array:
    """`where(real, sizes, other)`, kept concrete if both are: under jit, jnp would trace it."""
    if is_traced(sizes, real):
        return namespace([sizes, real]).where(real, sizes, other)
    return np.where(real, sizes, other)


def _sum_dtype(*operands: Any) -> type:
    return np.int32 if is_traced(*operands) else np.int64
