"""A budget as the planners see it: weights, capacities, and cuts in arrival order."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.graphs.schema import GLOBALS
from .._padding.conditions import enforce, holds
from .._padding.counts import Count, RowCounts, count_chosen_graphs
from .._padding.limits import Limits


class BinCapacity(NamedTuple):
    """Capacities for the *weights* of graphs: one graph each, and the rows over `min_per_graph`.

    Attributes:
        limits: The budget and the schema.
        safe: Graphs whose weights add up to no more than this always fit. It leaves one padding
            graph, and one padding row wherever an index may need one.
        full: No graphs fit beyond this. Between the two, only exact fits do.
    """

    limits: Limits
    safe: np.ndarray
    full: np.ndarray

    @classmethod
    def of(cls, limits: Limits) -> "BinCapacity":
        full = np.array([limits.max_graphs, *limits.free.values()])
        spare_graph = int(limits.max_graphs == limits.budget.graphs)
        return cls(limits, full - [spare_graph, *limits.spare.values()], full)

    def weights(self, sizes: Mapping[str, Array]) -> np.ndarray:
        """`[axes, graphs]`. A negative weight is a graph with less than `min_per_graph`."""
        axes = self.limits.schema.axes
        weights = np.stack([sizes[axis] for axis in axes])
        for axis in self.limits.guarded:
            weights[axes.index(axis)] -= self.limits.minimum[axis]
        return weights

    def needed(self, weights: np.ndarray) -> np.ndarray:
        """For each axis, how many safe batches these weights add up to."""
        return weights.sum(axis=1, dtype=np.int64) / np.maximum(self.safe, 1)

    def is_safe(self, weights: np.ndarray) -> np.ndarray:
        within = (weights >= 0) & (weights <= self.safe.astype(np.int32)[:, None])
        return np.logical_and.reduce(within)

    def admits(self, sizes: Mapping[str, Array], weights: np.ndarray) -> np.ndarray:
        """Whether each graph fits alone. Raises if the budget can hold no batch at all."""
        no_graphs = np.zeros(0, np.int32)
        enforce(count_chosen_graphs(sizes, no_graphs, self.limits), self.limits)
        admitted = self.is_safe(weights)
        doubtful = (~admitted).nonzero()[0]
        if doubtful.size:
            admitted[doubtful] = self.fits(weights[:, doubtful])
        for axis, most in self.limits.maximum.items():
            admitted &= np.asarray(sizes[axis]) <= most
        return admitted

    def fits(self, loads: np.ndarray) -> np.ndarray:
        """Whether each column of summed weights fits, exact fits included.

        Sums do not show the sizes of single graphs, which `admits` checks.
        """
        limits, graphs = self.limits, loads[0].astype(np.int64)
        rows = {GLOBALS: Count.of(graphs)}
        for axis, load in zip(limits.schema.axes[1:], loads[1:], strict=True):
            rows[axis] = Count.of(load + limits.minimum[axis] * graphs)
        smallest = {axis: Count.of(limits.minimum[axis]) for axis in limits.guarded}
        largest = {axis: Count.of(most) for axis, most in limits.maximum.items()}
        ok = holds(RowCounts(rows, smallest, largest), limits)
        return np.logical_and((loads >= 0).all(axis=0), ok)

    def cut(self, weights: np.ndarray) -> np.ndarray:
        """Greedy batches of consecutive graphs, each of which fits alone, as `[batches, width]`."""
        count = weights.shape[1]
        running = np.zeros((len(weights), count + 1), np.int64)
        np.cumsum(weights, axis=1, out=running[:, 1:])

        def ends(capacities: np.ndarray) -> np.ndarray:
            """For a batch that starts at each graph, where it must end."""
            found = np.minimum(np.arange(count) + capacities[0], count)
            # That settles the first axis, unless `pack` has given several graphs one weight.
            rest = slice(int(running[0, -1] == count), None)
            for totals, capacity in zip(running[rest], capacities[rest], strict=True):
                reach = totals.searchsorted(totals[:-1] + capacity, side="right") - 1
                np.minimum(found, reach, out=found)
            return found

        end, farthest = np.maximum(ends(self.safe), np.arange(1, count + 1)), ends(self.full)
        hopeful = (farthest > end).nonzero()[0]
        exact = hopeful[self.fits(running[:, farthest[hopeful]] - running[:, hopeful])]
        end[exact] = farthest[exact]

        bounds = [0]
        while bounds[-1] < count:
            bounds.append(end.item(bounds[-1]))
        return as_rows(np.arange(count), np.diff(bounds))


def as_rows(items: np.ndarray, counts: np.ndarray, width: int = 0) -> np.ndarray:
    """Consecutive groups of `items` as the rows of a matrix, with -1 in each row's tail."""
    rows = np.full((len(counts), max(width, counts.max(initial=0))), -1, np.int32)
    rows[np.arange(rows.shape[1]) < counts[:, None]] = items
    return rows
