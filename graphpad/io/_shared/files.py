"""The files in a folder or a zip, read as streams, with a limit on what is unpacked."""

import bz2
import codecs
import contextlib
import fnmatch
import gzip
import hashlib
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from .listing import enclosing_zip, members_of_zip, members_on_disk, refuse_lfs_pointer

PathLike: TypeAlias = str | os.PathLike[str]

MAX_UNPACKED_BYTES = 16 << 30
BLOCK = 1 << 21  # the characters of text that are parsed at a time
_LONGEST_LINE = 1 << 26
_SAVE = ". Save it as that. Files such as .xlsx, .feather and .zst are not read."
COMPRESSED = r"(?:\.gz|\.bz2|\.xz)?"  # what may follow a file's own suffix
_UNPACKERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(?:1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


class TextBlock(NamedTuple):
    """Whole lines, each with its line break, and the number of the first."""

    first_line: int
    text: str


class Files:
    """The files in a folder or a zip, or a single file. Names are matched in any letter case.

    The path may lead into a zip, as `cora.zip/cora/cora.cites` does. A single file is called "".
    """

    def __init__(self, path: PathLike, max_unpacked_bytes: int) -> None:
        self.path, self._limit, self._unpacked = Path(path), max_unpacked_bytes, 0
        self._zip = enclosing_zip(self.path)
        if self._zip is None:
            self._members = members_on_disk(self.path)
        else:
            self._members = members_of_zip(self._zip, self.path)
        self._counted: set[str] = set()
        self._piped: bytes | None = None

    @property
    def names(self) -> list[str]:
        return list(self._members)

    def find(self, pattern: str) -> list[re.Match[str]]:
        """The names that match a regular expression, which may be followed by `.gz` or such."""
        matches = (re.fullmatch(f"(?:{pattern}){COMPRESSED}", name, re.I) for name in self._members)
        return list({_stem(match.string): match for match in matches if match}.values())

    def get(self, name: str) -> str | None:
        return next((match.string for match in self.find(re.escape(name))), None)

    def need(self, name: str) -> str:
        if (found := self.get(name)) is None:
            raise FileNotFoundError(f"{self.label(name)} is missing")
        return found

    def leave_out(self, pattern: str) -> bool:
        """Forget the files and folders that match a shell pattern, and say whether any did."""
        forms = [f"{above}{pattern.lower().strip('/')}/*" for above in ("", "*/")]
        found = [
            name
            for name in self._members
            for spelling in (name.lower(), _stem(name))
            if any(fnmatch.fnmatchcase(f"{spelling}/", form) for form in forms)
        ]
        self._members = {name: x for name, x in self._members.items() if name not in found}
        return bool(found)

    def label(self, name: str = "") -> str:
        return str(self.path / name)

    def spend(self, size: int, name: str) -> None:
        """Count `size` unpacked bytes of a file against the limit."""
        self._unpacked += size
        if self._unpacked > self._limit:
            raise ValueError(
                f"{self.label(name)} brings what is unpacked to {self._unpacked} bytes or more, "
                f"past the limit of {self._limit}; if that is expected, raise max_unpacked_bytes"
            )

    def source(self, name: str) -> Path | bytes:
        """The file for a library that seeks in it: its path, or its bytes if it is in a zip."""
        with self._open(name) as file:
            return self.path / self._members[name] if self._zip is None else file.read()

    def text(self, name: str = "") -> str:
        """The whole text of a small file."""
        return "".join(text for _, text in self.blocks(name))

    def blocks(self, name: str = "", scale: float = 1) -> Iterator[TextBlock]:
        """The text in blocks of about `scale` times the usual size."""
        if name not in self._counted:
            self.check_twins(name)
        return self._blocks(name, max(int(scale * BLOCK), 1))

    def check_twins(self, name: str) -> None:
        """Raise if a file lies beside its own `.gz`, and the two hold different text."""
        for twin in self._members:
            is_twin = twin != name and _stem(twin) == _stem(name)
            if is_twin and self._digest(twin) != self._digest(name):
                raise ValueError(
                    f"{self.label(twin)} and {self.label(name)} differ, so it is not clear which "
                    "to read; remove the one that is out of date"
                )

    def _digest(self, name: str) -> bytes:
        unpacked, digest = self._unpacked, hashlib.sha256()
        for _, text in self._blocks(name, BLOCK):
            digest.update(text.encode())
        self._unpacked = unpacked  # Only the twin that is parsed counts against the limit.
        self._counted.discard(name)
        return digest.digest()

    def _blocks(self, name: str, size: int) -> Iterator[TextBlock]:
        label, line = self.label(name), 1
        with self._open(name) as file:
            wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            with io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", "surrogateescape") as f:
                while text := f.read(size):
                    rest = "" if text.endswith("\n") else f.readline(_LONGEST_LINE)
                    text += rest
                    _check_text(text, len(rest), label, line)
                    if not text.endswith("\n"):  # DOS ends a file with Ctrl-Z.
                        text = text.rstrip("\x1a")
                        text += "" if text.endswith("\n") else "\n"
                    if line == 1:  # Excel may note the separator there.
                        text = re.sub(r"\Asep=.(?=\n)", "", text)
                    yield TextBlock(line, text)
                    line += count_lines(text.encode())

    @contextlib.contextmanager
    def _open(self, name: str) -> Iterator[Any]:
        """The unpacked bytes. Their number is checked first, so a refusal costs no memory."""
        try:
            if name not in self._counted:
                self._count(name)
                self._counted.add(name)
            with self._open_stored(name) as file:
                refuse_lfs_pointer(file.peek(64), self.label(name))
                yield _unpacked(file)
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
            raise ValueError(f"{self.label(name)} cannot be unpacked: {error}") from error
        except UnicodeError as error:
            raise ValueError(f"{self.label(name)} is cut short or damaged: {error}") from error

    def _count(self, name: str) -> None:
        if self._zip is not None:
            with zipfile.ZipFile(self._zip) as archive:
                # zipfile unpacks no more than the size that a member declares.
                self.spend(archive.getinfo(self._members[name]).file_size, name)
        with self._open_stored(name) as file:
            stream = _unpacked(file)
            try:
                while stream is not file and (piece := stream.read(BLOCK)):
                    self.spend(len(piece), name)
            except OSError as error:  # That is what gzip and bz2 raise for damage.
                raise ValueError(f"{self.label(name)} cannot be unpacked: {error}") from error

    @contextlib.contextmanager
    def _open_stored(self, name: str) -> Iterator[Any]:
        file: IO[bytes]
        if self._zip is not None:
            with zipfile.ZipFile(self._zip) as archive, archive.open(self._members[name]) as file:
                yield file
        elif (path := self.path / self._members[name]).is_file():
            with path.open("rb") as file:
                yield file
        else:  # A pipe can be read only once.
            self._piped = path.read_bytes() if self._piped is None else self._piped
            yield io.BufferedReader(io.BytesIO(self._piped))


def count_lines(data: bytes) -> int:
    """This is several times as fast as `data.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _unpacked(file: Any) -> Any:
    for magic, opener in _UNPACKERS.items():
        if re.match(magic, file.peek(10)):
            return opener(file)
    return file


def _check_text(text: str, last_length: int, label: str, first_line: int) -> None:
    def where(at: int) -> str:
        line = first_line + text.count("\n", 0, at)
        return f"{label}, line {line}"

    if not text.isascii() and (undecoded := re.search("[\udc80-\udcff]", text)):
        raise ValueError(f"{where(undecoded.start())}: this is not UTF-8{_SAVE}")
    if "\0" in text:
        place = where(text.index("\0"))
        raise ValueError(f"{place}: this holds NUL bytes, so it is not UTF-8 text{_SAVE}")
    if last_length == _LONGEST_LINE:
        raise ValueError(
            f"{where(len(text) - 1)}: the line is longer than the limit of {_LONGEST_LINE} "
            "characters; each row belongs on a line of its own"
        )


def _stem(name: str) -> str:
    return re.sub(rf"{COMPRESSED}\Z", "", name.lower())


def only_one(files: Files, pattern: str, what: str) -> re.Match[str]:
    """The one file that marks a data set."""
    found = files.find(pattern)
    if not found:
        raise FileNotFoundError(f"{files.path} has no {what}")
    if len(found) > 1:
        names = ", ".join(match.string for match in found[:3])
        raise ValueError(f"{files.path} holds {len(found)} data sets ({names}); point at one")
    return found[0]


def nearest_folder(path: PathLike) -> Path:
    """`path`, or its nearest parent that is a folder. It is where a store's scratch files go."""
    whole = Path(path).absolute()
    return next(folder for folder in (whole, *whole.parents) if folder.is_dir())
