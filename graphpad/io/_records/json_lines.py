"""Records in JSON Lines, turned into columns block by block."""

import json
from typing import Any, NamedTuple

import numpy as np

from .._shared.files import Files
from .._shared.places import Places
from .columns import Flattened, RecordColumns, columns_of


class _ReadRows(NamedTuple):
    """The columns of one block, each as its values or its fault."""

    rows: range
    columns: dict[str, Flattened | ValueError]


def read_json_lines(files: Files) -> RecordColumns:
    """Only one block's rows are Python objects at a time."""
    places, label = Places(), files.label()
    parts: list[_ReadRows] = []
    for first, text in files.blocks():
        rows, lines = _parsed(text, first, label)
        if rows:
            places.add(label, lines)
            parts.append(_by_column(rows, places))
    if not parts:
        raise ValueError(f"{label}, line 1: there are no rows")

    def read(name: str) -> Flattened:
        found = []
        for rows, columns in parts:
            column = columns.get(name)
            if column is None and name == "weight":
                column = Flattened(np.ones(len(rows)), None)
            if column is None:
                raise ValueError(f'{places.where(rows.start)}: "{name}" is missing or null')
            if isinstance(column, ValueError):
                raise column
            found.append(column)
        return _joined(found)

    return RecordColumns({name for part in parts for name in part.columns}, read, places.where)


def _parsed(text: str, first_line: int, label: str) -> tuple[list[Any], np.ndarray]:
    """A block's objects, and the number of the line that each is on."""
    rows, lines = [], []
    for number, line in enumerate([] if text.isspace() else text.split("\n"), first_line):
        if not line.strip():
            continue
        try:
            rows.append(json.loads(line))
        except (RecursionError, ValueError) as error:
            raise ValueError(
                f"{label}, line {number}: this is not one JSON object on one line "
                f"({getattr(error, 'msg', error)})"
            ) from None
        lines.append(number)
    return rows, np.array(lines)


def _by_column(rows: list[Any], places: Places) -> _ReadRows:
    """The rows that were the last to be added to `places`.

    A column's fault waits until it is asked for, as it may be one that the schema refuses.
    """
    start = places.num_rows - len(rows)
    block = columns_of(rows, lambda row: places.where(start + row))
    columns: dict[str, Flattened | ValueError] = {}
    for name in block.names:
        try:
            columns[name] = block.read(name)
        except ValueError as error:
            columns[name] = ValueError(str(error))  # Its traceback would keep the rows alive.
    return _ReadRows(range(start, places.num_rows), columns)


def _joined(parts: list[Flattened]) -> Flattened:
    """Integers beside floats stay objects, so that none is rounded."""
    arrays = [part.values for part in parts if len(part.values)] or [parts[0].values]
    values = np.concatenate(arrays, dtype=object if len({a.dtype for a in arrays}) > 1 else None)
    lengths = [part.lengths for part in parts if part.lengths is not None]
    return Flattened(values, np.concatenate(lengths) if lengths else None)
