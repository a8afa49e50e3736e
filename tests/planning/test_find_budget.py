import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphpad as gp

from helpers import molecules, numbered
from strategies import graph_lists


@given(
    graph_lists(max_graphs=8),
    st.integers(1, 4),
    st.sampled_from([1, 8]),
    st.sampled_from(["mean", "worst_case"]),
)
def test_every_graph_fits_a_found_budget_and_bucket(graphs, batch_size, multiple_of, policy):
    data = gp.Dataset.from_graphs(graphs)
    options = {
        "multiple_of": multiple_of,
        "min_per_graph": {"n0": min(1, int(data.sizes["n0"].min()))},
    }
    budget = gp.find_budget(data, batch_size, policy=policy, **options)
    buckets = gp.find_buckets(data, batch_size, **options)
    assert all(size % multiple_of == 0 for size in budget.sets.values())
    assert all(gp.fits(graph, budget) and gp.fits(graph, buckets[-1]) for graph in graphs)
    assert 1 <= len(buckets) <= batch_size


def test_no_axis_is_wasted():
    data = molecules(3000)
    plan = gp.plan(data, gp.find_budget(data, 32), seed=0)
    assert min(plan.occupancy.values()) > 0.96
    assert len(data) / len(plan) == pytest.approx(32, rel=0.05)


def test_other_axes_grow_to_match_a_large_graph_up_to_a_limit():
    data = numbered([10] * 999 + [20], [50] * 999 + [800])
    assert min(gp.plan(data, gp.find_budget(data, 8), seed=0).occupancy.values()) > 0.85
    assert len(data) / len(gp.plan(data, gp.find_budget(data, 2), seed=0)) <= 7


@pytest.mark.parametrize("seed", [None, 0])
def test_worst_case_gives_exactly_batch_size(seed):
    data = molecules(1003)
    plan = gp.plan(data, gp.find_budget(data, 10, policy="worst_case"), seed=seed)
    assert sorted((plan.ids >= 0).sum(axis=1)) == [3] + [10] * 100


def test_a_quantile_leaves_outliers_to_be_listed():
    data = numbered([10] * 50 + [5000] + [10] * 49)
    budget = gp.find_budget(data, 4, quantile=0.95)
    assert budget["nodes"] == 40
    assert gp.plan(data, budget, skip_oversize=True).skipped.tolist() == [50]


def test_splits_share_a_budget():
    splits = {"train": numbered([5] * 100), "test": numbered([300])}
    budget = gp.find_budget(splits, 4)
    assert budget == gp.find_budget(list(splits.values()), 4)
    assert len(gp.plan(splits["test"], budget)) == 1


def test_learned_buckets_are_the_best_of_all_choices():
    sizes = np.random.default_rng(0).integers(1, 30, 60) ** 2

    def waste(limits):
        return sum(min(limit for limit in limits if limit >= size) for size in sizes)

    best = min(waste([*pair, sizes.max()]) for pair in itertools.combinations(set(sizes), 2))
    assert waste([b["nodes"] for b in gp.find_buckets(numbered(sizes), 3, multiple_of=1)]) == best


def test_bad_arguments():
    data = numbered([0, 3])
    for options, message in (
        ({"policy": "max"}, "policy"),
        ({"quantile": 0}, "quantile"),
        ({"min_per_graph": {"nodes": 1}}, "a graph has 0"),
    ):
        with pytest.raises(ValueError, match=message):
            gp.find_budget(data, 2, **options)
    with pytest.raises(ValueError, match="at least one graph"):
        gp.find_budget(data.subset([]), 2)


def test_graphs_give_the_budget_of_their_dataset():
    data = molecules(1100)
    expected = gp.find_budget(data, 16)
    padded = gp.Loader(data, expected)
    for graphs in (list(data), iter(data), data.graph, padded.epoch(0)):
        assert gp.find_budget(graphs, 16) == expected
    assert gp.find_buckets(list(data), 3) == gp.find_buckets(data, 3)
    with pytest.raises(ValueError, match="at least one graph"):
        gp.find_budget(iter([]), 16)
    with pytest.raises(ValueError, match='graph 1 lacks "nodes"'):
        gp.find_budget([data[0], data[1].replace(nodes=None)], 16)
