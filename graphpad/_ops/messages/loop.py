"""A compiled loop over blocks of edges. `rules.py` teaches JAX to differentiate it."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, is_float, rows_at, varying_axes
from ..reducing.reductions import sum_dtype, zero_unless
from .routes import BUNDLE_SIZE, ENDS, AsTheyLie, InBundles, Lane, MessageEdges, Place, Route
from .sums import ByDegree, ByStretch, Combine, Dealer, Sum, scatter

FIRST_INPUT = len(MessageEdges._fields)  # among the operands of `run_loop`

_COUNTED_AT_ONCE = 16384
_LEAST_DEGREE = 4  # At a lower mean degree, bundles would be mostly empty.


@dataclasses.dataclass(frozen=True)
class Loop:
    """The static part of a loop.

    Attributes:
        function: From which of some edges are real, and their rows of each input, to their rows of
            each output. For a shared output it gives the sum over the real edges.
        reads: The place of each input; likewise `writes` for the outputs.
        num_senders: The rows of an array at the senders; likewise `num_receivers`.
        block: How many edges the function gets. It is at most the number of edges.
        reduce: How rows that go to the same sender or receiver are combined.
        is_plain: Whether a message is only a sender's row, times a weight or not.
        is_of_a_sample: Whether the edges are certain to be in order of receiver.
        mapped: How many leading axes `vmap` has given to every array.
    """

    function: Callable[..., Sequence[Array]]
    reads: tuple[Place, ...]
    writes: tuple[Place, ...]
    num_senders: int
    num_receivers: int
    block: int
    reduce: Combine = "sum"
    is_plain: bool = False
    is_of_a_sample: bool = False
    mapped: int = 0

    def num_rows(self, end: Place) -> int:
        return self.num_senders if end is Place.SENDERS else self.num_receivers

    def bundled_end(self, edges: MessageEdges) -> Place | None:
        """Sorted edges go in bundles to a sum of plain messages at one end, if those fill up."""
        ends = set(self.writes) - {Place.EDGES}
        if not (self.is_plain and self.reduce == "sum" and len(ends) == 1):
            return None
        (end,) = ends
        return (
            end
            if len(edges.by_sender) >= _LEAST_DEGREE * self.num_rows(end) + BUNDLE_SIZE
            else None
        )


def counting(loop: Loop, edges: MessageEdges, end: Place) -> Loop:
    """A loop with no inputs, which counts the real edges of each sender or receiver."""
    block = min(len(edges.senders), _COUNTED_AT_ONCE)
    return Loop(_ones, (), (end,), loop.num_senders, loop.num_receivers, block)


def _ones(is_real: Array) -> list[Array]:
    return [is_real.astype(np.int32)]


class _Prepared(NamedTuple):
    """What a loop works out beforehand. Each sum of floats at the nodes has a dealer."""

    route: Route
    dealers: list[Dealer | None]


@functools.partial(jax.jit, static_argnames="loop")
def run_loop(*operands: Array, loop: Loop) -> list[Array]:
    """The outputs. The operands are the fields of `MessageEdges`, and then the inputs."""
    edges, inputs = MessageEdges(*operands[:FIRST_INPUT]), operands[FIRST_INPUT:]

    def mapped(function: Callable[..., Any], *fixed: Any) -> Callable[..., Any]:
        function = functools.partial(function, *fixed)
        for _ in range(loop.mapped):
            function = jax.vmap(function)
        return function

    def step(number: Array, totals: list[Any]) -> list[Any]:
        return mapped(_add_block, loop, number)(edges, inputs, prepared, totals)

    examples = mapped(_example_outputs, loop)(edges, inputs)
    prepared, totals = mapped(_start, loop)(edges, inputs, examples)
    # Blocks of padding are skipped, unless devices add up a gradient in each, and so keep in step.
    in_step = varying_axes(edges.num_real) and Place.SHARED in loop.writes
    turns = edges.senders.shape[-1] if in_step else prepared.route.length.max()
    totals = jax.lax.fori_loop(np.int32(0), np.int32(1) + (turns - 1) // loop.block, step, totals)
    results = [mapped(Sum.result)(x) if isinstance(x, Sum) else x for x in totals]
    return [x.astype(example.dtype) for x, example in zip(results, examples, strict=True)]


def _example_outputs(loop: Loop, edges: MessageEdges, inputs: Sequence[Array]) -> Sequence[Array]:
    """Only their types are used, so they are never computed."""
    (lane,) = AsTheyLie(edges.num_real).lanes(edges, jnp.arange(loop.block, dtype=np.int32))
    return _outputs(loop, edges, inputs, lane)


def _start(
    loop: Loop, edges: MessageEdges, inputs: Sequence[Array], examples: Sequence[Array]
) -> tuple[_Prepared, list[Any]]:
    @functools.cache
    def degrees_at(end: Place) -> Array:
        return run_loop(*edges, loop=counting(loop, edges, end))[0]

    def dealer_for(place: Place, example: Array) -> Dealer | None:
        if place not in ENDS or loop.reduce != "sum" or not is_float(example):
            return None
        if place is Place.RECEIVERS and loop.is_of_a_sample:
            return ByStretch(edges.receivers)
        return ByDegree.of(degrees_at(place), len(edges.senders))

    def total_for(place: Place, example: Array, dealer: Dealer | None) -> Any:
        dtype = sum_dtype(example.dtype)
        if place is Place.SHARED:
            return jnp.zeros_like(example, dtype)
        if place is Place.EDGES:
            return jnp.zeros_like(example, shape=(len(edges.senders), *example.shape[1:]))
        start = _after(inputs, edges, jnp.asarray(_neutral(loop.reduce, dtype), dtype))
        total = jnp.full_like(example, start, dtype, (loop.num_rows(place), *example.shape[1:]))
        return total if dealer is None else Sum.of(total, len(edges.senders))

    end, dealers = loop.bundled_end(edges), list(map(dealer_for, loop.writes, examples))
    route = AsTheyLie(edges.num_real) if end is None else InBundles.of(edges, end, degrees_at(end))
    return _Prepared(route, dealers), list(map(total_for, loop.writes, examples, dealers))


def _neutral(reduce: Combine, dtype: np.dtype) -> float:
    if reduce == "sum":
        return 0
    if jnp.issubdtype(dtype, np.inexact):
        return -np.inf if reduce == "max" else np.inf
    return np.iinfo(dtype).min if reduce == "max" else np.iinfo(dtype).max


def _after(inputs: Sequence[Array], edges: MessageEdges, value: Array) -> Array:
    """`value`, made to depend on the inputs, or XLA would hold all loops' totals at once."""
    for array in inputs:
        if array.size and array.dtype == value.dtype:
            value = jnp.where(edges.num_real < 0, array.ravel()[0], value)
    return value


