"""One table with a header, from delimited text or from Parquet."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ._cells import delimiter_of, narrow, split_rows, to_numbers
from ._files import Files, PathLike
from ._parquet import flatten, is_parquet, read_parquet

_HINT = "; to leave this column out, name it in ignore"


def key_of(name: str) -> str:
    """Column names are matched, and features named, in lower case with `_` between words."""
    return "_".join(name.lower().replace("-", " ").split())


class Sheet:
    """Named columns, and the place that each row came from."""

    def __init__(self, path: PathLike, max_unpacked_bytes: int) -> None:
        self.path = path
        self._lines: list[int] | None = None
        if is_parquet(path):
            table = read_parquet(path, max_unpacked_bytes)
            names, columns, self.num_rows = table.column_names, table.columns, table.num_rows
        else:
            names, columns = self._split(Files(path, max_unpacked_bytes).text())
        self._columns: dict[str, Any] = {}
        for name, column in zip(map(key_of, names), columns, strict=True):
            if name in self._columns:
                raise ValueError(f'{path} has two columns called "{name}"; rename one')
            # Spreadsheets add empty columns, and pandas its row numbers, under no name.
            if name and not name.startswith("__index_level_"):
                self._columns[name] = column
            elif not name and any(column) and list(column) != list(map(str, range(len(column)))):
                raise ValueError(f"{path} has a column with values and no name in the header")

    def _split(self, text: str) -> tuple[list[str], list[Any]]:
        delimiter = delimiter_of(text)
        rows = [row for row in split_rows(text, delimiter, str(self.path)) if any(row[1])]
        if not rows:
            raise ValueError(f"{self.path} is empty; it needs at least a header")
        (first, header), *body = rows
        named = max(i for i, name in enumerate(header) if name) + 1
        for line, cells in body:
            if len(cells) < named or any(cells[named:]):
                raise ValueError(
                    f"{self.path}, line {line}: there are {len(cells)} values, and the header on "
                    f"line {first} has {named}: {header} (separated by {delimiter!r})"
                )
        self._lines, self.num_rows = [line for line, _ in body], len(body)
        return header[:named], [[cells[i] for _, cells in body] for i in range(named)]

    def __contains__(self, name: str) -> bool:
        return key_of(name) in self._columns

    def where(self, row: int) -> str:
        place = f"row {row + 1}" if self._lines is None else f"line {self._lines[row]}"
        return f"{self.path}, {place}"

    def take_ids(self, name: str, option: str) -> list[Any]:
        """Remove a column of ids, which the caller's `option` names, and return its values."""
        if name not in self:
            raise ValueError(
                f'{self.path} has no column "{name}"; its header has {list(self._columns)}. '
                f"Say which column to use with {option}."
            )
        column = self._columns.pop(key_of(name))
        ids = column if self._lines is not None else flatten(column, self.path, name)[0].tolist()
        if len(ids) != self.num_rows:
            raise ValueError(f'{self.path}: "{name}" holds lists, and an id is a single value')
        if "" in ids:
            raise ValueError(f'{self.where(ids.index(""))}: "{name}" is empty')
        return ids

    def features(self, ignore: Iterable[str]) -> dict[str, np.ndarray]:
        """The remaining columns as arrays."""
        skipped = set(map(key_of, ignore))
        return {name: self._numbers(name) for name in self._columns if name not in skipped}

    def _numbers(self, name: str) -> np.ndarray:
        def where(row: int) -> str:
            return f'{self.where(row)}, column "{name}"'

        column = self._columns[name]
        if self._lines is not None:
            if column and all(cell.lower() in ("true", "false") for cell in column):
                return np.array([cell.lower() == "true" for cell in column])
            return narrow(to_numbers(column, where, missing=True, hint=_HINT), where)
        values, lengths = flatten(column, self.path, name)
        if values.dtype.kind not in "biuf":
            raise ValueError(f'{self.path}: "{name}" holds {column.type}, not numbers{_HINT}')
        if lengths is None:
            return values
        for row in np.flatnonzero(lengths != lengths[:1])[:1]:
            raise ValueError(
                f"{where(row)}: the list has {lengths[row]} values, and the first has {lengths[0]}"
            )
        return values.reshape(len(lengths), lengths.max(initial=0))
