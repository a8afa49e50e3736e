"""Train a small graph transformer, whose attention is biased by the edges, in size buckets.

python examples/transformer.py              # a synthetic data set
python examples/transformer.py NCI1.zip     # a TU data set with node and graph labels
python examples/transformer.py --buckets 1  # one shape for all graphs, to compare

Dense attention costs graphs * slots * slots, and slots is the largest graph that a batch may hold.
So graphs are grouped by size, and the step is compiled once for each group.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import trange

import graphpad as gp

WIDTH, HEADS, LAYERS = 32, 4, 2
OPTIMISER = optax.adam(3e-3)


def synthetic(count: int = 1500) -> gp.Dataset:
    """Graphs with coloured nodes. The label says whether edges tend to join nodes of one colour."""
    rng, graphs = np.random.default_rng(0), []
    for size in 6 + rng.lognormal(2.3, 0.7, count).astype(int):
        colours, label = rng.integers(2, size=size), rng.integers(2)
        senders, receivers = rng.integers(size, size=(2, 3 * size))
        keep = ((colours[senders] == colours[receivers]) == label) | (rng.random(3 * size) < 0.3)
        features = {"nodes": {"label": colours}, "globals": {"label": [label]}}
        graphs.append(gp.Graph.from_edges(senders[keep], receivers[keep], size, **features))
    return gp.Dataset.from_graphs(graphs)


def prepare(data: gp.Dataset) -> gp.Dataset:
    """One-hot node labels as the inputs, and class numbers from 0 as the targets."""
    graph = data.graph
    kinds, labels = graph.nodes["label"].ravel(), graph.globals["label"].ravel()
    inputs = (kinds[:, None] == np.unique(kinds)).astype(np.float32)
    targets = np.unique(labels, return_inverse=True)[1].astype(np.int32)
    return gp.Dataset(graph.replace(nodes=inputs, edges=None, globals=targets))


def initial_state(inputs: int, classes: int) -> Any:
    rng = np.random.default_rng(0)

    def matrix(rows: int, columns: int) -> np.ndarray:
        return rng.normal(0, rows**-0.5, (rows, columns)).astype(np.float32)

    def layer() -> dict[str, np.ndarray]:
        return {
            "qkv": matrix(WIDTH, 3 * WIDTH),
            "edge_bias": np.linspace(0, 6, HEADS, dtype=np.float32),  # from global to local heads
            "hidden": matrix(2 * WIDTH, WIDTH),
        }

    layers = [layer() for _ in range(LAYERS)]
    params = {"embed": matrix(inputs, WIDTH), "layers": layers, "out": matrix(WIDTH, classes)}
    return jax.device_put((params, OPTIMISER.init(params)))


def classify(params: Any, batch: gp.Graph, buckets: Sequence[gp.Budget]) -> jax.Array:
    slots = gp.bucket_of(batch, buckets).max_per_graph["nodes"]  # a Python int, under jit too
    h, is_real, _ = gp.to_dense(batch, "nodes", batch.nodes @ params["embed"], slots)
    ones = jnp.ones(len(batch.senders))
    # The result is [graph, sender, receiver]. A receiver is the one who attends, so turn it.
    edges = gp.to_dense_pairs(batch, "edges", ones, slots, reduce="max").values.swapaxes(1, 2)

    for layer in params["layers"]:
        q, k, v = jnp.unstack((h @ layer["qkv"]).reshape(*is_real.shape, 3, HEADS, -1), axis=2)
        bias = edges[:, None] * layer["edge_bias"][None, :, None, None]
        seen = jax.nn.dot_product_attention(q, k, v, bias=bias, mask=is_real[:, None, None, :])
        both = jnp.concatenate([h, seen.reshape(h.shape)], axis=-1)
        h = jax.nn.standardize(h + jax.nn.relu(both @ layer["hidden"]))
    return gp.pool(batch, "nodes", gp.from_dense(batch, "nodes", h), "mean") @ params["out"]


def make_step(
    buckets: Sequence[gp.Budget], batch_size: int = 32
) -> Callable[[Any, gp.Graph], tuple[Any, jax.Array]]:
    def loss_of(params: Any, batch: gp.Graph) -> jax.Array:
        logits = classify(params, batch, buckets)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.globals)
        # A mean would favour the graphs of batches that hold few.
        return jnp.where(gp.mask(batch), losses, 0).sum() / batch_size

    @jax.jit
    def step(state: Any, batch: gp.Graph) -> tuple[Any, jax.Array]:
        params, moments = state
        loss, grads = jax.value_and_grad(loss_of)(params, batch)
        updates, moments = OPTIMISER.update(grads, moments)
        return (optax.apply_updates(params, updates), moments), loss

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", type=Path, help="a TU data set")
    parser.add_argument("--buckets", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=32)
    args = parser.parse_args()

    data = gp.io.read_tu(args.path) if args.path else synthetic()
    if "label" not in (data[0].nodes or {}) or "label" not in (data[0].globals or {}):
        parser.error(f"{args.path} must have a label for each node and for each graph")
    data = prepare(data)
    held_out, rest = np.split(np.random.default_rng(0).permutation(len(data)), [len(data) // 5])
    train, test = data.subset(rest), data.subset(held_out)
    buckets = gp.find_buckets([train, test], args.buckets, batch_size=args.batch_size)
    loader, step = gp.Loader(train, buckets, seed=0), make_step(buckets, args.batch_size)

    state = initial_state(loader.example().nodes.shape[1], data.graph.globals.max() + 1)
    seconds = []
    for epoch in (bar := trange(args.epochs, unit="epoch")):
        start, losses = time.perf_counter(), []
        for batch in loader.epoch(epoch):
            state, loss = step(state, batch)
            losses.append(loss)
        bar.set_postfix(loss=f"{np.mean(jax.device_get(losses)):.3f}")
        seconds.append(time.perf_counter() - start)

    predict = jax.jit(lambda batch: classify(state[0], batch, buckets).argmax(axis=1))
    found, labels = gp.Loader(test, buckets).predict(predict), test.graph.globals
    guess = np.bincount(labels).max() / len(labels)
    print(f"held-out accuracy: {(found == labels).mean():.3f} (majority class: {guess:.3f})")
    print(f"graphs a second: {len(train) / np.median(seconds):,.0f}")
    print("slots in each bucket:", *(bucket.max_per_graph["nodes"] for bucket in buckets))


if __name__ == "__main__":
    main()
