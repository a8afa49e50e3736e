"""How a line divides into cells. NumPy divides it; the patterns here only find odd lines."""

import functools
import re
import warnings

import numpy as np
from numpy.typing import DTypeLike

DELIMITERS = ";\t,| "
_QUOTED = r'"(?:[^"]++|"")*+"'


def delimiter_of(line: str) -> str:
    """The likeliest separator in a line. A space stands for any run of spaces and tabs."""
    line = re.sub(r'"[^"]*"', "x", line.strip(" "))
    if re.search(r",\s*\t|\t\s*,", line) and ";" not in line:  # tabs that only align
        return ","
    found = (mark for mark in ";\t,|" if mark in (line.strip() if mark == "\t" else line))
    return next(found, " " if " " in line.strip() else ",")


class Dialect:
    """Cells that one delimiter separates. A cell in `"` may hold delimiters and line breaks."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter, mark = delimiter, re.escape(delimiter)
        if delimiter == " ":
            self._cell, self._gap = rf'\s*+(?:{_QUOTED}|[^\s"])\S*+', r"\s"
        else:
            self._cell, self._gap = rf' *+(?:{_QUOTED}|(?!"))[^{mark}]*+', mark
        # Each of these gives a match or None for a line.
        self.is_blank = re.compile(rf'(?:[\s{mark}]|"\s*"(?!"))*+').fullmatch
        self.is_closed = re.compile(rf"(?:{self._cell}(?:{self._gap}{self._cell})*+)?\s*").fullmatch
        self.goes_on_after_quote = re.compile(rf'(?:[^"]++|"")*+"(?!\s*(?:{self._gap}|$))').match
        self._padded = re.compile(rf"(^|{mark}) *({_QUOTED})")

    def parse(self, lines: list[str], dtype: DTypeLike) -> np.ndarray:
        """The rows of `lines`. A row that does not fit `dtype` is a `ValueError`."""
        dtype = np.dtype(dtype)
        with warnings.catch_warnings():
            # Before 2.3, NumPy cuts 1.5 down to the integer 1, with only this warning.
            warnings.simplefilter("error", DeprecationWarning)
            return np.loadtxt(
                lines,
                dtype,
                delimiter=self.delimiter.strip(" ") or None,
                comments=None,
                quotechar='"',
                ndmin=1 if dtype.names else 2,
            )

    def cells(self, line: str) -> list[str]:
        """The cells of one row, without the spaces around them."""
        if not line.strip():
            return []
        return [cell.strip() for cell in self.parse([self.unpadded(line)], object)[0]]

    def filled_cells(self, line: str) -> list[str]:
        """The cells up to the last that is filled. Spreadsheets add empty ones."""
        cells = self.cells(line)
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def unpadded(self, line: str) -> str:
        """The line with no spaces before an opening quote, which NumPy would take for text."""
        return self._padded.sub(r"\1\2", line) if self.delimiter != " " and ' "' in line else line

    def has_only_plain_quotes(self, text: str) -> bool:
        """Whether each quote opens a cell and is closed on its line, so that all lines are closed.

        This looks at a whole block at once, which is many times faster than `is_closed`.
        """
        codes = np.frombuffer(b"\n" + text.encode(), np.uint8)
        marks = np.flatnonzero((codes == ord('"')) | (codes == ord("\n")))
        is_quote = codes[marks] == ord('"')
        is_inside = np.logical_xor.accumulate(is_quote)
        before = codes[marks[is_quote & is_inside] - 1]  # A doubled quote closes and opens again.
        opens_a_cell = (
            (before == ord(self.delimiter)) | (before == ord("\n")) | (before == ord('"'))
        )
        return bool(opens_a_cell.all() and not (is_inside & ~is_quote).any())

    def cut(self, lines: list[str], width: int) -> list[str | None]:
        """Each line's first `width` cells; `None` if it has fewer, or more that are filled."""
        cells = rf"{self._cell}(?:{self._gap}{self._cell}){{{width - 1}}}"
        pattern = re.compile(rf'({cells})(?:\s|{self._gap}|"\s*"(?!"))*+')
        return [match and match[1] for match in map(pattern.fullmatch, lines)]


@functools.cache
def dialect_of(delimiter: str) -> Dialect:
    return Dialect(delimiter)
