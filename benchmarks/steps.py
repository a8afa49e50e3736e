"""Training steps with `layers` and `propagate`, beside `gather` and `aggregate`, and the peers."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

import graphpad as gp

from . import atoms, models, peers, sampling
from .data import load
from .models import FAST, PLAIN, TRIMMED, descent
from .sampling import Large, Pyg, hand_over
from .timing import Figure, Record, Times, figure, race, ratios, record

SEEDS, FANOUTS = 512, [15, 10, 5]
OLD, NEW = "gather and aggregate", "graphpad"
LAYERS = {"GraphSAGE": models.sage_layer, "GAT": models.gat_layer}


def run(rounds: int) -> Iterator[Record]:
    with sampling.pyg_process("pyg_steps.py") as pyg:
        skewed = sampling.synthetic(1_000_000, features=100)
        yield from sampled(skewed, "GraphSAGE", pyg, rounds, targets=(10, 4), with_limits=True)
        for large in filter(None, (sampling.coauthor_cs(100), sampling.tolokers())):
            for model in LAYERS:
                yield from sampled(large, model, pyg, rounds, targets=(2.5, 1.5))
        if wide := sampling.coauthor_cs():
            for model in LAYERS:
                yield from sampled(wide, model, None, min(rounds, 2), targets=(2.5, 1.5))
        yield from weighted_sums(100_000, 2_000_000, pyg, rounds)
        yield growth(100_000, 2_000_000)
        yield from on_copper(10, rounds)
        yield graph_epochs(*load("dd"), "GCN", pyg, rounds, target=1.3)
        yield graph_epochs(*load("hiv"), "GIN", pyg, min(rounds, 3), target=1)


class Programs:
    """Functions that must give the same result, each compiled from cold for its arguments."""

    def __init__(self, calls: Mapping[str, tuple[Any, ...]], rounds: int) -> None:
        self.compiled: dict[str, Any] = {}

        def compile_anew(name: str, _: int) -> None:
            jax.clear_caches()
            function, *arguments = calls[name]
            self.compiled[name] = jax.jit(function).lower(*arguments).compile()

        compilers = {name: functools.partial(compile_anew, name) for name in calls}
        self.seconds_to_compile = race(compilers, min(rounds, 3))
        self.contenders = {name: waiting(self.compiled[name], *calls[name][1:]) for name in calls}
        first, *others = (jax.tree.leaves(work(0)) for work in self.contenders.values())
        for other in others:
            for found, expected in zip(other, first, strict=True):
                np.testing.assert_allclose(found, expected, atol=1e-2 * abs(expected).max())

    def figures(
        self, times: Times, name: str, target: float, share: float | None = None
    ) -> list[Figure]:
        """How `name` compares with the old way. `share` is the target for its memory."""
        own, old = (temporary_bytes(self.compiled[key]) for key in (name, OLD))
        return [
            figure(f"times {OLD}", ratios(times, OLD, name), least=target),
            figure("share of its memory", own / old, most=share),
            figure("compiling, over it", ratios(self.seconds_to_compile, name, OLD), most=2),
        ]


def waiting(function: Callable[..., Any], *arguments: Any) -> Callable[[int], Any]:
    return lambda _: jax.block_until_ready(function(*arguments))


def temporary_bytes(compiled: Any) -> int:
    """What XLA sets aside beyond a program's arguments and results."""
    return compiled.memory_analysis().temp_size_in_bytes


def epochs(step: Any, params: Any, epoch: Callable[[int], Iterable[Any]]) -> Callable[[int], Any]:
    def work(number: int) -> Any:
        state = params
        for batch in epoch(number):
            state, _ = step(state, batch)
        return jax.block_until_ready(state)

    return work


