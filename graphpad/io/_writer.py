"""Writing a store a graph at a time."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .._core.arrays import ArrayLike
from .._core.checks.spec import Spec, spec
from .._core.checks.validate import check_not_overflowed
from .._core.frozen import Public
from .._core.graphs.graph import Graph, check_graph, labelled_leaves
from .._core.tables.join import snapshot
from .._core.tables.joiner import Joiner
from .._data.dataset import Dataset
from .._data.intake import checked_for_copying
from .._data.metadata.metadata import checked_metadata
from .._data.store.writer import TableWriter
from ._shared.files import PathLike

_BUFFER_GRAPHS, _BUFFER_BYTES = 4096, 32 << 20


class StoreWriter(metaclass=Public):
    """A `StoreWriter` appends graphs to a new store, in bounded memory. Use it in a `with` block.

    The store appears, or replaces an earlier one, when the block ends without an error. After an
    error, nothing is stored. Graphs are checked a buffer at a time, so a faulty graph may raise
    some calls after its own `append`. The message gives the graph's number. The folder is locked
    until the writer is closed or fails, and a second writer gets a `BlockingIOError`.

    Args:
        path: A folder that is new, empty or already a store, as in `Dataset.save`.
        like: The schema of the graphs. It is needed only to store no graphs at all.
        total: How many graphs are expected, for the progress bar.
        progress: Whether to show a progress bar, as in `Dataset.save`.

    Attributes:
        splits: The named lists of graph numbers to store. Like `info` and `attrs`, they can be set
            at any time before the writer is closed.
        info: The named vectors to store, each with one string or number for each graph.
        attrs: The JSON values to store, by name.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with gp.io.StoreWriter(folder) as writer:
    ...         writer.extend(gp.Graph.from_edges([0], [1], n) for n in (2, 3, 4))
    ...         writer.splits = {"test": [2]}
    ...     print(gp.Dataset.open(folder).subset("test").sizes["nodes"].tolist())
    [4]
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
        self.info: dict[str, Any] = {}
        self.attrs: dict[str, Any] = {}
        self._joiner = Joiner("StoreWriter", None if like is None else spec(like))
        self._buffer: list[Graph] = []
        self._bytes, self._open, self._stored = 0, True, False
        self._writer = TableWriter(path)
        with self._abandoning_on_error():
            self._writer.begin(total, progress)

    def append(self, graph: Graph) -> None:
        """Add the real graphs that `graph` holds to the store.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with gp.io.StoreWriter(folder) as writer:
        ...         writer.append(gp.Graph.from_edges([0], [1], 2))
        ...     print(len(gp.Dataset.open(folder)))
        1
        """
        self._check_open()
        check_graph(graph, "StoreWriter.append")
        check_not_overflowed(graph)
        self._buffer.append(snapshot(checked_for_copying(graph)))
        self._bytes += sum(leaf.nbytes for _, leaf in labelled_leaves(graph))
        if len(self._buffer) >= _BUFFER_GRAPHS or self._bytes >= _BUFFER_BYTES:
            with self._abandoning_on_error():
                self._flush()

    def extend(self, graphs: Iterable[Graph]) -> None:
        """Add every graph of an iterable to the store.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with gp.io.StoreWriter(folder) as writer:
        ...         writer.extend(gp.Graph.from_edges([0], [1], n) for n in (2, 3, 4))
        ...     print(gp.Dataset.open(folder).sizes["nodes"].tolist())
        [2, 3, 4]
        """
        for graph in graphs:
            self.append(graph)

    def close(self) -> None:
        """Finish the store and unlock its folder. The end of a `with` block does this for you.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     writer = gp.io.StoreWriter(folder)
        ...     writer.append(gp.Graph.from_edges([0], [1], 2))
        ...     writer.close()
        ...     print(len(gp.Dataset.open(folder)))
        1
        """
        self._check_open()
        with self._abandoning_on_error():
            self._flush()
            self._open = False
            if self._joiner.blank is None:
                raise ValueError("no graph was appended, so the schema is unknown; pass like=")
            self._writer.append(self._joiner.blank)
            count = self._writer.num_graphs
            self._writer.commit(checked_metadata(count, self.splits, self.info, self.attrs))
            self._stored = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if error is None and not self._stored:
                self.close()
        finally:
            self._abandon()

    def _flush(self) -> None:
        if self._buffer:
            self._writer.append(self._joiner(self._buffer))
            self._buffer, self._bytes = [], 0

    @contextlib.contextmanager
    def _abandoning_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._abandon()
            raise

    def _abandon(self) -> None:
        """Remove whatever is not yet part of the store, and unlock the folder."""
        self._open = False
        self._writer.close()

    def _check_open(self) -> None:
        if not self._open:
            raise ValueError("this writer is closed, or has failed; start a new one")
