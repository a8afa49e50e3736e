"""One graph over four devices, beside the whole graph and the way that gathers all nodes."""

import functools
import importlib.util
import lzma
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.extend
import numpy as np
import scipy.spatial

import graphpad as gp

from .models import descent, matrices
from .readers import peak_memory
from .steps import temporary_bytes, waiting
from .timing import Record, figure, race, ratios, record

AXIS, FEATURES = "parts", 4
HALO, ALL = "halo exchange", "all-gather"


def run(rounds: int) -> Iterator[Record]:
    jax.config.update("jax_num_cpu_devices", 4)
    for title, graph in filter(None, (roads(), mesh(1_000_000))):
        for model in MODELS:
            yield step(title, graph, model, jax.devices(), rounds)
        yield halos(title, graph, (4, 8, 64, 512))
    yield cutting(1_670_000, min(rounds, 3))


def with_features(senders: np.ndarray, receivers: np.ndarray, count: int, **nodes: Any) -> gp.Graph:
    x, y = np.random.default_rng(0).standard_normal((2, count, FEATURES), np.float32)
    return gp.Graph.from_edges(senders, receivers, count, nodes={"x": x, "y": y, **nodes})


def roads() -> tuple[str, gp.Graph] | None:
    if not os.environ.get("GRAPHPAD_DATA"):
        return None
    with lzma.open(Path(os.environ["GRAPHPAD_DATA"], "large", "road-ny.gr.xz"), "rt") as file:
        ends = np.loadtxt(file, np.int32, skiprows=1).T - 1
    return "New York's roads", with_features(*np.hstack([ends, ends[::-1]]), ends.max() + 1)


def mesh(count: int) -> tuple[str, gp.Graph]:
    """The triangles between random points, which are numbered in no order."""
    points = np.random.default_rng(0).random((count, 2))
    splits, senders = scipy.spatial.Delaunay(points).vertex_neighbor_vertices
    receivers = np.arange(count).repeat(np.diff(splits))
    graph = with_features(senders, receivers, count, positions=np.float32(points))
    return f"a synthetic mesh of {count:,} nodes", graph


def sage(layers: Any, graph: gp.Graph, h: jax.Array, fetch: Callable[..., Any]) -> jax.Array:
    for own, sent in layers:
        h = jax.nn.relu(h @ own + gp.propagate(graph, "edges", fetch(h), "mean") @ sent)
    return h


def edge_states(layers: Any, graph: gp.Graph, h: jax.Array, fetch: Callable[..., Any]) -> jax.Array:
    """As in MeshGraphNets, each edge keeps a state, so all messages are in memory."""
    state = 0
    for own, sent in layers:
        gaps = gp.gather(graph, "edges", fetch(h)) - gp.gather(graph, "edges", h, at="receivers")
        state += jax.nn.relu((state + gaps) @ sent)
        h += jax.nn.relu(gp.aggregate(graph, "edges", state, "mean") @ own)
    return h


MODELS = {"GraphSAGE": (sage, 64), "Edge states": (edge_states, 16)}


def loss_of(model: str, params: Any, graph: gp.Graph, *, by_hand: bool = False) -> jax.Array:
    def fetch(h: jax.Array) -> jax.Array:
        return jax.lax.all_gather(h, AXIS, tiled=True) if by_hand else h

    h = MODELS[model][0](params["layers"], graph, graph.nodes["x"] @ params["in"], fetch)
    errors = (h @ params["out"] - graph.nodes["y"]) ** 2
    return gp.masked_mean(errors, gp.mask(graph, "nodes"), axis_name=AXIS if by_hand else None)


def for_all_gather(graph: gp.Graph, parts: gp.Graph) -> gp.Graph:
    """Ordinary graphs with the rows of the parts, whose senders point into all parts' nodes."""
    count, rows = gp.mask(parts, "nodes").shape
    places = gp.unpartition(parts, "nodes", np.arange(count * rows))
    budget = gp.Budget(2, {"nodes": rows, "all": count * rows, "edges": parts.receivers.shape[1]})
    owners, shards = places[graph.receivers] // rows, []
    for number, part in enumerate(gp.unstack(parts)):
        (nodes,), is_own = part.n_node, owners == number
        senders = gp.Index(places[graph.senders[is_own]], "all")
        receivers = gp.Index(places[graph.receivers[is_own]] % rows, "nodes")
        sets = {
            "nodes": gp.NodeSet(nodes, {key: x[:nodes] for key, x in part.nodes.items()}),
            "all": gp.NodeSet(count * rows - 1),
            "edges": gp.EdgeSet(is_own.sum(), senders, receivers),
        }
        shards.append(gp.pad(gp.Graph(sets), budget))
    return gp.stack(shards)


def bytes_received(jaxpr: Any, count: int) -> float:
    """The bytes of rows that one of `count` devices gets from the others, padding included."""
    total = sum(bytes_received(inner, count) for inner in jax.extend.core.subjaxprs(jaxpr))
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if name in ("all_gather", "reduce_scatter", "all_to_all", "ppermute"):
            arrays = [x.aval for x in (*equation.invars, *equation.outvars)]
            size = max(x.size * x.dtype.itemsize for x in arrays)
            total += size if name == "ppermute" else size * (count - 1) / count
    return total


