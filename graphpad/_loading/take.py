"""Cutting batches out of a dataset."""

import functools
from collections.abc import Generator

import jax.numpy as jnp
import numpy as np

from .._shaping.budget import Budget
from .._shaping.conditions import check_names, enforce
from .._shaping.fill import Fill
from .._shaping.layout import arrange, by_step_columns, lay_out
from .._shaping.stacking import map_shards
from .._shaping.tally import tally_ids
from .._structures.arrays import Array, ArrayLike, as_int32, is_traced, namespace
from .._structures.graph import Graph, graph_of
from .._structures.report import all_of, settle
from .._structures.table import Table, check_length
from .dataset import Dataset, check_dataset
from .placement import place

# Batches are cut this many bytes at a time: enough to hide NumPy's cost per call, and few enough
# for the allocator to reuse the memory.
_CHUNK_BYTES = 24 << 20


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
    check_dataset(data, "take")
    table = data._table
    check_names(table.form, budget)
    if isinstance(ids, (list, tuple)) and is_traced(*ids):
        ids = jnp.asarray(ids)
    chosen = as_int32(ids, "ids")
    if chosen.ndim == 0:
        raise TypeError("ids must be a vector of graph numbers, got a scalar")
    if not is_traced(chosen):
        if namespace([chosen]) is jnp and namespace(table.arrays()) is np:
            return place(take(data, np.asarray(chosen), budget, fill=fill), None)
        check_ids(np.asarray(chosen), len(data))
    if chosen.ndim > 1:
        one = functools.partial(take, budget=budget, fill=fill)
        if namespace(table.arrays()) is np:
            return map_shards(functools.partial(one, data), chosen)
        return map_shards(one, chosen, shared=(data,))

    chosen = chosen if is_traced(chosen) else np.asarray(chosen)
    ok = enforce(table.form, tally_ids(table, chosen, budget._least), budget)
    if is_traced(chosen):
        ok = all_of([ok, settle(~_bad_ids(chosen, len(data)).any())])
        check_length(
            {c.axis: len(a) for c, a in zip(table.form.columns, table.columns, strict=True)}
        )
    return lay_out(table, data._starts, chosen, ok, budget, fill)


def _bad_ids(ids: Array, num_graphs: int) -> Array:
    """Where an id is out of range, or follows a -1."""
    xp = namespace([ids])
    before = xp.concatenate([ids[..., :1], ids[..., :-1]], axis=-1)
    return (ids < -1) | (ids >= num_graphs) | ((ids >= 0) & (before < 0))


def check_ids(ids: np.ndarray, num_graphs: int) -> None:
    bad = ids[_bad_ids(ids, num_graphs)]
    if bad.size and 0 <= bad[0] < num_graphs:
        raise ValueError(f"ids has graph {bad[0]} after a -1, and -1 may only fill the tail")
    if bad.size:
        raise IndexError(f"ids has graph {bad[0]}, but the dataset has {num_graphs} graphs")


def take_steps(
    table: Table,
    starts: dict[str, Array],
    ids: np.ndarray,
    budget: Budget,
    fills: list[Array | None],
) -> Generator[Graph, None, None]:
    """The batch for each of a plan's steps, cut on the host several steps at a time."""
    form, shards = table.form, int(np.prod(ids.shape[1:-1]))
    by_step = by_step_columns(table)
    widths = [8 if i in by_step else max(a[:1].nbytes, 4) for i, a in enumerate(table.columns)]
    size = sum(budget._capacity(c.axis) * n for c, n in zip(form.columns, widths, strict=True))
    size = max(shards * (size + 32 * len(form.axes) * budget.graphs), 1)
    steps = max(1, _CHUNK_BYTES // size)
    _keep_freed_memory()
    for first in range(0, len(ids), steps):
        chunk = ids[first : first + steps]
        width = int((chunk >= 0).any(axis=tuple(range(chunk.ndim - 1))).sum())
        *leaves, num_real = arrange(table, starts, chunk[..., :width], budget, fills, in_bulk=True)
        flags = [num_real, np.zeros(num_real.shape, bool)]
        if num_real.ndim == 1:  # Iterating over a vector would give scalars, not arrays.
            flags = [[flag[step, ...] for step in range(len(chunk))] for flag in flags]  # type: ignore[misc]
        for step in zip(*leaves, *flags, strict=True):
            yield graph_of(form, step)


@functools.cache
def _keep_freed_memory() -> None:
    """Stop glibc from returning each chunk to the system, only to fault it in again.

    It keeps free memory up to twice the largest block (under 32 MB) that it has seen freed. This
    block is never touched, so it costs nothing, with any allocator.
    """
    np.empty(30 << 20, np.uint8)
