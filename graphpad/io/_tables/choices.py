"""What becomes of each column of a table: an id, a feature, class numbers, info or nothing."""

import fnmatch
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._keys import Coded, Keys, spelled_integers
from .._names import key_of
from .._warn import warn
from .opening import how_to_name
from .sheet import Request, Sheet

# What pandas and readr call a column that has no name, as they save it or read it back.
_UNNAMED = re.compile(r"unnamed:_0(?:\.\d+)?|__index_level_\d+__|\.\.\.1|")


def as_names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


class Contents(NamedTuple):
    """A table's columns by their parts. `ids` is keyed by option, and the others by name."""

    sheet: Sheet
    ids: dict[str, Keys]
    features: dict[str, np.ndarray]
    classes: dict[str, Keys]
    info: dict[str, Keys]


class Choices:
    """The user's options about columns, which hold for all the tables."""

    def __init__(
        self,
        ignore: str | Iterable[str],
        groups: Mapping[str, str | Iterable[str]] | None,
        classes: str | Iterable[str],
        info: str | Iterable[str],
    ) -> None:
        if groups is not None and not isinstance(groups, Mapping):
            raise TypeError(f'groups must be a dict such as {{"words": "w*"}}, got {groups!r}')
        self._ignore, self._classes, self._info = map(as_names, (ignore, classes, info))
        self._groups = {name: as_names(columns) for name, columns in (groups or {}).items()}

    def check(self, sheets: Mapping[str, Sheet]) -> None:
        """Make sure that each name in an option is a column of some table."""
        names = [name for sheet in sheets.values() for name in sheet.names]
        known = f"{list(dict.fromkeys(map(_key, names)))!r:.300}"
        of_graphs = sheets["globals"].names if "globals" in sheets else []
        for name in self._info:
            if not _matching(name, of_graphs):
                raise ValueError(
                    f'info names "{name}", which is no column of the table of graphs; for text in '
                    f"the other tables, use classes or ignore{_naming_hint([name])}"
                )
        grouped = [name for columns in self._groups.values() for name in columns]
        for option, listed in (("classes", self._classes), ("groups", grouped)):
            if absent := [name for name in listed if not _matching(name, names)]:
                raise ValueError(
                    f"{option} names {absent}, and the columns are {known}{_naming_hint(absent)}"
                )
        if absent := [name for name in self._ignore if not _matching(name, names)]:
            warn(f"ignore names {absent}, but the columns are {known}{_naming_hint(absent)}")

    def read(
        self, sheet: Sheet, ids: Mapping[str, str], *, of_graphs: bool, is_renamed: bool
    ) -> Contents:
        """Read a table, with the id columns that `ids` names by option.

        `is_renamed` says that the user gave the columns' names, so that a `*` marks a group.
        """
        free = _Free(sheet)
        id_columns = {option: _id_column(sheet, ids, option) for option in ids}
        free.take(id_columns.values())
        info = free.by_name(_all_matching(self._info if of_graphs else [], sheet.names))
        classes = free.by_name(_all_matching(self._classes, sheet.names))
        free.take(_all_matching(self._ignore, sheet.names))
        features = {}
        for name, columns in self._groups_in(sheet, is_renamed).items():
            if taken := free.take(columns):
                features[name] = Request(
                    taken, is_numbers=True, is_group=True, hint="; keep it out of the group"
                )
        unnamed = free.take(at for at, name in enumerate(sheet.names) if not _key(name))
        # Only pandas' own name shows that a column is the index, whatever it holds.
        unnamed = [at for at in unnamed if not sheet.names[at].startswith("__index_level_")]
        hint = _hint(of_graphs, "graph_id" in ids)
        for name, at in free.by_name(range(len(sheet.names))).items():
            if name in features:
                raise ValueError(f'{sheet.label} has a group and a column called "{name}"')
            features[name] = Request([at], is_numbers=True, hint=hint)
        _check_distinct(sheet, [*features, *classes, *map(key_of, dict.fromkeys(ids.values()))])

        as_keys = [*{*id_columns.values()}, *classes.values(), *info.values(), *unnamed]
        results = sheet.read([*(Request([at]) for at in as_keys), *features.values()])
        keys = dict(zip(as_keys, results, strict=False))
        for at in unnamed:
            _check_row_numbers(sheet, at, keys[at])
        for option, at in id_columns.items():
            _check_filled(sheet, ids[option], keys[at])
        if of_graphs and any(_matching(name, [ids["graph_id"]]) for name in self._info):
            info[key_of(ids["graph_id"])] = id_columns["graph_id"]
        return Contents(
            sheet,
            {option: keys[at] for option, at in id_columns.items()},
            dict(zip(features, map(np.asarray, results[len(as_keys) :]), strict=True)),
            {name: keys[at] for name, at in classes.items()},
            {name: keys[at] for name, at in info.items()},
        )

    def _groups_in(self, sheet: Sheet, is_renamed: bool) -> dict[str, list[int]]:
        groups = {}
        for name, patterns in self._groups.items():
            found = [_matching(pattern, sheet.names) for pattern in patterns]
            if all(found):
                groups[name] = [at for columns in found for at in columns]
            elif any(found):
                raise ValueError(
                    f'{sheet.label} has only some columns of the group "{name}", and lacks '
                    f'"{patterns[found.index([])]}"; rename or ignore those that it has'
                )
        for at, name in enumerate(sheet.names):
            if name.endswith("*") and is_renamed:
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
        _check_distinct(self._sheet, [_key(names[at]) for at in taken])
        return {_key(names[at]): at for at in taken}


