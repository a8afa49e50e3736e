"""An epoch as a small integer array."""

import contextlib
import copy
import dataclasses
import functools
import math
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._core.arrays import ArrayLike, as_count
from .._core.errors import BudgetError
from .._core.frozen import Public
from .._core.tables.columns import GraphColumns
from .._data.dataset import Dataset, dataset_columns
from .._padding.buckets import as_budgets
from .._padding.budget import Budget
from .._padding.limits import Limits, limits_of
from .capacity import BinCapacity
from .history import History
from .options import PlanOptions, draw_graphs
from .order import Ordering, Packing, as_steps, pack_order, pack_some
from .oversize import oversize_error


@dataclasses.dataclass(frozen=True, eq=False)
class Plan(metaclass=Public):
    """A `Plan` says which graphs go into each step of an epoch. `gp.plan` makes one.

    `len(plan)` is the number of steps.

    Attributes:
        ids: The graph numbers of each step, followed by -1 in the unused places. It is an int32
            array of shape `[steps, budget.graphs]` or `[steps, shards, budget.graphs]`. For a
            sampler, each row has the positions of its seeds in the sampler's `ids`, and ends with
            two negative numbers that decide its random draws.
        budget: The shapes of each batch, or of each shard. If there are several budgets, this is
            their union.
        occupancy: For each set, the share of the epoch's rows that are real. A sampler's plan has
            this only for `"seeds"`.
        skipped: The graphs that `skip_oversize` left out, because they do not fit alone.
        dropped: The graphs that `drop_remainder` left out with an incomplete last step.
        budgets: All the budgets, in the order in which they were given.
        bucket: For each step, the position of its budget in `budgets`.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 9, 3]))
    >>> plan = gp.plan(data, gp.Budget(3, nodes=5, edges=0), skip_oversize=True)
    >>> len(plan), plan.skipped.tolist(), plan.occupancy["nodes"]
    (2, [2], 0.8)
    """

    ids: np.ndarray
    budget: Budget
    occupancy: Mapping[str, float]
    skipped: np.ndarray
    dropped: np.ndarray
    _: dataclasses.KW_ONLY
    budgets: tuple[Budget, ...] = ()
    bucket: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.int32))

    def __post_init__(self) -> None:
        if len(self.budgets) <= 1:  # These two then follow from `budget` and `ids`.
            vars(self).update(budgets=(self.budget,), bucket=np.zeros(len(self.ids), np.int32))
        elif len(self.bucket) != len(self.ids):
            raise ValueError(
                f"the plan has {len(self.ids)} steps, and buckets for {len(self.bucket)}"
            )

    def __getattribute__(self, name: str) -> Any:
        """Whoever reads `ids` may make the batches, so `collect` must then accept the plan."""
        value = object.__getattribute__(self, name)
        if name == "ids" and self in _histories:
            _histories.pop(self).add("read", value, self.budgets, None)
        return value

    @property
    def shards(self) -> int | None:
        """Return the length of each batch's leading axis of shards, or `None` if it has none."""
        ids = vars(self)["ids"]
        return ids.shape[1] if ids.ndim == 3 else None

    def __len__(self) -> int:
        return len(self.bucket)

    def __repr__(self) -> str:
        occupancy = ", ".join(f"{name!r}: {share:.3f}" for name, share in self.occupancy.items())
        extras = {"shards": self.shards, "skipped": len(self.skipped), "dropped": len(self.dropped)}
        shown = "".join(f", {name}={value}" for name, value in extras.items() if value)
        budget = self.budget if len(self.budgets) == 1 else f"budgets={len(self.budgets)}"
        return f"Plan(steps={len(self)}, {budget}, occupancy={{{occupancy}}}{shown})"


# The plans that users were given, and whose `ids` they have not read.
_histories = weakref.WeakKeyDictionary[Plan, History]()


def watched(plan: Plan, history: History) -> Plan:
    """A copy for the user, which `checked_against_outputs` compares with the `history`."""
    plan = copy.copy(plan)
    _histories[plan] = history
    return plan


