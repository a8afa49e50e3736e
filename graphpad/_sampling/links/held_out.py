"""The parts that `split_edges` returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self, TypeGuard

import jax
import numpy as np

from ..._core.arrays import PyTree, rows_of_runs
from ..._core.features.coo import Coo
from ..._core.features.index import Index
from ..._core.features.ragged import Ragged
from ..._core.features.trees import Leaf, is_compound
from ..._core.frozen import Public
from ..index import pair_keys, places_in, values_by_row


class Split(NamedTuple):
    """The links of all parts. Pickles store the fields in this order.

    Attributes:
        ends: The node sets of their senders and of their receivers.
        pairs: Their `[links, 2]` ends, in order of sender and then of receiver.
        rows: The row of each in the edge set that was split.
        features: The features of those rows.
    """

    ends: tuple[str, str] = ("", "")
    pairs: np.ndarray = np.zeros((0, 2), np.int32)
    rows: np.ndarray = np.zeros(0, np.int32)
    features: PyTree = None


class HeldOut(np.ndarray, metaclass=Public):
    """A `HeldOut` is a `[links, 2]` array of links that `gp.split_edges` took out of a graph.

    `rows` and `features` are looked up by the pairs that the array holds when they are read. So
    they stay right through slices, copies and shuffles in place. A split by time may have one pair
    several times. Its parts remember which one each row is, through indexing and `copy`.

    >>> ring = gp.Graph.from_edges([0, 1, 2, 3], [1, 2, 3, 0], 4, edges={"year": [1, 2, 4, 3]})
    >>> part = gp.split_edges(ring, {"test": 0.25}, time="year")[1]["test"]
    >>> part.tolist(), part.rows.tolist(), part.features["year"].tolist()
    ([[2, 3]], [2], [4])
    """

    _split: Split
    _known: np.ndarray | None

    def __new__(cls, pairs: np.ndarray, split: tuple[Any, ...], known: Any) -> Self:
        # `split` has the fields of a `Split`, and `known` the places of the pairs in it.
        part = pairs.view(cls)
        part._split, part._known = Split(*split), known
        return part

    @property
    def rows(self) -> np.ndarray:
        """Return the row of each link in the edge set, as it was before the split."""
        return self._split.rows[self._places()]

    @property
    def features(self) -> PyTree:
        """Return the features of those rows."""
        return take_features(self._split.features, self._places())

    def _places(self) -> np.ndarray:
        pairs = np.asarray(self)
        if self._known is not None:
            if np.array_equal(self._split.pairs[self._known], pairs):
                return self._known
        elif pairs.shape[1:] == (2,) and pairs.dtype.kind in "iu":
            keys = pair_keys(*pairs.astype(np.int64).T)
            if (places := places_in(pair_keys(*self._split.pairs.T), keys)).min(initial=0) >= 0:
                return places
        raise AttributeError(
            "this array has other pairs than split_edges gave, so it has no rows or features; "
            "read them from the part before you change it, and reorder it as part[order]"
        )

    def __array_finalize__(self, source: Any) -> None:
        is_part = isinstance(source, HeldOut)
        self._split, self._known = (source._split, source._known) if is_part else (Split(), None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Arithmetic gives plain arrays."""
        return array[()] if return_scalar else np.asarray(array)

    def __getitem__(self, key: Any) -> Any:
        """An index that leaves no list of pairs gives a plain array."""
        found = super().__getitem__(key)
        if not isinstance(found, HeldOut):
            return found
        if found.shape[1:] != (2,):
            return np.asarray(found)
        if self._known is not None and self.shape == (len(self._known), 2):
            found._known = np.broadcast_to(self._known[:, None], self.shape)[key][:, 0]
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldOut, (np.asarray(self), tuple(self._split), self._known)


def has_rows(ids: object) -> TypeGuard[HeldOut]:
    """Whether some `ids` are a part, with pairs that `split_edges` gave."""
    return isinstance(ids, HeldOut) and hasattr(ids, "rows")


def links_of_all_parts(
    part: HeldOut, ends: tuple[str, str], num_rows: Mapping[str, int]
) -> tuple[np.ndarray, PyTree]:
    """The links of a part's whole split, as pairs in the node sets `ends`, and their features."""
    split = part._split
    is_turned = split.ends != ends and split.ends == ends[::-1]
    pairs = split.pairs[:, ::-1] if is_turned else split.pairs
    kept = np.flatnonzero((pairs < [num_rows[end] for end in ends]).all(axis=1))
    return pairs[kept], take_features(split.features, kept)


def take_features(features: PyTree, rows: np.ndarray) -> PyTree:
    """Some rows of NumPy features, in any order."""
    return jax.tree.map(lambda leaf: _take(leaf, rows), features, is_leaf=is_compound)


def _take(leaf: Leaf, rows: np.ndarray) -> Leaf:
    if isinstance(leaf, Index):
        return leaf.replace(values=leaf.values[rows])
    if isinstance(leaf, Ragged):
        lengths = []
        for splits in leaf.splits:
            counts, rows = _items_of(np.asarray(splits), rows)
            lengths.append(counts)
        return Ragged.from_lengths(leaf.values[rows], lengths)
    if isinstance(leaf, Coo):
        indices, shape = np.asarray(leaf.indices), leaf.dense_shape.tolist()
        index = values_by_row(indices[:, 0], shape[0])
        counts, entries = _items_of(index["starts"], rows)
        entries = index["rows"][entries] if "rows" in index else entries
        indices = np.column_stack([np.arange(len(rows)).repeat(counts), indices[entries, 1:]])
        return Coo(indices, leaf.values[entries], [len(rows), *shape[1:]])
    return leaf[rows]


def _items_of(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many items each of some `rows` owns, and the numbers of all those items."""
    counts = starts[rows + 1] - starts[rows]
    return counts, rows_of_runs(starts[rows], counts)
