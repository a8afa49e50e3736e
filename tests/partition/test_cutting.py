"""Which rows the parts get, and which they exchange."""

import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import pytest

import graphpad as gp
from benchmarks.parts import halo_rows, real_share

import parted


def grid(side, seed=0):
    """Its nodes are numbered in no order."""
    numbers = np.random.default_rng(seed).permutation(side * side).reshape(side, side)
    ends = np.hstack([[x[:-1].ravel(), x[1:].ravel()] for x in (numbers, numbers.T)])
    positions = np.stack(np.divmod(numbers.ravel().argsort(), side), axis=1)
    return gp.Graph.from_edges(*np.hstack([ends, ends[::-1]]), side * side, nodes=positions)


def owners_in(parts, name):
    count, rows = gp.mask(parts, name).shape
    return gp.unpartition(parts, name, np.arange(count).repeat(rows))


@jax.jit
def there_and_back(parts):
    def function(part):
        sent = gp.gather(part, "edges", part.nodes)
        return sent, gp.aggregate(part, "edges", part.edges, at="senders")

    return jax.vmap(function, axis_name="parts")(parts)


@hypothesis.settings(max_examples=15)
@hypothesis.given(
    nodes=st.integers(0, 60),
    count=st.integers(1, 12),
    reach=st.sampled_from([1, 4, 60]),
    by=st.sampled_from([None, "metis", "positions", "runs", "random"]),
    seed=st.integers(0, 2**16),
)
def test_each_edge_reaches_its_own_sender(nodes, count, reach, by, seed):
    rng = np.random.default_rng(seed)
    receivers = rng.integers(max(nodes, 1), size=rng.integers(3 * nodes + 1))
    senders = (receivers + rng.integers(reach + 1, size=len(receivers))) % max(nodes, 1)
    x, weights = (
        np.int32(rng.permutation(nodes)),
        rng.integers(99, size=len(senders), dtype=np.int32),
    )
    graph = gp.Graph.from_edges(senders, receivers, nodes, nodes=x, edges=weights)
    given = {
        "positions": rng.integers(3, size=(nodes, 2)),
        "runs": np.sort(rng.integers(count, size=nodes)),
        "random": rng.integers(count, size=nodes),
    }
    parts = gp.partition(graph, count, by=given.get(by, by))
    sent, returned = there_and_back(parts)
    assert np.array_equal(gp.unpartition(parts, "edges", sent), x[senders])
    assert np.array_equal(
        gp.unpartition(parts, "nodes", returned), np.bincount(senders, weights, nodes)
    )
    assert np.array_equal(owners_in(parts, "edges"), owners_in(parts, "nodes")[receivers])
    if by in ("runs", "random"):
        assert np.array_equal(owners_in(parts, "nodes"), given[by])


@pytest.mark.parametrize("by", [None, "positions", "metis"])
def test_parts_are_even_and_compact_and_the_padding_does_not_grow(by):
    graph = grid(96)
    for count in (3, 16, 128):
        parts = gp.partition(graph, count, by=graph.nodes if by == "positions" else by)
        needed, padded = halo_rows(graph, parts)
        assert real_share(parts) > 0.9
        assert needed < 1.6 * 4 * 96 * count**0.5  # This is 1.6 times the rims of equal squares.
        assert padded < 5 * needed


def test_a_node_that_all_are_joined_to_does_not_scatter_the_parts():
    graph = gp.add_virtual_node(grid(40).replace(nodes=None))
    owners = owners_in(gp.partition(graph, 4), "nodes")
    is_plain = np.maximum(graph.senders, graph.receivers) < 1600
    assert (owners[graph.senders] != owners[graph.receivers])[is_plain].mean() < 0.1


def test_each_set_is_spread_evenly():
    rng = np.random.default_rng(0)
    ends = (
        gp.Index(rng.integers(900, size=4000), "user"),
        gp.Index(rng.integers(200, size=4000), "item"),
    )
    graph = gp.Graph(
        {"user": gp.NodeSet(900), "item": gp.NodeSet(200), "buys": gp.EdgeSet(4000, *ends)}
    )
    assert real_share(gp.partition(graph, 4)) > 0.9


def test_a_few_parts_need_one_collective_and_no_gather_of_all_rows():
    parts = gp.partition(grid(20), 4)
    function = parted.mapped("shard_map", lambda _, part: gp.gather(part, "edges", part.nodes), 4)
    text = jax.jit(function).lower(None, parts).as_text()
    counts = [
        text.count(f"stablehlo.{x}") for x in ("all_to_all", "all_gather", "collective_permute")
    ]
    assert counts == [1, 0, 0]


def test_what_goes_in_and_comes_out():
    graph = parted.directed(0)
    parts = gp.partition(gp.Dataset(graph), 3, fill={"nodes": {"x": 7}})
    assert isinstance(parts, gp.Graph)
    assert isinstance(parts.receivers, np.ndarray)
    assert (parts.num_graphs, list(parts.sets), parts.n_node.sum()) == (1, ["edges", "nodes"], 23)
    assert (parts.nodes["x"][~gp.mask(parts, "nodes")] == 7).all()
    assert not parts.edges["x"][~gp.mask(parts, "edges")].any()
    assert not gp.graph_ids(parts, "nodes").any()
    assert np.array_equal(gp.unpartition(parts, "globals", parts.globals)["x"], graph.globals["x"])
    assert "in 3 parts over the axis 'parts'" in repr(parts)
    assert isinstance(gp.partition(jax.device_put(graph), 3).receivers, jax.Array)
    (first, *_) = gp.unstack(parts)
    assert (
        first.add_features("edges", {"y": first.receivers}).edges["y"].shape == first.senders.shape
    )
