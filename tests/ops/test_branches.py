import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphpad as gp

from helpers import assert_same, compilations, is_numpy, sized

BUDGET = gp.Budget(3, nodes=16, edges=16)
X = np.zeros(2, np.float32)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (
            {"a": [X, X]},
            {"a": [X, X[:1]]},
            r"at \['a'\]\[1\]: a has float32\[2\], and b has float32\[1\]",
        ),
        ((X,), (X.astype(np.int32),), "float32.*int32"),
        ({"a": X}, {"a": X, "b": X}, r"at \['b'\]: a has nothing.*1 leaves against 2"),
        ({"a": (X,)}, {"a": [X]}, r"at \['a'\]: a has tuple.*b has list"),
        ({"a": X, "b": X}, {"a": X}, r"at \['b'\]: a has float32\[2\], and b has nothing"),
        (1, 1.0, r"a has int32\[\], and b has float32\[\]"),
        (None, X, "at the root: a has None"),
        (gp.Index([0], "n"), gp.Index([0], "m"), "'n'.*'m'"),
        (sized(2), sized(3), r"\['nodes'\]"),
        (sized(2), sized(2).replace(nodes={"x": X}), r"\['nodes'\]"),
    ],
)
def test_the_first_difference_is_named(first, second, message):
    gp.assert_same_structure(first, first)
    with pytest.raises(TypeError, match=message):
        gp.assert_same_structure(first, second, names=("a", "b"))


@pytest.mark.parametrize("run", [lambda f: f, jax.jit])
def test_branches_of_different_sizes_agree_under_a_budget(run):
    def choose(pred, graph, budget=BUDGET):
        return gp.cond(
            pred, lambda g: (gp.batch([g, g]), 1), lambda g: (g, 2), graph, budget=budget
        )

    graph = sized(3, 2)
    assert_same(run(choose)(True, graph)[0], gp.batch([graph, graph], BUDGET))
    assert_same(run(choose)(False, graph)[0], gp.pad(graph, BUDGET))
    with pytest.raises(TypeError, match="true_fn and false_fn differ.*budget="):
        run(lambda p, g: choose(p, g, None))(True, graph)


@pytest.mark.parametrize("run", [lambda f: f, jax.jit])
def test_switch_names_the_branches_and_clamps(run):
    branches = [lambda x: x, lambda x: x + 1, lambda x: x[:1]]
    assert [run(lambda i: gp.switch(i, branches[:2], X))(i)[0] for i in (-1, 0, 1, 5)] == [
        0,
        0,
        1,
        1,
    ]
    with pytest.raises(TypeError, match=r"branches\[0\] and branches\[2\] differ"):
        run(lambda i: gp.switch(i, branches, X))(0)


def test_host_branches_compile_nothing():
    with compilations() as seen:
        result = gp.cond(True, lambda g: g, lambda g: gp.batch([g, g]), sized(2, 1), budget=BUDGET)
    assert is_numpy(result)
    assert not seen


def test_the_data_picks_the_bucket():
    ladder, traces = BUDGET.ladder(3)[:2], []

    def model(graph):
        traces.append(graph.nodes.shape[0])
        return jnp.int32(graph.nodes.shape[0]), graph.replace(nodes=graph.nodes * 2)

    run = jax.jit(lambda g: gp.run_in_bucket(model, g, ladder))
    for nodes, bucket in ((3, 4), (4, 8), (12, 16)):
        padded = gp.pad(sized(nodes, 2), BUDGET)
        used, out = run(padded)
        assert used == bucket
        assert_same(out, padded.replace(nodes=padded.nodes * 2))
    assert traces == [4, 8, 16]
    assert gp.run_in_bucket(model, gp.pad(sized(4, 2), BUDGET), ladder)[0] == 8
    with pytest.raises(TypeError, match=r"nodes=4.*nodes=8.*differ"):
        jax.jit(lambda g: gp.run_in_bucket(lambda b: b.nodes, g, ladder))(padded)


def test_a_buckets_fill_is_for_the_input():
    def model(graph):
        return graph.nodes[-1], graph.replace(nodes={"h": graph.nodes})

    last, out = gp.run_in_bucket(
        model, gp.pad(sized(3, 2), BUDGET), BUDGET.ladder(2), fill={"nodes": 5}
    )
    assert (last.tolist(), out.nodes["h"].shape) == ([5, 5], (16, 2))


@pytest.mark.parametrize("pred", [True, False])
@pytest.mark.parametrize(
    ("wide", "operand"),
    [
        (lambda x: x.astype(np.float64), X),
        (lambda x: np.zeros(2), X),
        (lambda x: x, np.zeros(2)),
    ],
)
def test_a_host_dtype_does_not_follow_the_predicate(pred, wide, operand):
    with pytest.raises(TypeError, match=r"true_fn has float32\[2\], and false_fn has float64\[2\]"):
        gp.cond(pred, lambda x: x.astype(np.float32), wide, operand)


def test_host_branches_differ_in_a_graphs_integers():
    def wide(graph):
        return graph.replace(edges=graph.edges.astype(np.int64))

    with pytest.raises(TypeError, match=r"branches\[0\] and branches\[2\] differ at \['edges'\]"):
        gp.switch(0, [lambda g: g, lambda g: g, wide], sized(2, 1), budget=BUDGET)


@pytest.mark.parametrize("pred", [True, False])
def test_host_branches_that_agree_are_not_refused(pred):
    assert gp.cond(pred, lambda x: x, lambda x: jnp.zeros(2), X).dtype == np.float32
    assert gp.cond(pred, lambda x: x, lambda x: x + 1, np.zeros(2)).dtype == np.float64
    assert gp.cond(pred, lambda x: x.sum(), lambda x: 0.0, X) == 0
    assert gp.cond(pred, lambda x: None, lambda x: None, X) is None


def test_the_other_host_branch_is_only_traced():
    concrete = []

    def other(x):
        concrete.append(isinstance(x, np.ndarray))
        return 1 / x

    gp.cond(True, lambda x: x, other, X)
    assert set(concrete) == {False}
