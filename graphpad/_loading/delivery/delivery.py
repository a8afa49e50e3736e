"""Bringing a source's batches to where the step runs."""

import contextlib
from collections.abc import Generator

import jax
import numpy as np

from ..._core.graphs.graph import Graph
from ..._padding.budget import Budget
from ..._planning.plan import Plan
from ..sources.interface import BatchSource, DeviceSource
from .chunks import GROUP, Chunks
from .placement import Target, is_tracing, local_device, whole_on
from .precision import NUMPY_ONLY, DataCheck, check_ranges
from .prefetch import ahead, in_thread

Batches = Generator[Graph, None, None]

# A dataset stays on an accelerator if it takes at most this share of the memory. The rest is for
# the model. If the device does not report its memory, it is taken to have `_ASSUMED_MEMORY`.
_RESIDENT_SHARE = 0.25
_ASSUMED_MEMORY = 8 << 30


class Delivery:
    """A source, with the `device` or `sharding` of its loader as `target`, and its `prefetch`."""

    def __init__(
        self, source: BatchSource, check: DataCheck, target: Target, prefetch: int = 0
    ) -> None:
        self.target, self.source, self._prefetch, self._check = target, source, prefetch, check
        self._chunks: dict[Budget, Chunks] = {}
        self._device_copy: DeviceSource | None = None
        self._was_copied_in_x64 = False

    def batch(self, plan: Plan, step: int) -> Graph:
        """One step of a plan."""
        budget, rows = plan.budgets[plan.bucket[step]], plan.ids[step][None]
        must_check = self._check_data()
        if self.target is not None:
            return next(self.chunks(plan, budget).one_by_one(rows))
        batch = next(self.source.host_batches(rows, budget))
        return check_ranges(batch, NUMPY_ONLY) if must_check else batch

    def batches(self, plan: Plan, start: int = 0) -> Batches:
        """A plan's steps from `start` on, made ahead of use where that hides a wait."""
        must_check, batches = self._check_data(), self._batches(plan, start)
        return _checked(batches) if must_check else batches

    def _check_data(self) -> bool:
        """Check the data as a whole, and return whether each batch must pass `check_ranges` too."""
        if self.target is None:
            return self._check.before_numpy_batches()
        self._check.before_moving()
        return False

    def _batches(self, plan: Plan, start: int) -> Batches:
        rows, bucket = plan.ids[start:], plan.bucket[start:]
        if len(plan.budgets) == 1:
            batches = self._in_budget(plan, plan.budget, rows)
        else:
            streams = [
                self._in_budget(plan, budget, rows[bucket == number])
                for number, budget in enumerate(plan.budgets)
            ]
            batches = (next(streams[number]) for number in bucket.tolist())
        if self._prefetch:
            return in_thread(batches, self._prefetch)
        if self.target is None:
            return batches
        chunked = all(self.chunks(plan, budget).length >= GROUP for budget in plan.budgets)
        return ahead(batches, GROUP if chunked else 1)

    def _in_budget(self, plan: Plan, budget: Budget, rows: np.ndarray) -> Batches:
        if self.target is None:
            return self.source.host_batches(rows, budget)
        chunks = self.chunks(plan, budget)
        return chunks.many_at_a_time(rows) if self._may_run_programs() else chunks.one_by_one(rows)

    def _may_run_programs(self) -> bool:
        """Whether a compiled call may take chunks apart, now and in this thread."""
        if isinstance(self.target, jax.NamedSharding):
            # All processes must start their programs in one order, which a thread would upset.
            if self._prefetch and not self.target.is_fully_addressable:
                return False
            if self.target.memory_kind != local_device(self.target).default_memory().kind:
                return False
        return not is_tracing()

    def chunks(self, plan: Plan, budget: Budget) -> Chunks:
        if budget not in self._chunks:
            self._chunks[budget] = Chunks(self.source, budget, self.target, plan.ids.shape[1:])
        return self._chunks[budget]

    def should_be_resident(self) -> bool:
        """Whether a scan had better keep the whole source on the devices than stream it."""
        to_move = self.source.bytes_to_move()
        # Under jit, streamed batches would become constants of the caller's program.
        if to_move == 0 or is_tracing():
            return True
        device = local_device(self.target)
        if device.platform == "cpu":  # NumPy cuts batches faster than XLA does there.
            return False
        memory = (device.memory_stats() or {}).get("bytes_limit", _ASSUMED_MEMORY)
        return to_move <= _RESIDENT_SHARE * memory

    def device_source(self) -> DeviceSource:
        """The source where a scan runs. It moves once, and again if `jax_enable_x64` changes."""
        x64 = jax.enable_x64.value
        if self._device_copy is None or self._was_copied_in_x64 != x64:
            with jax.ensure_compile_time_eval():  # This outlives any trace that first asks for it.
                self._device_copy = self.source.on_device(whole_on(self.target))
            self._was_copied_in_x64 = x64
        return self._device_copy


def _checked(batches: Batches) -> Batches:
    with contextlib.closing(batches):
        for batch in batches:
            yield check_ranges(batch, NUMPY_ONLY)
