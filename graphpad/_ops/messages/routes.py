"""The order in which a loop visits the edges.

A block of a loop has one or more *lanes* of edges. The lanes' messages are added up row by row
before they go to their nodes, and XLA does that in one pass which waits far less for memory.
"""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, owners_from_starts, rows_at, starts_of

BUNDLE_SIZE = 8


class Place(enum.Enum):
    """What an array has a row for. A shared array, such as a parameter, has no rows."""

    SENDERS = enum.auto()
    RECEIVERS = enum.auto()
    EDGES = enum.auto()
    SHARED = enum.auto()


ENDS = Place.SENDERS, Place.RECEIVERS


class MessageEdges(NamedTuple):
    """The first `num_real` edges are real. `by_sender` may be stale, or have no rows at all."""

    num_real: Array
    senders: Array
    receivers: Array
    by_sender: Array

    def is_real(self) -> Array:
        return jnp.arange(len(self.senders), dtype=np.int32) < self.num_real

    def end(self, place: Place) -> Array:
        return self.senders if place is Place.SENDERS else self.receivers


class Lane(NamedTuple):
    """Some edges of a block.

    Attributes:
        is_real: Whether each counts. The first is a real edge of the graph, if there is any.
        rows: Their numbers.
        take: From an array with a row for each edge of the graph, to their rows of it.
    """

    is_real: Array
    rows: Array
    take: Callable[[Array], Array]


class Route(Protocol):
    """The edges that each turn takes. A block is some consecutive turns."""

    @property
    def length(self) -> Array:
        """The number of turns that all real edges take."""

    def targets(self, edges: MessageEdges, end: Place, turns: Array) -> Array:
        """The node at this end for each turn, or -1."""

    def lanes(self, edges: MessageEdges, turns: Array) -> list[Lane]:
        """The edges of these turns, with one for each turn in each lane."""


class AsTheyLie(NamedTuple):
    """One lane of consecutive edges."""

    length: Array

    def targets(self, edges: MessageEdges, end: Place, turns: Array) -> Array:
        (lane,) = self.lanes(edges, turns)
        return jnp.where(lane.is_real, lane.take(edges.end(end)), -1)

    def lanes(self, edges: MessageEdges, turns: Array) -> list[Lane]:
        """The last block moves back, so that it lies inside the real edges."""
        first = jnp.maximum(jnp.minimum(turns[0], edges.num_real - len(turns)), 0)
        rows = turns - turns[0] + first

        def take(array: Array) -> Array:
            return jax.lax.dynamic_slice_in_dim(
                array, first, len(turns), allow_negative_indices=False
            )

        return [Lane((rows >= turns[0]) & (rows < edges.num_real), rows, take)]


class InBundles(NamedTuple):
    """Each turn takes a *bundle* of consecutive edges of one node, with one edge in each lane.

    If the edges turn out not to be in order, each is a bundle by itself.

    Attributes:
        length: The number of turns.
        is_sorted: Whether they are in order.
        order: The edges' numbers in that order, unless they lie so.
        nodes: The node of each bundle.
        offsets: For each node, what takes `BUNDLE_SIZE` times a bundle's number to its first edge.
        stops: For each node, where its edges end.
    """

    length: Array
    is_sorted: Array
    order: Array | None
    nodes: Array
    offsets: Array
    stops: Array

    @classmethod
    def of(cls, edges: MessageEdges, end: Place, degrees: Array) -> Self:
        order = edges.by_sender if end is Place.SENDERS else None
        is_sorted = _is_sorted(edges, edges.end(end), order)
        bundles = -(-degrees // BUNDLE_SIZE)
        firsts, starts = starts_of(bundles), starts_of(degrees)
        nodes = owners_from_starts(firsts, len(edges.senders) // BUNDLE_SIZE + len(degrees))
        length = jnp.where(is_sorted, firsts[-1] + bundles[-1], edges.num_real)
        return cls(length, is_sorted, order, nodes, starts - BUNDLE_SIZE * firsts, starts + degrees)

    def targets(self, edges: MessageEdges, end: Place, turns: Array) -> Array:
        nodes = jnp.where(
            self.is_sorted, rows_at(self.nodes, turns), rows_at(edges.end(end), turns)
        )
        return jnp.where(turns < self.length, nodes, -1)

    def lanes(self, edges: MessageEdges, turns: Array) -> list[Lane]:
        nodes = rows_at(self.nodes, turns)
        firsts = jnp.where(
            self.is_sorted, rows_at(self.offsets, nodes) + BUNDLE_SIZE * turns, turns
        )
        stops = jnp.where(self.is_sorted, rows_at(self.stops, nodes), turns + 1)
        begins = jnp.minimum(
            firsts, len(edges.senders) - BUNDLE_SIZE
        )  # of windows inside the arrays
        rows = begins[:, None] + jnp.arange(BUNDLE_SIZE, dtype=np.int32)[None]
        is_real = (rows >= firsts[:, None]) & (rows < jnp.minimum(stops, edges.num_real)[:, None])

        def windows(array: Array) -> Array:
            def window(begin: Array) -> Array:
                return jax.lax.dynamic_slice_in_dim(
                    array, begin, BUNDLE_SIZE, allow_negative_indices=False
                )

            return jax.vmap(window)(begins)

        if self.order is not None:
            rows = jnp.where(self.is_sorted, windows(self.order), rows)

        def lane(k: int) -> Lane:
            def take(array: Array) -> Array:
                return (windows(array) if self.order is None else rows_at(array, rows))[:, k]

            return Lane(is_real[:, k], rows[:, k], take)

        return [lane(k) for k in range(BUNDLE_SIZE)]


def _is_sorted(edges: MessageEdges, ids: Array, order: Array | None) -> Any:
    """Whether `order` lists each real edge once, by rising `ids`, as `sort_edges` would."""
    if order is None:
        return ((ids[:-1] <= ids[1:]) | ~edges.is_real()[1:]).all()
    ids, is_real = rows_at(ids, order), edges.is_real()
    rises = (ids[:-1] < ids[1:]) | ((ids[:-1] == ids[1:]) & (order[:-1] < order[1:]))
    is_inside = (order >= 0) & (order < edges.num_real)
    return (is_inside[0] | ~is_real[0]) & ((rises & is_inside[1:]) | ~is_real[1:]).all()
