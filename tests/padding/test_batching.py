import collections

import chex
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from hypothesis import given, settings
from jax.sharding import PartitionSpec as P

import graphpad as gp
from graphpad import Budget

from helpers import assert_same, compilations, is_numpy, mesh_of, sized
from strategies import graphs_and_budget, naive_batch

edges = gp.Graph.from_edges
BUDGET = Budget(5, nodes=12, edges=8)


@given(graphs_and_budget())
def test_batching_matches_a_loop_and_round_trips(case):
    graphs, budget = case
    before = jax.tree.map(np.copy, graphs)
    joined = gp.batch(graphs)
    assert_same(joined, naive_batch(graphs))
    padded = gp.pad(joined, budget)
    gp.validate(padded)
    assert is_numpy(padded)
    assert_same(gp.batch(graphs, budget), padded)
    assert_same(gp.unpad(padded), joined)
    assert_same(gp.unbatch(padded), graphs)
    assert_same(gp.pad(gp.pad(padded, budget.with_headroom(1)), budget), padded)
    assert_same(graphs, before)


@pytest.mark.slow
@settings(max_examples=6)
@given(graphs_and_budget())
def test_host_and_compiled_results_are_equal(case):
    graphs, budget = case
    roomy = budget.with_headroom(0.5)

    def everything(graphs, data, ids):
        joined = gp.batch(graphs)
        mixed = [gp.pad(graphs[0], roomy), *graphs[1:]]
        shrunk = gp.pad(gp.pad(joined, roomy), budget)
        taken = gp.take(data, ids, budget)
        return (
            joined,
            gp.batch(graphs, budget),
            gp.batch(mixed, budget),
            gp.batch(mixed),
            shrunk,
            taken,
        )

    arguments = graphs, gp.Dataset.from_graphs(graphs), np.arange(len(graphs))[::-1]
    assert_same(jax.jit(everything)(*arguments), everything(*arguments))


def test_padding_agrees_with_jraph():
    graphs = [sized(3, 4), sized(1, 0), sized(4, 2)]
    tuples = [
        jraph.GraphsTuple(*(getattr(g, f) for f in jraph.GraphsTuple._fields)) for g in graphs
    ]
    theirs, ours = jraph.pad_with_graphs(jraph.batch_np(tuples), 12, 8, 5), gp.batch(graphs, BUDGET)
    for field in ("nodes", "edges", "globals", "n_node", "n_edge"):
        np.testing.assert_array_equal(getattr(ours, field), getattr(theirs, field))
    np.testing.assert_array_equal(ours.senders[:6], theirs.senders[:6])


@pytest.mark.parametrize(
    ("n_node", "n_edge"), [([3, 2], [1, 0]), ([2, 3, 2], [1, 0, 2]), ([2, 0], [0, 0])]
)
def test_empty_graphs_come_back_and_stay_real(n_node, n_edge):
    graphs = list(map(sized, n_node, n_edge))
    padded = gp.batch(graphs, BUDGET)
    assert_same(gp.unbatch(padded), graphs)
    assert gp.mask(padded).tolist() == [i < len(graphs) for i in range(5)]


def test_no_graphs_at_all():
    nothing = edges([], [], [])
    for padded in (gp.pad(nothing, BUDGET), jax.jit(gp.pad)(nothing, BUDGET)):
        assert gp.unbatch(nothing) == gp.unbatch(padded) == []
        assert padded.n_node.tolist() == [12, 0, 0, 0, 0]
    assert gp.pad(nothing, Budget(0, nodes=0, edges=0)).num_graphs == 0
    with pytest.raises(ValueError, match="no graphs"):
        gp.batch([])


def test_indices_shift_by_nodes_isolated_ones_included():
    joined = gp.batch([edges([], [], 2), edges([], [], 3), edges([0], [1], 2)])
    assert (joined.senders.tolist(), joined.receivers.tolist()) == ([5], [6])
    joined = gp.batch([edges([0], [1], 4), edges([0], [1], 2)])
    assert (joined.senders[1], joined.receivers[1]) == (4, 5)


def test_only_an_index_is_shifted():
    g = edges([], [], 2, nodes={"face_index": np.array([7, 7])})
    assert gp.batch([g, g]).nodes["face_index"].tolist() == [7] * 4


def test_indices_into_edges():
    def graph(count):
        pairs = gp.EdgeSet(1, gp.Index([0], "edges"), gp.Index([2], "edges"))
        return gp.Graph({**sized(2, count).sets, "pairs": pairs})

    pairs = gp.batch([graph(4), graph(3)]).sets["pairs"]
    assert (pairs.senders.values[1], pairs.receivers.values[1]) == (4, 6)


