"""The dtypes that numbers from a table or a text file get."""

from collections.abc import Sequence

import numpy as np

from ..._core.arrays import outside
from .places import Where

_CHUNK = 1 << 15  # So many values stay in the cache.


def narrow_integers(values: np.ndarray) -> np.ndarray:
    """Integers as int32, which JAX uses, if they all fit."""
    fit = outside(values, np.dtype(np.int32)) is None
    return values.astype(np.int32, copy=False) if fit else values


def narrow_floats(values: np.ndarray) -> np.ndarray:
    """A column of float64 as float32, unless that would lose more than noise.

    It would if a value became zero or infinite, or moved by a hundredth of the column's spread.
    It would too if a value of more than seven digits moved by more than 0.01, as a time does.
    """
    narrow, worst = np.empty(len(values), np.float32), 0.0
    with np.errstate(all="ignore"):
        for start in range(0, len(values), _CHUNK):
            wide, part = values[start : start + _CHUNK], narrow[start : start + _CHUNK]
            part[:] = wide
            errors = np.abs(part - wide)
            worst = np.fmax.reduce(errors, initial=worst)
            is_tiny = np.abs(part) < np.finfo(np.float32).tiny
            if np.isinf(worst) or errors[is_tiny].any() or _have_many_digits(wide[errors > 0.01]):
                return values
        spread = np.fmax.reduce(values, initial=-np.inf) - np.fmin.reduce(values, initial=np.inf)
    # A spread below a millionth of the error comes from the rounding of float64 itself.
    return values if 1e-6 * worst < spread < 100 * worst else narrow


def _have_many_digits(values: np.ndarray) -> bool:
    seven = values / 10 ** (np.floor(np.log10(np.abs(values))) - 6)
    return bool((np.abs(seven - np.round(seven)) > 1e-6).any())


def with_gaps(integers: np.ndarray, gaps: np.ndarray, where: Where) -> np.ndarray:
    """Integers or booleans as the narrowest floats that hold them exactly, with NaN at `gaps`."""
    present = np.where(gaps, 0, integers)
    for dtype in (np.float32, np.float64):
        floats = present.astype(dtype)
        with np.errstate(invalid="ignore"):
            rounded = floats.astype(present.dtype) != present
        if not rounded.any():
            floats[gaps] = np.nan
            return floats
    value, gap = np.argwhere(rounded)[0], np.argwhere(gaps)[0]
    raise ValueError(
        f"{where(gap[0])}: a value is missing, so the column needs floats, and no float holds "
        f"{integers[tuple(value)]} ({where(value[0])}) exactly; fill the gap with an integer"
    )


def side_by_side(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Columns from text as `[rows, columns]`. Integers join float32 if it holds them exactly."""
    dtype = np.result_type(*{column.dtype for column in columns})
    if dtype.kind == "f" and all(column.dtype != np.float64 for column in columns):
        integers = (column for column in columns if column.dtype.kind == "i")
        if all((column.astype(np.float32) == column).all() for column in integers):
            dtype = np.dtype(np.float32)
    return np.stack(columns, axis=1, dtype=dtype, casting="unsafe")
