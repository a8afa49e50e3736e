import networkx as nx
import numpy as np
import pytest
import scipy.sparse

import graphpad as gp
from graphpad import interop

from helpers import assert_same, sized


def test_an_undirected_graph_gets_both_directions():
    club = nx.karate_club_graph()
    club.add_edge(0, 0, weight=9)
    graph = interop.from_networkx(club, ignore=["club", "name"])
    found = interop.to_adjacency(graph, weights=graph.edges["weight"])
    np.testing.assert_array_equal(found.toarray(), nx.to_numpy_array(club))
    with pytest.raises(ValueError, match=r"node 0 has 'Mr. Hi'.*ignore=\['club'\]"):
        interop.from_networkx(club)


def test_networkx_round_trip_keeps_parallel_edges_and_isolated_nodes():
    graph = gp.Graph.from_edges(
        [0, 0, 1],
        [1, 1, 0],
        3,
        nodes={"x": np.eye(3, dtype=np.float32)},
        edges={"w": np.int8([1, 2, 3])},
        globals={"y": [1.5]},
    )
    converted = interop.to_networkx(gp.pad(graph, gp.Budget(2, nodes=4, edges=4)))
    assert (list(converted), list(converted.edges(data="w"))) == (
        [0, 1, 2],
        [(0, 1, 1), (0, 1, 2), (1, 0, 3)],
    )
    assert_same(interop.from_networkx(converted), graph)
    del converted.nodes[2]["x"]
    with pytest.raises(ValueError, match="node 2 lacks the attribute 'x'"):
        interop.from_networkx(converted)
    with pytest.raises(ValueError, match="holds 2 graphs"):
        interop.to_networkx(gp.batch([graph, graph]))


@pytest.mark.parametrize(
    "form", [scipy.sparse.csr_matrix, scipy.sparse.csc_array, scipy.sparse.coo_array]
)
def test_sparse_arrays_both_ways(form):
    dense = np.float32([[0, 2, 0], [0, 0, 0], [3, 0, 4]])
    coo = interop.from_scipy(form(dense))
    assert_same(coo.to_dense()[0], dense)
    assert_same(interop.to_scipy(coo).toarray(), dense)
    graph = interop.from_adjacency(form(dense))
    assert sorted(zip(graph.senders, graph.receivers, graph.edges, strict=True)) == [
        (0, 1, 2),
        (2, 0, 3),
        (2, 2, 4),
    ]
    with pytest.raises(ValueError, match="square"):
        interop.from_adjacency(form(dense[:2]))


def test_adjacency_leaves_padding_out():
    graph = sized(3, 5)
    padded = gp.pad(graph, gp.Budget(2, nodes=6, edges=9))
    expected = np.zeros((3, 3), np.int32)
    np.add.at(expected, (graph.senders, graph.receivers), graph.edges)
    assert_same(interop.to_adjacency(padded, weights=padded.edges).toarray(), expected)
