"""Joining a stream of graphs a chunk at a time."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from ..checks.spec import Spec, binding_spec, empty_table, merge, merge_specs
from ..checks.validate import check_not_overflowed
from ..graphs.graph import Graph
from .join import blank_table, join_graphs, join_tables, retype_empty_columns, snapshots
from .table import Table, on_host

_CHUNK_ITEMS = 1024


class Joiner:
    """Joins the successive chunks of a stream of host graphs, and holds them to one schema.

    A chunk that is refused changes nothing.

    Attributes:
        blank: A table of no graphs, with the dtypes and shapes that are known so far. It is
            `None` until there is a schema.
    """

    def __init__(self, function: str, like: Spec | None = None) -> None:
        self._function, self._count = function, 0
        self._binding = like
        self.blank = None if like is None else empty_table(like, guess=True)

    def __call__(self, graphs: Sequence[Graph]) -> Table:
        table, parts = join_graphs(graphs, self._function, self._count, self.blank)
        for position, graph in enumerate(graphs if parts else (), self._count):
            check_not_overflowed(graph, f"graph {position}")
        table = on_host(table)
        binding = binding_spec(table)
        if self._binding is not None and binding != self._binding:
            if self._binding.is_compatible(binding):
                binding = self._binding.merge(binding)
            else:  # This raises, and names the graph. Without parts, all graphs are alike.
                binding = merge_specs(
                    map(binding_spec, parts or [table]), self._count, self._binding
                )
        self._count += len(graphs)
        return self._accept(table, binding)

    def add(self, table: Table, name: str) -> Table:
        """Hold a valid local table to the schema. If it differs, the error calls it `name`."""
        binding = binding_spec(table)
        if self._binding is not None:
            binding = merge(self._binding, binding, "what came before", name)
        return self._accept(table, binding)

    def _accept(self, table: Table, binding: Spec) -> Table:
        self.blank = blank_table(binding, [table] if self.blank is None else [self.blank, table])
        self._binding = binding
        return retype_empty_columns(table, self.blank)

    def chunks(self, graphs: Iterable[Graph]) -> Iterator[Table]:
        """A table for each chunk of an iterable, which is read once."""
        stream = snapshots(graphs)
        while chunk := list(itertools.islice(stream, _CHUNK_ITEMS)):
            yield self(chunk)

    def rejoin(self, tables: Sequence[Table]) -> Table:
        """Join tables that this has returned, some perhaps before the schema was fully known."""
        assert self.blank is not None, "the tables came from here"
        return join_tables([retype_empty_columns(table, self.blank) for table in tables])
