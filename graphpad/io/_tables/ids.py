"""The columns that say which nodes or graphs there are."""

import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..._core.arrays import is_first_of_run
from .._shared.keys import Coded, Keys, as_coded, coded, show_key, spelled_integers
from .lookup import Lookup
from .slips import KeyColumn, check_ids, check_nulls, check_twins


def check_filled(column: KeyColumn) -> None:
    if isinstance(column.keys, Coded) and "" in column.keys.names:
        row = column.keys.first_row(column.keys.names.index(""))
        raise ValueError(
            f'{column.sheet.where(row)}: "{column.name}" is empty or null. Fill it in, or remove '
            "the row if it is a title or holds totals."
        )


def check_unique(column: KeyColumn, lookup: Lookup, noun: str) -> None:
    first, where = lookup.find(column.keys), column.sheet.where
    if len(repeats := np.flatnonzero(first != np.arange(len(first)))):
        row = repeats[0]
        raise ValueError(
            f"{where(row)}: {noun} {show_key(column.keys, row)} is also at {where(first[row])}"
        )


def check_declared(column: KeyColumn, uses: Sequence[np.ndarray]) -> None:
    """Look for slips among a table's ids. `uses` has the rows that other tables refer to."""
    if isinstance(column.keys, Coded) and spelled_integers(column.keys.names) is None:
        check_ids([column], column.keys.names, lambda row: any(row in rows for rows in uses))


def distinct_ids(
    columns: list[KeyColumn], gaps: Collection[str] = ()
) -> tuple[list[KeyColumn], Keys]:
    """The columns, spelled so that they can be looked up, and their ids in ascending order.

    The names in `gaps` are no ids.
    """
    if not any(isinstance(column.keys, Coded) for column in columns):
        return columns, sorted_distinct(*(np.asarray(column.keys) for column in columns))
    texts = [_composed(as_coded(column.keys)) for column in columns]
    columns = [column._replace(keys=text) for column, text in zip(columns, texts, strict=True)]
    names = [x for x in dict.fromkeys(x for text in texts for x in text.names) if x not in gaps]
    if (integers := spelled_integers(names)) is None:
        check_ids(columns, names, lambda row: False)
        check_nulls(columns, names)
    elif any(name.endswith(".000") for name in names):  # Its point may group thousands.
        check_twins(columns, names)
    values = sorted(set[Any](integers or names))
    return columns, Coded(np.arange(len(values), dtype=np.int32), list(map(str, values)))


def _composed(ids: Coded) -> Coded:
    """An accent may be part of its letter or follow it. Either way it is the same node."""
    names = [unicodedata.normalize("NFC", name) for name in ids.names]
    return ids if names == ids.names else coded(ids.codes, names)


def sorted_distinct(*columns: np.ndarray) -> np.ndarray:
    values = np.concatenate(columns)
    values.sort()
    return values[is_first_of_run(values)]
