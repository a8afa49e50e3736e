"""What the loader and the scan need from anything that they take batches from.

A source turns a *row of a plan*, a vector of int32, into one padded batch. For a dataset the row
lists graphs. The loader and the scan never look inside a row, so it may mean something else.
"""

import functools
from collections.abc import Generator
from typing import Any, Protocol

import jax
import numpy as np

from .._core.arrays import Array
from .._core.graph import Graph
from .._padding.budget import Budget
from .._padding.fill import Fill
from .._planning.plan import Plan, PlanOptions
from .dataset_source import DatasetSource


class DeviceSource(Protocol):
    """A source inside compiled code. It is a pytree of at least one array, all in one place."""

    def batch(self, row: Array) -> Graph:
        """The batch for one traced row, equal to the one that the host makes from it."""


class BatchSource(Protocol):
    """Some data, together with the budget and the fill of its batches."""

    def plan(self, epoch: int, options: PlanOptions) -> Plan:
        """The rows of an epoch, the same on every host. Without a seed, all epochs are alike."""

    def check_plan(self, plan: Plan) -> None:
        """Raise unless a plan that the user brings suits this data."""

    def batches_per_epoch(self) -> float:
        """About how many rows a plan has. It sizes the compiled loop, so it may never vary."""

    def host_batches(self, rows: np.ndarray) -> Generator[Graph, None, None]:
        """A NumPy batch for each step of `[steps, width]` or `[steps, shards, width]` rows.

        It must be a generator, because the loader closes it when a loop ends early.
        """

    def on_device(self, target: jax.Device | jax.NamedSharding | None) -> DeviceSource:
        """The data on a device, or whole on each device of a mesh. `None` takes any device.

        Refuse 64-bit values that would not survive the move, as `transferable` does.
        """

    def fingerprint(self) -> dict[str, Any]:
        """JSON values that change if the plans would. Saved positions hold them.

        The keys may not be `"version"`, `"epoch"`, `"step"` or the name of a plan option.
        """


@functools.singledispatch
def source_for(data: Any, budget: Budget, fill: Fill, function: str) -> BatchSource:
    """The source for the `data` that was passed to `function`. Other kinds register here."""
    return DatasetSource(data, budget, fill, function)
