"""Budgets for samples: the worst case, one that is measured, and what any budget must hold.

Saved positions name a budget, so the ones that are found here may never change.
"""

import collections
import math
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from .._core.arrays import INT32_MAX
from .._core.schema import GLOBALS
from .._padding.budget import Budget
from .._padding.conditions import budget_error
from .._padding.limits import Limits, spare_rows
from .recipe import SEEDS, Indexes, Recipe
from .thinning import values_of_rows
from .walk import walk

_FEWEST_TRIALS, _MOST_TRIALS = 50, 1000

Rows = dict[str, int]  # real rows, for each axis but the globals


def largest_sample(recipe: Recipe, indexes: Indexes) -> Rows:
    return _in_all_graphs(recipe, _most_in_a_graph(recipe, indexes))


def worst_case_budget(recipe: Recipe, indexes: Indexes) -> Budget:
    rows = largest_sample(recipe, indexes)
    axis = max(rows, key=rows.__getitem__)
    if rows[axis] >= INT32_MAX:
        raise ValueError(
            f'at worst a sample has {rows[axis]} rows in "{axis}", and a batch holds fewer than '
            f"{INT32_MAX}; use budget(quantile=0.99), or lower the batch size or the fanouts"
        )
    return _budget_for(recipe, rows)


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
    measured = _run_trials(recipe, indexes, trials)
    medians = {axis: sorted(counts)[trials // 2] for axis, counts in measured.items()}
    excesses = {axis: [n - medians[axis] for n in counts] for axis, counts in measured.items()}
    spreads = {axis: max(sum(map(abs, excess)), 1) for axis, excess in excesses.items()}
    needed = sorted(
        max(Fraction(excesses[axis][trial], spreads[axis]) for axis in measured)
        for trial in range(trials)
    )
    multiple = needed[min(math.ceil(share * (trials + 1)), trials) - 1]

    least = _in_all_graphs(recipe, _most_for_seeds(recipe, indexes))
    most = largest_sample(recipe, indexes)
    rows = {axis: medians[axis] + math.floor(multiple * spreads[axis]) for axis in measured}
    return _budget_for(
        recipe, {axis: min(max(rows[axis], least[axis]), most[axis]) for axis in rows}
    )


def _run_trials(recipe: Recipe, indexes: Indexes, trials: int) -> dict[str, list[int]]:
    """The rows of some samples of random seeds, on each axis."""
    rng, count = np.random.RandomState(0), len(indexes.ids)
    rooms = dict.fromkeys(recipe.schema.axes[1:], INT32_MAX)
    measured: dict[str, list[int]] = {axis: [] for axis in rooms}
    waiting = np.zeros(0, np.int64)
    for _ in range(trials):
        if len(waiting) < recipe.batch_size:
            waiting = rng.permutation(count)
        places, waiting = np.split(waiting, [recipe.batch_size])
        key = rng.randint(2**32, size=2, dtype=np.uint32)
        for axis, rows in walk(recipe, indexes, rooms, places, key).used.items():
            measured[axis].append(int(rows))
    return measured


def check_holds_seeds(recipe: Recipe, indexes: Indexes, limits: Limits) -> None:
    """Raise unless every sample can be thinned to fit a budget."""
    budget, rooms = limits.budget, limits.real_rows
    if budget.min_per_graph:
        raise ValueError(
            f"a sample cannot promise its graphs any rows, and {budget} has a min_per_graph; "
            "leave that out"
        )
    least = _in_all_graphs(recipe, _most_for_seeds(recipe, indexes))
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
        _check_maximums(budget, _most_in_a_graph(recipe, indexes), rooms)


def _check_maximums(budget: Budget, most: Rows, rooms: Rows) -> None:
    for axis, maximum in budget.max_per_graph.items():
        if maximum < (possible := min(most[axis], rooms[axis])):
            raise budget_error(
                f'a sampled graph may have {possible} rows in "{axis}", and max_per_graph allows '
                f"{maximum}; raise it, or lower the fanouts",
                budget.replace(max_per_graph={**budget.max_per_graph, axis: possible}),
            )


def _budget_for(recipe: Recipe, rows: Rows) -> Budget:
    spare = spare_rows(recipe.schema, rows | {GLOBALS: 1}, {})
    return Budget(recipe.most_graphs + 1, {axis: rows[axis] + spare[axis] for axis in rows})


def _in_all_graphs(recipe: Recipe, rows: Rows) -> Rows:
    return {axis: count * recipe.most_graphs for axis, count in rows.items()}


def _most_for_seeds(recipe: Recipe, indexes: Indexes) -> Rows:
    """The most rows that the seeds of one graph take, with no edge drawn."""
    possible = {name: np.zeros(recipe.num_rows[name], bool) for name in recipe.ends}
    for name, nodes in zip(recipe.ends, indexes.ends, strict=True):
        possible[name][nodes] = True
    if recipe.negatives:
        possible[recipe.ends[1]][:] = True

    given, seeds = (1, 1) if recipe.disjoint else (recipe.batch_size, recipe.most_seeds)
    rows = dict.fromkeys(recipe.schema.axes[1:], 0) | {SEEDS: seeds}
    for name, count in zip(recipe.ends, (given, seeds), strict=False):
        rows[name] = min(rows[name] + count, int(possible[name].sum()))
    for name in possible:
        rows |= _most_values(recipe, indexes, name, possible[name].nonzero()[0], rows[name])
    return rows | _most_values(recipe, indexes, GLOBALS, np.zeros(1, np.int32), 1)


def _most_in_a_graph(recipe: Recipe, indexes: Indexes) -> Rows:
    """The most rows that one graph of a sample can have. No node or edge is in it twice."""
    rows = _most_for_seeds(recipe, indexes)
    degrees = {name: np.diff(index["starts"]) for name, index in indexes.edges.items()}
    newest: Mapping[str, int] = {name: rows[name] for name in recipe.ends}
    for hop in range(recipe.hops):
        reached = collections.Counter[str]()
        for relation in recipe.relations:
            if relation.fanouts[hop] and relation.receives in newest:
                counts = np.minimum(degrees[relation.name], relation.fanouts[hop])
                drawn = _sum_of_largest(counts, newest[relation.receives])
                rows[relation.name] += drawn
                reached[relation.sends] += drawn
        newest = reached
        for name, count in reached.items():
            rows[name] = min(rows[name] + count, recipe.num_rows[name])

    for relation in recipe.relations:
        if relation.name in degrees:
            counts = np.minimum(degrees[relation.name], max(relation.fanouts))
            rows[relation.name] = min(rows[relation.name], int(counts.sum(dtype=np.int64)))
    for name, count in recipe.num_rows.items():
        if recipe.levels[name]:
            rows |= _most_values(recipe, indexes, name, np.arange(count), rows[name])
    return rows


def _most_values(recipe: Recipe, indexes: Indexes, name: str, ids: np.ndarray, count: int) -> Rows:
    """The most ragged and sparse values that `count` of a set's rows `ids` own."""
    counts = values_of_rows(recipe, indexes, name, ids)
    return {axis: _sum_of_largest(np.asarray(own), count) for axis, own in counts.items()}


def _sum_of_largest(values: np.ndarray, count: int) -> int:
    if count < len(values):
        values = np.sort(values)[len(values) - count :]
    return int(values.sum(dtype=np.int64))