def test_bipartite():
    def graph(sources, targets):
        link = gp.EdgeSet(1, gp.Index([0], "source"), gp.Index([2], "target"))
        return gp.Graph(
            {"source": gp.NodeSet(sources), "target": gp.NodeSet(targets), "link": link}
        )

    joined = gp.batch([graph(2, 5), graph(1, 3)])
    link = joined.sets["link"]
    assert (link.senders.values[1], link.receivers.values[1]) == (2, 7)
    assert_same(gp.unbatch(joined)[1], graph(1, 3))


@pytest.mark.parametrize("stray", [3, -1])
def test_an_index_outside_its_graph_is_an_error(stray):
    graphs, joined = (
        [edges([0], [stray], 3), edges([], [], 2)],
        edges([0], [stray], [3, 2], n_edge=[1, 0]),
    )
    for run in (
        lambda: gp.batch(graphs),
        lambda: gp.batch(jax.device_put(graphs), BUDGET),
        lambda: gp.Dataset.from_graphs(graphs),
        lambda: next(gp.pack(graphs, BUDGET)),
        lambda: gp.Dataset(joined),
        lambda: gp.pad(joined, BUDGET),
        lambda: gp.select(joined, {}, BUDGET),
        lambda: gp.add_self_loops(joined),
        lambda: gp.validate(joined),
    ):
        with pytest.raises(ValueError, match=f'graph 0: "edges.receivers" holds the index {stray}'):
            run()
    with pytest.raises(ValueError, match="graph 0 of input 1"):
        gp.batch([graphs[1], joined])


def test_rows_are_checked_for_each_graph_though_the_totals_agree():
    with pytest.raises(ValueError, match='"edges/w" has 3 rows'):
        edges([0, 0], [0, 0], 1, edges={"w": np.zeros(3)})
    good = edges([0, 0], [0, 0], 1, edges={"w": np.zeros(2)})
    graphs = [
        jax.tree.map(lambda x, n=n: np.zeros(n) if x.dtype == float else x, good) for n in (3, 1)
    ]
    with pytest.raises(ValueError, match='graph 0: "edges/w" has 3 rows'):
        gp.batch(graphs)


def test_narrow_indices_do_not_wrap():
    at = np.array([4000], np.int16)
    graphs = [edges([], [], 30000), edges(at, at, 5000)]
    assert gp.batch(graphs).senders.tolist() == [34000]
    assert gp.Dataset.from_graphs(graphs).graph.senders.tolist() == [34000]


@pytest.mark.parametrize("empty", [np.array([]), [], np.array([], np.float32)])
@pytest.mark.parametrize("order", [1, -1])
def test_an_empty_vector_takes_the_others_shape_and_dtype(empty, order):
    graphs = [
        edges([0, 0], [0, 0], 1, edges=np.ones((2, 3), np.float32)),
        edges([], [], 1, edges=empty),
    ][::order]
    for joined in (
        gp.batch(graphs),
        jax.jit(gp.batch)(graphs),
        gp.Dataset.from_graphs(graphs).graph,
    ):
        assert (joined.edges.shape, joined.edges.dtype) == ((2, 3), np.float32)


Pair = collections.namedtuple("Pair", "x")
X = {"x": np.zeros(1, np.float32)}


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (gp.Graph({"nodes": gp.NodeSet(1, X)}), ['lacks the set "edges"']),
        (edges([], [], 1, nodes={**X, "y": np.zeros(1)}), ['lacks "nodes/y"']),
        (edges([], [], 1), ['lacks "nodes/x"']),
        (edges([], [], 1, nodes={"x": np.zeros(1)}), ['"nodes/x"', "float32", "float64"]),
        (
            edges([], [], 1, nodes={"x": np.zeros((1, 2), np.float32)}),
            ['"nodes/x"', "ranks differ"],
        ),
        (edges([], [], 1, nodes={"x": gp.Coo([[0]], np.float32([1]), [1])}), ["dense", "sparse"]),
        (edges([], [], 1, nodes=Pair(**X)), ["different containers"]),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "join", [gp.batch, gp.Dataset.from_graphs, lambda gs: list(gp.pack(gs, BUDGET))]
)
def test_schemas_that_differ_are_an_error_naming_both(other, words, order, join):
    with pytest.raises(ValueError, match="graph 0") as error:
        join([edges([], [], 1, nodes=X), other][::order])
    assert all(word in str(error.value) for word in [*words, "graph 1"])