def real_share(parts: gp.Graph) -> float:
    return min(gp.mask(parts, name).mean() for name in parts.sets)


def step(
    title: str,
    graph: gp.Graph,
    model: str,
    devices: Sequence[Any],
    rounds: int,
    limit: float = math.inf,
) -> Record:
    """A step of three layers, with its gradients."""
    count, width = len(devices), MODELS[model][1]
    layers = [[(width, width), (width, width)]] * 3
    params = matrices({"in": (FEATURES, width), "layers": layers, "out": (width, FEATURES)})
    sharding = jax.NamedSharding(jax.sharding.Mesh(devices, (AXIS,)), jax.P(AXIS))
    parts, contenders, received, memory = gp.partition(graph, count), {}, {}, {}
    for name, shards in {HALO: parts, ALL: for_all_gather(graph, parts)}.items():
        own = descent(functools.partial(loss_of, model, by_hand=name == ALL))
        mapped = jax.shard_map(
            lambda params, shards, own=own: own(params, *gp.unstack(shards)),
            mesh=sharding.mesh,
            in_specs=(jax.P(), jax.P(AXIS)),
            out_specs=jax.P(),
        )
        arguments = params, jax.device_put(shards, sharding)
        traced = jax.jit(mapped).trace(*arguments)
        compiled = traced.lower().compile()
        received[name], memory[name] = (
            bytes_received(traced.jaxpr, count),
            temporary_bytes(compiled),
        )
        contenders[name] = waiting(compiled, *arguments)
    arguments = params, jax.device_put(graph)
    whole = jax.jit(descent(functools.partial(loss_of, model))).lower(*arguments).compile()
    contenders["the whole graph on one device"] = waiting(whole, *arguments)
    expected, *others = (jax.tree.leaves(work(0)) for work in reversed(contenders.values()))
    for other in others:
        for found, wanted in zip(other, expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-5)

    times, total = race(contenders, rounds, limit=limit), temporary_bytes(whole)
    targets = count == 4
    return record(
        f"{model}, {title}, in {count} parts",
        times,
        figure("time over the all-gather's", ratios(times, HALO, ALL), most=1),
        figure(
            "memory over the whole graph's", memory[HALO] / total, most=0.3 if targets else None
        ),
        figure("the same with an all-gather", memory[ALL] / total),
        figure("bytes over the all-gather's", received[HALO] / max(received[ALL], 1), most=0.05),
        figure("real share of the rows", real_share(parts), least=0.9),
    )


def halo_rows(graph: gp.Graph, parts: gp.Graph) -> tuple[int, float]:
    """The rows that all parts need from others, and those that they get, padding included."""
    count, rows = gp.mask(parts, "nodes").shape
    owners = gp.unpartition(parts, "nodes", np.arange(count).repeat(rows))
    is_far = owners[graph.senders] != owners[graph.receivers]
    needed = len(
        np.unique((graph.senders.astype(np.int64) * count + owners[graph.receivers])[is_far])
    )
    fetch = jax.shard_map(
        lambda own: gp.gather(own, "edges", gp.mask(own, "nodes")),  # A row takes one byte.
        mesh=jax.sharding.AbstractMesh((count,), (AXIS,), (jax.sharding.AxisType.Auto,)),
        in_specs=jax.P(AXIS),
        out_specs=jax.P(AXIS),
    )
    return needed, count * bytes_received(jax.make_jaxpr(fetch)(parts).jaxpr, count)


def ways_to_cut(graph: gp.Graph) -> dict[str, Any]:
    ways = {"by default": None}
    if "positions" in graph.nodes:
        ways["by positions"] = graph.nodes["positions"]
    return ways | ({"with METIS": "metis"} if importlib.util.find_spec("pymetis") else {})


def halos(title: str, graph: gp.Graph, counts: Sequence[int]) -> Record:
    figures, nodes = [], int(graph.n_node[0])
    for count in counts:
        for way, by in ways_to_cut(graph).items():
            needed, padded = halo_rows(graph, parts := gp.partition(graph, count, by=by))
            figures += [
                figure(f"{count} parts, {way}: halo, % of nodes", 100 * needed / nodes),
                figure(f"{count} parts, {way}: padded halo over it", padded / needed),
                figure(f"{count} parts, {way}: real share of the rows", real_share(parts)),
            ]
    return record(f"The halos of {title}", {}, *figures)


def cutting(nodes: int, rounds: int) -> Record:
    """`partition` of a mesh, and of one that is a quarter as large."""
    (_, small), (_, large) = mesh(nodes // 4), mesh(nodes)
    calls = {"a quarter of it": functools.partial(gp.partition, small, 4)}
    for way, by in ways_to_cut(large).items():
        calls[f"4 parts, {way}"] = functools.partial(gp.partition, large, 4, by=by)
    calls["512 parts, by default"] = functools.partial(gp.partition, large, 512)
    times = race({name: lambda _, call=call: call() for name, call in calls.items()}, rounds)
    few, many = (peak_memory(calls[name]) for name in ("a quarter of it", "4 parts, by default"))
    return record(
        f"Partitioning {len(large.senders):,} edges",
        times,
        figure("time over a quarter's", ratios(times, "4 parts, by default", "a quarter of it")),
        figure("peak memory over a quarter's", many / few),
        figure("peak bytes for each edge", many / len(large.senders)),
    )
