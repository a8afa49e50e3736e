"""Moving rows with XLA, for one batch."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from .._structures.arrays import Array, expand, gather, owners_of, resize, starts_of


class DeviceRows:
    """The counterpart of `HostRows`. Shapes are static, so every row is both real and padding
    until a select picks one."""

    def __init__(self, first: Array | None, held: Array, capacity: int) -> None:
        self._first, self._held, self._capacity = first, held, capacity
        self._row = jnp.arange(capacity, dtype=np.int32)
        self.padding_rank = self._row - held.sum(dtype=np.int32)

    def for_padding(self, per_batch: Array) -> Array:
        return per_batch

    def features(self, column: Array, fill: Array | None) -> Array:
        padding = jnp.zeros((), column.dtype) if fill is None else jnp.asarray(fill)[None]
        return self._select(self._copy(column), padding)

    def indices(self, column: Array, shift: Array | None, aim: Array) -> Array:
        real = self._copy(column).astype(np.int32)
        if shift is not None:
            real += expand(gather(shift, self._runs), real.ndim)
        return self._select(real, expand(aim, real.ndim))

    def _select(self, real: Array, padding: Array) -> jax.Array:
        return jnp.where(expand(self.padding_rank < 0, real.ndim), real, padding)

    def _copy(self, column: Array) -> Array:
        if self._first is None:
            return resize(column, self._capacity)
        return gather(column, self._source_rows)

    @functools.cached_property
    def _runs(self) -> Array:
        return owners_of(self._held, self._capacity)

    @functools.cached_property
    def _source_rows(self) -> Array:
        assert self._first is not None
        return self._row + gather(self._first - starts_of(self._held), self._runs)
