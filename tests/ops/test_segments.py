import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import PartitionSpec as P

import graphpad as gp

from helpers import assert_same, is_numpy, mesh_of, sized
from strategies import graphs_and_budget

GRAPH = gp.batch([sized(3, 5), sized(0), sized(2, 1), sized(4)])
BUDGET = gp.Budget(6, nodes=12, edges=9)
both = pytest.mark.parametrize("run", [lambda f: f, jax.jit], ids=["host", "jit"])


def naive(values, groups, length, reduce):
    members = [values[groups == group] for group in range(length)]
    return np.stack([getattr(m, reduce)(axis=0) if len(m) else values[0] * 0 for m in members])


@both
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "var", "std"])
def test_reductions_match_a_loop_and_ignore_nan_in_padding(run, reduce):
    graph = GRAPH.replace(edges=-GRAPH.edges.astype(np.float32))
    padded = gp.pad(graph, BUDGET, fill={"nodes": np.nan, "edges": np.nan})
    pooled = run(lambda g: gp.pool(g, "nodes", g.nodes, reduce))(padded)
    np.testing.assert_allclose(
        pooled, naive(graph.nodes, np.repeat(range(4), graph.n_node), 6, reduce), rtol=1e-6
    )
    for at in ("senders", "receivers"):
        found = run(lambda g, at=at: gp.aggregate(g, "edges", {"w": g.edges}, reduce, at=at))(
            padded
        )
        np.testing.assert_allclose(
            found["w"], naive(graph.edges, getattr(graph, at), 12, reduce), rtol=1e-6
        )
    assert is_numpy(gp.pool(padded, "nodes", padded.nodes, reduce))


@both
def test_an_empty_graph_pools_to_zero(run):
    graph, values = gp.Graph.from_edges([], [], [2, 0]), np.float32([4, 5])
    found = run(lambda g: [gp.pool(g, "nodes", values, r) for r in ("sum", "mean", "max", "min")])(
        graph
    )
    assert [x.tolist() for x in found] == [[9, 0], [4.5, 0], [5, 0], [4, 0]]


@both
def test_narrow_dtypes_are_summed_wide(run):
    graph, halves = gp.Graph.from_edges([], [], 1000), np.repeat([0, 1], 500).astype(jnp.bfloat16)
    assert_same(
        run(lambda x: gp.pool(graph, "nodes", x, "mean"))(halves), np.array([0.5], jnp.bfloat16)
    )
    assert_same(run(gp.masked_mean)(halves, np.ones(1000, bool)), np.array(0.5, jnp.bfloat16))
    for dtype in (np.int8, bool):
        values = halves.astype(dtype)
        assert_same(run(lambda x: gp.pool(graph, "nodes", x))(values), np.int32([500]))
        assert_same(run(lambda x: gp.pool(graph, "nodes", x, "mean"))(values), np.float32([0.5]))
        assert_same(run(lambda x: gp.pool(graph, "nodes", x, "max"))(values), np.ones(1, dtype))


@both
@pytest.mark.parametrize("last", [200, np.nan, np.inf])
def test_softmax_leaves_padding_out(run, last):
    padded, logits = (
        gp.pad(gp.Graph.from_edges([], [], 2), gp.Budget(2, nodes=3, edges=0)),
        np.float32([0, 0, last]),
    )
    assert run(lambda g, x: gp.softmax(g, "nodes", x))(padded, logits).tolist() == [0.5, 0.5, 0]
    assert jax.grad(lambda x: gp.softmax(padded, "nodes", x)[0])(logits).tolist() == [
        0.25,
        -0.25,
        0,
    ]


@both
def test_softmax_over_each_nodes_edges(run):
    graph = gp.Graph.from_edges([0, 1, 0, 1], [1, 1, 0, 2], 3)
    logits = np.float32([1000, 1000 + np.log(3), -1000, -np.inf])
    found = run(lambda g, x: gp.softmax(g, "edges", x, at="receivers"))(graph, logits)
    np.testing.assert_allclose(found, [0.25, 0.75, 1, 0], rtol=1e-4)


@both
def test_broadcast(run):
    values = np.float32([1, 2, 3, 4, np.nan, np.nan])
    found = run(lambda g: gp.broadcast(g, "nodes", values))(gp.pad(GRAPH, BUDGET))
    assert found.tolist() == [1, 1, 1, 3, 3, 4, 4, 4, 4, 0, 0, 0]


def test_aggregate_at_a_third_end():
    graph = gp.Graph.from_edges([0, 0], [1, 1], 3, edges={"third": gp.Index([2, 0], "nodes")})
    assert gp.aggregate(graph, "edges", np.array([5, 7]), at="third").tolist() == [7, 0, 5]
    with pytest.raises(ValueError, match="no Index called 'fourth'"):
        gp.aggregate(graph, "edges", np.array([5, 7]), at="fourth")
    with pytest.raises(ValueError, match='each of the 3 rows of "nodes"'):
        gp.pool(graph, "nodes", np.zeros(2))
    with pytest.raises(ValueError, match="reduce must be"):
        gp.pool(graph, "nodes", np.zeros(3), "prod")


