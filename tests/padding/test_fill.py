import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphpad as gp

from helpers import assert_same

BUDGET = gp.Budget(2, nodes=3, edges=2)
Pair = collections.namedtuple("Pair", "a b")
GRAPH = gp.Graph.from_edges(
    [0],
    [1],
    2,
    nodes=Pair(np.int8([1, 2]), [np.array([True, True]), np.ones(2, jnp.bfloat16)]),
    edges={"shift": np.float32([[3, 4]]), "twin": gp.Index([0], "edges")},
    globals={"label": np.float32([1])},
)


def test_fill_changes_only_the_named_leaves_and_is_written_afresh():
    fill = {
        "edges": {"shift": [1.0, 0.0]},
        "globals": {"label": np.nan},
        "nodes": {"b": [None, 0.1]},
    }
    padded = gp.pad(GRAPH, BUDGET, fill=fill)
    assert padded.edges["shift"].tolist() == [[3, 4], [1, 0]]
    assert np.isnan(padded.globals["label"]).tolist() == [False, True]
    assert (padded.nodes.a[2], padded.nodes.b[0][2], padded.nodes.b[1][2]) == (
        0,
        False,
        jnp.bfloat16(0.1),
    )
    assert_same(jax.jit(lambda g: gp.pad(g, BUDGET, fill=fill))(GRAPH), padded)
    assert_same(gp.pad(padded, BUDGET), gp.pad(GRAPH, BUDGET))


def test_a_traced_fill():
    padded = jax.jit(lambda x: gp.pad(GRAPH, BUDGET, fill={"edges": {"shift": x}}))(2.0)
    assert padded.edges["shift"].tolist() == [[3, 4], [2, 2]]


def test_fill_keeps_the_gradient_of_a_length_finite():
    def total(shift, fill):
        padded = gp.pad(GRAPH.replace(edges=shift), BUDGET, fill=fill)
        return jnp.where(gp.mask(padded, "edges"), jnp.linalg.norm(padded.edges, axis=1), 0).sum()

    shift = jnp.array([[3.0, 4.0]])
    np.testing.assert_allclose(jax.grad(total)(shift, None), [[0.6, 0.8]], rtol=1e-6)
    padded = gp.pad(GRAPH.replace(edges=shift), BUDGET, fill={"edges": [1, 0]})
    real = gp.mask(padded, "edges")
    grad = jax.grad(lambda x: jnp.where(real, jnp.linalg.norm(x, axis=1), 0).sum())(padded.edges)
    np.testing.assert_allclose(grad, [[0.6, 0.8], [0, 0]], rtol=1e-6)


@pytest.mark.parametrize(
    ("fill", "message"),
    [
        (1.0, "keyed by set"),
        ({"edge": 1}, 'names "edge"'),
        ({"edges": {"shif": 1}}, 'names "edges/shif"'),
        ({"edges": 1}, 'names "edges", which is no leaf'),
        ({"edges": {"twin": 0}}, "is an Index"),
        ({"edges": {"shift": [1, 2, 3]}}, r"shape \(3,\)"),
        ({"edges": {"shift": 1e300}}, "float32 cannot hold"),
        ({"edges": {"shift": 2**24 + 1}}, "float32 cannot hold"),
        ({"edges": {"shift": 1j}}, "float32 cannot hold"),
        ({"edges": {"shift": "1"}}, "must be a number"),
        ({"nodes": Pair(0.5, None)}, "int8 cannot hold"),
        ({"nodes": {"a": np.nan}}, "int8 cannot hold"),
        ({"nodes": {"a": 300}}, "int8 cannot hold"),
        ({"nodes": {"b": {0: 2}}}, "bool cannot hold"),
    ],
)
def test_unknown_paths_and_lossy_casts(fill, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gp.pad(GRAPH, BUDGET, fill=fill)


WIDE = gp.Budget(3, nodes=9, edges=12)


@pytest.mark.parametrize(
    "edit",
    [
        lambda g: gp.select(g, {"nodes": g.nodes[:, 0] < 1.5}),
        lambda g: gp.radius_graph(g, 1.5, WIDE.replace(sets={"near": 9}), name="near"),
        lambda g: gp.add_triplets(g, WIDE.replace(sets={"triplets": 4})),
        lambda g: gp.cond(g.num_real > 0, lambda: g, lambda: g, budget=WIDE.round_up(8)),
        lambda g: gp.run_in_bucket(lambda g: g, g, WIDE.ladder(2)),
    ],
)
def test_an_edit_of_a_padded_graph_keeps_its_fill(edit):
    line = np.float32([[0, 0], [1, 0], [2, 0]])
    graph = gp.Graph.from_edges([0, 1], [1, 2], 3, nodes=line, edges=line[1:])
    batch = gp.pad(graph, WIDE, fill={"nodes": 7.0, "edges": 1.0})
    for edited in (edit(batch), jax.jit(edit)(batch)):
        for name, value in (("nodes", 7), ("edges", 1)):
            padding = edited.sets[name].features[~np.asarray(gp.mask(edited, name))]
            assert np.unique(padding).tolist() == [value]


def test_the_gradient_of_a_norm_is_finite_after_select():
    def total(weight, batch):
        kept = gp.select(batch, {"edges": batch.senders == 0}, fill={"nodes": 2.0})
        return gp.pool(kept, "edges", jax.numpy.linalg.norm(weight * kept.edges, axis=1)).sum()

    vectors = np.float32([[3, 4], [5, 12]])
    graph = gp.Graph.from_edges([0, 1], [1, 0], 2, nodes=vectors, edges=vectors)
    assert jax.jit(jax.grad(total))(1.0, gp.pad(graph, WIDE, fill={"edges": 1.0})) == 5
