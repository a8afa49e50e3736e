"""The seeds of one batch, with the negatives of a link sampler."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, namespace, rows_at
from ..draws import choose
from ..lists import bisect, expand_runs, numbers_like, pick, with_holes_of
from ..recipe import Indexes, Recipe


class Seeds(NamedTuple):
    """Lists with an item for each seed. Their holes come last.

    Attributes:
        ends: The seeds' nodes in the source, for each of the recipe's `ends`.
        places: Its place among the given seeds. A negative has its link's.
        is_given: False for a negative.
    """

    ends: tuple[Array, ...]
    places: Array
    is_given: Array


def draw_seeds(recipe: Recipe, indexes: Indexes, places: Array, key: Array) -> Seeds:
    """The given seeds at these `places`. Each link is followed by its negatives.

    A negative has the link's sender, and a fixed receiver or one that this sender has no link to.
    The draw is made among exactly those receivers, so it never has to be tried again.
    """
    ends = tuple(pick(nodes, places) for nodes in indexes.ends)
    if not recipe.negatives:
        return Seeds(ends, places, places >= 0)

    xp, (senders, receivers), linked = namespace([places]), ends, indexes.linked
    unlinked = _count_unlinked(recipe, indexes, places)
    counts = with_holes_of(places, 1 + xp.minimum(unlinked, recipe.negatives), 0)
    links, turns = expand_runs(counts, recipe.most_seeds)
    if "fixed" in linked:
        fixed = rows_at(linked["fixed"], places).ravel()
        drawn = rows_at(fixed, links * recipe.negatives + turns - 1)
    else:
        totals = xp.maximum(unlinked, recipe.negatives)
        chosen = choose(key, numbers_like(places), totals, recipe.negatives)
        ranks = rows_at(chosen.ravel(), (turns - 1) * len(places) + links)
        begins, stops = (rows_at(x, links) for x in _linked_lists(indexes, places))
        drawn = ranks + bisect(linked["unlinked_before"], begins, stops, ranks) - begins
        if "receivers" in linked:
            drawn = rows_at(linked["receivers"], drawn)

    is_given = turns == 0
    receivers = with_holes_of(links, xp.where(is_given, rows_at(receivers, links), drawn))
    return Seeds((pick(senders, links), receivers), pick(places, links), is_given)


def rows_of_given_seeds(recipe: Recipe, indexes: Indexes) -> np.ndarray:
    """The rows of `"seeds"` that each given seed takes, its negatives included. On the host."""
    if not recipe.negatives:
        return np.ones(len(indexes.ids), np.int32)
    unlinked = _count_unlinked(recipe, indexes, numbers_like(indexes.ids))
    return 1 + np.minimum(unlinked, recipe.negatives)


def _count_unlinked(recipe: Recipe, indexes: Indexes, places: Array) -> Array:
    """How many nodes could be negatives of each of some given links."""
    if "unlinked" in indexes.linked:
        return rows_at(indexes.linked["unlinked"], places)
    begins, stops = _linked_lists(indexes, places)
    return recipe.num_rows[recipe.ends[1]] - (stops - begins)


def _linked_lists(indexes: Indexes, places: Array) -> tuple[Array, Array]:
    """Where the nodes that could not be begin and stop in the index."""
    lists = rows_at(indexes.linked.get("lists", indexes.ends[0]), places)
    return rows_at(indexes.linked["starts"], lists), rows_at(indexes.linked["starts"], lists + 1)
