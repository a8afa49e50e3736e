"""Plain and extended xyz files. ASE parses each frame, once it is spelled as ASE expects."""

import bisect
import contextlib
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..._core.extras import require
from ..._data.dataset import Dataset
from ..._data.progress import progress_bar
from .._shared.files import PathLike, refuse_lfs_pointer
from .ase_frames import frame_of
from .frames import Frame, dataset_of_frames
from .xyz_frames import QM9, FrameText, frame_texts

XYZ_SUFFIX = r"\.(?:ext)?xyz(?:\.gz|\.bz2|\.xz)?"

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


def read_xyz(
    file: PathLike | Iterable[PathLike],
    *,
    dtype: Any = np.float64,
    info: str | Iterable[str] = (),
    path: PathLike | None = None,
    progress: bool | None = None,
) -> Dataset:
    """Read an xyz or extended xyz file as a `Dataset`, with one graph for each frame.

    The set `"nodes"` has `"positions"`, `"numbers"` and every other column of numbers. The globals
    are `"cell"`, `"pbc"` and the frame's other numbers. A number that a frame lacks is NaN in that
    frame. Strings go to `info`. The graphs have no edges yet, and `gp.radius_graph` makes them.
    This function needs the `atoms` extra. A value that is an integer in some frames and a float in
    others is a float in all. An exponent may be written as in `2.5*^-6` or `1.0D+00`.

    Args:
        file: A file of UTF-8 text. It may be compressed, if its name ends in `.gz`, `.bz2` or
            `.xz`. Several files are read as if they were one, so their frames' keys may differ.
        dtype: The dtype of all floats.
        info: Keys of the header to keep as text in `info`, even where they look like numbers.
        path: If given, the dataset is written to a store in this folder, in bounded memory, and
            then opened.
        progress: Whether to show a progress bar, as in `Dataset.save`.

    Raises:
        ValueError: If a frame is broken. The message names the file, the frame and its line.

    >>> import tempfile
    >>> lines = ["2", "energy=-1.5", "C 0.0 0.0 0.0", "O 0.0 0.0 1.13"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with open(f"{folder}/co.xyz", "w") as file:
    ...         print(*lines, sep="\\n", file=file)
    ...     data = gp.io.read_xyz(f"{folder}/co.xyz")
    >>> data[0].nodes["numbers"].tolist(), data[0].globals["energy"].tolist()
    ([6, 8], [-1.5])
    """
    files = [file] if isinstance(file, str | os.PathLike) else file
    if isinstance(files, io.IOBase):
        raise TypeError("read_xyz takes the name of a file, and not one that is open")
    names, firsts = [os.fspath(name) for name in files], list[int]()
    if not names:
        raise ValueError("read_xyz needs at least one file")

    def frames() -> Iterator[Frame]:
        count = 0
        for name in names:
            firsts.append(count)
            for frame in _frames(name, progress):
                yield frame
                count += 1

    def label(number: int) -> str:
        at = bisect.bisect_right(firsts, number) - 1
        return f"{names[at]}, frame {number - firsts[at]}"

    return dataset_of_frames(frames(), label, dtype, info, path)


def _frames(name: str, progress: bool | None) -> Iterator[Frame]:
    opener = require("ase.io.formats", "atoms").open_with_compression
    if os.path.isfile(name):
        with open(name, "rb") as stored:
            refuse_lfs_pointer(stored.read(64), name)
    with (
        io.TextIOWrapper(opener(name, "rb"), encoding="utf-8-sig") as text,
        contextlib.closing(progress_bar(None, "frames", progress)) as bar,
    ):
        count = 0
        try:
            for frame in frame_texts(text, name):
                yield _parse(frame)
                count += 1
                bar.update(1)
        except UnicodeDecodeError as error:
            raise ValueError(
                f"{name} is not UTF-8 text ({error.reason}); save it as that"
            ) from None
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"{name}, frame {count} cannot be read: {error}") from None
    if not count:
        raise ValueError(f"{name} holds no frames")


def _parse(text: FrameText) -> Frame:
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
        raise ValueError(f"{text.label}: {fault}") from None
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
    pairs = zip(parts[0::3], parts[1::3], counts, strict=False) if rows else ()
    return "".join(("E" if name == "species" else kind[:1] or "?") * n for name, kind, n in pairs)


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
            matches = map(_LABEL.fullmatch, labels := column)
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


def _header(comment: str, written: dict[str, str], parse: Any) -> dict[str, Any]:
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
