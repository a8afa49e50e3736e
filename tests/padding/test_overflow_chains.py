"""Under jit, a chain of operations gives the host's loss and gradient, or NaN where that raises."""

import jax
import numpy as np
import pytest

import graphpad as gp

START = gp.Budget(5, nodes=24, edges=32)
GRAPHS_FOR_A_CHAIN = 25


def random_batch(rng):
    def graph():
        nodes = int(rng.integers(6))
        features = {"x": rng.normal(size=nodes), "positions": rng.integers(4, size=(nodes, 2)) / 1}
        ends = rng.integers(max(nodes, 1), size=(2, rng.integers(nodes + 1)))
        return gp.Graph.from_edges(*ends, nodes, nodes=features)

    return gp.batch([graph() for _ in range(rng.integers(1, 5))], START)


def random_budget(rng):
    return gp.Budget(rng.integers(4, 9), nodes=rng.integers(8, 22), edges=rng.integers(6, 30))


def without_features(graph):
    return graph.replace(edges=None)


def through_triplets(graph, budget):
    joined = gp.add_triplets(graph, budget.replace(sets={"triplets": budget["edges"] // 2}))
    return joined.replace(sets={name: joined.sets[name] for name in ("nodes", "edges")})


EDITS = [
    gp.pad,
    lambda g, budget: gp.batch([g, g], budget.with_headroom(0.5)),
    lambda g, budget: gp.select(g, {"nodes": g.nodes["positions"][:, 0] < 3}, budget),
    lambda g, budget: gp.pad(gp.add_reverse_edges(gp.add_self_loops(g)), budget.with_headroom(1)),
    lambda g, budget: without_features(gp.radius_graph(g, 2.1, budget)),
    through_triplets,
    lambda g, budget: gp.cond(g.n_node[0] > 2, lambda g: g, gp.add_self_loops, g, budget=budget),
    lambda g, budget: gp.pad(gp.add_virtual_node(g), budget),
]


def through_slots(graph, values):
    dense = gp.to_dense(graph, "nodes", values, 4)
    return gp.from_dense(graph, "nodes", dense.values + dense.values.sum(axis=1, keepdims=True))


LAYERS = [
    lambda g, x: x,
    lambda g, x: x + gp.aggregate(g, "edges", gp.gather(g, "edges", x), "mean"),
    lambda g, x: x - gp.broadcast(g, "nodes", gp.pool(g, "nodes", x)),
    through_slots,
]


def random_loss(seed):
    """A loss that is quadratic in its weight, so that a central difference is its derivative."""
    rng = np.random.default_rng(seed)
    edits = [(EDITS[i % len(EDITS)], random_budget(rng)) for i in (seed, *rng.integers(99, size=2))]

    def loss(weight, graph):
        graph = graph.add_features("nodes", {"x": weight * graph.nodes["x"]})
        for edit, budget in edits[: 1 + seed % 3]:
            graph = edit(graph, budget)
        values = LAYERS[seed // 2 % len(LAYERS)](graph, graph.nodes["x"])
        return gp.masked_mean((values - 1) ** 2, gp.mask(graph, "nodes"))

    return loss


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 32), marks=pytest.mark.slow)])
def test_a_loss_and_its_gradient_equal_the_hosts_or_are_nan(seeds):
    fitted = []
    for seed in seeds:
        loss, rng = random_loss(seed), np.random.default_rng(seed)
        compiled = jax.jit(jax.value_and_grad(loss))
        for _ in range(GRAPHS_FOR_A_CHAIN):
            batch = random_batch(rng)
            try:
                expected = loss(2.0, batch), (loss(3.0, batch) - loss(1.0, batch)) / 2
            except gp.BudgetError:
                expected = np.nan, np.nan
            found = compiled(2.0, batch)
            np.testing.assert_allclose(found, expected, 1e-4, 1e-5, err_msg=f"chain {seed}")
            fitted.append(np.isfinite(expected[0]))
    assert 0.2 < np.mean(fitted) < 0.8
