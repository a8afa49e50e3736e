"""Descriptions of graphs without their data, and the one place where schemas are compared."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, get_args

import jax
import numpy as np

from ..arrays import Array, as_array, as_count, is_traced
from ..features.coo import Coo
from ..features.index import Index
from ..features.ragged import Ragged
from ..features.trees import named_leaves
from ..frozen import Frozen, Public, unchecked
from ..graphs.graph import Graph, check_graph, leading_axes, schema_of, sizes_of
from ..graphs.schema import Kind, Schema, fields_with_schema, state_with_skeleton
from ..graphs.schema_json import decode_schema, dtype_named, encode_schema
from ..graphs.sets import replace_in_set
from ..tables.convert import to_graph, to_table
from ..tables.table import Table


@dataclasses.dataclass(frozen=True)
class LeafSpec(metaclass=Public):
    """A `LeafSpec` describes one leaf of a graph, apart from its number of rows.

    Attributes:
        kind: One of `"dense"`, `"index"`, `"ragged"` and `"sparse"`.
        dtype: The dtype of the values, or `None` if it is unknown.
        shape: The shape after the row axis and any ragged levels. An unknown dimension is `None`.
            If the rank is unknown, the whole shape is `None`.
        into: The name of the set that an index points into. Other kinds have `None`.
        levels: The number of ragged levels.

    >>> gp.LeafSpec("dense", np.float32, (None, 3))
    dense float32[rows,?,3]
    """

    kind: Kind = "dense"
    dtype: Any = None
    shape: tuple[int | None, ...] | None = None
    into: str | None = None
    levels: int = 0

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise ValueError(f"kind must be one of {get_args(Kind)}, got {self.kind!r}")
        if (self.kind == "index") != (self.into is not None):
            raise ValueError("an index, and only an index, names the set that it points `into`")
        if (self.kind == "ragged") != (self.levels > 0):
            raise ValueError("a ragged leaf, and only a ragged leaf, has one or more `levels`")
        if self.dtype is not None and not jax.dtypes.issubdtype(self.dtype, jax.dtypes.extended):
            object.__setattr__(self, "dtype", np.dtype(self.dtype).newbyteorder("="))
        if self.shape is not None:
            shape = tuple(n if n is None else as_count(n, "a dimension") for n in self.shape)
            object.__setattr__(self, "shape", shape)

    @property
    def rank(self) -> int | None:
        """Return the number of axes, with rows and ragged levels, or `None` if it is unknown."""
        return None if self.shape is None else 1 + self.levels + len(self.shape)

    def is_compatible(self, other: "LeafSpec") -> bool:
        """Tell whether some leaf could match both this spec and `other`.

        >>> floats = gp.LeafSpec(dtype=np.float32)
        >>> floats.is_compatible(gp.LeafSpec(shape=(3,)))
        True
        >>> floats.is_compatible(gp.LeafSpec(dtype=np.int32))
        False
        """
        return self._conflict(other) is None

    def merge(self, other: "LeafSpec") -> "LeafSpec":
        """Combine what this spec and `other` know about a leaf.

        Raises:
            ValueError: If the two are not compatible.

        >>> gp.LeafSpec("dense", np.float32, (None, 3)).merge(gp.LeafSpec(shape=(2, None)))
        dense float32[rows,2,3]
        """
        if conflict := self._conflict(other):
            raise ValueError(f"cannot merge {self} with {other}: {conflict}")
        shape = other.shape if self.shape is None else self.shape
        if self.shape is not None and other.shape is not None:
            shape = tuple(b if a is None else a for a, b in zip(shape, other.shape, strict=True))  # type: ignore[arg-type]
        dtype = other.dtype if self.dtype is None else self.dtype
        return dataclasses.replace(self, dtype=dtype, shape=shape)

    def _conflict(self, other: "LeafSpec") -> str | None:
        if self.kind != other.kind:
            return "the kinds differ"
        if self.into != other.into:
            return "they point into different sets"
        if self.levels != other.levels:
            return "the numbers of ragged levels differ"
        if self.dtype is not None and other.dtype is not None and self.dtype != other.dtype:
            return "the dtypes differ, and are never promoted; cast one side"
        if self.shape is not None and other.shape is not None:
            if self.rank != other.rank:
                return "the ranks differ"
            pairs = zip(self.shape, other.shape, strict=True)
            if any(a != b and None not in (a, b) for a, b in pairs):
                return "the trailing shapes differ"
        return None

    def __repr__(self) -> str:
        tail = ["..."] if self.shape is None else ["?" if n is None else n for n in self.shape]
        axes = ",".join(map(str, ["rows", *["ragged"] * self.levels, *tail]))
        into = "" if self.into is None else f' into "{self.into}"'
        return f"{self.kind} {'?' if self.dtype is None else self.dtype}[{axes}]{into}"


class Spec(Frozen):
    """A `Spec` describes the sets and leaves of a graph, without its data. `gp.spec` makes one.

    Specs are hashable, and two are equal if they describe the same schema.

    >>> spec = gp.spec(gp.Graph.from_edges([0], [1], 2, nodes=np.zeros((2, 3), np.float32)))
    >>> spec.sets, spec.leaves["nodes"]
    (('edges', 'nodes'), dense float32[rows,3])
    """

    _schema: Schema
    _leaves: tuple[LeafSpec, ...]

    @property
    def sets(self) -> tuple[str, ...]:
        """Return the names of the sets."""
        return self._schema.sets

    @property
    def leaves(self) -> Mapping[str, LeafSpec]:
        """Return each leaf's `LeafSpec` by name, such as `"nodes/mass"` or `"edges.senders"`."""
        labels = (field.label for field in self._schema.fields)
        return MappingProxyType(dict(zip(labels, self._leaves, strict=True)))

    def replace(self, leaves: Mapping[str, LeafSpec]) -> "Spec":
        """Return a copy in which some leaves have another dtype or shape, known or unknown.

        >>> spec = gp.spec(gp.Graph.from_edges([], [], 0, nodes=np.array([])))
        >>> spec.leaves["nodes"]
        dense ?[rows,...]
        >>> spec.replace({"nodes": gp.LeafSpec("dense", np.float32, (3,))}).leaves["nodes"]
        dense float32[rows,3]
        """
        current = self.leaves
        for label, new in leaves.items():
            if label not in current:
                raise ValueError(f'there is no leaf "{label}"; the leaves are {list(current)}')
            if not dataclasses.replace(new, dtype=None, shape=None).is_compatible(current[label]):
                raise ValueError(
                    f'"{label}" is {current[label]} and cannot become {new}: '
                    "only the dtype and the shape can change"
                )
        return unchecked(
            type(self), _schema=self._schema, _leaves=tuple({**current, **leaves}.values())
        )

    def is_compatible(self, other: "Spec") -> bool:
        """Tell whether some graph could match both this spec and `other`.

        >>> floats = gp.spec(gp.Graph.from_edges([], [], 2, nodes=[1.0, 2.0]))
        >>> floats.is_compatible(gp.spec(gp.Graph.from_edges([], [], 1, nodes=[3.0])))
        True
        >>> floats.is_compatible(gp.spec(gp.Graph.from_edges([], [], 1, nodes=[3])))
        False
        """
        return difference(self, other, "", "") is None

    def merge(self, other: "Spec") -> "Spec":
        """Combine what this spec and `other` know about each leaf.

        Raises:
            ValueError: If the two are not compatible. The message names the first difference.

        >>> unknown = gp.spec(gp.Graph.from_edges([], [], 0, nodes=np.array([])))
        >>> known = gp.spec(gp.Graph.from_edges([], [], 2, nodes=np.zeros((2, 3), np.float32)))
        >>> unknown.merge(known).leaves["nodes"]
        dense float32[rows,3]
        """
        return merge(self, other, "this spec", "the other")

    def to_json(self) -> str:
        """Return the spec as JSON text, to keep with a model. `Spec.from_json` reads that text.

        >>> import json
        >>> spec = gp.spec(gp.Graph.from_edges([0], [1], 2, nodes=np.zeros((2, 3), np.float32)))
        >>> json.loads(spec.to_json())["leaves"]["nodes"]
        {'dtype': 'float32', 'shape': [3]}
        """
        leaves = {}
        for label, leaf in self.leaves.items():
            if not (leaf.dtype is None or isinstance(leaf.dtype, np.dtype)):
                raise TypeError(
                    f'"{label}" has dtype {leaf.dtype}, which has no JSON form; '
                    "keep jax.random.key_data of it in the graph"
                )
            dtype = None if leaf.dtype is None else leaf.dtype.name
            leaves[label] = {"dtype": dtype, "shape": leaf.shape}
        return json.dumps({"schema": encode_schema(self._schema), "leaves": leaves})

    @classmethod
    def from_json(cls, text: str) -> "Spec":
        """Read a spec from the text that `Spec.to_json` wrote.

        >>> spec = gp.spec(gp.Graph.from_edges([0], [1], 2, nodes=np.zeros((2, 3), np.float32)))
        >>> gp.Spec.from_json(spec.to_json()) == spec
        True
        """
        try:
            fields = json.loads(text)
            schema, leaves = decode_schema(fields["schema"]), []
            for field in schema.fields:
                entry = fields["leaves"][field.label]
                dtype = None if entry["dtype"] is None else dtype_named(entry["dtype"])
                into = schema.columns[field.columns[-1]].into
                levels = len(field.columns) - 1 if field.kind == "ragged" else 0
                leaves.append(LeafSpec(field.kind, dtype, entry["shape"], into, levels))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"this is not text from Spec.to_json: {reason}") from None
        return unchecked(cls, _schema=schema, _leaves=tuple(leaves))

    def __getstate__(self) -> dict[str, Any]:
        return state_with_skeleton(vars(self))

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._set(**fields_with_schema(state))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash((self._schema, self._leaves))

    def __repr__(self) -> str:
        lines = [f"  {label}: {leaf}" for label, leaf in self.leaves.items()]
        return "\n".join([f"Spec(sets={list(self.sets)},", *lines, ")"])


