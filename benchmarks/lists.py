"""Batching Python lists and streams of graphs, checks included."""

from collections.abc import Iterator

import jraph

import graphpad as gp

from . import peers
from .data import load
from .timing import Record, figure, race, ratios, record


def run(rounds: int) -> Iterator[Record]:
    title, data = load("hiv")
    budget, graphs = gp.find_budget(data, 32), list(data)
    tuples = [gp.interop.to_jraph(graph) for graph in graphs]
    sizes = budget["nodes"], budget["edges"], budget.graphs
    groups = [ids[ids >= 0].tolist() for ids in gp.plan(data, budget, seed=0).ids]

    def from_jraph(batch: jraph.GraphsTuple) -> gp.Graph:
        return gp.interop.from_jraph(batch, padded=True)

    def our_batches(_: int) -> Iterator[gp.Graph]:
        return (gp.batch([graphs[i] for i in ids], budget) for ids in groups)

    def their_batches(_: int) -> Iterator[jraph.GraphsTuple]:
        return (
            jraph.pad_with_graphs(jraph.batch_np([tuples[i] for i in ids]), *sizes)
            for ids in groups
        )

    for work, ours, theirs in (
        ("`gp.batch(list, budget)`", our_batches, their_batches),
        (
            "`gp.pack`",
            lambda _: gp.pack(graphs, budget),
            lambda _: jraph.dynamically_batch(iter(tuples), *sizes),
        ),
    ):
        pipelines = {
            "graphpad": peers.Pipeline(ours, lambda g: g),
            "jraph": peers.Pipeline(theirs, from_jraph),
        }
        peers.check_same_graphs(data, pipelines)
        times = race(
            {name: lambda i, p=p: p.read(p.epoch(i)) for name, p in pipelines.items()}, 3 * rounds
        )
        speed = figure("times jraph", ratios(times, "jraph", "graphpad"), least=1.5)
        yield record(f"{work}, {title}, 32 a batch", times, speed)
