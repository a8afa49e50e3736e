import collections
import json
import pickle
import tempfile
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings

import graphpad as gp

from helpers import ROOT, assert_same, molecules, run_python, sized
from stored_objects import version_1_dataset
from strategies import graph_lists

DATA = molecules(30)


@settings(max_examples=30)
@given(graph_lists())
def test_any_schema_comes_back_whole(graphs):
    with tempfile.TemporaryDirectory() as folder:
        gp.Dataset.from_graphs(graphs).save(folder)
        assert_same(list(gp.Dataset.open(folder)), graphs)
        with gp.io.StoreWriter(folder) as writer:
            writer.extend(graphs[::-1])
        gp.validate(gp.Dataset.open(folder))
        assert_same(list(gp.Dataset.open(folder)), graphs[::-1])


def test_a_version_1_store_opens():
    opened = gp.Dataset.open(ROOT / "tests/stored/store_v1")
    assert_same(opened.graph, version_1_dataset().graph)
    assert opened.splits["train"].tolist() == [2, 0]


@pytest.mark.parametrize(
    "dtype", [bool, np.uint64, np.float16, np.complex64, jnp.bfloat16, jnp.float8_e4m3fn, jnp.int4]
)
def test_every_dtype(tmp_path, dtype):
    graph = gp.Graph.from_edges([], [], 2, nodes=np.array([[0, 1], [3, 2]]).astype(dtype))
    gp.Dataset(graph).save(tmp_path)
    assert_same(gp.Dataset.open(tmp_path)[0], graph)
    assert all(np.load(path).dtype.kind != "V" for path in tmp_path.glob("*.npy"))


def test_names_never_become_paths(tmp_path):
    features = {
        "../x": np.ones(1),
        "a/b": np.ones(1) * 2,
        "a": {"b": np.ones(1) * 3},
        "é\0": np.ones(1),
    }
    graph = gp.Graph({"../up": gp.NodeSet(1, features)})
    gp.Dataset(graph, splits={"/tmp/x": [0]}).save(tmp_path / "store")
    assert_same(gp.Dataset.open(tmp_path / "store")[0], graph)
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_a_loader_runs_from_the_map_and_pickles_by_reference(tmp_path):
    graph = gp.Graph.from_edges([0], [1], 100, nodes=np.ones((100, 1000), np.float32))
    tracemalloc.start()
    with gp.io.StoreWriter(tmp_path) as writer:
        writer.extend(graph.replace(nodes=graph.nodes * i) for i in range(400))
    written = tracemalloc.get_traced_memory()[1]
    tracemalloc.reset_peak()
    data = gp.Dataset.open(tmp_path).subset(range(1, 400, 2))
    pickled, opened = pickle.dumps(data), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert written < 80e6  # of 160 MB
    assert max(opened, len(pickled)) < 1e6
    loader = gp.Loader(pickle.loads(pickled), gp.Budget(2, nodes=101, edges=1), seed=0)
    assert sorted(batch.nodes[0, 0] for batch in loader) == list(range(1, 400, 2))


def test_a_store_can_be_replaced_by_a_subset_of_itself(tmp_path):
    DATA.save(tmp_path)
    count, old = len(list(tmp_path.iterdir())), gp.Dataset.open(tmp_path)
    old.subset([5, 1]).save(tmp_path)
    assert_same(gp.Dataset.open(tmp_path).graph, DATA.subset([5, 1]).graph)
    assert_same(old.graph, DATA.graph)
    assert len(list(tmp_path.iterdir())) == count
    old.subset([]).save(tmp_path)
    assert gp.spec(gp.Dataset.open(tmp_path)) == gp.spec(DATA)


def test_the_writer_learns_the_schema_late_and_shows_progress(tmp_path, capsys):
    linked = gp.Graph.from_edges([0], [0], 1, edges=np.ones((1, 3), np.int8))
    with gp.io.StoreWriter(tmp_path, total=5001, progress=True) as writer:
        writer.extend([gp.Graph.from_edges([], [], 1, edges=[])] * 5000 + [linked])
        writer.splits = {"test": [5000]}
    data = gp.Dataset.open(tmp_path)
    assert_same(data.subset(data.splits["test"]).graph, linked)
    assert "5001/5001" in capsys.readouterr().err


