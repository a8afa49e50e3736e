"""Many frames of atoms: a store that has no edges, and the Verlet lists of a screening."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

import graphpad as gp

from .atoms import CUTOFF, training_cells, vesin_loop
from .readers import peak_memory
from .timing import Record, fastest, figure, race, ratios, read_fields, record

BATCH_SIZE = 32


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def without_edges(title: str, data: gp.Dataset, rounds: int) -> Iterator[Record]:
    with tempfile.TemporaryDirectory() as name:
        bare, light, heavy, larger = (Path(name, x) for x in ("bare", "light", "heavy", "larger"))
        data.save(bare)
        gp.radius_graph(data, CUTOFF, path=heavy)
        stored = gp.radius_graph(data, CUTOFF, store_edges=False, path=light)
        yield record(
            f"A store of {title}",
            {},
            figure("size over the bare frames'", bytes_in(light) / bytes_in(bare), most=1.1),
            figure("the same with stored edges", bytes_in(heavy) / bytes_in(bare)),
        )

        budget = gp.find_budget(stored, BATCH_SIZE)
        loader = gp.Loader(stored, budget, seed=0)
        loops = {"vesin loop": vesin_loop(data), "vesin loop, one thread": vesin_loop(data, 1)}
        if {count for _, count in loops.values()} != {stored.sizes["edges"].sum()}:
            raise RuntimeError("the loops find other numbers of pairs than the store has")
        contenders = {"graphpad": lambda epoch: read_fields(loader.epoch(epoch))}
        times = race(contenders | {name: loop for name, (loop, _) in loops.items()}, rounds)
        over = ratios(times, "graphpad", fastest(times, loops))
        tenfold = gp.Loader(gp.Dataset.concat([stored] * 10, path=larger), budget, seed=0)
        few, many = (peak_memory(lambda x=x: read_fields(x.epoch(1))) for x in (loader, tenfold))
        yield record(
            "A shuffled epoch from it",
            times,
            figure("over the faster loop", over, most=1.3),
            figure("peak MB", few / 1e6),
            figure("peak MB with ten times the frames", many / 1e6),
        )


def screening(title: str, data: gp.Dataset) -> Record:
    """How often a function of a list is compiled for ten batches of one shape."""
    data = gp.radius_graph(data.subset(np.random.default_rng(0).permutation(len(data))), CUTOFF)
    budget = gp.find_budget(data, BATCH_SIZE)
    batches, figures = [gp.Loader(data, budget).epoch(0)[step] for step in range(10)], []
    for name, given in (
        ("by default", None),
        ("with a budget", budget.replace(edges=2 * budget["edges"])),
    ):
        traces = list[None]()

        def moved(verlet: gp.VerletList, traces: list[None]) -> gp.VerletList:
            traces.append(None)
            return verlet.update(verlet.graph.nodes["positions"] + 0.3)

        compiled = jax.jit(functools.partial(moved, traces=traces))
        for batch in batches:
            if compiled(gp.VerletList(batch, CUTOFF, budget=given)).overflow:
                raise RuntimeError("a list has overflowed")
        figures.append(figure(f"compilations, {name}", len(traces), most=1))
    return record(f"Verlet lists for ten batches of {title}", {}, *figures)


def run(rounds: int) -> Iterator[Record]:
    title, data = training_cells()
    yield from without_edges(title, data, 3 * rounds)
    yield screening(title, data)
