"""OGB's labels: numbers, of which any may be missing, or else words."""

import re

import numpy as np

from .._shared.files import Files
from .._shared.narrow import with_gaps
from .._text.cells import filled
from .._text.head import head_of
from .._text.layout import Row, TextLayout
from .._text.matrix import Matrix
from .._text.numbers import NotANumber, NumberCollector, Spelling


def numeric_labels(files: Files, name: str, rows: int, reason: str) -> np.ndarray:
    """`[rows, tasks]`, where `reason` says who asks for so many rows.

    Blank lines are rows of NaN, if that gives the right number.
    """
    matrix = Matrix(files, name, gaps=True)
    layout, values = matrix.layout, matrix.features()
    if matrix.width > 1 and len(matrix) and not any(row.cells[-1] for row in layout.all_rows()):
        raise ValueError(
            f"{matrix.where(0)}: every line ends with {layout.separator!r}. Remove it, or "
            "write nan if the last task really has no labels"
        )
    if len(matrix) == rows and layout.empty_rows and matrix.starts_like_a_header():
        raise ValueError(
            f"{matrix.label} has more than {rows} rows, as line {layout.empty_rows[0]} is "
            f"a row of missing labels; {reason}{matrix.header_hint()}"
        )
    lines = _lines_of_rows(matrix, rows) if len(matrix) < rows else None
    if lines is None:
        matrix.expect(rows, reason)
        return values
    spread = np.zeros((rows, matrix.width), values.dtype)
    gaps = np.ones((rows, matrix.width), bool)
    present = np.searchsorted(lines, matrix.places.lines())
    spread[present], gaps[present] = values, False
    if values.dtype.kind == "f":
        return np.where(gaps, np.nan, spread)
    return with_gaps(spread, gaps, lambda row: f"{matrix.label}, line {lines[row]}")


def _lines_of_rows(matrix: Matrix, rows: int) -> np.ndarray | None:
    """The lines that are rows, blank ones included, or `None` if there are too few."""
    blocks = matrix.layout.files.blocks(matrix.layout.name)
    starts = [line[:1] for block in blocks for line in block.text.split("\n")[:-1]]
    counted = np.flatnonzero([start != "#" for start in starts])  # Comments are no rows.
    counted = np.union1d(counted + 1, matrix.places.lines())
    marked = counted[np.array(starts, bool)[counted - 1]]
    if len(marked) == rows:  # A line such as `,` or `""` says that a row is meant.
        return marked
    if len(counted) < rows:
        return None
    if len(matrix) and matrix.places.line(len(matrix) - 1) > counted[rows - 1]:
        raise ValueError(
            f"{matrix.label} has {len(matrix)} labels on {len(starts)} lines for {rows} graphs, "
            "so missing labels cannot be told from blank lines; remove the blank lines, or "
            "write nan for a missing label"
        )
    return counted[:rows]


def has_words(files: Files, name: str) -> bool:
    """Whether most labels start with a word, as in ogbg-code2. One such line is just a fault."""
    words, head = 0, head_of(files, name)[:100]
    for line in head:
        first = re.split(r"[\s,;|]", line.text.replace('"', "").strip())[0]
        try:
            NumberCollector("", str, Spelling(), "").add([first])
        except NotANumber:
            words += bool(re.match(r"[^\W\d]", first))
    return 2 * words > len(head)


def word_labels(files: Files, name: str, num_graphs: int) -> list[str]:
    rows = list(TextLayout(files, name, separator=",", start=1, names=[""]).all_rows())
    if len(rows) != num_graphs:
        raise ValueError(
            f"{files.label(name)} has {len(rows)} labels that are words, and there are "
            f"{num_graphs} graphs; it needs a line for each, and no header"
        )
    return list(map(_whole_line, rows))


def _whole_line(row: Row) -> str:
    """A label may have commas, in quotes or not."""
    return ",".join(filled(row.cells)) if '"' in row.line.text else row.line.text.strip(" \t,")
