"""What a scan's compiled loop takes its batches from. A *feed* holds many steps.

In a streamed scan, a feed is one chunk. In a resident scan, it is the source on the device together
with rows of the plan, padded to a length that does not depend on the epoch. The number of steps to
run is an array, so epochs of all lengths share one program, and the unused steps never run.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import jax
import numpy as np

from ..._core.arrays import Array, resize
from ..._core.graphs.graph import Graph
from ..._core.graphs.stacking import over_mesh
from ..._core.transfer import device_put
from ..._planning.options import PlanOptions
from ..._planning.plan import Plan
from ..delivery.chunks import batch_at
from ..delivery.delivery import Delivery
from ..delivery.placement import whole_on
from ..sources.interface import DeviceSource


class Feed(Protocol):
    """A pytree with room for `len(feed)` steps, of which the first `count` are to be run."""

    @property
    def count(self) -> jax.Array:
        """An int32 scalar, whole on each of the devices that the loop runs on."""

    def __len__(self) -> int: ...

    def batch(self, step: jax.Array) -> Graph: ...


class CountedFeed(NamedTuple):
    """A feed with its `count` as a Python int, which the host can read without waiting."""

    feed: Feed
    steps: int


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Streamed:
    """Batches that the host has cut."""

    count: jax.Array
    chunk: Graph

    def __len__(self) -> int:
        return np.shape(self.chunk.overflow)[0]

    def batch(self, step: jax.Array) -> Graph:
        return batch_at(self.chunk, step)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Resident:
    """Rows of a plan, and the whole source, from which each device cuts its own batches."""

    count: jax.Array
    rows: jax.Array
    source: DeviceSource
    sharding: jax.NamedSharding | None = dataclasses.field(metadata={"static": True})

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, step: jax.Array) -> Graph:
        if self.sharding is None:
            return _cut(self.source, self.rows[step])
        return over_mesh(_cut, self.sharding, self.source, self.rows[step])


def _cut(source: DeviceSource, rows: Array) -> Graph:
    """The batch for one row, or a stacked one for a row of each shard."""
    return source.batch(rows) if rows.ndim == 1 else jax.vmap(source.batch)(rows)


def feeds_for(
    delivery: Delivery, plan: Plan, steps: slice, resident: bool | None, options: PlanOptions
) -> Iterator[CountedFeed]:
    """At least one feed for some steps of a plan."""
    if len(plan.budgets) > 1:
        raise ValueError(
            f"a compiled loop has one shape, and this epoch has {len(plan.budgets)} budgets; "
            "loop over the batches and call a jitted step, or use one budget"
        )
    if resident not in (None, True, False):
        raise TypeError(f"resident must be True, False or None, got {resident!r}")
    if resident is None:
        resident = delivery.should_be_resident()
    rows = np.asarray(plan.ids[steps], np.int32)
    if not resident:
        return _streamed(delivery, plan, rows)
    # The length is a little over what tight packing needs, and never depends on the epoch.
    batches = delivery.source.batches_per_epoch(options)
    return _resident(delivery, rows, math.ceil(1.05 * batches / (plan.shards or 1)) + 2)


def _streamed(delivery: Delivery, plan: Plan, rows: np.ndarray) -> Iterator[CountedFeed]:
    chunks = delivery.chunks(plan, plan.budget)
    for own in _at_a_time(rows, chunks.length):
        count = device_put(np.int32(len(own)), whole_on(delivery.target))
        yield CountedFeed(_Streamed(count, chunks.placed(own)), len(own))


def _resident(delivery: Delivery, rows: np.ndarray, length: int) -> Iterator[CountedFeed]:
    source, target = delivery.device_source(), delivery.target
    sharding = target if isinstance(target, jax.NamedSharding) else None
    anchor = jax.tree.leaves(source)[0]  # With no target, the loop runs where the data is.
    where = anchor.sharding if anchor.committed else None
    for own in _at_a_time(rows, length):
        count, padded = device_put((np.int32(len(own)), resize(own, length, -1)), where)
        yield CountedFeed(_Resident(count, padded, source, sharding), len(own))


def _at_a_time(rows: np.ndarray, length: int) -> Iterator[np.ndarray]:
    return (rows[first : first + length] for first in range(0, max(len(rows), 1), length))
