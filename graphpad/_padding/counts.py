"""How many real graphs and rows there are, and how much of that is known before running."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import INT32_MAX, Array, is_traced, namespace, rows_at
from .._core.checks.report import MaybeTracedBool
from .._core.graphs.graph import Graph
from .._core.graphs.schema import GLOBALS
from .._core.tables.convert import axis_lengths
from .limits import Limits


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

    def at_most(self, limit: int) -> MaybeTracedBool:
        return self.high <= limit or (self.low <= limit and self.value <= limit)

    def at_least(self, limit: int) -> MaybeTracedBool:
        return self.low >= limit or (self.high >= limit and self.value >= limit)

    def differs_from(self, limit: int) -> MaybeTracedBool:
        outside = not self.low <= limit <= self.high
        return outside or (self.low != self.high and self.value != limit)

    def __str__(self) -> str:
        if self.low == self.high:
            return str(self.low)
        return f"{self.low} to {self.high}" if self.high < INT32_MAX else "a traced number of"


class RowCounts(NamedTuple):
    """What the conditions need to know about some real graphs.

    Attributes:
        rows: The real rows on each axis; on `"globals"`, that is the real graphs.
        smallest: The rows of the smallest real graph, on the axes that have a minimum.
        largest: The rows of the largest real graph, on the axes that have a maximum.
    """

    rows: dict[str, Count]
    smallest: dict[str, Count]
    largest: dict[str, Count]


def count_real_graphs(graph: Graph, sizes: Mapping[str, Array], limits: Limits) -> RowCounts:
    """Count the real part of an unstacked graph, given the `sizes` on each of its axes."""
    if graph.is_padded:
        return count_first_graphs(sizes, axis_lengths(graph), graph.num_real, limits)
    return count_all_graphs(sizes, axis_lengths(graph), limits)


def count_all_graphs(
    sizes: Mapping[str, Array], lengths: Mapping[str, int], limits: Limits
) -> RowCounts:
    """Count graphs that are all real, so that the `lengths` of the axes are their rows."""
    rows = {axis: Count.of(length) for axis, length in lengths.items()}
    return _with_extremes(rows, sizes, np.True_, limits)


def count_first_graphs(
    sizes: Mapping[str, Array], lengths: Mapping[str, int], num_real: int | Array, limits: Limits
) -> RowCounts:
    """Count the first `num_real` graphs. The `lengths` of the axes bound what is traced."""
    num_graphs = len(sizes[GLOBALS])
    graphs = Count.of(num_real, 0, num_graphs)
    real = np.arange(num_graphs, dtype=np.int32) < graphs.value
    rows = {GLOBALS: graphs}
    for axis in limits.schema.axes[1:]:
        total = _masked(sizes[axis], real, 0).sum(dtype=_sum_dtype(sizes[axis], real))
        rows[axis] = Count.of(total, 0, lengths[axis] if graphs.high else 0)
    return _with_extremes(rows, sizes, real, limits)


def _with_extremes(
    rows: dict[str, Count], sizes: Mapping[str, Array], real: Any, limits: Limits
) -> RowCounts:
    smallest, largest, graphs = {}, {}, rows[GLOBALS]
    for axis in limits.guarded:
        least = _masked(sizes[axis], real, INT32_MAX).min(initial=INT32_MAX)
        high = rows[axis].high // graphs.low if graphs.low else INT32_MAX  # never above the mean
        low = {0: INT32_MAX, 1: rows[axis].low}.get(graphs.high, 0)
        smallest[axis] = Count.of(least, min(low, high), high)
    for axis in limits.maximum:
        most = _masked(sizes[axis], real, 0).max(initial=0)
        low = -(-rows[axis].low // max(graphs.high, 1))  # never below the mean
        largest[axis] = Count.of(most, low, rows[axis].high)
    return RowCounts(rows, smallest, largest)


def count_chosen_graphs(sizes: Mapping[str, Array], ids: Array, limits: Limits) -> RowCounts:
    """Count the graphs `ids`, leaving out negative ones. NumPy ids may list many batches."""
    axes, real = limits.schema.axes, (ids >= 0)[None]
    parts = [rows_at(sizes[axis], ids) for axis in axes]
    chosen = namespace(parts).asarray(parts)
    held = _masked(chosen, real, 0)
    totals = held.sum(axis=-1, dtype=_sum_dtype(held))
    if is_traced(held):  # If an int32 sum wraps, it is negative or a rough sum is far above it.
        wrapped = (totals < 0) | (held.astype(np.float32).sum(axis=-1) > 1.5 * 2**31)
        totals = namespace([held]).where(wrapped, INT32_MAX, totals)
    rows, smallest, largest = {}, {}, {}
    for i, axis in enumerate(axes):
        rows[axis] = Count.of(totals[i], 0, ids.shape[-1] if axis == GLOBALS else INT32_MAX)
        if axis in limits.guarded:
            least = _masked(chosen[i], real[0], INT32_MAX).min(-1, initial=INT32_MAX)
            smallest[axis] = Count.of(least)
        if axis in limits.maximum:
            largest[axis] = Count.of(held[i].max(-1, initial=0))
    return RowCounts(rows, smallest, largest)


def add_counts(parts: Sequence[RowCounts]) -> RowCounts:
    rows = {axis: sum((part.rows[axis] for part in parts), Count.of(0)) for axis in parts[0].rows}
    smallest = {a: _extreme(min, [part.smallest[a] for part in parts]) for a in parts[0].smallest}
    largest = {a: _extreme(max, [part.largest[a] for part in parts]) for a in parts[0].largest}
    return RowCounts(rows, smallest, largest)


def _extreme(pick: Callable[[list[int]], int], counts: Sequence[Count]) -> Count:
    """The `min` or the `max` of some counts."""
    values = [count.value for count in counts]
    array = namespace(values).asarray(values, np.int32)
    low, high = pick([count.low for count in counts]), pick([count.high for count in counts])
    return Count.of(array.min() if pick is min else array.max(), low, high)


def _masked(sizes: Array, real: Any, other: int) -> Array:
    """`where(real, sizes, other)`, kept concrete if both are: under jit, jnp would trace it."""
    if is_traced(sizes, real):
        return namespace([sizes, real]).where(real, sizes, other)
    return np.where(real, sizes, other)


def _sum_dtype(*operands: Any) -> type:
    return np.int32 if is_traced(*operands) else np.int64
