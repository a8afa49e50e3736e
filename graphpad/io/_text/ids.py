"""A column of ids or classes in text."""

import re
from typing import Any

import numpy as np

from .._shared.keys import MISSING, Coded, Keys, coded
from .._shared.narrow import narrow_integers
from .._shared.places import Where
from .blocks import ESCAPED_QUOTES
from .numbers import SAY_WHICH_MARK

_GROUPED = re.compile(r"-?\d+(?:\.\d{3})*").fullmatch


class KeyCollector:
    """Collects a column of ids or classes, as integers if every cell is a plain one.

    `is_european` says that points may group thousands in this file.
    """

    def __init__(self, where: Where, decimal: str | None, *, is_european: bool) -> None:
        self._where, self._decimal, self._is_european = where, decimal, is_european
        self._chunks: list[Any] = []

    def add(self, cells: Any) -> None:
        # A copy lets the thread that parsed these use their memory again.
        self._chunks.append((narrow_integers(cells) if cells.dtype.kind == "i" else cells).copy())

    def keys(self) -> Keys:
        if all(chunk.dtype.kind == "i" for chunk in self._chunks):
            return np.concatenate(self._chunks or [np.zeros(0, np.int32)])
        codes, written = _factorized(self._chunks)
        names = list(map(str.strip, written))
        joined = "\0".join(["", *names, ""])  # One string is many times faster to search.

        def refuse(pattern: str, fault: str) -> None:
            if found := re.search(pattern, joined):
                code = joined.count("\0", 0, found.end()) - 2
                where = self._where(Coded(codes, written).first_row(code))
                raise ValueError(f"{where}: {names[code]!r:.60} {fault}")

        refuse(r'\\[^\0]*"\0', f"seems to have lost a quote; {ESCAPED_QUOTES}")
        if self._decimal == "," and all(_GROUPED(x) or x.lower() in MISSING for x in names):
            names = [name.replace(".", "") for name in names]
        elif self._is_european and self._decimal != ".":
            refuse(r"\0-?[1-9]\d{0,2}\.000\0", f"may be in thousands; {SAY_WHICH_MARK}")
        return Coded(codes, names) if names == written else coded(codes, names)


def _factorized(chunks: list[Any]) -> tuple[np.ndarray, list[str]]:
    """A number for each row, and the distinct texts. `chunks` is emptied.

    Text of a fixed number of bytes is numbered by a hash, which is then checked. That takes less
    time and memory than a string for each row would.
    """
    import pandas as pd

    if chunks[0].dtype.kind == "S" and all(chunk.dtype == chunks[0].dtype for chunk in chunks):
        codes, distinct = pd.factorize(np.concatenate(list(map(_hashes, chunks))))
        codes, names = codes.astype(np.int32), np.empty(len(distinct), chunks[0].dtype)
        parts = np.split(codes, np.cumsum(list(map(len, chunks)))[:-1])
        for chunk, own in zip(chunks, parts, strict=True):
            names[own] = chunk
        if all((names[own] == chunk).all() for chunk, own in zip(chunks, parts, strict=True)):
            chunks.clear()
            return codes, list(map(bytes.decode, names))
    texts = [np.strings.decode(x) if x.dtype.kind == "S" else x for x in chunks]
    chunks.clear()
    codes, distinct = pd.concat([pd.Series(chunk).astype(str) for chunk in texts]).factorize()
    return codes.astype(np.int32), distinct.tolist()


def _hashes(texts: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(texts), np.uint64)
    for word in np.ascontiguousarray(texts).view(np.uint64).reshape(len(texts), -1).T:
        hashes = (hashes ^ word) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return hashes
