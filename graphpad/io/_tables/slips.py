"""Ids and classes that look like a slip. Each is an error, unless its column is `verbatim`."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from .._shared.keys import MISSING, Coded, Keys, may_be_rounded, show_key, to_integer
from .._shared.names import key_of
from .._text.cells import SPREADSHEET_ERROR
from .sheet import Sheet

# The words by which a heading says which end of an edge it is, and not what kind of node.
_ENDS = {"from", "to", "source", "target", "src", "dst", "dest", "destination", "origin"}
_ENDS |= {"head", "tail", "start", "end", "sender", "receiver", "recipient", "parent", "child"}
_ENDS |= {"subject", "object", "node", "vertex"}


class KeyColumn(NamedTuple):
    """A column of ids or classes, and what `verbatim` calls it."""

    sheet: Sheet
    name: str
    keys: Keys
    is_verbatim: bool


def check_ids(
    columns: Sequence[KeyColumn], names: list[str], is_used: Callable[[int], bool]
) -> None:
    """Check the columns that say which nodes or graphs there are.

    Args:
        columns: The columns, which hold text.
        names: Their distinct values.
        is_used: Whether another table refers to a row, which is then no row of units or totals.
    """
    if any(column.is_verbatim for column in columns):
        return
    lines = "\n".join(names)
    if re.search(r"#|[eE]\+|\.0", lines):
        for name in names:
            if SPREADSHEET_ERROR.fullmatch(name):
                _refuse(columns, name, "is a spreadsheet's error, and no id. Mend it")
            if may_be_rounded(name):
                _refuse(columns, name, "has been rounded. Export the ids again, as text")
    check_twins(columns, names)
    for word in _few_words(names):
        if word.lower() in MISSING or not is_used(_first_row(columns, word)[1]):
            fault = "is no integer, and the other ids are. If its row is a header, a comment, units"
            _refuse(columns, word, f"{fault} or totals, or lacks an id, remove it")
    codes, own = _coded(columns[0])
    last = own[codes[-1]] if len(codes) > 1 else ""
    is_total = re.fullmatch(r"(?i)(?:grand )?(?:totals?|sum):?|\(\d+ rows?\)", last)
    if is_total and _count(columns, last) == 1 and not is_used(len(codes) - 1):
        _refuse(columns, last, "seems to start a row of totals. Remove it")


def check_nulls(columns: Sequence[KeyColumn], names: list[str]) -> None:
    """With no table to declare it, a null would be a node, and join all the rows that have it."""
    for name in ("NULL", "<NA>"):
        if name in names and not any(column.is_verbatim for column in columns):
            _refuse(columns, name, "may stand for a missing id. If so, empty it or remove its row")


def check_twins(columns: Sequence[KeyColumn], names: list[str]) -> None:
    """Refuse names that differ only in letter case, in a full stop, or as 7, 007 and 7.0 do."""
    lines = "\n" + "\0\n".join(names) + "\0"  # One string is many times faster than each name.
    folded = unicodedata.normalize("NFKC", lines).casefold()
    folded = re.sub(r"\.0*\0", "\0", re.sub(r"\n[+0]0*(?=\d+\0)", "\n", folded))
    if folded == lines or any(column.is_verbatim for column in columns):
        return
    seen: dict[str, str] = {}
    for name, key in zip(names, folded[1:-1].split("\0\n"), strict=False):
        if (twin := seen.setdefault(key, name)) != name:
            _refuse(columns, name, f"and {twin!r:.60} may be one. If so, spell them alike")


def check_first_edge(columns: Sequence[KeyColumn]) -> None:
    """In a file that is said to have no header, a header would pass for an edge."""
    firsts = [names[codes[0]] for codes, names in map(_coded, columns) if len(codes)]
    if not firsts or any(column.is_verbatim for column in columns):
        return
    kinds = [set(_words(name)) - {"id"} for name in firsts]
    if all(x and x <= _ENDS for x in kinds) and all(_count(columns, x) == 1 for x in firsts):
        _refuse(columns, firsts[0], "seems to start a header. Remove it")


def name_two_kinds(source: str, target: str) -> bool:
    """Whether two headings are like userId and movieId, and not like user1 and user2."""
    first, second = (
        "".join(x for x in _words(name) if x not in {*_ENDS, "id"}) for name in (source, target)
    )
    return min(len(first), len(second)) > 1 and first[:3] != second[:3]


def _words(heading: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", key_of(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)))


def _few_words(names: list[str]) -> list[str]:
    """The names that are no integers, if there are few beside those that are."""
    most, words = max(2, len(names) // 100), []
    for name in names:
        if not name.isdigit() and to_integer(name) is None:
            words.append(name)
            most += name.lower() in MISSING
            if len(words) > most:
                return []
    are_gaps = all(word.lower() in MISSING for word in words)
    return words if len(names) - len(words) >= (1 if are_gaps else 2) else []


def _coded(column: KeyColumn) -> Coded:
    return column.keys if isinstance(column.keys, Coded) else Coded(np.zeros(0, np.int32), [])


def _rows_with(column: KeyColumn, name: str) -> np.ndarray:
    codes, names = _coded(column)
    return np.flatnonzero(codes == names.index(name)) if name in names else codes[:0]


def _count(columns: Sequence[KeyColumn], name: str) -> int:
    return sum(len(_rows_with(column, name)) for column in columns)


def _first_row(columns: Sequence[KeyColumn], name: str) -> tuple[KeyColumn, int]:
    found = [(column, _rows_with(column, name)) for column in columns]
    return min(((x, int(rows[0])) for x, rows in found if len(rows)), key=lambda pair: pair[1])


def _refuse(columns: Sequence[KeyColumn], name: str, fault: str) -> NoReturn:
    column, row = _first_row(columns, name)
    raise ValueError(
        f"{column.sheet.where(row)}: {show_key(column.keys, row)} {fault}. To take this column as "
        f'it is written, pass verbatim=["{column.name}"].'
    )
