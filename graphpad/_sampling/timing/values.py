"""Times as users give them, and as *ticks*: int64 or float64 numbers that compare exactly."""

import datetime
import math
from collections.abc import Mapping
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from ..._core.arrays import describe, is_float
from ..inputs.columns import as_vector

_LARGEST = 1e38  # An age is a float32.
_INT64 = np.iinfo(np.int64)


def one_for_each(times: Any, count: int) -> Any:
    """Given times for `count` seeds. Python's and pandas' dates become NumPy's, in UTC."""
    if times is None:
        return None
    array = np.full(count, times) if np.ndim(times) == 0 else np.asanyarray(times)
    if array.dtype == object and all(isinstance(x, datetime.date) for x in array.flat):
        return np.array([*map(_as_datetime64, array.flat)], "M8").reshape(array.shape)
    return array


def _as_datetime64(date: Any) -> Any:
    if hasattr(date, "to_datetime64"):
        return date.to_datetime64()
    if getattr(date, "tzinfo", None):
        date = date.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(date)


def checked_times(times: Any, label: str) -> np.ndarray:
    """A vector of finite times. `label` is what messages call it."""
    array = as_vector(times, label)
    if not (array.dtype.kind in "iuM" or is_float(array)) or array.dtype.kind == "c":
        raise TypeError(
            f"{label} must be integers, floats or datetime64, got {describe(array)}; "
            'np.array(dates, "datetime64[us]") converts other dates'
        )
    if array.dtype.kind == "M":
        is_time = ~np.isnat(array)
    elif array.dtype.kind in "iu":
        is_time = array <= _INT64.max
    else:
        is_time = abs(array) <= np.float64(_LARGEST)
    if not is_time.all():
        row = is_time.argmin()
        raise ValueError(
            f"{label} has no usable time in {np.count_nonzero(~is_time)} of its {len(array)} rows, "
            f"first in row {row}, which is {array[row]}. Give each a finite time, such as the "
            "earliest for a row that has always been there, or leave those rows out."
        )
    return array


def shared_dtype(columns: Mapping[str, np.ndarray]) -> np.dtype:
    """One dtype that holds all of some times exactly. They are keyed by their labels."""
    columns = {label: array for label, array in columns.items() if len(array)} or columns
    dates = [label for label, array in columns.items() if array.dtype.kind == "M"]
    numbers = [label for label in columns if label not in dates]
    if dates and numbers:
        raise TypeError(
            f"{dates[0]} has dates, and {numbers[0]} has numbers, whose unit is not known. If "
            "those are Unix seconds, as graphpad's readers give, convert the dates with "
            '.astype("datetime64[s]").astype("int64").'
        )
    if dates:
        finest = np.result_type("datetime64[s]", *(array.dtype for array in columns.values()))
        dtype = np.dtype(f"datetime64[{np.datetime_data(finest)[0]}]")
    else:
        dtype = np.dtype(np.float64 if any(map(is_float, columns.values())) else np.int64)
    for label, array in columns.items():
        _check_exact(array, dtype, label)
    return dtype


def _check_exact(array: np.ndarray, dtype: np.dtype, label: str) -> None:
    """Raise unless `dtype`, which other times call for, holds these too."""
    if array.dtype == dtype or not len(array) or is_float(array) or dtype.kind == "i":
        return
    for row in (array.argmin(), array.argmax()):
        value = array[row]
        if dtype.kind == "M":
            is_lost = value.astype(dtype).astype(array.dtype) != value
        else:
            is_lost = abs(int(value)) > 2**53
        if is_lost:
            raise ValueError(
                f"{label} is {value} in row {row}, and other times are {dtype}, which cannot hold "
                "that exactly; give all times one dtype"
            )


def as_ticks(times: Any, dtype: np.dtype) -> np.ndarray:
    ticks: np.ndarray = times.astype(dtype, copy=False)
    return ticks.view(np.int64) if dtype.kind == "M" else ticks


def ticks_a_second(dtype: np.dtype) -> int:
    """For times that are no dates, it is 1."""
    if dtype.kind != "M":
        return 1
    return int(np.timedelta64(1, "s") // np.timedelta64(1, np.datetime_data(dtype)[0]))  # type: ignore[call-overload]


def checked_window(window: Any, dtype: np.dtype) -> int | float | None:
    """In ticks. A number is in the times' own unit, or in seconds for dates."""
    given = window
    if isinstance(window, (np.timedelta64, datetime.timedelta)):
        if dtype.kind != "M":
            raise TypeError(
                f"window is {window!r}, and the times are numbers, whose unit is not known; give "
                "a number in that unit, such as 86400 for a day of Unix seconds"
            )
        window = np.timedelta64(window)
        if np.datetime_data(window.dtype)[0] in ("Y", "M", "generic"):
            raise ValueError(f"window is {given!r}, which has no fixed length; give it in days")
        window /= np.timedelta64(1, "s")
    if window is None or window == math.inf:
        return None
    if not isinstance(window, Real) or isinstance(window, bool) or not float(window) >= 0:
        raise ValueError(f"window must be a length of time that is not negative, got {given!r}")
    if dtype.kind == "f":
        return float(window)
    return min(math.floor(Fraction(str(window)) * ticks_a_second(dtype)), _INT64.max)


def just_after(ticks: np.ndarray) -> np.ndarray:
    """The next tick after each."""
    if ticks.dtype.kind == "f":
        return np.nextafter(ticks, np.inf)
    return np.minimum(ticks, _INT64.max - 1) + 1


def earliest_within(ticks: np.ndarray, window: float) -> np.ndarray:
    """The first tick that is at most `window` before each."""
    if ticks.dtype.kind != "f":
        return np.maximum(ticks, _INT64.min + window) - window
    rounded = ticks - window
    taken = ticks - rounded  # Knuth's two-sum gives the error of that rounding exactly.
    error = (ticks - (rounded + taken)) + (taken - window)
    return np.where(error > 0, just_after(rounded), rounded)


def ranks_of(ticks: np.ndarray) -> np.ndarray:
    """int32 numbers from 0 on that are in the same order, and equal where the ticks are."""
    if ticks.dtype.kind == "i" and len(ticks) and int(ticks.max()) - int(ticks.min()) < 2**31:
        return (ticks - ticks.min()).astype(np.int32)
    return np.unique(ticks, return_inverse=True)[1].astype(np.int32)
