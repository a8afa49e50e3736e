"""Adding self-loops, reverse edges or a virtual node to every graph of a `Graph` at once.

The public functions, which also take a dataset, are in `_data/edits/transforms.py`. They check
the graph, and pass it here together with its table.
"""

from collections.abc import Sequence

import jax
import numpy as np

from ..._core.arrays import Array, owners_of
from ..._core.features.index import Index
from ..._core.features.trees import is_compound, named_leaves
from ..._core.graphs.graph import (
    Graph,
    check_name,
    schema_of,
)
from ..._core.graphs.schema import GLOBALS, Schema
from ..._core.tables.convert import axis_lengths, to_graph
from ..._core.tables.table import Table
from ..._padding.fill import Fill
from ..edge_features import REVERSE, SHIFT, reverse_column, shift_column
from ..indices import joined_set
from .edge_order import by_sender_columns, without_by_sender
from .growth import Growth


def with_self_loops(graph: Graph, table: Table, name: str, fill: Fill) -> Graph:
    nodes, growth = joined_set(graph, name, "self-loops"), Growth(graph, table, fill)
    every = growth.xp.arange(growth.rows[nodes], dtype=np.int32)
    ends = _ends(schema_of(graph), name, every, every)
    growth.append(name, growth.table.sizes[nodes], len(every), ends)
    return growth.finish()


def with_reverse_edges(graph: Graph, table: Table, name: str, negate: Sequence[str]) -> Graph:
    joined_set(graph, name, "reverse edges in the same set (see as_set)")
    growth, schema, edges = Growth(graph, table, None), schema_of(graph), graph.sets[name]
    owned = [i for field in schema.fields if field.owner == name for i in field.columns]
    copies = {i: growth.table.columns[i] for i in owned}
    for i in owned:
        _, axis, into = schema.columns[i]
        if into is not None and axis != name:  # A copied value belongs to the copied row.
            copies[i] = copies[i] + growth.rows[into]
    if (at := reverse_column(schema, name)) is not None:
        copies[at] = copies[at] + growth.rows[name]
    copies |= _negated(growth.table, name, negate)
    copies |= _ends(schema, name, edges.receivers.values, edges.senders.values)
    for axis in {schema.columns[i].axis for i in owned}:
        growth.append(axis, growth.table.sizes[axis], growth.rows[axis], copies)
    return growth.finish()


def with_reverse_set(
    graph: Graph, table: Table, name: str, new_name: str, negate: Sequence[str]
) -> Graph:
    check_name(name, schema_of(graph).edge_sets)
    if new_name in graph.sets:
        raise ValueError(f'there is already a set "{new_name}"')
    edges = graph.sets[name]
    if negated := _negated(table, name, negate):
        columns = [negated.get(i, column) for i, column in enumerate(table.columns)]
        edges = to_graph(table._replace(columns=columns), axis_lengths(graph)).sets[name]
    reverse = edges.replace(senders=edges.receivers, receivers=edges.senders)
    if name in by_sender_columns(table.schema):
        reverse = reverse.replace(features=without_by_sender(reverse.features))
    if reverse_column(table.schema, name) is not None:
        leaves, tree = jax.tree.flatten(reverse.features, is_leaf=is_compound)
        at = [path for path, _ in named_leaves(reverse.features)].index((REVERSE,))
        leaves[at] = Index(leaves[at].values, new_name)
        reverse = reverse.replace(features=jax.tree.unflatten(tree, leaves))
    return graph.replace(sets={**graph.sets, new_name: reverse})


def _negated(table: Table, name: str, keys: Sequence[str]) -> dict[int, Array]:
    """By their numbers, the columns of the shift and of these features, with the other sign."""
    fields = [f for f in table.schema.fields if f.owner == name and f.path is not None]
    signed = {
        field.key: field.columns[-1]
        for field in fields
        if field.kind != "index" and table.columns[field.columns[-1]].dtype.kind not in "bu"
    }
    for key in keys:
        if key not in signed:
            raise ValueError(
                f'negate names {key!r}, and the features of "{name}" with a sign are {list(signed)}'
            )
    if (shift := shift_column(table, name)) is not None:
        if SHIFT not in signed:
            raise ValueError(
                f'"{name}/{SHIFT}" changes sign in a reverse edge, and is '
                f"{table.columns[shift].dtype}; give it a signed dtype, or another name if it does "
                "not count cells"
            )
        keys = [*keys, SHIFT]
    return {signed[key]: -table.columns[signed[key]] for key in keys}


def with_virtual_node(graph: Graph, table: Table, name: str, fill: Fill) -> Graph:
    nodes, growth = joined_set(graph, name, "a virtual node"), Growth(graph, table, fill)
    sizes, count = growth.table.sizes[nodes], growth.rows[nodes]
    every, hubs = growth.xp.arange(count, dtype=np.int32), owners_of(sizes, count) + count
    growth.append(nodes, growth.table.sizes[GLOBALS], graph.num_graphs, {})
    growth.append(name, sizes, count, _ends(schema_of(graph), name, every, hubs))
    growth.append(name, sizes, count, _ends(schema_of(graph), name, hubs, every))
    return growth.finish()


def _ends(schema: Schema, name: str, senders: Array, receivers: Array) -> dict[int, Array]:
    columns = [f.columns[0] for f in schema.fields if f.owner == name and f.path is None]
    return dict(zip(columns, (senders, receivers), strict=True))
