"""A whole epoch inside one compiled program."""

import contextlib
import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from .._shaping.branches import assert_same_structure
from .._shaping.budget import Budget
from .._shaping.fill import Fill, resolve_fill
from .._shaping.layout import arrange
from .._shaping.stacking import over_mesh
from .._structures.arrays import Array, PyTree, is_traced, namespace, resize
from .._structures.form import GLOBALS
from .._structures.graph import Graph, graph_of
from .._structures.transfer import device_put, transferable
from .dataset import Dataset, check_dataset
from .placement import check_shards
from .plan import Plan, check_plan
from .room import Room

Step: TypeAlias = Callable[[Any, Graph], tuple[Any, Any]]


def scan_epoch(
    step: Step,
    state: PyTree,
    data: Dataset,
    plan: Plan,
    *,
    fill: Fill = None,
    sharding: jax.NamedSharding | None = None,
) -> tuple[PyTree, PyTree]:
    """Run `step` over a plan's batches, which are cut on the device inside the compiled loop.

    The plan is checked against the data on the host first. `step` runs exactly `len(plan)` times,
    and is compiled once for all epochs, so pass the same function object each time. As with
    `jit`, what it reads from outside is fixed then. The loop cannot be differentiated in reverse.

    Args:
        step: `step(state, batch) -> (state, out)`. It gets the batches that a `Loader` yields.
        state: Any pytree of arrays.
        data: The dataset. Pass `data.to_device()`, or it is transferred on every call.
        plan: From `gp.plan`.
        fill: As in `pad`.
        sharding: Shards each batch's leading axis over a mesh; every device cuts its own shards
            from its own copy of the dataset. State that is not yet on the mesh is replicated.

    Returns:
        The last state, and the outputs with a leading axis of `len(plan)`.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 3]))
    >>> plan = gp.plan(data, gp.Budget(3, nodes=5, edges=0))
    >>> total, counts = gp.scan_epoch(lambda n, g: (n + g.num_real, g.num_real), 0, data, plan)
    >>> int(total), counts.tolist()
    (3, [2, 1])
    """
    check_dataset(data, "scan_epoch")
    if not isinstance(plan, Plan):
        raise TypeError(f"scan_epoch needs a Plan, got {type(plan).__name__}")
    if not isinstance(step, Hashable):
        raise TypeError(
            f"step must be hashable, and a {type(step).__name__} is not; wrap it in a def"
        )
    check_plan(plan, data)
    if sharding is not None:
        check_shards(plan.shards, sharding)
    length = _loop_length(data, plan)
    data = resident(data, sharding)
    static, source = (step, plan.budget, sharding), (data, resolve_fill(data._table, fill))
    ids = resize(np.asarray(plan.ids, np.int32), -(-max(len(plan), 1) // length) * length, -1)

    parts = []
    with contextlib.nullcontext() if sharding is None else jax.set_mesh(cast(Mesh, sharding.mesh)):
        anchor = data._starts[GLOBALS]
        state = _settled(
            state, anchor, lambda s: _one_step.eval_shape(*static, s, source, ids[0])[0]
        )
        for first in range(0, len(ids), length):
            count = np.int32(min(length, len(plan) - first))
            state, out = _loop(*static, state, source, ids[first : first + length], count)
            parts.append(out)
        return state, jax.tree.map(functools.partial(_first_steps, len(plan)), *parts)


def resident(data: Dataset, sharding: jax.NamedSharding | None) -> Dataset:
    """The dataset on the default device, or on every device of the sharding's mesh."""
    if sharding is None:
        return data.to_device() if namespace(data._table.arrays()) is np else data
    everywhere = jax.NamedSharding(sharding.mesh, PartitionSpec())
    there = getattr(data._starts[GLOBALS], "sharding", None) == everywhere
    return data if there else data._on_host().to_device(everywhere)


def _loop_length(data: Dataset, plan: Plan) -> int:
    """Steps in one call of the compiled loop.

    It depends on the data and the budget, never on the epoch. It is a little over what tight
    packing needs; a longer plan takes a second call of the same program.
    """
    table = data._planning_table()
    room = Room.of(table.form, plan.budget)
    bound = min(room.needed(room.weights(table.sizes)).max(), len(data))
    return math.ceil(1.05 * bound / (plan.shards or 1)) + 2


def _settled(state: PyTree, anchor: Any, dtypes: Callable[[PyTree], PyTree]) -> PyTree:
    """The state as the loop will return it, so that the next epoch does not compile again.

    That means strong dtypes, and a place beside `anchor`. As in `lax.scan`, a Python number takes
    the dtype that the step gives it, which `dtypes(state)` tells.
    """

    def settle(leaf: Any, like: Any) -> Any:
        own = jax.typeof(leaf)
        if own.weak_type:
            kind = np.inexact if jnp.issubdtype(own.dtype, np.inexact) else np.number
            widens = jnp.issubdtype(like.dtype, kind)
            xp: Any = jnp if is_traced(leaf) else np
            leaf = xp.asarray(leaf, like.dtype if widens else own.dtype)
        if is_traced(leaf) or not anchor.committed:
            return leaf if isinstance(leaf, jax.Array) else jax.device_put(leaf)
        there = (
            getattr(leaf, "committed", False)
            and leaf.sharding.device_set == anchor.sharding.device_set
        )
        return leaf if there else device_put(leaf, anchor.sharding)

    state = transferable(state, "state")
    strong = jax.tree.map(lambda leaf: settle(leaf, jax.typeof(leaf)), state)
    if any(jax.typeof(leaf).weak_type for leaf in jax.tree.leaves(state)):
        return jax.tree.map(settle, state, dtypes(strong))
    return strong


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _one_step(
    step: Step,
    budget: Budget,
    sharding: jax.NamedSharding | None,
    state: PyTree,
    source: tuple[Dataset, list[Array | None]],
    ids: Array,
) -> tuple[PyTree, PyTree]:
    """One step. Being jitted, it is traced once however often its types are asked for."""

    def cut(source: tuple[Dataset, list[Array | None]], ids: Array) -> Graph:
        if ids.ndim > 1:
            return jax.vmap(functools.partial(cut, source))(ids)
        data, fills = source
        leaves = arrange(data._table, data._starts, ids, budget, fills)
        return graph_of(data._table.form, (*leaves, leaves[-1] < 0))

    batch = cut(source, ids) if sharding is None else over_mesh(cut, sharding, source, ids)
    result = step(state, batch)
    if not (isinstance(result, tuple) and len(result) == 2):
        raise TypeError(f"step must return (state, out), got {jax.tree.structure(result)}")
    if len({jax.tree.structure(state), jax.tree.structure(result[0])}) > 1:
        assert_same_structure(state, result[0], names=("the state", "the step's new state"))
    return result


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _loop(
    step: Step,
    budget: Budget,
    sharding: jax.NamedSharding | None,
    state: PyTree,
    source: tuple[Dataset, list[Array | None]],
    ids: jax.Array,
    count: jax.Array,
) -> tuple[PyTree, PyTree]:
    """The first `count` steps of `ids`. The outputs of the others are zeros."""

    def run(state: PyTree, ids: jax.Array) -> tuple[PyTree, PyTree]:
        return _one_step(step, budget, sharding, state, source, ids)

    def body(index: jax.Array, carry: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
        state, out = run(carry[0], ids[index])
        update = functools.partial(jax.lax.dynamic_update_index_in_dim, index=index, axis=0)
        return state, jax.tree.map(update, carry[1], out)

    def buffer(out: Any) -> jax.Array:
        return jax.lax.broadcast(jnp.zeros_like(out), (len(ids),))

    outs = jax.tree.map(
        buffer, _one_step.eval_shape(step, budget, sharding, state, source, ids[0])[1]
    )
    return jax.lax.fori_loop(np.int32(0), count, body, (state, outs))


def _first_steps(count: int, *parts: jax.Array) -> jax.Array:
    """Join the calls' outputs and cut the filler. Slicing on the device would compile."""
    first = parts[0]
    special = jax.dtypes.issubdtype(first.dtype, jax.dtypes.extended)
    if is_traced(*parts) or special or not first.is_fully_addressable:
        return (first if len(parts) == 1 else jnp.concatenate(parts))[:count]
    joined = np.concatenate([np.asarray(part) for part in parts])[:count]
    return jax.device_put(joined, first.sharding if first.committed else None)
