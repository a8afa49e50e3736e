"""Draws by weight, against their exact probabilities."""

import collections
import itertools
from fractions import Fraction

import numpy as np
import pytest
import scipy.stats

import graphpad as gp

from helpers import assert_same
from samples import batches_of, record, stacked

DRAWS = 20_000


def star(weights, **features):
    """Node 1 receives an edge from each of the nodes from 2 on. Node 0 shifts them in the index."""
    count = len(weights)
    edges = {"w": weights, "id": np.arange(count), **features}
    edges = {key: np.resize(x, count + 3) for key, x in edges.items()}
    senders, receivers = np.append(2 + np.arange(count), [2] * 3), [1] * count + [0] * 3
    return gp.Graph.from_edges(senders, receivers, count + 2, edges=edges)


def drawn_by(sampler):
    """The numbers of the edges of each seed, who all draw as many."""
    with np.errstate(all="raise"):
        loader = gp.Loader(sampler, sampler.budget(), seed=0, numpy_only=True)
        ids = [gp.unpad(batch).edges["id"] for batch in loader]
    return np.concatenate(ids).reshape(len(sampler), -1)


def drawn(graph, fanout, **options):
    seeds = np.ones(DRAWS, int)
    return drawn_by(
        gp.NodeSampler(graph, seeds, [fanout], 5000, disjoint=True, weight="w", **options)
    )


def exact_chances(weights, count):
    """Of each subset, by following every order in which its edges can be drawn."""
    weights, chances = [*map(Fraction, map(float, weights))], collections.Counter()
    for order in itertools.permutations(np.flatnonzero(weights).tolist(), count):
        chance, left = Fraction(1), sum(weights)
        for edge in order:
            chance, left = chance * weights[edge] / left, left - weights[edge]
        chances[tuple(sorted(order))] += chance
    return chances


def assert_follow(outcomes, chances):
    """Rare outcomes are counted together."""
    seen = collections.Counter(outcomes)
    assert seen.keys() <= chances.keys()
    due = np.array([float(chance) for chance in chances.values()]) * seen.total()
    counts = np.array([seen[key] for key in chances])
    is_rare = due < 5
    assert counts[is_rare].sum() <= scipy.stats.poisson.ppf(0.9999, due[is_rare].sum() + 1e-9)
    statistic = ((counts - due)[~is_rare] ** 2 / due[~is_rare]).sum()
    assert scipy.stats.chi2.sf(statistic, np.count_nonzero(~is_rare)) > 1e-4


def assert_subsets_follow(edges, weights):
    assert_follow(map(tuple, np.sort(edges).tolist()), exact_chances(weights, edges.shape[1]))


@pytest.mark.parametrize(
    ("weights", "fanout"),
    [
        ([1, 2, 3, 4], 1),
        ([1, 0, 2, 3, 0, 4, 10], 3),
        (np.arange(1, 30) ** 2, 2),
        (np.float32([1e30, 1e-20, 2e-20, 3e-20, 1e10, 4e-20, *[1e-20] * 9]), 3),
        (np.array([1, 2, 3, 4, 5, 6, 7]) * 1e-300, 2),
        ([True, False, True, True, True], 2),
    ],
)
def test_subsets_have_their_exact_probabilities(weights, fanout):
    assert_subsets_follow(drawn(star(np.asarray(weights)), fanout), weights)


