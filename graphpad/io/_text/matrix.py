"""Text files that hold one matrix of numbers, as TU's and OGB's do."""

import re

import numpy as np

from .._files import Files
from .._narrow import with_gaps
from .._warn import warn
from .dialect import delimiter_of, dialect_of
from .numbers import Numbers, read_columns
from .rows import Places, Rows, head_of
from .scan import WrongWidth

_HINT = "; this file holds only numbers, with no header"


class Matrix:
    """A file's numbers, `[rows, columns]`, and the line that each row came from.

    Args:
        files: Where the file is.
        name: Its name there.
        gaps: Whether an empty cell is a missing value.
        ragged: Whether the rows may differ in length. If they do, `lengths` is not `None`.
    """

    def __init__(
        self, files: Files, name: str, *, gaps: bool = False, ragged: bool = False
    ) -> None:
        self.label, self._files, self._name = files.label(name), files, name
        head = [line.text for line in head_of(files, name) if gaps or line.text.lstrip()[0] != "#"]
        self.dialect = dialect_of(delimiter_of(head[0]) if head else ",")
        self._rows = Rows(files, name, self.dialect, is_comment=lambda line: not gaps)
        head = [line for line in head if not self.dialect.is_blank(line)] or head
        self.first_line = head[0] if head else ""
        split = self.dialect.cells if gaps else self.dialect.filled_cells
        self._first = split(self.first_line)
        self.width, self._places = max(len(self._first), 1), Places()
        self.lengths: np.ndarray | None = None

        self._numbers = Numbers(self.width, lambda row, _: self.where(row), gaps=gaps, hint=_HINT)
        expected = f"the first line has {self.width}"
        try:
            read_columns([self._rows], [self._numbers] * self.width, self._places, expected)
        except WrongWidth:
            if not ragged:
                self._check_first_row_is_numbers(gaps)
                raise
            self._read_ragged()
        self._check_for_decimal_commas(head)

    def __len__(self) -> int:
        return self._places.num_rows

    def _check_first_row_is_numbers(self, gaps: bool) -> None:
        """A title or a header is a likelier cause of unequal rows than the row that differs."""
        first = Numbers(self.width, lambda *_: self.where(0), gaps=gaps, hint=_HINT)
        first.add(np.array([self._first], object))

    def _check_for_decimal_commas(self, head: list[str]) -> None:
        if all(re.fullmatch(r"-?(?:0|[1-9]\d*),\d+", line) for line in head):
            for line in filter(re.compile(r",0\d").search, head):
                warn(
                    f"{self.label} was read as two columns, but {line!r} looks like one number "
                    "with a decimal comma. If it is, save the file with decimal points."
                )
                return

    def _read_ragged(self) -> None:
        self._places, lengths = Places(), list[int]()

        def where(value: int, _: int) -> str:
            return self.where(int(np.searchsorted(np.cumsum(lengths), value, "right")))

        self._numbers = Numbers(1, where, gaps=False, hint=_HINT)
        mark = self.dialect.delimiter
        for block in self._rows:
            self._places.add(self.label, block.lines)
            rows = [row.replace('"', "").rstrip(f"{mark} \t") for row in block.rows]
            cells = [row.split(mark.strip(" ") or None) for row in rows]
            lengths += map(len, cells)
            self._numbers.add(np.array([[cell] for row in cells for cell in row], object))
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
        values = self._numbers.exact().reshape(-1, columns)
        if values.dtype.kind != "f":
            return values
        self.refuse(~((values == np.floor(values)) & (abs(values) < 2**53)), "is no usable integer")
        return values.astype(np.int64)

    def features(self) -> np.ndarray:
        """The values as int32 or float32, or in 64 bits if they need it."""
        return self._numbers.feature()

    def floats(self) -> np.ndarray:
        return self._numbers.floats()

    def refuse(self, bad: np.ndarray, fault: str) -> None:
        """Raise for the first value at which `bad` is true."""
        if bad.any():
            row, column = np.argwhere(bad.reshape(len(bad), -1))[0]
            value, hint = self._numbers.exact()[row, column], "" if row else self.header_hint()
            raise ValueError(f"{self.where(row)}: {value} {fault}{hint}")

    def labels(self, rows: int, reason: str) -> np.ndarray:
        """The features of a file with gaps. Blank lines are rows of NaN, if that gives `rows`."""
        values = self.features()
        if self.width > 1 and np.isnan(values[:, -1]).all():
            self._check_last_column()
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

    def _check_last_column(self) -> None:
        ends_empty = re.compile(rf'{re.escape(self.dialect.delimiter)}\s*(?:""\s*)?\Z').search
        if all(all(map(ends_empty, block.rows)) for block in self._rows):
            raise ValueError(
                f"{self.where(0)}: every line ends with {self.dialect.delimiter!r}. Remove it, or "
                "write nan if the last task really has no labels"
            )

    def _lines_of_rows(self, rows: int) -> np.ndarray | None:
        """The lines that are rows, blank ones included, or `None` if there are too few."""
        blocks = (text.split("\n")[:-1] for _, text in self._files.blocks(self._name))
        is_marked = np.fromiter((bool(line) for lines in blocks for line in lines), bool)
        if is_marked.sum() == rows:  # A line such as `,` or `""` says that a row is meant.
            return np.flatnonzero(is_marked) + 1
        if len(is_marked) < rows:
            return None
        if len(self) and self._places.line(len(self) - 1) > rows:
            raise ValueError(
                f"{self.label} has {len(self)} labels on {len(is_marked)} lines for {rows} graphs, "
                "so missing labels cannot be told from blank lines; remove the blank lines, or "
                "write nan for a missing label"
            )
        return np.arange(1, rows + 1)
