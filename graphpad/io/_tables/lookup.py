"""Finding whole columns of ids among the rows of another column."""

import itertools

import numpy as np

from ..._core.arrays import is_first_of_run
from .._keys import Coded, Keys, as_text, spelled_integers, to_integer

_CHUNK = 1 << 18


class Lookup:
    """Gives the first row in which each id occurs.

    If all the ids spell integers, they are compared as integers, so that `7.0` finds `7`.
    """

    def __init__(self, ids: Keys) -> None:
        self._integers: _Integers | None = None
        self._rows_by_name: dict[str | int | None, int] = {}
        self._has_integer_names = False
        if not isinstance(ids, Coded):
            self._integers = _Integers(ids)
            return
        integers = spelled_integers(ids.names)
        self._has_integer_names = integers is not None
        first = np.full(len(ids.names), len(ids.codes))
        np.minimum.at(first, ids.codes, np.arange(len(ids.codes)))
        order = np.argsort(-first).tolist()  # Of two spellings of an integer, the earlier wins.
        names, rows = integers or ids.names, first.tolist()
        self._rows_by_name = {names[at]: rows[at] for at in order}

    def find(self, ids: Keys) -> np.ndarray:
        """Each id's row, or -1."""
        if self._integers is not None and not isinstance(ids, Coded):
            return self._integers.find(ids)
        codes, names = as_text(ids)
        if self._integers is None:
            wanted = map(to_integer, names) if self._has_integer_names else names
            rows = map(self._rows_by_name.get, wanted, itertools.repeat(-1))
            return np.fromiter(rows, np.int32, len(names))[codes]
        values = list(map(to_integer, names))
        usable = [value is not None and -(2**63) <= value < 2**63 for value in values]
        found = np.full(len(names), -1, np.int32)
        found[usable] = self._integers.find(
            np.array([*itertools.compress(values, usable)], np.int64)
        )
        return found[codes]


class _Integers:
    """Ids that lie close together are found in a table, and others by binary search."""

    def __init__(self, ids: np.ndarray) -> None:
        order = np.argsort(ids)
        ascending = ids[order].astype(np.int64)
        starts = np.flatnonzero(is_first_of_run(ascending))
        self._ids, self._table = ascending[starts], None
        self._rows = np.minimum.reduceat(order, starts).astype(np.int32)
        if len(ids) and (span := int(self._ids[-1]) - int(self._ids[0])) < 8 * len(ids):
            self._table = np.full(span + 2, -1, np.int32)
            self._table[self._ids - self._ids[0]] = self._rows

    def find(self, ids: np.ndarray) -> np.ndarray:
        found = np.full(len(ids), -1, np.int32)
        for start in range(0, len(ids) if len(self._ids) else 0, _CHUNK):
            chunk = slice(start, start + _CHUNK)
            found[chunk] = self._find(ids[chunk].astype(np.int64, copy=False))
        return found

    def _find(self, ids: np.ndarray) -> np.ndarray:
        if self._table is not None:
            inside = (ids >= self._ids[0]) & (ids <= self._ids[-1])
            return self._table[np.where(inside, ids - self._ids[0], -1)]
        order = np.argsort(ids)  # Searching in order is several times faster, thanks to the cache.
        ascending, found = ids[order], np.empty(len(ids), np.int32)
        places = np.searchsorted(self._ids, ascending).clip(max=len(self._ids) - 1)
        found[order] = np.where(self._ids[places] == ascending, self._rows[places], -1)
        return found
