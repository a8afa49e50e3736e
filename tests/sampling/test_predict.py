"""`Loader.predict` gives each seed its whole sample, whatever the budget and the order."""

import zipfile

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same, mesh_of
from samples import cases, graph_of, seeds_in, tight_budget

# Node `i` of the first 40 receives an edge from each of `i` others, so large ones come together.
STAIRS = graph_of([(40 + other, node) for node in range(40) for other in range(node)])


def degrees(batch, at="node", name="edges"):
    counts = gp.aggregate(batch, name, np.ones(batch.sets[name].num_rows, np.int32))
    return gp.gather(batch, "seeds", counts, at=at)


@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("shards", [None, 3])
def test_no_seed_loses_neighbours_to_a_measured_budget(disjoint, shards):
    sampler = gp.NodeSampler(STAIRS, range(40), [-1], 6, disjoint=disjoint)
    loader = gp.Loader(sampler, sampler.budget(0.5), shards=shards)
    assert any(seeds_in(batch)["thinned"].any() for batch in loader)
    assert loader.predict(jax.vmap(degrees) if shards else degrees).tolist() == list(range(40))


def test_nor_on_a_mesh():
    sampler, mesh = gp.NodeSampler(STAIRS, range(40), [-1], 6), mesh_of("Explicit")
    loader = gp.Loader(
        sampler, sampler.budget(0.5), sharding=jax.NamedSharding(mesh, jax.P("data"))
    )
    fn = jax.shard_map(jax.vmap(degrees), mesh=mesh, out_specs=jax.P("data"))
    assert loader.predict(jax.jit(fn)).tolist() == list(range(40))


def test_nor_does_any_film_of_movielens(data_dir):
    with zipfile.ZipFile(data_dir / "tables/ml-latest-small.zip") as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("ratings.csv"))
        users, films = np.loadtxt(
            archive.open(name), int, delimiter=",", skiprows=1, usecols=(0, 1)
        ).T
    films = np.unique(films, return_inverse=True)[1]
    graph = gp.Graph.from_edges(9724 + users, films, 9724 + 611)
    sampler = gp.NodeSampler(graph, range(9724), [-1], 256)
    found = gp.Loader(sampler, sampler.budget(0.99)).predict(degrees)
    assert found.tolist() == np.bincount(films).tolist()


def test_a_seed_that_does_not_fit_alone_is_an_error():
    sampler = gp.NodeSampler(STAIRS, range(40), [-1], 6)
    loader = gp.Loader(sampler, gp.Budget(2, {"nodes": 99, "edges": 30, "seeds": 6}))
    message = (
        r'ids\[31\] does not fit.*alone:\n  "edges" has 31 real rows, and the budget holds 30\n'
    )
    with pytest.raises(gp.BudgetError, match=message) as error:
        loader.predict(degrees)
    assert error.value.needed == gp.Budget(2, {"nodes": 99, "edges": 39, "seeds": 6})


@settings(max_examples=40)
@given(cases(), st.sampled_from([0, 0.3, 0.6]))
def test_any_budget_gives_whole_samples_or_names_one_that_does(case, share):
    sampler = case.sampler()
    try:
        seeds = gp.Loader(sampler, tight_budget(sampler, share)).predict(outputs_of)
    except gp.BudgetError as error:
        seeds = gp.Loader(sampler, error.needed).predict(outputs_of)
    assert not seeds["thinned"].any()
    expected = case.ids if case.ids.ndim == 1 else np.arange(len(case.ids))
    assert seeds["id"][seeds["id"] >= 0].tolist() == expected.tolist()


def outputs_of(batch):
    return {key: seeds_in(batch)[key] for key in ("id", "thinned")}


@pytest.mark.parametrize("as_pairs", [False, True])
def test_the_order_of_a_graphs_own_links_makes_no_difference(as_pairs):
    pairs = np.int32([(user, 30 + item) for user in range(30) for item in range(10)])
    graph = gp.add_reverse_edges(graph_of(pairs))

    def neighbours(rows):
        sampler = gp.LinkSampler(graph, pairs[rows] if as_pairs else rows, [-1], 30, negatives=0)
        loader = gp.Loader(sampler, sampler.budget())
        return np.stack(loader.predict(lambda b: (degrees(b, "senders"), degrees(b, "receivers"))))

    in_order, rows = neighbours(np.arange(300)), np.random.default_rng(0).permutation(300)
    assert_same(neighbours(rows), in_order[:, rows])
    assert set(in_order[0].tolist()) == {9}  # A user lacks the link itself, and no other.
    assert in_order[1].min() >= 20