@pytest.mark.slow
@settings(max_examples=10)
@given(graphs_and_budget(compound=False), st.sampled_from(["sum", "mean", "max"]))
def test_padding_changes_no_real_output_or_gradient(case, reduce):
    graphs, budget = case
    graph = gp.batch(graphs)
    rows = {
        name: jnp.sin(jnp.arange(s.num_rows, dtype=np.float32)) for name, s in graph.sets.items()
    }

    def model(rows, padded):
        g = graph.replace(sets={n: s.replace(features=rows[n]) for n, s in graph.sets.items()})
        g = gp.pad(g, budget, fill=dict.fromkeys(rows, np.nan)) if padded else g
        h = {name: gp.softmax(g, name, s.features) for name, s in g.sets.items()}
        for name, s in g.sets.items():
            if isinstance(s, gp.EdgeSet):
                messages = h[s.senders.into][s.senders.values] * h[name] if s.num_rows else h[name]
                h[s.receivers.into] += gp.aggregate(g, name, messages, reduce)
        out = sum(gp.pool(g, name, x * x, reduce) for name, x in h.items())
        return gp.masked_mean(out, gp.mask(g)), out[: len(graphs)]

    run = jax.jit(jax.value_and_grad(model, has_aux=True), static_argnums=1)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5, equal_nan=False),
        run(rows, True),
        run(rows, False),
    )


def test_masked_mean_weighs_devices_by_what_they_hold():
    losses = np.float32([[2, np.nan, np.nan], [6, 6, 6], [np.nan] * 3])
    mean = jax.pmap(
        lambda x, m: gp.masked_mean(x, m, axis_name="d"), "d", devices=jax.devices("cpu")[:3]
    )
    assert mean(losses, ~np.isnan(losses)).tolist() == [5, 5, 5]
    assert gp.masked_mean(losses, ~np.isnan(losses)) == 5
    assert gp.masked_mean(losses, np.array([False, True, False])) == 6
    value, grad = jax.value_and_grad(gp.masked_mean)(losses[2], np.zeros(3, bool))
    assert (value, grad.tolist()) == (0, [0, 0, 0])


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_stacked_graphs_on_a_mesh(kind):
    stacked = gp.stack([gp.pad(sized(n, 3), BUDGET) for n in (1, 2, 3, 4)])

    def work(g):
        pooled = gp.pool(g, "nodes", gp.aggregate(g, "edges", g.edges), "max")
        return gp.mask(g, "nodes"), gp.graph_ids(g, "edges"), gp.broadcast(g, "nodes", pooled)

    mesh = mesh_of(kind)
    placed = jax.device_put(stacked, jax.NamedSharding(mesh, P("data")))
    expected = jax.tree.map(lambda *xs: np.stack(xs), *map(work, gp.unstack(stacked)))
    assert_same(work(stacked), expected)
    assert_same(jax.jit(work)(placed), expected)
    assert_same(gp.mask(placed, "nodes"), expected[0])
    with jax.set_mesh(mesh):
        assert_same(jax.jit(work)(placed), expected)
        assert_same(jax.jit(jax.vmap(work))(placed), expected)


@both
def test_the_dense_view_and_back(run):
    padded = gp.pad(GRAPH, BUDGET, fill={"nodes": np.nan})
    dense, real, overflow = run(lambda g: gp.to_dense(g, "nodes", g.nodes, 5))(padded)
    assert (dense.shape, real.sum(axis=1).tolist(), bool(overflow)) == (
        (6, 5, 2),
        [3, 0, 2, 4, 0, 0],
        False,
    )
    assert_same(dense[real], GRAPH.nodes)
    assert not dense[~real].any()
    assert_same(
        run(lambda g, x: gp.from_dense(g, "nodes", x))(padded, dense), gp.pad(GRAPH, BUDGET).nodes
    )


