"""A dataset with `store_edges=False` gives what one with stored edges gives."""

import json
import pickle

import jax
import numpy as np
import pytest

import graphpad as gp

from atoms import crystal, system
from helpers import assert_same

pytest.importorskip("vesin")


@pytest.fixture(scope="module")
def bare():
    """Crystals, slabs, molecules and an empty frame, with bonds that are stored."""
    graphs = [crystal((1, 1 + seed % 2, 1 + seed % 3), seed) for seed in range(12)]
    for i, pbc in enumerate([[1, 1, 0], [0, 0, 0], [0, 0, 1]]):
        graphs[3 * i] = graphs[3 * i].add_features("globals", {"pbc": np.bool([pbc])})
    graphs.insert(4, system(np.zeros((0, 3))))
    data = gp.Dataset.from_graphs(graphs, splits={"test": [7, 0]}, attrs={"a": 1})
    return gp.radius_graph(data, 1.2, name="bonds")


def both(data):
    return gp.radius_graph(data, 2.0, store_edges=False), gp.radius_graph(data, 2.0)


def assert_alike(light, heavy):
    assert "searched for within 2.0" in repr(light)
    assert_same(dict(light.sizes), dict(heavy.sizes))
    assert_same(light.graph, heavy.graph)
    assert_same(dict(light.splits), dict(heavy.splits))


def opened(data, folder):
    data.save(folder)
    return gp.Dataset.open(folder)


def stretched(graph):
    cell, positions = 1.2 * graph.globals["cell"], 1.2 * graph.nodes["positions"]
    return graph.add_features("nodes", {"positions": positions}).add_features(
        "globals", {"cell": cell}
    )


@pytest.mark.parametrize("in_store", [False, True])
def test_batches_are_the_same_however_they_are_made(bare, in_store, tmp_path):
    light, heavy = both(bare)
    light = opened(light, tmp_path) if in_store else light
    budget = gp.find_budget(light, 3)
    assert (budget, gp.spec(light)) == (gp.find_budget(heavy, 3), gp.spec(heavy))
    gp.validate(light)
    for use in (
        list,
        lambda data: data[-1],
        lambda data: list(gp.Loader(data, budget, seed=1, fill={"edges": {"shift": 3}})),
        lambda data: list(gp.Loader(data, budget, seed=1, shards=2, device=jax.devices()[0])),
        lambda data: list(
            gp.Loader(data, [budget, budget.replace(graphs=2)], weights=np.arange(13), seed=0)
        ),
        lambda data: gp.Loader(data, budget).predict(gp.edge_vectors, "edges"),
        lambda data: gp.take(data, [[2, 2, -1], [4, 1, 0]], budget),
        lambda data: jax.jit(lambda ids: gp.take(data, ids, budget))(np.array([2, 1])),
        lambda data: jax.jit(lambda data: gp.take(data, [2, 1], budget))(data),
        lambda data: data.to_device().graph,
    ):
        assert_same(use(light), use(heavy))


@pytest.mark.parametrize("resident", [False, True])
def test_a_scan_and_a_saved_position(bare, resident):
    light, heavy = (gp.Loader(data, gp.find_budget(data, 3), seed=0) for data in both(bare))
    scans = [x.scan(lambda n, batch: (n, batch), 0, 0, resident=resident) for x in (light, heavy)]
    assert_same(*scans)
    assert light.position() == heavy.position()


EDITS = {
    "subset": lambda data, _: data.subset([5, 5, 0]).subset([2, 0]),
    "nothing": lambda data, folder: opened(data.subset([]), folder),
    "filter": lambda data, _: data.filter(lambda graph: graph.n_edge > 100),
    "concat": lambda data, folder: gp.Dataset.concat([data.subset("test"), data], path=folder),
    "save": lambda data, folder: opened(opened(data, folder).subset([3, 1]), folder),
    "pickle": lambda data, folder: pickle.loads(pickle.dumps(opened(data, folder))),
    "label": lambda data, _: data.add_features("globals", {"y": np.arange(13)}),
    "degrees": lambda data, folder: data.map(
        lambda g: g.add_features("nodes", {"n": gp.aggregate(g, "edges", g.senders * 0 + 1)}),
        path=folder,
        chunk_size=5,
    ),
    "other edges": lambda data, _: gp.add_self_loops(data, "bonds"),
}


@pytest.mark.parametrize("name", EDITS)
def test_it_holds_through_edits(bare, name, tmp_path):
    assert_alike(*(EDITS[name](x, tmp_path / str(i)) for i, x in enumerate(both(bare))))


def test_new_positions_and_cells_are_counted_again(bare, tmp_path):
    light, expected = both(bare)[0], both(bare.map(stretched))[1]
    moved = stretched(bare.graph)
    assert_alike(light.map(stretched, chunk_size=4, path=tmp_path), expected)
    assert_alike(light.replace(nodes=moved.nodes, globals=moved.globals), expected)
    assert_alike(light, both(bare)[1])
    opened_up = {"pbc": np.zeros((13, 3), bool)}
    heavy = both(bare.add_features("globals", opened_up))[1]
    assert_alike(light.add_features("globals", opened_up), heavy)

    periodic = bare.subset([1, 2])
    parts = [periodic.replace(globals={"cell": periodic.graph.globals["cell"]}), bare]
    joined = gp.Dataset.concat([both(part)[0] for part in parts], missing=False)
    assert_alike(joined, both(gp.Dataset.concat(parts, missing=False))[1])


def test_the_edges_can_be_stored_replaced_or_dropped(bare):
    light, heavy = both(bare)
    assert_alike(gp.radius_graph(heavy, 2.0, store_edges=False), heavy)
    assert_alike(both(gp.radius_graph(bare, 1.5, store_edges=False))[0], heavy)
    assert_same(gp.radius_graph(light, 2.0), heavy)
    dropped = light.map(lambda g: g.replace(sets={"nodes": g.sets["nodes"]}))
    assert list(dropped.sizes) == ["nodes"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: data.replace(nodes=None),
        lambda data: data.map(lambda graph: graph.replace(globals={"pbc": graph.globals["pbc"]})),
        gp.add_triplets,
        gp.add_self_loops,
        gp.add_reverse_index,
        lambda data: data.add_features("edges", {"x": np.zeros(data.sizes["edges"].sum())}),
        lambda data: gp.Dataset.zip({"a": data}),
        lambda data: gp.radius_graph(data, 1.0, name="more", store_edges=False),
    ],
)
def test_what_a_search_would_not_bring_back_is_refused(bare, edit):
    with pytest.raises(ValueError, match='searches for its "edges".*without store_edges=False'):
        edit(both(bare)[0])


def test_other_refusals(bare):
    with pytest.raises(ValueError, match="'cutoff': 2.0.*dataset 1 has stored edges"):
        gp.Dataset.concat(both(bare))
    with pytest.raises(TypeError, match="is for a Dataset"):
        gp.radius_graph(bare[0], 2.0, store_edges=False)


def test_the_store_has_no_edges_and_notices_counts_that_differ(bare, tmp_path):
    light = gp.radius_graph(bare, 2.0, store_edges=False, path=tmp_path)
    assert_alike(light, both(bare)[1])
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["version"] == 3
    assert {x["shape"][0] for x in manifest["columns"] if x["axis"] == "edges"} == {0}
    manifest["search"]["arguments"]["cutoff"] = 2.4
    del manifest["crc32"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match=r'graph 2 had \d+ "edges".*radius_graph again'):
        gp.Dataset.open(tmp_path)[2]
