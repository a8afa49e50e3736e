import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphpad as gp

from helpers import assert_same, at_trace_time, sized

BUDGET = gp.Budget(3, nodes=8, edges=8)


def test_fields_match_what_went_in():
    g = gp.Graph.from_edges([0, 3], [1, 4], [3, 2], n_edge=[1, 1], nodes=[1, 2, 3, 4, 5])
    assert (g.senders.tolist(), g.receivers.tolist()) == ([0, 3], [1, 4])
    assert (g.n_node.tolist(), g.n_edge.tolist(), g.nodes.tolist()) == (
        [3, 2],
        [1, 1],
        [1, 2, 3, 4, 5],
    )
    assert (g.num_graphs, g.num_real, g.is_padded, g.overflow) == (2, 2, False, False)
    assert (g.edges, g.globals, list(g.sets)) == (None, None, ["edges", "nodes"])


def test_empty_lists_make_an_edgeless_graph():
    g = gp.Graph.from_edges([], [], 3)
    assert (g.senders.dtype, g.senders.shape, g.n_edge.tolist()) == (np.int32, (0,), [0])


@pytest.mark.parametrize("big", [2**32 + 5, 2**31, -(2**32), 2**70])
def test_an_index_or_size_that_would_wrap_is_an_error(big):
    for build in (lambda: gp.Index([big], "n"), lambda: gp.NodeSet([big]), lambda: gp.NodeSet(big)):
        with pytest.raises(ValueError, match=f"int32.*{big}"):
            build()


def test_a_traced_index_that_would_wrap_saturates():
    values = jax.jit(lambda x: gp.Index(x, "n").values)(np.array([2**32 - 1, 5], np.uint32))
    assert values.tolist() == [2**31 - 1, 5]


