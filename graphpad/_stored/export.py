"""Lets `jax.export` serialize functions that take or return graphpad's pytrees."""

import json
from collections.abc import Callable
from typing import Any

import jax

from .._core.features.coo import Coo
from .._core.features.index import Index
from .._core.features.ragged import Ragged
from .._core.graphs.graph import Graph
from .._core.graphs.graph_part import GraphPart
from .._core.graphs.layer import Layer
from .._core.graphs.moving_graph import MovingGraph
from .._core.graphs.schema import SEEDS, Schema, schema_with_hops
from .._core.graphs.schema_json import decode_schema, encode_schema
from .._core.graphs.sets import EdgeSet, NodeSet
from .._data.dataset import Dataset
from .._geometry.verlet import VerletList
from .._ops.dense import DenseView
from .._padding.budget import Budget


def register_for_export(package: str) -> None:
    """The names and the JSON below are in users' exported files, so they may never change."""

    def register(cls: type, encode: Callable[[Any], str], decode: Callable[[str], Any]) -> None:
        jax.export.register_pytree_node_serialization(
            cls,
            serialized_name=f"{package}.{cls.__name__}",
            serialize_auxdata=lambda static: encode(static).encode(),
            deserialize_auxdata=lambda data: decode(bytes(data).decode()),
        )

    for cls in (Graph, Dataset):
        register(cls, _schema_to_text, _schema_from_text)
    for node in (NodeSet, EdgeSet, Index, Ragged, Coo, Layer):
        register(node, json.dumps, lambda text: tuple(json.loads(text)))
    for cls in (GraphPart, MovingGraph):
        register(cls, _schema_and_more_to_text, _schema_and_more_from_text)
    register(VerletList, json.dumps, lambda text: _as_tuples(json.loads(text)))
    register(Budget, Budget.to_json, Budget.from_json)
    jax.export.register_namedtuple_serialization(DenseView, serialized_name=f"{package}.DenseView")


def _schema_to_text(schema: Schema) -> str:
    return json.dumps(encode_schema(schema) | ({"hops": schema.hops} if schema.hops else {}))


def _schema_from_text(text: str) -> Schema:
    fields = json.loads(text)
    schema = decode_schema(fields)
    if "hops" not in fields and SEEDS in schema.sets:
        return _AnySample(schema)
    hops = tuple((name, tuple(sizes)) for name, sizes in fields.get("hops", ()))
    return schema_with_hops(schema, hops)


def _schema_and_more_to_text(static: tuple[Any, ...]) -> str:
    return json.dumps([encode_schema(static[0]), *static[1:]])


def _schema_and_more_from_text(text: str) -> tuple[Any, ...]:
    schema, *others = json.loads(text)
    return decode_schema(schema), *_as_tuples(others)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


class _AnySample(Schema):
    """A function that was exported with no sizes for the hops trims nothing, and takes any."""

    def __init__(self, plain: Schema) -> None:
        super().__init__(plain.treedef)
        self.plain = plain

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.treedef == other.treedef

    __hash__ = Schema.__hash__
