"""Editing a synthetic store of over 4 GB, and an epoch of pairs. Memory figures need Linux."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import graphpad as gp

from .data import load
from .store import GRAPHS, anonymous_megabytes, synthetic
from .timing import Record, Times, clock, figure, race, ratios, record

PAIRS = 100_000


def mapping(source: Path, target: Path, rounds: int) -> Record:
    """Each call starts with an empty folder, so neither pays for removing the other's files."""
    data, times = gp.Dataset.open(source), Times({"`save`": [], "`map`": []})
    ways = {"`save`": data.save, "`map`": lambda path: data.map(gp.add_virtual_node, path=path)}
    with anonymous_megabytes() as samples:
        for number in range(rounds + 1):
            for name in reversed(ways) if number % 2 else ways:
                shutil.rmtree(target, ignore_errors=True)
                times[name].append(clock(ways[name], target))
                added = gp.Dataset.open(target).sizes["nodes"] - data.sizes["nodes"]
                if (added != (name == "`map`")).any():
                    raise RuntimeError(f"{name} wrote the wrong graphs")
    shutil.rmtree(target)
    times = {name: seconds[1:] for name, seconds in times.items()}
    return record(
        "`map(gp.add_virtual_node, path=)`",
        times,
        figure("over saving", ratios(times, "`map`", "`save`"), most=2),
        figure("peak anonymous MB", max(samples), most=500),
    )


def megabytes_read(folder: Path) -> float:
    """How much of this process's mappings of the columns in `folder` it has touched."""
    pattern = rf"{re.escape(str(folder))}/\S+-column-.*?^Rss:\s*(\d+)"
    found = re.findall(pattern, Path("/proc/self/smaps").read_text(), re.S | re.M)
    if not found:
        raise RuntimeError(f"no column of {folder} is mapped")
    return sum(map(int, found)) * 1024 / 1e6


def adding(folder: Path, rounds: int) -> Record:
    weights, read = np.random.default_rng(0).random(GRAPHS, np.float32), list[float]()
    times = Times({"open and add": [], "then save in place": []})
    for _ in range(rounds):
        held = list[gp.Dataset]()

        def add(held: list[gp.Dataset] = held) -> None:
            held.append(gp.Dataset.open(folder).add_features("globals", {"weight": weights}))

        times["open and add"].append(clock(add))
        times["then save in place"].append(clock(held[0].save, folder))
        read.append(megabytes_read(folder))
    if gp.Dataset.open(folder)[-1].globals["weight"] != weights[-1]:
        raise RuntimeError("the feature was not stored")
    others = figure("MB of other features read", max(read), most=0)
    return record("One more number for each graph", times, others)


def pairs(rounds: int) -> Record:
    title, data = load("hiv")
    left, right = np.random.default_rng(0).integers(len(data), size=(2, PAIRS))
    zipped = gp.Dataset.zip({"left": data.subset(left), "right": data.subset(right)})
    single, double = (gp.Loader(x, gp.find_budget(x, 32), seed=0) for x in (data, zipped))

    def read(graph: gp.Graph) -> object:
        g = graph
        return g.nodes, g.edges, g.senders, g.receivers, g.globals, g.n_node, g.n_edge

    def single_epoch(number: int) -> None:
        for batch in single.epoch(number):
            read(batch)

    def pair_epoch(number: int) -> None:
        for batch in double.epoch(number):
            for part in gp.unzip(batch).values():
                read(part)

    times = race({"single graphs": single_epoch, "pairs, with `unzip`": pair_epoch}, rounds)
    rows = [sum(int(sizes.sum()) for sizes in x.sizes.values()) for x in (data, zipped)]
    speed = [r * rows[1] / rows[0] for r in ratios(times, "single graphs", "pairs, with `unzip`")]
    emptiest = min(double.plan(0).occupancy[name] for name in zipped.sizes)
    return record(
        f"An epoch of {PAIRS:,} pairs from {title}, 32 a batch",
        times,
        figure("speed for each row, over single graphs", speed, least=0.7),
        figure("% full, in the emptiest set", 100 * emptiest, least=95),
    )


def run(rounds: int) -> Iterator[Record]:
    with tempfile.TemporaryDirectory(dir=Path(__file__).parent) as name:
        source, target = Path(name).resolve() / "source", Path(name) / "target"
        with gp.io.StoreWriter(source, total=GRAPHS) as writer:
            writer.extend(synthetic())
        yield mapping(source, target, 2 * rounds)
        yield adding(source, rounds)
    yield pairs(3 * rounds)
