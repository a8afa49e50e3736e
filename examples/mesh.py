"""A network that learns how heat spreads on one synthetic mesh, which lies on several devices.

The model is written for a whole graph. `gp.partition` cuts the mesh once, and each step puts new
temperatures on the parts. The trained model then runs on the whole mesh too, with the same result.
"""

import argparse
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.spatial

import graphpad as gp

WIDTH, LAYERS = 16, 2


def synthetic_mesh(count: int, rng: np.random.Generator) -> gp.Graph:
    """The triangles between random points, which lie about 1 apart."""
    points = rng.uniform(0, count**0.5, (count, 2))
    splits, senders = scipy.spatial.Delaunay(points).vertex_neighbor_vertices
    nodes = {"positions": np.float32(points), "number": np.arange(count, dtype=np.int32)}
    return gp.Graph.from_edges(
        senders, np.arange(count).repeat(np.diff(splits)), count, nodes=nodes
    )


def snapshot(mesh: gp.Graph, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Random temperatures, and how they change in two steps of diffusion."""
    conductances = np.exp(-np.linalg.norm(gp.edge_vectors(mesh), axis=1)) / 4
    heat = later = rng.standard_normal(mesh.n_node[0], np.float32)
    for _ in range(2):
        flows = conductances * (later[mesh.senders] - later[mesh.receivers])
        later = later + gp.aggregate(mesh, "edges", flows)
    return {"heat": heat, "change": later - heat}


def init(rng: np.random.Generator) -> Any:
    def matrix(rows: int, columns: int) -> jax.Array:
        return jnp.asarray(rng.normal(0, rows**-0.5, (rows, columns)), np.float32)

    layers = [(matrix(2, WIDTH), matrix(WIDTH, WIDTH) / 4) for _ in range(LAYERS)]
    return {"in": matrix(1, WIDTH), "layers": layers, "out": matrix(WIDTH, 1) / 4}


def predict(params: Any, graph: gp.Graph) -> jax.Array:
    lengths = jnp.linalg.norm(gp.edge_vectors(graph), axis=1)
    edges = jnp.stack([lengths, jnp.ones_like(lengths)], axis=1)
    h = graph.nodes["heat"][:, None] @ params["in"]
    for gate, mix in params["layers"]:

        def message(sent: Any, edges: Any, received: Any, gate: Any = gate) -> jax.Array:
            return (sent - received) * jax.nn.sigmoid(edges @ gate)

        h += gp.propagate(graph, "edges", h, message=message, edges=edges, receivers=h) @ mix
    return (h @ params["out"])[:, 0]


def loss_of(params: Any, graph: gp.Graph) -> jax.Array:
    errors = (predict(params, graph) - graph.nodes["change"]) ** 2
    return gp.masked_mean(errors, gp.mask(graph, "nodes"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=20_000)
    parser.add_argument("--steps", type=int, default=200)
    args = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", 4)  # This has no effect on an accelerator.
    devices, rng = jax.make_mesh((jax.device_count(),), ("parts",)), np.random.default_rng(0)
    mesh, params, optimizer = synthetic_mesh(args.nodes, rng), init(rng), optax.adam(0.02)
    parts = gp.partition(mesh, devices.size, by=mesh.nodes["positions"])
    numbers, sharding = parts.nodes["number"], jax.NamedSharding(devices, jax.P("parts"))
    parts = jax.device_put(parts, sharding)

    def on_parts(features: dict[str, np.ndarray]) -> gp.Graph:
        split = {key: values[numbers] for key, values in features.items()}
        return parts.add_features("nodes", jax.device_put(split, sharding))

    @jax.jit
    @jax.shard_map(mesh=devices, in_specs=(jax.P(), jax.P(), jax.P("parts")), out_specs=jax.P())
    def step(params: Any, state: Any, parts: gp.Graph) -> tuple[Any, Any]:
        (part,) = gp.unstack(parts)
        updates, state = optimizer.update(jax.grad(loss_of)(params, part), state)
        return optax.apply_updates(params, updates), state

    @jax.jit
    @jax.shard_map(mesh=devices, in_specs=(jax.P(), jax.P("parts")), out_specs=jax.P("parts"))
    def infer(params: Any, parts: gp.Graph) -> jax.Array:
        return predict(params, *gp.unstack(parts))

    params, state = jax.device_put((params, optimizer.init(params)), sharding.update(spec=jax.P()))
    for _ in range(args.steps):
        params, state = jax.block_until_ready(step(params, state, on_parts(snapshot(mesh, rng))))

    test = snapshot(mesh, rng)
    found = gp.unpartition(parts, "nodes", infer(params, on_parts(test)))
    whole = jax.jit(predict)(jax.device_get(params), mesh.add_features("nodes", test))
    error, still = (np.mean(x**2) ** 0.5 for x in (found - test["change"], test["change"]))
    print(f"held-out error on {devices.size} parts: {error:.3f} (with no change: {still:.3f})")
    print(f"largest difference from the whole mesh: {np.abs(found - whole).max():.1e}")


if __name__ == "__main__":
    main()
