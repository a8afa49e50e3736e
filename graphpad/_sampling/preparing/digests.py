"""Digests of what a sampler draws from. Saved positions hold them, so they may never change."""

from typing import Any

import numpy as np

from ..._core.graphs.schema import SEEDS
from ..._core.tables.table import total_rows_by_axis
from ..inputs.one_graph import end_columns
from ..inputs.request import Request
from ..timing.timeline import Timeline
from ..timing.values import as_ticks
from .derived import Derived
from .weights import weights_of


class SamplerDigests:
    """Each is worked out once, and `derived` keeps it under a label."""

    def __init__(self, timeline: Timeline, request: Request, derived: Derived) -> None:
        self._table, self._timeline = timeline.table, timeline
        self._request, self._derived = request, derived

    def fingerprint(self) -> dict[str, Any]:
        """JSON values that change if the samples would."""
        request = self._request
        seeds = f'{len(request.ids)} in "{request.name}", {self.of_seeds()[:16]}'
        return {
            "graph": self.of_graph(),
            "seeds": ", with ".join([seeds, *self.options()]),
            "fanouts": request.fanouts,
            "batch_size": request.batch_size,
            "disjoint": request.disjoint,
            "negatives": request.negatives,
            "reverse": request.reverse,
        }

    def options(self) -> list[str]:
        """Those of a fingerprint that are not at their defaults, in words."""
        request, words = self._request, []
        if not request.hide:
            words.append("hide=False")
        if request.fixed is not None:
            words.append(f"negatives {self._derived.digest('fixed', request.fixed)[:16]}")
        if request.weight:
            weights = {name: self.of_weights(name) for name in request.weight}
            words.append(f"weights {self._of_text('weights', weights)}")
        if request.time:
            times = {name: self.of_times(name) for name in request.time}
            words.append(f"times {self._of_text('times', times)}")
            words.append(f"seed_times {self.of_seed_times()[:16]}")
        if request.inclusive:
            words.append("inclusive=True")
        if request.window is not None:
            words.append(f"window={request.window}")
        if request.latest:
            words.append("latest=True")
        return words

    def of_graph(self) -> str:
        """Of the structure that rows are drawn from."""
        columns = self._table.schema.columns
        indices = [self.of_column(i) for i, column in enumerate(columns) if column.into]
        return self._of_text("graph", (indices, sorted(total_rows_by_axis(self._table).items())))

    def of_seeds(self) -> str:
        return self._derived.digest(SEEDS, self._request.ids)

    def of_seed_times(self) -> str:
        ticks = as_ticks(self._request.seed_times, self._timeline.dtype)
        return self.of_values("seed times", ticks)

    def of_weights(self, name: str) -> str:
        return self.of_values(f"weights of {name}", weights_of(self._table, self._request, name))

    def of_times(self, name: str) -> str:
        ticks = self.of_values(f"times of {name}", self._timeline.of_rows(name))
        return f"{self._timeline.dtype} {ticks}"

    def of_edges(self, name: str) -> str:
        return "".join(map(self.of_column, end_columns(self._table.schema, name)))

    def of_column(self, number: int) -> str:
        return self._derived.digest(f"column {number}", np.asarray(self._table.columns[number]))

    def of_values(self, label: str, values: np.ndarray | None) -> str:
        """Of 64-bit values."""
        if values is None:
            return "none"
        return self._derived.digest(label, np.ascontiguousarray(values).view(np.int32))

    def _of_text(self, label: str, value: object) -> str:
        return self._derived.digest(label, np.frombuffer(repr(value).encode(), np.uint8))[:16]