@contextlib.contextmanager
def checked_against_outputs(plan: Plan) -> Iterator[Plan]:
    """A copy to read outputs with. Afterwards this raises if they must be from another plan."""
    history, own = _histories.get(plan), copy.copy(plan)
    before = 0 if history is None else len(history)
    yield own
    if history is not None:
        history.check_outputs(own.ids, own.budgets, before)


def plan(
    data: Dataset,
    budget: Budget | Sequence[Budget],
    *,
    seed: int | None = None,
    epoch: int = 0,
    shards: int | None = None,
    packing: Packing | None = None,
    skip_oversize: bool = False,
    drop_remainder: bool = False,
    weights: ArrayLike | None = None,
    epoch_size: int | None = None,
) -> Plan:
    """Plan an epoch: assign the graphs of a dataset to batches that fit a budget.

    By default, every graph is in exactly one batch. The plan depends only on the sizes of the
    graphs and on the arguments.

    Args:
        data: The dataset.
        budget: The shapes of a batch, or of a shard. If you give several, each graph goes to the
            first that it fits, and the steps of all budgets are mixed. All shards of a step have
            the same budget.
        seed: The seed that shuffles the graphs. `None` keeps them in dataset order.
        epoch: The number of the epoch. Each epoch has its own shuffle.
        shards: The number of batches in a step, one for each device. The graphs of the last step
            are spread over its shards, and a shard that still gets none is all padding.
        packing: How batches are filled. `"tight"`, the default with a seed, fills them on all axes.
            `"arrival"`, the default without a seed, fills each until the next graph does not fit.
            Without a seed, `"tight"` gives the same mixed order in every epoch, which suits
            evaluation. `"thorough"` takes no more steps than either `"tight"` or
            first-fit-decreasing. It is for hard cases, such as a few graphs in a batch, or many
            sets that are mostly empty.
        skip_oversize: If true, graphs that do not fit alone are listed in `plan.skipped`. Otherwise
            they raise a `BudgetError`.
        drop_remainder: If true, a last step that has fewer batches than shards is left out. Each
            budget has a last step of its own. `plan.dropped` lists the graphs.
        weights: A number, 0 or more, for each graph. The epoch then draws its graphs with
            replacement, in proportion to these numbers. This needs a seed.
        epoch_size: How many graphs the epoch has. By default it is `len(data)`. Without weights, no
            graph repeats: each epoch takes a new sample if there is a seed, and the first graphs if
            there is none.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 3, 2]))
    >>> gp.plan(data, gp.Budget(3, nodes=5, edges=0)).ids.tolist()
    [[0, 1, -1], [2, 3, -1]]
    """
    columns = dataset_columns(data, "plan")
    buckets = [limits_of(columns.table.schema, each) for each in as_budgets(budget)]
    options = PlanOptions.checked(
        seed=seed,
        shards=shards,
        packing=packing,
        skip_oversize=skip_oversize,
        drop_remainder=drop_remainder,
        weights=weights,
        epoch_size=epoch_size,
    )
    return watched(plan_epoch(columns, buckets, as_count(epoch, "epoch"), options), History(data))


