"""The training epoch on a GPU, and the choices that only a GPU can judge.

It needs no network and no library but graphpad's own. Peers take part if they are installed.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import graphpad as gp
from graphpad._core.arrays import owners_of

from . import atoms, delivery, parts, sampling, steps
from .data import load
from .timing import Record, figure, race, ratios, record
from .training import WIDTH, epoch_record

# The seconds after which a race starts no new round. Over all races they add up to about seven
# minutes, which leaves three for loading data and for the rounds that are under way.
TRAINING_SECONDS, DELIVERY_SECONDS, KERNEL_SECONDS = 60, 30, 5


def run(rounds: int) -> Iterator[Record]:
    if jax.default_backend() != "gpu":
        raise SystemExit(f"this suite needs a GPU, and JAX runs on {jax.default_backend()}")
    yield from records(*load("hiv"), (32, 256, 1024), rounds)
    yield from searches((6, 10, 20), rounds)
    yield from samples(1_000_000, (sampling.DEEP, sampling.SHALLOW), rounds)
    yield from messages(1_000_000, 10, rounds)
    yield from in_parts(1_000_000, rounds)


def records(
    title: str, data: gp.Dataset, batch_sizes: Sequence[int], rounds: int
) -> Iterator[Record]:
    yield delivery.loops(title, data, rounds, DELIVERY_SECONDS)
    yield delivery.scans(title, data, rounds, DELIVERY_SECONDS)
    for batch_size in batch_sizes:
        work = f"{title}, {batch_size} a batch, on {jax.devices()[0].device_kind}"
        yield epoch_record(work, data, batch_size, rounds, target=5, limit=TRAINING_SECONDS)
        yield spreading(data, batch_size, rounds)
        yield row_ids(data, batch_size, rounds)
    for model in ("GCN", "GIN"):
        yield steps.graph_epochs(title, data, model, None, rounds, target=1, limit=KERNEL_SECONDS)
    for dtype in ("float32", "bfloat16"):
        for graphs in (2, 32):
            yield pooling(graphs, 32 * max(batch_sizes), dtype, rounds)


def searches(sides: Sequence[int], rounds: int) -> Iterator[Record]:
    yield from atoms.crystals(sides, 3 * rounds, KERNEL_SECONDS)
    yield atoms.batch_of_cells(*atoms.synthetic_cells(32), 3 * rounds, KERNEL_SECONDS)


def samples(nodes: int, settings: Sequence[tuple[int, list[int]]], rounds: int) -> Iterator[Record]:
    large = sampling.synthetic(nodes)
    data = large.dataset()
    for setting in settings:
        yield sampling.scans(large, data, setting, rounds, KERNEL_SECONDS)


def messages(nodes: int, side: int, rounds: int) -> Iterator[Record]:
    """The suite `steps`, on a graph of so many `nodes`, and a crystal with this `side`."""
    large, limit = sampling.synthetic(nodes, features=100), KERNEL_SECONDS
    for model in steps.LAYERS:
        yield from steps.sampled(large, model, None, rounds, targets=(1, 1), limit=limit)
    yield from steps.weighted_sums(nodes // 10, 2 * nodes, None, rounds, limit)
    yield from steps.on_copper(side, rounds, limit)


def in_parts(nodes: int, rounds: int) -> Iterator[Record]:
    """A mesh with a part on each device. With only one, this shows what the parts cost."""
    title, graph = parts.mesh(nodes)
    for model in parts.MODELS:
        yield parts.step(title, graph, model, jax.devices(), rounds, KERNEL_SECONDS)


def repeated(function: Callable[[Any], jax.Array], inputs: Any) -> Callable[[int], object]:
    """`function` for each input in one program, so that dispatch is not what is timed."""
    program, placed = jax.jit(functools.partial(jax.lax.map, function)), jax.device_put(inputs)
    return lambda _: program(placed).block_until_ready()


def spreading(data: gp.Dataset, batch_size: int, rounds: int) -> Record:
    """Summing messages when a third of each batch is padding."""
    budget = gp.find_budget(data, batch_size)
    roomy = budget.with_headroom(0.5)
    batches = gp.take(data, gp.plan(data, budget, seed=0).ids[:20], roomy)
    first_padding = gp.mask(batches, "nodes").sum(axis=1, keepdims=True, dtype=np.int32)
    on_one = np.where(gp.mask(batches, "edges"), batches.receivers, first_padding)
    messages = jax.random.normal(jax.random.key(0), (roomy["edges"], WIDTH))
    scatter = functools.partial(jax.ops.segment_sum, messages, num_segments=roomy["nodes"])
    times = race(
        {"spread": repeated(scatter, batches.receivers), "one node": repeated(scatter, on_one)},
        rounds,
        limit=KERNEL_SECONDS,
    )
    saving = figure("one node over spread", ratios(times, "one node", "spread"))
    return record(f"20 scatters with padding edges, {batch_size} a batch", times, saving)


def row_ids(data: gp.Dataset, batch_size: int, rounds: int) -> Record:
    """Ways of turning sizes into each row's graph. graphpad uses the first."""
    budget = gp.find_budget(data, batch_size)
    sizes, rows = (
        gp.take(data, gp.plan(data, budget, seed=0).ids[:20], budget).n_edge,
        budget["edges"],
    )

    def search(method: str, sizes: jax.Array) -> jax.Array:
        return jnp.searchsorted(sizes.cumsum(), jnp.arange(rows), side="right", method=method)

    ways = {"scatter and cumsum": functools.partial(owners_of, num_rows=rows)}
    ways |= {
        method: functools.partial(search, method) for method in ("scan_unrolled", "compare_all")
    }
    times = race(
        {name: repeated(way, sizes) for name, way in ways.items()}, rounds, limit=KERNEL_SECONDS
    )
    return record(f"Row ids for 20 batches, {batch_size} a batch", times)


def pooling(graphs: int, rows: int, dtype: str, rounds: int) -> Record:
    """`pool` adds many rows into few segments, which some GPU scatters are very slow at."""
    rng = np.random.default_rng(0)
    sizes = rng.multinomial(rows, np.full(graphs, 1 / graphs), size=20)
    values = rng.standard_normal((20, rows, WIDTH), np.float32).astype(jnp.dtype(dtype))
    batches = gp.stack(
        gp.Graph({"nodes": gp.NodeSet(n, x)}) for n, x in zip(sizes, values, strict=True)
    )

    def pool(batch: gp.Graph) -> jax.Array:
        return gp.pool(batch, "nodes", batch.nodes)

    def one_hot(batch: gp.Graph) -> jax.Array:
        owners = jax.nn.one_hot(gp.graph_ids(batch, "nodes"), graphs, dtype=dtype, axis=0)
        sums = jnp.dot(owners, batch.nodes, precision="highest", preferred_element_type=np.float32)
        return sums.astype(dtype)

    ways = {"`pool`": repeated(pool, batches), "one-hot product": repeated(one_hot, batches)}
    np.testing.assert_allclose(*(np.float32(way(0)) for way in ways.values()), rtol=0.02, atol=0.05)
    times = race(ways, rounds, limit=KERNEL_SECONDS)
    over = figure("`pool` over the product", ratios(times, "`pool`", "one-hot product"))
    return record(f"20 sums of {rows:,} {dtype} rows into {graphs} graphs", times, over)
