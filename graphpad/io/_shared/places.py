"""Where the rows of a table lie, for messages."""

import bisect
from collections.abc import Callable

import numpy as np

Where = Callable[[int], str]  # names the place of a row, given its number


def row_of_value(lengths: np.ndarray | list[int], at: int) -> int:
    """The row that holds a value, where rows of these lengths lie end to end."""
    return int(np.searchsorted(np.cumsum(lengths), at, "right"))


class Places:
    """The file and line of each row that has been read."""

    def __init__(self) -> None:
        self.num_rows = 0
        self._starts: list[int] = []
        self._blocks: list[tuple[str, range | np.ndarray]] = []

    def add(self, label: str, lines: range | np.ndarray) -> None:
        self._starts.append(self.num_rows)
        self._blocks.append((label, lines))
        self.num_rows += len(lines)

    def line(self, row: int) -> int:
        at = bisect.bisect(self._starts, row) - 1
        return int(self._blocks[at][1][row - self._starts[at]])

    def lines(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.int64), *(lines for _, lines in self._blocks)])

    def where(self, row: int) -> str:
        label = self._blocks[bisect.bisect(self._starts, row) - 1][0]
        return f"{label}, line {self.line(row)}"
