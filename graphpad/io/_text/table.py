"""A table in delimited text, in one file or in parts."""

from collections.abc import Sequence

import numpy as np

from .._shared.keys import Coded, Keys
from .._shared.places import Places
from .columns import read_columns
from .layout import TextLayout
from .numbers import NumberColumn


class TextTable:
    """Its columns' names are known from the start, and its rows once it has been read."""

    def __init__(self, label: str, layouts: Sequence[TextLayout]) -> None:
        self.label, self.layouts, self.names = label, layouts, layouts[0].names
        self.num_rows, self._places = 0, Places()
        for part in layouts:
            if part.names != self.names:
                raise ValueError(
                    f"{part.label} has the columns {part.names}, and {layouts[0].label} has "
                    f"{self.names}; the files in a folder must be parts of one table"
                )

    def where(self, row: int) -> str:
        return self._places.where(row)

    def read(
        self, keys: Sequence[int], numbers: Sequence[NumberColumn], decimal: str | None = None
    ) -> tuple[list[Keys], list[np.ndarray]]:
        """The columns at some positions as ids or names, and other columns as numbers."""
        collected = read_columns(self.layouts, keys, numbers, decimal=decimal)
        self.num_rows, self._places = collected.places.num_rows, collected.places
        # Each collector's chunks are freed as soon as they are joined.
        features = [collected.numbers.pop(column.at).feature() for column in numbers]
        found = [collected.keys.pop(at).keys() for at in keys]
        if not numbers:
            for at, column in zip(keys, found, strict=True):
                self._check_repeats(self.names[at], column)
        return found, features

    def _check_repeats(self, name: str, column: Keys) -> None:
        """A row that equals the header was left out. It may be a row if its words are ids too."""
        part = next((part for part in self.layouts if part.repeats), None)
        if part and isinstance(column, Coded) and name.lower() in map(str.lower, column.names):
            raise ValueError(
                f"{part.label}, line {part.repeats[0]}: this may be the header again, or a row, as "
                f'"{name}" is a value too. Remove the line, or give the column another name.'
            )
