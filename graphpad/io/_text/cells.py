"""The cells of a line, as the `csv` module divides them."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][+-]?\d+)?")
SPREADSHEET_ERROR = re.compile(r"#N/A\b|#[A-Z/0]{3,}[!?]")
BOM = "\ufeff"  # Parts that were joined into one file may each start with one.

_SEPARATORS = ";\t,| "


class Line(NamedTuple):
    number: int
    text: str


def separators_of(line: str) -> list[str]:
    """What may separate the cells of a line, the likeliest first."""
    bare = re.sub(r'"[^"]*"', "x", line).strip()
    found = [mark for mark in _SEPARATORS if mark in bare]
    if re.search(r",\s*\t|\t\s*,", bare) and ";" not in bare:  # These tabs only align.
        found.insert(0, ",")
    return list(dict.fromkeys([*found, ",", *(_SEPARATORS if '"' in line else "")]))


def split_cells(
    lines: Iterable[str], separator: str, *, strict: bool = False
) -> Iterator[list[str]]:
    """The cells of each row. As a separator, a space stands for any run of spaces and tabs."""
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 27))  # Our own limits are lower.
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    ended = (line + "\n" for line in lines)
    for cells in csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=strict):
        yield list(map(str.strip, cells))


def cells_of(line: str, separator: str) -> list[str]:
    return next(split_cells([line], separator))


def sample_of(lines: Sequence[Line], separator: str) -> list[list[str]]:
    """The cells of the rows among these lines, up to any quote that is not closed."""
    texts = (line.text for line in lines if not line.text.lstrip().startswith("#"))
    return list(filter(any, split_cells(texts, separator)))


def filled(cells: list[str]) -> list[str]:
    """The cells up to the last that is filled. Spreadsheets add empty ones."""
    return cells[: next((at for at in range(len(cells), 0, -1) if cells[at - 1]), 0)]


def has_width(cells: list[str], width: int) -> bool:
    """Whether there are `width` cells, not counting any empty ones after those."""
    return len(cells) >= width and not any(cells[width:])
