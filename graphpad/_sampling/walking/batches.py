"""Padded batches from rows of a sampler's plan, on the host and in compiled code.

A row lists the places of its seeds among the given ones, then any number of -1, and then a key.
"""

import dataclasses
import functools
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ..._core.arrays import Array, rows_at
from ..._core.graphs.graph import Graph, Padding, with_hops
from ..._core.graphs.schema import GLOBALS
from ..._core.tables.convert import to_graph
from ..._core.tables.table import Table
from ..._core.threads import in_two_threads
from ..._padding.assemble import assemble_on_device, first_ids
from ..._padding.layout import lay_out_first
from ..._padding.limits import Limits
from ..._padding.pad import padded_column, targets_of_links
from ..recipe import Indexes, Recipe, Sampling
from .recycler import Recycler
from .tabulate import tabulate
from .walk import Sample, walk

KEY_WIDTH = 2

_PIECE_BYTES = 2 << 20  # Features are copied in pieces, which two threads can share.


def draw_keys(rng: np.random.RandomState, shape: tuple[int, ...] = ()) -> np.ndarray:
    """Keys for the ends of some rows. They are negative, so that none is taken for a seed."""
    return rng.randint(-(2**31), -1, (*shape, KEY_WIDTH), np.int32)


def walk_row(recipe: Recipe, indexes: Indexes, rooms: Mapping[str, int], row: Array) -> Sample:
    places, key = row[:-KEY_WIDTH], row[-KEY_WIDTH:].astype(np.uint32)
    if isinstance(places, np.ndarray):
        places = places[places >= 0]
    return walk(recipe, indexes, rooms, places, key)


def _sample(
    recipe: Recipe, indexes: Indexes, rooms: Mapping[str, int], row: Array
) -> tuple[Table, Any]:
    return tabulate(recipe, indexes, rooms, walk_row(recipe, indexes, rooms, row))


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

    @jax.named_scope("sample")
    def _batch(self, row: Array) -> Graph:
        table, count = _sample(self.recipe, self.indexes, self.limits.real_rows, row)
        columns = [
            rows_at(self.features[i], column) if i in self.features else column
            for i, column in enumerate(table.columns)
        ]
        table = table._replace(columns=columns, widths=self.widths)
        ids = first_ids(count, self.limits.budget.graphs)
        batch = assemble_on_device(self.limits, table, ids, self.fills)
        return with_hops(batch, self.recipe.hop_sizes)


class HostBatches:
    """Makes NumPy batches. The budget must have passed `check_holds_seeds`.

    Copying features mostly waits for memory, with the GIL released. So if they are large, the next
    sample is drawn meanwhile, in a second thread. It has ended when a batch is handed out.
    """

    def __init__(self, sampling: Sampling, limits: Limits, fills: Sequence[Array | None]) -> None:
        self._sampling, self._limits, self._fills = sampling, limits, fills
        self._memory = Recycler()
        axes, columns = [column.axis for column in limits.schema.columns], sampling.blank.columns
        copied = sum(limits.capacity[axes[i]] * columns[i][:1].nbytes for i in sampling.features)
        self._uses_two_threads = copied >= _PIECE_BYTES

    def by_step(self, rows: np.ndarray) -> Generator[Graph, None, None]:
        """A graph for each step of `rows`. Any axes between the first and the last stay."""
        recipe, indexes, *_ = self._sampling
        draw = functools.partial(_sample, recipe, indexes, self._limits.real_rows)
        draws = (functools.partial(draw, row) for row in rows.reshape(-1, rows.shape[-1]))
        sample: Any = next(draws, _nothing)()
        for _ in rows:
            out, padding = self._empty(rows.shape[1:-1])
            for at in np.ndindex(rows.shape[1:-1]):
                jobs = [next(draws, _nothing), *self._writes(sample, out, padding, at)]
                sample, *_ = in_two_threads(jobs) if self._uses_two_threads else [j() for j in jobs]
            yield with_hops(to_graph(out, self._limits.capacity, padding), recipe.hop_sizes)

    def _empty(self, lead: tuple[int, ...]) -> tuple[Table, Padding]:
        blank, capacity = self._sampling.blank, self._limits.capacity
        columns = [
            self._memory.empty((*lead, capacity[column.axis], *like.shape[1:]), like.dtype)
            for column, like in zip(blank.schema.columns, blank.columns, strict=True)
        ]
        sizes = {axis: np.empty((*lead, capacity[GLOBALS]), np.int32) for axis in capacity}
        padding = Padding(np.empty(lead, np.int32), np.zeros(lead, bool))
        return blank._replace(sizes=sizes, columns=columns), padding

    def _writes(
        self, sample: tuple[Table, int], out: Any, padding: Any, at: tuple[int, ...]
    ) -> list[Callable[[], Any]]:
        """Write a sample at the place `at` of an `_empty` batch. The jobs add its columns."""
        table, count = sample
        layout = lay_out_first(table.sizes, count, self._limits)
        padding.num_real[at] = count
        for axis, sizes in layout.sizes.items():
            out.sizes[axis][at] = sizes
        targets, copies = targets_of_links(table, layout), []
        for i, fill in enumerate(self._fills):
            if i in self._sampling.features:
                source = self._sampling.blank.columns[i]
                copies += _copies(source, table.columns[i], fill, out.columns[i][at])
            else:
                make = functools.partial(padded_column, table, i, layout, fill, targets)
                copies.append(functools.partial(_store, make, out.columns[i][at]))
        return copies


def _nothing() -> None:
    """Stands in for the draw after the last."""


def _store(make: Callable[[], np.ndarray], out: np.ndarray) -> None:
    out[...] = make()


def _copies(source: Any, ids: Array, fill: Any, out: np.ndarray) -> list[Callable[[], None]]:
    """Jobs that write the rows `ids` of `source` to `out`, and then `fill`."""
    real, step = out[: len(ids)], max(_PIECE_BYTES // max(source[:1].nbytes, 1), 1)
    jobs: list[Callable[[], Any]] = [
        functools.partial(source.take, ids[i : i + step], 0, real[i : i + step], "clip")
        for i in range(0, len(ids), step)
    ]
    value = np.zeros((), out.dtype) if fill is None else fill
    return [*jobs, functools.partial(np.copyto, out[len(ids) :], value)]
