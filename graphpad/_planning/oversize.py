"""Graphs that do not fit a budget even alone."""

from collections.abc import Mapping

import numpy as np

from .._core.arrays import Array
from .._padding.conditions import BudgetError, enforce
from .._padding.counts import count_chosen_graphs
from .._padding.limits import Limits
from .capacity import BinCapacity


def find_oversize(
    sizes: Mapping[str, Array], weights: np.ndarray, capacity: BinCapacity
) -> np.ndarray:
    """The graphs that do not fit alone. Raises if the budget can hold no batch at all."""
    no_graphs = np.zeros(0, np.int32)
    enforce(count_chosen_graphs(sizes, no_graphs, capacity.limits), capacity.limits)
    doubtful = (~capacity.is_safe(weights)).nonzero()[0].astype(np.int32)
    return doubtful[~capacity.fits(weights[:, doubtful])] if doubtful.size else doubtful


def oversize_error(
    sizes: Mapping[str, Array], graph: int, limits: Limits, *, subject: str, remedy: str
) -> BudgetError:
    """The conditions that one of those graphs fails, between a `subject` and a `remedy`."""
    try:
        enforce(count_chosen_graphs(sizes, np.array([graph]), limits), limits, f"{subject}: ")
    except BudgetError as error:
        return BudgetError(f"{error}\n{remedy}")
    raise AssertionError("the planner and enforce share their conditions")
