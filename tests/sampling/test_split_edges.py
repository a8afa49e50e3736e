import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same
from samples import cases, edges_in, hidden_pairs, pairs_of, random_graph


@given(cases().filter(lambda case: case.is_links), st.sampled_from([0, 0.25, 0.5]))
def test_whole_links_leave_the_graph_and_nothing_else_does(case, share):
    reverse, fractions = case.options["reverse"], {"valid": share, "test": 0.5}
    rest, parts = gp.split_edges(case.graph, fractions, name="e0", reverse=reverse)
    before = pairs_of(case.graph, "e0")
    links = {frozenset(hidden_pairs(case, [pair])["e0"]) for pair in before}
    assert len(parts["valid"]) == round(share * len(links))
    held = [tuple(pair) for part in parts.values() for pair in part.tolist()]
    assert set(held) <= set(before)
    assert len({frozenset(hidden_pairs(case, [pair])["e0"]) for pair in held}) == len(held)
    assert len(held) == round((share + 0.5) * len(links))
    gone = hidden_pairs(case, held)
    for name in case.fanouts:
        expected = [pair for pair in pairs_of(case.graph, name) if pair not in gone[name]]
        assert pairs_of(rest, name) == expected


def test_the_parts_follow_the_seed_and_favour_no_direction():
    graph = gp.add_reverse_edges(random_graph(300, 2000))
    rest, parts = gp.split_edges(graph, {"a": 0.1, "b": 0.2, "c": 0.7}, seed=1)
    assert edges_in(rest) == []
    assert 0.45 < np.mean(parts["c"][:, 0] < parts["c"][:, 1]) < 0.55
    assert not np.array_equal(gp.split_edges(graph, {"a": 0.1})[1]["a"], parts["a"])


def test_datasets_padded_graphs_and_jax_graphs_give_the_same_parts():
    graph = random_graph(30, 200)
    rest, parts = gp.split_edges(graph, {"test": 0.3})
    padded = gp.pad(graph, gp.Budget(2, nodes=40, edges=250))
    for other, undo in [
        (gp.Dataset(graph), lambda data: data.graph),
        (padded, gp.unpad),
        (jax.device_put(graph), jax.device_get),
    ]:
        found, found_parts = gp.split_edges(other, {"test": 0.3})
        assert_same((undo(found), found_parts), (rest, parts))


@pytest.mark.parametrize(
    ("fractions", "message"),
    [
        (0.1, "must be a dict"),
        ({"test": 10}, "'test' must be from 0 to 1, got 10"),
        ({"test": np.nan}, "got nan"),
        ({"valid": 0.6, "test": 0.6}, "add up to 1.2"),
    ],
)
def test_bad_fractions_are_named(fractions, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gp.split_edges(random_graph(3, 4), fractions)
