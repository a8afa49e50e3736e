"""Record rows by column: what they declare, and their values cast without loss."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._shared.places import Where, row_of_value

KINDS = {"node": "n", "edge": "e"}
SCALARS = {"first_id": "int64", "second_id": "int64", "third_id": "int64", "type": "int32"}


class DeclaredFeature(NamedTuple):
    """A declared feature. One dimension of `shape` may be -1, for any length."""

    kind: str
    number: int
    dtype: np.dtype
    shape: tuple[int, ...]

    @property
    def column(self) -> str:
        return f"{self.kind}_feature_{self.number}"

    @property
    def key(self) -> str:
        return f"feature_{self.number}"

    def fits(self, lengths: np.ndarray) -> np.ndarray:
        """Whether so many values make the declared shape."""
        size = abs(math.prod(self.shape))
        return lengths % size == 0 if -1 in self.shape else lengths == size


class Flattened(NamedTuple):
    """A column's values end to end, and each row's length if it holds lists."""

    values: np.ndarray
    lengths: np.ndarray | None


class RecordColumns(NamedTuple):
    """Rows by column. `read(name)` gives one of them."""

    names: set[str]
    read: Callable[[str], Flattened]
    where: Where

    def scalars(self, name: str, dtype: str) -> np.ndarray:
        values, lengths = self.need(name)
        if lengths is not None:
            raise ValueError(f'{self.where(0)}: "{name}" must be a single value, not a list')
        return exactly(values, np.dtype(dtype), lambda row: f'{self.where(row)}: "{name}"')

    def lists(self, name: str, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        values, found = self.need(name)
        lengths = np.ones(len(values), np.int64) if found is None else found

        def where(at: int) -> str:
            return f'{self.where(row_of_value(lengths, at))}: "{name}"'

        return exactly(values, dtype, where), lengths

    def need(self, name: str) -> Flattened:
        if name not in self.names:
            raise ValueError(f'{self.where(0)}: there is no "{name}"; it has {sorted(self.names)}')
        return self.read(name)


def columns_of(rows: Iterable[Mapping[str, Any]], where: Where) -> RecordColumns:
    """Transpose dicts. Keys are matched in any letter case."""
    table, names = [], set[str]()
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise ValueError(f"{where(number)}: a row is a dict of columns, got {row!r:.60}")
        if not row.keys() <= names:
            row = {str(key).strip().lower(): value for key, value in row.items()}
            names |= row.keys()
        table.append(row)
    if not table:
        raise ValueError(f"{where(0)}: there are no rows")

    def read(name: str) -> Flattened:
        cells: list[Any] = [row.get(name, 1.0 if name == "weight" else None) for row in table]
        for number, cell in enumerate(cells):
            if cell is None:
                raise ValueError(f'{where(number)}: "{name}" is missing or null')
        if "feature" not in name:
            return Flattened(_array(cells), None)
        cells = [cell if type(cell) is list else np.ravel(cell).tolist() for cell in cells]
        values = _array(list(itertools.chain.from_iterable(cells)))
        return Flattened(values, np.array(list(map(len, cells))))

    return RecordColumns(names, read, where)


def _array(cells: Sequence[Any]) -> np.ndarray:
    """Python values as an array; mixed ones stay objects, so that no integer is rounded."""
    kinds = set(map(type, cells))
    if kinds == {float} or (kinds == {int} and -(2**63) <= min(cells) <= max(cells) < 2**63):
        return np.array(cells)
    return np.fromiter(cells, object, len(cells))


def exactly(values: np.ndarray, dtype: np.dtype, where: Where) -> np.ndarray:
    """Cast a vector. Floats may round; a fraction, an overflow or text is an error."""
    if values.dtype.kind not in "biuf":
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in values.tolist()]
        for at, cell in enumerate(cells):
            if not isinstance(cell, (int, float)):
                raise ValueError(f"{where(at)} holds {cell!r:.60}, which is not a number")
        values = np.fromiter(cells, object, len(cells))
    with np.errstate(all="ignore"):
        if dtype.kind == "f":
            wide = values.astype(np.float64)
            bad = np.isinf(wide.astype(dtype)) & np.isfinite(wide)
        else:
            low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            exact = values.astype(np.uint8) if values.dtype == bool else values
            bad = ~((exact >= low) & (exact < high + 1) & (exact % 1 == 0))
    if bad.any():
        at = int(bad.argmax())
        raise ValueError(f"{where(at)} holds {values[at]}, which {dtype} cannot hold")
    return values.astype(dtype)
