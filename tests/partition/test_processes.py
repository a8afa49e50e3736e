import numpy as np
import pytest

from helpers import run_on_hosts

SCRIPT = """
import jax.numpy as jnp
import parted

graph, matrix = parted.crystal(0), parted.floats(np.random.default_rng(0), 3, 3)

def step(matrix, graph):
    def energy(positions, matrix):
        lengths = jnp.linalg.norm(gp.edge_vectors(graph, positions), axis=1)
        h = gp.propagate(graph, "edges", graph.nodes["x"] @ matrix, weights=lengths)
        shares = gp.softmax(graph, "edges", lengths, at="senders")
        return gp.pool(graph, "nodes", jnp.sin(h)).sum() + gp.pool(graph, "edges", shares**2).sum()

    return jax.grad(energy, (0, 1))(graph.nodes["positions"], matrix)

mesh, parts = parted.mesh_of(4), gp.partition(graph, 4)
parts = jax.device_put(parts, jax.NamedSharding(mesh, jax.P("parts")))
slopes, by_matrix = jax.jit(parted.mapped("shard_map", step, 4))(matrix, parts)
found = gp.unpartition(parts, "nodes", slopes), gp.unpartition(parts, "globals", by_matrix[:, None])
print("RESULT", json.dumps({
    "is_spread": not slopes.is_fully_addressable,
    "found": np.concatenate([found[0], found[1][0]]).tolist(),
    "whole": np.concatenate(jax.jit(step)(matrix, graph)).tolist(),
}))
"""


@pytest.mark.slow
def test_two_processes_give_the_whole_graphs_gradients():
    for host in run_on_hosts(SCRIPT, 2):
        assert host["is_spread"]
        assert np.abs(host["whole"]).max() > 1
        np.testing.assert_allclose(host["found"], host["whole"], rtol=1e-4, atol=1e-4)
