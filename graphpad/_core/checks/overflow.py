"""How compiled code fails. It cannot raise, so it records a cause, and makes its floats NaN."""

import enum
from collections.abc import Iterable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array, expand, for_custom_jvp, is_traced, namespace
from ..errors import BudgetError
from .report import MaybeTracedBool


class Cause(enum.IntEnum):
    """Why a graph overflowed. Of several causes the highest is kept, since it explains the others.

    A stored graph may hold these numbers, so they never change.
    """

    NONE = 0
    ROOM = 1
    REVERSE = 2
    ROOT = 3
    REACH = 4
    CELL = 5
    POSITION = 6
    ID = 7
    INDEX = 8
    SIZES = 9
    CUTOFF = 10


MaybeTracedCause: TypeAlias = int | Array

EXPLANATIONS = {
    Cause.ROOM: "it had too many rows or graphs for its budget, or left no room for the padding; "
    "use a larger budget",
    Cause.REVERSE: "an edge had no reverse; gp.add_reverse_edges gives every edge one",
    Cause.ROOT: "select dropped a row that the globals point at; keep that row",
    Cause.REACH: "a search had to reach across too many cells, or past too many atoms; check that "
    "the cutoff, the positions and the cell are in the same units",
    Cause.CELL: "a periodic cell was flat, or was not finite; mend it, or make pbc false",
    Cause.POSITION: "a position was NaN or infinite, which a larger budget would not mend",
    Cause.ID: "a graph number given to take was out of range, or came after a -1",
    Cause.INDEX: "an index pointed outside its own graph; mend the senders, receivers or Index",
    Cause.SIZES: "its sizes, or the splits of a ragged feature, did not add up to its rows",
    Cause.CUTOFF: "the cutoff was not a positive number",
}


def unless(ok: MaybeTracedBool, cause: Cause) -> MaybeTracedCause:
    """`cause` if `ok` is false, and otherwise none. It is traced only if `ok` is."""
    if is_traced(ok):
        return jnp.where(ok, np.int32(Cause.NONE), np.int32(cause))
    return int(Cause.NONE if ok else cause)


def main_cause(causes: Iterable[MaybeTracedCause]) -> MaybeTracedCause:
    """The highest of some causes, as a Python int unless one is traced."""
    causes = list(causes)
    known = max((int(cause) for cause in causes if not is_traced(cause)), default=0)
    traced = [cause for cause in causes if is_traced(cause)]
    return jnp.stack(traced).max(initial=known) if traced else known


def overflow_error(cause: int, subject: str) -> BudgetError:
    return BudgetError(
        f"{subject} has overflowed, so its data is gone: {EXPLANATIONS[Cause(cause)]}. Outside "
        "jit, the call that made it raises an error with the details."
    )


def is_readable(array: object) -> bool:
    """Whether Python can see all the values of an array."""
    if isinstance(array, (np.ndarray, np.generic)):
        return True
    return isinstance(array, jax.Array) and not is_traced(array) and array.is_fully_addressable


def settled(failed: MaybeTracedBool) -> MaybeTracedBool:
    """Flags as they are, or Python's `False` if they can all be seen to be false."""
    if type(failed) is np.ndarray:  # This is the usual case, and `device_get` is slow.
        return failed if np.count_nonzero(failed) else False
    return False if is_readable(failed) and not jax.device_get(failed).any() else failed


def nan_if(failed: MaybeTracedBool, values: Array) -> Array:
    """`values`, unless they are floats and have `failed`. A stack has a flag for each shard.

    A product carries the NaN into the gradient, and a `where` would not. Work that drops or masks
    rows gives them a gradient of zero, so it passes both its input and its result through here.
    """
    if failed is False or not jnp.issubdtype(values.dtype, np.inexact):
        return values
    xp = namespace([failed, values])
    values = xp.asarray(values)
    nan, one = np.array([np.nan, 1]).astype(values.dtype)
    return values * expand(xp.where(failed, nan, one), values.ndim)


def nan_gradient_if(failed: MaybeTracedBool, values: Array) -> Array:
    """`nan_if` for the gradient alone. It spares the input of a loop from being copied."""
    if failed is False or not (is_traced(values) and jnp.issubdtype(values.dtype, np.inexact)):
        return values
    return _nan_gradient_if(*for_custom_jvp(failed, values))


@jax.custom_jvp
def _nan_gradient_if(failed: Array, values: Array) -> Array:
    return values


@_nan_gradient_if.defjvp
def _nan_tangents(primals: tuple[Array, Array], tangents: tuple[Any, Array]) -> tuple[Array, Array]:
    return _nan_gradient_if(*primals), nan_if(primals[0], tangents[1])
