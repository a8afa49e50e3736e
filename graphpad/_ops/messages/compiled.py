"""`propagate` with JAX: all edges at once if they are few, and otherwise a block at a time."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, PyTree, expand, gather, made_varying, varying_axes
from ..groups import Groups, copy_to_rows
from ..reductions import mean_dtype, reduce_groups, sum_dtype, zero_unless
from .loop import Loop, counting
from .message import (
    TRIAL_ROWS,
    Arguments,
    UserMessage,
    Weighted,
    messages_of,
    with_function,
    without_closure,
)
from .routes import LANES, Edges, Place
from .rules import over_blocks

Function = Callable[..., Sequence[Array]]

# On a CPU, all messages are made at once if they stay in its cache. A block of plain ones is large
# enough to share between threads. A message function holds more than it shows, and gets less.
_CPU_AT_ONCE_BYTES, _CPU_BLOCK_BYTES, _CPU_FUNCTION_BYTES = 4 << 20, 4 << 20, 512 << 10
_ACCELERATOR_BLOCK_BYTES = 64 << 20  # There, each block costs the launch of several kernels.
_LEAST_ROW_BYTES = 256  # An edge is taken to need this much, with its indices and hidden values.
_LEAST_DEGREE = 4  # At a lower mean degree, bundles would be mostly empty.


def reduce_messages(
    edges: Edges,
    lengths: tuple[int, int],
    given: Arguments,
    message: UserMessage | None,
    reduce: Any,
    sorted_by: Sequence[Place],
) -> PyTree:
    """For each receiver, its reduced messages.

    Args:
        edges: On a device, as are the `given` arrays.
        lengths: The numbers of senders and of receivers.
        sorted_by: The ends by which the edges are likely to be in order, or to have an order.
    """
    trial = jax.tree.map(lambda leaf: gather(leaf, np.zeros(TRIAL_ROWS, np.int32)), given)
    tried, made = jax.make_jaxpr(
        lambda rows: messages_of(message, rows, TRIAL_ROWS), return_shape=True
    )(trial)
    (inputs, structure), (kinds, tree) = jax.tree.flatten(given), jax.tree.flatten(made)
    function: Function = Weighted(structure)
    if message is not None:
        function = with_function(message, structure, edges.num_real > 0)

    width = max(_row_bytes(inputs), _row_bytes(kinds), _LEAST_ROW_BYTES)
    block = _block_for(len(edges.senders), width, has_function=message is not None)
    loop = Loop(function, given.places(), (Place.RECEIVERS,) * len(kinds), *lengths, block)
    if block >= len(edges.senders) or not all(lengths):
        return jax.tree.unflatten(tree, _at_once(loop, edges, inputs, reduce))

    # Under `shard_map`, all arrays with rows must vary between the devices if anything does.
    axes = frozenset().union(*map(varying_axes, [*edges, *inputs, *tried.consts]))
    edges = Edges(*(made_varying(array, axes) for array in edges))
    inputs = [made_varying(array, axes) for array in inputs]
    if message is None:
        ends = [
            end
            for end in sorted_by
            if len(edges.senders) >= _LEAST_DEGREE * loop.num_rows(end) + LANES
        ]
        loop = dataclasses.replace(loop, sorted_by=tuple(ends))
    else:
        function, shared = without_closure(function, _first_block(loop, edges, inputs))
        reads, inputs = loop.reads + (Place.SHARED,) * len(shared), [*inputs, *shared]
        loop = dataclasses.replace(loop, function=function, reads=reads)
    in_blocks = _extremes if reduce in ("max", "min") else _sums
    return jax.tree.unflatten(tree, in_blocks(loop, edges, inputs, reduce, kinds))


def _row_bytes(arrays: Sequence[Any]) -> int:
    return sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in arrays)


def _block_for(num_edges: int, width: int, *, has_function: bool) -> int:
    """The edges in a block, if each takes `width` bytes."""
    if jax.default_backend() != "cpu":
        return max(_ACCELERATOR_BLOCK_BYTES // width, 1)
    if num_edges * width <= _CPU_AT_ONCE_BYTES:
        return num_edges
    return max((_CPU_FUNCTION_BYTES if has_function else _CPU_BLOCK_BYTES) // width, 1)


def _first_block(loop: Loop, edges: Edges, inputs: Sequence[Array]) -> list[Array]:
    """Arguments of the types that the loop's function gets."""
    rows = jnp.arange(loop.block, dtype=np.int32)
    return [rows < edges.num_real, *(gather(x, rows) for x in inputs)]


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
        (degrees,) = over_blocks(counting(loop, edges, Place.RECEIVERS), edges, [])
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
    (degrees,) = over_blocks(counting(loop, edges, Place.RECEIVERS), edges, [])
    return [zero_unless(degrees > 0, extreme) for extreme in extremes]


@jax.custom_jvp
def _with_tangent_of(other: Array, values: Array) -> Array:
    return values


@_with_tangent_of.defjvp
def _tangent_of_other(primals: tuple[Array, Array], tangents: Any) -> tuple[Array, Array]:
    return _with_tangent_of(*primals), tangents[0].astype(primals[1].dtype)
