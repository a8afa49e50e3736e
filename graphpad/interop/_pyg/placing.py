"""Building the graph from the columns of all graphs, each in the set that owns it."""

import collections
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import as_int32, expand, starts_of
from ..._core.features.index import Index
from ..._core.features.ragged import Ragged
from ..._core.features.trees import Leaf
from ..._core.graphs.graph import Graph
from ..._core.graphs.schema import GLOBALS
from ..._core.graphs.sets import EdgeSet, NodeSet
from .._joining import graph_and_row
from .columns import EDGE_INDEX, UNSHIFTED, Collated, PygColumn, PygKey, how_to_drop
from .owners import Evidence, KnownSets, Owners, decide_owner, is_named, needs_own_set, sole_owner
from .shifting import has_index_name


class _Placed(NamedTuple):
    """An attribute as a feature of the set `owner`."""

    owner: str
    key: PygKey
    leaf: Leaf


class Placer:
    """Builds a graph from collated columns. Only a dataset has a place for strings."""

    def __init__(self, collated: Collated, owners: Owners, *, is_dataset: bool) -> None:
        self._collated, self._owners, self._is_dataset = collated, owners, is_dataset
        self._sizes = {name: np.asarray(sizes, np.int64) for name, sizes in collated.sizes.items()}
        for name, ends in collated.ends.items():
            if unknown := set(ends) - set(self._sizes):
                raise ValueError(
                    f'"{name}" joins nodes of the type "{min(unknown)}", and there is no such '
                    f"type; set data[{min(unknown)!r}].num_nodes"
                )
        none = np.zeros(0, np.int32)
        self._ends: dict[str, tuple[Index, Index]] = {
            name: (Index(none, source), Index(none, target))
            for name, (source, target) in collated.ends.items()
        }
        self._with_own_sets: list[PygKey] = []
        self._features: list[_Placed] = []

    def build(self) -> tuple[Graph, dict[str, np.ndarray]]:
        """The graph and the `info`."""
        info, features = {}, []
        for key, column in self._collated.columns.items():
            column = column._replace(counts=np.asarray(column.counts, np.int64))
            if column.values.dtype == object:
                info[key.label] = self._strings(key, column)
            elif key.name == EDGE_INDEX:
                self._add_edges(key, column)
            else:
                into = self._pointed_into(key, column)
                if into is not None and self._makes_a_set(key, column):
                    self._add_set(key, column, into)
                else:
                    features.append((key, column, into))
        for key, column, into in features:
            self._add_feature(key, column, into)
        return self._graph(), info

    def _graph(self) -> Graph:
        uses = collections.Counter((owner, key.name) for owner, key, _ in self._features)
        features: dict[str, dict[str, Leaf]] = collections.defaultdict(dict)
        for owner, key, leaf in self._features:
            features[owner][key.name if uses[owner, key.name] == 1 else key.label] = leaf
        sets: dict[str, NodeSet | EdgeSet] = {}
        for name, sizes in self._sizes.items():
            if name in self._ends:
                sets[name] = EdgeSet(sizes, *self._ends[name], features.get(name))
            else:
                sets[name] = NodeSet(sizes, features.get(name))
        return Graph(sets, features.get(GLOBALS))

    def _strings(self, key: PygKey, column: PygColumn) -> np.ndarray:
        if not self._is_dataset:
            raise ValueError(
                f"{key.label!r} is not a dense tensor, and only a dataset keeps strings; to get "
                f"one, pass a list, as in from_pyg([data]). {how_to_drop(key)}"
            )
        strings = np.full(self._collated.num_graphs, "", object)
        strings[np.flatnonzero(column.counts)] = column.values
        return strings

    def _known_sets(self) -> KnownSets:
        collated = self._collated
        return KnownSets(self._sizes, collated.sizes, collated.ends, self._with_own_sets)

    def _evidence(self, column: PygColumn, *, is_index: bool) -> Evidence:
        """A column fits a set if it has as many rows in every graph."""
        is_one_each = bool((np.asarray(column.counts) == 1).all())

        def fits(name: str) -> bool:
            if name == GLOBALS:
                return is_one_each
            return np.array_equal(self._sizes[name], column.counts)

        return Evidence(column.axis is None, is_index, is_one_each, fits)

    # Indices.

    def _add_edges(self, key: PygKey, column: PygColumn) -> None:
        ends = self._collated.ends.get(key.own_set)
        if ends is None:
            raise ValueError(f"{key.label!r} is not on an edge type, so its ends are unknown")
        targets = column.targets * (2 // len(column.targets))
        is_unshifted = all(UNSHIFTED in names for names in targets)
        for end, names in zip(ends, targets, strict=True):
            if end not in names and not is_unshifted:
                raise ValueError(
                    f"the class's __inc__ does not shift {key.label!r} by the number of rows in "
                    f'"{end}", so its ends are other rows than those; describe two kinds of nodes '
                    "with a HeteroData, or with a gp.NodeSet for each"
                )
        # A dataset checks its edges as it is built.
        if not self._is_dataset and (fault := self._why_no_indices(column, list(ends))):
            raise ValueError(f"{key.label!r} must hold node numbers of its own graph, but {fault}")
        self._ends[key.own_set] = self._index_pair(key, column, list(ends))

    def _pointed_into(self, key: PygKey, column: PygColumn) -> list[str] | None:
        """The set that all values point into, or one for each value in a row. `None` if plain."""
        if all(UNSHIFTED in names for names in column.targets):
            return None
        into = [next((n for n in names if n != UNSHIFTED), None) for names in column.targets]
        sets = [name for name in into if name is not None]
        if len(sets) < len(into) or (len(set(sets)) > 1 and len(sets) > 2):
            raise ValueError(
                f"the class's __inc__ shifts {key.label!r} by something other than the size of one "
                f"of the sets {list(self._collated.sizes)}; give what it points at a type in a "
                f"HeteroData. {how_to_drop(key)}"
            )
        sets = sets[:1] if len(set(sets)) == 1 else sets
        fault = self._why_no_indices(column, sets)
        if fault is None:
            return sets
        if not has_index_name(key.name):
            raise ValueError(
                f"PyG shifts {key.label!r} as indices, but {fault}. {how_to_drop(key)}"
            )
        if is_named(key, self._owners):
            return None
        raise ValueError(
            f"PyG shifts {key.label!r} as indices, but {fault}. To keep it as plain numbers, name "
            f"its set in owners=. {how_to_drop(key)}"
        )

    def _why_no_indices(self, column: PygColumn, into: list[str]) -> str | None:
        values = column.values
        if len(into) > 1 and values.shape[1:] != (2,):
            return "it does not hold pairs"
        if values.size and values.dtype.kind not in "iu":
            return f"it is {values.dtype}"
        for indices, name in zip(values.T if len(into) > 1 else [values], into, strict=True):
            limits = self._sizes[name].repeat(column.counts)
            is_outside = (indices < 0) | (indices >= expand(limits, indices.ndim))
            if is_outside.any():
                at = tuple(np.argwhere(is_outside)[0])
                graph, _ = graph_and_row(np.asarray(column.counts), at[0])
                value, rows = indices[at], limits[at[0]]
                return f'it holds {value} in graph {graph}, where "{name}" has {rows} rows'
        return None

    def _makes_a_set(self, key: PygKey, column: PygColumn) -> bool:
        evidence = self._evidence(column, is_index=True)
        return needs_own_set(key, column, self._owners, self._known_sets(), evidence)

    def _add_set(self, key: PygKey, column: PygColumn, into: list[str]) -> None:
        name = key.own_set
        if name in self._sizes or name == GLOBALS:
            raise ValueError(
                f"{key.label!r} needs a set of its own name, which is taken; rename it"
            )
        self._with_own_sets.append(key)
        self._sizes[name] = np.asarray(column.counts)
        if column.values.shape[1:] == (2,):
            self._ends[name] = self._index_pair(key, column, [into[0], into[-1]])
        else:
            index = self._index(key, column.values, column, into[0])
            self._features.append(_Placed(name, key, index))

    def _index_pair(self, key: PygKey, column: PygColumn, into: list[str]) -> tuple[Index, Index]:
        senders, receivers = column.values.T
        return (
            self._index(key, senders, column, into[0]),
            self._index(key, receivers, column, into[1]),
        )

    def _index(self, key: PygKey, local: np.ndarray, column: PygColumn, into: str) -> Index:
        starts = as_int32(starts_of(self._sizes[into]), f'the rows of "{into}"')
        shifts = expand(np.repeat(starts, column.counts), local.ndim)
        return Index(np.ascontiguousarray(as_int32(local, repr(key.label)) + shifts), into)

    # Features.

    def _add_feature(self, key: PygKey, column: PygColumn, into: list[str] | None) -> None:
        evidence = self._evidence(column, is_index=into is not None)
        verdict = decide_owner(key, self._owners, self._known_sets(), evidence)
        owner = sole_owner(key, column, verdict)
        if owner != GLOBALS and column.axis is None:  # Each graph's rows are stacked as one.
            values = column.values
            counts = np.asarray(column.counts) * values.shape[1]
            column = column._replace(values=values.reshape(-1, *values.shape[2:]), counts=counts)
        if into is None:
            values = np.require(column.values, requirements=["C_CONTIGUOUS", "OWNDATA"])
        elif len(into) == 1:
            values = np.asarray(self._index(key, column.values, column, into[0]))
        else:
            raise ValueError(
                f"{key.label!r} points into both of {into}, which one feature cannot; do not name "
                "it in owners=, and it becomes an edge set"
            )
        leaf: Any = values
        if owner != GLOBALS:
            self._check_rows(key, column, owner)
        elif column.lacking is not None:
            raise _lacking_error(key, column.lacking)
        elif len(set(np.asarray(column.counts).tolist())) == 1:
            leaf = _one_row_each(values, column)
        elif into is None and is_named(key, self._owners):
            leaf = Ragged.from_lengths(values, [np.asarray(column.counts)])
        else:
            raise self._uneven_error(key, column, is_index=into is not None)
        self._features.append(_Placed(owner, key, leaf if into is None else Index(leaf, into[0])))

    def _check_rows(self, key: PygKey, column: PygColumn, owner: str) -> None:
        sizes = self._sizes[owner]
        wrong = np.flatnonzero(sizes != column.counts)
        if wrong.size:
            graph = wrong[0]
            if column.lacking is not None and column.counts[graph] == 0:
                raise _lacking_error(key, graph)
            raise ValueError(
                f'{key.label!r} has {column.counts[graph]} rows in graph {graph}, where "{owner}" '
                f"has {sizes[graph]}. If a transform has added or removed {owner}, make it update "
                "this attribute too. If it belongs elsewhere, say so, as with "
                f'owners={{{key.label!r}: "globals"}}. {how_to_drop(key)}'
            )

    def _uneven_error(self, key: PygKey, column: PygColumn, *, is_index: bool) -> ValueError:
        counts = np.asarray(column.counts)
        other = int((counts != counts[0]).argmax())
        found = (
            f"{key.label!r} has {counts[0]} rows in graph 0 and {counts[other]} in graph {other}"
        )
        if is_index:
            return ValueError(f"{found}; do not name it in owners=, and it becomes a set")
        if key.store is None:
            for name in self._collated.sizes:
                graph = int((self._sizes[name] != counts).argmax())
                rows = self._sizes[name][graph]
                found += f". It has {counts[graph]} in graph {graph}, which has {rows} {name}"
        return ValueError(
            f'{found}. To keep it as a Ragged, pass owners={{{key.label!r}: "globals"}}. '
            f"{how_to_drop(key)}"
        )


def _lacking_error(key: PygKey, graph: int) -> ValueError:
    return ValueError(
        f"graph {graph} lacks {key.label!r}, which other graphs have; give it to all. "
        f"{how_to_drop(key)}"
    )


def _one_row_each(values: np.ndarray, column: PygColumn) -> np.ndarray:
    """Each graph's value in the shape that it has in PyG, less a first axis of length 1."""
    if column.axis is None:
        return values
    stacked = values.reshape(len(column.counts), column.counts[0], *values.shape[1:])
    stacked = np.ascontiguousarray(np.moveaxis(stacked, 1, column.axis + 1))
    return stacked[:, 0] if stacked.shape[1] == 1 else stacked
