"""What `read_tables` asks of a table, whatever it is stored as."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .._keys import Keys


class Request(NamedTuple):
    """Some columns by position, to be read as one result.

    Attributes:
        columns: One column, unless they are numbers.
        is_numbers: The result is an array of numbers if this is true, and `Keys` if not.
        is_group: Whether the result is `[rows, columns]` even for one column.
        hint: Says what to do if a value is no number.
    """

    columns: Sequence[int]
    is_numbers: bool = False
    is_group: bool = False
    hint: str = ""


class Sheet(Protocol):
    """A table whose columns' names are known, and whose rows are read once."""

    label: str
    names: list[str]

    def read(self, requests: Sequence[Request]) -> Sequence[np.ndarray | Keys]:
        """One result for each request. No column is in two of them."""

    def where(self, row: int) -> str:
        """Names a row that has been read, for messages."""
