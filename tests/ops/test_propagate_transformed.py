"""`propagate` in blocks under JAX's transformations, and what it holds in memory."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import graphpad as gp

from helpers import mesh_of
from messages import arrays_for, assert_close, by_aggregate, loss_of, model, padded_batch

BOTH = gp.propagate, by_aggregate


def shards(sort):
    """They have different numbers of real edges, and one has none."""
    batches = [padded_batch(seed, sort) for seed in range(4)]
    keeps = [np.arange(390) < count for count in (390, 0, 30, 200)]
    return gp.stack(gp.select(b, {"buys": keep}) for b, keep in zip(batches, keeps, strict=True))


@functools.cache
def expected_for_shards(kind, sort):
    step = jax.value_and_grad(loss_of(model(by_aggregate, kind)))
    return jax.jit(step)(arrays_for(shards(sort)), shards(sort))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "how"),
    [("weighted", how) for how in ("stacked", "shard_map", "Auto", "Explicit")]
    + [("function", how) for how in ("vmap", "scan", "shard_map", "Auto")],
)
def test_shards_have_the_same_gradients_however_they_are_mapped(small_blocks, kind, how):
    sort = kind == "weighted"
    graph, one = shards(sort), loss_of(model(gp.propagate, kind))
    arrays = arrays_for(graph)

    def loss(arrays, graph):
        def of_shard(matrix, rows, graph):
            return one(rows | {"matrix": matrix}, graph)

        rows = {key: x for key, x in arrays.items() if key != "matrix"}
        if how == "vmap":
            return jax.vmap(of_shard, (None, 0, 0))(arrays["matrix"], rows, graph).sum()
        if how == "scan":
            remade = jax.checkpoint(of_shard)
            return jax.lax.map(lambda pair: remade(arrays["matrix"], *pair), (rows, graph)).sum()
        if how == "shard_map":
            specs = {"in_specs": (P(), P("data"), P("data")), "out_specs": P("data")}

            def on_device(matrix, *own):
                return of_shard(matrix, *jax.tree.map(lambda x: x[0], own))[None]

            mapped = jax.shard_map(on_device, mesh=mesh_of("Auto"), **specs)
            return mapped(arrays["matrix"], rows, graph).sum()
        return one(arrays, graph)

    with jax.set_mesh(mesh_of(how) if how in ("Auto", "Explicit") else None):
        if how in ("Auto", "Explicit"):
            graph = jax.device_put(graph, P("data"))
            arrays = {
                k: jax.device_put(x, P() if k == "matrix" else P("data")) for k, x in arrays.items()
            }
        found = jax.jit(jax.value_and_grad(loss))(arrays, graph)
    assert_close(found, expected_for_shards(kind, sort))


def test_values_may_be_mapped_over(small_blocks):
    graph = padded_batch(0)
    values = jnp.stack([arrays_for(graph, seed)["user"] for seed in (0, 1)])
    assert_close(*(jax.jit(jax.vmap(functools.partial(f, graph, "buys")))(values) for f in BOTH))


def test_devices_may_share_the_graph_and_differ_in_a_parameter(small_blocks):
    graph = padded_batch(0)
    arrays, matrices = arrays_for(graph), jnp.arange(36.0).reshape(4, 3, 3) / 36

    def loss(propagate, matrices, arrays):
        def one(matrix, arrays):
            return loss_of(model(propagate, "function"))(arrays | {"matrix": matrix[0]}, graph)[
                None
            ]

        specs = {"in_specs": (P("data"), P()), "out_specs": P("data")}
        return jax.shard_map(one, mesh=mesh_of("Auto"), **specs)(matrices, arrays).sum()

    step = jax.jit(jax.grad(loss, (1, 2)), static_argnums=0)
    assert_close(*(step(propagate, matrices, arrays) for propagate in BOTH))


@pytest.mark.slow
def test_a_hessian_and_an_ensemble_map_over_the_values_alone(small_blocks):
    graph = padded_batch(0, sort=True)
    arrays = arrays_for(graph)

    def hessians(propagate, matrices):
        def loss(matrix, scale):
            changed = {"matrix": matrix, "user": arrays["user"] * scale}
            return loss_of(model(propagate, "function", "mean"))(arrays | changed, graph)

        return jax.vmap(jax.hessian(loss, (0, 1)), (0, None))(matrices, 0.5)

    matrices = jnp.stack([arrays["matrix"], arrays["matrix"].T])
    assert_close(*(jax.jit(hessians, static_argnums=0)(f, matrices) for f in BOTH), 1e-4)


def test_a_function_may_have_a_custom_gradient_and_close_over_traced_integers(small_blocks):
    clipped = jax.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -0.5, 0.5),))
    graph = padded_batch(0, sort=True)

    def loss(propagate, x, column):
        def message(sent, edges, _):
            return {"x": clipped(sent[:, column]) ** 2, "count": edges["by_sender"].values * 0 + 1}

        out = propagate(graph, "buys", x, message=message, edges=graph.sets["buys"].features)
        return out["x"].sum(), out["count"]

    step = jax.jit(jax.grad(loss, 1, has_aux=True), static_argnums=0)
    assert_close(*(step(propagate, arrays_for(graph)["user"], 1) for propagate in BOTH))


def test_it_works_outside_jit_and_with_64_bits(small_blocks):
    with jax.enable_x64():
        graph = padded_batch(0, sort=True)
        arrays = arrays_for(graph, dtype=np.float64)
        losses = [lambda x, f=f: model(f, "weighted", "mean")(x, graph).sum() for f in BOTH]
        assert_close(*(jax.value_and_grad(loss)(arrays) for loss in losses), 1e-12)


@pytest.mark.parametrize(("kind", "reduce"), [("weighted", "mean"), ("function", "max")])
def test_a_gradient_lowers_for_accelerators_and_is_exported(small_blocks, kind, reduce):
    graph = padded_batch(0, sort=True)
    step, arrays = jax.jit(jax.grad(loss_of(model(gp.propagate, kind, reduce)))), arrays_for(graph)
    exported = jax.export.export(step, platforms=["cpu", "cuda", "tpu"])(arrays, graph)
    assert "stablehlo.while" in exported.mlir_module()
    expected = jax.jit(jax.grad(loss_of(model(by_aggregate, kind, reduce))))(arrays, graph)
    assert_close(jax.export.deserialize(exported.serialize()).call(arrays, graph), expected)


@pytest.mark.parametrize(("reduce", "bytes_an_edge"), [("sum", 2), ("max", 2 + 256 // 8)])
def test_a_second_derivative_holds_no_more_for_ten_times_the_edges(reduce, bytes_an_edge):
    def force_loss(params, graph):
        def energy(x):
            message = lambda sent, _, received: jnp.tanh((sent - received) @ params[1])  # noqa: E731
            return gp.propagate(graph, "edges", x, reduce, message=message, receivers=x).sum()

        return (jax.grad(energy)(params[0]) ** 2).sum()

    def temporary_bytes(edges):
        graph = gp.Graph.from_edges(*np.zeros((2, edges), np.int32), 1000)
        params = np.ones((1000, 256), np.float32), np.ones((256, 256), np.float32)
        compiled = jax.jit(jax.grad(force_loss)).lower(params, graph).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert temporary_bytes(6_000_000) - temporary_bytes(600_000) < bytes_an_edge * 5_400_000
