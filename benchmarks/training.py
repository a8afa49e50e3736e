"""A training epoch: 4 message-passing layers of width 128, fed in different ways."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import optax

import graphpad as gp

from . import peers
from .data import load
from .timing import Record, figure, race, ratio, record

WIDTH, LAYERS = 128, 4
OPTIMISER = optax.adam(1e-3)


def initial_state(graph: gp.Graph) -> Any:
    shapes = [(graph.nodes.shape[1], WIDTH), (graph.edges.shape[1], WIDTH)]
    shapes += [(2 * WIDTH, WIDTH)] * LAYERS + [(WIDTH, 1)]
    rng = np.random.default_rng(0)
    params = jax.device_put([rng.normal(0, n**-0.5, (n, m)).astype(np.float32) for n, m in shapes])
    return params, OPTIMISER.init(params)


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
    real = gp.mask(graph) if isinstance(graph, gp.Graph) else jraph.get_graph_padding_mask(graph)
    return gp.masked_mean(optax.sigmoid_binary_cross_entropy(logits, graph.globals), real)


@jax.jit
def step(state: Any, graph: Any) -> tuple[Any, jax.Array]:
    params, moments = state
    loss, grads = jax.value_and_grad(loss_of)(params, graph)
    updates, moments = OPTIMISER.update(grads, moments)
    return (optax.apply_updates(params, updates), moments), loss


def contenders(data: gp.Dataset, batch_size: int) -> dict[str, Callable[[int], object]]:
    budget, state = gp.find_budget(data, batch_size), initial_state(data[0])
    loader, theirs = gp.Loader(data, budget, seed=0), peers.with_jraph(data, budget)
    ready = jax.device_put(gp.stack(loader.epoch(0)))
    scan = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches))

    def loop(batches: Iterable[Any]) -> None:
        current = state
        for batch in batches:
            current, _ = step(current, batch)
        jax.block_until_ready(current)

    return {
        "loader.scan": lambda i: jax.block_until_ready(loader.scan(step, state, i + 1)),
        "ready-made": lambda _: jax.block_until_ready(scan(state, ready)),
        "host loader": lambda i: loop(loader.epoch(i + 1000)),
        "jraph": lambda i: loop(theirs.epoch(i)),
        "jraph + thread": lambda i: loop(peers.threaded(map(jax.device_put, theirs.epoch(i)))),
    }


def epoch_record(
    work: str, data: gp.Dataset, batch_size: int, rounds: int, target: int | None
) -> Record:
    times = race(contenders(data, batch_size), rounds)
    best = min(("jraph", "jraph + thread"), key=lambda name: times[name]["median"])
    return record(
        work,
        times,
        figure("scan over ready-made", ratio(times, "loader.scan", "ready-made"), most=1.1),
        figure("scan, times jraph", ratio(times, best, "loader.scan"), least=target),
        figure("scan's first epoch, with compiling, in seconds", times["loader.scan"]["first"]),
    )


def run(rounds: int) -> Iterator[Record]:
    title, data = load("hiv")
    work = f"{title}, 32 a batch, on {jax.devices()[0].device_kind}"
    yield epoch_record(work, data, 32, min(rounds, 3), None)
