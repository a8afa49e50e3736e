"""Timed samples of random graphs and schemas, against a plain check and against each other."""

import collections

import jax
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same
from samples import batches_of, pairs_of, record, seeds_in, stacked, tight_budget
from timed import STEPS, assert_is_timed_sample, timed_cases

SHARES = st.sampled_from([0.05, 0.3, 1])


@settings(max_examples=200)
@given(timed_cases(), SHARES)
def test_a_sample_has_what_is_due_of_the_eligible_edges_and_no_other(case, share):
    sampler = case.sampler()
    budget = sampler.budget() if share == 1 else tight_budget(sampler, share)
    for batch in gp.Loader(sampler, budget, seed=1):
        gp.validate(batch)
        assert share < 1 or not seeds_in(batch)["thinned"].any()
        for graph in gp.unbatch(batch):
            assert_is_timed_sample(case, graph)


def with_another_future(case, now, rng):
    """Whatever is later than `now` is changed or removed, and more is added."""
    sizes, edges, steps, weights = map(dict, (case.sizes, case.edges, case.steps, case.weights))

    def later(count):
        return now + 1 + rng.integers(STEPS, size=count)

    for name in sizes.keys() & steps.keys():
        steps[name] = np.where(steps[name] > now, later(sizes[name]), steps[name])
        sizes[name], steps[name] = sizes[name] + 3, np.append(steps[name], later(3))
    for name in sorted(edges.keys() & steps.keys() - {"mirror"}):
        count = rng.choice([0, 5, 300])
        new = [rng.integers(sizes[own], size=count) for own in case.ends[name]]
        new = np.stack([*new, 1000 + np.arange(count)], axis=1), later(count)
        gone = edges[name][(steps[name] > now) & (rng.random(len(steps[name])) < 0.5), 2]
        for own in [name, "mirror"] if name == "e0" and "mirror" in edges else [name]:
            kept, turn = ~np.isin(edges[own][:, 2], gone), [0, 1, 2] if own == name else [1, 0, 2]
            edges[own] = np.vstack([edges[own][kept], new[0][:, turn]])
            steps[own] = np.append(steps[own][kept], new[1])
            if own in weights:
                weights[own] = np.append(weights[own][kept], np.full(count, 1e20, "f4"))
    return case._replace(sizes=sizes, edges=edges, steps=steps, weights=weights)


@settings(max_examples=150)
@given(timed_cases(), st.integers(0, 2**16))
def test_the_future_changes_no_sample(case, seed):
    """Each key gives the same sample, so their distribution is the same.

    Draws by weight go by where the edges lie. They take all here, and test_weight.py has the rest.
    """
    ids = case.edges["e0"][case.ids, :2] if case.is_links and case.ids.ndim == 1 else case.ids
    now = case.seed_steps[0]
    case = case._replace(ids=ids[[0, 0, 0]], seed_steps=np.full(3, now))
    case = case._replace(
        fanouts=case.fanouts | {x: [-1] * len(case.fanouts[x]) for x in case.weights}
    )
    changed = with_another_future(case, now, np.random.default_rng(seed))
    assert_same(batches_of(changed.sampler(), seed=seed), batches_of(case.sampler(), seed=seed))


def possible_negatives(case, place):
    (sender, *_), now, (sends, receives) = case.link(place), case.seed_steps[place], case.ends["e0"]
    is_timed = "e0" in case.steps
    true = [(*case.link(i)[:2], step) for i, step in enumerate(case.seed_steps)]
    steps = case.steps["e0"] if is_timed else np.zeros(len(case.edges["e0"]))
    true += [(*edge[:2], step) for edge, step in zip(case.edges["e0"], steps, strict=True)]
    if sends == receives:
        true += [(b, a, step) for a, b, step in true] + [(sender, sender, now)]

    events = [(receiver, step) for _, receiver, step in true[:-1] if is_timed]
    events += [true[-1][1:]] * (is_timed and sends != receives)
    for name, edges in case.edges.items():
        for row, edge in enumerate(edges):
            owners = [(name, row), *zip(case.ends[name], edge, strict=False)]
            if times := [case.steps[own][i] for own, i in owners if own in case.steps]:
                events += [(node, max(times)) for own, node in owners[1:] if own == receives]
    is_touched = any(
        receives in ends and case.steps.keys() & {name, *ends} for name, ends in case.ends.items()
    )
    if receives in case.steps:
        events = enumerate(case.steps[receives])
    elif not is_touched:
        events = [(node, 0) for node in range(case.sizes[receives])]
    linked = {b for a, b, step in true if a == sender and (step == now or not is_timed)}
    return {node for node, step in events if step <= now} - linked


@settings(max_examples=150)
@given(timed_cases().filter(lambda case: case.is_links), st.sampled_from([2, 30]))
def test_negatives_exist_by_then_and_are_not_linked_at_that_time(case, negatives):
    fanouts = dict.fromkeys(case.edges, ())
    sampler = case._replace(fanouts=fanouts, options=case.options | {"negatives": negatives})
    found = collections.defaultdict(list)
    for batch in batches_of(sampler.sampler(), seed=0):
        for place, pair in zip(seeds_in(batch)["place"], pairs_of(batch, "seeds"), strict=True):
            found[place].append(pair)
    assert len(found) == len(case.ids)
    for place, (link, *drawn) in found.items():
        possible = {(link[0], node) for node in possible_negatives(case, place)}
        assert link == case.link(place)[:2]
        assert set(drawn) <= possible
        assert len(set(drawn)) == len(drawn) == min(negatives, len(possible))


@pytest.mark.slow
@settings(max_examples=12, phases=[Phase.generate])  # Shrinking would compile for minutes.
@given(timed_cases(), SHARES)
def test_host_and_compiled_batches_are_equal(case, share):
    sampler = case.sampler()
    loader = gp.Loader(sampler, tight_budget(sampler, share), seed=2)
    for epoch in range(4):
        _, compiled = loader.scan(record, 0, epoch, resident=True)
        assert_same(jax.device_get(compiled), stacked(loader.epoch(epoch)))
