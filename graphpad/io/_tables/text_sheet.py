"""A table in delimited text, in one file or in parts."""

from collections.abc import Sequence

from .._shared.keys import Coded, Keys
from .._shared.narrow import Where
from .._text.columns import ColumnCollector, read_columns
from .._text.names import KeyCollector
from .._text.numbers import NumberCollector
from .._text.places import Places
from .._text.rows import TextLayout
from .sheet import FeatureValues, NumberColumn


class TextSheet:
    is_text = True

    def __init__(self, label: str, parts: Sequence[TextLayout]) -> None:
        self.label, self.names, self.num_rows = label, parts[0].names, 0
        self.parts, self._places = parts, Places()
        for part in parts:
            if part.names != self.names:
                raise ValueError(
                    f"{part.label} has the columns {part.names}, and {parts[0].label} has "
                    f"{self.names}; the files in a folder must be parts of one table"
                )

    def where(self, row: int) -> str:
        return self._places.where(row)

    def read(
        self, keys: Sequence[int], numbers: Sequence[NumberColumn], decimal: str | None = None
    ) -> tuple[list[Keys], list[FeatureValues]]:
        of_keys, of_numbers = dict[int, KeyCollector](), dict[int, NumberCollector]()

        def collectors(places: Places) -> list[ColumnCollector]:
            self._places = places
            of_keys.update({at: KeyCollector(self._where_in(at), decimal) for at in keys})
            of_numbers.update({wanted.at: self._numbers(wanted) for wanted in numbers})
            return [of_keys.get(at) or of_numbers.get(at) for at in range(len(self.names))]

        is_european = read_columns(self.parts, collectors, may_stop_early=True)
        self.num_rows = self._places.num_rows
        # Each collector's chunks are freed as soon as they are joined.
        features: list[FeatureValues] = [of_numbers.pop(wanted.at).feature() for wanted in numbers]
        found = [of_keys.pop(at).keys(is_european=is_european) for at in keys]
        for at, column in zip(keys, found, strict=True) if not numbers else ():
            self._check_repeats(self.names[at], column)
        return found, features

    def _check_repeats(self, name: str, column: Keys) -> None:
        """A row that equals the header was left out. It may be a row if its words are ids too."""
        part = next((part for part in self.parts if part.repeats), None)
        if part and isinstance(column, Coded) and name.lower() in map(str.lower, column.names):
            raise ValueError(
                f"{part.label}, line {part.repeats[0]}: this may be the header again, or a row, as "
                f'"{name}" is a value too. Remove the line, or give the column another name.'
            )

    def _numbers(self, wanted: NumberColumn) -> NumberCollector:
        at = wanted.at
        return NumberCollector(self.names[at], self._where_in(at), wanted.spelling, wanted.hint)

    def _where_in(self, at: int) -> Where:
        return lambda row: f'{self.where(row)}, column "{self.names[at]}"'
