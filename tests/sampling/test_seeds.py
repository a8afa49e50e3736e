"""The features of seeds, fixed negatives, and the ranks of links."""

import importlib.util
import sys

import jax
import numpy as np
import pytest
import scipy.stats

import graphpad as gp

from helpers import assert_same
from samples import batches_of, random_graph, record, seeds_in, stacked

GRAPH = random_graph(30, 90)


def predicted(sampler, function, **options):
    return gp.Loader(sampler, sampler.budget(), **options).predict(function)


def test_one_node_is_a_seed_many_times_with_other_features():
    given = {"label": np.float32([5, 6, 7]), "more": {"x": np.eye(3, dtype=np.int8)}}
    sampler = gp.NodeSampler(GRAPH, [4, 2, 4], [2], 2, features=given)
    expected = jax.tree.map(np.copy, given)
    given["label"][:] = 0
    found = predicted(sampler, lambda batch: {key: seeds_in(batch)[key] for key in given}, seed=1)
    assert_same(found, expected)


def test_links_bring_their_edge_features_and_negatives_have_their_links():
    words = gp.Ragged.from_lengths(np.arange(90), [np.ones(90, int)])
    rows = np.arange(90, dtype=np.int32)
    graph = GRAPH.replace(edges={"stars": rows, "label": -rows, "old": rows, "words": words})
    rest, held = gp.split_edges(graph, {"test": 0.1})
    for source, ids, due in (graph, [8, 3, 8], [8, 3, 8]), (rest, held["test"], held["test"].rows):
        sampler = gp.LinkSampler(
            source, ids, [2], 2, negatives=2, features={"old": np.arange(len(ids))}
        )
        found = predicted(sampler, seeds_in)
        assert found.keys() == {"id", "label", "thinned", "stars", "edge_label", "old"}
        assert (
            found["stars"].tolist() == (-found["edge_label"]).tolist() == np.repeat(due, 3).tolist()
        )
        assert found["old"].tolist() == np.arange(len(ids)).repeat(3).tolist()
    assert predicted(gp.LinkSampler(GRAPH, [8], [2], 2), seeds_in)["edge"].tolist() == [8, 8]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"y": np.zeros(2)}, '"seeds/y" has 2 rows for 3 seeds, so row 2 has none'),
        ({"y": np.zeros(30)}, r"30 rows for 3 seeds, so row 3 is one too many.*y\[ids\]"),
        ({"label": np.zeros(3)}, 'has a "label" of its own'),
        ({"y": gp.Ragged.from_list([[1], [], [2]])}, "must be dense"),
        (np.zeros(3), "takes a dict"),
    ],
)
def test_bad_features_are_refused(features, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gp.LinkSampler(GRAPH, [1, 2, 3], [2], 2, features=features)


FIXED = np.array([[5, -1, 6], [-1, -1, -1], [-1, 7, 7], [1, 2, 3], [0, -1, -1]])


def fixed(**options):
    features = {"y": np.arange(5, dtype=np.int8)}
    return gp.LinkSampler(GRAPH, range(5), [2], 2, negatives=FIXED, features=features, **options)


@pytest.mark.parametrize("disjoint", [False, True])
def test_fixed_negatives_follow_their_links(disjoint):
    found = predicted(
        fixed(disjoint=disjoint), lambda x: gp.gather(x, "seeds", x.nodes, at="receivers")
    )
    due = np.column_stack([GRAPH.receivers[:5], FIXED])
    assert found.tolist() == due[due >= 0].tolist()


def test_a_compiled_scan_has_the_same_features_and_negatives():
    loader = gp.Loader(fixed(), fixed().budget(), seed=0, fill={"seeds": {"y": -1}})
    assert_same(loader.scan(record, 0, 0, resident=True)[1], stacked(loader.epoch(0)))


@pytest.mark.parametrize(
    ("negatives", "message"),
    [
        ([[1], [30]], r"negatives\[1, 0\] is 30"),
        ([[1], [-2]], r"negatives\[1, 0\] is -2"),
        ([1, 2], r"shape \[2, k\]"),
        ([[1]], r"shape \[2, k\]"),
        ([[1.0], [2.0]], "integers"),
    ],
)
def test_bad_negatives_are_refused(negatives, message):
    with pytest.raises((ValueError, IndexError), match=message):
        gp.LinkSampler(GRAPH, [1, 2], [2], 2, negatives=negatives)


def ranks_of(scores, compiled=False, **options):
    """For `[links, 1 + negatives]` scores, through a table with a row for each link."""
    count, width = scores.shape
    negatives, features = np.tile(np.arange(1, width), (count, 1)), {"scores": scores}
    graph = gp.Graph.from_edges([0], [0], width, nodes=np.arange(width))
    sampler = gp.LinkSampler(
        graph, np.zeros(count, int), [], 7, negatives=negatives, features=features
    )

    def ranks(batch):
        columns = gp.gather(batch, "seeds", batch.nodes, at="receivers")[..., None]
        xp = columns.__array_namespace__()
        return gp.link_ranks(
            batch, xp.take_along_axis(seeds_in(batch)["scores"], columns, axis=-1)[..., 0]
        )

    found = predicted(sampler, jax.jit(ranks) if compiled else ranks, **options).reshape(count, -1)
    assert found.dtype == np.float32
    assert not found[:, 1:].any()
    return found[:, 0]


SCORES = np.random.default_rng(0).choice(np.float32([-np.inf, -1, 0, 0.5, 2, np.inf]), (50, 9))


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"shards": 3, "fill": {"seeds": {"label": True, "scores": 9}}}]
)
def test_ranks_are_the_means_of_their_ties(compiled, options):
    due = scipy.stats.rankdata(-SCORES, axis=1)[:, 0]
    assert ranks_of(SCORES, compiled, **options).tolist() == due.tolist()


