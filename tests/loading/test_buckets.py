import json
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same, mesh_of, molecules, numbered, real_ids
from strategies import graph_lists

DATA = molecules(300)
BUCKETS = gp.find_buckets(DATA, 3, batch_size=4)


@settings(max_examples=30)
@given(graph_lists(max_graphs=12), st.integers(1, 4), st.integers(1, 3), st.sampled_from([None, 0]))
def test_each_graph_comes_once_in_the_first_bucket_that_it_fits(graphs, count, batch_size, seed):
    data = gp.Dataset.from_graphs(graphs)
    buckets = gp.find_buckets(data, count, batch_size=batch_size, multiple_of=1)
    loader = gp.Loader(data, buckets, seed=seed)
    plan = loader.plan(0)
    assert plan.budgets == buckets
    assert len(buckets) <= count
    assert sorted(plan.ids[plan.ids >= 0]) == list(range(len(data)))
    for ids, number, batch in zip(plan.ids, plan.bucket, loader, strict=True):
        members = [data[i] for i in ids[ids >= 0]]
        assert gp.bucket_of(batch, buckets) == buckets[number]
        assert_same(batch, gp.batch(members, buckets[number]))
        assert not any(gp.fits(g, earlier) for g in members for earlier in buckets[:number])


def test_a_graph_that_lacks_room_goes_to_a_later_bucket():
    buckets = [gp.Budget(3, nodes=9, edges=n, max_per_graph={"nodes": n}) for n in (4, 8)]
    plan = gp.plan(numbered([2, 6, 2, 2], [1, 1, 7, 1]), buckets)
    assert (plan.ids.tolist(), plan.bucket.tolist()) == ([[1, 2, -1], [0, 3, -1]], [1, 0])
    assert plan.occupancy == {"edges": 10 / 12, "nodes": 12 / 18}
    with pytest.raises(gp.BudgetError, match="graph 1 .* any of the 2 budgets") as caught:
        gp.plan(numbered([2, 9], [1, 1]), buckets)
    assert len(gp.plan(numbered([2, 9], [1, 1]), [*buckets, caught.value.needed])) == 2


def test_buckets_are_mixed_and_compiled_once_each():
    loader, slots = gp.Loader(DATA, BUCKETS, seed=0), []

    @jax.jit
    def largest(batch):
        slots.append(gp.bucket_of(batch, BUCKETS).max_per_graph["nodes"])
        return gp.to_dense(batch, "nodes", batch.nodes, slots[-1]).mask.sum()

    for _ in range(2):
        assert sum(int(largest(batch)) for batch in loader) == DATA.sizes["nodes"].sum()
    assert sorted(slots) == [8, 16, 24]
    assert np.count_nonzero(np.diff(loader.plan(0).bucket)) > len(loader.plan(0)) / 3


@pytest.mark.parametrize(
    "options",
    [
        {"shards": 3},
        {"device": jax.devices()[0]},
        {"sharding": jax.NamedSharding(mesh_of("Explicit"), jax.P("data")), "prefetch": 1},
    ],
)
def test_delivery_resuming_and_collecting(options):
    loader, resumed = (gp.Loader(DATA, BUCKETS, seed=0, **options) for _ in range(2))
    batches, plan = list(loader.epoch(1)), loader.plan(1)
    assert [gp.bucket_of(batch, BUCKETS) for batch in batches] == [BUCKETS[i] for i in plan.bucket]
    assert_same(loader.epoch(1, start=2)[-3], batches[-3])
    assert_same(gp.collect([b.nodes for b in batches], plan, DATA, "nodes"), DATA.graph.nodes)
    assert_same(loader.predict(lambda batch: batch.nodes, "nodes"), DATA.graph.nodes)
    next(iter(loader.epoch(1, start=4)))
    resumed.restore(json.loads(json.dumps(loader.position())))
    assert_same(list(resumed), batches[5:])


def test_weights_and_remainders():
    loader = gp.Loader(DATA, BUCKETS, seed=0, weights=np.arange(300) < 20, epoch_size=99)
    ids = real_ids(pickle.loads(pickle.dumps(loader)))
    assert (len(ids), max(ids)) == (99, 19)
    plan = gp.plan(DATA, BUCKETS, seed=0, shards=7, drop_remainder=True)
    assert sorted([*plan.ids[plan.ids >= 0], *plan.dropped]) == list(range(300))
    assert (plan.ids[..., 0] >= 0).all()


def test_one_budget_in_a_list_is_that_budget():
    budget = gp.find_budget(DATA, 4)
    alone, listed = gp.Loader(DATA, budget, seed=0), gp.Loader(DATA, [budget], seed=0)
    assert (listed.position(), real_ids(listed)) == (alone.position(), real_ids(alone))
    assert (alone.plan(0).budgets, alone.plan(0).bucket.any()) == ((budget,), False)


def test_what_several_budgets_cannot_do():
    loader = gp.Loader(DATA, BUCKETS)
    with pytest.raises(ValueError, match="one shape, and this epoch has 3 budgets"):
        loader.scan(lambda state, batch: (state, None), None, 0)
    with pytest.raises(ValueError, match="in one step and .* in another"):
        loader.predict(lambda batch: np.zeros((batch.num_graphs, len(batch.nodes))))
    with pytest.raises(KeyError, match="no max_per_graph for 'nodes'.*batch_size"):
        gp.find_buckets(DATA, 2)[0].max_per_graph["nodes"]
    with pytest.raises(ValueError, match="which is none of"):
        gp.bucket_of(DATA[0], BUCKETS)
    with pytest.raises(ValueError, match="have the same shapes"):
        gp.bucket_of(loader.example(), [*BUCKETS, *(b.replace(max_per_graph={}) for b in BUCKETS)])


def test_buckets_of_one_shape_are_told_apart():
    buckets = gp.find_buckets(numbered([8] * 20 + [9] * 20, [1] * 40), 2, batch_size=1)
    assert [(b["nodes"], b.max_per_graph["nodes"]) for b in buckets] == [(16, 8), (24, 16)]


def test_most_cells_are_real_on_hiv(data_dir):
    with np.load(data_dir / "flat/hiv.npz") as file:
        data = numbered(file["n_node"].astype(int), file["n_edge"].astype(int))
    plan = gp.plan(data, gp.find_buckets(data, 8, batch_size=32), seed=0)
    cells = np.array([b.graphs * b.max_per_graph["nodes"] ** 2 for b in plan.budgets])
    assert (data.sizes["nodes"] ** 2).sum() / cells[plan.bucket].sum() > 0.55
