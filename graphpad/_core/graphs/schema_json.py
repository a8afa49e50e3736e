"""A schema as JSON, and back. `docs/store.md` describes the format."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from ..features.coo import Coo
from ..features.index import Index
from ..features.ragged import Ragged
from ..frozen import unchecked
from .schema import Schema, schema_of_skeleton
from .sets import EdgeSet, NodeSet, placeholder_node_set


def dtype_named(name: str) -> np.dtype:
    """The dtype with this `name`. NumPy alone does not know bfloat16 and its like."""
    return np.dtype(getattr(jnp, name, name))


def encode_schema(schema: Schema) -> dict[str, Any]:
    sets, globals_ = schema.skeleton
    encoded = {}
    for name, rows in sets.items():
        ends = {}
        if isinstance(rows, EdgeSet):
            ends = {"senders": rows.senders.into, "receivers": rows.receivers.into}
        encoded[name] = {**ends, "features": _encode(rows.features, name)}
    return {"sets": encoded, "globals": _encode(globals_, "globals")}


def _encode(tree: Any, label: str) -> Any:
    if tree is None:
        return None
    if isinstance(tree, int):
        return {"kind": "dense"}
    if isinstance(tree, Index):
        return {"kind": "index", "into": tree.into}
    if isinstance(tree, Ragged):
        return {"kind": "ragged", "levels": len(tree.splits)}
    if isinstance(tree, Coo):
        return {"kind": "sparse"}
    if type(tree) in (list, tuple):
        items = [_encode(child, f"{label}/{i}") for i, child in enumerate(tree)]
        return {"kind": type(tree).__name__, "items": items}
    if type(tree) is dict and all(type(key) in (str, int) for key in tree):
        items = [[key, _encode(child, f"{label}/{key}")] for key, child in tree.items()]
        return {"kind": "dict", "items": items}
    raise TypeError(
        f'"{label}" is a {type(tree).__name__}, which could not be restored without pickle; '
        "use lists, tuples, and dicts with string or integer keys"
    )


def decode_schema(schema: dict[str, Any]) -> Schema:
    sets: dict[str, NodeSet | EdgeSet] = {}
    for name, entry in schema["sets"].items():
        features = _decode(entry["features"])
        if "senders" in entry:
            ends = {
                end: unchecked(Index, values=0, into=entry[end]) for end in ("senders", "receivers")
            }
            sets[name] = unchecked(EdgeSet, sizes=0, features=features, **ends)
        else:
            sets[name] = placeholder_node_set(features)
    return schema_of_skeleton((sets, _decode(schema["globals"])))


def _decode(node: Any) -> Any:
    match node:
        case None:
            return None
        case {"kind": "dense"}:
            return 0
        case {"kind": "index", "into": str(into)}:
            return unchecked(Index, values=0, into=into)
        case {"kind": "ragged", "levels": int(levels)} if 0 < levels <= 64:
            return unchecked(Ragged, values=0, splits=(0,) * levels)
        case {"kind": "sparse"}:
            return unchecked(Coo, indices=0, values=0, dense_shape=0)
        case {"kind": "list", "items": items}:
            return [_decode(item) for item in items]
        case {"kind": "tuple", "items": items}:
            return tuple(_decode(item) for item in items)
        case {"kind": "dict", "items": items}:
            return {key: _decode(item) for key, item in items}
    raise ValueError(f"unknown entry {node!r}")
