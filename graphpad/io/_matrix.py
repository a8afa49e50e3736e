"""Text files that hold one matrix of numbers, as TU's and OGB's do."""

import contextlib
import functools
import io
import warnings

import numpy as np

from ._cells import delimiter_of, narrow, split_rows, to_numbers
from ._files import Files


class Matrix:
    """A file's numbers as `values`, `[rows, columns]`, and the line that each row came from.

    Args:
        files: Where the file is.
        name: Its name there.
        blank_rows: The number of rows, in a file whose empty cells are NaN. Its blank lines are
            rows of NaN if that gives this number, and are skipped as usual if not.
    """

    def __init__(self, files: Files, name: str, blank_rows: int | None = None) -> None:
        self.label, self._text, self._blank_rows = files.label(name), files.text(name), blank_rows
        self._delimiter = delimiter_of(self._text)
        values = self._read_clean()
        usable = values is not None and blank_rows in (None, len(values))
        self.values: np.ndarray = values if values is not None and usable else self._read_any()

    def _read_clean(self) -> np.ndarray | None:
        """NumPy's fast parser, which gives up on anything unusual."""
        delimiter, raw = self._delimiter.strip(" ") or None, self._text.encode()
        for dtype in (np.int64, np.float64):
            with contextlib.suppress(ValueError, Warning), warnings.catch_warnings():
                warnings.simplefilter("error")
                return np.loadtxt(io.BytesIO(raw), dtype, None, delimiter, ndmin=2)
        return None

    def _read_any(self) -> np.ndarray:
        rows = [cells for _, cells in self._rows]
        filled = [row for row in rows if any(row)]
        if not rows:
            return np.zeros((0, 0), np.int64)
        width = len((filled or rows)[0]) or 1
        if self._blank_rows is None:  # Spreadsheets add empty columns.
            width = max(i for i, cell in enumerate(rows[0]) if cell) + 1
        elif width > 1 and not any(any(row[width - 1 :]) for row in rows):
            raise ValueError(
                f"{self.where(0)}: every line ends with {self._delimiter!r}. Remove it, or write "
                "nan if the last task really has no labels"
            )
        cells = []
        for i, row in enumerate(rows):
            if any(row) and (len(row) < width or any(row[width:])):
                raise ValueError(
                    f"{self.where(i)}: there are {len(row)} values, and the first line has "
                    f"{width} (separated by {self._delimiter!r})"
                )
            cells += row[:width] if any(row) else [""] * width
        numbers = to_numbers(
            cells,
            lambda i: self.where(i // width),
            missing=self._blank_rows is not None,
            hint="; this file holds only numbers, with no header",
        )
        return numbers.reshape(len(rows), width)

    @functools.cached_property
    def _rows(self) -> list[tuple[int, list[str]]]:
        every = list(split_rows(self._text, self._delimiter, self.label))
        filled = [row for row in every if any(row[1])]
        if self._blank_rows is None or len(filled) >= self._blank_rows:
            return filled
        marked = [row for row in every if row[1]]  # "," and "" say that a row is meant
        if len(marked) == self._blank_rows:
            return marked
        if len(every) > self._blank_rows and any(any(c) for _, c in every[self._blank_rows :]):
            raise ValueError(
                f"{self.label} has {len(filled)} labels on {len(every)} lines for "
                f"{self._blank_rows} graphs, so missing labels cannot be told from blank lines; "
                "remove the blank lines, or write nan for a missing label"
            )
        return every[: self._blank_rows]

    def where(self, row: int) -> str:
        """The file and line of a row; past the last row, the line that would come next."""
        line = self._rows[row][0] if row < len(self._rows) else self._text.rstrip().count("\n") + 2
        return f"{self.label}, line {line if self._rows else 1}"

    def expect(self, rows: int, reason: str) -> "Matrix":
        """Raise unless there are `rows` rows; `reason` says who asks for so many."""
        if len(self.values) != rows:
            fault = "ends early" if len(self.values) < rows else "goes on too long"
            raise ValueError(
                f"{self.where(min(rows, len(self.values)))}: the file {fault}, with "
                f"{len(self.values)} rows; {reason}"
            )
        return self

    def integers(self, columns: int) -> np.ndarray:
        """The values as int64 `[rows, columns]`."""
        if len(self.values) and self.values.shape[1] != columns:
            raise ValueError(
                f"{self.where(0)}: there are {self.values.shape[1]} values, and {columns} "
                "belong on each line"
            )
        values = self.values.reshape(-1, columns)
        if values.dtype.kind == "f":
            self.refuse(
                ~((values == np.floor(values)) & (abs(values) < 2**53)), "is no usable integer"
            )
        return values.astype(np.int64)

    def features(self) -> np.ndarray:
        """The values as int32 or float32, or as int64 if they need it."""
        return narrow(self.values, self.where)

    def floats(self) -> np.ndarray:
        return narrow(self.values.astype(np.float64), self.where)

    def refuse(self, bad: np.ndarray, fault: str) -> None:
        """Raise for the first value at which `bad` is true."""
        if bad.any():
            row, column = np.argwhere(bad.reshape(len(bad), -1))[0]
            raise ValueError(f"{self.where(row)}: {self.values[row, column]} {fault}")
