"""Passing the cells of a file's rows to the readers of its columns."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from .rows import Block, Places, Rows

_FEW = 64


class WrongWidth(ValueError):
    """A row has too few cells, or too many."""


class Reader(Protocol):
    """Collects one column, or several that make one feature."""

    def dtype_for(self, block: Block) -> type:
        """What the parser should try to make of the cells. `object` asks for their text."""

    def add(self, cells: np.ndarray) -> None:
        """Take the next `[rows, columns]` cells, in that dtype, or as text if they did not fit."""


def scan(
    sources: Iterable[Rows],
    readers: Sequence[Reader | None],
    places: Places,
    expected: str,
) -> None:
    """Read all the rows, and note in `places` where each lies.

    Args:
        sources: The rows of one file, or of a table's parts.
        readers: One for each column. The cells of a column with `None` are not kept.
        places: Where the rows' lines go.
        expected: Says in a message why each row should have so many cells.
    """
    runs = [(reader, len(list(run))) for reader, run in itertools.groupby(readers)]
    fields: dict[Reader, list[str]] = {}
    for number, (reader, _) in enumerate(runs):
        if reader is not None:
            fields.setdefault(reader, []).append(str(number))

    def row_dtype(kinds: dict[Reader, type]) -> np.dtype:
        # The parser cuts a cell down to one character for "U1", so an ignored one costs nothing.
        columns = ((kinds[reader] if reader else "U1", width) for reader, width in runs)
        return np.dtype([(str(i), kind, (width,)) for i, (kind, width) in enumerate(columns)])

    as_text = row_dtype(dict.fromkeys(fields, object))
    for source in sources:
        for block in _with_a_short_start(source):
            places.add(source.label, block.lines)
            typed = row_dtype({reader: reader.dtype_for(block) for reader in fields})
            table = _parse(source, block, [typed, as_text], len(readers), expected)
            for reader, names in fields.items():
                reader.add(np.concatenate([table[name] for name in names], axis=1))


def _with_a_short_start(source: Rows) -> Iterator[Block]:
    """Text is slow to convert, so the readers learn their columns' dtypes from a few rows."""
    blocks = iter(source)
    for block in itertools.islice(blocks, 1):
        for part in (slice(_FEW), slice(_FEW, None)):
            if block.rows[part]:
                yield Block(block.rows[part], block.lines[part], block.text)
    yield from blocks


def _parse(
    source: Rows, block: Block, dtypes: list[np.dtype], width: int, expected: str
) -> np.ndarray:
    """The block in the first of two dtypes if its cells allow that, and else in the second."""
    dialect, rows = source.dialect, block.rows
    if len(dialect.cells(rows[0])) != width:
        rows = _cut(source, block, width, expected)
    for dtype in dtypes:
        try:
            return dialect.parse(rows, dtype)
        except ValueError:
            continue
    return dialect.parse(_cut(source, block, width, expected), dtypes[-1])


def _cut(source: Rows, block: Block, width: int, expected: str) -> list[str]:
    """The rows without the empty cells that spreadsheets add. Any other width is a fault."""
    rows = source.dialect.cut(block.rows, width)
    if None in rows:
        at = rows.index(None)
        count = len(source.dialect.cells(block.rows[at]))
        hint = '; a comment starts with "# "' if block.rows[at].startswith("#") else ""
        raise WrongWidth(
            f"{source.label}, line {block.lines[at]}: there are {count} values in "
            f"{block.rows[at]!r:.60}, and {expected} (separated by "
            f"{source.dialect.delimiter!r}){hint}"
        )
    return [row or "" for row in rows]
