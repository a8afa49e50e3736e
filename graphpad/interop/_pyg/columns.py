"""The attributes of any number of PyG's graphs, by column, before each is given to a set."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._core.graphs.schema import GLOBALS
from .._joining import join_rows

EDGE_INDEX = "edge_index"
UNSHIFTED = ""  # This stands for a set's name where PyG adds nothing to a value.

Counts: TypeAlias = Sequence[int] | np.ndarray

# The sets whose size is what PyG adds to an attribute, the likeliest first. There is one entry for
# all values, or one for each value in a row. An entry is empty if no set has such a size.
PygTargets: TypeAlias = tuple[tuple[str, ...], ...]
PLAIN: PygTargets = ((UNSHIFTED,),)


class PygKey(NamedTuple):
    """An attribute. In a `HeteroData`, `store` is its set or `"globals"`, and otherwise `None`."""

    store: str | None
    name: str

    @property
    def label(self) -> str:
        """Its name in messages and in `owners`."""
        return self.name if self.store in (None, GLOBALS) else f"{self.store}/{self.name}"

    @property
    def own_set(self) -> str:
        """The name of the set that these indices make, if they make one."""
        if self.name == EDGE_INDEX:
            return self.store or "edges"
        return self.name if self.store in (None, GLOBALS) else f"{self.store}__{self.name}"


class PygColumn(NamedTuple):
    """One attribute of all graphs.

    Attributes:
        values: The rows of all graphs in order, on the first axis. Indices count from the start of
            their own graph, and strings have the dtype `object`.
        counts: The rows of each graph.
        axis: The axis on which PyG has the rows, or `None` if it stacks one row for each graph.
        targets: What the values may point into.
        lacking: The first graph that does not have the attribute, if there is one.
    """

    values: np.ndarray
    counts: Counts
    axis: int | None = 0
    targets: PygTargets = PLAIN
    lacking: int | None = None


class Collated(NamedTuple):
    """Some graphs, with the rows that each has in every set, and the node sets of each edge set."""

    num_graphs: int
    is_heterogeneous: bool
    sizes: dict[str, Counts]
    ends: dict[str, tuple[str, str]]
    columns: dict[PygKey, PygColumn]


def concatenate(pieces: Sequence[Collated]) -> Collated:
    """The graphs of all pieces. A graph has no rows of a set or an attribute that it lacks."""
    firsts = list(itertools.accumulate((piece.num_graphs for piece in pieces), initial=0))
    for piece, first in zip(pieces, firsts, strict=False):
        if piece.is_heterogeneous != pieces[0].is_heterogeneous:
            raise TypeError(
                f"only one of the graphs 0 and {first} is a HeteroData; a dataset needs one kind"
            )

    def all_counts(found: Sequence[Counts | None]) -> np.ndarray:
        filled = (
            [0] * p.num_graphs if x is None else x for p, x in zip(pieces, found, strict=True)
        )
        return np.fromiter(itertools.chain.from_iterable(filled), np.int64)

    names = dict.fromkeys(name for piece in pieces for name in piece.sizes)
    sizes: dict[str, Counts] = {n: all_counts([p.sizes.get(n) for p in pieces]) for n in names}
    columns = {}
    for key in dict.fromkeys(key for piece in pieces for key in piece.columns):
        found = [piece.columns.get(key) for piece in pieces]
        present = [column for column in found if column is not None]
        graphs = [first for first, column in zip(firsts, found, strict=False) if column is not None]
        lacking = firsts[found.index(None)] if len(present) < len(found) else None
        counts = all_counts([None if column is None else column.counts for column in found])
        columns[key] = join_columns(key, present, graphs.__getitem__)._replace(
            counts=counts, lacking=lacking
        )
    ends = {name: ends for piece in pieces for name, ends in piece.ends.items()}
    return Collated(firsts[-1], pieces[0].is_heterogeneous, sizes, ends, columns)


def join_columns(
    key: PygKey, pieces: Sequence[PygColumn], graph_of: Callable[[int], int]
) -> PygColumn:
    """The pieces end to end. Piece `i` starts at the graph `graph_of(i)`."""
    is_text = [piece.values.dtype == object for piece in pieces]
    if any(is_text) and not all(is_text):
        raise ValueError(
            f"{key.label!r} is a string in graph {graph_of(is_text.index(True))}, and is none in "
            f"graph {graph_of(is_text.index(False))}. {how_to_drop(key)}"
        )
    arrays = [piece.values for piece in pieces]
    values = join_rows(arrays, repr(key.label), lambda i: f"graph {graph_of(i)}")
    counts = list(itertools.chain.from_iterable(piece.counts for piece in pieces))
    axis = next((piece.axis for piece in pieces if len(piece.values)), pieces[0].axis)
    targets = _common_targets(list(dict.fromkeys(piece.targets for piece in pieces)))
    return PygColumn(values, counts, axis, targets)


def _common_targets(found: Sequence[PygTargets]) -> PygTargets:
    """The sets that are possible in every piece."""
    width = max(map(len, found))
    if any(len(targets) not in (1, width) for targets in found):
        return ((),)
    widened = [targets * (width // len(targets)) for targets in found]
    return tuple(
        tuple(name for name in entries[0] if all(name in entry for entry in entries))
        for entries in zip(*widened, strict=True)
    )


def how_to_drop(key: PygKey) -> str:
    return f"To leave it out, pass owners={{{key.label!r}: None}}."
