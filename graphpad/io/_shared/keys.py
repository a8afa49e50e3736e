"""Columns of ids or class names: integers, or text with each distinct value held once."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple, TypeAlias

import numpy as np

NULL = r"\N"  # as databases write it; unlike the words below, it is never a name
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "null", "nan", "nat", NULL.lower()})

_INTEGER = re.compile(r"(\+?0|[+-]?[1-9][0-9]{0,19})(?:\.0*)?")
_EXPONENT = re.compile(r"-?[0-9](?:[.,]([0-9]{1,18}))?([eE])\+([0-9]{2})")


class Coded(NamedTuple):
    """Row `i` holds `names[codes[i]]`. The names are distinct and all used; "" means missing."""

    codes: np.ndarray
    names: list[str]

    def cells(self) -> list[str]:
        """Each row's text."""
        return np.array(self.names, object)[self.codes].tolist()

    def first_row(self, code: int) -> int:
        """The first row that holds `names[code]`."""
        return int(np.argmax(self.codes == code))


Keys: TypeAlias = np.ndarray | Coded


def coded(codes: np.ndarray, names: Sequence[str]) -> Coded:
    """The column `names[codes]`, where names may repeat or be unused."""
    import pandas as pd

    is_used, new_codes = np.zeros(len(names), bool), np.zeros(len(names), np.int32)
    is_used[codes] = True
    new_codes[is_used], distinct = pd.factorize(np.array(names, object)[is_used])
    return Coded(new_codes[codes], distinct.tolist())


def as_coded(keys: Keys) -> Coded:
    if isinstance(keys, Coded):
        return keys
    distinct, codes = np.unique(keys, return_inverse=True)
    return Coded(codes.astype(np.int32), list(map(str, distinct.tolist())))


def to_integer(cell: str) -> int | None:
    """The integer that a cell such as `+7` or `7.0` spells, but not `007`, which may be a name."""
    if (match := _INTEGER.fullmatch(cell)) and not ("." in cell and may_be_rounded(cell)):
        return int(match[1])
    if _EXPONENT.fullmatch(cell) and "," not in cell and not may_be_rounded(cell):
        value = Decimal(cell)  # R and np.savetxt write integers so.
        return int(value) if value == int(value) else None
    return None


def may_be_rounded(cell: str) -> bool:
    """Whether an id has been through a float, as 1.23457E+15 has, and may have lost digits."""
    if match := _EXPONENT.fullmatch(cell):
        decimals, exponent = len(match[1] or ""), int(match[3])
        # R writes 100000 as 1e+05. Programs that round keep five decimals, or write a capital E.
        is_cut = decimals < exponent and (decimals > 3 or match[2] == "E")
        return is_cut or abs(float(cell.replace(",", "."))) > 2**53
    return "." in cell and bool(_INTEGER.fullmatch(cell)) and abs(float(cell)) >= 2**53


def integer_array(integers: Sequence[int]) -> np.ndarray:
    """int64 if they all fit it, and else objects."""
    fit = min(integers, default=0) >= -(2**63) and max(integers, default=0) < 2**63
    return np.array(integers, np.int64 if fit else object)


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


def keys_at(keys: Keys, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """The values in some rows, as int64 if they are integers that fit it, and else as objects."""
    if not isinstance(keys, Coded):
        return keys[rows].astype(np.int64)
    integers = spelled_integers(keys.names)
    names = np.array(keys.names, object) if integers is None else integer_array(integers)
    return names[keys.codes[rows]]


def show_key(keys: Keys, row: int) -> str:
    """One row's value, for a message."""
    if not isinstance(keys, Coded):
        return str(keys[row])
    name = keys.names[keys.codes[row]]
    return f"{name!r:.60}" if to_integer(name) is None else name
