"""Text files that hold one matrix of numbers, as TU's and OGB's do."""

import itertools
import re

import numpy as np

from .._shared.files import Files
from .._shared.narrow import narrow_floats, side_by_side, with_gaps
from .blocks import WrongWidth
from .columns import ColumnCollector, read_columns
from .header import from_first_row, sample_of, separators_of
from .numbers import NumberCollector, Spelling
from .places import Places
from .rows import Line, TextLayout, cells_of, filled, head_of

_HINT = "; this file holds only numbers, with no header"


def bare_layout(files: Files, name: str, *, gaps: bool = False, never: str = "") -> TextLayout:
    """A file with no header, whose first row shows its columns. `never` is no separator."""
    head = head_of(files, name)
    body = from_first_row(head)
    # Even a line such as `,` shows the columns, of which all may be missing.
    lines = body or [line for line in head if line.text.lstrip()[0] not in "#%"]
    first = lines[0] if lines else Line(head[-1].number + 1 if head else 1, "")
    separator = next((mark for mark in separators_of(first.text) if mark != never), ";")
    cells, sample = cells_of(first.text, separator), sample_of(body[:20], separator)
    start, width = first.number, max(len(cells if gaps else filled(cells)), 1)
    return TextLayout(
        files, name, separator, start, [""] * width, sample, f"the first line has {width}"
    )


