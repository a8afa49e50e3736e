"""Adding self-loops, reverse edges or a virtual node to every graph at once."""

from collections.abc import Callable
from typing import TypeVar, cast

import jax.numpy as jnp
import numpy as np

from .._shaping.fill import Fill, resolve_fill
from .._structures.arrays import Array, gather, namespace, owners_of, starts_of
from .._structures.concat import checked_table
from .._structures.form import GLOBALS, Form
from .._structures.graph import Graph, check_graph, check_name, graph_of
from .._structures.table import (
    Table,
    check_length,
    leaves_of_table,
    lower,
    on_device,
    rows_of_graph,
)
from .dataset import Dataset

Graphs = TypeVar("Graphs", bound=Graph | Dataset)


def add_self_loops(graphs: Graphs, name: str = "edges", *, fill: Fill = None) -> Graphs:
    """Add an edge from every node to itself, after each graph's edges, even where one exists.

    Like the other `add_` functions, this takes a `Dataset`, or a `Graph` (padded or traced, too).
    New rows hold zeros, or `fill`, keyed as in `pad`; their ragged and sparse features are empty.

    >>> gp.add_self_loops(gp.Graph.from_edges([0], [1], 2)).receivers
    array([1, 0, 1], dtype=int32)
    """

    def add(graph: Graph) -> Graph:
        nodes, growth = _node_set(graph, name, "self-loops"), _Growth(graph, fill)
        every = growth.xp.arange(growth.rows[nodes], dtype=np.int32)
        growth.append(
            name, growth.table.sizes[nodes], len(every), _ends(graph._form, name, every, every)
        )
        return growth.finish()

    return _apply(add, graphs, "add_self_loops")


def add_reverse_edges(graphs: Graphs, name: str = "edges", *, as_set: str | None = None) -> Graphs:
    """Add each edge's reverse, with the same features, after each graph's edges.

    Args:
        graphs: A `Dataset` or a `Graph`.
        name: An edge set.
        as_set: Put the reverse edges in a new set of this name. Needed if the ends differ in type.

    >>> gp.add_reverse_edges(gp.Graph.from_edges([0], [1], 2)).receivers
    array([1, 0], dtype=int32)
    """

    def add(graph: Graph) -> Graph:
        check_name(name, graph._form.edge_sets)
        edges = graph.sets[name]
        if as_set is not None:
            if as_set in graph.sets:
                raise ValueError(f'there is already a set "{as_set}"')
            reverse = edges.replace(senders=edges.receivers, receivers=edges.senders)
            return graph.replace(sets={**graph.sets, as_set: reverse})
        _node_set(graph, name, "reverse edges in the same set (see as_set)")
        growth, form = _Growth(graph, None), graph._form
        owned = [i for field in form.fields if field.owner == name for i in field.columns]
        copies = {i: growth.table.columns[i] for i in owned}
        for i in owned:
            _, axis, into = form.columns[i]
            if into is not None and axis != name:  # A copied value belongs to the copied row.
                copies[i] = copies[i] + growth.rows[into]
        copies |= _ends(form, name, edges.receivers.values, edges.senders.values)
        for axis in {form.columns[i].axis for i in owned}:
            growth.append(axis, growth.table.sizes[axis], growth.rows[axis], copies)
        return growth.finish()

    return _apply(add, graphs, "add_reverse_edges")


def add_virtual_node(graphs: Graphs, name: str = "edges", *, fill: Fill = None) -> Graphs:
    """Add a last node to each graph, with an edge from each of its other nodes, and one back.

    >>> star = gp.add_virtual_node(gp.Graph.from_edges([], [], 2))
    >>> star.senders.tolist(), star.receivers.tolist()
    ([0, 1, 2, 2], [2, 2, 0, 1])
    """

    def add(graph: Graph) -> Graph:
        nodes, growth = _node_set(graph, name, "a virtual node"), _Growth(graph, fill)
        sizes, count = growth.table.sizes[nodes], growth.rows[nodes]
        every, hubs = growth.xp.arange(count, dtype=np.int32), owners_of(sizes, count) + count
        growth.append(nodes, growth.table.sizes[GLOBALS], graph.num_graphs, {})
        growth.append(name, sizes, count, _ends(graph._form, name, every, hubs))
        growth.append(name, sizes, count, _ends(graph._form, name, hubs, every))
        return growth.finish()

    return _apply(add, graphs, "add_virtual_node")


