"""An epoch inside a compiled loop."""

import collections
import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeAlias, cast

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from .._core.arrays import PyTree
from .._core.graph import Graph
from .._data.dataset import Dataset
from .._ops.comparison import assert_same_structure
from .._padding.fill import Fill
from .._planning.options import PlanOptions
from .._planning.plan import Plan
from .delivery import Delivery
from .feeds import Feed, feeds_for
from .passes import note_run
from .placement import check_shards, on_leading_axis
from .scan_state import as_loop_state
from .source import source_for

Step: TypeAlias = Callable[[Any, Graph], tuple[Any, Any]]

# The host runs at most this many calls ahead of the devices, which bounds the memory of a stream.
_CALLS_AHEAD = 4


def scan_epoch(
    step: Step,
    state: PyTree,
    data: Dataset,
    plan: Plan,
    *,
    fill: Fill = None,
    sharding: jax.NamedSharding | None = None,
    donate: bool = False,
    resident: bool | None = None,
) -> tuple[PyTree, PyTree]:
    """Run `step` over a plan's batches in a compiled loop, with no Python between the steps.

    The plan is checked against the data on the host first. `step` runs exactly `len(plan)` times,
    and is compiled once for all epochs, so pass the same function object each time. As with
    `jit`, what it reads from outside is fixed then. The loop cannot be differentiated in reverse.

    Args:
        step: `step(state, batch) -> (state, out)`. It gets the batches that a `Loader` yields.
        state: Any pytree of arrays.
        data: The dataset. If it is to be resident, pass `data.to_device()`, or it is
            transferred on every call.
        plan: From `gp.plan`, with one budget.
        fill: As in `pad`.
        sharding: Shards each batch's leading axis over a mesh. State that is not yet on the mesh
            is replicated.
        donate: Let the loop reuse the memory of `state`, which you may then no longer use.
        resident: `True` keeps the whole dataset on each device, which cuts its own batches.
            `False` streams: the host cuts many steps and moves them at once, so the dataset may be
            of any size. `None` streams a host dataset on a CPU, and elsewhere if it would take
            more than a quarter of a device's memory. All give the same batches.

    Returns:
        The last state, and the outputs with a leading axis of `len(plan)`. As from `jit`, they
        are returned while the devices may still be working on them.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 3]))
    >>> plan = gp.plan(data, gp.Budget(3, nodes=5, edges=0))
    >>> total, counts = gp.scan_epoch(lambda n, g: (n + g.num_real, g.num_real), 0, data, plan)
    >>> int(total), counts.tolist()
    (3, [2, 1])
    """
    if not isinstance(plan, Plan):
        raise TypeError(f"scan_epoch needs a Plan, got {type(plan).__name__}")
    source = source_for(data, plan.budgets, fill, "scan_epoch")
    source.check_plan(plan)
    if sharding is not None:
        sharding = on_leading_axis(sharding)
        check_shards(plan.shards, sharding)
    note_run(plan)
    delivery = Delivery(source, sharding)
    feeds = feeds_for(delivery, plan, slice(None), resident, PlanOptions())
    return run_loops(step, state, feeds, sharding, donate=donate)


def run_loops(
    step: Step,
    state: PyTree,
    feeds: Iterator[tuple[Feed, int]],
    sharding: jax.NamedSharding | None,
    *,
    donate: bool,
) -> tuple[PyTree, PyTree]:
    """Run `step` over the feeds, with one call of one compiled loop for each."""
    if not isinstance(step, Hashable):
        raise TypeError(
            f"step must be hashable, and a {type(step).__name__} is not; wrap it in a def"
        )
    loop = _donating_loop if donate else _loop
    parts, steps, running = list[PyTree](), 0, collections.deque[jax.Array]()
    with contextlib.nullcontext() if sharding is None else jax.set_mesh(cast(Mesh, sharding.mesh)):
        for feed, count in feeds:
            if not parts:
                types_after_step = functools.partial(_types_after_step, step, feed)
                state = as_loop_state(state, feed.count, types_after_step, donate=donate)
            state, out, steps_run = loop(step, state, feed)
            parts.append(out)
            steps += count
            running.append(steps_run)
            if len(running) > _CALLS_AHEAD:
                jax.block_until_ready(running.popleft())
        return state, _first_steps(steps, parts) if jax.tree.leaves(parts) else parts[0]


def _types_after_step(step: Step, feed: Feed, state: PyTree) -> PyTree:
    return _one_step.eval_shape(step, state, feed, feed.count)[0]


@functools.partial(jax.jit, static_argnums=0)
def _one_step(step: Step, state: PyTree, feed: Feed, index: jax.Array) -> tuple[PyTree, PyTree]:
    """One step. Being jitted, it is traced once however often its types are asked for."""
    result = step(state, feed.batch(index))
    if not (isinstance(result, tuple) and len(result) == 2):
        raise TypeError(f"step must return (state, out), got {jax.tree.structure(result)}")
    if len({jax.tree.structure(state), jax.tree.structure(result[0])}) > 1:
        assert_same_structure(state, result[0], names=("the state", "the step's new state"))
    return result


def _run_feed(step: Step, state: PyTree, feed: Feed) -> tuple[PyTree, PyTree, jax.Array]:
    """The state, the outputs with zeros for the steps that do not run, and the steps run."""

    def body(carry: tuple[PyTree, PyTree, jax.Array]) -> tuple[PyTree, PyTree, jax.Array]:
        state, outs, index = carry
        state, out = _one_step(step, state, feed, index)
        update = functools.partial(jax.lax.dynamic_update_index_in_dim, index=index, axis=0)
        return state, jax.tree.map(update, outs, out), index + 1

    def buffer(out: Any) -> jax.Array:
        return jax.lax.broadcast(jnp.zeros_like(out), (len(feed),))

    _, out = _one_step.eval_shape(step, state, feed, feed.count)
    start = state, jax.tree.map(buffer, out), jnp.zeros_like(feed.count)
    return jax.lax.while_loop(lambda carry: carry[2] < feed.count, body, start)


_loop = jax.jit(_run_feed, static_argnums=0)
_donating_loop = jax.jit(_run_feed, static_argnums=0, donate_argnums=1)


@functools.partial(jax.jit, static_argnums=0)
def _first_steps(count: int, parts: list[PyTree]) -> PyTree:
    """Join the calls' outputs, and cut off the filler.

    This tiny program is compiled for each `count`. The host could do without, but only by waiting.
    """
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves)[:count], *parts)
