import jax
import numpy as np
import pytest
from jax.experimental.sparse import BCOO

import graphpad as gp

from helpers import assert_same

COO = gp.Coo([[2, 1], [0, 2], [0, 0], [2, 1]], np.float32([1, 2, 0, 4]), [4, 3])
DENSE = np.float32([[0, 0, 2], [0, 0, 0], [0, 5, 0], [0, 0, 0]])


def test_dense_form_adds_duplicates_and_masks_stored_zeros():
    dense, stored = COO.to_dense()
    assert_same(dense, DENSE)
    assert np.argwhere(stored).tolist() == [[0, 0], [0, 2], [2, 1]]
    assert_same(jax.jit(lambda c: c.to_dense((4, 3)))(COO), (dense, stored))


def test_a_shape_that_is_too_small_never_truncates():
    with pytest.raises(ValueError, match=r"entry 0 has coordinates \[2, 1\]"):
        COO.to_dense((2, 3))
    dense, stored = jax.jit(lambda c: c.to_dense((2, 3)))(COO)
    assert np.isnan(dense).all()
    assert stored.all()
    assert np.isnan(jax.jit(lambda c: c.to_bcoo((2, 3)).todense().sum())(COO))
    whole = COO.replace(values=np.int32(COO.values))
    assert not any(part.any() for part in jax.jit(lambda c: c.to_dense((2, 3)))(whole))
    with pytest.raises(TypeError, match="static"):
        jax.jit(lambda c: c.to_dense())(COO)


def test_to_ragged_sorts_and_keeps_empty_rows():
    assert COO.to_ragged().to_list() == [[0, 2], [], [1, 4], []]
    assert_same(jax.jit(lambda c: c.to_ragged(num_rows=4))(COO), COO.to_ragged())


def test_bcoo_both_ways(lenient):
    assert_same(COO.to_bcoo().todense(), DENSE)
    assert_same(gp.Coo.from_bcoo(BCOO.fromdense(DENSE, nse=5)).to_dense()[0], DENSE)
    assert_same(gp.Coo.from_bcoo(BCOO.fromdense(DENSE, n_batch=1)).to_dense()[0], DENSE)
    assert_same(jax.jit(lambda c: c.to_bcoo((4, 3)).todense())(COO), DENSE)


def test_stack_takes_the_largest_shape():
    other = gp.Coo([[0, 4]], np.float32([7]), [1, 5])
    expected = np.zeros((2, 4, 5), np.float32)
    expected[0, :, :3], expected[1, 0, 4] = DENSE, 7
    assert_same(gp.Coo.stack([COO, other]).to_dense()[0], expected)
    assert_same(jax.jit(gp.Coo.stack)([COO, other]), gp.Coo.stack([COO, other]))
    with pytest.raises(ValueError, match="array 1 has rank 1"):
        gp.Coo.stack([COO, gp.Coo([[0]], np.float32([1]), [1])])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, -1]], [1], [2, 2]), "outside"),
        (([[0]], [1], [2, 2]), "needs indices"),
        (([[0]], [1, 2], [2]), "needs indices"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        gp.Coo(*arguments)


def test_a_bcoos_padding_entries_are_not_stored(lenient):
    padded = BCOO.fromdense(DENSE, nse=5)
    assert gp.Coo.from_bcoo(padded).to_ragged().to_list() == [[2], [], [5], []]
    assert len(gp.Coo.from_bcoo(BCOO.fromdense(DENSE * 0, nse=2)).values) == 0
    for array in (padded, BCOO.fromdense(DENSE, n_batch=1)):
        for coo in (gp.Coo.from_bcoo(array), jax.jit(gp.Coo.from_bcoo)(array)):
            assert_same(coo.to_dense(), (DENSE, DENSE != 0))


def test_narrow_duplicates_add_up_wide():
    coo = gp.Coo(np.zeros((1024, 1), int), np.ones(1024, jax.numpy.bfloat16), [1])
    for dense, _ in (coo.to_dense(), jax.device_put(coo).to_dense()):
        assert_same(dense, np.array([1024], jax.numpy.bfloat16))