def _apply(add: Callable[[Graph], Graph], graphs: Graphs, function: str) -> Graphs:
    if isinstance(graphs, Dataset):
        return cast(Graphs, Dataset(add(graphs.graph), splits=graphs.splits))
    check_graph(graphs, function)
    checked_table(graphs)
    return cast(Graphs, add(graphs))


def _node_set(graph: Graph, name: str, what: str) -> str:
    check_name(name, graph._form.edge_sets)
    senders, receivers = graph.sets[name].senders, graph.sets[name].receivers
    if senders.into != receivers.into or senders.values.ndim != 1 or receivers.values.ndim != 1:
        raise ValueError(
            f'"{name}" must join single rows of one set to have {what}, '
            f"and it joins {senders} to {receivers}"
        )
    return senders.into


def _ends(form: Form, name: str, senders: Array, receivers: Array) -> dict[int, Array]:
    columns = [f.columns[0] for f in form.fields if f.owner == name and f.path is None]
    return dict(zip(columns, (senders, receivers), strict=True))


class _Growth:
    """Appends blocks of rows to axes, then sorts each axis back into graphs.

    Until `finish`, indices count rows in the order in which they were appended.
    """

    def __init__(self, graph: Graph, fill: Fill) -> None:
        self.graph, self.xp, self.rows = graph, namespace(graph._leaves), rows_of_graph(graph)
        self.table = on_device(lower(graph)) if self.xp is jnp else lower(graph)
        self._fills = resolve_fill(self.table, fill)
        self._blocks = {axis: [(self.table.sizes[axis], self.rows[axis])] for axis in self.rows}
        self._columns = [[column] for column in self.table.columns]

    def append(self, axis: str, sizes: Array, count: int, given: dict[int, Array]) -> None:
        """Add `count` rows, `sizes` to each graph. Columns that are not `given` are filled."""
        self._blocks[axis].append((sizes, count))
        for i, column in enumerate(self.table.form.columns):
            if column.axis != axis:
                continue
            if i not in given and column.into is not None:
                raise ValueError(f'"{column.label}" is an Index, and new rows have no value for it')
            old, fill = self.table.columns[i], self._fills[i]
            row = self.xp.zeros((), old.dtype) if fill is None else fill
            self._columns[i].append(
                given[i] if i in given else self.xp.broadcast_to(row, (count, *old.shape[1:]))
            )

    def finish(self) -> Graph:
        xp, form = self.xp, self.table.form
        sizes, rows, places, orders = dict(self.table.sizes), dict(self.rows), {}, {}
        for axis, blocks in self._blocks.items():
            if len(blocks) == 1:
                continue
            sizes[axis] = xp.stack([held for held, _ in blocks]).sum(axis=0, dtype=np.int32)
            rows[axis] = sum(count for _, count in blocks)
            check_length(rows)
            begins, parts = starts_of(sizes[axis]), []
            for held, count in blocks:
                shift = gather(begins - starts_of(held), owners_of(held, count))
                parts.append(xp.arange(count, dtype=np.int32) + shift)
                begins = begins + held
            places[axis] = xp.concatenate(parts)
            orders[axis] = xp.argsort(places[axis], stable=True)
        columns = []
        for (_, axis, into), arrays in zip(form.columns, self._columns, strict=True):
            column = gather(xp.concatenate(arrays), orders[axis]) if axis in orders else arrays[0]
            columns.append(gather(places[into], column) if into in places else column)
        table = Table(form, sizes, columns, self.table.widths, False)
        return graph_of(
            form, [*leaves_of_table(table, rows), *self.graph._leaves[form.num_leaves :]]
        )
