"""Finding a table's separator, its header and its first row."""

import itertools
import re
from collections.abc import Iterator, Sequence

from .._shared.files import Files
from .._shared.names import expand_names, key_of
from .rows import (
    NUMBER,
    SPREADSHEET_ERROR,
    Line,
    TextLayout,
    cells_of,
    filled,
    has_width,
    head_of,
    split_cells,
)

_SEPARATORS = ";\t,| "
_LONGEST_HEADER = 20  # in lines, as a name may have line breaks


class NoHeader(ValueError):
    """No line names the columns that are needed. `first` has the likeliest line's cells."""

    def __init__(self, message: str, first: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.first = first


def separators_of(line: str) -> list[str]:
    """What may separate the cells of a line, the likeliest first."""
    bare = re.sub(r'"[^"]*"', "x", line).strip()
    found = [mark for mark in _SEPARATORS if mark in bare]
    if re.search(r",\s*\t|\t\s*,", bare) and ";" not in bare:  # These tabs only align.
        found.insert(0, ",")
    return list(dict.fromkeys([*found, ",", *(_SEPARATORS if '"' in line else "")]))


def sample_of(lines: Sequence[Line], separator: str) -> list[list[str]]:
    """The cells of the rows among these lines, up to any quote that is not closed."""
    texts = (line.text for line in lines if not line.text.lstrip().startswith("#"))
    return list(filter(any, split_cells(texts, separator)))


def with_header(files: Files, name: str, needed: Sequence[str]) -> TextLayout:
    """The header is the first line that names all the `needed` columns."""
    head, label = _head_of_table(files, name), files.label(name)
    if not head:
        raise ValueError(f"{label} is empty; it needs at least a header")
    found = next(_headers(head, set(map(key_of, needed))), None)
    if found is None:
        first = next((line for line in head if not _is_note(line.text)), head[0])
        cells = filled(cells_of(first.text, separators_of(first.text)[0]))
        absent = next((c for c in needed if key_of(c) not in map(key_of, cells)), "")
        raise NoHeader(f'{label} has no column "{absent}"; line {first.number} has', cells)
    at, end, separator, names = found
    if end < len(head) and _is_rule(head[end].text):
        end += 1
    sample, header = sample_of(head[end:], separator), head[at]
    for line in head[:at]:
        _check_title(f"{label}, line {line.number}", line.text, header, separator, names, sample)
    reason = f"the header on line {header.number} has {len(names)}"
    if _has_row_names(header.text, head[end : end + 20], separator, len(names)):
        names = ["", *names]
    start = head[end - 1].number + 1
    return TextLayout(files, name, separator, start, names, sample, reason, header.text)


def with_names(files: Files, name: str, given: Sequence[str], option: str) -> TextLayout:
    """The file has no header, and the caller's `option` gives the columns' names."""
    head, label = _head_of_table(files, name), files.label(name)
    if not (body := from_first_row(head)):
        names = expand_names(given, len(given), label, option)
        return TextLayout(files, name, ",", head[-1].number + 1 if head else 1, names, [], "")
    separator, width = _fitting(body, given)
    if width > len(given) and body[0].text.endswith(" {}"):
        raise _from_networkx(label, body[0])
    names = expand_names(given, width, f"{label}, line {body[0].number}", option)
    start, header = body[0].number, None
    cells = cells_of(body[0].text.lstrip("#"), separator)
    if list(map(key_of, cells[: len(names)])) == list(map(key_of, names)):
        start, header, body = start + 1, body[0].text, body[1:]  # It has a header after all.
    sample, reason = sample_of(body, separator), f"{option} names {len(names)}"
    return TextLayout(files, name, separator, start, names, sample, reason, header)


def from_first_row(head: list[Line]) -> list[Line]:
    """The lines of a file with no header, without the comments above its rows."""
    at = next((at for at, line in enumerate(head) if not _is_note(line.text)), len(head))
    unmarked = [line.text for line in head[at:] if line.text.lstrip()[0] not in "#%"][:20]
    if not unmarked or not all(re.match(r"\s*[+-]?\d", text) for text in unmarked):
        return head[at:]
    separator = separators_of(unmarked[0])[0]
    width = len(filled(cells_of(unmarked[0], separator)))

    def is_row(text: str) -> bool:
        """Above numbers, even #From is a comment and no id, and so is #3, a row taken out."""
        if text == unmarked[0] or SPREADSHEET_ERROR.match(text.lstrip()):
            return True
        cells = cells_of(text, separator)
        has_numbers = has_width(cells, width) and any(map(NUMBER.fullmatch, cells))
        return has_numbers and not _is_note(text) and not NUMBER.fullmatch(cells[0][1:])

    return list(itertools.dropwhile(lambda line: not is_row(line.text), head))


def _head_of_table(files: Files, name: str) -> list[Line]:
    """The first lines, unless they show a format that would only seem to be a table."""
    head, label = head_of(files, name), files.label(name)
    if head and re.match(r"%+\s*MatrixMarket", head[0].text, re.I):
        raise ValueError(
            f"{label} is a Matrix Market file, whose first row is no edge; read it with "
            "scipy.io.mmread, and pass that to gp.interop.from_adjacency"
        )
    for line in head:
        if re.fullmatch(r"[^\s,;]+ [^\s,;]+ \{'.*\}", line.text):
            raise _from_networkx(label, line)
    return head


def _from_networkx(label: str, line: Line) -> ValueError:
    return ValueError(
        f"{label}, line {line.number}: {line.text!r:.60} ends in a dict, as NetworkX writes it; "
        "read it with networkx.read_edgelist, and pass that to gp.interop.from_networkx"
    )


def _is_note(line: str) -> bool:
    """Whether a line above the first row is a comment, or only separators."""
    return bool(re.match(r'\s*(?:[#%]+(?:\s|$)|[\s,;|"]*$)', line))


def _is_rule(line: str) -> bool:
    """Whether a line underlines the header, as in Markdown."""
    return bool(re.fullmatch(r"[\s,;|:+=-]*", line) and re.search(r"--|==|\|.*-", line))


def _headers(head: list[Line], needed: set[str]) -> Iterator[tuple[int, int, str, list[str]]]:
    """What could be the header, the likeliest first: its start, end, separator and names."""
    candidates = [(at, line.text) for at, line in enumerate(head) if not _is_note(line.text)]
    # np.savetxt and SNAP write the header as the last comment above the rows.
    top = head[: candidates[0][0] + 1] if candidates else head
    for at in reversed([at for at, line in enumerate(top) if line.text.lstrip()[0] in "#%"]):
        candidates.append((at, _without_mark(head[at:])))
    for at, text in candidates:
        if '"' not in text and not all(key in key_of(text) for key in needed):
            continue
        for separator in separators_of(text):
            below = iter(head[at + 1 : at + _LONGEST_HEADER])
            texts = (line.text for lines in ([Line(0, text)], below) for line in lines)
            names = filled(next(split_cells(texts, separator)))
            if needed <= set(map(key_of, names)):
                yield at, min(at + _LONGEST_HEADER, len(head)) - len(list(below)), separator, names


def _without_mark(lines: list[Line]) -> str:
    """A header without its `#`, unless that is the name of a column, with a cell in each row."""
    bare = lines[0].text.lstrip("#% \t")
    separator = separators_of(bare)[0]
    widths = [len(cells) for cells in sample_of(lines[1:2], separator)]
    is_name = bare[:1] in ",;|" or widths > [len(filled(cells_of(bare, separator)))]
    return lines[0].text if is_name else bare


def _check_title(
    where: str, line: str, header: Line, separator: str, names: list[str], sample: list[list[str]]
) -> None:
    """Lines above the header are skipped, so none may be a row, as after `sort`."""
    cells = cells_of(line, separator)
    if _is_note(line) or not has_width(cells, len(names)):
        return
    pairs = zip(cells, sample[0] if sample else [], strict=False)
    above_numbers = [cell for cell, below in pairs if cell and NUMBER.fullmatch(below)]
    if all(map(NUMBER.fullmatch, above_numbers)) and (above_numbers or all(cells[: len(names)])):
        raise ValueError(
            f"{where}: {line!r:.60} may be a title or a row, and lies above the header on line "
            f'{header.number}. Move it below the header, or make it a comment with "# ".'
        )


def _has_row_names(header: str, body: list[Line], separator: str, width: int) -> bool:
    """R's write.table starts each row with its number in quotes, which the header leaves out."""
    if not body or not header.startswith('"') or len(cells_of(header, separator)) > width:
        return False
    rows = [cells_of(line.text, separator) for line in body]
    for (_, text), cells in zip(body, rows, strict=True):
        if not re.match(r'"\d+"', text) or len(cells) != width + 1 or text[-1] == separator:
            return False
    is_counted = [cells[0] for cells in rows] == [str(at + 1) for at in range(max(len(rows), 3))]
    return is_counted or any(text.count('"') < 2 * (width + 1) for _, text in body)


def _fitting(body: list[Line], given: Sequence[str]) -> tuple[str, int]:
    """The separator by which the first row has a cell for each name, and its number of cells."""
    is_open_ended, found = any(name.endswith("*") for name in given), []
    for separator in separators_of(body[0].text):
        rows = list(split_cells((line.text for line in body[:20]), separator))
        widths = [len(filled(cells)) for cells in [rows[0], *sample_of(body[:20], separator)]]
        if is_open_ended and max(widths) >= len(given):
            return separator, max(widths)
        if has_width(rows[0], len(given)):
            return separator, len(given)
        found.append((separator, widths[0]))
    return found[0]
