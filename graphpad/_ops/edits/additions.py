"""Adding self-loops, reverse edges or a virtual node to every graph of a `Graph` at once.

The public functions, which also take a dataset, are in `_data/edits/transforms.py`. They check
the graph, and pass it here together with its table.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, is_array, namespace, owners_of, repeat, rows_at, starts_of
from ..._core.features.index import Index
from ..._core.features.trees import is_compound, named_leaves
from ..._core.graphs.graph import (
    Graph,
    check_name,
    graph_namespace,
    leading_axes,
    padding_of,
    schema_of,
)
from ..._core.graphs.schema import GLOBALS, Schema
from ..._core.tables.convert import axis_lengths, to_graph
from ..._core.tables.table import Table, check_length, on_device
from ..._padding.fill import Fill, resolve_fill
from ..._padding.host_rows import is_wide
from .edge_order import by_sender_columns, without_by_sender

# The edge features that say which periodic image an edge leads to, and which edge is its reverse.
SHIFT, REVERSE = "shift", "reverse"


def counts_cells(shift: object) -> bool:
    """Whether `edge_vectors` could take this `"shift"`. Any other is an ordinary feature."""
    return is_array(shift) and shift.shape[1:] in ((2,), (3,)) and shift.dtype != bool


def shift_column(table: Table, name: str) -> int | None:
    """The column that says which periodic image each edge leads to, if the set `name` has one."""
    for field in table.schema.fields:
        is_shift = (field.owner, field.path, field.kind) == (name, (SHIFT,), "dense")
        if is_shift and counts_cells(table.columns[field.columns[0]]):
            return field.columns[0]
    return None


def _reverse_column(schema: Schema, name: str) -> int | None:
    """The column that `add_reverse_index` gives the set `name`, if it has one."""
    for field in schema.fields:
        into = schema.columns[field.columns[0]].into
        if (field.owner, field.path, field.kind, into) == (name, (REVERSE,), "index", name):
            return field.columns[0]
    return None


def with_self_loops(graph: Graph, table: Table, name: str, fill: Fill) -> Graph:
    nodes, growth = joined_set(graph, name, "self-loops"), _Growth(graph, table, fill)
    every = growth.xp.arange(growth.rows[nodes], dtype=np.int32)
    ends = _ends(schema_of(graph), name, every, every)
    growth.append(name, growth.table.sizes[nodes], len(every), ends)
    return growth.finish()


def with_reverse_edges(graph: Graph, table: Table, name: str, negate: Sequence[str]) -> Graph:
    joined_set(graph, name, "reverse edges in the same set (see as_set)")
    growth, schema, edges = _Growth(graph, table, None), schema_of(graph), graph.sets[name]
    owned = [i for field in schema.fields if field.owner == name for i in field.columns]
    copies = {i: growth.table.columns[i] for i in owned}
    for i in owned:
        _, axis, into = schema.columns[i]
        if into is not None and axis != name:  # A copied value belongs to the copied row.
            copies[i] = copies[i] + growth.rows[into]
    if (at := _reverse_column(schema, name)) is not None:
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
    if _reverse_column(table.schema, name) is not None:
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
    nodes, growth = joined_set(graph, name, "a virtual node"), _Growth(graph, table, fill)
    sizes, count = growth.table.sizes[nodes], growth.rows[nodes]
    every, hubs = growth.xp.arange(count, dtype=np.int32), owners_of(sizes, count) + count
    growth.append(nodes, growth.table.sizes[GLOBALS], graph.num_graphs, {})
    growth.append(name, sizes, count, _ends(schema_of(graph), name, every, hubs))
    growth.append(name, sizes, count, _ends(schema_of(graph), name, hubs, every))
    return growth.finish()


def joined_set(graph: Graph, name: str, what: str) -> str:
    """The set that holds both ends of the edges `name`, which they need to have `what`."""
    check_name(name, schema_of(graph).edge_sets)
    senders, receivers = graph.sets[name].senders, graph.sets[name].receivers
    ranks = {senders.values.ndim, receivers.values.ndim}
    if senders.into != receivers.into or ranks != {len(leading_axes(graph)) + 1}:
        raise ValueError(
            f'"{name}" must join single rows of one set to have {what}, '
            f"and it joins {senders!r} to {receivers!r}"
        )
    return senders.into


def _ends(schema: Schema, name: str, senders: Array, receivers: Array) -> dict[int, Array]:
    columns = [f.columns[0] for f in schema.fields if f.owner == name and f.path is None]
    return dict(zip(columns, (senders, receivers), strict=True))


class _Growth:
    """Appends blocks of rows to axes, then sorts each axis back into graphs.

    Until `finish`, indices count rows in the order in which they were appended.
    """

    def __init__(self, graph: Graph, table: Table, fill: Fill) -> None:
        self.graph, self.xp, self.rows = graph, graph_namespace(graph), axis_lengths(graph)
        self.table = on_device(table) if self.xp is jnp else table
        self._fills = resolve_fill(self.table, fill)
        self._blocks = {axis: [(self.table.sizes[axis], self.rows[axis])] for axis in self.rows}
        self._columns = [[column] for column in self.table.columns]

    def append(self, axis: str, sizes: Array, count: int, given: dict[int, Array]) -> None:
        """Add `count` rows, `sizes` to each graph. Columns that are not `given` are filled."""
        self._blocks[axis].append((sizes, count))
        for i, column in enumerate(self.table.schema.columns):
            if column.axis != axis:
                continue
            if i not in given and column.into is not None:
                raise ValueError(
                    f'"{column.label}" is an Index, and new rows have no value for it; add that '
                    "feature after this edit"
                )
            old, fill = self.table.columns[i], self._fills[i]
            row = self.xp.zeros((), old.dtype) if fill is None else fill
            self._columns[i].append(
                given[i] if i in given else self.xp.broadcast_to(row, (count, *old.shape[1:]))
            )

    def finish(self) -> Graph:
        schema, sizes, rows = self.table.schema, dict(self.table.sizes), dict(self.rows)
        grown = {}
        for axis, blocks in self._blocks.items():
            if len(blocks) > 1:
                rows[axis] = sum(count for _, count in blocks)
                check_length(rows)
                grown[axis] = _Interleaving(self.xp.stack([held for held, _ in blocks]), rows[axis])
                sizes[axis] = grown[axis].sizes.sum(axis=0, dtype=np.int32)
        columns = []
        for (_, axis, into), arrays in zip(schema.columns, self._columns, strict=True):
            column = grown[axis].interleave(arrays) if axis in grown else arrays[0]
            columns.append(rows_at(grown[into].places, column) if into in grown else column)
        table = Table(schema, sizes, columns, self.table.widths, False)
        return to_graph(table, rows, padding_of(self.graph))


class _Interleaving:
    """Rows that lie block by block, and are to lie graph by graph. `sizes` is [block, graph]."""

    def __init__(self, sizes: Array, num_rows: int) -> None:
        self.sizes, self._xp, self._num_rows = sizes, namespace([sizes]), num_rows
        before = starts_of(sizes.ravel()).reshape(sizes.shape)
        self._moves = starts_of(sizes.T.ravel()).reshape(sizes.T.shape).T - before

    @functools.cached_property
    def places(self) -> Array:
        """Where each row goes."""
        return self._moved(self._moves, self.sizes, np.int32)

    @functools.cached_property
    def _order(self) -> Array:
        """The row that comes to each place. NumPy would widen int32 again for each column."""
        return self._moved(-self._moves.T, self.sizes.T, np.intp if self._xp is np else np.int32)

    def _moved(self, moves: Array, sizes: Array, dtype: type) -> Array:
        rows = repeat(moves.ravel().astype(dtype), sizes.ravel(), self._num_rows)
        rows += self._xp.arange(self._num_rows, dtype=dtype)
        return rows

    def interleave(self, blocks: list[Array]) -> Array:
        """The rows of all blocks, each at its place."""
        old, *new = blocks
        if not (isinstance(old, np.ndarray) and is_wide(old)):
            return rows_at(self._xp.concatenate(blocks), self._order)
        # Concatenating would copy all wide rows once more. The new rows' places get overwritten.
        out, first = rows_at(old, self._order), len(old)
        for block in new:
            out[self.places[first : first + len(block)]] = block
            first += len(block)
        return out
