"""Comparing two pytrees, with a message that names the first place where they differ."""

from typing import Any, NamedTuple

import jax

from ..._core.arrays import PyTree, describe
from ..._core.graphs.graph import Graph


class Difference(NamedTuple):
    """The first place at which two pytrees differ, and what each has there."""

    path: str
    first: str
    second: str

    def message(self, names: tuple[str, str]) -> str:
        a, b = names
        place = self.path or "the root"
        return f"{a} and {b} differ at {place}: {a} has {self.first}, and {b} has {self.second}"


def assert_same_structure(
    first: PyTree, second: PyTree, *, names: tuple[str, str] = ("first", "second")
) -> None:
    """Raise a `TypeError` unless two pytrees agree in structure, dtypes and shapes.

    The message names both sides and the first path at which they differ.

    >>> gp.assert_same_structure({"a": np.zeros(2)}, {"a": np.zeros(3)})
    Traceback (most recent call last):
    TypeError: first and second differ at ['a']: first has float64[2], and second has float64[3]
    """
    if difference := _first_difference(first, second, ""):
        message = difference.message(names)
        counts = [len(jax.tree.leaves(tree)) for tree in (first, second)]
        if counts[0] != counts[1]:
            message += f" ({counts[0]} leaves against {counts[1]} in all)"
        raise TypeError(message)


def _first_difference(a: PyTree, b: PyTree, path: str) -> Difference | None:
    children_a, node_a = _one_level(a)
    children_b, node_b = _one_level(b)
    if node_a != node_b:
        if type(a) is type(b):
            for key, child in children_a.items():
                if key not in children_b:
                    return Difference(path + key, _text(child), "nothing")
            for key, child in children_b.items():
                if key not in children_a:
                    return Difference(path + key, "nothing", _text(child))
        return Difference(path, _text(a), _text(b))
    if jax.tree_util.all_leaves([a]):
        return None if _text(a) == _text(b) else Difference(path, _text(a), _text(b))
    for key, child in children_a.items():
        if difference := _first_difference(child, children_b[key], path + key):
            return difference
    return None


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


def assert_same_dtypes(first: PyTree, second: PyTree, *, names: tuple[str, str]) -> None:
    """Raise a `TypeError` if two pytrees of one structure differ in a dtype."""
    if difference := dtype_difference(first, second):
        raise TypeError(difference.message(names))


def dtype_difference(a: PyTree, b: PyTree) -> Difference | None:
    """The first leaves that differ in dtype. A weakly typed number goes with any width."""
    for (path, x), y in zip(jax.tree.leaves_with_path(a), jax.tree.leaves(b), strict=True):
        weak = any(getattr(leaf, "weak_type", not hasattr(leaf, "dtype")) for leaf in (x, y))
        if not weak and x.dtype != y.dtype:
            return Difference(jax.tree_util.keystr(path), describe(x), describe(y))
    return None
