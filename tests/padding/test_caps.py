"""`max_per_graph`, `max_graphs`, and the budget that an error proposes."""

import json
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphpad as gp

from helpers import numbered, real_ids, sized

PLAIN = gp.Budget(4, nodes=16, edges=0)
CAPPED = PLAIN.replace(max_per_graph={"nodes": 4}, max_graphs=2)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=4))
def test_the_verdict_is_that_of_a_naive_check(sizes):
    data, ids = numbered(sizes), np.int32([*range(len(sizes)), -1, -1, -1][:4])
    expected = max(sizes) <= 4 and len(sizes) <= 2
    padded = gp.pad(data.graph, gp.Budget(5, nodes=24, edges=0))
    assert gp.fits(data.graph, CAPPED) is gp.fits(padded, CAPPED) is expected
    assert jax.jit(gp.pad)(padded, CAPPED).overflow != expected
    if not expected:
        with pytest.raises(gp.BudgetError) as caught:
            gp.take(data, ids, CAPPED)
        assert gp.fits(data.graph, caught.value.needed)
        assert f"{caught.value.needed} would fit" in str(caught.value)


def test_traced_takes_and_batches_overflow():
    take, data = jax.jit(gp.take), numbered([4, 5, 1]).to_device()
    found = [take(data, np.int32(ids), CAPPED).overflow for ids in ([0, 2], [2, 1])]
    small = gp.Budget(2, nodes=6, edges=0)
    batch = jax.jit(lambda graphs: gp.batch(graphs, CAPPED).overflow)
    found += [batch([gp.pad(sized(1), small), gp.pad(sized(n), small)]) for n in (4, 5)]
    assert found == [False, True, False, True]


def test_each_fault_is_reported_once():
    (failure,) = gp.check(sized(5), CAPPED).failures
    assert failure.message.endswith('4 rows in "nodes" (max_per_graph), and the largest has 5')
    (failure,) = gp.check(numbered([1] * 4).graph, CAPPED).failures
    assert failure.message == "there are 4 real graphs, and the budget holds 2"


def test_the_caps_are_stored_only_when_they_are_used():
    assert json.loads(PLAIN.to_json()).keys() == {"graphs", "sets", "min_per_graph"}
    assert CAPPED.replace(max_per_graph=None, max_graphs=None) == PLAIN != CAPPED
    assert gp.Budget.from_json(CAPPED.to_json()) == pickle.loads(pickle.dumps(CAPPED)) == CAPPED
    assert repr(CAPPED).endswith("edges=0, max_per_graph={'nodes': 4}, max_graphs=2)")


def test_other_budgets_keep_the_caps():
    other = CAPPED.replace(max_per_graph={"nodes": 6, "edges": 0}, max_graphs=1)
    assert CAPPED | other == CAPPED.replace(max_per_graph={"nodes": 6})
    assert CAPPED | PLAIN == PLAIN
    grown = CAPPED.with_headroom(0.5), CAPPED.round_up(8), *CAPPED.ladder(2)
    assert [(b.max_per_graph["nodes"], b.max_graphs) for b in grown] == [
        (6, 2),
        (8, 2),
        (2, 2),
        (4, 2),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_per_graph": {"atoms": 1}}, 'max_per_graph names "atoms"'),
        ({"max_per_graph": 4}, "keyed by set"),
        ({"max_per_graph": {"nodes": 1}, "min_per_graph": {"nodes": 2}}, "less than its min"),
        ({"max_graphs": -1}, "at least 0"),
    ],
)
def test_bad_caps(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        PLAIN.replace(**options)


def test_plans_and_streams_leave_out_graphs_over_the_cap():
    data, skipped = numbered([4, 5, 1, 20, 2]), []
    assert gp.plan(data, CAPPED, skip_oversize=True).skipped.tolist() == [1, 3]
    batches = gp.pack(data, CAPPED, on_oversize=lambda number, _: skipped.append(number))
    assert (real_ids(batches), skipped) == ([0, 2, 4], [1, 3])
    with pytest.raises(gp.BudgetError, match="would fit all 2") as caught:
        gp.Loader(data, CAPPED)
    assert len(real_ids(gp.Loader(data, pickle.loads(pickle.dumps(caught.value)).needed))) == 5


@given(
    st.lists(st.integers(0, 9), min_size=1, max_size=40),
    st.integers(1, 5),
    st.integers(1, 5),
    st.sampled_from(["mean", "worst_case"]),
    st.sampled_from(["arrival", "tight", "thorough"]),
)
def test_max_graphs_holds_even_for_exact_fits(sizes, batch_size, most, policy, packing):
    data = numbered(sizes)
    budget = gp.find_budget(data, batch_size, policy=policy, max_graphs=most)
    assert (gp.plan(data, budget, packing=packing).ids >= 0).sum(axis=1).max() <= most


def test_max_graphs_is_reached_and_costs_no_room():
    data = numbered([2] * 99 + [90])
    assert (gp.plan(data, gp.find_budget(data, 1)).ids >= 0).sum(axis=1).max() > 3
    budget = gp.find_budget(data, 1, max_graphs=3)
    assert (budget.graphs, len(gp.plan(data, budget, seed=0))) == (4, 34)
    assert gp.find_budget(data, 4, max_graphs=500) == gp.find_budget(data, 4)
