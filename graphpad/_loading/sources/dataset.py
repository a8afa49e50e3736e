"""A dataset as a source of batches. A row of its plans lists the graphs of one batch."""

import dataclasses
import functools
import hashlib
import json
import math
from collections.abc import Generator, Sequence
from typing import Any

import jax
import numpy as np

from ..._core.arrays import INT32_MAX, Array, PyTree
from ..._core.graphs.graph import Graph, check_name
from ..._core.graphs.schema import GLOBALS
from ..._core.tables.columns import GraphColumns
from ..._core.tables.table import total_rows_by_axis
from ..._core.transfer import device_put, is_narrowed, sample_graphs
from ..._data.dataset import Dataset, dataset_columns
from ..._data.store.checks import check_columns
from ..._padding.assemble import assemble_on_device
from ..._padding.budget import Budget
from ..._padding.fill import Fill, resolve_fill
from ..._padding.limits import Limits, limits_of
from ..._planning.capacity import BinCapacity
from ..._planning.checks import check_plan
from ..._planning.options import PlanOptions
from ..._planning.plan import Plan, plan_epoch
from .cutter import Cutter, SearchingCutter
from .places import OutputPlaces, with_default_axis


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class DatasetOnDevice:
    """A `DeviceSource`."""

    columns: GraphColumns
    fills: list[Array | None]
    limits: Limits = dataclasses.field(metadata={"static": True})

    @jax.named_scope("take")
    def batch(self, row: Array) -> Graph:
        return assemble_on_device(self.limits, self.columns, row, self.fills)


class DatasetSource:
    """A `BatchSource` and a `WholeSource`."""

    def __init__(self, data: Dataset, budgets: Sequence[Budget], fill: Fill, function: str) -> None:
        self._columns = dataset_columns(data, function)
        self._schema = self._columns.table.schema
        self._buckets = [limits_of(self._schema, budget) for budget in budgets]
        self._fill, self.fills = fill, resolve_fill(self._columns.table, fill)

    def plan(self, epoch: int, options: PlanOptions) -> Plan:
        return plan_epoch(self._columns, self._buckets, epoch, options)

    def check_plan(self, plan: Plan) -> None:
        check_plan(plan, self._columns)

    def batches_per_epoch(self, options: PlanOptions) -> float:
        capacity, graphs = BinCapacity.of(self._buckets[0]), len(self._columns)
        weights = capacity.weights(self._columns.host_sizes())
        if not options.draws_graphs:
            return min(capacity.needed(weights).max(), graphs)
        chances = None if options.weights is None else options.weights / options.weights.max()
        per_graph = np.average(weights, axis=1, weights=chances) / np.maximum(capacity.safe, 1)
        return min(per_graph.max(), 1) * (options.epoch_size or graphs)

    def host_batches(self, rows: np.ndarray, budget: Budget) -> Generator[Graph, None, None]:
        return self._cutter.by_step(rows, limits_of(self._schema, budget))

    def stacked_batches(self, rows: np.ndarray, budget: Budget, *, narrow: bool) -> Graph:
        return self._cutter.stacked(rows, limits_of(self._schema, budget), narrow=narrow)

    def bytes_to_move(self) -> float:
        if not self._columns.is_on_host:
            return 0
        rows = total_rows_by_axis(self._columns.table)
        if max(rows.values()) > INT32_MAX:
            return math.inf
        pairs = zip(self._schema.columns, self._columns.table.columns, strict=True)
        sizes_and_starts = 8 * len(rows) * len(self._columns)
        values = sum(rows[c.axis] * math.prod(x.shape[1:]) * x.itemsize for c, x in pairs)
        return sizes_and_starts + values

    def on_device(self, target: jax.Device | jax.NamedSharding | None) -> DatasetOnDevice:
        columns = self._columns
        check_columns(columns)
        if isinstance(target, jax.NamedSharding):
            if getattr(columns.starts[GLOBALS], "sharding", None) != target:
                columns = columns.on_host().to_device(target)
        elif columns.is_on_host:
            columns = columns.to_device(target)
        elif target is not None:
            columns = device_put(columns, target)
        # The device may hold narrower dtypes than the host, and the fills must fit those.
        fills = device_put(resolve_fill(columns.table, self._fill), target)
        return DatasetOnDevice(columns, fills, self._buckets[0])

    def fingerprint(self) -> dict[str, Any]:
        budgets = [json.loads(limits.budget.to_json()) for limits in self._buckets]
        return {"sizes": self._digest, "budget": budgets[0] if len(budgets) == 1 else budgets}

    def plan_one_pass(self, options: PlanOptions) -> Plan:
        return self.plan(0, options)

    def output_places(self, plan: Plan, names: PyTree) -> OutputPlaces:
        axes = with_default_axis(names, GLOBALS)
        for axis in jax.tree.leaves(axes):
            check_name(axis, self._schema.axes)
        return OutputPlaces("graph", len(self._columns), plan.ids, self._columns.host_sizes(), axes)

    def feature_samples(self) -> dict[str, list[np.ndarray]]:
        return sample_columns(self._columns)

    def whole_features(self) -> Sequence[Array] | None:
        """A small subset shares the columns of its parent, and has few of their rows."""
        table = self._columns.table
        rows = total_rows_by_axis(table)
        for column, array in zip(self._schema.columns, table.columns, strict=True):
            if len(array) > 100 * rows[column.axis] and is_narrowed(array.dtype):
                return None
        return table.columns

    @functools.cached_property
    def _cutter(self) -> Cutter | SearchingCutter:
        if self._columns is not self._columns.stored:
            return SearchingCutter(self._columns, self.fills)
        return Cutter(self._columns.on_host(), self.fills, reused=True)

    @functools.cached_property
    def _digest(self) -> str:
        schema, sizes = self._schema, self._columns.host_sizes()
        digest = hashlib.sha256(json.dumps(schema.links).encode())
        for axis in schema.axes[1:]:
            digest.update(sizes[axis].astype("<i4").tobytes())
        return f"{len(self._columns)} graphs, {digest.hexdigest()[:16]}"


def sample_columns(columns: GraphColumns) -> dict[str, list[np.ndarray]]:
    """`sample_graphs` for the values of each feature, by its label."""
    table, samples = columns.table, {}
    for i, (label, axis, _) in enumerate(table.schema.columns):
        if rows := sample_graphs(table.columns[i], columns.starts_of_column(i), table.sizes[axis]):
            samples[label] = rows
    return samples
