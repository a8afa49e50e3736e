"""Warnings about values that were read as written, but look like a slip."""

import unicodedata

import numpy as np

from .._keys import Coded, Keys, show, to_integer
from .._warn import warn
from .sheet import Sheet

_HEADINGS = {"from", "to", "source", "target", "src", "dst", "head", "tail", "node1", "node2"}
_TOTALS = {"total", "totals", "sum", "grand total"}


def warn_of_unused_strays(sheet: Sheet, ids: Keys, uses: list[np.ndarray], noun: str) -> None:
    """A row of units or of totals would pass for a node with no edges, or an empty graph.

    `uses` has the columns of row numbers by which other tables refer to this one.
    """
    if not isinstance(ids, Coded) or not len(ids.codes):
        return
    rows = _rows_with(ids, _few_words(ids))[:2].tolist()
    if ids.names[ids.codes[-1]].lower().strip(":") in _TOTALS:
        rows.append(len(ids.codes) - 1)
    for row in rows:
        if not any(row in column for column in uses):
            warn(
                f"{sheet.where(row)}: {show(ids, row)} was read as a {noun}, though it is unlike "
                "the other ids. If the row holds units, totals or a comment, remove it."
            )
            return


def warn_of_stray_edges(sheet: Sheet, ends: list[Keys], ids: Keys) -> None:
    """With no table of nodes, nothing else would catch a row that is no edge."""
    if not isinstance(ids, Coded):
        return
    warn_of_near_twins(ids.names, sheet.label, "nodes")
    firsts = [column.names[column.codes[0]] for column in ends if isinstance(column, Coded)]
    if {name.lower() for name in firsts} <= _HEADINGS:
        warn(f"{sheet.where(0)}: {firsts} was read as an edge. If it is a header, remove it.")
        return
    words = _few_words(ids)
    for column in ends:
        if isinstance(column, Coded) and len(rows := _rows_with(column, words)):
            warn(
                f"{sheet.where(rows[0])}: {show(column, rows[0])} was read as a node, though the "
                "other ids are integers. If the row is a header, a comment or totals, remove it."
            )
            return


def warn_of_near_twins(names: list[str], label: str, nouns: str) -> None:
    """Names that differ only in letter case, in their kind of space or by a full stop."""
    seen: dict[str, str] = {}
    for name in names:
        twin = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(". "), name)
        if twin != name:
            warn(
                f"{label} has both {twin!r} and {name!r}, which were read as two {nouns}. If they "
                "are one, spell them alike."
            )
            return


def _few_words(ids: Coded) -> list[str]:
    """The one or two ids that are no integers, if at least two others are."""
    words: list[str] = []
    for name in ids.names:
        if to_integer(name) is None and not name.isdigit():
            words.append(name)
            if len(words) > 2:
                return []
    return words if len(ids.names) - len(words) >= 2 else []


def _rows_with(ids: Coded, names: list[str]) -> np.ndarray:
    codes = [ids.names.index(name) for name in names if name in ids.names]
    return np.flatnonzero(np.isin(ids.codes, codes))
