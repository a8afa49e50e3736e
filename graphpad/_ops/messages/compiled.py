"""`propagate` with JAX: all edges at once if they are few, and otherwise a block at a time."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, PyTree, expand, gather, made_varying, varying_axes
from ..groups import Groups, copy_to_rows
from ..reductions import mean_dtype, reduce_groups, sum_dtype, zero_unless
from .loop import Edges, Loop, Place, row_bytes
from .message import (
    TRIAL_ROWS,
    Arguments,
    UserMessage,
    Weighted,
    messages_of,
    with_function,
    without_closure,
)
from .rules import over_blocks

Function = Callable[..., Sequence[Array]]

# A CPU is quickest when a block stays in its cache, and an accelerator when kernels are few.
_CPU_AT_ONCE_BYTES, _CPU_BLOCK_BYTES, _CPU_MOST_ROWS = 4 << 20, 512 << 10, 4096
_ACCELERATOR_BLOCK_BYTES = 64 << 20
_HIDDEN_BYTES = 256  # The least that a message function is taken to hold for an edge.


def reduce_messages(
    edges: Edges,
    lengths: tuple[int, int],
    given: Arguments,
    message: UserMessage | None,
    reduce: Any,
) -> PyTree:
    """For each receiver, its reduced messages. `lengths` counts the senders and the receivers."""
    trial = jax.tree.map(lambda leaf: gather(leaf, np.zeros(TRIAL_ROWS, np.int32)), given)
    tried, made = jax.make_jaxpr(
        lambda rows: messages_of(message, rows, TRIAL_ROWS), return_shape=True
    )(trial)
    (inputs, structure), (kinds, tree) = jax.tree.flatten(given), jax.tree.flatten(made)
    function = Weighted(structure) if message is None else with_function(message, structure)

    width = max(sum(map(row_bytes, inputs)), sum(map(row_bytes, kinds)), 1)
    block = _block_for(len(edges.senders), width if message is None else max(width, _HIDDEN_BYTES))
    loop = Loop(function, given.places(), (Place.RECEIVERS,) * len(kinds), *lengths, block)
    if block >= len(edges.senders) or not all(lengths):
        return jax.tree.unflatten(tree, _at_once(loop, edges, inputs, reduce))

    if jax.default_backend() != "cpu":  # There, edges in order would wait for each other's adds.
        edges = edges._replace(by_sender=edges.by_sender[:0])
    # Under `shard_map`, all arrays with rows must vary between the devices if anything does.
    axes = frozenset().union(*map(varying_axes, [*edges, *inputs, *tried.consts]))
    arrays = [made_varying(array, axes) for array in (*edges, *inputs)]
    edges, inputs = Edges(*arrays[: len(edges)]), arrays[len(edges) :]
    if message is not None:
        function, shared = without_closure(function, _first_block(loop, edges, inputs))
        reads, inputs = loop.reads + (Place.SHARED,) * len(shared), [*inputs, *shared]
        loop = dataclasses.replace(loop, function=function, reads=reads)
    in_blocks = _extremes if reduce in ("max", "min") else _sums
    return jax.tree.unflatten(tree, in_blocks(loop, edges, inputs, reduce, kinds))


def _block_for(num_edges: int, width: int) -> int:
    """The edges in a block, if each takes `width` bytes."""
    if jax.default_backend() != "cpu":
        return max(_ACCELERATOR_BLOCK_BYTES // width, 1)
    if num_edges * width <= _CPU_AT_ONCE_BYTES:
        return num_edges
    return min(max(_CPU_BLOCK_BYTES // width, 1), _CPU_MOST_ROWS)


def _first_block(loop: Loop, edges: Edges, inputs: Sequence[Array]) -> list[Array]:
    """Arguments of the types that the loop's function gets."""
    rows = jnp.arange(loop.block, dtype=np.int32)
    return [rows < edges.count, *(gather(x, rows) for x in inputs)]


def _groups(loop: Loop, edges: Edges, end: Place) -> Groups:
    return Groups(edges.end(end), edges.is_real(), loop.num_rows(end))


