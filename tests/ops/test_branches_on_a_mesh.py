"""A branch that is not taken leaves no NaN behind, however the devices and lanes choose."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import graphpad as gp

from helpers import mesh_of, sized

BUDGET = gp.Budget(2, nodes=16, edges=8)
SMALL = BUDGET.replace(nodes=4)
GRAPHS = [sized(nodes, 2) for nodes in (2, 3, 12, 1, 9, 14, 2, 2)]


def squares(weight, graph):
    return gp.pool(graph, "nodes", (weight * graph.nodes) ** 2).sum()


def in_bucket(weight, graph):
    return gp.run_in_bucket(lambda g: squares(weight, g), graph, BUDGET.ladder(3))


def by_cond(weight, graph):
    def if_small(weight, graph):
        return squares(weight, gp.pad(graph, SMALL))

    return gp.cond(gp.fits(graph, SMALL), if_small, squares, weight, graph)


def by_switch(weight, graph):
    branches = [lambda g: squares(weight, gp.pad(g, SMALL)), lambda g: squares(weight, g)]
    return gp.switch(graph.n_node[0] // 4, branches, graph)


def over_lanes(function):
    return lambda weight, batch: jax.vmap(lambda graph: function(weight, graph))(batch).sum()


def over_devices(function):
    def total(weight, batch):
        return jax.lax.psum(function(weight, batch), "data")

    return jax.shard_map(total, mesh=mesh_of("Auto"), in_specs=(P(), P("data")), out_specs=P())


WAYS = {
    "vmap": over_lanes,
    "shard_map": lambda f: over_devices(lambda w, batch: sum(f(w, g) for g in gp.unstack(batch))),
    "both": lambda f: over_devices(over_lanes(jax.jit(f))),
}


@pytest.mark.parametrize(
    ("function", "way"),
    [(function, way) for function in (by_cond, by_switch) for way in WAYS]
    + [pytest.param(in_bucket, way, marks=pytest.mark.slow) for way in ("vmap", "shard_map")]
    + [(in_bucket, "both")],
)
def test_values_and_gradients_are_those_of_the_branches_taken(function, way):
    batch = gp.stack([gp.pad(graph, BUDGET) for graph in GRAPHS])

    def total(weight, nodes):
        return WAYS[way](function)(weight, batch.replace(nodes=nodes))

    value, slopes = jax.jit(jax.value_and_grad(total, (0, 1)))(jnp.float32(3), batch.nodes)
    expected = (batch.nodes**2).sum()
    np.testing.assert_allclose([value, slopes[0]], [9 * expected, 6 * expected], rtol=1e-5)
    np.testing.assert_allclose(slopes[1], 18 * batch.nodes, rtol=1e-5)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_branch_may_return_a_constant_graph(is_shared):
    @jax.jit
    @jax.shard_map(mesh=mesh_of("Auto"), in_specs=(P(), P("data")), out_specs=P("data"))
    def choose(shared, batch):
        (graph,) = gp.unstack(batch)
        is_large = shared if is_shared else graph.n_node[0] > 4
        return gp.cond(is_large, lambda: sized(5, 1), lambda: graph, budget=BUDGET).n_node[:1]

    batch = gp.stack([gp.pad(graph, BUDGET) for graph in GRAPHS[:4]])
    assert choose(True, batch).tolist() == ([5, 5, 5, 5] if is_shared else [2, 3, 5, 1])
