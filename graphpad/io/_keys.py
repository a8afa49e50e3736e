"""Columns of ids or class names: integers, or text with each distinct value held once."""

import collections
import itertools
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple, TypeAlias

import numpy as np

_INTEGER = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,18}))(?:\.0*)?")
_EXPONENT = re.compile(r"-?[0-9](?:\.[0-9]{1,18})?e\+[01][0-9]")  # as R and np.savetxt write


class Coded(NamedTuple):
    """Row `i` holds `names[codes[i]]`. The names are distinct and all used; "" means missing."""

    codes: np.ndarray
    names: list[str]


Keys: TypeAlias = np.ndarray | Coded


class Coder:
    """Numbers strings in the order in which it first sees them."""

    def __init__(self) -> None:
        self._codes = collections.defaultdict[str, int](itertools.count().__next__)

    def encode(self, cells: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(self._codes.__getitem__, cells), np.int32, len(cells))

    @property
    def names(self) -> list[str]:
        return list(self._codes)


def coded(codes: np.ndarray, names: Sequence[str]) -> Coded:
    """The column `names[codes]`, where names may repeat or be unused."""
    is_used = np.zeros(len(names), bool)
    is_used[codes] = True
    coder, new_codes = Coder(), np.zeros(len(names), np.int32)
    new_codes[is_used] = coder.encode(list(itertools.compress(names, is_used)))
    return Coded(new_codes[codes], coder.names)


def as_text(keys: Keys) -> Coded:
    if isinstance(keys, Coded):
        return keys
    distinct, codes = np.unique(keys, return_inverse=True)
    return Coded(codes.astype(np.int32), list(map(str, distinct.tolist())))


def to_integer(cell: str) -> int | None:
    """The integer that a cell such as `+7` or `7.0` spells, but not `007`, which may be a name."""
    if match := _INTEGER.fullmatch(cell):
        return int(match[1])
    if _EXPONENT.fullmatch(cell) and (value := Decimal(cell)) % 1 == 0:
        return int(value)
    return None


def spelled_integers(names: Sequence[str]) -> list[int] | None:
    """The integers that the names spell, if they all do."""
    integers = []
    for name in names:
        if (value := to_integer(name)) is None:
            return None
        integers.append(value)
    return integers


def length_of(keys: Keys) -> int:
    return len(keys.codes if isinstance(keys, Coded) else keys)


def take(keys: Keys, rows: np.ndarray | slice) -> np.ndarray:
    """The values in some rows, as int64 if they are integers that fit it, and else as objects."""
    if not isinstance(keys, Coded):
        return keys[rows].astype(np.int64)
    integers = spelled_integers(keys.names)
    if integers is None:
        return np.array(keys.names, object)[keys.codes[rows]]
    fit = all(-(2**63) <= value < 2**63 for value in integers)
    return np.array(integers, np.int64 if fit else object)[keys.codes[rows]]


def show(keys: Keys, row: int) -> str:
    """One row's value, for a message."""
    if not isinstance(keys, Coded):
        return str(keys[row])
    name = keys.names[keys.codes[row]]
    return f"{name!r:.60}" if to_integer(name) is None else name
