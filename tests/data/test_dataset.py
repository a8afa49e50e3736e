import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import PartitionSpec as P

import graphpad as gp

from helpers import assert_same, is_numpy, mesh_of, molecules, sized
from strategies import graph_lists, naive_batch

DATA = molecules(12)
BUDGET = gp.Budget(4, nodes=64, edges=160)


@given(graph_lists(), st.data())
def test_a_dataset_gives_its_graphs_back(graphs, draw):
    ids = draw.draw(st.lists(st.integers(0, len(graphs) - 1), min_size=1, max_size=5))
    chosen = [graphs[i] for i in ids]
    for data in (gp.Dataset.from_graphs(iter(graphs)), gp.Dataset(naive_batch(graphs))):
        gp.validate(data)
        assert_same(list(data), graphs)
        assert_same(data.graph, naive_batch(graphs))
        assert_same(data.subset(ids).graph, naive_batch(chosen))
        budget = gp.find_budget(data.subset(ids), len(ids), policy="worst_case")
        assert_same(gp.take(data, [*ids, -1, -1, -1], budget), gp.batch(chosen, budget))


def test_indexing_and_subsets():
    assert_same(DATA[-1], DATA[np.int64(11)])
    assert not any(leaf.flags.writeable for leaf in jax.tree.leaves(DATA[0]))
    for ids in (slice(2, 8, 3), range(2, 8, 3), np.isin(range(12), [2, 5])):
        assert DATA.subset(ids).graph.globals.tolist() == [2, 5]
    assert DATA.subset([5, 3, 1]).subset([2, 0]).to_device().graph.globals.tolist() == [1, 5]
    assert DATA.subset([]).graph.num_graphs == 0
    assert np.shares_memory(DATA.subset([3])[0].nodes, DATA.graph.nodes)
    assert_same(pickle.loads(pickle.dumps(DATA.subset([4, 1]))).graph, DATA.subset([4, 1]).graph)
    for bad, error in (
        (lambda: DATA[12], IndexError),
        (lambda: DATA[:2], TypeError),
        (lambda: DATA.subset([-1]), IndexError),
    ):
        with pytest.raises(error):
            bad()


def test_a_dataset_with_no_sizes_to_read_shows_its_schema():
    shown = []
    jax.eval_shape(lambda data: shown.append(repr(data)), DATA)
    shown.append(repr(jax.eval_shape(lambda data: data, DATA)))
    assert shown[0] == shown[1]
    assert shown[0].startswith("Dataset(Schema(")


def test_a_mapped_dataset_outgrows_the_room_that_its_first_graphs_suggest():
    data = gp.Dataset(gp.Graph.from_edges([], [], [1, 2, 50], nodes=np.arange(53)))
    assert_same(data.map(lambda graph: graph, chunk_size=1).graph, data.graph)


@pytest.mark.parametrize("nodes", [256, 257, 65536, 65537])
def test_indices_survive_their_narrow_storage(nodes):
    graph = gp.Graph.from_edges([nodes - 1], [0], nodes)
    data, budget = (
        gp.Dataset.from_graphs([graph, graph]),
        gp.Budget(3, nodes=2 * nodes + 1, edges=3),
    )
    for taken in (
        gp.take(data, [1, 0], budget),
        jax.jit(gp.take)(data.to_device(), np.array([1, 0]), budget),
    ):
        assert taken.senders.tolist() == [nodes - 1, 2 * nodes - 1, 2 * nodes]


def test_the_schema_holds_across_the_chunks_of_a_long_iterable():
    edgeless = gp.Graph.from_edges([], [], 1, edges=[])
    linked = gp.Graph.from_edges([0], [0], 1, edges=np.ones((1, 3), np.int8))
    data = gp.Dataset.from_graphs([edgeless] * 1500 + [linked] + [edgeless] * 1500)
    assert_same(data.graph.edges, linked.edges)
    with pytest.raises(ValueError, match="in graph 1500"):
        gp.Dataset.from_graphs([linked] * 1500 + [linked.replace(edges=np.ones((1, 3)))])


