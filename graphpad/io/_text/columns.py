"""Reading the columns of a file, or of a table's parts, into their collectors."""

from collections.abc import Sequence
from typing import NamedTuple

from .._shared.keys import MISSING
from .._shared.places import Places, Where
from .blocks import BlockParser, ParseAs
from .cells import NUMBER, filled, has_width
from .ids import KeyCollector
from .layout import TextLayout
from .numbers import MAY_BE_GROUPED, NotANumber, NumberCollector, NumberColumn, check_marks


class Collected(NamedTuple):
    """Where the rows lay, and each column's collector under the column's position."""

    places: Places
    keys: dict[int, KeyCollector]
    numbers: dict[int, NumberCollector]


def read_columns(
    parts: Sequence[TextLayout],
    keys: Sequence[int],
    numbers: Sequence[NumberColumn],
    *,
    decimal: str | None = None,
    is_matrix: bool = False,
) -> Collected:
    """Read some columns, and check their decimal marks.

    Args:
        parts: The files, which have the same columns.
        keys: The positions of the columns of ids or classes.
        numbers: The columns of numbers.
        decimal: The decimal mark for the ids, if it is known.
        is_matrix: Whether the columns have no names, and no row may stop early.
    """
    names, has_semicolons = parts[0].names, parts[0].separator == ";"

    def collect(is_european: bool) -> Collected:
        places = Places()

        def where(at: int) -> Where:
            column = "" if is_matrix else f', column "{names[at]}"'
            return lambda row: places.where(row) + column

        collected = Collected(places, {}, {})
        for at in keys:
            collected.keys[at] = KeyCollector(where(at), decimal, is_european=is_european)
        for at, spelling, hint in numbers:
            collected.numbers[at] = NumberCollector(names[at], where(at), spelling, hint)
        for layout in parts:
            fewest = len(names) if is_matrix else _fewest_cells(layout)
            _read_part(layout, collected, fewest, is_european)
        return collected

    collected = collect(is_european=has_semicolons)
    if not has_semicolons and _has_decimal_commas(collected):
        del collected  # The points that came before the first comma need a second look.
        collected = collect(is_european=True)
    in_order = [collected.numbers[at] for at in sorted(collected.numbers)]
    check_marks(in_order, has_semicolons=has_semicolons)
    return collected


def _has_decimal_commas(collected: Collected) -> bool:
    return any("," in column.decimal_marks for column in collected.numbers.values())


def _read_part(layout: TextLayout, into: Collected, fewest: int, is_european: bool) -> None:
    places, keys, numbers = into
    spelling = next((column.spelling for column in numbers.values()), None)
    given, missing = (spelling.decimal, spelling.missing) if spelling else (None, ())
    is_mark_open = is_european and given is None
    if is_mark_open:
        for row in layout.sample[:20]:
            for at, cell in enumerate(row):
                if at in numbers and NUMBER.fullmatch(cell) and not MAY_BE_GROUPED.fullmatch(cell):
                    numbers[at].decimal_marks |= {",", "."} & set(cell)
    decimal = given or ("," if _has_decimal_commas(into) else ".")

    def use_of(at: int) -> ParseAs:
        if at not in numbers:
            return ParseAs.KEYS if at in keys else ParseAs.NOTHING
        dates = numbers[at].spelling.dates
        if dates is not None and dates.named:
            return ParseAs.TEXT
        # pandas cannot tell 1.200 from 1.2, so floats come as text until one proves its mark.
        if is_mark_open and decimal not in numbers[at].decimal_marks:
            return ParseAs.INTEGERS
        return ParseAs.NUMBERS

    positions = range(len(layout.names))
    uses = list(map(use_of, positions))
    for block in BlockParser(layout, uses, decimal, missing, fewest):
        places.add(layout.label, block.lines)
        faults = []
        for at, values in enumerate(block.columns):
            try:
                if collector := keys.get(at) or numbers.get(at):
                    collector.add(values)
            except NotANumber as fault:
                faults.append(fault)
        if faults:
            raise NotANumber.joined(faults)
        uses[:] = map(use_of, positions)


def _fewest_cells(layout: TextLayout) -> int:
    """A row may stop early where a whole row has only gaps left. One cell is a broken line."""
    width = len(layout.names)
    if layout.separator == " ":
        return width  # There a row that lacks a value in the middle looks just the same.
    whole = (cells for cells in layout.sample if has_width(cells, width))
    needed = (len(filled(["" if x.lower() in MISSING else x for x in cells])) for cells in whole)
    return min(max(min(needed, default=width), 2), width)
