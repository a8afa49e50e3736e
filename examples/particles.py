"""Particles that repel their neighbours, who change at every step, in one `lax.scan`.

`gp.radius_graph` finds the pairs within the cutoff, in a fixed budget. If they do not fit, the step
is flagged and the run is repeated with more room, so no pair is ever lost.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import graphpad as gp

CUTOFF, TIME_STEP, STEPS = 1.0, 0.02, 200


def cloud(count: int, rng: np.random.Generator) -> gp.Graph:
    """Synthetic particles in a plane."""
    positions = rng.uniform(0, count**0.5 / 2, (count, 2)).astype(np.float32)
    return gp.Graph({"nodes": gp.NodeSet(count, positions)})


@functools.partial(jax.jit, static_argnames="budget")
def simulate(system: gp.Graph, budget: gp.Budget) -> tuple[jax.Array, jax.Array, jax.Array]:
    def step(positions: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, ...]]:
        near = gp.radius_graph(system.replace(nodes=positions), CUTOFF, budget)
        vectors = gp.edge_vectors(near)
        lengths = jnp.linalg.norm(vectors, axis=1, keepdims=True)
        forces = gp.aggregate(near, "edges", (CUTOFF - lengths) * vectors / lengths)
        energies = gp.pool(near, "edges", (CUTOFF - lengths[:, 0]) ** 2 / 4)
        report = energies.sum(), gp.mask(near, "edges").sum(), near.overflow
        return positions + TIME_STEP * forces[: len(positions)], report

    return jax.lax.scan(step, system.nodes, length=STEPS)[1]


def main() -> None:
    rng = np.random.default_rng(0)
    system = gp.batch([cloud(count, rng) for count in (30, 50)])
    budget = gp.Budget(graphs=3, nodes=81, edges=512)
    energy, pairs, overflow = simulate(system, budget)
    while overflow.any():
        print(f"step {overflow.argmax()} overflowed {budget}")
        budget = budget.replace(edges=2 * budget["edges"])
        energy, pairs, overflow = simulate(system, budget)
    print(f"edges within the cutoff: {pairs[0]} -> {pairs[-1]}")
    print(f"energy: {energy[0]:.2f} -> {energy[-1]:.2f}")


if __name__ == "__main__":
    main()
