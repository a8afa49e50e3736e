"""Reading a `Batch`, or any object with a `batch` vector, as it is now.

PyG records where each graph's rows were when it made the batch, and transforms do not update that
record. So nodes follow the `batch` vector, edges follow their nodes, and the record only helps to
tell what the other attributes belong to.
"""

from typing import Any

import numpy as np

from ..._core.arrays import starts_of
from ..._core.extras import require
from ..._core.graphs.schema import GLOBALS
from .columns import (
    EDGE_INDEX,
    PLAIN,
    UNSHIFTED,
    Collated,
    Counts,
    PygColumn,
    PygKey,
    PygTargets,
    how_to_drop,
)
from .objects import PygSource
from .owners import Evidence, KnownSets, decide_owner, is_named
from .private import collated_graphs
from .record import Record
from .shifting import has_group_name


def holds_a_batch(source: PygSource) -> bool:
    """Whether the object is a `Batch`, or has a `batch` vector of which `owners` says nothing."""
    if isinstance(source.data, require("torch_geometric.data", "pyg").Batch):
        return True
    return any(
        "batch" in store
        and not is_named(source.key_of(name, "batch"), source.owners)
        and _batch_vector(source, name) is not None
        for name, store in source.node_stores.items()
    )


def _batch_vector(source: PygSource, name: str) -> np.ndarray | None:
    """The attribute `batch` of a node set, if it has an integer for each node."""
    store = source.node_stores[name]
    if not source.is_tensor(store.get("batch")):
        return None
    vector = source.as_array(source.key_of(name, "batch"), store["batch"])
    return vector if vector.dtype.kind in "iu" and vector.shape == (store.num_nodes,) else None


