"""Writing a store a graph at a time."""

from collections.abc import Iterable, Mapping
from typing import Self

from .._loading.dataset import Dataset, checked_splits
from .._loading.store_writer import TableWriter
from .._structures.arrays import ArrayLike
from .._structures.concat import Joiner, snapshot
from .._structures.graph import Graph, check_graph
from .._structures.spec import Spec, empty_table, spec
from ._files import PathLike

_BUFFER_GRAPHS, _BUFFER_BYTES = 4096, 32 << 20


class StoreWriter:
    """Appends graphs to a new store in bounded memory. Use it in a `with` block.

    The store appears, or replaces an earlier one, when the block ends without an error. Graphs
    are checked a buffer at a time, so a fault may raise some calls after its own `append`; the
    message gives the graph's number. After any error, nothing is stored.

    Args:
        path: A folder that is new, empty or a store.
        like: The schema. Needed only to store no graphs at all.
        total: How many graphs are expected, for the progress bar.
        progress: As in `Dataset.save`.

    Attributes:
        splits: Named lists of graph numbers to store. Set them at any time before the end.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        like: Spec | Graph | Dataset | None = None,
        total: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.splits: Mapping[str, ArrayLike] = {}
        self._joiner = Joiner("StoreWriter", None if like is None else spec(like))
        self._writer = TableWriter(path, total, progress)
        self._buffer: list[Graph] = []
        self._bytes, self._open = 0, True

    def append(self, graph: Graph) -> None:
        """Add the real graphs that `graph` holds."""
        self._check_open()
        check_graph(graph, "StoreWriter.append")
        self._buffer.append(snapshot(graph))
        self._bytes += sum(leaf.nbytes for leaf in graph._leaves)
        if len(self._buffer) >= _BUFFER_GRAPHS or self._bytes >= _BUFFER_BYTES:
            self._flush()

    def extend(self, graphs: Iterable[Graph]) -> None:
        """Append each of `graphs`."""
        for graph in graphs:
            self.append(graph)

    def close(self) -> None:
        """Finish the store. The end of a `with` block does this."""
        self._check_open()
        with self._writer:
            self._flush()
            self._open = False
            if self._joiner.spec is None:
                raise ValueError("no graph was appended, so the schema is unknown; pass like=")
            self._writer.append(empty_table(self._joiner.spec, guess=True))
            self._writer.commit(checked_splits(self.splits, self._writer.num_graphs))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None and not self._writer.committed:
            self.close()
        self._open = False
        self._writer.close()

    def _flush(self) -> None:
        if self._buffer:
            self._open = False  # and it stays closed if this fails
            self._writer.append(self._joiner(self._buffer))
            self._buffer, self._bytes, self._open = [], 0, True

    def _check_open(self) -> None:
        if not self._open:
            raise ValueError("this writer is closed, or has failed; start a new one")
