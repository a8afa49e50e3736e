"""A compiled loop over blocks of edges. `rules.py` teaches JAX to differentiate it."""

import dataclasses
import enum
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, count_ids, gather, owners_of, starts_of, varying_axes
from ..edge_order import checked_order
from ..pieces import add_up_pieces, deal, levels_of
from ..reductions import sum_dtype

_FEWEST_IN_A_PIECE, _MOST_IN_A_PIECE, _PIECES = 32, 1024, 16384
_CACHE_BYTES, _LINE_BYTES = 4 << 20, 64


class Place(enum.Enum):
    """What an array has a row for. A shared array, such as a parameter, has no rows."""

    SENDERS = enum.auto()
    RECEIVERS = enum.auto()
    EDGES = enum.auto()
    SHARED = enum.auto()


class Edges(NamedTuple):
    """The first `count` edges are real. `by_sender` may be stale, or have no rows at all."""

    count: Array  # type: ignore[assignment]
    senders: Array
    receivers: Array
    by_sender: Array

    def is_real(self) -> Array:
        return jnp.arange(len(self.senders), dtype=np.int32) < self.count

    def end(self, place: Place) -> Array:
        return self.senders if place is Place.SENDERS else self.receivers


@dataclasses.dataclass(frozen=True)
class Loop:
    """The static part of a loop.

    Attributes:
        function: From which edges of a block are real, and their rows of each input, to their rows
            of each output. For a shared output it gives the sum over the real edges.
        reads: The place of each input; likewise `writes` for the outputs.
        num_senders: The rows of an array at the senders; likewise `num_receivers`.
        block: The edges in a block.
        reduce: How rows that go to the same sender or receiver are combined.
        mapped: How many leading axes `vmap` has given to every array.
    """

    function: Callable[..., Sequence[Array]]
    reads: tuple[Place, ...]
    writes: tuple[Place, ...]
    num_senders: int
    num_receivers: int
    block: int
    reduce: Literal["sum", "max", "min"] = "sum"
    mapped: int = 0

    def num_rows(self, end: Place) -> int:
        return self.num_senders if end is Place.SENDERS else self.num_receivers


class _Pieces(NamedTuple):
    """Rows after a sum's own, among which the edges of a node with many are dealt out.

    Attributes:
        counts: The pieces of each node, and `starts` the first of them.
        later: The later levels, as in `pieces.py`.
    """

    counts: Array
    starts: Array
    later: list[Array]


class _Route(NamedTuple):
    """The order in which the edges are visited, unless it is their own, and each end's pieces."""

    order: Array | None
    pieces: dict[str, _Pieces]


