"""Random objects, converted in every way and compared with PyG's own batching."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphpad as gp
from graphpad.interop import from_pyg, to_pyg

from helpers import assert_same

REASON = "PyTorch Geometric is not installed; make test-pyg runs these"
torch = pytest.importorskip("torch", reason=REASON)
pyg = pytest.importorskip("torch_geometric.data", reason=REASON)
transforms = pytest.importorskip("torch_geometric.transforms", reason=REASON)

SEEDS = st.integers(0, 2**32)
NODE_COUNTS = st.lists(st.integers(0, 5), max_size=4).map(lambda counts: [7, *counts])


class Angles(pyg.Data):
    """Has indices of edges, a stacked global, and a feature with its rows on the last axis."""

    def __inc__(self, key, value, *args, **kwargs):
        if key == "angle":
            return self.edge_index.size(1)
        if key == "incidence":
            return torch.tensor([[self.num_nodes], [self.edge_index.size(1)]])
        return super().__inc__(key, value, *args, **kwargs)

    def __cat_dim__(self, key, value, *args, **kwargs):
        own = {"angle": 1, "incidence": 1, "history": 1, "cell": None}
        return own[key] if key in own else super().__cat_dim__(key, value, *args, **kwargs)


class Stored(pyg.InMemoryDataset):
    def __init__(self, items):
        super().__init__()
        self.data, self.slices = self.collate(items)


def tools(seed):
    rng = np.random.default_rng(seed)

    def floats(*shape):
        return torch.from_numpy(rng.random(shape, np.float32))

    def pairs(count, first, second):
        ends = [rng.integers(max(size, 1), size=count) for size in (first, second)]
        return torch.from_numpy(np.stack(ends))

    def some(*sizes):
        return int(rng.integers(6)) if all(sizes) else 0

    return floats, pairs, some


def homogeneous(counts, seed, kind):
    """The first graph has more nodes than any has edges, so that lengths leave no doubt."""
    floats, pairs, some = tools(seed)
    items = []
    for nodes in counts:
        edges, links = some(nodes) + (nodes == 7), some(nodes)
        data = kind(x=floats(nodes, 2), edge_index=pairs(edges, nodes, nodes), y=floats(1, 3))
        data.forces, data.edge_length = floats(nodes, 3), floats(edges)
        data.edge_label_index, data.edge_label = pairs(links, nodes, nodes), floats(links)
        data.parent_index = pairs(nodes, nodes, nodes)[0]
        if kind is Angles:
            data.angle = pairs(some(edges), edges, edges)
            data.incidence = pairs(some(edges), nodes, edges)
            data.history, data.cell = floats(4, nodes), floats(3, 3)
        items.append(data)
    return items


def heterogeneous(counts, seed):
    floats, pairs, some = tools(seed)
    items = []
    for papers in counts:
        data, authors = pyg.HeteroData(), some()
        data["paper"].x, data["author"].num_nodes, data.y = floats(papers, 2), authors, floats(1)
        data["paper"].topic_index = torch.arange(papers) + 50
        for kind, senders in (("author", authors), ("paper", papers)):
            store, edges, links = (
                data[kind, "to", "paper"],
                some(senders, papers),
                some(senders, papers),
            )
            store.edge_index, store.weight = pairs(edges, senders, papers), floats(edges)
            store.edge_label_index, store.edge_label = pairs(links, senders, papers), floats(links)
        items.append(data)
    return items


def ends(graph, name):
    return np.stack([graph.sets[name].senders.values, graph.sets[name].receivers.values])


def assert_equal(ours, theirs):
    np.testing.assert_array_equal(ours, theirs.numpy())


def assert_every_way_agrees(items, graph):
    assert_same(from_pyg(iter(items)).graph, graph)
    assert_same(from_pyg(Stored(items)).graph, graph)
    assert_same(from_pyg([pyg.Batch.from_data_list(items)]).graph, graph)
    order = [*range(len(items)), 0][::-1]
    assert_same(from_pyg(Stored(items)[order]).graph, gp.Dataset(graph).subset(order).graph)


@given(NODE_COUNTS, SEEDS, st.sampled_from([pyg.Data, Angles]))
def test_homogeneous_graphs_agree_with_pygs_batch(counts, seed, kind):
    items = homogeneous(counts, seed, kind)
    theirs = pyg.Batch.from_data_list(items, follow_batch=["edge_label"])
    graph = from_pyg(theirs)
    assert_equal(gp.graph_ids(graph, "nodes"), theirs.batch)
    assert_equal(gp.graph_ids(graph, "edge_label_index"), theirs.edge_label_batch)
    assert_equal(ends(graph, "edges"), theirs.edge_index)
    assert_equal(ends(graph, "edge_label_index"), theirs.edge_label_index)
    assert_equal(graph.sets["edge_label_index"].features["edge_label"], theirs.edge_label)
    assert_equal(graph.nodes["parent_index"].values, theirs.parent_index)
    assert_equal(graph.nodes["forces"], theirs.forces)
    assert_equal(graph.edges["edge_length"], theirs.edge_length)
    assert_equal(graph.globals["y"], theirs.y)
    if kind is Angles:
        assert_equal(ends(graph, "angle"), theirs.angle)
        assert_equal(ends(graph, "incidence"), theirs.incidence)
        assert_equal(graph.nodes["history"].T, theirs.history)
        assert_equal(graph.globals["cell"], theirs.cell)
    assert_every_way_agrees(items, graph)


@given(NODE_COUNTS, SEEDS)
def test_heterogeneous_graphs_agree_with_pygs_batch(counts, seed):
    items = heterogeneous(counts, seed)
    theirs = pyg.Batch.from_data_list(items)
    graph = from_pyg(theirs)
    assert_equal(gp.graph_ids(graph, "author"), theirs["author"].batch)
    assert_equal(graph.sets["paper"].features["topic_index"], theirs["paper"].topic_index)
    for kind, store in theirs.edge_items():
        name = "__".join(kind)
        assert_equal(ends(graph, name), store.edge_index)
        assert_equal(ends(graph, f"{name}__edge_label_index"), store.edge_label_index)
        assert_equal(graph.sets[name].features["weight"], store.weight)
    assert_every_way_agrees(items, graph)
    assert_same(from_pyg(to_pyg(graph)), graph)


@given(NODE_COUNTS, SEEDS)
def test_a_transformed_batch_is_a_batch_of_transformed_graphs(counts, seed):
    items, transform = homogeneous(counts, seed, pyg.Data), transforms.AddSelfLoops("edge_length")
    expected = from_pyg([transform(item) for item in items]).graph
    assert_same(from_pyg(transform(pyg.Batch.from_data_list(items))), expected)


@given(NODE_COUNTS, SEEDS)
def test_the_nodes_of_a_batch_vector_may_be_in_any_order(counts, seed):
    batch = pyg.Batch.from_data_list(homogeneous(counts, seed, pyg.Data))
    within = torch.arange(batch.num_nodes) - batch.ptr[batch.batch]
    order = within.argsort(stable=True)  # The first node of every graph, then the second.
    mixed = pyg.Data(**batch.to_dict())
    for key in ("x", "forces", "batch", "parent_index"):
        mixed[key] = mixed[key][order]
    for key in ("edge_index", "edge_label_index", "parent_index"):
        mixed[key] = order.argsort()[mixed[key]]
    assert_same(from_pyg(mixed, owners={"y": "globals", "forces": "nodes"}), from_pyg(batch))
