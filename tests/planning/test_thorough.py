import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphpad as gp
from benchmarks.by_hand import first_fit_decreasing
from benchmarks.planning import sparse_sets
from graphpad._planning import first_fit

from helpers import molecules, real_ids


def of_sizes(sizes):
    return gp.Dataset(gp.Graph({f"set{i}": gp.NodeSet(row) for i, row in enumerate(sizes)}))


def checked_plan(data, budget, **options):
    plan = gp.plan(data, budget, packing="thorough", **options)
    assert sorted(plan.ids[plan.ids >= 0]) == list(range(len(data)))
    for name, sizes in data.sizes.items():
        assert np.append(sizes, [0])[plan.ids].sum(axis=-1).max() <= budget[name]
    return plan


@settings(max_examples=40)
@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 150), st.sampled_from([4, 60, 999]))
def test_bins_equal_those_of_a_naive_loop(seed, sets, count, largest):
    rng = np.random.default_rng(seed)
    kinds = np.unique(rng.integers(0, largest, (sets, count)), axis=1)
    kinds = np.vstack([np.ones(kinds.shape[1], int), rng.permuted(kinds, axis=1)])
    counts, capacity = rng.integers(1, 6, kinds.shape[1]), np.array([5] + [largest] * sets)
    bins = []
    for kind in np.arange(len(counts)).repeat(counts):
        fitting = (b for b in bins if (kinds[:, [*b, kind]].sum(axis=1) <= capacity).all())
        if home := next(fitting, None):
            home.append(kind)
        else:
            bins.append([kind])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(first_fit, "_KINDS_IN_A_BLOCK", 16)
        members, lengths = first_fit._fill_bins(kinds, counts, capacity)
    assert [part.tolist() for part in np.split(members, lengths.cumsum()[:-1])] == bins


@pytest.mark.parametrize("sets", [1, 2, 3])
@pytest.mark.parametrize("batch_size", [1, 2, 4])
def test_few_graphs_a_batch(sets, batch_size):
    rng = np.random.default_rng(sets)
    sizes = rng.integers(1, 300, 700) * rng.uniform(0.5, 1, (sets, 700))
    data = of_sizes(sizes.astype(int))
    budget = gp.Budget(17, {name: max(300, 115 * batch_size) for name in data.sizes})
    steps = len(checked_plan(data, budget, seed=0))
    assert steps <= min(first_fit_decreasing(data, budget), len(gp.plan(data, budget, seed=0)))


def test_many_sparse_sets():
    data = sparse_sets(4000)
    budget = gp.find_budget(data, 32)
    steps = len(checked_plan(data, budget, seed=0))
    assert steps <= first_fit_decreasing(data, budget) < 0.8 * len(gp.plan(data, budget, seed=0))


def test_epochs_have_new_batch_mates():
    data = of_sizes(np.random.default_rng(0).integers(1, 5000, (2, 600)))
    budget = gp.Budget(9, dict.fromkeys(data.sizes, 5000))
    first, second = (checked_plan(data, budget, seed=0, epoch=epoch) for epoch in range(2))
    assert len(first) < len(gp.plan(data, budget, seed=0))
    assert {frozenset(ids) for ids in first.ids} != {frozenset(ids) for ids in second.ids}


def test_streams_shards_and_exact_fits():
    data = molecules(90)
    budget = gp.find_budget(data, 2, multiple_of=1, min_per_graph={"nodes": 1})
    batches = gp.pack(data, budget, packing="thorough", seed=0, shards=2)
    assert sorted(real_ids(batches)) == list(range(90))
    assert len(checked_plan(of_sizes([[3, 3, 3]]), gp.Budget(1, {"set0": 3}))) == 3