def test_a_hubs_edges_are_drawn_in_proportion_beside_one_that_outweighs_them_all():
    weights = np.random.default_rng(0).pareto(1.5, 100_001)
    weights[77_777] = 1e15
    edges = drawn(star(weights), 2)
    assert (edges == 77_777).sum(axis=1).tolist() == [1] * DRAWS
    weights[77_777] = 0
    for groups in (np.arange(len(weights)) % 64, np.arange(len(weights)) // 999):
        chances = dict(enumerate(np.bincount(groups, weights) / weights.sum()))
        assert_follow(groups[edges[edges != 77_777]].tolist(), chances)


@pytest.mark.parametrize("future", [0, 1, 1e30])
@pytest.mark.parametrize("of_nodes", [False, True])
def test_with_times_only_the_eligible_weights_count(future, of_nodes):
    rng = np.random.default_rng(0)
    times, node_times = rng.permutation(60), rng.integers(15, 45, 62)
    weights = np.where((times >= 20) & (times < 40), rng.integers(1, 9, 60), future)
    graph, is_eligible = star(weights, t=times), (times >= 20) & (times < 40)
    if of_nodes:
        graph = graph.replace(nodes={"t": node_times})
        is_eligible &= (node_times[2:] >= 20) & (node_times[2:] < 40)
    assert_subsets_follow(
        drawn(graph, 2, time="t", seed_times=40, window=20), weights * is_eligible
    )


@pytest.mark.parametrize("options", [{"disjoint": True}, {"time": "t", "seed_times": 1}])
def test_a_hidden_link_takes_no_part(options):
    weights = np.arange(1.0, 21)
    weights[7] = 1e20
    graph = star(weights, t=np.zeros(20, int))
    links = np.full(DRAWS, 7)
    sampler = gp.LinkSampler(graph, links, [2], 5000, negatives=0, weight="w", **options)
    assert_subsets_follow(drawn_by(sampler), np.where(np.arange(20) == 7, 0, weights))


def test_all_links_of_a_batch_are_hidden():
    sampler = gp.LinkSampler(star(np.arange(1, 13)), [3, 4, 11, 4], [2], 4, negatives=0, weight="w")
    edges = [batches_of(sampler, seed=0, epoch=n)[0].edges["id"] for n in range(400)]
    assert_subsets_follow(np.array(edges), [1, 2, 3, 0, 0, 6, 7, 8, 9, 10, 11, 0])


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"time": "t"}])
def test_compiled_code_rounds_as_numpy_does_in_a_million_waits(options):
    rng = np.random.default_rng(0)
    ends = (2000 * rng.random((2, 200_000)) ** 3).astype(int)
    edges = {"w": np.float32(rng.lognormal(0, 5, 200_000)), "t": rng.normal(0, 1e3, 200_000)}
    edges["t"] = edges["t"] if options else np.float32(edges["t"])
    graph = gp.Graph.from_edges(*ends, 2000, edges=edges)
    sampler = gp.LinkSampler(graph, range(1024), [10, 5], 128, weight="w", **options)
    loader = gp.Loader(sampler, sampler.budget(), seed=0)
    assert_same(loader.scan(record, 0, 0, resident=True)[1], stacked(loader.epoch(0)))


@pytest.mark.parametrize("fanout", [-1, 3])
def test_an_edge_of_no_weight_is_never_drawn(fanout):
    for weights, expected in ([0, 1e-30, 0, 2], [1, 3]), ([0, 0], []):
        sampler = gp.NodeSampler(star(np.float32(weights)), [1], [fanout], 1, weight="w")
        assert batches_of(sampler)[0].edges["id"].tolist() == expected


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        ([1, -2, 3], {}, '"edges/w" has no usable weight in 2 of its 6 rows.* row 1, which is -2'),
        ([1, 2, np.nan], {}, "row 2, which is nan"),
        ([np.inf, 2, 3], {}, "row 0, which is inf"),
        ([1e-200, 1, 1], {}, "1e-200 in row 0 and 1.0 in row 1.*np.maximum"),
        ([1j, 1, 1], {}, "real numbers"),
        ([1, 2, 3], {"weight": "ww"}, r"weight='ww' names no feature.*'edges/id', 'edges/w'"),
        ([1, 2, 3], {"weight": {"nodes": "w"}}, "names no feature"),
        ([1, 2, 3], {"weight": np.ones(6)}, "name of a feature"),
        ([1, 2, 3], {"time": "id", "seed_times": 2, "latest": True}, "pass only one"),
    ],
)
def test_bad_weights_are_refused(weights, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gp.NodeSampler(star(np.array(weights)), [1], [1], 1, **{"weight": "w"} | options)
