import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same, sized
from strategies import graphs_and_budget


def leaves(rows):
    ends = (
        {"senders": rows.senders, "receivers": rows.receivers}
        if isinstance(rows, gp.EdgeSet)
        else {}
    )
    return ends | (rows.features or {})


def as_rows(leaf):
    if isinstance(leaf, gp.Coo):
        return leaf.to_dense()[0].tolist()
    return leaf.to_list() if isinstance(leaf, gp.Ragged) else getattr(leaf, "values", leaf).tolist()


def naive_select(graph, keep):
    """For each set and leaf, the surviving rows as lists."""
    alive = {name: set(np.flatnonzero(keep[name])) for name in graph.sets}
    indices = [
        (n, x) for n, s in graph.sets.items() for x in leaves(s).values() if isinstance(x, gp.Index)
    ]
    for _ in range(sum(map(len, alive.values()))):
        for name, index in indices:
            alive[name] = {
                r for r in alive[name] if set(np.ravel(index.values[r])) <= alive[index.into]
            }
    result = {}
    for name, rows in graph.sets.items():
        for key, leaf in leaves(rows).items():
            kept = [as_rows(leaf)[row] for row in sorted(alive[name])]
            if isinstance(leaf, gp.Index):
                kept = np.searchsorted(sorted(alive[leaf.into]), kept).tolist()
            result[name, key] = kept
        owners = np.repeat(range(graph.num_graphs), rows.sizes)
        result[name] = [sum(owners[r] == g for r in alive[name]) for g in range(graph.num_graphs)]
    return result


def case_of(graphs, budget, seed):
    graph, rng = gp.batch(graphs).replace(globals=None), np.random.default_rng(seed)
    budget = gp.Budget(budget.graphs, {name: budget[name] for name in gp.Dataset(graph).sizes})
    return graph, budget, {name: rng.random(budget[name]) < 0.8 for name in graph.sets}


@given(graphs_and_budget(), st.integers(0, 99))
def test_select_matches_a_loop(case, seed):
    graph, budget, keep = case_of(*case, seed)
    result = gp.select(gp.pad(graph, budget), keep, budget)
    gp.validate(result)
    keep = {name: keep[name][: rows.num_rows] for name, rows in graph.sets.items()}
    assert_same(gp.select(graph, keep, budget), result)
    found = {}
    for name, rows in gp.unpad(result).sets.items():
        found |= {name: rows.sizes.tolist()} | {
            (name, k): as_rows(x) for k, x in leaves(rows).items()
        }
    assert found == naive_select(graph, keep)


@pytest.mark.slow
@settings(max_examples=8)
@given(graphs_and_budget(), st.integers(0, 99))
def test_compiled_select_equals_the_hosts(case, seed):
    graph, budget, keep = case_of(*case, seed)
    padded = gp.pad(graph, budget)
    assert_same(jax.jit(gp.select)(padded, keep, budget), gp.select(padded, keep, budget))


def test_too_many_rows_raise_or_overflow():
    graph, budget = sized(3, 8), gp.Budget(2, nodes=4, edges=3)
    few, many = {"edges": np.arange(8) < 3}, {"edges": np.arange(8) < 4}
    assert not jax.jit(gp.select)(graph, few, budget).overflow
    assert jax.jit(gp.select)(graph, many, budget).overflow
    with pytest.raises(gp.BudgetError, match='"edges" has 4 real rows'):
        gp.select(graph, many, budget)
    with pytest.raises(ValueError, match=r"must be bool\[8\]"):
        gp.select(graph, {"edges": np.arange(8)}, budget)


def test_a_root_is_renumbered_and_cannot_be_dropped():
    graph, budget = gp.Graph({"n": gp.NodeSet(3)}, gp.Index([2], "n")), gp.Budget(2, {"n": 4})
    assert gp.select(graph, {"n": [True, False, True]}, budget).globals.values[0] == 1
    keep = {"n": np.array([True, True, False])}
    with pytest.raises(ValueError, match="graph 0 would lose a row"):
        gp.select(graph, keep, budget)
    assert jax.jit(gp.select)(graph, keep, budget).overflow
