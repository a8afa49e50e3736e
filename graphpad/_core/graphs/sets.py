"""Named sets of rows: nodes, and edges between rows."""

from collections.abc import Mapping
from typing import Any, Self, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import INT32_MAX, Array, ArrayLike, PyTree, as_count, as_int32, describe, is_traced
from ..features.coo import Coo
from ..features.index import Index
from ..features.ragged import Ragged
from ..features.trees import (
    as_features,
    check_row_counts,
    describe_features,
    is_compound,
    leaf_row_count,
    named_leaves,
)
from ..frozen import Node, unchecked

# A set that was taken from a padded graph notes that graph's padding, for a graph that is built
# from it. The note is no part of the pytree.
_PaddingNote: TypeAlias = tuple[Array, ...]
OF_A_PART: _PaddingNote = ()  # No graph can be built from a set with this note.


class NodeSet(Node):
    """A `NodeSet` holds rows that are grouped by graph, together with their features.

    Args:
        sizes: How many rows each graph has. An int stands for one graph.
        features: A pytree with one row for each node, or `None`. Its leaves may be arrays, or of
            the types `Index`, `Ragged` and `Coo`.
        num_rows: The total number of rows. It is needed only if `sizes` is traced and no feature
            shows the total.

    >>> gp.NodeSet([2, 1], {"mass": np.ones(3, np.float32)})
    NodeSet(rows=3, features={'mass': float32[3]})
    """

    # `_marker` has one bool per row. It is there only when no feature's shape shows the row count,
    # which cannot be static data: graphs of all sizes share one tree structure.
    _children = ("sizes", "features", "_marker")

    sizes: Array
    features: PyTree
    _marker: Array | None
    _padding: _PaddingNote | None = None

    def __init__(
        self, sizes: ArrayLike, features: PyTree = None, *, num_rows: int | None = None
    ) -> None:
        sizes = as_sizes(sizes, "sizes")
        _check_total(sizes, num_rows)
        self._build(sizes, features, num_rows, "features")

    def _build(self, sizes: Array, features: PyTree, num_rows: int | None, owner: str) -> Self:
        features = as_features(features, owner)
        leaves = [leaf for _, leaf in named_leaves(features)]
        shown = (
            num_rows,
            total_rows(sizes),
            *(leaf_row_count(leaf, sizes.ndim - 1) for leaf in leaves),
        )
        rows = next((count for count in shown if count is not None), None)
        if rows is None:
            raise ValueError("sizes is traced and no feature shows the row count; pass num_rows")
        check_row_counts(features, owner, rows, sizes.shape[:-1])
        marker = row_marker(sizes, rows) if needs_marker(leaves) else None
        return self._set(sizes=sizes, features=features, _marker=marker)

    @property
    def num_rows(self) -> int:
        """Return the number of rows, padding included. It is always a Python int."""
        leaves = [self._marker, *(leaf for _, leaf in named_leaves(self.features))]
        leaf = next(x for x in leaves if x is not None and not isinstance(x, (Ragged, Coo)))
        return (leaf.values if isinstance(leaf, Index) else leaf).shape[self.sizes.ndim - 1]

    def replace(self, **changes: Any) -> Self:
        """Return a copy with new `sizes`, `features` or `num_rows`.

        >>> gp.NodeSet([2, 1]).replace(features=[7, 8, 9]).features.tolist()
        [7, 8, 9]
        """
        if "sizes" in changes:
            return type(self)(**{"features": self.features, **changes})
        return self._with("features", **changes)

    def _with(self, owner: str, **changes: Any) -> Self:
        _check_total(self.sizes, changes.get("num_rows"))
        fields = {"features": self.features, "num_rows": self.num_rows, **changes}
        replaced = unchecked(type(self))._build(self.sizes, owner=owner, **fields)
        return noting_padding(replaced, self._padding)

    def __repr__(self) -> str:
        return f"NodeSet(rows={_rows_text(self)}, features={describe_features(self.features)})"


