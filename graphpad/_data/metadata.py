"""What a dataset knows of its graphs, beside their arrays."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array, ArrayLike, describe, is_array, read_only
from .info import Vector, checked_vector
from .text import Text


class Metadata(NamedTuple):
    """Only the splits are part of a dataset's pytree.

    Attributes:
        splits: Named vectors of graph numbers.
        info: Named vectors with one entry for each graph.
        attrs: A JSON object, as text, so that no reader can change it for the others.
        source_ids: Each graph's number in the original dataset; `None` in an original.
    """

    splits: dict[str, Array]
    info: Mapping[str, Vector] = {}
    attrs: str = "{}"
    source_ids: np.ndarray | None = None

    def with_checked(
        self,
        num_graphs: int,
        splits: Mapping[str, ArrayLike] | None,
        info: Mapping[str, Any] | None,
        attrs: Mapping[str, Any] | None,
    ) -> "Metadata":
        """A copy with what a user gave. `None` leaves a part as it is."""
        return Metadata(
            self.splits if splits is None else _checked_splits(splits, num_graphs),
            self.info if info is None else _checked_info(info, num_graphs),
            self.attrs if attrs is None else _checked_attrs(attrs),
            self.source_ids,
        )

    def subset(self, ids: np.ndarray) -> "Metadata":
        """For the graphs `ids`. It has no splits."""
        info = {
            name: vector.subset(ids) if isinstance(vector, Text) else read_only(vector[ids])
            for name, vector in self.info.items()
        }
        source_ids = ids if self.source_ids is None else self.source_ids[ids]
        return Metadata({}, info, self.attrs, read_only(source_ids))

    def filter(self, keep: np.ndarray) -> "Metadata":
        """For the graphs where `keep` is true, with the splits renumbered."""
        numbers, splits = keep.cumsum(dtype=np.int32) - 1, dict[str, Array]()
        for name, ids in self.splits.items():
            ids = np.asarray(ids)
            splits[name] = read_only(numbers[ids[keep[ids]]])
        return self.subset(np.flatnonzero(keep).astype(np.int32))._replace(splits=splits)

    def source_ids_of(self, num_graphs: int) -> np.ndarray:
        if self.source_ids is None:
            return read_only(np.arange(num_graphs, dtype=np.int32))
        return self.source_ids


def checked_metadata(
    num_graphs: int,
    splits: Mapping[str, ArrayLike] | None,
    info: Mapping[str, Any] | None,
    attrs: Mapping[str, Any] | None,
) -> Metadata:
    return Metadata({}).with_checked(num_graphs, splits, info, attrs)


def checked_ids(ids: ArrayLike, num_graphs: int, what: str) -> np.ndarray:
    array = np.asarray(ids)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"{what} must be a vector of graph numbers, got {describe(array)}")
    stray = array[(array < 0) | (array >= num_graphs)]
    if stray.size:
        raise IndexError(f"{what} has graph {stray[0]}, but the dataset has {num_graphs} graphs")
    return array.astype(np.int32)


def _checked_splits(splits: Mapping[str, ArrayLike], num_graphs: int) -> dict[str, Array]:
    return {
        name: read_only(checked_ids(ids, num_graphs, f'the split "{name}"'))
        for name, ids in _named(splits or {}, "splits", "a split's name")
    }


def _checked_info(info: Mapping[str, Any], num_graphs: int) -> dict[str, Vector]:
    pairs = _named(info, "info", "a name in info")
    return {name: checked_vector(values, name, num_graphs) for name, values in pairs}


def _checked_attrs(attrs: Mapping[str, Any]) -> str:
    pairs = _named(attrs, "attrs", "a name in attrs")
    return json.dumps({name: _as_json(value, f"attrs[{name!r}]") for name, value in pairs})


def _named(mapping: Mapping[str, Any], argument: str, key: str) -> list[tuple[str, Any]]:
    if not hasattr(mapping, "items"):  # A data frame has them too.
        raise TypeError(f"{argument} must be a dict, got {type(mapping).__name__}")
    pairs = list(mapping.items())
    for name, _ in pairs:
        if not isinstance(name, str):
            raise TypeError(f"{key} is a string, got {name!r}")
    return pairs


def _as_json(value: Any, label: str) -> Any:
    """Tuples and arrays become lists. Whatever else JSON would change or refuse is an error."""
    if is_array(value) or isinstance(value, np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        pairs = _named(value, label, f"a key in {label}")
        return {key: _as_json(item, f"{label}[{key!r}]") for key, item in pairs}
    if isinstance(value, (list, tuple)):
        return [_as_json(item, f"{label}[{i}]") for i, item in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{label} is {value}, which JSON cannot hold; use None or a string")
    if not (value is None or isinstance(value, (str, int, float))):
        raise TypeError(
            f"{label} is a {type(value).__name__}; attrs hold what JSON does: strings, numbers, "
            "bools, None, lists and dicts"
        )
    return value
