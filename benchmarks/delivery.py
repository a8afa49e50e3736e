"""Ways of feeding a step that is so light that the feeding shows."""

import functools
import itertools
import math
from collections.abc import Iterator

import jax
import numpy as np

import graphpad as gp

from .data import load
from .timing import Record, figure, race, ratios, read_fields, record


@jax.jit
def light_step(batch: gp.Graph) -> jax.Array:
    return gp.pool(batch, "nodes", gp.aggregate(batch, "edges", batch.nodes[batch.senders]))


def scan_step(total: jax.Array, batch: gp.Graph) -> tuple[jax.Array, jax.Array]:
    pooled = light_step(batch).sum()
    return total + pooled, pooled


def loops(title: str, data: gp.Dataset, rounds: int, limit: float = math.inf) -> Record:
    budget, device = gp.find_budget(data, 32), jax.devices()[0]
    options = {
        "NumPy batches": {},
        "`device=`": {"device": device},
        "`device=` and `prefetch=2`": {"device": device, "prefetch": 2},
    }
    loaders = {name: gp.Loader(data, budget, seed=0, **given) for name, given in options.items()}

    def epoch(name: str, number: int) -> None:
        jax.block_until_ready([light_step(batch) for batch in loaders[name].epoch(number + 1)])

    times = race({name: functools.partial(epoch, name) for name in loaders}, rounds, limit=limit)
    return record(
        f"A loop, {title}, 32 a batch",
        times,
        figure("`device=` over NumPy", ratios(times, "`device=`", "NumPy batches"), most=1.1),
        figure("thread over no thread", ratios(times, "`device=` and `prefetch=2`", "`device=`")),
    )


def scans(title: str, data: gp.Dataset, rounds: int, limit: float = math.inf) -> Record:
    loader, start = gp.Loader(data, gp.find_budget(data, 32), seed=0), np.int32(0)
    ready = jax.device_put(gp.stack(loader.epoch(0)))
    ready_scan = jax.jit(lambda batches: jax.lax.scan(scan_step, start, batches))
    epochs = itertools.count(1)  # No contender finds its plan ready.

    def scan(resident: bool | None) -> None:
        jax.block_until_ready(loader.scan(scan_step, start, next(epochs), resident=resident))

    def cut_and_scan(_: int) -> None:
        read_fields(loader.epoch(next(epochs)))
        jax.block_until_ready(ready_scan(ready))

    baseline = "host epoch, then a scan over ready batches"
    contenders = {
        "`loader.scan`": lambda _: scan(None),
        "with `resident=True`": lambda _: scan(True),
        baseline: cut_and_scan,
    }
    times = race(contenders, rounds, limit=limit)
    over = figure(
        "`loader.scan` over those two", ratios(times, "`loader.scan`", baseline), most=1.1
    )
    return record(f"A scan, {title}, 32 a batch", times, over)


def run(rounds: int) -> Iterator[Record]:
    title, data = load("hiv")
    yield loops(title, data, 4 * rounds)
    yield scans(title, data, 4 * rounds)
