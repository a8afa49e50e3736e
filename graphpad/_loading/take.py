"""One batch out of a dataset, on the host or in compiled code."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, ArrayLike, as_int32, is_traced, namespace
from .._core.checks.overflow import Cause, main_cause, unless
from .._core.graphs.graph import Graph
from .._core.graphs.stacking import map_shards
from .._core.tables.columns import GraphColumns, check_batch_ids, gathered_for, misplaced_ids
from .._core.tables.table import check_length
from .._data.dataset import Dataset, dataset_columns
from .._data.store.checks import check_before_reading, check_columns, check_graphs
from .._padding.assemble import pad_chosen_graphs
from .._padding.budget import Budget
from .._padding.conditions import enforce
from .._padding.counts import count_chosen_graphs
from .._padding.fill import Fill
from .._padding.limits import Limits, limits_of
from .delivery.placement import place
from .delivery.precision import NUMPY_ONLY, check_ranges, check_spreads
from .sources.dataset import sample_columns


@jax.named_scope("take")
def take(
    data: Dataset, ids: ArrayLike, budget: Budget, *, fill: Fill = None, numpy_only: bool = False
) -> Graph:
    """Cut one padded batch of the graphs `ids` out of a dataset, on the host or under `jit`.

    The result equals `gp.batch([data[i] for i in ids], budget)`, and its cost depends only on the
    budget.

    Args:
        data: The dataset. One that is on the host gives NumPy batches for NumPy `ids`. Under `jit`,
            pass `data.to_device()` as an argument, because a dataset that a function closes over is
            compiled into it.
        ids: Graph numbers, followed by any number of -1. Leading axes give a stacked graph.
        budget: The shapes of the result. It is static under `jit`.
        fill: The values of padding rows, as in `gp.pad`.
        numpy_only: Whether a NumPy batch may hold 64-bit values that JAX would ruin, as in
            `gp.Loader`.

    Returns:
        The padded batch. It is an error if the graphs do not fit, or if an id is out of range or
        comes after a -1. With traced data, each of these sets `overflow` and does not raise.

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
    if not columns.is_on_host:
        return _take(columns, chosen, limits, fill)

    take_samples = functools.partial(sample_columns, columns)
    if is_traced(chosen):  # The whole dataset becomes part of the program.
        check_columns(columns)
        check_spreads(data, take_samples)
        is_stored = columns is columns.stored
        return _take(columns if is_stored else GraphColumns(columns.gather()), chosen, limits, fill)
    check_graphs(columns, np.asarray(chosen))
    check_before_reading(columns.table.columns)
    is_for_device = namespace([chosen]) is jnp
    if columns is not columns.stored:
        columns, chosen = gathered_for(columns, np.asarray(chosen))
    if is_for_device:
        check_spreads(data, take_samples)
        return place(_take(columns, np.asarray(chosen), limits, fill), None)
    batch = _take(columns, chosen, limits, fill)
    if not numpy_only:
        check_spreads(data, take_samples, NUMPY_ONLY)
        check_ranges(batch, NUMPY_ONLY)
    return batch


def _take(columns: GraphColumns, ids: Array, limits: Limits, fill: Fill) -> Graph:
    if ids.ndim > 1:
        one = functools.partial(_take, limits=limits, fill=fill)
        if columns.is_on_host:
            return map_shards(functools.partial(one, columns), ids)
        return map_shards(one, ids, shared=(columns,))

    table = columns.table
    ids = ids if is_traced(ids) else np.asarray(ids)
    cause = unless(enforce(count_chosen_graphs(table.sizes, ids, limits), limits), Cause.ROOM)
    if is_traced(ids):
        cause = main_cause([cause, unless(~misplaced_ids(ids, len(columns)).any(), Cause.ID)])
        for column, array in zip(table.schema.columns, table.columns, strict=True):
            check_length({column.axis: len(array)})
    return pad_chosen_graphs(columns, ids, cause, limits, fill)
