"""The dtypes that numbers from a table or a text file get."""

from collections.abc import Callable

import numpy as np

from .._core.arrays import outside

Where = Callable[[int], str]


def narrow_integers(values: np.ndarray) -> np.ndarray:
    """Integers as int32, which JAX uses, if they all fit."""
    fit = outside(values, np.dtype(np.int32)) is None
    return values.astype(np.int32, copy=False) if fit else values


def as_float32(values: np.ndarray, where: Where) -> np.ndarray:
    with np.errstate(over="ignore"):
        result = values.astype(np.float64, copy=False).astype(np.float32)
    if np.isinf(result).any() and len(lost := np.argwhere(np.isinf(result) & np.isfinite(values))):
        raise ValueError(f"{where(lost[0][0])}: {values[tuple(lost[0])]} does not fit float32")
    return result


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