def test_masks_of_unpadded_twice_padded_and_stacked_graphs():
    graph = gp.batch([sized(2, 1), sized(1)])
    assert gp.mask(graph).all()
    assert gp.mask(graph, "nodes").all()
    twice = gp.pad(gp.pad(graph, Budget(3, nodes=5, edges=2)), Budget(4, nodes=6, edges=2))
    assert gp.mask(twice).tolist() == [True, True, False, False]
    stacked = gp.stack([twice, gp.pad(sized(1), Budget(4, nodes=6, edges=2))])
    for run in (lambda f: f, jax.jit):
        assert run(lambda g: gp.mask(g, "nodes"))(stacked).sum(axis=1).tolist() == [3, 1]
        assert run(lambda g: gp.graph_ids(g, "nodes"))(stacked).tolist() == [
            [0, 0, 1, 2, 2, 2],
            [0, 1, 1, 1, 1, 1],
        ]
    assert len(gp.unbatch(stacked)) == gp.unpad(stacked).num_graphs == 3
    assert_same(gp.unstack(stacked)[0], twice)
    for refuse in (lambda: gp.pad(stacked, BUDGET), lambda: gp.batch([stacked])):
        with pytest.raises(ValueError, match="stacked graph.*unstack"):
            refuse()
    with pytest.raises(ValueError, match="pad all graphs to one budget"):
        gp.stack([twice, gp.pad(graph, BUDGET)])


@pytest.mark.parametrize(
    ("graph", "budget"),
    [
        (sized(3, 4), Budget(2, nodes=5, edges=4)),
        (sized(3, 4), Budget(2, nodes=3, edges=4)),
        (sized(3, 4), Budget(1, nodes=3, edges=4)),
        (sized(3, 0), Budget(2, nodes=3, edges=0)),
        (sized(0, 0), Budget(1, nodes=0, edges=0)),
        (sized(0, 0), Budget(2, nodes=1, edges=3)),
    ],
)
def test_exact_fits_and_zero_capacity(graph, budget):
    assert_same(gp.unpad(gp.pad(graph, budget)), graph)
    assert_same(jax.jit(gp.pad)(graph, budget), gp.pad(graph, budget))


@pytest.mark.parametrize("run", [gp.pad, jax.jit(gp.pad)])
@pytest.mark.parametrize(
    ("real", "spare_nodes", "spare_edges"),
    [(2**24 + 1, 3, 7), (2, 100_000, 100_000), (2, 7, 3), (2, 70_001, 99_999)],
)
def test_padding_edges_spread_evenly_over_padding_nodes(run, real, spare_nodes, spare_edges):
    padded = run(edges([0], [1], real), Budget(2, nodes=real + spare_nodes, edges=1 + spare_edges))
    aims = np.asarray(padded.senders[1:]) - real
    counts = np.bincount(aims, minlength=spare_nodes)
    assert len(counts) == spare_nodes
    assert counts.max() - counts.min() <= 1
    assert (np.diff(aims) >= 0).all()


def test_later_padding_graphs_own_their_minimum_and_point_at_it():
    both = gp.pad(sized(2, 2), Budget(4, nodes=9, edges=8, min_per_graph={"nodes": 2, "edges": 2}))
    assert (both.n_node.tolist(), both.n_edge.tolist()) == ([2, 3, 2, 2], [2, 2, 2, 2])
    assert both.senders[2:].tolist() == [2, 3, 5, 6, 7, 8]
    lone = gp.pad(sized(2, 2), Budget(4, nodes=5, edges=6, min_per_graph={"edges": 1}))
    assert lone.senders[2:].tolist() == [2, 3, 4, 4]


def test_padding_roots_are_padding_nodes():
    graph = gp.Graph({"nodes": gp.NodeSet(3)}, {"root": gp.Index([1], "nodes")})
    padded = gp.pad(graph, Budget(4, nodes=8))
    assert padded.globals["root"].values.tolist() == [1, 3, 7, 7]
    gp.validate(padded)


def test_host_batching_compiles_nothing():
    graphs = [sized(3, 4), sized(5, 2), sized(6, 7)]
    with compilations() as seen, jax.transfer_guard("disallow"):
        padded = gp.batch(graphs, Budget(4, nodes=16, edges=16))
        results = padded, gp.unbatch(padded), gp.mask(padded), gp.graph_ids(padded, "edges")
    assert not seen
    assert is_numpy(results)
    assert {
        padded.senders.dtype,
        padded.n_node.dtype,
        padded.edges.dtype,
        padded.num_real.dtype,
    } == {np.dtype(np.int32)}
    with compilations() as seen:
        jax.jit(gp.mask)(padded)
    assert seen


