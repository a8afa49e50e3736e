"""`lax.switch` for use under `shard_map`, where the devices may choose different branches.

JAX's own has three faults there. Its branches must agree on which outputs vary between devices.
Under `vmap` it fails on a value that the devices share. And the gradient of such a value is summed
over the devices inside the branch, where they wait for each other for ever if they chose apart.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ..._core.arrays import Array, PyTree, made_varying, varying_axes
from ..._core.graphs.graph import Graph, Padding, padding_of, with_padding


def switch_on_mesh(
    index: Array, branches: Sequence[Callable[..., PyTree]], *operands: PyTree
) -> PyTree:
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return jax.lax.switch(index, branches, *operands)
    axes = varying_axes(index)
    operands = jax.tree.map(lambda leaf: made_varying(leaf, axes), operands)
    # `jit` takes in the constants, so that a trace's own are the traced values that it closes over.
    traces = [jax.make_jaxpr(jax.jit(branch), return_shape=True)(*operands) for branch in branches]
    outputs = list(zip(*(closed.out_avals for closed, _ in traces), strict=True))
    output_axes = [axes.union(*(kind.mat.varying for kind in kinds)) for kinds in outputs]

    def runner(closed: Any, consts: Sequence[Array]) -> Callable[..., list[Array]]:
        def run(*operands: PyTree) -> list[Array]:
            leaves = jax.core.eval_jaxpr(closed.jaxpr, consts, *jax.tree.leaves(operands))
            return list(map(made_varying, leaves, output_axes))

        return run

    def nothing(*_: PyTree) -> list[Array]:
        zeros = (jnp.zeros(kinds[0].shape, kinds[0].dtype) for kinds in outputs)
        return list(map(made_varying, zeros, output_axes))

    if all(axes <= varying_axes(const) for closed, _ in traces for const in closed.consts):
        runners = [runner(closed, closed.consts) for closed, _ in traces]
        leaves = jax.lax.switch(index, runners, *operands)
    else:  # A branch closes over a shared value, so all devices run each branch that any chose.
        leaves, index = nothing(), jnp.clip(index, 0, len(branches) - 1)
        for number, (closed, _) in enumerate(traces):
            taken = index == number
            consts = [_only_if(taken, x) if axes <= varying_axes(x) else x for x in closed.consts]
            own = jax.tree.map(lambda x, t=taken: _only_if(t, x), operands, is_leaf=is_graph)
            is_needed = jax.lax.pmax(_in_any_lane(taken).astype(jnp.int32), tuple(axes)) > 0
            results = jax.lax.cond(is_needed, runner(closed, consts), nothing, *own)
            leaves = [jnp.where(taken, *pair) for pair in zip(results, leaves, strict=True)]
    return jax.tree.unflatten(jax.tree.structure(traces[0][1]), leaves)


@jax.custom_batching.custom_vmap
def _in_any_lane(flag: Array) -> Array:
    """One flag for all that `vmap` maps over. JAX fails on a `cond` with a flag for each."""
    return flag


@_in_any_lane.def_vmap
def _over_lanes(size: int, is_mapped: list[bool], flags: Array) -> tuple[Array, bool]:
    return _in_any_lane(flags.any()), False


def is_graph(node: object) -> bool:
    return isinstance(node, Graph)


def _only_if(taken: Array, value: Any) -> Any:
    """An input that gets no gradient from a branch that is not taken.

    The shared values cannot be shielded so. A graph is emptied instead, and then cannot overflow.
    """
    value = jax.tree.map(lambda x: jnp.where(taken, x, jax.lax.stop_gradient(x)), value)
    if not is_graph(value) or (padding := padding_of(value)) is None:
        return value
    emptied = Padding(jnp.where(taken, padding.num_real, 0), taken & padding.overflow)
    return with_padding(value, emptied)
