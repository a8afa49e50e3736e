"""Keeping a random part of what was drawn, when all of it would not fit the budget."""

import functools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.arrays import Array, gather, namespace
from .draws import choose_many, random_bits
from .lists import (
    either,
    expand_runs,
    numbers_like,
    pick,
    places_where,
    put,
    running_total,
    total_of,
    with_holes_of,
)


def expand_at_most(key: Array, counts: Array, room: Any, most: int) -> tuple[Array, Array]:
    """`expand_runs`, or `room` of its items at random. The rest are never listed."""
    total = total_of(counts)

    def some() -> tuple[Array, Array]:
        xp, ends = namespace([counts]), running_total(counts)
        items = choose_many(key, total, room, most)
        runs = xp.searchsorted(ends, items, side="right").astype(np.int32)
        begins = xp.where(runs > 0, gather(ends, runs - 1), 0)
        return with_holes_of(items, runs), items - begins

    return either(total > room, some, lambda: expand_runs(counts, most))


def keep_what_fits(
    key: Array, items: Array, costs: Mapping[str, Array], rooms: Mapping[str, Any]
) -> Array:
    """All the `items` if they fit. Otherwise they are taken in random order for as long as they do.

    Args:
        key: For that order.
        items: A list whose holes come last. So do those of the result, which has the same order.
        costs: For some axes, the rows that each item takes there. A hole takes none.
        rooms: The rows that are left on each of those axes.
    """

    def all_within(amounts: Mapping[str, Any]) -> Any:
        return functools.reduce(operator.and_, (amounts[axis] <= rooms[axis] for axis in costs))

    def some() -> Array:
        xp, places = namespace([items]), numbers_like(items)
        order = xp.argsort(random_bits(key, places), stable=True)
        fits_alone = gather(all_within(costs), order)  # One that does not must not stop the rest.
        totals = {
            axis: running_total(xp.where(fits_alone, gather(cost, order), 0))
            for axis, cost in costs.items()
        }
        keep = put(xp.zeros(len(items), bool), order, fits_alone & all_within(totals))
        return pick(items, places_where(keep, len(items)))

    fits = all_within({axis: total_of(cost) for axis, cost in costs.items()})
    return either(fits, lambda: items, some)