def test_a_set_may_pass_int32_on_the_host():
    data = gp.Dataset.from_graphs([gp.Graph.from_edges([2**30 - 1], [0], 2**30)] * 3)
    assert gp.take(data, [2], gp.Budget(2, nodes=2**30 + 1, edges=2)).senders.tolist() == [
        2**30 - 1,
        2**30,
    ]
    assert len(gp.plan(data, gp.Budget(4, nodes=2**31 - 1, edges=4), seed=0)) == 3
    for whole in (lambda: data.graph, data.to_device):
        with pytest.raises(ValueError, match='"nodes" has 3221225472 rows'):
            whole()


@pytest.mark.parametrize(
    ("ids", "error", "message"),
    [
        ([12], IndexError, "graph 12"),
        ([-2], IndexError, "graph -2"),
        ([-1, 0], ValueError, "after a -1"),
        ([0] * 5, gp.BudgetError, "5 real graphs"),
    ],
)
def test_bad_ids_raise_if_concrete_and_overflow_if_traced(ids, error, message):
    with pytest.raises(error, match=message):
        gp.take(DATA, ids, BUDGET)
    taken = jax.jit(gp.take)(DATA.to_device(), np.array(ids), BUDGET)
    assert (bool(taken.overflow), int(taken.num_real)) == (True, 0)


def test_a_traced_total_that_wraps_int32_overflows():
    data = gp.Dataset(gp.Graph({"n": gp.NodeSet([2**30, 1])})).to_device()
    assert jax.jit(gp.take)(data, np.array([0, 0, 0, 0, 1]), gp.Budget(8, {"n": 4})).overflow


def test_take_keeps_to_the_kind_of_its_inputs():
    expected = gp.take(DATA, [3, 1], BUDGET)
    assert is_numpy(expected)
    for data, ids in ((DATA.to_device(), [3, 1]), (DATA, jnp.array([3, 1]))):
        taken = gp.take(data, ids, BUDGET)
        assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(taken))
        assert_same(taken, expected)
    assert (
        gp.take(DATA, [], BUDGET).num_real == gp.take(DATA.subset([]), [-1], BUDGET).num_real == 0
    )


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_take_maps_over_a_leading_axis(kind):
    ids, mesh = np.array([[0, 1], [2, -1], [-1, -1], [5, 4]]), mesh_of(kind)
    expected = gp.stack([gp.take(DATA, row, BUDGET) for row in ids])
    assert_same(gp.take(DATA, ids, BUDGET), expected)
    assert_same(jax.jit(gp.take)(DATA, ids, BUDGET), expected)
    placed = (
        DATA.to_device(jax.NamedSharding(mesh, P())),
        jax.device_put(ids, jax.NamedSharding(mesh, P("data"))),
    )
    assert_same(jax.jit(gp.take)(*placed, BUDGET), expected)


def test_the_compiled_program_does_not_grow_with_the_dataset():
    def equations(count):
        data = gp.Dataset.from_graphs([sized(3, 4)] * count).to_device()
        text = jax.jit(gp.take).lower(data, np.array([0, 1]), BUDGET).as_text()
        return text.count("\n")

    assert equations(10) == equations(1000)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_exports_for_accelerators_without_host_callbacks(platform):
    padded, ragged = gp.pad(DATA[0], BUDGET), gp.Ragged.from_list([[[1.0], []], [[2.0, 3.0]]])
    for function, *arguments in (
        (gp.pad, padded, BUDGET),
        (gp.batch, [padded, DATA[1]], BUDGET),
        (gp.take, DATA, np.array([0, 1]), BUDGET),
        (gp.ragged_to_coo, ragged),
    ):
        exported = jax.export.export(jax.jit(function), platforms=[platform])(*arguments)
        assert exported.platforms == (platform,)
        assert "custom_call" not in exported.mlir_module()
        assert not exported.ordered_effects + exported.unordered_effects
