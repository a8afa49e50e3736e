"""A table whose columns have types: Parquet, an Arrow table or a data frame."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._core.features.ragged import Ragged
from .._shared.dates import DateFormat, Dates, date_hint, unix_seconds
from .._shared.keys import MISSING, Coded, Keys, as_coded, coded, show_key
from .._shared.narrow import with_gaps
from .._shared.places import Where, row_of_value
from .._text.layout import TextLayout
from .._text.numbers import NotANumber, NumberCollector, NumberColumn, Spelling
from .sheet import FeatureValues


class TypedColumn(NamedTuple):
    """A column as it is stored.

    Attributes:
        values: Numbers, `datetime64`, or the text of anything else. `None` for such as a struct.
        type: Its type's name, for messages.
        gaps: Which numbers are null, if any are.
        lengths: The length of each row's list, if it holds lists. `values` has them end to end.
        is_decimal: Whether the text in `values` is that of decimal numbers.
    """

    values: np.ndarray | Coded | None
    type: str
    gaps: np.ndarray | None = None
    lengths: np.ndarray | None = None
    is_decimal: bool = False


class Piece(NamedTuple):
    """A run of a table's rows that messages name together, such as one file of several."""

    label: str
    num_rows: int


class TypedSheet:
    """`load` gives the columns at some positions."""

    layouts: Sequence[TextLayout] = ()

    def __init__(
        self,
        label: str,
        names: list[str],
        pieces: Sequence[Piece],
        load: Callable[[list[int]], Iterator[TypedColumn]],
    ) -> None:
        self.label, self.names, self._pieces, self._load = label, names, pieces, load
        self.num_rows = sum(piece.num_rows for piece in pieces)

    def where(self, row: int) -> str:
        for piece in self._pieces:
            if row < piece.num_rows:
                break
            row -= piece.num_rows
        return f"{piece.label}, row {row + 1}"

    def read(
        self, keys: Sequence[int], numbers: Sequence[NumberColumn], decimal: str | None = None
    ) -> tuple[list[Keys], list[FeatureValues]]:
        columns = self._load([*keys, *(wanted.at for wanted in numbers)])
        found = [self._keys(next(columns), self.names[at]) for at in keys]
        features, faults = [], []
        for wanted in numbers:
            try:
                features.append(self._numbers(next(columns), wanted))
            except NotANumber as fault:
                faults.append(fault)
        if faults:
            raise NotANumber.joined(faults)
        return found, features

    def _keys(self, column: TypedColumn, name: str) -> Keys:
        values, gaps = column.values, column.gaps
        if values is None or column.lengths is not None:
            raise ValueError(
                f'{self.label}: "{name}" holds {column.type}, but an id or a class is one value'
            )
        if isinstance(values, Coded):
            return values
        if values.dtype.kind == "M":
            gaps, values = np.isnat(values), np.datetime_as_string(values, "auto")
        if values.dtype.kind == "f":
            gaps = np.isnan(values)
            values = self._whole(np.where(gaps, 0, values), name)
        fit = values.dtype.kind in "iu" and values.max(initial=0) < 2**63
        keys = values.astype(np.int64, copy=False) if fit else as_coded(values)
        if gaps is None or not gaps.any():
            return keys
        codes, names = as_coded(keys)
        return coded(np.where(gaps, len(names), codes), [*names, ""])

    def _whole(self, values: np.ndarray, name: str) -> np.ndarray:
        """pandas turns integers into floats at the first gap, and leaves them so."""
        if not (np.isfinite(values) & (values == np.floor(values))).all():
            return values
        exact_below = 2 ** (np.finfo(values.dtype).nmant + 1)
        large = np.flatnonzero(abs(values.astype(np.float64)) >= exact_below)
        if len(large):
            raise ValueError(
                f'{self.where(large[0])}: "{name}" holds floats, and {values[large[0]]} is so '
                "large that it may have been rounded; store the column as integers or strings"
            )
        return values.astype(np.int64)

    def _numbers(self, column: TypedColumn, wanted: NumberColumn) -> FeatureValues:
        name, given = self.names[wanted.at], wanted.spelling.dates or DateFormat()
        values, gaps, lengths = column.values, column.gaps, column.lengths

        def where(at: int) -> str:
            row = at if lengths is None else row_of_value(lengths, at)
            return f'{self.where(row)}, column "{name}"'

        if isinstance(values, Coded) and column.is_decimal:
            exact = NumberCollector(name, where, Spelling(decimal="."), wanted.hint)
            exact.add(values.cells())
            return exact.exact()
        if given.named and isinstance(values, np.ndarray) and values.dtype.kind != "M":
            values, gaps = as_coded(self._keys(column, name)), None
        if not isinstance(values, np.ndarray):
            seconds = None if values is None else _seconds(values, name, given, where)
            if seconds is None:
                fault = self._no_numbers(name, column.type, values)
                raise NotANumber(fault + wanted.hint, name)
            return seconds
        if values.dtype.kind == "M":
            values = unix_seconds(values)
        elif gaps is not None and values.dtype.kind != "f":
            values = with_gaps(values, gaps, where)
        if lengths is None:
            return values
        if (lengths != lengths[:1]).any():
            return Ragged.from_lengths(values, [lengths])
        return values.reshape(len(lengths), lengths.max(initial=0))

    def _no_numbers(self, name: str, type: str, text: Coded | None) -> str:
        """One stray word makes a whole column text, so the message shows where it is."""
        example = dates = ""
        if text is not None:
            is_word = np.array([bool(re.search(r"[^\d.eE+-]", x)) for x in text.names], bool)
            if len(rows := np.flatnonzero(is_word[text.codes])):
                example = f", such as {show_key(text, rows[0])} ({self.where(rows[0])})"
            dates = date_hint(max(text.names[:2], key=len), name)
        return f'{self.label}: "{name}" holds {type}{example}, and not numbers{dates}'


def _seconds(text: Coded, name: str, given: DateFormat, where: Where) -> np.ndarray | None:
    """Text as Unix seconds, if it holds dates. Text that is all missing is NaN."""
    cells = [cell.strip() for cell in text.names]
    present = [code for code, cell in enumerate(cells) if cell.lower() not in MISSING]
    if not present:
        return np.full(len(text.codes), np.nan, np.float32)
    if (dates := Dates.like(cells[present[0]], name, given)) is None:
        return None
    dates.add([cells[code] for code in present], lambda at: where(text.first_row(present[at])))
    seconds = dates.seconds()
    if len(present) == len(cells):
        return seconds[text.codes]
    by_code = np.full(len(cells), np.nan)
    by_code[present] = seconds
    return by_code[text.codes]
