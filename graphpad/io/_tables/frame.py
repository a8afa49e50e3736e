"""A pandas `DataFrame` as a sheet. It needs no pyarrow."""

import datetime
import decimal
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._shared.keys import coded
from .._shared.names import key_of
from .typed_sheet import Piece, TypedColumn, TypedSheet

_LISTS = (list, tuple, np.ndarray)


def frame_sheet(frame: Any, label: str, needed: Sequence[str]) -> TypedSheet:
    """A level of the index counts as a column if it is one of the `needed` id columns."""
    names = [" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]
    absent = set(map(key_of, needed)) - set(map(key_of, names))
    level_names = ["" if name is None else str(name) for name in frame.index.names]
    levels = [at for at, name in enumerate(level_names) if key_of(name) in absent]

    def load(positions: list[int]) -> Iterator[TypedColumn]:
        for at in positions:
            if at < len(names):
                yield _column(frame.iloc[:, at])
            else:
                yield _column(frame.index.get_level_values(levels[at - len(names)]).to_series())

    all_names = names + [level_names[at] for at in levels]
    return TypedSheet(label, all_names, [Piece(label, len(frame))], load)


def _column(series: Any) -> TypedColumn:
    import pandas as pd

    kind = str(series.dtype)
    if kind == "category" and series.cat.categories.dtype.kind in "biuf":
        series = series.astype(object)
    if series.dtype == object:  # Integers or booleans with a gap come so.
        series = series.convert_dtypes()
    if series.dtype.kind in "biuf":
        return _numbers(series, kind)
    first = next(iter(series.dropna().iloc[:1].tolist()), None)
    if series.dtype.kind == "M" or (isinstance(first, datetime.date) and _has_only_dates(series)):
        if not isinstance(series.dtype, (np.dtype, pd.DatetimeTZDtype)):
            series = series.astype(object)
        return TypedColumn(pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy(), kind)
    if isinstance(first, _LISTS):
        return _lists(series.tolist())
    if isinstance(first, (dict, set)):
        return TypedColumn(None, "dicts or sets")
    codes, distinct = series.factorize()
    names = [*map(str, distinct.tolist()), ""]
    text = coded(np.where(codes < 0, len(distinct), codes), names)
    return TypedColumn(text, kind, is_decimal=isinstance(first, decimal.Decimal))


def _has_only_dates(series: Any) -> bool:
    return all(isinstance(value, datetime.date) for value in series.dropna().unique())


def _numbers(series: Any, kind: str) -> TypedColumn:
    dtype = getattr(series.dtype, "numpy_dtype", None)
    if dtype is None:
        return TypedColumn(series.to_numpy(copy=True), kind)
    blank, gaps = np.nan if dtype.kind == "f" else dtype.type(0).item(), series.isna().to_numpy()
    values = series.to_numpy(dtype, copy=True, na_value=blank)
    return TypedColumn(values, kind, gaps if gaps.any() else None)


def _lists(cells: list[Any]) -> TypedColumn:
    """A row with no list has an empty one, which does not count towards the dtype."""
    import pandas as pd

    rows = [np.asarray(c if isinstance(c, _LISTS) else []) for c in cells]
    is_lost = (not isinstance(cell, _LISTS) and not pd.isna(cell) for cell in cells)
    if any(is_lost) or any(row.ndim != 1 or row.dtype.kind not in "biuf" for row in rows):
        return TypedColumn(None, "lists that are not flat lists of numbers")
    values = np.concatenate([row for row in rows if len(row)] or rows)
    return TypedColumn(values, "lists", lengths=np.array(list(map(len, rows))))
