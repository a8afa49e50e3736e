"""Which epochs a loader has handed out, so that two silent mistakes get a warning.

Each `for batch in loader` starts the next epoch, even a `next(iter(loader))` that only looks at
one batch. Outputs can then belong to another epoch than the user thinks, and the rest of a restored
epoch can be skipped.
"""

import contextlib
import dataclasses
import warnings
import weakref
from collections.abc import Generator

from .._core.graph import Graph
from .._planning.plan import Plan


@dataclasses.dataclass
class _Loop:
    epoch: int
    start: int
    steps: int
    handed_out: int = 0


class Passes:
    """The passes over one loader.

    Attributes:
        _known: The epochs that outputs are likely to be from: that of the latest `for` loop over
            the loader that reached its end, and those that were asked for by number since.
        _latest: The last of those.
        _resumed: The first loop after a `restore`, until the next one starts.
    """

    def __init__(self) -> None:
        self._known, self._latest = set[int](), 0
        self._resumed: _Loop | None = None
        self._was_restored = False

    def planned(self, plan: Plan, epoch: int) -> Plan:
        """Remember that `plan` belongs to `epoch` alone."""
        _origins[plan] = self, epoch
        return plan

    def asked_for(self, epoch: int) -> None:
        self._known.add(epoch)
        self._latest = epoch

    def restored(self) -> None:
        self._was_restored, self._resumed = True, None

    def start_loop(
        self, batches: Generator[Graph, None, None], epoch: int, start: int, steps: int
    ) -> Generator[Graph, None, None]:
        """The `batches` of a `for` loop over the loader, counted as they are handed out."""
        before, loop = self._resumed, _Loop(epoch, start, steps)
        self._resumed, self._was_restored = loop if self._was_restored else None, False
        if before and before.handed_out <= 1 and before.start + before.handed_out < before.steps:
            warnings.warn(
                f"this loop runs epoch {epoch}, and skips the rest of epoch {before.epoch}, which "
                f"was restored to step {before.start} of {before.steps}: an earlier iter(loader) "
                "used that epoch up. To look at one batch, use loader.example().",
                stacklevel=3,
            )
        return self._counted(batches, loop)

    def _counted(
        self, batches: Generator[Graph, None, None], loop: _Loop
    ) -> Generator[Graph, None, None]:
        with contextlib.closing(batches):
            for batch in batches:
                loop.handed_out += 1
                if loop.start + loop.handed_out == loop.steps:
                    self._known, self._latest = {loop.epoch}, loop.epoch
                yield batch

    def check_outputs(self, epoch: int) -> None:
        if self._known and epoch not in self._known:
            warnings.warn(
                f"this is the plan of epoch {epoch}, but its loader last ran epoch {self._latest}; "
                "every iter(loader) starts a new one. If the outputs are from that epoch, they are "
                f"now in the wrong order: pass loader.plan({self._latest}), or use loader.predict. "
                "To keep the outputs of several epochs, loop over loader.epoch(number).",
                stacklevel=4,
            )


_origins = weakref.WeakKeyDictionary[Plan, tuple[Passes, int]]()


def note_run(plan: Plan) -> None:
    """Record that the user has run `plan` without its loader."""
    if plan in _origins:
        passes, epoch = _origins[plan]
        passes.asked_for(epoch)


def warn_unless_run(plan: Plan) -> None:
    """Warn if outputs are collected by `plan`, and its loader has run another epoch instead."""
    if plan in _origins:
        passes, epoch = _origins[plan]
        passes.check_outputs(epoch)