def _outputs(
    loop: Loop, edges: MessageEdges, inputs: Sequence[Array], lane: Lane
) -> Sequence[Array]:
    def rows_of(place: Place, array: Array) -> Array:
        if place in ENDS:
            return rows_at(array, lane.take(edges.end(place)))
        return lane.take(array) if place is Place.EDGES else array

    rows = map(rows_of, loop.reads, inputs)
    if loop.bundled_end(edges) is None:
        return loop.function(lane.is_real, *rows)
    # No derivative is taken here, so masking the outputs is enough, and that is quicker.
    return [zero_unless(lane.is_real, x) for x in loop.function(jnp.ones_like(lane.is_real), *rows)]


def _add_block(
    loop: Loop,
    number: Array,
    edges: MessageEdges,
    inputs: Sequence[Array],
    prepared: _Prepared,
    totals: Sequence[Any],
) -> list[Any]:
    turns = number * loop.block + jnp.arange(loop.block, dtype=np.int32)
    lanes = prepared.route.lanes(edges, turns)
    by_output = zip(*(_outputs(loop, edges, inputs, lane) for lane in lanes), strict=True)

    def added(place: Place, outputs: Sequence[Array], total: Any, dealer: Dealer | None) -> Any:
        if place is Place.EDGES:
            rows = [jnp.where(lane.is_real, lane.rows, -1) for lane in lanes]
            return scatter(total, jnp.concatenate(rows), jnp.concatenate(outputs))
        output = functools.reduce(operator.add, (x.astype(sum_dtype(x.dtype)) for x in outputs))
        if place is Place.SHARED:
            return total + output
        targets = prepared.route.targets(edges, place, turns)
        if dealer is None:
            return scatter(total, targets, output, loop.reduce)
        return total.add(dealer, targets, lanes[0].rows, output)

    return list(map(added, loop.writes, by_output, totals, prepared.dealers))
