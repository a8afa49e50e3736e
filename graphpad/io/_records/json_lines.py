"""Records in JSON Lines, turned into columns block by block."""

import json
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from .._shared.files import Files
from .._shared.places import Places
from .columns import RecordColumns, columns_of

Column: TypeAlias = tuple[np.ndarray, np.ndarray | None]


def read_json_lines(files: Files) -> RecordColumns:
    """Only one block's rows are Python objects at a time."""
    places, label = Places(), files.label()
    parts: list[tuple[range, dict[str, Column | ValueError]]] = []
    for rows, lines in _blocks(files):
        start = places.num_rows
        places.add(label, lines)
        block = columns_of(rows, lambda row, start=start: places.where(start + row))  # type: ignore[misc]
        parts.append((range(start, places.num_rows), _read_all(block)))
    if not parts:
        raise ValueError(f"{label}, line 1: there are no rows")

    def read(name: str) -> Column:
        found = []
        for rows, columns in parts:
            column = columns.get(name, (np.ones(len(rows)), None) if name == "weight" else None)
            if column is None:
                raise ValueError(f'{places.where(rows.start)}: "{name}" is missing or null')
            if isinstance(column, ValueError):
                raise column
            found.append(column)
        return _joined(found)

    return RecordColumns({name for _, columns in parts for name in columns}, read, places.where)


def _blocks(files: Files) -> Iterator[tuple[list[Any], np.ndarray]]:
    for first, text in files.blocks():
        rows, lines = [], []
        for number, line in enumerate([] if text.isspace() else text.split("\n"), first):
            if not line.strip():
                continue
            try:
                rows.append(json.loads(line))
            except (RecursionError, ValueError) as error:
                raise ValueError(
                    f"{files.label()}, line {number}: this is not one JSON object on one line "
                    f"({getattr(error, 'msg', error)})"
                ) from None
            lines.append(number)
        if rows:
            yield rows, np.array(lines)


def _read_all(block: RecordColumns) -> dict[str, Column | ValueError]:
    """A column's fault waits until it is asked for, as it may be one that the schema refuses."""
    columns: dict[str, Column | ValueError] = {}
    for name in block.names:
        try:
            columns[name] = block.read(name)
        except ValueError as error:
            columns[name] = ValueError(str(error))  # Its traceback would keep the rows alive.
    return columns


def _joined(parts: list[Column]) -> Column:
    """Integers beside floats stay objects, so that none is rounded."""
    arrays = [values for values, _ in parts if len(values)] or [parts[0][0]]
    values = np.concatenate(arrays, dtype=object if len({a.dtype for a in arrays}) > 1 else None)
    lengths = [lengths for _, lengths in parts if lengths is not None]
    return values, np.concatenate(lengths) if lengths else None
