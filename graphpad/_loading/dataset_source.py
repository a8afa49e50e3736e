"""A dataset as a source of batches. A row of its plans lists the graphs of one batch."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Generator
from typing import Any

import jax
import numpy as np

from .._core.arrays import Array
from .._core.columns import GraphColumns
from .._core.graph import Graph
from .._core.schema import GLOBALS
from .._data.dataset import Dataset, dataset_columns
from .._padding.assemble import assemble_on_device
from .._padding.budget import Budget
from .._padding.fill import Fill, resolve_fill
from .._padding.limits import Limits, limits_of
from .._planning.capacity import BinCapacity
from .._planning.plan import Plan, PlanOptions, check_plan, plan_epoch
from .take import take_steps


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class DatasetOnDevice:
    """A `DeviceSource`."""

    columns: GraphColumns
    fills: list[Array | None]
    limits: Limits = dataclasses.field(metadata={"static": True})

    def batch(self, row: Array) -> Graph:
        table, starts = self.columns.table, self.columns.starts
        return assemble_on_device(self.limits, table, starts, row, ok=True, fills=self.fills)


class DatasetSource:
    """A `BatchSource`."""

    def __init__(self, data: Dataset, budget: Budget, fill: Fill, function: str) -> None:
        self._columns = dataset_columns(data, function)
        self._limits = limits_of(self._columns.table.schema, budget)
        self._fill, self._host_fills = fill, resolve_fill(self._columns.table, fill)

    def plan(self, epoch: int, options: PlanOptions) -> Plan:
        return plan_epoch(self._columns, self._limits, epoch, options)

    def check_plan(self, plan: Plan) -> None:
        check_plan(plan, self._columns)

    def batches_per_epoch(self) -> float:
        capacity = BinCapacity.of(self._limits)
        needed = capacity.needed(capacity.weights(self._columns.host_sizes()))
        return min(needed.max(), len(self._columns))

    def host_batches(self, rows: np.ndarray) -> Generator[Graph, None, None]:
        return take_steps(self._host_columns, rows, self._limits, self._host_fills)

    def on_device(self, target: jax.Device | jax.NamedSharding | None) -> DatasetOnDevice:
        columns = self._columns
        if isinstance(target, jax.NamedSharding):
            if getattr(columns.starts[GLOBALS], "sharding", None) != target:
                columns = columns.on_host().to_device(target)
        elif target is not None or columns.is_on_host:
            columns = columns.to_device(target)
        # The device may hold narrower dtypes than the host, and the fills must fit those.
        return DatasetOnDevice(columns, resolve_fill(columns.table, self._fill), self._limits)

    def fingerprint(self) -> dict[str, Any]:
        return {"sizes": self._digest, "budget": json.loads(self._limits.budget.to_json())}

    @functools.cached_property
    def _host_columns(self) -> GraphColumns:
        return self._columns.on_host()

    @functools.cached_property
    def _digest(self) -> str:
        schema, sizes = self._limits.schema, self._columns.host_sizes()
        digest = hashlib.sha256(json.dumps(schema.links).encode())
        for axis in schema.axes[1:]:
            digest.update(sizes[axis].astype("<i4").tobytes())
        return f"{len(self._columns)} graphs, {digest.hexdigest()[:16]}"
