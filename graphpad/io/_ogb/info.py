"""The text that an OGB data set has for each graph: SMILES, and labels that are words."""

import re

from .._shared.files import Files
from .._shared.keys import as_coded
from .._shared.names import key_of
from .._text.header import NoHeader, with_header
from .._text.table import TextTable
from .labels import has_words, word_labels


def read_info(files: Files, root: str, raw: str, num_graphs: int) -> dict[str, list[str]]:
    info = {}
    for match in files.find(rf"{re.escape(raw)}graph[-_]label\.csv"):
        if has_words(files, match.string):
            info["label"] = word_labels(files, match.string, num_graphs)
    if name := files.get(f"{root}mapping/mol.csv"):
        try:
            info["smiles"] = _smiles(files, name, num_graphs)
        except ValueError as error:
            remedy = 'To read the graphs without their SMILES, pass ignore=["mapping"].'
            raise ValueError(f"{str(error).rstrip('.')}. {remedy}") from None
    return info


def _smiles(files: Files, name: str, num_graphs: int) -> list[str]:
    label = files.label(name)
    try:
        table = TextTable(label, [with_header(files, name, ["smiles"])])
    except NoHeader:
        raise ValueError(f'{label} has no column "smiles" in its first line') from None
    (smiles,), _ = table.read([list(map(key_of, table.names)).index("smiles")], [])
    if table.num_rows != num_graphs:
        raise ValueError(f"{label} has {table.num_rows} rows, and there are {num_graphs} graphs")
    return as_coded(smiles).cells()
