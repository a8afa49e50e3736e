"""Hiding the links that are to be predicted from the draws of their own nodes.

In the index, the copies of a link lie together among the edges of its receiver, so they leave a
*gap* there. A node draws among the edges that remain, and each draw then skips the gaps below it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, namespace, owners_of, rows_at, splits_of
from ..lists import bisect, join, numbers_like, sorting_order, sums_by, with_holes_of
from .eligible import Span
from .interface import EdgeIndex, EdgeRuns, T


class Gapped(NamedTuple):
    """An `Eligible`: a span less its gaps, which are listed in order of node and then of place.

    Attributes:
        span: The edges, hidden or not.
        starts: Where each node's gaps start, and where the last one's end.
        visible_before: For each gap, its node's edges before it that are not hidden.
        hidden_before: The running total of the gaps' lengths, from 0.
    """

    span: Span
    starts: Array
    visible_before: Array
    hidden_before: Array

    @property
    def counts(self) -> Array:
        totals = rows_at(self.hidden_before, self.starts)
        return self.span.counts - (totals[1:] - totals[:-1])

    def places(self, owners: Array, ranks: Array) -> Array:
        begins, ends = rows_at(self.starts, owners), rows_at(self.starts, owners + 1)
        return self._past(bisect(self.visible_before, begins, ends, ranks), owners, ranks)

    def fold(self, add: Callable[[T, EdgeRuns], T], state: T) -> T:
        """A node has a run before each of its gaps, and one after the last."""
        xp, gaps = namespace([self.starts]), numbers_like(self.visible_before)
        of_gaps = xp.where(gaps < self.starts[-1], owners_of(xp.diff(self.starts), len(gaps)), -1)
        owners, after = join([of_gaps, numbers_like(self.counts)]), join([gaps, self.starts[1:]])
        is_first = after == rows_at(self.starts, owners)
        begins = xp.where(is_first, 0, rows_at(self.visible_before, after - 1))
        ends = join([self.visible_before, self.counts])
        return add(state, EdgeRuns(owners, *(self._past(after, owners, x) for x in (begins, ends))))

    def one_run_each(self, owners: Array) -> None:
        return None

    def _past(self, gaps: Array, owners: Array, ranks: Array) -> Array:
        """The places of some edges, each of which has its node's gaps before this one below it."""
        first = rows_at(self.starts, owners)
        hidden = rows_at(self.hidden_before, gaps) - rows_at(self.hidden_before, first)
        return self.span.places(owners, ranks + hidden)


def without_places(span: Span, begins: Array, ends: Array) -> Gapped:
    """A span less what it has of `[nodes, stretches]` of places. No two overlap it differently."""
    xp, low = namespace([begins]), span.begins[:, None]
    begins, ends = (xp.clip(x - low, 0, span.counts[:, None]) for x in (begins, ends))
    before = xp.where(ends > begins, begins, 0).max(axis=1)
    starts = xp.arange(len(before) + 1, dtype=np.int32)
    return Gapped(span, starts, before, splits_of((ends - begins).max(axis=1)))


def without_links(index: EdgeIndex, span: Span, rows: Array, senders: Array) -> Gapped:
    """All the edges of the first nodes of a batch, less the copies of some links.

    Args:
        index: One in order of sender.
        span: Those edges.
        rows: Each link's receiver, as a place among those nodes.
        senders: Each link's sender in the source.
    """
    xp = namespace([rows])
    order = sorting_order(senders)
    order = rows_at(order, sorting_order(rows_at(rows, order)))
    rows, senders = rows_at(rows, order), rows_at(senders, order)

    begins = rows_at(span.begins, rows)
    ends = begins + rows_at(span.counts, rows)
    firsts = bisect(index["senders"], begins, ends, senders - 1)
    lengths = bisect(index["senders"], firsts, ends, senders) - firsts
    # A link may be listed several times. The last of those takes the length.
    is_repeated = (rows[:-1] == rows[1:]) & (senders[:-1] == senders[1:])
    is_repeated = join([is_repeated, xp.zeros(min(len(rows), 1), bool)])
    lengths = with_holes_of(rows, xp.where(is_repeated, 0, lengths), 0)

    starts = splits_of(sums_by(rows, xp.ones(len(rows), np.int32), len(span.begins)))
    hidden_before = splits_of(lengths)
    own_hidden_before = hidden_before[:-1] - rows_at(hidden_before, rows_at(starts, rows))
    return Gapped(span, starts, firsts - begins - own_hidden_before, hidden_before)
