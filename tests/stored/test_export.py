import collections

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import graphpad as gp

from helpers import assert_same, molecules, sized
from strategies import graphs_and_budget


def round_trip(function, *arguments):
    exported = jax.export.export(jax.jit(function))(*arguments)
    return jax.export.deserialize(exported.serialize()).call


@settings(max_examples=5)
@given(graphs_and_budget())
def test_a_function_of_any_graph_is_serialized(case):
    def parts(graph):
        return graph, dict(graph.sets), graph.globals

    for graph in (case[0][0], gp.batch(*case)):
        assert_same(round_trip(parts, graph)(graph), parts(graph))


def test_datasets_budgets_and_dense_views_are_serialized():
    def dense(data, ids, budget):
        batch = gp.take(data, ids, budget)
        return gp.to_dense(batch, "nodes", batch.nodes, 20)

    arguments = molecules(5), np.int32([3, 1]), gp.Budget(3, nodes=40, edges=120)
    assert_same(round_trip(dense, *arguments)(*arguments), dense(*arguments))


def test_a_container_that_would_need_pickle_is_named():
    graph = sized(1).replace(nodes=collections.namedtuple("Pair", "x")(np.ones(1)))
    with pytest.raises(TypeError, match='"nodes" is a Pair'):
        round_trip(gp.mask, graph)
