"""Columns of text as class numbers."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._shared.keys import MISSING, as_coded, coded, show_key, spelled_integers, to_integer
from .._text.cells import NUMBER
from .slips import KeyColumn, check_twins


def class_numbers(column: KeyColumn, given: Sequence[Any] | None) -> tuple[np.ndarray, list[Any]]:
    """Each row's place among the classes, or -1 if it is empty, and the classes.

    Unless they are `given`, the classes are the distinct values in ascending order.
    """
    codes, written = as_coded(column.keys)
    keys = coded(codes, list(map(_composed, written)))
    listed = [name for name in keys.names if name] if given is None else list(map(_composed, given))
    # Among words, NA may be a name, such as North America.
    known = [name for name in listed if name.lower() not in MISSING]
    are_values = all(NUMBER.fullmatch(x) or x.lower() in ("true", "false") for x in known)
    if given is None and known and are_values:
        listed = known
    integers = spelled_integers(known)
    has_integers = bool(integers) and len(known) == len(listed)
    classes: list[Any] = integers if integers and has_integers else listed
    if given is None:
        classes = sorted(set(classes))
        check_twins([column._replace(keys=keys)], [] if has_integers else classes)
    numbers = {value: number for number, value in enumerate(classes)}
    if len(numbers) < len(classes):
        raise ValueError(f'the classes of "{column.name}" have a repeat: {classes!r:.200}')
    found = [numbers.get(to_integer(name) if has_integers else name, -1) for name in keys.names]
    for code, name in enumerate(keys.names):
        if found[code] < 0 and name.lower() not in MISSING:
            row = keys.first_row(code)
            raise ValueError(
                f'{column.sheet.where(row)}: {show_key(keys, row)} is not among the classes of "'
                f'{column.name}", {classes!r:.200}; add it to them'
            )
    return np.array(found, np.int32)[keys.codes], classes


def _composed(name: Any) -> str:
    return unicodedata.normalize("NFC", str(name))
