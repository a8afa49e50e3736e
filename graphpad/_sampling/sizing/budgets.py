"""Budgets for samples: the worst case, one that is measured, and what any budget must hold.

Saved positions name a budget, so the ones that are found here may never change, but for their hops.
"""

import dataclasses
import math
from fractions import Fraction

import numpy as np

from ..._core.arrays import INT32_MAX
from ..._core.graphs.schema import GLOBALS
from ..._padding.budget import Budget
from ..._padding.conditions import budget_error
from ..._padding.limits import Limits, spare_rows
from ..recipe import Indexes, Recipe
from ..walking.walk import walk
from .bounds import RowsByAxis, in_all_graphs, largest_sample, most_for_seeds, most_in_a_graph
from .hops import measured_hops, worst_case_hops

_FEWEST_TRIALS, _MOST_TRIALS = 50, 1000


def worst_case_budget(recipe: Recipe, indexes: Indexes) -> Budget:
    rows = largest_sample(recipe, indexes)
    axis = max(rows, key=rows.__getitem__)
    if rows[axis] >= INT32_MAX:
        raise ValueError(
            f'at worst a sample has {rows[axis]} rows in "{axis}", and a batch holds fewer than '
            f"{INT32_MAX}; use budget(quantile=0.99), or lower the batch size or the fanouts"
        )
    return _budget_for(recipe, rows).replace(hops=worst_case_hops(recipe, indexes))


def measured_budget(
    recipe: Recipe, indexes: Indexes, quantile: float, trials: int | None
) -> Budget:
    """A budget that holds this share of all samples on all axes at once.

    Each axis gets its median over the trials, plus one common multiple of its spread. That multiple
    is the least that holds enough of the trials. The arithmetic is exact.
    """
    share = Fraction(str(float(quantile)))
    if trials is None:
        trials = max(math.ceil(2 / max(1 - share, Fraction(2, _MOST_TRIALS))), _FEWEST_TRIALS)
    by_trial = _run_trials(recipe, indexes, trials)
    measured = {axis: [by_hop[-1][axis] for by_hop in by_trial] for axis in recipe.schema.axes[1:]}
    medians = {axis: sorted(counts)[trials // 2] for axis, counts in measured.items()}
    excesses = {axis: [n - medians[axis] for n in counts] for axis, counts in measured.items()}
    spreads = {axis: max(sum(map(abs, excess)), 1) for axis, excess in excesses.items()}
    needed = sorted(
        max(Fraction(excesses[axis][trial], spreads[axis]) for axis in measured)
        for trial in range(trials)
    )
    multiple = needed[min(math.ceil(share * (trials + 1)), trials) - 1]

    least = in_all_graphs(recipe, most_for_seeds(recipe, indexes))
    most = largest_sample(recipe, indexes)
    rows = {axis: medians[axis] + math.floor(multiple * spreads[axis]) for axis in measured}
    rows = {axis: min(max(rows[axis], least[axis]), most[axis]) for axis in rows}
    return _budget_for(recipe, rows).replace(hops=measured_hops(recipe, indexes, by_trial))


def _run_trials(recipe: Recipe, indexes: Indexes, trials: int) -> list[list[RowsByAxis]]:
    """The rows of some samples of random seeds, within each number of hops."""
    recipe = dataclasses.replace(recipe, hides_from_negatives=False)  # as in saved budgets
    rng, count = np.random.RandomState(0), len(indexes.ids)
    rooms = dict.fromkeys(recipe.schema.axes[1:], INT32_MAX)
    measured = []
    waiting = np.zeros(0, np.int64)
    for _ in range(trials):
        if len(waiting) < recipe.batch_size:
            waiting = rng.permutation(count)
        places, waiting = np.split(waiting, [recipe.batch_size])
        key = rng.randint(2**32, size=2, dtype=np.uint32)
        by_hop = walk(recipe, indexes, rooms, places, key).used
        measured.append([{axis: int(count) for axis, count in rows.items()} for rows in by_hop])
    return measured


def check_holds_seeds(recipe: Recipe, indexes: Indexes, limits: Limits) -> None:
    """Raise unless every sample can be thinned to fit a budget."""
    budget, rooms = limits.budget, limits.real_rows
    if budget.min_per_graph:
        raise ValueError(
            f"a sample cannot promise its graphs any rows, and {budget} has a min_per_graph; "
            "leave that out"
        )
    least = in_all_graphs(recipe, most_for_seeds(recipe, indexes))
    faults = [
        f'"{axis}" needs {least[axis] + limits.spare[axis]} rows, and has {budget[axis]}'
        for axis in rooms
        if rooms[axis] < least[axis]
    ]
    if min(budget.graphs - 1, limits.max_graphs) < recipe.most_graphs:
        faults.append(f"there must be room for {recipe.most_graphs} real graphs, and a padding one")
    if faults:
        needed = _budget_for(recipe, {axis: max(rooms[axis], least[axis]) for axis in rooms})
        lines = [f"a batch's seeds may not fit {budget}:", *(f"  {fault}" for fault in faults)]
        lines.append(f"{needed} would hold them, and sampler.budget() holds whole samples.")
        raise budget_error("\n".join(lines), needed)
    if limits.maximum:
        _check_maximums(budget, most_in_a_graph(recipe, indexes), rooms)


def _check_maximums(budget: Budget, most: RowsByAxis, rooms: RowsByAxis) -> None:
    for axis, maximum in budget.max_per_graph.items():
        if maximum < (possible := min(most[axis], rooms[axis])):
            raise budget_error(
                f'a sampled graph may have {possible} rows in "{axis}", and max_per_graph allows '
                f"{maximum}; raise it, or lower the fanouts",
                budget.replace(max_per_graph={**budget.max_per_graph, axis: possible}),
            )


def _budget_for(recipe: Recipe, rows: RowsByAxis) -> Budget:
    spare = spare_rows(recipe.schema, rows | {GLOBALS: 1}, {})
    return Budget(recipe.most_graphs + 1, {axis: rows[axis] + spare[axis] for axis in rows})
