"""Columns of numbers, as people and programs write them."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from .._narrow import as_float32, narrow_integers, with_gaps
from .._warn import warn
from .rows import Block, Places, Rows
from .scan import Reader, scan

MISSING = {"", "na", "n/a", "#n/a", "<na>", "null", "nan"}
_MINUS = "\N{MINUS SIGN}"
_TRUTHS = {"true", "false"}
_THOUSANDS = re.compile(r"[+-]?\d{1,3}([,.'\s])\d{3}(?:\1\d{3})*(?:[.,]\d+)?")


class NotANumber(ValueError):
    """A cell holds something else."""


class Numbers:
    """A `Reader` for the columns of one feature.

    Args:
        width: The number of columns.
        where: Names a row, and a column among these, for messages.
        gaps: Whether a value may be missing. Only then may the values be booleans.
        hint: Is added to the message about a cell that is no number.
    """

    def __init__(
        self, width: int, where: Callable[[int, int], str], *, gaps: bool, hint: str = ""
    ) -> None:
        self._width, self._where, self._allows_gaps, self._hint = width, where, gaps, hint
        self.restart(needs_text=False)

    def restart(self, *, needs_text: bool) -> None:
        self._chunks: list[np.ndarray] = []
        self._gaps: dict[int, np.ndarray] = {}  # by chunk; the values there are zero
        self._num_rows, self._needs_text, self._has_floats = 0, needs_text, False
        self._first_truth: str | None = None
        self.saw_all_text = True
        self.decimal_marks: set[str] = set()  # those that some cell proves to be decimal
        self.doubts: dict[str, tuple[str, str]] = {}  # by mark: where it may group thousands

    def dtype_for(self, block: Block) -> type:
        return object if self._needs_text else np.float64 if self._has_floats else np.int64

    def add(self, cells: np.ndarray) -> None:
        if cells.dtype == object:
            values = self._from_text(cells.ravel().tolist()).reshape(cells.shape)
        else:
            values = cells
            self.saw_all_text &= cells.dtype.kind != "f"
        self._has_floats |= values.dtype.kind == "f"
        self._chunks.append(narrow_integers(values) if values.dtype.kind == "i" else values)
        self._num_rows += len(values)

    def _at(self, cell: int) -> str:
        return self._where(self._num_rows + cell // self._width, cell % self._width)

    def _from_text(self, raw: list[str]) -> np.ndarray:
        cells = list(map(str.strip, raw))
        if self._allows_gaps:
            lower = list(map(str.lower, cells))
            gaps = np.fromiter(map(MISSING.__contains__, lower), bool, len(cells))
            if gaps.any():
                self._needs_text = True
                self._gaps[len(self._chunks)] = gaps.reshape(-1, self._width)
                cells = np.where(gaps, "0", np.array(cells, object)).tolist()
            if gaps.all():
                return np.zeros(len(cells), bool)
            if lower[first := int(gaps.argmin())] in _TRUTHS and set(lower) <= _TRUTHS | MISSING:
                self._needs_text = True
                self._first_truth = self._first_truth or f"{self._at(first)}: {cells[first]!r}"
                return np.fromiter(map("true".__eq__, lower), bool, len(cells))
        text = "\n".join(cells)
        self._note_marks(text, cells)
        plain = cells
        if re.search(f"[,_{_MINUS}]", text):  # Python would read 1_0 as 10.
            self._needs_text = True
            changes = str.maketrans(f",_{_MINUS}", ".?-")
            plain = [cell.translate(changes) for cell in cells]
        try:
            integers = list(map(int, plain))
        except ValueError:
            return self._floats(plain, cells)
        return self._integers(integers)

    def _integers(self, values: list[int]) -> np.ndarray:
        try:
            return np.array(values, np.int64)
        except OverflowError:
            if self._has_floats:
                return np.array(values, object).astype(np.float64)
            at = next(i for i, value in enumerate(values) if not -(2**63) <= value < 2**63)
            raise NotANumber(f"{self._at(at)}: {values[at]} does not fit int64") from None

    def _floats(self, plain: list[str], cells: list[str]) -> np.ndarray:
        remaining = iter(plain)
        try:
            return np.fromiter(map(float, remaining), np.float64, len(plain))
        except ValueError:
            at = len(plain) - len(list(remaining)) - 1
        if _THOUSANDS.fullmatch(cells[at]):
            fault = f"{cells[at]!r} has a thousands separator; save numbers with no grouping"
        elif cells[at]:
            fault = f"{cells[at]!r:.60} is not a number{self._hint}"
        else:
            fault = f"a value is missing{self._hint}"
        raise NotANumber(f"{self._at(at)}: {fault}")

    def _note_marks(self, text: str, cells: list[str]) -> None:
        for mark in ",.":
            if mark in text and mark not in self.decimal_marks:
                grouped = re.compile(rf"[+{_MINUS}-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}")
                marked = [at for at, cell in enumerate(cells) if mark in cell]
                if all(grouped.fullmatch(cells[at]) for at in marked):
                    self.doubts.setdefault(mark, (self._at(marked[0]), cells[marked[0]]))
                else:
                    self.decimal_marks.add(mark)
                    self.doubts.pop(mark, None)

    def exact(self) -> np.ndarray:
        """The values as written: bool, int32, int64 or float64. Missing ones are zero."""
        chunks = self._chunks or [np.zeros((0, self._width), np.int32)]
        self._check_truths()
        return chunks[0] if len(chunks) == 1 else self._join()

    def _join(self) -> np.ndarray:
        values, gaps = np.concatenate(self._chunks), self._all_gaps()
        self._chunks, self._gaps = [values], {} if gaps is None else {0: gaps}
        return values

    def _all_gaps(self) -> np.ndarray | None:
        if not self._gaps:
            return None
        chunks = enumerate(self._chunks)
        return np.concatenate([self._gaps.get(i, np.zeros(c.shape, bool)) for i, c in chunks])

    def _check_truths(self) -> None:
        if self._first_truth and any(chunk.dtype != bool for chunk in self._chunks):
            raise NotANumber(f"{self._first_truth} is not a number{self._hint}")

    def floats(self) -> np.ndarray:
        """The values as float32, with NaN for missing ones."""
        self._check_truths()
        result, start = np.empty((self._num_rows, self._width), np.float32), 0
        for number, chunk in enumerate(self._chunks):
            part = result[start : start + len(chunk)]
            part[:] = as_float32(chunk, lambda row, start=start: self._where(start + row, 0))  # type: ignore[misc]
            if number in self._gaps:
                part[self._gaps[number]] = np.nan
            start += len(chunk)
        return result

    def _warn_of_timestamps(self) -> None:
        """float32 cannot even keep the whole part of a column such as 1289241911.72."""
        first = self._chunks[0]
        if np.all((first > 2**24) & (first < 2**53)) and len(rows := np.argwhere(first % 1)):
            value = first[tuple(rows[0])]
            warn(
                f"{self._where(*rows[0])}: float32 rounds {value} to {np.float32(value):.0f}. If "
                "such digits matter, as in a timestamp, subtract an offset, or read the table with "
                "pandas and pass the data frame, which keeps float64."
            )

    def feature(self) -> np.ndarray:
        """The values as bool, int32 or float32, or in 64 bits if integers would be changed."""
        if self._has_floats and not _are_long_integers(self._chunks):
            self._warn_of_timestamps()
            return self.floats()
        values, gaps = self.exact(), self._all_gaps()
        if gaps is None:
            return values
        if self._has_floats:
            return np.where(gaps, np.nan, values)
        return with_gaps(values, gaps, lambda row: self._where(row, 0))


def _are_long_integers(chunks: list[np.ndarray]) -> bool:
    """Whether these are integers such as 1700000001.0, which float32 would round.

    pandas writes integers so if one is missing. A round number, such as 2e11, is a measurement.
    """
    is_long = False
    for chunk in chunks:
        values = np.abs(chunk[~np.isnan(chunk)].astype(np.float64))
        if (values != np.floor(values)).any() or (values >= 2**53).any():
            return False
        rounded = values[values.astype(np.float32) != values]
        beyond_seven_digits = rounded % 10 ** (np.floor(np.log10(rounded)) - 6)
        is_long = is_long or bool(beyond_seven_digits.any())
    return is_long


def read_columns(
    sources: Sequence[Rows],
    readers: Sequence[Reader | None],
    places: Places,
    expected: str,
) -> None:
    """Do what `scan` does, and make sure that no point or comma in a number is misread."""
    scan(sources, readers, places, expected)
    columns = [reader for reader in dict.fromkeys(readers) if isinstance(reader, Numbers)]
    has_semicolons = sources[0].dialect.delimiter == ";"
    if has_semicolons or any("," in column.decimal_marks for column in columns):
        # The parser cannot tell 1.200 from 1.2, and in a European file the difference matters.
        unseen = {c for c in columns if not c.saw_all_text and "." not in c.decimal_marks}
        for column in unseen:
            column.restart(needs_text=True)
        if unseen:
            scan(sources, [r if r in unseen else None for r in readers], Places(), expected)
    _check_marks(columns)
    if has_semicolons:
        _warn_of_points(columns)


def _check_marks(columns: Sequence[Numbers]) -> None:
    """Raise for a number such as 1,200 or 1.200, if the file leaves its meaning open."""
    has_commas = any("," in column.decimal_marks for column in columns)
    for column in columns:
        if "," in column.doubts and (not has_commas or "." in column.decimal_marks):
            where, cell = column.doubts[","]
            raise ValueError(
                f"{where}: the comma in {cell!r} may mark decimals or thousands; save numbers "
                "with a decimal point and no grouping"
            )
        if "." in column.doubts and has_commas:
            where, cell = column.doubts["."]
            raise ValueError(
                f"{where}: {cell!r} may mean {cell.replace('.', '')}, because this file also has "
                "decimal commas; save numbers with a decimal point and no grouping"
            )


def _warn_of_points(columns: Sequence[Numbers]) -> None:
    """Programs that separate values by semicolons often group thousands by points."""
    doubts = [column.doubts["."] for column in columns if "." in column.doubts]
    if doubts and not any("." in column.decimal_marks for column in columns):
        where, cell = doubts[0]
        warn(
            f"{where}: {cell!r} was read as {float(cell.replace(_MINUS, '-'))}, but in a file with "
            "semicolons its point may group thousands. If it does, save numbers with no grouping."
        )