@functools.singledispatch
def spec(x: Any) -> Any:
    """Describe a `Graph` or a `Dataset` as a `Spec`, or a single leaf as a `LeafSpec`.

    In an unpadded graph, an empty vector does not show what the leaf would hold, so its rank is
    left unknown. Its dtype is left unknown too if it is the default float dtype, which is what
    `np.array([])` has.

    >>> gp.spec(gp.Graph.from_edges([0], [1], 2, nodes=np.zeros((2, 3), np.float32)))
    Spec(sets=['edges', 'nodes'],
      edges.senders: index int32[rows] into "nodes"
      edges.receivers: index int32[rows] into "nodes"
      nodes: dense float32[rows,3]
    )
    """
    if isinstance(x, (Spec, LeafSpec)):
        return x
    if isinstance(x, Graph):
        return _graph_spec(x, exact=x.is_padded)
    if not (isinstance(x, (Index, Ragged, Coo, list)) or hasattr(x, "dtype")):
        raise TypeError(f"spec needs a Graph, a Dataset or one leaf, got {type(x).__name__}")
    return _leaf_spec(as_array(x) if isinstance(x, list) else x, 0, exact=False)


def table_spec(table: Table) -> Spec:
    """The spec of a table's columns as they are, empty ones included."""
    leaves, widths = [], iter(table.widths)
    for field in table.schema.fields:
        values = table.columns[field.columns[-1]]
        if field.kind == "index":  # A dataset keeps them narrower, but every graph has int32.
            into = table.schema.columns[field.columns[0]].into
            leaves.append(LeafSpec("index", np.int32, values.shape[1:], into=into))
        elif field.kind == "sparse":
            width = next(widths)
            shape = [None] * len(width) if is_traced(width) else np.asarray(width).tolist()
            leaves.append(LeafSpec("sparse", values.dtype, tuple(shape)))
        else:
            levels = len(field.columns) - 1
            leaves.append(LeafSpec(field.kind, values.dtype, values.shape[1:], levels=levels))
    return unchecked(Spec, _schema=table.schema, _leaves=tuple(leaves))


