"""A sampler as a source of batches. A row of its plans lists some seeds, and ends with a key."""

import json
from collections.abc import Generator, Sequence
from typing import Any

import jax
import numpy as np

from ..._core.arrays import Array, PyTree
from ..._core.graphs.graph import Graph
from ..._core.graphs.schema import GLOBALS, SEEDS
from ..._core.tables.columns import misplaced_ids
from ..._core.transfer import check_transfer, device_put, sample_graphs
from ..._data.store.checks import check_files
from ..._padding.budget import Budget
from ..._padding.fill import Fill, resolve_fill
from ..._padding.limits import limits_of
from ..._planning.options import PlanOptions, draw_graphs
from ..._planning.order import Ordering
from ..._planning.plan import Plan, steps_and_dropped
from ..._sampling.samplers import Sampler, sampling_of
from ..._sampling.sizing.budgets import check_holds_seeds
from ..._sampling.sizing.hops import within_budget
from ..._sampling.sizing.one_pass import (
    filled_up,
    halved_to_fit,
    hides_links_together,
    spread_links,
)
from ..._sampling.timing.ages import as_words
from ..._sampling.walking.batches import KEY_WIDTH, HostBatches, SamplerOnDevice, draw_keys
from ..._sampling.walking.seeds import rows_of_given_seeds
from .cutter import keep_freed_memory
from .places import OutputPlaces, with_default_axis

_PICK_SEEDS = 'gp.gather(batch, "seeds", values, at=...) picks the rows of their nodes'


