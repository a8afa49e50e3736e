"""Runs of consecutive graphs that are packed as one, so that they share a batch."""

import numpy as np

from ..._core.arrays import read_only, rows_of_runs
from ..._core.errors import BudgetError
from ..._core.graphs.graph import Graph, map_leaves
from ..._core.tables.columns import GraphColumns
from ..._core.tables.convert import to_graph
from ..._core.tables.table import total_rows_by_axis
from ..._padding.limits import Limits
from ..._planning.capacity import BinCapacity, as_rows
from ..._planning.oversize import oversize_error


class Units:
    """The graphs of `columns`, cut into units of `counts` graphs."""

    def __init__(self, columns: GraphColumns, counts: np.ndarray) -> None:
        self.columns, self.counts = columns, counts
        self._bounds = np.concatenate([[0], counts.cumsum()])
        self._are_single = bool((counts == 1).all())

    def __len__(self) -> int:
        return len(self.counts)

    def weigh(self, capacity: BinCapacity) -> tuple[np.ndarray, np.ndarray]:
        """The weights of the units, and whether each fits alone."""
        sizes = self.columns.table.sizes
        weights = capacity.weights(sizes)
        admitted = capacity.admits(sizes, weights)
        if self._are_single:
            return weights, admitted
        loads, refused = self._sums(weights), self._sums(~admitted[None])[0]
        return loads, capacity.fits(loads) & (refused == 0)

    def _sums(self, per_graph: np.ndarray) -> np.ndarray:
        running = np.pad(per_graph.cumsum(axis=1, dtype=np.int64), ((0, 0), (1, 0)))
        return np.diff(running[:, self._bounds])

    def graphs_of(self, units: np.ndarray | list[int]) -> np.ndarray:
        """The numbers of these units' graphs, in order."""
        return rows_of_runs(self._bounds[units], self.counts[units])

    def as_graph_ids(self, batches: np.ndarray) -> np.ndarray:
        """Batches that list units, and then -1, as batches that list their graphs."""
        if self._are_single:
            return batches
        held = np.where(batches >= 0, self.counts[batches], 0).sum(axis=-1)
        rows = as_rows(self.graphs_of(batches[batches >= 0]), held.ravel(), batches.shape[-1])
        return rows.reshape(batches.shape)

    def graph(self, unit: int) -> Graph:
        table = self.columns.gather(self.graphs_of([unit]))
        return map_leaves(read_only, to_graph(table, total_rows_by_axis(table)))

    def oversize_error(
        self, unit: int, limits: Limits, *, subject: str, remedy: str
    ) -> BudgetError:
        graphs = self.graphs_of([unit])
        sizes = self.columns.table.sizes
        return oversize_error(sizes, graphs[None], limits, subject=subject, remedy=remedy)
