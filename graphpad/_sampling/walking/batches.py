"""Padded batches from rows of a sampler's plan, on the host and in compiled code.

A row lists the places of its seeds among the given ones, then any number of -1, and then a key.
"""

import dataclasses
import functools
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import TypeVar, cast

import jax
import numpy as np

from ..._core.arrays import Array, rows_at
from ..._core.graphs.graph import Graph, with_hops
from ..._core.threads import in_two_threads
from ..._padding.assemble import assemble_on_device, first_ids
from ..._padding.limits import Limits
from ..recipe import Indexes, Recipe, Sampling
from .copying import CopyJob, SampleCopier
from .tabulate import Tabulated, tabulate
from .walk import Sample, walk

T = TypeVar("T")

KEY_WIDTH = 2


def draw_keys(rng: np.random.RandomState, shape: tuple[int, ...] = ()) -> np.ndarray:
    """Keys for the ends of some rows. They are negative, so that none is taken for a seed."""
    return rng.randint(-(2**31), -1, (*shape, KEY_WIDTH), np.int32)


def walk_row(recipe: Recipe, indexes: Indexes, rooms: Mapping[str, int], row: Array) -> Sample:
    places, key = row[:-KEY_WIDTH], row[-KEY_WIDTH:].astype(np.uint32)
    if isinstance(places, np.ndarray):
        places = places[places >= 0]
    return walk(recipe, indexes, rooms, places, key)


def _sample(recipe: Recipe, indexes: Indexes, rooms: Mapping[str, int], row: Array) -> Tabulated:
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
        self._recipe, self._indexes = sampling.recipe, sampling.indexes
        self._rooms = limits.real_rows
        self._copier = SampleCopier(sampling, limits, fills)

    def by_step(self, rows: np.ndarray) -> Generator[Graph, None, None]:
        """A graph for each step of `rows`. Any axes between the first and the last stay."""
        lead, flat_rows = rows.shape[1:-1], rows.reshape(-1, rows.shape[-1])
        samples = (_sample(self._recipe, self._indexes, self._rooms, row) for row in flat_rows)
        draw_next = functools.partial(next, samples, None)
        sample = draw_next()
        for _ in rows:
            out = self._copier.empty(lead)
            for at in np.ndindex(lead):
                assert sample is not None
                copies = self._copier.start(sample, out, at)
                sample = self._during(copies, draw_next)
            yield self._copier.as_graph(out)

    def _during(self, copies: Sequence[CopyJob], work: Callable[[], T]) -> T:
        """The result of some `work`, once it and the copies are done.

        The thread that takes the work helps with the copies afterwards.
        """
        if self._copier.copies_much:
            return cast(T, in_two_threads([work, *copies])[0])
        result = work()
        for copy in copies:
            copy()
        return result
