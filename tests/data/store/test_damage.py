"""Damage in a store must never come out with new checksums, or as another graph's rows."""

import json
import os
import pickle

import jax
import numpy as np
import pytest

import graphpad as gp
from graphpad._data.store import checks

from stored_objects import version_1_dataset

DATA = gp.Dataset.from_graphs(
    [gp.Graph.from_edges([0, 2], [1, 0], 3, nodes={"x": np.float32([i, 1, 2])}) for i in range(4)],
    splits={"test": [3, 0]},
    info={"name": list("abcd"), "year": [1, 2, 3, 4]},
    attrs={"cutoff": 4},
)


@pytest.fixture
def store(tmp_path):
    DATA.save(tmp_path / "store")
    return tmp_path / "store"


def damage(store, file, byte=-4, bit=0):
    """Flip a bit. By default, that leaves the last index or graph number in range."""
    (path,) = store.glob(f"*{file}.npy")
    contents, modified = bytearray(path.read_bytes()), path.stat().st_mtime_ns
    contents[byte] ^= 1 << bit
    with path.open("r+b") as opened:
        opened.write(contents)
    os.utime(path, ns=(modified + 1, modified + 1))
    return path


def by_writer(graphs, path):
    with gp.io.StoreWriter(path) as writer:
        writer.extend(graphs)


def scan_on_device(data, budget):
    gp.Loader(data, budget).scan(lambda state, _: (state, None), None, 0, resident=True)


WHOLE_COPIES = {
    "save": lambda data, path: data.save(path),
    "subset": lambda data, path: data.subset([3, 1]).save(path),
    "filter": lambda data, path: data.filter(lambda graph: graph.n_node > 0).save(path),
    "map": lambda data, path: data.map(lambda graph: graph, path=path),
    "map in memory": lambda data, path: data.map(lambda graph: graph).save(path),
    "concat": lambda data, path: gp.Dataset.concat([DATA, data]).save(path),
    "zip": lambda data, path: gp.Dataset.zip({"a": data, "b": DATA}).save(path),
    "an edit": lambda data, path: gp.add_self_loops(data, path=path),
    "pickle": lambda data, path: pickle.loads(pickle.dumps(data)).save(path),
    "to_device": lambda data, path: data.to_device().save(path),
}
COPIES_OF_GRAPHS = {
    "graph": lambda data, path: gp.Dataset(data.subset([3, 1]).graph).save(path),
    "one graph": lambda data, path: gp.Dataset(data[3]).save(path),
    "pickled graph": lambda data, path: pickle.loads(pickle.dumps(gp.Dataset(data[3]))).save(path),
    "a loop": lambda data, path: by_writer(map(gp.add_virtual_node, data), path),
    "StoreWriter": lambda data, path: by_writer([data[3]], path),
    "from_graphs": lambda data, path: gp.Dataset.from_graphs([data[3]]).save(path),
    "an edited graph": lambda data, path: gp.Dataset(gp.add_reverse_edges(data[3])).save(path),
    "a resident scan": lambda data, _: scan_on_device(data, gp.find_budget(data, 2)),
    "a sampler's scan": lambda data, _: scan_on_device(
        sampler := gp.NodeSampler(data.subset([3]), None, [1], 2), sampler.budget()
    ),
    "device_put": lambda data, path: jax.device_put(data).save(path),
}
COPIES_OF_INFO = {
    "replace": lambda data, path: data.replace(info={**data.info}).save(path),
}
CASES = [
    *(
        (copy, file)
        for copy in WHOLE_COPIES | COPIES_OF_GRAPHS
        for file in ("column-1", "column-2")
    ),
    *((copy, f"info-{i}") for copy in WHOLE_COPIES | COPIES_OF_INFO for i in (1, 2)),
]


@pytest.mark.parametrize(("copy", "file"), CASES)
def test_a_copy_of_a_damaged_file_names_it(store, tmp_path, copy, file):
    path = damage(store, file)
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        (WHOLE_COPIES | COPIES_OF_GRAPHS | COPIES_OF_INFO)[copy](
            gp.Dataset.open(store, verify=False), tmp_path / "copy"
        )
    assert not (tmp_path / "copy").exists()


BUDGET = gp.Budget(2, nodes=4, edges=2)


def sample(data):
    sampler = gp.NodeSampler(data.subset([3]), None, [1], 3)
    return gp.Loader(sampler, sampler.budget()).example()


READS_OF_THE_LAST_GRAPH = {
    "one graph": lambda data: data[3],
    "take": lambda data: gp.take(data, [3], BUDGET),
    "a loader": lambda data: list(gp.Loader(data, BUDGET))[3],
    "a subset's loader": lambda data: gp.Loader(data.subset([3]), BUDGET).example(),
    "a worker": lambda data: pickle.loads(pickle.dumps(gp.Loader(data, BUDGET).epoch(0)))[3],
    "a streamed scan": lambda data: gp.Loader(data, BUDGET).scan(
        lambda _, batch: (batch, None), gp.batch([DATA[0]], BUDGET), 0, resident=False
    )[0],
    "a sampler": sample,
}


