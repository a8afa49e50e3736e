"""Batches that move to the devices many steps at a time.

A transfer costs far more for each array than for each byte. So the host cuts a *chunk* of steps as
one stacked graph, and moves that. A scan loops over it, and a `for` loop has it taken apart there.
"""

import functools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, aligned_empty
from ..._core.graphs.graph import Graph, map_leaves
from ..._core.transfer import device_put
from ..._padding.budget import Budget
from ..sources.interface import BatchSource
from .placement import Target, behind_steps, local_shards, place, whole_on

_CHUNK_BYTES = 28 << 20  # A larger array would get new pages from the system every time.
_MOST_STEPS = 512
GROUP = 16  # batches that one compiled call takes out of a chunk


class Chunks:
    """The batches of one budget, for one target.

    Args:
        source: Where they come from.
        budget: Their shapes.
        target: Where they go.
        row_shape: The shape of one step in the plan: `[width]` or `[shards, width]`.

    Attributes:
        length: The steps in every chunk. It follows from the shapes of a batch alone, so
            programs that take chunks serve for any data and any epoch.
    """

    def __init__(
        self, source: BatchSource, budget: Budget, target: Target, row_shape: tuple[int, ...]
    ) -> None:
        self._source, self._budget, self._target = source, budget, target
        self._shards = row_shape[0] if len(row_shape) == 2 else None
        self._blank_row = np.full((1, *row_shape), -1, np.int32)

    @functools.cached_property
    def _blank_leaves(self) -> list[np.ndarray]:
        """The arrays of one batch, or of one shard, that is all padding."""
        row = np.full((1, self._blank_row.shape[-1]), -1, np.int32)
        return jax.tree.leaves(self._source.stacked_batches(row, self._budget, narrow=False))

    @functools.cached_property
    def length(self) -> int:
        step_bytes = sum(leaf.nbytes for leaf in self._blank_leaves) * (self._shards or 1)
        if isinstance(self._target, jax.NamedSharding) and self._shards:
            step_bytes //= len({device.process_index for device in self._target.mesh.devices.flat})
        steps = min(_CHUNK_BYTES // max(step_bytes, 1), _MOST_STEPS)
        return steps - steps % GROUP if steps >= GROUP else max(steps, 1)

    def placed(self, rows: np.ndarray, *, narrow: bool = False) -> Graph:
        """A chunk on the devices, for up to `length` steps. Steps beyond `rows` hold no batch."""
        rows = self._local(rows if len(rows) else self._blank_row)
        chunk = self._source.stacked_batches(rows, self._budget, narrow=narrow)
        if len(rows) < self.length:
            chunk = map_leaves(self._lengthened, chunk)
        return place(chunk, behind_steps(self._target), self._shards, shard_axis=1)

    def one_by_one(self, rows: np.ndarray) -> Generator[Graph, None, None]:
        """The batches for `rows`, each moved on its own."""
        for batch in self._source.host_batches(self._local(rows), self._budget):
            yield place(batch, self._target, self._shards)

    def many_at_a_time(self, rows: np.ndarray) -> Generator[Graph, None, None]:
        """The same batches, moved by chunks. Large batches, and a few, gain nothing by that."""
        if min(len(rows), self.length) < GROUP:
            yield from self.one_by_one(rows)
            return
        for first in range(0, len(rows), self.length):
            own = rows[first : first + self.length]
            try:
                chunk = self.placed(own, narrow=True)
            except ValueError:  # Some value cannot move. The batches ahead of it come first.
                yield from self.one_by_one(own)
                raise
            yield from self._take_apart(chunk, len(own))

    def _take_apart(self, chunk: Graph, count: int) -> Iterator[Graph]:
        dtypes = tuple(jax.dtypes.canonicalize_dtype(leaf.dtype) for leaf in self._blank_leaves)
        take_group, steps = _group_taker(self._target, dtypes), _step_numbers(self._target)
        mesh = self._target.mesh if isinstance(self._target, jax.NamedSharding) else None
        for first in range(0, count, GROUP):
            with jax.set_mesh(mesh):  # type: ignore[arg-type]  # The caller may have set another.
                group, _ = take_group(chunk, steps[first : first + GROUP])
            yield from group[: count - first]

    def _local(self, rows: np.ndarray) -> np.ndarray:
        if self._shards is None or not isinstance(self._target, jax.NamedSharding):
            return rows
        return rows[:, local_shards(self._shards, self._target)]

    def _lengthened(self, leaf: Array) -> np.ndarray:
        """Only the steps that get read are zeroed: a last group's, and all that JAX converts."""
        longer = aligned_empty((self.length, *leaf.shape[1:]), leaf.dtype)
        is_converted = jax.dtypes.canonicalize_dtype(leaf.dtype) != leaf.dtype
        longer[: len(leaf)] = leaf
        longer[len(leaf) : self.length if is_converted else len(leaf) + GROUP] = 0
        return longer


def batch_at(chunk: Graph, step: jax.Array) -> Graph:
    """One batch of a chunk, in compiled code."""
    return map_leaves(
        lambda leaf: jax.lax.dynamic_index_in_dim(
            leaf, step, keepdims=False, allow_negative_indices=False
        ),
        chunk,
    )


@functools.lru_cache(maxsize=64)
def _group_taker(target: Target, dtypes: tuple[np.dtype, ...]) -> Callable[..., Any]:
    """A program that takes some batches out of a chunk, and gives their leaves these `dtypes`.

    Each step is an argument of its own. So XLA sees one kernel for each leaf, where constant steps
    would have it compile one for each leaf of each batch.
    """

    def take_group(chunk: Graph, steps: Sequence[jax.Array]) -> tuple[list[Graph], jax.Array]:
        wanted = jax.tree.unflatten(jax.tree.structure(chunk), dtypes)
        group = [jax.tree.map(jnp.astype, batch_at(chunk, step), wanted) for step in steps]
        # On a CPU, JAX runs a program that does next to no arithmetic in the caller's thread.
        # This sum sends the copies to its worker, so that the caller can go on.
        return group, (jnp.arange(4096, dtype=np.int32) * steps[0]).sum()

    if isinstance(target, jax.NamedSharding):
        return jax.jit(take_group, out_shardings=(target, whole_on(target)))
    return jax.jit(take_group)


@functools.lru_cache(maxsize=64)
def _step_numbers(target: Target) -> list[jax.Array]:
    return device_put(list(np.arange(_MOST_STEPS, dtype=np.int32)), whole_on(target))
