"""A table whose columns have types: Parquet, an Arrow table or a data frame."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._keys import Coded, Keys, as_text, coded, show
from .._narrow import with_gaps
from .sheet import Request


class Column(NamedTuple):
    """A column as it is stored.

    Attributes:
        values: Numbers, or the text of anything else. `None` if it is neither, as a struct is.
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

    def __init__(
        self,
        label: str,
        names: list[str],
        load: Callable[[list[int]], Iterator[Column]],
        parts: Sequence[tuple[str, int]] = (),
    ) -> None:
        self.label, self.names, self._load, self._parts = label, names, load, parts

    def where(self, row: int) -> str:
        for label, num_rows in self._parts:
            if row < num_rows:
                return f"{label}, row {row + 1}"
            row -= num_rows
        return f"{self.label}, row {row + 1}"

    def read(self, requests: Sequence[Request]) -> list[np.ndarray | Keys]:
        columns = self._load([at for request in requests for at in request.columns])
        results: list[np.ndarray | Keys] = []
        for request in requests:
            names = [self.names[at] for at in request.columns]
            if not request.is_numbers:
                results.append(self._keys(next(columns), names[0]))
                continue
            arrays = [self._numbers(next(columns), name, request.hint) for name in names]
            results.append(self._stack(arrays, names) if request.is_group else arrays[0])
        return results

    def _keys(self, column: Column, name: str) -> Keys:
        values, gaps = column.values, column.gaps
        if values is None or column.lengths is not None:
            raise ValueError(
                f'{self.label}: "{name}" holds {column.type}, but an id or a class is one value'
            )
        if isinstance(values, Coded):
            return values
        if values.dtype.kind == "f":
            gaps = np.isnan(values)
            values = self._whole(np.where(gaps, 0, values), name)
        fit = values.dtype.kind in "iu" and values.max(initial=0) < 2**63
        keys = values.astype(np.int64, copy=False) if fit else as_text(values)
        if gaps is None or not gaps.any():
            return keys
        codes, names = as_text(keys)
        return coded(np.where(gaps, len(names), codes), [*names, ""])

    def _whole(self, values: np.ndarray, name: str) -> np.ndarray:
        """pandas turns integers into floats at the first gap, and leaves them so."""
        if not (np.isfinite(values) & (values == np.floor(values))).all():
            return values
        if len(large := np.flatnonzero(abs(values.astype(np.float64)) > 2**53)):
            raise ValueError(
                f'{self.where(large[0])}: "{name}" holds floats, and {values[large[0]]} is so '
                "large that it may have been rounded; store the column as integers or strings"
            )
        return values.astype(np.int64)

    def _numbers(self, column: Column, name: str, hint: str) -> np.ndarray:
        def where(row: int) -> str:
            return f'{self.where(row)}, column "{name}"'

        values, gaps, lengths = column.values, column.gaps, column.lengths
        if not isinstance(values, np.ndarray):
            example = "" if values is None else self._first_word(values)
            raise ValueError(
                f'{self.label}: "{name}" holds {column.type}{example}, and not numbers{hint}'
            )
        if lengths is not None:
            if len(odd := np.flatnonzero(lengths != lengths[:1])):
                raise ValueError(
                    f"{where(odd[0])}: the list has {lengths[odd[0]]} values, and the first has "
                    f"{lengths[0]}"
                )
            values = values.reshape(len(lengths), lengths.max(initial=0))
        if gaps is None or values.dtype.kind == "f":
            return values
        return with_gaps(values, gaps.reshape(values.shape), where)

    def _first_word(self, text: Coded) -> str:
        """One stray word makes a whole column text, so the message shows where it is."""
        is_word = np.array([bool(re.search(r"[^\d.eE+-]", name)) for name in text.names], bool)
        rows = np.flatnonzero(is_word[text.codes])
        return f", such as {show(text, rows[0])} ({self.where(rows[0])})" if len(rows) else ""

    def _stack(self, arrays: list[np.ndarray], names: list[str]) -> np.ndarray:
        if np.result_type(*arrays).kind == "f":
            for array, name in zip(arrays, names, strict=True):
                if array.dtype.kind in "iu" and (abs(array.astype(np.float64)) >= 2**53).any():
                    raise ValueError(
                        f'{self.label}: "{name}" has integers that no float holds exactly, and its '
                        "group needs floats; keep it out of the group"
                    )
        return np.column_stack(arrays)
