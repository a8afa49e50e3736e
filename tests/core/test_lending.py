"""Writing to what a graph hands out is an error, and its features stay plain pytrees."""

import pickle

import jax
import numpy as np
import pytest

import graphpad as gp

from helpers import assert_same, sized

BUDGET = gp.Budget(3, nodes=8, edges=8)


def named(x=None):
    nodes = {"x": np.ones(2) if x is None else x, "more": {"z": np.ones(2)}}
    return gp.Graph.from_edges([0], [1], 2, nodes=nodes, edges=[np.ones(1)], globals={"y": [1]})


CHANGES = [
    lambda g: g.nodes.__setitem__("x", np.zeros(2)),
    lambda g: g.nodes.update(new=np.zeros(2)),
    lambda g: g.nodes["more"].clear(),
    lambda g: g.globals.__delitem__("y"),
    lambda g: g.edges.append(np.ones(1)),
    lambda g: g.sets["nodes"].features.pop("x"),
]
USES = [
    lambda g: (g.nodes, g.edges, g.globals),
    lambda g: g.senders,
    lambda g: dict(g.sets) and g.globals,
    lambda g: g.replace(),
    lambda g: gp.batch([g, g]),
    lambda g: gp.Dataset.from_graphs(iter([g])),
    lambda g: gp.pool(g, "nodes", np.ones(2)),
    jax.jit(lambda g: g),
    pickle.dumps,
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_raises_when_the_graph_is_next_used(change):
    for use in USES:
        graph = named()
        use(graph)
        change(graph)
        with pytest.raises(TypeError, match="changed in place.*add_features"):
            use(graph)


def test_a_change_is_noticed_late_under_jit_and_in_a_map():
    def assign(graph):
        nodes = graph.nodes
        nodes["x"] = sum(graph.nodes["x"] for _ in range(20))
        return graph

    for run in (jax.jit(assign), lambda graph: gp.Dataset(graph).map(assign)):
        with pytest.raises(TypeError, match='"nodes" were taken.*add_features'):
            run(named())


def test_arithmetic_in_place_changes_neither_the_graph_nor_the_callers_array():
    own = np.ones(2)
    graph, bare = named(own), gp.Graph.from_edges([], [], 2, nodes=own)
    with pytest.raises(ValueError, match="read-only.*add_features"):
        graph.nodes["x"] *= 5
    with pytest.raises(ValueError, match="read-only.*add_features"):
        bare.nodes[0] = 5
    assert own.tolist() == graph.nodes["x"].tolist() == [1, 1]
    assert own.flags.writeable

    on_device = jax.device_put(graph)
    on_device.nodes["x"] *= 5
    with pytest.raises(TypeError, match="add_features"):
        gp.mask(on_device)


def test_a_changed_dict_may_be_given_back():
    for give in (
        lambda g, nodes: g.replace(nodes=nodes),
        lambda g, nodes: g.with_features("nodes", nodes),
        lambda g, nodes: g.add_features("nodes", nodes),
    ):
        graph = named()
        before, nodes = graph.nodes, graph.nodes
        nodes["x"] = np.zeros(2)
        assert give(graph, nodes).nodes["x"].tolist() == [0, 0]
        assert graph.nodes["x"].tolist() == before["x"].tolist() == [1, 1]


def test_features_are_plain_pytrees_and_what_is_made_from_them_is_free():
    graph = named()
    assert type(graph.nodes) is dict
    assert jax.tree.structure(graph.nodes) == jax.tree.structure({"x": 0, "more": {"z": 0}})
    x = graph.nodes["x"]
    assert (repr(x), type(x + 1), type(x.sum())) == ("array([1., 1.])", np.ndarray, np.float64)
    assert b"graphpad" not in pickle.dumps(x)
    assert {type(leaf) for leaf in jax.tree.leaves(graph.replace(nodes=x))} == {np.ndarray}
    for own in (x.copy(), x[[0, 1]], x.astype(int)):
        own *= 5
        own[0] = 2
        assert own.tolist() == [2, 5]
    dict(graph.nodes).clear()
    assert_same(graph, named())


@pytest.mark.parametrize("run", [lambda f: f, jax.jit], ids=["host", "jit"])
def test_a_graph_built_from_padded_sets_keeps_the_padding(run):
    @run
    def rebuilt(batch):
        nodes = batch.sets["nodes"].replace(features=None)
        edges = batch.sets["edges"].replace(features=None)
        return gp.Graph(batch.sets, batch.globals), gp.Graph({"nodes": nodes, "edges": edges})

    batch = gp.pad(sized(3, 2), BUDGET)
    assert_same(rebuilt(batch), (batch, batch.replace(nodes=None, edges=None, globals=None)))
    other = gp.batch([sized(1), sized(1)], BUDGET)
    with pytest.raises(ValueError, match="different padded graphs.*replace"):
        run(lambda a, b: gp.Graph({"a": a.sets["nodes"], "b": b.sets["nodes"]}))(batch, other)


def test_a_write_to_an_empty_dict_is_noticed_too():
    graph = gp.Graph.from_edges([0], [1], 2, nodes={})
    graph.nodes["x"] = np.ones(2)
    with pytest.raises(TypeError, match="add_features"):
        gp.unbatch(graph)
