import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

import graphpad as gp
from graphpad.interop import from_jraph, to_jraph

from helpers import assert_same, is_numpy, sized

GRAPHS = [sized(3, 4), sized(2, 1), sized(0)]
BUDGETS = [
    gp.Budget(6, nodes=9, edges=8),
    gp.Budget(3, nodes=5, edges=5),
    gp.Budget(5, nodes=5, edges=5),
]


@pytest.mark.parametrize("run", [to_jraph, jax.jit(to_jraph)])
@pytest.mark.parametrize(
    ("count", "budget"),
    [
        *((3, budget) for budget in BUDGETS),
        (2, gp.Budget(5, nodes=12, edges=9, min_per_graph={"nodes": 2})),
        (0, BUDGETS[0]),
    ],
)
def test_jraphs_own_masks_read_the_padding(lenient, run, count, budget):
    real = gp.Dataset.from_graphs(GRAPHS).subset(range(count)).graph
    converted = run(gp.pad(real, budget))
    masks = jraph.get_graph_padding_mask, jraph.get_node_padding_mask, jraph.get_edge_padding_mask
    assert [int(mask(converted).sum()) for mask in masks] == [
        count,
        len(real.nodes),
        len(real.edges),
    ]
    for back in (
        from_jraph(converted, padded=True),
        jax.jit(lambda g: from_jraph(g, padded=True))(converted),
    ):
        gp.validate(back)
        assert_same(gp.unpad(back), real)


def test_a_jraph_model_runs_unchanged(lenient):
    def update(*parts):
        return jnp.tanh(
            sum(part.reshape(len(part), -1).sum(axis=1, keepdims=True) for part in parts) / 9
        )

    model = jax.jit(jraph.GraphNetwork(update, update, update))
    expected = model(jraph.batch_np([to_jraph(graph) for graph in GRAPHS]))
    (batch,) = gp.Loader(gp.Dataset.from_graphs(GRAPHS), BUDGETS[0])
    found = jraph.unpad_with_graphs(jax.jit(lambda g: model(to_jraph(g)))(batch))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-6), found, expected)


def test_from_jraph_is_told_about_padding():
    padded = jraph.pad_with_graphs(jraph.batch_np([to_jraph(g) for g in GRAPHS]), 9, 8, 6)
    assert_same(gp.unbatch(from_jraph(padded, padded=True)), GRAPHS)
    assert len(gp.unbatch(from_jraph(padded, padded=False))) == 6
    with pytest.raises(TypeError, match="padded"):
        from_jraph(padded)
    with pytest.raises(ValueError, match="not padded by jraph"):
        from_jraph(to_jraph(sized(0)), padded=True)


def test_stacked_graphs_stay_stacked():
    converted = to_jraph(gp.stack([gp.pad(graph, BUDGETS[0]) for graph in GRAPHS]))
    assert is_numpy(converted)
    assert_same(gp.unbatch(from_jraph(converted, padded=True)), GRAPHS)


def test_what_jraph_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="just the sets"):
        to_jraph(gp.Graph({"paper": gp.NodeSet(1)}))
    with pytest.raises(ValueError, match='index feature "globals"'):
        to_jraph(sized(1).replace(globals=gp.Index([0], "nodes")))


@pytest.mark.parametrize("run", [to_jraph, jax.jit(to_jraph)])
@pytest.mark.parametrize(
    ("budget", "node", "graph"),
    [(BUDGETS[0], 7, -1), (BUDGETS[1], 0, 0), (BUDGETS[2], 0, -1)],
)
def test_the_extra_rows_have_the_fill_if_any_row_has(run, budget, node, graph):
    graphs = [sized(3, 4, seed=1), sized(2, 1, seed=2), sized(0, seed=3)]
    padded = gp.batch(graphs, budget, fill={"nodes": 7.0, "globals": -1})
    converted = run(padded)
    assert_same(converted.nodes, np.vstack([padded.nodes, np.float32([node, node])]))
    assert_same(converted.globals, np.int32([*padded.globals, graph]))


@pytest.mark.parametrize("container", [list, tuple, iter])
def test_tuples_become_a_dataset(container):
    tuples = [to_jraph(GRAPHS[0]), to_jraph(gp.batch(GRAPHS)), jax.device_put(to_jraph(GRAPHS[1]))]
    data = from_jraph(container(tuples), padded=False)
    assert_same(list(data), [GRAPHS[0], *GRAPHS, GRAPHS[1]])


def test_a_dataset_has_only_the_real_graphs_of_padded_tuples():
    padded = [gp.pad(graph, BUDGETS[0]) for graph in GRAPHS]
    data = from_jraph([to_jraph(padded[0]), to_jraph(gp.stack(padded))], padded=True)
    assert_same(list(data), [GRAPHS[0], *GRAPHS])


def test_tuples_get_one_schema_and_their_strings_go_to_info():
    pair = to_jraph(sized(2, 1))._replace(globals={"name": "pair", "y": [1]})
    lone = jraph.GraphsTuple(
        np.ones((1, 2), np.float32), None, None, None, {"name": ["lone"], "y": [0.5]}, [1], [0]
    )
    data = from_jraph([lone, pair], padded=False)
    assert data.info["name"].tolist() == ["lone", "pair"]
    assert_same(data.graph.globals, {"y": np.array([0.5, 1])})
    assert_same(data[0].edges, np.zeros(0, np.int32))


def test_a_generator_may_reuse_its_arrays():
    def tuples(item):
        for value in (1, 2):
            item.globals[:] = value
            yield item

    item = jax.tree.map(np.array, to_jraph(sized(2)))
    assert from_jraph(tuples(item), padded=False).graph.globals.tolist() == [1, 2]


def test_a_model_may_change_the_dicts_of_its_tuple():
    graph = gp.Graph.from_edges([0], [1], 2, edges={"length": [1.0]})
    to_jraph(graph).edges["message"] = np.ones(1)
    assert list(gp.add_self_loops(graph).edges) == ["length"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes": np.ones((3, 2))}, r'"nodes" is float64\[3,2\] in tuple 1.*call for 2 rows'),
        ({"nodes": np.ones((2, 3))}, r"rows of float64\[3\] in tuple 1.*float32\[2\] in tuple 0"),
        ({"nodes": None}, "nodes of tuple 1.*the same features"),
        ({"senders": np.array([-1])}, "graph 1.*inside its own graph"),
        ({"senders": np.array([2**32])}, "must fit int32"),
        ({"nodes": np.full((2, 2), 2**53 + 1)}, "tuple 1 that would be rounded"),
    ],
)
def test_a_fault_in_a_list_names_its_tuple(changes, message):
    good = to_jraph(sized(2, 1))
    with pytest.raises(ValueError, match=message):
        from_jraph([good, good._replace(**changes)], padded=False)


def test_a_list_needs_tuples():
    with pytest.raises(ValueError, match="no graphs"):
        from_jraph([], padded=False)
    with pytest.raises(TypeError, match="item 1 is 3"):
        from_jraph([to_jraph(GRAPHS[0]), 3], padded=False)
