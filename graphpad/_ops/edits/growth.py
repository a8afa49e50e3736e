"""Adding rows to every graph of a batch at once."""

import functools

import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, namespace, repeat, rows_at, starts_of
from ..._core.graphs.graph import (
    Graph,
    graph_namespace,
    padding_of,
)
from ..._core.tables.convert import axis_lengths, to_graph
from ..._core.tables.table import Table, check_length, on_device
from ..._padding.fill import Fill, resolve_fill
from ..._padding.host_rows import is_wide


class Growth:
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
