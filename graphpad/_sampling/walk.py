"""From a batch's seeds outwards, hop by hop, to the nodes and edges of its sample.

An *id* is a row of the source, and a *row* is one of the batch. Nodes get their rows in the order
in which they are first met, and each draws its edges once, in the hop after that.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._core.arrays import Array, gather, namespace
from .distinct import first_copies
from .draws import choose, split_key
from .hiding import Gaps, find_gaps
from .lists import (
    count_of,
    either,
    join,
    numbers_like,
    pick,
    places_where,
    put,
    sums_by,
    total_of,
    with_holes_of,
)
from .recipe import Indexes, Recipe, Relation
from .seeds import Seeds, draw_seeds
from .thinning import expand_at_most, keep_what_fits


class Nodes(NamedTuple):
    """Lists with an item for each of some nodes. Only a disjoint sample has `graphs`."""

    ids: Array
    rows: Array
    graphs: Array | None


class Edges(NamedTuple):
    """Likewise for edges. Only a set with features has `ids`. The ends are rows."""

    senders: Array
    receivers: Array
    ids: Array | None
    graphs: Array | None


Lists = TypeVar("Lists", Nodes, Edges)


class Sample(NamedTuple):
    """What a walk found. Holes come last, and a set that it never reached is absent.

    Attributes:
        seeds: The seeds.
        ends: The rows of the seeds' nodes.
        nodes: The nodes of each set, in the order of their rows.
        edges: The edges of each set, hop by hop.
        drawn: For each edge set, how many edges each graph drew, with those that did not fit.
        used: The rows that it takes on each of the source's axes, but for those of the globals.
    """

    seeds: Seeds
    ends: list[Array]
    nodes: dict[str, Nodes]
    edges: dict[str, Edges]
    drawn: dict[str, Array]
    used: dict[str, Any]


def walk(
    recipe: Recipe, indexes: Indexes, rooms: Mapping[str, int], places: Array, key: Array
) -> Sample:
    """The sample for the given seeds at `places`. It takes at most `rooms` rows on each axis."""
    return _Walk(recipe, indexes, rooms).run(places, key)


class _Walk:
    def __init__(self, recipe: Recipe, indexes: Indexes, rooms: Mapping[str, int]) -> None:
        self._recipe, self._indexes, self._rooms = recipe, indexes, rooms
        self._xp = namespace([indexes.ids])
        self._used: dict[str, Any] = dict.fromkeys(rooms, 0)
        self._nodes: dict[str, list[Nodes]] = {}
        self._newest: dict[str, Nodes] = {}  # those that draw in the next hop
        self._edges: dict[str, list[Edges]] = {}
        self._drawn: dict[str, Array] = {}

    def run(self, places: Array, key: Array) -> Sample:
        recipe, names = self._recipe, list(self._recipe.num_rows)
        keys = split_key(key, (1 + recipe.hops, len(names), 3))
        seeds = draw_seeds(recipe, self._indexes, places, keys[0, 0, 0])
        ends = self._add_seeds(seeds)
        for hop in range(recipe.hops):
            keys_by_set = {name: keys[1 + hop, number] for number, name in enumerate(names)}
            self._hop(hop, keys_by_set, seeds, ends)
        nodes = {name: self._closed(name, parts) for name, parts in self._nodes.items()}
        edges = {name: self._closed(name, parts) for name, parts in self._edges.items()}
        return Sample(seeds, ends, nodes, edges, self._drawn, self._used)

    def _add_seeds(self, seeds: Seeds) -> list[Array]:
        """Their nodes always fit."""
        graphs = numbers_like(seeds.ids) if self._recipe.disjoint else None
        rows = dict[int, Array]()
        for name in dict.fromkeys(self._recipe.ends):
            own = [end for end, into in enumerate(self._recipe.ends) if into == name]
            found = self._add_nodes(name, [(seeds.ends[end], graphs) for end in own], None)
            rows.update(zip(own, found, strict=True))
        return [rows[end] for end in sorted(rows)]

    def _hop(self, hop: int, keys: Mapping[str, Array], seeds: Seeds, ends: list[Array]) -> None:
        newest, self._newest = self._newest, {}
        drawn: dict[str, dict[str, Edges]] = {}
        for relation in self._recipe.relations:
            if relation.fanouts[hop] and relation.receives in newest:
                nodes = newest[relation.receives]
                gaps = self._gaps(relation, nodes, seeds, ends) if hop == 0 else None
                edges = self._draw(
                    relation, relation.fanouts[hop], nodes, gaps, keys[relation.name]
                )
                drawn.setdefault(relation.sends, {})[relation.name] = edges

        # Edge sets that share their senders' set are thinned together, so that none is favoured.
        for name, by_set in drawn.items():
            wanted = [(edges.senders, edges.graphs) for edges in by_set.values()]
            found = self._add_nodes(name, wanted, keys[name][0])
            for (edge_set, edges), rows in zip(by_set.items(), found, strict=True):
                self._add_edges(edge_set, edges._replace(senders=rows))

    def _gaps(
        self, relation: Relation, nodes: Nodes, seeds: Seeds, ends: list[Array]
    ) -> Gaps | None:
        receiving = [1] * relation.hides_links + [0] * relation.hides_reverses
        if not receiving:
            return None
        rows = join([ends[end] for end in receiving])
        senders = join([seeds.ends[1 - end] for end in receiving])
        return find_gaps(self._indexes.edges[relation.name], nodes.ids, rows, senders)

    def _draw(
        self, relation: Relation, fanout: int, nodes: Nodes, gaps: Gaps | None, keys: Array
    ) -> Edges:
        """Edges into `nodes`, as many as their own set has room for. Their senders are ids."""
        xp, name, index = self._xp, relation.name, self._indexes.edges[relation.name]
        starts = gather(index["starts"], nodes.ids)
        degrees = gather(index["starts"], nodes.ids + 1) - starts
        degrees = with_holes_of(nodes.ids, degrees if gaps is None else degrees - gaps.hidden(), 0)
        counts = xp.minimum(degrees, fanout)

        room = self._room_for_edges(name)
        self._count_drawn(name, nodes, counts)
        most = min(len(nodes.ids) * fanout, self._rooms[name])
        owners, ranks = expand_at_most(keys[0], counts, room, most)
        if fanout < relation.max_degree:
            chosen = choose(keys[1], nodes.rows, xp.maximum(degrees, fanout), fanout)
            ranks = gather(chosen.ravel(), ranks * len(nodes.ids) + owners)
        if gaps is not None:
            ranks = gaps.skip(owners, ranks)
        places = with_holes_of(owners, gather(starts, owners) + ranks)

        edges = Edges(
            senders=pick(index["senders"], places),
            receivers=pick(nodes.rows, owners),
            ids=pick(index["rows"], places) if "rows" in index else None,
            graphs=None if nodes.graphs is None else pick(nodes.graphs, owners),
        )
        if self._recipe.levels[name]:
            items = with_holes_of(owners, numbers_like(owners))
            edges = _picked(edges, self._thin(name, keys[2], items, edges.ids))
        return edges

    def _room_for_edges(self, name: str) -> Any:
        """Once a set has lost an edge it takes no more, so that only its outermost are lost."""
        room = self._rooms[name] - self._used[name]
        if name not in self._drawn:
            return room
        return self._xp.where(total_of(self._drawn[name]) > self._used[name], 0, room)

    def _count_drawn(self, name: str, nodes: Nodes, counts: Array) -> None:
        if nodes.graphs is None:
            by_graph = self._xp.asarray(total_of(counts))[None]
        else:
            by_graph = sums_by(nodes.graphs, counts, self._recipe.most_graphs)
        self._drawn[name] = self._drawn.get(name, 0) + by_graph

    def _add_nodes(
        self, name: str, wanted: Sequence[tuple[Array, Array | None]], key: Array | None
    ) -> list[Array]:
        """The rows for some lists of ids, each with its graphs. It is -1 if there is no room."""
        xp, known = self._xp, self._nodes.setdefault(name, [])
        lists = [*((nodes.ids, nodes.graphs) for nodes in known), *wanted]
        ids, graphs = join([ids for ids, _ in lists]), _join_optional([each for _, each in lists])
        skip = sum(len(nodes.ids) for nodes in known)
        first = first_copies(ids, self._recipe.num_rows[name], graphs)[skip:]

        places = xp.arange(skip, len(ids), dtype=np.int32)
        is_new = first == with_holes_of(ids[skip:], places)
        most = len(places) if self._recipe.disjoint else self._recipe.num_rows[name]
        new = places_where(is_new, most)
        if key is not None:
            new = self._thin(name, key, new, pick(ids[skip:], new))[: self._rooms[name]]
        rows = with_holes_of(new, numbers_like(new) + self._used[name])
        later = put(xp.full(len(places), -1, np.int32), new, rows)
        found = gather(join([*(nodes.rows for nodes in known), later]), first)

        own_graphs = None if graphs is None else pick(graphs[skip:], new)
        self._newest[name] = added = Nodes(pick(ids[skip:], new), rows, own_graphs)
        known.append(added)
        self._spend(name, added.ids, count_of(new))
        return xp.split(found, np.cumsum([len(ids) for ids, _ in wanted[:-1]]).tolist())

    def _add_edges(self, name: str, edges: Edges) -> None:
        """Keep those of the `edges` whose senders got a row."""
        has_sender = edges.senders >= 0
        edges = either(
            has_sender.all(),
            lambda: edges,
            lambda: _picked(edges, places_where(has_sender, len(has_sender))),
        )
        self._edges.setdefault(name, []).append(edges)
        self._spend(name, edges.ids, count_of(edges.senders))

    def _thin(self, name: str, key: Array, items: Array, ids: Array | None) -> Array:
        """Those of some `items`, which stand for the rows `ids` of a set, that there is room for."""
        ones = with_holes_of(items, self._xp.ones(len(items), np.int32), 0)
        costs = {name: ones} | values_of_rows(self._recipe, self._indexes, name, ids)
        rooms = {axis: self._rooms[axis] - self._used[axis] for axis in costs}
        return keep_what_fits(key, items, costs, rooms)

    def _spend(self, name: str, ids: Array | None, count: Any) -> None:
        self._used[name] += count
        for axis, values in values_of_rows(self._recipe, self._indexes, name, ids).items():
            self._used[axis] += total_of(values)

    def _closed(self, name: str, parts: Sequence[Lists]) -> Lists:
        """The lists of all hops end to end, with their holes last."""
        whole = type(parts[0])(*map(_join_optional, zip(*parts, strict=True)))  # type: ignore[arg-type]
        if self._xp is np:
            return whole
        return _picked(whole, places_where(whole[0] >= 0, self._rooms[name]))


def values_of_rows(
    recipe: Recipe, indexes: Indexes, name: str, ids: Array | None
) -> dict[str, Array]:
    """For each axis of a set's ragged and sparse features, the items that its rows `ids` own."""
    counts = {}
    for axes in recipe.levels[name]:
        assert ids is not None
        begins, ends = ids, ids + 1
        for axis in axes:
            starts = indexes.levels[axis]["starts"]
            begins, ends = gather(starts, begins), gather(starts, ends)
            counts[axis] = with_holes_of(ids, ends - begins, 0)
    return counts


def _join_optional(parts: Sequence[Any]) -> Array | None:
    return None if parts[0] is None else join(list(parts))


def _picked(lists: Lists, places: Array) -> Lists:
    return type(lists)(*(None if x is None else pick(x, places) for x in lists))  # type: ignore[arg-type]
