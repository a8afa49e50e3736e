import json
import pickle

import jax
import numpy as np
import pytest

import graphpad as gp
from graphpad import Budget


def test_equal_budgets_are_one_static_argument():
    a, b = (
        Budget(3, nodes=4, edges=5),
        Budget(np.int64(3), {"edges": 5, "nodes": 4}, min_per_graph={"nodes": 0}),
    )
    assert (a, hash(a)) == (b, hash(b))
    assert a != a.replace(nodes=5) == Budget(3, nodes=5, edges=5)
    assert jax.jit(lambda budget: np.zeros(budget["edges"]))(a).shape == (5,)


@pytest.mark.parametrize(
    "budget", [Budget(0, nodes=0), Budget(9, {"a b": 10}, min_per_graph={"a b": 1})]
)
def test_round_trips(budget):
    assert eval(repr(budget)) == budget
    assert Budget.from_json(budget.to_json()) == budget
    assert pickle.loads(pickle.dumps(budget)) == budget


def test_the_json_form_is_fixed():
    stored = '{"graphs": 9, "sets": {"nodes": 12}, "min_per_graph": {"nodes": 1}}'
    budget = Budget(9, nodes=12, min_per_graph={"nodes": 1})
    assert Budget.from_json(stored) == budget
    assert json.loads(budget.to_json()) == json.loads(stored)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Budget(-1), "at least 0"),
        (lambda: Budget(2, nodes=1.5), '"nodes" must be an integer'),
        (lambda: Budget(2, nodes=2**31), "int32"),
        (lambda: Budget(2, 8), "nodes= and edges="),
        (lambda: Budget(2, {"nodes": 1}, nodes=2), "twice"),
        (lambda: Budget(2, {"globals": 1}), "other than"),
        (lambda: Budget(2, nodes=1, min_per_graph={"paper": 1}), "paper"),
        (lambda: Budget(2, nodes=1) | Budget(2, edges=1), "differ"),
        (lambda: Budget(2).with_headroom(-0.1), "0 or more"),
        (lambda: Budget.from_json("[1]"), "a budget is an object"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_growing_a_budget_keeps_room_for_the_minimum_of_added_graphs():
    tight = Budget(2, nodes=10, edges=0, min_per_graph={"nodes": 2})
    graph = gp.Graph.from_edges([], [], 8)
    other = tight.replace(graphs=5)
    for grown in (tight, tight | other, tight.round_up(5), tight.with_headroom(0.01)):
        assert gp.fits(graph, grown)


def test_smallest_bucket():
    ladder = Budget(2, nodes=64, edges=128).ladder(4)
    assert [b["edges"] for b in ladder] == [16, 32, 64, 128]
    graph = gp.Graph.from_edges([0] * 20, [0] * 20, 3)
    assert gp.smallest_bucket(graph, ladder[::-1]) == ladder[1]
    with pytest.raises(gp.BudgetError, match=r"(?s)none of the 4 buckets.*99 real rows"):
        gp.smallest_bucket(gp.Graph.from_edges([], [], 99), ladder)
