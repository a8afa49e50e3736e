"""Plain and extended xyz files.

ASE parses each frame. The frames are told apart here, because ASE would stop at a blank line
without a word, drop surplus columns, and not say which frame is broken.
"""

import contextlib
import io
import itertools
import lzma
import os
import re
import warnings
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._extras import require
from .._progress import progress_bar
from ._ase_frames import frame_of
from ._files import PathLike
from ._frames import Frame, dataset_of_frames

SUFFIX = r"\.(?:ext)?xyz(?:\.gz|\.bz2|\.xz)?"

_PLAIN = "species:S:1:pos:R:3"
_PAIR = re.compile(r"""([^\s="']+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|(\S+))""")
_OTHER_LATTICE = re.compile(r"""\b(lattice)\s*=\s*["'\[]+\s*[-+.0-9]""", re.IGNORECASE)
_EXTENDED = re.compile(r"\b(?:Properties|Lattice)\s*=")


def read_xyz(
    file: PathLike,
    *,
    dtype: Any = np.float64,
    path: PathLike | None = None,
    progress: bool | None = None,
) -> Dataset:
    """Read an xyz or extended xyz file as a `Dataset`, with one graph for each frame.

    The set `"nodes"` has `"positions"`, `"numbers"` and every other column of numbers. The globals
    are `"cell"`, `"pbc"` and the frame's other numbers. A number that a frame lacks is NaN in that
    frame. Strings go to `info`. The graphs have no edges yet, and `gp.radius_graph` makes them.
    This function needs the `atoms` extra.

    Args:
        file: A file of UTF-8 text. It may be compressed, if its name ends in `.gz`, `.bz2` or
            `.xz`.
        dtype: The dtype of all floats.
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
    name = os.fspath(file)
    frames = _frames(name, progress)
    return dataset_of_frames(frames, lambda number: f"{name}, frame {number}", dtype, path)


class _Block(NamedTuple):
    """One frame's text. `vectors` are the `VEC` lines that give a cell in some plain files."""

    label: str
    comment: str
    atoms: list[str]
    vectors: list[str]
    first_atom_line: int


def _frames(name: str, progress: bool | None) -> Iterator[Frame]:
    opener = require("ase.io.formats", "atoms").open_with_compression
    with (
        io.TextIOWrapper(opener(name, "rb"), encoding="utf-8-sig") as text,
        contextlib.closing(progress_bar(None, "frames", progress)) as bar,
    ):
        count, warned = 0, set()
        try:
            for block in _blocks(text, name):
                frame, columns = _parse(block)
                doubts = _surplus_columns(block, columns), _unread_cell(block), _cut_short(block)
                for kind, doubt in enumerate(doubts):
                    if doubt and kind not in warned:
                        warnings.warn(doubt, stacklevel=2)
                        warned.add(kind)
                yield frame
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


def _blocks(lines: Iterator[str], name: str) -> Iterator[_Block]:
    block, number, frames = None, 0, 0
    for line in lines:
        number += 1
        if not line.strip():
            continue
        if block is not None and line.lstrip().startswith("VEC"):
            block.vectors.append(line)
            continue
        label = f"{name}, frame {frames} (line {number})"
        if block is not None:
            yield block
        if not re.fullmatch(r"\s*[0-9]{1,9}\s*", line):
            hint = f"; the frame before may have more than its {len(block.atoms)}" if block else ""
            raise ValueError(f"{label} must start with its number of atoms, not {line!r:.60}{hint}")
        comment, atoms = next(lines, ""), list(itertools.islice(lines, int(line)))
        if len(atoms) < int(line):
            raise ValueError(
                f"{label} should have {int(line)} atoms, and the file ends after {len(atoms)}"
            )
        block = _Block(label, comment.strip(), atoms, [], number + 2)
        number, frames = number + 1 + len(atoms), frames + 1
    if block is not None:
        yield block


def _parse(block: _Block) -> tuple[Frame, int]:
    """The frame, and the columns that were read from each atom's line."""
    extxyz = require("ase.io.extxyz", "atoms")
    written = {key: "".join(forms) for key, *forms in _PAIR.findall(block.comment)}
    properties = written.get("Properties") or _plain_properties(block)
    columns = sum(int(count) for count in properties.split(":")[2::3] if count.isdecimal())
    try:
        header = _header(block.comment, written, extxyz.key_val_str_to_dict)
        header["Properties"] = properties
        text = io.StringIO("".join([f"{len(block.atoms)}\n-\n", *block.atoms, *block.vectors]))
        (atoms,) = extxyz.read_xyz(text, 0, properties_parser=lambda _: header)
    except (AttributeError, LookupError, OSError, OverflowError, TypeError, ValueError) as error:
        fault = f"{error} is no chemical symbol" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{block.label}: {_uneven_line(block, columns) or fault}") from None
    if not re.search(r"(?:^|:)(?:pos|positions):[RI]:3", properties):  # ASE would make up zeros.
        raise ValueError(f"{block.label}: Properties has no pos:R:3, so there are no positions")
    if block.vectors:  # ASE has then taken the line for a comment, without asking the parser.
        atoms.info = {"comment": block.comment}
    frame = frame_of(atoms, block.label)
    frame.texts.update({key: written[key] for key in frame.values if key in written})
    return frame, columns


def _plain_properties(block: _Block) -> str:
    has_numbers = block.atoms and block.atoms[0].lstrip()[:1].isdecimal()
    return "Z:I:1:pos:R:3" if has_numbers else _PLAIN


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


def _uneven_line(block: _Block, columns: int) -> str:
    for number, line in enumerate(block.atoms, block.first_atom_line):
        if len(line.split()) != columns:
            return f"line {number} has {len(line.split())} columns, and an atom needs {columns}"
    return ""


def _surplus_columns(block: _Block, columns: int) -> str:
    """A warning, if a plain frame has columns that were not read. An extended one may have none."""
    if len(" ".join(block.atoms).split()) == columns * len(block.atoms):
        return ""
    fault = f"{block.label}: {_uneven_line(block, columns)}"
    if "Properties" in block.comment:
        raise ValueError(f"{fault}; name each column in Properties=")
    return f"{fault}, so the rest are left out; name them, as in Properties={_PLAIN}:forces:R:3"


def _unread_cell(block: _Block) -> str:
    key = _OTHER_LATTICE.search(block.comment)
    if key is None or "Lattice" in block.comment:
        return ""
    return f"{block.label} has no cell; if {key[1]}= is meant as one, write it as Lattice="


def _cut_short(block: _Block) -> str:
    """A warning, if the file ends within a line that is shorter than all of the aligned others."""
    *others, last = block.atoms or ["\n"]
    widths = {len(line.rstrip()) for line in others}
    if last.endswith("\n") or len(others) < 3 or len(widths) > 1 or len(last) >= min(widths):
        return ""
    return f"{block.label}: the file ends in {last[-20:]!r}, so its last value may be cut off"
