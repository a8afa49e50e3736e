"""Train a small message-passing network to predict a label for each graph.

python examples/train.py                  # a synthetic data set
python examples/train.py NCI1.zip         # any TU or OGB data set
python examples/train.py NCI1.zip --scan  # each epoch in a compiled loop
"""

import argparse
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import trange

import graphpad as gp

WIDTH, LAYERS = 64, 3


def synthetic(count: int = 2000) -> gp.Dataset:
    """Graphs with coloured nodes. The label says whether most edges join nodes of one colour."""
    rng, graphs = np.random.default_rng(0), []
    for size in rng.integers(8, 40, count):
        colours = rng.integers(2, size=size)
        senders, receivers = rng.integers(size, size=(2, 2 * size))
        label = int((colours[senders] == colours[receivers]).mean() > 0.5)
        features = {"nodes": {"label": colours}, "globals": {"label": [label]}}
        graphs.append(gp.Graph.from_edges(senders, receivers, size, **features))
    return gp.Dataset.from_graphs(graphs)


def read(path: Path) -> gp.Dataset:
    is_ogb = (path / "raw").is_dir() or path.name.startswith("ogb")
    return gp.io.read_ogb(path, reverse_edges=True) if is_ogb else gp.io.read_tu(path)


def prepare(data: gp.Dataset) -> tuple[gp.Dataset, int]:
    """Float node inputs, and the first label column as the target. 0 classes means regression."""
    graph = data.graph
    inputs = [np.log1p(gp.aggregate(graph, "edges", np.ones(len(graph.senders))))[:, None]]
    for feature in (graph.nodes or {}).values():
        for column in feature.reshape(len(feature), -1).T:
            if column.dtype.kind == "f":
                inputs.append((column[:, None] - column.mean()) / (column.std() or 1))
            else:
                inputs.append(column[:, None] == np.unique(column))
    target = graph.globals.get("label", graph.globals.get("attributes")).reshape(len(data), -1)[
        :, 0
    ]
    known = ~np.isnan(target)
    values = np.unique(target[known])
    classes = len(values) if target.dtype.kind == "i" or set(values) <= {0, 1} else 0
    target = np.searchsorted(values, target) if classes else target
    graph = graph.replace(
        nodes=np.concatenate(inputs, axis=1, dtype=np.float32),
        edges=None,
        globals={"target": np.where(known, target, 0), "known": known},
    )
    return gp.Dataset(graph, splits=data.splits), classes


def init(inputs: int, outputs: int) -> list[Any]:
    rng = np.random.default_rng(0)
    shapes = [(inputs, WIDTH), *[(2 * WIDTH, WIDTH)] * LAYERS, (WIDTH, outputs)]
    return [
        (rng.normal(0, n**-0.5, (n, m)).astype("f4"), np.zeros((1, m), "f4")) for n, m in shapes
    ]


def predict(params: list[Any], graph: gp.Graph) -> jax.Array:
    (w, b), *layers, (w_out, b_out) = params
    h = graph.nodes @ w + b
    for w, b in layers:
        messages = gp.propagate(graph, "edges", h)
        h = jax.nn.standardize(h + jax.nn.relu(jnp.concatenate([h, messages], axis=1) @ w + b))
    return gp.pool(graph, "nodes", h, "mean") @ w_out + b_out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", type=Path, help="a TU or OGB data set")
    parser.add_argument("--scan", action="store_true", help="run each epoch in a compiled loop")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--batch-size", type=int, default=32)
    args = parser.parse_args()

    data, classes = prepare(read(args.path) if args.path else synthetic())
    held_out, rest = np.split(np.random.default_rng(0).permutation(len(data)), [len(data) // 5])
    train, test = (
        data.subset(data.splits.get("train", rest)),
        data.subset(data.splits.get("test", held_out)),
    )
    budget = gp.find_budget([train, test], args.batch_size)
    loader = gp.Loader(train, budget, seed=0)
    optimiser = optax.adam(optax.cosine_decay_schedule(3e-3, args.epochs * len(loader)))
    labels_a_step = float(train.graph.globals["known"].sum() / len(loader))
    compilations = 0

    def loss_of(params: list[Any], graph: gp.Graph) -> jax.Array:
        out, target = predict(params, graph), graph.globals["target"]
        if classes:
            losses = optax.softmax_cross_entropy_with_integer_labels(out, target)
        else:
            losses = (out[:, 0] - target) ** 2
        # A mean would favour large graphs, which share their batch with fewer others.
        return jnp.where(gp.mask(graph) & graph.globals["known"], losses, 0).sum() / labels_a_step

    @jax.jit
    def step(state: Any, graph: gp.Graph) -> tuple[Any, jax.Array]:
        nonlocal compilations
        compilations += 1  # Python runs this line only when JAX traces the step anew
        params, moments = state
        loss, grads = jax.value_and_grad(loss_of)(params, graph)
        updates, moments = optimiser.update(grads, moments)
        return (optax.apply_updates(params, updates), moments), loss

    params = jax.device_put(init(data[0].nodes.shape[1], classes or 1))
    state, seconds = (params, optimiser.init(params)), []
    for epoch in (bar := trange(args.epochs, unit="epoch")):
        start = time.perf_counter()
        if args.scan:
            state, losses = loader.scan(step, state, epoch)
        else:
            losses = []
            for batch in loader.epoch(epoch):
                state, loss = step(state, batch)
                losses.append(loss)
        bar.set_postfix(loss=f"{np.mean(jax.device_get(losses)):.3f}")
        seconds.append(time.perf_counter() - start)

    outputs = gp.Loader(test, budget).predict(jax.jit(lambda batch: predict(state[0], batch)))
    known = test.graph.globals["known"]
    out, target = outputs[known], test.graph.globals["target"][known]
    if classes:
        accuracy, guess = (
            (out.argmax(axis=1) == target).mean(),
            np.bincount(target).max() / len(target),
        )
        print(f"held-out accuracy: {accuracy:.3f} (majority class: {guess:.3f})")
    else:
        error = np.sqrt(((out[:, 0] - target) ** 2).mean())
        print(f"held-out RMSE: {error:.3f} (guessing the mean: {target.std():.3f})")
    print(f"graphs a second: {len(train) / np.median(seconds):,.0f}")
    print("occupancy:", ", ".join(f"{k} {v:.1%}" for k, v in loader.plan(0).occupancy.items()))
    print(f"compilations of the training step: {compilations}")


if __name__ == "__main__":
    main()
