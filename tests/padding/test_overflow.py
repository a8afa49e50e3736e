"""An overflow is NaN to whatever is computed from it, and host code says why it happened."""

import pickle

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from jax.experimental import checkify

import graphpad as gp

from atoms import compiled_radius, one_atom, system
from helpers import sized

LARGE, SMALL = gp.Budget(3, nodes=10, edges=8), gp.Budget(3, nodes=5, edges=8)
compiled_pad = jax.jit(gp.pad)
checked = jax.jit(checkify.checkify(gp.assert_fits))


def overflowed(graph):
    return compiled_pad(gp.pad(graph, LARGE), SMALL)


def test_too_many_edges_give_no_energy_force_or_loss():
    cube = np.argwhere(np.ones((2, 2, 2)))[:, None] + np.insert(1 - np.eye(3), 0, 0, axis=0) / 2
    copper = system(3.6 * cube.reshape(-1, 3), 7.2 * np.eye(3), dtype=np.float32)

    def energy(positions):
        atoms = copper.add_features("nodes", {"positions": positions})
        graph = gp.radius_graph(atoms, 4.0, gp.Budget(2, nodes=33, edges=500))
        lengths = jnp.linalg.norm(gp.edge_vectors(graph), axis=1)
        energies = gp.pool(graph, "edges", jnp.where(lengths < 4, 1 / lengths, 0))
        loss = jnp.where(gp.mask(graph), energies**2, 0).sum()
        return energies[0], (loss, gp.masked_mean(energies, gp.mask(graph)))

    results = jax.jit(jax.value_and_grad(energy, has_aux=True))(copper.nodes["positions"])
    assert all(np.isnan(result).all() for result in jax.tree.leaves(results))


