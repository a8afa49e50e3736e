"""Joining the arrays of many objects into one column, with one dtype and one shape for a row."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_EXACT_IN_FLOAT64 = 2**53


def join_rows(pieces: Sequence[np.ndarray], label: str, name: Callable[[int], str]) -> np.ndarray:
    """A new array with the rows of all `pieces`. Messages call piece `i` `name(i)`.

    A piece with no rows has no say in the dtype or the shape. Other dtypes are promoted as NumPy
    does, unless that would change a value.
    """
    filled = [number for number, piece in enumerate(pieces) if len(piece)]
    if not filled:
        return max(pieces, key=np.ndim).copy()
    first, dtype = pieces[filled[0]], pieces[filled[0]].dtype
    for number in filled:
        piece = pieces[number]
        common = dtype if piece.dtype == dtype else _common_dtype(dtype, piece.dtype)
        if common is None or piece.shape[1:] != first.shape[1:]:
            raise ValueError(
                f"{label} has rows of {piece.dtype}{list(piece.shape[1:])} in {name(number)}, and "
                f"of {first.dtype}{list(first.shape[1:])} in {name(filled[0])}; give it one dtype "
                "and one shape for a row in all graphs"
            )
        dtype = common
    if dtype.kind in "fc":
        for number in filled:
            piece = pieces[number]
            if piece.dtype.kind in "iu" and first_rounded(piece.astype(dtype), piece) is not None:
                raise ValueError(
                    f"{label} has integers in {name(number)} that would be rounded as {dtype}, "
                    "which it must be to go with the other graphs; give it one dtype in all"
                )
    return np.concatenate([pieces[number] for number in filled], dtype=dtype)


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


def graph_and_row(sizes: np.ndarray, row: int) -> tuple[int, int]:
    """Which graph a joined row came from, and its number there."""
    graph = int(np.searchsorted(sizes.cumsum(), row, side="right"))
    return graph, row - int(sizes[:graph].sum())
