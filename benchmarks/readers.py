"""How the readers' time and memory grow with ten times the input, on synthetic files."""

import functools
import json
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import graphpad as gp

from .timing import Record, figure, race, ratios, record


def write_all(folder: Path, graphs: int) -> dict[str, Callable[[], object]]:
    """Rings of 20 nodes in every format, and a function that reads each."""
    (folder / "raw").mkdir(parents=True)
    node = np.arange(20 * graphs)
    owner, ring = node // 20, np.stack([node, node // 20 * 20 + (node + 1) % 20], axis=1)
    files = {
        "X_A.txt": (ring + 1, ""),
        "X_graph_indicator.txt": (owner + 1, ""),
        "X_graph_labels.txt": (np.zeros(graphs), ""),
        "raw/edge.csv.gz": (ring % 20, ""),
        "raw/num-node-list.csv.gz": (np.full(graphs, 20), ""),
        "raw/num-edge-list.csv.gz": (np.full(graphs, 20), ""),
        "nodes.csv": (np.stack([node, owner, node % 7], axis=1), "id,graph_id,x"),
        "edges.csv": (ring, "source,target"),
    }
    for name, (values, header) in files.items():
        np.savetxt(folder / name, values, "%d", ",", header=header, comments="")
    schema, some = gp.io.RecordSchema(["int32"], [(2,)]), ring[: len(ring) // 4].tolist()
    rows = [schema.encode_node({"id": i, "type": 0, "feature_1": [i, 1]}) for i, _ in some]
    rows += [schema.encode_edge({"id": i, "type": 0, "src_id": i, "dst_id": j}) for i, j in some]
    (folder / "g.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return {
        "TU": functools.partial(gp.io.read_tu, folder),
        "OGB": functools.partial(gp.io.read_ogb, folder, reverse_edges=True),
        "tables": functools.partial(gp.io.read_tables, folder / "nodes.csv", folder / "edges.csv"),
        "records": functools.partial(gp.io.read_records, folder / "g.jsonl", schema),
    }


def peak_memory(function: Callable[[], object]) -> int:
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def run(rounds: int) -> Iterator[Record]:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (write_all(Path(folder) / str(count), count) for count in (2_000, 20_000))
        for name in small:
            times = race(
                {"1 times": lambda _, f=small[name]: f(), "10 times": lambda _, f=large[name]: f()},
                min(rounds, 3),
            )
            memory = figure("memory growth", peak_memory(large[name]) / peak_memory(small[name]))
            yield record(
                name, times, figure("time growth", ratios(times, "10 times", "1 times")), memory
            )