class SamplerSource:
    """A `BatchSource` and a `WholeSource`."""

    def __init__(self, data: Sampler, budgets: Sequence[Budget], fill: Fill, function: str) -> None:
        if len(budgets) > 1:
            raise ValueError(
                f"the size of a sample is not known before it is drawn, so {function} takes one "
                f"budget for a sampler, and got {len(budgets)}; use sampler.budget(quantile=0.99)"
            )
        sampling = sampling_of(data)
        self._limits, self._fill = limits_of(sampling.recipe.schema, budgets[0]), fill
        check_holds_seeds(sampling.recipe, sampling.indexes, self._limits)
        recipe = within_budget(sampling.recipe, sampling.indexes, self._limits)
        self._sampling = sampling._replace(recipe=recipe)
        self.fills = resolve_fill(sampling.blank, fill)
        self._host = HostBatches(self._sampling, self._limits, self.fills)
        self._count, self._batch_size = len(data), recipe.batch_size
        self._one_pass_plans: dict[PlanOptions, Plan] = {}
        keep_freed_memory()

    def plan(self, epoch: int, options: PlanOptions) -> Plan:
        """Saved positions resume into these plans, so they may never change."""
        ordering = Ordering.of(options.seed, epoch, options.packing)
        places, dropped = steps_and_dropped(self._batches(options, ordering), options)
        return self._as_plan(_with_keys(places, ordering), np.sort(dropped))

    def plan_one_pass(self, options: PlanOptions) -> Plan:
        """A plan with each seed once, in which no sample is thinned. It is the same on every host.

        The options are `for_one_pass`. Under a budget that may be too small, this draws every
        sample, so the plan is kept for the next call.
        """
        if options not in self._one_pass_plans:
            self._one_pass_plans[options] = self._plan_one_pass(options)
        return self._one_pass_plans[options]

    def _plan_one_pass(self, options: PlanOptions) -> Plan:
        recipe, indexes = self._sampling.recipe, self._sampling.indexes
        ordering = Ordering.of(None, 0, options.packing)
        if hides_links_together(recipe):
            batches = spread_links(recipe, indexes)
        else:
            batches = self._batches(options, ordering)
        places, dropped = steps_and_dropped(batches, options)
        rows = _with_keys(places, ordering).reshape(-1, self._batch_size + KEY_WIDTH)
        rows = halved_to_fit(recipe, indexes, self._limits, rows[rows[:, 0] >= 0], ordering.rng)
        rows = filled_up(rows, options.shards or 1)
        return self._as_plan(rows.reshape(-1, *places.shape[1:-1], rows.shape[-1]), dropped)

    def _batches(self, options: PlanOptions, ordering: Ordering) -> np.ndarray:
        order = draw_graphs(np.ones(self._count, bool), options, ordering.rng, noun="seed")
        if ordering.seeded or ordering.tight:
            ordering.rng.shuffle(order)
        return filled_up(order, self._batch_size).reshape(-1, self._batch_size)

    def _as_plan(self, ids: np.ndarray, dropped: np.ndarray) -> Plan:
        places, skipped = ids[..., :-KEY_WIDTH], np.zeros(0, np.int32)
        for array in (ids, skipped, dropped):
            array.flags.writeable = False
        room = places.size // self._batch_size * self._limits.capacity[SEEDS]
        real = int(self._rows_of_seeds()[places[places >= 0]].sum(dtype=np.int64))
        occupancy = {SEEDS: real / room if room else 1.0}
        return Plan(ids, self._limits.budget, occupancy, skipped, dropped)

    def _rows_of_seeds(self) -> np.ndarray:
        """The rows of `"seeds"` that each given seed takes, its negatives included."""
        return rows_of_given_seeds(self._sampling.recipe, self._sampling.indexes)

    def check_plan(self, plan: Plan) -> None:
        width = self._batch_size + KEY_WIDTH
        is_shaped = plan.ids.ndim in (2, 3) and plan.ids.shape[-1] == width
        if not is_shaped or misplaced_ids(plan.ids[..., :-KEY_WIDTH], self._count).any():
            raise ValueError(
                f"this plan is not for a sampler of {self._count} seeds in batches of "
                f"{self._batch_size}; take it from that sampler's loader, with loader.plan(epoch)"
            )

    def batches_per_epoch(self, options: PlanOptions) -> float:
        return (options.epoch_size or self._count) / self._batch_size

    def host_batches(self, rows: np.ndarray, budget: Budget) -> Generator[Graph, None, None]:
        return self._host.by_step(rows)

    def stacked_batches(self, rows: np.ndarray, budget: Budget, *, narrow: bool) -> Graph:
        return next(self._host.by_step(rows[None]))

    def bytes_to_move(self) -> float:
        arrays = jax.tree.leaves((self._sampling.indexes, self._sampling.blank.columns))
        return sum(array.nbytes for array in arrays)

    def on_device(self, target: jax.Device | jax.NamedSharding | None) -> SamplerOnDevice:
        recipe, indexes, blank = self._sampling.recipe, self._sampling.indexes, self._sampling.blank
        check_files(blank.columns)
        for column, array in zip(recipe.schema.columns, blank.columns, strict=True):
            check_transfer(array, f'"{column.label}"')
        dtype = np.dtype(recipe.time_dtype)
        times = {name: as_words(np.asarray(own), dtype) for name, own in indexes.times.items()}
        # Seeds may share their edges' features. Every host must move them in the same order.
        arrays = {id(array): array for array in blank.columns}
        tree = indexes._replace(times=times), list(arrays.values()), blank.widths
        indexes, moved, widths = device_put(tree, target)
        by_id = dict(zip(arrays, moved, strict=True))
        columns = [by_id[id(array)] for array in blank.columns]
        # The device may hold narrower dtypes than the host, and the fills must fit those.
        fills = device_put(resolve_fill(blank._replace(columns=columns), self._fill), target)
        by_number = {number: columns[number] for number in self._sampling.features}
        return SamplerOnDevice(indexes, by_number, widths, fills, recipe, self._limits)

    def fingerprint(self) -> dict[str, Any]:
        """A budget's hops change no plan, and only which samples are thinned."""
        budget = self._limits.budget.replace(hops=None)
        return self._sampling.fingerprint | {"budget": json.loads(budget.to_json())}

    def output_places(self, plan: Plan, names: PyTree) -> OutputPlaces:
        stand_ins = {SEEDS: GLOBALS} if self._sampling.recipe.disjoint else {}
        sizes = dict.fromkeys([SEEDS, *stand_ins.values()], self._rows_of_seeds())
        axes = with_default_axis(names, SEEDS)
        for axis in jax.tree.leaves(axes):
            if axis not in sizes:
                raise ValueError(
                    f'a sampler\'s outputs need one row for each row of "{SEEDS}", since {axis!r} '
                    f"differs from batch to batch; {_PICK_SEEDS}"
                )
        remedies = {SEEDS: f"An output needs one value for each seed; {_PICK_SEEDS}."}
        places = plan.ids[..., :-KEY_WIDTH]
        return OutputPlaces("seed", self._count, places, sizes, axes, stand_ins, remedies)

    def feature_samples(self) -> dict[str, list[np.ndarray]]:
        blank = self._sampling.blank
        return {
            column.label: sample_graphs(array, np.array([0]), np.array([len(array)]))
            for column, array in zip(blank.schema.columns, blank.columns, strict=True)
        }

    def whole_features(self) -> Sequence[Array]:
        return self._sampling.blank.columns


def _with_keys(places: np.ndarray, ordering: Ordering) -> np.ndarray:
    return np.append(places, draw_keys(ordering.rng, places.shape[:-1]), axis=-1)
