"""Edge vectors, reverses and triplets."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphpad as gp

from atoms import edge_rows, edges_of, one_atom, system
from helpers import assert_same, is_numpy

EDGES = gp.Budget(4, nodes=13, edges=60)
TRIPLETS = EDGES.replace(sets={"triplets": 1200})
compiled_triplets, compiled_reverses = jax.jit(gp.add_triplets), jax.jit(gp.add_reverse_index)


@st.composite
def multigraphs(draw):
    count = draw(st.integers(1, 4))
    node, step = st.integers(0, count - 1), st.integers(-1, 1)
    rows = np.int32(draw(st.lists(st.tuples(node, node, step, step), max_size=9))).reshape(-1, 4)
    return gp.Graph.from_edges(rows[:, 0], rows[:, 1], count, edges={"shift": rows[:, 2:]})


def naive_reverses(graph):
    rows, partners = edge_rows(graph).tolist(), {}
    for a, b in itertools.combinations_with_replacement(range(len(rows)), 2):
        sender, receiver, *shift = rows[a]
        if rows[b] == [receiver, sender, *(-n for n in shift)] and not {a, b} & partners.keys():
            partners |= {a: b, b: a}
    return [partners.get(row, -1) for row in range(len(rows))]


def triplets_of(graph):
    triplets = gp.unpad(graph).sets["triplets"]
    return list(
        zip(triplets.senders.values.tolist(), triplets.receivers.values.tolist(), strict=True)
    )


@settings(max_examples=40)
@given(st.lists(multigraphs(), min_size=1, max_size=3), st.booleans())
def test_reverses_and_triplets_against_a_naive_loop(graphs, is_symmetric):
    graph = gp.batch(graphs)
    if is_symmetric:
        graph = gp.add_reverse_edges(graph, negate="shift")
    reverses, padded = naive_reverses(graph), gp.pad(graph, EDGES, fill={"edges": {"shift": 5}})
    pairs = itertools.product(range(len(reverses)), repeat=2)
    expected = [
        (a, b) for b, a in pairs if graph.receivers[a] == graph.senders[b] and reverses[b] != a
    ]
    on_host = gp.add_triplets(graph)
    gp.validate(on_host)
    assert triplets_of(on_host) == expected
    assert_same(compiled_triplets(padded, TRIPLETS), gp.add_triplets(padded, TRIPLETS))
    assert_same(gp.add_triplets(gp.Dataset(graph)).graph, on_host)

    if -1 in reverses:
        assert not is_symmetric
        assert compiled_reverses(padded).overflow
        owner = gp.graph_ids(graph, "edges")[reverses.index(-1)]
        with pytest.raises(ValueError, match=f"graph {owner}: the edge from .* has no reverse"):
            gp.add_reverse_index(gp.Dataset(graph))
    else:
        assert gp.add_reverse_index(graph).edges["reverse"].values.tolist() == reverses
        gp.validate(gp.add_reverse_index(padded))
        assert_same(compiled_reverses(padded), gp.add_reverse_index(padded))


def test_one_atom_has_thirty_triplets_and_no_room_for_them_overflows():
    graph = gp.knn_graph(one_atom(), 6)
    assert len(triplets_of(gp.add_triplets(graph))) == 30
    budget = gp.Budget(2, {"nodes": 2, "edges": 7, "triplets": 29})
    assert compiled_triplets(graph, budget).overflow
    with pytest.raises(gp.BudgetError, match='"triplets" has 30 real rows'):
        gp.add_triplets(jax.device_put(graph), budget)
    traced = compiled_reverses(graph)
    assert traced.is_padded
    assert traced.edges["reverse"].values.tolist() == [5, 4, 3, 2, 1, 0]


def test_more_triplets_than_int32_counts():
    spokes = np.arange(1, 70_000)
    star = gp.add_reverse_edges(gp.Graph.from_edges(0 * spokes, spokes, 70_000))
    with pytest.raises(ValueError, match='"triplets" has 4899790002 rows'):
        gp.add_triplets(star)


def test_negating_features_of_reverse_edges():
    edges = {"shift": np.int32([[1, 0]]), "bond": np.uint8([2])}
    graph = gp.Graph.from_edges([0], [1], 2, edges=edges)
    assert edges_of(gp.add_reverse_edges(graph, negate=["shift"])) == [(0, 1, 1, 0), (1, 0, -1, 0)]
    both = gp.add_reverse_edges(graph, as_set="back", negate="shift")
    assert_same(both.sets["back"].features, edges | {"shift": -edges["shift"]})
    assert_same(both.edges, edges)
    with pytest.raises(ValueError, match=r"negate names 'bond'.*with a sign are \['shift'\]"):
        gp.add_reverse_edges(graph, negate="bond")


def test_vectors_on_the_host_traced_and_stacked():
    rng = np.random.default_rng(0)
    cells = np.eye(3) + rng.uniform(-0.3, 0.3, (2, 3, 3))
    graphs = [gp.knn_graph(system(rng.normal(size=(3, 3)), c, dtype=np.float32), 4) for c in cells]
    expected = [
        g.nodes["positions"][g.receivers] - g.nodes["positions"][g.senders] + g.edges["shift"] @ c
        for g, c in zip(graphs, cells, strict=True)
    ]
    padded = gp.batch(graphs, EDGES, fill={"nodes": {"positions": np.nan}})
    assert is_numpy(gp.edge_vectors(padded))
    for vectors in (gp.edge_vectors(padded), jax.jit(gp.edge_vectors)(padded)):
        assert vectors.dtype == np.float32
        np.testing.assert_allclose(vectors[:24], np.concatenate(expected), atol=1e-5)
        assert vectors[24:].tolist() == [[1, 0, 0]] * 36
    stacked = gp.stack(gp.pad(graph, EDGES) for graph in graphs)
    np.testing.assert_allclose(gp.edge_vectors(stacked)[:, :12], expected, atol=1e-5)
    np.testing.assert_allclose(
        gp.edge_vectors(stacked, cell=cells[1])[1, :12], expected[1], atol=1e-5
    )

    def total_length(positions, cell):
        return jax.numpy.linalg.norm(gp.edge_vectors(padded, positions, cell), axis=1).sum()

    gradients = jax.jit(jax.grad(total_length, (0, 1)))(
        padded.nodes["positions"], padded.globals["cell"]
    )
    assert all(np.isfinite(gradient).all() and gradient.any() for gradient in gradients)


def test_a_short_vector_far_from_the_origin():
    graph = gp.radius_graph(system([[10000, 0, 0], [10001, 0, 0]], dtype=np.float32), 1.5)
    assert abs(jax.jit(gp.edge_vectors)(graph)[:, 0]).tolist() == [1, 1]


def test_shifts_without_their_cell_are_never_ignored():
    graph = gp.knn_graph(one_atom(), 6)
    renamed = graph.replace(globals={"box": graph.globals["cell"]})
    assert_same(gp.edge_vectors(renamed, cell="box"), gp.edge_vectors(graph))
    with pytest.raises(ValueError, match='"edges" has periodic shifts, and there is no'):
        gp.edge_vectors(renamed)
    assert np.isnan(jax.jit(gp.edge_vectors)(renamed)).any(axis=1).all()
    with pytest.raises(ValueError, match=r"padding included, must be .* \[13, 3\]"):
        gp.edge_vectors(gp.pad(graph, EDGES), graph.nodes["positions"])