def sampled(
    large: Large,
    model: str,
    pyg: Pyg | None,
    rounds: int,
    *,
    targets: tuple[float, float],
    with_limits: bool = False,
    limit: float = 60,
) -> Iterator[Record]:
    """A step on one sample that is already on the device, and then an epoch with its sampling."""
    seeds, size = large.seeds(SEEDS), {"batch_size": SEEDS, "fanouts": FANOUTS}
    sampler = gp.NodeSampler(large.dataset(), seeds, **size)
    loader = gp.Loader(sampler, budget := sampler.budget(quantile=0.99), seed=0)
    params = models.sampled_weights(large.x.shape[1], large.y.max() + 1)
    batch, work = jax.device_put(next(iter(loader))), f"{model}, {large.title}"
    ways = {OLD: PLAIN, NEW: FAST} | ({"trimming alone": TRIMMED} if with_limits else {})
    steps = {name: descent(models.sampled(way, LAYERS[model])) for name, way in ways.items()}
    programs = Programs({name: (step, params, batch) for name, step in steps.items()}, rounds)

    limits: dict[str, Callable[[int], Any]] = {}
    if with_limits:
        rows = budget.hops["nodes"][::-1]
        inputs = batch.nodes["x"][: rows[0]], batch.nodes["x"][-rows[0] :]
        dense = jax.jit(descent(models.dense_products(rows)))
        limits["dense products alone"] = waiting(dense, params, inputs)
    if pyg:
        hand_over(pyg, x=large.x, y=large.y, ends=large.ends, seeds=seeds)
    if pyg and with_limits:
        limits["PyG on ready-made CSR blocks"] = lambda _: pyg(work="ready_blocks", **size)
    times = race(programs.contenders | limits, 2 * rounds, limit=limit, repeat=True)
    over = [figure(f"over {name}", ratios(times, NEW, name)) for name in limits]
    yield record(f"{work}: a step", times, *programs.figures(times, NEW, targets[0]), *over)

    if pyg:
        ours = epochs(programs.compiled[NEW], params, loader.epoch)
        theirs = {"PyG": lambda _: pyg(work="sampled_epoch", model=model, **size)}
        times = race({NEW: ours} | theirs, rounds, limit=2 * limit)
        gain = figure("times PyG", ratios(times, "PyG", NEW), least=targets[1])
        yield record(
            f"{work}: an epoch, for each batch", sampling.per_batch(times, len(loader)), gain
        )


def random_edges(nodes: int, edges: int) -> tuple[np.ndarray, gp.Graph]:
    """Values of width 64, and a synthetic graph whose edges have weights and are in no order."""
    rng = np.random.default_rng(0)
    ends, weights = rng.integers(nodes, size=(2, edges), dtype=np.int32), rng.random(edges, "f4")
    graph = gp.Graph.from_edges(*ends, nodes, edges={"weight": weights})
    return rng.standard_normal((nodes, 64), np.float32), graph


def weighted_sums(
    nodes: int, edges: int, pyg: Pyg | None, rounds: int, limit: float = math.inf
) -> Iterator[Record]:
    x, graph = random_edges(nodes, edges)
    if pyg:
        ends = np.stack([graph.senders, graph.receivers])
        hand_over(pyg, x=x, ends=ends, weights=graph.edges["weight"])
    old, new = (jax.value_and_grad(models.weighted_sum(way)) for way in (PLAIN, FAST))
    values, as_given = jax.device_put((x, graph))
    for title, own, peer, targets in (
        ("in any order", as_given, "PyG's `edge_index`", (1.5, 9)),
        ("after `sort_edges`", gp.sort_edges(as_given), "PyG's sparse matrix", (3, 2.5)),
    ):
        programs = Programs({OLD: (old, values, as_given), NEW: (new, values, own)}, rounds)
        contenders = dict(programs.contenders)
        if pyg:
            request = {"work": "weighted_sum", "sparse": own is not as_given}
            contenders[peer] = lambda _, request=request: pyg(**request)
            np.testing.assert_allclose(pyg(**request)["loss"], contenders[NEW](0)[0], rtol=1e-3)
        times = race(contenders, 2 * rounds, limit=limit, repeat=True)
        figures = programs.figures(times, NEW, targets[0], share=1 / 5)
        if pyg:
            figures.append(figure(f"times {peer}", ratios(times, peer, NEW), least=targets[1]))
        yield record(f"A weighted sum of {edges:,} edges, {title}", times, *figures)


