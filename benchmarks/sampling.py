"""Neighbour sampling from one large graph, beside PyG's `NeighborLoader` on pyg-lib."""

import contextlib
import json
import math
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

import graphpad as gp

from .timing import Record, Times, clock, figure, race, ratios, read_fields, record

BATCHES = 16  # in a timed epoch
DEEP, SHALLOW = (1024, [15, 10, 5]), (512, [10, 10])  # the seeds in a batch, and the fanouts
TARGETS = [(DEEP, 2.5), (SHALLOW, 1.2)]


class Large(NamedTuple):
    """A graph with features `x`, labels `y`, and `[2, edges]` ends."""

    title: str
    x: np.ndarray
    y: np.ndarray
    ends: np.ndarray

    def dataset(self) -> gp.Dataset:
        nodes = {"x": self.x, "y": self.y}
        return gp.Dataset(gp.Graph.from_edges(*self.ends, len(self.x), nodes=nodes))

    def seeds(self, batch_size: int) -> np.ndarray:
        """Random nodes for up to `BATCHES` full batches."""
        count = min(BATCHES, len(self.x) // batch_size) * batch_size
        return np.random.default_rng(0).choice(len(self.x), count, replace=False)


def synthetic(nodes: int, features: int = 64) -> Large:
    """20 edges a node, stored both ways, whose degrees follow a power law with exponent 2.5."""
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(nodes).astype(np.int32)
    one_way = np.stack([shuffled[(nodes * rng.random(10 * nodes) ** 3).astype(int)] for _ in "ab"])
    x, y = rng.random((nodes, features), np.float32), rng.integers(10, size=nodes, dtype=np.int32)
    return Large(f"Synthetic, {nodes:,} nodes", x, y, np.hstack([one_way, one_way[::-1]]))


def tolokers() -> Large | None:
    if not os.environ.get("GRAPHPAD_DATA"):
        return None
    with np.load(Path(os.environ["GRAPHPAD_DATA"], "large", "tolokers.npz")) as file:
        x, y, one_way = file["node_features"], file["node_labels"], np.int32(file["edges"]).T
    return Large("Tolokers", np.float32(x), np.int32(y), np.hstack([one_way, one_way[::-1]]))


def coauthor_cs(features: int | None = None) -> Large | None:
    """Its 6,805 sparse features are made dense, or are projected at random to fewer."""
    if not os.environ.get("GRAPHPAD_DATA"):
        return None
    with np.load(Path(os.environ["GRAPHPAD_DATA"], "large", "coauthor_cs.npz")) as file:
        adjacency, words = (
            scipy.sparse.csr_array(
                tuple(file[f"{name}_{part}"] for part in ("data", "indices", "indptr")),
                shape=file[f"{name}_shape"],
            )
            for name in ("adj", "attr")
        )
        labels = np.int32(file["labels"])
    rng, ends = np.random.default_rng(0), np.int32(adjacency.nonzero())
    x = words @ rng.normal(0, 0.1, (words.shape[1], features)) if features else words.toarray()
    return Large(f"Coauthor CS with {x.shape[1]:,} features", np.float32(x), labels, ends)


def run(rounds: int) -> Iterator[Record]:
    million, public = synthetic(1_000_000), tolokers()
    data = million.dataset()
    with pyg_process() as pyg:
        for setting, target in TARGETS:
            yield beside_pyg(million, data, setting, pyg, rounds, target)
        for setting in (DEEP, SHALLOW) if public else ():
            yield beside_pyg(public, public.dataset(), setting, pyg, rounds, None)
    yield preparing(million, rounds)
    yield kinds(million, data, rounds)
    yield scans(million, data, SHALLOW, rounds)
    yield from growth(million, data, rounds)
    yield splitting(1_000_000, rounds)


Pyg = Callable[..., dict[str, Any]]


@contextlib.contextmanager
def pyg_process(program: str = "pyg_sampler.py") -> Iterator[Pyg | None]:
    """A function that sends a request to a program here, if PYG_LIB_PYTHON names a Python."""
    if not (python := os.environ.get("PYG_LIB_PYTHON")):
        print("PYG_LIB_PYTHON is not set, so this suite runs without PyG.")
        yield None
        return
    command = [python, "-I", str(Path(__file__).with_name(program))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as pyg:

        def ask(**request: Any) -> dict[str, Any]:
            print(json.dumps(request), file=pyg.stdin, flush=True)
            return json.loads(pyg.stdout.readline())

        yield ask


def hand_over(pyg: Pyg, **arrays: np.ndarray) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            np.save(Path(folder, name), array)
        pyg(folder=folder)


def loader_for(sampler: gp.NodeSampler | gp.LinkSampler) -> gp.Loader:
    return gp.Loader(sampler, sampler.budget(quantile=0.99), seed=0)


def epoch_of(loader: gp.Loader) -> Callable[[int], None]:
    return lambda epoch: read_fields(loader.epoch(epoch))


def real_rows(loader: gp.Loader) -> dict[str, int]:
    """The nodes and the edges in one epoch."""
    sizes = [(gp.mask(b, "nodes").sum(), gp.mask(b, "edges").sum()) for b in loader.epoch(0)]
    return dict(zip(("nodes", "edges"), np.sum(sizes, axis=0).tolist(), strict=True))


def check_same_sizes(ours: Mapping[str, int], theirs: Mapping[str, int]) -> None:
    for name, rows in ours.items():
        if not math.isclose(rows, theirs[name], rel_tol=0.02):
            raise RuntimeError(f"the samples differ in size: {rows} {name} against {theirs[name]}")


def per_batch(times: Times, batches: int) -> Times:
    return {name: [s / batches for s in seconds] for name, seconds in times.items()}


def beside_pyg(
    large: Large,
    data: gp.Dataset,
    setting: tuple[int, list[int]],
    pyg: Pyg | None,
    rounds: int,
    target: float | None,
) -> Record:
    (batch_size, fanouts), seeds = setting, large.seeds(setting[0])
    loader = loader_for(gp.NodeSampler(data, seeds, fanouts, batch_size))
    contenders, rows, budget = (
        {"graphpad": epoch_of(loader)},
        real_rows(loader),
        loader.plan(0).budget,
    )
    if pyg:
        hand_over(pyg, x=large.x, y=large.y, ends=large.ends, seeds=seeds)
        pyg(batch_size=batch_size, fanouts=fanouts)
        check_same_sizes(rows, pyg())
        contenders["PyG"] = lambda _: pyg()
    times = per_batch(race(contenders, 3 * rounds), len(loader))

    figures = [figure("times PyG", ratios(times, "PyG", "graphpad"), least=target)] if pyg else []
    figures += [figure(f"{name} in a batch", count / len(loader)) for name, count in rows.items()]
    full = min(100 * count / (len(loader) * budget[name]) for name, count in rows.items())
    figures.append(figure("percent full, in the emptier set", full, least=target and 85))
    return record(f"{large.title}; {batch_size:,} seeds, {fanouts}", times, *figures)


def preparing(large: Large, rounds: int) -> Record:
    """What a user pays once. No other sampler of these edges is alive, so no index is shared."""
    times: Times = {"the sampler, with its index": [], "the measured budget": []}
    data, seeds = large._replace(ends=large.ends[::-1]).dataset(), large.seeds(DEEP[0])
    for _ in range(min(rounds, 3)):
        made = []
        build = clock(lambda made: made.append(gp.NodeSampler(data, seeds, *DEEP[::-1])), made)
        times["the sampler, with its index"].append(build)
        times["the measured budget"].append(clock(made.pop().budget, 0.99))
    return record(f"Preparing; {DEEP[0]:,} seeds, {DEEP[1]}", times)


def kinds(large: Large, data: gp.Dataset, rounds: int) -> Record:
    """The other samplers, with as many seed nodes in a batch."""
    (batch_size, fanouts), seeds = SHALLOW, large.seeds(SHALLOW[0])
    links = np.random.default_rng(0).choice(large.ends.shape[1], BATCHES * (batch_size // 3))
    samplers = {
        "nodes": gp.NodeSampler(data, seeds, fanouts, batch_size),
        "nodes, disjoint": gp.NodeSampler(data, seeds, fanouts, batch_size, disjoint=True),
        "links, one negative each": gp.LinkSampler(data, links, fanouts, batch_size // 3),
    }
    times = race({name: epoch_of(loader_for(s)) for name, s in samplers.items()}, 3 * rounds)
    return record(f"Kinds of sample; {batch_size} seed nodes, {fanouts}", per_batch(times, BATCHES))


def scans(
    large: Large, data: gp.Dataset, setting: tuple[int, list[int]], rounds: int, limit: float = 60
) -> Record:
    """A light step that reads the features and the edges, fed by each of the two samplers."""

    def step(total: jax.Array, batch: gp.Graph) -> tuple[jax.Array, None]:
        sent = gp.gather(batch, "edges", batch.nodes["x"].sum(axis=1))
        received = gp.aggregate(batch, "edges", sent)
        return total + gp.gather(batch, "seeds", received, at="node").sum(), None

    (batch_size, fanouts), seeds = setting, large.seeds(setting[0])
    loader = loader_for(gp.NodeSampler(data, seeds, fanouts, batch_size))

    def scan(resident: bool) -> Callable[[int], float]:
        return lambda epoch: float(loader.scan(step, np.float32(0), epoch, resident=resident)[0])

    ways = {"sampled on the host": scan(False), "sampled in the compiled loop": scan(True)}
    first_calls = [clock(way, 0) for way in ways.values()]
    np.testing.assert_allclose(*(way(0) for way in ways.values()), rtol=1e-4)
    times = per_batch(race(ways, rounds, limit=limit), len(loader))
    over = figure("compiled over host", ratios(times, *reversed(ways)))
    more = figure("more seconds in its first epoch", first_calls[1] - first_calls[0])
    return record(f"A step of a scan; {batch_size:,} seeds, {fanouts}", times, over, more)


def growth(small: Large, data: gp.Dataset, rounds: int) -> Iterator[Record]:
    large = synthetic(10 * len(small.x))
    graphs = {small.title: (small, data), large.title: (large, large.dataset())}
    loaders = {
        (title, batch_size): loader_for(
            gp.NodeSampler(data, g.seeds(batch_size), fanouts, batch_size)
        )
        for title, (g, data) in graphs.items()
        for batch_size, fanouts in (DEEP, SHALLOW)
    }
    for batch_size, fanouts in (DEEP, SHALLOW):
        own = {title: loaders[title, batch_size] for title in graphs}
        times = race({title: epoch_of(loader) for title, loader in own.items()}, 3 * rounds)
        nodes = [real_rows(loader)["nodes"] for loader in own.values()]
        yield record(
            f"Ten times the graph; {batch_size:,} seeds, {fanouts}",
            per_batch(times, BATCHES),
            figure("time", ratios(times, large.title, small.title), most=2),
            figure("nodes in a batch", nodes[1] / nodes[0]),
        )


def splitting(edges: int, rounds: int) -> Record:
    """`split_edges` of a synthetic graph with 10 random edges a node, and of ten times as much."""

    def split(count: int) -> Callable[[int], object]:
        ends = np.random.default_rng(0).integers(count // 10, size=(2, count), dtype=np.int32)
        graph = gp.Graph.from_edges(*ends, count // 10)
        return lambda seed: gp.split_edges(graph, {"valid": 0.05, "test": 0.1}, seed=seed)

    times = race({f"{count:,} edges": split(count) for count in (edges, 10 * edges)}, rounds)
    growth = figure("time", ratios(times, *reversed(times)), most=15)
    return record("Ten times the edges; `split_edges`", times, growth)
