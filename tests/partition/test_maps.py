"""The ways of mapping over parts, and what a part shows inside its map."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphpad as gp

import parted
from messages import assert_close
from parted import assert_whole, mapped, mesh_of

GRAPH = parted.directed(0)
MATRIX = parted.floats(np.random.default_rng(0), 3, 3)


def cut(count, **options):
    return gp.partition(GRAPH, count, by=np.arange(23) % count, **options)


def model(matrix, graph):
    h = gp.propagate(graph, "edges", jnp.tanh(graph.nodes["x"] @ matrix), "mean")
    return h - gp.broadcast(graph, "nodes", gp.pool(graph, "nodes", h, "max") @ matrix)


def loss_by_rows(matrix, graph):
    return gp.masked_mean(model(matrix, graph) ** 2, gp.mask(graph, "nodes"))


def loss_by_graph(matrix, graph):
    """It reads the globals, the sizes and the mask, which are copies on each part."""
    mean = gp.pool(graph, "nodes", model(matrix, graph)) / jnp.float32(graph.n_node[:, None])
    errors = ((mean @ matrix - graph.globals["x"]) ** 2).sum(axis=1)
    return jnp.where(gp.mask(graph), errors, 0).sum() * jnp.float32(graph.sets["edges"].sizes[0])


@pytest.mark.parametrize("loss", [loss_by_rows, loss_by_graph])
def test_a_step_inside_shard_map_or_pmap(loss):
    step = jax.value_and_grad(loss)
    expected = jax.jit(step)(MATRIX, GRAPH)
    on_device = jax.shard_map(
        lambda matrix, parts: step(matrix, *gp.unstack(parts)),
        mesh=jax.make_mesh((4,), ("parts",)),
        in_specs=(jax.P(), jax.P("parts")),
        out_specs=jax.P(),
    )
    parts = jax.device_put(
        cut(4), jax.NamedSharding(jax.make_mesh((4,), ("parts",)), jax.P("parts"))
    )
    assert_close(jax.jit(on_device)(MATRIX, parts), expected)
    averaged = mapped("pmap", lambda *both: jax.lax.pmean(step(*both), "parts"), 4)(MATRIX, cut(4))
    assert_close(jax.tree.map(lambda x: np.asarray(x)[3], averaged), expected)


def test_more_parts_than_devices():
    expected, mesh = jax.jit(model)(MATRIX, GRAPH), jax.sharding.Mesh(jax.devices(), ("devices",))
    parts = jax.device_put(cut(8), jax.NamedSharding(mesh, jax.P("devices")))
    assert_whole(
        parts, {"nodes": jax.jit(mapped("vmap", model, 8))(MATRIX, parts)}, {"nodes": expected}
    )

    def nested(function):
        inner = jax.vmap(function, (None, 0), axis_name="parts")
        specs = {"in_specs": (jax.P(), jax.P("devices")), "out_specs": jax.P("devices")}
        return jax.jit(jax.shard_map(inner, mesh=mesh, **specs))

    parts = cut(8, axis_name=("devices", "parts"))
    assert_close(gp.unpartition(parts, "nodes", nested(model)(MATRIX, parts)), expected)
    found = jax.grad(lambda matrix: nested(loss_by_graph)(matrix, parts)[0])(MATRIX)
    assert_close(found, jax.jit(jax.grad(loss_by_graph))(MATRIX, GRAPH))
    with pytest.raises(ValueError, match="8 parts, but the axis 'parts' has 2 places.*both names"):
        nested(model)(MATRIX, cut(8))


def test_shard_map_may_keep_its_leading_axis_or_join_the_results():
    specs = {"mesh": mesh_of(4), "in_specs": jax.P("parts"), "out_specs": jax.P("parts")}
    parts, expected = cut(4), jax.jit(model)(MATRIX, GRAPH)
    for function in (lambda p: model(MATRIX, p), lambda p: model(MATRIX, *gp.unstack(p))):
        found = jax.jit(jax.shard_map(function, **specs))(parts)
        assert_close(gp.unpartition(parts, "nodes", found), expected)


def test_a_scan_carries_a_part_with_new_features():
    def layer(graph, _):
        (only,) = gp.layers(graph, 1)
        h = gp.trim(only, "nodes", model(MATRIX, graph))
        sets = dict(graph.sets, nodes=graph.sets["nodes"].replace(features={"x": h}))
        return graph.replace(sets=sets, globals={"x": gp.pool(graph, "nodes", h)}), None

    def deep(_, graph):
        graph, _ = jax.lax.scan(jax.checkpoint(layer), graph, length=2)
        return {"nodes": graph.nodes, "globals": graph.globals}

    found = jax.jit(mapped("shard_map", deep, 4))(None, cut(4))
    assert_whole(cut(4), found, jax.jit(deep)(None, GRAPH))


def test_other_maps_may_lie_inside_or_outside():
    def slopes(matrices, graph):
        def total(x, matrix):
            return gp.pool(graph, "nodes", model(matrix, graph.replace(nodes={"x": x})) ** 2).sum()

        return jax.vmap(jax.grad(total), (None, 0), 1)(graph.nodes["x"], matrices)

    matrices = np.stack([MATRIX, MATRIX.T])
    expected = jax.jit(slopes)(matrices, GRAPH)
    outer = jax.vmap(mapped("vmap", slopes, 3), (0, None))
    assert_close(
        gp.unpartition(cut(3), "nodes", jax.jit(outer)(matrices[None], cut(3))[0]), expected
    )


def test_inside_vmap_a_gradient_that_bypasses_broadcast_is_nan():
    def slopes(_, graph):
        def total(x):
            return gp.pool(graph, "nodes", (x * gp.pool(graph, "nodes", x)) ** 2).sum()

        return jax.grad(total)(graph.nodes["x"])

    expected = slopes(None, GRAPH)
    found = jax.jit(mapped("shard_map", slopes, 2))(None, cut(2))
    assert_close(gp.unpartition(cut(2), "nodes", found), expected)
    assert np.isnan(gp.unpartition(cut(2), "nodes", mapped("vmap", slopes, 2)(None, cut(2)))).all()


@pytest.mark.parametrize("way", ["vmap", "shard_map"])
def test_ties_nan_and_other_dtypes(way):
    def results(_, graph):
        x = graph.edges["x"]
        kinds = [x.astype(jnp.bfloat16), jnp.int32(9 * x), x > 0, jnp.where(x > 2, np.nan, x)]
        reductions = [(kind, r) for kind in kinds for r in ("sum", "max", "min")]
        reductions += [(kinds[1], "var")]
        tied = jax.grad(lambda y: gp.pool(graph, "nodes", aggregate(graph, y, "max")).sum())
        return {
            "globals": [gp.pool(graph, "edges", *pair) for pair in reductions],
            "nodes": [aggregate(graph, *pair) for pair in reductions],
            "edges": [tied(jnp.round(x)), gp.gather(graph, "edges", graph.nodes["x"] > 0)],
        }

    def aggregate(graph, values, reduce):
        return gp.aggregate(graph, "edges", values, reduce, at="senders")

    found, expected = jax.jit(mapped(way, results, 4))(None, cut(4)), jax.jit(results)(None, GRAPH)
    assert np.isnan(expected["globals"][10]).any()
    for name, values in found.items():
        for a, b in zip(gp.unpartition(cut(4), name, values), expected[name], strict=True):
            assert a.dtype == b.dtype
            np.testing.assert_allclose(np.float64(a), np.float64(b), rtol=1e-2, atol=1e-5)


def test_a_mean_over_another_axis_stays_its_own():
    parts = cut(2)
    assert np.ptp(mapped("vmap", loss_by_rows, 2)(MATRIX, parts)) == 0
    means = jax.vmap(gp.masked_mean, axis_name="batch")(
        jnp.eye(2) * jnp.float32([[2], [4]]), np.ones((2, 2), bool)
    )
    assert means.tolist() == [1, 2]


def test_a_mean_of_the_parts_arrays_alone_takes_in_every_part():
    """So a trace that `jit` has kept from such a call is right for the parts themselves too."""
    parts, mean = cut(4), jax.jit(gp.masked_mean)
    means = jax.vmap(mean, axis_name="parts")(parts.nodes["x"], gp.mask(parts, "nodes"))
    np.testing.assert_allclose(means, GRAPH.nodes["x"].mean(), rtol=1e-5)


def test_the_slopes_of_a_mean_inside_vmap():
    def slopes(_, graph):
        mean = jax.grad(lambda x: gp.masked_mean(x**2, gp.mask(graph, "nodes")))
        return {"nodes": mean(jnp.asarray(graph.nodes["x"]))}

    assert_whole(cut(4), mapped("vmap", slopes, 4)(None, cut(4)), slopes(None, GRAPH))


def test_parts_can_be_pickled_and_their_functions_exported():
    ring = gp.Graph.from_edges(
        np.arange(24), (np.arange(24) + 1) % 24, 24, nodes={"x": np.eye(24, 3, dtype=np.float32)}
    )
    parts = gp.partition(gp.sort_edges(ring), 8, by=np.arange(24) // 3)
    function = jax.jit(mapped("vmap", model, 8))
    saved = pickle.dumps(parts)
    assert b"graphpad._" not in saved
    exported = jax.export.deserialize(jax.export.export(function)(MATRIX, parts).serialize())
    found = exported.call(MATRIX, pickle.loads(saved))
    assert_close(gp.unpartition(parts, "nodes", found), model(MATRIX, ring))


def test_numpy_graphs_may_be_closed_over_under_jit():
    def function(graph, scale):
        x = graph.nodes["x"]
        return scale * gp.gather(graph, "edges", (x, x.astype(jnp.bfloat16)))[0]

    for stacked in (gp.stack([GRAPH, GRAPH]), gp.partition(GRAPH, 1)):
        each = jax.vmap(function, (0, None), axis_name="parts")
        found = jax.jit(lambda scale: each(stacked, scale))(2.0)  # noqa: B023
        assert np.array_equal(found[0, :70], 2 * GRAPH.nodes["x"][GRAPH.senders])
