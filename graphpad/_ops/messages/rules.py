"""The loop over blocks as a JAX primitive, whose derivatives are loops of the same kind.

JAX's own derivative of a loop keeps something from every turn, and so would hold all edges again.
But the tangent of this loop is the loop of the function's tangent. Its transpose is the loop of the
function's transpose, which writes where the first one reads. So no derivative, of any order, holds
more than one block.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ..._core.arrays import Array, is_float
from .loop import FIRST_INPUT, Loop, run_loop
from .routes import MessageEdges, Place

_loop_p = Primitive("edge_blocks")
_loop_p.multiple_results = True


def over_blocks(loop: Loop, edges: MessageEdges, inputs: Sequence[Array]) -> list[Array]:
    """The outputs of a loop. Only one that sums can be differentiated."""
    return _loop_p.bind(*edges, *inputs, loop=loop)


def _merged(arrays: Sequence[Any], chosen: Sequence[int], others: Sequence[Any]) -> list[Any]:
    """`arrays`, with `others` at the `chosen` positions."""
    replacements = dict(zip(chosen, others, strict=True))
    return [replacements.get(i, array) for i, array in enumerate(arrays)]


# These are classes and not closures, so that equal loops are compiled only once.


@dataclasses.dataclass(frozen=True)
class _Tangent:
    """From the inputs and the tangents of the `moving` ones, to those of the `floats` outputs."""

    function: Callable[..., Sequence[Array]]
    moving: tuple[int, ...]
    floats: tuple[int, ...]

    def __call__(self, is_real: Array, *arguments: Array) -> Sequence[Array]:
        inputs, tangents = arguments[: -len(self.moving)], arguments[-len(self.moving) :]

        def of_moving(*moving: Array) -> list[Array]:
            outputs = self.function(is_real, *_merged(inputs, self.moving, moving))
            return [outputs[i] for i in self.floats]

        return jax.jvp(of_moving, tuple(inputs[i] for i in self.moving), tangents)[1]


@dataclasses.dataclass(frozen=True)
class _Transpose:
    """From the other inputs and the outputs' cotangents, to the cotangents of the `linear` ones."""

    function: Callable[..., Sequence[Array]]
    linear: tuple[int, ...]
    kinds: tuple[jax.ShapeDtypeStruct, ...]
    num_inputs: int

    def __call__(self, is_real: Array, *arguments: Array) -> Sequence[Array]:
        known = [i for i in range(self.num_inputs) if i not in self.linear]
        inputs = _merged([None] * self.num_inputs, known, arguments[: len(known)])

        def of_linear(*linear: Array) -> list[Array]:
            return list(self.function(is_real, *_merged(inputs, self.linear, linear)))

        return jax.linear_transpose(of_linear, *self.kinds)(list(arguments[len(known) :]))


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, loop: Loop) -> tuple[Any, Any]:
    outputs, tangents = _loop_p.bind(*primals, loop=loop), tangents[FIRST_INPUT:]
    moving = tuple(i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero))
    floats = tuple(i for i, x in enumerate(outputs) if is_float(x))
    zeros = [ad.Zero(jax.typeof(output).to_tangent_aval()) for output in outputs]
    if not (moving and floats):
        return outputs, zeros
    loop = dataclasses.replace(
        loop,
        function=_Tangent(loop.function, moving, floats),
        reads=loop.reads + tuple(loop.reads[i] for i in moving),
        writes=tuple(loop.writes[i] for i in floats),
    )
    found = _loop_p.bind(*primals, *(tangents[i] for i in moving), loop=loop)
    return outputs, _merged(zeros, floats, found)


def _transpose(cotangents: Sequence[Any], *operands: Any, loop: Loop) -> list[Any]:
    edges, inputs = operands[:FIRST_INPUT], operands[FIRST_INPUT:]
    linear = tuple(i for i, x in enumerate(inputs) if ad.is_undefined_primal(x))
    known = [i for i in range(len(inputs)) if i not in linear]
    kinds = tuple(_in_a_block(loop, loop.reads[i], inputs[i].aval) for i in linear)
    loop = dataclasses.replace(
        loop,
        function=_Transpose(loop.function, linear, kinds, len(inputs)),
        reads=tuple(loop.reads[i] for i in known) + loop.writes,
        writes=tuple(loop.reads[i] for i in linear),
    )
    given = [*(inputs[i] for i in known), *map(ad.instantiate_zeros, cotangents)]
    found = _loop_p.bind(*edges, *given, loop=loop)
    return [None] * FIRST_INPUT + _merged([None] * len(inputs), linear, found)


def _in_a_block(loop: Loop, place: Place, kind: Any) -> jax.ShapeDtypeStruct:
    """The type in which the function gets an input."""
    shape = kind.shape[loop.mapped :]
    shape = shape if place is Place.SHARED else (loop.block, *shape[1:])
    if not kind.mat.varying:
        return jax.ShapeDtypeStruct(shape, kind.dtype)
    whole = jax.NamedSharding(kind.sharding.mesh, jax.P())
    return jax.ShapeDtypeStruct(shape, kind.dtype, sharding=whole, manual_axis_type=kind.mat)


def _batch(operands: Sequence[Array], axes: Sequence[Any], *, loop: Loop) -> tuple[Any, list[int]]:
    operands = jax.vmap(lambda *same: same, tuple(axes))(*operands)
    outputs = _loop_p.bind(*operands, loop=dataclasses.replace(loop, mapped=loop.mapped + 1))
    return outputs, [0] * len(outputs)


def _types_and_effects(*kinds: Any, loop: Loop) -> tuple[Any, Any]:
    traced = jax.make_jaxpr(lambda *operands: run_loop(*operands, loop=loop))(*kinds)
    return traced.out_avals, traced.effects


_loop_p.def_impl(run_loop)
_loop_p.def_effectful_abstract_eval(_types_and_effects)
mlir.register_lowering(_loop_p, mlir.lower_fun(run_loop, multiple_results=True))
ad.primitive_jvps[_loop_p] = _jvp
ad.primitive_transposes[_loop_p] = _transpose
batching.primitive_batchers[_loop_p] = _batch
