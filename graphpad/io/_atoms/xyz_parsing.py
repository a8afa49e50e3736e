"""One frame of an xyz file. ASE parses it, once it is spelled as ASE expects."""

import io
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core.extras import require
from .ase_frames import frame_of
from .frame import Frame
from .xyz_frames import QM9, FrameText

_PLAIN = "species:S:1:pos:R:3"
_PAIR = re.compile(r"""([^\s="']+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|(\S+))""")
_EXTENDED = re.compile(r"\b(?:Properties|Lattice)\s*=")
# These keys mean the same in any letter case, if their values start as theirs do.
_KEYS = {
    "lattice": ("Lattice", r"""["'\[{]+\s*[-+.0-9]"""),
    "properties": ("Properties", r"""["']?\w+:[RISL]:\d"""),
    "pbc": ("pbc", r"""(?i)["'\[]*(?:[TF01]|true|false)\b"""),
}
# Mathematica writes 2.5e-6 as 2.5*^-6, and Fortran as 2.5D-06.
_EXPONENT = re.compile(r"(?<=[\d.])(?:\*\^|[dD])(?=[-+]?\d)")
_EXPONENT_IN_HEADER = re.compile(r"(?<![\w.])([-+]?\d*\.\d*)(?:\*\^|[dD](?=[-+]))([-+]?\d+)\b")
_LABEL = re.compile(r"([A-Z][a-z]?|[a-z]{1,2})[_-]?\d+[A-Za-z']?")  # but not CA1, a carbon
_TRUTHS = dict.fromkeys(("t", "true", "1"), "T") | dict.fromkeys(("f", "false", "0"), "F")
_QM9_NAMES = ["index", "A", "B", "C", "mu", "alpha", "homo", "lumo", "gap", "r2", "zpve"]
_QM9_NAMES += ["U0", "U", "H", "G", "Cv"]


def parse_frame(text: FrameText) -> Frame:
    extxyz, is_qm9 = require("ase.io.extxyz", "atoms"), bool(QM9.fullmatch(text.comment))
    comment = text.comment
    if is_qm9:
        comment = " ".join(map("{}={}".format, _QM9_NAMES, comment.split()[1:]))
    comment = _PAIR.sub(_respelled, comment)
    written = {key: "".join(forms) for key, *forms in _PAIR.findall(comment)}
    rows = [line.split() for line in text.atoms]
    properties = written.get("Properties") or _plain_properties(rows, is_qm9)
    kinds = _kinds_of_columns(properties, text, rows, is_declared="Properties" in written)
    vectors = [] if is_qm9 else text.after
    if properties.startswith("Z:") and comment.startswith("Atoms. Timestep:"):
        raise ValueError(
            f"{text.label}: LAMMPS has written the atoms' types, which are no atomic numbers; "
            "write their symbols, with dump_modify element"
        )
    try:
        labels = _respell_atoms(rows, kinds)
        header = _header(comment, written, extxyz.key_val_str_to_dict)
        header["Properties"] = properties
        lines = [f"{len(rows)}\n-\n", *(" ".join(row) + "\n" for row in rows), *vectors]
        (atoms,) = extxyz.read_xyz(
            io.StringIO("".join(lines)), 0, properties_parser=lambda _: header
        )
        if vectors:  # ASE has then taken the line for a comment, without asking the parser.
            atoms.info = {"comment": text.comment}
        _restore_texts(atoms.info, written, text.comment)
        if is_qm9:
            atoms.info |= _after_qm9(text.after)
    except (AttributeError, LookupError, OSError, OverflowError, TypeError, ValueError) as error:
        fault = f"{error} is no chemical symbol" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{text.label}: {fault}") from error
    if not re.search(r"(?:^|:)(?:pos|positions):[RI]:3", properties):  # ASE would make up zeros.
        raise ValueError(f"{text.label}: Properties has no pos:R:3, so there are no positions")
    if labels:
        atoms.arrays.setdefault("labels", np.array(labels))
    frame = frame_of(atoms, text.label)
    frame.texts.update({key: written[key] for key in frame.values if key in written})
    return frame


def _restore_texts(info: dict[str, Any], written: dict[str, str], comment: str) -> None:
    """Put back the text as it was written. ASE drops brackets and backslashes, as in SMILES."""
    for key, value in written.items():
        is_whole = value.count("[") == value.count("]") and "{" not in value
        if isinstance(info.get(key), str) and is_whole:
            info[key] = value.replace('\\"', '"')
    if "comment" in info and "comment" not in written:
        info["comment"] = comment


