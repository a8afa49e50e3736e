import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same, is_numpy, sized

BUDGET = gp.Budget(5, nodes=20, edges=40)
compiled = jax.jit(gp.to_dense_pairs, static_argnums=(1, 3), static_argnames="reduce")


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 8)), min_size=1, max_size=4))
def test_pairs_equal_a_loop_over_edges(sizes):
    graphs = [sized(nodes, edges if nodes else 0, i) for i, (nodes, edges) in enumerate(sizes)]
    expected = np.zeros((5, 4, 4), np.int32)
    for number, graph in enumerate(graphs):
        for i, j, value in zip(graph.senders, graph.receivers, graph.edges, strict=True):
            expected[number, i, j] += value
    batch = gp.batch(graphs, BUDGET, fill={"edges": 99})
    host = gp.to_dense_pairs(batch, "edges", batch.edges, 4)
    assert is_numpy(host)
    assert_same(tuple(host), (expected, expected > 0, np.asarray(False)))
    assert_same(compiled(batch, "edges", batch.edges, 4), host)
    largest = max(nodes for nodes, _ in sizes)
    fitted = gp.to_dense_pairs(batch, "edges", batch.edges).values
    assert_same(fitted, expected[:, :largest, :largest])


def test_edges_between_two_sets_with_a_tree_of_values():
    ends = gp.Index([0, 0, 2], "author"), gp.Index([1, 1, 2], "paper")
    sets = {"author": gp.NodeSet([2, 1]), "paper": gp.NodeSet([2, 3])}
    graph = gp.Graph({**sets, "writes": gp.EdgeSet([2, 1], *ends)})
    values = {"first": np.array([True, False, True]), "pages": np.float32([[1, 5], [2, 4], [3, 3]])}
    view = gp.to_dense_pairs(graph, "writes", values, reduce="max")
    assert np.argwhere(view.mask).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert_same(view.values["first"], view.mask)
    assert view.values["pages"][view.mask].tolist() == [[2, 5], [3, 3]]
    assert_same(compiled(graph, "writes", values, (2, 3), reduce="max"), view)


def test_too_few_slots_and_other_faults():
    batch = gp.batch([sized(2, 3), sized(4, 3)], BUDGET)
    with pytest.raises(gp.BudgetError, match='graph 1 has 4 rows in "nodes".*slots=4'):
        gp.to_dense_pairs(batch, "edges", batch.edges, 3)
    view = compiled(batch, "edges", batch.edges, 3)
    assert (view.overflow, view.mask.all(), view.values.min()) == (True, True, 2**31 - 1)
    with pytest.raises(TypeError, match="to_dense_pairs needs a static number"):
        compiled(batch, "edges", batch.edges, None)
    with pytest.raises(TypeError, match=r"the \.values of"):
        gp.from_dense(batch, "nodes", gp.to_dense(batch, "nodes", batch.nodes))
    with pytest.raises(ValueError, match="no edge set"):
        gp.to_dense_pairs(batch, "nodes", batch.nodes)
    with pytest.raises(ValueError, match="more than 2147483647 cells"):
        gp.to_dense_pairs(batch, "edges", batch.edges, 30_000)


def test_padding_reaches_no_value_and_no_gradient():
    batch = gp.batch([sized(3, 4)], BUDGET)
    real = gp.mask(batch, "edges")
    values = np.where(real, np.float32(1), np.float32("nan"))
    total, grad = jax.value_and_grad(lambda x: compiled(batch, "edges", x, 3).values.sum())(values)
    assert total == 4
    assert_same(grad, real.astype(np.float32))
