"""Joining the arrays of many objects into one column, with one dtype and one shape for a row."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_EXACT_IN_FLOAT64 = 2**53


def join_rows(parts: Sequence[np.ndarray], label: str, name: Callable[[int], str]) -> np.ndarray:
    """A new array with the rows of all `parts`. Messages call part `i` `name(i)`.

    A part with no rows has no say in the dtype or the shape. Other dtypes are promoted as NumPy
    does, unless that would change a value.
    """
    filled = [number for number, part in enumerate(parts) if len(part)]
    if not filled:
        return max(parts, key=np.ndim).copy()
    first, dtype = parts[filled[0]], parts[filled[0]].dtype
    for number in filled:
        part = parts[number]
        common = dtype if part.dtype == dtype else _common_dtype(dtype, part.dtype)
        if common is None or part.shape[1:] != first.shape[1:]:
            raise ValueError(
                f"{label} has rows of {part.dtype}{list(part.shape[1:])} in {name(number)}, and of "
                f"{first.dtype}{list(first.shape[1:])} in {name(filled[0])}; give it one dtype and "
                "one shape for a row in all graphs"
            )
        dtype = common
    if dtype.kind in "fc":
        for number in filled:
            part = parts[number]
            if part.dtype.kind in "iu" and first_rounded(part.astype(dtype), part) is not None:
                raise ValueError(
                    f"{label} has integers in {name(number)} that would be rounded as {dtype}, "
                    "which it must be to go with the other graphs; give it one dtype in all"
                )
    return np.concatenate([parts[number] for number in filled], dtype=dtype)


def _common_dtype(a: np.dtype, b: np.dtype) -> np.dtype | None:
    try:
        return np.promote_types(a, b)
    except TypeError:
        return None


def first_rounded(column: np.ndarray, rows: Sequence[Any] | np.ndarray) -> int | None:
    """The first of `rows` with an integer that `column`, which was made of them, has changed."""
    if column.dtype not in (np.float64, np.complex128):
        return None  # NumPy promotes integers to narrower floats only where those hold them all.
    for row, *inner in np.argwhere(abs(column) >= _EXACT_IN_FLOAT64).tolist():
        given = np.array(rows[row], object)[tuple(inner)]
        if isinstance(given, (int, np.integer)) and int(given) != column[row, *inner].item():
            return row
    return None


def part_and_row(sizes: np.ndarray, row: int) -> tuple[int, int]:
    """Which part a joined row came from, and its number there."""
    part = int(np.searchsorted(sizes.cumsum(), row, side="right"))
    return part, row - int(sizes[:part].sum())
