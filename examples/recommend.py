"""Recommend the film that a user rates next, from what had been rated until then.

python examples/recommend.py                      # synthetic ratings
python examples/recommend.py ml-latest-small.zip  # MovieLens (Harper and Konstan 2015)
"""

import argparse
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from tqdm import trange

import graphpad as gp

WIDTH, BATCH_SIZE, TEST_NEGATIVES = 32, 128, 50
FANOUTS = {"rev_ratings": [20], "ratings": [10]}  # a user's latest ratings, and a film's
SECONDS = np.geomspace(10, 1e9, 12, dtype=np.float32)

Params = dict[str, jax.Array]


def synthetic(count: int = 20_000) -> dict[str, pd.DataFrame]:
    """Each user has one of ten tastes, and some films of each taste are far more popular."""
    rng = np.random.default_rng(0)
    users = rng.integers(300, size=count)
    tastes = np.where(rng.random(count) < 0.8, users % 10, rng.integers(10, size=count))
    films = 10 * (50 * rng.random(count) ** 2).astype(int) + tastes
    ratings = {"userId": users, "movieId": films, "rating": rng.integers(1, 6, count)}
    ratings["timestamp"] = rng.integers(10**9, size=count)
    return {"ratings": pd.DataFrame(ratings), "movies": pd.DataFrame({"movieId": range(500)})}


def read(tables: Path | dict[str, pd.DataFrame]) -> gp.Graph:
    graph = gp.io.read_relational(
        tables,
        keys={"movies": "movieId"},
        references={"ratings": {"userId": "users", "movieId": "movies"}},
        edges=["ratings"],
        columns={"movies": []},
    )[0]
    return graph.add_features("movies", {"id": np.arange(graph.sets["movies"].num_rows)})


def init(films: int) -> Params:
    rng, ages = np.random.default_rng(0), len(SECONDS) + 1
    shapes = {"films": (films, WIDTH), "rated": (ages, WIDTH), "rates": (ages, WIDTH)}
    shapes |= {"hidden": (2 * WIDTH, WIDTH), "out": (WIDTH,)}
    return {name: jnp.asarray(rng.normal(0, 0.1, shape), "f4") for name, shape in shapes.items()}


def scores_of(params: Params, batch: gp.Graph) -> jax.Array:
    """A user is the films that they have rated, and a film is itself and its latest ratings."""

    def encoded(name: str, weights: jax.Array) -> jax.Array:
        edges = batch.sets[name].features
        recent = jnp.exp(-edges["age"][:, None] / SECONDS[None])
        return jnp.column_stack([recent, edges["rating"] / 5]) @ weights

    films = params["films"][batch.sets["movies"].features["id"]]
    rated = gp.gather(batch, "rev_ratings", films) * encoded("rev_ratings", params["rates"])
    users = gp.gather(batch, "seeds", gp.aggregate(batch, "rev_ratings", rated, "mean"))
    buzz = gp.aggregate(batch, "ratings", encoded("ratings", params["rated"])) / 10
    film, buzz = gp.gather(batch, "seeds", (films, buzz), at="receivers")
    hidden = jax.nn.relu(jnp.hstack([film, buzz]) @ params["hidden"])
    return (users * film).sum(axis=1) + hidden @ params["out"]


def loader_of(graph: gp.Graph, links: Any, negatives: int, **options: Any) -> gp.Loader:
    sampler = gp.LinkSampler(
        graph, links, FANOUTS, BATCH_SIZE, name="ratings", negatives=negatives, **options
    )
    return gp.Loader(sampler, sampler.budget(), seed=0)


def train(rest: gp.Graph, epochs: int) -> Params:
    loader = loader_of(rest, None, 2, time="timestamp", latest=True)
    optimiser = optax.adamw(
        optax.cosine_decay_schedule(1e-2, epochs * len(loader)), weight_decay=0.1
    )

    def loss_of(params: Params, batch: gp.Graph) -> jax.Array:
        labels = batch.sets["seeds"].features["label"]
        losses = optax.sigmoid_binary_cross_entropy(scores_of(params, batch), labels)
        return gp.masked_mean(losses, gp.mask(batch, "seeds"))

    def step(state: Any, batch: gp.Graph) -> tuple[Any, jax.Array]:
        loss, grads = jax.value_and_grad(loss_of)(state[0], batch)
        updates, moments = optimiser.update(grads, state[1], state[0])
        return (optax.apply_updates(state[0], updates), moments), loss

    params = init(rest.sets["movies"].num_rows)
    state = params, optimiser.init(params)
    for epoch in (bar := trange(epochs, unit="epoch")):
        state, losses = loader.scan(step, state, epoch)
        bar.set_postfix(loss=f"{losses.mean():.3f}")
    return state[0]


def evaluate(params: Params, graph: gp.Graph, test: Any) -> None:
    """On the whole graph, since each seed sees only its past. So does the baseline.

    A film's first rating is left out. No negative is that new, which would give it away.
    """
    ratings, model = graph.sets["ratings"], jax.jit(scores_of)
    by_film = np.sort(np.int64(ratings.receivers.values) << 32 | ratings.features["timestamp"])

    def earlier_ratings(films: np.ndarray, times: np.ndarray) -> np.ndarray:
        firsts = np.int64(films) << 32
        return by_film.searchsorted(firsts | times) - by_film.searchsorted(firsts)

    def ranks(batch: gp.Graph) -> tuple[jax.Array, np.ndarray]:
        films = gp.gather(batch, "seeds", batch.sets["movies"].features["id"], at="receivers")
        popularity = earlier_ratings(films, batch.sets["seeds"].features["now"])
        return gp.link_ranks(batch, model(params, batch)), gp.link_ranks(batch, popularity)

    test = test[earlier_ratings(test[:, 1], test.features["timestamp"]) > 0]
    features = {"now": test.features["timestamp"]}
    loader = loader_of(
        graph, test, TEST_NEGATIVES, time="timestamp", latest=True, features=features
    )
    ours, popular = (np.mean(1 / found[found != 0]) for found in loader.predict(ranks))
    print(f"held-out MRR: {ours:.3f} (most popular so far: {popular:.3f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", type=Path, help="a zip or a folder of the tables")
    parser.add_argument("--epochs", type=int, default=4)
    args = parser.parse_args()

    graph = read(args.path or synthetic())
    rest, held = gp.split_edges(graph, {"test": 0.1}, name="ratings", time="timestamp")
    evaluate(train(rest, args.epochs), graph, held["test"])


if __name__ == "__main__":
    main()
