"""Finding whole columns of ids among the rows of another column."""

import functools
from typing import Any

import numpy as np

from ..._core.threads import in_two_threads
from .._shared.keys import Coded, Keys, as_coded, integer_array, spelled_integers, to_integer

_CHUNK = 1 << 18


class Lookup:
    """Gives the first row in which each id occurs.

    If all the ids spell integers, they are compared as integers, so that `7.0` finds `7`.
    Integers that lie close together are found in a table, and all other ids by pandas.
    """

    def __init__(self, ids: Keys) -> None:
        import pandas as pd

        self.has_integers = True
        if isinstance(ids, Coded):
            integers = spelled_integers(ids.names)
            self.has_integers = integers is not None
            names = np.array(ids.names, object) if integers is None else integer_array(integers)
            ids = names[ids.codes]
        self._low, self._high = (int(ids.min()), int(ids.max())) if _are_close(ids) else (0, -1)
        self._index: Any = None
        # The row at each place, and then -1. It is `None` if each place is its row.
        self._rows: np.ndarray | None = None
        if self._low <= self._high:
            self._rows = np.full(self._high - self._low + 2, len(ids), np.int32)
            np.minimum.at(self._rows, self._places(ids), np.arange(len(ids), dtype=np.int32))
            self._rows[self._rows == len(ids)] = -1
            return
        self._index = pd.Index(ids, dtype=object if ids.dtype == object else np.int64)
        if not self._index.is_unique:
            rows = np.flatnonzero(~self._index.duplicated())
            self._index, self._rows = self._index[rows], np.append(rows, [-1])
        self._find(ids[:1])  # pandas builds its table now, and not in two threads at once.

    def find(self, ids: Keys) -> np.ndarray:
        """Each id's row, or -1."""
        if self.has_integers and not isinstance(ids, Coded):
            return self._find(ids)
        codes, names = as_coded(ids)
        if not self.has_integers:
            return self._find(np.array(names, object))[codes]
        values = list(map(to_integer, names))
        found = self._find(integer_array([value or 0 for value in values]))
        return np.where([value is None for value in values], np.int32(-1), found)[codes]

    def _find(self, ids: np.ndarray) -> np.ndarray:
        found = np.empty(len(ids), np.int32)

        def fill(rows: slice) -> None:
            places = self._places(ids[rows])
            found[rows] = places if self._rows is None else self._rows[places]

        starts = range(0, len(ids), _CHUNK)
        in_two_threads([functools.partial(fill, slice(at, at + _CHUNK)) for at in starts])
        return found

    def _places(self, ids: np.ndarray) -> np.ndarray:
        import pandas as pd

        dtype = object if ids.dtype == object else np.int64
        if self._index is not None:
            return self._index.get_indexer(pd.Index(ids, dtype=dtype, copy=False))
        is_inside = (ids >= self._low) & (ids <= self._high)
        places = np.where(is_inside, ids.astype(dtype, copy=False) - self._low, -1)
        return places.astype(np.int64, copy=False)


def _are_close(ids: np.ndarray) -> bool:
    return ids.dtype != object and len(ids) > 0 and int(ids.max()) - int(ids.min()) < 8 * len(ids)
