"""Particles that repel their neighbours, who change at every step, in one `lax.scan`.

`gp.select` keeps the pairs within the cutoff, in a fixed budget. If they do not fit, the step is
flagged and the run is repeated with more room, so no pair is ever lost.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import graphpad as gp

CUTOFF, TIME_STEP, STEPS = 1.0, 0.02, 200


def all_pairs(count: int, rng: np.random.Generator) -> gp.Graph:
    """A synthetic cloud of particles, with an edge for every pair that could ever meet."""
    senders, receivers = np.nonzero(~np.eye(count, dtype=bool))
    positions = rng.uniform(0, count**0.5 / 2, (count, 2)).astype(np.float32)
    return gp.Graph.from_edges(senders, receivers, count, nodes=positions)


@functools.partial(jax.jit, static_argnames="budget")
def simulate(system: gp.Graph, budget: gp.Budget) -> tuple[jax.Array, jax.Array, jax.Array]:
    def step(positions: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, ...]]:
        vectors = positions[system.receivers] - positions[system.senders]
        close = jnp.linalg.norm(vectors, axis=1) < CUTOFF
        # A padding vector of length zero would make its direction NaN.
        near = gp.select(
            system.replace(edges=vectors), {"edges": close}, budget, fill={"edges": [1.0, 0.0]}
        )
        lengths = jnp.linalg.norm(near.edges, axis=1, keepdims=True)
        forces = gp.aggregate(near, "edges", (CUTOFF - lengths) * near.edges / lengths)
        energies = gp.pool(near, "edges", (CUTOFF - lengths[:, 0]) ** 2 / 4)
        report = energies.sum(), gp.mask(near, "edges").sum(), near.overflow
        return positions + TIME_STEP * forces[: len(positions)], report

    return jax.lax.scan(step, system.nodes, length=STEPS)[1]


def main() -> None:
    rng = np.random.default_rng(0)
    system = gp.batch([all_pairs(count, rng) for count in (30, 50)])
    budget = gp.Budget(graphs=3, nodes=81, edges=512)
    energy, pairs, overflow = simulate(system, budget)
    while overflow.any():
        print(f"step {overflow.argmax()} overflowed {budget}")
        budget = budget.replace(edges=2 * budget["edges"])
        energy, pairs, overflow = simulate(system, budget)
    print(f"edges within the cutoff: {pairs[0]} -> {pairs[-1]}, of {len(system.senders)}")
    print(f"energy: {energy[0]:.2f} -> {energy[-1]:.2f}")


if __name__ == "__main__":
    main()
