"""Delimited text as cells, and cells as numbers."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._core.arrays import outside

_MISSING = {"", "na", "n/a", "null"}
_INTEGER = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,18}))(?:\.0*)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def delimiter_of(text: str) -> str:
    """The separator in the first line that has anything on it; a space if there is no other."""
    first = re.search(r"[^\n]*\S[^\n]*", text)
    line = re.sub(r'"[^"]*"', "x", first[0].strip(" ") if first else "")
    if re.search(r",\s*\t|\t\s*,", line) and ";" not in line:  # tabs that only align
        return ","
    found = (mark for mark in ";\t,|" if mark in (line.strip() if mark == "\t" else line))
    return next(found, " " if " " in line.strip() else ",")


def split_rows(text: str, delimiter: str, label: str) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and stripped cells. A blank line has none."""
    lines: Iterator[str] = io.StringIO(text)
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise ValueError(f"{label}, line {reader.line_num}: {error}") from None


def to_numbers(
    cells: Sequence[str], where: Callable[[int], str], *, missing: bool, hint: str = ""
) -> np.ndarray:
    """Cells as int64 if all are written as integers, and as float64 otherwise.

    With `missing`, an empty cell is NaN. `where(i)` names cell `i` in messages.
    """
    if not any("_" in cell for cell in cells):  # Python would read 1_0 as 10
        try:
            return np.array(list(map(int, cells)), np.int64)
        except OverflowError:
            at = next(i for i, cell in enumerate(cells) if not -(2**63) <= int(cell) < 2**63)
            raise ValueError(f"{where(at)}: {cells[at]} does not fit int64") from None
        except ValueError:
            pass
    commas = [i for i, cell in enumerate(cells) if "," in cell]
    if commas and all(_GROUPED.fullmatch(cells[i]) for i in commas):
        raise ValueError(
            f"{where(commas[0])}: the comma in {cells[commas[0]]!r} may mark decimals or "
            "thousands; save numbers with a decimal point and no grouping"
        )
    values = np.empty(len(cells))
    for i, cell in enumerate(cells):
        try:
            blank = missing and cell.lower() in _MISSING
            values[i] = np.nan if blank else float(cell.replace(",", ".").replace("_", "?"))
        except ValueError:
            found = f"{cell!r} is not a number" if cell else "a value is missing"
            raise ValueError(f"{where(i)}: {found}{hint}") from None
    return values


def to_integer(cell: str) -> int | None:
    """The integer that a cell such as `+7` or `7.0` spells, but not `007`, which may be a name."""
    match = _INTEGER.fullmatch(cell)
    return int(match[1]) if match else None


def narrow(values: np.ndarray, where: Callable[[int], str]) -> np.ndarray:
    """Numbers from text in the dtype that JAX uses: float32, or int32 if they all fit."""
    if values.dtype.kind == "i":
        return (
            values if outside(values, np.dtype(np.int32)) is not None else values.astype(np.int32)
        )
    with np.errstate(over="ignore"):
        result = values.astype(np.float32)
    lost = np.argwhere(np.isinf(result) & np.isfinite(values))
    if len(lost):
        raise ValueError(f"{where(lost[0][0])}: {values[tuple(lost[0])]} does not fit float32")
    return result
