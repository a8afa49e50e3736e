"""Data-parallel training with Flax NNX, with a checkpoint that resumes at the exact batch.

python examples/data_parallel.py checkpoints --stop-after 25
python examples/data_parallel.py checkpoints    # goes on from step 25

Without an accelerator it runs on four virtual CPU devices. The data is synthetic.
"""

import argparse
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax import nnx

import graphpad as gp


def synthetic(count: int = 1000) -> gp.Dataset:
    """The target is the mean, over a graph's nodes, of the squared sum of what each receives."""
    rng, graphs = np.random.default_rng(0), []
    for size in rng.integers(5, 30, count):
        x = rng.normal(size=(size, 1)).astype(np.float32)
        senders, receivers = rng.integers(size, size=(2, 2 * size))
        target = np.float32([(np.bincount(receivers, x[senders, 0], size) ** 2).mean()])
        graphs.append(gp.Graph.from_edges(senders, receivers, size, nodes=x, globals=target))
    return gp.Dataset.from_graphs(graphs)


class Model(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.hidden, self.out = nnx.Linear(1, 32, rngs=rngs), nnx.Linear(32, 1, rngs=rngs)

    def __call__(self, graph: gp.Graph) -> jax.Array:
        received = gp.propagate(graph, "edges", graph.nodes)
        return gp.pool(graph, "nodes", self.out(nnx.gelu(self.hidden(received)))[:, 0], "mean")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoints", type=Path, help="a folder to save to and resume from")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--stop-after", type=int, help="stop at this step, as a preemption would")
    args = parser.parse_args()

    jax.config.update("jax_num_cpu_devices", 4)
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("data",))
    data = synthetic()
    sharding = jax.NamedSharding(mesh, jax.P("data"))
    loader = gp.Loader(data, gp.find_budget(data, 16), seed=0, sharding=sharding)
    graphs_a_step = len(data) / len(loader.plan(0))

    model = Model(nnx.Rngs(0))
    graphdef, state = nnx.split((model, nnx.Optimizer(model, optax.adam(1e-2), wrt=nnx.Param)))
    state = jax.device_put(state, jax.NamedSharding(mesh, jax.P()))

    @jax.jit
    def step(state: Any, batch: gp.Graph) -> tuple[Any, jax.Array]:
        def loss_of(model: Model) -> jax.Array:
            errors = (jax.vmap(model)(batch) - batch.globals) ** 2  # [shards, graphs]
            # Dividing by a fixed number gives every graph the same weight, in any step.
            return jnp.where(gp.mask(batch), errors, 0).sum() / graphs_a_step

        model, optimiser = nnx.merge(graphdef, state)
        loss, grads = nnx.value_and_grad(loss_of)(model)
        optimiser.update(model, grads)
        return nnx.state((model, optimiser)), loss

    options = ocp.CheckpointManagerOptions(max_to_keep=2)
    with ocp.CheckpointManager(args.checkpoints.absolute(), options=options) as manager:
        steps = manager.latest_step() or 0
        if steps:
            items = {"state": ocp.args.StandardRestore(state), "position": ocp.args.JsonRestore()}
            saved = manager.restore(steps, args=ocp.args.Composite(**items))
            state = saved["state"]
            epoch, start = loader.restore(saved["position"])
            print(f"resuming at step {start} of epoch {epoch}")

        def save() -> None:
            position = ocp.args.JsonSave(loader.position())
            items = ocp.args.Composite(state=ocp.args.StandardSave(state), position=position)
            manager.save(steps, args=items)

        for epoch in range(loader.position()["epoch"], args.epochs):
            for batch in loader:
                state, loss = jax.block_until_ready(step(state, batch))
                steps += 1
                if steps == args.stop_after:
                    save()
                    print(f"stopped after {steps} steps")
                    return
            save()
            print(f"epoch {epoch} on {mesh.size} devices: step {steps}, loss {loss:.6f}")


if __name__ == "__main__":
    main()
