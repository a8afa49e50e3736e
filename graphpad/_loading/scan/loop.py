"""An epoch inside a compiled loop."""

import collections
import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from ..._core.arrays import PyTree
from ..._core.graphs.graph import Graph
from ..._ops.control.comparison import assert_same_structure
from ..._padding.fill import Fill
from ..._planning.checks import check_not_emptied
from ..._planning.history import History
from ..._planning.options import PlanOptions
from ..._planning.plan import Plan
from ..delivery.delivery import Delivery
from ..delivery.placement import check_shards, on_leading_axis
from ..delivery.precision import DataCheck
from ..sources.interface import source_for
from ..sources.kinds import Data
from .feeds import CountedFeed, Feed, feeds_for
from .state import as_loop_state, put_beside

Step: TypeAlias = Callable[[Any, Graph], tuple[Any, Any]]

# The host runs at most this many feeds ahead of the devices, which bounds the memory of a stream.
_FEEDS_AHEAD = 3
_OUTPUT_BYTES = 64 << 20  # the most that one call of the loop sets aside for its outputs
_STATES = "the state", "the step's new state"  # in messages


def scan_epoch(
    step: Step,
    state: PyTree,
    data: Data,
    plan: Plan,
    *,
    fill: Fill = None,
    sharding: jax.NamedSharding | None = None,
    donate: bool = False,
    resident: bool | None = None,
) -> tuple[PyTree, PyTree]:
    """Run `step` over a plan's batches in a compiled loop, with no Python between the steps.

    The plan is first checked against the data, on the host. `step` runs exactly `len(plan)` times.
    It is compiled once for all epochs if you pass the same function object each time. As with
    `jit`, any value that it reads from outside is fixed when it is compiled. The loop cannot be
    differentiated in reverse mode.

    Args:
        step: A function `step(state, batch) -> (state, out)`. It gets the batches that a `Loader`
            would yield.
        state: Any pytree of arrays.
        data: The dataset or the sampler. If it is to be resident, every call transfers it, unless
            it comes from `data.to_device()`. `loader.scan` transfers it only once.
        plan: A plan with one budget, from `gp.plan` or `loader.plan`.
        fill: The values of padding rows, as in `gp.pad`.
        sharding: Splits each batch's leading axis over a mesh. State that is not yet on the mesh is
            replicated.
        donate: Whether the loop may reuse the memory of `state`, which you may then no longer use.
        resident: With `True`, each device keeps the whole dataset and cuts its own batches. With
            `False`, the batches are streamed: the host cuts many steps and moves them at once, so
            the dataset may be of any size. With `None`, a host dataset is streamed if the device is
            a CPU, or if it would take more than a quarter of the device's memory. All three give
            the same batches.

    Returns:
        The last state, and the outputs with a leading axis of `len(plan)`. As with `jit`, they are
        returned while the devices may still be working on them.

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
    check_not_emptied(plan)
    check = DataCheck(data, source)
    check.before_moving()
    History(data).add("named", plan.ids, plan.budgets, None)
    delivery = Delivery(source, check, sharding)
    feeds = feeds_for(delivery, plan, slice(None), resident, PlanOptions())
    return run_loops(step, state, feeds, sharding, donate=donate)


def run_loops(
    step: Step,
    state: PyTree,
    feeds: Iterator[CountedFeed],
    sharding: jax.NamedSharding | None,
    *,
    donate: bool,
) -> tuple[PyTree, PyTree]:
    """Run `step` over the feeds, in calls of one compiled loop."""
    if not isinstance(step, Hashable):
        raise TypeError(
            f"step must be hashable, and a {type(step).__name__} is not; wrap it in a def"
        )
    loop = _donating_loop if donate else _loop
    outputs: list[PyTree] = []  # those of each call; `counts` has how many steps it ran
    counts: list[int] = []
    running = collections.deque[jax.Array]()
    with contextlib.nullcontext() if sharding is None else jax.set_mesh(cast(Mesh, sharding.mesh)):
        for feed, count in feeds:
            if not outputs:
                types_after_step = functools.partial(_types_after_step, step, feed)
                state = as_loop_state(state, feed.count, types_after_step, donate=donate)
                length = _steps_in_a_call(step, state, feed)
            for first in range(0, max(count, 1), length):
                start = put_beside(feed.count, np.int32(first))
                state, out, stopped_at = loop(step, length, state, feed, start)
                outputs.append(out)
                counts.append(min(length, count - first))
            running.append(stopped_at)
            if len(running) > _FEEDS_AHEAD:
                jax.block_until_ready(running.popleft())
        if not jax.tree.leaves(outputs):
            return state, outputs[0]
        return state, _join_outputs(tuple(counts), outputs)


def _types_after_step(step: Step, feed: Feed, state: PyTree) -> PyTree:
    return _one_step.eval_shape(step, state, feed, feed.count)[0]


def _steps_in_a_call(step: Step, state: PyTree, feed: Feed) -> int:
    """All of a feed, unless room for that many outputs would take much memory."""
    outputs = jax.tree.leaves(_one_step.eval_shape(step, state, feed, feed.count)[1])
    step_bytes = sum(out.size * out.dtype.itemsize for out in outputs)
    return max(1, min(len(feed), _OUTPUT_BYTES // max(step_bytes, 1)))


@functools.partial(jax.jit, static_argnums=0)
def _one_step(step: Step, state: PyTree, feed: Feed, index: jax.Array) -> tuple[PyTree, PyTree]:
    """One step. Being jitted, it is traced once however often its types are asked for."""
    result = step(state, feed.batch(index))
    if not (isinstance(result, tuple) and len(result) == 2):
        raise TypeError(f"step must return (state, out), got {jax.tree.structure(result)}")
    if len({jax.tree.structure(state), jax.tree.structure(result[0])}) > 1:
        assert_same_structure(state, result[0], names=_STATES)
    return result


def _run_steps(
    step: Step, length: int, state: PyTree, feed: Feed, start: jax.Array
) -> tuple[PyTree, PyTree, jax.Array]:
    """Run up to `length` of a feed's steps from `start` on.

    Returns:
        The state, `length` outputs with zeros where no step ran, and the number of the next step.
    """

    def body(carry: tuple[PyTree, PyTree, jax.Array]) -> tuple[PyTree, PyTree, jax.Array]:
        state, outs, index = carry
        state, out = _one_step(step, state, feed, index)
        update = functools.partial(jax.lax.dynamic_update_index_in_dim, index=index - start, axis=0)
        return state, jax.tree.map(update, outs, out), index + 1

    def has_steps_left(carry: tuple[PyTree, PyTree, jax.Array]) -> jax.Array:
        _, _, index = carry
        return index < stop

    def buffer(out: Any) -> jax.Array:
        return jax.lax.broadcast(jnp.zeros_like(out), (length,))

    new_state, out = _one_step.eval_shape(step, state, feed, start)
    pairs = zip(jax.tree.leaves(state), jax.tree.leaves(new_state), strict=True)
    if any((old.shape, old.dtype) != (new.shape, new.dtype) for old, new in pairs):
        assert_same_structure(state, new_state, names=_STATES)
    stop = jnp.minimum(start + length, feed.count)
    first = state, jax.tree.map(buffer, out), start
    return jax.lax.while_loop(has_steps_left, body, first)


_loop = jax.jit(_run_steps, static_argnums=(0, 1))
_donating_loop = jax.jit(_run_steps, static_argnums=(0, 1), donate_argnums=2)


@functools.partial(jax.jit, static_argnums=0)
def _join_outputs(counts: tuple[int, ...], outputs: list[PyTree]) -> PyTree:
    """The first `counts` outputs of the calls, end to end.

    This tiny program is compiled for each new length. The host could do without, but only by
    waiting for the outputs.
    """

    def join(*leaves: jax.Array) -> jax.Array:
        return jnp.concatenate([leaf[:count] for leaf, count in zip(leaves, counts, strict=True)])

    return jax.tree.map(join, *outputs)
