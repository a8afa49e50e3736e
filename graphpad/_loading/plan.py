"""An epoch as a small integer array."""

import dataclasses
from collections.abc import Mapping
from typing import Literal, get_args

import numpy as np

from .._shaping.budget import Budget
from .._shaping.conditions import BudgetError, check_names, enforce, holds
from .._shaping.tally import tally_ids
from .._structures.arrays import as_count
from .._structures.table import Table
from .dataset import Dataset, check_dataset
from .packer import pack_tightly, stack_rows
from .room import Room
from .take import check_ids

Packing = Literal["tight", "arrival"]

# Graphs are packed in windows of the shuffled order, which keeps the work linear and in the cache.
# A window loses half a batch to rounding, so it also spans at least this many batches.
_WINDOW_GRAPHS, _WINDOW_BATCHES = 1 << 16, 500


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
    check_dataset(data, "plan")
    table = data._planning_table()
    check_names(table.form, budget)
    epoch, tight = as_count(epoch, "epoch"), is_tight(seed, packing)
    if shards is None and drop_remainder:
        raise ValueError("drop_remainder drops an incomplete group of shards, so it needs shards")
    room = Room.of(table.form, budget)
    weights = room.weights(table.sizes)
    skipped = oversize(table, weights, room)
    if skipped.size and not skip_oversize:
        remedy = "Use a larger budget, or pass skip_oversize=True."
        raise oversize_error(
            table, int(skipped[0]), budget, f"graph {skipped[0]}", len(skipped), remedy
        )

    order = np.delete(np.arange(len(data), dtype=np.int32), skipped)
    rng = random_state(seed, epoch)
    if tight or seed is not None:
        rng.shuffle(order)
    ids = batches_of(order, weights, room, rng if tight else None)
    dropped = skipped[:0]
    if shards is not None:
        shards = as_count(shards, "shards", 1)
        if drop_remainder:
            ids, rest = np.split(ids, [len(ids) - len(ids) % shards])
            dropped = np.sort(rest[rest >= 0])
        ids = as_steps(ids, shards)

    absent, batches = np.concatenate([skipped, dropped]), int(np.prod(ids.shape[:-1]))
    occupancy = {}
    for name, capacity in budget.sets.items():
        real = table.sizes[name].sum(dtype=np.int64) - table.sizes[name][absent].sum(dtype=np.int64)
        occupancy[name] = float(real / (capacity * batches)) if capacity * batches else 1.0
    for array in (ids, skipped, dropped):
        array.flags.writeable = False
    return Plan(ids, budget, occupancy, skipped, dropped)


def is_tight(seed: int | None, packing: Packing | None) -> bool:
    if packing not in (None, *get_args(Packing)):
        raise ValueError(f"packing must be one of {get_args(Packing)}, got {packing!r}")
    return seed is not None if packing is None else packing == "tight"


def random_state(seed: int | None, epoch: int) -> np.random.RandomState:
    entropy, key = (0, 0) if seed is None else (as_count(seed, "seed"), epoch)
    return np.random.RandomState(np.random.PCG64(np.random.SeedSequence(entropy, spawn_key=[key])))


def oversize(table: Table, weights: np.ndarray, room: Room) -> np.ndarray:
    """The graphs that do not fit alone. Raises if the budget can hold no batch at all."""
    enforce(table.form, tally_ids(table, np.zeros(0, np.int32), room.budget._least), room.budget)
    doubtful = (~room.is_safe(weights)).nonzero()[0].astype(np.int32)
    return doubtful[~room.fits(weights[:, doubtful])] if doubtful.size else doubtful


def oversize_error(
    table: Table, graph: int, budget: Budget, name: str, count: int, remedy: str
) -> BudgetError:
    others = f" (nor do {count - 1} more)" if count > 1 else ""
    tally = tally_ids(table, np.array([graph]), budget._least)
    try:
        enforce(table.form, tally, budget, f"{name} does not fit alone{others}: ")
    except BudgetError as error:
        return BudgetError(f"{error}\n{remedy}")
    raise AssertionError("the planner and enforce share their conditions")


def batches_of(
    order: np.ndarray, weights: np.ndarray, room: Room, rng: np.random.RandomState | None
) -> np.ndarray:
    """The graphs `order` as `[batches, budget.graphs]`: packed tightly if there is an `rng`."""
    slots = room.budget.graphs
    if rng is None or not order.size:
        return stack_rows([np.append(order, np.int32(-1))[room.cut(weights[:, order])]], slots)
    needed = room.needed(weights).max()
    windows = max(1, min(round(len(order) / _WINDOW_GRAPHS), int(needed) // _WINDOW_BATCHES))
    parts, by_graph = [], np.ascontiguousarray(weights.T)  # one cache miss for each graph
    for window in np.array_split(order, windows):
        own = np.ascontiguousarray(by_graph.take(window, axis=0).T)
        safe = room.is_safe(own)
        if not safe.all():  # These fit only exactly, so each is a batch of its own.
            parts.append(window[~safe, None])
            window, own = window[safe], own[:, safe]
        if window.size:
            parts.append(np.append(window, np.int32(-1))[pack_tightly(own, room, rng)])
    return stack_rows(parts, slots, rng.permutation(sum(map(len, parts))))


def as_steps(ids: np.ndarray, shards: int) -> np.ndarray:
    """Group batches into steps, halving the last step's batches until each shard has one."""
    whole = len(ids) - len(ids) % shards
    if whole < len(ids):
        last = [row[row >= 0] for row in ids[whole:]]
        while len(last) < shards and max(map(len, last)) > 1:
            at = int(np.argmax([len(row) for row in last]))
            last[at : at + 1] = np.array_split(last[at], 2)
        last += [ids[0, :0]] * (shards - len(last))
        ids = stack_rows([ids[:whole], *(row[None] for row in last)], ids.shape[1])
    return ids.reshape(len(ids) // shards, shards, ids.shape[1])


def check_plan(plan: Plan, data: Dataset) -> None:
    """Raise unless every step of `plan` takes graphs of `data` that fit."""
    table = data._planning_table()
    check_names(table.form, plan.budget)
    if plan.ids.ndim not in (2, 3) or plan.ids.shape[-1] != plan.budget.graphs:
        raise ValueError(
            f"plan.ids has shape {plan.ids.shape}, and needs [steps, {plan.budget.graphs}] "
            f"or [steps, shards, {plan.budget.graphs}]"
        )
    check_ids(plan.ids, len(data))
    batches = plan.ids.reshape(int(np.prod(plan.ids.shape[:-1])), plan.ids.shape[-1])
    ok = holds(table.form, tally_ids(table, batches, plan.budget._least), plan.budget)
    bad = np.flatnonzero(~np.broadcast_to(ok, len(batches)))
    if bad.size:
        subject = f"step {bad[0] // (plan.shards or 1)} of the plan does not fit this dataset: "
        tally = tally_ids(table, batches[bad[0]], plan.budget._least)
        enforce(table.form, tally, plan.budget, subject)