def plan_epoch(
    columns: GraphColumns, buckets: Sequence[Limits], epoch: int, options: PlanOptions
) -> Plan:
    sizes, budgets = columns.host_sizes(), tuple(limits.budget for limits in buckets)
    capacities = [BinCapacity.of(limits) for limits in buckets]
    union = functools.reduce(Budget.union, budgets)
    weights = capacities[0].weights(sizes)  # `union` has checked that the minimums are the same.
    home = np.full(len(columns), -1, np.int32)
    for bucket, capacity in reversed(list(enumerate(capacities))):
        home[capacity.admits(sizes, weights)] = bucket
    skipped = (home < 0).nonzero()[0].astype(np.int32)
    if skipped.size and not options.skip_oversize:
        raise _oversize_error(sizes, skipped, buckets)

    ordering = Ordering.of(options.seed, epoch, options.packing)
    graphs = draw_graphs(home >= 0, options, ordering.rng)
    if len(buckets) == 1 and not options.draws_graphs:
        packed = [pack_order(graphs, weights, capacities[0], ordering)]
    else:
        homes = home[graphs]
        packed = [
            pack_some(graphs[homes == bucket], weights, capacity, ordering)
            for bucket, capacity in enumerate(capacities)
        ]
    steps, left_out = zip(*(steps_and_dropped(ids, options) for ids in packed), strict=True)
    ids, bucket_of_step = _mix_buckets(steps, ordering)
    dropped = np.sort(np.concatenate(left_out))

    if options.draws_graphs:
        rows = {name: _total(sizes[name][graphs]) for name in union.sets}
    else:  # This gives the same without a gather, which takes long for millions of graphs.
        rows = {name: _total(sizes[name]) - _total(sizes[name][skipped]) for name in union.sets}
    rows = {name: total - _total(sizes[name][dropped]) for name, total in rows.items()}
    for array in (ids, skipped, dropped, bucket_of_step):
        array.flags.writeable = False
    occupancy = _occupancy(rows, budgets, steps)
    return Plan(ids, union, occupancy, skipped, dropped, budgets=budgets, bucket=bucket_of_step)


def _oversize_error(
    sizes: Mapping[str, np.ndarray], graphs: np.ndarray, buckets: Sequence[Limits]
) -> BudgetError:
    subject = f"graph {graphs[0]} does not fit alone"
    if len(graphs) > 1:
        subject += f" (nor do {len(graphs) - 1} more)"
    if len(buckets) > 1:
        subject += f" in any of the {len(buckets)} budgets. For the last"
    remedy = "Use a larger budget, or pass skip_oversize=True."
    return oversize_error(sizes, graphs[:, None], buckets[-1], subject=subject, remedy=remedy)


def steps_and_dropped(batches: np.ndarray, options: PlanOptions) -> tuple[np.ndarray, np.ndarray]:
    """The steps that these batches make, and the graphs that `drop_remainder` leaves out."""
    dropped = np.zeros(0, np.int32)
    if options.shards is None:
        return batches, dropped
    if options.drop_remainder:
        batches, rest = np.split(batches, [len(batches) - len(batches) % options.shards])
        dropped = rest[rest >= 0]
    return as_steps(batches, options.shards), dropped


def _mix_buckets(steps: Sequence[np.ndarray], ordering: Ordering) -> tuple[np.ndarray, np.ndarray]:
    """All buckets' steps in one order, and the bucket of each."""
    bucket = np.arange(len(steps), dtype=np.int32).repeat([len(ids) for ids in steps])
    if len(steps) == 1:
        return steps[0], bucket
    width = max(ids.shape[-1] for ids in steps)
    joined = np.full((len(bucket), *steps[0].shape[1:-1], width), -1, np.int32)
    for number, ids in enumerate(steps):
        joined[bucket == number, ..., : ids.shape[-1]] = ids
    if ordering.tight or ordering.seeded:
        order = ordering.rng.permutation(len(joined))
    else:  # A step comes when its last graph has arrived.
        order = joined.max(axis=tuple(range(1, joined.ndim)), initial=-1).argsort(stable=True)
    return joined[order], bucket[order]


def _total(sizes: np.ndarray) -> int:
    return int(sizes.sum(dtype=np.int64))


def _occupancy(
    rows: Mapping[str, int], budgets: Sequence[Budget], steps: Sequence[np.ndarray]
) -> dict[str, float]:
    batches = [math.prod(ids.shape[:-1]) for ids in steps]
    occupancy = {}
    for name, real in rows.items():
        room = sum(budget[name] * count for budget, count in zip(budgets, batches, strict=True))
        occupancy[name] = real / room if room else 1.0
    return occupancy
