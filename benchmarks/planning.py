"""How tight plans are, and how planning scales."""

import functools
import os
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import graphpad as gp

from .by_hand import first_fit_decreasing
from .data import load
from .timing import Record, figure, race, ratios, record


def sizes_only(n_node: np.ndarray, n_edge: np.ndarray) -> gp.Dataset:
    """Graphs with these sizes. Their edges are featureless rows, so that millions fit in memory."""
    return gp.Dataset(gp.Graph({"nodes": gp.NodeSet(n_node), "edges": gp.NodeSet(n_edge)}))


def sparse_sets(graphs: int) -> gp.Dataset:
    """Synthetic graphs with 50 sets, each of which is empty in 95% of them."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 100, (50, graphs)) * (rng.random((50, graphs)) < 0.05)
    return gp.Dataset(gp.Graph({f"set{i}": gp.NodeSet(row) for i, row in enumerate(sizes)}))


def standard_budget(data: gp.Dataset, batch_size: int) -> gp.Budget:
    """`batch_size` mean graphs or the largest, rounded up to 64, less the padding node."""
    nodes, edges = data.sizes["nodes"], data.sizes["edges"]
    rows = (
        max(batch_size * nodes.mean(), nodes.max() + 1),
        max(batch_size * edges.mean(), edges.max()),
    )
    n_node, n_edge = (int(-(-count // 64) * 64) for count in rows)
    return gp.Budget(4 * batch_size + 1, nodes=n_node - 1, edges=n_edge)


def run(rounds: int) -> Iterator[Record]:
    sets = {
        title: (d.sizes["nodes"], d.sizes["edges"])
        for title, d in map(load, ("hiv", "dd", "reddit-binary"))
    }
    if folder := os.environ.get("GRAPHPAD_DATA"):
        with np.load(Path(folder) / "flat/collab-sizes.npz") as file:
            sets["COLLAB"] = file["n_node"], file["n_edge"]
    for title, sizes in sets.items():
        for batch_size, tolerance in ((32, 1.01), (8, 1.03)):
            yield tightness(
                f"{title}, {batch_size} a batch", sizes_only(*sizes), batch_size, tolerance, rounds
            )

    rng = np.random.default_rng(0)
    n_node = rng.integers(10, 300, 4000)
    level = sizes_only(n_node, (n_node * rng.uniform(1.5, 5, 4000)).astype(int))
    for batch_size in (2, 4):
        yield hard_case(f"Synthetic graphs, {batch_size} a batch", level, batch_size, rounds)
    yield hard_case("50 synthetic sparse sets, 32 a batch", sparse_sets(4000), 32, rounds)
    few, many = sparse_sets(4000), sparse_sets(40_000)
    budget = gp.find_budget(many, 32)
    times = race(
        {
            "4,000": lambda i: gp.plan(few, budget, seed=i, packing="thorough"),
            "40,000": lambda i: gp.plan(many, budget, seed=i, packing="thorough"),
        },
        rounds,
    )
    growth = figure("growth", ratios(times, "40,000", "4,000"))
    yield record("Thorough plans of those sparse sets", times, growth)

    title, (n_node, n_edge) = next(iter(sets.items()))
    draws = np.random.default_rng(0).integers(len(n_node), size=4_000_000)
    small, large = (sizes_only(n_node[ids], n_edge[ids]) for ids in (draws[:400_000], draws))
    budget = standard_budget(large, 32)
    times = race(
        {
            "400,000": lambda i: gp.plan(small, budget, seed=i),
            "4,000,000": lambda i: gp.plan(large, budget, seed=i),
        },
        rounds,
    )
    tracemalloc.start()
    gp.plan(large, budget, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    growth = figure("growth", ratios(times, "4,000,000", "400,000"), most=12)
    yield record(
        f"Sizes drawn from {title}", times, growth, figure("peak MB", peak / 1e6, most=1000)
    )


def hard_case(work: str, data: gp.Dataset, batch_size: int, rounds: int) -> Record:
    """Each set has room for `batch_size` mean graphs, and for its largest."""
    rows = {name: int(max(batch_size * s.mean(), s.max())) for name, s in data.sizes.items()}
    budget = gp.Budget(4 * batch_size + 1, rows)

    def steps(packing: str, seed: int) -> int:
        return len(gp.plan(data, budget, seed=seed, packing=packing))

    contenders = {name: functools.partial(steps, name) for name in ("tight", "thorough")}
    return record(
        work,
        race(contenders, rounds),
        figure("steps, tight", steps("tight", 0)),
        figure("steps, thorough", steps("thorough", 0), most=first_fit_decreasing(data, budget)),
    )


def tightness(
    work: str, data: gp.Dataset, batch_size: int, tolerance: float, rounds: int
) -> Record:
    budget = standard_budget(data, batch_size)
    bound = max(
        data.sizes["nodes"].sum() / (budget["nodes"] + 1),
        data.sizes["edges"].sum() / budget["edges"],
    )
    steps = max(len(gp.plan(data, budget, seed=0, epoch=epoch)) for epoch in range(20))
    return record(
        work,
        race({"plan": lambda i: gp.plan(data, budget, seed=i)}, rounds),
        figure("most steps in 20 epochs", steps, most=round(tolerance * bound + 1, 1)),
        figure("lower bound", bound),
        figure("arrival order", len(gp.plan(data, budget, seed=0, packing="arrival"))),
    )