def growth(nodes: int, edges: int) -> Record:
    """An edge's own arrays take 12 bytes, and 16 after `sort_edges`. A message takes 256."""
    step, figures = jax.jit(jax.value_and_grad(models.weighted_sum(FAST))), []
    graphs = [random_edges(nodes, count) for count in (edges, 10 * edges)]
    for title, prepare in (("in any order", lambda graph: graph), ("sorted", gp.sort_edges)):
        few, many = (temporary_bytes(step.lower(x, prepare(g)).compile()) for x, g in graphs)
        figures += [
            figure(f"MB for {edges:,} edges, {title}", few / 1e6),
            figure(f"MB for ten times as many, {title}", many / 1e6),
            figure(f"bytes for each added edge, {title}", (many - few) / (9 * edges), most=12),
        ]
    return record("The memory of that weighted sum", {}, *figures)


def on_copper(side: int, rounds: int, limit: float = math.inf) -> Iterator[Record]:
    graph = gp.unpad(gp.VerletList(atoms.copper([side] * 3, seed=0), models.CUTOFF, skin=0).graph)
    arguments = jax.device_put((models.schnet_weights(), graph))
    for work, function_of, target, share in (
        ("Forces", models.forces, 2, 1 / 8),
        ("Training on forces", lambda way: jax.value_and_grad(models.force_error(way)), 1, 1 / 4),
    ):
        calls = {name: (function_of(way), *arguments) for name, way in ((OLD, PLAIN), (NEW, FAST))}
        programs = Programs(calls, rounds)
        times = race(programs.contenders, rounds, limit=limit, repeat=True)
        figures = programs.figures(times, NEW, target, share)
        yield record(f"{work}, {graph.n_node[0]:,} copper atoms", times, *figures)


def graph_epochs(
    title: str,
    data: gp.Dataset,
    model: str,
    pyg: Pyg | None,
    rounds: int,
    *,
    target: float,
    limit: float = math.inf,
) -> Record:
    layer, whole = {"GCN": models.gcn_layer, "GIN": models.gin_layer}[model], data.graph
    budget, params = gp.find_budget(data, 32), models.graph_weights(whole.nodes.shape[1])
    loader = gp.Loader(data, budget, seed=0)
    calls = {
        name: (descent(models.graph_classes(way.propagate, layer)), params, loader.example())
        for name, way in ((OLD, PLAIN), (NEW, FAST))
    }
    programs = Programs(calls, rounds)
    contenders = {name: epochs(programs.compiled[name], params, loader.epoch) for name in calls}
    if peers.installed("jraph"):
        import jraph

        loss = models.graph_classes(models.segment_sum, layer, jraph.get_graph_padding_mask)
        batches = peers.with_jraph(data, budget).epoch
        contenders["jraph"] = epochs(jax.jit(descent(loss)), params, batches)
    if pyg:
        firsts = np.repeat(whole.n_node.cumsum() - whole.n_node, whole.n_edge)
        ends, sizes = np.stack([whole.senders, whole.receivers]) - firsts, data.sizes
        hand_over(
            pyg,
            x=whole.nodes,
            y=whole.globals,
            ends=ends,
            n_node=sizes["nodes"],
            n_edge=sizes["edges"],
        )
        contenders["PyG"] = lambda _: pyg(work="graph_epoch", model=model, batch_size=32)
    times = race(contenders, rounds, limit=limit)
    others = [figure(f"times {name}", ratios(times, name, NEW)) for name in list(contenders)[2:]]
    figures = programs.figures(times, NEW, target)
    return record(f"{model}, an epoch of {title}, 32 a batch", times, *figures, *others)
