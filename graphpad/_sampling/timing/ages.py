"""The feature `"age"`, in float32 arithmetic alone, so that the host and a device agree on it.

A time is cut into *words* of at most 22 bits, which add up to it. The words of two close times have
exact differences, so an age is as precise as a float32 can be, however large the times are.
"""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from ..._core.arrays import Array, repeat, rows_at
from .values import as_ticks, ticks_a_second

AGE = "age"

Times = np.ndarray | Sequence[Array]  # a column on the host, or its words on a device


def as_words(times: Array, dtype: np.dtype) -> list[Array]:
    """The largest first. Dates are in seconds. `dtype` is the one that all times share."""
    ticks, per_second = as_ticks(times, dtype), ticks_a_second(dtype)
    if dtype.kind == "f":
        bits = ticks.view(np.int64)
        first, two = ((bits & -(1 << dropped)).view(np.float64) for dropped in (31, 9))
        words = [first, two - first, ticks - two]
    else:
        whole = ticks // per_second if per_second > 1 else ticks
        words = [whole & -(1 << 44), whole & ((1 << 44) - (1 << 22)), whole & ((1 << 22) - 1)]
        if per_second > 1:
            fraction = (ticks - whole * per_second) / per_second
            coarse = np.floor(fraction * 2**22) / 2**22
            words += [coarse, fraction - coarse]
    return [word.astype(np.float32) for word in words]


def words_at(times: Times, rows: Array, dtype: np.dtype) -> list[Array]:
    if isinstance(times, np.ndarray):
        return as_words(rows_at(times, rows), dtype)
    return [rows_at(word, rows) for word in times]


def ages(of_seeds: Sequence[Array], sizes: Array, of_rows: Sequence[Array]) -> Array:
    """From the words of each graph's seed, and those of the graphs' rows, end to end."""
    pairs = zip(of_seeds, of_rows, strict=True)
    return functools.reduce(operator.add, (repeat(x, sizes, len(y)) - y for x, y in pairs))
