"""The structure that all graphs of one schema share, worked out once and cached.

A form sees a graph as *axes* and *columns*. Each set is an axis. So is `"globals"`, where every
graph owns one row, and so are the levels of a ragged feature and the entries of a sparse one. A
column is an array along one axis, and some columns point into an axis: an `Index`, and the row
that owns each ragged or sparse value. Batching and padding know nothing else about a graph.
"""

import functools
from typing import Any, Literal, NamedTuple

import jax

from .coo import Coo
from .features import Path, label_of, leaves_of
from .index import Index
from .ragged import Ragged
from .sets import EdgeSet

GLOBALS = "globals"

Kind = Literal["dense", "index", "ragged", "sparse"]


class Column(NamedTuple):
    label: str
    axis: str
    into: str | None = None


class Field(NamedTuple):
    """One feature, or one end of an edge set."""

    label: str
    kind: Kind
    owner: str
    path: Path | None  # within the owner's features; None for an end of an edge set
    leaves: tuple[int, ...]  # where its arrays are among the graph's leaves
    columns: range  # its columns; the last holds the values


class Form:
    """The axes and columns of the graphs whose `(sets, globals)` have structure `treedef`."""

    def __init__(self, treedef: Any) -> None:
        self.treedef = treedef
        self.num_leaves: int = treedef.num_leaves
        self._hash = hash(treedef)
        sets, globals_ = treedef.unflatten(range(self.num_leaves))
        self.sets: tuple[str, ...] = tuple(sets)
        self.edge_sets = tuple(name for name in sets if isinstance(sets[name], EdgeSet))
        self.size_leaves: dict[str, int] = {name: sets[name].sizes for name in sets}
        self.marker_leaves: dict[str, int] = {}
        self.axes = [GLOBALS, *sets]
        self.fields: list[Field] = []
        self.columns: list[Column] = []

        for name, rows in sets.items():
            if isinstance(rows, EdgeSet):
                self._add(f"{name}.senders", name, None, rows.senders)
                self._add(f"{name}.receivers", name, None, rows.receivers)
            elif rows._marker is not None:
                self.marker_leaves[name] = rows._marker
            for path, leaf in leaves_of(rows.features):
                self._add(label_of(name, path), name, path, leaf)
        for path, leaf in leaves_of(globals_):
            self._add(label_of(GLOBALS, path), GLOBALS, path, leaf)

        plain = [f for f in self.fields if f.kind in ("dense", "index")]
        self.row_leaves = {f.owner: f.leaves[0] for f in reversed(plain)} | self.marker_leaves
        self.sparse = [f for f in self.fields if f.kind == "sparse"]
        self.links = sorted({(c.axis, c.into) for c in self.columns if c.into is not None})
        self.leaf_labels = self._leaf_labels()

    def _add(self, label: str, owner: str, path: Path | None, leaf: Any) -> None:
        while any(label == field.label for field in self.fields):
            label += "'"  # {"a/b": x} beside {"a": {"b": y}}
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
        self.fields.append(Field(label, kind, owner, path, tuple(jax.tree.leaves(leaf)), span))
        self.columns += columns

    def _leaf_labels(self) -> list[str]:
        labels = {leaf: f"{name}.sizes" for name, leaf in self.size_leaves.items()}
        labels |= {leaf: f"{name}.rows" for name, leaf in self.marker_leaves.items()}
        for field in self.fields:
            parts = {
                "ragged": [".values", *(f".splits{k}" for k in range(len(field.leaves) - 1))],
                "sparse": [".indices", ".values", ".dense_shape"],
            }.get(field.kind, [""])
            labels |= {i: field.label + part for i, part in zip(field.leaves, parts, strict=True)}
        return [labels[i] for i in range(self.num_leaves)] + ["num_real", "overflow"]

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Form) and self.treedef == other.treedef)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return _form_of_tree, (self.treedef.unflatten(range(self.num_leaves)),)

    def __repr__(self) -> str:
        return f"Form({', '.join(self.leaf_labels[:-2])})"


@functools.lru_cache(maxsize=1024)
def form_of(treedef: Any) -> Form:
    return Form(treedef)


def _form_of_tree(tree: Any) -> Form:
    return form_of(jax.tree.structure(tree))