class BatchReader:
    """Works out the graph of every row, and sorts the rows by graph."""

    def __init__(self, source: PygSource) -> None:
        self._source = source
        vectors = {name: _batch_vector(source, name) for name in source.node_stores}
        self._num_graphs = self._count_graphs(vectors)
        self._record = Record(source, self._num_graphs)
        # The graph of each row, in the batch's own order. Indices add their sets as they are read.
        self._graph_of = {name: self._node_graphs(name, x) for name, x in vectors.items()}
        self._graph_of |= {name: np.zeros(0, np.int64) for name in source.ends}
        self._sets = list(self._graph_of)
        self._indices: list[PygKey] = []

    def read(self) -> Collated:
        source, columns, others = self._source, {}, []
        for key, value in source.attributes():
            if self._record.is_bookkeeping(key):
                continue
            if self._record.has_an_item_for_each_graph(key, value):
                columns[key] = source.column_of_items(key, value)
                if key.name == EDGE_INDEX:
                    self._graph_of[key.own_set] = self._in_order(columns[key].counts)
                continue
            values, axis = source.rows_of(key, value, is_collated=True)
            column = PygColumn(values, [], axis, self._targets(key, value, values, axis))
            if getattr(value, "ndim", 0) == 0 and not isinstance(value, (list, tuple)):
                columns[key] = self._shared_by_all(key, column)
            elif key.name == EDGE_INDEX or _chosen(column.targets) is not None:
                columns[key] = self._read_indices(key, column)
            else:
                others.append((key, column))
        for key, column in others:
            graphs = self._graphs_of_rows(key, len(column.values), column.axis)
            if has_group_name(key.name):
                column = self._record.unshifted(key, column)
            columns[key] = self._sorted(column, graphs)
        sizes: dict[str, Counts] = {name: self._sizes(name) for name in self._sets}
        return Collated(self._num_graphs, source.is_heterogeneous, sizes, source.ends, columns)

    def _count_graphs(self, vectors: dict[str, np.ndarray | None]) -> int:
        """The last graphs may have no nodes, and then the `batch` vectors do not show them."""
        counts = [collated_graphs(self._source.data) or 1]
        counts += [int(x.max()) + 1 for x in vectors.values() if x is not None and x.size]
        counts += [len(s["ptr"]) - 1 for s in self._source.node_stores.values() if "ptr" in s]
        return max(counts)

    def _node_graphs(self, name: str, vector: np.ndarray | None) -> np.ndarray:
        store = self._source.node_stores[name]
        if vector is None:
            rows = (store.num_nodes or 0) if store.can_infer_num_nodes else 0
            if rows and self._num_graphs > 1:
                raise ValueError(
                    f'"{name}" has {rows} nodes, and no batch vector of that length to say which '
                    f"of the {self._num_graphs} graphs each is in; set its attribute batch"
                )
            return np.zeros(rows, np.int64)
        if vector.size and vector.min() < 0:
            raise ValueError(
                f'the batch vector of "{name}" holds {vector.min()}, which is no graph'
            )
        collated = collated_graphs(self._source.data) or 0
        if "ptr" in store and len(store["ptr"]) - 1 < collated:
            raise ValueError(
                f'only {len(store["ptr"]) - 1} of the {collated} graphs had the type "{name}", and '
                "a Batch does not record which; pass the list of graphs instead"
            )
        return vector.astype(np.int64)

    def _sizes(self, name: str) -> np.ndarray:
        return np.bincount(self._graph_of[name], minlength=self._num_graphs)

    def _in_order(self, counts: Counts | int) -> np.ndarray:
        """The graph of each row, for rows that are sorted by graph."""
        return np.arange(self._num_graphs).repeat(counts)

    def _sorted(self, column: PygColumn, graphs: np.ndarray) -> PygColumn:
        values = column.values[np.argsort(graphs, kind="stable")]
        counts = np.bincount(graphs, minlength=self._num_graphs)
        return column._replace(values=values, counts=counts)

    def _shared_by_all(self, key: PygKey, column: PygColumn) -> PygColumn:
        """A single number or string that was set on the whole batch."""
        if self._num_graphs > 1 and _chosen(column.targets) is not None:
            if not is_named(key, self._source.owners):
                raise ValueError(
                    f"{key.label!r} is one index for {self._num_graphs} graphs. To give each graph "
                    f'the number, pass owners={{{key.label!r}: "globals"}}. {how_to_drop(key)}'
                )
            column = column._replace(targets=PLAIN)
        values = column.values.repeat(self._num_graphs)
        return column._replace(values=values, counts=[1] * self._num_graphs)

    def _sizes_when_batched(self, name: str) -> np.ndarray:
        sizes = self._record.sizes(name)
        return self._sizes(name) if sizes is None else sizes

    # Indices.

    def _targets(self, key: PygKey, value: Any, rows: np.ndarray, axis: int | None) -> PygTargets:
        """A class's own `__inc__` sees only totals here, so it is held to the record as well."""
        totals = {name: len(self._graph_of[name]) for name in self._sets}
        targets = self._source.targets_of(key, value, rows, axis, totals)
        increments = self._record.increments(key)
        if not self._source.has_own_increments or increments is None or has_group_name(key.name):
            return targets

        def was_shifted_by(name: str, added: np.ndarray) -> bool:
            if name == UNSHIFTED:
                return not added.any()
            return np.array_equal(added, starts_of(self._sizes_when_batched(name)))

        if len(targets) == 1:
            targets *= increments.shape[1]
        if increments.shape[1] not in (1, len(targets)):
            return ((),)
        added = np.broadcast_to(increments, (self._num_graphs, len(targets))).T
        return tuple(
            tuple(name for name in names if was_shifted_by(name, own))
            for names, own in zip(targets, added, strict=True)
        )

    def _read_indices(self, key: PygKey, column: PygColumn) -> PygColumn:
        """Renumber indices from the start of their graphs. Faulty ones are refused later."""
        values, into = column.values, _chosen(column.targets)
        pointed = None if into is None else self._graphs_pointed_at(values, into)
        recorded = self._record.counts(key, len(values))
        if is_named(key, self._source.owners):
            graphs = self._graphs_of_rows(key, len(values), column.axis)
        elif pointed is not None and (values.ndim > 1 or recorded is None):
            graphs = self._graph_of_each_row(key, pointed)
        elif recorded is not None:
            graphs = self._in_order(recorded)
        elif not all(column.targets):
            graphs = np.zeros(len(values), np.int64)
        else:
            raise ValueError(
                f"{key.label!r} does not hold row numbers of this batch, so nothing says which "
                "graph each of its rows is in; correct it, or name its set in owners="
            )
        self._graph_of[key.own_set] = graphs
        if values.ndim > 1 or recorded is None:
            self._indices.append(key)
        if into is None or pointed is None or (pointed != graphs[:, None]).any():
            return self._sorted(self._record.unshifted(key, column), graphs)
        local = _looked_up(values, [self._numbers_within_graphs(name) for name in into])
        return self._sorted(column._replace(values=local.astype(values.dtype)), graphs)

    def _graphs_pointed_at(self, values: np.ndarray, into: list[str]) -> np.ndarray | None:
        """The graph that each value points into, as `[rows, values in a row]`, if all point."""
        if values.size == 0:
            return None if len(values) else np.zeros((0, 1), np.int64)
        if values.dtype.kind not in "iu" or values.min() < 0:
            return None
        if any(name not in self._graph_of for name in into):
            return None
        if len(into) > 1 and values.shape[1:] != (len(into),):
            return None
        if (values >= np.array([len(self._graph_of[name]) for name in into])).any():
            return None
        return _looked_up(values, [self._graph_of[name] for name in into]).reshape(len(values), -1)

    def _graph_of_each_row(self, key: PygKey, pointed: np.ndarray) -> np.ndarray:
        crossing = np.flatnonzero((pointed != pointed[:, :1]).any(axis=1))
        if crossing.size:
            row = crossing[0]
            raise ValueError(
                f"entry {row} of {key.label!r} joins the graphs {pointed[row].min()} and "
                f"{pointed[row].max()}, and so do {len(crossing) - 1} more; indices must stay "
                "inside one graph, so make them for each graph before it is batched"
            )
        return pointed[:, 0]

    def _numbers_within_graphs(self, name: str) -> np.ndarray:
        """Each row's number in its own graph, once the rows are sorted."""
        graphs = self._graph_of[name]
        numbers = np.empty_like(graphs)
        numbers[np.argsort(graphs, kind="stable")] = np.arange(len(graphs))
        return numbers - starts_of(self._sizes(name))[graphs]

    # Features.

    def _graphs_of_rows(self, key: PygKey, rows: int, axis: int | None) -> np.ndarray:
        """The graph of each row of an attribute whose values do not say.

        Its owner is settled later, for all graphs, so here several may remain if they agree.
        """
        recorded = self._record.counts(key, rows)
        if axis is None:  # Whatever owns it, PyG has stacked one row for each graph.
            return self._graphs_in(GLOBALS, key, rows, recorded)
        sets = KnownSets(self._graph_of, self._sets, self._source.ends, self._indices)
        verdict = decide_owner(key, self._source.owners, sets, self._evidence(rows, recorded))
        if verdict.is_by_length:
            if recorded is None:
                return self._graphs_by_total(key, rows, verdict.candidates)
            for name in verdict.candidates:
                self._check_up_to_date(key, recorded, name)
        return self._graphs_in(verdict.candidates[0], key, rows, recorded)

    def _evidence(self, rows: int, recorded: np.ndarray | None) -> Evidence:
        """For an attribute that was set later, only the number of all its rows is known."""
        is_one_each = recorded is not None and bool((recorded == 1).all())

        def fits(name: str) -> bool:
            if name == GLOBALS:
                return rows == self._num_graphs if recorded is None else is_one_each
            if recorded is None or name not in self._sets:
                return rows == len(self._graph_of[name])
            now, then = self._sizes(name), self._sizes_when_batched(name)
            return np.array_equal(recorded, now) or np.array_equal(recorded, then)

        return Evidence(is_stacked=False, is_index=False, is_one_each=is_one_each, fits=fits)

    def _graphs_in(
        self, owner: str, key: PygKey, rows: int, recorded: np.ndarray | None
    ) -> np.ndarray:
        """The graph of each row of an attribute of `owner`."""
        if owner != GLOBALS and len(self._graph_of[owner]) == rows:
            return self._graph_of[owner]
        if owner == GLOBALS and recorded is not None:
            return self._in_order(recorded)
        if owner == GLOBALS and rows % self._num_graphs == 0:
            return self._in_order(rows // self._num_graphs)
        needed = self._num_graphs if owner == GLOBALS else len(self._graph_of[owner])
        raise ValueError(
            f'{key.label!r} has {rows} rows, and "{owner}" has {needed} in this batch. Bring it up '
            f"to date, or name another set for it in owners=. {how_to_drop(key)}"
        )

    def _check_up_to_date(self, key: PygKey, recorded: np.ndarray, name: str) -> None:
        if name != GLOBALS and not np.array_equal(recorded, self._sizes(name)):
            raise ValueError(
                f'{key.label!r} has the {recorded.sum()} rows that "{name}" had when the batch '
                f"was made, but that set has changed, and has {len(self._graph_of[name])}. "
                f"Bring it up to date, or name its set in owners=. {how_to_drop(key)}"
            )

    def _graphs_by_total(self, key: PygKey, rows: int, candidates: list[str]) -> np.ndarray:
        """The graph of each row, if that is the same whichever of the `candidates` owns them."""
        if self._num_graphs == 1:
            return np.zeros(rows, np.int64)
        choices = {name: self._graph_of[name] for name in self._sets}
        choices[GLOBALS] = self._in_order(1)
        first, *others = (choices[name] for name in candidates)
        if len(first) == rows and all(np.array_equal(graphs, first) for graphs in others):
            return first
        totals = ", ".join(f'{len(graphs)} in "{name}"' for name, graphs in choices.items())
        raise ValueError(
            f"{key.label!r} has {rows} rows, and the batch has {totals}; say whose it is, as with "
            f'owners={{{key.label!r}: "{candidates[0]}"}}. {how_to_drop(key)}'
        )


def _chosen(targets: PygTargets) -> list[str] | None:
    """The likeliest set for each entry, unless the values are plain or point into no set."""
    if not all(names and names[0] != UNSHIFTED for names in targets):
        return None
    into = [names[0] for names in targets]
    return into[:1] if len(set(into)) == 1 else into


def _looked_up(values: np.ndarray, tables: list[np.ndarray]) -> np.ndarray:
    """`table[value]`, with one table for all values, or one for each value in a row."""
    if values.size == 0:
        return values
    if len(tables) == 1:
        return tables[0][values]
    return np.stack([table[values[:, i]] for i, table in enumerate(tables)], axis=1)
