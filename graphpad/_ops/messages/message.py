"""What the user asked for as one function of flat rows, which keeps padding out."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import PyTreeDef

from ..._core.arrays import Array, PyTree, as_array, describe, expand
from ..reducing.reductions import zero_unless
from .routes import MessageEdges, Place

UserMessage = Callable[[PyTree, PyTree, PyTree], PyTree]
MessageReduce = Literal["sum", "mean", "max", "min"]


class Arguments(NamedTuple):
    """The arrays that were given to `propagate`, under the names that they have there."""

    values: PyTree
    edges: PyTree
    receivers: PyTree
    weights: Array | None

    def places(self) -> tuple[Place, ...]:
        """Of each leaf."""
        places = Place.SENDERS, Place.EDGES, Place.RECEIVERS, Place.EDGES
        pairs = zip(places, self, strict=True)
        return tuple(place for place, tree in pairs for _ in jax.tree.leaves(tree))


def messages_of(message: UserMessage | None, rows: Arguments, count: int) -> PyTree:
    """The messages of `count` edges, from their `rows` of each argument."""
    made = rows.values
    if message is not None:
        try:
            made = jax.tree.map(as_array, message(rows.values, rows.edges, rows.receivers))
        except (TypeError, ValueError) as error:
            error.add_note(
                f"propagate gave the message function a block of {count} edges. An array with a "
                "row for each edge must be passed in edges=, and not be closed over."
            )
            raise
    for path, leaf in jax.tree.leaves_with_path(made):
        if leaf.shape[:1] != (count,):
            raise ValueError(
                f"the message function must give one row for each edge, and for a block of {count} "
                f"edges it gave {describe(leaf)}{_at(path)}; treat each row by itself, and keep "
                "the first axis"
            )
    weights = rows.weights
    if weights is None:
        return made
    return jax.tree.map(lambda leaf: _weighted(leaf, weights), made)


def _at(path: jax.tree_util.KeyPath) -> str:
    return f" at {jax.tree_util.keystr(path)}" if path else ""


def _weighted(messages: Array, weights: Array) -> Array:
    pairs = zip(weights.shape[1:], messages.shape[1:], strict=False)
    if weights.ndim > messages.ndim or any(own not in (1, other) for own, other in pairs):
        raise ValueError(
            f"each edge has weights of shape {list(weights.shape[1:])} and a message of shape "
            f"{list(messages.shape[1:])}; give one weight for each edge, or [edges, heads] weights "
            "for messages of shape [edges, heads, ...]"
        )
    return messages * expand(weights, messages.ndim)


@dataclasses.dataclass(frozen=True)
class Weighted:
    """From whether each edge is real, and the leaves of its `Arguments`, to its message.

    This one has no message function. It is a class so that equal loops are compiled only once.
    """

    structure: PyTreeDef

    def __call__(self, is_real: Array, *leaves: Array) -> PyTree:
        rows = self.structure.unflatten(zero_unless(is_real, leaf) for leaf in leaves)
        return messages_of(None, rows, len(is_real))


def with_function(
    message: UserMessage, structure: PyTreeDef, edges: MessageEdges
) -> Callable[..., PyTree]:
    """As `Weighted`, for a message function. It sees a real edge in place of each padding one."""
    has_edges = edges.num_real > 0

    def function(is_real: Array, *leaves: Array) -> PyTree:
        rows = structure.unflatten(_real_rows_only(is_real, has_edges, leaf) for leaf in leaves)
        made = messages_of(message, rows, len(is_real))
        return jax.tree.map(lambda leaf: zero_unless(is_real, leaf), made)

    return function


def _real_rows_only(is_real: Array, has_edges: Array, rows: Array) -> Array:
    """The first row is a real edge's. Zeros would not do, since a norm has no gradient there."""
    if jnp.issubdtype(rows.dtype, jax.dtypes.prng_key):
        return rows
    first = jnp.where(has_edges, rows[:1], jnp.ones((), rows.dtype))
    return jnp.where(expand(is_real, rows.ndim), rows, jax.lax.stop_gradient(first))


class FlatFunction(NamedTuple):
    """A function that closes over no traced value.

    Attributes:
        function: From the original's arguments and then `shared`, to the leaves of its result.
        shared: The traced values that the original closed over.
        result: The shapes and dtypes of the original's result.
    """

    function: Callable[..., list[Array]]
    shared: list[Array]
    result: PyTree


def without_closure(function: Callable[..., PyTree], arguments: Sequence[Array]) -> FlatFunction:
    # `jit` takes in the constants, so that the trace's own are the traced values.
    traced, made = jax.make_jaxpr(jax.jit(function), return_shape=True)(*arguments)
    jaxpr, count = traced.jaxpr, len(arguments)

    def flat(*given: Array) -> list[Array]:
        return jax.core.eval_jaxpr(jaxpr, given[count:], *given[:count])

    return FlatFunction(flat, traced.consts, made)
