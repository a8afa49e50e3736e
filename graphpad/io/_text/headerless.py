"""Finding the separator and the first row of a file that has no header."""

from collections.abc import Sequence

from .._shared.files import Files
from .._shared.names import expand_names, key_of
from .cells import Line, cells_of, filled, has_width, sample_of, separators_of, split_cells
from .head import from_first_row, head_of, head_of_table, networkx_error
from .layout import TextLayout


def with_names(files: Files, name: str, given: Sequence[str], option: str) -> TextLayout:
    """A table for which the caller's `option` gives the columns' names."""
    head, label = head_of_table(files, name), files.label(name)
    if not (body := from_first_row(head)):
        names = expand_names(given, len(given), label, option)
        return TextLayout(files, name, ",", _line_after(head), names)
    separator, width = _fitting(body, given)
    if width > len(given) and body[0].text.endswith(" {}"):
        raise networkx_error(label, body[0])
    names = expand_names(given, width, f"{label}, line {body[0].number}", option)
    start, header = body[0].number, None
    cells = cells_of(body[0].text.lstrip("#"), separator)
    if list(map(key_of, cells[: len(names)])) == list(map(key_of, names)):
        start, header, body = start + 1, body[0].text, body[1:]  # It has a header after all.
    sample, reason = sample_of(body, separator), f"{option} names {len(names)}"
    return TextLayout(files, name, separator, start, names, sample, reason, header)


def bare_layout(files: Files, name: str, *, gaps: bool = False, never: str = "") -> TextLayout:
    """A file whose first row shows its columns, which have no names. `never` is no separator."""
    head = head_of(files, name)
    body = from_first_row(head)
    # Even a line such as `,` shows the columns, of which all may be missing.
    lines = body or [line for line in head if line.text.lstrip()[0] not in "#%"]
    first = lines[0] if lines else Line(_line_after(head), "")
    separator = next((mark for mark in separators_of(first.text) if mark != never), ";")
    cells = cells_of(first.text, separator)
    width = max(len(cells if gaps else filled(cells)), 1)
    sample, reason = sample_of(body[:20], separator), f"the first line has {width}"
    return TextLayout(files, name, separator, first.number, [""] * width, sample, reason)


def _line_after(head: list[Line]) -> int:
    return head[-1].number + 1 if head else 1


def _fitting(body: list[Line], given: Sequence[str]) -> tuple[str, int]:
    """The separator by which the first row has a cell for each name, and its number of cells."""
    is_open_ended, found = any(name.endswith("*") for name in given), []
    for separator in separators_of(body[0].text):
        first = next(split_cells((line.text for line in body[:20]), separator))
        widths = [len(filled(cells)) for cells in [first, *sample_of(body[:20], separator)]]
        if is_open_ended and max(widths) >= len(given):
            return separator, max(widths)
        if has_width(first, len(given)):
            return separator, len(given)
        found.append((separator, widths[0]))
    return found[0]
