"""The columns of a file, which pandas parses a block at a time, on several threads.

pandas skips or fills in odd lines without a word, and does not say where a row lay. So its result
is used as it is only if each line of the block is one whole row. Any other block is tidied first.
That is many times slower, and is needed for line breaks in quotes, short rows and repeated headers.
A column that pandas may have changed, such as one with the id `007`, is parsed again as text.
"""

import collections
import contextlib
import csv
import enum
import io
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core.threads import ahead_of_use
from .._shared.files import TextBlock, count_lines
from .cells import Line, has_width
from .layout import Row, TextLayout

ESCAPED_QUOTES = (
    'a quote must be written twice, and not as \\". Save the file so (in Spark, with escape set to '
    "a quote), or read it with pandas' escapechar and pass the data frame"
)

_TIDIED_SIZE = 1 << 21


class WrongWidth(ValueError):
    """A row has too few cells, or too many."""


class ParseAs(enum.Enum):
    """What a column may be parsed as. It comes as text if that would lose anything."""

    NOTHING = enum.auto()
    TEXT = enum.auto()
    KEYS = enum.auto()  # integers that are spelled in the usual way, or short text as bytes
    INTEGERS = enum.auto()
    NUMBERS = enum.auto()


class ParsedRows(NamedTuple):
    """Some rows. Each column is a NumPy array, or a pandas `Series` of text."""

    lines: range | np.ndarray  # the number of the line on which each row starts
    columns: list[Any]


class BlockParser:
    """Reads one file.

    Args:
        layout: How it holds its rows.
        uses: What each column is for. The caller may change it as the blocks come.
        decimal: The decimal mark that pandas is to expect.
        missing: The words, in lower case, that stand for NaN among numbers.
        fewest: The fewest cells that a row may have. Those that it lacks are empty.
    """

    def __init__(
        self,
        layout: TextLayout,
        uses: Sequence[ParseAs],
        decimal: str,
        missing: Collection[str],
        fewest: int,
    ) -> None:
        self._layout, self._uses, self._decimal, self._fewest = layout, uses, decimal, fewest
        spellings = [x for word in missing for x in (word, word.upper(), word.title(), "NaN")]
        numeric = [at for at, use in enumerate(uses) if use in (ParseAs.INTEGERS, ParseAs.NUMBERS)]
        self._missing = {at: {*spellings} for at in numeric}
        # A dtype of one byte makes a column cost next to nothing, and still shows empty cells.
        self._bytes = {at: np.dtype("S1") for at, use in enumerate(uses) if use is ParseAs.NOTHING}
        for at, use in enumerate(uses):
            if use is not ParseAs.KEYS:
                continue
            cells = [row[at].encode() for row in layout.sample if at < len(row)]
            if not all(map(bytes.isdigit, cells)) and (longest := max(map(len, cells))) < 60:
                self._bytes[at] = np.dtype(f"S{(longest + 11) // 8 * 8}")
        self._short: collections.deque[Row] = collections.deque(maxlen=2)  # the latest short rows

    def __iter__(self) -> Iterator[ParsedRows]:
        attempts, last_line = ahead_of_use(self._attempt, self._layout.blocks()), 0
        with contextlib.closing(attempts):
            for text, plain in attempts:
                following = (later for later, _ in attempts)
                for block in [plain] if plain else self._tidied(text, following):
                    last_line = block.lines[-1]
                    yield block
        self._check_last_row(last_line)

    def _check_last_row(self, line: int) -> None:
        """The last row may stop early only if the short row before it stops at the same cell."""
        if not self._short or self._short[-1].line.number != line:
            return
        *earlier, last = self._short
        if not earlier or len(earlier[0].cells) != len(last.cells):
            raise self._wrong_width(last, "; the file may have been cut short")

    def _attempt(self, block: TextBlock) -> ParsedRows | None:
        """The block, if each of its lines is one whole row, or is blank or a comment."""
        first, text = block
        if not text.strip(" \n"):
            return None
        has_comments = "#" in text and bool(re.search(r"\n *#", "\n" + text))
        numbers = range(first, first + count_lines(text.encode()))
        if not has_comments and (plain := self._if_plain(text, numbers)):
            return plain
        lines = text.split("\n")[:-1]
        is_row = np.array([bool(line.strip(" ")) for line in lines])
        if has_comments:
            try:
                for at, line in enumerate(lines):
                    if "#" in line:
                        is_row[at] = not self._layout.is_comment(Line(first + at, line))
            except ValueError:  # The line may lie in quotes.
                return None
        if not is_row.any() or (is_row.all() and not has_comments):
            return None
        kept = "\n".join(itertools.compress(lines, is_row.tolist())) + "\n"
        return self._if_plain(kept, first + np.flatnonzero(is_row))

    def _if_plain(self, text: str, lines: range | np.ndarray) -> ParsedRows | None:
        separator, width = self._layout.separator, len(self._uses)
        data = text.encode()
        try:
            frame = self._parse(data, separator)
        except ValueError:
            return None
        columns = [column for _, column in frame.items()]
        if len(frame) != len(lines) or len(columns) < width:
            return None
        if not all(_is_empty(column).all() for column in columns[width:]):
            return None
        suspects = np.flatnonzero(_is_empty(columns[width - 1]))  # pandas fills up short rows.
        if len(suspects) and _count_cells(data, separator) != frame.size:
            return None
        if _has_empty_row(columns, suspects):
            return None
        has_words = not all(isinstance(x.dtype, np.dtype) and x.dtype.kind != "S" for x in columns)
        if has_words and self._layout.may_repeat_header(text):
            return None
        return ParsedRows(lines, self._exact(columns[:width], data, separator))

    def _tidied(self, block: TextBlock, following: Iterator[TextBlock]) -> Iterator[ParsedRows]:
        """Write the rows again with one cell for each column, and parse that."""
        width, lines, text = len(self._uses), list[int](), io.StringIO()
        writer = csv.writer(text, delimiter=";", lineterminator="\n")

        def parsed() -> ParsedRows:
            data = text.getvalue().encode()
            columns = [column for _, column in self._parse(data, ";").items()]
            return ParsedRows(np.array(lines), self._exact(columns, data, ";"))

        for row in self._layout.rows(block, following):
            if self._fewest <= len(row.cells) < width:
                self._short.append(row)
            elif not has_width(row.cells, width):
                raise self._wrong_width(row)
            writer.writerow(row.cells[:width] + [""] * (width - len(row.cells)))
            lines.append(row.line.number)
            if text.tell() > _TIDIED_SIZE:
                yield parsed()
                lines.clear()
                text.truncate(text.seek(0))
        if lines:
            yield parsed()

    def _parse(self, data: bytes, separator: str, as_text: Sequence[int] | None = None) -> Any:
        import pandas as pd

        texts = as_text or [at for at, use in enumerate(self._uses) if use is ParseAs.TEXT]
        return pd.read_csv(
            io.BytesIO(data),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            usecols=as_text,
            dtype=self._bytes | dict.fromkeys(texts, pd.StringDtype(na_value=np.nan)),
            decimal=self._decimal,
            keep_default_na=False,
            na_values={} if as_text else self._missing,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )

    def _exact(self, columns: list[Any], data: bytes, separator: str) -> list[Any]:
        """The columns, with text in place of any that pandas may have changed."""
        uses = list(self._uses)
        columns = [x.to_numpy() if isinstance(x.dtype, np.dtype) else x for x in columns]
        typed = [at for at, x in enumerate(columns) if isinstance(x, np.ndarray)]
        has_keys = any(uses[at] is ParseAs.KEYS and columns[at].dtype == np.int64 for at in typed)
        is_odd = has_keys and _has_odd_integers(data, separator, self._decimal)
        if doubted := [at for at in typed if not _is_exact(columns[at], uses[at], is_odd)]:
            for at, column in self._parse(data, separator, doubted).items():
                columns[at] = column
        return columns

    def _wrong_width(self, row: Row, hint: str = "") -> WrongWidth:
        layout, (number, text) = self._layout, row.line
        if '\\"' in text:
            hint = f"; {ESCAPED_QUOTES}"
        elif text.startswith("#"):
            hint = '; a comment starts with "# "'
        return WrongWidth(
            f"{layout.label}, line {number}: there are {len(row.cells)} values in {text!r:.60}, "
            f"and {layout.reason} (separated by {layout.separator!r}){hint}"
        )


