"""Where the rows of a table lie, for messages."""

import bisect

import numpy as np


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
