"""An epoch as a small integer array."""

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._core.arrays import as_count
from .._core.columns import GraphColumns, check_batch_ids
from .._data.dataset import Dataset, dataset_columns
from .._padding.budget import Budget
from .._padding.conditions import enforce, holds
from .._padding.counts import count_chosen_graphs
from .._padding.limits import Limits, limits_of
from .capacity import BinCapacity
from .order import Ordering, Packing, as_steps, pack_order, resolve_packing
from .oversize import find_oversize, oversize_error


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """Which graphs go into each step of an epoch. `len(plan)` is the number of steps.

    Attributes:
        ids: int32 `[steps, budget.graphs]` or `[steps, shards, budget.graphs]`; -1 fills the tails.
        budget: The shapes of each batch, or of each shard.
        occupancy: For each set, real rows over capacity across the epoch.
        skipped: The graphs left out because they do not fit alone (see `skip_oversize`).
        dropped: The graphs left out with an incomplete last step (see `drop_remainder`).
    """

    ids: np.ndarray
    budget: Budget
    occupancy: Mapping[str, float]
    skipped: np.ndarray
    dropped: np.ndarray

    @property
    def shards(self) -> int | None:
        """The length of the batches' leading axis, if they have one."""
        return self.ids.shape[1] if self.ids.ndim == 3 else None

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        occupancy = ", ".join(f"{name!r}: {share:.3f}" for name, share in self.occupancy.items())
        extras = {"shards": self.shards, "skipped": len(self.skipped), "dropped": len(self.dropped)}
        shown = "".join(f", {name}={value}" for name, value in extras.items() if value)
        return f"Plan(steps={len(self)}, {self.budget}, occupancy={{{occupancy}}}{shown})"


class PlanOptions(NamedTuple):
    """The arguments of `plan` that hold for every epoch. Positions store them by these names."""

    seed: int | None
    shards: int | None
    packing: Packing
    skip_oversize: bool
    drop_remainder: bool

    @classmethod
    def checked(
        cls,
        *,
        seed: int | None,
        shards: int | None,
        packing: Packing | None,
        skip_oversize: bool,
        drop_remainder: bool,
    ) -> "PlanOptions":
        if shards is None and drop_remainder:
            raise ValueError(
                "drop_remainder drops an incomplete group of shards, so it needs shards"
            )
        return cls(
            seed=None if seed is None else as_count(seed, "seed"),
            shards=None if shards is None else as_count(shards, "shards", 1),
            packing=resolve_packing(seed, packing),
            skip_oversize=bool(skip_oversize),
            drop_remainder=bool(drop_remainder),
        )


def plan(
    data: Dataset,
    budget: Budget,
    *,
    seed: int | None = None,
    epoch: int = 0,
    shards: int | None = None,
    packing: Packing | None = None,
    skip_oversize: bool = False,
    drop_remainder: bool = False,
) -> Plan:
    """Put every graph into exactly one batch. The result depends on sizes and arguments alone.

    Args:
        data: The dataset.
        budget: The shapes of a batch, or of a shard.
        seed: Shuffles the graphs. `None` keeps dataset order.
        epoch: Each epoch has its own shuffle.
        shards: Batches in a step, for as many devices. The last step's graphs are spread over
            its shards; a shard that still gets none is all padding.
        packing: `"tight"` (the default with a seed) fills batches on all axes; `"arrival"` (the
            default without) fills each until the next graph does not fit. Tight packing without
            a seed gives the same mixed order in every epoch, which suits evaluation.
        skip_oversize: List graphs that do not fit alone in `plan.skipped`, and do not raise.
        drop_remainder: Leave out a last step that has fewer batches than shards.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 3, 2]))
    >>> gp.plan(data, gp.Budget(3, nodes=5, edges=0)).ids.tolist()
    [[0, 1, -1], [2, 3, -1]]
    """
    columns = dataset_columns(data, "plan")
    limits = limits_of(columns.table.schema, budget)
    options = PlanOptions.checked(
        seed=seed,
        shards=shards,
        packing=packing,
        skip_oversize=skip_oversize,
        drop_remainder=drop_remainder,
    )
    return plan_epoch(columns, limits, as_count(epoch, "epoch"), options)


def plan_epoch(columns: GraphColumns, limits: Limits, epoch: int, options: PlanOptions) -> Plan:
    sizes, capacity = columns.host_sizes(), BinCapacity.of(limits)
    weights = capacity.weights(sizes)
    skipped = find_oversize(sizes, weights, capacity)
    if skipped.size and not options.skip_oversize:
        others = f" (nor do {len(skipped) - 1} more)" if len(skipped) > 1 else ""
        subject = f"graph {skipped[0]} does not fit alone{others}"
        remedy = "Use a larger budget, or pass skip_oversize=True."
        raise oversize_error(sizes, int(skipped[0]), limits, subject=subject, remedy=remedy)

    order = np.delete(np.arange(len(columns), dtype=np.int32), skipped)
    ids = pack_order(order, weights, capacity, Ordering.of(options.seed, epoch, options.packing))
    dropped = skipped[:0]
    if options.shards is not None:
        if options.drop_remainder:
            ids, rest = np.split(ids, [len(ids) - len(ids) % options.shards])
            dropped = np.sort(rest[rest >= 0])
        ids = as_steps(ids, options.shards)

    absent = np.concatenate([skipped, dropped])
    occupancy = _occupancy(sizes, absent, limits.budget, math.prod(ids.shape[:-1]))
    for array in (ids, skipped, dropped):
        array.flags.writeable = False
    return Plan(ids, limits.budget, occupancy, skipped, dropped)


def _occupancy(
    sizes: Mapping[str, np.ndarray], absent: np.ndarray, budget: Budget, batches: int
) -> dict[str, float]:
    occupancy = {}
    for name, capacity in budget.sets.items():
        real = sizes[name].sum(dtype=np.int64) - sizes[name][absent].sum(dtype=np.int64)
        occupancy[name] = float(real / (capacity * batches)) if capacity * batches else 1.0
    return occupancy


def check_plan(plan: Plan, columns: GraphColumns) -> None:
    """Raise unless every step of `plan` takes graphs of `columns` that fit."""
    sizes, limits = columns.host_sizes(), limits_of(columns.table.schema, plan.budget)
    if plan.ids.ndim not in (2, 3) or plan.ids.shape[-1] != plan.budget.graphs:
        raise ValueError(
            f"plan.ids has shape {plan.ids.shape}, and needs [steps, {plan.budget.graphs}] "
            f"or [steps, shards, {plan.budget.graphs}]"
        )
    check_batch_ids(plan.ids, len(columns))
    batches = plan.ids.reshape(math.prod(plan.ids.shape[:-1]), plan.ids.shape[-1])
    ok = holds(count_chosen_graphs(sizes, batches, limits), limits)
    bad = np.flatnonzero(~np.broadcast_to(ok, len(batches)))
    if bad.size:
        subject = f"step {bad[0] // (plan.shards or 1)} of the plan does not fit this dataset: "
        enforce(count_chosen_graphs(sizes, batches[bad[0]], limits), limits, subject)
