"""Maximums and minimums in blocks. Their derivative is that of the mean of the messages that won.

A plain message has won if it equals its receiver's extreme. That test would not do for a message
function, which XLA may round differently in each loop. So one loop finds the extremes and then
marks the winners, with a bit for each number.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, is_float
from ..reducing.reductions import divided, with_tangent_of, zero_unless
from .loop import Loop
from .routes import MessageEdges, Place
from .rules import over_blocks


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def extremes(loop: Loop, edges: MessageEdges, inputs: list[Array]) -> list[Array]:
    """The outputs of a loop that reduces by `"max"` or `"min"`."""
    return over_blocks(loop, edges, inputs)


@extremes.defjvp
def _tangents(loop: Loop, primals: Any, tangents: Any) -> Any:
    edges, inputs = primals
    return jax.jvp(functools.partial(_by_winners, loop, edges), (inputs,), (tangents[1],))


def _by_winners(loop: Loop, edges: MessageEdges, inputs: list[Array]) -> list[Array]:
    fixed, count = jax.lax.stop_gradient(inputs), len(loop.writes)
    has_function = not loop.is_plain
    if has_function:
        found, marks = _extremes_and_bits(loop, edges, fixed)
    else:
        found = marks = over_blocks(loop, edges, fixed)
    adding = dataclasses.replace(
        loop,
        function=_Winners(loop.function, count, has_function),
        reads=loop.reads + (Place.EDGES if has_function else Place.RECEIVERS,) * count,
        writes=2 * loop.writes,
        reduce="sum",
    )
    sums = over_blocks(adding, edges, [*inputs, *marks])
    return [
        with_tangent_of(divided(total, ties), x) if is_float(x) else x
        for x, total, ties in zip(found, sums[:count], sums[count:], strict=True)
    ]


def _extremes_and_bits(
    loop: Loop, edges: MessageEdges, inputs: list[Array]
) -> tuple[list[Array], list[Array]]:
    """The same compiled loop runs twice. The second time, it is given what it found the first."""
    count = len(loop.writes)

    def with_bits(is_real: Array, *rows: Array) -> list[Array]:
        made = loop.function(is_real, *rows[:-count])
        wins = [x == extreme for x, extreme in zip(made, rows[-count:], strict=True)]
        return [*made, *(jnp.packbits(won.reshape(len(won), -1), axis=1) for won in wins)]

    marking = dataclasses.replace(
        loop,
        function=with_bits,
        reads=loop.reads + loop.writes,
        writes=loop.writes + (Place.EDGES,) * count,
    )

    def sweep(_: int | Array, found: list[Array]) -> list[Array]:
        return over_blocks(marking, edges, [*inputs, *found[:count]])

    # Only the types of these two results are used, so they are never computed.
    blank = list(map(jnp.zeros_like, sweep(0, over_blocks(loop, edges, inputs))))
    found = jax.lax.fori_loop(0, 2, sweep, blank)
    return found[:count], found[count:]


@dataclasses.dataclass(frozen=True)
class _Winners:
    """The messages that won, and then which those are. The last `count` inputs tell."""

    function: Callable[..., Sequence[Array]]
    count: int
    has_bits: bool

    def __call__(self, is_real: Array, *rows: Array) -> list[Array]:
        made = self.function(is_real, *rows[: -self.count])
        wins = [zero_unless(is_real, won) for won in map(self._wins, made, rows[-self.count :])]
        return [*map(zero_unless, wins, made), *(won.astype(np.int32) for won in wins)]

    def _wins(self, made: Array, marks: Array) -> Array:
        if not self.has_bits:
            return made == marks
        return jnp.unpackbits(marks, axis=1, count=made[0].size).reshape(made.shape).astype(bool)