class EdgeSet(Node):
    """An `EdgeSet` holds rows that each join a sender to a receiver, with their features.

    If an edge has more than two ends, put each further end into `features` as an `Index`.

    Args:
        sizes: How many edges each graph has. An int stands for one graph.
        senders: An `Index` that says where each edge starts. It may point into any set, even a set
            of edges.
        receivers: An `Index` that says where each edge ends. It too may point into any set.
        features: A pytree with one row for each edge, or `None`. Its leaves may be arrays, or of
            the types `Index`, `Ragged` and `Coo`.

    >>> gp.EdgeSet(2, gp.Index([0, 1], "author"), gp.Index([0, 0], "paper"))
    EdgeSet(rows=2, 'author' -> 'paper', features=None)
    """

    _children = ("sizes", "senders", "receivers", "features")

    sizes: Array
    senders: Index
    receivers: Index
    features: PyTree
    _padding: _PaddingNote | None = None

    def __init__(
        self, sizes: ArrayLike, senders: Index, receivers: Index, features: PyTree = None
    ) -> None:
        self._build(as_sizes(sizes, "sizes"), senders, receivers, features, "features")

    def _build(
        self,
        sizes: Array,
        senders: Index,
        receivers: Index,
        features: PyTree,
        owner: str,
        rows: int | None = None,
    ) -> Self:
        for name, end in (("senders", senders), ("receivers", receivers)):
            if not isinstance(end, Index):
                raise TypeError(
                    f'{name} must say which set it points into: use gp.Index(values, into="...") '
                    f"in place of {describe(end)}"
                )
        features = as_features(features, owner)
        self._set(sizes=sizes, senders=senders, receivers=receivers, features=features)
        rows = next(n for n in (rows, total_rows(sizes), self.num_rows) if n is not None)
        for name, tree in (("senders", senders), ("receivers", receivers), (owner, features)):
            check_row_counts(tree, name, rows, sizes.shape[:-1])
        return self

    @property
    def num_rows(self) -> int:
        """Return the number of edges, padding included. It is always a Python int."""
        return self.senders.values.shape[self.sizes.ndim - 1]

    def replace(self, **changes: Any) -> Self:
        """Return a copy with new `sizes`, `senders`, `receivers` or `features`.

        >>> writes = gp.EdgeSet(2, gp.Index([0, 1], "author"), gp.Index([0, 0], "paper"))
        >>> writes.replace(senders=writes.receivers, receivers=writes.senders)
        EdgeSet(rows=2, 'paper' -> 'author', features=None)
        """
        if "sizes" in changes:
            return type(self)(**self._arguments() | changes)
        return self._with("features", **changes)

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._children}

    def _with(self, owner: str, **changes: Any) -> Self:
        fields = self._arguments() | changes
        replaced = unchecked(type(self))._build(owner=owner, rows=self.num_rows, **fields)
        return noting_padding(replaced, self._padding)

    def __repr__(self) -> str:
        ends = f"{self.senders.into!r} -> {self.receivers.into!r}"
        return (
            f"EdgeSet(rows={_rows_text(self)}, {ends}, features={describe_features(self.features)})"
        )


def named_node_set(name: str, sizes: Array, features: PyTree) -> NodeSet:
    """A `NodeSet` whose errors call it `name`."""
    return unchecked(NodeSet)._build(sizes, features, None, name)


def named_edge_set(
    name: str, sizes: Array, senders: Index, receivers: Index, features: PyTree
) -> EdgeSet:
    """An `EdgeSet` whose errors call it `name`."""
    return unchecked(EdgeSet)._build(sizes, senders, receivers, features, name)


def replace_in_set(name: str, rows: NodeSet | EdgeSet, **changes: Any) -> NodeSet | EdgeSet:
    """A copy of the set called `name`, with the same sizes."""
    return rows._with(name, **changes)


