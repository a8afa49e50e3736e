import jax
import numpy as np
import pytest
from hypothesis import given

import graphpad as gp
from graphpad import LeafSpec

from helpers import assert_same, at_trace_time, sized
from strategies import graphs_and_budget


def test_each_kind_of_leaf():
    features = {
        "x": np.zeros((1, 2, 3), np.int8),
        "tokens": gp.Ragged(np.zeros((1, 4), bool), [[0, 1], [0, 1]]),
        "words": gp.Coo([[0, 1]], np.float32([1]), [1, 7]),
    }
    graph = gp.Graph({"a": gp.NodeSet(1, features)}, gp.Index([0], "a"))
    assert dict(gp.spec(graph).leaves) == {
        "a/tokens": LeafSpec("ragged", bool, (4,), levels=2),
        "a/words": LeafSpec("sparse", np.float32, (7,)),
        "a/x": LeafSpec("dense", np.int8, (2, 3)),
        "globals": LeafSpec("index", np.int32, (), into="a"),
    }
    assert [leaf.rank for leaf in gp.spec(graph).leaves.values()] == [4, 2, 3, 1]
    assert gp.spec(gp.Dataset(graph)) == gp.spec(graph) == gp.spec(gp.stack([graph, graph]))
    traced = at_trace_time(gp.spec, graph)
    assert traced.leaves["a/words"].shape == (None,)
    assert traced.merge(gp.spec(graph)) == gp.spec(graph)


def test_merging_refines_the_unknown():
    known = LeafSpec("dense", np.float32, (2, 3))
    for vague in (LeafSpec(), LeafSpec(shape=(None, 3)), LeafSpec(dtype=np.float32)):
        assert vague.is_compatible(known)
        assert vague.merge(known) == known == known.merge(vague)
    spec = gp.spec(sized(2, 1))
    assert spec.replace({"nodes": LeafSpec()}).merge(spec) == spec


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (LeafSpec("dense"), LeafSpec("sparse")),
        (LeafSpec(shape=(None,)), LeafSpec(shape=(None, None))),
        (LeafSpec(shape=(2,)), LeafSpec(shape=(3,))),
        (LeafSpec(dtype=np.float32), LeafSpec(dtype=np.float64)),
        (LeafSpec("index", into="a"), LeafSpec("index", into="b")),
        (LeafSpec("ragged", levels=1), LeafSpec("ragged", levels=2)),
    ],
)
def test_conflicts_print_both_sides(a, b):
    assert not a.is_compatible(b)
    with pytest.raises(ValueError, match="cannot merge") as error:
        a.merge(b)
    assert repr(a) != repr(b)
    assert repr(a) in str(error.value)
    assert repr(b) in str(error.value)


@given(graphs_and_budget())
def test_blank_batches_have_the_shapes_of_real_ones(case):
    graphs, budget = case
    spec, real = gp.spec(gp.Dataset.from_graphs(graphs)), gp.batch(graphs, budget)
    empty = gp.empty_batch(spec, budget)
    gp.validate(empty)
    assert not gp.mask(empty).any()
    gp.assert_same_structure(empty, real)
    gp.assert_same_structure(gp.abstract_batch(spec, budget, shards=2), gp.stack([real, real]))


def test_ahead_of_time_compilation():
    graph, budget = sized(3, 2).replace(globals=np.ones(1)), gp.Budget(2, nodes=4, edges=4)
    lowered = jax.jit(lambda g: g.globals.sum()).lower(gp.abstract_batch(gp.spec(graph), budget))
    assert lowered.compile()(gp.pad(graph, budget)) == 1
    with pytest.raises(ValueError, match='"nodes".*not fully known'):
        gp.empty_batch(gp.spec(graph).replace({"nodes": LeafSpec()}), budget)


def test_conform_adds_missing_sets():
    full = sized(3, 2)
    lone = gp.Graph({"nodes": full.sets["nodes"]}, full.globals)
    conformed = gp.conform(lone, gp.spec(full))
    assert_same(conformed, full.replace(sets={**lone.sets, "edges": sized(3).sets["edges"]}))
    assert_same(jax.jit(lambda g: gp.conform(g, gp.spec(full)))(lone), conformed)
    assert_same(gp.conform(conformed.replace(edges=None), gp.spec(full)), conformed)
    assert gp.batch([full, conformed]).n_edge.tolist() == [2, 0]
    with pytest.raises(ValueError, match='the spec lacks the set "edges"'):
        gp.conform(full, gp.spec(lone))
    with pytest.raises(ValueError, match='the graph lacks "nodes"'):
        gp.conform(full.replace(nodes=None), gp.spec(full))


@given(graphs_and_budget())
def test_a_spec_comes_back_from_json(case):
    graphs, budget = case
    for spec in (gp.spec(graphs[0]), gp.spec(gp.batch(graphs, budget))):
        restored = gp.Spec.from_json(spec.to_json())
        assert (restored, hash(restored)) == (spec, hash(spec))
    assert_same(gp.empty_batch(restored, budget), gp.empty_batch(spec, budget))


def test_the_json_form_of_a_spec_is_fixed():
    text = (
        '{"schema": {"sets": {"n": {"features": {"kind": "dense"}}}, "globals": {"kind": "sparse"}}'
        ', "leaves": {"n": {"dtype": "bfloat16", "shape": [null, 3]}, '
        '"globals": {"dtype": null, "shape": null}}}'
    )
    spec = gp.Spec.from_json(text)
    assert spec.leaves == {
        "n": LeafSpec("dense", "bfloat16", (None, 3)),
        "globals": LeafSpec("sparse"),
    }
    assert spec.to_json() == text
    for broken in ("", "[]", gp.Budget(1, nodes=1).to_json(), text.replace("bfloat16", "sum")):
        with pytest.raises(ValueError, match=r"not text from Spec\.to_json"):
            gp.Spec.from_json(broken)
