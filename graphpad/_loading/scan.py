"""A whole epoch inside one compiled program."""

import contextlib
import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from .._core.arrays import Array, PyTree, is_traced, resize
from .._core.graph import Graph
from .._core.stacking import over_mesh
from .._data.dataset import Dataset
from .._ops.comparison import assert_same_structure
from .._padding.fill import Fill
from .._planning.plan import Plan
from .placement import check_shards, replicated
from .scan_state import as_loop_state
from .source import BatchSource, DeviceSource, source_for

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
    if not isinstance(plan, Plan):
        raise TypeError(f"scan_epoch needs a Plan, got {type(plan).__name__}")
    source = source_for(data, plan.budget, fill, "scan_epoch")
    check_step(step)
    source.check_plan(plan)
    if sharding is not None:
        check_shards(plan.shards, sharding)
    length = loop_length(source, plan.shards)
    on_device = source.on_device(None if sharding is None else replicated(sharding))
    return scan_rows(step, state, on_device, plan.ids, length=length, sharding=sharding)


def check_step(step: Step) -> None:
    if not isinstance(step, Hashable):
        raise TypeError(
            f"step must be hashable, and a {type(step).__name__} is not; wrap it in a def"
        )


def loop_length(source: BatchSource, shards: int | None) -> int:
    """Steps in one call of the compiled loop.

    It depends on the data and the budget, never on the epoch. It is a little over what tight
    packing needs; a longer plan takes a second call of the same program.
    """
    return math.ceil(1.05 * source.batches_per_epoch() / (shards or 1)) + 2


def scan_rows(
    step: Step,
    state: PyTree,
    source: DeviceSource,
    rows: np.ndarray,
    *,
    length: int,
    sharding: jax.NamedSharding | None,
) -> tuple[PyTree, PyTree]:
    """Run `step` over the rows of a plan, in calls of one compiled loop of `length` steps."""
    steps = len(rows)
    calls = max(math.ceil(steps / length), 1)
    padded = resize(np.asarray(rows, np.int32), calls * length, -1)

    def types_after_step(state: PyTree) -> PyTree:
        return _one_step.eval_shape(step, sharding, state, source, padded[0])[0]

    with contextlib.nullcontext() if sharding is None else jax.set_mesh(cast(Mesh, sharding.mesh)):
        state = as_loop_state(state, jax.tree.leaves(source)[0], types_after_step)
        parts = []
        for first in range(0, len(padded), length):
            count = np.int32(min(length, steps - first))
            state, out = _loop(step, sharding, state, source, padded[first : first + length], count)
            parts.append(out)
        return state, jax.tree.map(functools.partial(_first_steps, steps), *parts)


def _cut(source: DeviceSource, rows: Array) -> Graph:
    """The batch for one row, or a stacked one for a row of each shard."""
    return source.batch(rows) if rows.ndim == 1 else jax.vmap(source.batch)(rows)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _one_step(
    step: Step, sharding: jax.NamedSharding | None, state: PyTree, source: DeviceSource, rows: Array
) -> tuple[PyTree, PyTree]:
    """One step. Being jitted, it is traced once however often its types are asked for."""
    batch = _cut(source, rows) if sharding is None else over_mesh(_cut, sharding, source, rows)
    result = step(state, batch)
    if not (isinstance(result, tuple) and len(result) == 2):
        raise TypeError(f"step must return (state, out), got {jax.tree.structure(result)}")
    if len({jax.tree.structure(state), jax.tree.structure(result[0])}) > 1:
        assert_same_structure(state, result[0], names=("the state", "the step's new state"))
    return result


@functools.partial(jax.jit, static_argnums=(0, 1))
def _loop(
    step: Step,
    sharding: jax.NamedSharding | None,
    state: PyTree,
    source: DeviceSource,
    rows: jax.Array,
    count: jax.Array,
) -> tuple[PyTree, PyTree]:
    """The first `count` steps of `rows`. The outputs of the others are zeros."""

    def body(index: jax.Array, carry: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
        state, outs = carry
        state, out = _one_step(step, sharding, state, source, rows[index])
        update = functools.partial(jax.lax.dynamic_update_index_in_dim, index=index, axis=0)
        return state, jax.tree.map(update, outs, out)

    def buffer(out: Any) -> jax.Array:
        return jax.lax.broadcast(jnp.zeros_like(out), (len(rows),))

    _, out = _one_step.eval_shape(step, sharding, state, source, rows[0])
    return jax.lax.fori_loop(np.int32(0), count, body, (state, jax.tree.map(buffer, out)))


def _first_steps(count: int, *parts: jax.Array) -> jax.Array:
    """Join the calls' outputs and cut the filler. Slicing on the device would compile."""
    first = parts[0]
    special = jax.dtypes.issubdtype(first.dtype, jax.dtypes.extended)
    if is_traced(*parts) or special or not first.is_fully_addressable:
        return (first if len(parts) == 1 else jnp.concatenate(parts))[:count]
    joined = np.concatenate([np.asarray(part) for part in parts])[:count]
    return jax.device_put(joined, first.sharding if first.committed else None)
