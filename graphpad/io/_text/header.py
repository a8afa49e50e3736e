"""The layout of a table in text: its separator, its header, and which lines are no rows."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._files import Files
from .._names import expand_names, key_of
from .._warn import warn
from .dialect import DELIMITERS, Dialect, delimiter_of, dialect_of
from .rows import Line, Rows, head_of

_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_PLAIN_NUMBER = re.compile(rf"(?!\+|0\d){_NUMBER.pattern}")  # 007 and +7 may be names
_SAMPLE = 20


class Layout(NamedTuple):
    names: list[str]  # one for each cell of a row
    rows: Rows
    reason: str  # why a row has that many cells, for messages


class NoHeader(ValueError):
    """No line names the columns that are needed. `first` has the likeliest line's cells."""

    def __init__(self, message: str, first: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.first = first


class _Header(NamedTuple):
    at: int  # its place in the head
    end: int  # the place after its last line
    names: list[str]
    dialect: Dialect


def with_header(files: Files, name: str, needed: Sequence[str]) -> Layout:
    """The header is the first line that names all the `needed` columns."""
    head, label = head_of(files, name), files.label(name)
    if not head:
        raise ValueError(f"{label} is empty; it needs at least a header")
    header = next(_headers(head, {key_of(column) for column in needed}), None)
    if header is None:
        first = next((line for line in head if not _is_note(line.text)), head[0])
        cells = dialect_of(delimiter_of(first.text)).filled_cells(first.text)
        absent = next((c for c in needed if key_of(c) not in map(key_of, cells)), needed[0])
        raise NoHeader(f'{label} has no column "{absent}"; line {first.number} has', cells)
    body = _sample(head[header.end :], header.dialect)
    _check_title(label, head, header, body)
    names = header.names
    if _has_row_names(head[header.at].text, header, body):
        names = ["", *names]
    reason = f"the header on line {head[header.at].number} has {len(header.names)}"
    start = head[header.end - 1].number + 1
    return Layout(names, _rows(files, name, header.dialect, start, len(names), body), reason)


def with_names(files: Files, name: str, given: Sequence[str], option: str) -> Layout:
    """The file has no header, and the caller's `option` gives the columns' names."""
    head, label = head_of(files, name), files.label(name)
    if head and head[0].text.startswith("%%MatrixMarket"):
        raise ValueError(
            f"{label} is a Matrix Market file, whose first row is no edge; read it with "
            "scipy.io.mmread, and pass that to gp.interop.from_adjacency"
        )
    at = next((at for at, line in enumerate(head) if not _is_note(line.text)), None)
    if at is None:
        names = expand_names(given, len(given), label, option)
        start = head[-1].number + 1 if head else 1
        return Layout(names, _rows(files, name, dialect_of(","), start, len(names), []), "")
    unmarked = [line for line in head[at:] if line.text.lstrip()[0] not in "#%"]
    if unmarked and all(re.match(r"\s*\d", line.text) for line in unmarked[:_SAMPLE]):
        at = head.index(unmarked[0])  # Above numbers, even #From is a comment, and not an id.
    dialect, width = _fitting(head, at, given)
    names = expand_names(given, width, f"{label}, line {head[at].number}", option)
    start, cells = head[at].number, dialect.cells(_joined(head, at, dialect)[0].lstrip("#"))
    if list(map(key_of, cells[: len(names)])) == list(map(key_of, names)):
        start, at = start + 1, at + 1  # It has a header after all.
    rows = _rows(files, name, dialect, start, len(names), _sample(head[at:], dialect))
    return Layout(names, rows, f"{option} names {len(names)}")


def _is_note(line: str) -> bool:
    """Whether a line above the first row is a comment, or only separators."""
    return bool(re.match(r'\s*(?:[#%]+(?:\s|$)|[\s,;|"]*$)', line))


def _dialects(line: str) -> list[Dialect]:
    """The ways to divide a line, the likeliest first. After a quote, it may go on below."""
    possible = [mark for mark in DELIMITERS if mark in line or '"' in line]
    return list(map(dialect_of, dict.fromkeys([delimiter_of(line), *possible, ","])))


def _joined(head: list[Line], at: int, dialect: Dialect) -> tuple[str, int]:
    """The row that starts at a line of the head, and the place after its end."""
    for end in range(at + 1, min(at + _SAMPLE, len(head)) + 1):
        if dialect.is_closed(text := "\n".join(line.text for line in head[at:end])):
            return text, end
    return head[at].text, at + 1


def _headers(head: list[Line], needed: set[str]) -> Iterator[_Header]:
    """The lines that could be the header, the likeliest first."""
    notes = [at for at, line in enumerate(head) if _is_note(line.text)]
    marked = [at for at, line in enumerate(head) if line.text.lstrip()[0] in "#%"]
    candidates = [(at, head[at].text) for at in sorted({*range(len(head))} - {*notes})]
    # np.savetxt and SNAP write the header as the last comment above the rows.
    top = [at for at in marked if not candidates or at <= candidates[0][0]]
    candidates += [(at, _without_mark(head, at)) for at in reversed(top)]
    for at, text in candidates:
        if '"' not in text and not all(key in key_of(text) for key in needed):
            continue
        for dialect in _dialects(text):
            row, end = _joined(head, at, dialect)
            names = dialect.filled_cells(text + row[len(head[at].text) :])
            if needed <= set(map(key_of, names)):
                yield _Header(at, end, names, dialect)


def _without_mark(head: list[Line], at: int) -> str:
    """A header without its `#`, unless that is the name of a column, with a cell in each row."""
    line = head[at].text
    bare = line.lstrip("#% \t")
    if bare[:1] in ",;|":
        return line
    dialect = _dialects(bare)[0]
    header, end = _joined(head, at, dialect)
    names = dialect.filled_cells(bare + header[len(line) :])
    below = dialect.cells(_joined(head, end, dialect)[0]) if end < len(head) else []
    return line if len(below) > len(names) else bare


def _sample(lines: list[Line], dialect: Dialect) -> list[str]:
    """The first few lines that are surely whole rows."""
    rows = (line.text for line in lines if not line.text.lstrip().startswith("#"))
    whole = (row for row in rows if dialect.is_closed(row) and not dialect.is_blank(row))
    return list(itertools.islice(whole, _SAMPLE))


def _check_title(label: str, head: list[Line], header: _Header, body: list[str]) -> None:
    """Lines above the header are skipped, so none may be a row, as after `sort`."""
    below = header.dialect.cells(body[0]) if body else []
    numeric = [at for at, cell in enumerate(below) if _NUMBER.fullmatch(cell)]
    for line in head[: header.at]:
        if _is_note(line.text) or not _could_have(len(header.names), line.text, header.dialect):
            continue
        cells = header.dialect.cells(line.text)
        filled = [cells[at] for at in numeric if at < len(cells) and cells[at]]
        if all(map(_NUMBER.fullmatch, filled)) and (filled or all(cells[: len(header.names)])):
            raise ValueError(
                f"{label}, line {line.number}: {line.text!r:.60} may be a title or a row, and lies "
                f"above the header on line {head[header.at].number}. Move it below the header, or "
                'put "# " before it to make it a comment.'
            )


def _has_row_names(line: str, header: _Header, body: list[str]) -> bool:
    """R's write.table starts each row with its number in quotes, which the header leaves out."""
    width = len(header.names) + 1
    if not body or not line.startswith('"') or len(header.dialect.cells(line)) >= width:
        return False
    for row in body:
        cells = header.dialect.cells(row)
        if not re.match(r'"\d+"', row) or len(cells) != width or not (cells[-1] or row[-1] == '"'):
            return False
    numbers = [int(header.dialect.cells(row)[0]) for row in body]
    all_quoted = all(row.count('"') >= 2 * width for row in body)
    return not all_quoted or (len(body) > 2 and numbers == list(range(1, len(body) + 1)))


def _could_have(width: int, row: str, dialect: Dialect) -> bool:
    """Whether a row has `width` cells, not counting any empty ones after those."""
    cells = dialect.cells(row)
    return len(cells) >= width and not any(cells[width:])


def _fitting(head: list[Line], at: int, given: Sequence[str]) -> tuple[Dialect, int]:
    """The dialect in which the first row has a cell for each name, and its number of cells."""
    is_open_ended, found = any(name.endswith("*") for name in given), []
    for dialect in _dialects(head[at].text):
        row = _joined(head, at, dialect)[0]
        if is_open_ended:
            rows = [row, *_sample(head[at:], dialect)]
            if (widest := max(map(len, map(dialect.filled_cells, rows)))) >= len(given):
                return dialect, widest
        if _could_have(len(given), row, dialect):
            return dialect, len(given)
        found.append((dialect, len(dialect.filled_cells(row))))
    return found[0]


def _rows(
    files: Files, name: str, dialect: Dialect, start: int, width: int, body: list[str]
) -> Rows:
    """The rows, without comments. An id may start with `#` too, as a hashtag does."""
    firsts = [dialect.cells(row)[0] for row in body]
    starts_with_number = bool(firsts) and all(map(_PLAIN_NUMBER.fullmatch, firsts))
    doubted: list[str] = []

    def is_comment(line: str) -> bool:
        is_spaced = bool(re.match(r"#+(?: |$)", line))
        could_be_row = _could_have(width, line, dialect)
        if starts_with_number:
            return is_spaced or not could_be_row
        if not could_be_row:
            return is_spaced or len(dialect.cells(line)) == 1
        if line.startswith("# ") and not doubted:
            doubted.append(line)
            warn(
                f"{files.label(name)}: {line!r:.60} has a value for each column, so it was read "
                "as a row. If it is a comment, remove it."
            )
        return False

    return Rows(files, name, dialect, start=start, is_comment=is_comment)
