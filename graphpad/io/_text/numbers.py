"""A column of numbers or dates, as people and programs write them."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._shared.dates import DateFormat, Dates, date_hint
from .._shared.keys import MISSING
from .._shared.narrow import narrow_floats, narrow_integers, with_gaps
from .._shared.places import Where

SAY_WHICH_MARK = 'say which mark is the decimal one, with decimal="." or decimal=","'
MAY_BE_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

_MINUS = "\N{MINUS SIGN}"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}([{marks}'\s])\d{{3}}(?:\1\d{{3}})*(?:[{decimal}]\d*)?"


class NotANumber(ValueError):
    """A cell holds something else. `columns` names all that are known to have such a cell."""

    def __init__(self, message: str, *columns: str) -> None:
        super().__init__(message)
        self.columns = columns

    @classmethod
    def joined(cls, faults: Sequence["NotANumber"]) -> "NotANumber":
        return cls(str(faults[0]), *(name for fault in faults for name in fault.columns))


class Spelling(NamedTuple):
    """How a column's values may be written.

    Attributes:
        decimal: The decimal mark, with which the other mark groups thousands. With `None`, both
            are decimal marks.
        gaps: Whether a value may be missing. Only then may the values be booleans.
        dates: The format of dates, if the column may hold them.
    """

    decimal: str | None = None
    gaps: bool = True
    dates: DateFormat | None = None

    @property
    def missing(self) -> Collection[str]:
        return MISSING if self.gaps else {"nan"}


class NumberColumn(NamedTuple):
    """A column that is to hold numbers. `hint` says what to do if a value is none."""

    at: int
    spelling: Spelling
    hint: str


class _Doubt(NamedTuple):
    """A cell whose mark may group thousands."""

    where: str
    cell: str


def check_decimal(decimal: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ",", got {decimal!r}')


class NumberCollector:
    """Collects one column. `where` names a row, and `hint` says what to do about a word."""

    def __init__(self, name: str, where: Where, spelling: Spelling, hint: str) -> None:
        self.spelling, self._name, self._where, self._hint = spelling, name, where, hint
        self._chunks: list[np.ndarray] = []  # the values that are not missing
        self._gaps: list[np.ndarray | int] = []  # which are missing, or the count if none is
        self._num_rows, self._first_truth = 0, ""
        self._dates: Dates | None = None
        self.decimal_marks: set[str] = set()  # those that some cell proves to be decimal
        self.doubts: dict[str, _Doubt] = {}  # the first for each mark

    def add(self, cells: Any) -> None:
        """Take the next rows: an array of numbers, or a list or a `Series` of text."""
        if isinstance(cells, np.ndarray):
            gaps = np.isnan(cells) if cells.dtype.kind == "f" else np.zeros(len(cells), bool)
            present = cells[~gaps] if gaps.any() else cells
        else:
            texts = list(map(str.strip, cells if isinstance(cells, list) else _listed(cells)))
            lower = map(str.lower, texts)
            gaps = np.fromiter(map(self.spelling.missing.__contains__, lower), bool, len(texts))
            present = np.array(texts, object)[~gaps]
        start = self._num_rows
        if len(present):
            self._add(present, lambda at: self._where(start + int(np.flatnonzero(~gaps)[at])))
        self._gaps.append(gaps if len(present) < len(gaps) else len(gaps))
        self._num_rows += len(gaps)

    def _add(self, values: np.ndarray, where: Where) -> None:
        is_first = self._dates is None and not self._chunks
        if is_first and values.dtype == object and self.spelling.dates is not None:
            self._dates = Dates.like(values[0], self._name, self.spelling.dates)
        if self._dates is not None:
            self._dates.add(list(map(str, values.tolist())), where)
            return
        if values.dtype == object:
            values = self._from_text(values.tolist(), where)
        if values.dtype == bool:
            self._first_truth = self._first_truth or f"{where(0)}: {str(values[0]).lower()!r}"
        self._chunks.append(narrow_integers(values) if values.dtype.kind == "i" else values)
        are_truths = values.dtype == bool
        is_mixed = are_truths != (self._chunks[0].dtype == bool)
        if is_mixed or (are_truths and not self.spelling.gaps):
            raise NotANumber(f"{self._first_truth} is not a number{self._hint}", self._name)

    def _from_text(self, cells: list[str], where: Where) -> np.ndarray:
        import pandas as pd

        if all(cell.lower() in ("true", "false") for cell in cells):
            return np.array([cell.lower() == "true" for cell in cells])
        plain = [cell.replace(_MINUS, "-") for cell in cells]
        if self.spelling.decimal is None:
            self._note_marks(plain, where)
        else:
            plain = _ungrouped(plain, self.spelling.decimal)
        plain = [cell.replace(",", ".") for cell in plain]
        values = pd.to_numeric(np.array(plain, object), errors="coerce")
        if len(words := np.flatnonzero(pd.isna(values))):
            raise NotANumber(f"{where(words[0])}: {self._fault(cells[words[0]])}", self._name)
        if values.dtype != np.int64 and all(cell.lstrip("+-").isdigit() for cell in plain):
            at = next(at for at, cell in enumerate(plain) if not -(2**63) <= int(cell) < 2**63)
            raise NotANumber(f"{where(at)}: {plain[at]} does not fit int64", self._name)
        return values

    def _fault(self, cell: str) -> str:
        if not cell:
            return "a value is missing"
        is_grouped = re.fullmatch(_GROUPED.format(marks=".,", decimal=".,"), cell)
        if is_grouped and self.spelling.decimal is None:
            return f"{cell!r} has a thousands separator; {SAY_WHICH_MARK}"
        dates = "" if self.spelling.dates is None else date_hint(cell, self._name)
        return f"{cell!r:.60} is not a number{dates}{self._hint}"

    def _note_marks(self, cells: list[str], where: Where) -> None:
        for mark in {",", "."} - self.decimal_marks:
            marked = [at for at, cell in enumerate(cells) if mark in cell]
            if not all(MAY_BE_GROUPED.fullmatch(cells[at]) for at in marked):
                self.decimal_marks.add(mark)
                self.doubts.pop(mark, None)
            elif marked and mark not in self.doubts:
                self.doubts[mark] = _Doubt(where(marked[0]), cells[marked[0]])

    def exact(self) -> np.ndarray:
        """The values as written: bool, int32, int64 or float64. They are floats if any is NaN."""
        if self._dates is not None:
            present = self._dates.seconds()
        else:
            present = np.concatenate(self._chunks or [np.zeros(0, np.int32)])
        if len(present) == self._num_rows:
            return present
        gaps = np.concatenate([np.zeros(x, bool) if isinstance(x, int) else x for x in self._gaps])
        if self._dates is None and _are_whole(self._chunks):
            whole = np.zeros(len(gaps), np.int64)
            whole[~gaps] = np.concatenate(
                [whole[:0], *self._chunks], dtype=np.int64, casting="unsafe"
            )
            return with_gaps(whole, gaps, self._where)
        values = np.full(len(gaps), np.nan)
        values[~gaps] = present
        return values

    def feature(self) -> np.ndarray:
        """The values as bool, int32 or float32, or in 64 bits if those would change them."""
        values = self.exact()
        has_gaps = any(isinstance(gaps, np.ndarray) for gaps in self._gaps)
        is_settled = self._dates is not None or (has_gaps and _are_whole(self._chunks))
        return values if is_settled or values.dtype != np.float64 else narrow_floats(values)


def _listed(series: Any) -> list[str]:
    return series.to_numpy(object, na_value="nan").tolist()


def _ungrouped(cells: list[str], decimal: str) -> list[str]:
    """The cells without the marks that group thousands. Any other such mark spoils its cell."""
    other = "," if decimal == "." else "."
    is_grouped = re.compile(_GROUPED.format(marks=other, decimal=decimal)).fullmatch
    matches = zip(cells, map(is_grouped, cells), strict=True)
    return [x.replace(found[1], "") if found else x.replace(other, "?") for x, found in matches]


def _are_whole(chunks: Sequence[np.ndarray]) -> bool:
    """pandas reads integers as floats if one is missing, and writes them so too."""
    floats = (chunk for chunk in chunks if chunk.dtype.kind == "f")
    return all(((x == np.floor(x)) & (np.abs(x) < 2**53)).all() for x in floats)


def check_marks(columns: Sequence[NumberCollector], *, has_semicolons: bool) -> None:
    """Raise for a number such as 1,200 or 1.200, if the file leaves its meaning open.

    Programs that separate values by semicolons often group thousands by points.
    """
    proven = {mark for column in columns for mark in column.decimal_marks}
    for column in columns:
        is_open = {
            ",": "," not in proven or "." in column.decimal_marks,
            ".": "," in proven or (has_semicolons and "." not in proven),
        }
        for mark, (where, cell) in column.doubts.items():
            if is_open[mark]:
                raise ValueError(
                    f"{where}: {cell!r} may mean {cell.replace(mark, '')}, as its {mark!r} may "
                    f"mark decimals or thousands; {SAY_WHICH_MARK}"
                )
