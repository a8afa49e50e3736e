"""Hiding the links that are to be predicted from the draws of their own nodes.

In the index, the copies of a link lie together among the edges of its receiver, so they leave a
*gap* there. A node draws among the edges that remain, and each draw then skips the gaps below it.
Only a seed's nodes can have gaps, and each node draws once, so only the first hop needs this.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array, gather, namespace, splits_of
from .lists import bisect, join, pick, sorting_order, sums_by, with_holes_of


class Gaps(NamedTuple):
    """The gaps of the first nodes of a batch, in order of node and then of place.

    Attributes:
        starts: Where each node's gaps start, and where the last one's end.
        visible_before: For each gap, its node's edges before it that are not hidden.
        hidden_before: The running total of the gaps' lengths, from 0.
    """

    starts: Array
    visible_before: Array
    hidden_before: Array

    def hidden(self) -> Array:
        """How many edges of each node are hidden."""
        totals = gather(self.hidden_before, self.starts)
        return totals[1:] - totals[:-1]

    def skip(self, rows: Array, ranks: Array) -> Array:
        """From the ranks of some edges among their nodes' visible ones, to those among all."""
        begins, ends = gather(self.starts, rows), gather(self.starts, rows + 1)
        after = bisect(self.visible_before, begins, ends, ranks)
        return ranks + gather(self.hidden_before, after) - gather(self.hidden_before, begins)


def find_gaps(index: Mapping[str, Array], nodes: Array, rows: Array, senders: Array) -> Gaps:
    """The gaps that some links leave.

    Args:
        index: `edges_by_receiver`.
        nodes: The source's numbers for the first nodes of the batch.
        rows: Each link's receiver, as a place in `nodes`.
        senders: Each link's sender in the source.
    """
    xp = namespace([rows])
    order = sorting_order(senders)
    order = gather(order, sorting_order(gather(rows, order)))
    rows, senders = gather(rows, order), gather(senders, order)

    receivers = pick(nodes, rows)
    begins, ends = gather(index["starts"], receivers), gather(index["starts"], receivers + 1)
    firsts = bisect(index["senders"], begins, ends, senders - 1)
    lengths = bisect(index["senders"], firsts, ends, senders) - firsts
    # A link may be listed several times. The last of those takes the length.
    is_repeated = (rows[:-1] == rows[1:]) & (senders[:-1] == senders[1:])
    is_repeated = join([is_repeated, xp.zeros(min(len(rows), 1), bool)])
    lengths = with_holes_of(rows, xp.where(is_repeated, 0, lengths), 0)

    starts = splits_of(sums_by(rows, xp.ones(len(rows), np.int32), len(nodes)))
    hidden_before = splits_of(lengths)
    own_hidden_before = hidden_before[:-1] - gather(hidden_before, gather(starts, rows))
    return Gaps(starts, firsts - begins - own_hidden_before, hidden_before)
