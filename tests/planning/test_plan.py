import hashlib
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphpad as gp
from graphpad import Budget

from helpers import molecules, numbered
from strategies import graph_lists


def batches(plan):
    return [row[row >= 0].tolist() for row in plan.ids.reshape(-1, plan.budget.graphs)]


def sizes_only(**sizes):
    return gp.Dataset(gp.Graph({name: gp.NodeSet(s) for name, s in sizes.items()}))


def assert_valid(plan, data):
    ids = plan.ids[plan.ids >= 0]
    assert sorted([*ids, *plan.skipped, *plan.dropped]) == list(range(len(data)))
    assert (np.diff((plan.ids >= 0).astype(int), axis=-1) <= 0).all()
    for name, sizes in data.sizes.items():
        assert np.append(sizes, [0])[plan.ids].sum(axis=-1).max(initial=0) <= plan.budget[name]


@pytest.mark.parametrize("budget", [Budget(9, nodes=5, edges=0), Budget(9, nodes=6, edges=4)])
def test_arrival_order(budget):
    data = numbered([2, 9, 2, 2])
    plan = gp.plan(data, budget, skip_oversize=True)
    assert (batches(plan), plan.skipped.tolist()) == ([[0, 2], [3]], [1])
    assert plan.occupancy["nodes"] == 6 / (2 * budget["nodes"])
    for build in (gp.plan, gp.Loader):
        with pytest.raises(
            gp.BudgetError, match=r"(?s)graph 1 does not fit.*9 real.*skip_oversize"
        ):
            build(data, budget)
    assert [len(gp.plan(numbered(n), budget)) for n in ([3, 2, 3, 2], [3, 3, 2, 2])] == [2, 3]


def test_zero_is_a_budget():
    data = numbered([1, 1, 1], [0, 0, 0])
    budget = gp.find_budget(data, 2, multiple_of=1)
    assert budget["edges"] == 0
    assert sum(int(b.num_real) for b in gp.Loader(data, budget, seed=0)) == 3
    assert gp.plan(data.subset([]), budget, seed=0, shards=2).ids.shape == (0, 2, budget.graphs)


@pytest.mark.parametrize("seed", [None, 0])
def test_exact_fits_are_used(seed):
    data = numbered([3] * 8, [4] * 8)
    assert len(gp.plan(data, Budget(4, nodes=12, edges=16), seed=seed)) == 2
    assert len(gp.plan(data, Budget(1, nodes=3, edges=4), seed=seed)) == 8
    mixed = numbered([1, 3, 1], [1, 4, 1])
    assert [1] in batches(gp.plan(mixed, Budget(3, nodes=3, edges=4), seed=seed))


