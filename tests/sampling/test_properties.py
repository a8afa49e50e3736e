"""Samples of random graphs and schemas, against a plain check and against each other."""

import collections

import jax
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same, is_numpy
from samples import (
    assert_is_sample,
    cases,
    hidden_pairs,
    pairs_of,
    record,
    seeds_in,
    stacked,
    tight_budget,
)

SHARES = st.sampled_from([0, 0.1, 0.3, 0.6])


def checked_batches(case, sampler, budget):
    batches = list(gp.Loader(sampler, budget, seed=1).epoch(0))
    for batch in batches:
        gp.validate(batch)
        assert is_numpy(batch)
        assert gp.fits(batch, budget) is True
        graphs = gp.unbatch(batch)
        assert len(graphs) == (gp.mask(batch, "seeds").sum() if case.options["disjoint"] else 1)
        link = None
        for graph in graphs:
            if case.is_links and case.options["disjoint"] and seeds_in(graph)["label"][0]:
                (link,) = pairs_of(graph, "seeds")
            assert_is_sample(case, graph, link)
    return [gp.unpad(batch) for batch in batches]


@settings(max_examples=150)
@given(cases())
def test_the_worst_case_budget_holds_whole_samples_of_every_seed(case):
    sampler = case.sampler()
    batches = checked_batches(case, sampler, sampler.budget())
    assert not any(seeds_in(batch)["thinned"].any() for batch in batches)
    ids = np.concatenate([seeds_in(batch)["id"] for batch in batches])
    expected = case.ids if case.ids.ndim == 1 else np.arange(len(case.ids))
    assert sorted(ids[ids >= 0]) == sorted(expected)
    if not case.is_links:
        for batch in batches:
            own = batch.sets[case.options["name"]].features["id"]
            assert_same(gp.gather(batch, "seeds", own, at="node"), seeds_in(batch)["id"])


@settings(max_examples=150)
@given(cases(), SHARES)
def test_a_small_budget_loses_outer_edges_and_says_so(case, share):
    sampler = case.sampler()
    thin = checked_batches(case, sampler, tight_budget(sampler, share))
    whole = [gp.unpad(batch) for batch in gp.Loader(sampler, sampler.budget(), seed=1).epoch(0)]
    for batch, expected in zip(thin, whole, strict=True):
        assert_same(seeds_in(batch)["id"], seeds_in(expected)["id"])
        if not seeds_in(batch)["thinned"].any():
            assert_same(batch, expected)


@given(cases().filter(lambda case: case.is_links))
def test_each_link_is_followed_by_as_many_false_ones_as_there_are(case):
    sampler, edges = case.sampler(), case.graph.sets["e0"]
    given_links = [tuple(x) for x in case.ids] if case.ids.ndim == 2 else pairs_of(case.graph, "e0")
    true = pairs_of(case.graph, "e0") + given_links
    if case.options["reverse"]:
        true += [pair[::-1] for pair in pairs_of(case.graph, "e1")]
    true = hidden_pairs(case, true)["e0"]
    if edges.senders.into == edges.receivers.into:
        true |= {(node, node) for node in range(30)}
    nodes = range(case.graph.sets[edges.receivers.into].num_rows)

    for batch in map(gp.unpad, gp.Loader(sampler, sampler.budget(), seed=0)):
        ids = seeds_in(batch)["id"]
        assert_same(seeds_in(batch)["label"], ids >= 0)
        groups = collections.defaultdict(list)
        for group, pair in zip((ids >= 0).cumsum(), pairs_of(batch, "seeds"), strict=True):
            groups[group].append(pair)
        for number, (link, *negatives) in zip(ids[ids >= 0], groups.values(), strict=True):
            assert link == given_links[number]
            false = {(link[0], node) for node in nodes} - true
            assert set(negatives) <= false
            assert len(set(negatives)) == len(negatives)
            assert len(negatives) == min(len(false), case.options["negatives"])


@pytest.mark.slow
@settings(max_examples=10, phases=[Phase.generate])  # Shrinking would compile for minutes.
@given(cases(), SHARES)
def test_host_and_compiled_batches_are_equal(case, share):
    sampler = case.sampler()
    loader = gp.Loader(sampler, tight_budget(sampler, share), seed=2)
    for epoch in range(4):
        _, compiled = loader.scan(record, 0, epoch, resident=True)
        assert_same(jax.device_get(compiled), stacked(loader.epoch(epoch)))
