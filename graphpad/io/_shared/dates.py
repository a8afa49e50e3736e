"""Dates and times as Unix seconds."""

import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .places import Where

_ISO = "ISO8601"


class DateFormat(NamedTuple):
    """What `date_format` says of one column. One that is `named` there holds dates for certain."""

    format: str | None = None
    named: bool = False


def unix_seconds(times: np.ndarray) -> np.ndarray:
    """`datetime64` as int64, or as float64 if there are fractions or gaps."""
    whole = times.astype("datetime64[s]")
    if (whole == times).all():
        return whole.astype(np.int64)
    return whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")


def date_hint(cell: str, name: str) -> str:
    """For a message about a cell that is no number, if it may be a date of an unknown form."""
    if not re.match(r"\d{1,4}([-/.])\w{1,9}\1\d{2}|.*\b\d{4}\b.* \d+:\d\d", cell):
        return ""
    return f'. If it is a date, give its form, as in date_format={{"{name}": "%d/%m/%y"}}'


class Dates:
    """A column of dates in text. It is read in each way that its first date allows.

    Use `Dates.like`. A way is dropped when a date does not fit it, and one must be left.
    """

    def __init__(self, ways: list[tuple[str, ...]], name: str) -> None:
        self._name = name
        self._read = {way: list[np.ndarray]() for way in ways}  # the dates so far, in each way
        self._doubt = ""  # the first date about which the ways disagree

    @classmethod
    def like(cls, first: str, name: str, given: DateFormat) -> "Dates | None":
        """A reader for the column `name`, or `None` if its first value is no date."""
        if re.fullmatch(r"[+-]?\d*[.,]?\d*", first) and not given.named:
            return None
        codes = re.findall("%[^%]", given.format or "")
        if len(set(codes)) < len(codes):
            raise ValueError(f"date_format has a code twice, in {given.format!r}")
        for format in filter(None, [given.format, _ISO]):
            if given.named or not np.isnat(_parsed([first], (format,))[0]):
                return cls([(format,)], name)
        ways = _guesses(first)
        return cls(ways, name) if ways else None

    def add(self, cells: Sequence[str], where: Where) -> None:
        """Take the next dates. `where` names the place of one of them."""
        times = {way: _parsed(cells, way) for way in self._read}
        failures = {way: np.flatnonzero(np.isnat(own)) for way, own in times.items()}
        if all(map(len, failures.values())):
            way = max(failures, key=lambda way: failures[way][0])
            at = int(failures[way][0])
            raise ValueError(
                f"{where(at)}: {cells[at]!r:.60} is no date of the form {way[0]}. Write all the "
                f"dates alike, or give their form, as in {self._remedy('%d %b %Y')}."
            )
        for way in times:
            if len(failures[way]):
                del self._read[way]
            else:
                self._read[way].append(times[way])
        first, *others = (times[way] for way in self._read)
        if others and not self._doubt and len(rows := np.flatnonzero(first != others[0])):
            self._doubt = f"{where(rows[0])}: {cells[rows[0]]!r}"

    def seconds(self) -> np.ndarray:
        if len(self._read) > 1 and self._doubt:
            remedies = " or ".join(self._remedy(way[0]) for way in self._read)
            raise ValueError(
                f"{self._doubt} may have its day or its month first, and no date in the column "
                f"shows which; pass {remedies}"
            )
        return np.concatenate(list(map(unix_seconds, next(iter(self._read.values())))))

    def _remedy(self, format: str) -> str:
        return f'date_format={{"{self._name}": "{format}"}}'


def _parsed(cells: Sequence[str], formats: tuple[str, ...]) -> np.ndarray:
    """Each cell by the first format that fits it, in UTC, or else NaT."""
    import pandas as pd

    # pandas would read "now" and "today" in any format, and "2020-01" as a day in ISO's.
    shortest = 8 if formats[0] == _ISO else 1
    codes, distinct = pd.factorize(np.array(cells, object))
    texts = [cell if len(cell) >= shortest and not cell.isalpha() else "" for cell in distinct]
    first, *others = (
        pd.to_datetime(texts, format=format, utc=True, errors="coerce").tz_localize(None).to_numpy()
        for format in formats
    )
    for times in others:
        first = np.where(np.isnat(first), times, first)
    return first[codes]


def _guesses(first: str) -> list[tuple[str, ...]]:
    """The formats of a date that has a day, a month and a year of four digits."""
    from pandas.tseries.api import guess_datetime_format

    # pandas finds no format for a time whose hour is not that on a clock of 24 hours.
    morning = re.sub(r"\d+(:[\d:.]+ ?)[AP]M", r"01\1AM", first, flags=re.I)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns where a date leaves it no choice.
        found = [guess_datetime_format(morning, dayfirst=day) or "" for day in (False, True)]
    formats = found[:1] if found[0].startswith("%Y") else dict.fromkeys(found)
    whole = [f for f in formats if all(re.search(part, f) for part in ("%Y", "%[mbB]", "%d"))]
    # "May" does not show whether the names of months are cut short.
    ways = [tuple(dict.fromkeys([f, f.replace("%B", "%b"), f.replace("%b", "%B")])) for f in whole]
    return [way for way in ways if not np.isnat(_parsed([first], way)[0])]