def binding_spec(table: Table) -> Spec:
    """What a table demands of those that it joins.

    An empty column demands no dtype, and an empty vector, such as `np.array([])`, no shape either.
    """
    leaves = []
    for field, leaf in zip(table.schema.fields, table_spec(table)._leaves, strict=True):
        values = table.columns[field.columns[-1]]
        if values.size == 0 and field.kind != "index":
            leaf = dataclasses.replace(leaf, dtype=None)
        if values.shape == (0,) and field.kind != "sparse":
            leaf = dataclasses.replace(leaf, shape=None)
        leaves.append(leaf)
    return unchecked(Spec, _schema=table.schema, _leaves=tuple(leaves))


def is_default_float(array: Array) -> bool:
    """Whether `array` has the dtype that an empty list gets, which nobody need have chosen."""
    default = np.float64 if isinstance(array, np.ndarray) else jax.numpy.result_type(float)
    return array.dtype == default


def _graph_spec(graph: Graph, exact: bool) -> Spec:
    leaves = []
    for rows in graph.sets.values():
        leaves += [getattr(rows, end) for end in ("senders", "receivers") if hasattr(rows, end)]
        leaves += [leaf for _, leaf in named_leaves(rows.features)]
    leaves += [leaf for _, leaf in named_leaves(graph.globals)]
    specs = [
        _leaf_spec(leaf, len(leading_axes(graph)), exact or field.path is None)
        for field, leaf in zip(schema_of(graph).fields, leaves, strict=True)
    ]
    return unchecked(Spec, _schema=schema_of(graph), _leaves=tuple(specs))