@functools.lru_cache(1 << 14)
def _key(name: str) -> str:
    return "" if _UNNAMED.fullmatch(key_of(name)) else key_of(name)


def _matching(pattern: str, names: Sequence[str]) -> list[int]:
    """The columns of that name, or else those that it matches as a shell pattern."""
    wanted = _key(pattern)
    exact = [at for at, name in enumerate(names) if _key(name) == wanted]
    if exact or not re.search(r"[*?[]", pattern):
        return exact
    matches = re.compile(fnmatch.translate(pattern.lower())).match
    return [at for at, name in enumerate(names) if matches(name.lower()) or matches(_key(name))]


def _all_matching(patterns: Sequence[str], names: Sequence[str]) -> list[int]:
    return [at for pattern in patterns for at in _matching(pattern, names)]


def _id_column(sheet: Sheet, ids: Mapping[str, str], option: str) -> int:
    name = ids[option]
    found = [at for at, own in enumerate(sheet.names) if key_of(name) in (key_of(own), _key(own))]
    if not found:
        raise ValueError(
            f'{sheet.label} has no column "{name}"; it has {sheet.names!r:.200}. '
            + how_to_name({option: name}, sheet.names)
        )
    return found[0]


def _hint(of_graphs: bool, has_graph_ids: bool) -> str:
    graphs = (
        "" if has_graph_ids else ". If the column says which graph a row is in, name it in graph_id"
    )
    info = "in info to keep the text, " if of_graphs else ""
    return (
        f"{graphs}. If it is meant to hold text, name it in classes to get class numbers, {info}or "
        "in ignore to leave it out."
    )


def _naming_hint(absent: list[str]) -> str:
    if any("," in name for name in absent):
        return ". Give each column as a name of its own; on the command line, repeat the flag."
    return ". A data frame's index is no column until you call reset_index()."


def _check_distinct(sheet: Sheet, names: list[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f'{sheet.label} has two columns called "{name}"; rename one')
        seen.add(name)


def _check_filled(sheet: Sheet, name: str, ids: Keys) -> None:
    if isinstance(ids, Coded) and "" in ids.names:
        row = int(np.argmax(ids.codes == ids.names.index("")))
        raise ValueError(
            f'{sheet.where(row)}: "{name}" is empty or null. Fill it in, or remove the row if it '
            "is a title or holds totals."
        )


def _check_row_numbers(sheet: Sheet, at: int, values: Keys) -> None:
    """Spreadsheets add empty columns under no name, and pandas and R their row numbers."""
    if isinstance(values, Coded):
        if values.names == [""]:
            return
        integers = spelled_integers(values.names)
        values = np.array(integers, object)[values.codes] if integers is not None else values
    if not isinstance(values, Coded):
        is_leading = not any(map(_key, sheet.names[:at]))
        if is_leading or np.array_equal(values, np.arange(len(values))):
            return
    raise ValueError(
        f"{sheet.label}: column {at + 1} has values and no name in the header. Give it a name, or "
        'leave it out with ignore=[""].'
    )
