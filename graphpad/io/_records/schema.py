"""One flat table for a typed graph's nodes and edges, as MindSpore stores graphs."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..._core.arrays import as_count
from ..._core.checks.validate import validate
from ..._core.frozen import Public
from ..._core.graphs.graph import Graph
from ..._padding.batching import unpad
from .columns import KINDS, SCALARS, DeclaredFeature, columns_of, exactly
from .decoding import decode
from .encoding import items_of


class RecordSchema(metaclass=Public):
    """The declared features of node and edge records. `docs/formats.md` describes the rows.

    Args:
        node_dtypes: The dtype of each node feature, from `feature_1` on.
        node_shapes: The shape of each. One dimension may be -1, for any length.
        edge_dtypes: Likewise for edges, with `edge_shapes`.
        weighted: Whether rows have the `weight` column, which older files lack.

    >>> schema = gp.io.RecordSchema(["float32"], [(2,)])
    >>> row = schema.encode_node({"id": 7, "type": 1, "feature_1": [0.5, 1]})
    >>> schema.decode([row]).sets["node_1"].features["feature_1"]
    array([[0.5, 1. ]], dtype=float32)
    """

    def __init__(
        self,
        node_dtypes: Sequence[DTypeLike] = (),
        node_shapes: Sequence[Sequence[int]] = (),
        edge_dtypes: Sequence[DTypeLike] = (),
        edge_shapes: Sequence[Sequence[int]] = (),
        *,
        weighted: bool = True,
    ) -> None:
        self._features = (
            *_declare("node", node_dtypes, node_shapes),
            *_declare("edge", edge_dtypes, edge_shapes),
        )
        self._weighted = weighted

    @classmethod
    def from_columns(cls, columns: Mapping[str, Mapping[str, Any]]) -> "RecordSchema":
        """The schema that has these `columns`, as a `*.schema.json` file holds them.

        >>> gp.io.RecordSchema.from_columns(gp.io.RecordSchema(["int32"], [(2,)]).columns)
        RecordSchema(node_feature_1=int32[-1], weighted=True)
        """
        if not isinstance(columns, Mapping) or "first_id" not in columns:
            raise ValueError('a schema maps column names, such as "first_id", to their types')
        node_dtypes, node_shapes = _listed("node", columns)
        edge_dtypes, edge_shapes = _listed("edge", columns)
        return cls(node_dtypes, node_shapes, edge_dtypes, edge_shapes, weighted="weight" in columns)

    @property
    def columns(self) -> dict[str, dict[str, Any]]:
        """Each column's type and, for lists, the shape `[-1]`: features are stored flattened.

        >>> gp.io.RecordSchema(["int32"], [(2, 2)]).columns["node_feature_1"]
        {'shape': [-1], 'type': 'int32'}
        """
        columns: dict[str, dict[str, Any]] = {"attribute": {"type": "string"}}
        columns |= {name: {"type": dtype} for name, dtype in SCALARS.items()}
        if self._weighted:
            columns["weight"] = {"type": "float32"}
        for name, dtype in self._list_dtypes().items():
            columns[name] = {"shape": [-1], "type": dtype.name}
        return dict(sorted(columns.items()))

    def encode_node(self, node: Mapping[str, Any], *, arrays: bool = False) -> dict[str, Any]:
        """The row for `{"id", "type"}`, with an optional `"weight"` and `"feature_k"`.

        The row holds Python numbers and lists, ready for JSON. With `arrays=True`, each list is a
        NumPy vector of its column's dtype instead, which is what MindSpore's `FileWriter` takes.

        >>> schema = gp.io.RecordSchema(["float32"], [(2,)])
        >>> node = {"id": 7, "type": 1, "feature_1": [0.5, 1]}
        >>> schema.encode_node(node)["node_feature_1"]
        [0.5, 1.0]
        >>> schema.encode_node(node, arrays=True)["node_feature_1"]
        array([0.5, 1. ], dtype=float32)
        """
        row = self._encode("node", node, {"first_id": "id", "type": "type"})
        return self._with_arrays(row) if arrays else row

    def encode_edge(self, edge: Mapping[str, Any], *, arrays: bool = False) -> dict[str, Any]:
        """The row for an edge, which is given as a node is, with `"src_id"` and `"dst_id"` too.

        >>> row = gp.io.RecordSchema().encode_edge({"id": 1, "type": 0, "src_id": 7, "dst_id": 8})
        >>> row["second_id"], row["third_id"]
        (7, 8)
        """
        keys = {"first_id": "id", "second_id": "src_id", "third_id": "dst_id", "type": "type"}
        row = self._encode("edge", edge, keys)
        return self._with_arrays(row) if arrays else row

    def encode(self, graph: Graph, *, arrays: bool = False) -> list[dict[str, Any]]:
        """The rows of a graph as `decode` gives it: the nodes by id, then the edges by id.

        `arrays` is as in `encode_node`.

        >>> schema = gp.io.RecordSchema()
        >>> graph = schema.decode([schema.encode_node({"id": i, "type": 0}) for i in (8, 7)])
        >>> [row["first_id"] for row in schema.encode(graph)]
        [7, 8]
        """
        graph = unpad(graph)
        validate(graph)
        nodes, edges = items_of(graph)
        for first, second in itertools.pairwise(node["id"] for node in nodes):
            if first == second:
                raise ValueError(f"two nodes have the id {first}; ids are unique across all types")
        node_rows = [self.encode_node(node, arrays=arrays) for node in nodes]
        return node_rows + [self.encode_edge(edge, arrays=arrays) for edge in edges]

    def decode(self, rows: Iterable[Mapping[str, Any]]) -> Graph:
        """The graph that `rows` hold, in any order.

        Its sets are `node_TYPE` and `edge_SOURCE_TYPE_TARGET`, each sorted by id. Their features
        are `"id"` (int64), `"weight"`, and each `"feature_k"` with a mask `"has_feature_k"`; an
        absent feature is zeros. A feature whose length varies between rows is a `Ragged`.

        Raises:
            ValueError: Naming the row, for a duplicate node id, a dangling edge or a bad value.

        >>> schema = gp.io.RecordSchema()
        >>> list(schema.decode([schema.encode_node({"id": 7, "type": 2})]).sets)
        ['node_2']
        """
        return decode(columns_of(rows, "row {}".format), self._features)

    def _encode(self, kind: str, item: Mapping[str, Any], keys: dict[str, str]) -> dict[str, Any]:
        if not isinstance(item, Mapping):
            raise ValueError(
                f"a {kind} is a dict with the keys {list(keys.values())}, got {item!r}"
            )
        name = f"{kind} {item.get('id')}"
        own = {feature.key: feature for feature in self._features if feature.kind == kind}
        for key in keys.values():
            if key not in item:
                raise ValueError(f'{name} has no "{key}"; it needs {list(keys.values())}')
        for key, value in item.items():
            if key not in (*keys.values(), "weight", *own):
                raise ValueError(f'{name} has "{key}", and the schema declares {list(own)}')
            if value is None:
                raise ValueError(f'{name} has None for "{key}"; leave the key out if it is absent')

        def cast(key: str, dtype: DTypeLike) -> list[Any]:
            values = np.array(item.get(key, 1.0), object).reshape(-1)
            fits = own[key].fits(np.array(len(values))) if key in own else len(values) == 1
            if not fits:
                shape = own[key].shape if key in own else ()
                raise ValueError(
                    f'{name}: "{key}" has {len(values)} values, and its shape is {shape}'
                )
            return exactly(values, np.dtype(dtype), lambda _: f'{name}: "{key}"').tolist()

        row: dict[str, Any] = {"attribute": KINDS[kind], **dict.fromkeys(SCALARS, 0)}
        row |= {column: cast(key, SCALARS[column])[0] for column, key in keys.items()}
        (weight,) = cast("weight", np.float32)
        if self._weighted:
            row["weight"] = weight
        elif weight != 1:
            raise ValueError(f'{name} has the "weight" {weight}, and the schema has no such column')
        present = [feature for key, feature in own.items() if key in item]
        for other in KINDS:
            row[f"{other}_feature_index"] = [f.number for f in present if f.kind == other] or [-1]
        row |= {f.column: np.zeros(1, f.dtype).tolist() for f in self._features}
        return row | {f.column: cast(f.key, f.dtype) for f in present}

    def _list_dtypes(self) -> dict[str, np.dtype]:
        """The columns that hold lists."""
        indices = {f"{kind}_feature_index": np.dtype(np.int32) for kind in KINDS}
        return indices | {feature.column: feature.dtype for feature in self._features}

    def _with_arrays(self, row: dict[str, Any]) -> dict[str, Any]:
        dtypes = self._list_dtypes()
        return row | {name: np.array(row[name], dtype) for name, dtype in dtypes.items()}

    def __getstate__(self) -> dict[str, Any]:
        """Features are pickled as plain tuples, so that no private path is named."""
        return vars(self) | {"_features": tuple(map(tuple, self._features))}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        features = tuple(DeclaredFeature(*row) for row in state["_features"])
        vars(self).update(state, _features=features)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RecordSchema) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash((self._features, self._weighted))

    def __repr__(self) -> str:
        parts = [f"{f.column}={f.dtype}{list(f.shape)}" for f in self._features]
        return f"RecordSchema({', '.join([*parts, f'weighted={self._weighted}'])})"


def declared_features(schema: RecordSchema) -> tuple[DeclaredFeature, ...]:
    return schema._features


def _listed(kind: str, columns: Mapping[str, Mapping[str, Any]]) -> tuple[list[Any], list[Any]]:
    """The dtypes and the shapes of the features of one kind, as a schema's columns give them."""
    count = sum(bool(re.fullmatch(rf"{kind}_feature_\d+", name)) for name in columns)
    dtypes, shapes = [], []
    for number in range(1, count + 1):
        name = f"{kind}_feature_{number}"
        if not isinstance(columns.get(name), Mapping) or "type" not in columns[name]:
            raise ValueError(f'the schema has {count} {kind} features, but no "{name}" with a type')
        dtypes.append(columns[name]["type"])
        shapes.append(columns[name].get("shape", ()))
    return dtypes, shapes


def _declare(
    kind: str, dtypes: Sequence[DTypeLike], shapes: Sequence[Sequence[int]]
) -> list[DeclaredFeature]:
    if len(dtypes) != len(shapes):
        raise ValueError(
            f"there are {len(dtypes)} {kind}_dtypes and {len(shapes)} {kind}_shapes; "
            "give one of each for every feature"
        )
    features = []
    for number, (dtype, shape) in enumerate(zip(dtypes, shapes, strict=True), 1):
        name = f"{kind}_feature_{number}"
        try:
            numeric = dtype is not None and np.dtype(dtype).kind in "biuf"
        except TypeError:
            numeric = False
        if not numeric:
            raise ValueError(f"{name} has the dtype {dtype!r}; use a number type such as float32")
        sizes = tuple(as_count(n, f"a dimension of {name}", -1) for n in np.atleast_1d(shape))
        if sizes.count(-1) > 1 or 0 in sizes:
            raise ValueError(f"{name} has the shape {sizes}; it may have one -1, and no 0")
        features.append(DeclaredFeature(kind, number, np.dtype(dtype), sizes))
    return features