def _leaf_spec(leaf: Any, lead: int, exact: bool) -> LeafSpec:
    values = leaf.values if isinstance(leaf, (Index, Ragged, Coo)) else leaf
    dtype, shape = values.dtype, values.shape[lead + 1 :]
    if values.shape == (0,) and not exact:
        dtype, shape = None if is_default_float(values) else dtype, None
    if isinstance(leaf, Index):
        return LeafSpec("index", dtype, shape, into=leaf.into)
    if isinstance(leaf, Ragged):
        return LeafSpec("ragged", dtype, shape, levels=len(leaf.splits))
    if isinstance(leaf, Coo):
        rank = leaf.dense_shape.shape[-1]
        if is_traced(leaf.dense_shape) or isinstance(leaf.dense_shape, jax.ShapeDtypeStruct):
            return LeafSpec("sparse", dtype, (None,) * (rank - 1))
        return LeafSpec("sparse", dtype, tuple(np.reshape(leaf.dense_shape, (-1, rank))[0, 1:]))
    return LeafSpec("dense", dtype, shape)


def merge(a: Spec, b: Spec, name_a: str, name_b: str) -> Spec:
    """`Spec.merge`, with the caller's names for the two sides."""
    if a == b:
        return a
    if message := difference(a, b, name_a, name_b):
        raise ValueError(message)
    leaves = tuple(x.merge(y) for x, y in zip(a._leaves, b._leaves, strict=True))
    return unchecked(Spec, _schema=a._schema, _leaves=leaves)


def merge_specs(specs: Iterable[Spec], first: int = 0, like: Spec | None = None) -> Spec:
    """Merge the specs of graphs numbered from `first`. An error names the graph that disagrees."""
    known, source = like, "the schema so far"
    for position, own in enumerate(specs, first):
        merged = own if known is None else merge(known, own, source, f"graph {position}")
        if merged != known and like is None:
            source = f"graph {position}" if merged == own else "the graphs before it"
        known = merged
    assert known is not None, "callers refuse an empty sequence"
    return known


def merge_leaves(schema: Schema, specs: Iterable[Spec]) -> Spec:
    """A spec of `schema`, from the specs of datasets that each have some of its leaves."""
    known = dict[str, LeafSpec]()
    for position, own in enumerate(specs):
        for label, leaf in own.leaves.items():
            if conflict := known.setdefault(label, leaf)._conflict(leaf):
                raise ValueError(
                    f'"{label}" is {leaf} in dataset {position}, but {known[label]} in an earlier '
                    f"one: {conflict}. If they mean different things, give them different names."
                )
            known[label] = known[label].merge(leaf)
    return unchecked(Spec, _schema=schema, _leaves=tuple(known[f.label] for f in schema.fields))


