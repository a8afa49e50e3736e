import jax
import numpy as np
import pytest

import graphpad as gp

from helpers import assert_same, sized

GRAPHS = [sized(3, 4), sized(0), sized(2), sized(1, 1)]


def rebuilt(g, senders, receivers, edges, nodes=None):
    nodes = g.nodes if nodes is None else np.concatenate([g.nodes, nodes])
    ends = np.r_[g.senders, senders].astype(int), np.r_[g.receivers, receivers].astype(int)
    return gp.Graph.from_edges(
        *ends,
        len(nodes),
        nodes=nodes,
        edges=np.r_[g.edges, edges].astype(np.int32),
        globals=g.globals,
    )


def loops(g):
    every = np.arange(len(g.nodes))
    return rebuilt(g, every, every, [9] * len(every))


def star(g):
    every, hub = np.arange(len(g.nodes)), [len(g.nodes)] * len(g.nodes)
    return rebuilt(
        g, [*every, *hub], [*hub, *every], [0] * 2 * len(hub), np.ones((1, 2), np.float32)
    )


@pytest.mark.parametrize(
    ("add", "naive"),
    [
        (lambda x: gp.add_self_loops(x, fill={"edges": 9}), loops),
        (gp.add_reverse_edges, lambda g: rebuilt(g, g.receivers, g.senders, g.edges)),
        (lambda x: gp.add_virtual_node(x, fill={"nodes": 1}), star),
    ],
)
def test_datasets_and_padded_graphs_match_a_loop(add, naive):
    expected = list(map(naive, GRAPHS))
    data = add(gp.Dataset.from_graphs(GRAPHS, splits={"test": [1]}))
    assert_same(list(data), expected)
    assert data.splits["test"].tolist() == [1]
    padded = gp.batch(GRAPHS, gp.Budget(6, nodes=9, edges=7))
    gp.validate(add(padded))
    assert_same(gp.unbatch(add(padded)), expected)
    assert_same(jax.jit(add)(padded), add(padded))


def test_other_indices_and_ragged_features_follow():
    words = gp.Ragged.from_list([[1, 2], [3]])
    graph = gp.Graph.from_edges(
        [0, 0], [1, 0], 2, nodes=words, edges=words, globals=gp.Index([1], "edges")
    )
    pair = gp.batch([graph, graph])
    assert gp.add_reverse_edges(pair).edges.to_list() == [[1, 2], [3]] * 4
    grown = gp.add_virtual_node(pair)
    gp.validate(grown)
    assert grown.nodes.to_list() == [[1, 2], [3], []] * 2
    assert grown.globals.values.tolist() == [1, 7]
    with pytest.raises(ValueError, match='"edges" is an Index'):
        gp.add_self_loops(graph.replace(edges=gp.Index([0, 1], "nodes")))


def test_edges_between_types_reverse_into_a_new_set():
    writes = gp.EdgeSet(1, gp.Index([1], "author"), gp.Index([0], "paper"))
    graph = gp.Graph({"author": gp.NodeSet(2), "paper": gp.NodeSet(1), "writes": writes})
    reverse = gp.add_reverse_edges(graph, "writes", as_set="written").sets["written"]
    assert_same((reverse.senders, reverse.receivers), (writes.receivers, writes.senders))
    with pytest.raises(ValueError, match="as_set"):
        gp.add_reverse_edges(graph, "writes")


def test_wide_features_get_their_new_rows_in_place():
    wide = np.arange(60, dtype=np.float32).reshape(3, 20)
    graph = gp.Graph.from_edges(
        [0, 2], [1, 2], [2, 0, 1], n_edge=[1, 0, 1], nodes=wide, edges=wide[:2]
    )
    grown, hub, link = gp.add_virtual_node(graph, fill={"nodes": -1}), [-1] * 20, [0] * 20
    a, b, c = wide.tolist()
    assert grown.nodes.tolist() == [a, b, hub, hub, c, hub]
    assert grown.edges.tolist() == [a, *[link] * 4, b, link, link]
    assert gp.add_reverse_edges(graph).edges.tolist() == [a, a, b, b]
