"""`propagate` gives what `gather` and `aggregate` give."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same, is_numpy
from messages import (
    arrays_for,
    assert_close,
    by_aggregate,
    loss_of,
    model,
    padded_batch,
    typed_graph,
)

REDUCTIONS = ["sum", "mean", "max", "min"]


def derivatives(function):
    """The value, the gradient, a tangent, and a second derivative by each mode."""
    loss = loss_of(function)

    def all_of_them(arrays, graph, direction):
        def gradient(arrays):
            return jax.grad(loss)(arrays, graph)

        def square_of_gradient(arrays):
            return sum((leaf**2).sum() for leaf in jax.tree.leaves(gradient(arrays)))

        return (
            jax.jvp(lambda arrays: function(arrays, graph), (arrays,), (direction,)),
            jax.jvp(gradient, (arrays,), (direction,)),
            jax.grad(square_of_gradient)(arrays),
        )

    return jax.jit(all_of_them)


@pytest.mark.parametrize(
    ("kind", "reduce", "sort"),
    [
        pytest.param("plain", "mean", False, marks=pytest.mark.slow),
        ("plain", "max", True),
        ("weighted", "sum", False),
        ("weighted", "mean", True),
        pytest.param("function", "sum", True, marks=pytest.mark.slow),
        ("function", "min", False),
    ],
)
def test_values_and_derivatives_equal_those_of_aggregate(small_blocks, kind, reduce, sort):
    graph = padded_batch(len(reduce), sort)
    arguments = arrays_for(graph), graph, arrays_for(graph, 1)
    found, expected = (derivatives(model(f, kind, reduce)) for f in (gp.propagate, by_aggregate))
    assert_close(found(*arguments), expected(*arguments), 1e-4)


@pytest.mark.parametrize(("kind", "reduce"), [("weighted", "max"), ("function", "mean")])
def test_so_do_those_of_a_small_batch(kind, reduce):
    graph = padded_batch(0)
    arguments = arrays_for(graph), graph, arrays_for(graph, 1)
    found, expected = (derivatives(model(f, kind, reduce)) for f in (gp.propagate, by_aggregate))
    assert_close(found(*arguments), expected(*arguments), 1e-4)


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_a_graph_of_real_size_takes_blocks_by_itself(reduce):
    rng = np.random.default_rng(0)
    graph = gp.Graph.from_edges(*(500 * rng.random((2, 40_000)) ** 3).astype(int), 500)
    x, first, second = (rng.standard_normal(n, "f4") for n in [(500, 64), (64, 96), (96, 64)])

    def loss(propagate, params, graph):
        def message(sent, _, received):
            return jax.nn.silu((sent - received) @ params[1] / 8) @ params[2] + sent * received

        out = propagate(graph, "edges", params[0], reduce, message=message, receivers=params[0])
        return (out**2).mean()

    step = jax.jit(jax.value_and_grad(loss, 1), static_argnums=0)
    found, expected = (step(f, (x, first, second), graph) for f in (gp.propagate, by_aggregate))
    assert_close(found, expected, 1e-3)


@given(
    st.integers(0, 99),
    st.sampled_from([0, 1, 40]),
    st.sampled_from(REDUCTIONS),
    st.sampled_from(["float32", "float64", "float16", "int8", "int64", "bool"]),
)
def test_numpy_gives_numpy_and_equals_a_naive_loop(seed, edges, reduce, dtype):
    graph = gp.pad(typed_graph(seed, edges), gp.Budget(2, {"user": 11, "item": 8, "buys": 45}))
    values = np.random.default_rng(seed).integers(-100, 100, (11, 2)).astype(dtype)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("graphpad._ops.messages.host._FEWEST_ROWS", 1)
        found = gp.propagate(graph, "buys", {"x": values}, reduce)["x"]
    assert is_numpy(found)
    assert_same(found, by_aggregate(graph, "buys", values, reduce))
    ends = [
        end.values[:edges] for end in (graph.sets["buys"].senders, graph.sets["buys"].receivers)
    ]
    for item, row in enumerate(found):
        sent = [np.float64(values[s]) for s, r in zip(*ends, strict=True) if r == item]
        np.testing.assert_allclose(row, getattr(np, reduce)(sent or [[0, 0]], axis=0), rtol=1e-3)


def test_a_function_stays_in_numpy_unless_it_uses_jax(small_blocks):
    graph = padded_batch(0)
    arrays = jax.tree.map(np.asarray, arrays_for(graph))
    rows = {"edges": arrays["buys"], "receivers": arrays["item"], "weights": arrays["weights"]}

    def run(propagate, factor):
        return propagate(
            graph, "buys", arrays["user"], message=lambda s, e, r: s * factor + e * r, **rows
        )

    assert is_numpy(run(gp.propagate, 2))
    assert_close(run(gp.propagate, 2), run(by_aggregate, 2))
    slopes = [jax.grad(lambda k, f=f: run(f, k).sum())(2.0) for f in (gp.propagate, by_aggregate)]
    assert_close(*slopes)


def test_large_integers_are_exact_on_the_host(small_blocks):
    graph, values = gp.Graph.from_edges([0, 1] * 20, [0] * 40, 2), np.int32([2**30 + 1, 2**30 + 3])
    assert gp.propagate(graph, "edges", values).tolist() == [40 * (2**30 + 2), 0]
    assert gp.propagate(graph, "edges", values, "mean").tolist() == [2**30 + 2, 0]


@pytest.mark.parametrize("reduce", ["mean", "max", "sum"])
def test_a_pytree_of_any_dtypes_is_reduced_as_aggregate_would(small_blocks, reduce):
    graph = padded_batch(1, sort=True)
    numbers = np.random.default_rng(0).integers(-50, 50, (18, 2))
    values = {name: jnp.asarray(numbers, name) for name in ("int8", "uint32", "bool", "bfloat16")}
    found, expected = (
        jax.jit(f, static_argnums=(1, 3))(graph, "buys", values, reduce)
        for f in (gp.propagate, by_aggregate)
    )
    assert_close(found, expected)


@pytest.mark.parametrize("dtype", ["bfloat16", pytest.param("float16", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("reduce", "sort"), [("mean", False), ("sum", True), ("max", False)])
def test_narrow_floats_are_added_up_in_float32(small_blocks, dtype, reduce, sort):
    graph = gp.Graph.from_edges([0] * 3000, [1] * 3000, 2)
    graph, values = (
        gp.sort_edges(graph) if sort else graph,
        jnp.full((2, 2), 16 if sort else 32, dtype),
    )

    def both_ways(propagate, graph):
        out, pull_back = jax.vjp(lambda x: propagate(graph, "edges", x, reduce), values)
        return out, pull_back(jnp.ones_like(out))

    found, expected = (
        jax.jit(both_ways, static_argnums=0)(f, graph) for f in (gp.propagate, by_aggregate)
    )
    assert_close(found, expected, 1e-2)


@pytest.mark.parametrize(("rows", "sort"), [(30_000, False), (1_000_000, False), (1_000_000, True)])
def test_a_hubs_sum_is_close_forward_and_backward(rows, sort):
    graph = gp.Graph.from_edges(np.arange(rows) % 2, np.arange(rows) % 2, 3)
    tenths = jnp.full(3, 0.1)

    @jax.jit
    def both_ways(graph):
        out, pull_back = jax.vjp(lambda x: gp.propagate(graph, "edges", x), tenths)
        return out, *pull_back(tenths)

    for found in both_ways(gp.sort_edges(graph) if sort else graph):
        np.testing.assert_allclose(found, np.array([1, 1, 0]) * rows / 2 * float(tenths[0]), 3e-6)


@pytest.mark.parametrize(
    ("kind", "sort"), [("weighted", False), ("weighted", True), ("function", False)]
)
def test_nan_in_the_padding_reaches_no_value_and_no_gradient(either_way, kind, sort):
    graph = padded_batch(2, sort)
    clean = arrays_for(graph)
    masks = {name: gp.mask(graph, name)[:, None, None] for name in graph.sets}
    masks |= {"weights": masks["buys"][..., 0], "matrix": True}
    dirty = jax.tree.map(lambda mask, x: jnp.where(mask, x, np.nan), masks, clean)
    step = jax.jit(jax.value_and_grad(loss_of(model(gp.propagate, kind))))
    assert_close(step(dirty, graph), step(clean, graph), 0)
    loss, grads = step(
        dirty,
        gp.empty_batch(
            gp.spec(graph), gp.Budget(5, {n: s.num_rows for n, s in graph.sets.items()})
        ),
    )
    assert loss == 0
    assert not any(leaf.any() for leaf in grads.values())


def test_a_function_never_sees_the_zeros_of_padding(either_way):
    graph = gp.pad(gp.Graph.from_edges([0], [1], 2), gp.Budget(2, nodes=3, edges=40))

    def energy(scale, x):
        def length(sent, _, received):
            return jnp.linalg.norm(scale * (sent - received), axis=1)

        return gp.propagate(graph, "edges", x, message=length, receivers=x).sum()

    found = jax.grad(energy, (0, 1))(1.0, jnp.array([[0.0, 0], [3, 4], [0, 0]]))
    assert_close(found, (jnp.float32(5), jnp.array([[-0.6, -0.8], [0.6, 0.8], [0, 0]])))


def test_integers_and_keys_can_be_passed_for_each_edge(either_way):
    graph = gp.Graph.from_edges([0] * 20, [1] * 20, 2, edges=np.full(20, 4, np.int32))
    graph, keys = (
        gp.pad(graph, gp.Budget(2, nodes=3, edges=40)),
        jax.random.split(jax.random.key(0), 40),
    )

    def total(scale):
        def message(_, edges, __):
            return scale * jax.vmap(jax.random.uniform)(edges[1]) / edges[0].astype(np.float32)

        return gp.propagate(graph, "edges", None, message=message, edges=(graph.edges, keys)).sum()

    assert_close(jax.grad(total)(1.0), jax.vmap(jax.random.uniform)(keys[:20]).sum() / 4)


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_small_graph_calls_the_function_once_so_that_it_may_create_parameters(xp):
    created = []

    def message(sent, *_):
        created.append(jnp.ones(2))
        return sent @ created[-1]

    found = gp.propagate(typed_graph(0), "buys", xp.ones((9, 2), "f4"), message=message)
    assert found.sum() == 600
    assert [parameter.tolist() for parameter in created] == [[1, 1]]


def test_messages_that_tie_once_they_are_rounded_share_the_gradient(either_way):
    graph = gp.Graph.from_edges([0, 1] + [2] * 30, [0, 0] + [1] * 30, 3)
    x = jnp.array([1 + 2**-7, 1 + 2**-6, 0], jnp.bfloat16)
    weights = jnp.ones(32, jnp.bfloat16).at[0].set(1 + 2**-7)
    found = jax.grad(lambda x: gp.propagate(graph, "edges", x, "max", weights=weights)[0])(x)
    assert found.tolist() == [(1 + 2**-7) / 2, 0.5, 0]


def test_an_infinity_stays_at_its_own_receivers(small_blocks):
    graph = gp.sort_edges(gp.Graph.from_edges([0] * 21 + [1] * 21, [0] * 21 + [1] * 21, 2))
    assert gp.propagate(graph, "edges", jnp.array([np.inf, 1])).tolist() == [np.inf, 21]


@pytest.mark.parametrize(("users", "items"), [(0, 3), (3, 0), (3, 3)])
def test_empty_sets_give_zeros(users, items):
    graph = typed_graph(0, 0, users, items)
    for kind in ("weighted", "function"):
        out, pull_back = jax.vjp(
            model(gp.propagate, kind, "max"), arrays_for(graph), jax.device_put(graph)
        )
        assert_same(out, np.zeros((items, 2, 3), np.float32))
        assert not any(leaf.any() for leaf in pull_back(out + 1)[0].values())


@pytest.mark.parametrize("fault", ["overflow", "index"])
def test_a_failed_graph_gives_nan_with_its_gradient(either_way, fault):
    graph = typed_graph(0)

    def spoil(graph):
        if fault == "index":
            buys = graph.sets["buys"]
            buys = buys.replace(senders=gp.Index(buys.senders.values.at[3].set(-1), "user"))
            return graph.replace(sets={**graph.sets, "buys": buys})
        budget = gp.Budget(2, {"user": 10, "item": 8, "buys": 100})
        return gp.select(graph, {"buys": graph.sets["buys"].senders.values >= 0}, budget)

    arrays = arrays_for(jax.eval_shape(spoil, graph))
    step = jax.value_and_grad(loss_of(model(gp.propagate, "function")))
    found = jax.jit(lambda graph: step(arrays, spoil(graph)))(graph)
    assert all(np.isnan(leaf).all() for leaf in jax.tree.leaves(found))


ONES = np.ones((9, 2), np.float32)


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"values": ONES[:7]}, r'"values", needs .* 9 rows of "user".* float32\[7,2\]'),
        ({"weights": np.ones(9)}, r'"weights", needs .* 300 rows of "buys"'),
        (
            {"weights": np.ones((300, 3), "f4")},
            r"weights of shape \[3\] and a message of shape \[2\]",
        ),
        ({"message": max, "receivers": {"h": ONES}}, r'"receivers/h", needs .* 7 rows of "item"'),
        ({"message": max, "edges": ONES}, r'"edges", needs .* 300 rows of "buys"'),
        (
            {"message": lambda s, *_: s[1:]},
            r"one row for each edge.* edges it gave float32\[1\d,2\]",
        ),
        ({"message": lambda s, *_: {"a": s.sum()}}, r"it gave float32\[\] at \['a'\]"),
        ({"message": lambda s, *_: s * np.ones((300, 2), "f4")}, "must be passed in edges="),
        ({"edges": np.ones(300)}, "pass message= too"),
        ({"reduce": "std"}, "gp.aggregate has more"),
        ({"name": "user"}, "there is no set 'user'"),
        ({"values": gp.Ragged.from_list([[1]] * 9)}, "takes dense arrays"),
    ],
)
def test_a_mistake_gets_a_clear_error(small_blocks, xp, options, error):
    with pytest.raises((TypeError, ValueError), match=error):
        gp.propagate(typed_graph(0), **{"name": "buys", "values": xp.asarray(ONES)} | options)
