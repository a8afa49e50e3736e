"""The options that say what becomes of each column, and which columns their names match."""

import fnmatch
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from .._shared.dates import DateFormat
from .._shared.names import key_of
from .._text.numbers import Spelling, check_decimal

ColumnNames: TypeAlias = str | Iterable[str]
Classes: TypeAlias = ColumnNames | Mapping[str, Any]

# What pandas and readr call a column that has no name, as they save it or read it back.
_UNNAMED = re.compile(r"unnamed:_0(?:\.\d+)?|__index_level_\d+__|\.\.\.1|")


def as_names(names: ColumnNames) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


@functools.lru_cache(1 << 14)
def feature_name(name: str) -> str:
    """It is empty for a column that has no name."""
    return "" if _UNNAMED.fullmatch(key_of(name)) else key_of(name)


class Headings:
    """The names of one table's columns, as options match them."""

    def __init__(self, table: str, names: Sequence[str]) -> None:
        self.table, self.names = table, names
        self._by_name: dict[str, list[int]] = {}
        for at, name in enumerate(names):
            self._by_name.setdefault(feature_name(name), []).append(at)

    def own_part(self, pattern: str) -> str:
        """The pattern without this table's name before it."""
        prefix = f"{self.table.lower()}."
        is_prefixed = pattern.lower().startswith(prefix) and key_of(pattern) not in self._by_name
        return pattern[len(prefix) :] if is_prefixed else pattern

    def named(self, name: str) -> list[int]:
        return self._by_name.get(feature_name(self.own_part(name)), [])

    def matching(self, *patterns: str) -> list[int]:
        """For each, the columns of that name, or else those that it matches as a shell pattern."""
        return [at for pattern in patterns for at in self.named(pattern) or self._like(pattern)]

    def _like(self, pattern: str) -> list[int]:
        if not re.search(r"[*?[]", pattern):
            return []
        matches = re.compile(fnmatch.translate(self.own_part(pattern).lower())).match
        names = enumerate(self.names)
        return [at for at, name in names if matches(name.lower()) or matches(feature_name(name))]


class Choices:
    """The user's options about columns, which hold for all the tables."""

    def __init__(
        self,
        tables: Sequence[str],
        *,
        groups: Mapping[str, ColumnNames] | None,
        classes: Classes,
        ignore: ColumnNames,
        verbatim: ColumnNames,
        decimal: str | None,
        date_format: str | Mapping[str, str] | None,
    ) -> None:
        if groups is not None and not isinstance(groups, Mapping):
            raise TypeError(f'groups must be a dict such as {{"words": "w*"}}, got {groups!r}')
        check_decimal(decimal)
        self._prefixes = tuple(f"{table.lower()}." for table in tables)
        self.groups = {name: as_names(columns) for name, columns in (groups or {}).items()}
        self.classes = _flat(
            classes if isinstance(classes, Mapping) else dict.fromkeys(as_names(classes))
        )
        self.ignore, self.verbatim, self.decimal = as_names(ignore), as_names(verbatim), decimal
        self._formats = dict(date_format) if isinstance(date_format, Mapping) else {}
        self._format = None if isinstance(date_format, Mapping) else date_format

    def check(self, tables: Sequence[Headings]) -> None:
        """Make sure that each name in an option is a column of some table."""
        listed: dict[str, Iterable[str]] = {
            "classes": self.classes,
            "groups": [name for columns in self.groups.values() for name in columns],
            "ignore": self.ignore,
            "verbatim": self.verbatim,
            "date_format": self._formats,
        }
        for option, names in listed.items():
            check_names(option, names, tables)

    def groups_of(self, headings: Headings) -> dict[str, list[str]]:
        """The groups that a table may have. A name such as `"table.group"` is for one alone."""
        return {
            headings.own_part(name): patterns
            for name, patterns in self.groups.items()
            if headings.own_part(name) != name or not name.lower().startswith(self._prefixes)
        }

    def spellings(self, headings: Headings) -> list[Spelling]:
        """How each column's values may be written."""
        dates = [DateFormat(self._format)] * len(headings.names)
        for pattern, format in self._formats.items():
            for at in headings.matching(pattern):
                dates[at] = DateFormat(format, named=True)
        return [Spelling(self.decimal, dates=own) for own in dates]


def check_names(option: str, names: Iterable[str], tables: Sequence[Headings]) -> None:
    if absent := [name for name in names if not any(table.matching(name) for table in tables)]:
        known = dict.fromkeys(feature_name(name) for table in tables for name in table.names)
        raise ValueError(
            f"{option} names {absent}, and the columns are {list(known)!r:.600}"
            + naming_hint(absent)
        )


def naming_hint(absent: list[str]) -> str:
    if any("," in name for name in absent):
        return ". Give each column as a name of its own; on the command line, repeat the flag."
    return ". A data frame's index is no column until you call reset_index()."


def _flat(classes: Mapping[str, Any]) -> dict[str, list[Any] | None]:
    """Each column's classes, if they are given. They may be by table, as `attrs` has them."""
    flat: dict[str, list[Any] | None] = {}
    for name, given in classes.items():
        if isinstance(given, Mapping):
            flat |= {f"{name}.{column}": own for column, own in _flat(given).items()}
        elif isinstance(given, (str, set, frozenset)):
            raise TypeError(f'the classes of "{name}" must be a list in order, got {given!r:.60}')
        else:
            flat[str(name)] = None if given is None else list(given)
    return flat
