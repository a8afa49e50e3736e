"""From a sampler's arguments to all that its batches are made from."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._core.index import Index
from .._core.schema import SEEDS, Schema, schema_of_skeleton
from .._core.sets import EdgeSet, NodeSet
from .._core.table import Table, total_rows_by_axis
from .._data.store.checks import check_before_reading
from .arguments import (
    ALL_EDGES,
    Names,
    by_direction,
    checked_column,
    checked_ends,
    end_columns,
    end_sets,
    ends_of,
    names_in,
)
from .derived import Arrays, Derived
from .index import edges_by_receiver, linked_by_sender, values_by_row
from .recipe import Indexes, Recipe, Relation


class Request(NamedTuple):
    """A sampler's checked arguments, but for its graph. Pickles store them by these names.

    Attributes:
        ids: Rows of the set `name`, or `[links, 2]` pairs of nodes.
        reverse: As `checked_reverse` returns it.
        hide: False if the user has said so.
        hidden_in: The edge sets that the links are hidden in.
        held_out: If `ids` is a part of a split, the pairs of all its parts.
    """

    ids: np.ndarray
    fanouts: Mapping[str, list[int]]
    batch_size: int
    name: str
    disjoint: bool
    negatives: int = 0
    reverse: Names = None
    hide: bool = True
    hidden_in: tuple[str, ...] = ()
    held_out: np.ndarray | None = None

    @property
    def named_sets(self) -> tuple[str, ...]:
        return self.name, *names_in(self.reverse)


class Sampling(NamedTuple):
    """A sampler, ready to draw.

    Attributes:
        recipe: Its static part.
        indexes: Its arrays, on the host.
        blank: A table with the batches' schema and dtypes. It has the source's features, whole.
        features: The numbers of the columns that hold those features.
        fingerprint: JSON values that change if the samples would.
    """

    recipe: Recipe
    indexes: Indexes
    blank: Table
    features: list[int]
    fingerprint: dict[str, Any]


def prepare(table: Table, request: Request, derived: Derived) -> Sampling:
    schema, source = table.schema, _Source(table, derived)
    is_links = request.name in schema.edge_sets
    ends = end_sets(schema, request.name) if is_links else (request.name,)
    forward, backward = set[str](), set[str]()
    if is_links:
        forward, backward = by_direction(schema, request.name, request.hidden_in)

    edges, relations = {}, []
    for name, fanouts in request.fanouts.items():
        degrees = np.zeros(0, np.int32)
        if any(fanouts):
            edges[name] = source.edge_index(name)
            degrees = np.diff(edges[name]["starts"])
        most = int(degrees.max(initial=0))
        capped = tuple(most if k == ALL_EDGES else min(k, most) for k in fanouts)
        choosers = tuple(int(np.count_nonzero(degrees > k)) for k in capped)
        hides = name in forward, name in backward
        relations.append(Relation(name, *end_sets(schema, name), capped, choosers, *hides))

    seeds = _seed_set(ends)
    recipe = Recipe(
        schema=schema_of_skeleton(({**schema.skeleton[0], SEEDS: seeds}, schema.skeleton[1])),
        sizes=tuple((name, source.num_rows[name]) for name in schema.sets),
        relations=tuple(relations),
        hops=max(map(len, request.fanouts.values()), default=0),
        ends=ends,
        batch_size=request.batch_size,
        negatives=request.negatives,
        disjoint=request.disjoint,
    )
    ids, nodes = _ids_and_nodes(table, request)
    linked = source.linked_index(request, nodes) if request.negatives else {}
    indexes = Indexes(ids, nodes, edges, source.level_indexes(), linked)
    check_before_reading(table.columns)

    given = f'{len(ids)} in "{request.name}", {derived.digest(SEEDS, request.ids)[:16]}'
    options = ("fanouts", "batch_size", "disjoint", "negatives", "reverse")
    fingerprint = {
        "graph": source.digest(),
        "seeds": given if request.hide else f"{given}, with hide=False",
        **{key: getattr(request, key) for key in options},
    }
    return Sampling(recipe, indexes, *_blank_table(recipe.schema, table), fingerprint)


def _seed_set(ends: tuple[str, ...]) -> NodeSet | EdgeSet:
    """A set of no rows, with the structure of `"seeds"`."""
    none = np.zeros(0, np.int32)
    features = {"id": none, "thinned": none}
    if len(ends) == 1:
        return NodeSet(0, features | {"node": Index(none, ends[0])})
    return EdgeSet(0, Index(none, ends[0]), Index(none, ends[1]), features | {"label": none})


def _ids_and_nodes(table: Table, request: Request) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    ids = request.ids
    if ids.ndim == 2:
        return np.arange(len(ids), dtype=np.int32), (ids[:, 0].copy(), ids[:, 1].copy())
    if request.name in table.schema.edge_sets:
        return ids, tuple(end[ids].astype(np.int32) for end in ends_of(table, request.name))
    return ids, (ids,)


def _blank_table(schema: Schema, source: Table) -> tuple[Table, list[int]]:
    columns, features, own = [], [], iter(source.columns)
    for field in schema.fields:
        for number in field.columns:
            array = None if field.owner == SEEDS else next(own)
            if array is not None and schema.columns[number].into is None:
                features.append(number)
            else:
                is_flag = array is None and field.path in (("label",), ("thinned",))
                array = np.zeros(0, bool if is_flag else np.int32)
            columns.append(array)
    return Table(schema, {}, columns, source.widths, local=False), features


class _Source:
    """The graph, with the indexes that are derived from it."""

    def __init__(self, table: Table, derived: Derived) -> None:
        self._table, self._derived = table, derived
        self.num_rows = total_rows_by_axis(table)

    def digest(self) -> str:
        """Of all that decides which rows are drawn."""
        parts = [self._digest_of(i) for i, c in enumerate(self._table.schema.columns) if c.into]
        text = repr((parts, sorted(self.num_rows.items()))).encode()
        return self._derived.digest("graph", np.frombuffer(text, np.uint8))[:16]

    def edge_index(self, name: str) -> Arrays:
        with_rows = any(f.owner == name and f.path is not None for f in self._table.schema.fields)
        count = self.num_rows[end_sets(self._table.schema, name)[1]]

        def build() -> Arrays:
            return edges_by_receiver(*checked_ends(self._table, name), count, with_rows=with_rows)

        return self._derived.arrays(f"edges {self._edge_digest(name)} {count} {with_rows}", build)

    def level_indexes(self) -> dict[str, Arrays]:
        indexes, schema = {}, self._table.schema
        for number in (number for field in schema.compounds for number in field.columns):
            _, axis, into = schema.columns[number]
            if into is not None:
                build = functools.partial(self._level_index, number, self.num_rows[into])
                key = f"values {self._digest_of(number)} {self.num_rows[into]}"
                indexes[axis] = self._derived.arrays(key, build)
        return indexes

    def _level_index(self, number: int, num_rows: int) -> Arrays:
        return values_by_row(checked_column(self._table, number), num_rows)

    def linked_index(self, request: Request, nodes: tuple[np.ndarray, ...]) -> Arrays:
        """What no negative may be: an edge, a given or held-out pair, a reverse, or a loop."""
        schema, held_out = self._table.schema, request.held_out
        sends, receives = end_sets(schema, request.name)
        forward, backward = by_direction(schema, request.name, request.named_sets)

        def build() -> Arrays:
            pairs = [(nodes[0], nodes[1])] if request.ids.ndim == 2 else []
            pairs += [] if held_out is None else [(held_out[:, 0], held_out[:, 1])]
            links = [checked_ends(self._table, name) for name in forward] + pairs
            links += [checked_ends(self._table, name)[::-1] for name in backward]
            if sends == receives:
                links += [ends[::-1] for ends in pairs]
                links.append((np.arange(self.num_rows[sends], dtype=np.int32),) * 2)
            return linked_by_sender(links, nodes[0], self.num_rows[sends])

        sets = [sorted(map(self._edge_digest, names)) for names in (forward, backward)]
        seeds = self._edge_digest(request.name), self._derived.digest(SEEDS, request.ids)
        held = "" if held_out is None else self._derived.digest("held out", held_out)
        key = f"linked {sets} {seeds}{held} {self.num_rows[sends]} {sends == receives}"
        return self._derived.arrays(key, build)

    def _edge_digest(self, name: str) -> str:
        return "".join(map(self._digest_of, end_columns(self._table.schema, name)))

    def _digest_of(self, number: int) -> str:
        return self._derived.digest(f"column {number}", np.asarray(self._table.columns[number]))
