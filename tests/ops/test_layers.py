"""A model gives its seeds the same outputs and gradients on `layers` as on the whole sample."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same, is_numpy, mesh_of
from messages import assert_close, by_aggregate
from samples import cases, random_graph, seeds_in, tight_budget


def kinds_of_sets(batch):
    edge_sets = [
        n for n, rows in batch.sets.items() if isinstance(rows, gp.EdgeSet) and n != "seeds"
    ]
    return [name for name in batch.sets if name not in (*edge_sets, "seeds")], edge_sets


def seeds_outputs(scale, batch, count, is_trimmed):
    """A model of any schema, with attention, a maximum, and a state for each edge."""
    xp, (node_sets, edge_sets) = (
        (np if is_numpy((batch, np.asarray(scale) if type(scale) is float else scale)) else jnp),
        kinds_of_sets(batch),
    )
    propagate = gp.propagate if is_trimmed else by_aggregate
    h = {name: xp.cos(batch.sets[name].features["id"].astype("f4") * scale) for name in node_sets}
    states = {n: gp.gather(batch, n, h[batch.sets[n].senders.into]) for n in edge_sets}
    layer = batch
    for layer in gp.layers(batch, count) if is_trimmed else [batch] * count:
        own = {name: gp.trim(layer, name, h[name]) for name in node_sets}
        new = dict(own)
        for name in edge_sets:
            sent, into = h[layer.sets[name].senders.into], layer.sets[name].receivers.into
            ends = gp.gather(layer, name, sent) - gp.gather(layer, name, own[into], at="receivers")
            states[name] = gp.trim(layer, name, states[name]) / 2 + ends
            shares = gp.softmax(layer, name, states[name], at="receivers")
            new[into] = new[into] + propagate(layer, name, sent, weights=shares)
            new[into] = new[into] - propagate(layer, name, sent * scale, "max")
        h = {name: xp.sin(x) for name, x in new.items()}
    seeds = batch.sets["seeds"]
    ends = (
        {"senders": seeds.senders, "receivers": seeds.receivers}
        if isinstance(seeds, gp.EdgeSet)
        else {"node": seeds.features["node"]}
    )
    return xp.stack([gp.gather(layer, "seeds", h[end.into], at=at) for at, end in ends.items()])


def budget_of(sampler, kind):
    if kind == "tight":
        return tight_budget(sampler, 0.3)
    return sampler.budget() if kind == "worst" else sampler.budget(0.2, trials=2)


BUDGETS = st.sampled_from(["worst", "measured", "tight"])


@given(cases(), BUDGETS, st.integers(0, 4), st.sampled_from([None, 3]))
def test_the_seeds_get_the_same_outputs_on_the_host(case, kind, count, shards):
    sampler = case.sampler()
    batch = list(gp.Loader(sampler, budget_of(sampler, kind), seed=0, shards=shards))[-1]
    found, expected = (seeds_outputs(0.7, batch, count, trimmed) for trimmed in (True, False))
    assert is_numpy(found)
    assert_close(found, expected, 1e-4)


def rows_of(features, keep):
    """The kept rows of each feature, as lists."""

    def lists(leaf):
        if isinstance(leaf, gp.Coo):
            leaf = leaf.to_dense()[0]
        rows = leaf.to_list() if isinstance(leaf, gp.Ragged) else leaf.tolist()
        return repr([row for row, is_kept in zip(rows, keep, strict=True) if is_kept])

    return {key: lists(leaf) for key, leaf in (features or {}).items()}


@given(cases(), BUDGETS)
def test_a_layer_has_exactly_the_rows_that_reach_a_seed(case, kind):
    sampler = case.sampler()
    batch = gp.Loader(sampler, budget_of(sampler, kind), seed=0).example()
    (node_sets, edge_sets), seeds = kinds_of_sets(batch), batch.sets["seeds"]
    near = {name: np.zeros(batch.sets[name].num_rows, bool) for name in node_sets}
    for end in (seeds.senders, seeds.receivers) if case.is_links else [seeds.features["node"]]:
        near[end.into][end.values[gp.mask(batch, "seeds")]] = True
    for layer in reversed(gp.layers(batch, max(map(len, case.fanouts.values())))):
        written = {name: keep.copy() for name, keep in near.items()}
        for name, keep in written.items():
            own = gp.trim(layer, name, layer.sets[name].features["id"])
            assert_same(own[gp.mask(layer, name)], batch.sets[name].features["id"][keep])
            ones = np.ones(len(own), np.int32)
            assert_same(gp.pool(layer, name, ones), gp.pool(batch, name, np.int32(keep)))
        for name in edge_sets:
            edges = batch.sets[name]
            keep = written[edges.receivers.into][edges.receivers.values] & gp.mask(batch, name)
            found = rows_of(layer.sets[name].features, gp.mask(layer, name))
            assert found == rows_of(edges.features, keep)
            near[edges.senders.into][edges.senders.values[keep]] = True


def test_a_hub_of_a_layer_is_added_up_closely():
    star = gp.Graph.from_edges(np.arange(300_000) % 5 + 2, np.arange(300_000) % 2, 7)
    sampler = gp.NodeSampler(star, [0, 1], [-1], 2)
    batch = gp.Loader(sampler, sampler.budget()).example()
    tenths = jnp.full(batch.sets["nodes"].num_rows, 0.1)
    found = jax.jit(lambda b: gp.propagate(gp.layers(b, 1)[0], "edges", tenths))(batch)
    np.testing.assert_allclose(found, np.array([150_000, 150_000, 0]) * float(tenths[0]), 3e-6)


def test_the_layers_of_separate_samples_are_the_same_when_compiled():
    sampler = gp.NodeSampler(network(), None, [3, 2], 4, disjoint=True)
    batch = gp.Loader(sampler, sampler.budget()).example()
    assert_same(jax.jit(gp.layers, static_argnums=1)(batch, 2), gp.layers(batch, 2))


def loss_of(count, is_trimmed):
    return lambda scale, batch: (seeds_outputs(scale, batch, count, is_trimmed) ** 2).sum()


@pytest.mark.slow
@settings(max_examples=4)
@given(cases(), BUDGETS)
def test_any_sample_gets_the_same_gradient(case, kind):
    sampler = case.sampler()
    batch = gp.Loader(sampler, budget_of(sampler, kind), seed=0).example()
    steps = [jax.jit(jax.value_and_grad(loss_of(2, trimmed))) for trimmed in (True, False)]
    assert_close(*(step(0.7, batch) for step in steps), 1e-3)


def network(nodes=300, edges=2000):
    return random_graph(nodes, edges).replace(
        nodes={"id": np.arange(nodes, dtype=np.int32)}, edges=None
    )


@pytest.mark.slow
@pytest.mark.parametrize("disjoint", [False, True])
def test_a_compiled_scan_on_a_mesh_gets_the_same_gradients(small_blocks, disjoint):
    sampler = gp.LinkSampler(network(), np.arange(30), [3, 2], 4, disjoint=disjoint)
    sharding = jax.NamedSharding(mesh_of("Auto"), jax.P("data"))
    loader = gp.Loader(sampler, sampler.budget(0.3, trials=2), seed=0, sharding=sharding)

    def step(scale, batch):
        return scale, jax.value_and_grad(loss_of(2, True))(scale, batch)

    whole = jax.jit(jax.value_and_grad(loss_of(2, False)))
    expected = np.array([whole(0.7, batch) for batch in loader.epoch(0)]).T
    assert_close(np.array(loader.scan(step, jnp.float32(0.7), 0, resident=True)[1]), expected, 1e-3)


@pytest.fixture
def batch():
    sampler = gp.NodeSampler(network(), None, [3, 2], 4)
    return gp.Loader(sampler, sampler.budget()).example()


def rows_by_layer(batch, count=2):
    return [(len(gp.mask(x, "nodes")), len(gp.mask(x, "edges"))) for x in gp.layers(batch, count)]


def test_layers_shrink_to_the_budgets_hops_and_a_row_of_padding(batch):
    assert rows_by_layer(batch, 3) == [(41, 36), (17, 36), (5, 13)]
    assert rows_by_layer(batch, 1) == [(5, 13)]
    assert gp.layers(batch, 3)[0] is batch
    whole = network()
    assert all(layer is whole for layer in gp.layers(whole, 2))
    assert_same(gp.trim(whole, "nodes", whole.nodes), whole.nodes)


KEEPING = {
    "features": lambda b: b.add_features("edges", {"w": np.ones(36)}).replace(globals=np.ones(2)),
    "select": lambda b: gp.select(b, {"edges": np.arange(36) % 3 > 0, "nodes": np.arange(41) != 5}),
    "pickle": lambda b: pickle.loads(pickle.dumps(b)),
    "stack": lambda b: gp.unstack(gp.stack([b, b]))[1],
    "export": lambda b: jax.export.deserialize(
        jax.export.export(jax.jit(lambda x: x))(b).serialize()
    ).call(b),
}
DROPPING = {
    "loops": gp.add_self_loops,
    "reverses": gp.add_reverse_edges,
    "turned round": lambda b: b.replace(senders=b.receivers, receivers=b.senders),
    "other seeds": lambda b: b.add_features("seeds", {"node": gp.Index([30, 9, 20, 1], "nodes")}),
    "two at once": lambda b: gp.batch([b, b]),
    "stacked with an edit": lambda b: gp.unstack(gp.stack([b, DROPPING["turned round"](b)]))[1],
}


@pytest.mark.parametrize("edit", KEEPING | DROPPING)
def test_an_edit_keeps_the_hops_only_if_they_still_hold(batch, edit):
    edited = jax.device_get((KEEPING | DROPPING)[edit](batch))
    assert (rows_by_layer(edited) == rows_by_layer(batch)) == (edit in KEEPING)
    assert_close(*(seeds_outputs(0.7, edited, 2, trimmed) for trimmed in (True, False)))


def test_ends_that_were_changed_as_a_pytree_raise_or_give_nan(batch):
    spoilt = jax.tree.map(lambda x: x[::-1] if x is batch.receivers else x, batch)
    with pytest.raises(ValueError, match="no longer in the order of their hops"):
        gp.layers(spoilt, 2)
    assert np.isnan(jax.jit(loss_of(2, True))(0.7, spoilt))


def test_values_for_the_wrong_rows_get_the_remedy(batch):
    (first, second), h = gp.layers(batch, 2), np.ones(41)
    with pytest.raises(
        ValueError, match=r'17 rows of "nodes" that this layer reads.*float64\[41\]'
    ):
        gp.propagate(second, "edges", h)
    with pytest.raises(ValueError, match=r"17 rows .*gp.trim cuts values"):
        gp.gather(first, "edges", h, at="receivers")
    with pytest.raises(AttributeError, match='at="receivers"'):
        _ = first.receivers
    with pytest.raises(TypeError, match="select needs a Graph, got Layer; call it on the batch"):
        gp.select(first, {})
    with pytest.raises(TypeError, match="a layer cannot be changed"):
        first.replace(nodes=h)
    assert repr(first).startswith("Layer(Graph(")


def test_a_layer_is_a_pytree_and_lowers_for_accelerators(batch):
    stored = pickle.dumps(gp.layers(batch, 2)[0])
    assert b"graphpad._" not in stored
    first = pickle.loads(stored)
    degrees = jax.jit(lambda layer: gp.aggregate(layer, "edges", jnp.ones(36), at="senders"))(first)
    assert_same(degrees, gp.aggregate(batch, "edges", np.ones(36, np.float32), at="senders"))
    exported = jax.export.export(jax.jit(jax.grad(loss_of(2, True))), platforms=["cuda", "tpu"])
    assert exported(0.7, batch).platforms == ("cuda", "tpu")


def test_a_function_that_was_exported_without_hops_takes_a_batch_with_them(batch):
    plain = gp.pad(batch, gp.Budget(2, {"nodes": 41, "edges": 36, "seeds": 4}))
    stored = jax.export.export(jax.jit(loss_of(2, False)))(0.7, plain).serialize()
    assert b'"hops"' not in stored
    assert_close(
        jax.export.deserialize(stored).call(0.7, batch), loss_of(2, False)(jnp.float32(0.7), batch)
    )


def test_samplers_with_one_budget_give_batches_of_one_structure():
    train, test = (
        gp.NodeSampler(network(), None, [3, 2], 8),
        gp.NodeSampler(network(), [3], [1, 4, 2], 8),
    )
    budget = train.budget(0.9) | test.budget()
    batches = [gp.Loader(sampler, budget).example() for sampler in (train, test)]
    batches.append(gp.abstract_batch(gp.spec(batches[0]), budget))
    assert len(set(map(jax.tree.structure, batches))) == 1
    by_hand, few = gp.Budget(2, budget.sets), gp.NodeSampler(network(), [3], [3, 2], 8)
    assert len({jax.tree.structure(gp.Loader(s, by_hand).example()) for s in (train, few)}) == 1


def test_a_budget_carries_its_hops():
    budget = gp.Budget(
        2, {"nodes": 90, "edges": 80, "seeds": 4}, hops={"nodes": [4, 20], "edges": [0, 16]}
    )
    assert gp.Budget.from_json(budget.to_json()) == budget == pickle.loads(pickle.dumps(budget))
    assert budget.with_headroom(0.5).hops == {"edges": (0, 24), "nodes": (6, 30)}
    assert (budget | budget.replace(hops={"nodes": [9], "edges": [0]})).hops["nodes"] == (9,)
    assert budget.replace(graphs=3).hops == budget.hops
    assert budget.replace(nodes=99).hops == (budget | budget.replace(hops=None)).hops == {}
    for hops in ({"nodes": [4, 3]}, {"nodes": [4], "edges": [0, 9]}, {"seeds": [4]}):
        with pytest.raises(ValueError, match="hops"):
            budget.replace(hops=hops)
    with pytest.raises(ValueError, match=r"hops for exactly the sets \['edges', 'nodes'\]"):
        gp.Loader(gp.NodeSampler(network(), None, [3, 2], 4), budget.replace(hops={"nodes": [4]}))


def test_a_hop_that_is_too_small_is_thinned_and_the_next_still_draws():
    sampler = gp.NodeSampler(network(), np.arange(16), [3, 2], 8)
    budget = sampler.budget().replace(hops={"nodes": [8, 20], "edges": [0, 24]})
    loader = gp.Loader(sampler, budget)
    for batch in loader:
        first, last = gp.layers(batch, 2)
        assert seeds_in(batch)["thinned"].all()
        assert gp.mask(first, "nodes").sum() == 20
        assert gp.mask(first, "edges").sum() > gp.mask(last, "edges").sum() + 12
    assert_same(loader.scan(lambda _, b: (0, b), 0, 0, resident=True)[1], gp.stack(loader))
    assert not loader.predict(lambda batch: seeds_in(batch)["thinned"]).any()


def test_measured_hops_thin_hardly_any_further_sample():
    sampler = gp.NodeSampler(random_graph(3000, 12_000), None, [5, 5, 5], 10)
    budget = sampler.budget(0.99)
    assert budget.hops["nodes"][2] < 0.8 * sampler.budget().hops["nodes"][2]
    loaders = [gp.Loader(sampler, own, seed=1) for own in (budget, budget.replace(hops=None))]
    with_hops, without = (sum(seeds_in(b)["thinned"][0] for b in loader) for loader in loaders)
    assert without <= with_hops <= without + 2
    assert loaders[0].position() == loaders[1].position()
