import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same, at_trace_time, is_numpy, recorded

nested = st.lists(st.lists(st.lists(st.integers(0, 9), max_size=3), max_size=3), max_size=4)


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_recorded_tensorflow_answers(compiled):
    cases = recorded("coo.jsonl")
    assert len(cases) == 150
    for case in cases:
        values = np.array(case["values"], np.int32).reshape(case["values_shape"])
        ragged = gp.Ragged(values, case["splits"])
        host = gp.ragged_to_coo(ragged)
        assert is_numpy(host)
        assert host.indices.tolist() == case["indices"]
        assert host.values.tolist() == case["values"]
        assert host.dense_shape.tolist() == case["dense_shape"]
        if compiled:
            assert_same(jax.jit(gp.ragged_to_coo)(ragged), host)
        shapes = gp.coo_shapes(values.shape, [s.shape for s in ragged.splits])
        assert shapes == (host.indices.shape, host.values.shape, host.dense_shape.shape)


@given(nested)
def test_coordinates_match_a_loop(rows):
    ragged = gp.Ragged.from_list(rows, levels=2, dtype=np.int32)
    assert ragged.to_list() == rows
    coo = gp.ragged_to_coo(ragged)
    found = [(i, j, k) for i, a in enumerate(rows) for j, b in enumerate(a) for k in range(len(b))]
    assert list(map(tuple, coo.indices.tolist())) == found
    assert coo.values.tolist() == [rows[i][j][k] for i, j, k in found]
    assert_same(gp.ragged_to_coo(coo.to_ragged()).indices, coo.indices)


def test_empty_rows_count_and_zeros_are_kept():
    coo = gp.ragged_to_coo(gp.Ragged.from_list([[1, 2, 3], [], [4, 5], [6]]))
    assert coo.indices.tolist() == [[0, 0], [0, 1], [0, 2], [2, 0], [2, 1], [3, 0]]
    assert coo.dense_shape.tolist() == [4, 3]
    for values in ([7, 8], [0, 0]):
        coo = gp.ragged_to_coo(gp.Ragged(values, [[0, 2, 2, 2]]))
        assert (coo.indices.tolist(), coo.dense_shape.tolist()) == ([[0, 0], [0, 1]], [3, 2])
        assert coo.values.tolist() == values


def test_many_values_are_numbered_across_blocks():
    lengths = np.random.default_rng(0).integers(0, 50, 4000)
    coo = gp.ragged_to_coo(gp.Ragged.from_lengths(np.zeros(lengths.sum()), [lengths]))
    assert coo.indices.tolist() == [[i, j] for i, n in enumerate(lengths) for j in range(n)]


def test_from_list_takes_arrays_as_rows():
    ragged = gp.Ragged.from_list(
        [np.ones((2, 3), np.float32), np.array([]), np.ones((1, 3), np.float32)]
    )
    assert (ragged.values.shape, ragged.values.dtype) == ((3, 3), np.float32)
    assert ragged.splits[0].tolist() == [0, 2, 2, 3]
    with pytest.raises(ValueError, match="nested equally deep"):
        gp.Ragged.from_list([[1], [[2]]])


@pytest.mark.parametrize(
    ("values", "splits", "message"),
    [
        ([1], [], "no splits"),
        ([1], [[]], r"splits\[0\] is empty"),
        ([1], [[[0, 1]]], "1-D integer vector"),
        ([1], [[0.0, 1.0]], "1-D integer vector"),
        ([1], [0, 1], "one vector for each level"),
        ([1, 2], [[1, 2]], "first split.*must be 0, and is 1"),
        ([1, 2, 3, 4], [[0, 3, 2, 4]], "decreases from 3 to 2 at position 2"),
        ([1, 2], [[0, 1]], "2 values, so the last split.*is 1"),
        ([1, 2], [[0, 3], [0, 1, 2]], r"splits\[1\] has 2 rows, so the last split.*is 3"),
        (1, [[0, 1]], "scalar"),
    ],
)
def test_each_fault_has_its_own_error(values, splits, message):
    with pytest.raises(ValueError, match=message):
        gp.Ragged(values, splits)


