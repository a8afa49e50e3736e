"""Neighbour searches on synthetic copper, and on the cells of a public training set."""

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

import graphpad as gp

from .peers import installed
from .timing import Record, Times, clock, fastest, figure, race, ratios, record

CUTOFF, HEADROOM, LATTICE = 5.0, 0.25, 3.615
FCC = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2

Search = tuple[Callable[[int], object], int]  # a call for a round, and the pairs that it finds


def copper(repeats: Sequence[int], seed: int) -> gp.Graph:
    """A rattled fcc crystal, in float32, with its atoms inside the cell."""
    sides = LATTICE * np.array(repeats)
    points = LATTICE * (np.argwhere(np.ones(repeats))[:, None] + FCC).reshape(-1, 3)
    points = (points + np.random.default_rng(seed).normal(0, 0.1, points.shape)) % sides
    nodes = gp.NodeSet(len(points), {"positions": points.astype(np.float32)})
    return gp.Graph({"nodes": nodes}, {"cell": np.diag(sides).astype(np.float32)[None]})


def compiled(graph: gp.Graph) -> Search:
    """`radius_graph` under `jit`, up to the whole padded graph."""
    edges = math.ceil(int(gp.VerletList(graph, CUTOFF, skin=0).needed) * (1 + HEADROOM))
    budget = gp.Budget(graph.num_graphs + 1, nodes=int(graph.n_node.sum()) + 1, edges=edges)
    search, placed = jax.jit(lambda g: gp.radius_graph(g, CUTOFF, budget)), jax.device_put(graph)
    return lambda _: jax.block_until_ready(search(placed)), int(
        gp.unpad(search(placed)).n_edge.sum()
    )


def with_jax_md(graph: gp.Graph) -> Search:
    """A sparse list with no skin, so that each `update` searches, on jax-md's cell list."""
    from jax_md import partition, space

    positions, side = jax.device_put(graph.nodes["positions"]), graph.globals["cell"][0, 0, 0]
    functions = partition.neighbor_list(
        space.periodic(side)[0],
        side,
        CUTOFF,
        dr_threshold=0.0,
        capacity_multiplier=1 + HEADROOM,
        format=partition.Sparse,
    )
    first, update = functions.allocate(positions), jax.jit(lambda old, x: old.update(x))
    moved = positions.at[0, 0].add(1e-6)
    found = int((update(first, moved).idx[0] < len(positions)).sum())
    return lambda _: jax.block_until_ready(update(first, moved)), found


def with_vesin(graph: gp.Graph) -> Search:
    import vesin

    positions, cell = graph.nodes["positions"].astype(float), graph.globals["cell"][0].astype(float)
    search = vesin.NeighborList(cutoff=CUTOFF, full_list=True)
    call = functools.partial(search.compute, positions, cell, True, "ijS")
    return lambda _: call(), len(call()[0])


def with_matscipy(graph: gp.Graph) -> Search:
    from matscipy.neighbours import neighbour_list

    call = functools.partial(neighbour_list, "ijS", gp.interop.to_ase(graph), CUTOFF)
    return lambda _: call(), len(call()[0])


def agreed(searches: dict[str, Search]) -> dict[str, Callable[[int], object]]:
    """The calls, if all find as many pairs, but for a few that rounding puts at the cutoff."""
    counts = {name: count for name, (_, count) in searches.items()}
    if max(counts.values()) > min(counts.values()) * 1.0001 + 2:
        raise RuntimeError(f"the searches find different numbers of pairs: {counts}")
    return {name: call for name, (call, _) in searches.items()}


def crystals(sides: Sequence[int], rounds: int, limit: float = math.inf) -> Iterator[Record]:
    """Cubes of so many unit cells a side, and the growth from the last but one to the last."""
    peers = {"jax_md": with_jax_md, "vesin": with_vesin, "matscipy": with_matscipy}
    ours = {}
    for side in sides:
        graph = copper([side] * 3, 0)
        searches = {"graphpad": compiled(graph)}
        searches |= {n.replace("_", "-"): make(graph) for n, make in peers.items() if installed(n)}
        times, size = race(agreed(searches), rounds, limit=limit), f"{graph.n_node[0]:,} atoms"
        least = {"jax-md": 3.5, "vesin": 0.6}
        figures = [
            figure(f"times {n}", ratios(times, n, "graphpad"), least=least.get(n))
            for n in list(times)[1:]
        ]
        yield record(f"A compiled search of {size}", times, *figures)
        ours[size] = searches["graphpad"][0]
    small, large = list(ours)[-2:]
    times = race({small: ours[small], large: ours[large]}, 2 * rounds, limit=limit)
    growth = figure("growth", ratios(times, large, small), most=11)
    yield record("Eight times the atoms", times, growth)


