"""Sums by node that grow block by block, and stay accurate for a node with very many edges.

As in `pieces.py`, such a node's rows are dealt out to pieces, which are added up at the end. Here a
piece takes more rows the more edges there are, so that the pieces take next to no memory.
"""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, gather, starts_of
from ..pieces import deal
from ..reductions import zero_unless

_FEWEST_ROWS, _MOST_ROWS, _PIECES = 64, 1024, 8192


def _piece_size(num_edges: int) -> int:
    """The rows of a piece, or up to twice as many."""
    return min(max(num_edges // _PIECES, _FEWEST_ROWS), _MOST_ROWS)


def scatter(total: jax.Array, targets: Array, rows: Array, reduce: str = "sum") -> jax.Array:
    """`total` with each of the `rows` combined into its target. Those with -1 are left out."""
    combine = getattr(total.at[targets], "add" if reduce == "sum" else reduce)
    return combine(rows.astype(total.dtype), mode="drop", wrap_negative_indices=False)


class Dealer(NamedTuple):
    """For each node, its number of pieces, which is 0 for most, and the first of them."""

    counts: Array
    starts: Array

    @classmethod
    def of(cls, degrees: Array, num_edges: int) -> Self:
        size = _piece_size(num_edges)
        counts = jnp.where(degrees >= 2 * size, degrees // size, 0)
        return cls(counts, starts_of(counts))

    def pieces_for(self, targets: Array, turns: Array) -> Array:
        """The piece for each row, or -1. No two rows of a sum have the same turn."""
        counts = jnp.where(targets < 0, 0, gather(self.counts, targets))
        return deal(turns, gather(self.starts, jnp.where(counts > 0, targets, 0)), counts)


class Sum(NamedTuple):
    """What has been added to each node and to each piece, and each piece's node or -1."""

    nodes: jax.Array
    pieces: jax.Array
    owners: jax.Array

    @classmethod
    def of(cls, zeros: jax.Array, num_edges: int) -> Self:
        side = math.isqrt(num_edges // _piece_size(num_edges)) + 1
        pieces = jnp.zeros_like(zeros, shape=(side * side, *zeros.shape[1:]))
        return cls(zeros, pieces, jnp.full_like(zeros, -1, np.int32, (side * side,)))

    def add(self, dealer: Dealer, targets: Array, turns: Array, rows: Array) -> "Sum":
        def deal_out() -> tuple[Array, Array]:
            dealt = dealer.pieces_for(targets, turns)
            return dealt, scatter(self.owners, dealt, targets, "max")

        has_pieces = dealer.starts[-1] + dealer.counts[-1] > 0
        dealt, owners = jax.lax.cond(has_pieces, deal_out, lambda: (jnp.full_like(targets, -1), self.owners))
        nodes = scatter(self.nodes, jnp.where(dealt < 0, targets, -1), rows)
        return Sum(nodes, scatter(self.pieces, dealt, rows), owners)

    def result(self) -> jax.Array:
        """The pieces form a square. In each line, those of its first node are added up first."""
        side = math.isqrt(len(self.owners))
        owners = self.owners.reshape(side, side)
        is_first = owners == owners[:, :1]
        lines = zero_unless(is_first, self.pieces.reshape(side, side, *self.pieces.shape[1:]))
        nodes = scatter(self.nodes, jnp.where(is_first, -1, owners).ravel(), self.pieces)
        return scatter(nodes, owners[:, 0], lines.sum(axis=1))
