"""Bringing a source's batches to where the step runs."""

from collections.abc import Generator

import jax
import numpy as np

from .._core.graph import Graph
from .placement import local_shards, place, replicated
from .prefetch import in_thread, one_ahead
from .source import BatchSource, DeviceSource


class Delivery:
    """A source, with the `device`, `sharding` and `prefetch` of its loader."""

    def __init__(
        self,
        source: BatchSource,
        device: jax.Device | None,
        sharding: jax.NamedSharding | None,
        prefetch: int,
    ) -> None:
        self._source, self._prefetch = source, prefetch
        self._device, self._sharding = device, sharding
        self._device_copy: tuple[bool, DeviceSource] | None = None

    def batches(self, rows: np.ndarray) -> Generator[Graph, None, None]:
        """The batches for some steps of a plan, each made and placed when it is asked for."""
        shards = rows.shape[1] if rows.ndim == 3 else None
        if shards is not None and self._sharding is not None:
            rows = rows[:, local_shards(shards, self._sharding)]
        batches = self._source.host_batches(rows)
        target = self._device if self._sharding is None else self._sharding
        return batches if target is None else (place(batch, target, shards) for batch in batches)

    def batches_ahead(self, rows: np.ndarray) -> Generator[Graph, None, None]:
        """The same batches, made ahead of use where that hides a wait."""
        batches = self.batches(rows)
        if self._prefetch:
            return in_thread(batches, self._prefetch)
        if self._device is not None or self._sharding is not None:
            return one_ahead(batches)
        return batches

    def device_source(self) -> DeviceSource:
        """The source where a scan runs. It moves once, and again if `jax_enable_x64` changes."""
        x64 = jax.enable_x64.value
        if self._device_copy is None or self._device_copy[0] != x64:
            target = self._device if self._sharding is None else replicated(self._sharding)
            with jax.ensure_compile_time_eval():  # This outlives any trace that first asks for it.
                self._device_copy = x64, self._source.on_device(target)
        return self._device_copy[1]
