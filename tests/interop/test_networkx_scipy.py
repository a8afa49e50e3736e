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


def weighted(kind, seed):
    graph = kind(nx.gnm_random_graph(5, 6, seed), name=f"number {seed}", y=seed)
    graph.add_edge(2, 2)
    for weight, (*_, attributes) in enumerate(graph.edges(data=True)):
        attributes["weight"] = weight / 2
    nx.set_node_attributes(graph, {node: [node, seed] for node in graph}, "x")
    return nx.relabel_nodes(graph, str)


def test_a_list_of_networkx_graphs_becomes_a_dataset():
    graphs = [weighted(kind, i) for i, kind in enumerate([nx.Graph, nx.DiGraph, nx.MultiGraph])]
    data = interop.from_networkx(iter(graphs))
    assert_same(list(data), [interop.from_networkx(graph, ignore="name") for graph in graphs])
    assert data.info["name"].tolist() == ["number 0", "number 1", "number 2"]
    assert not interop.from_networkx(graphs, ignore=["name"]).info
    for ours, theirs in zip(data, graphs, strict=True):
        found = interop.to_adjacency(ours, weights=ours.edges["weight"])
        np.testing.assert_array_equal(found.toarray(), nx.to_numpy_array(theirs))


def test_graphs_with_no_edges_or_no_nodes_join_the_others():
    lone = nx.Graph(y=0.5)
    lone.add_node("a", x=[1, 2])
    data = interop.from_networkx([lone, weighted(nx.Graph, 1), nx.Graph(y=2)])
    assert data.sizes["edges"].tolist() == [0, 13, 0]
    assert_same(data[0].edges, {"weight": np.zeros(0)})
    assert data[2].nodes["x"].shape == (0, 2)
    assert data.graph.globals["y"].tolist() == [0.5, 1, 2]
    assert data.info["name"].tolist() == ["", "number 1", ""]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({}, r"edge \('a', 'b'\) of graph 1 lacks the attribute 'weight'.*ignore="),
        ({"weight": [1, 2]}, r"of graph 1 has \[1, 2\] for 'weight'.*one shape"),
        ({"weight": None}, "of graph 1 has None for 'weight'"),
        ({"weight": 2**53 + 1}, "of graph 1 has 9007199254740993.*rounded as float64"),
    ],
)
def test_a_fault_in_a_list_names_its_graph(attributes, message):
    graphs = [nx.Graph([(0, 1, {"weight": 0.5})]), nx.Graph([("a", "b", attributes)])]
    with pytest.raises(ValueError, match=message):
        interop.from_networkx(graphs)


@pytest.mark.parametrize("given", [3, "graph.gml", {0: [1]}, [(0, 1)]])
def test_what_is_no_networkx_graph_is_refused(given):
    with pytest.raises(TypeError, match="NetworkX graph"):
        interop.from_networkx(given)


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


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr"])
def test_stored_zeros_are_no_edges(form):
    matrix = scipy.sparse.csr_array(np.ones((3, 3)))
    matrix.setdiag(0)
    graph = interop.from_adjacency(matrix.asformat(form))
    pairs = zip(graph.senders.tolist(), graph.receivers.tolist(), strict=True)
    assert sorted(pairs) == [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)]
    assert interop.from_adjacency(matrix.asformat(form), keep_zeros=True).n_edge.tolist() == [9]


def test_repeated_entries_are_one_edge():
    matrix = scipy.sparse.coo_array(([1, 5, 2, -5], ([0, 1, 0, 1], [1, 0, 1, 0])), shape=(2, 2))
    graph = interop.from_adjacency(matrix)
    assert [x.tolist() for x in (graph.senders, graph.receivers, graph.edges)] == [[0], [1], [3]]
    assert interop.from_adjacency(matrix, keep_zeros=True).edges.tolist() == [3, 0]
    assert matrix.nnz == 4


def test_a_misspelt_name_does_not_leave_its_attribute_in():
    graph = nx.Graph([(0, 1, {"label": 1})])
    with pytest.raises(ValueError, match="'lable', which is no attribute, and 'label' is one"):
        interop.from_networkx(graph, ignore=["lable"])
    assert interop.from_networkx(graph, ignore=["label", "name"]).edges is None


def test_a_shift_needs_a_directed_edge():
    edges = [(0, 1, {"shift": [1, 0, 0]})]
    with pytest.raises(ValueError, match="which way its 'shift' points"):
        interop.from_networkx(nx.Graph(edges))
    assert interop.from_networkx(nx.DiGraph(edges)).edges["shift"].tolist() == [[1, 0, 0]]


def test_adjacency_leaves_padding_out():
    graph = sized(3, 5)
    padded = gp.pad(graph, gp.Budget(2, nodes=6, edges=9))
    expected = np.zeros((3, 3), np.int32)
    np.add.at(expected, (graph.senders, graph.receivers), graph.edges)
    assert_same(interop.to_adjacency(padded, weights=padded.edges).toarray(), expected)


def test_an_edgeless_graph_converted_alone_joins_weighted_ones():
    originals = [nx.empty_graph(2), nx.Graph([(0, 1, {"weight": 0.5})]), nx.Graph()]
    alone, pair, empty = graphs = list(map(interop.from_networkx, originals))
    assert_same(gp.batch(graphs), interop.from_networkx(originals).graph)
    stream = gp.Dataset.from_graphs([pair, *[alone] * 1024, empty])  # The last chunk has no edge.
    assert stream.graph.edges["weight"].tolist() == [0.5, 0.5]
    with pytest.raises(ValueError, match="edges/weight"):
        gp.batch([pair, interop.from_networkx(nx.path_graph(2))])
