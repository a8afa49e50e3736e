"""A dataset's `info`: named vectors of numbers or strings, with one entry for each graph."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..._core.arrays import check_unmasked, in_native_order, is_array, read_only
from ..store.checks import check_files
from .text import Text

Vector: TypeAlias = np.ndarray | Text


class Info(Mapping[str, np.ndarray]):
    """What `data.info` is. Strings are decoded when they are first looked up."""

    def __init__(self, vectors: Mapping[str, Vector]) -> None:
        self._vectors = vectors

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._vectors:
            raise KeyError(f"there is no info {name!r}; the names are {list(self._vectors)}")
        vector = self._vectors[name]
        try:
            if isinstance(vector, Text):
                return vector.strings
            check_files([vector])
            return vector
        except ValueError as error:
            raise ValueError(f"info[{name!r}] is damaged: {error}") from None

    def __contains__(self, name: object) -> bool:
        return name in self._vectors

    def __iter__(self) -> Iterator[str]:
        return iter(self._vectors)

    def __len__(self) -> int:
        return len(self._vectors)

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def __repr__(self) -> str:
        kinds = (f"{name!r}: {_kind(vector)}" for name, vector in self._vectors.items())
        return "{" + ", ".join(kinds) + "}"


def _kind(vector: Vector) -> str:
    return "text" if isinstance(vector, Text) else vector.dtype.name


def arrays_of(vector: Vector) -> list[np.ndarray]:
    """The arrays that make up a vector. A store has a file for each."""
    if not isinstance(vector, Text):
        return [vector]
    return [vector.offsets, vector.utf8, *([] if vector.ids is None else [vector.ids])]


def vector_of(arrays: Sequence[Any]) -> Vector:
    """The way back from `arrays_of`."""
    return arrays[0] if len(arrays) == 1 else Text(*arrays)


def subset_of_vector(vector: Vector, ids: np.ndarray) -> Vector:
    if isinstance(vector, Text):
        return vector.subset(ids)
    check_files([vector])
    return read_only(vector[ids])


def checked_vector(values: Any, name: str, num_graphs: int) -> Vector:
    """A copy of what a user gave as `info[name]`."""
    label = f"info[{name!r}]"
    if isinstance(values, (str, bytes, set, Mapping)) or not hasattr(values, "__len__"):
        raise TypeError(
            f"{label} needs one entry for each graph, and is a {type(values).__name__}; give a "
            "list or an array, or put a value that all graphs share in attrs"
        )
    check_unmasked(values, label)
    # NumPy would pad the strings of a list to the longest, and turn numbers among them into text.
    array = np.asarray(values) if hasattr(values, "dtype") else np.array(values, object)
    if array.ndim != 1:
        raise ValueError(
            f"{label} must be a vector, and has shape {array.shape}; "
            "several numbers for each graph belong in the globals"
        )
    if len(array) != num_graphs:
        raise ValueError(f"{label} has {len(array)} entries, and there are {num_graphs} graphs")
    if array.dtype.kind not in "OSTU" and not array.dtype.names:
        return read_only(in_native_order(np.array(array)))
    entries = array.tolist()
    if array.dtype.kind in "TU" or any(isinstance(entry, str) for entry in entries):
        return Text.from_encoded(_encode(entry, label, i) for i, entry in enumerate(entries))
    for graph, entry in enumerate(entries):
        if not _is_number(entry):
            raise TypeError(
                f"{label} has {entry!r} for graph {graph}, and holds only strings, or numbers of "
                'up to 64 bits. Decode bytes, and write "" or NaN for a missing value.'
            )
    return _exactly(np.array(entries), entries, label)


def _is_number(entry: Any) -> bool:
    if isinstance(entry, int):
        return -(2**63) <= entry < 2**64
    if isinstance(entry, (float, complex, np.number, np.bool_, np.datetime64)):
        return True
    return is_array(entry) and entry.ndim == 0 and entry.dtype.kind in "biufc"


def _encode(entry: object, label: str, graph: int) -> bytes:
    if not isinstance(entry, str):
        raise TypeError(
            f"{label} holds strings, but has {entry!r} for graph {graph}; "
            'write "" for a missing string'
        )
    try:
        return entry.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"{label} has {entry!r} for graph {graph}: {error}") from None


def _exactly(array: np.ndarray, entries: Sequence[Any], label: str) -> np.ndarray:
    """`array`, unless it has rounded one of the integers among `entries`."""
    if array.dtype.kind in "fc":
        for graph in np.flatnonzero(abs(array) >= 2**53).tolist():
            entry = entries[graph]
            if isinstance(entry, (int, np.integer)) and int(entry) != array[graph].item():
                raise ValueError(
                    f"{label} has {entry} for graph {graph}, which would be rounded in a vector of "
                    f"{array.dtype}; keep such ids as strings"
                )
    return read_only(array)


def concatenate_vectors(parts: Sequence[Vector], name: str) -> Vector:
    texts = [part for part in parts if isinstance(part, Text)]
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if not arrays:
        return Text.from_encoded(itertools.chain.from_iterable(text.encoded() for text in texts))
    if texts or len({array.dtype.kind in "Mm" for array in arrays}) > 1:
        kinds = list(map(_kind, parts))
        raise TypeError(f"info[{name!r}] is of different kinds in the datasets: {kinds}")
    check_files(arrays)
    joined = np.concatenate(arrays)
    if len({array.dtype for array in arrays}) == 1:
        return read_only(joined)
    return _exactly(joined, [x for array in arrays for x in array.tolist()], f"info[{name!r}]")
