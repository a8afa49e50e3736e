"""Where a loader is in its epochs, and the JSON value that saves it."""

import functools
import json
from collections.abc import Mapping
from typing import Any

from .._core.arrays import as_count
from .._planning.options import OPTIONAL_OPTIONS, PlanOptions
from .source import BatchSource

# Raise this, and keep the old planner for old positions, if a plan for given arguments changes.
_VERSION = 1


class Cursor:
    """The place that a loader shares with its epochs.

    Attributes:
        position: The epoch and the step of the batch after the last one handed out.
    """

    def __init__(self, source: BatchSource, options: PlanOptions) -> None:
        self._source, self._options = source, options
        self.position = 0, 0

    def move_to(self, epoch: int, step: int, steps_in_epoch: int) -> None:
        """The end of an epoch is the start of the next."""
        self.position = (epoch, step) if step < steps_in_epoch else (epoch + 1, 0)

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
