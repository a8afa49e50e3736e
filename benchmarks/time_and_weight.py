"""Sampling by time and by weight, beside PyG on pyg-lib and beside uniform draws."""

import gc
import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np

import graphpad as gp

from . import sampling
from .sampling import DEEP, SHALLOW, Large, Pyg, epoch_of, loader_for, per_batch, real_rows
from .timing import Record, clock, figure, race, ratios, record

NOW, SPAN = 1_700_000_000, 10**8  # in seconds
TIMES_PYG = {"time": 1.5, "weight": 3}


def with_features(large: Large, *keys: str) -> tuple[gp.Dataset, dict[str, np.ndarray]]:
    """Times are uniform, and weights are log-normal."""
    rng, count = np.random.default_rng(0), large.ends.shape[1]
    edges = {"time": NOW - rng.integers(SPAN, size=count)}
    edges["weight"] = rng.lognormal(size=count).astype(np.float32)
    edges = {key: edges[key] for key in keys}
    return large.dataset().replace(edges=edges), edges


def options_for(seeds: np.ndarray, *keys: str) -> dict[str, Any]:
    """Seeds are in the last tenth of the time, so that their samples are nearly as large as any."""
    options: dict[str, Any] = {key: key for key in keys}
    if "time" in keys:
        options["seed_times"] = NOW - np.random.default_rng(1).integers(SPAN // 10, size=len(seeds))
    return options


def run(rounds: int) -> Iterator[Record]:
    large = sampling.synthetic(1_000_000)
    with sampling.pyg_process() as pyg:
        for key in TIMES_PYG:
            for setting in (SHALLOW, DEEP):
                yield beside_others(large, key, setting, pyg, rounds)
    for key in TIMES_PYG:
        yield hubs(large, key, rounds)
    yield indexes(large)


def beside_others(
    large: Large, key: str, setting: tuple[int, list[int]], pyg: Pyg | None, rounds: int
) -> Record:
    (batch_size, fanouts), seeds = setting, large.seeds(setting[0])
    (data, edges), options = with_features(large, key), options_for(seeds, key)
    loader = loader_for(gp.NodeSampler(data, seeds, fanouts, batch_size, **options))
    uniform = loader_for(gp.NodeSampler(data, seeds, fanouts, batch_size, disjoint=True))
    contenders = {"graphpad": epoch_of(loader), "uniform and disjoint": epoch_of(uniform)}
    rows = real_rows(loader)
    if pyg:
        arrays = {"x": large.x, "y": large.y, "ends": large.ends, "seeds": seeds, **edges}
        sampling.hand_over(pyg, **arrays, seed_times=options.get("seed_times", seeds))
        pyg(batch_size=batch_size, fanouts=fanouts)
        sampling.check_same_sizes(rows, pyg())
        contenders["PyG"] = lambda _: pyg()
    times = per_batch(race(contenders, 3 * rounds, limit=60), len(loader))

    figures = [figure("over uniform", ratios(times, "graphpad", "uniform and disjoint"), most=2)]
    if pyg:
        figures.append(figure("times PyG", ratios(times, "PyG", "graphpad"), least=TIMES_PYG[key]))
    figures.append(figure("edges, over uniform", rows["edges"] / real_rows(uniform)["edges"]))
    return record(f"By {key}; {batch_size:,} seeds, {fanouts}", times, *figures)


def hubs(large: Large, key: str, rounds: int) -> Record:
    """One more node sends an edge to every seed, and receives 20,000 edges or 2 million."""
    (batch_size, fanouts), seeds = SHALLOW, large.seeds(SHALLOW[0])
    hub, rng, epochs = len(large.x), np.random.default_rng(2), {}
    x, y = np.vstack([large.x, large.x[:1]]), np.append(large.y, large.y[:1])
    for count in (20_000, 2_000_000):
        sent, received = (
            np.broadcast_arrays(hub, seeds),
            [rng.integers(hub, size=count), [hub] * count],
        )
        data, _ = with_features(
            Large("", x, y, np.int32(np.hstack([large.ends, sent, received]))), key
        )
        options = options_for(seeds, key)
        sampler = gp.NodeSampler(data, seeds, fanouts, batch_size, disjoint=True, **options)
        epochs[f"{count:,} edges"] = epoch_of(loader_for(sampler))
    times = per_batch(race(epochs, 3 * rounds), sampling.BATCHES)
    growth = figure("time", ratios(times, *reversed(times)), most=1.1)
    return record(f"By {key}, with a hub of 100 times the edges", times, growth)


def indexes(large: Large) -> Record:
    """The memory that a sampler keeps, by `tracemalloc`, and the time to build it."""
    data, seeds = with_features(large, "time", "weight")[0], large.seeds(SHALLOW[0])
    born = NOW - SPAN // 10 - np.random.default_rng(3).integers(SPAN, size=len(large.x))
    data = data.add_features("nodes", {"time": born})
    both = options_for(seeds, "time", "weight")
    kinds = {
        "uniform": {},
        "time": options_for(seeds, "time"),
        "weight": options_for(seeds, "weight"),
        "both": both,
        "both, and a window": both | {"window": SPAN // 2},
    }
    times, kept = {}, {}
    for name, options in kinds.items():
        made = []

        def build(made: list[gp.NodeSampler], options: dict[str, Any]) -> None:
            made.append(gp.NodeSampler(data, seeds, *SHALLOW[::-1], **options))

        gc.collect()  # No other sampler is alive, so no index is shared.
        tracemalloc.start()
        times[name] = [clock(build, made, options)]
        kept[name] = tracemalloc.get_traced_memory()[0] / large.ends.shape[1]
        tracemalloc.stop()
    more = {name: round(own - kept["uniform"], 1) for name, own in kept.items() if kinds[name]}
    figures = [figure(f"{name}: more bytes an edge", own, most=16) for name, own in more.items()]
    return record("Building the index", times, *figures)
