"""What joins the groups of one part of a graph to those of the other parts.

A part has more groups than it shows: the rows of other parts that it points at, or one group for
its padding. A link *spreads* values from the groups that are shown to all, and combines them back.
"""

import itertools
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, rows_at
from ..._core.graphs.collectives import all_to_all, extreme, send, share, sum_once
from ..._core.graphs.graph_part import Axis, Rounds


class Link(Protocol):
    def spread(self, values: Array) -> Array:
        """From a value for each group that is shown, to one for each of all the part's groups."""

    def add(self, sums: Array) -> Array:
        """From the part's sum for each of its groups, to all parts' sums for those shown."""

    def extreme(self, extremes: Array, *, largest: bool) -> Array:
        """The same for maximums or minimums."""


class Halo(NamedTuple):
    """The groups are a set's own rows, and then those that it receives. See `RemoteIndices`."""

    axis: Axis
    sent: Array
    rounds: Rounds

    def spread(self, values: Array) -> Array:
        return jnp.concatenate([values, self._exchange(rows_at(values, self.sent))])

    def add(self, sums: Array) -> Array:
        own, returned = self._returned(sums)
        return own.add(returned)

    def extreme(self, extremes: Array, *, largest: bool) -> Array:
        own, returned = self._returned(extremes)
        return own.max(returned) if largest else own.min(returned)

    def _returned(self, values: Array) -> tuple[Any, Array]:
        """The own rows that were sent, to be updated, and what the other parts have for them."""
        own, halo = jnp.split(values, [len(values) - len(self.sent)])
        return own.at[self.sent], self._exchange(halo, back=True)

    @jax.named_scope("halo")
    def _exchange(self, rows: Array, *, back: bool = False) -> Array:
        if not len(rows):
            return rows
        if not self.rounds:
            blocks = rows.reshape(self.axis.size, len(rows) // self.axis.size, *rows.shape[1:])
            return all_to_all(blocks, self.axis.names).reshape(rows.shape)
        received, stops = [], itertools.accumulate(count for count, _ in self.rounds)
        for stop, (count, targets) in zip(stops, self.rounds, strict=True):
            partners = np.argsort(targets) if back else np.array(targets)
            received.append(send(rows[stop - count : stop], self.axis.names[0], partners))
        return jnp.concatenate(received)


class Whole(NamedTuple):
    """The groups are the graph, which every part shares, and then the part's padding."""

    axis: Axis

    def spread(self, values: Array) -> Array:
        return jnp.concatenate([share(values, self.axis.names), jnp.zeros_like(values)])

    def add(self, sums: Array) -> Array:
        return sum_once(sums[:1], self.axis.names)

    def extreme(self, extremes: Array, *, largest: bool) -> Array:
        return extreme(extremes[:1], self.axis.names, largest=largest)
