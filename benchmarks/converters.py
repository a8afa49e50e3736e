"""Whole datasets from other libraries, beside PyG's own iteration and one graph at a time."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import networkx as nx
import numpy as np

import graphpad as gp

from .data import load
from .timing import Record, drain, figure, race, ratios, record

STORED_GRAPHS = 40_000
LISTED_GRAPHS = 4_000


def pyg_objects(data: gp.Dataset) -> list[Any]:
    """With int64 features, as PyG and OGB keep molecules."""
    return [gp.interop.to_pyg(graph).apply(lambda tensor: tensor.long()) for graph in data]


def in_memory_dataset(objects: Sequence[Any]) -> Any:
    from torch_geometric.data import InMemoryDataset

    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(objects)
    return dataset


def networkx_graph(graph: gp.Graph) -> nx.DiGraph:
    """With node features only."""
    return nx.DiGraph(gp.interop.to_networkx(graph.replace(edges=None)))


def check_same(first: gp.Dataset, second: gp.Dataset) -> None:
    pairs = zip(jax.tree.leaves(first.graph), jax.tree.leaves(second.graph), strict=True)
    if not all(np.array_equal(a, b) for a, b in pairs):
        raise RuntimeError("two ways of converting gave different graphs")


def stored(title: str, data: gp.Dataset, objects: Sequence[Any], rounds: int) -> Record:
    """Each slice of the dataset is new, so PyG has not yet cached any of its graphs."""
    dataset = in_memory_dataset(objects)
    shuffled = dataset[np.random.default_rng(0).permutation(len(dataset))]
    check_same(gp.interop.from_pyg(dataset), data)
    tenth = "PyG iterates over a tenth"
    contenders = {
        "graphpad": lambda _: gp.interop.from_pyg(dataset),
        "graphpad, shuffled": lambda _: gp.interop.from_pyg(shuffled),
        tenth: lambda _: drain(dataset[: len(dataset) // 10]),
    }
    times = race(contenders, rounds)
    return record(
        f"An `InMemoryDataset` of {len(dataset):,} graphs, {title}",
        times,
        figure("PyG's time for a tenth over ours", ratios(times, tenth, "graphpad"), least=1),
        figure("the same, shuffled", ratios(times, tenth, "graphpad, shuffled")),
    )


def listed(work: str, convert: Callable[[Any], Any], objects: Sequence[Any], rounds: int) -> Record:
    def one_at_a_time(_: int) -> gp.Dataset:
        return gp.Dataset.from_graphs(map(convert, objects))

    check_same(convert(objects), one_at_a_time(0))
    contenders = {"by column": lambda _: convert(objects), "one at a time": one_at_a_time}
    times = race(contenders, min(rounds, 3))
    speed = figure("times one at a time", ratios(times, "one at a time", "by column"))
    return record(work, times, speed)


def run(rounds: int) -> Iterator[Record]:
    title, data = load("hiv")
    data = data.subset(range(STORED_GRAPHS))
    objects = pyg_objects(data)
    yield stored(title, data, objects, rounds)

    few = list(data.subset(range(LISTED_GRAPHS)))
    from_jraph = functools.partial(gp.interop.from_jraph, padded=False)
    for library, convert, items in (
        ("PyG", gp.interop.from_pyg, objects[:LISTED_GRAPHS]),
        ("jraph", from_jraph, [gp.interop.to_jraph(graph) for graph in few]),
        ("NetworkX", gp.interop.from_networkx, [networkx_graph(graph) for graph in few]),
    ):
        yield listed(f"A list of {len(items):,} {library} graphs, {title}", convert, items, rounds)
