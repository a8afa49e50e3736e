"""Edges in order of receiver. The public `sort_edges` is in `_data/edits/transforms.py`."""

import numpy as np

from ..._core.arrays import Array, PyTree, inverse_of, namespace, rows_at
from ..._core.features.index import Index
from ..._core.frozen import unchecked
from ..._core.graphs.graph import Graph, check_name, field_arrays, padding_of, schema_of
from ..._core.graphs.graph_part import RemoteIndices
from ..._core.graphs.schema import GLOBALS, Schema, schema_of_skeleton
from ..._core.graphs.sets import EdgeSet
from ..._core.tables.convert import axis_lengths, to_graph
from ..._core.tables.table import Table
from ..indices import end_fields, index_field, single_indices
from ..masks import graph_ids

BY_SENDER = "by_sender"


def with_sorted_edges(graph: Graph, table: Table, name: str) -> Graph:
    """For a graph on the host. The sorts are stable, and no row leaves its graph."""
    check_name(name, table.schema.edge_sets)
    is_taken = any((f.owner, f.path) == (name, (BY_SENDER,)) for f in table.schema.fields)
    if is_taken and name not in by_sender_columns(table.schema):
        raise ValueError(f'"{name}" has a "{BY_SENDER}" of its own, which would be lost; rename it')
    senders, receivers = (single_indices(graph, end) for end in end_fields(graph, name))
    owners = graph_ids(graph, name)
    orders = {name: _stable_order(receivers, owners)}
    places = {name: inverse_of(orders[name])}
    by_sender = _stable_order(senders[orders[name]], owners)

    columns = []
    for (_, axis, into), column in zip(table.schema.columns, table.columns, strict=True):
        if into in places:
            column = rows_at(places[into], column)
            if axis not in (*table.schema.sets, GLOBALS):  # These values follow their rows.
                orders[axis] = np.argsort(column, stable=True)
                places[axis] = inverse_of(orders[axis])
        columns.append(rows_at(column, orders[axis]) if axis in orders else column)
    result = to_graph(table._replace(columns=columns), axis_lengths(graph), padding_of(graph))
    return result.add_features(name, {BY_SENDER: Index(by_sender, name)})


def _stable_order(ids: Array, owners: Array) -> np.ndarray:
    """A real edge stays inside its graph anyway, but a padding edge may point into another."""
    return np.argsort(owners.astype(np.int64) << 32 | ids, stable=True).astype(np.int32)


def by_sender_columns(schema: Schema) -> dict[str, int]:
    """The column that `sort_edges` has added, for each set that has it."""
    return {
        field.owner: field.columns[0]
        for field in schema.fields
        if (field.path, field.kind) == ((BY_SENDER,), "index")
        and schema.columns[field.columns[0]].into == field.owner
        and field.owner in schema.edge_sets
    }


def by_sender_of(graph: Graph, name: str) -> Array:
    """What `sort_edges` has left in the set `name`, which may be stale, or else no rows."""
    if name in by_sender_columns(schema_of(graph)):
        rows = graph.sets[name].features[BY_SENDER].values
        if rows.ndim == 1:
            return rows
    (senders,) = field_arrays(graph, index_field(graph, name, "senders"))
    if isinstance(senders, RemoteIndices) and senders.by_sender is not None:
        return senders.by_sender
    return np.zeros(0, np.int32)


def checked_order(by_sender: Array, is_real: Array) -> Array:
    """`by_sender` if it lists each real edge once, which a stale one may not, or else 0, 1, 2..."""
    xp, length = namespace([by_sender, is_real]), len(by_sender)
    is_listed = xp.concatenate([~is_real, xp.ones(1, bool)])
    listed = xp.where(is_real & (by_sender >= 0), by_sender, length)
    if isinstance(is_listed, np.ndarray):
        is_listed[listed] = True
    else:
        is_listed = is_listed.at[listed].set(True, mode="drop", wrap_negative_indices=False)
    return xp.where(is_listed.all() & is_real, by_sender, xp.arange(length, dtype=np.int32))


def without_by_sender(features: PyTree) -> PyTree:
    return {key: value for key, value in features.items() if key != BY_SENDER} or None


def without_sender_orders(table: Table) -> Table:
    """The same arrays but for every `"by_sender"`, which says nothing of a part of the edges."""
    dropped = by_sender_columns(table.schema)
    sets, globals_ = table.schema.skeleton
    for name in dropped:
        features = without_by_sender(sets[name].features)
        sets = {**sets, name: unchecked(EdgeSet, **vars(sets[name]) | {"features": features})}
    columns = [column for i, column in enumerate(table.columns) if i not in dropped.values()]
    return table._replace(schema=schema_of_skeleton((sets, globals_)), columns=columns)
