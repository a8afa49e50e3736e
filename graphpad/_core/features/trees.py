"""Feature trees: their leaves, the leaves' names, and their row counts."""

import numbers
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import jax
import numpy as np

from ..arrays import Array, PyTree, as_array, check_unmasked, describe, is_array, is_traced
from .coo import Coo
from .index import Index
from .ragged import Ragged

Leaf: TypeAlias = Array | Index | Ragged | Coo
Path: TypeAlias = tuple[Hashable, ...]


def is_compound(node: object) -> bool:
    """Whether `node` is a feature that is made of arrays but counts as one leaf."""
    return isinstance(node, (Index, Ragged, Coo))


def named_leaves(features: PyTree) -> list[tuple[Path, Any]]:
    """Each leaf, with the dict keys, attribute names and positions that lead to it."""
    if features is None:
        return []
    if is_array(features):
        return [((), features)]
    pairs = jax.tree_util.tree_leaves_with_path(features, is_leaf=is_compound)
    return [(tuple(map(_plain, path)), leaf) for path, leaf in pairs]


def _plain(key: object) -> Hashable:
    return next((getattr(key, a) for a in ("key", "name", "idx") if hasattr(key, a)), key)


def label_of(owner: str, path: Path) -> str:
    """The name of a leaf in messages, specs and budgets, such as `nodes/position`."""
    return "/".join([owner, *map(str, path)])


def as_features(features: PyTree, owner: str) -> PyTree:
    """A copy of the tree in which every leaf is an array, an `Index`, a `Ragged` or a `Coo`."""

    def convert(keys: tuple[object, ...], leaf: Any) -> Leaf:
        if not is_compound(leaf):
            if hasattr(leaf, "tocoo"):
                raise TypeError(
                    f'"{name(keys)}" is a SciPy sparse array; convert it with gp.interop.from_scipy'
                )
            if type(leaf) is not np.ndarray:
                check_unmasked(leaf, f'"{name(keys)}"')
            try:
                leaf = as_array(leaf)
            except ValueError as error:
                raise ValueError(
                    f'"{name(keys)}" has rows of different lengths; use gp.Ragged.from_list'
                ) from error
        array = leaf.values if is_compound(leaf) else leaf
        if isinstance(array, np.ndarray) and (array.dtype.kind in "OSUTm" or array.dtype.names):
            raise TypeError(
                f'"{name(keys)}" has dtype {array.dtype}; features must be numbers or datetime64'
            )
        if array.ndim == 0:
            raise ValueError(
                f'"{name(keys)}" is a scalar, and needs one row per item; add a leading axis'
                + _list_hint(tuple(map(_plain, keys)))
            )
        return leaf

    def name(keys: tuple[object, ...]) -> str:
        return label_of(owner, tuple(map(_plain, keys)))

    return jax.tree_util.tree_map_with_path(
        convert, features, is_leaf=lambda node: is_compound(node) or _is_literal(node)
    )


def _is_literal(node: object) -> bool:
    """Whether `node` is a list that spells an array, such as `[[1, 2], [3, 4]]` or `[]`."""
    if not (type(node) is list or (type(node) is tuple and node)):
        return False
    return all(isinstance(x, (numbers.Number, np.generic)) or _is_literal(x) for x in node)


def merge_features(own: PyTree, new: Mapping[Any, PyTree], owner: str) -> dict[Any, PyTree]:
    """The dict `own` with the entries of `new`. Dicts within both are merged in the same way."""
    if not isinstance(new, Mapping):
        raise TypeError(
            f'add_features takes a dict, as in {{"length": x}}, and got {type(new).__name__}; '
            "with_features replaces all features"
        )
    if not (own is None or isinstance(own, dict)):
        raise TypeError(
            f'the features of "{owner}" are no dict, so there is nothing to add names to; give '
            f'the present ones a name too, as in with_features("{owner}", {{"x": present, ...}})'
        )
    merged = {} if own is None else own.copy()
    for key, value in new.items():
        is_nested = isinstance(merged.get(key), dict) and isinstance(value, Mapping)
        merged[key] = merge_features(merged[key], value, owner) if is_nested else value
    return merged


def leaf_row_count(leaf: Leaf, axis: int = 0) -> int | None:
    """The length of a leaf's row axis, or `None` for a `Coo` that does not show it."""
    if isinstance(leaf, Ragged):
        return leaf.num_rows
    if isinstance(leaf, Coo):
        hidden = axis or is_traced(leaf.dense_shape)
        return None if hidden else int(np.asarray(leaf.dense_shape)[0])
    array = leaf.values if isinstance(leaf, Index) else leaf
    return array.shape[axis] if array.ndim > axis else 0


def check_row_counts(
    features: PyTree, owner: str, expected: int, lead: tuple[int, ...] = ()
) -> None:
    """Raise unless every leaf has `expected` rows, after the leading axes `lead`."""
    for path, leaf in named_leaves(features):
        shape = (leaf.values if is_compound(leaf) else leaf).shape
        if shape[: len(lead)] != lead:
            raise ValueError(
                f'"{label_of(owner, path)}" has shape {shape}, and the stacked graph needs '
                f"{(*lead, expected)} in front"
            )
        rows = leaf_row_count(leaf, len(lead))
        if rows not in (None, expected):
            raise ValueError(
                f'"{label_of(owner, path)}" has {rows} rows, but the sizes call for {expected}; '
                f"every leaf needs one row per item{_list_hint(path)}"
            )


def _list_hint(path: Path) -> str:
    if not (path and isinstance(path[-1], int)):
        return ""
    return ". Each array in a list is a feature of its own; np.stack or np.concatenate makes one"


def describe_features(features: PyTree) -> str:
    """The tree on one line, with shapes in place of arrays."""
    return repr(jax.tree.map(lambda leaf: _Unquoted(describe(leaf)), features, is_leaf=is_compound))


class _Unquoted(str):
    __repr__ = str.__str__
