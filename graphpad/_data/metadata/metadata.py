"""A dataset's splits, `info` and `attrs`, and the checks of what a user gives for them."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._core.arrays import Array, ArrayLike, describe, is_array, read_only
from ..._core.features.index import Index
from ..._core.tables.table import Table
from ..searched import EdgeSearch
from .info import Vector, checked_vector, subset_of_vector
from .row_splits import RowSplit, checked_row_split, refuse_row_splits

_FOR_NODES = '; give a split of nodes as gp.Index(row_numbers, "nodes")'

Splits: TypeAlias = Mapping[str, ArrayLike | Index]


class Metadata(NamedTuple):
    """Only the splits are part of a dataset's pytree.

    Attributes:
        splits: Named vectors of graph numbers.
        info: Named vectors with one entry for each graph.
        attrs: A JSON object, as text, so that no reader can change it for the others.
        source_ids: Each graph's number in the original dataset; `None` in an original, and -1
            where it is not known.
        row_splits: The splits that list rows of the only graph. No name is in both kinds.
        search: What finds the edges that the dataset does not store, if there are any.
    """

    splits: dict[str, Array]
    info: Mapping[str, Vector] = {}
    attrs: str = "{}"
    source_ids: np.ndarray | None = None
    row_splits: Mapping[str, RowSplit] = {}
    search: EdgeSearch | None = None

    def with_checked(
        self,
        num_graphs: int,
        splits: Splits | None,
        info: Mapping[str, Any] | None,
        attrs: Mapping[str, Any] | None,
        table: Table | None,
    ) -> "Metadata":
        """A copy with what a user gave for the graphs of `table`. `None` leaves a part as it is."""
        of_graphs, of_rows = self.splits, self.row_splits
        if splits is not None:
            of_graphs, of_rows = self._checked_splits(splits, num_graphs, table)
        return Metadata(
            of_graphs,
            self.info if info is None else _checked_info(info, num_graphs),
            self.attrs if attrs is None else _checked_attrs(attrs),
            self.source_ids,
            of_rows,
            self.search,
        )

    def _checked_splits(
        self, splits: Splits, num_graphs: int, table: Table | None
    ) -> tuple[dict[str, Array], dict[str, RowSplit]]:
        of_graphs, of_rows = dict[str, Array](), dict[str, RowSplit]()
        for name, ids in _named(splits or {}, "splits", "a split's name"):
            own = [split for split in self.row_splits.values() if split.rows is ids]
            if own:  # It came out of `data.splits`, and stays what it was.
                checked_row_split(name, Index(own[0].rows, own[0].into), table)
                of_rows[name] = own[0]
            elif isinstance(ids, Index):
                of_rows[name] = checked_row_split(name, ids, table)
            else:
                hint = _FOR_NODES if num_graphs == 1 else ""
                numbers = _checked_ids(ids, num_graphs, f'the split "{name}"', hint)
                of_graphs[name] = read_only(numbers)
        return of_graphs, of_rows

    def all_splits(self) -> dict[str, np.ndarray]:
        """The splits of graphs and those of rows, on the host."""
        of_graphs = {name: np.asarray(ids) for name, ids in self.splits.items()}
        return of_graphs | {name: split.rows for name, split in self.row_splits.items()}

    def graph_numbers(self, ids: ArrayLike | slice | range | str, num_graphs: int) -> np.ndarray:
        """The graphs that a user has picked by their numbers, a slice, a mask or a split's name."""
        if isinstance(ids, str):
            ids = self._split_of_graphs(ids)
        elif isinstance(ids, slice):
            ids = np.arange(*ids.indices(num_graphs))
        chosen = np.asarray(ids)
        if chosen.dtype == bool and chosen.size:
            if chosen.shape != (num_graphs,):
                raise TypeError(
                    f"ids must be graph numbers, or a mask for all {num_graphs} graphs, "
                    f"got {describe(chosen)}"
                )
            chosen = chosen.nonzero()[0]
        return _checked_ids(chosen, num_graphs, "ids")

    def _split_of_graphs(self, name: str) -> Array:
        if name in self.row_splits:
            raise ValueError(
                f'the split {name!r} lists rows of "{self.row_splits[name].into}", and '
                f"subset takes graphs; pass {name!r} to a sampler as its ids"
            )
        if name not in self.splits:
            raise KeyError(f"there is no split {name!r}; the splits are {list(self.all_splits())}")
        return self.splits[name]

    def subset(self, ids: np.ndarray) -> "Metadata":
        """For the graphs `ids`. It has no splits of graphs."""
        if len(ids) > 1:
            refuse_row_splits(self.row_splits, "a subset that repeats the graph")
        info = {name: subset_of_vector(vector, ids) for name, vector in self.info.items()}
        source_ids = ids if self.source_ids is None else self.source_ids[ids]
        row_splits = self.row_splits if len(ids) else {}
        search = self.search and self.search.subset(ids)
        return Metadata({}, info, self.attrs, read_only(source_ids), row_splits, search)

    def filter(self, keep: np.ndarray) -> "Metadata":
        """For the graphs where `keep` is true, with the splits renumbered."""
        numbers, splits = keep.cumsum(dtype=np.int32) - 1, dict[str, Array]()
        for name, ids in self.splits.items():
            ids = np.asarray(ids)
            splits[name] = read_only(numbers[ids[keep[ids]]])
        kept = self.subset(np.flatnonzero(keep).astype(np.int32))
        return kept._replace(splits=splits)

    def source_ids_of(self, num_graphs: int) -> np.ndarray:
        if self.source_ids is None:
            return read_only(np.arange(num_graphs, dtype=np.int32))
        return self.source_ids


def checked_metadata(
    num_graphs: int,
    splits: Splits | None,
    info: Mapping[str, Any] | None,
    attrs: Mapping[str, Any] | None,
    table: Table | None = None,
) -> Metadata:
    return Metadata({}).with_checked(num_graphs, splits, info, attrs, table)


def _checked_ids(ids: ArrayLike, num_graphs: int, what: str, hint: str = "") -> np.ndarray:
    array = np.asarray(ids)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"{what} must be a vector of graph numbers, got {describe(array)}{hint}")
    stray = array[(array < 0) | (array >= num_graphs)]
    if stray.size:
        raise IndexError(
            f"{what} has graph {stray[0]}, but the dataset has {num_graphs} graphs{hint}"
        )
    return array.astype(np.int32)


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
