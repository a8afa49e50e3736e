"""Noticing when someone writes to the features that a graph has handed out.

Features must stay plain pytrees, and a plain dict cannot refuse an assignment. So a graph remembers
each container that it has lent, and raises at its next use if one has changed.
"""

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from ..arrays import PyTree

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


class _LentArray(np.ndarray):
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
    setattr(_LentArray, f"__{_name}__", _unless_read_only(getattr(np.ndarray, f"__{_name}__")))


def guarded(leaf: Any) -> Any:
    """A leaf as a graph hands it out. JAX's arrays cannot be written to anyway."""
    if type(leaf) is not np.ndarray:
        return leaf
    view = leaf.view(_LentArray)
    # The argument is `write`, and naming it would double the cost.
    view.setflags(False)  # type: ignore[call-arg]
    return view


def unguarded(leaf: Any) -> Any:
    """A leaf as a graph holds it."""
    return leaf.view(np.ndarray) if type(leaf) is _LentArray else leaf


# The name of a set or the globals, a container that was handed out for it, and the leaves and the
# structure which that had then. A plain tuple is quickest to make, and every batch makes some.
Loan: TypeAlias = tuple[str, PyTree, Sequence[Any], Any]


def is_open(loan: Loan) -> bool:
    """Whether someone still holds the container. Raises if it has changed."""
    owner, tree, leaves, treedef = loan
    try:
        is_same = all(map(operator.is_, treedef.flatten_up_to(tree), leaves))
    except ValueError:
        is_same = False
    if not is_same:
        raise TypeError(
            f'the features of "{owner}" were taken from this graph and changed in place, which '
            f"the graph would ignore. {_REMEDY} For a dict of your own to change, copy theirs "
            "with dict(...)."
        )
    return sys.getrefcount(tree) > 3  # The loan, this function and that call hold one each.


def not_returned(loans: Sequence[Loan], given: PyTree) -> Sequence[Loan]:
    """The loans that have no container among those `given` to make a new graph."""
    if given is None:
        return loans
    returned = _containers(given)
    return [loan for loan in loans if not returned & _containers(loan[1])]


def _containers(tree: PyTree) -> set[int]:
    """The identities of a tree's dicts and lists."""
    nodes: list[object] = []
    jax.tree.leaves(tree, is_leaf=lambda node: bool(nodes.append(node)))  # type: ignore[func-returns-value]
    return {id(node) for node in nodes if isinstance(node, (dict, list))}
