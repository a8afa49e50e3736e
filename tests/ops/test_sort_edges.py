"""`sort_edges`, and what later edits do to its order."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same
from messages import assert_close, by_aggregate
from samples import batches_of, random_features


def graph_with(seed, nodes=(5, 0, 6), edges=(40, 0, 50)):
    """Each edge has its own number as `"id"`, and a triplet points at two of them."""
    rng = np.random.default_rng(seed)
    parts = []
    for count, rows in zip(nodes, edges, strict=True):
        features = random_features(rng, ["id", "ragged", "sparse"], rows)
        graph = gp.Graph.from_edges(
            *rng.integers(max(count, 1), size=(2, rows)), count, edges=features
        )
        pairs = gp.NodeSet(
            rows // 9, gp.Index(rng.integers(max(rows, 1), size=(rows // 9, 2)), "edges")
        )
        parts.append(graph.replace(sets={**graph.sets, "pairs": pairs}))
    return gp.batch(parts)


def assert_sorted(graph):
    graph = gp.unpad(graph)
    assert (np.diff(graph.receivers) >= 0).all()
    assert (
        graph.edges["by_sender"].values.tolist() == np.argsort(graph.senders, stable=True).tolist()
    )


def edges_of(graph):
    edges, dense = graph.edges, graph.edges["sparse"].to_dense()[0]
    rows = zip(
        graph.senders, graph.receivers, edges["id"], edges["ragged"].to_list(), dense, strict=True
    )
    return [repr([np.asarray(x, object).tolist() for x in row]) for row in rows]


@given(st.integers(0, 99), st.booleans())
def test_features_and_indices_follow_their_edges(seed, is_padded):
    graph = graph_with(seed)
    roomy = gp.find_budget(gp.Dataset(graph), 3).with_headroom(0.5)
    result = gp.sort_edges(gp.pad(graph, roomy) if is_padded else graph)
    gp.validate(result)
    assert_sorted(result)
    before, after, real = edges_of(graph), edges_of(gp.unpad(result)), gp.unpad(result)
    assert after == [before[row] for row in np.argsort(graph.receivers, stable=True)]
    pairs = [g.edges["id"][g.sets["pairs"].features.values] for g in (graph, real)]
    assert_same(*pairs)


def test_the_order_survives_the_store_and_batching(tmp_path):
    data = gp.Dataset(graph_with(0))
    gp.sort_edges(data, path=tmp_path / "sorted")
    opened = gp.Dataset.open(tmp_path / "sorted")
    assert_same(opened.graph, gp.sort_edges(data.graph))
    assert_same(gp.sort_edges(opened.graph), opened.graph)
    for batch in gp.Loader(opened, gp.find_budget(opened, 3), seed=0):
        assert_sorted(batch)


@pytest.mark.parametrize("is_traced", [False, True])
def test_select_keeps_the_chosen_edges_and_both_orders(is_traced):
    graph = gp.sort_edges(graph_with(1))
    graph = gp.pad(graph, gp.find_budget(gp.Dataset(graph), 3).with_headroom(0.5))
    keep = {
        "edges": np.arange(len(graph.senders)) % 3 > 0,
        "nodes": np.arange(graph.n_node.sum()) != 2,
    }
    result = jax.device_get((jax.jit(gp.select) if is_traced else gp.select)(graph, keep))
    kept = keep["edges"] & (graph.senders != 2) & (graph.receivers != 2) & gp.mask(graph, "edges")
    assert gp.unpad(result).edges["id"].tolist() == graph.edges["id"][kept].tolist()
    gp.validate(result)
    assert_sorted(result)


def plain():
    rng = np.random.default_rng(0)
    ends, weights = rng.integers(12, size=(2, 200)), {"w": rng.random(200, np.float32)}
    return gp.Graph.from_edges(*ends, 12, nodes=rng.random((12, 2), np.float32), edges=weights)


def with_order(graph, order):
    return graph.add_features("edges", {"by_sender": gp.Index(order, "edges")})


EDITS = {
    "loops": gp.add_self_loops,
    "reverses": gp.add_reverse_edges,
    "a set of reverses": lambda g: gp.select(
        gp.add_reverse_edges(g, as_set="back"), {"back": np.arange(200) > 0}
    ),
    "a virtual node": gp.add_virtual_node,
    "coalesce": lambda g: gp.coalesce(g, reduce="sum"),
    "turned round": lambda g: g.replace(senders=g.receivers, receivers=g.senders),
    "new senders": lambda g: g.replace(senders=g.senders * 5 % 12),
    "an edge listed twice": lambda g: with_order(
        g, np.argsort(g.senders, stable=True)[[0, *range(199)]]
    ),
    "then select": lambda g: gp.select(with_order(g, np.zeros(200, int)), {"edges": g.senders > 0}),
}


@jax.jit(static_argnums=0)
def step(propagate, graph):
    def loss(x, weights):
        return jnp.sin(propagate(graph, "edges", x, "mean", weights=weights)).sum()

    return jax.value_and_grad(loss, (0, 1))(graph.nodes, graph.edges["w"])


@pytest.mark.parametrize("edit", EDITS)
def test_no_edit_gives_a_wrong_result(small_blocks, edit):
    graph = EDITS[edit](gp.sort_edges(plain()))
    gp.validate(graph)
    assert len(graph.senders) == len(EDITS[edit](plain()).senders)
    if len(graph.senders) != 200:  # With one shape, these compile once.
        graph = gp.pad(graph, gp.Budget(2, nodes=14, edges=400))
    assert_close(step(gp.propagate, graph), step(by_aggregate, graph))


def test_coalesce_keeps_the_order_and_new_edges_drop_it():
    graph = gp.sort_edges(plain())
    assert_sorted(gp.coalesce(graph, reduce="max"))
    assert list(gp.add_self_loops(gp.Dataset(graph))[0].edges) == ["w"]
    assert gp.add_reverse_edges(gp.sort_edges(plain().replace(edges=None))).edges is None


def test_a_sorted_graph_is_sampled_and_split_like_any_other():
    graph = gp.sort_edges(plain())
    bare = graph.replace(edges={"w": graph.edges["w"]})
    assert_same(*(batches_of(gp.NodeSampler(g, None, [2, 2], 4)) for g in (graph, bare)))
    (rest, held), (expected, links) = (gp.split_edges(g, {"test": 0.2}) for g in (graph, bare))
    assert_sorted(rest)
    assert_same((rest.senders, held["test"].features), (expected.senders, links["test"].features))


def test_it_gives_back_jax_arrays_and_refuses_what_it_cannot_sort():
    assert isinstance(gp.sort_edges(jax.device_put(plain())).senders, jax.Array)
    with pytest.raises(TypeError, match="sort_edges"):
        jax.jit(gp.sort_edges)(plain())
    with pytest.raises(ValueError, match='a "by_sender" of its own'):
        gp.sort_edges(plain().add_features("edges", {"by_sender": np.ones(200)}))
    with pytest.raises(TypeError, match="give the present ones a name"):
        gp.sort_edges(plain().replace(edges=np.ones(200)))
