"""Writing samples into NumPy batches, as jobs that two threads can share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.graphs.graph import Graph, Padding, with_hops
from ..._core.graphs.schema import GLOBALS
from ..._core.tables.convert import to_graph
from ..._padding.layout import lay_out_first
from ..._padding.limits import Limits
from ..._padding.pad import padded_column, targets_of_links
from ..recipe import Sampling
from .recycler import Recycler
from .tabulate import Tabulated

CopyJob = Callable[[], object]

_PIECE_BYTES = 2 << 20  # Features are copied in pieces, which two threads can share.


class StepArrays(NamedTuple):
    """The arrays of one step's batch, with any leading axes, while they are being written."""

    sizes: dict[str, np.ndarray]
    columns: list[np.ndarray]
    num_real: np.ndarray


class SampleCopier:
    """Pads samples, and copies their features from the source.

    Attributes:
        copies_much: Whether a batch's features are so large that a second thread pays.
    """

    def __init__(self, sampling: Sampling, limits: Limits, fills: Sequence[Array | None]) -> None:
        self._sampling, self._limits, self._fills = sampling, limits, fills
        self._memory = Recycler()
        axes, columns = [column.axis for column in limits.schema.columns], sampling.blank.columns
        copied = sum(limits.capacity[axes[i]] * columns[i][:1].nbytes for i in sampling.features)
        self.copies_much = copied >= _PIECE_BYTES

    def empty(self, lead: tuple[int, ...]) -> StepArrays:
        blank, capacity = self._sampling.blank, self._limits.capacity
        columns = [
            self._memory.empty((*lead, capacity[column.axis], *like.shape[1:]), like.dtype)
            for column, like in zip(blank.schema.columns, blank.columns, strict=True)
        ]
        sizes = {axis: np.empty((*lead, capacity[GLOBALS]), np.int32) for axis in capacity}
        return StepArrays(sizes, columns, np.empty(lead, np.int32))

    def start(self, sample: Tabulated, out: StepArrays, at: tuple[int, ...]) -> list[CopyJob]:
        """Write a sample's sizes at the place `at` of `out`. The jobs write its columns."""
        table = sample.table
        layout = lay_out_first(table.sizes, sample.num_real, self._limits)
        out.num_real[at] = sample.num_real
        for axis, sizes in layout.sizes.items():
            out.sizes[axis][at] = sizes
        targets, jobs = targets_of_links(table, layout), []
        for i, fill in enumerate(self._fills):
            if i in self._sampling.features:
                source = self._sampling.blank.columns[i]
                jobs += _gathers(source, table.columns[i], fill, out.columns[i][at])
            else:
                make = functools.partial(padded_column, table, i, layout, fill, targets)
                jobs.append(functools.partial(_store, make, out.columns[i][at]))
        return jobs

    def as_graph(self, out: StepArrays) -> Graph:
        """The batch, once all of its jobs have run."""
        table = self._sampling.blank._replace(sizes=out.sizes, columns=out.columns)
        padding = Padding(out.num_real, np.zeros(out.num_real.shape, bool))
        graph = to_graph(table, self._limits.capacity, padding)
        return with_hops(graph, self._sampling.recipe.hop_sizes)


def _store(make: Callable[[], np.ndarray], out: np.ndarray) -> None:
    out[...] = make()


def _gathers(source: Any, ids: Array, fill: Array | None, out: np.ndarray) -> list[CopyJob]:
    """Jobs that write the rows `ids` of `source` to `out`, and then `fill`."""
    real, step = out[: len(ids)], max(_PIECE_BYTES // max(source[:1].nbytes, 1), 1)
    jobs: list[CopyJob] = [
        functools.partial(source.take, ids[i : i + step], 0, real[i : i + step], "clip")
        for i in range(0, len(ids), step)
    ]
    value = np.zeros((), out.dtype) if fill is None else fill
    return [*jobs, functools.partial(np.copyto, out[len(ids) :], value)]
