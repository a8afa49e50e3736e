"""The two questions that a walk asks about the edges of some nodes.

`Eligible` says which edges they may draw, and a `Draw` says which of those they do. Any of the one
works with any of the other, in NumPy and under `jit`. An edge is known by its *place* in its set's
index, and a node by its number among those that draw, which is called an *owner*.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from ..._core.arrays import Array

T = TypeVar("T")

EdgeIndex: TypeAlias = Mapping[str, Array]


class EdgeRuns(NamedTuple):
    """Lists with an item for each of some stretches of places. Without `ends`, each is one edge."""

    owners: Array
    begins: Array
    ends: Array | None


class Eligible(Protocol):
    """The edges that some nodes may draw. An edge's *rank* is its number among its node's."""

    @property
    def counts(self) -> Array:
        """How many each node has. A hole has none."""

    def places(self, owners: Array, ranks: Array) -> Array:
        """Where some of them are."""

    def fold(self, add: Callable[[T, EdgeRuns], T], state: T) -> T:
        """Pass all of them to `add`, each once, in as many calls as it takes."""

    def one_run_each(self, owners: Array) -> EdgeRuns | None:
        """All edges of these nodes, if each node's always lie together. That spares a `fold`."""


class WantedDraws(NamedTuple):
    """The draws that are to be made. A *chooser* is a node with more eligible edges than it draws.

    Attributes:
        key: The random key.
        streams: For each node, a number that sets its draws apart from those of the others.
        fanout: How many edges a chooser draws.
        most_choosers: A static bound.
        owners: A list with the node of each draw.
        turns: The number of each draw among its node's. Thinning may have left some out.
    """

    key: Array
    streams: Array
    fanout: int
    most_choosers: int
    owners: Array
    turns: Array


class Draw(Protocol):
    def __call__(self, index: EdgeIndex, eligible: Eligible, wanted: WantedDraws) -> Array:
        """The place of the edge for each wanted draw. No node draws an edge twice."""