def _at_once(loop: Loop, edges: Edges, inputs: Sequence[Array], reduce: Any) -> list[Array]:
    rows = [
        x if place is Place.EDGES else copy_to_rows(x, _groups(loop, edges, place))
        for place, x in zip(loop.reads, inputs, strict=True)
    ]
    groups = _groups(loop, edges, Place.RECEIVERS)
    return [reduce_groups(made, groups, reduce) for made in loop.function(groups.real, *rows)]


@dataclasses.dataclass(frozen=True)
class _Cast:
    function: Function
    dtypes: tuple[np.dtype, ...]

    def __call__(self, *arguments: Array) -> list[Array]:
        pairs = zip(self.function(*arguments), self.dtypes, strict=True)
        return [made.astype(dtype) for made, dtype in pairs]


def _sums(
    loop: Loop, edges: Edges, inputs: Sequence[Array], reduce: Any, kinds: Sequence[Any]
) -> list[Array]:
    """Sums or means, in the dtypes that `aggregate` gives."""
    dtypes = [
        mean_dtype(kind) if reduce == "mean" or _is_float(kind) else sum_dtype(kind.dtype)
        for kind in kinds
    ]
    wide = _Cast(loop.function, tuple(map(sum_dtype, dtypes)))
    totals = over_blocks(dataclasses.replace(loop, function=wide), edges, inputs)
    if reduce == "mean":
        degrees = _groups(loop, edges, Place.RECEIVERS).sizes()
        totals = [_divided(total, degrees) for total in totals]
    return [total.astype(dtype) for total, dtype in zip(totals, dtypes, strict=True)]


def _is_float(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, np.inexact)


def _divided(total: Array, counts: Array) -> Array:
    return total / expand(jnp.maximum(counts, 1), total.ndim).astype(total.dtype)


@dataclasses.dataclass(frozen=True)
class _Apart:
    """A function that XLA compiles by itself, so that it rounds alike in every loop."""

    function: Function

    def __call__(self, *arguments: Array) -> list[Array]:
        alone = jax.lax.optimization_barrier(jax.lax.stop_gradient(arguments))
        return jax.lax.optimization_barrier(list(self.function(*alone)))


@dataclasses.dataclass(frozen=True)
class _Winners:
    """The messages that equal their receivers' extremes, and then which those are.

    The last `count` inputs are those extremes.
    """

    function: Function
    count: int

    def __call__(self, is_real: Array, *inputs: Array) -> list[Array]:
        inputs, extremes = inputs[: -self.count], inputs[-self.count :]
        pairs = zip(_Apart(self.function)(is_real, *inputs), extremes, strict=True)
        wins = [zero_unless(is_real, made == extreme) for made, extreme in pairs]
        winners = map(zero_unless, wins, self.function(is_real, *inputs))
        wide = [winner.astype(sum_dtype(winner.dtype)) for winner in winners]
        return [*wide, *(won.astype(np.int32) for won in wins)]


def _extremes(
    loop: Loop, edges: Edges, inputs: Sequence[Array], reduce: Any, kinds: Sequence[Any]
) -> list[Array]:
    """Maximums or minimums. Their gradient is that of the mean of the messages that tie."""
    finding = dataclasses.replace(loop, function=_Apart(loop.function), reduce=reduce)
    extremes, count = over_blocks(finding, edges, jax.lax.stop_gradient(inputs)), len(kinds)
    if any(isinstance(x, jax.core.Tracer) for x in inputs):
        function, reads = _Winners(loop.function, count), loop.reads + loop.writes
        ties = dataclasses.replace(loop, function=function, reads=reads, writes=2 * loop.writes)
        found = over_blocks(ties, edges, [*inputs, *extremes])
        extremes = [
            _with_tangent_of(_divided(total, tied), extreme) if _is_float(extreme) else extreme
            for extreme, total, tied in zip(extremes, found[:count], found[count:], strict=True)
        ]
    has_edges = _groups(loop, edges, Place.RECEIVERS).sizes() > 0
    return [zero_unless(has_edges, extreme) for extreme in extremes]


@jax.custom_jvp
def _with_tangent_of(other: Array, values: Array) -> Array:
    return values


@_with_tangent_of.defjvp
def _tangent_of_other(primals: tuple[Array, Array], tangents: Any) -> tuple[Array, Array]:
    return _with_tangent_of(*primals), tangents[0].astype(primals[1].dtype)
