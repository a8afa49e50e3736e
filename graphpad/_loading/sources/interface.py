"""What the loader and the scan need from anything that they take batches from.

A source turns a *row of a plan*, a vector of int32, into one padded batch. For a dataset the row
lists graphs, and for a sampler it lists seeds. The loader and the scan never look inside a row.
A row that is all -1 stands for a batch that is all padding.
"""

import functools
from collections.abc import Generator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import jax
import numpy as np

from ..._core.arrays import Array, PyTree
from ..._core.graphs.graph import Graph
from ..._padding.budget import Budget
from ..._padding.fill import Fill
from ..._planning.options import PlanOptions
from ..._planning.plan import Plan
from .dataset import DatasetSource
from .places import OutputPlaces


class DeviceSource(Protocol):
    """A source inside compiled code. It is a pytree of at least one array, all in one place."""

    def batch(self, row: Array) -> Graph:
        """The batch for one traced row, equal to the one that the host makes from it."""


class BatchSource(Protocol):
    """Some data, together with the budgets and the fill of its batches."""

    def plan(self, epoch: int, options: PlanOptions) -> Plan:
        """The rows of an epoch, the same on every host. Without a seed, all epochs are alike."""

    def check_plan(self, plan: Plan) -> None:
        """Raise unless a plan that the user brings suits this data."""

    def batches_per_epoch(self, options: PlanOptions) -> float:
        """About how many rows a plan has. It sizes the compiled loop, so it may never vary."""

    def host_batches(self, rows: np.ndarray, budget: Budget) -> Generator[Graph, None, None]:
        """A NumPy batch for each step of `[steps, width]` or `[steps, shards, width]` rows.

        `budget` is the one that the plan gives these steps. This must be a generator, because
        the loader closes it when a loop ends early.
        """

    def stacked_batches(self, rows: np.ndarray, budget: Budget, *, narrow: bool) -> Graph:
        """`gp.stack` of those batches, for one step or more. Devices are fed with these.

        If `narrow` is set, integers may come in narrower dtypes. The device then widens them.
        """

    def bytes_to_move(self) -> float:
        """What `on_device` would copy: 0 if the data is on a device, `inf` if it cannot be."""

    def on_device(self, target: jax.Device | jax.NamedSharding | None) -> DeviceSource:
        """The data on a device, or whole on each device of a mesh. `None` takes any device.

        Refuse 64-bit values that would not survive the move, as `transferable` does.
        """

    def fingerprint(self) -> dict[str, Any]:
        """JSON values that change if the plans would. Saved positions hold them.

        The keys may not be `"version"`, `"epoch"`, `"step"` or the name of a plan option.
        """


@runtime_checkable
class WholeSource(Protocol):
    """What a `BatchSource` may also tell about its data as a whole.

    `collect` and `Loader.predict` refuse a source that does not. Its 64-bit features are then
    checked one batch at a time, which shows if they would wrap, but not if they would merge.
    What those checks find is remembered by a weak reference to the data, which must allow one.
    """

    @property
    def fills(self) -> Sequence[Array | None]:
        """The values of its batches' padding, from `resolve_fill`."""

    def plan_one_pass(self, options: PlanOptions) -> Plan:
        """The plan for `predict`, which has each item once. The options are `for_one_pass`."""

    def output_places(self, plan: Plan, names: PyTree) -> OutputPlaces:
        """Where a plan's outputs go. Raise unless they can lie along the sets that `names` has."""

    def feature_samples(self) -> Mapping[str, Sequence[np.ndarray]]:
        """`sample_graphs` for each feature, by its label."""

    def whole_features(self) -> Sequence[Array] | None:
        """The arrays that batches are copied from, or `None` if the batches are less to read."""


@functools.singledispatch
def source_for(data: Any, budgets: Sequence[Budget], fill: Fill, function: str) -> BatchSource:
    """The source for the `data` that was passed to `function`.

    Each kind of data registers its own. Whatever has none is taken for a dataset.
    """
    return DatasetSource(data, budgets, fill, function)
