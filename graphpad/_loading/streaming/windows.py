"""Reading a stream a window at a time, up to its first fault."""

import bisect
import copy
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..._core.graphs.graph import Graph
from ..._core.tables.joiner import Joiner
from ..._core.tables.table import Table


class StreamWindow(NamedTuple):
    """Some items of a stream.

    Attributes:
        items: They are all sound.
        tables: Their graphs as one table, or none if there are no items.
        error: What reading or checking the next item raised, if that cut the window short.
    """

    items: list[Graph]
    tables: list[Table]
    error: Exception | None


def read_window(stream: Iterator[Graph], joiner: Joiner, count: int) -> StreamWindow:
    """The next `count` items, or those ahead of the stream's end or of its first fault."""
    items: list[Graph] = []
    error: Exception | None = None
    try:
        items.extend(itertools.islice(stream, count))
    except Exception as raised:
        error = raised
    try:
        return StreamWindow(items, [joiner(items)] if items else [], error)
    except (TypeError, ValueError):
        pass
    return _ahead_of_first_fault(joiner, items)


def _ahead_of_first_fault(joiner: Joiner, items: list[Graph]) -> StreamWindow:
    def fault_among(count: int) -> Exception | None:
        try:
            copy.copy(joiner)(items[:count])
        except (TypeError, ValueError) as fault:
            return fault
        return None

    good = bisect.bisect(range(1, len(items)), False, key=lambda n: fault_among(n) is not None)
    fault = fault_among(good + 1)
    return StreamWindow(items[:good], [joiner(items[:good])] if good else [], fault)
