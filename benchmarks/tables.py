"""The readers of tables beside pandas, on a million synthetic nodes and five million edges."""

import csv
import functools
import gzip
import multiprocessing
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet  # (so that neither side's memory includes importing it)

import graphpad as gp

from .timing import Record, figure, race, ratios, record

NODES, EDGES = 1_000_000, 5_000_000


def tables_of(kind: str, scale: int = 1) -> dict[str, dict[str, np.ndarray]]:
    """Each table has a float32 feature, and its rows come in random order."""
    rng, nodes, edges = np.random.default_rng(0), scale * NODES, scale * EDGES
    ids = rng.permutation(nodes)
    if kind == "scattered":
        ids = rng.choice(10**12, nodes, replace=False)
    if kind == "text":
        ids = np.array([f"user{i}" for i in ids], object)
    senders, receivers = ids[rng.integers(nodes, size=(2, edges))]
    return {
        "nodes": {"id": ids, "x": rng.random(nodes, np.float32)},
        "edges": {"source": senders, "target": receivers, "w": rng.random(edges, np.float32)},
    }


def write(folder: Path, kind: str) -> None:
    for name, columns in tables_of(kind).items():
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


def as_relational(nodes: Path, edges: Path) -> list[np.ndarray]:
    sets = gp.io.read_relational(
        {"nodes": nodes, "edges": edges},
        keys={"nodes": "id"},
        references={"edges": {"source": "nodes", "target": "nodes"}},
        edges=["edges"],
    )[0].sets
    ends = [sets["edges"].senders.values, sets["edges"].receivers.values]
    return [*ends, sets["nodes"].features["x"], sets["edges"].features["w"]]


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
                yield compare(f"{name}, {kind} ids", paths, min(rounds, 5 if kind == "text" else 9))
            if kind == "consecutive":
                paths = Path(folder, "nodes.csv"), Path(folder, "edges.csv")
                yield compare("CSV, read_relational", paths, min(rounds, 9), as_relational)
                yield from untidy(Path(folder), min(rounds, 9))
    yield tenfold(min(rounds, 3))
    yield refusals(min(rounds, 3))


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


def compare(
    work: str, paths: tuple[Path, Path], rounds: int, reader: Callable = with_graphpad
) -> Record:
    ours, theirs = (functools.partial(read, *paths) for read in (reader, with_pandas))
    for own, other in zip(ours(), theirs(), strict=True):
        np.testing.assert_array_equal(own, other.astype(own.dtype))
    times = race({"graphpad": lambda _: ours(), "pandas": lambda _: theirs()}, rounds)
    own_bytes, other_bytes = growth_in_new_process(ours), growth_in_new_process(theirs)
    most = 1.5 if paths[1].suffix == ".csv" else None
    return record(
        work,
        times,
        figure("time over pandas'", ratios(times, "graphpad", "pandas"), most=most),
        figure("memory, MB", own_bytes / 1e6),
        figure("memory over pandas'", own_bytes / other_bytes, most=most and 1),
    )


def tenfold(rounds: int) -> Record:
    """Five million edges and fifty million, for graphpad and for pandas."""
    readers = {}
    with tempfile.TemporaryDirectory() as folder:
        for scale in (1, 10):
            paths = [Path(folder, f"{name}{scale}.csv") for name in ("nodes", "edges")]
            for path, columns in zip(paths, tables_of("consecutive", scale).values(), strict=True):
                pyarrow.csv.write_csv(pyarrow.table(columns), path)
            for name, read in (("graphpad", with_graphpad), ("pandas", with_pandas)):
                readers[f"{name}, {scale} times"] = functools.partial(read, *paths)
        times = race({name: lambda _, read=read: read() for name, read in readers.items()}, rounds)
        memory = {name: growth_in_new_process(read) for name, read in readers.items()}
    figures = []
    for name in ("graphpad", "pandas"):
        large, small = f"{name}, 10 times", f"{name}, 1 times"
        figures.append(figure(f"{name}: time growth", ratios(times, large, small)))
        figures.append(figure(f"{name}: memory growth", memory[large] / memory[small]))
    return record("CSV, ten times the size", times, *figures)


def refusals(rounds: int) -> Record:
    """Files of 2 GiB under a limit of 1 GiB, beside the time to unpack that much."""
    mebibyte, limit = b"0,0\n" * (1 << 18), 1 << 30

    def refuse(path: Path) -> None:
        try:
            gp.io.read_tables(edges=path, max_unpacked_bytes=limit)
        except ValueError as error:
            if "past the limit" in str(error):
                return
        raise AssertionError(f"{path} was not refused for its size")

    def unpack(path: Path) -> None:
        with gzip.open(path) as file:
            file.seek(limit)

    with tempfile.TemporaryDirectory() as folder:
        packed, archive = Path(folder, "edges.csv.gz"), Path(folder, "edges.zip")
        packed.write_bytes(gzip.compress(mebibyte) * 2048)
        with (
            zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped,
            zipped.open("edges.csv", "w", force_zip64=True) as member,
        ):
            member.writelines([mebibyte] * 2048)
        contenders = {
            "a zip": lambda _: refuse(archive),
            "gzip": lambda _: refuse(packed),
            "unpacking 1 GiB": lambda _: unpack(packed),
        }
        times = race(contenders, rounds)
    over = figure("gzip's time over unpacking", ratios(times, "gzip", "unpacking 1 GiB"))
    return record("Refusing a file past the limit", times, over)