def _respelled(pair: re.Match[str]) -> str:
    """A key and its value, as ASE expects them. Text stays as it is."""
    key, value = pair[1], pair[0].partition("=")[2].lstrip()
    usual, start = _KEYS.get(key.lower(), (key, ""))
    if re.match(start, value) and f"{usual}=" not in pair.string:
        key = usual
    mended = _EXPONENT_IN_HEADER.sub(r"\1e\2", value)
    is_numbers = re.fullmatch(r"""[-+.\deE\s"',]*""", mended)
    return f"{key}={mended if is_numbers else value}"


def _plain_properties(rows: list[list[str]], is_qm9: bool) -> str:
    """The columns of a file that does not declare them. Any after the positions are `"extra"`."""
    first = rows[0] if rows else []
    properties = "Z:I:1:pos:R:3" if "".join(first[:1]).isdecimal() else _PLAIN
    if len(first) <= 4:
        return properties
    if is_qm9 and len(first) == 5:
        return f"{properties}:charges:R:1"
    are_numbers = all(re.match(r"(?i)[-+.]*(?:\d|nan$|inf$)", cell) for cell in first[4:])
    return f"{properties}:extra:{'R' if are_numbers else 'S'}:{len(first) - 4}"


def _kinds_of_columns(
    properties: str, text: FrameText, rows: list[list[str]], *, is_declared: bool
) -> str:
    """ASE's letter for each column, or E for the species. ASE would drop any surplus columns."""
    parts = properties.split(":")
    counts = [int(count) if count.isdecimal() else 0 for count in parts[2::3]]
    for number, row in enumerate(rows, text.first_atom_line):
        if len(row) != sum(counts):
            hint = "; name each in Properties=" if is_declared and len(row) > sum(counts) else ""
            raise ValueError(
                f"{text.label}: line {number} has {len(row)} columns, and an atom needs "
                f"{sum(counts)}{hint}"
            )
    if not rows:
        return ""
    kinds = ""
    for name, kind, count in zip(parts[0::3], parts[1::3], counts, strict=False):
        kinds += count * ("E" if name == "species" else kind[:1] or "?")
    return kinds


def _respell_atoms(rows: list[list[str]], kinds: str) -> list[str]:
    """Mend the exponents and the species in place. If those are labels such as O1, return them."""
    labels = []
    for at, kind in enumerate(kinds):
        column = [row[at] for row in rows]
        if kind == "R" and _EXPONENT.search(joined := " ".join(column)):
            mended = _EXPONENT.sub("e", joined).split()
        elif kind == "L":  # ASE would read anything but T and True as false.
            if odd := [cell for cell in column if cell.lower() not in _TRUTHS]:
                raise ValueError(f"{odd[0]!r:.60} is neither T nor F")
            mended = [_TRUTHS[cell.lower()] for cell in column]
        elif kind == "E" and not "".join(column).isalpha():
            labels, matches = column, map(_LABEL.fullmatch, column)
            mended = [x[1] if x else label for x, label in zip(matches, labels, strict=True)]
        else:
            continue
        for row, cell in zip(rows, mended, strict=True):
            row[at] = cell
    return labels


def _after_qm9(lines: list[str]) -> dict[str, Any]:
    """The frequencies, and the molecule's names before and after it was relaxed."""
    if not lines:
        return {}
    cells = [line.split() for line in lines]
    if list(map(len, cells[1:])) != [2, 2]:
        raise ValueError("QM9's atoms are followed by frequencies, two SMILES and two InChIs")
    names = ("smiles", "smiles_relaxed", "inchi", "inchi_relaxed")
    frequencies = np.array(_EXPONENT.sub("e", lines[0]).split(), float)
    return {"frequencies": frequencies, **dict(zip(names, cells[1] + cells[2], strict=True))}


def _header(
    comment: str, written: dict[str, str], parse: Callable[[str], dict[str, Any]]
) -> dict[str, Any]:
    """The values on a frame's second line. In a plain file, it is also free text."""
    # ASE would take whatever follows an empty string for that key's value.
    filled = _PAIR.sub(lambda pair: pair[0] if any(pair.groups()[1:]) else "", comment)
    empty = {key: "" for key, value in written.items() if not value}
    if _EXTENDED.search(comment):
        return parse(filled) | empty
    values = {"comment": comment} if _PAIR.sub("", comment).strip() else {}
    for pair in _PAIR.finditer(filled):
        try:
            values |= parse(pair[0])
        except (LookupError, ValueError):
            values["comment"] = comment
    return values | empty
