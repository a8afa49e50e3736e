"""A training epoch: 4 message-passing layers of width 128, fed in different ways."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import graphpad as gp

from . import peers
from .data import load
from .timing import Record, fastest, figure, race, ratios, record

WIDTH, LAYERS = 128, 4


def initial_state(graph: gp.Graph) -> Any:
    shapes = [(graph.nodes.shape[1], WIDTH), (graph.edges.shape[1], WIDTH)]
    shapes += [(2 * WIDTH, WIDTH)] * LAYERS + [(WIDTH, 1)]
    rng = np.random.default_rng(0)
    params = jax.device_put([rng.normal(0, n**-0.5, (n, m)).astype(np.float32) for n, m in shapes])
    zeros = jax.tree.map(jnp.zeros_like, params)
    return params, zeros, zeros


def loss_of(params: Any, graph: Any) -> jax.Array:
    """The same arithmetic for a `Graph` and a `GraphsTuple`; only the mask is found differently."""
    w_node, w_edge, *layers, w_out = params
    h, bonds = graph.nodes.astype(np.float32) @ w_node, graph.edges.astype(np.float32) @ w_edge
    for w in layers:
        messages = jax.ops.segment_sum(
            jax.nn.relu(h[graph.senders] + bonds), graph.receivers, len(h)
        )
        h = jax.nn.standardize(h + jax.nn.relu(jnp.concatenate([h, messages], axis=1) @ w))
    slots = len(graph.n_node)
    owners = jnp.repeat(jnp.arange(slots), graph.n_node, total_repeat_length=len(h))
    logits = jax.ops.segment_sum(h @ w_out, owners, slots)[:, 0] / jnp.maximum(graph.n_node, 1)
    return gp.masked_mean(jax.nn.softplus(logits) - logits * graph.globals, real_graphs(graph))


def real_graphs(graph: Any) -> jax.Array:
    if isinstance(graph, gp.Graph):
        return gp.mask(graph)
    import jraph

    return jraph.get_graph_padding_mask(graph)


@jax.jit
def step(state: Any, graph: Any) -> tuple[Any, jax.Array]:
    """Adam's arithmetic is written out, so that the GPU suite needs no optimiser library."""
    params, mean, square = state
    loss, grads = jax.value_and_grad(loss_of)(params, graph)
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, grads)
    square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, grads)
    params = jax.tree.map(lambda p, m, s: p - 1e-4 * m / (jnp.sqrt(s) + 1e-8), params, mean, square)
    return (params, mean, square), loss


def contenders(data: gp.Dataset, batch_size: int) -> dict[str, Callable[[int], object]]:
    budget, state = gp.find_budget(data, batch_size), initial_state(data[0])
    loader = gp.Loader(data, budget, seed=0)
    placing = gp.Loader(data, budget, seed=1, device=jax.devices()[0])
    ready = jax.device_put(gp.stack(loader.epoch(0)))
    ready_scan = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches))
    epochs = itertools.count(1)  # No contender finds its plan ready.

    def loop(batches: Iterable[Any]) -> None:
        current = state
        for batch in batches:
            current, _ = step(current, batch)
        jax.block_until_ready(current)

    def scan(resident: bool) -> None:
        jax.block_until_ready(loader.scan(step, state, next(epochs), resident=resident))

    found = {
        "streamed scan": lambda _: scan(resident=False),
        "resident scan": lambda _: scan(resident=True),
        "ready-made": lambda _: jax.block_until_ready(ready_scan(state, ready)),
        "loop over NumPy batches": lambda _: loop(loader.epoch(next(epochs))),
    }
    if jax.default_backend() != "cpu":
        found["loop with `device=`"] = lambda _: loop(placing.epoch(next(epochs)))
    if peers.installed("jraph"):
        epoch = peers.with_jraph(data, budget).epoch
        found["jraph"] = lambda i: loop(epoch(i))
        found["jraph + thread"] = lambda i: loop(peers.threaded(map(jax.device_put, epoch(i))))
    return found


def epoch_record(
    work: str,
    data: gp.Dataset,
    batch_size: int,
    rounds: int,
    *,
    target: int | None = None,
    limit: float = math.inf,
) -> Record:
    times = race(contenders(data, batch_size), rounds, limit=limit)
    default = "streamed scan" if jax.default_backend() == "cpu" else "resident scan"
    figures = [figure("scan over ready-made", ratios(times, default, "ready-made"), most=1.1)]
    if "jraph" in times:
        best = fastest(times, ("jraph", "jraph + thread"))
        figures += [
            figure("scan, times jraph", ratios(times, best, default), least=target),
            figure("loop, times jraph", ratios(times, best, "loop over NumPy batches")),
        ]
    return record(work, times, *figures)


def run(rounds: int) -> Iterator[Record]:
    title, data = load("hiv")
    work = f"{title}, 32 a batch, on {jax.devices()[0].device_kind}"
    yield epoch_record(work, data, 32, min(rounds, 3))
