"""One model gives the values and gradients of the whole graph on its parts."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphpad as gp
from graphpad._ops.messages import compiled
from graphpad._partition import exchange

import parted
from messages import assert_close
from parted import assert_whole, mapped

MATRIX = parted.floats(np.random.default_rng(0), 3, 3)
slow = functools.partial(pytest.param, marks=pytest.mark.slow)


def features_of(graph):
    return {name: rows.features["x"] for name, rows in graph.sets.items()}


def with_x(graph, features):
    for name, x in features.items():
        graph = graph.add_features(name, {"x": x})
    return graph


def total_and_results(matrix, graph):
    out = parted.every_operation(matrix, graph)
    return parted.total_of(graph, out), out


def results_and_gradients(model, graph):
    def first(matrix, features):
        total, out = model(matrix, with_x(graph, features))
        return total.ravel()[0], out

    return jax.jit(jax.grad(first, (0, 1), has_aux=True))(MATRIX, features_of(graph))


@pytest.mark.parametrize(
    ("make", "count", "by", "way"),
    [
        (parted.directed, 4, "random", "shard_map"),
        slow(parted.directed, 1, None, "vmap"),
        slow(parted.directed, 2, "metis", "pmap"),
        slow(parted.typed, 3, "random", "vmap"),
        slow(parted.typed, 4, None, "shard_map"),
        slow(parted.crystal, 5, "positions", "vmap"),
        slow(parted.directed, 6, None, "vmap"),
        slow(parted.nearest, 7, "random", "vmap"),
        slow(parted.nearest, 8, "positions", "vmap"),
    ],
)
def test_every_operation(make, count, by, way):
    graph = make(count)
    if by == "random":
        by = parted.random_assignment(graph, count, seed=count)
    elif by == "positions":
        by = graph.nodes["positions"]
    parts = gp.partition(graph, count, by=by)
    (by_matrix, by_rows), out = results_and_gradients(total_and_results, graph)
    found = results_and_gradients(mapped(way, total_and_results, count), parts)
    assert_whole(parts, found[1], out)
    assert_whole(parts, found[0][1], by_rows)
    assert_close(found[0][0], by_matrix, 1e-4)


def energy_of(matrix, graph, vectors):
    """The mean over all atoms reaches each atom, and is also read out by itself."""
    lengths = jnp.linalg.norm(vectors, axis=1)
    h = gp.propagate(graph, "edges", graph.nodes["x"] @ matrix, weights=jnp.exp(-lengths))
    mean = jnp.tanh(gp.pool(graph, "nodes", h, "mean") @ matrix + graph.globals["x"])
    h = gp.propagate(graph, "edges", jnp.sin(h + gp.broadcast(graph, "nodes", mean)), "mean")
    energies = gp.pool(graph, "nodes", (h**2).sum(axis=1)) + (mean**2).sum(axis=1)
    return jnp.where(gp.mask(graph), energies, 0)


def potential(matrix, graph):
    def total(positions, cell):
        return energy_of(matrix, graph, gp.edge_vectors(graph, positions, cell)).sum()

    slopes, by_cell = jax.grad(total, (0, 1))(graph.nodes["positions"], graph.globals["cell"])
    loss = gp.masked_mean(slopes**2, gp.mask(graph, "nodes"))
    return loss, {"nodes": -slopes, "globals": by_cell}


@pytest.mark.parametrize(
    ("way", "count", "in_blocks"),
    [("vmap", 5, False), slow("shard_map", 4, False), slow("shard_map", 3, True)],
)
def test_forces_inside_the_map_and_training_on_them(way, count, in_blocks, monkeypatch):
    graph = gp.sort_edges(parted.crystal(0))
    parts = gp.partition(graph, count, by=parted.random_assignment(graph, count, seed=1))
    (by_matrix, _), out = results_and_gradients(potential, graph)
    if in_blocks:
        monkeypatch.setattr(compiled, "_block_for", lambda *_, **__: 16)
    found = results_and_gradients(mapped(way, potential, count), parts)
    assert_whole(parts, found[1], out)
    assert_close(found[0][0], by_matrix, 1e-4)


@pytest.mark.parametrize("way", ["vmap", slow("shard_map")])
def test_an_exchange_in_rounds(way):
    """Four parts would use one collective, so for the devices the rounds are forced."""
    senders = np.arange(48)
    ring = gp.Graph.from_edges(np.r_[senders, 0], np.r_[(senders + 2) % 48, 30], 48)
    graph = parted.with_random_features(ring, 0)
    count = 8 if way == "vmap" else 4
    with pytest.MonkeyPatch.context() as patch:
        if way == "shard_map":
            patch.setattr(exchange, "_MOST_PADDING", 0)
        parts = gp.partition(graph, count, by=senders * count // 48)
    assert len(parts.senders.rounds) == 2

    def model(matrix, graph):
        h = gp.propagate(graph, "edges", graph.nodes["x"] @ matrix, weights=graph.edges["x"])
        out = gp.aggregate(graph, "edges", gp.gather(graph, "edges", h) ** 2, at="senders")
        return gp.pool(graph, "nodes", jnp.sin(out)).sum(), {"nodes": out}

    (_, by_rows), out = results_and_gradients(model, graph)
    (_, found_by_rows), found = results_and_gradients(mapped(way, model, count), parts)
    assert_whole(parts, found, out)
    assert_whole(parts, found_by_rows, by_rows)
