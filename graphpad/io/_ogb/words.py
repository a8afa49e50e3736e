"""The text that an OGB data set has for each graph: SMILES, and labels that are words."""

import re

from .._shared.files import Files
from .._shared.keys import as_coded
from .._shared.names import key_of
from .._tables.text_sheet import TextSheet
from .._text.header import NoHeader, with_header
from .._text.numbers import NotANumber, NumberCollector, Spelling
from .._text.rows import TextLayout, filled, head_of


def read_info(files: Files, root: str, raw: str, num_graphs: int) -> dict[str, list[str]]:
    info = {}
    for match in files.find(rf"{re.escape(raw)}graph[-_]label\.csv"):
        if has_words(files, match.string):
            info["label"] = _words(files, match.string, num_graphs)
    if name := files.get(f"{root}mapping/mol.csv"):
        try:
            info["smiles"] = _smiles(files, name, num_graphs)
        except ValueError as error:
            remedy = 'To read the graphs without their SMILES, pass ignore=["mapping"].'
            raise ValueError(f"{str(error).rstrip('.')}. {remedy}") from None
    return info


def has_words(files: Files, name: str) -> bool:
    """Whether most labels start with a word, as in ogbg-code2. One such line is just a fault."""
    words, head = 0, head_of(files, name)[:100]
    for line in head:
        first = re.split(r"[\s,;|]", line.text.replace('"', "").strip())[0]
        try:
            NumberCollector("", str, Spelling(), "").add([first])
        except NotANumber:
            words += bool(re.match(r"[^\W\d]", first))
    return 2 * words > len(head)


def _words(files: Files, name: str, num_graphs: int) -> list[str]:
    rows = list(TextLayout(files, name, ",", 1, [""], [], "").all_rows())
    if len(rows) != num_graphs:
        raise ValueError(
            f"{files.label(name)} has {len(rows)} labels that are words, and there are "
            f"{num_graphs} graphs; it needs a line for each, and no header"
        )
    return [
        ",".join(filled(x)) if '"' in line.text else line.text.strip(" \t,") for line, x in rows
    ]


def _smiles(files: Files, name: str, num_graphs: int) -> list[str]:
    label = files.label(name)
    try:
        sheet = TextSheet(label, [with_header(files, name, ["smiles"])])
    except NoHeader:
        raise ValueError(f'{label} has no column "smiles" in its first line') from None
    column = list(map(key_of, sheet.names)).index("smiles")
    codes, names = as_coded(sheet.read([column], [])[0][0])
    if len(codes) != num_graphs:
        raise ValueError(f"{label} has {len(codes)} rows, and there are {num_graphs} graphs")
    return [names[code] for code in codes.tolist()]
