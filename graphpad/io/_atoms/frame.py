"""One system of atoms, as plain values."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

MOVE_MASK = "move_mask"


class Frame(NamedTuple):
    """One system.

    Attributes:
        arrays: Numbers with a row for each atom. They include `"positions"`.
        values: The numbers of the whole frame, as arrays.
        texts: Everything else, and the numbers as they were written, where that is known.
    """

    arrays: dict[str, np.ndarray]
    values: dict[str, np.ndarray]
    texts: dict[str, str]

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray], values: Mapping[str, Any]) -> "Frame":
        frame = cls({}, {}, {})
        for into, given in ((frame.arrays, arrays), (frame.values, values)):
            for name, value in given.items():
                if (numbers := _as_numbers(value)) is not None:
                    into[name] = numbers
                elif value is not None:
                    frame.texts[name] = _as_text(value)
        return frame

    def text_of(self, name: str) -> str:
        """A value as text, which is empty if this frame lacks it."""
        if name in self.texts or name not in self.values:
            return self.texts.get(name, "")
        return _as_text(self.values[name])


def _as_numbers(value: Any) -> np.ndarray | None:
    try:
        array = np.array(value)
    except ValueError:  # Lists of different lengths.
        return None
    return array if array.dtype.kind in "biufc" else None


def _as_text(value: Any) -> str:
    def plain(part: Any) -> Any:
        return part.tolist() if isinstance(part, (np.ndarray, np.generic)) else str(part)

    if isinstance(value, (list, tuple, dict, np.ndarray)):
        return json.dumps(value, default=plain, ensure_ascii=False)
    return str(value)
