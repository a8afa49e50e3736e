"""This checkout beside the last release, in one process. It needs the project's git history."""

import functools
import importlib
import io
import itertools
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

import jax
import numpy as np

import graphpad

from .data import load
from .timing import Record, drain, figure, race, ratios, read_fields, record

RELEASE = "338df82"
# The most time over the release's that a work may take, by how its name starts.
TARGETS = {"A jitted training step": 1.02, "A host epoch from a store": 1.1}

Work = Callable[[int], object]  # It is called with the round's number.
Works = dict[str, Work]


def import_release(folder: Path) -> ModuleType:
    """The released package under another name, so that both can be imported."""
    command = ["git", "archive", "--format=zip", f"{RELEASE}:graphpad"]
    root = Path(__file__).parent.parent
    archive = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=True).stdout
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder / "graphpad_release")
    sys.path.append(str(folder))
    return importlib.import_module("graphpad_release")


def epochs(gp: ModuleType) -> Works:
    works: Works = {}
    for name, size in (("hiv", 32), ("hiv", 256), ("dd", 32), ("reddit-binary", 32)):
        title, data = load(name, gp)
        loader = gp.Loader(data, gp.find_budget(data, size), seed=0)
        works[f"A host epoch, {title}, {size} a batch"] = lambda i, x=loader: read_fields(
            x.epoch(i + 1)
        )
    return works


def host_calls(gp: ModuleType) -> Works:
    data = load("hiv", gp)[1]
    part = data.subset(range(6400))
    budget, graphs = gp.find_budget(data, 32), list(part)
    rows = gp.plan(part, budget, seed=0).ids
    groups = [[graphs[i] for i in ids[ids >= 0]] for ids in rows]
    joined = [gp.batch(group) for group in groups]
    padded = [gp.pad(graph, budget) for graph in joined]
    return {
        "`find_budget`": lambda _: gp.find_budget(data, 32),
        "`plan`": lambda i: gp.plan(data, budget, seed=i),
        "`batch` into a budget": lambda _: drain(gp.batch(group, budget) for group in groups),
        "`batch` with no budget": lambda _: drain(map(gp.batch, groups)),
        "`pad`": lambda _: drain(gp.pad(graph, budget) for graph in joined),
        "`take`": lambda _: drain(gp.take(data, ids, budget) for ids in rows),
        "`pack`": lambda _: drain(gp.pack(graphs, budget)),
        "`unbatch`": lambda _: drain(map(gp.unbatch, padded)),
        "`pool`": lambda _: drain(gp.pool(batch, "nodes", batch.nodes) for batch in padded),
        "`Dataset.from_graphs`": lambda _: gp.Dataset.from_graphs(graphs),
        "`add_self_loops` on a dataset": lambda _: gp.add_self_loops(part),
        "`data[i]`": lambda _: drain(data[i] for i in range(6400)),
    }


def compiled(gp: ModuleType) -> Works:
    data = load("hiv", gp)[1]
    budget = gp.find_budget(data, 32)
    loader = gp.Loader(data, budget, seed=0)
    placing = gp.Loader(data.subset(range(6400)), budget, seed=0, device=jax.devices()[0])
    on_device, rows = data.to_device(), loader.plan(0).ids[:500]

    def light(batch: graphpad.Graph) -> jax.Array:
        return gp.pool(batch, "nodes", gp.aggregate(batch, "edges", batch.nodes[batch.senders]))

    def scan_step(total: jax.Array, batch: graphpad.Graph) -> tuple[jax.Array, None]:
        return total + light(batch).sum(), None

    def jitted_take() -> Callable[..., graphpad.Graph]:
        return jax.jit(lambda data, ids: gp.take(data, ids, budget))

    step, take, wait = jax.jit(light), jitted_take(), jax.block_until_ready
    return {
        "Compiling `take`": lambda _: jitted_take().lower(on_device, rows[0]).compile(),
        "Compiled `take`": lambda _: drain(wait(take(on_device, ids)) for ids in rows),
        "A light step fed with `device=`": lambda _: wait([step(batch) for batch in placing]),
        "`loader.scan` with a light step": lambda i: wait(loader.scan(scan_step, np.int32(0), i)),
    }


