"""The kinds of `Draw` that need only the number of a node's eligible edges."""

import numpy as np

from ..._core.arrays import Array, namespace, rows_at
from ..draws import choose
from ..lists import numbers_like, places_where, put
from .interface import EdgeIndex, Eligible, WantedDraws


def uniform(index: EdgeIndex, eligible: Eligible, wanted: WantedDraws) -> Array:
    """A node that is no chooser takes its edges in order."""
    owners, ranks, counts = wanted.owners, wanted.turns, eligible.counts
    if wanted.most_choosers:
        xp, choosers = namespace([counts]), choosers_of(counts, wanted)
        totals = xp.maximum(rows_at(counts, choosers), wanted.fanout)
        chosen = choose(wanted.key, rows_at(wanted.streams, choosers), totals, wanted.fanout)
        table = xp.hstack([chosen, numbers_like(chosen)[:, None]])
        columns = rows_at(numbers_of(choosers, len(counts)), owners)
        ranks = rows_at(table.ravel(), ranks * table.shape[1] + columns)
    return eligible.places(owners, ranks)


def newest(index: EdgeIndex, eligible: Eligible, wanted: WantedDraws) -> Array:
    """For an index in order of time. The newest edge comes first."""
    ranks = rows_at(eligible.counts, wanted.owners) - 1 - wanted.turns
    return eligible.places(wanted.owners, ranks)


def choosers_of(counts: Array, wanted: WantedDraws) -> Array:
    return places_where(counts > wanted.fanout, wanted.most_choosers)


def numbers_of(choosers: Array, num_nodes: int) -> Array:
    """Each node's number among the `choosers`. The others get the number after the last."""
    others = namespace([choosers]).full(num_nodes, len(choosers), np.int32)
    return put(others, choosers, numbers_like(choosers))
