"""Noticing when someone writes to the features that a graph has handed out.

Features must stay plain pytrees, and a plain dict cannot refuse an assignment. So a graph remembers
each container that it has lent, and raises at its next use if one has changed.
"""

import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .arrays import PyTree

_REMEDY = (
    "A graph cannot be changed. Use graph = graph.add_features(name, {...}), or graph.replace, "
    "which return a new graph."
)


def _unless_read_only(method: Callable[..., Any]) -> Callable[..., Any]:
    def checked(array: np.ndarray, *arguments: Any) -> Any:
        if not array.flags.writeable:
            raise ValueError(f"this array is a read-only feature of a graph. {_REMEDY}")
        return method(array, *arguments)

    return checked


class _Feature(np.ndarray):
    """A read-only view of a NumPy feature. It differs only in that its refusal gives the remedy."""

    __slots__ = ()
    __array_priority__ = -1.0

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.view(np.ndarray).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


for _name in "setitem iadd isub imul itruediv ifloordiv imod ipow imatmul iand ior ixor".split():  # noqa: SIM905
    setattr(_Feature, f"__{_name}__", _unless_read_only(getattr(np.ndarray, f"__{_name}__")))


def guarded(leaf: Any) -> Any:
    """A leaf as a graph hands it out. JAX's arrays cannot be written to anyway."""
    if type(leaf) is not np.ndarray:
        return leaf
    view = leaf.view(_Feature)
    view.setflags(write=False)
    return view


def unguarded(leaf: Any) -> Any:
    """A leaf as a graph holds it."""
    return leaf.view(np.ndarray) if type(leaf) is _Feature else leaf


class Loan(NamedTuple):
    """A container that a graph has handed out, and what it held then."""

    tree: PyTree
    leaves: Sequence[Any]
    treedef: Any


def open_loans(loans: Iterable[Loan], owner: str) -> list[Loan]:
    """The loans of a set or the globals that someone still holds. Raises if any has changed."""
    held = []
    for loan in loans:
        leaves, treedef = jax.tree_util.tree_flatten(loan.tree)
        if treedef != loan.treedef or not all(map(operator.is_, leaves, loan.leaves)):
            raise TypeError(
                f'the features of "{owner}" were taken from this graph and changed in place, '
                f"which the graph would ignore. {_REMEDY} For a dict of your own to change, copy "
                "theirs with dict(...)."
            )
        if sys.getrefcount(loan.tree) > 2:  # The loan and this call hold one reference each.
            held.append(loan)
    return held


def not_returned(loans: Iterable[Loan], given: PyTree) -> list[Loan]:
    """The loans that have no container among those `given` to make a new graph."""
    if given is None:
        return list(loans)
    returned = _containers(given)
    return [loan for loan in loans if not returned & _containers(loan.tree)]


def _containers(tree: PyTree) -> set[int]:
    """The identities of a tree's dicts and lists."""
    nodes: list[object] = []
    jax.tree.leaves(tree, is_leaf=lambda node: bool(nodes.append(node)))  # type: ignore[func-returns-value]
    return {id(node) for node in nodes if isinstance(node, (dict, list))}