def test_too_few_slots_never_truncate():
    with pytest.raises(gp.BudgetError, match='graph 3 has 4 rows in "nodes"'):
        gp.to_dense(GRAPH, "nodes", GRAPH.nodes, 3)
    view = jax.jit(lambda g: gp.to_dense(g, "nodes", g.nodes, 3))(GRAPH)
    assert view.overflow
    assert view.mask.all()
    assert np.isnan(view.values).all()


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16])
def test_backward_sums_are_as_wide_as_forward_ones(dtype):
    rows = 4096  # A sum of ones stalls at 256 in bfloat16, and at 2,048 in float16.
    graph = gp.Graph.from_edges([], [], rows)
    one = gp.Graph.from_edges([], [], 1, nodes=np.ones(1, dtype))
    budget = gp.Budget(rows + 1, nodes=rows + 1, edges=0)

    def taken(values):
        data = jax.tree.map(lambda x: values if x.dtype == dtype else x, gp.Dataset(one))
        return gp.take(data, jnp.zeros(rows, np.int32), budget).nodes

    def filled(values):
        return gp.pad(one, budget, fill={"nodes": values[0]}).nodes

    for copy in (lambda values: gp.broadcast(graph, "nodes", values), taken, filled):
        grad = jax.jit(jax.grad(lambda values, copy=copy: copy(values).sum()))(jnp.ones(1, dtype))
        assert_same(grad, np.array([rows], dtype))
    for reduce in ("max", "min", "mean"):  # Rows that tie share the gradient.
        grad = jax.grad(lambda x, r=reduce: gp.pool(graph, "nodes", x, r)[0])(jnp.ones(rows, dtype))
        assert_same(grad, np.full(rows, 1 / rows, dtype))


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
@pytest.mark.parametrize(
    ("operation", "shape"),
    [
        (lambda g, x: gp.broadcast(g, "nodes", x), (6, 2)),
        (lambda g, x: gp.to_dense(g, "nodes", x, 4).values, (12, 2)),
        (lambda g, x: gp.from_dense(g, "nodes", x), (6, 4, 2)),
        (lambda g, x: gp.pool(g, "nodes", x, "max"), (12, 2)),
    ],
    ids=["broadcast", "to_dense", "from_dense", "pool"],
)
def test_vmap_over_an_explicit_mesh_with_shared_values(operation, shape, dtype):
    shards = [gp.pad(sized(n, 3), BUDGET) for n in (1, 2, 3, 4)]
    placed = jax.device_put(gp.stack(shards), jax.NamedSharding(mesh_of("Explicit"), P("data")))
    values = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    mapped = jax.vmap(operation, (0, None))
    assert_same(jax.jit(mapped)(placed, values), np.stack([operation(g, values) for g in shards]))
    grad = jax.jit(jax.grad(lambda x, graph: mapped(graph, x).sum()))
    assert_same(grad(values, placed), grad(values, gp.stack(shards)))


@pytest.mark.parametrize("reduce", ["var", "std"])
def test_deviations_have_finite_gradients_for_one_row_equal_rows_and_none(reduce):
    graph = gp.pad(gp.Graph.from_edges([], [], [1, 2, 0, 2]), gp.Budget(5, nodes=7, edges=0))
    values = np.float32([7, 3, 3, 1, 5, np.nan, np.inf])
    gradient = jax.grad(lambda x: gp.pool(graph, "nodes", x, reduce).sum())(values)
    slope = {"var": 2, "std": 0.5}[reduce]
    assert gradient.tolist() == [0, 0, 0, -slope, slope, 0, 0]


@both
def test_a_variance_keeps_its_digits_and_its_kind(run):
    graph = gp.Graph.from_edges([], [], [2, 1])
    variance = run(lambda x: gp.pool(graph, "nodes", x, "var"))
    assert_same(variance(np.float32([1e6, 1e6 + 1, 5])), np.float32([0.25, 0]))
    assert_same(variance(np.int8([-128, 126, 5])), np.float32([127**2, 0]))
    assert_same(variance(np.complex64([1j, -1j, 5])), np.float32([1, 0]))
    halves = run(lambda x: gp.pool(graph, "nodes", x, "std"))(np.float16([-1000, 1000, np.nan]))
    assert_same(halves, np.float16([1000, np.nan]))


@given(graphs_and_budget(compound=False))
def test_gather_follows_every_index_of_any_schema(case):
    padded = gp.batch(*case)
    owners = {name: rows.features or {} for name, rows in padded.sets.items()}
    for name, features in (owners | {"globals": padded.globals or {}}).items():
        rows = padded.sets.get(name)
        ends = {at: getattr(rows, at) for at in ("senders", "receivers") if hasattr(rows, at)}
        for at, index in (ends | features).items():
            if isinstance(index, gp.Index):
                values = np.arange(padded.sets[index.into].num_rows) + 1
                pairs = zip(index.values, gp.mask(padded, name), strict=True)
                expected = [(values[row] * is_real).tolist() for row, is_real in pairs]
                assert gp.gather(padded, name, values, at=at).tolist() == expected


@both
def test_gather_keeps_nan_in_padding_out_of_values_and_gradients(run):
    padded = gp.pad(GRAPH, BUDGET, fill={"nodes": np.nan})
    found = run(lambda g: gp.gather(g, "edges", {"h": g.nodes}, at="receivers"))(padded)["h"]
    assert_same(found, np.pad(GRAPH.nodes[GRAPH.receivers], ((0, 3), (0, 0))))
    gradient = jax.grad(lambda x: gp.gather(padded, "edges", x).sum())(padded.nodes[:, 0])
    assert gradient.tolist() == np.bincount(GRAPH.senders, minlength=12).tolist()


def test_gather_on_a_mesh_and_its_errors():
    padded = gp.pad(GRAPH, BUDGET)
    sharding = jax.NamedSharding(mesh_of("Explicit"), P("data"))
    stacked = jax.device_put(gp.stack([padded] * 4), sharding)
    found = jax.jit(lambda g: gp.gather(g, "edges", g.nodes))(stacked)
    assert_same(found, np.stack([gp.gather(padded, "edges", padded.nodes)] * 4))
    with pytest.raises(ValueError, match='each of the 12 rows of "nodes"'):
        gp.gather(padded, "edges", padded.edges)
    with pytest.raises(ValueError, match=r"no Index called 'sender'.*\['receivers', 'senders'\]"):
        gp.gather(padded, "edges", padded.nodes, at="sender")