def ends(count=1, into="n"):
    return [gp.Index(np.zeros(count, int), into)] * 2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gp.Index([0.5], "n"), "must be integers"),
        (lambda: gp.Index([True], "n"), "must be integers"),
        (lambda: gp.NodeSet([2, -1]), "graph 1 has -1 rows"),
        (lambda: gp.NodeSet([2**30] * 2), "at most 2147483647 rows"),
        (lambda: gp.NodeSet(2, {"x": np.zeros(3)}), '"features/x" has 3 rows.*call for 2'),
        (lambda: gp.NodeSet(2, num_rows=3), "num_rows is 3"),
        (lambda: gp.NodeSet(1, np.array(["a"])), "must be numbers"),
        (lambda: gp.NodeSet(2, {"x": [[1], [1, 2]]}), '"features/x".*Ragged'),
        (lambda: gp.EdgeSet(1, [0], [0]), "gp.Index"),
        (lambda: gp.EdgeSet(2, *ends()), '"senders" has 1 rows'),
        (lambda: gp.Graph({}), "at least one"),
        (lambda: gp.Graph({"globals": gp.NodeSet(1)}), "other than"),
        (lambda: gp.Graph({"a": gp.NodeSet(1), "b": gp.NodeSet([1, 1])}), "one size per graph"),
        (lambda: gp.Graph({"e": gp.EdgeSet(1, *ends())}), '"e.senders" points into "n"'),
        (lambda: gp.Graph({"n": gp.NodeSet(1)}, {"y": 1.0}), '"globals/y" is a scalar'),
        (lambda: gp.Graph({"n": gp.NodeSet(1)}, np.zeros(2)), '"globals" has 2 rows'),
        (lambda: gp.Graph.from_edges([0], [0], [1, 1]), "n_edge is needed"),
        (lambda: gp.Graph.from_edges([0], [0, 0], 1), '"receivers" has 2 rows'),
        (lambda: sized(2).replace(nodes=np.zeros(3)), '"nodes" has 3 rows'),
        (lambda: sized(2).replace(n_node=[3]), "cannot replace 'n_node'"),
        (lambda: sized(2).with_features("paper", None), "no set 'paper'"),
        (lambda: jax.jit(gp.NodeSet)(np.array([1])), "pass num_rows"),
    ],
)
def test_constructors_name_the_fault(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_graphs_are_immutable():
    features = {"x": np.zeros(2)}
    g = gp.Graph.from_edges([], [], 2, nodes=features)
    features["y"] = np.zeros(5)
    assert list(g.nodes) == ["x"]
    with pytest.raises(AttributeError, match="immutable"):
        g.globals = 1
    with pytest.raises(AttributeError, match="immutable"):
        g.sets["nodes"].sizes = 1
    with pytest.raises(TypeError):
        g.sets["more"] = gp.NodeSet(1)


def test_one_structure_for_all_sizes_and_no_empty_leaves():
    small, large = (gp.Graph.from_edges([0], [0], n) for n in (1, 5))
    assert jax.tree.structure(small) == jax.tree.structure(large)
    padded = gp.pad(small, BUDGET), gp.pad(large, BUDGET.with_headroom(1))
    assert jax.tree.structure(padded[0]) == jax.tree.structure(padded[1])
    assert all(leaf.size for leaf in jax.tree.leaves(padded))
    assert at_trace_time(lambda g: g.sets["nodes"].num_rows, large) == 5


def test_replace_keeps_padding_and_can_drop_features_under_jit():
    padded = gp.pad(sized(3, 2), BUDGET)
    bare = jax.jit(lambda g: g.replace(nodes=None, edges=g.edges * 2))(padded)
    assert (bare.is_padded, int(bare.num_real), bare.sets["nodes"].num_rows) == (True, 1, 8)
    assert_same(bare.with_features("nodes", padded.nodes).replace(edges=padded.edges), padded)
    assert_same(gp.Graph(padded.sets, padded.globals), padded)


def test_replace_on_a_stacked_graph_checks_both_axes():
    stacked = gp.stack([gp.pad(sized(3, 2), BUDGET)] * 2)
    assert stacked.replace(nodes=np.zeros((2, 8, 5))).nodes.shape == (2, 8, 5)
    assert stacked.replace(nodes=None).sets["nodes"].num_rows == 8
    with pytest.raises(ValueError, match="stacked"):
        stacked.replace(nodes=np.zeros((8, 5)))


def test_a_padded_graph_is_a_scan_carry():
    def body(g, _):
        return gp.pad(g.replace(nodes=g.nodes + 1), BUDGET), None

    last, _ = jax.lax.scan(body, gp.pad(sized(3, 2), BUDGET), length=2)
    np.testing.assert_allclose(gp.unpad(last).nodes, sized(3, 2).nodes + 2, rtol=1e-6)


def test_unflattening_checks_nothing_and_reprs_survive():
    g = gp.pad(
        gp.Graph.from_edges([0], [1], 2, edges=gp.Ragged([1], [[0, 1]])),
        BUDGET.replace(sets={"edges.values": 2}),
    )
    assert "graphs=3, real=1" in repr(g)
    assert "real=?" in at_trace_time(repr, g)
    for mapped in (jax.tree.map(lambda _: "x", g), jax.eval_shape(lambda x: x, g)):
        assert "NodeSet" in repr(mapped)


def test_gradient_with_respect_to_a_graph():
    grads = jax.grad(lambda g: jnp.sum(g.nodes**2), allow_int=True)(sized(3, 2))
    np.testing.assert_allclose(grads.nodes, 2 * sized(3, 2).nodes)


def test_pickle_and_copy():
    g = gp.pad(sized(3, 2), BUDGET)
    assert_same(pickle.loads(pickle.dumps(g)), g)
    assert_same(copy.deepcopy(g), g)


def edit(graph, label, value):
    return jax.tree.map_with_path(lambda path, x: value if path[0].key == label else x, graph)


@pytest.mark.parametrize(
    ("label", "value", "message"),
    [
        ("edges.senders", np.int32([0, 3, 3, 3]), 'graph 0: "edges.senders" holds the index 3'),
        ("edges.senders", np.int32([0, 0, 3, 1]), 'padding row of "edges.senders" points at row 1'),
        ("edges.senders", np.int64([0, 0, 3, 3]), "must be int32"),
        ("nodes", np.zeros((4, 2)), '"nodes" is float64.*call for 5 rows'),
        ("nodes.sizes", np.int32([6, -1]), 'graph 1 has -1 rows in "nodes"'),
        ("nodes.sizes", np.int32([5]), '"nodes.sizes" is int32.1.'),
        ("num_real", np.array(3, np.int32), "num_real is 3"),
        ("overflow", np.array(True), "overflowed"),
    ],
)
def test_validate_names_each_broken_invariant(label, value, message):
    good = gp.pad(sized(3, 2), gp.Budget(2, nodes=5, edges=4))
    gp.validate(good)
    with pytest.raises(ValueError, match=message):
        gp.validate(edit(good, label, value))


def test_validate_names_the_shard():
    good = gp.pad(sized(3, 2), BUDGET)
    with pytest.raises(ValueError, match="shard 1: graph 0"):
        gp.validate(gp.stack([good, good.replace(senders=good.senders + 3)]))


def test_the_sets_act_as_a_read_only_dict():
    sets = gp.Graph.from_edges([0], [1], 2).sets
    assert list(sets) == list(reversed(sets))[::-1] == list(sets.copy()) == ["edges", "nodes"]
    assert list(sets | {"a": 0}) == ["edges", "nodes", "a"]
    assert list({"a": 0} | sets) == ["a", "edges", "nodes"]
    assert ("nodes" in sets, sets.get("atoms"), str(sets)) == (True, None, str(dict(sets)))
    assert sets["nodes"] is sets["nodes"]
    with pytest.raises(TypeError):
        sets["atoms"] = sets["nodes"]


def test_an_index_indexes_numpy_arrays_and_tells_jax_users_what_to_write():
    index, values = gp.Index([2, 0], "nodes"), np.float32([[1, 2], [3, 4], [5, 6]])
    assert values[index].tolist() == [[5, 6], [1, 2]]
    assert values[index, 1].tolist() == [6, 2]
    for look_up in (lambda x, i: x[i], lambda x, i: x.at[i].add(1)):
        with pytest.raises(IndexError, match=r"in \.values"):
            jax.jit(look_up)(values, index)


def test_add_features_merges_and_keeps_the_padding():
    nodes = {"a": [1], "more": {"b": [2], "c": [3]}}
    graph = gp.pad(gp.Graph.from_edges([], [], 1, nodes=nodes), gp.Budget(2, nodes=2, edges=0))
    add = jax.jit(lambda g: g.add_features("nodes", {"more": {"c": g.n_node}, "d": [5, 0]}))
    found = add(graph).add_features("globals", {"y": [6, 0]})
    as_lists = jax.tree.map(lambda x: x.tolist(), (found.nodes, found.globals, found.num_real))
    expected = {"a": [1, 0], "more": {"b": [2, 0], "c": [1, 1]}, "d": [5, 0]}
    assert as_lists == (expected, {"y": [6, 0]}, 1)
    assert list(graph.nodes) == ["a", "more"]
    with pytest.raises(TypeError, match='"nodes" are no dict.*with_features'):
        sized(2).add_features("nodes", {"a": [1, 2]})
    with pytest.raises(TypeError, match="takes a dict"):
        graph.add_features("nodes", np.zeros(2))


def test_a_heterogeneous_graph_prints_one_set_a_line():
    writes = gp.EdgeSet(1, gp.Index([1], "author"), gp.Index([0], "paper"))
    graph = gp.Graph({"author": gp.NodeSet(2), "paper": gp.NodeSet(1), "writes": writes})
    assert repr(graph).splitlines() == [
        "Graph(graphs=1,",
        "  author=NodeSet(rows=2, features=None),",
        "  paper=NodeSet(rows=1, features=None),",
        "  writes=EdgeSet(rows=1, 'author' -> 'paper', features=None),",
        "  globals=None,",
        ")",
    ]
    assert "\n" not in repr(sized(2, 1))


def test_a_feature_keeps_its_key_when_another_has_its_label():
    """The feature "b/to" of "a" and the feature "to" of "a/b" are both "a/b/to" in messages."""
    nested = gp.NodeSet(2, {"to": gp.Index([1, 0], "a")})
    graph = gp.Graph({"a": gp.NodeSet(2, {"b": {"to": np.ones(2)}}), "a/b": nested})
    assert gp.gather(graph, "a/b", np.array([5, 7]), at="to").tolist() == [7, 5]