@pytest.mark.parametrize(
    ("splits", "holds"),
    [
        ([0, 1, 2, 4], [True, True, True]),
        ([1, 1, 2, 4], [False, True, True]),
        ([0, 3, 2, 4], [True, False, True]),
        ([0, 1, 2, 3], [True, True, False]),
    ],
)
def test_traced_splits_come_as_a_report_and_mark_the_result(splits, holds):
    @jax.jit
    def run(splits):
        ragged = gp.Ragged(jnp.arange(4), [splits])
        return [c.holds for c in ragged.check().traced], gp.ragged_to_coo(ragged)

    found, coo = run(np.array(splits))
    assert [bool(x) for x in found] == holds
    assert coo.dense_shape.tolist() == ([3, 2] if all(holds) else [-1, -1])
    if not all(holds):
        with pytest.raises(ValueError, match="bad splits"):
            coo.to_dense()


def test_static_faults_raise_at_trace_time():
    with pytest.raises(ValueError, match="1-D integer"):
        at_trace_time(lambda s: gp.Ragged([1.0], [s]), np.zeros(2, np.float32))


def test_vmap_and_grad():
    splits = np.array([[0, 1, 3], [0, 3, 3]])
    coo = jax.vmap(lambda s: gp.ragged_to_coo(gp.Ragged(jnp.ones(3), [s])))(splits)
    assert coo.indices.tolist() == [[[0, 0], [1, 0], [1, 1]], [[0, 0], [0, 1], [0, 2]]]

    def second_row(values):
        return gp.ragged_to_coo(gp.Ragged(values, splits[:1])).to_dense((2, 2))[0][1].sum()

    assert jax.grad(second_row)(jnp.ones(3)).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("values", "splits", "expected"),
    [
        ((5, 2), [(None,)], ((10, 3), (10,), (3,))),
        ((None,), [None, (4,)], ((None, 3), (None,), (3,))),
        ((None, 0), [None], ((0, 3), (0,), (3,))),
        (None, [(None,)], ((None, None), (None,), (None,))),
    ],
)
def test_shapes_without_data(values, splits, expected):
    assert gp.coo_shapes(values, splits) == expected


@pytest.mark.parametrize(
    ("values", "splits", "message"),
    [
        ((1,), [], "no splits"),
        ((1,), [(2, 2)], "1-D"),
        ((1,), [(0,)], "empty"),
        ((), [None], "scalar"),
    ],
)
def test_impossible_shapes(values, splits, message):
    with pytest.raises(ValueError, match=message):
        gp.coo_shapes(values, splits)


@given(st.lists(st.lists(st.integers(0, 3), max_size=3), min_size=4, max_size=4))
def test_adjacency_lists_round_trip(rows):
    ragged = gp.Ragged.from_list(rows, dtype=np.int32)
    senders, receivers = gp.adjacency_to_edges(ragged)
    edges = [(i, j) for i, row in enumerate(rows) for j in row]
    assert list(zip(senders, receivers, strict=True)) == edges
    assert gp.edges_to_adjacency(senders[::-1], receivers[::-1], 4).to_list() == [
        r[::-1] for r in rows
    ]


def test_adjacency_under_jit_flags_bad_senders():
    to_lists = jax.jit(gp.edges_to_adjacency, static_argnums=2)
    lists = to_lists(np.array([2, 0]), np.array([1, 2]), 3)
    assert lists.to_list() == [[2], [], [1]]
    assert [x.tolist() for x in jax.jit(gp.adjacency_to_edges)(lists)] == [[0, 2], [2, 1]]
    for bad in (3, -1):
        assert to_lists(np.array([bad, 0]), np.array([1, 2]), 3).check().ok is False
        with pytest.raises(ValueError, match="outside"):
            gp.edges_to_adjacency([bad, 0], [1, 2], 3)
