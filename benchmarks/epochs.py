"""A shuffled epoch on the host, with planning included and every field of every batch read."""

from collections.abc import Callable, Iterator

import jax
import numpy as np

import graphpad as gp

from . import peers
from .by_hand import columnar_gather
from .data import load
from .timing import Record, drain, fastest, figure, race, ratios, read_fields, record


def run(rounds: int) -> Iterator[Record]:
    for name, sizes, target in (
        ("hiv", (32, 256), 18),
        ("dd", (32,), 6),
        ("reddit-binary", (32,), 5),
    ):
        title, data = load(name)
        for batch_size in sizes:
            yield beside_peers(f"{title}, {batch_size} a batch", data, batch_size, target, rounds)

    title, data = load("hiv")
    yield without_narrow_copies(f"{title}, 32 a batch", data, rounds)
    wide = np.random.default_rng(0).random((len(data.graph.nodes), 128), np.float32)
    data = gp.Dataset(data.graph.replace(nodes=wide))
    loader = gp.Loader(data, gp.find_budget(data, 32), seed=0)
    peers.check_same_graphs(data, {"graphpad": peers.Pipeline(loader.epoch, lambda batch: batch)})
    times = race(
        {
            "graphpad": lambda i: read_fields(loader.epoch(i + 1)),
            "plain copy": plain_copy(data, len(loader)),
        },
        rounds,
    )
    work = f"{title} with 128 float32 a node, 32 a batch"
    yield record(
        work, times, figure("over a plain copy", ratios(times, "graphpad", "plain copy"), most=2)
    )


def beside_peers(work: str, data: gp.Dataset, batch_size: int, target: int, rounds: int) -> Record:
    budget = gp.find_budget(data, batch_size)
    loader, jraph = gp.Loader(data, budget, seed=0), peers.with_jraph(data, budget)
    pipelines = {
        # Every round is a new epoch, so none finds its plan ready.
        "graphpad": peers.Pipeline(lambda i: loader.epoch(i + 1), lambda batch: batch),
        "jraph": jraph,
        "jraph + thread": jraph._replace(epoch=lambda i: peers.threaded(jraph.epoch(i))),
        "NumPy gather": columnar_gather(data, budget),
    }
    if peers.installed("torch_geometric"):
        pipelines["PyG"] = peers.with_pyg(data, batch_size)
    if peers.installed("tensorflow_gnn"):
        pipelines |= peers.with_tfgnn(data, budget, batch_size)
    peers.check_same_graphs(data, pipelines)

    contenders = {name: lambda i, p=p: p.read(p.epoch(i)) for name, p in pipelines.items()}
    times = race({**contenders, "plain copy": plain_copy(data, len(loader))}, rounds)
    best = fastest(times, ("jraph", "jraph + thread"))
    figures = [figure("times jraph", ratios(times, best, "graphpad"), least=target)]
    figures += [
        figure(f"times {name}", ratios(times, name, "graphpad")) for name in list(pipelines)[3:]
    ]
    steps = figure("steps", len(loader)), figure("jraph's steps", sum(1 for _ in jraph.epoch(0)))
    return record(work, times, *figures, *steps)


def without_narrow_copies(work: str, data: gp.Dataset, rounds: int) -> Record:
    """Small integers are read from a narrow copy. Floats get none, and a new loader makes it."""
    whole, budget = data.graph, gp.find_budget(data, 32)
    floats = whole.replace(nodes=np.float32(whole.nodes), edges=np.float32(whole.edges))
    loader, jraph = gp.Loader(gp.Dataset(floats), budget, seed=0), peers.with_jraph(data, budget)
    contenders = {
        "graphpad, float32 features": lambda i: read_fields(loader.epoch(i + 1)),
        "graphpad, a new loader": lambda i: read_fields(gp.Loader(data, budget, seed=i)),
        "jraph": lambda i: read_fields(jraph.epoch(i)),
    }
    times = race(contenders, rounds)
    return record(
        f"{work}, the slower cases",
        times,
        figure("float32, times jraph", ratios(times, "jraph", "graphpad, float32 features")),
        figure("a new loader, times jraph", ratios(times, "jraph", "graphpad, a new loader")),
    )


def plain_copy(data: gp.Dataset, steps: int) -> Callable[[int], None]:
    """The same bytes in order, a batch's worth at a time, with no shuffling and no shifting."""
    pieces = [
        piece for leaf in jax.tree.leaves(data.graph) for piece in np.array_split(leaf, steps)
    ]
    return lambda _: drain(piece.copy() for piece in pieces)