def test_overflow_is_all_padding_and_sticks():
    big, small = gp.pad(sized(6, 2), BUDGET), Budget(2, nodes=4, edges=4)
    with pytest.raises(gp.BudgetError):
        gp.pad(big, small)
    over = jax.jit(gp.pad)(big, small)
    assert (bool(over.overflow), int(over.num_real), over.n_node.tolist()) == (True, 0, [4, 0])
    assert np.isnan(over.nodes).all()
    host = jax.device_get(over)
    for later in (
        gp.pad(host, BUDGET),
        gp.batch([sized(1), host]),
        jax.jit(gp.batch)([sized(1), over], BUDGET),
    ):
        assert (bool(later.overflow), int(later.num_real)) == (True, 0)
        assert np.isnan(later.nodes).all()
    assert gp.fits(over, BUDGET) is False
    for function in (
        gp.unpad,
        gp.unbatch,
        gp.validate,
        gp.Dataset,
        lambda g: gp.Dataset.from_graphs([g]),
    ):
        with pytest.raises(gp.BudgetError, match="overflowed.*too many rows"):
            function(over)


@pytest.mark.parametrize(
    "run", [gp.pad, lambda g, b: gp.batch([g, g], b), lambda g, b: gp.select(g, {}, b)]
)
def test_traced_sizes_or_splits_that_disagree_with_the_rows_overflow(run):
    @jax.jit
    def overflows(sizes, splits):
        features = {"x": np.zeros(3), "tokens": gp.Ragged(np.zeros(2), [splits])}
        graph = gp.Graph({"n": gp.NodeSet(sizes, features)})
        return run(graph, Budget(5, {"n": 9, "n/tokens.values": 9})).overflow

    cases = [
        ([1, 2], [0, 1, 1, 2]),
        ([1, 20], [0, 1, 1, 2]),
        ([4, -1], [0, 1, 1, 2]),
        ([1, 2], [0, 2, 1, 2]),
    ]
    assert [bool(overflows(*map(np.array, case))) for case in cases] == [False, True, True, True]


def test_a_generator_may_reuse_its_buffer(tmp_path):
    def graphs():
        buffer = np.zeros(1, np.float32)
        for value in range(3):
            buffer[:] = value
            yield edges([], [], 1, nodes=buffer)

    with gp.io.StoreWriter(tmp_path) as writer:
        writer.extend(graphs())
    joined = [gp.batch(graphs()), gp.stack(graphs()), next(gp.pack(graphs(), BUDGET))]
    for graph in (*joined, gp.Dataset.from_graphs(graphs()).graph, gp.Dataset.open(tmp_path).graph):
        assert graph.nodes.ravel()[:3].tolist() == [0, 1, 2]


def test_a_numpy_graph_joins_its_own_traced_copy():
    graph = edges([0], [1], 2, nodes=[1.0, 2.0], globals=[7])
    assert_same(
        jax.jit(lambda g: gp.batch([g, graph]))(graph), jax.device_put(gp.batch([graph] * 2))
    )


def test_without_a_budget_capacities_add():
    joined = gp.batch([gp.pad(sized(2, 1), BUDGET), sized(3, 2)])
    assert_same(joined, gp.batch([sized(2, 1), sized(3, 2)], Budget(6, nodes=15, edges=10)))


def test_a_large_int64_never_reaches_the_device_wrapped():
    graph = sized(2, 1).replace(globals={"id": np.array([2**31 + 7])})
    data = gp.Dataset(graph)
    assert gp.pad(graph, BUDGET).globals["id"][0] == 2**31 + 7
    on_device = graph.replace(nodes=jnp.asarray(graph.nodes))
    for transfer in (
        data.to_device,
        lambda: gp.pad(on_device, BUDGET),
        lambda: gp.batch(
            [graph, jax.device_put(sized(1)).replace(globals={"id": np.array([1])})], BUDGET
        ),
        lambda: jax.jit(lambda ids: gp.take(data, ids, BUDGET))(np.array([0])),
        lambda: gp.take(data, jnp.array([0]), BUDGET),
        lambda: list(gp.Loader(data, BUDGET, device=jax.devices()[0])),
        lambda: gp.Loader(data, BUDGET).scan(lambda s, g: (s, s), 0, 0),
    ):
        with pytest.raises(ValueError, match='"globals/id" holds 2147483655'):
            transfer()


