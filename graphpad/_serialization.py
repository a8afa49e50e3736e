"""Lets `jax.export` serialize functions that take or return graphpad's pytrees."""

import json
from collections.abc import Callable
from typing import Any

import jax

from ._loading.dataset import Dataset
from ._shaping.budget import Budget
from ._shaping.dense import DenseView
from ._structures.coo import Coo
from ._structures.form import Form
from ._structures.form_json import decode_form, encode_form
from ._structures.graph import Graph
from ._structures.index import Index
from ._structures.ragged import Ragged
from ._structures.sets import EdgeSet, NodeSet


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
        register(cls, _form_to_text, lambda text: decode_form(json.loads(text)))
    for node in (NodeSet, EdgeSet, Index, Ragged, Coo):
        register(node, json.dumps, lambda text: tuple(json.loads(text)))
    register(Budget, Budget.to_json, Budget.from_json)
    jax.export.register_namedtuple_serialization(DenseView, serialized_name=f"{package}.DenseView")


def _form_to_text(form: Form) -> str:
    return json.dumps(encode_form(form))
