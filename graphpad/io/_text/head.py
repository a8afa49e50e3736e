"""The first lines of a file, from which its layout is worked out."""

import itertools
import re

from .._shared.files import Files
from .cells import BOM, NUMBER, SPREADSHEET_ERROR, Line, cells_of, filled, has_width, separators_of

_HEAD = 1000


def head_of(files: Files, name: str) -> list[Line]:
    """The first lines that are not blank."""
    head, size = list[Line](), 0
    for first, text in files.blocks(name, 1 / 32):
        if text.isspace():  # A file may have millions of blank lines.
            continue
        for number, line in enumerate(text.split("\n"), first):
            if line.strip():
                head.append(Line(number, line.lstrip(BOM)))
                size += len(line)
            if len(head) == _HEAD or (len(head) > 2 and size > 1 << 20):
                return head
    return head


def head_of_table(files: Files, name: str) -> list[Line]:
    """The first lines, unless they show a format that would only seem to be a table."""
    head, label = head_of(files, name), files.label(name)
    if head and re.match(r"%+\s*MatrixMarket", head[0].text, re.I):
        raise ValueError(
            f"{label} is a Matrix Market file, whose first row is no edge; read it with "
            "scipy.io.mmread, and pass that to gp.interop.from_adjacency"
        )
    for line in head:
        if re.fullmatch(r"[^\s,;]+ [^\s,;]+ \{'.*\}", line.text):
            raise networkx_error(label, line)
    return head


def networkx_error(label: str, line: Line) -> ValueError:
    return ValueError(
        f"{label}, line {line.number}: {line.text!r:.60} ends in a dict, as NetworkX writes it; "
        "read it with networkx.read_edgelist, and pass that to gp.interop.from_networkx"
    )


def is_note(line: str) -> bool:
    """Whether a line above the first row is a comment, or only separators."""
    return bool(re.match(r'\s*(?:[#%]+(?:\s|$)|[\s,;|"]*$)', line))


def from_first_row(head: list[Line]) -> list[Line]:
    """The lines of a file with no header, without the comments above its rows."""
    at = next((at for at, line in enumerate(head) if not is_note(line.text)), len(head))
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
        return has_numbers and not is_note(text) and not NUMBER.fullmatch(cells[0][1:])

    return list(itertools.dropwhile(lambda line: not is_row(line.text), head))
