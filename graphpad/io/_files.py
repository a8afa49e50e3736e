"""The text in a folder, a zip or a gzip file, with a limit on what is unpacked."""

import codecs
import gzip
import io
import os
import re
import zipfile
import zlib
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

MAX_UNPACKED_BYTES = 2 << 30
_DEEPEST = 4  # as in "download/name/split/scheme/train.csv"


class Files:
    """The files in a folder or a zip, or a single file. Names are matched in any letter case."""

    def __init__(self, path: PathLike, max_unpacked_bytes: int) -> None:
        self.path, self._limit, self._unpacked = Path(path), max_unpacked_bytes, 0
        self._zipped = False
        if self.path.is_dir():
            names = _walk(self.path)
        elif not self.path.exists():
            raise FileNotFoundError(f"{self.path} does not exist")
        elif self.path.suffix.lower() == ".zip":
            self._zipped = True
            try:
                with zipfile.ZipFile(self.path) as archive:
                    names = [info.filename for info in archive.infolist() if not info.is_dir()]
            except zipfile.BadZipFile as error:
                raise ValueError(f"{self.path} is truncated, or is no zip: {error}") from None
        else:
            names = [""]
        self._members = {}
        for name in sorted(names):
            parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
            if not any(part.startswith(".") or part == "__MACOSX" for part in parts):
                self._members["/".join(parts)] = name

    def find(self, pattern: str) -> list[re.Match[str]]:
        """The names that match a regular expression, which may be followed by `.gz`."""
        matches = (re.fullmatch(rf"(?:{pattern})(?:\.gz)?", name, re.I) for name in self._members)
        found = {m.string.lower().removesuffix(".gz"): m for m in matches if m}
        return list(found.values())

    def get(self, name: str) -> str | None:
        return next((match.string for match in self.find(re.escape(name))), None)

    def need(self, name: str) -> str:
        if (found := self.get(name)) is None:
            raise FileNotFoundError(f"{self.label(name)} is missing")
        return found

    def label(self, name: str = "") -> str:
        return str(self.path / name)

    def text(self, name: str = "") -> str:
        """A file's text, with `\\n` ending each line."""
        label = self.label(name)
        try:
            if self._zipped:
                with zipfile.ZipFile(self.path) as archive:
                    member = archive.getinfo(self._members[name])
                    self._spend(member.file_size, label)  # zipfile reads no more than this
                    with archive.open(member) as file:
                        raw = file.read(member.file_size + 1)
            else:
                raw = (self.path / self._members[name]).read_bytes()
            if raw.startswith(b"\x1f\x8b"):
                raw = self._gunzip(raw, label)
        except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
            raise ValueError(f"{label} cannot be unpacked: {error}") from None
        wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            text = raw.decode("utf-16" if wide else "utf-8-sig")
        except UnicodeDecodeError as error:
            line = raw.count(b"\n", 0, error.start) + 1
            raise ValueError(f"{label}, line {line}: this is not UTF-8; save it as that") from None
        if "\0" in text:
            raise ValueError(f"{label} holds NUL bytes, so it is not UTF-8 text; save it as that")
        text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
        return re.sub(r"\Asep=.(?=\n)", "", text)  # Excel's note of the separator

    def _gunzip(self, raw: bytes, label: str) -> bytes:
        pieces = []
        with gzip.GzipFile(fileobj=io.BytesIO(raw)) as file:
            while piece := file.read(min(1 << 24, self._limit + 1)):
                self._spend(len(piece), label)
                pieces.append(piece)
        return b"".join(pieces)

    def _spend(self, size: int, label: str) -> None:
        self._unpacked += size
        if self._unpacked > self._limit:
            raise ValueError(
                f"{label} brings what is unpacked to {self._unpacked} bytes or more, past the "
                f"limit of {self._limit}; if that is expected, raise max_unpacked_bytes"
            )


def _walk(folder: Path) -> list[str]:
    names = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        relative = Path(parent).relative_to(folder)
        folders[:] = [f for f in folders if len(relative.parts) < _DEEPEST and f[0] != "."]
        names += [(relative / name).as_posix() for name in files]
    return names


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
