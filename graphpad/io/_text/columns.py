"""Reading the columns of a file, or of a table's parts, into their collectors."""

from collections.abc import Callable, Sequence

from .._shared.keys import MISSING
from .blocks import BlockParser, ParseAs
from .names import KeyCollector
from .numbers import MAY_BE_GROUPED, NotANumber, NumberCollector, check_marks
from .places import Places
from .rows import NUMBER, TextLayout, filled, has_width

ColumnCollector = KeyCollector | NumberCollector | None


def read_columns(
    parts: Sequence[TextLayout],
    collectors: Callable[[Places], list[ColumnCollector]],
    *,
    may_stop_early: bool,
) -> bool:
    """Fill a collector for each column, or skip it for `None`, and check its decimal marks.

    `collectors` makes them, and is given the places of the rows that are to come.
    `may_stop_early` says whether a row may lack its last cells, where that is not in doubt.
    The result says whether the file has semicolons or decimal commas.
    """
    has_semicolons = parts[0].separator == ";"
    for is_european in (has_semicolons, True):
        places = Places()
        columns = collectors(places)
        numbers = [column for column in columns if isinstance(column, NumberCollector)]
        for layout in parts:
            fewest = _fewest_cells(layout) if may_stop_early else len(columns)
            _read(layout, columns, places, fewest, is_european)
        if is_european or not any("," in column.decimal_marks for column in numbers):
            break  # After a decimal comma, the points that came before it need a second look.
    check_marks(numbers, has_semicolons=has_semicolons)
    return is_european


def _read(
    layout: TextLayout,
    columns: list[ColumnCollector],
    places: Places,
    fewest: int,
    is_european: bool,
) -> None:
    numbers = {
        at: column for at, column in enumerate(columns) if isinstance(column, NumberCollector)
    }
    spelling = next((column.spelling for column in numbers.values()), None)
    given, missing = (spelling.decimal, spelling.missing) if spelling else (None, ())
    for row in layout.sample[:20] if is_european and given is None else ():
        for at, cell in enumerate(row):
            if at in numbers and NUMBER.fullmatch(cell) and not MAY_BE_GROUPED.fullmatch(cell):
                numbers[at].decimal_marks |= {",", "."} & set(cell)
    has_commas = any("," in column.decimal_marks for column in numbers.values())
    decimal = given or ("," if has_commas else ".")

    def use_of(column: ColumnCollector) -> ParseAs:
        if not isinstance(column, NumberCollector):
            return ParseAs.NOTHING if column is None else ParseAs.KEYS
        if column.spelling.dates is not None and column.spelling.dates.named:
            return ParseAs.TEXT
        # pandas cannot tell 1.200 from 1.2, so floats come as text until one proves its mark.
        is_open = is_european and given is None and decimal not in column.decimal_marks
        return ParseAs.INTEGERS if is_open else ParseAs.NUMBERS

    uses = list(map(use_of, columns))
    for block in BlockParser(layout, uses, decimal, missing, fewest):
        places.add(layout.label, block.lines)
        faults = []
        for column, values in zip(columns, block.columns, strict=True):
            try:
                if column is not None:
                    column.add(values)
            except NotANumber as fault:
                faults.append(fault)
        if faults:
            raise NotANumber.joined(faults)
        uses[:] = map(use_of, columns)


def _fewest_cells(layout: TextLayout) -> int:
    """A row may stop early where a whole row has only gaps left. One cell is a broken line."""
    width = len(layout.names)
    if layout.separator == " ":
        return width  # There a row that lacks a value in the middle looks just the same.
    whole = (cells for cells in layout.sample if has_width(cells, width))
    needed = (len(filled(["" if x.lower() in MISSING else x for x in cells])) for cells in whole)
    return min(max(min(needed, default=width), 2), width)
