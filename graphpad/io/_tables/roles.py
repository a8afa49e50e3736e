"""What becomes of each column of one table."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from .._shared.names import key_of
from .choices import Choices, Headings, feature_name
from .sheet import Sheet


class Roles(NamedTuple):
    """The positions of a table's columns, under the names that they will have.

    Attributes:
        single: Those that are each a feature.
        groups: Those that make a feature together.
        classes: Those that become class numbers.
        given_classes: The classes that the user listed for each of those, by its position.
        info: Those that are kept as text.
        unnamed: Those that have no name, and must hold nothing but row numbers.
    """

    single: dict[str, int]
    groups: dict[str, list[int]]
    classes: dict[str, int]
    given_classes: dict[int, list[Any] | None]
    info: dict[str, int]
    unnamed: list[int]


def id_column(sheet: Sheet, name: str, remedy: str) -> int:
    for at, own in enumerate(sheet.names):
        if key_of(name) in (key_of(own), feature_name(own)):
            return at
    raise ValueError(f'{sheet.label} has no column "{name}"; it has {sheet.names!r:.200}. {remedy}')


def roles_of(
    sheet: Sheet,
    headings: Headings,
    choices: Choices,
    ids: Collection[int],
    *,
    info: Sequence[str] = (),
    only: Sequence[str] | None = None,
    starred: bool = False,
) -> Roles:
    """Give each column the first role that claims it.

    Args:
        sheet: The table.
        headings: Its columns' names.
        choices: The options for all tables.
        ids: The positions of its id columns.
        info: The columns to keep as text.
        only: The columns and groups to keep, if not all.
        starred: Whether the user gave the columns' names, so that a `*` marks a group.
    """
    free, groups = _Free(sheet), _groups_in(sheet, headings, choices, starred)
    # An id column is a feature too only if it is asked for by name.
    asked = {at for name in [*(only or ()), *choices.classes] for at in headings.named(name)}
    hidden = free.take(set(ids) - asked)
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
    _check_distinct(sheet, [*single, *classes, *(key_of(sheet.names[at]) for at in hidden)])
    return Roles(single, groups, classes, given, texts, unnamed)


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
    """The columns that have no role yet."""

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


def _check_distinct(sheet: Sheet, names: list[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f'{sheet.label} has two columns called "{name}"; rename one')
        seen.add(name)
