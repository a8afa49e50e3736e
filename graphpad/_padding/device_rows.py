"""Moving rows with XLA."""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, as_int32, expand, owners_from_starts, resize, rows_at
from .._core.checks.overflow import nan_if
from .._core.checks.report import MaybeTracedBool
from .layout import AxisLayout


def runs_of(begins: Array, capacities: Sequence[int]) -> list[jax.Array]:
    """For each axis, the run that each row lies in, from the runs' `[axes, slots]` first rows.

    The axes are laid end to end and share one scan, since each scan is many kernels to compile.
    On the first axis every run is one row.
    """
    slots, edges = begins.shape[1], np.cumsum([0, *capacities[1:]])
    starts = begins[1:] + as_int32(edges, "the rows of all sets together")[:-1, None]
    owners = owners_from_starts(starts.ravel(), int(edges[-1]))
    spans = enumerate(itertools.pairwise(edges.tolist()))
    return [jnp.arange(slots, dtype=np.int32), *(owners[a:b] - i * slots for i, (a, b) in spans)]


class DeviceRows:
    """A `RowMover` for one traced batch. A *run* is the rows of one graph.

    Shapes are static, so each row is worked out both as real and as padding, and a select picks.

    Args:
        first: The source row at which each run starts; `None` for the source's first rows.
        layout: Where the runs go.
        runs: Each row's run, from `runs_of`.
        failed: Whether the batch overflows. A whole dataset is too large for `nan_if`, so here it
            is applied to the rows that are fetched.
    """

    def __init__(
        self, first: Array | None, layout: AxisLayout, runs: Array, failed: MaybeTracedBool = False
    ) -> None:
        rows = jnp.arange(len(runs), dtype=np.int32)
        self._ranks, self._runs, self._failed = rows - layout.used, runs, failed
        self._sources = None if first is None else rows + rows_at(first - layout.begins, runs)

    def padding_ranks(self) -> Array:
        return self._ranks

    def for_padding(self, per_batch: Array) -> Array:
        return per_batch[0]

    def features(self, column: Array, fill: Array | None) -> jax.Array:
        padding = jnp.zeros((), column.dtype) if fill is None else jnp.asarray(fill)[None]
        return self._select(nan_if(self._failed, self._gather(column)), padding)

    def indices(self, column: Array, shift: Array | None, targets: Array) -> jax.Array:
        real = self._gather(column).astype(np.int32)
        if shift is not None:
            real += expand(rows_at(shift, self._runs), real.ndim)
        return self._select(real, expand(targets, real.ndim))

    def _gather(self, column: Array) -> Array:
        if self._sources is None:
            return resize(column, len(self._ranks))
        return rows_at(column, self._sources)

    def _select(self, real: Array, padding: Array) -> jax.Array:
        return jnp.where(expand(self._ranks < 0, real.ndim), real, padding)