def training(gp: ModuleType, batch_size: int) -> Works:
    title, data = load("hiv", gp)
    loader = gp.Loader(data, gp.find_budget(data, batch_size), seed=0)
    batches = jax.device_put(list(itertools.islice(loader, 1280 // batch_size)))
    rng, width = np.random.default_rng(0), 64
    shapes = [(batches[0].nodes.shape[1], width), *[(width, width)] * 3, (width,)]
    params = jax.device_put([rng.normal(0, 0.1, shape).astype(np.float32) for shape in shapes])

    def loss_of(params: list[jax.Array], batch: graphpad.Graph) -> jax.Array:
        first, *layers, last = params
        h = batch.nodes.astype(np.float32) @ first
        for w in layers:
            h = jax.nn.relu((h + gp.aggregate(batch, "edges", gp.gather(batch, "edges", h))) @ w)
        logits = gp.pool(batch, "nodes", h, "mean") @ last
        return gp.masked_mean(jax.nn.softplus(logits) - logits * batch.globals, gp.mask(batch))

    @jax.jit
    def step(params: list[jax.Array], batch: graphpad.Graph) -> list[jax.Array]:
        return jax.tree.map(lambda p, g: p - 1e-3 * g, params, jax.grad(loss_of)(params, batch))

    def steps(_: int) -> object:
        return jax.block_until_ready(functools.reduce(step, batches, params))

    return {f"A jitted training step, {title}, {batch_size} a batch": steps}


def pooling(gp: ModuleType) -> Works:
    data = load("hiv", gp)[1]
    batch = gp.Loader(data, gp.find_budget(data, 32), seed=0).example()
    values = np.random.default_rng(0).random((len(batch.nodes), 64), np.float32)
    works: Works = {}
    for reduce in ("sum", "mean"):

        def pool(batch: graphpad.Graph, values: np.ndarray, reduce: str = reduce) -> object:
            return gp.pool(batch, "nodes", values, reduce)

        moved = jax.device_put((batch, values))
        for where, call in (
            ("on the host", functools.partial(pool, batch, values)),
            ("under `jit`", functools.partial(jax.jit(pool), *moved)),
        ):
            works[f"`pool`'s {reduce} of 32 molecules, {where}"] = lambda _, call=call: drain(
                jax.block_until_ready(call()) for _ in range(200)
            )
    return works


def store(gp: ModuleType, parent: Path) -> Works:
    data, folder = load("hiv", gp)[1], parent / f"stores-{gp.__name__}"
    data.save(folder / "opened")
    opened = gp.Dataset.open(folder / "opened")
    budget = gp.find_budget(opened, 32)
    loader = gp.Loader(opened, budget, seed=0)
    return {
        "A host epoch from a store": lambda i: read_fields(loader.epoch(i + 1)),
        "The first host epoch from a store, with opening it": lambda i: read_fields(
            gp.Loader(gp.Dataset.open(folder / "opened"), budget, seed=i)
        ),
        "Saving a store": lambda i: data.save(folder / "saved"),
        "Opening it 20 times": lambda _: drain(
            gp.Dataset.open(folder / "opened") for _ in range(20)
        ),
    }


def compare(work: str, now: Work, release: Work, rounds: int) -> Record:
    times = race({"now": now, "release": release}, rounds)
    most = next((most for start, most in TARGETS.items() if work.startswith(start)), None)
    return record(work, times, figure("over release", ratios(times, "now", "release"), most=most))


def run(rounds: int) -> Iterator[Record]:
    with tempfile.TemporaryDirectory(dir=Path(__file__).parent) as name:
        folder = Path(name)
        release = import_release(folder)
        first, second = (next(iter(epochs(release).values())) for _ in range(2))
        yield compare("The next row, with the release on both sides", first, second, 8 * rounds)
        stores = functools.partial(store, parent=folder)
        steps = [functools.partial(training, batch_size=size) for size in (32, 256)]
        for make in (epochs, host_calls, compiled, *steps, pooling, stores):
            ours, theirs = make(graphpad), make(release)
            for work in ours:
                yield compare(work, ours[work], theirs[work], 8 * rounds)