Rows = TypeVar("Rows", bound=NodeSet | EdgeSet)


def noting_padding(rows: Rows, padding: _PaddingNote | None) -> Rows:
    """A new set, which is of a graph with this padding."""
    if padding is not None:
        rows._set(_padding=tuple(padding))
    return rows


def shared_padding(sets: Mapping[str, NodeSet | EdgeSet]) -> _PaddingNote | None:
    """The padding of the graph that any of these sets were taken from."""
    noted = [(name, rows._padding) for name, rows in sets.items() if rows._padding is not None]
    if parted := [name for name, padding in noted if not padding]:
        raise TypeError(
            f'"{parted[0]}" has only one part of a graph\'s rows, so it makes no graph by itself; '
            "use part.replace(sets=...)"
        )
    for name, (num_real, _) in noted[1:]:
        first, (expected, _) = noted[0]
        if num_real is not expected and (
            is_traced(num_real, expected) or not np.array_equal(num_real, expected)
        ):
            raise ValueError(
                f'"{first}" and "{name}" are from different padded graphs, so it is unclear which '
                "rows are real; use graph.replace(sets=...) on the graph whose padding they have"
            )
    return noted[0][1] if noted else None


def placeholder_node_set(features: PyTree, sizes: int = 0) -> NodeSet:
    """A `NodeSet` with numbers in place of its arrays, as a skeleton has."""
    marker = 0 if needs_marker(jax.tree.leaves(features, is_leaf=is_compound)) else None
    return unchecked(NodeSet, sizes=sizes, features=features, _marker=marker)


def marker_of(rows: NodeSet) -> Any:
    return rows._marker


def as_sizes(sizes: ArrayLike, what: str) -> Array:
    array = as_int32(sizes, what)
    if array.ndim > 1:
        raise ValueError(f"{what} must be an int or a vector, got {describe(array)}")
    return array.reshape(-1)


def total_rows(sizes: Array) -> int | None:
    """The sum of a concrete vector of sizes; `None` if it is traced or stacked."""
    if is_traced(sizes) or sizes.ndim > 1:
        return None
    sizes = np.asarray(sizes)
    if sizes.size and sizes.min() < 0:
        graph = int(sizes.argmin())
        raise ValueError(f"sizes cannot be negative, and graph {graph} has {sizes[graph]} rows")
    total = int(sizes.sum(dtype=np.int64))
    if total > INT32_MAX:
        raise ValueError(
            f"a set in a Graph holds at most {INT32_MAX} rows, and this one has {total}; "
            "a Dataset on the host can hold more"
        )
    return total


def _check_total(sizes: Array, num_rows: int | None) -> None:
    if num_rows is not None and total_rows(sizes) not in (None, as_count(num_rows, "num_rows")):
        raise ValueError(f"num_rows is {num_rows}, but the sizes add up to {total_rows(sizes)}")


def needs_marker(leaves: list[Any]) -> bool:
    return all(isinstance(leaf, (Ragged, Coo)) for leaf in leaves)


def row_marker(sizes: Array, num_rows: int) -> Array:
    """One bool for each row, whose shape shows under `jit` how many a set with no features has.

    A static number would give graphs of each size their own pytree structure. An array of shape
    `[rows, 0]` would not do either, because Orbax refuses arrays of size zero.
    """
    shape = (*sizes.shape[:-1], num_rows)
    if isinstance(sizes, np.ndarray):
        return np.zeros(shape, bool)
    # Always false, but computed from the data, so that it is sharded and mapped as the data is.
    return jnp.broadcast_to((sizes < 0).any(axis=-1, keepdims=True), shape)


def _rows_text(rows: NodeSet | EdgeSet) -> str:
    try:
        return str(rows.num_rows)
    except (AttributeError, IndexError, StopIteration):  # the leaves are placeholders
        return "?"
