"""Finding a table's separator, its header and its first row."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._shared.files import Files
from .._shared.names import key_of
from .cells import NUMBER, Line, cells_of, filled, has_width, sample_of, separators_of, split_cells
from .head import head_of_table, is_note
from .layout import TextLayout

_LONGEST_HEADER = 20  # in lines, as a name may have line breaks


class NoHeader(ValueError):
    """No line names the columns that are needed."""


class _Header(NamedTuple):
    """It takes up the lines `head[start:end]`."""

    start: int
    end: int
    separator: str
    names: list[str]


def with_header(files: Files, name: str, needed: Sequence[str]) -> TextLayout:
    """The header is the first line that names all the `needed` columns."""
    head, label = head_of_table(files, name), files.label(name)
    if not head:
        raise ValueError(f"{label} is empty; it needs at least a header")
    found = next(_headers(head, set(map(key_of, needed))), None)
    if found is None:
        first = next((line for line in head if not is_note(line.text)), head[0])
        cells = filled(cells_of(first.text, separators_of(first.text)[0]))
        absent = next((c for c in needed if key_of(c) not in map(key_of, cells)), "")
        raise NoHeader(f'{label} has no column "{absent}"; line {first.number} has {cells!r:.200}')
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


def _is_rule(line: str) -> bool:
    """Whether a line underlines the header, as in Markdown."""
    return bool(re.fullmatch(r"[\s,;|:+=-]*", line) and re.search(r"--|==|\|.*-", line))


def _headers(head: list[Line], needed: set[str]) -> Iterator[_Header]:
    """What could be the header, the likeliest first."""
    candidates = [(at, line.text) for at, line in enumerate(head) if not is_note(line.text)]
    # np.savetxt and SNAP write the header as the last comment above the rows.
    top = head[: candidates[0][0] + 1] if candidates else head
    for at in reversed([at for at, line in enumerate(top) if line.text.lstrip()[0] in "#%"]):
        candidates.append((at, _without_mark(head[at:])))
    for at, text in candidates:
        if '"' not in text and not all(key in key_of(text) for key in needed):
            continue
        for separator in separators_of(text):
            below = iter(head[at + 1 : at + _LONGEST_HEADER])
            texts = itertools.chain([text], (line.text for line in below))
            names = filled(next(split_cells(texts, separator)))
            if needed <= set(map(key_of, names)):
                num_unread = len(list(below))
                end = min(at + _LONGEST_HEADER, len(head)) - num_unread
                yield _Header(at, end, separator, names)


def _without_mark(lines: list[Line]) -> str:
    """A header without its `#`, unless that is the name of a column, with a cell in each row."""
    bare = lines[0].text.lstrip("#% \t")
    separator = separators_of(bare)[0]
    width = len(filled(cells_of(bare, separator)))
    is_name = bare[:1] in ",;|" or any(len(row) > width for row in sample_of(lines[1:2], separator))
    return lines[0].text if is_name else bare


def _check_title(
    where: str, line: str, header: Line, separator: str, names: list[str], sample: list[list[str]]
) -> None:
    """Lines above the header are skipped, so none may be a row, as after `sort`."""
    cells = cells_of(line, separator)
    if is_note(line) or not has_width(cells, len(names)):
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
