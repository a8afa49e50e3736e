"""The compiled `take`, from a dataset and from one ten times as large."""

from collections.abc import Callable, Iterator

import jax
import numpy as np

import graphpad as gp

from .data import load
from .timing import Record, figure, race, ratio, record

STEPS = 1000


def run(rounds: int) -> Iterator[Record]:
    title, data = load("hiv")
    budget = gp.find_budget(data, 32)
    datasets = {"1 times": data, "10 times": data.subset(np.tile(np.arange(len(data)), 10))}
    placed = {name: d.to_device() for name, d in datasets.items()}
    take = jax.jit(gp.take)

    def calls(name: str) -> Callable[[int], None]:
        # Each round takes other graphs, from all over the dataset, so none is left in a cache.
        plans = [gp.plan(datasets[name], budget, seed=i).ids[:STEPS] for i in range(rounds + 1)]

        def run(number: int) -> None:
            for ids in plans[number]:
                batch = take(placed[name], ids, budget)
            jax.block_until_ready(batch)

        return run

    times = race({name: calls(name) for name in datasets}, rounds)
    growth = figure("growth", ratio(times, "10 times", "1 times"), most=1.2)
    yield record(f"{STEPS:,} calls, {title}, 32 a batch", times, growth)

    def compile_take(name: str) -> None:
        jax.clear_caches()
        take.lower(placed[name], np.zeros(budget.graphs, np.int32), budget).compile()

    times = race({name: lambda _, name=name: compile_take(name) for name in datasets}, rounds)
    seconds = figure("seconds", max(t["median"] for t in times.values()), most=1)
    yield record(
        "Tracing and compiling",
        times,
        seconds,
        figure("growth", ratio(times, "10 times", "1 times")),
    )
