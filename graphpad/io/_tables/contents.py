"""Reading a table's columns as ids, features, class numbers and text."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core.features.ragged import Ragged
from .._shared.keys import NULL, Coded, Keys, as_coded, coded, spelled_integers
from .._shared.names import key_of
from .._shared.narrow import side_by_side
from .._text.numbers import NumberCollector, Spelling
from .choices import Choices, Headings, feature_name
from .classes import class_numbers
from .sheet import FeatureValues, NumberColumn, Sheet
from .slips import KeyColumn


class Contents(NamedTuple):
    """A table's columns by their parts. `ids` has the caller's keys, and the others have names."""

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
    *,
    hint: str,
    info: Sequence[str] = (),
    only: Sequence[str] | None = None,
    starred: bool = False,
) -> Contents:
    """Read a table.

    Args:
        sheet: The table.
        headings: Its columns' names.
        choices: The options for all tables.
        ids: The places of its id columns, each under a key of the caller's.
        hint: Says what to do about a column of text.
        info: The columns to keep as text.
        only: The columns and groups to keep, if not all.
        starred: Whether the user gave the columns' names, so that a `*` marks a group.
    """
    free, groups = _Free(sheet), _groups_in(sheet, headings, choices, starred)
    # An id column is a feature too only if it is asked for by name.
    asked = {at for name in [*(only or ()), *choices.classes] for at in headings.named(name)}
    free.take(set(ids.values()) - asked)
    if only is not None:
        kept = [*headings.matching(*only), *(at for name in only for at in groups.get(name, ()))]
        free.take(set(range(len(sheet.names))) - set(kept))
    texts = free.by_name(headings.matching(*info))
    given = {at: own for name, own in choices.classes.items() for at in headings.matching(name)}
    classes = free.by_name(given)
    free.take(headings.matching(*choices.ignore))
    groups = {name: taken for name, columns in groups.items() if (taken := free.take(columns))}
    unnamed = free.take(headings.named(""))
    # Only pandas' own name shows that a column is the index, whatever it holds.
    unnamed = [at for at in unnamed if not sheet.names[at].startswith("__index_level_")]
    single = free.by_name(range(len(sheet.names)))
    if both := groups.keys() & {*single, *classes}:
        raise ValueError(f'{sheet.label} has a group and a column called "{min(both)}"')
    hidden = [key_of(sheet.names[at]) for at in set(ids.values()) - asked]
    _check_distinct(sheet, [*single, *classes, *hidden])

    as_keys = [*{*ids.values(), *classes.values(), *texts.values(), *unnamed}]
    hints = dict.fromkeys(single.values(), hint)
    hints |= {at: "; keep it out of the group" for columns in groups.values() for at in columns}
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
    for at in unnamed:
        _check_row_numbers(sheet, at, keys[at].keys)

    features = {name: _group(sheet, columns, numbers) for name, columns in groups.items()}
    features |= {name: numbers[at] for name, at in single.items()}
    class_names = {}
    for name, at in classes.items():
        features[name], class_names[name] = class_numbers(keys[at], given[at])
    named_ids = {key: keys[at] for key, at in ids.items()}
    return Contents(
        sheet, named_ids, features, class_names, {n: keys[at].keys for n, at in texts.items()}
    )


def id_column(sheet: Sheet, name: str, remedy: str) -> int:
    for at, own in enumerate(sheet.names):
        if key_of(name) in (key_of(own), feature_name(own)):
            return at
    raise ValueError(f'{sheet.label} has no column "{name}"; it has {sheet.names!r:.200}. {remedy}')


def check_filled(column: KeyColumn) -> None:
    if isinstance(column.keys, Coded) and "" in column.keys.names:
        row = int(np.argmax(column.keys.codes == column.keys.names.index("")))
        raise ValueError(
            f'{column.sheet.where(row)}: "{column.name}" is empty or null. Fill it in, or remove '
            "the row if it is a title or holds totals."
        )


def _without_nulls(keys: Keys) -> Keys:
    if not isinstance(keys, Coded) or NULL not in keys.names:
        return keys
    return coded(keys.codes, ["" if name == NULL else name for name in keys.names])


def _groups_in(
    sheet: Sheet, headings: Headings, choices: Choices, starred: bool
) -> dict[str, list[int]]:
    groups = {}
    for name, patterns in choices.groups_of(headings).items():
        found = [headings.matching(pattern) for pattern in patterns]
        if all(found):
            groups[name] = [at for columns in found for at in columns]
        elif any(found):
            raise ValueError(
                f'{sheet.label} has only some columns of the group "{name}", and lacks '
                f'"{patterns[found.index([])]}"; rename those that it has, or put a table\'s name '
                'before the group\'s, as in "table.group"'
            )
    for at, name in enumerate(sheet.names):
        if name.endswith("*") and starred:
            groups.setdefault(key_of(name[:-1]) or "features", []).append(at)
    return groups


class _Free:
    """The columns that have no part yet."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, self._left = sheet, set(range(len(sheet.names)))

    def take(self, columns: Iterable[int]) -> list[int]:
        taken = [at for at in dict.fromkeys(columns) if at in self._left]
        self._left -= set(taken)
        return taken

    def by_name(self, columns: Iterable[int]) -> dict[str, int]:
        """Take columns, which must have distinct names."""
        names, taken = self._sheet.names, self.take(columns)
        _check_distinct(self._sheet, [feature_name(names[at]) for at in taken])
        return {feature_name(names[at]): at for at in taken}


def _as_numbers(column: KeyColumn, spelling: Spelling, hint: str) -> np.ndarray:
    def where(row: int) -> str:
        return f'{column.sheet.where(row)}, column "{column.name}"'

    (codes, names), numbers = (
        as_coded(column.keys),
        NumberCollector(column.name, where, spelling, hint),
    )
    numbers.add(np.array(names, object)[codes].tolist())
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
    return side_by_side(arrays) if sheet.is_text else np.column_stack(arrays)


def _check_distinct(sheet: Sheet, names: list[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f'{sheet.label} has two columns called "{name}"; rename one')
        seen.add(name)


def _check_row_numbers(sheet: Sheet, at: int, values: Keys) -> None:
    """Spreadsheets add empty columns under no name, and pandas and R their row numbers."""
    if isinstance(values, Coded):
        if values.names == [""]:
            return
        integers = spelled_integers(values.names)
        values = np.array(integers, object)[values.codes] if integers is not None else values
    if not isinstance(values, Coded):
        is_leading = not any(map(feature_name, sheet.names[:at]))
        if is_leading or np.array_equal(values, np.arange(len(values))):
            return
    raise ValueError(
        f"{sheet.label}: column {at + 1} has values and no name in the header. Give it a name, or "
        'leave it out with ignore=[""].'
    )
