"""Writing and iterating a synthetic store of over 4 GB. The memory figures need Linux."""

import contextlib
import functools
import re
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

import graphpad as gp

from .timing import Record, clock, figure, race, ratios, record

GRAPHS, WIDTH = 340_000, 128


def synthetic() -> Iterator[gp.Graph]:
    """Graphs of 10 to 40 nodes, a thousand at a time. The global "id" is their number."""
    rng = np.random.default_rng(0)
    for first in range(0, GRAPHS, 1000):
        n_node = rng.integers(10, 41, 1000)
        ends = rng.integers(n_node.repeat(2 * n_node), size=(2, 2 * n_node.sum()))
        ends += (n_node.cumsum() - n_node).repeat(2 * n_node)
        nodes, ids = rng.random((n_node.sum(), WIDTH), np.float32), np.arange(first, first + 1000)
        yield gp.Graph.from_edges(
            *ends, n_node, n_edge=2 * n_node, nodes=nodes, globals={"id": ids}
        )


@contextlib.contextmanager
def anonymous_megabytes() -> Iterator[list[float]]:
    """The whole process's anonymous memory, sampled every 5 ms."""
    samples, done = list[float](), threading.Event()

    def sample() -> None:
        while not done.wait(0.005):
            status = Path("/proc/self/status").read_text()
            samples.append(int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) * 1024 / 1e6)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def streamed_scan(data: gp.Dataset, rounds: int) -> Record:
    loader = gp.Loader(data, gp.find_budget(data, 256), seed=0)

    def step(seen: jax.Array, batch: gp.Graph) -> tuple[jax.Array, jax.Array]:
        messages = gp.aggregate(batch, "edges", batch.nodes[batch.senders])
        seen = seen.at[batch.globals["id"]].add(gp.mask(batch).astype(np.int32))
        return seen, gp.pool(batch, "nodes", messages).sum()

    def epoch(number: int) -> None:
        result = loader.scan(step, np.zeros(GRAPHS, np.int32), number, resident=False)
        if (jax.block_until_ready(result)[0] != 1).any():
            raise RuntimeError("the scan did not see each graph exactly once")

    with anonymous_megabytes() as samples:
        times = race({"epoch": epoch}, rounds)
    return record("A streamed scan", times, figure("peak anonymous MB", max(samples), most=600))


def run(rounds: int) -> Iterator[Record]:
    with tempfile.TemporaryDirectory(dir=Path(__file__).parent) as name:
        folder = Path(name)

        def write() -> None:
            with gp.io.StoreWriter(folder, total=GRAPHS) as writer:
                writer.extend(synthetic())

        def epoch(number: int, *, verify: bool) -> None:
            data, seen = gp.Dataset.open(folder, verify=verify), np.zeros(GRAPHS, np.int8)
            for batch in gp.Loader(data, gp.find_budget(data, 256), seed=number):
                seen[batch.globals["id"][: batch.num_real]] += 1
            if (seen != 1).any():
                raise RuntimeError("the epoch did not deliver each graph exactly once")

        epochs = {
            "opening and the first epoch": functools.partial(epoch, verify=True),
            "the same with `verify=False`": functools.partial(epoch, verify=False),
        }
        with anonymous_megabytes() as samples:
            times = {"generate and write": [clock(write)], **race(epochs, min(rounds, 3))}
        size = figure("GB", sum(path.stat().st_size for path in folder.iterdir()) / 1e9, least=4)
        yield record(
            "Writing, then shuffled epochs",
            times,
            size,
            figure("peak anonymous MB", max(samples), most=500),
        )

        yield streamed_scan(gp.Dataset.open(folder), min(rounds, 3))

        sizes = sorted(folder.glob("*-sizes-*.npy"))
        times = race(
            {
                "open": lambda _: gp.Dataset.open(folder),
                "np.load of the sizes": lambda _: list(map(np.load, sizes)),
            },
            3 * rounds,
        )
        yield record(
            "Opening",
            times,
            figure("over reading the sizes", ratios(times, "open", "np.load of the sizes")),
        )