@given(graph_lists(max_graphs=12), st.data())
def test_any_schema_and_budget_gives_batches_that_fit(graphs, draw):
    data = gp.Dataset.from_graphs(graphs)
    slots = draw.draw(st.integers(1, 5))
    rows = {
        name: max(1, int(s.max()) + draw.draw(st.integers(-1, 4))) for name, s in data.sizes.items()
    }
    least = draw.draw(st.integers(0, min(1, rows["n0"] // slots)))
    budget = Budget(slots, rows, min_per_graph={"n0": least})
    options = draw.draw(
        st.fixed_dictionaries(
            {"seed": st.sampled_from([None, 0, 1]), "shards": st.sampled_from([None, 3])}
        )
    )
    plan = gp.plan(data, budget, skip_oversize=True, **options)
    assert_valid(plan, data)
    assert plan.skipped.tolist() == [i for i, g in enumerate(graphs) if not gp.fits(g, budget)]
    assert all(gp.fits(data.subset(ids).graph, budget) for ids in batches(plan))


def test_arrival_order_matches_a_greedy_loop():
    data, budget, expected = molecules(200), Budget(6, nodes=40, edges=70), [[]]
    for i in range(len(data)):
        if gp.fits(data.subset([*expected[-1], i]).graph, budget):
            expected[-1].append(i)
        else:
            expected.append([i])
    assert batches(gp.plan(data, budget)) == expected


def pairs(plan):
    return {pair for ids in batches(plan) for pair in itertools.combinations(sorted(ids), 2)}


def check_packing(n_node, n_edge, batch_size, tolerance):
    def room(sizes, extra):
        return int(-(-max(batch_size * sizes.mean(), sizes.max() + extra) // 64) * 64)

    ends = gp.Index(np.repeat((n_node.cumsum() - n_node).astype(np.int32), n_edge), "nodes")
    data = gp.Dataset(
        gp.Graph({"nodes": gp.NodeSet(n_node), "edges": gp.EdgeSet(n_edge, ends, ends)})
    )
    budget = Budget(4 * batch_size + 1, nodes=room(n_node, 1), edges=room(n_edge, 0))
    bound = max(n_node.sum() / budget["nodes"], n_edge.sum() / budget["edges"])
    plans = [gp.plan(data, budget, seed=0, epoch=epoch) for epoch in range(8)]
    for plan in plans:
        assert_valid(plan, data)
        assert len(plan) <= tolerance * bound + 1
    first, second = pairs(plans[0]), pairs(plans[1])
    assert len(first & second) / len(first) <= max(0.05, 3 / len(plans[0]))
    # No drift: over the epochs, a graph's size says nothing about when it comes.
    when = np.concatenate([np.nonzero(p.ids >= 0)[0] / len(p) for p in plans])
    size = np.concatenate([n_edge[p.ids[p.ids >= 0]] for p in plans])
    assert abs(np.corrcoef(when, size)[0, 1]) < 0.05


TARGETS = pytest.mark.parametrize(("batch_size", "tolerance"), [(32, 1.01), (8, 1.03)])


@TARGETS
@pytest.mark.parametrize("name", ["hiv", "dd", "reddit-binary", "collab-sizes"])
def test_tight_packing_of_public_data(data_dir, name, batch_size, tolerance):
    with np.load(data_dir / f"flat/{name}.npz") as arrays:
        check_packing(arrays["n_node"], arrays["n_edge"], batch_size, tolerance)


@TARGETS
@pytest.mark.parametrize("spread", [0.3, 0.8])
def test_tight_packing_of_synthetic_data(spread, batch_size, tolerance):
    rng = np.random.default_rng(0)
    n_node = rng.lognormal(3.5, spread, 4000).astype(int) + 1
    check_packing(
        n_node, (n_node * rng.lognormal(1, spread / 2, 4000)).astype(int), batch_size, tolerance
    )


@pytest.mark.parametrize(("low", "high"), [(51, 70), (34, 45), (1, 100), (0, 2)])
def test_sizes_that_cannot_pack_tightly_still_beat_arrival_order(low, high):
    rng = np.random.default_rng(0)
    data = sizes_only(**{name: rng.integers(low, high, 3000) for name in "abcde"})
    budget = Budget(17, dict.fromkeys("abcde", 100))
    plan = gp.plan(data, budget, seed=0)
    assert_valid(plan, data)
    assert len(plan) <= len(gp.plan(data, budget, seed=0, packing="arrival"))


def test_packing_in_several_windows():
    data = sizes_only(n=np.random.default_rng(0).integers(1, 50, 200_000))
    plan = gp.plan(data, Budget(65, {"n": 512}), seed=0)
    assert_valid(plan, data)
    assert plan.occupancy["n"] > 0.99


def test_plans_never_change():
    """Saved positions resume into these plans, so a change here needs a new position version."""
    index = np.arange(3000)
    data = sizes_only(a=index * 7919 % 61 + (index % 97 == 0) * 200, b=index * index % 83)
    digests = [
        hashlib.sha256(
            gp.plan(data, Budget(33, {"a": 512, "b": 640}), **options).ids.astype("<i4")
        ).hexdigest()[:12]
        for options in (
            {"seed": 1, "epoch": 2},
            {"seed": 1, "packing": "arrival", "shards": 4},
            {"packing": "tight"},
        )
    ]
    assert digests == ["c393b8069f57", "0f0bb455d853", "ab27cb4fb4c9"]


def test_five_batches_on_four_devices():
    data, budget = numbered([1] * 20), Budget(5, nodes=4, edges=0)
    plan = gp.plan(data, budget, shards=4)
    assert plan.ids.shape == (2, 4, 5)
    assert batches(plan)[4:] == [[16], [17], [18], [19]]
    assert batches(gp.plan(data.subset(range(18)), budget, shards=4))[4:] == [[16], [17], [], []]
    dropped = gp.plan(data, budget, shards=4, drop_remainder=True)
    assert (len(dropped), dropped.dropped.tolist(), dropped.occupancy["nodes"]) == (
        1,
        [16, 17, 18, 19],
        1,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": -1}, "seed"),
        ({"shards": 0}, "shards"),
        ({"packing": "best"}, "packing"),
        ({"drop_remainder": True}, "needs shards"),
        ({"epoch": -1}, "epoch"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        gp.plan(numbered([1]), Budget(2, nodes=2, edges=0), **options)
