"""Comparing two pytrees, with a message that names the first place where they differ."""

from typing import Any

import jax

from ..._core.arrays import PyTree, describe
from ..._core.graphs.graph import Graph


def assert_same_structure(
    first: PyTree, second: PyTree, *, names: tuple[str, str] = ("first", "second")
) -> None:
    """Raise a `TypeError` unless two pytrees agree in structure, dtypes and shapes.

    The message names both sides and the first path at which they differ.

    >>> gp.assert_same_structure({"a": np.zeros(2)}, {"a": np.zeros(3)})
    Traceback (most recent call last):
    TypeError: first and second differ at ['a']: first has float64[2], and second has float64[3]
    """
    if difference := _difference(first, second, ""):
        message = _message(names, difference)
        counts = [len(jax.tree.leaves(tree)) for tree in (first, second)]
        if counts[0] != counts[1]:
            message += f" ({counts[0]} leaves against {counts[1]} in all)"
        raise TypeError(message)


def _message(names: tuple[str, str], difference: tuple[str, str, str]) -> str:
    (a, b), (path, text_a, text_b) = names, difference
    return f"{a} and {b} differ at {path or 'the root'}: {a} has {text_a}, and {b} has {text_b}"


def _difference(a: PyTree, b: PyTree, path: str) -> tuple[str, str, str] | None:
    (children_a, node_a), (children_b, node_b) = _one_level(a), _one_level(b)
    if node_a != node_b:
        for key in [*children_a, *children_b] if type(a) is type(b) else []:
            if (key in children_a) != (key in children_b):
                sides = [_text(c[key]) if key in c else "nothing" for c in (children_a, children_b)]
                return path + key, sides[0], sides[1]
        return path, _text(a), _text(b)
    if jax.tree_util.all_leaves([a]):
        return None if _text(a) == _text(b) else (path, _text(a), _text(b))
    found = (_difference(children_a[key], children_b[key], path + key) for key in children_a)
    return next(filter(None, found), None)


def _one_level(tree: PyTree) -> tuple[dict[str, PyTree], Any]:
    pairs, node = jax.tree_util.tree_flatten_with_path(tree, is_leaf=lambda x: x is not tree)
    return {jax.tree_util.keystr(path): child for path, child in pairs if path}, node


def _text(tree: PyTree) -> str:
    if isinstance(tree, (bool, int, float, complex)):
        return describe(jax.typeof(tree))
    if jax.tree_util.all_leaves([tree]):
        return describe(tree)
    if isinstance(tree, Graph):
        return repr(tree)
    return "None" if tree is None else f"{type(tree).__name__} {jax.tree.structure(tree)}"


def assert_same_dtypes(results: dict[str, PyTree]) -> None:
    """Raise a `TypeError` if two results of one structure, given by name, differ in a dtype."""
    (first, a), (second, b) = results.items()
    if difference := dtype_difference(a, b):
        raise TypeError(_message((first, second), difference))


def dtype_difference(a: PyTree, b: PyTree) -> tuple[str, str, str] | None:
    """The first leaves that differ in dtype. A weakly typed number goes with any width."""
    for (path, x), y in zip(jax.tree.leaves_with_path(a), jax.tree.leaves(b), strict=True):
        weak = any(getattr(leaf, "weak_type", not hasattr(leaf, "dtype")) for leaf in (x, y))
        if not weak and x.dtype != y.dtype:
            return jax.tree_util.keystr(path), describe(x), describe(y)
    return None
