"""From ragged arrays to coordinates: the values, the shapes, and adjacency lists."""

import itertools
import math
from collections.abc import Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array, ArrayLike, as_count, as_int32, describe, namespace, owners_of, repeat
from ..checks.overflow import nan_if
from ..checks.report import negate
from ..frozen import unchecked
from ..transfer import check_transfer
from .coo import Coo
from .ragged import Ragged, raise_bad_splits

Shape: TypeAlias = tuple[int | None, ...]

_BLOCK = 1 << 16  # items worked out at a time on the host, so that they stay in the cache


@jax.named_scope("ragged_to_coo")
def ragged_to_coo(ragged: Ragged) -> Coo:
    """Convert a `Ragged` to a `Coo`, with coordinates for each scalar, in row-major order.

    The dense shape has the number of rows, then the length of the longest row at each level, and
    then the trailing shape of the values. Wrong splits raise if they are concrete. If they are
    traced, every entry of `dense_shape` is -1, and float values are NaN.

    >>> coo = gp.ragged_to_coo(gp.Ragged.from_list([[1, 2], [], [3]]))
    >>> coo.indices.tolist(), coo.dense_shape.tolist()
    ([[0, 0], [0, 1], [2, 0]], [3, 2])
    """
    if not isinstance(ragged, Ragged):
        raise TypeError(f"expected a Ragged, got {type(ragged).__name__}")
    report = ragged.check()
    raise_bad_splits(report)
    values, trailing = ragged.values, ragged.values.shape[1:]
    xp = namespace([values, *ragged.splits])
    if xp is jnp:
        check_transfer(values, "the values of this Ragged")

    indices = xp.arange(ragged.num_rows, dtype=np.int32)[:, None]
    longest = []
    counts = [len(splits) - 1 for splits in ragged.splits[1:]] + [len(values)]
    for splits, count in zip(ragged.splits, counts, strict=True):
        splits = xp.asarray(splits)
        lengths = xp.diff(splits)
        longest.append(lengths.max(initial=0))
        indices = _descend(indices, splits, lengths, count)
    if trailing:
        inner = np.indices(trailing, np.int32).reshape(len(trailing), math.prod(trailing)).T
        outer = xp.repeat(indices, len(inner), axis=0)
        indices = xp.concatenate([outer, xp.tile(inner, (len(values), 1))], axis=1)

    shape = xp.asarray([ragged.num_rows, *longest, *trailing], np.int32)
    if report.ok is not True:
        shape, values = jnp.where(report.ok, shape, -1), nan_if(negate(report.ok), values)
    return unchecked(Coo, indices=indices, values=xp.asarray(values).reshape(-1), dense_shape=shape)


def _descend(indices: Array, splits: Array, lengths: Array, count: int) -> Array:
    """The coordinates of a level's items: their row's, then their number less the row's first."""
    if isinstance(indices, jax.Array):
        items = repeat(jnp.column_stack([indices, -splits[:-1]]), lengths, count)
        rows, columns = (jax.lax.broadcasted_iota(np.int32, items.shape, axis) for axis in (0, 1))
        return items + jnp.where(columns == items.shape[1] - 1, rows, 0)
    items = np.empty((count, indices.shape[1] + 1), np.int32)
    cuts = np.searchsorted(splits, np.arange(_BLOCK, count, _BLOCK, dtype=np.int32)).tolist()
    for first, stop in itertools.pairwise([0, *cuts, len(lengths)]):
        heads = np.column_stack([indices[first:stop], -splits[first:stop]])
        low, high = int(splits[first]), int(splits[stop])
        items[low:high] = heads.repeat(lengths[first:stop], axis=0)
        items[low:high, -1] += np.arange(low, high, dtype=np.int32)
    return items


def coo_shapes(
    values: Sequence[int | None] | None, splits: Sequence[Sequence[int | None] | None]
) -> tuple[Shape, Shape, Shape]:
    """Work out the shapes that `ragged_to_coo` would give, without any data.

    Args:
        values: The shape of the values. `None` stands for an unknown dimension, or for the whole
            shape if the rank is unknown.
        splits: The shape of each vector of splits, with `None` used in the same way.

    Returns:
        The shapes of the result's `indices`, `values` and `dense_shape`.

    >>> gp.coo_shapes((5, 2), [(None,)])
    ((10, 3), (10,), (3,))
    >>> gp.coo_shapes(None, [None])
    ((None, None), (None,), (None,))
    """
    if len(splits) == 0:
        raise ValueError("a Ragged needs at least one vector of splits, and got no splits")
    for level, shape in enumerate(splits):
        if shape is not None and len(shape) != 1:
            raise ValueError(f"splits[{level}] must be a 1-D vector, got shape {tuple(shape)}")
        if shape is not None and shape[0] == 0:
            raise ValueError(f"splits[{level}] is empty; a level with no rows has splits [0]")
    if values is None:
        return (None, None), (None,), (None,)
    if len(values) == 0:
        raise ValueError("values is a scalar; a Ragged needs values of rank 1 or more")
    known = [as_count(size, "each size in a shape") for size in values if size is not None]
    nnz = math.prod(known) if len(known) == len(values) or 0 in known else None
    rank = len(splits) + len(values)
    return (nnz, rank), (nnz,), (rank,)


@jax.named_scope("adjacency_to_edges")
def adjacency_to_edges(neighbours: Ragged) -> tuple[Array, Array]:
    """Convert a ragged list of each node's neighbours to the senders and receivers of edges.

    If the splits are traced and wrong, every sender and receiver is -1.

    >>> gp.adjacency_to_edges(gp.Ragged.from_list([[1, 2], [], [0]]))
    (array([0, 0, 2], dtype=int32), array([1, 2, 0], dtype=int32))
    """
    if len(neighbours.splits) != 1 or neighbours.values.ndim != 1:
        raise ValueError(f"an adjacency list has one ragged level of integers, got {neighbours}")
    report = neighbours.check()
    raise_bad_splits(report)
    receivers = as_int32(neighbours.values, "neighbours")
    xp = namespace([receivers, *neighbours.splits])
    senders = owners_of(xp.diff(neighbours.splits[0]), len(receivers))
    return xp.where(report.ok, senders, -1), xp.where(report.ok, receivers, -1)


@jax.named_scope("edges_to_adjacency")
def edges_to_adjacency(senders: ArrayLike, receivers: ArrayLike, num_nodes: int) -> Ragged:
    """Convert edges to a `Ragged` that lists each node's receivers, in the order of the edges.

    `num_nodes` is static. If a traced sender is out of range, the result fails `Ragged.check`.

    >>> gp.edges_to_adjacency([2, 0, 0], [0, 2, 1], 3).to_list()
    [[2, 1], [], [0]]
    """
    sources, targets = as_int32(senders, "senders"), as_int32(receivers, "receivers")
    if sources.ndim != 1 or sources.shape != targets.shape:
        raise ValueError(
            "senders and receivers must be vectors of one length, "
            f"got {describe(sources)} and {describe(targets)}"
        )
    xp = namespace([sources, targets])
    num_nodes = as_count(num_nodes, "num_nodes")
    if xp is jnp:
        sources = jnp.where(sources < 0, num_nodes, sources)  # or it would wrap
    indices = xp.column_stack([sources, xp.arange(len(sources), dtype=np.int32)])
    return Coo(indices, targets, [num_nodes, len(sources)]).to_ragged()
