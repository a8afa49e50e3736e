"""Text files that hold one matrix of numbers, as TU's and OGB's do."""

import itertools
import re

import numpy as np

from .._shared.files import Files
from .._shared.narrow import narrow_floats, side_by_side
from .._shared.places import Places, row_of_value
from .blocks import WrongWidth
from .cells import Line, filled
from .columns import read_columns
from .head import from_first_row, head_of
from .headerless import bare_layout
from .numbers import NumberCollector, NumberColumn, Spelling

_HINT = "; this file holds only numbers, with no header"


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
        self.layout = bare_layout(files, name, gaps=gaps, never=decimal or "")
        self.label, self.width = self.layout.label, len(self.layout.names)
        self.first_cells = filled(self.layout.sample[0]) if self.layout.sample else []
        self.lengths: np.ndarray | None = None
        is_doubted = decimal is None and self.width == 2 and self.layout.separator == ","
        if is_doubted and (line := may_have_decimal_commas(files, name, r"0\d")):
            raise ValueError(
                f"{self.label}, line {line.number}: {line.text!r} looks like one number with a "
                "decimal comma, and not like two; save the file with decimal points"
            )
        spelling = Spelling(decimal, gaps)
        wanted = [NumberColumn(at, spelling, _HINT) for at in range(self.width)]
        try:
            collected = read_columns([self.layout], [], wanted, is_matrix=True)
            self.places, self._columns = collected.places, list(collected.numbers.values())
        except WrongWidth:
            if not ragged:  # A title is a likelier cause than the row that differs from it.
                first = f"{self.label}, line {self.layout.start}"
                NumberCollector("", lambda _: first, spelling, _HINT).add(self.first_cells)
                raise
            self._read_ragged(spelling)

    def __len__(self) -> int:
        return self.places.num_rows

    def _read_ragged(self, spelling: Spelling) -> None:
        self.places, lengths, rows = Places(), list[int](), self.layout.all_rows()

        def where(value: int) -> str:
            return self.where(row_of_value(lengths, value))

        self._columns = [NumberCollector("", where, spelling, _HINT)]
        while some := list(itertools.islice(rows, 1 << 14)):
            self.places.add(self.label, np.array([row.line.number for row in some]))
            lengths += [len(filled(row.cells)) for row in some]
            self._columns[0].add([cell for row in some for cell in filled(row.cells)])
        self.width, self.lengths = 1, np.array(lengths)

    def where(self, row: int) -> str:
        """The file and line of a row; past the last row, the line that would come next."""
        if row < len(self):
            return self.places.where(row)
        last = self.places.line(len(self) - 1) if len(self) else 0
        return f"{self.label}, line {last + 1}"

    def starts_like_a_header(self) -> bool:
        """Whether the first row is 0, 1, 2 and so on, which is pandas' default header."""
        return self.first_cells == list(map(str, range(self.width)))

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


def may_have_decimal_commas(files: Files, name: str, fraction: str = r"\d") -> Line | None:
    """If each line could be one number such as 1,5, the first whose `fraction` starts so."""
    lines = from_first_row(head_of(files, name))
    if not all(re.fullmatch(r"\s*[+-]?\d+(?:,\d+)?\s*", line.text) for line in lines):
        return None
    return next((line for line in lines if re.search(f",{fraction}", line.text)), None)
