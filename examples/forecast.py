"""Predict from a database whether a driver will fail to finish a race in the next 30 days.

python examples/forecast.py         # synthetic tables
python examples/forecast.py f1.zip  # the Formula 1 tables of Ergast
"""

import argparse
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import scipy.stats
from tqdm import trange

import graphpad as gp

WIDTH, MONTH = 32, 30 * 86400
SECONDS = np.float32([1, 4, 16, 64]) * MONTH
REFERENCES = {"raceId": "races", "driverId": "drivers", "constructorId": "teams"}

# A driver's latest results, the teams of those, and the latest results of those teams.
PATH = {
    "results__driverId__drivers": [20, 0, 0],
    "teams__rev_constructorId__results": [0, 1, 0],
    "results__constructorId__teams": [0, 0, 20],
}

Params = dict[str, jax.Array]


def synthetic(races: int = 500, drivers: int = 24) -> dict[str, pd.DataFrame]:
    """Cars fail at a rate that drifts for each team, and the drivers change teams."""
    rng = np.random.default_rng(0)
    teams = np.repeat([rng.permutation(drivers) // 4 for _ in range(races // 20)], 20, axis=0)
    drift = 2 * np.sin(np.arange(races)[:, None] / 20 + rng.uniform(0, 7, drivers // 4)[teams])
    places = np.where(rng.logistic(size=teams.shape) < drift - 1.5, np.nan, 1 + teams)
    race, driver = np.indices(teams.shape).reshape(2, -1)
    results = {"raceId": race, "driverId": driver, "constructorId": teams.ravel()}
    results |= {"position": places.ravel(), "grid": 1 + driver}
    dates = pd.date_range("2000-01-01", periods=races, freq="14D")
    return {
        "races": pd.DataFrame({"raceId": range(races), "date": dates}),
        "drivers": pd.DataFrame({"driverId": range(drivers)}),
        "results": pd.DataFrame(results),
    }


def read(tables: Path | dict[str, pd.DataFrame]) -> gp.Graph:
    """A result has no date of its own, so it takes that of its race."""
    graph = gp.io.read_relational(
        tables,
        keys={"races": "raceId", "drivers": "driverId"},
        references={"results": REFERENCES},
        columns={"races": ["date"], "drivers": [], "results": ["position", "grid"]},
    )[0]
    given, dates = graph.sets["results"].features, graph.sets["races"].features["date"]
    places = np.nan_to_num(given["position"], nan=0), np.nan_to_num(given["grid"], nan=0)
    features = {
        "date": gp.gather(graph, "results__raceId__races", dates, at="receivers"),
        "x": np.float32(np.column_stack([np.isnan(given["position"]), *np.divide(places, 20)])),
    }
    return graph.with_features("results", features)


def questions(graph: gp.Graph) -> pd.DataFrame:
    """A row for each driver and each span of 30 days in which they race. A failure has no place."""
    results = graph.sets["results"].features
    table = {"driver": graph.sets["results__driverId__drivers"].receivers.values}
    table |= {"start": results["date"] // MONTH * MONTH, "fails": results["x"][:, 0]}
    spans = pd.DataFrame(table).groupby(["driver", "start"])["fails"].agg(["sum", "count"])
    before = spans.groupby("driver").cumsum() - spans
    past_rate = (before["sum"] + 0.5) / (before["count"] + 1)  # It is a half for a newcomer.
    return pd.DataFrame({"fails": spans["sum"] > 0, "past_rate": past_rate}).reset_index()


def loader_of(graph: gp.Graph, rows: pd.DataFrame) -> gp.Loader:
    edge_sets = [name for name, rows in graph.sets.items() if isinstance(rows, gp.EdgeSet)]
    sampler = gp.NodeSampler(
        graph,
        rows["driver"],
        {name: PATH.get(name, [0, 0, 0]) for name in edge_sets},
        batch_size=128,
        name="drivers",
        features={"fails": rows["fails"]},
        time="date",
        seed_times=rows["start"],
        latest=True,
    )
    return gp.Loader(sampler, sampler.budget(quantile=0.99), seed=0)


def logits_of(params: Params, batch: gp.Graph) -> jax.Array:
    """Messages go from the teams' results along `PATH`, back to the driver."""
    results = batch.sets["results"].features
    recent = jnp.exp(-results["age"][:, None] / SECONDS[None])
    own = jax.nn.relu(
        jnp.hstack([results["x"], recent, recent * results["x"][:, :1]]) @ params["in"]
    )
    teams = gp.propagate(batch, "results__constructorId__teams", own, "mean")
    of_team = gp.propagate(batch, "teams__rev_constructorId__results", teams)
    both = jax.nn.relu(jnp.hstack([own, of_team]) @ params["hidden"])
    drivers = gp.propagate(batch, "results__driverId__drivers", both, "mean")
    return gp.gather(batch, "seeds", drivers, at="node") @ params["out"] + params["bias"]


def train(loader: gp.Loader, epochs: int) -> Params:
    rng, inputs = np.random.default_rng(0), 3 + 2 * len(SECONDS)
    shapes = {"in": (inputs, WIDTH), "hidden": (2 * WIDTH, WIDTH), "out": (WIDTH,), "bias": ()}
    params = {name: jnp.asarray(rng.normal(0, 0.2, shape), "f4") for name, shape in shapes.items()}
    optimiser = optax.adam(optax.cosine_decay_schedule(1e-2, epochs * len(loader)))

    def loss_of(params: Params, batch: gp.Graph) -> jax.Array:
        fails = batch.sets["seeds"].features["fails"]
        losses = optax.sigmoid_binary_cross_entropy(logits_of(params, batch), fails)
        return gp.masked_mean(losses, gp.mask(batch, "seeds"))

    def step(state: Any, batch: gp.Graph) -> tuple[Any, jax.Array]:
        loss, grads = jax.value_and_grad(loss_of)(state[0], batch)
        updates, moments = optimiser.update(grads, state[1])
        return (optax.apply_updates(state[0], updates), moments), loss

    state = params, optimiser.init(params)
    for epoch in (bar := trange(epochs, unit="epoch")):
        state, losses = loader.scan(step, state, epoch)
        bar.set_postfix(loss=f"{losses.mean():.3f}")
    return state[0]


def auc(scores: np.ndarray, labels: np.ndarray) -> float:
    wins = scipy.stats.mannwhitneyu(scores[labels], scores[~labels]).statistic
    return wins / (labels.sum() * (~labels).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", type=Path, help="a zip or a folder of the tables")
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()

    graph = read(args.path or synthetic())
    rows = questions(graph)
    is_late = rows["start"] >= rows["start"].quantile(0.8)
    params, test = train(loader_of(graph, rows[~is_late]), args.epochs), rows[is_late]
    logits = loader_of(graph, test).predict(jax.jit(lambda batch: logits_of(params, batch)))
    ours, past = (auc(np.asarray(x), test["fails"].to_numpy()) for x in (logits, test["past_rate"]))
    print(f"held-out AUC: {ours:.3f} (the driver's past rate: {past:.3f})")


if __name__ == "__main__":
    main()
