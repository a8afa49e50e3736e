"""How tight plans are, and how planning scales."""

import os
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import graphpad as gp

from .data import load
from .timing import Record, figure, race, ratio, record


def sizes_only(n_node: np.ndarray, n_edge: np.ndarray) -> gp.Dataset:
    """Graphs with these sizes. Their edges are featureless rows, so that millions fit in memory."""
    return gp.Dataset(gp.Graph({"nodes": gp.NodeSet(n_node), "edges": gp.NodeSet(n_edge)}))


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
    growth = figure("growth", ratio(times, "4,000,000", "400,000"), most=12)
    yield record(
        f"Sizes drawn from {title}", times, growth, figure("peak MB", peak / 1e6, most=1000)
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
