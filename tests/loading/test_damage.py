"""A graph of a damaged store never reads another graph's rows."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import graphpad as gp

from helpers import assert_same
from strategies import graph_lists

BUDGET = gp.Budget(4, nodes=10, edges=9)


@pytest.fixture(params=["at once", "as it is cut"])
def either_way(request, monkeypatch):
    if request.param == "as it is cut":
        monkeypatch.setattr("graphpad._loading.sources.damage._MOST_BYTES_AT_ONCE", -1)


def triangle(**features):
    return gp.Graph.from_edges([0, 1, 2], [1, 2, 0], 3, **features)


def damaged(folder, graphs, number, at, value):
    """A store in which one value of a column has changed. The first two are the edges' ends."""
    gp.Dataset.from_graphs(graphs).save(folder)
    (path,) = folder.glob(f"*-column-{number}.npy")
    column = np.load(path, mmap_mode="r+")
    column[at] = value
    column.flush()
    return gp.Dataset.open(folder, verify=False)  # The indices are checked even so.


def unchanged(state, batch):
    return state, None


WAYS = {
    "loop": lambda data: list(gp.Loader(data, BUDGET, seed=0)),
    "shards": lambda data: list(gp.Loader(data, BUDGET, shards=3, prefetch=1)),
    "device=": lambda data: list(gp.Loader(data, BUDGET, device=jax.devices()[0])),
    "index": lambda data: gp.Loader(data, BUDGET).epoch(0)[2],
    "predict": lambda data: gp.Loader(data, BUDGET).predict(lambda batch: batch.n_node),
    "streamed": lambda data: gp.Loader(data, BUDGET).scan(unchanged, 0, 0, resident=False),
    "resident": lambda data: gp.Loader(data, BUDGET).scan(unchanged, 0, 0, resident=True),
    "take": lambda data: gp.take(data, [[9, 7, -1], [0, -1, -1]], BUDGET),
    "traced take": lambda data: jax.jit(lambda ids: gp.take(data, ids, BUDGET))(np.int32([7])),
}


@pytest.mark.parametrize("value", [3, -1, 2**31 - 1, 2**16])
def test_a_damaged_index_is_refused_with_its_graph_and_leaf(either_way, tmp_path, value):
    data = damaged(tmp_path, [triangle()] * 60, 1, 7 * 3 + 2, value)
    for way in WAYS.values():
        with pytest.raises(ValueError, match=f'graph 7: "edges.receivers" .* {value},.*damaged'):
            way(data)


def test_the_other_graphs_still_load_and_the_damaged_one_never_does(tmp_path):
    data = damaged(tmp_path, [triangle()] * 60, 0, 59 * 3, 4)
    loader = gp.Loader(data.subset(range(1, 60)), BUDGET)
    assert_same(loader.example(), gp.batch([triangle()] * 3, BUDGET))
    assert len(list(gp.Loader(data.subset(range(59)), BUDGET))) == 20
    for _ in range(2):
        with pytest.raises(ValueError, match="graph 58"):
            list(loader)


@pytest.mark.parametrize(
    ("features", "column", "at", "value"),
    [
        (gp.Index([[0, 1], [1, 2], [2, 0]], "nodes"), 2, (8, 1), 3),
        (gp.Ragged.from_list([[1], [2], [3]]), 2, 8, 3),
        (gp.Ragged.from_list([[1], [2], [3]]), 2, 8, 0),
        (gp.Coo([[0, 0], [1, 1], [2, 0]], [1, 2, 3], [3, 2]), 3, (8, 0), 2),
    ],
)
def test_every_kind_of_index_is_checked(either_way, tmp_path, features, column, at, value):
    data = damaged(tmp_path, [triangle(nodes=features)] * 4, column, at, value)
    budget = gp.find_budget(data, 3)
    for read in (lambda: list(gp.Loader(data, budget, seed=0)), lambda: gp.take(data, [2], budget)):
        with pytest.raises(ValueError, match='graph 2: "nodes'):
            read()


@settings(max_examples=25)
@given(graph_lists(max_graphs=6))
def test_a_sound_store_of_any_schema_passes_the_quick_check(tmp_path_factory, graphs):
    data, folder = gp.Dataset.from_graphs(graphs), tmp_path_factory.mktemp("store")
    data.save(folder)
    budget = gp.find_budget(data, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("graphpad._loading.sources.damage._MOST_BYTES_AT_ONCE", -1)
        patch.setattr("graphpad._loading.sources.damage.check_graphs", None)  # the slow check
        stored = list(gp.Loader(gp.Dataset.open(folder), budget, seed=0, shards=2))
    assert_same(stored, list(gp.Loader(data, budget, seed=0, shards=2)))