def test_64_bit_mode_keeps_features_wide_and_indices_narrow():
    graph = sized(2, 1).replace(globals=np.array([2**40]), nodes=None)
    with jax.enable_x64():
        assert_same(
            jax.jit(gp.batch)([gp.pad(graph, BUDGET), graph], BUDGET), gp.batch([graph] * 2, BUDGET)
        )
        taken = jax.jit(gp.take)(gp.Dataset(graph).to_device(), jnp.array([0, 0]), BUDGET)
        assert_same(taken, gp.batch([graph] * 2, BUDGET))


class TestVariants(chex.TestCase):
    @chex.variants(
        with_jit=True, without_jit=True, with_device=True, without_device=True, with_pmap=True
    )
    def test_pad_and_batch(self):
        graphs = [gp.pad(sized(2, 3), BUDGET), sized(3, 1)]
        result = self.variant(lambda gs: gp.pad(gp.batch(gs), BUDGET))(graphs)
        assert_same(result, gp.batch([sized(2, 3), sized(3, 1)], BUDGET))


@pytest.mark.parametrize("how", ["vmap", "pmap", "Auto", "Explicit"])
def test_each_shard_overflows_on_its_own(how):
    small = Budget(3, nodes=7, edges=6)
    shards = [gp.pad(sized(n, 2).replace(nodes=None), BUDGET) for n in (1, 9, 3, 2)]
    stacked = gp.stack(shards)

    def work(graph):
        return gp.batch([gp.pad(graph, small), graph], small)

    if how in ("vmap", "pmap"):
        result = (jax.vmap(work) if how == "vmap" else jax.pmap(work, devices=jax.devices("cpu")))(
            stacked
        )
    else:
        mesh = mesh_of(how)
        mapped = jax.shard_map(
            lambda g: gp.stack([work(*gp.unstack(g))]),
            mesh=mesh,
            in_specs=P("data"),
            out_specs=P("data"),
        )
        result = jax.jit(mapped)(jax.device_put(stacked, jax.NamedSharding(mesh, P("data"))))
    assert result.overflow.tolist() == [False, True, False, False]
    assert_same(gp.unstack(jax.device_get(result))[2], work(shards[2]))


def test_one_trace_for_all_sizes():
    chex.clear_trace_counter()
    step = jax.jit(chex.assert_max_traces(lambda g: gp.pad(g, BUDGET).num_real, n=1))
    assert [int(step(gp.batch([sized(2, n)] * n, BUDGET))) for n in (1, 2)] == [1, 2]


@pytest.mark.parametrize(
    "empty", [np.zeros((0, 3)), np.zeros((0, 3), np.float32), np.zeros(0, np.float32)]
)
@pytest.mark.parametrize("order", [1, -1])
def test_an_empty_leaf_does_not_decide_the_dtype(tmp_path, empty, order):
    def graph(values):
        count = len(values)
        ragged = gp.Ragged(values, [[0, count]])
        sparse = gp.Coo([[0]] * count, values.reshape(-1)[:count], [1])
        return edges([0] * count, [0] * count, 1, edges=values, nodes=(ragged, sparse))

    full, blank = graph(np.ones((2, 3), np.int32)), graph(np.ones((0, 3), np.int32))
    graphs, expected = [full, graph(empty)][::order], gp.batch([full, blank][::order])
    budget = gp.find_budget(gp.Dataset(expected), 2)
    with gp.io.StoreWriter(tmp_path) as writer:
        writer.extend(graphs)
    for joined in (
        gp.batch(graphs),
        jax.jit(gp.batch)(graphs),
        gp.batch([gp.conform(g, gp.spec(full)) for g in graphs]),
        gp.Dataset.from_graphs(graphs).graph,
        gp.Dataset.open(tmp_path).graph,
        gp.unpad(*gp.pack(graphs, budget, lookahead=1)),
    ):
        assert_same(joined, expected)


def test_an_empty_leaf_gives_way_across_chunks_and_keeps_its_dtype_alone(tmp_path):
    empty = edges([], [], 1, edges=np.zeros((0, 3), np.float32))
    full = edges([0], [0], 1, edges=np.ones((1, 3), np.int8))
    unknown = edges([], [], 1, edges=[])
    for graphs, like in (([empty] * 5000 + [full], full), ([unknown] * 5000 + [empty], empty)):
        with gp.io.StoreWriter(tmp_path) as writer:
            writer.extend(graphs)
        for data in (gp.Dataset.from_graphs(graphs), gp.Dataset.open(tmp_path)):
            assert_same(data.graph.edges, like.edges)
    with pytest.raises(ValueError, match="trailing shapes differ"):
        gp.batch([full, edges([], [], 1, edges=np.zeros((0, 2)))])