OPERATIONS = {
    "pool": (5, lambda g, x: gp.pool(g, "nodes", x)),
    "max": (5, lambda g, x: gp.pool(g, "nodes", x, "max")),
    "std": (8, lambda g, x: gp.aggregate(g, "edges", x, "std")),
    "gather": (5, lambda g, x: gp.gather(g, "edges", x)),
    "broadcast": (3, lambda g, x: gp.broadcast(g, "edges", x)),
    "softmax": (8, lambda g, x: gp.softmax(g, "edges", x, at="receivers")),
    "to_dense": (5, lambda g, x: gp.to_dense(g, "nodes", x, 4).values),
    "to_dense_pairs": (8, lambda g, x: gp.to_dense_pairs(g, "edges", x, 4).values),
    "from_dense": (3, lambda g, x: gp.from_dense(g, "nodes", x)),
    "edge_vectors": (5, lambda g, x: gp.edge_vectors(g, x)),
    "replace": (5, lambda g, x: g.replace(nodes=x).nodes),
    "rebuilt": (3, lambda g, x: gp.Graph(g.sets, x).globals),
    "self-loops": (8, lambda g, x: gp.add_self_loops(g.replace(edges=x)).edges),
    "select": (5, lambda g, x: gp.select(g.replace(nodes=x), {}).nodes),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_finite_values_give_nan_on_a_graph_with_no_floats(name):
    (rows, operation), graph = OPERATIONS[name], overflowed(sized(6, 3).replace(nodes=None))
    values = np.ones((rows, 2), np.float32)

    @jax.jit
    def with_derivatives(graph, values):
        result, backward = jax.vjp(lambda x: operation(graph, x), values)
        tangent = jax.jvp(lambda x: operation(graph, x), (values,), (values,))[1]
        return result, tangent, *backward(jnp.ones_like(result))

    assert all(np.isnan(result).all() for result in with_derivatives(graph, values))
    if name in ("self-loops", "select"):
        with pytest.raises(gp.BudgetError, match="too many rows"):
            operation(jax.device_get(graph), values)
    else:
        assert np.isnan(operation(jax.device_get(graph), values)).all()


def test_a_mean_of_integers_is_nan_and_only_the_shard_that_overflowed_is():
    stacked = gp.stack([overflowed(sized(2, 3)), overflowed(sized(6, 3))])
    for graph in (stacked, jax.device_get(stacked)):
        means = gp.pool(graph, "edges", graph.edges, "mean")
        assert np.isnan(means).all(axis=1).tolist() == [False, True]
        assert gp.mask(graph, "nodes").sum(axis=1).tolist() == [2, 5]
        assert graph.num_real.tolist() == [1, 0]
        with pytest.raises(gp.BudgetError, match="shard 1 of this graph has overflowed"):
            gp.unpad(graph)


def test_too_few_slots_are_nan_there_and_back():
    graph = gp.Graph.from_edges([], [], [3, 9, 2, 9])

    def sums(values, graph):
        dense = gp.to_dense(graph, "nodes", values, 4)
        back = gp.from_dense(graph, "nodes", jnp.ones((4, 4)))
        return jnp.where(dense.mask, dense.values, 0).sum(), (dense.values.sum(axis=1), back)

    results = jax.jit(jax.value_and_grad(sums, has_aux=True))(jnp.ones(23), graph)
    assert all(np.isnan(result).all() for result in jax.tree.leaves(results))


def test_integers_in_too_few_slots_look_up_nan():
    @jax.jit
    def embedded(graph):
        views = (
            gp.to_dense(graph, "nodes", graph.nodes, 2),
            gp.to_dense_pairs(graph, "edges", [1], 2),
        )
        return [gp.masked_mean(jnp.take(jnp.arange(9.0), ids), mask) for ids, mask, _ in views]

    assert embedded(gp.Graph.from_edges([0], [1], 2, nodes=[4, 5])) == [4.5, 1]
    assert np.isnan(embedded(gp.Graph.from_edges([0], [1], 3, nodes=[4, 5, 6]))).all()


def traced_ends(senders, sizes=(3,)):
    edges = [len(senders), 0][: len(sizes)]
    return gp.Graph.from_edges(senders, [0] * len(senders), list(sizes), n_edge=edges)


def unrooted():
    rooted = gp.Graph.from_edges([], [], 2, globals=gp.Index([1], "nodes"))
    return jax.jit(gp.select)(rooted, {"nodes": np.array([True, False])}, SMALL)


def searched(graph, cutoff=1.1):
    return compiled_radius(graph, cutoff, gp.Budget(2, nodes=2, edges=5))


FAILURES = [
    ("too many rows", lambda: overflowed(sized(6))),
    ("too many rows", lambda: searched(one_atom())),
    ("position was NaN", lambda: searched(system([[np.nan, 0, 0]], np.eye(3), dtype=np.float32))),
    ("cell was flat", lambda: searched(one_atom(0.0))),
    ("cutoff was not a positive", lambda: searched(one_atom(), -1.0)),
    ("index pointed outside", lambda: compiled_pad(traced_ends([7, 0]), SMALL)),
    ("index pointed outside", lambda: compiled_pad(traced_ends([0, -1]), SMALL)),
    ("index pointed outside", lambda: compiled_pad(traced_ends([0, 3], (3, 1)), SMALL)),
    ("index pointed outside", lambda: jax.jit(gp.batch)([traced_ends([3])] * 2, LARGE)),
    ("index pointed outside", lambda: jax.jit(gp.select)(traced_ends([3]), {}, SMALL)),
    ("given to take", lambda: jax.jit(gp.take)(gp.Dataset(sized(1)), np.int32([4]), SMALL)),
    ("no reverse", lambda: jax.jit(gp.add_reverse_index)(traced_ends([1]))),
    ("globals point at", unrooted),
]


@pytest.mark.parametrize(("cause", "make"), FAILURES)
def test_the_host_and_checkify_give_the_cause(cause, make):
    graph = make()
    assert (bool(graph.overflow), int(graph.num_real)) == (True, 0)
    passed_on = gp.batch([pickle.loads(pickle.dumps(jax.device_get(graph)))] * 2)
    for function in (gp.unpad, gp.unbatch, gp.validate, gp.assert_fits, gp.Dataset):
        for given in (graph, passed_on):
            with pytest.raises(gp.BudgetError, match=cause):
                function(given)
    assert cause in checked(graph)[0].get()


def written(graph, path):
    with gp.io.StoreWriter(path) as writer:
        writer.append(graph)


@pytest.mark.parametrize(
    "use",
    [
        written,
        lambda g, _: list(gp.pack([g], LARGE)),
        lambda g, _: gp.Dataset.from_graphs([g]),
        lambda g, _: gp.Dataset(sized(1)).map(lambda _: g),
        lambda g, _: gp.Loader(gp.Dataset(sized(1)), SMALL).predict(lambda _: g),
        lambda g, _: gp.coalesce(g),
        lambda g, _: gp.split_edges(g, {"test": 0.5}),
        lambda g, _: gp.NodeSampler(g, None, [1], 1),
        lambda g, _: gp.interop.to_jraph(g),
        lambda g, _: gp.interop.to_networkx(g),
        lambda g, _: gp.interop.to_adjacency(g),
        lambda g, _: gp.interop.to_ase(g),
    ],
)
def test_nothing_on_the_host_takes_an_overflowed_graph_for_an_empty_one(use, tmp_path):
    with pytest.raises(gp.BudgetError, match="too many rows"):
        use(overflowed(sized(6)), tmp_path / "store")


def test_predict_gives_nan_for_the_batches_whose_search_overflowed():
    data = gp.Dataset.from_graphs([one_atom(5.0), one_atom(1.0), one_atom(5.0)])

    @jax.jit
    def energy(batch):
        found = gp.radius_graph(batch, 1.1, gp.Budget(2, nodes=2, edges=5))
        return gp.pool(found, "edges", jnp.ones(5))

    loader = gp.Loader(data, gp.Budget(2, nodes=2, max_graphs=1))
    np.testing.assert_equal(loader.predict(energy), [0, np.nan, 0])


def test_jraphs_masks_do_not_hide_an_overflow():
    @jax.jit
    def totals(graph):
        other = gp.interop.to_jraph(gp.pad(graph, SMALL))
        at_edges = other.nodes[other.senders, 0]
        of_nodes = jnp.where(jraph.get_node_padding_mask(other), other.nodes[:, 0], 0)
        of_edges = jnp.where(jraph.get_edge_padding_mask(other), at_edges, 0)
        return [of_nodes.sum(), of_edges.sum()], other.n_node.sum()

    for nodes in (2, 6):
        sums, rows = totals(gp.pad(sized(nodes, 3), LARGE))
        assert (np.isnan(sums).tolist(), rows) == ([nodes == 6] * 2, 6)


def test_checkify_passes_a_graph_that_fitted():
    assert checked(overflowed(sized(2)))[0].get() is None


def test_a_sparse_coordinate_outside_its_array_overflows():
    def padded(coordinates):
        words = gp.Coo(coordinates, np.float32([1]), [2, 4])
        graph = gp.Graph({"nodes": gp.NodeSet(2, words)})
        return gp.pad(graph, gp.Budget(2, {"nodes.values": 2}, nodes=3)).overflow

    found = jax.jit(jax.vmap(padded))(np.int32([[[1, 3]], [[1, 4]], [[2, 0]], [[0, -1]]]))
    assert found.tolist() == [False, True, True, True]


@pytest.mark.parametrize(
    "operation",
    [
        lambda g: gp.gather(g, "edges", np.ones(3, np.float32)),
        lambda g: gp.aggregate(g, "edges", np.ones(1, np.float32), at="senders"),
        lambda g: gp.softmax(g, "edges", np.ones(1, np.float32), at="senders"),
        lambda g: gp.to_dense_pairs(g, "edges", np.ones(1, np.float32), 3).values,
        lambda g: gp.edge_vectors(g, np.ones((3, 2), np.float32)),
    ],
)
def test_operations_never_clip_or_drop_a_bad_index(operation):
    compiled = jax.jit(operation)
    assert np.isfinite(compiled(traced_ends([2]))).all()
    for sender in (3, -1):
        assert np.isnan(compiled(traced_ends([sender]))).all()
        with pytest.raises(ValueError, match=f'"edges.senders" holds the index {sender}, but'):
            operation(traced_ends([sender]))


def test_a_bad_index_never_points_into_the_next_graph_of_an_unpadded_batch():
    @jax.jit
    def sent(first):
        return gp.gather(gp.batch([first, traced_ends([0])]), "edges", jnp.arange(6.0))

    assert sent(traced_ends([2])).tolist() == [2, 3]
    assert np.isnan(sent(traced_ends([3]))).all()


def test_traced_sizes_that_do_not_add_up_pool_to_nan():
    @jax.jit
    def sums(sizes):
        return gp.pool(gp.Graph({"n": gp.NodeSet(sizes, num_rows=3)}), "n", jnp.ones(3))

    assert sums(np.int32([1, 2])).tolist() == [1, 2]
    assert np.isnan(sums(np.int32([1, 3]))).all()


def test_a_step_that_may_overflow_can_be_exported():
    def total(graph):
        return gp.pool(graph := gp.pad(graph, SMALL), "nodes", graph.nodes).sum()

    fitting, too_large = (gp.pad(sized(nodes), LARGE) for nodes in (3, 6))
    call = jax.export.deserialize(jax.export.export(jax.jit(total))(fitting).serialize()).call
    assert call(fitting) == pytest.approx(sized(3).nodes.sum())
    assert np.isnan(call(too_large))
