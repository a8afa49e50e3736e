"""Edits of edges that lead to periodic images."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same


def in_a_cell(senders, receivers, edges):
    nodes, cell = {"positions": np.float32([[2.75, 0], [0.25, 0]])}, 3 * np.eye(2, dtype=np.float32)
    return gp.Graph.from_edges(
        senders, receivers, 2, nodes=nodes, edges=edges, globals={"cell": cell[None]}
    )


def test_edges_to_an_atoms_own_images_are_different_edges():
    nodes = gp.NodeSet(1, {"positions": np.zeros((1, 3))})
    atom = gp.radius_graph(gp.Graph({"nodes": nodes}, {"cell": np.eye(3)[None]}), 1.1)
    assert atom.n_edge.tolist() == [6]
    assert_same(gp.coalesce(atom), atom)
    assert_same(gp.coalesce(gp.add_reverse_edges(gp.Dataset(atom)), reduce="sum")[0], atom)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(*[st.integers(0, 1)] * 2, *[st.integers(-1, 1)] * 2), min_size=1),
    st.sampled_from([np.int32, np.float32]),
)
def test_coalesce_adds_up_all_but_the_shift(edges, dtype):
    rows = np.array(edges)
    features = {"shift": rows[:, 2:].astype(dtype), "count": np.ones(len(rows), np.int32)}
    padded = gp.pad(in_a_cell(*rows.T[:2], features), gp.Budget(2, nodes=3, edges=len(rows) + 2))
    found = gp.unpad(gp.coalesce(padded, reduce="sum"))
    listed = np.c_[found.senders, found.receivers, found.edges["shift"], found.edges["count"]]
    assert listed.tolist() == [[*edge, edges.count(edge)] for edge in dict.fromkeys(edges)]


@pytest.mark.parametrize("negate", [(), "shift", "vector", ["vector", "shift"]])
@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_a_reverse_edge_has_the_opposite_vector(negate, dtype):
    graph = in_a_cell([0], [1], {"shift": np.array([[1, 0]], dtype), "vector": np.float32([0.5])})
    both = gp.add_reverse_edges(graph, negate=negate)
    assert gp.edge_vectors(both).tolist() == [[0.5, 0], [-0.5, 0]]
    assert both.edges["vector"].tolist() == [0.5, -0.5 if "vector" in negate else 0.5]
    apart = gp.add_reverse_edges(gp.Dataset(graph), as_set="back", negate=negate)[0]
    assert gp.edge_vectors(apart, name="back").tolist() == [[-0.5, 0]]
    assert gp.edge_vectors(apart).tolist() == [[0.5, 0]]


def test_new_loops_and_hubs_stay_in_the_cell():
    graph = in_a_cell([0], [1], {"shift": np.int32([[1, 0]])})
    assert gp.edge_vectors(gp.add_self_loops(graph)).tolist() == [[0.5, 0], [0, 0], [0, 0]]
    assert gp.add_virtual_node(graph).edges["shift"].tolist() == [[1, 0], *[[0, 0]] * 4]


@pytest.mark.parametrize("shift", [np.int32([1, 2]), np.eye(2, 3, dtype=bool), np.eye(2, 4)])
def test_a_shift_that_cannot_count_cells_is_an_ordinary_feature(shift):
    graph = gp.Graph.from_edges([0, 0], [1, 1], 2, edges={"shift": shift})
    assert_same(gp.add_reverse_edges(graph).edges["shift"], np.concatenate([shift, shift]))
    assert gp.coalesce(graph).n_edge.tolist() == [1]


def test_an_unsigned_shift_is_refused():
    with pytest.raises(ValueError, match='"edges/shift" changes sign.*uint8.*signed dtype'):
        gp.add_reverse_edges(in_a_cell([0], [1], {"shift": np.uint8([[1, 0]])}))


def test_the_reverse_of_a_new_edge_is_its_reverse():
    graph = in_a_cell([0, 0, 1], [0, 1, 0], {"shift": np.int32([[0, 0], [1, 0], [-1, 0]])})
    padded = gp.batch([gp.add_reverse_index(graph)] * 2, gp.Budget(3, nodes=5, edges=8))
    doubled = jax.jit(gp.add_reverse_edges)(padded)
    apart = gp.add_reverse_edges(padded, as_set="back")
    for result, name in ((doubled, "edges"), (gp.coalesce(doubled), "edges"), (apart, "back")):
        gp.validate(result)
        real = gp.unpad(result)
        reverse, vectors = real.sets[name].features["reverse"], gp.edge_vectors(real, name=name)
        assert reverse.into == name
        assert vectors[reverse.values].tolist() == (-vectors).tolist()
        assert reverse.values[reverse.values].tolist() == list(range(len(vectors)))