def _is_exact(values: np.ndarray, use: ParseAs, has_odd_integers: bool) -> bool:
    if use is ParseAs.KEYS and values.dtype.kind == "S":  # One that fills its room may be cut off.
        return np.strings.str_len(values).max() < values.itemsize
    if use is ParseAs.KEYS:
        return values.dtype == np.int64 and not has_odd_integers
    if values.dtype == np.float64:  # With a gap among them, integers become floats.
        return use is ParseAs.NUMBERS and not (np.abs(values) >= 2**53).any()
    return values.dtype.kind in "biS"


def _is_empty(column: Any) -> np.ndarray:
    if not isinstance(column.dtype, np.dtype):
        return (column.isna() | (column.str.strip() == "")).to_numpy()
    if column.dtype.kind == "S":
        return (column.to_numpy() == b"") | (column.to_numpy() == b"\t")
    return column.isna().to_numpy()


def _has_empty_row(columns: list[Any], rows: np.ndarray) -> bool:
    for column in columns:
        rows = rows[_is_empty(column.iloc[rows])] if len(rows) else rows
    return len(rows) > 0


def _count_cells(data: bytes, separator: str) -> int:
    """Each cell ends at a separator or a line break that is not in quotes."""
    codes = np.frombuffer(data, np.uint8)
    is_end = (codes == ord(separator)) | (codes == ord("\n"))
    if separator == " ":
        is_end |= codes == ord("\t")
        is_end[1:] &= ~is_end[:-1]
        is_end[0] = False
    if (is_quote := codes == ord('"')).any():
        is_end &= ~np.logical_xor.accumulate(is_quote)
    return int(np.count_nonzero(is_end))


def _has_odd_integers(data: bytes, separator: str, decimal: str) -> bool:
    """Whether a cell may be like 007, +7 or -0, whose spelling is lost in an integer."""
    unpadded = data if separator == " " else data.replace(b" ", b"")
    codes = np.frombuffer(b"\n%b\n" % unpadded, np.uint8)
    before, first, second, third = codes[:-3], codes[1:-2], codes[2:-1], codes[3:]
    is_odd = (first == ord("0")) & (second - np.uint8(ord("0")) < 10)
    if b"+" in data or b"-" in data:
        is_odd |= first == ord("+")
        is_whole = (third != ord(decimal)) | (third == ord(separator))
        is_odd |= (first == ord("-")) & (second == ord("0")) & is_whole
    return bool((is_odd & ((before <= ord('"')) | (before == ord(separator)))).any())
