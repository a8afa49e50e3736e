"""Merging the parallel edges of a host `Graph`. The public function also takes a dataset."""

from typing import Literal, get_args

import numpy as np

from ..._core.arrays import Array
from ..._core.graphs.graph import Graph, check_name, num_rows_of
from ..._core.tables.table import Table
from ..edge_features import shift_column
from ..masks import mask
from ..reducing.groups import Groups
from ..reducing.reductions import Reduce, reduce_groups, sum_dtype, wrapping_sum
from .edge_order import by_sender_columns
from .select import select_rows

Merge = Literal["first", Reduce]


def without_parallel_edges(graph: Graph, table: Table, name: str, reduce: Merge) -> Graph:
    """Each edge that repeats an earlier one is merged into that one, and then dropped."""
    schema = table.schema
    check_name(name, schema.edge_sets)
    if reduce not in get_args(Merge):
        raise ValueError(f"reduce must be one of {get_args(Merge)}, got {reduce!r}")
    columns, shift = list(table.columns), shift_column(table, name)
    earliest = _earliest_copies(graph, name, None if shift is None else columns[shift])
    groups = Groups(earliest, mask(graph, name), len(earliest))
    by_sender = by_sender_columns(schema).get(name)
    for field in schema.fields:
        at = field.columns[-1]
        if at == by_sender:  # `select_rows` sees to this one.
            continue
        if field.owner == name and field.path is not None and at != shift and reduce != "first":
            if field.kind != "dense":
                raise ValueError(
                    f'"{field.label}" is {field.kind}, and has no {reduce}; use reduce="first", or '
                    "replace this feature beforehand"
                )
            if reduce == "sum" and columns[at].dtype.kind in "iu":
                _check_no_wrap(columns[at], groups, field.label)
            columns[at] = reduce_groups(columns[at], groups, reduce)
        elif field.kind == "index" and schema.columns[at].into == name:
            columns[at] = earliest[columns[at]]
    keep = {name: earliest == np.arange(len(earliest))}
    return select_rows(graph, table._replace(columns=columns), keep)


def _check_no_wrap(integers: Array, groups: Groups, label: str) -> None:
    """A feature must have one dtype in every chunk, so its sums cannot be widened as needed."""
    if (lost := wrapping_sum(integers, groups)) is not None:
        raise ValueError(
            f'parallel edges add up to {lost:.0f} in "{label}", which would wrap in '
            f"{sum_dtype(integers.dtype)}; give this feature a wider dtype beforehand"
        )


def _earliest_copies(graph: Graph, name: str, shift: Array | None) -> np.ndarray:
    """For each edge, the first edge that has the same two ends and the same shift."""
    senders, receivers = graph.sets[name].senders, graph.sets[name].receivers
    if senders.values.ndim != 1 or receivers.values.ndim != 1:
        raise ValueError(
            f'"{name}" must join single rows to be coalesced, and it joins {senders!r} to '
            f"{receivers!r}"
        )
    pairs = senders.values.astype(np.int64) * num_rows_of(graph, receivers.into) + receivers.values
    _, firsts, pair_of_edge = np.unique(pairs, return_index=True, return_inverse=True)
    if shift is not None:
        for along_axis in shift.T:
            values, codes = np.unique(along_axis, return_inverse=True)
            pairs = pair_of_edge * len(values) + codes
            _, firsts, pair_of_edge = np.unique(pairs, return_index=True, return_inverse=True)
    return firsts.astype(np.int32)[pair_of_edge]
