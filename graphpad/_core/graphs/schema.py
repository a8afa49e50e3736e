"""The structure that all graphs of one schema share, worked out once and cached.

A schema sees a graph as *axes* and *columns*. Each set is an axis. So is `"globals"`, where every
graph owns one row, and so are the levels of a ragged feature and the entries of a sparse one. A
column is an array along one axis, and some columns point into an axis: an `Index`, and the row
that owns each ragged or sparse value. Batching and padding know nothing else about a graph.
"""

import functools
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import jax

from ..features.coo import Coo
from ..features.index import Index
from ..features.ragged import Ragged
from ..features.trees import Path, label_of, named_leaves
from .sets import EdgeSet, marker_of

GLOBALS, SEEDS = "globals", "seeds"

# For each set of a sample but its seeds, the most real rows within 0, 1, 2 and so on hops.
Hops = tuple[tuple[str, tuple[int, ...]], ...]

Kind = Literal["dense", "index", "ragged", "sparse"]


class Column(NamedTuple):
    label: str
    axis: str
    into: str | None = None


class Field(NamedTuple):
    """One feature, or one end of an edge set."""

    label: str  # for messages, specs and budgets, such as "nodes/position"
    key: str  # what users call it within its owner, such as "position" or "senders"
    kind: Kind
    owner: str
    path: Path | None  # within the owner's features; None for an end of an edge set
    leaves: slice  # where its arrays are among the graph's leaves
    columns: range  # its columns; the last holds the values


class Subtree(NamedTuple):
    """A set, its features, or the globals: which of a graph's leaves they have, and how nested."""

    owner: str
    leaves: slice
    treedef: Any


class Schema:
    """The axes and columns of the graphs whose `(sets, globals)` have structure `treedef`.

    Attributes:
        sets: The names of all sets, and `edge_sets` those of the edge sets.
        axes: `"globals"`, the sets, and then the axes of ragged and sparse features.
        fields: Each end and each feature; `compounds` are the ragged and sparse ones, and
            `sparse` the sparse ones.
        columns: The columns of all fields, in order.
        links: Each `(axis, into)` for which a column along `axis` points into `into`.
        skeleton: The `(sets, globals)` with each leaf's number in its place.
        hops: They are empty, except in the schema that a sampler's batch keeps for itself.
        plain: The schema without `hops`. Only this one leaves the graph, so that whatever is made
            from its columns is an ordinary graph.

    The attributes that end in `leaves` say where a graph's arrays lie, and are for the core alone.
    """

    def __init__(self, treedef: Any) -> None:
        self.treedef, self.plain = treedef, self
        self.hops: Hops = ()
        self.num_leaves: int = treedef.num_leaves
        self._hash = hash(treedef)
        self.skeleton = sets, globals_ = treedef.unflatten(range(self.num_leaves))
        self.sets: tuple[str, ...] = tuple(sets)
        self.edge_sets = tuple(name for name in sets if isinstance(sets[name], EdgeSet))
        self.size_leaves: dict[str, int] = {name: sets[name].sizes for name in sets}
        self.marker_leaves: dict[str, int] = {}
        self.axes = [GLOBALS, *sets]
        self.fields: list[Field] = []
        self.columns: list[Column] = []

        for name, rows in sets.items():
            if isinstance(rows, EdgeSet):
                self._add(f"{name}.senders", "senders", name, None, rows.senders)
                self._add(f"{name}.receivers", "receivers", name, None, rows.receivers)
            elif marker_of(rows) is not None:
                self.marker_leaves[name] = marker_of(rows)
            for path, leaf in named_leaves(rows.features):
                self._add_feature(name, path, leaf)
        for path, leaf in named_leaves(globals_):
            self._add_feature(GLOBALS, path, leaf)

        plain = [f for f in self.fields if f.kind in ("dense", "index")]
        self.row_leaves = {f.owner: f.leaves.start for f in reversed(plain)} | self.marker_leaves
        self.compounds = [f for f in self.fields if f.kind in ("ragged", "sparse")]
        self.sparse = [f for f in self.fields if f.kind == "sparse"]
        self.links = sorted({(c.axis, c.into) for c in self.columns if c.into is not None})
        self.leaf_labels = self._leaf_labels()
        self.attribute_leaves = _attribute_leaves(sets, globals_)
        self.set_leaves = {name: _subtree(name, rows) for name, rows in sets.items()}

    def _add_feature(self, owner: str, path: Path, leaf: Any) -> None:
        key = "/".join(map(str, path))
        taken = {f.key for f in self.fields if f.owner == owner and f.path is not None}
        while key in taken:
            key += "'"  # {"a/b": x} beside {"a": {"b": y}}
        self._add(label_of(owner, path), key, owner, path, leaf)

    def _add(self, label: str, key: str, owner: str, path: Path | None, leaf: Any) -> None:
        while any(label == field.label for field in self.fields):
            label += "'"  # as for a key, or for the set "a/b" beside the feature "b" of "a"
        kind: Kind
        if isinstance(leaf, Index):
            if leaf.into not in self.sets:
                raise ValueError(
                    f'"{label}" points into "{leaf.into}", but the sets are {list(self.sets)}'
                )
            kind, columns = "index", [Column(label, owner, leaf.into)]
        elif isinstance(leaf, Ragged):
            levels = [f"{label}.level{k}" for k in range(1, len(leaf.splits))] + [f"{label}.values"]
            columns = [Column(label, *link) for link in zip(levels, [owner, *levels], strict=False)]
            kind, columns = "ragged", [*columns, Column(label, levels[-1])]
        elif isinstance(leaf, Coo):
            entries = Column(label, f"{label}.values")
            kind, columns = "sparse", [entries._replace(into=owner), entries, entries]
        else:
            kind, columns = "dense", [Column(label, owner)]
        for axis in dict.fromkeys(column.axis for column in columns if column.axis != owner):
            if axis in self.axes:
                raise ValueError(f'"{axis}" names both a set and a part of "{label}"; rename one')
            self.axes.append(axis)
        span = range(len(self.columns), len(self.columns) + len(columns))
        self.fields.append(Field(label, key, kind, owner, path, _span_of(leaf), span))
        self.columns += columns

    def _leaf_labels(self) -> list[str]:
        labels = {leaf: f"{name}.sizes" for name, leaf in self.size_leaves.items()}
        labels |= {leaf: f"{name}.rows" for name, leaf in self.marker_leaves.items()}
        for field in self.fields:
            parts = {
                "ragged": [".values", *(f".splits{k}" for k in range(len(field.columns) - 1))],
                "sparse": [".indices", ".values", ".dense_shape"],
            }.get(field.kind, [""])
            labels |= {i: field.label + part for i, part in enumerate(parts, field.leaves.start)}
        return [labels[i] for i in range(self.num_leaves)]

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Schema):
            return self is other
        return self.treedef == other.treedef and self.hops == other.hops

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        hops = [f"hops={dict(self.hops)}"] if self.hops else []
        return f"Schema({', '.join(self.leaf_labels + hops)})"


