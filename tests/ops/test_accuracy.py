"""Long sums are as close as a dense sum, and the host's sums of integers are exact."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import graphpad as gp

from helpers import assert_same, mesh_of

TENTH = np.float32(0.1)


def stars(rows):
    """Two hubs whose edges take turns, in one graph, and then a small graph and padding."""
    hubs = gp.Graph.from_edges(np.arange(rows) % 2, np.arange(rows) % 2, 3)
    small = gp.Graph.from_edges([0, 0], [1, 1], 2)
    return gp.batch([hubs, small], gp.Budget(3, nodes=8, edges=rows + 300))


@pytest.mark.parametrize("rows", [3800, 32_000, 1_000_000])
def test_long_sums_are_close_forward_and_backward(rows):
    graph, tenths = stars(rows), np.full(rows + 300, TENTH)
    for_graphs = np.array([rows, 2, 0]) * float(TENTH)
    at_receivers = np.array([rows / 2, rows / 2, 0, 0, 2, 0, 0, 0]) * float(TENTH)

    def forward(graph, values):
        means = gp.pool(graph, "edges", values, "mean")
        return gp.pool(graph, "edges", values), gp.aggregate(graph, "edges", values), means

    def backward(graph, values):
        def copies(for_graphs, for_nodes):
            received = gp.gather(graph, "edges", for_nodes, at="receivers")
            return gp.broadcast(graph, "edges", for_graphs) + received

        return jax.vjp(copies, jnp.ones(3), jnp.ones(8))[1](values)

    for run in (forward, jax.jit(forward), jax.jit(backward)):
        expected = for_graphs, at_receivers, [TENTH, TENTH, 0]
        for found, right in zip(run(graph, tenths), expected, strict=False):
            assert found.dtype == np.float32
            np.testing.assert_allclose(found, right, rtol=1e-6)


def test_a_small_batch_is_pooled_in_pieces_and_aggregated_within_the_stated_bound():
    graph, tenths = stars(3700), np.full(4000, TENTH)
    pooled, received = jax.jit(lambda g, x: (gp.pool(g, "edges", x), gp.aggregate(g, "edges", x)))(
        graph, tenths
    )
    np.testing.assert_allclose(pooled[0], 3700 * float(TENTH), rtol=1e-6)
    np.testing.assert_allclose(received[:2], 1850 * float(TENTH), rtol=5e-5)


def test_the_gradients_of_a_cell_and_of_a_hubs_position_are_close():
    rows = 200_000
    shift = {"shift": np.ones((rows, 2), np.int32)}
    graph = gp.Graph.from_edges([0] * rows, [1] * rows, 2, edges=shift)

    def total(positions, cell, graph):
        return (TENTH * gp.edge_vectors(graph, positions, cell)).sum()

    found = jax.jit(jax.grad(total, (0, 1)))(jnp.ones((2, 2)), jnp.ones((1, 2, 2)), graph)
    np.testing.assert_allclose(np.abs([found[0], found[1][0]]), rows * float(TENTH), rtol=1e-6)


def skewed(seed):
    rng = np.random.default_rng(seed)
    ends = (20 * rng.random((2, 5000)) ** (1 + seed % 2 * 4)).astype(int)[:, : 4900 >> 2 - seed % 3]
    return gp.pad(gp.Graph.from_edges(*ends, 20), gp.Budget(2, nodes=22, edges=5000))


def energy(values, graph):
    return (gp.aggregate(graph, "edges", gp.gather(graph, "edges", values) ** 2) ** 2).sum()


def plain_energy(values, graph):
    sent = jnp.where(gp.mask(graph, "edges")[:, None], values[graph.senders], 0)
    return (jax.ops.segment_sum(sent**2, graph.receivers, 22) ** 2).sum()


def derivatives(function, values, graph):
    slope = jax.grad(function)
    second = jax.grad(lambda x: (slope(x, graph) ** 2).sum())(values)
    return jax.jvp(lambda x: function(x, graph), (values,), (values,)), slope(values, graph), second


def test_derivatives_with_and_without_hubs_equal_those_of_plain_sums():
    values = np.random.default_rng(0).random((22, 3), np.float32)
    compiled = jax.jit(derivatives, static_argnums=0)
    for graph in map(skewed, range(4)):
        found, expected = (compiled(f, values, graph) for f in (energy, plain_energy))
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4), found, expected)


def test_devices_and_lanes_with_and_without_hubs_share_values():
    values, graphs = np.ones((22, 3), np.float32), [skewed(seed % 3 * 3) for seed in range(8)]

    @jax.jit
    @jax.grad
    @jax.shard_map(mesh=mesh_of("Auto"), in_specs=(P(), P("data")), out_specs=P())
    def slope(values, batch):
        def both(graph):
            return energy(values, graph) + gp.edge_vectors(graph, values).sum()

        return jax.lax.psum(jax.vmap(both)(batch).sum(), "data")

    alone = jax.jit(jax.grad(plain_energy))
    expected = sum(alone(values, graph) for graph in graphs)
    for graph in map(gp.unpad, graphs):
        degrees = [np.bincount(ends, minlength=22) for ends in (graph.receivers, graph.senders)]
        expected += np.float32(degrees[0] - degrees[1])[:, None]
    np.testing.assert_allclose(slope(values, gp.stack(graphs)), expected, rtol=1e-5)


def pooled(values, reduce="sum"):
    return gp.pool(gp.Graph.from_edges([], [], len(values)), "nodes", values, reduce)


def test_the_hosts_sums_and_means_of_integers_are_exact():
    assert_same(pooled(np.int32([2**30] * 3)), np.int64([3 * 2**30]))
    assert_same(pooled(np.uint32([2**31] * 2)), np.uint64([2**32]))
    assert_same(pooled(np.int32([2**30, 1])), np.int32([2**30 + 1]))
    assert_same(pooled(np.int64([2**62, -(2**62), 2**62 + 1])), np.int64([2**62 + 1]))
    with pytest.raises(ValueError, match="add up to 13835058055282163712, which would wrap"):
        pooled(np.int64([2**62] * 3))
    for dtype in (np.int32, np.int64):
        times = np.array([1700000001, 1700000003], dtype)
        assert_same(pooled(times, "mean"), np.float64([1700000002]))
        assert gp.masked_mean(times, np.ones(2, bool)) == 1700000002
        assert pooled(times, "std") == jax.jit(lambda x: pooled(x, "std"))(times) == 1
    assert pooled(np.int8([-128, 127]), "std") == 127.5
