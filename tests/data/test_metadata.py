import json
import pickle
import shutil

import jax
import numpy as np
import pytest

import graphpad as gp
from graphpad._data.metadata.text import Text

from helpers import ROOT, assert_same, compilations, numbered
from stored_objects import version_1_dataset, version_2_dataset

DATA = numbered([2, 0, 1])
NAMES = ["C#N", "", "naïve 🙂\n\0"]


@pytest.mark.parametrize(
    "given",
    [NAMES, tuple(NAMES), np.array(NAMES, object), np.array(NAMES, "T"), np.array(["a", "", "é"])],
)
def test_strings_come_back_exactly(tmp_path, given):
    DATA.replace(info={"name": given}).save(tmp_path)
    names = gp.Dataset.open(tmp_path).info["name"]
    assert (names.tolist(), names.dtype.kind) == (list(given), "T")
    assert (names == "").tolist() == [False, True, False]
    with pytest.raises(ValueError, match="read-only"):
        names[0] = "x"


@pytest.mark.parametrize(
    "given",
    [
        [True, False, True],
        [1, 2.5, np.nan],
        np.uint64([2**64 - 1, 0, 1]),
        np.array([1, 2, 3], ">i2"),
        np.array(["2020-01-01", "NaT", "1999-12-31"], "M8[D]"),
        jax.numpy.ones(3, "bfloat16"),
    ],
)
def test_numbers_come_back_exactly(tmp_path, given):
    DATA.replace(info={"x": given}).save(tmp_path)
    expected = np.asarray(given)
    assert_same(gp.Dataset.open(tmp_path).info["x"], expected.astype(expected.dtype.name))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"info": {"x": ["a"]}}, r"info\['x'\] has 1 entries, and there are 3 graphs"),
        ({"info": {"x": "abc"}}, "one entry for each graph.*attrs"),
        ({"info": {"x": ["a", 1, "c"]}}, "holds strings, but has 1 for graph 1"),
        ({"info": {"x": ["a", "b", None]}}, 'None for graph 2; write ""'),
        ({"info": {"x": [b"a", b"b", b"c"]}}, "Decode bytes"),
        ({"info": {"x": ["a", "\ud800", "c"]}}, "for graph 1.*surrogates"),
        ({"info": {"x": [0, 1, 2**70]}}, "for graph 2.*64 bits"),
        ({"info": {"x": [0.5, 2**60 + 1, 1]}}, "for graph 1, which would be rounded"),
        ({"info": {"x": np.ma.masked_equal([1, 2, 3], 2)}}, "1 masked values"),
        ({"info": {"x": np.ones((3, 2))}}, "must be a vector.*globals"),
        ({"info": {0: [1, 2, 3]}}, "is a string, got 0"),
        ({"info": ["a", "b", "c"]}, "info must be a dict"),
        ({"attrs": {"x": [1, {"y": np.nan}]}}, r"attrs\['x'\]\[1\]\['y'\] is nan"),
        ({"attrs": {"x": {1: "H"}}}, r"a key in attrs\['x'\] is a string, got 1"),
        ({"attrs": {"x": {1, 2}}}, "is a set"),
    ],
)
def test_what_would_change_on_the_way_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gp.Dataset(DATA.graph, **options)


def test_nothing_is_shared_with_the_caller():
    info, attrs = {"x": np.arange(3)}, {"mean": np.float32([1, 2]), "more": {"n": (np.int8(1),)}}
    data = gp.Dataset(DATA.graph, info=info, attrs=attrs)
    info["x"][0] = 9
    data.attrs["more"]["n"].append(2)
    assert (data.info["x"][0], data.attrs) == (0, {"mean": [1.0, 2.0], "more": {"n": [1]}})
    for part in (data.info, data.attrs):
        with pytest.raises(TypeError):
            part["new"] = [1, 2, 3]
    assert list(data.replace(info=data.info | {"name": NAMES}).info) == ["x", "name"]
    with pytest.raises(KeyError, match=r"no info 'y'; the names are \['x'\]"):
        data.info["y"]


