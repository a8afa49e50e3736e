"""Telling the frames of an xyz file apart.

ASE would stop at a blank line without a word, and would not say which frame is broken.
"""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

QM9 = re.compile(r"gdb\s+\d+(?:\s+\S+){15}")  # the second line of each of QM9's files

_COUNT = re.compile(r"\s*[0-9]{1,9}\s*")


class FrameText(NamedTuple):
    """One frame's lines.

    Attributes:
        label: Names the frame in messages.
        comment: Its second line.
        atoms: A line for each atom.
        after: The `VEC` lines that give a cell in some plain files, or QM9's last three lines.
        first_atom_line: The number of the first atom's line.
    """

    label: str
    comment: str
    atoms: list[str]
    after: list[str]
    first_atom_line: int


def frame_texts(lines: Iterator[str], name: str) -> Iterator[FrameText]:
    frame, before, number, count = None, None, 0, 0
    for line in lines:
        number += 1
        if not line.strip():
            continue
        if frame is not None and _comes_after(frame, line):
            frame.after.append(line)
            continue
        label = f"{name}, frame {count} (line {number})"
        if frame is not None:
            yield frame
        line = line.lstrip("\ufeff")  # Files that were joined may each have a byte-order mark.
        if not _COUNT.fullmatch(line):
            hint = f"; the frame before may have more than its {len(frame.atoms)}" if frame else ""
            raise ValueError(f"{label} must start with its number of atoms, not {line!r:.60}{hint}")
        comment, atoms = next(lines, ""), list(itertools.islice(lines, int(line)))
        if len(atoms) < int(line):
            raise ValueError(
                f"{label} should have {int(line)} atoms, and the file ends after {len(atoms)}"
            )
        frame, before = FrameText(label, comment.strip(), atoms, [], number + 2), frame
        number, count = number + 1 + len(atoms), count + 1
    if frame is not None:
        _check_last_line([*(before.atoms if before else []), *frame.atoms], frame.label)
        yield frame


def _comes_after(frame: FrameText, line: str) -> bool:
    if QM9.fullmatch(frame.comment):
        return len(frame.after) < 3 and not _COUNT.fullmatch(line)
    return line.lstrip().startswith("VEC")


def _check_last_line(atoms: list[str], label: str) -> None:
    """Raise if the file ends within a number that is shorter than those it should be like."""
    *others, last = atoms or ["\n"]
    if last.endswith("\n") or not re.search(r"\s[-+.\d][-+.\deEdD*^]*\Z", last):
        return
    *beside, end = last.split()
    above = [cells[-1] for cells in map(str.split, others) if len(cells) == len(beside) + 1]
    fewest = min(map(_decimals, above or beside[1:]), default=-1)
    widths = {len(line.rstrip()) for line in others}
    is_aligned = len(others) >= 3 and len(widths) == 1
    if _decimals(end) < fewest or (is_aligned and len(last) < min(widths)):
        raise ValueError(
            f"{label}: the file ends in {last[-20:]!r}, so its last value may be cut off. If it "
            "is whole, add a line break after it."
        )


def _decimals(number: str) -> int:
    """How many characters follow the point, or -1 if there is none."""
    return len(number) - number.index(".") - 1 if "." in number else -1
