"""A table whose columns have types: Parquet, an Arrow table or a data frame."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._core.features.ragged import Ragged
from .._shared.dates import DateFormat, Dates, date_hint, unix_seconds
from .._shared.keys import MISSING, Coded, Keys, as_coded, coded, show_key
from .._shared.narrow import Where, with_gaps
from .._text.numbers import NotANumber, NumberCollector, Spelling
from .sheet import FeatureValues, NumberColumn


class TypedColumn(NamedTuple):
    """A column as it is stored.

    Attributes:
        values: Numbers, `datetime64`, or the text of anything else. `None` for such as a struct.
        type: Its type's name, for messages.
        gaps: Which numbers are null, if any are.
        lengths: The length of each row's list, if it holds lists. `values` has them end to end.
    """

    values: np.ndarray | Coded | None
    type: str
    gaps: np.ndarray | None = None
    lengths: np.ndarray | None = None


class TypedSheet:
    """`load` gives the columns at some positions. `parts` has each file's name and rows."""

    is_text = False

    def __init__(
        self,
        label: str,
        names: list[str],
        num_rows: int,
        load: Callable[[list[int]], Iterator[TypedColumn]],
        parts: Sequence[tuple[str, int]] = (),
    ) -> None:
        self.label, self.names, self._load, self._parts = label, names, load, parts
        self.num_rows = num_rows

    def where(self, row: int) -> str:
        for label, num_rows in self._parts:
            if row < num_rows:
                return f"{label}, row {row + 1}"
            row -= num_rows
        return f"{self.label}, row {row + 1}"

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
        if len(
            large := np.flatnonzero(
                abs(values.astype(np.float64)) >= 2 ** (np.finfo(values.dtype).nmant + 1)
            )
        ):
            raise ValueError(
                f'{self.where(large[0])}: "{name}" holds floats, and {values[large[0]]} is so '
                "large that it may have been rounded; store the column as integers or strings"
            )
        return values.astype(np.int64)

    def _numbers(self, column: TypedColumn, wanted: NumberColumn) -> FeatureValues:
        name, given = self.names[wanted.at], wanted.spelling.dates or DateFormat()
        values, gaps, lengths = column.values, column.gaps, column.lengths

        def where(at: int) -> str:
            row = at if lengths is None else int(np.searchsorted(lengths.cumsum(), at, "right"))
            return f'{self.where(row)}, column "{name}"'

        if isinstance(values, Coded) and column.type.startswith("decimal"):
            exact = NumberCollector(name, where, Spelling(decimal="."), wanted.hint)
            exact.add(np.array(values.names, object)[values.codes].tolist())
            return exact.exact()
        if given.named and isinstance(values, np.ndarray) and values.dtype.kind != "M":
            values, gaps = as_coded(self._keys(column, name)), None
        if (
            isinstance(values, Coded)
            and (seconds := _seconds(values, name, given, where)) is not None
        ):
            return seconds
        if not isinstance(values, np.ndarray):
            example = "" if values is None else self._first_word(values)
            dates = date_hint(max(values.names[:2], key=len), name) if values else ""
            raise NotANumber(
                f'{self.label}: "{name}" holds {column.type}{example}, and not numbers{dates}'
                + wanted.hint,
                name,
            )
        if values.dtype.kind == "M":
            values = unix_seconds(values)
        elif gaps is not None and values.dtype.kind != "f":
            values = with_gaps(values, gaps, where)
        if lengths is None:
            return values
        if (lengths != lengths[:1]).any():
            return Ragged.from_lengths(values, [lengths])
        return values.reshape(len(lengths), lengths.max(initial=0))

    def _first_word(self, text: Coded) -> str:
        """One stray word makes a whole column text, so the message shows where it is."""
        is_word = np.array([bool(re.search(r"[^\d.eE+-]", name)) for name in text.names], bool)
        rows = np.flatnonzero(is_word[text.codes])
        return f", such as {show_key(text, rows[0])} ({self.where(rows[0])})" if len(rows) else ""


def _seconds(text: Coded, name: str, given: DateFormat, where: Where) -> np.ndarray | None:
    """Text as Unix seconds, if it holds dates. Text that is all missing is NaN."""
    cells = [cell.strip() for cell in text.names]
    present = [code for code, cell in enumerate(cells) if cell.lower() not in MISSING]
    if not present:
        return np.full(len(text.codes), np.nan, np.float32)
    if (dates := Dates.like(cells[present[0]], name, given)) is None:
        return None
    dates.add(
        [cells[code] for code in present],
        lambda at: where(int(np.argmax(text.codes == present[at]))),
    )
    seconds = dates.seconds()
    if len(present) == len(cells):
        return seconds[text.codes]
    by_code = np.full(len(cells), np.nan)
    by_code[present] = seconds
    return by_code[text.codes]
