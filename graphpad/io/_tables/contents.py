"""Reading a table's columns as ids, features, class numbers and text."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._core.features.ragged import Ragged
from .._shared.keys import NULL, Coded, Keys, as_coded, coded, keys_at, length_of, spelled_integers
from .._shared.narrow import side_by_side
from .._text.numbers import NumberCollector, NumberColumn, Spelling
from .choices import Choices, Headings, feature_name
from .classes import class_numbers
from .roles import Roles
from .sheet import FeatureValues, Sheet
from .slips import KeyColumn


class Contents(NamedTuple):
    """A table's columns by their roles. `ids` has the caller's keys, and the others have names."""

    sheet: Sheet
    ids: dict[str, KeyColumn]
    features: dict[str, FeatureValues]
    classes: dict[str, list[Any]]
    info: dict[str, Keys]


def read_contents(
    sheet: Sheet,
    headings: Headings,
    choices: Choices,
    ids: Mapping[str, int],
    roles: Roles,
    hint: str,
) -> Contents:
    """Read a table.

    `ids` has the positions of its id columns, each under a key of the caller's. `hint` says what to
    do about a column of text.
    """
    as_keys = [*{*ids.values(), *roles.classes.values(), *roles.info.values(), *roles.unnamed}]
    hints = dict.fromkeys(roles.single.values(), hint)
    for columns in roles.groups.values():
        hints |= dict.fromkeys(columns, "; keep it out of the group")
    spellings = choices.spellings(headings)
    wanted = [NumberColumn(at, spellings[at], hints[at]) for at in hints if at not in as_keys]
    found_keys, found_numbers = sheet.read(as_keys, wanted, choices.decimal)
    verbatim = headings.matching(*choices.verbatim)
    keys = {
        at: KeyColumn(sheet, sheet.names[at], _without_nulls(found), at in verbatim)
        for at, found in zip(as_keys, found_keys, strict=True)
    }
    numbers = {own.at: found for own, found in zip(wanted, found_numbers, strict=True)}
    numbers |= {at: _as_numbers(keys[at], spellings[at], hint) for at in hints.keys() & keys}
    for at in roles.unnamed:
        _check_row_numbers(sheet, at, keys[at].keys)

    features = {name: _group(sheet, columns, numbers) for name, columns in roles.groups.items()}
    features |= {name: numbers[at] for name, at in roles.single.items()}
    class_names = {}
    for name, at in roles.classes.items():
        features[name], class_names[name] = class_numbers(keys[at], roles.given_classes[at])
    id_columns = {key: keys[at] for key, at in ids.items()}
    info = {name: keys[at].keys for name, at in roles.info.items()}
    return Contents(sheet, id_columns, features, class_names, info)


def class_attrs(contents: Mapping[str, Contents]) -> dict[str, Any] | None:
    """A dataset's `attrs`, with the names of each table's classes."""
    classes = {name: table.classes for name, table in contents.items() if table.classes}
    return {"classes": classes} if classes else None


def _without_nulls(keys: Keys) -> Keys:
    if not isinstance(keys, Coded) or NULL not in keys.names:
        return keys
    return coded(keys.codes, ["" if name == NULL else name for name in keys.names])


def _as_numbers(column: KeyColumn, spelling: Spelling, hint: str) -> np.ndarray:
    def where(row: int) -> str:
        return f'{column.sheet.where(row)}, column "{column.name}"'

    numbers = NumberCollector(column.name, where, spelling, hint)
    numbers.add(as_coded(column.keys).cells())
    return numbers.feature()


def _group(
    sheet: Sheet, columns: Collection[int], numbers: Mapping[int, FeatureValues]
) -> FeatureValues:
    arrays = []
    for at in columns:
        if isinstance(array := numbers[at], Ragged):
            raise ValueError(
                f'{sheet.label}: "{sheet.names[at]}" has lists of differing lengths; keep it out '
                "of the group"
            )
        arrays.append(array)
    if np.result_type(*{array.dtype for array in arrays}).kind == "f":
        for at, array in zip(columns, arrays, strict=True):
            if array.dtype.kind in "iu" and (abs(array.astype(np.float64)) >= 2**53).any():
                raise ValueError(
                    f'{sheet.label}: "{sheet.names[at]}" has integers that no float holds exactly, '
                    "and its group needs floats; keep it out of the group"
                )
    return side_by_side(arrays) if sheet.layouts else np.column_stack(arrays)


def _check_row_numbers(sheet: Sheet, at: int, values: Keys) -> None:
    """Spreadsheets add empty columns under no name, and pandas and R their row numbers."""
    if isinstance(values, Coded) and values.names == [""]:
        return
    if not isinstance(values, Coded) or spelled_integers(values.names) is not None:
        is_leading = not any(map(feature_name, sheet.names[:at]))
        if is_leading or np.array_equal(keys_at(values), np.arange(length_of(values))):
            return
    raise ValueError(
        f"{sheet.label}: column {at + 1} has values and no name in the header. Give it a name, or "
        'leave it out with ignore=[""].'
    )
