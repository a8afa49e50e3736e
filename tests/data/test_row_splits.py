"""Splits of the nodes of one graph."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphpad as gp

from helpers import sized


@pytest.fixture
def data():
    splits = {"train": gp.Index([4, 1], "nodes"), "all": [0]}
    return gp.Dataset(sized(5, 3), splits=splits)


def splits_in(data):
    return {name: rows.tolist() for name, rows in data.splits.items()}


def saved(data, path):
    data.save(path)
    return gp.Dataset.open(path)


@pytest.mark.parametrize(
    "edit",
    [
        saved,
        lambda data, path: pickle.loads(pickle.dumps(saved(data, path))),
        lambda data, path: gp.add_self_loops(data, path=path),
        lambda data, _: gp.add_virtual_node(data),
        lambda data, _: data.map(lambda graph: graph.replace(nodes=2 * graph.nodes)),
        lambda data, _: gp.split_edges(data, {"test": 0.5})[0],
        lambda data, _: data.filter([True]),
        lambda data, _: gp.Dataset.concat([data.subset([]), data]),
        lambda data, _: gp.select(data.to_device(), {"nodes": np.ones(5, bool)}),
        lambda data, _: data.replace(splits=data.splits, attrs={"a": 1}),
        lambda data, _: data.to_device(),
        lambda data, _: gp.unzip(gp.Dataset.zip({"a": data, "b": gp.Dataset(sized(1))}))["a"],
    ],
)
def test_they_survive_edits_and_the_store(data, tmp_path, edit):
    edited = edit(data, tmp_path)
    assert splits_in(edited) == {"all": [0], "train": [4, 1]}
    with pytest.raises(ValueError, match="'train' lists rows of \"nodes\".*to a sampler"):
        edited.subset("train")


@settings(max_examples=15)
@given(st.lists(st.booleans(), min_size=6, max_size=6), st.lists(st.integers(0, 5), max_size=8))
def test_select_renumbers_them_and_saves_them_in_place(tmp_path_factory, keep, train):
    """Each book belongs to the node of twice its number, and is dropped with it."""
    books = gp.NodeSet(3, {"id": np.arange(3), "of": gp.Index([0, 2, 4], "nodes")})
    graph = gp.Graph({"nodes": gp.NodeSet(6, np.arange(6)), "books": books})
    splits = {"train": gp.Index(train, "nodes"), "read": gp.Index([2, 0], "books"), "all": [0]}
    path = tmp_path_factory.mktemp("store")
    gp.select(saved(gp.Dataset(graph, splits=splits), path), {"nodes": keep}, path=path)
    found = gp.Dataset.open(path)
    assert (list(found[0].sets), found.splits["all"].tolist()) == (["books", "nodes"], [0])
    assert found[0].nodes[found.splits["train"]].tolist() == [i for i in train if keep[i]]
    read = found[0].sets["books"].features["id"][found.splits["read"]]
    assert read.tolist() == [i for i in (2, 0) if keep[2 * i]]


def reversed_nodes(graph, scale=1):
    last = len(graph.nodes) - 1
    ends = last - graph.senders, last - graph.receivers
    return gp.Graph.from_edges(*ends, last + 1, nodes=scale * graph.nodes[::-1])


CHAIN = gp.Dataset(
    gp.Graph.from_edges([0, 1, 2], [1, 2, 3], 5, nodes=np.float32([1, 2, np.nan, 4, 5])),
    splits={"train": gp.Index([4, 1], "nodes")},
)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda g: gp.select(g, {"nodes": np.arange(5) > 0}), "4 rows in place of 5"),
        (reversed_nodes, '"nodes" has its rows in another order'),
        (lambda g: reversed_nodes(g, 2), "no feature or edge shows"),
        (lambda g: gp.add_virtual_node(gp.select(g, {"nodes": np.arange(5) > 0})), "no feature"),
        (lambda g: gp.Graph({"atoms": g.sets["nodes"]}), "no such node set"),
    ],
)
def test_a_map_that_may_move_their_rows_needs_new_ones(tmp_path, change, reason):
    with pytest.raises(ValueError, match=rf"\['train'\] list rows.*{reason}.*splits="):
        saved(CHAIN, tmp_path).map(change, path=tmp_path)
    assert splits_in(gp.Dataset.open(tmp_path)) == {"train": [4, 1]}
    assert CHAIN.map(change, splits={}).splits == {}


@pytest.mark.parametrize(
    "change",
    [
        lambda g: g.replace(nodes={"renamed": g.nodes, "new": np.arange(5)}),
        lambda g: gp.add_virtual_node(g.replace(nodes=-g.nodes)),
        lambda g: gp.select(g.replace(nodes=None), {"edges": [True, False, True]}),
        lambda g: gp.Graph.from_edges([4], [0], 5, nodes=g.nodes),
    ],
)
def test_a_map_that_leaves_their_rows_keeps_them(change):
    assert splits_in(CHAIN.map(change)) == {"train": [4, 1]}


def test_the_splits_that_map_is_given_must_fit_its_result():
    moved = CHAIN.map(reversed_nodes, splits={"train": gp.Index([0, 3], "nodes")})
    assert moved[0].nodes[moved.splits["train"]].tolist() == [5, 2]
    assert splits_in(CHAIN.map(reversed_nodes, splits=CHAIN.splits)) == {"train": [4, 1]}
    with pytest.raises(IndexError, match='"train" has row 4, but "nodes" has 4'):
        CHAIN.map(lambda g: gp.select(g, {"nodes": np.arange(5) > 0}), splits=CHAIN.splits)


def test_only_a_result_of_one_graph_can_have_them(data):
    for several in (lambda: gp.Dataset.concat([data, data]), lambda: data.subset([0, 0])):
        with pytest.raises(ValueError, match=r"\['train'\] list nodes.*replace\(splits={}\)"):
            several()
    assert splits_in(data.subset([0])) == {"train": [4, 1]}
    assert splits_in(data.filter([False])) == {"all": []}


def test_bad_ones_are_refused(data, tmp_path):
    with pytest.raises(IndexError, match='"x" has row 5, but "nodes" has 5'):
        data.replace(splits={"x": gp.Index([5], "nodes")})
    with pytest.raises(ValueError, match="keep a split of edges as a bool feature"):
        data.replace(splits={"x": gp.Index([0], "edges")})
    with pytest.raises(ValueError, match="has 2 graphs, so keep the split as a bool feature"):
        gp.Dataset.from_graphs([sized(2)] * 2, splits={"x": gp.Index([0], "nodes")})
    data.save(tmp_path)
    entry = json.loads((tmp_path / "manifest.json").read_text())["row_splits"][0]
    np.save(tmp_path / entry["file"], np.int32([4, 9]))
    with pytest.raises(ValueError, match=f"has row 9.*{entry['file']} is damaged"):
        gp.Dataset.open(tmp_path)
