"""What the readers ask of a table, whatever it is stored as."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..._core.features.ragged import Ragged
from .._shared.keys import Keys
from .._text.numbers import Spelling

FeatureValues = np.ndarray | Ragged


class NumberColumn(NamedTuple):
    """A column that is to hold numbers. `hint` says what to do if a value is none."""

    at: int
    spelling: Spelling
    hint: str


class Sheet(Protocol):
    """A table whose columns' names are known, and whose rows are read once.

    `is_text` says that the columns have no dtypes of their own.
    """

    label: str
    names: list[str]
    is_text: bool
    num_rows: int  # once it has been read

    def read(
        self, keys: Sequence[int], numbers: Sequence[NumberColumn], decimal: str | None = None
    ) -> tuple[list[Keys], list[FeatureValues]]:
        """The columns at some positions as ids or names, and other columns as numbers.

        `decimal` is the decimal mark of text, if it is known.
        """

    def where(self, row: int) -> str:
        """Names a row that has been read, for messages."""
