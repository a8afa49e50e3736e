"""Small graphs, comparisons, and ways of running a function."""

import contextlib
import gzip
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

import graphpad as gp

ROOT = Path(__file__).parents[2]


def sized(nodes, edges=0, seed=0):
    """One synthetic graph with these counts, and features on every set."""
    rng = np.random.default_rng([nodes, edges, seed])
    ends = rng.integers(max(nodes, 1), size=(2, edges))
    return gp.Graph.from_edges(
        *ends,
        nodes,
        nodes=rng.normal(size=(nodes, 2)).astype(np.float32),
        edges=rng.integers(1, 9, edges, dtype=np.int32),
        globals=np.array([seed], np.int32),
    )


def numbered(n_node, n_edge=None):
    """A dataset whose globals are the graphs' numbers."""
    n_node = np.asarray(n_node)
    n_edge = np.zeros_like(n_node) if n_edge is None else np.asarray(n_edge)
    rng = np.random.default_rng(0)
    first, count = (np.repeat(x, n_edge) for x in (n_node.cumsum() - n_node, n_node))
    ends = first + (rng.random((2, len(first))) * count).astype(int)
    graph = gp.Graph.from_edges(
        *ends,
        n_node,
        n_edge=n_edge,
        nodes=np.arange(n_node.sum(), dtype=np.float32),
        globals=np.arange(len(n_node), dtype=np.int32),
    )
    return gp.Dataset(graph)


def molecules(count, seed=0):
    rng = np.random.default_rng(seed)
    n_node = rng.integers(1, 20, count)
    return numbered(n_node, rng.integers(0, 3 * n_node))


def real_ids(batches):
    return [i for b in batches for i in np.asarray(b.globals)[np.asarray(gp.mask(b))].tolist()]


def assert_same(actual, expected):
    """Equal in structure, dtypes, shapes and values."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    pairs = zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True)
    for (path, a), b in pairs:
        where = jax.tree_util.keystr(path)
        np.testing.assert_array_equal(np.asarray(a), np.asarray(b), err_msg=where, strict=True)


def is_numpy(tree):
    return all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(tree))


def at_trace_time(function, *args):
    """What `function` returns while its arguments are traced."""
    results = []
    jax.eval_shape(lambda *traced: results.append(function(*traced)), *args)
    return results[0]


@contextlib.contextmanager
def compilations():
    """A list that grows by one for each program that XLA compiles."""
    seen = []

    def listener(event, duration, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


def loops(compiled):
    """Those of the `compilations` that are not the cutting of a scan's outputs."""
    return [details for details in compiled if "_join_outputs" not in details["fun_name"]]


def mesh_of(kind):
    axis_type = getattr(jax.sharding.AxisType, kind)
    return jax.make_mesh((4,), ("data",), (axis_type,), devices=jax.devices("cpu"))


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def recorded(name):
    """The cases in one of the files of other libraries' answers."""
    return json_lines(ROOT / "tests/oracle" / name)


def python_env():
    return {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests/support")])}


def run_python(*arguments, check=True, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=python_env(), timeout=600, **options
    )
    assert done.returncode == 0 or not check, done.stderr
    return done


def write_files(folder, files):
    """Write text or bytes by relative name; `None` stands for no file."""
    for name, content in files.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            raw = content.encode() if isinstance(content, str) else content
            (folder / name).write_bytes(gzip.compress(raw) if name.endswith(".gz") else raw)


def _separated(mark):
    return lambda text: re.sub(", ?", mark, text)


# The ways in which people and programs save one comma-separated file.
RESAVED = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "no last newline": str.rstrip,
    "padded": lambda text: re.sub(r"[^,\s]+", r"  \g<0> ", text),
    "spaces": _separated("  "),
    "tabs": _separated("\t"),
    "semicolons": _separated(";"),
    "decimal commas": lambda text: _separated(";")(text).replace(".", ",").replace("\n", ";\n"),
    "plus signs": lambda text: re.sub(r"(?<![\w.-])\d", r"+\g<0>", text),
    "quoted": lambda text: re.sub(r"[^,\s]+", r'"\g<0>"', text),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "upper case": str.upper,
    "header words": lambda text: text.replace("graph_id", "Graph ID"),
    "separator line": lambda text: "sep=,\n" + text,
}


_ON_A_HOST = """
import json, sys
import jax, numpy as np

port, rank, processes = map(int, sys.argv[1:])
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4 // processes)
if processes > 1:
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, processes, rank,
        cluster_detection_method="deactivate", coordinator_bind_address=address,
    )

import graphpad as gp
"""


def run_on_hosts(script, processes):
    """What each process prints after "RESULT", as JSON. Together they have four devices."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    commands = [
        [sys.executable, "-c", _ON_A_HOST + script, str(port), str(rank), str(processes)]
        for rank in range(processes)
    ]
    workers = [
        subprocess.Popen(
            c, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=python_env()
        )
        for c in commands
    ]
    try:
        outputs = [worker.communicate(timeout=240) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()
    assert [worker.returncode for worker in workers] == [0] * processes, (
        outputs[0][1] + outputs[-1][1]
    )
    return [json.loads(out.split("RESULT")[1].splitlines()[0]) for out, _ in outputs]
