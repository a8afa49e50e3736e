"""Pickles that a release wrote must load in every later one. Never write them again.

Those in `pickles` with a name from `PICKLED` are the first release's, and `second` has the next's.
"""

import operator
import pickle
import re
import shutil

import pytest

import graphpad as gp

from helpers import ROOT, assert_same, run_python
from stored_objects import PICKLED, padded, version_1_dataset, version_2_dataset

FOLDER = ROOT / "tests/stored/pickles"


def load(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def assert_equivalent(name, found, expected):
    assert type(found) is type(expected)
    if name in ("budget", "spec", "record_schema", "tree_structure"):
        assert (found, hash(found)) == (expected, hash(expected))
    elif name in ("dataset", "subset"):
        gp.validate(found)
        assert_same((found.graph, dict(found.splits)), (expected.graph, dict(expected.splits)))
    elif name == "loader":
        assert found.position() == expected.position()
        assert_same([*found, *found.epoch(0)], [*expected, *expected.epoch(0)])
    elif name == "epoch":
        assert len(found) > 0
        assert_same(list(found), list(expected))
    elif name == "plan":
        assert_same(found.ids, expected.ids)
    elif name == "functions":
        assert_same(found[0](version_1_dataset()[0]), padded())
        assert found[1] is expected[1]
        return
    elif name not in ("report", "budget_error"):
        assert_same(found, expected)
    assert repr(found) == repr(expected)


@pytest.mark.parametrize("name", PICKLED)
def test_a_released_pickle_loads(name):
    assert_equivalent(name, load(name), PICKLED[name]())


@pytest.mark.parametrize("name", PICKLED)
def test_a_pickle_of_the_second_release_loads(name):
    assert_equivalent(name, pickle.loads(load("second")[name]), PICKLED[name]())


def test_a_new_module_may_take_the_name_of_an_old_one(tmp_path):
    shutil.copytree(ROOT / "graphpad", tmp_path / "graphpad")
    (tmp_path / "graphpad/_loading/plan.py").write_text("NEW = 1")
    (tmp_path / "graphpad/_shaping").mkdir()
    (tmp_path / "graphpad/_shaping/__init__.py").write_text("NEW = 2")
    script = f"""
import pickle, graphpad._loading.plan, graphpad._shaping
from graphpad._loading.plan import NEW
from graphpad._shaping import NEW as OTHER
print(NEW, OTHER, pickle.load(open({str(FOLDER / "plan.pickle")!r}, "rb")))
"""
    assert run_python("-c", script, cwd=tmp_path).stdout.strip() == f"1 2 {PICKLED['plan']()}"


def test_a_users_subclass_is_pickled_under_its_own_name():
    script = """
import pickle, graphpad as gp
class Mine(gp.Budget): ...
print(type(pickle.loads(pickle.dumps(Mine(2, nodes=3)))))
"""
    assert run_python("-c", script).stdout.strip() == "<class '__main__.Mine'>"


def test_functions_and_classes_load_from_where_they_were():
    for name, value in load("public_names").items():
        assert value is operator.attrgetter(name)(gp)


def test_a_released_pickle_of_an_opened_store_maps_it_again(monkeypatch):
    monkeypatch.chdir(ROOT / "tests/stored")  # This pickle names its store by a relative path.
    assert_equivalent("dataset", load("opened_store"), version_1_dataset())


def test_a_pickle_of_an_opened_store_from_the_second_release_maps_it_again(monkeypatch):
    monkeypatch.chdir(ROOT / "tests/stored")
    found, expected = load("second_opened_store"), version_2_dataset()
    assert_equivalent("dataset", found, expected)
    assert found.info["name"].tolist() == expected.info["name"].tolist()


def test_a_released_pickle_loads_before_graphpad_is_imported():
    script = f"import pickle; print(pickle.load(open({str(FOLDER / 'budget.pickle')!r}, 'rb')))"
    assert run_python("-c", script).stdout.strip() == repr(PICKLED["budget"]())


PRIVATE_PATH = r"graphpad(\.\w+)*\._"


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize("name", PICKLED)
def test_a_new_pickle_names_public_paths_only(name, protocol):
    written = pickle.dumps(PICKLED[name](), protocol)
    assert not re.search(PRIVATE_PATH, written.decode("latin-1"))
    assert_equivalent(name, pickle.loads(written), PICKLED[name]())


def test_a_new_pickle_of_an_opened_store_names_public_paths_only():
    written = pickle.dumps(gp.Dataset.open(ROOT / "tests/stored/store_v1"))
    assert not re.search(PRIVATE_PATH, written.decode("latin-1"))
    assert_equivalent("dataset", pickle.loads(written), version_1_dataset())


def test_functions_classes_and_reprs_name_public_paths_only():
    assert re.search(PRIVATE_PATH, (FOLDER / "public_names.pickle").read_text("latin-1"))
    names = load("public_names")
    assert not re.search(PRIVATE_PATH, pickle.dumps(names).decode("latin-1"))
    for value in [*names.values(), *(make() for make in PICKLED.values())]:
        assert not re.search(PRIVATE_PATH, repr(value))


def test_a_verlet_list_goes_on():
    """It has two atoms, 1 apart along x in a square cell of 9."""
    verlet = load("verlet").update([[0, 0], [-8, 0]])
    assert gp.edge_vectors(gp.unpad(verlet.graph)).tolist() == [[-1, 0], [1, 0]]
    assert not verlet.failed.any()
