"""Where a loader is in its epochs, and the JSON value that saves it."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

from .._core.arrays import as_count
from .._planning.history import How
from .._planning.options import OPTIONAL_OPTIONS, PlanOptions
from .sources.interface import BatchSource

# Raise this, and keep the old planner for old positions, if a plan for given arguments changes.
_VERSION = 1

_MOST_PEEKS = 16
_MOST_READS_BY_NUMBER = 3  # So many batches are a look at the data, and more are a pass over it.


@dataclasses.dataclass(eq=False)
class Run:
    """One pass over an epoch, which has handed out the batches from `start` up to `step`."""

    epoch: int
    start: int
    steps_in_epoch: int
    how: How
    step: int


class EpochCursor:
    """The place that a loader shares with its epochs.

    Attributes:
        position: The epoch and the step of the batch after the last one handed out.
        next_loop: The epoch and the step at which the next `for` loop starts.
        is_resuming: Whether `next_loop` lies in a restored epoch. Any run that starts there then
            moves it on, but only once it has come back for a second batch, so a peek loses nothing.
    """

    def __init__(self, source: BatchSource, options: PlanOptions) -> None:
        self._source, self._options = source, options
        self.position = self.next_loop = 0, 0
        self.is_resuming = False
        self._open, self._resumers = set[Run](), set[Run]()
        self._last: Run | None = None
        self._left: Run | None = None  # A run that was broken off after another had run inside it.
        self._reads_by_number = 0

    def restore(self, epoch: int, step: int) -> None:
        self.position = self.next_loop = epoch, step
        self.is_resuming, self._last, self._left, self._reads_by_number = True, None, None, 0
        self._open, self._resumers = set(), set()

    def first_step(self, epoch: int) -> int:
        """Where an epoch starts by default: at 0, unless it was restored and is unfinished."""
        return self.next_loop[1] if self.next_loop[0] == epoch else 0

    def start_loop(self) -> tuple[int, int]:
        """The epoch and the first step of a new `for` loop."""
        epoch, start = self.next_loop
        if not self.is_resuming:
            self.next_loop = epoch + 1, 0
        elif len(self._resumers) >= _MOST_PEEKS:
            raise ValueError(
                f"{_MOST_PEEKS} loops have each taken only the batch at the restored step {start} "
                f"of epoch {epoch}, and the next would get it again; call iter(loader) once and "
                "take batches from that, or use loader.example() to look at one"
            )
        return epoch, start

    @contextlib.contextmanager
    def run(self, epoch: int, start: int, steps_in_epoch: int, how: How) -> Iterator[Run]:
        """A run, to be moved as it hands out batches. It ends without an error if it is done."""
        run = Run(epoch, start, steps_in_epoch, how, step=start)
        self._open.add(run)
        if self.is_resuming and self.next_loop == (epoch, start):
            self._resumers.add(run)
        try:
            yield run
            if self._is_displaced(run):  # The other pass ran inside its last step.
                self.move(run, run.step)
            self._resume_after(run)
        finally:
            self._open.discard(run)
            if self._is_displaced(run):
                self._left = run

    def _is_displaced(self, run: Run) -> bool:
        """Whether a run was more than a peek, and another has moved the position since."""
        return self._last not in (None, run) and run.step > run.start + 1

    def move(self, run: Run, step: int) -> None:
        """The end of an epoch is the start of the next."""
        run.step, self._last, self._left = step, run, None
        self.position = (run.epoch, step) if step < run.steps_in_epoch else (run.epoch + 1, 0)
        if self.is_resuming and step > run.start + 1:
            self._resume_after(run)

    def _resume_after(self, run: Run) -> None:
        if run in self._resumers:
            self.is_resuming = run.how != "loop" and run.step < run.steps_in_epoch
            self.next_loop = (run.epoch, run.step) if self.is_resuming else (run.epoch + 1, 0)
            self._resumers = {run} if self.is_resuming else set()

    def read_by_number(self, count: int) -> None:
        self._reads_by_number += count

    def _check_position(self) -> None:
        """Raise if `position` is not where the user's training stands."""
        if self._last is None and self._reads_by_number > _MOST_READS_BY_NUMBER:
            raise ValueError(
                "this loader's batches were read by their numbers, as Grain reads them, so it has "
                "no position; save the state of Grain's iterator, or loop over loader.epoch(number)"
            )
        for run in (*self._open, self._left):
            if run is not None and self._is_displaced(run):
                raise ValueError(
                    f"a loop over this loader came to step {run.step} of epoch {run.epoch}, and "
                    "another pass has moved the position since; evaluate with loader.predict or "
                    "a second loader, and close the iterator of one loop before you start the next"
                )

    def fingerprint(self) -> dict[str, Any]:
        """Everything that decides the plans."""
        own = json.loads(json.dumps(self._source.fingerprint()))  # as it is after being saved
        if taken := own.keys() & {"version", "epoch", "step", *PlanOptions._fields}:
            raise ValueError(
                f"a source's fingerprint may not use a position's keys {sorted(taken)}"
            )
        return {**own, **self._options_json}

    @functools.cached_property
    def _options_json(self) -> dict[str, Any]:
        return self._options.as_json()

    def saved(self) -> dict[str, Any]:
        self._check_position()
        epoch, step = self.position
        return {"version": _VERSION, "epoch": epoch, "step": step, **self.fingerprint()}

    def read(self, saved: Mapping[str, Any]) -> tuple[int, int]:
        """The epoch and the step of a saved position. Raises unless it is for these plans."""
        if isinstance(saved, Mapping) and saved.get("version", _VERSION) != _VERSION:
            raise ValueError(
                f"this position has version {saved['version']}, and this graphpad reads "
                f"version {_VERSION}; upgrade graphpad"
            )
        optional = dict.fromkeys(OPTIONAL_OPTIONS)
        now = optional | self.fingerprint()
        was = optional | dict(saved) if isinstance(saved, Mapping) else {}
        if was.keys() != {"version", "epoch", "step", *now}:
            raise ValueError(f"expected a dict from loader.position(), got {saved!r}")
        changes = [
            f"{key} was {was[key]!r} and is now {value!r}"
            for key, value in now.items()
            if was[key] != value
        ]
        if changes:
            raise ValueError(
                f"this position belongs to another loader: {'; '.join(changes)}. "
                "Build the loader as it was, or start a new epoch with loader.epoch(...)."
            )
        return as_count(saved["epoch"], "epoch"), as_count(saved["step"], "step")
