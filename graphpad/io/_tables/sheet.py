"""What the readers ask of a table, whatever it is stored as."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ..._core.features.ragged import Ragged
from .._shared.keys import Keys
from .._text.layout import TextLayout
from .._text.numbers import NumberColumn

FeatureValues = np.ndarray | Ragged


class Sheet(Protocol):
    """A table whose columns' names are known, and whose rows are read once.

    `layouts` has one for each file of text, and is empty if the columns have types of their own.
    """

    label: str
    names: list[str]
    layouts: Sequence[TextLayout]
    num_rows: int  # once it has been read

    def read(
        self, keys: Sequence[int], numbers: Sequence[NumberColumn], decimal: str | None = None
    ) -> tuple[list[Keys], Sequence[FeatureValues]]:
        """The columns at some positions as ids or names, and other columns as numbers.

        `decimal` is the decimal mark of text, if it is known.
        """

    def where(self, row: int) -> str:
        """Names a row that has been read, for messages."""
