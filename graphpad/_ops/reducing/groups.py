"""Sums over groups of rows, and copies from groups to rows. Each is the other's gradient.

XLA adds a group's rows one after another, so that a million float32 values of 0.1 come to 100,958.
A long group is therefore added up in pieces, which `pieces.py` chooses.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, count_ids, for_custom_jvp, is_narrow_float, rows_at
from .links import Link
from .pieces import copy_through_pieces, levels_of, sum_in_pieces

# Choosing pieces for scattered rows would take a tenth of a small model's step, and a sum of this
# many rows in order is off by at most a few parts in 100,000.
_FEW_ROWS = 4096


class Groups(NamedTuple):
    """Rows that belong to groups. Padding rows only ever belong to padding groups.

    Attributes:
        ids: Each row's group.
        real: Whether each row is real.
        length: The number of groups.
        run_sizes: If each group is one run of rows, the number of its real ones.
        link: On a part of a graph, what joins its groups to those of the other parts. The fields
            above are then the part's own, and values for groups are those of the whole graph.
    """

    ids: Array
    real: Array
    length: int
    run_sizes: Array | None = None
    link: Link | None = None

    def unlinked(self) -> "Groups":
        return self._replace(link=None)

    def in_runs(self) -> "Groups":
        """The same groups, for `ids` that are known to be sorted."""
        return self._replace(run_sizes=self.sizes())

    def sizes(self) -> Array:
        """The real rows of each group."""
        if self.link is not None:
            return self.link.add(self.unlinked().sizes())
        if self.run_sizes is not None:
            return self.run_sizes
        if isinstance(self.ids, np.ndarray) and isinstance(self.real, np.ndarray):
            return count_ids(self.ids[self.real], self.length)
        return count_ids(jnp.where(self.real, self.ids, self.length), self.length)


def sum_groups(values: Array, groups: Groups) -> Array:
    """The sum of each group, on a device. Padding rows must hold zeros."""
    if groups.link is not None:
        return groups.link.add(sum_groups(values, groups.unlinked()))
    if not jnp.issubdtype(values.dtype, np.inexact):
        return jax.ops.segment_sum(values, groups.ids, groups.length)
    return _sum(groups.length, *for_custom_jvp(values, groups.ids, groups.real, groups.run_sizes))


def copy_to_rows(values: Array, groups: Groups) -> Array:
    """The value of each row's group. Its gradient is added up as `sum_groups` would, in float32."""
    if groups.link is not None:
        values = groups.link.spread(values)
    if not (isinstance(values, jax.Array) and jnp.issubdtype(values.dtype, np.inexact)):
        return rows_at(values, groups.ids)
    return _copy(groups.length, *for_custom_jvp(values, groups.ids, groups.real, groups.run_sizes))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _sum(length: int, values: Array, *rows: Any) -> jax.Array:
    return sum_in_pieces(values, _levels(length, *rows), length)


@_sum.defjvp
def _sum_tangents(length: int, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """The gradient is a copy, which needs no pieces."""
    return _sum(length, *primals), jax.ops.segment_sum(tangents[0], primals[1], length)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _copy(length: int, values: Array, ids: Array, *_: Any) -> Array:
    return rows_at(values, ids)


@_copy.defjvp
def _copy_tangents(length: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """JAX transposes this into the gradient, and so a copy by way of pieces becomes their sum."""
    values, *rows = primals
    wide = tangents[0].astype(np.float32) if is_narrow_float(values.dtype) else tangents[0]
    copies = copy_through_pieces(wide, _levels(length, *rows))
    return _copy(length, *primals), copies.astype(values.dtype)


@functools.partial(jax.jit, static_argnums=0)
def _levels(length: int, ids: Array, real: Array, run_sizes: Array | None) -> list[Array]:
    if run_sizes is not None:
        return levels_of(ids, None, length)
    if len(ids) <= _FEW_ROWS or not length:
        return [ids]
    return levels_of(ids, Groups(ids, real, length).sizes(), length)
