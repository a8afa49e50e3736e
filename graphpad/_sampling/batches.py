"""Padded batches from rows of a sampler's plan, on the host and in compiled code.

A row lists the places of its seeds among the given ones, then any number of -1, and then a key.
"""

import dataclasses
import functools
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from .._core.arrays import Array, aligned_empty, gather
from .._core.convert import to_graph
from .._core.graph import Graph, Padding
from .._core.table import Table
from .._core.threads import in_two_threads
from .._padding.assemble import assemble_on_device, first_ids
from .._padding.host_rows import PrefixRows
from .._padding.layout import lay_out_first
from .._padding.limits import Limits
from .._padding.rows import column_jobs
from .prepare import Sampling
from .recipe import Indexes, Recipe
from .tabulate import tabulate
from .walk import walk

KEY_WIDTH = 2

_PIECE_BYTES = 2 << 20  # Features are copied in pieces, which two threads can share.


def _sample(
    recipe: Recipe, indexes: Indexes, rooms: Mapping[str, int], row: Array
) -> tuple[Table, Any]:
    places, key = row[:-KEY_WIDTH], row[-KEY_WIDTH:].astype(np.uint32)
    if isinstance(places, np.ndarray):
        places = places[places >= 0]
    return tabulate(recipe, indexes, rooms, walk(recipe, indexes, rooms, places, key))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SamplerOnDevice:
    """A `DeviceSource`. `features` has the source's, by the numbers of their columns."""

    indexes: Indexes
    features: Mapping[int, Array]
    widths: Sequence[Array]
    fills: Sequence[Array | None]
    recipe: Recipe = dataclasses.field(metadata={"static": True})
    limits: Limits = dataclasses.field(metadata={"static": True})

    def batch(self, row: Array) -> Graph:
        # Under `vmap` the shards take turns, since a mapped `cond` would always thin them.
        return jax.custom_batching.sequential_vmap(SamplerOnDevice._batch)(self, row)

    def _batch(self, row: Array) -> Graph:
        table, count = _sample(self.recipe, self.indexes, self.limits.real_rows, row)
        columns = [
            gather(self.features[i], column) if i in self.features else column
            for i, column in enumerate(table.columns)
        ]
        table = table._replace(columns=columns, widths=self.widths)
        ids = first_ids(count, self.limits.budget.graphs)
        return assemble_on_device(self.limits, table, ids, True, self.fills)


class HostBatches:
    """Makes NumPy batches. The budget must have passed `check_holds_seeds`."""

    def __init__(self, sampling: Sampling, limits: Limits, fills: Sequence[Array | None]) -> None:
        self._sampling, self._limits, self._fills = sampling, limits, fills

    def by_step(self, rows: np.ndarray) -> Generator[Graph, None, None]:
        for step in rows:
            yield self.stacked(step)

    def stacked(self, rows: np.ndarray) -> Graph:
        """The batches for some rows as one graph, which has their leading axes."""
        blank, capacity, lead = self._sampling.blank, self._limits.capacity, rows.shape[:-1]
        columns = [
            aligned_empty((*lead, capacity[column.axis], *like.shape[1:]), like.dtype)
            for column, like in zip(blank.schema.columns, blank.columns, strict=True)
        ]
        sizes = {axis: np.empty((*lead, self._limits.budget.graphs), np.int32) for axis in capacity}
        padding = Padding(np.empty(lead, np.int32), np.zeros(lead, bool))
        copies = list[Callable[[], None]]()
        for at in np.ndindex(lead):
            table, count = _sample(*self._sampling[:2], self._limits.real_rows, rows[at])
            layout = lay_out_first(table.sizes, count, self._limits)
            padding.num_real[at] = count
            for axis, own in layout.sizes.items():
                sizes[axis][at] = own
            movers: Any = {axis: PrefixRows(own) for axis, own in layout.axes.items()}
            for i, job in enumerate(column_jobs(table, layout, movers, self._fills)):
                if i in self._sampling.features:
                    copies += _copies(
                        blank.columns[i], table.columns[i], self._fills[i], columns[i][at]
                    )
                else:
                    columns[i][at] = job()
        if sum(columns[i].nbytes for i in self._sampling.features) > _PIECE_BYTES:
            in_two_threads(copies)
        else:
            for copy in copies:
                copy()
        return to_graph(blank._replace(sizes=sizes, columns=columns), capacity, padding)


def _copies(source: Any, ids: Array, fill: Any, out: np.ndarray) -> list[Callable[[], None]]:
    """Jobs that write the rows `ids` of `source` to `out`, and then `fill`."""
    real, step = out[: len(ids)], max(_PIECE_BYTES // max(source[:1].nbytes, 1), 1)
    jobs: list[Callable[[], Any]] = [
        functools.partial(source.take, ids[i : i + step], 0, real[i : i + step], "clip")
        for i in range(0, len(ids), step)
    ]
    value = np.zeros((), out.dtype) if fill is None else fill
    return [*jobs, functools.partial(np.copyto, out[len(ids) :], value)]