@functools.lru_cache(maxsize=1024)
def schema_for(treedef: Any) -> Schema:
    return Schema(treedef)


@functools.lru_cache(maxsize=1024)
def schema_with_hops(plain: Schema, hops: Hops) -> Schema:
    if not hops:
        return plain
    schema = Schema(plain.treedef)
    schema.plain, schema.hops = plain, hops
    return schema


def schema_of_skeleton(skeleton: Any) -> Schema:
    return schema_for(jax.tree.structure(skeleton))


def state_with_skeleton(fields: Mapping[str, Any]) -> dict[str, Any]:
    """An object's attributes for pickling, with its `_schema` spelled in public classes."""
    state = dict(fields)
    schema = state.pop("_schema")
    return state | {"skeleton": schema.skeleton} | ({"hops": schema.hops} if schema.hops else {})


def fields_with_schema(state: Mapping[str, Any]) -> dict[str, Any]:
    """The way back from `state_with_skeleton`."""
    fields = dict(state)
    plain = schema_of_skeleton(fields.pop("skeleton"))
    fields["_schema"] = schema_with_hops(plain, fields.pop("hops", ()))
    return fields


def _span_of(tree: Any) -> slice:
    """The leaves that a subtree of a skeleton stands for, which always lie together."""
    numbers = jax.tree.leaves(tree)
    return slice(numbers[0], numbers[-1] + 1) if numbers else slice(0)


def _subtree(owner: str, tree: Any) -> Subtree:
    return Subtree(owner, _span_of(tree), jax.tree.structure(tree))


def _attribute_leaves(sets: Any, globals_: Any) -> dict[str, Any]:
    """Where `graph.nodes` and its like lie.

    Sizes and ends have a leaf's number. Features have a `Subtree`, or only its slice of the leaves
    if they are one array or `None`, and so have no container.
    """

    def features(owner: str, tree: Any) -> slice | Subtree:
        return _span_of(tree) if tree is None or isinstance(tree, int) else _subtree(owner, tree)

    parts: dict[str, Any] = {GLOBALS: features(GLOBALS, globals_)}
    for name, sizes in (("nodes", "n_node"), ("edges", "n_edge")):
        if name in sets:
            parts |= {name: features(name, sets[name].features), sizes: sets[name].sizes}
    if isinstance(edges := sets.get("edges"), EdgeSet):
        parts |= {"senders": edges.senders.values, "receivers": edges.receivers.values}
    return parts
