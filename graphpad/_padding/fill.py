"""The values that padding rows hold."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, describe, is_traced, namespace
from .._core.features.trees import Path, label_of
from .._core.graphs.graph import Graph, field_arrays, schema_of
from .._core.graphs.schema import GLOBALS
from .._core.tables.convert import axis_sizes
from .._core.tables.table import Table

Fill: TypeAlias = Mapping[str, Any] | None


def resolve_fill(table: Table, fill: Fill, like: Graph | None = None) -> list[Array | None]:
    """For each column, the value of its padding rows in its own dtype; `None` means zeros.

    `like` is the graph that the table was made from. If that is padded, a feature that `fill` does
    not name keeps the value that its padding has there.
    """
    values: list[Array | None] = [None] * len(table.columns)
    if like is not None and like.is_padded:
        values = _fill_of(like, table)
    if fill is None:
        return values
    if not isinstance(fill, Mapping):
        raise TypeError(f'fill is keyed by set, as in {{"nodes": 1.0}}; got {fill!r}')
    fields = {(f.owner, *f.path): f for f in table.schema.fields if f.path is not None}

    def visit(path: Path, value: Any) -> None:
        if value is None:
            return
        label = label_of(str(path[0]), path[1:])
        if field := fields.get(path):
            if field.kind == "index":
                raise ValueError(f'"{label}" is an Index; its padding points at padding rows')
            if not isinstance(value, Mapping):
                values[field.columns[-1]] = cast(value, table.columns[field.columns[-1]], label)
                return
        children = _children(value)
        if children is None:
            known = [f.label for f in fields.values() if f.kind != "index"]
            raise ValueError(f'fill names "{label}", which is no leaf; the leaves are {known}')
        for key, child in children:
            visit((*path, key), child)

    for name, value in fill.items():
        if name != GLOBALS and name not in table.schema.sets:
            raise ValueError(f'fill names "{name}", but the sets are {list(table.schema.sets)}')
        visit((name,), value)
    return values


def _fill_of(graph: Graph, table: Table) -> list[Array | None]:
    """For each column of `table`, the last row of the same feature of `graph`, if it is padding."""
    schema, values = schema_of(graph), list[Array | None]([None] * len(table.columns))
    fields = {field.label: field for field in schema.fields if field.kind != "index"}
    for field in table.schema.fields:
        if (old := fields.get(field.label)) is None:
            continue
        column, new = (
            field_arrays(graph, old)[int(old.kind == "sparse")],
            table.columns[field.columns[-1]],
        )
        if len(column) and column.shape[1:] == new.shape[1:]:
            sizes = axis_sizes(graph, schema.columns[old.columns[-1]].axis)
            xp = namespace([new, column, sizes, graph.num_real])
            is_padding = xp.arange(len(sizes), dtype=np.int32) >= graph.num_real
            last = column[-1] if xp is np else jax.lax.stop_gradient(column[-1])
            has_padding = (is_padding & (sizes > 0)).any()
            values[field.columns[-1]] = xp.where(has_padding, last, xp.zeros_like(last)).astype(
                new.dtype
            )
    return values


def _children(value: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(value, Mapping):
        return list(value.items())
    if hasattr(value, "_asdict"):
        return list(value._asdict().items())
    if dataclasses.is_dataclass(value):
        return [(f.name, getattr(value, f.name)) for f in dataclasses.fields(value)]
    return list(enumerate(value)) if isinstance(value, (list, tuple)) else None


def cast(value: Any, column: Array, label: str) -> Array:
    """`value` as one row of `column`. A float may round; nothing else may change."""
    traced = is_traced(value) or (isinstance(value, (list, tuple)) and is_traced(*value))
    given, dtype = jnp.asarray(value) if traced else np.asarray(value), column.dtype
    if given.dtype.kind in "OSU":
        raise ValueError(f'the fill for "{label}" must be a number or an array, got {value!r}')
    trailing = column.shape[1:]
    tail = trailing[len(trailing) - given.ndim :] if given.ndim <= len(trailing) else None
    if tail is None or any(n not in (1, m) for n, m in zip(given.shape, tail, strict=True)):
        raise ValueError(
            f'the fill for "{label}" has shape {given.shape}, and a row has shape {trailing}'
        )
    rounds = jnp.issubdtype(given.dtype, np.floating) and jnp.issubdtype(dtype, np.inexact)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        result = given.astype(dtype)
        if traced:
            exact = rounds or np.can_cast(given.dtype, dtype)
        elif rounds or given.dtype.kind == dtype.kind == "c":
            exact = np.array_equal(np.isfinite(result), np.isfinite(given))
        else:
            exact = result.tolist() == given.tolist()
    if not exact:
        shown = describe(given) if traced else given.tolist()
        raise ValueError(f'the fill for "{label}" is {shown}, which {dtype} cannot hold')
    return jnp.broadcast_to(result, trailing) if traced else np.broadcast_to(result, trailing)
