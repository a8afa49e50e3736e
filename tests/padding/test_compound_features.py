"""Ragged and sparse features inside graphs. The property tests cover their round trips."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import graphpad as gp

from helpers import assert_same, at_trace_time

TOKENS = gp.Graph(
    {"nodes": gp.NodeSet(2, {"tokens": gp.Ragged.from_list([[1, 2], [3]], dtype=np.int32)})}
)


def budget(nodes, values):
    return gp.Budget(2, {"nodes": nodes, "nodes/tokens.values": values})


def test_values_have_their_own_capacity_fill_and_mask():
    padded = gp.pad(TOKENS, budget(4, 6), fill={"nodes": {"tokens": -1}})
    assert padded.nodes["tokens"].to_list() == [[1, 2], [3], [-1, -1], [-1]]
    assert gp.mask(padded, "nodes/tokens.values").tolist() == [True] * 3 + [False] * 3
    assert gp.pool(padded, "nodes/tokens.values", padded.nodes["tokens"].values).tolist() == [6, 0]
    with pytest.raises(ValueError, match='no entry for "nodes/tokens.values"'):
        gp.pad(TOKENS, gp.Budget(2, nodes=4))


def test_values_have_their_own_conditions():
    assert gp.fits(TOKENS, budget(2, 3))
    (room,) = at_trace_time(lambda g: gp.check(g, budget(4, 2)).failures, TOKENS)
    assert room.message == '"nodes/tokens.values" has 3 real rows, and the budget holds 2'
    (owner,) = gp.check(TOKENS, budget(2, 4)).failures
    assert 'padding row in "nodes"' in owner.message
    assert jax.jit(gp.pad)(gp.pad(TOKENS, budget(4, 6)), budget(4, 2)).overflow


def test_sparse_entries_may_come_in_any_order():
    words = gp.Coo([[2, 0], [0, 1], [1, 1]], np.float32([3, 1, 2]), [3, 2])
    graph = gp.Graph({"nodes": gp.NodeSet([1, 2], words)})
    limits = gp.Budget(3, {"nodes": 4, "nodes.values": 4})
    assert_same(jax.jit(gp.pad)(graph, limits), gp.pad(graph, limits))
    assert gp.pad(graph, limits).nodes.to_dense()[0].tolist() == [[0, 1], [0, 2], [3, 0], [0, 0]]
    assert gp.Dataset(graph)[1].nodes.to_dense()[0].tolist() == [[0, 2], [3, 0]]


def test_sparse_widths_must_agree():
    graphs = [gp.Graph({"n": gp.NodeSet(1, gp.Coo([[0, 0]], [1], [1, n]))}) for n in (2, 3)]
    with pytest.raises(ValueError, match=r"rows,3\] in graph 1.*rows,2\] in graph 0"):
        gp.batch(graphs)


def test_acm_stays_sparse_through_a_compiled_step(data_dir):
    words = scipy.sparse.load_npz(data_dir / "acm/p_feat.npz").astype(np.float32)
    sets = {
        "paper": gp.NodeSet(4019, gp.interop.from_scipy(words)),
        "author": gp.NodeSet(7167),
        "subject": gp.NodeSet(60),
    }
    links = {}
    for name, other in (("pa", "author"), ("ps", "subject")):
        links[name] = papers, others = np.loadtxt(data_dir / f"acm/{name}.txt", np.int32).T
        sets[name] = gp.EdgeSet(len(papers), gp.Index(papers, "paper"), gp.Index(others, other))
    graph = gp.Graph(sets)
    limits = gp.find_budget(gp.Dataset(graph), 1, multiple_of=512)
    weights = np.random.default_rng(0).normal(size=(1902, 4)).astype(np.float32)

    @jax.jit
    def step(graph, weights):
        graph = gp.pad(graph, limits)
        hidden = graph.sets["paper"].features.to_bcoo((limits["paper"], 1902)) @ weights
        return gp.aggregate(graph, "pa", hidden[graph.sets["pa"].senders.values])

    expected = np.zeros((limits["author"], 4))
    np.add.at(expected, links["pa"][1], (words.toarray() @ weights)[links["pa"][0]])
    np.testing.assert_allclose(step(graph, jnp.asarray(weights)), expected, rtol=1e-3, atol=1e-3)
