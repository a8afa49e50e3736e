"""The one graph that is sampled or split, as a table, and the ends of its edge sets."""

from collections.abc import Sequence

import numpy as np

from ..._core.graphs.graph import Graph
from ..._core.graphs.schema import Schema
from ..._core.tables.table import Table
from ..._data.dataset import Dataset, dataset_columns
from ..._data.store.checks import check_files
from ..._ops.edits.edge_order import without_sender_orders


def as_one_graph(graph: Graph | Dataset, function: str) -> Dataset:
    if not isinstance(graph, (Graph, Dataset)):
        raise TypeError(f"{function} needs a Graph or a Dataset, got {type(graph).__name__}")
    data = graph if isinstance(graph, Dataset) else Dataset(graph)
    if len(data) != 1:
        raise ValueError(
            f"{function} works on one graph, and got {len(data)}; pick one with "
            "data.subset([number]), or give many small graphs straight to a Loader"
        )
    return data


def table_of(data: Dataset) -> Table:
    """The columns of a dataset of one graph. They are views, so a store stays memory-mapped."""
    return without_sender_orders(dataset_columns(data, "a sampler").on_host().gather())


def end_sets(schema: Schema, name: str) -> tuple[str, str]:
    """The sets that the senders and the receivers of an edge set point into."""
    edges = schema.skeleton[0][name]
    return edges.senders.into, edges.receivers.into


def end_columns(schema: Schema, name: str) -> list[int]:
    """The numbers of the columns that hold an edge set's senders and its receivers."""
    return [f.columns[0] for f in schema.fields if f.owner == name and f.path is None]


def has_features(schema: Schema, name: str) -> bool:
    return any(field.owner == name and field.path is not None for field in schema.fields)


def ends_of(table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The senders and the receivers of an edge set."""
    senders, receivers = (np.asarray(table.columns[i]) for i in end_columns(table.schema, name))
    return senders, receivers


def sets_of_seeds(schema: Schema, name: str) -> tuple[str, ...]:
    """The node set of a seed in the set `name`; for a link, those of both its ends."""
    return end_sets(schema, name) if name in schema.edge_sets else (name,)


def nodes_of_seeds(table: Table, name: str, ids: np.ndarray) -> tuple[np.ndarray, ...]:
    """The nodes of some rows or pairs, in each of those sets."""
    if ids.ndim == 2:
        return ids[:, 0].copy(), ids[:, 1].copy()
    if name in table.schema.edge_sets:
        return tuple(end[ids].astype(np.int32) for end in ends_of(table, name))
    return (ids,)


def checked_ends(table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
    senders, receivers = (checked_column(table, i) for i in end_columns(table.schema, name))
    return senders, receivers


def checked_column(table: Table, number: int) -> np.ndarray:
    """A column of indices. Opening a store does not read them, so they may be damaged."""
    label, _, into = table.schema.columns[number]
    array, count = np.asarray(table.columns[number]), int(table.sizes[str(into)].sum())
    if array.size:
        low, high = array.min(), array.max()
        if low < 0 or high >= count:
            raise ValueError(
                f'"{label}" holds {low if low < 0 else high}, and "{into}" has {count} rows; '
                "gp.validate(data) tells whether a file of the store is damaged"
            )
    check_files([array])
    return array


def may_hold_links(schema: Schema, other: str, name: str) -> bool:
    """Whether two edge sets join the same node sets, in either direction."""
    return sorted(end_sets(schema, other)) == sorted(end_sets(schema, name))


def by_direction(schema: Schema, name: str, others: Sequence[str]) -> tuple[set[str], set[str]]:
    """Those of some edge sets that go the way of `name`, and those that go the other way."""
    ends = end_sets(schema, name)
    forward = {other for other in others if end_sets(schema, other) == ends}
    return forward, {other for other in others if end_sets(schema, other) == ends[::-1]}
