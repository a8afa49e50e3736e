"""The error for graphs that do not fit a budget even alone."""

from collections.abc import Mapping

import numpy as np

from .._core.arrays import Array
from .._core.errors import BudgetError
from .._padding.conditions import budget_error, budget_that_fits, enforce
from .._padding.counts import Count, RowCounts, count_chosen_graphs
from .._padding.limits import Limits


def oversize_error(
    sizes: Mapping[str, Array], groups: np.ndarray, limits: Limits, *, subject: str, remedy: str
) -> BudgetError:
    """The conditions that the first row of `groups` fails, between a `subject` and a `remedy`.

    Each row lists graphs that must share a batch. `needed` is a budget that every row fits.
    """
    try:
        enforce(count_chosen_graphs(sizes, groups[0], limits), limits, f"{subject}: ")
    except BudgetError as error:
        needed = budget_that_fits(_worst_counts(sizes, groups, limits), limits) or error.needed
        for_all = "" if needed == error.needed else f"\n{needed} would fit all {len(groups)}."
        return budget_error(f"{error}{for_all}\n{remedy}", needed)
    raise AssertionError("the planner and enforce share their conditions")


def _worst_counts(sizes: Mapping[str, Array], groups: np.ndarray, limits: Limits) -> RowCounts:
    """The counts of one group that is as hard to fit, in every respect, as any of `groups`."""
    rows = {axis: Count.of(sizes[axis][groups].sum(axis=1).max()) for axis in limits.schema.axes}
    smallest = {axis: Count.of(sizes[axis][groups].min()) for axis in limits.guarded}
    largest = {axis: Count.of(sizes[axis][groups].max()) for axis in limits.maximum}
    return RowCounts(rows, smallest, largest)