@functools.partial(jax.jit, static_argnames="loop")
def run_loop(*operands: Array, loop: Loop) -> list[Array]:
    """The outputs. The operands are the fields of `Edges`, and then the inputs."""
    edges, inputs = Edges(*operands[:4]), operands[4:]

    def mapped(function: Callable[..., Any]) -> Callable[..., Any]:
        for _ in range(loop.mapped):
            function = jax.vmap(function)
        return function

    def step(number: Array, totals: list[Array]) -> list[Array]:
        return mapped(functools.partial(_add_block, loop, number))(edges, inputs, route, totals)

    route, totals = mapped(functools.partial(_start, loop))(edges, inputs)
    # Blocks of padding are skipped, unless devices add up a gradient in each, and so keep in step.
    in_step = varying_axes(edges.count) and Place.SHARED in loop.writes
    count = edges.senders.shape[-1] if in_step else edges.count.max()
    totals = jax.lax.fori_loop(np.int32(0), np.int32(1) + (count - 1) // loop.block, step, totals)
    return mapped(functools.partial(_finish, loop))(edges, inputs, route, totals)


def _start(loop: Loop, edges: Edges, inputs: Sequence[Array]) -> tuple[_Route, list[Array]]:
    examples = _example_outputs(loop, edges, inputs)
    pieces, totals = dict[str, _Pieces](), list[Array]()
    for place, example in zip(loop.writes, examples, strict=True):
        shape, dtype = example.shape, sum_dtype(example.dtype)
        if place is Place.EDGES:
            shape, dtype = (len(edges.senders), *shape[1:]), example.dtype
        elif place is not Place.SHARED:
            rows = loop.num_rows(place)
            if loop.reduce == "sum" and jnp.issubdtype(dtype, np.inexact):
                if place.name not in pieces:
                    pieces[place.name] = _pieces_for(edges.end(place), rows)
                rows += sum(map(len, pieces[place.name].later))
            shape = (rows, *shape[1:])
        totals.append(jnp.full_like(example, _neutral(loop.reduce, dtype), dtype, shape))
    if not _gains_from_order(loop, edges, inputs, examples):
        return _Route(None, pieces), totals
    return _Route(checked_order(edges.by_sender, edges.is_real()), pieces), totals


def _example_outputs(loop: Loop, edges: Edges, inputs: Sequence[Array]) -> Sequence[Array]:
    """Only their types are used, so they are never computed."""
    return _outputs(loop, edges, inputs, jnp.arange(loop.block, dtype=np.int32), edges.count)


def _neutral(reduce: str, dtype: np.dtype) -> Any:
    if reduce == "sum":
        return 0
    if jnp.issubdtype(dtype, np.inexact):
        return -np.inf if reduce == "max" else np.inf
    return np.iinfo(dtype).min if reduce == "max" else np.iinfo(dtype).max


def _pieces_for(ids: Array, length: int) -> _Pieces:
    """Pieces grow with the edges, so that their number hardly does."""
    size = min(max(len(ids) // _PIECES, _FEWEST_IN_A_PIECE), _MOST_IN_A_PIECE)
    degrees = count_ids(ids, length)
    counts = jnp.where(degrees >= 2 * size, degrees // size, 0)
    later = levels_of(owners_of(counts, len(ids) // size), None, length)
    return _Pieces(counts, starts_of(counts) + length + sum(map(len, later[1:])), later)


def _gains_from_order(
    loop: Loop, edges: Edges, inputs: Sequence[Array], outputs: Sequence[Array]
) -> bool:
    """Whether adding to one sender after another is worth reading the edges out of order."""
    arrays = list(zip(loop.reads + loop.writes, [*inputs, *outputs], strict=True))
    for_an_edge = sum(row_bytes(x) for place, x in arrays if place is Place.EDGES)
    written = sum(row_bytes(x) for place, x in arrays[len(inputs) :] if place is Place.SENDERS)
    is_worth_it = written * loop.num_senders > _CACHE_BYTES and for_an_edge <= _LINE_BYTES
    return len(edges.by_sender) > 0 and is_worth_it and Place.RECEIVERS not in loop.writes


def row_bytes(array: Any) -> int:
    return math.prod(array.shape[1:]) * array.dtype.itemsize


def _outputs(
    loop: Loop, edges: Edges, inputs: Sequence[Array], rows: Array, count: Array
) -> Sequence[Array]:
    """The function's outputs for the edges `rows`, of which the first `count` are real."""
    ids = _ids_by_place(edges, rows)
    arguments = [
        x if place is Place.SHARED else gather(x, ids[place])
        for place, x in zip(loop.reads, inputs, strict=True)
    ]
    return loop.function(jnp.arange(loop.block, dtype=np.int32) < count, *arguments)


def _ids_by_place(edges: Edges, rows: Array) -> dict[Place, Array]:
    ends = {end: gather(edges.end(end), rows) for end in (Place.SENDERS, Place.RECEIVERS)}
    return {Place.EDGES: rows, **ends}


def _add_block(
    loop: Loop,
    number: Array,
    edges: Edges,
    inputs: Sequence[Array],
    route: _Route,
    totals: Sequence[jax.Array],
) -> list[Array]:
    turns = number * loop.block + jnp.arange(loop.block, dtype=np.int32)
    rows = turns if route.order is None else gather(route.order, turns)
    outputs = _outputs(loop, edges, inputs, rows, edges.count - number * loop.block)
    ids, results = _ids_by_place(edges, rows), list[Array]()
    for place, total, output in zip(loop.writes, totals, outputs, strict=True):
        output = output.astype(total.dtype)
        if place is Place.SHARED:
            results.append(total + output)
            continue
        targets = ids[place]
        if (pieces := _pieces_of(route, place, total)) is not None:
            dealt = deal(turns, gather(pieces.starts, targets), gather(pieces.counts, targets))
            targets = jnp.where(dealt < 0, targets, dealt)
        at = total.at[jnp.where(turns < edges.count, targets, -1)]
        combine = getattr(at, "add" if loop.reduce == "sum" else loop.reduce)
        results.append(combine(output, mode="drop", wrap_negative_indices=False))
    return results


def _pieces_of(route: _Route, place: Place, total: Array) -> _Pieces | None:
    return route.pieces.get(place.name) if jnp.issubdtype(total.dtype, np.inexact) else None


def _finish(
    loop: Loop, edges: Edges, inputs: Sequence[Array], route: _Route, totals: Sequence[jax.Array]
) -> list[Array]:
    examples, results = _example_outputs(loop, edges, inputs), list[Array]()
    for place, total, example in zip(loop.writes, totals, examples, strict=True):
        if (pieces := _pieces_of(route, place, total)) is not None:
            total = add_up_pieces(total, pieces.later, loop.num_rows(place))
        results.append(total.astype(example.dtype))
    return results