def difference(a: Spec, b: Spec, name_a: str, name_b: str) -> str | None:
    """The first thing that keeps two specs from merging, in words."""
    sides = ((a, b, name_a, name_b), (b, a, name_b, name_a))
    for has, lacks, haver, lacker in sides:
        for name in has.sets:
            if name not in lacks.sets:
                return (
                    f'{lacker} lacks the set "{name}", which {haver} has; '
                    "gp.conform(graph, spec) adds missing sets as empty ones"
                )
    for has, lacks, haver, lacker in sides:
        for label, leaf in has.leaves.items():
            if label not in lacks.leaves:
                return (
                    f'{lacker} lacks "{label}", which is {leaf} in {haver}; every graph needs '
                    f"the same leaves, and {lacker} has {list(lacks.leaves)}"
                )
    for label, leaf in a.leaves.items():
        if conflict := leaf._conflict(b.leaves[label]):
            return f'"{label}" is {b.leaves[label]} in {name_b}, but {leaf} in {name_a}: {conflict}'
    if a._schema != b._schema:
        return (
            f"{name_b} and {name_a} hold their leaves in different containers:\n"
            f"  {b._schema.treedef}\n  {a._schema.treedef}"
        )
    return None


def empty_table(spec: Spec, *, guess: bool = False) -> Table:
    """A table of no graphs. With `guess`, an unknown dtype or rank is that of `np.array([])`."""
    schema, columns, widths = spec._schema, list[Array](), list[Array]()
    for field, leaf in zip(schema.fields, spec._leaves, strict=True):
        shape = leaf.shape or ()
        if not guess and (leaf.dtype is None or leaf.shape is None or None in shape):
            raise ValueError(
                f'"{field.label}" is {leaf}, which is not fully known; merge the spec with that '
                "of a graph that has such rows, or use spec.replace"
            )
        known = tuple(size or 0 for size in shape)
        if field.kind == "sparse":
            columns += [np.zeros(0, np.int32), np.zeros((0, len(known)), np.int32)]
            widths.append(np.array(known, np.int32))
            known = ()
        columns += [np.zeros(0, np.int32)] * leaf.levels + [np.zeros((0, *known), leaf.dtype)]
    sizes: dict[str, Array] = {axis: np.zeros(0, np.int32) for axis in schema.axes}
    return Table(schema, sizes, columns, widths, True)


def conform(graph: Graph, spec: Spec) -> Graph:
    """Add the sets of `spec` that `graph` lacks, as empty sets.

    If a set has neither rows nor features, it gets the spec's features, with no rows. Any other
    difference from the spec is an error, as it is in `gp.batch`.

    >>> spec = gp.spec(gp.Graph.from_edges([0], [1], 2))
    >>> gp.conform(gp.Graph({"nodes": gp.NodeSet(3)}), spec).n_edge.tolist()
    [0]
    """
    check_graph(graph, "conform")
    if not isinstance(spec, Spec):
        raise TypeError(f"conform needs a Spec, got {type(spec).__name__}; gp.spec(x) makes one")
    sets = dict(graph.sets)
    blank = to_graph(empty_table(spec, guess=True), dict.fromkeys(spec._schema.axes, 0)).sets
    zeros = sizes_of(graph, schema_of(graph).sets[0]) * 0
    for name, rows in blank.items():
        if name not in sets:
            sets[name] = rows.replace(sizes=zeros, **_no_rows(rows))
        elif sets[name].num_rows == 0 and sets[name].features is None:
            sets[name] = replace_in_set(name, sets[name], features=rows.features)
    result = graph.replace(sets=sets)
    merge(spec, binding_spec(to_table(result)), "the spec", "the graph")
    return result


def _no_rows(rows: Any) -> dict[str, int]:
    return {} if hasattr(rows, "senders") else {"num_rows": 0}
