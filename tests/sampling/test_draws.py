"""The draws are uniform, exact in both array libraries, and as cheap as the sample is small."""

import collections
import itertools
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import graphpad as gp
from graphpad._sampling import draws, lists
from graphpad._sampling.distinct import first_copies

from samples import batches_of, graph_of, seeds_in

KEY = np.uint32([1, 2])


def assert_uniform(outcomes, possible):
    counts = collections.Counter(outcomes)
    assert counts.keys() == set(possible)
    assert scipy.stats.chisquare(list(counts.values())).pvalue > 0.001


def star(leaves):
    return graph_of([(leaf, 0) for leaf in range(1, leaves + 1)])


def neighbours_by_step(loader, epochs):
    batches = (batch for epoch in range(epochs) for batch in loader.epoch(epoch))
    return [tuple(sorted(b.nodes[1 : b.n_node[0]].tolist())) for b in batches]


def test_each_pair_of_four_neighbours_is_equally_likely_in_any_step_and_epoch():
    sampler = gp.NodeSampler(star(4), [0] * 40, [2], 1)
    pairs = neighbours_by_step(gp.Loader(sampler, sampler.budget(), seed=0), 30)
    possible = list(itertools.combinations(range(1, 5), 2))
    assert_uniform(pairs, possible)
    assert_uniform(zip(pairs[::2], pairs[1::2], strict=True), itertools.product(possible, possible))


@pytest.mark.parametrize("tight", [{"edges": 2}, {"nodes": 4}])
@pytest.mark.parametrize("fanout", [3, -1])
def test_thinning_favours_no_edge(tight, fanout):
    sampler = gp.NodeSampler(star(5), [0] * 400, [fanout], 1)
    loader = gp.Loader(sampler, sampler.budget().replace(**tight), seed=0)
    assert_uniform(neighbours_by_step(loader, 1), itertools.combinations(range(1, 6), 2))


def test_thinning_favours_no_edge_set():
    ends = gp.Index([1, 2, 3], "nodes"), gp.Index([0] * 3, "nodes")
    later = gp.Index([4, 5, 6], "nodes"), ends[1]
    sets = {"a": gp.EdgeSet(3, *ends), "b": gp.EdgeSet(3, *later)}
    graph = gp.Graph(sets | {"nodes": gp.NodeSet(7, np.arange(7))})
    sampler = gp.NodeSampler(graph, [0] * 400, [-1], 1)
    loader = gp.Loader(sampler, sampler.budget().replace(nodes=4), seed=0)
    assert_uniform(neighbours_by_step(loader, 1), itertools.combinations(range(1, 7), 2))


def test_negatives_and_the_draws_beside_a_hidden_link_are_uniform():
    graph = graph_of([(leaf, 0) for leaf in (1, 2, 3, 3, 4, 5)] + [(3, 7)], nodes=9)
    sampler = gp.LinkSampler(graph, [2] * 3000, [2], 3000, negatives=2, disjoint=True)
    (batch,) = batches_of(sampler)
    receivers = batch.nodes[batch.sets["seeds"].receivers.values].reshape(-1, 3)
    false = itertools.combinations([1, 2, 4, 5, 6, 8], 2)
    assert_uniform(map(tuple, np.sort(receivers[:, 1:]).tolist()), false)
    drawn = batch.nodes[batch.senders[batch.nodes[batch.receivers] == 0]].reshape(-1, 2)
    assert_uniform(map(tuple, np.sort(drawn).tolist()), itertools.combinations([1, 2, 4, 5], 2))


@given(st.integers(1, 120), st.lists(st.sampled_from([0, 1, 5, 200, 2**30]), max_size=5))
def test_both_forms_of_floyds_algorithm_equal_a_plain_loop(count, extras):
    streams, totals = np.arange(len(extras), dtype=np.int32), count + np.int32(extras)
    chosen = draws.choose(KEY, streams, totals, count)
    for stream, total in enumerate(totals.tolist()):
        bits, expected = draws.random_bits(KEY, stream * count + np.arange(count)).tolist(), []
        for turn, largest in enumerate(range(total - count, total)):
            draw = bits[turn] % (largest + 1)
            expected.append(largest if draw in expected else draw)
        assert chosen[:, stream].tolist() == expected


def test_a_large_fanout_is_the_same_when_compiled():
    arguments = KEY, np.arange(4, dtype=np.int32), np.int32([100, 101, 150, 2**31 - 1])
    compiled = jax.jit(draws.choose, static_argnums=3)(*arguments, 100)
    np.testing.assert_array_equal(compiled, draws.choose(*arguments, 100))


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("step", [1, 1 << 16])
def test_repeats_are_found_however_the_values_collide(step, grouped):
    rng = np.random.default_rng(0)
    values, groups = step * rng.integers(3000, size=5000, dtype=np.int32), None
    if grouped:
        groups = rng.integers(3, size=5000, dtype=np.int32)
    seen = {}
    keys = zip(values.tolist(), groups.tolist() if grouped else [0] * 5000, strict=True)
    expected = [seen.setdefault(key, place) for place, key in enumerate(keys)]
    for find in (first_copies, jax.jit(first_copies, static_argnums=1)):
        assert find(values, 3000 * step, groups).tolist() == expected


@pytest.mark.parametrize("xp", [np, jnp])
def test_totals_stop_at_the_largest_int32(xp):
    most = 2**31 - 1
    counts = xp.asarray(np.int32([5, most - 6, 1, most, most, 9]))
    assert lists.running_total(counts).tolist() == [5, most - 1, most, most, most, most]
    assert [int(lists.total_of(counts[:n])) for n in (2, 4, 5, 6)] == [most - 1] + [most] * 3


@pytest.fixture(scope="module")
def hub():
    leaves = np.arange(1, 1_000_001, dtype=np.int32)
    nodes = np.arange(1_000_001, dtype=np.int32)
    return gp.Dataset(gp.Graph.from_edges(leaves, 0 * leaves, len(nodes), nodes=nodes))


@pytest.mark.parametrize("fanout", [10, -1])
@pytest.mark.parametrize("kind", [gp.NodeSampler, gp.LinkSampler])
def test_a_hub_costs_what_is_drawn_from_it(hub, kind, fanout):
    sampler = kind(hub, [0], [fanout, fanout], 1)
    loader = gp.Loader(sampler, gp.Budget(2, {"nodes": 99, "edges": 50, "seeds": 2}), seed=0)
    tracemalloc.start()
    batch = loader.example()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000
    assert batch.n_edge[0] == (10 if fanout > 0 else 50)
    assert seeds_in(batch)["thinned"][0] == (fanout < 0)


def test_a_large_fanout_costs_nothing_for_nodes_with_few_edges():
    sampler = gp.NodeSampler(star(3000), None, [2000], 3001)
    loader = gp.Loader(sampler, sampler.budget())
    tracemalloc.start()
    batch = loader.example()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert batch.n_edge[0] == 2000
    assert peak < 1_000_000


def test_any_edge_of_a_hub_can_be_drawn(hub):
    sampler = gp.NodeSampler(hub, [0] * 20, [500_000], 1)
    drawn = np.zeros(1_000_001, bool)
    for batch in gp.Loader(sampler, sampler.budget()):
        assert batch.n_node[0] == 500_001
        drawn[batch.nodes] = True
        if drawn[[1, -1]].all():
            break
    assert drawn[[1, -1]].all()