@pytest.mark.parametrize("read", READS_OF_THE_LAST_GRAPH.values(), ids=READS_OF_THE_LAST_GRAPH)
def test_a_damaged_feature_is_read_only_if_verify_is_off(store, read):
    path = damage(store, "column-2", byte=-1)  # This turns the last value from 2 into 8.
    data = gp.Dataset.open(store)
    for _ in range(2):
        with pytest.raises(ValueError, match=f"{path.name} is damaged"):
            read(data)
    assert read(gp.Dataset.open(store, verify=False)).nodes["x"].max() == 8


def test_all_reads_share_one_check_of_each_file(store, monkeypatch):
    data, read, checksum_of = gp.Dataset.open(store).replace(info={}), [], checks.checksum_of
    monkeypatch.setattr(checks, "checksum_of", lambda x: read.append(x.origin) or checksum_of(x))
    for way in ("a loader", "one graph", "take", "a subset's loader", "a sampler"):
        assert READS_OF_THE_LAST_GRAPH[way](data).nodes["x"].max() == 3
    assert len(read) == len(set(read)) == 3


def test_what_opening_reads_is_checked_at_once(store):
    path = damage(store, "split-0")
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        gp.Dataset.open(store)
    damage(store, "split-0")
    damage(store, "sizes-1", byte=-8, bit=0)  # Of the sizes 3 and 3, this makes 2 and 4.
    for bit in range(3):
        path = damage(store, "sizes-1", bit=bit)
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        gp.Dataset.open(store)
    DATA.save(store)
    manifest = store / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"cutoff": 4', '"cutoff": 5'))
    with pytest.raises(ValueError, match="manifest.json is damaged"):
        gp.Dataset.open(store)


def test_an_edit_in_place_keeps_damage_in_sight_and_can_drop_it(store):
    path = damage(store, "column-2")
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        gp.add_self_loops(gp.Dataset.open(store), path=store)
    gp.Dataset.open(store).add_features("globals", {"y": [1, 2, 3, 4]}).save(store)
    with pytest.raises(ValueError, match="column-2.npy is damaged"):
        gp.validate(gp.Dataset.open(store))
    gp.add_self_loops(gp.Dataset.open(store).replace(nodes=None), path=store)
    gp.validate(gp.Dataset.open(store))


def test_a_file_is_read_for_its_checksum_once_until_it_changes(store, tmp_path, monkeypatch):
    data, read, checksum_of = gp.Dataset.open(store, verify=False), [], checks.checksum_of
    monkeypatch.setattr(checks, "checksum_of", lambda x: read.append(x.origin) or checksum_of(x))
    data.replace(info={}).save(tmp_path / "copy")
    assert (data[2].nodes["x"][0], read) == (2, [])
    for _ in range(2):
        data.map(lambda graph: graph, chunk_size=1).save(tmp_path / "copy")
        gp.Dataset.from_graphs(data.subset([1, 2]))
    assert len(read) == len(set(read)) == 6
    with pytest.raises(ValueError, match=f"{damage(store, 'column-2').name} is damaged"):
        data.map(lambda graph: graph)


def without_checksums(store):
    path = store / "manifest.json"
    text = path.read_text()
    manifest = json.loads(text, object_hook=lambda x: {k: x[k] for k in x if k != "crc32"})
    path.write_text(json.dumps(manifest))


READS = {
    "one graph": lambda data, _: data[-1],
    "a subset of one": lambda data, _: data.subset([3]).graph,
    "graph": lambda data, _: data.graph,
    "to_device": lambda data, _: data.to_device(),
    "pickle": lambda data, _: pickle.loads(pickle.dumps(data))[3],
    "save": lambda data, path: data.save(path),
    "concat": lambda data, _: gp.Dataset.concat([data]),
    "filter": lambda data, _: data.filter(lambda graph: graph.n_node > 0),
}


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize(("byte", "bit"), [(-4, 2), (-1, 7)], ids=["large", "negative"])
@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_an_index_that_leaves_its_graph_is_refused(store, tmp_path, read, byte, bit, has_checksums):
    path = damage(store, "column-1", byte, bit)
    if not has_checksums:
        without_checksums(store)
    message = path.name if has_checksums else '"edges.receivers" holds the index.*store'
    data = gp.Dataset.open(store, verify=False)
    assert data[2].receivers.tolist() == [1, 0]
    with pytest.raises(ValueError, match=f"{message} is damaged"):
        read(data, tmp_path / "copy")


def test_a_coordinate_outside_its_sparse_feature_is_refused(tmp_path):
    version_1_dataset().save(tmp_path)
    columns = json.loads((tmp_path / "manifest.json").read_text())["columns"]
    file = [column["file"] for column in columns if column["leaf"] == "paper/words"][1]
    damage(tmp_path, file.removesuffix(".npy"), bit=4)
    with pytest.raises(ValueError, match=f'graph 2: "paper/words" has coordinates.*{file}'):
        gp.Dataset.open(tmp_path)[2]
