"""A file's rows, in blocks: its lines without blank ones and comments, and where each lies."""

import bisect
import dataclasses
import functools
import itertools
import operator
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._files import BLOCK, Files
from .._warn import warn
from .dialect import Dialect

_HEAD = 1000
_LONGEST_QUOTE = 1 << 22
_BEFORE_A_CELL = [*b'\t\n ",;|', *range(128, 256)]


class Line(NamedTuple):
    number: int
    text: str


@dataclasses.dataclass(frozen=True)
class Block:
    """Some rows. A row is several lines long if a quoted cell has line breaks."""

    rows: list[str]
    lines: range | np.ndarray  # the number of the line on which each row starts
    text: str  # what they were taken from

    @functools.cached_property
    def has_odd_integers(self) -> bool:
        """Whether a cell may be like 007, +7 or -0, whose spelling is lost in an integer."""
        if re.search(r"\+(?<![eE]\+)", self.text) or re.search(r"-0(?!\.)(?<![eE]-0)", self.text):
            return True
        # Zeros are so common that a pattern for leading ones would take as long as the parsing.
        codes = np.frombuffer(b"\n" + self.text.encode(), np.uint8)
        is_digit = codes - np.uint8(ord("0")) < 10
        follows_other = ~is_digit[:-2] & (codes[1:-1] == ord("0")) & is_digit[2:]
        return bool(np.isin(codes[:-2][follows_other], _BEFORE_A_CELL).any())


def head_of(files: Files, name: str) -> list[Line]:
    """The first lines that are not blank, from which a file's layout is worked out."""
    head, size = list[Line](), 0
    for first, text in files.blocks(name):
        for number, line in enumerate([] if text.isspace() else text.split("\n"), first):
            if line.strip():
                head.append(Line(number, line))
                size += len(line)
            if len(head) == _HEAD or (len(head) > 2 and size > BLOCK):
                return head
    return head


class Rows:
    """The rows of a file from the line `start` on. Each pass reads the file again.

    `is_comment` is asked about each line that starts with `#`, unless it lies inside a quote.
    """

    def __init__(
        self,
        files: Files,
        name: str,
        dialect: Dialect,
        *,
        start: int = 1,
        is_comment: Callable[[str], bool] = lambda line: False,
    ) -> None:
        self.label, self.dialect = files.label(name), dialect
        self._files, self._name, self._start, self._is_comment = files, name, start, is_comment
        # Most blocks have no line that starts like a blank line or a comment.
        self._may_drop = re.compile(rf'\n(?:[\s#{re.escape(dialect.delimiter)}]|"\s*")').search

    def __iter__(self) -> Iterator[Block]:
        quotes = _Quotes(self.label, self.dialect, self._is_dropped)
        for first, text in self._files.blocks(self._name):
            if quotes.open_since is None and text.isspace():
                continue
            skipped = max(self._start - first, 0)
            rows = text.split("\n")[skipped:-1]
            block = Block(rows, range(first + skipped, first + skipped + len(rows)), text)
            if '"' in text or quotes.open_since is not None:
                block = quotes.join(block)
            if self._may_drop("\n" + block.text):
                block = self._without_dropped(block)
            if ' "' in block.text:
                block = Block(list(map(self.dialect.unpadded, block.rows)), block.lines, block.text)
            if block.rows:
                yield block
        quotes.finish()

    def _is_dropped(self, row: str) -> bool:
        return row.lstrip(" ").startswith("#") and self._is_comment(row.lstrip(" "))

    def _without_dropped(self, block: Block) -> Block:
        keep = list(map(operator.not_, map(self.dialect.is_blank, block.rows)))
        if "#" in block.text:
            keep = [
                k and not self._is_dropped(row) for k, row in zip(keep, block.rows, strict=True)
            ]
        return block if all(keep) else _select(block, keep)


def _select(block: Block, keep: list[bool]) -> Block:
    lines = np.fromiter(itertools.compress(block.lines, keep), np.int64)
    return Block(list(itertools.compress(block.rows, keep)), lines, block.text)


class _Quotes:
    """Joins the lines of quoted cells. NumPy alone would let a stray quote swallow the file."""

    def __init__(self, label: str, dialect: Dialect, is_dropped: Callable[[str], bool]) -> None:
        self._label, self._dialect, self._is_dropped = label, dialect, is_dropped
        self.open_since: int | None = None
        self._pending: list[str] = []
        self._size, self._has_warned = 0, False

    def join(self, block: Block) -> Block:
        if self.open_since is None and self._dialect.has_only_plain_quotes(block.text):
            return block
        closed = map(self._dialect.is_closed, block.rows)
        rows, lines = [], []
        for number, line, is_closed in zip(block.lines, block.rows, closed, strict=True):
            if self.open_since is not None:
                if self._goes_on(int(number), line):
                    continue
                rows.append("\n".join(self._pending))
                lines.append(self.open_since)
                self.open_since = None
            elif is_closed or self._is_dropped(line):
                rows.append(line)
                lines.append(int(number))
            else:
                self.open_since, self._pending, self._size = int(number), [line], 0
        return Block(rows, np.array(lines, np.int64), "\n".join(rows) + "\n")

    def _goes_on(self, number: int, line: str) -> bool:
        """Add a line to the open row, and say whether that is still open."""
        self._pending.append(line)
        self._size += len(line) + 1
        if self._size > _LONGEST_QUOTE:
            raise self._stray(f"is not closed within {_LONGEST_QUOTE} characters")
        if self._dialect.goes_on_after_quote(line):
            raise self._stray(f"runs on to a quote in the middle of a value on line {number}")
        if not self._dialect.is_closed('"' + line):
            return True
        marks = {part.count(self._dialect.delimiter) for part in self._pending}
        if len(marks) == 1 and marks != {0} and not self._has_warned:
            self._has_warned = True
            warn(
                f"{self._label}, lines {self.open_since} to {number} were read as one row, because "
                "a quoted value spans them, but each looks like a row of its own. If they are, "
                "remove the stray quotes."
            )
        return False

    def finish(self) -> None:
        if self.open_since is not None:
            raise self._stray("is never closed")

    def _stray(self, fault: str) -> ValueError:
        return ValueError(
            f"{self._label}, line {self.open_since}: a value starts with a quote that {fault}. "
            'Remove the quote, or put the value in quotes and write its own quote twice, as "".'
        )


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