def test_ranks_equal_those_of_ogbs_evaluator(monkeypatch):
    monkeypatch.setitem(sys.modules, "outdated", None)  # It would go online.
    if importlib.util.find_spec("ogb") is None:
        pytest.skip("make test-pyg runs this")
    evaluator = importlib.import_module("ogb.linkproppred.evaluate").Evaluator("ogbl-citation2")
    scores = importlib.import_module("torch").tensor(SCORES)  # It fails on NumPy's arrays.
    theirs = evaluator.eval({"y_pred_pos": scores[:, 0], "y_pred_neg": scores[:, 1:]})["mrr_list"]
    assert (1 / ranks_of(SCORES)).tolist() == theirs.tolist()


@pytest.mark.parametrize("compiled", [False, True])
def test_a_nan_score_ranks_last(compiled):
    scores = np.float32([[np.nan, -np.inf, 0], [-np.inf, np.nan, 0], [np.nan] * 3])
    assert ranks_of(scores, compiled).tolist() == [3, 2, 3]


def test_ranks_with_differing_numbers_of_negatives_and_on_a_layer():
    def ranks(batch):
        return gp.link_ranks(gp.layers(batch, 1)[0], np.int32(~seeds_in(batch)["label"]))

    found = predicted(fixed(), ranks)
    assert found[found != 0].tolist() == [3, 1, 3, 4, 2]


def test_ranks_need_links_and_one_score_for_each():
    with pytest.raises(ValueError, match="needs a batch of a LinkSampler"):
        gp.link_ranks(batches_of(gp.NodeSampler(GRAPH, [0], [1], 1))[0], np.zeros(1))
    (batch,) = batches_of(gp.LinkSampler(GRAPH, [0], [1], 1))
    for shape, message in ((2, 1), "one score for each seed"), (3, "one value for each"):
        with pytest.raises(ValueError, match=message):
            gp.link_ranks(batch, np.zeros(shape))
