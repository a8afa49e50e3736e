import copy
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same
from samples import (
    assert_features_are_those_of,
    batches_of,
    cases,
    edges_in,
    graph_of,
    hidden_pairs,
    pairs_of,
    random_graph,
    seeds_in,
)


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
    for part in parts.values():
        for some in (part, part[::-2]):
            assert [before[row] for row in some.rows] == [tuple(pair) for pair in some.tolist()]
            assert_features_are_those_of(some.features, case.graph.sets["e0"].features, some.rows)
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
        assert_same(found_parts["test"].features, parts["test"].rows)


def test_keys_are_found_across_blocks(monkeypatch):
    graph = random_graph(30, 200)
    expected = gp.split_edges(graph, {"test": 0.3})
    monkeypatch.setattr("graphpad._sampling.index._KEYS_AT_A_TIME", 7)
    assert_same(gp.split_edges(graph, {"test": 0.3}), expected)


def shuffled_in_place(part):
    np.random.default_rng(0).shuffle(part)
    return part


EDITS = {
    "none": lambda part: part,
    "a slice": lambda part: part[1:],
    "a list": lambda part: part[[2, 0, 0]],
    "a mask": lambda part: part[np.arange(len(part)) != 1],
    "a shuffle": shuffled_in_place,
    "another dtype": lambda part: part.astype(np.uint64),
    "a copy": copy.deepcopy,
    "a pickle": lambda part: pickle.loads(pickle.dumps(part[::-1], protocol=2)),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_part_keeps_its_rows_and_no_negative_is_in_any_part(edit):
    edges = [(node, (node + step) % 8) for node in range(8) for step in (1, 2)]
    graph = graph_of(edges)
    rest, held = gp.split_edges(graph, {"valid": 0.25, "test": 0.25})
    part = edit(held["test"])
    assert [list(edges[row]) for row in part.rows] == part.tolist()
    assert_same(part.features, part.rows)

    def negatives(ids):
        (batch,) = batches_of(gp.LinkSampler(rest, ids, [], 16, negatives=8))
        ends = (gp.gather(batch, "seeds", batch.nodes, at=end) for end in ("senders", "receivers"))
        return {
            (a, b)
            for a, b, is_link in zip(*ends, seeds_in(batch)["label"], strict=True)
            if not is_link
        }

    assert negatives(part) == {(a, (a + k) % 8) for a in part[:, 0].tolist() for k in (3, 4, 5)}
    assert negatives(None) & set(edges)  # To avoid them in training would reveal them.


def test_a_part_that_is_turned_around_avoids_the_others_in_the_reverse_set():
    users, items = gp.Index(np.arange(12) // 4, "user"), gp.Index(np.arange(12) % 4, "item")
    sets = {"user": gp.NodeSet(4), "item": gp.NodeSet(4), "buys": gp.EdgeSet(12, users, items)}
    graph = gp.add_reverse_edges(gp.Graph(sets), "buys", as_set="rev")
    rest, held = gp.split_edges(graph, {"valid": 0.5, "test": 0.25}, name="buys")
    sampler = gp.LinkSampler(rest, held["test"][:, ::-1], [], 3, name="rev", negatives=4)
    (batch,) = batches_of(sampler)
    assert seeds_in(batch)["label"].tolist() == [True, False] * 3  # Only the last user is left.


def test_a_part_is_an_array(tmp_path):
    part = gp.split_edges(random_graph(30, 200), {"test": 0.3})[1]["test"]
    plain = np.array(part.tolist(), np.int32)
    np.save(tmp_path / "part.npy", part)
    assert_same([np.load(tmp_path / "part.npy"), jax.jit(lambda x: x)(part)], [plain, plain])
    for use in (np.asarray, np.max, lambda x: x[:, 0], lambda x: x[3], lambda x: x + 1):
        assert type(use(part)) is type(use(plain))
        assert_same(use(part), use(plain))
    assert b"graphpad._" not in pickle.dumps(part)
    part[0] = 30
    for changed in (part, part.T):
        with pytest.raises(AttributeError, match="other pairs than split_edges gave"):
            _ = changed.rows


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


def test_a_part_gives_plain_numbers_and_keeps_an_index_among_its_features():
    graph = random_graph(30, 200)
    graph = graph.replace(edges={"from": gp.Index(graph.senders, "nodes")})
    part = gp.split_edges(graph, {"test": 0.3})[1]["test"]
    assert type(part[0, 0]) is np.int32
    assert_same(part.features["from"], gp.Index(part[:, 0], "nodes"))
