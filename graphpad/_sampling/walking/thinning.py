"""Keeping a random part of what was drawn, when all of it would not fit the budget."""

import functools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._core.arrays import Array, namespace, rows_at
from ..draws import choose_many, random_bits
from ..lists import (
    count_of,
    either,
    expand_runs,
    numbers_like,
    pick,
    places_where,
    put,
    running_total,
    sums_by,
    total_of,
    with_holes_of,
)
from ..recipe import Indexes, Recipe


class Space:
    """What one sample has used of its budget.

    Where the lengths of the lists show that everything fits, nothing is checked. That is so for the
    inner hops under most budgets, and it spares XLA from compiling their thinning.

    Args:
        recipe: The sampler's; so are the `indexes`.
        rooms: The most real rows on each axis.

    Attributes:
        used: The rows that are taken on each axis. Those of the seeds and globals are not counted.
        drawn: For each edge set, how many edges each graph drew, with those that did not fit.
    """

    def __init__(self, recipe: Recipe, indexes: Indexes, rooms: Mapping[str, int]) -> None:
        self._recipe, self._indexes, self._rooms = recipe, indexes, rooms
        self._whole_rooms = rooms
        self._was_capped: Any = False  # whether an earlier hop has filled a cap of its own
        self._lengths = dict.fromkeys(rooms, 0)  # static bounds of `used`, for the sets
        self._may_be_thinned = False
        self.used: dict[str, Any] = dict.fromkeys(rooms, 0)
        self.drawn: dict[str, Array] = {}

    def start_hop(self, hop: int) -> None:
        caps = self._recipe.caps
        if not caps:
            return
        self._rooms = {**self._whole_rooms, **dict(caps[hop])}
        if hop > 0:
            for name, cap in caps[hop - 1]:
                self._was_capped |= self.used[name] >= cap

    def edges_that_fit(
        self, name: str, key: Array, counts: Array, fanout: int, graphs: Array | None
    ) -> tuple[Array, Array]:
        """`expand_runs` for nodes in these `graphs` that draw `counts` edges, or a random part."""
        xp, before = namespace([counts]), self.drawn.get(name)
        if graphs is None:
            by_graph = xp.asarray(total_of(counts))[None]
        else:
            by_graph = sums_by(graphs, counts, self._recipe.most_graphs)
        self.drawn[name] = by_graph if before is None else before + by_graph

        most = min(len(counts) * fanout, self._rooms[name])
        if self._surely_fit(name, len(counts) * fanout) and not self._may_be_thinned:
            return expand_runs(counts, most)
        self._may_be_thinned, room = True, self._rooms[name] - self.used[name]
        if before is not None:  # A set that has lost an edge to the whole budget takes no more.
            has_lost = total_of(before) > self.used[name]
            room = xp.where(xp.where(self._was_capped, False, has_lost), 0, room)
        return _expand_at_most(key, counts, room, most)

    def rows_that_fit(self, name: str, key: Array, items: Array, ids: Array | None) -> Array:
        """Some `items` that stand for the rows `ids` of a set, or a random part of them."""
        if self._surely_fit(name, len(items)) and not self._recipe.levels[name]:
            return items
        self._may_be_thinned = True
        ones = with_holes_of(items, namespace([items]).ones(len(items), np.int32), 0)
        costs = {name: ones} | values_of_rows(self._recipe, self._indexes, name, ids)
        rooms = {axis: self._rooms[axis] - self.used[axis] for axis in costs}
        return _keep_what_fits(key, items, costs, rooms)[: self._rooms[name]]

    def spend(self, name: str, items: Array, ids: Array | None) -> None:
        """Count such items, with their ragged and sparse values."""
        self._lengths[name] += len(items)
        self.used[name] += count_of(items)
        for axis, values in values_of_rows(self._recipe, self._indexes, name, ids).items():
            self.used[axis] += total_of(values)

    def _surely_fit(self, name: str, rows: int) -> bool:
        whole_set = self._recipe.num_rows[name] * self._recipe.most_graphs
        return min(self._lengths[name] + rows, whole_set) <= self._rooms[name]


def values_of_rows(recipe: Recipe, indexes: Indexes, name: str, ids: Any) -> dict[str, Array]:
    """For each axis of a set's ragged and sparse features, the items that its rows `ids` own."""
    counts = {}
    for axes in recipe.levels[name]:
        begins, ends = ids, ids + 1
        for axis in axes:
            starts = indexes.levels[axis]["starts"]
            begins, ends = rows_at(starts, begins), rows_at(starts, ends)
            counts[axis] = with_holes_of(ids, ends - begins, 0)
    return counts


def _expand_at_most(key: Array, counts: Array, room: Any, most: int) -> tuple[Array, Array]:
    """`expand_runs`, or `room` of its items at random. The rest are never listed."""
    total = total_of(counts)

    def some() -> tuple[Array, Array]:
        xp, ends = namespace([counts]), running_total(counts)
        items = choose_many(key, total, room, most)
        runs = xp.searchsorted(ends, items, side="right").astype(np.int32)
        begins = xp.where(runs > 0, rows_at(ends, runs - 1), 0)
        return with_holes_of(items, runs), items - begins

    return either(total > room, some, lambda: expand_runs(counts, most))


def _keep_what_fits(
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
        fits_alone = rows_at(all_within(costs), order)  # One that does not must not stop the rest.
        totals = {
            axis: running_total(xp.where(fits_alone, rows_at(cost, order), 0))
            for axis, cost in costs.items()
        }
        keep = put(xp.zeros(len(items), bool), order, fits_alone & all_within(totals))
        return pick(items, places_where(keep, len(items)))

    fits = all_within({axis: total_of(cost) for axis, cost in costs.items()})
    return either(fits, lambda: items, some)