def on_host(graph: gp.Graph) -> Search:
    return lambda _: gp.radius_graph(graph, CUTOFF), int(gp.radius_graph(graph, CUTOFF).n_edge[0])


def other_cells(title: str, search: Callable[[gp.Graph], Search], side: int, rounds: int) -> Record:
    """One crystal in its plain cell, as a slab, and in a sheared cell of the same lattice."""
    plain = copper([side] * 3, 0).add_features("globals", {"pbc": np.ones((1, 3), bool)})
    shear = np.float32([[1, 0, 0], [7, 1, 0], [-4, 9, 1]])
    sheared = plain.add_features("globals", {"cell": shear @ plain.globals["cell"]})
    slab = plain.add_features("globals", {"pbc": np.array([[True, True, False]])})
    contenders = agreed({"plain": search(plain), "sheared": search(sheared)})
    times = race(contenders | {"slab": search(slab)[0]}, rounds)
    figures = [
        figure(f"{n} over plain", ratios(times, n, "plain"), most=2) for n in list(times)[1:]
    ]
    return record(f"{plain.n_node[0]:,} atoms, {title}", times, *figures)


def training_cells() -> tuple[str, gp.Dataset]:
    if folder := os.environ.get("GRAPHPAD_DATA"):
        return "`Cu_df2_1k.extxyz`", gp.io.read_xyz(Path(folder) / "xyz/Cu_df2_1k.extxyz")
    return synthetic_cells(1000)


def synthetic_cells(count: int) -> tuple[str, gp.Dataset]:
    repeats = np.random.default_rng(0).integers(1, 3, (count, 3))
    cells = (copper(shape, seed) for seed, shape in enumerate(repeats))
    return f"{count:,} synthetic cells", gp.Dataset.from_graphs(cells)


def vesin_loop(data: gp.Dataset, threads: int = 0) -> Search:
    import vesin

    search = vesin.NeighborList(cutoff=CUTOFF, full_list=True, n_threads=threads)
    cells = [(g.nodes["positions"].astype(float), g.globals["cell"][0].astype(float)) for g in data]

    def loop(_: int) -> list[Any]:
        return [search.compute(positions, cell, True, "ijS") for positions, cell in cells]

    return loop, sum(len(senders) for senders, _, _ in loop(0))


def whole_dataset(title: str, data: gp.Dataset, rounds: int) -> Record:
    count = int(gp.radius_graph(data, CUTOFF).sizes["edges"].sum())
    searches = {
        "graphpad": (lambda _: gp.radius_graph(data, CUTOFF), count),
        "vesin loop": vesin_loop(data),
        "vesin loop, one thread": vesin_loop(data, 1),
    }
    times = race(agreed(searches), rounds)
    best = fastest(times, list(times)[1:])
    over = figure("over the faster loop", ratios(times, "graphpad", best), most=1.3)
    return record(f"The edges of {title}", times, over)


def batch_of_cells(title: str, data: gp.Dataset, rounds: int, limit: float = math.inf) -> Record:
    part = data.subset(np.random.default_rng(0).permutation(len(data))[:32])
    searches = {"graphpad": compiled(part.graph)}
    if installed("vesin"):
        searches["vesin loop"] = vesin_loop(part, 1)
    times = race(agreed(searches), rounds, limit=limit)
    figures = [figure(f"times {name}", ratios(times, name, "graphpad")) for name in list(times)[1:]]
    work = f"A compiled batch of 32 cells from {title}, {part.sizes['nodes'].sum()} atoms"
    return record(work, times, *figures)


def compiling(rounds: int) -> Record:
    times = Times({"trace and compile": []})
    for number in range(rounds):  # Each has new shapes, so that nothing is cached.
        graph, budget = (
            copper((6, 6, 7 + number), 0),
            gp.Budget(2, nodes=4000 + number, edges=10**5),
        )
        search = jax.jit(functools.partial(gp.radius_graph, cutoff=CUTOFF, budget=budget))
        times["trace and compile"].append(clock(search, graph))
    return record("The first call", times, figure("seconds", times["trace and compile"], most=3))


def run(rounds: int) -> Iterator[Record]:
    yield from crystals((6, 10, 20), 3 * rounds)
    yield other_cells("on the host", on_host, 37, rounds)
    yield other_cells("compiled", compiled, 30, rounds)
    title, data = training_cells()
    yield whole_dataset(title, data, 3 * rounds)
    yield batch_of_cells(title, data, 6 * rounds)
    yield compiling(5)
