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
Targets: TypeAlias = tuple[tuple[str, ...], ...]
PLAIN: Targets = ((UNSHIFTED,),)


class Key(NamedTuple):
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


class Column(NamedTuple):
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
    targets: Targets = PLAIN
    lacking: int | None = None


class Collated(NamedTuple):
    """Some graphs, with the rows that each has in every set, and the node sets of each edge set."""

    num_graphs: int
    is_heterogeneous: bool
    sizes: dict[str, Counts]
    ends: dict[str, tuple[str, str]]
    columns: dict[Key, Column]


def concatenate(parts: Sequence[Collated]) -> Collated:
    """The graphs of all parts. A graph has no rows of a set or an attribute that it lacks."""
    firsts = list(itertools.accumulate((part.num_graphs for part in parts), initial=0))
    for part, first in zip(parts, firsts, strict=False):
        if part.is_heterogeneous != parts[0].is_heterogeneous:
            raise TypeError(
                f"only one of the graphs 0 and {first} is a HeteroData; a dataset needs one kind"
            )

    def all_counts(found: Sequence[Counts | None]) -> np.ndarray:
        filled = ([0] * p.num_graphs if x is None else x for p, x in zip(parts, found, strict=True))
        return np.fromiter(itertools.chain.from_iterable(filled), np.int64)

    names = dict.fromkeys(name for part in parts for name in part.sizes)
    sizes: dict[str, Counts] = {n: all_counts([p.sizes.get(n) for p in parts]) for n in names}
    columns = {}
    for key in dict.fromkeys(key for part in parts for key in part.columns):
        found = [part.columns.get(key) for part in parts]
        present = [column for column in found if column is not None]
        graphs = [first for first, column in zip(firsts, found, strict=False) if column is not None]
        lacking = firsts[found.index(None)] if len(present) < len(found) else None
        counts = all_counts([None if column is None else column.counts for column in found])
        columns[key] = join_columns(key, present, graphs.__getitem__)._replace(
            counts=counts, lacking=lacking
        )
    ends = {name: ends for part in parts for name, ends in part.ends.items()}
    return Collated(firsts[-1], parts[0].is_heterogeneous, sizes, ends, columns)


def join_columns(key: Key, parts: Sequence[Column], graph_of: Callable[[int], int]) -> Column:
    """The parts end to end. Part `i` starts at the graph `graph_of(i)`."""
    is_text = [part.values.dtype == object for part in parts]
    if any(is_text) and not all(is_text):
        raise ValueError(
            f"{key.label!r} is a string in graph {graph_of(is_text.index(True))}, and is none in "
            f"graph {graph_of(is_text.index(False))}. {how_to_drop(key)}"
        )
    arrays = [part.values for part in parts]
    values = join_rows(arrays, repr(key.label), lambda i: f"graph {graph_of(i)}")
    counts = list(itertools.chain.from_iterable(part.counts for part in parts))
    axis = next((part.axis for part in parts if len(part.values)), parts[0].axis)
    targets = _common_targets(list(dict.fromkeys(part.targets for part in parts)))
    return Column(values, counts, axis, targets)


def _common_targets(found: Sequence[Targets]) -> Targets:
    """The sets that are possible in every part."""
    width = max(map(len, found))
    if any(len(targets) not in (1, width) for targets in found):
        return ((),)
    widened = [targets * (width // len(targets)) for targets in found]
    return tuple(
        tuple(name for name in entries[0] if all(name in entry for entry in entries))
        for entries in zip(*widened, strict=True)
    )


def how_to_drop(key: Key) -> str:
    return f"To leave it out, pass owners={{{key.label!r}: None}}."
