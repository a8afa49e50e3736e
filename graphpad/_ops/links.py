"""What joins the groups of one part of a graph to those of the other parts.

A part has more groups than it shows: the rows of other parts that it points at, or one group for
its padding. A link *spreads* values from the groups that are shown to all, and combines them back.
"""

import itertools
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, gather, is_float
from .._core.graph_part import Axis, Rounds
from .whole_values import shared_with_parts, sum_over_parts


class Halo(NamedTuple):
    """The groups are a set's own rows, and then those that it receives. `Remote` has the fields."""

    axis: Axis
    sent: Array
    rounds: Rounds

    def spread(self, values: Array) -> Array:
        return jnp.concatenate([values, self._exchange(gather(values, self.sent))])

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
            by_part = rows.reshape(self.axis.size, len(rows) // self.axis.size, *rows.shape[1:])
            return jax.lax.all_to_all(by_part, self.axis.names, 0, 0).reshape(rows.shape)
        received, stops = [], itertools.accumulate(count for count, _ in self.rounds)
        for stop, (count, targets) in zip(stops, self.rounds, strict=True):
            pairs = [pair[::-1] if back else pair for pair in enumerate(targets)]
            received.append(jax.lax.ppermute(rows[stop - count : stop], self.axis.names, pairs))
        return jnp.concatenate(received)


class Whole(NamedTuple):
    """The groups are the graph, which every part shares, and then the part's padding."""

    axis: Axis

    def spread(self, values: Array) -> Array:
        return jnp.concatenate([shared_with_parts(values, self.axis), jnp.zeros_like(values)])

    def add(self, sums: Array) -> Array:
        return sum_over_parts(sums[:1], self.axis)

    def extreme(self, extremes: Array, *, largest: bool) -> Array:
        own = extremes[:1]
        found = (jax.lax.pmax if largest else jax.lax.pmin)(own, self.axis.names)
        if not is_float(own):
            return found
        # Between devices, `pmax` may drop a NaN.
        has_nan = jax.lax.psum(jnp.int32(jnp.isnan(own)), self.axis.names) > 0
        return jnp.where(has_nan, np.nan, found)


Link: TypeAlias = Halo | Whole
