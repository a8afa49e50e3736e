"""Dense attention over batches of like-sized graphs, beside one budget for all."""

from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

import graphpad as gp
from examples import transformer

from .data import load
from .timing import Record, figure, race, ratios, record

PART = 3000  # graphs in the timed epochs, because a whole one with one budget takes minutes


def one_budget(data: gp.Dataset) -> list[gp.Budget]:
    """The default budget, with as many slots as the largest graph has nodes."""
    largest = int(data.sizes["nodes"].max())
    return [gp.find_budget(data, 32).replace(max_per_graph={"nodes": largest})]


def real_cells(data: gp.Dataset, budgets: Sequence[gp.Budget]) -> float:
    """The percentage of an epoch's `[graph, slot, slot]` cells that pair two real nodes."""
    cells = np.array([b.graphs * b.max_per_graph["nodes"] ** 2 for b in budgets])
    real = (data.sizes["nodes"].astype(np.int64) ** 2).sum()
    return 100 * real / cells[gp.plan(data, budgets, seed=0).bucket].sum()


def trainer(data: gp.Dataset, budgets: Sequence[gp.Budget]) -> Callable[[int], None]:
    loader, step = gp.Loader(data, budgets, seed=0), transformer.make_step(budgets)
    start = transformer.initial_state(data[0].nodes.shape[1], classes=2)

    def epoch(number: int) -> None:
        state = start
        for batch in loader.epoch(number):
            state, _ = step(state, batch)
        jax.block_until_ready(state)

    return epoch


def run(rounds: int) -> Iterator[Record]:
    title, data = load("hiv")
    yield record(
        f"{title}, 32 a batch",
        {},
        figure("real cells with one budget, %", real_cells(data, one_budget(data))),
        figure(
            "real cells in 8 buckets, %",
            real_cells(data, gp.find_buckets(data, 8, batch_size=32)),
            least=55,
        ),
    )

    part = data.subset(np.random.default_rng(0).permutation(len(data))[:PART]).graph
    part = gp.Dataset(
        part.replace(
            nodes=part.nodes.astype(np.float32), edges=None, globals=part.globals.astype(np.int32)
        )
    )
    budgets = {"8 buckets": gp.find_buckets(part, 8, batch_size=32), "one budget": one_budget(part)}
    times = race({name: trainer(part, each) for name, each in budgets.items()}, min(rounds, 3))
    yield record(
        f"The transformer's epoch on {PART:,} of its graphs",
        times,
        figure("nodes in the largest", part.sizes["nodes"].max()),
        figure("times one budget", ratios(times, "one budget", "8 buckets"), least=10),
    )