class Matrix:
    """A file's numbers, `[rows, columns]`, and the line that each row came from.

    Args:
        files: Where the file is.
        name: Its name there.
        gaps: Whether an empty cell is a missing value.
        ragged: Whether the rows may differ in length. If they do, `lengths` is not `None`.
        decimal: The decimal mark, if it is known.
    """

    def __init__(
        self,
        files: Files,
        name: str,
        *,
        gaps: bool = False,
        ragged: bool = False,
        decimal: str | None = None,
    ) -> None:
        self._layout = bare_layout(files, name, gaps=gaps, never=decimal or "")
        self.label, self.width = self._layout.label, len(self._layout.names)
        self._first = filled(self._layout.sample[0]) if self._layout.sample else []
        self.first_row = ",".join(self._first)
        self._spelling, self._places = Spelling(decimal, gaps), Places()
        self._columns: list[NumberCollector] = []
        self.lengths: np.ndarray | None = None
        is_doubted = decimal is None and self.width == 2 and self._layout.separator == ","
        if is_doubted and (line := may_have_decimal_commas(files, name, r"0\d")):
            raise ValueError(
                f"{self.label}, line {line.number}: {line.text!r} looks like one number with a "
                "decimal comma, and not like two; save the file with decimal points"
            )
        try:
            read_columns([self._layout], self._collectors, may_stop_early=False)
        except WrongWidth:
            if not ragged:  # A title is a likelier cause than the row that differs from it.
                first = f"{self.label}, line {self._layout.start}"
                NumberCollector("", lambda _: first, self._spelling, _HINT).add(self._first)
                raise
            self._read_ragged()

    def __len__(self) -> int:
        return self._places.num_rows

    def _collectors(self, places: Places) -> list[ColumnCollector]:
        self._places = places
        self._columns = [
            NumberCollector("", self.where, self._spelling, _HINT) for _ in range(self.width)
        ]
        return list(self._columns)

    def _read_ragged(self) -> None:
        self._places, lengths, rows = Places(), list[int](), self._layout.all_rows()

        def where(value: int) -> str:
            return self.where(int(np.searchsorted(np.cumsum(lengths), value, "right")))

        self._columns = [NumberCollector("", where, self._spelling, _HINT)]
        while some := list(itertools.islice(rows, 1 << 14)):
            self._places.add(self.label, np.array([row.line.number for row in some]))
            lengths += [len(filled(row.cells)) for row in some]
            self._columns[0].add([cell for row in some for cell in filled(row.cells)])
        self.width, self.lengths = 1, np.array(lengths)

    def where(self, row: int) -> str:
        """The file and line of a row; past the last row, the line that would come next."""
        if row < len(self):
            return self._places.where(row)
        return f"{self.label}, line {self._places.line(len(self) - 1) + 1 if len(self) else 1}"

    def starts_like_a_header(self) -> bool:
        """Whether the first row is 0, 1, 2 and so on, which is pandas' default header."""
        return self._first == list(map(str, range(self.width)))

    def header_hint(self) -> str:
        if not self.starts_like_a_header():
            return ""
        return f". If {self.where(0)} is a header that pandas wrote, remove it"

    def expect(self, rows: int, reason: str) -> "Matrix":
        """Raise unless there are `rows` rows; `reason` says who asks for so many."""
        if len(self) != rows:
            fault = "ends early" if len(self) < rows else "goes on too long"
            hint = self.header_hint() if len(self) == rows + 1 else ""
            raise ValueError(
                f"{self.where(min(rows, len(self)))}: the file {fault}, with {len(self)} rows; "
                f"{reason}{hint}"
            )
        return self

    def integers(self, columns: int) -> np.ndarray:
        """The values as int32 `[rows, columns]`, or as int64 if they need it."""
        if len(self) and self.width != columns:
            raise ValueError(
                f"{self.where(0)}: there are {self.width} values, and {columns} belong on each line"
            )
        values = np.column_stack([column.exact() for column in self._columns]).reshape(-1, columns)
        if values.dtype.kind != "f":
            return values
        self.refuse(~((values == np.floor(values)) & (abs(values) < 2**53)), "is no usable integer")
        return values.astype(np.int64)

    def features(self) -> np.ndarray:
        """The values as int32 or float32, or in 64 bits if they need it."""
        return side_by_side([column.feature() for column in self._columns])

    def floats(self) -> np.ndarray:
        """The values as float32, or as float64 if they need it."""
        return side_by_side([narrow_floats(x.exact().astype(np.float64)) for x in self._columns])

    def refuse(self, bad: np.ndarray, fault: str) -> None:
        """Raise for the first value at which `bad` is true."""
        if bad.any():
            row, column = np.argwhere(bad.reshape(len(bad), -1))[0]
            value, hint = self._columns[column].exact()[row], "" if row else self.header_hint()
            raise ValueError(f"{self.where(row)}: {value} {fault}{hint}")

    def labels(self, rows: int, reason: str) -> np.ndarray:
        """The features of a file with gaps. Blank lines are rows of NaN, if that gives `rows`."""
        values = self.features()
        if self.width > 1 and len(self) and not any(x.cells[-1] for x in self._layout.all_rows()):
            raise ValueError(
                f"{self.where(0)}: every line ends with {self._layout.separator!r}. Remove it, or "
                "write nan if the last task really has no labels"
            )
        if len(self) == rows and self._layout.empty_rows and self.starts_like_a_header():
            raise ValueError(
                f"{self.label} has more than {rows} rows, as line {self._layout.empty_rows[0]} is "
                f"a row of missing labels; {reason}{self.header_hint()}"
            )
        lines = self._lines_of_rows(rows) if len(self) < rows else None
        if lines is None:
            self.expect(rows, reason)
            return values
        places = np.searchsorted(lines, self._places.lines())
        spread, gaps = np.zeros((rows, self.width), values.dtype), np.ones((rows, self.width), bool)
        spread[places], gaps[places] = values, False
        if values.dtype.kind == "f":
            return np.where(gaps, np.nan, spread)
        return with_gaps(spread, gaps, lambda row: f"{self.label}, line {lines[row]}")

    def _lines_of_rows(self, rows: int) -> np.ndarray | None:
        """The lines that are rows, blank ones included, or `None` if there are too few."""
        blocks = self._layout.files.blocks(self._layout.name)
        lines = [line[:1] for _, text in blocks for line in text.split("\n")[:-1]]
        counted = np.flatnonzero([start != "#" for start in lines])
        counted = np.union1d(counted + 1, self._places.lines())  # Comments are no rows.
        marked = counted[np.array(lines, bool)[counted - 1]]
        if len(marked) == rows:  # A line such as `,` or `""` says that a row is meant.
            return marked
        if len(counted) < rows:
            return None
        if len(self) and self._places.line(len(self) - 1) > counted[rows - 1]:
            raise ValueError(
                f"{self.label} has {len(self)} labels on {len(lines)} lines for {rows} graphs, "
                "so missing labels cannot be told from blank lines; remove the blank lines, or "
                "write nan for a missing label"
            )
        return counted[:rows]


def may_have_decimal_commas(files: Files, name: str, fraction: str = r"\d") -> Line | None:
    """If each line could be one number such as 1,5, the first whose `fraction` starts so."""
    lines = from_first_row(head_of(files, name))
    if not all(re.fullmatch(r"\s*[+-]?\d+(?:,\d+)?\s*", line.text) for line in lines):
        return None
    return next((line for line in lines if re.search(f",{fraction}", line.text)), None)
