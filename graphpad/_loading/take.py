"""Cutting batches out of a dataset."""

import functools
import math
from collections.abc import Callable, Generator, Sequence

import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, ArrayLike, as_int32, is_traced, namespace
from .._core.columns import GraphColumns, check_batch_ids, misplaced_ids
from .._core.convert import to_graph, to_graphs_by_step
from .._core.graph import Graph, Padding
from .._core.report import all_of, to_python_bool
from .._core.stacking import map_shards
from .._core.table import Table, check_length
from .._core.threads import in_two_threads
from .._data.dataset import Dataset, dataset_columns
from .._padding.assemble import pad_chosen_graphs
from .._padding.budget import Budget
from .._padding.conditions import enforce
from .._padding.counts import count_chosen_graphs
from .._padding.fill import Fill
from .._padding.host_rows import is_wide, run_movers
from .._padding.layout import held_rows, lay_out
from .._padding.limits import Limits, limits_of
from .._padding.rows import column_jobs, padded_table
from .placement import place

# Batches are cut this many bytes at a time: enough to hide NumPy's cost per call, and few enough
# for the allocator to reuse the memory.
_CHUNK_BYTES = 16 << 20
_ROWS_FOR_TWO_THREADS = 200_000


def take(data: Dataset, ids: ArrayLike, budget: Budget, *, fill: Fill = None) -> Graph:
    """`batch([data[i] for i in ids], budget)`, at a cost that depends on the budget alone.

    Args:
        data: On the host for NumPy batches. For `jit`, pass `data.to_device()` as an argument;
            a dataset that a function closes over is compiled into it.
        ids: Graph numbers, then any number of -1. Leading axes give a stacked graph.
        budget: The shapes that come out. Static.
        fill: As in `pad`.

    Returns:
        As `pad`. An id out of range, or after a -1, raises if it is concrete and sets `overflow`
        if it is traced.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [2, 0, 1]))
    >>> gp.take(data, [2, 0, -1], gp.Budget(3, nodes=4, edges=0)).n_node
    array([1, 2, 1], dtype=int32)
    """
    columns = dataset_columns(data, "take")
    limits = limits_of(columns.table.schema, budget)
    if isinstance(ids, (list, tuple)) and is_traced(*ids):
        ids = jnp.asarray(ids)
    chosen = as_int32(ids, "ids")
    if chosen.ndim == 0:
        raise TypeError("ids must be a vector of graph numbers, got a scalar")
    if not is_traced(chosen):
        check_batch_ids(np.asarray(chosen), len(columns))
        if namespace([chosen]) is jnp and columns.is_on_host:
            return place(_take(columns, np.asarray(chosen), limits, fill), None)
    return _take(columns, chosen, limits, fill)


def _take(columns: GraphColumns, ids: Array, limits: Limits, fill: Fill) -> Graph:
    if ids.ndim > 1:
        one = functools.partial(_take, limits=limits, fill=fill)
        if columns.is_on_host:
            return map_shards(functools.partial(one, columns), ids)
        return map_shards(one, ids, shared=(columns,))

    table = columns.table
    ids = ids if is_traced(ids) else np.asarray(ids)
    ok = enforce(count_chosen_graphs(table.sizes, ids, limits), limits)
    if is_traced(ids):
        ok = all_of([ok, to_python_bool(~misplaced_ids(ids, len(columns)).any())])
        pairs = zip(table.schema.columns, table.columns, strict=True)
        check_length({column.axis: len(array) for column, array in pairs})
    return pad_chosen_graphs(columns, ids, ok, limits, fill)


def take_steps(
    columns: GraphColumns, ids: np.ndarray, limits: Limits, fills: Sequence[Array | None]
) -> Generator[Graph, None, None]:
    """The batch for each of a plan's steps, cut on the host a chunk of steps at a time."""
    wide = _wide_columns(columns.table)
    step_bytes = math.prod(ids.shape[1:-1]) * _bytes_per_batch(columns.table, limits, wide)
    steps_per_chunk = max(1, _CHUNK_BYTES // max(step_bytes, 1))
    _keep_freed_memory()
    for first in range(0, len(ids), steps_per_chunk):
        chunk = ids[first : first + steps_per_chunk]
        table, padding = _cut_chunk(columns, chunk, limits, fills, by_step=wide)
        yield from to_graphs_by_step(table, limits.capacity, padding)
        del table  # Its memory can then serve the next chunk.


def take_stacked(
    columns: GraphColumns, ids: np.ndarray, limits: Limits, fills: Sequence[Array | None]
) -> Graph:
    """The batches for some of a plan's steps, as one host graph with a leading axis of steps."""
    _keep_freed_memory()
    table, padding = _cut_chunk(columns, ids, limits, fills, by_step=())
    return to_graph(table, limits.capacity, padding)


def _cut_chunk(
    columns: GraphColumns,
    ids: np.ndarray,
    limits: Limits,
    fills: Sequence[Array | None],
    *,
    by_step: Sequence[int],
) -> tuple[Table, Padding]:
    """Columns are cut for all steps now, but those in `by_step` only as each step is due."""
    table, ids = columns.table, _without_unused_slots(ids).astype(np.intp)
    held = held_rows(table.sizes, ids, limits)
    layout = lay_out(held, limits)
    copies = list[Callable[[], None]]()
    movers = run_movers(columns.starts, ids, layout, copies.append)
    jobs = column_jobs(table, layout, movers, fills)
    for i in by_step:
        mover = movers[table.schema.columns[i].axis]
        jobs[i] = functools.partial(mover.features_by_step, table.columns[i], fills[i])
    arrays = [job() for job in jobs]
    if held.sum(dtype=np.int64) >= _ROWS_FOR_TWO_THREADS:
        in_two_threads(copies)
    else:
        for copy in copies:
            copy()
    padding = Padding(layout.num_real, np.zeros(layout.num_real.shape, bool))
    return padded_table(table, layout, arrays), padding


def _wide_columns(table: Table) -> list[int]:
    """The features whose rows are so wide that cutting many batches at once gains nothing."""
    values = [field.columns[-1] for field in table.schema.fields if field.kind != "index"]
    return [i for i in values if is_wide(table.columns[i])]


def _bytes_per_batch(table: Table, limits: Limits, wide: Sequence[int]) -> int:
    """Roughly what a chunk holds for each of its batches."""
    total = 32 * len(table.schema.axes) * limits.budget.graphs  # the layout
    for i, (column, array) in enumerate(zip(table.schema.columns, table.columns, strict=True)):
        # Of a wide column, the chunk holds only the row numbers. Indices widen to int32.
        row_bytes = 8 if i in wide else max(array[:1].nbytes, 4)
        total += limits.capacity[column.axis] * row_bytes
    return total


def _without_unused_slots(ids: np.ndarray) -> np.ndarray:
    """Cut off the end of the last axis where every batch has -1."""
    used = (ids >= 0).any(axis=tuple(range(ids.ndim - 1)))
    return ids[..., : int(used.sum())]


@functools.cache
def _keep_freed_memory() -> None:
    """Stop glibc from returning each chunk to the system, only to fault it in again.

    It keeps free memory up to twice the largest block (under 32 MB) that it has seen freed. This
    block is never touched, so it costs nothing, with any allocator.
    """
    np.empty(30 << 20, np.uint8)
