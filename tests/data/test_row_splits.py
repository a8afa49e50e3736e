"""Splits of the nodes of one graph."""

import json
import pickle

import numpy as np
import pytest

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


def test_an_edit_that_moves_their_rows_drops_them_with_a_warning(data):
    with pytest.warns(UserWarning, match=r"\['train'\] list rows.*has lost rows"):
        assert list(gp.select(data, {"nodes": np.arange(5) > 0}).splits) == ["all"]
    with pytest.warns(UserWarning, match=r"\['train'\] list rows.*concat"):
        assert splits_in(gp.Dataset.concat([data, data])) == {"all": [0, 1]}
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
