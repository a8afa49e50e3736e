"""The kinds of `Eligible`: a node's edges, those of a span of time, and those that pass a test."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array, namespace, rows_at, starts_of
from ..lists import (
    bisect,
    expand_runs,
    numbers_like,
    pick,
    places_where,
    repeat_while,
    running_total,
    sums_by,
    with_holes_of,
)
from .interface import EdgeIndex, EdgeRuns, Eligible, T

_SIFTED_AT_A_TIME = 1 << 16
_SIFTED_A_NODE = 16  # Under `jit`, a round takes as long however few edges are left.


class Span(NamedTuple):
    """Edges that lie together, for each node."""

    begins: Array
    counts: Array

    def places(self, owners: Array, ranks: Array) -> Array:
        return rows_at(self.begins, owners) + ranks

    def fold(self, add: Callable[[T, EdgeRuns], T], state: T) -> T:
        return add(
            state, EdgeRuns(numbers_like(self.begins), self.begins, self.begins + self.counts)
        )

    def one_run_each(self, owners: Array) -> EdgeRuns:
        begins = rows_at(self.begins, owners)
        return EdgeRuns(owners, begins, begins + pick(self.counts, owners))


def all_edges(index: EdgeIndex, ids: Array) -> Span:
    """Those that some nodes receive."""
    begins = rows_at(index["starts"], ids)
    return Span(begins, with_holes_of(ids, rows_at(index["starts"], ids + 1) - begins, 0))


def in_time(index: EdgeIndex, edges: Span, since: Array | None, until: Array) -> Span:
    """Of all `edges` of some nodes, those whose period is above `since`, and at most `until`."""
    begins = edges.begins
    ends = bisect(index["periods"], begins, begins + edges.counts, until)
    if since is not None:
        begins = bisect(index["periods"], begins, ends, since)
    return Span(begins, ends - begins)


class Sifted:
    """Those of some edges whose `values` are above their node's limit.

    It looks at every one of them, a bounded number at a time.
    """

    def __init__(self, among: Eligible, values: Array, limits: Array) -> None:
        self._among, self._values, self._limits = among, values, limits
        self._xp = xp = namespace([limits])
        self.counts: Array = self.fold(
            lambda counts, runs: counts + self._counts_in(runs), xp.zeros_like(among.counts)
        )

    def places(self, owners: Array, ranks: Array) -> Array:
        xp = self._xp

        def add(state: tuple[Array, Array], runs: EdgeRuns) -> tuple[Array, Array]:
            (seen, places), counts = state, self._counts_in(runs)
            own_ranks = ranks - rows_at(seen, owners)
            is_here = (own_ranks >= 0) & (own_ranks < rows_at(counts, owners))
            found = rows_at(runs.begins, rows_at(starts_of(counts), owners) + own_ranks)
            return seen + counts, xp.where(is_here, found, places)

        return self.fold(add, (xp.zeros_like(self.counts), xp.zeros_like(ranks)))[1]

    def fold(self, add: Callable[[T, EdgeRuns], T], state: T) -> T:
        xp, totals, most = self._xp, self._among.counts, _SIFTED_AT_A_TIME
        if xp is not np:
            most = min(most, _SIFTED_A_NODE * len(totals))

        def sift(carry: tuple[Array, Any]) -> tuple[Array, Any]:
            done, state = carry
            reach = xp.minimum(running_total(totals - done), most)
            counts = xp.diff(reach, prepend=xp.zeros(1, np.int32)).astype(np.int32)
            owners, turns = expand_runs(counts, most)
            places = self._among.places(owners, rows_at(done, owners) + turns)
            passes = rows_at(self._values, places) > rows_at(self._limits, owners)
            kept = places_where(passes & (owners >= 0), most)
            return done + counts, add(
                state, EdgeRuns(pick(owners, kept), rows_at(places, kept), None)
            )

        start = xp.zeros_like(totals), state
        return repeat_while(lambda carry: (carry[0] < totals).any(), sift, start)[1]

    def one_run_each(self, owners: Array) -> None:
        return None

    def _counts_in(self, runs: EdgeRuns) -> Array:
        return sums_by(runs.owners, self._xp.ones(len(runs.owners), np.int32), len(self._limits))
