"""Sums by node that grow block by block, and stay accurate for a node with very many edges.

As in `reducing/pieces.py`, such a node's rows are dealt out to pieces, which are added up at the
end. Here a piece takes more rows the more edges there are, so that they take next to no memory.
"""

import math
from typing import Literal, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, made_varying, resize, rows_at, starts_of, varying_axes
from ..reducing.pieces import deal
from ..reducing.reductions import zero_unless

Combine = Literal["sum", "max", "min"]

_FEWEST_ROWS, _MOST_ROWS, _PIECES = 64, 1024, 8192


def _piece_size(num_edges: int) -> int:
    """The rows of a piece, or up to twice as many."""
    return min(max(num_edges // _PIECES, _FEWEST_ROWS), _MOST_ROWS)


def scatter(total: jax.Array, targets: Array, rows: Array, reduce: Combine = "sum") -> jax.Array:
    """`total` with each of the `rows` combined into its target. Those with -1 are left out."""
    combine = getattr(total.at[targets], "add" if reduce == "sum" else reduce)
    return combine(rows.astype(total.dtype), mode="drop", wrap_negative_indices=False)


class Dealer(Protocol):
    def deal(self, targets: Array, rows: Array, owners: jax.Array) -> tuple[Array, jax.Array]:
        """The piece or -1 for each of the edges `rows`, and the `owners` with those pieces'."""


class ByDegree(NamedTuple):
    """Deals edges in any order. Each node has a number of pieces, mostly 0, and a first one."""

    counts: Array
    starts: Array

    @classmethod
    def of(cls, degrees: Array, num_edges: int) -> Self:
        size = _piece_size(num_edges)
        counts = jnp.where(degrees >= 2 * size, degrees // size, 0)
        return cls(counts, starts_of(counts))

    def deal(self, targets: Array, rows: Array, owners: jax.Array) -> tuple[Array, jax.Array]:
        rows = made_varying(rows, varying_axes(targets))  # or `vmap` of the `cond` would fail

        def to_pieces() -> tuple[Array, jax.Array]:
            counts = jnp.where(targets < 0, 0, rows_at(self.counts, targets))
            dealt = deal(rows, rows_at(self.starts, jnp.where(counts > 0, targets, 0)), counts)
            return dealt, scatter(owners, dealt, targets, "max")

        has_pieces = self.starts[-1] + self.counts[-1] > 0
        return jax.lax.cond(has_pieces, to_pieces, lambda: (jnp.full_like(targets, -1), owners))


class ByStretch(NamedTuple):
    """Deals sorted edges, and compiles more quickly. A piece belongs to a stretch's first node."""

    ids: Array

    def deal(self, targets: Array, rows: Array, owners: jax.Array) -> tuple[Array, jax.Array]:
        size = _piece_size(len(self.ids))
        firsts = jnp.asarray(resize(self.ids[::size], len(owners), -1))
        return jnp.where(rows_at(firsts, rows // size) == targets, rows // size, -1), firsts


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

    def add(self, dealer: Dealer, targets: Array, rows: Array, values: Array) -> "Sum":
        """With the `values` of the edges `rows` added at their `targets`, unless those are -1."""
        dealt, owners = dealer.deal(targets, rows, self.owners)
        nodes = scatter(self.nodes, jnp.where(dealt < 0, targets, -1), values)
        return Sum(nodes, scatter(self.pieces, dealt, values), owners)

    def result(self) -> jax.Array:
        """The pieces form a square. In each line, those of its first node are added up first."""
        side = math.isqrt(len(self.owners))
        owners = self.owners.reshape(side, side)
        is_first = owners == owners[:, :1]
        lines = zero_unless(is_first, self.pieces.reshape(side, side, *self.pieces.shape[1:]))
        nodes = scatter(self.nodes, jnp.where(is_first, -1, owners).ravel(), self.pieces)
        return scatter(nodes, owners[:, 0], lines.sum(axis=1))
