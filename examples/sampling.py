"""Train a small GraphSAGE on samples of one large graph, to classify nodes or to predict links.

python examples/sampling.py nodes                     # a synthetic graph
python examples/sampling.py links --scan              # each epoch in a compiled loop
python examples/sampling.py nodes ogbn_arxiv          # an OGB data set with one type of node
python examples/sampling.py nodes coauthor_cs.npz --compare  # and on the whole graph too
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse
import scipy.stats
from tqdm import trange

import graphpad as gp

WIDTH, FANOUTS = 32, [10, 10]

Params = list[jax.Array]
Model = Callable[[Params, gp.Graph], jax.Array]


def synthetic(nodes: int = 20_000, classes: int = 8) -> gp.Dataset:
    """Most edges join nodes of one class. A node's own features say little about its class."""
    rng = np.random.default_rng(0)
    labels, senders = np.arange(nodes) % classes, rng.integers(nodes, size=5 * nodes)
    alike = rng.integers(nodes // classes, size=len(senders)) * classes + labels[senders]
    receivers = np.where(rng.random(len(senders)) < 0.8, alike, rng.permutation(senders))
    x = np.eye(classes, dtype=np.float32)[labels] + rng.standard_normal((nodes, classes), "f4")
    graph = gp.Graph.from_edges(senders, receivers, nodes, nodes={"x": x, "label": labels})
    return gp.Dataset(gp.add_reverse_edges(graph))


def read(path: Path) -> gp.Dataset:
    """An OGB folder or zip, or an .npz file of CSR arrays as Shchur et al. (2018) publish them."""
    if path.suffix == ".npz":
        with np.load(path) as file:
            adjacency, words = (
                scipy.sparse.csr_array(
                    tuple(file[f"{name}_{part}"] for part in ("data", "indices", "indptr")),
                    shape=file[f"{name}_shape"],
                )
                for name in ("adj", "attr")
            )
            nodes = {"x": gp.interop.from_scipy(words), "label": file["labels"]}
        return gp.Dataset(gp.Graph.from_edges(*adjacency.nonzero(), words.shape[0], nodes=nodes))

    data = gp.io.read_ogb(path, reverse_edges=True)  # Messages then pass both ways.
    given, count = data[0].nodes or {}, data[0].n_node[0]
    # With no features, each node gets a sparse one of its own, and so learns an embedding.
    identity = gp.interop.from_scipy(scipy.sparse.eye_array(count, dtype=np.float32))
    nodes = {"x": np.float32(given["attributes"]) if "attributes" in given else identity}
    if "label" in given:
        nodes["label"] = np.int32(np.nan_to_num(given["label"][:, 0]))
    return data.replace(nodes=nodes, edges=None)


def init(graph: gp.Graph, outputs: int) -> Params:
    x, rng = graph.nodes["x"], np.random.default_rng(0)
    inputs = int(x.dense_shape[1]) if isinstance(x, gp.Coo) else x.shape[1]
    shapes = [(inputs, WIDTH), *[(2 * WIDTH, WIDTH)] * len(FANOUTS), (WIDTH, outputs)]
    return [jnp.asarray(rng.normal(0, min(n, 100) ** -0.5, (n, m)), "f4") for n, m in shapes]


def embed(params: Params, graph: gp.Graph, *ends: str) -> list[jax.Array]:
    """GraphSAGE, for these ends of the seeds. Each layer computes only the rows that they need."""
    first, *hidden, last = params
    x, rows = graph.nodes["x"], graph.sets["nodes"].num_rows
    h = (x.to_bcoo((rows, len(first))) if isinstance(x, gp.Coo) else x) @ first
    for layer, weights in zip(gp.layers(graph, len(hidden)), hidden, strict=True):
        own, mean = gp.trim(layer, "nodes", h), gp.propagate(layer, "edges", h, "mean")
        h = jax.nn.relu(jnp.concatenate([own, mean], axis=1) @ weights)
    return [gp.gather(layer, "seeds", h, at=end) @ last for end in ends]


def class_logits(params: Params, batch: gp.Graph) -> jax.Array:
    return embed(params, batch, "node")[0]


def class_losses(params: Params, batch: gp.Graph) -> jax.Array:
    labels = gp.gather(batch, "seeds", batch.nodes["label"], at="node")
    return optax.softmax_cross_entropy_with_integer_labels(class_logits(params, batch), labels)


def link_logits(params: Params, batch: gp.Graph) -> jax.Array:
    senders, receivers = embed(params, batch, "senders", "receivers")
    return 1 - ((senders - receivers) ** 2).sum(axis=1)


def link_losses(params: Params, batch: gp.Graph) -> jax.Array:
    labels = batch.sets["seeds"].features["label"]
    return optax.sigmoid_binary_cross_entropy(link_logits(params, batch), labels)


class Trainer:
    """Adam on the mean of some `losses`, which has a value for each seed."""

    def __init__(self, params: Params, losses: Model, steps: int) -> None:
        optimiser = optax.adam(optax.cosine_decay_schedule(1e-2, steps))
        self.state, self.compilations = (params, optimiser.init(params)), 0

        def mean_loss(params: Params, batch: gp.Graph) -> jax.Array:
            return gp.masked_mean(losses(params, batch), gp.mask(batch, "seeds"))

        def step(state: Any, batch: gp.Graph) -> tuple[Any, jax.Array]:
            self.compilations += 1  # Python runs this line only when JAX traces the step anew.
            loss, grads = jax.value_and_grad(mean_loss)(state[0], batch)
            updates, moments = optimiser.update(grads, state[1])
            return (optax.apply_updates(state[0], updates), moments), loss

        self.step = jax.jit(step)


def train(params: Params, losses: Model, loader: gp.Loader, args: argparse.Namespace) -> Params:
    trainer, seconds = Trainer(params, losses, args.epochs * len(loader)), []
    for epoch in (bar := trange(args.epochs, unit="epoch")):
        start = time.perf_counter()
        if args.scan:
            trainer.state, history = loader.scan(trainer.step, trainer.state, epoch)
        else:
            history = []
            for batch in loader.epoch(epoch):
                trainer.state, loss = trainer.step(trainer.state, batch)
                history.append(loss)
        bar.set_postfix(loss=f"{np.mean(jax.device_get(history)):.3f}")
        seconds.append(time.perf_counter() - start)
    print(f"steps a second: {len(loader) / np.median(seconds):,.1f}")
    print(f"compilations of the training step: {trainer.compilations}")
    return trainer.state[0]


def with_seeds(graph: gp.Graph, ids: np.ndarray) -> gp.Graph:
    """The whole graph, in the form of a sample."""
    seeds = gp.NodeSet(len(ids), {"node": gp.Index(ids, "nodes")})
    return jax.device_put(gp.Graph({**graph.sets, "seeds": seeds}))


def classify_nodes(data: gp.Dataset, args: argparse.Namespace) -> None:
    graph = data[0]
    labels = graph.nodes["label"]
    tenths = np.array_split(np.random.default_rng(0).permutation(len(labels)), 10)
    train_ids = data.splits.get("train", tenths[0])
    test_ids = data.splits.get("test", np.concatenate(tenths[1:3]))

    def accuracy(logits: Any) -> float:
        return float(np.mean(np.argmax(logits, axis=1) == labels[test_ids]))

    sampler, held_out = (
        gp.NodeSampler(data, ids, FANOUTS, args.batch_size) for ids in (train_ids, test_ids)
    )
    loader = gp.Loader(sampler, sampler.budget(quantile=0.99), seed=0)
    first = init(graph, labels.max() + 1)
    params = train(first, class_losses, loader, args)
    model = jax.jit(class_logits)
    logits = gp.Loader(held_out, held_out.budget(quantile=0.99)).predict(lambda b: model(params, b))
    guess = np.bincount(labels[test_ids]).max() / len(test_ids)
    print(f"held-out accuracy: {accuracy(logits):.3f} (majority class: {guess:.3f})")

    if args.compare:
        steps, whole = args.epochs * len(loader.plan(0)), with_seeds(graph, train_ids)
        trainer = Trainer(first, class_losses, steps)
        for _ in trange(steps, unit="step"):
            trainer.state, _ = jax.block_until_ready(trainer.step(trainer.state, whole))
        logits = model(trainer.state[0], with_seeds(graph, test_ids))
        print(f"with as many steps on the whole graph: {accuracy(logits):.3f}")


def predict_links(data: gp.Dataset, args: argparse.Namespace) -> None:
    rest, held = gp.split_edges(data, {"test": 0.05})
    sampler, held_out = (
        gp.LinkSampler(rest, ids, FANOUTS, args.batch_size) for ids in (None, held["test"])
    )
    links_an_epoch = min(len(sampler), 10 * args.batch_size)
    loader = gp.Loader(sampler, sampler.budget(quantile=0.99), seed=0, epoch_size=links_an_epoch)
    params = train(init(rest[0], WIDTH), link_losses, loader, args)

    @jax.jit
    def score(batch: gp.Graph) -> tuple[jax.Array, jax.Array]:
        return link_logits(params, batch), batch.sets["seeds"].features["label"]

    scores, is_link = gp.Loader(held_out, held_out.budget(quantile=0.99)).predict(score)
    wins = scipy.stats.mannwhitneyu(scores[is_link], scores[~is_link]).statistic
    print(f"held-out AUC: {wins / (is_link.sum() * (~is_link).sum()):.3f} (chance: 0.500)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", nargs="?", choices=["nodes", "links"], default="nodes")
    parser.add_argument("path", nargs="?", type=Path, help="an OGB data set, or an .npz file")
    parser.add_argument("--scan", action="store_true", help="run each epoch in a compiled loop")
    parser.add_argument(
        "--compare", action="store_true", help="nodes: train on the whole graph too"
    )
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=256)
    args = parser.parse_args()

    data = read(args.path) if args.path else synthetic()
    if args.task == "nodes" and "label" not in data[0].nodes:
        parser.error(f"the nodes of {args.path} have no labels; try the task links")
    (classify_nodes if args.task == "nodes" else predict_links)(data, args)


if __name__ == "__main__":
    main()
