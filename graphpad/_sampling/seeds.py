"""The seeds of one batch, with the negatives of a link sampler."""

from typing import NamedTuple

import numpy as np

from .._core.arrays import Array, gather, namespace
from .draws import choose
from .lists import bisect, expand_runs, numbers_like, pick, with_holes_of
from .recipe import Indexes, Recipe


class Seeds(NamedTuple):
    """Lists with an item for each seed. Their holes come last.

    Attributes:
        ends: The seeds' nodes in the source, for each of the recipe's `ends`.
        ids: The feature `"id"`.
        is_given: False for a negative.
    """

    ends: tuple[Array, ...]
    ids: Array
    is_given: Array


def draw_seeds(recipe: Recipe, indexes: Indexes, places: Array, key: Array) -> Seeds:
    """The given seeds at these `places`. Each link is followed by its negatives.

    A negative has the link's sender, and a receiver that this sender has no link to. The draw is
    made among exactly those receivers, so it never has to be tried again.
    """
    ends, ids = tuple(pick(nodes, places) for nodes in indexes.ends), pick(indexes.ids, places)
    if not recipe.negatives:
        return Seeds(ends, ids, places >= 0)

    xp, (senders, receivers) = namespace([places]), ends
    begins, stops, unlinked = _linked_and_unlinked(recipe, indexes, senders)
    counts = with_holes_of(places, 1 + xp.minimum(unlinked, recipe.negatives), 0)
    links, turns = expand_runs(counts, recipe.most_seeds)
    totals = xp.maximum(unlinked, recipe.negatives)
    chosen = choose(key, numbers_like(places), totals, recipe.negatives)
    ranks = gather(chosen.ravel(), (turns - 1) * len(places) + links)

    begins, stops = gather(begins, links), gather(stops, links)
    linked_below = bisect(indexes.linked["unlinked_before"], begins, stops, ranks) - begins
    is_given = turns == 0
    receivers = xp.where(is_given, gather(receivers, links), ranks + linked_below)
    ids = xp.where(is_given, gather(ids, links), -1)
    return Seeds((pick(senders, links), with_holes_of(links, receivers)), ids, is_given)


def rows_of_given_seeds(recipe: Recipe, indexes: Indexes) -> np.ndarray:
    """The rows of `"seeds"` that each given seed takes, its negatives included. On the host."""
    if not recipe.negatives:
        return np.ones(len(indexes.ids), np.int32)
    unlinked = _linked_and_unlinked(recipe, indexes, indexes.ends[0])[2]
    return 1 + np.minimum(unlinked, recipe.negatives)


def _linked_and_unlinked(
    recipe: Recipe, indexes: Indexes, senders: Array
) -> tuple[Array, Array, Array]:
    """Where each sender's links begin and stop in the index, and how many nodes it has none to."""
    starts = indexes.linked["starts"]
    begins, stops = gather(starts, senders), gather(starts, senders + 1)
    return begins, stops, recipe.num_rows[recipe.ends[1]] - (stops - begins)