def test_a_failed_write_leaves_the_earlier_store(tmp_path):
    DATA.save(tmp_path)
    before = sorted(tmp_path.iterdir())
    with pytest.raises(ValueError, match="graph 5000"), gp.io.StoreWriter(tmp_path) as writer:
        writer.extend([sized(1)] * 5000 + [sized(1).replace(nodes=None)])
    assert sorted(tmp_path.iterdir()) == before
    with pytest.raises(ValueError, match="closed"):
        writer.append(sized(1))


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)", ""),
        (
            "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))",
            "earlier store there is intact",
        ),
    ],
    ids=["killed", "disk full"],
)
def test_a_save_that_dies_leaves_the_earlier_store(tmp_path, trouble, message):
    DATA.save(tmp_path)
    count = len(list(tmp_path.iterdir()))
    save = f"helpers.molecules(500).save({str(tmp_path)!r})"
    script = f"import os, resource, signal, helpers; {trouble}; {save}"
    done = run_python("-c", script, check=False)
    assert done.returncode != 0
    assert message in done.stderr
    assert (len(list(tmp_path.iterdir())) == count) == bool(message)
    assert_same(gp.Dataset.open(tmp_path).graph, DATA.graph)
    DATA.save(tmp_path)
    assert len(list(tmp_path.iterdir())) == count


def test_other_folders_and_unstorable_containers_are_refused(tmp_path):
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(FileExistsError, match="not a graphpad store"):
        DATA.save(tmp_path)
    graph = sized(1).replace(nodes=collections.namedtuple("Pair", "x")(np.ones(1)))
    with pytest.raises(TypeError, match='"nodes" is a Pair'):
        gp.Dataset(graph).save(tmp_path / "new")
    assert not (tmp_path / "new").exists()


def rewrite(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        (
            "*column-2.npy",
            lambda p: p.write_bytes(p.read_bytes()[:-4]),
            "column-2.npy is truncated",
        ),
        ("*column-2.npy", lambda p: p.write_bytes(b""), "column-2.npy is truncated"),
        ("*column-2.npy", lambda p: p.unlink(), "column-2.npy is missing"),
        ("*column-2.npy", lambda p: np.save(p, np.zeros(3)), r"holds float64\[3\]"),
        ("*sizes-0.npy", lambda p: np.save(p, np.load(p) + 1), "damaged.*sizes call for"),
        ("manifest.json", lambda p: p.unlink(), "not a finished graphpad store"),
        ("manifest.json", lambda p: p.write_text(p.read_text()[:99]), "manifest.json is damaged"),
        ("manifest.json", lambda p: rewrite(p, version=4, schema=None), "version 4.*upgrade"),
        ("manifest.json", lambda p: rewrite(p, columns=[]), "do not match its schema"),
        ("manifest.json", lambda p: rewrite(p, splits=[{"file": "../x.npy"}]), "not the name"),
    ],
)
def test_damage_is_a_clear_error(tmp_path, pattern, damage, message):
    DATA.save(tmp_path)
    damage(next(tmp_path.glob(pattern)))
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        gp.Dataset.open(tmp_path)


@pytest.mark.parametrize(
    ("leaf", "part", "values", "message"),
    [
        ("writes.receivers", 0, [1, 0, 1], 'graph 2: "writes.receivers" holds the index 1'),
        ("paper/words", 1, [[4], [5]], 'graph 2: "paper/words" has coordinates outside'),
        ("paper/text", 0, [1, 0, 0], 'graph 0: "paper/text" has values that are out of row order'),
    ],
)
def test_validate_finds_bad_indices(tmp_path, leaf, part, values, message):
    version_1_dataset().save(tmp_path)
    columns = json.loads((tmp_path / "manifest.json").read_text())["columns"]
    np.save(tmp_path / [c["file"] for c in columns if c["leaf"] == leaf][part], np.int32(values))
    with pytest.raises(ValueError, match=message):
        gp.validate(gp.Dataset.open(tmp_path))


def test_a_store_goes_to_the_device(tmp_path):
    DATA.save(tmp_path)
    budget = gp.find_budget(DATA, 4)
    taken = jax.jit(gp.take)(gp.Dataset.open(tmp_path).to_device(), np.array([3, 1]), budget)
    assert_same(taken, gp.take(DATA, [3, 1], budget))
