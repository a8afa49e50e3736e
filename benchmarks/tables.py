"""`read_tables` beside pandas, on synthetic tables of a million nodes and five million edges."""

import csv
import functools
import multiprocessing
import re
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet  # noqa: F401 (so that neither side's memory includes importing it)

import graphpad as gp

from .timing import Record, figure, race, ratios, record

NODES, EDGES = 1_000_000, 5_000_000


def write(folder: Path, kind: str) -> None:
    """Each table has a float32 feature, and its rows come in random order."""
    rng = np.random.default_rng(0)
    ids = (
        rng.choice(10**12, NODES, replace=False) if kind == "scattered" else rng.permutation(NODES)
    )
    if kind == "text":
        ids = np.array([f"user{i}" for i in ids], object)
    senders, receivers = ids[rng.integers(NODES, size=(2, EDGES))]
    tables = {
        "nodes": {"id": ids, "x": rng.random(NODES, np.float32)},
        "edges": {"source": senders, "target": receivers, "w": rng.random(EDGES, np.float32)},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
        pd.DataFrame(columns).to_parquet(folder / f"{name}.parquet")


def with_pandas(nodes: Path, edges: Path) -> list[np.ndarray]:
    read = pd.read_csv if nodes.suffix == ".csv" else pd.read_parquet
    node_table, edge_table = read(nodes), read(edges)
    index = pd.Index(node_table["id"])
    ends = [index.get_indexer(edge_table[end]) for end in ("source", "target")]
    return [*ends, node_table["x"].to_numpy(), edge_table["w"].to_numpy()]


def with_graphpad(nodes: Path, edges: Path) -> list[np.ndarray]:
    graph = gp.io.read_tables(nodes, edges)[0]
    return [graph.senders, graph.receivers, graph.nodes["x"], graph.edges["w"]]


def growth(read: Callable[[], object]) -> int:
    """By how many bytes a call raises the peak of the process's resident memory, on Linux."""

    def status(field: str) -> int:
        return 1024 * int(
            re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        )

    before = status("VmRSS")
    read()
    return status("VmHWM") - before


def growth_in_new_process(read: Callable[[], object]) -> int:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(growth, read).result()


def run(rounds: int) -> Iterator[Record]:
    for kind in ("consecutive", "scattered", "text"):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), kind)
            for name, suffix in (("CSV", "csv"), ("Parquet", "parquet")):
                paths = Path(folder, f"nodes.{suffix}"), Path(folder, f"edges.{suffix}")
                yield compare(f"{name}, {kind} ids", paths, min(rounds, 5))
            if kind == "consecutive":
                yield from untidy(Path(folder), min(rounds, 5))


def untidy(folder: Path, rounds: int) -> Iterator[Record]:
    """The same edges, saved in two ways that cost the parser more."""
    edges, paths = (
        pd.read_parquet(folder / "edges.parquet"),
        (folder / "nodes.csv", folder / "e.csv"),
    )
    edges.to_csv(paths[1], index=False, quoting=csv.QUOTE_ALL)
    yield compare("CSV, consecutive ids, every value in quotes", paths, rounds)
    edges.loc[::10, "w"] = np.nan
    edges.to_csv(paths[1], index=False)
    yield compare("CSV, consecutive ids, a tenth of the feature empty", paths, rounds)


def compare(work: str, paths: tuple[Path, Path], rounds: int) -> Record:
    ours, theirs = (functools.partial(read, *paths) for read in (with_graphpad, with_pandas))
    for own, other in zip(ours(), theirs(), strict=True):
        np.testing.assert_array_equal(own, other.astype(own.dtype))
    times = race({"graphpad": lambda _: ours(), "pandas": lambda _: theirs()}, rounds)
    own_bytes, other_bytes = growth_in_new_process(ours), growth_in_new_process(theirs)
    return record(
        work,
        times,
        figure("time over pandas'", ratios(times, "graphpad", "pandas"), most=5),
        figure("memory, MB", own_bytes / 1e6),
        figure("memory over pandas'", own_bytes / other_bytes, most=2),
    )