def test_info_and_attrs_stay_on_the_host_and_cause_no_retrace():
    budget, ids = gp.Budget(2, nodes=3, edges=0), jax.numpy.zeros(1, np.int32)
    take = jax.jit(lambda data: gp.take(data, ids, budget).n_node)
    take(DATA.to_device())
    data = DATA.replace(info={"name": NAMES}, attrs={"a": 1}).subset([2, 1, 0]).to_device()
    assert (data.info["name"][2], data.attrs["a"], data.source_ids[0]) == ("C#N", 1, 2)
    with compilations() as compiled:
        assert take(data).tolist() == [1, 2]
    assert compiled == []


def test_a_dataset_that_jax_has_rebuilt_does_not_pass_for_an_original():
    rebuilt = jax.device_put(DATA.subset([2, 1]))
    for data in (rebuilt, rebuilt.subset([1]), gp.Dataset.concat([DATA, rebuilt])):
        with pytest.raises(ValueError, match=r"source_ids are not known.*to_device"):
            data.source_ids  # noqa: B018


def test_strings_are_stored_without_padding_and_read_only_when_asked_for(tmp_path, monkeypatch):
    names = ["x" * 100_000, *map(str, range(999))]
    with gp.io.StoreWriter(tmp_path) as writer:
        writer.append(numbered([0] * 1000).graph)
        writer.info["name"], writer.attrs["by"] = names, "a test"
    assert sum(path.stat().st_size for path in tmp_path.glob("*-info-*")) < 112_000
    read, encoded = [], Text.encoded
    monkeypatch.setattr(Text, "encoded", lambda text: read.append(text.ids) or encoded(text))
    data = gp.Dataset.open(tmp_path)
    assert "info=['name'], attrs=['by']" in repr(data)
    assert ("name" in data.info, repr(data.info)) == (True, "{'name': text}")
    assert b"xxxx" not in (pickled := pickle.dumps(data.subset([7, 3])))
    assert pickle.loads(pickled).info["name"].tolist() == ["6", "2"]
    assert_same(read, [np.int32([7, 3])])


def test_a_version_2_store_opens():
    opened, expected = gp.Dataset.open(ROOT / "tests/stored/store_v2"), version_2_dataset()
    gp.validate(opened)
    assert_same((opened.graph, dict(opened.splits)), (expected.graph, dict(expected.splits)))
    assert opened.info["name"].tolist() == ["CCO", "", "β-carotene"]
    assert_same(opened.info["year"], np.int16([1994, 2003, 2020]))
    assert opened.attrs == {"cutoff": 5.0, "units": {"length": "Å"}, "classes": ["a", None]}


def test_a_store_without_info_or_attrs_is_still_version_1(tmp_path):
    for version, data in enumerate([version_1_dataset(), DATA.replace(attrs={"a": 1})], 1):
        data.save(tmp_path)
        assert json.loads((tmp_path / "manifest.json").read_text())["version"] == version
    old = gp.Dataset.open(ROOT / "tests/stored/store_v1")
    assert (old.info, old.attrs, old.source_ids.tolist()) == ({}, {}, [0, 1, 2])


@pytest.mark.parametrize("number", [0, 1])
def test_damaged_strings_are_named(tmp_path, number):
    shutil.copytree(ROOT / "tests/stored/store_v2", tmp_path, dirs_exist_ok=True)
    (path,) = tmp_path.glob(f"*-info-{number}.npy")
    path.write_bytes(path.read_bytes()[:-1] + b"\xff")
    data = gp.Dataset.open(tmp_path)
    with pytest.raises(ValueError, match=r"info\['name'\] is damaged"):
        data.info["name"]
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        gp.validate(data)


def test_the_repr_shows_the_features():
    assert repr(DATA.replace(splits={"test": [0]})).splitlines() == [
        "Dataset(graphs=3, rows={'edges': 0, 'nodes': 3}, splits=['test'],",
        '  edges.senders: index int32[rows] into "nodes"',
        '  edges.receivers: index int32[rows] into "nodes"',
        "  nodes: dense float32[rows]",
        "  globals: dense int32[rows]",
        ")",
    ]
