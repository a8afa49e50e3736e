"""Sparse arrays in coordinate form."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import (
    Array,
    ArrayLike,
    as_array,
    as_count,
    as_int32,
    count_ids,
    describe,
    is_narrow_float,
    is_traced,
    namespace,
    rows_at,
    splits_of,
)
from ..checks.overflow import nan_if, settled
from ..frozen import Node, unchecked
from ..transfer import check_transfer, to_jax
from .ragged import Ragged

if TYPE_CHECKING:
    from jax.experimental.sparse import BCOO


class Coo(Node):
    """A `Coo` holds a sparse array, with one row of coordinates for each stored value.

    Stored zeros are kept, and values with equal coordinates add up. The constructor raises if
    concrete coordinates lie outside `dense_shape`.

    Args:
        indices: The coordinates, as integers of shape `[nnz, rank]`. They are stored as int32.
        values: The stored values, of shape `[nnz]`.
        dense_shape: The shape of the dense array, as `rank` integers. It is an array too, so it may
            be traced.

    >>> gp.Coo([[0, 1], [1, 0]], [5, 7], [2, 2]).to_dense()[0]
    array([[0, 5],
           [7, 0]])
    """

    _children = ("indices", "values", "dense_shape")

    indices: Array
    values: Array
    dense_shape: Array

    def __init__(self, indices: ArrayLike, values: ArrayLike, dense_shape: ArrayLike) -> None:
        if isinstance(dense_shape, (list, tuple)) and is_traced(*dense_shape):
            dense_shape = jnp.asarray(dense_shape)
        shape = as_int32(dense_shape, "dense_shape")
        coordinates, stored = as_int32(indices, "the indices of a Coo"), as_array(values)
        if coordinates.shape == (0,):
            coordinates = coordinates.reshape(0, shape.size)
        ranks_agree = shape.ndim == 1 and shape.size > 0 and stored.ndim == 1
        if not ranks_agree or coordinates.shape != (stored.size, shape.size):
            raise ValueError(
                "a Coo needs indices [nnz, rank], values [nnz] and dense_shape [rank], got "
                f"{describe(coordinates)}, {describe(stored)} and {describe(shape)}"
            )
        self._set(indices=coordinates, values=stored, dense_shape=shape)
        check_bounds(coordinates, shape)

    @classmethod
    def from_bcoo(cls, array: "BCOO") -> "Coo":
        """Convert JAX's `BCOO` to a `Coo`.

        The padding entries of a `BCOO`, which lie out of range, are left out. If the entries are
        traced, none can be left out. Each padding entry then becomes a zero at the coordinates of a
        real entry, or at the origin if there is no real entry.

        >>> from jax.experimental.sparse import BCOO
        >>> matrix = BCOO((np.int32([5, 7]), np.int32([[0, 1], [1, 0]])), shape=(2, 2))
        >>> coo = gp.Coo.from_bcoo(matrix)
        >>> coo.indices.tolist(), coo.values.tolist()
        ([[0, 1], [1, 0]], [5, 7])
        """
        if array.n_batch or array.n_dense:
            array = array.update_layout(n_batch=0, n_dense=0)
        indices = as_int32(array.indices, "the indices of a BCOO")
        shape = as_int32(array.shape, "the shape of a BCOO")
        values = to_jax(array.data, "the data of this BCOO")
        if not is_traced(indices):
            real = np.flatnonzero(np.all(np.asarray(indices) < shape[None], axis=1))
            return cls(jnp.asarray(indices)[real], values[real], shape)
        inside = jnp.all(indices < shape[None], axis=1)
        stand_in = jnp.where(inside[:, None], indices, 0)
        if len(indices):
            stand_in = stand_in[inside.argmax(keepdims=True)]
        values = jnp.where(inside, values, jnp.zeros_like(values))
        return cls(jnp.where(inside[:, None], indices, stand_in), values, shape)

    @classmethod
    def stack(cls, arrays: Sequence["Coo"]) -> "Coo":
        """Join sparse arrays of one rank along a new leading axis.

        Each of the other axes is as long as the longest that any of the arrays has.

        >>> gp.Coo.stack([gp.Coo([[2]], [1], [3]), gp.Coo([[0]], [4], [5])]).dense_shape
        array([2, 5], dtype=int32)
        """
        if not arrays:
            raise ValueError("cannot stack no arrays: the rank and dtype are unknown")
        kinds = [f"rank {a.indices.shape[1]} and dtype {a.values.dtype}" for a in arrays]
        for position, kind in enumerate(kinds):
            if kind != kinds[0]:
                raise ValueError(f"array {position} has {kind}, but array 0 has {kinds[0]}")
        xp = namespace(x for a in arrays for x in (a.indices, a.values, a.dense_shape))
        if xp is jnp:
            for position, array in enumerate(arrays):
                check_transfer(array.values, f"array {position}")
        leading = np.repeat(np.arange(len(arrays), dtype=np.int32), [len(a.values) for a in arrays])
        shapes = xp.stack([a.dense_shape for a in arrays])
        shape = xp.concatenate([np.array([len(arrays)], np.int32), shapes.max(axis=0)])
        return unchecked(
            cls,
            indices=xp.column_stack([leading, xp.concatenate([a.indices for a in arrays])]),
            values=xp.concatenate([a.values for a in arrays]),
            dense_shape=xp.where((shapes < 0).any(), np.int32(-1), shape),
        )

    def to_dense(self, shape: Sequence[int] | None = None) -> tuple[Array, Array]:
        """Return the dense array, and a mask that is true where a value is stored.

        Args:
            shape: The static shape of the result. It is needed if `dense_shape` is traced. If
                traced data does not fit it, floats are NaN, and their whole mask is true. Integers
                are zero, and their whole mask is false.

        >>> dense, stored = gp.Coo([[0], [2]], [5, 0], [3]).to_dense()
        >>> dense.tolist(), stored.tolist()
        ([5, 0, 0], [True, False, True])
        """
        shape = self._static_shape(shape)
        at = tuple(self.indices.T)
        values = self._values_beside_indices()
        dtype = values.dtype
        if is_narrow_float(dtype):
            values = values.astype(np.float32)
        if isinstance(values, np.ndarray):
            dense, stored = np.zeros(shape, values.dtype), np.zeros(shape, bool)
            np.add.at(dense, at, values)
            stored[at] = True
            return dense.astype(dtype, copy=False), stored
        ok = self._inside(shape)
        failed = settled(~jnp.asarray(ok))
        values = jnp.where(ok, nan_if(failed, values), jnp.zeros_like(values))
        sums = jnp.zeros(shape, values.dtype).at[at].add(values, mode="drop").astype(dtype)
        marks = jnp.zeros(shape, bool).at[at].set(True, mode="drop")
        return nan_if(failed, sums), jnp.where(ok, marks, jnp.issubdtype(dtype, np.inexact))

    def to_bcoo(self, shape: Sequence[int] | None = None) -> "BCOO":
        """Convert the array to JAX's `BCOO`.

        Args:
            shape: The static shape of the result. It is needed if `dense_shape` is traced. If
                traced data does not fit it, the stored floats are NaN.

        >>> matrix = gp.Coo([[0, 1], [1, 0]], [5, 7], [2, 2]).to_bcoo()
        >>> matrix.shape, matrix.data.tolist()
        ((2, 2), [5, 7])
        """
        from jax.experimental.sparse import BCOO  # slow to import, and rarely needed

        shape = self._static_shape(shape)
        values, ok = to_jax(self.values, "this Coo"), self._inside(shape)
        failed = settled(~jnp.asarray(ok))
        data = nan_if(failed, jnp.where(ok, nan_if(failed, values), jnp.zeros_like(values)))
        # A BCOO would ignore entries that lie outside it, so they are moved to its edge.
        indices = jnp.clip(self.indices, 0, np.array([shape], np.int32) - 1)
        return BCOO((jnp.asarray(data), indices), shape=shape)

    def to_ragged(self, *, num_rows: int | None = None) -> Ragged:
        """Return each row's stored values as a `Ragged`, in row-major order and without gaps.

        Every axis after the first becomes a ragged level. Coordinates cannot show empty rows at the
        end of an inner level, so those are not restored. The lengths of inner levels depend on the
        data, so a traced array must have rank 2.

        Args:
            num_rows: The static number of rows. It is needed if `dense_shape` is traced. If a
                traced coordinate lies outside these rows, the result fails `Ragged.check`.

        >>> gp.Coo([[0, 3], [0, 1], [2, 2]], [5, 6, 7], [3, 4]).to_ragged().to_list()
        [[6, 5], [], [7]]
        """
        rank = self.indices.shape[1]
        if rank < 2 or (rank > 2 and is_traced(self.indices)):
            raise ValueError(
                f"to_ragged needs rank 2, or a higher rank with concrete indices; got rank {rank}"
            )
        rows = self._static_shape(None)[0] if num_rows is None else as_count(num_rows, "num_rows")
        indices = self.indices if is_traced(self.indices) else np.asarray(self.indices)
        check_bounds(indices[:, :1], np.array([rows]))
        order = namespace([indices]).lexsort(indices.T[::-1])
        indices, splits = indices[order], []
        parents = indices[:, 0]
        for axis in range(1, rank - 1):
            lengths = np.zeros(rows, np.int64)
            np.maximum.at(lengths, parents, indices[:, axis] + 1)
            splits.append(splits_of(lengths))
            parents, rows = splits[-1][parents] + indices[:, axis], int(lengths.sum())
        splits.append(splits_of(count_ids(parents, rows)))
        values = self._values_beside_indices()
        return Ragged(rows_at(values, order), [namespace([values]).asarray(s) for s in splits])

    def _values_beside_indices(self) -> Array:
        """The values, moved to JAX if the indices are there."""
        if isinstance(self.indices, jax.Array):
            return to_jax(self.values, "this Coo")
        return self.values

    def _static_shape(self, shape: Sequence[int] | None) -> tuple[int, ...]:
        if shape is None:
            if is_traced(self.dense_shape):
                raise TypeError("dense_shape is traced, so pass the static size as an argument")
            shape = np.asarray(self.dense_shape).tolist()
            check_bounds(self.indices[:0], self.dense_shape)
        static = tuple(as_count(size, "each size in a shape") for size in shape)
        if len(static) != self.indices.shape[1]:
            raise ValueError(f"shape {static} does not have rank {self.indices.shape[1]}")
        check_bounds(self.indices, np.array(static))
        return static

    def _inside(self, shape: tuple[int, ...]) -> Array | np.bool_:
        inside = (self.indices >= 0) & (self.indices < np.array([shape], np.int32))
        return inside.all() & (self.dense_shape >= 0).all()

    def __repr__(self) -> str:
        known = isinstance(self.dense_shape, np.ndarray)
        shape = self.dense_shape.tolist() if known else describe(self.dense_shape)
        return f"Coo({describe(self.values)}, dense_shape={shape})"


def check_bounds(indices: Array, shape: Array, prefix: str = "") -> None:
    """Raise if concrete coordinates lie outside a concrete shape."""
    if is_traced(shape):
        return
    shape = np.asarray(shape)
    if (shape < 0).any():
        raise ValueError(
            f"{prefix}dense_shape is {shape.tolist()}. Under jit, ragged_to_coo marks bad splits "
            "with -1; Ragged.check() says what is wrong with them."
        )
    if not is_traced(indices):
        indices = np.asarray(indices)
        bad = (indices < 0) | (indices >= shape)
        if bad.any():
            entry = int(bad.any(axis=1).argmax())
            raise ValueError(
                f"{prefix}entry {entry} has coordinates {indices[entry].tolist()}, "
                f"outside the shape {shape.tolist()}"
            )
