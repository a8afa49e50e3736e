"""How a file holds a table: which of its lines are rows, and where each row lies."""

import csv
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._shared.files import Files, TextBlock
from .cells import BOM, NUMBER, SPREADSHEET_ERROR, Line, cells_of, filled, has_width, split_cells

_LONGEST_QUOTE = 1 << 22


class Row(NamedTuple):
    """`line` is the row's first. The cells have no spaces around them."""

    line: Line
    cells: list[str]


@dataclasses.dataclass(frozen=True)
class TextLayout:
    """How a file holds a table.

    Attributes:
        files: Where the file is.
        name: Its name there.
        separator: What lies between the cells.
        start: The number of the line on which the rows start.
        names: A name for each cell of a row.
        sample: The cells of the first rows.
        reason: Why a row has that many cells, for messages.
        header: The header's line, if there is one.
        repeats: Collects the numbers of the lines that repeat the header.
        empty_rows: Collects those of the lines that have separators or quotes, and no values.
    """

    files: Files
    name: str
    separator: str
    start: int
    names: list[str]
    sample: list[list[str]] = dataclasses.field(default_factory=list)
    reason: str = ""
    header: str | None = None
    repeats: list[int] = dataclasses.field(default_factory=list)
    empty_rows: list[int] = dataclasses.field(default_factory=list)

    @property
    def label(self) -> str:
        return self.files.label(self.name)

    @functools.cached_property
    def header_words(self) -> list[str]:
        """The header's cells in lower case, or none if they are all numbers, as a row's may be."""
        cells = filled(cells_of((self.header or "").lower(), self.separator))
        return [] if all(map(NUMBER.fullmatch, filter(None, cells))) else cells

    def may_repeat_header(self, text: str) -> bool:
        """A quick look at a block, which may say yes in error."""
        words = [re.escape(word) for word in self.header_words if word][:3]
        if not words:
            return False
        # A pattern is found many times faster if it starts with a plain word.
        pattern = r"\W+".join([rf"{words[0]}(?<!\w{words[0]})", *words[1:], ""])
        return bool(re.search(pattern, text.lower()))

    def blocks(self) -> Iterator[TextBlock]:
        """The text from `start` on. A wide table has larger blocks, as each column costs time."""
        for first, text in self.files.blocks(self.name, min(1 + len(self.names) // 256, 32)):
            if (skipped := self.start - first) > 0:
                first, text = self.start, text.split("\n", skipped)[-1]
            if text:
                yield TextBlock(first, text.replace(BOM, ""))

    def all_rows(self) -> Iterator[Row]:
        blocks = self.blocks()
        for block in blocks:
            yield from self.rows(block, blocks)

    def rows(self, block: TextBlock, following: Iterator[TextBlock]) -> Iterator[Row]:
        """The rows of a block, and of as many of the following ones as a quoted value reaches.

        Comments, empty rows and repeats of the header are no rows.
        """
        if not block.text.strip(" \n"):
            return
        taken: list[Line] = []  # the lines of the row that is being read

        def lines() -> Iterator[str]:
            for first, text in itertools.chain([block], following):
                for line in itertools.starmap(Line, enumerate(text.split("\n")[:-1], first)):
                    if taken or "#" not in line.text or not self.is_comment(line):
                        taken.append(line)
                        yield line.text
                if not taken:
                    return
                if sum(len(line.text) + 1 for line in taken) > _LONGEST_QUOTE:
                    raise self._stray(taken, f"is not closed within {_LONGEST_QUOTE} characters")
            raise self._stray(taken, "is never closed")

        header = self.header_words
        for cells in split_cells(lines(), self.separator):
            if len(taken) > 1:
                self._check_quote(taken, cells)
            if header and [cell.lower() for cell in cells[: len(header)]] == header:
                self.repeats.append(taken[0].number)
            elif any(cells):
                yield Row(taken[0], cells)
            elif taken[0].text.strip() or len(cells) == len(self.names) > 1:
                self.empty_rows.append(taken[0].number)
            taken.clear()

    def is_comment(self, line: Line) -> bool:
        """An id may start with `#` too, as a hashtag does, and so does a spreadsheet's `#N/A`."""
        text = line.text.lstrip(" ")
        if not text.startswith("#") or SPREADSHEET_ERROR.match(text):
            return False
        cells, is_spaced = cells_of(text, self.separator), bool(re.match(r"#+(?: |$)", text))
        could_be_row = has_width(cells, len(self.names))
        if self.sample and all(NUMBER.fullmatch(row[0]) for row in self.sample[:20]):
            return is_spaced or not could_be_row
        if could_be_row and text.startswith("# ") and line.text != self.header:
            raise ValueError(
                f"{self.label}, line {line.number}: {text!r:.60} has a value for each column, so "
                "it may be a comment or a row. Remove it, or put its first value in quotes."
            )
        return not could_be_row and (is_spaced or len(cells) == 1)

    def _check_quote(self, lines: Sequence[Line], cells: list[str]) -> None:
        """A value may have line breaks, but two stray quotes swallow all the rows between them."""
        unread = iter(lines)
        try:
            next(split_cells((line.text for line in unread), self.separator, strict=True))
        except csv.Error:
            last = lines[-1 - len(list(unread))].number
            fault = f"runs on to a quote in the middle of a value on line {last}"
            raise self._stray(lines, fault) from None
        alone = [line.text.split(self.separator.strip(" ") or None) for line in lines]
        if len(cells) == 1 or min(len(alone[0]), max(map(len, alone[1:]))) < len(cells):
            return
        numeric = [at for at, cell in enumerate(cells) if NUMBER.fullmatch(cell)]

        def is_row(own: list[str]) -> bool:
            if len(own) < len(cells) or not (numeric or len(own) in (len(cells), len(self.names))):
                return False
            return all(NUMBER.fullmatch(own[at].strip(' "')) for at in numeric)

        if any(map(is_row, alone[1:])):
            raise self._stray(
                lines,
                f"is closed on line {lines[-1].number}, though the lines look like rows of their "
                "own. If they are one row, read the file with pandas and pass the data frame",
            )

    def _stray(self, lines: Sequence[Line], fault: str) -> ValueError:
        return ValueError(
            f"{self.label}, line {lines[0].number}: a value starts with a quote that {fault}. "
            'Remove a stray quote, or put its value in quotes and write it twice, as "".'
        )
