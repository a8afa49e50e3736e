"""Batches for predicting every seed once, in which no seed's sample suffers from the others."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from ..._core.arrays import INT32_MAX, resize
from ..._core.errors import BudgetError
from ..._padding.conditions import budget_error
from ..._padding.limits import Limits
from ..draws import random_bits
from ..lists import total_of
from ..recipe import Indexes, Recipe
from ..walking.batches import KEY_WIDTH, draw_keys, walk_row
from .bounds import largest_sample
from .budgets import worst_case_budget

_ORDER_KEY = np.array([1, 2], np.uint32)  # Any key would do.


def hides_links_together(recipe: Recipe) -> bool:
    """Whether a link's sample lacks the other links of its batch."""
    return any(relation.hidden_at for relation in recipe.relations) and not recipe.disjoint


def spread_links(recipe: Recipe, indexes: Indexes) -> np.ndarray:
    """`[batches, batch_size]` places of the given links. The batches ignore their given order.

    Each sender's links are dealt out to the batches in turn, so that it loses as few edges as it
    can in each. The receivers fall at random.
    """
    senders, receivers = indexes.ends
    by_sender = random_bits(_ORDER_KEY, senders)
    by_link = random_bits(_ORDER_KEY, by_sender + receivers.astype(np.uint32))
    order = np.lexsort([indexes.ids, by_link, by_sender]).astype(np.int32)
    return filled_up(order, recipe.batch_size).reshape(recipe.batch_size, -1).T


def filled_up(rows: np.ndarray, multiple: int) -> np.ndarray:
    """`rows`, and then as many of -1 as make their number a multiple of this one."""
    return np.asarray(resize(rows, len(rows) + -len(rows) % multiple, -1))


def halved_to_fit(
    recipe: Recipe, indexes: Indexes, limits: Limits, rows: np.ndarray, rng: np.random.RandomState
) -> np.ndarray:
    """The `[batches, width]` rows of a plan, each halved until its sample would not be thinned."""
    rooms = limits.real_rows
    largest = largest_sample(recipe, indexes)
    if not recipe.caps and all(count <= rooms[axis] for axis, count in largest.items()):
        return rows
    fitting, waiting = [], list(rows[::-1])
    while waiting:
        row = waiting.pop()
        places = row[row >= 0]
        if _fits(recipe, indexes, rooms, row):
            fitting.append(row)
        elif len(places) == 1:
            raise _alone_error(recipe, indexes, limits, row)
        else:
            for half in reversed(np.array_split(places, 2)):
                waiting.append(np.append(resize(half, len(row) - KEY_WIDTH, -1), draw_keys(rng)))
    return np.array(fitting, np.int32).reshape(-1, rows.shape[1])


def _fits(recipe: Recipe, indexes: Indexes, rooms: Mapping[str, int], row: np.ndarray) -> bool:
    sample = walk_row(recipe, indexes, rooms, row)
    return all(total_of(drawn) <= sample.used[-1][name] for name, drawn in sample.drawn.items())


def _alone_error(recipe: Recipe, indexes: Indexes, limits: Limits, row: np.ndarray) -> BudgetError:
    budget, rooms = limits.budget, limits.real_rows
    used = walk_row(recipe, indexes, dict.fromkeys(rooms, INT32_MAX), row).used[-1]
    needed = budget | worst_case_budget(dataclasses.replace(recipe, batch_size=1), indexes)
    lines = [f"the sample of the seed ids[{row[0]}] does not fit {budget}, even alone:"]
    lines += [
        f'  "{axis}" has {used[axis]} real rows, and the budget holds {room}'
        for axis, room in rooms.items()
        if used[axis] > room
    ]
    lines.append(f"{needed} would hold the sample of any one seed.")
    return budget_error("\n".join(lines), needed)
