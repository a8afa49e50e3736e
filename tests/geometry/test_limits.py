"""Searches of extreme input: it gets the right edges, or is refused before memory fills."""

import sys
import tracemalloc

import jax
import numpy as np
import pytest

import graphpad as gp
from graphpad._search.ordering import order_below, order_by

from atoms import brute_force, edges_of, system


def cloud(points):
    return gp.Graph({"nodes": gp.NodeSet(len(points), {"positions": points})})


def test_slabs_need_no_vesin(monkeypatch):
    slab = system(np.random.default_rng(0).uniform(0, 4, (60, 3)), 4 * np.eye(3), [1, 0, 1])
    expected = edges_of(gp.radius_graph(slab, 1.5))
    monkeypatch.setitem(sys.modules, "vesin", None)
    assert edges_of(gp.radius_graph(slab, 1.5)) == expected == brute_force([slab], 1.5)


@pytest.mark.parametrize(
    ("count", "bound"), [(1, 1), (70, 9), (5000, 2**30), (2**17, 2**31), (2**21 + 1, 2**31)]
)
def test_the_order_of_bounded_keys(count, bound):
    keys = np.random.default_rng(0).integers(bound, size=count, dtype=np.int32)
    keys[::3] = keys[0]
    order = jax.jit(order_below, static_argnums=1)(keys, bound)
    np.testing.assert_array_equal(order, keys.argsort(stable=True))


def test_the_order_of_keys_that_do_not_fit_one_integer():
    keys = list(np.random.default_rng(0).choice([-(2**30), 0, 2**30], (3, 50)))
    assert order_by(keys).tolist() == sorted(range(50), key=lambda row: [k[row] for k in keys])


def peak_of(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_nearest_neighbours_of_many_points_in_one_place():
    points = np.random.default_rng(0).random((30_000, 3))
    points[20_000:] = 0
    graph, peak = peak_of(lambda: gp.knn_graph(cloud(points), 8))
    assert peak < 100e6
    assert graph.senders[-8:].tolist() == list(range(20_000, 20_008))
    few = system(points[19_990:20_020], np.eye(3))
    assert edges_of(gp.knn_graph(few, 8)) == brute_force([few], 1.0, 8)


@pytest.mark.parametrize("dimensions", [1, 8, 100])
def test_points_with_no_cell_may_have_any_number_of_coordinates(dimensions):
    points = np.random.default_rng(0).normal(size=(2, 40, dimensions)).astype(np.float32)
    lengths = np.linalg.norm(points[:, None] - points[:, :, None], axis=-1)
    both = gp.batch(map(cloud, points))
    nearest = lengths.argsort(axis=2)[..., 1:4] + np.array([0, 40])[:, None, None]
    for graph in (both, jax.device_put(both)):
        joined = gp.unpad(gp.knn_graph(graph, 3, gp.Budget(3, nodes=81, edges=240), cutoff=99))
        assert joined.senders.tolist() == nearest.ravel().tolist()
    found = np.linalg.norm(gp.edge_vectors(joined), axis=1)
    np.testing.assert_allclose(found, np.sort(lengths)[..., 1:4].ravel(), rtol=1e-5)
    cutoff = float(np.quantile(lengths, 0.3)) * 1.0001
    assert gp.radius_graph(both, cutoff).n_edge.sum() == (lengths < cutoff).sum() - 80


def refusal(function, error):
    def refused():
        with pytest.raises(error) as caught:
            function()
        return caught.value

    caught, peak = peak_of(refused)
    assert peak < 50e6
    return caught


def test_too_many_pairs_are_refused_before_they_are_found():
    points = np.random.default_rng(0).random((60_000, 3))
    message = str(refusal(lambda: gp.radius_graph(cloud(points), 5.0), ValueError))
    assert "about 3.6e+09 pairs" in message
    assert "Graph 0, of 60000 nodes" in message
    tiny = system(3.6 * points[:1000], 3.6 * np.eye(3))
    for search in (gp.radius_graph, gp.VerletList):
        assert "e+10 pairs" in str(refusal(lambda f=search: f(tiny, 50.0), ValueError))

    budget = gp.Budget(2, nodes=20_001, edges=1000)
    error = refusal(lambda: gp.radius_graph(cloud(points[:20_000]), 5.0, budget), gp.BudgetError)
    assert 1 <= error.needed["edges"] / (20_000 * 19_999) < 1.2


@pytest.mark.slow
def test_a_compiled_search_gives_up_on_them_at_once():
    graph = cloud(np.random.default_rng(0).random((60_000, 3)))
    budget = gp.Budget(2, nodes=60_001, edges=60_000)
    assert jax.jit(lambda graph: gp.knn_graph(graph, 1, budget, cutoff=5.0))(graph).overflow


def test_the_triplets_of_a_large_star_are_counted_first():
    tips = np.arange(1, 30_001)
    star = gp.add_reverse_edges(gp.Graph.from_edges(tips, 0 * tips, 30_001))
    budget = gp.Budget(2, {"nodes": 30_002, "edges": 60_001, "triplets": 1000})
    error = refusal(lambda: gp.add_triplets(star, budget), gp.BudgetError)
    assert error.needed == budget.replace(sets={"triplets": 30_000 * 29_999})
