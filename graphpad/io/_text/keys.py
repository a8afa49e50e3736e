"""Columns of ids or names in a text file."""

import re

import numpy as np

from .._keys import Coded, Coder, Keys, as_text
from .._narrow import narrow_integers
from .rows import Block

_PLAIN_INTEGERS = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,17})\n)*+")


class KeyReader:
    """A `Reader` that keeps integers as such until it meets a cell that is anything else."""

    def __init__(self) -> None:
        self._chunks: list[np.ndarray] = []
        self._coder: Coder | None = None

    def dtype_for(self, block: Block) -> type:
        return object if self._coder is not None or block.has_odd_integers else np.int64

    def add(self, cells: np.ndarray) -> None:
        if cells.dtype != object:
            self._chunks.append(narrow_integers(cells[:, 0]))
            return
        names = list(map(str.strip, cells[:, 0].tolist()))
        if self._coder is None:
            text = "\n".join(names) + "\n"
            if _PLAIN_INTEGERS.fullmatch(text) and text.count("\n") == len(names):
                self._chunks.append(narrow_integers(cells[:, 0].astype(np.int64)))
                return
            so_far, self._coder = as_text(self._joined()), Coder()
            self._chunks = [self._coder.encode(so_far.names)[so_far.codes]]
        self._chunks.append(self._coder.encode(names))

    def _joined(self) -> np.ndarray:
        chunks, self._chunks = self._chunks, []
        return np.concatenate(chunks or [np.zeros(0, np.int32)])

    def finish(self) -> Keys:
        coder, self._coder = self._coder, None
        return self._joined() if coder is None else Coded(self._joined(), coder.names)
