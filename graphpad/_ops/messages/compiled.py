"""`propagate` with JAX: all edges at once if they are few, and otherwise a block at a time."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import (
    Array,
    PyTree,
    for_custom_jvp,
    is_float,
    made_varying,
    rows_at,
    varying_axes,
)
from ..reducing.groups import Groups, copy_to_rows
from ..reducing.reductions import divided, mean_dtype, reduce_groups, sum_dtype, zero_unless
from .extremes import extremes
from .loop import Loop, counting
from .message import Arguments, MessageReduce, UserMessage, Weighted, with_function, without_closure
from .routes import MessageEdges, Place
from .rules import over_blocks

# On a CPU, all messages are made at once if they stay in its cache. A block of plain ones is large
# enough to share between threads. A message function holds more than it shows, and gets less.
_CPU_AT_ONCE_BYTES, _CPU_BLOCK_BYTES, _CPU_FUNCTION_BYTES = 4 << 20, 4 << 20, 1 << 20
_ACCELERATOR_BLOCK_BYTES = 64 << 20  # There, each block costs the launch of several kernels.
_LEAST_ROW_BYTES = 256  # An edge is taken to need this much, with its indices and hidden values.


def reduce_messages(
    edges: MessageEdges,
    num_senders: int,
    num_receivers: int,
    given: Arguments,
    message: UserMessage | None,
    reduce: MessageReduce,
    *,
    is_of_a_sample: bool,
) -> PyTree:
    """For each receiver, its reduced messages."""
    inputs, structure = jax.tree.flatten(given)
    width = max(_row_bytes(inputs), _LEAST_ROW_BYTES)
    loop = Loop(
        Weighted(structure) if message is None else with_function(message, structure, edges),
        reads=given.places(),
        writes=(),
        num_senders=num_senders,
        num_receivers=num_receivers,
        block=_block_for(len(edges.senders), width, is_plain=message is None),
        is_plain=message is None,
        is_of_a_sample=is_of_a_sample,
    )
    if loop.block >= len(edges.senders) or not num_senders or not num_receivers:
        return _at_once(loop, edges, inputs, reduce)
    return _traced_in_blocks(loop, edges, inputs, reduce, frozenset())


def _traced_in_blocks(
    loop: Loop,
    edges: MessageEdges,
    inputs: Sequence[Array],
    reduce: MessageReduce,
    axes: frozenset[Hashable],
) -> PyTree:
    """Under `shard_map`, all arrays with rows must vary along the `axes` that anything does."""
    axes = axes.union(*map(varying_axes, [*edges, *inputs]))
    edges = MessageEdges(*(made_varying(array, axes) for array in edges))
    inputs = [made_varying(array, axes) for array in inputs]
    flat = without_closure(loop.function, _first_block(loop, edges, inputs))
    all_axes = axes.union(*map(varying_axes, flat.shared))
    if all_axes != axes:
        return _traced_in_blocks(loop, edges, inputs, reduce, all_axes)

    kinds, tree = jax.tree.flatten(flat.result)
    loop = dataclasses.replace(
        loop,
        function=loop.function if loop.is_plain else flat.function,
        reads=loop.reads + (Place.SHARED,) * len(flat.shared),
        writes=(Place.RECEIVERS,) * len(kinds),
    )
    totals = _in_blocks(loop, edges, [*inputs, *flat.shared], reduce, kinds)
    return jax.tree.unflatten(tree, totals)


def _row_bytes(arrays: Sequence[Array]) -> int:
    return sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in arrays)


def _block_for(num_edges: int, width: int, *, is_plain: bool) -> int:
    """The edges in a block, if each takes `width` bytes."""
    if jax.default_backend() != "cpu":
        return max(_ACCELERATOR_BLOCK_BYTES // width, 1)
    if num_edges * width <= _CPU_AT_ONCE_BYTES:
        return num_edges
    return max((_CPU_BLOCK_BYTES if is_plain else _CPU_FUNCTION_BYTES) // width, 1)


def _first_block(loop: Loop, edges: MessageEdges, inputs: Sequence[Array]) -> list[Array]:
    """Arguments of the types that the loop's function gets."""
    rows = jnp.arange(loop.block, dtype=np.int32)
    return [rows < edges.num_real, *(rows_at(x, rows) for x in inputs)]


def _groups(loop: Loop, edges: MessageEdges, end: Place) -> Groups:
    groups = Groups(edges.end(end), edges.is_real(), loop.num_rows(end))
    return groups.in_runs() if loop.is_of_a_sample and end is Place.RECEIVERS else groups


def _at_once(
    loop: Loop, edges: MessageEdges, inputs: Sequence[Array], reduce: MessageReduce
) -> PyTree:
    rows = [
        x if place is Place.EDGES else copy_to_rows(x, _groups(loop, edges, place))
        for place, x in zip(loop.reads, inputs, strict=True)
    ]
    groups = _groups(loop, edges, Place.RECEIVERS)
    made = loop.function(groups.real, *rows)
    return jax.tree.map(lambda leaf: reduce_groups(leaf, groups, reduce), made)


@dataclasses.dataclass(frozen=True)
class _Cast:
    """The leaves of a function's result in wider `dtypes`. XLA may skip rounding them first."""

    function: Callable[..., PyTree]
    dtypes: tuple[np.dtype, ...]
    keeps_ties: bool

    def __call__(self, *arguments: Array) -> list[Array]:
        return list(map(self._cast, jax.tree.leaves(self.function(*arguments)), self.dtypes))

    def _cast(self, made: Array, dtype: np.dtype) -> Array:
        if self.keeps_ties and made.dtype == jnp.bfloat16:
            return jax.lax.reduce_precision(made.astype(dtype), exponent_bits=8, mantissa_bits=7)
        return made.astype(dtype)


def _in_blocks(
    loop: Loop,
    edges: MessageEdges,
    inputs: Sequence[Array],
    reduce: MessageReduce,
    kinds: Sequence[Any],
) -> list[Array]:
    """For messages of these `kinds`. The results have the dtypes that `aggregate` gives."""
    dtypes = [_result_dtype(kind, reduce) for kind in kinds]
    is_extreme, wide = reduce in ("max", "min"), tuple(map(sum_dtype, dtypes))
    loop = dataclasses.replace(loop, function=_Cast(loop.function, wide, keeps_ties=is_extreme))
    if is_extreme:
        loop = dataclasses.replace(loop, reduce="max" if reduce == "max" else "min")
        totals = extremes(loop, *for_custom_jvp(edges, list(inputs)))
    else:
        totals = over_blocks(loop, edges, inputs)
    if reduce != "sum":
        (degrees,) = over_blocks(counting(loop, edges, Place.RECEIVERS), edges, [])
        totals = [
            divided(x, degrees) if reduce == "mean" else zero_unless(degrees > 0, x) for x in totals
        ]
    return [total.astype(dtype) for total, dtype in zip(totals, dtypes, strict=True)]


def _result_dtype(kind: Any, reduce: MessageReduce) -> np.dtype:
    if reduce == "mean":
        return mean_dtype(kind)
    is_integer_sum = reduce == "sum" and not is_float(kind)
    return sum_dtype(kind.dtype) if is_integer_sum else kind.dtype
