"""Strings that lie end to end as UTF-8, which is how a store keeps them."""

import functools
from collections.abc import Iterable

import numpy as np

from ..store.checks import check_files


class Text:
    """A vector of strings. Nothing is read until `strings` or `encoded` is asked for.

    Args:
        offsets: String `i` is the bytes from `offsets[i]` up to `offsets[i + 1]`.
        utf8: The bytes.
        ids: Which of those strings this vector has, if not all.
    """

    def __init__(
        self, offsets: np.ndarray, utf8: np.ndarray, ids: np.ndarray | None = None
    ) -> None:
        self.offsets, self.utf8, self.ids = offsets, utf8, ids

    @classmethod
    def from_encoded(cls, strings: Iterable[bytes | memoryview]) -> "Text":
        utf8, offsets = bytearray(), [0]
        for string in strings:
            utf8 += string
            offsets.append(len(utf8))
        return cls(np.array(offsets, np.int64), np.frombuffer(utf8, np.uint8))

    def subset(self, ids: np.ndarray) -> "Text":
        return Text(self.offsets, self.utf8, ids if self.ids is None else self.ids[ids])

    def compact(self) -> "Text":
        """The same strings, with no `ids`."""
        return self if self.ids is None else Text.from_encoded(self.encoded())

    def encoded(self) -> Iterable[memoryview]:
        check_files([self.offsets, self.utf8])
        chosen = slice(None) if self.ids is None else self.ids
        starts, ends = self.offsets[:-1][chosen], self.offsets[1:][chosen]
        if ((starts < 0) | (ends < starts) | (ends > len(self.utf8))).any():
            raise ValueError("its offsets do not lie in order within its bytes")
        return map(self.utf8.data.__getitem__, map(slice, starts.tolist(), ends.tolist()))

    @functools.cached_property
    def strings(self) -> np.ndarray:
        """A NumPy array whose strings each have their own length."""
        decoded = [str(string, "utf-8") for string in self.encoded()]
        array = np.array(decoded, np.dtypes.StringDType())
        array.flags.writeable = False
        return array
