"""The compiled `take`, from a dataset ten times as large, and for five times as many sets."""

from collections.abc import Callable, Iterator

import jax
import numpy as np

import graphpad as gp

from .data import load
from .timing import Record, figure, race, ratios, record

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
    growth = figure("growth", ratios(times, "10 times", "1 times"), most=1.2)
    yield record(f"{STEPS:,} calls, {title}, 32 a batch", times, growth)

    def compile_take(name: str) -> None:
        jax.clear_caches()
        take.lower(placed[name], np.zeros(budget.graphs, np.int32), budget).compile()

    times = race({name: lambda _, name=name: compile_take(name) for name in datasets}, rounds)
    yield record(
        "Tracing and compiling",
        times,
        figure("seconds", times["10 times"], most=1),
        figure("growth", ratios(times, "10 times", "1 times")),
    )
    yield compiling_for_many_sets(rounds)


def many_sets(count: int) -> gp.Dataset:
    """Synthetic graphs with `count` sets and four leaves a set. Half of the sets are edges."""
    rng, sets = np.random.default_rng(0), {}
    for number in range(count // 2):
        nodes, edges = rng.integers(1, 8 + number, size=(2, 200))
        features = {key: rng.random((nodes.sum(), 4), np.float32) for key in "abc"}
        ends = gp.Index((nodes.cumsum() - nodes).repeat(edges), f"nodes{number}")
        sets[f"nodes{number}"] = gp.NodeSet(nodes, features)
        sets[f"edges{number}"] = gp.EdgeSet(edges, ends, ends, rng.random(edges.sum(), np.float32))
    return gp.Dataset(gp.Graph(sets))


def compiling_for_many_sets(rounds: int) -> Record:
    def compiler(data: gp.Dataset) -> Callable[[int], None]:
        placed, budget = data.to_device(), gp.find_budget(data, 32)

        def compile_take(_: int) -> None:
            jax.clear_caches()
            jax.jit(gp.take).lower(placed, np.zeros(budget.graphs, np.int32), budget).compile()

        return compile_take

    few, many = "10 sets, 40 leaves", "50 sets, 200 leaves"
    times = race({few: compiler(many_sets(10)), many: compiler(many_sets(50))}, min(rounds, 5))
    growth = figure("growth", ratios(times, many, few), most=5)
    return record("Tracing and compiling, synthetic sets", times, growth)
