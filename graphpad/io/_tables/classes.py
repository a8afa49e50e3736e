"""Columns of text as class numbers."""

import unicodedata

import numpy as np

from .._keys import Keys, as_text, spelled_integers
from .._text.numbers import MISSING
from .strays import warn_of_near_twins


def class_numbers(keys: Keys, label: str) -> tuple[np.ndarray, list[str] | list[int]]:
    """Each row's place among the sorted names, or -1 if it is empty, and those names."""
    codes, spellings = as_text(keys)
    spellings = [unicodedata.normalize("NFC", name) for name in spellings]
    present = [name for name in spellings if name]
    known = [name for name in present if name.lower() not in MISSING]
    integers = spelled_integers(known)
    if integers:  # Among words, NA may be a name, such as North America.
        present = known
    values = integers or present
    names: list = sorted(set(values))
    numbers = {name: number for number, name in enumerate(names)}
    by_spelling = {name: numbers[value] for name, value in zip(present, values, strict=True)}
    if not integers:
        warn_of_near_twins(names, label, "classes")
    return np.array([by_spelling.get(name, -1) for name in spellings], np.int32)[codes], names
