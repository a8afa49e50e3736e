"""From a batch's seeds outwards, hop by hop, to the nodes and edges of its sample.

An *id* is a row of the source, and a *row* is one of the batch. Nodes get their rows in the order
in which they are first met, and each draws its edges once, in the hop after that.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._core.arrays import Array, namespace, rows_at
from ..choosing.interface import Eligible, WantedDraws
from ..distinct import first_copies
from ..draws import split_key
from ..lists import join, numbers_like, pick, places_where, put, with_holes_of
from ..recipe import Indexes, Recipe, Relation
from .choices import drawn_places, eligible_edges
from .seeds import Seeds, draw_seeds
from .thinning import Space


class SampledNodes(NamedTuple):
    """Lists with an item for each of some nodes. Only a disjoint sample has `graphs`."""

    ids: Array
    rows: Array
    graphs: Array | None

    @property
    def items(self) -> Array:
        """A list that has a hole wherever there is no node."""
        return self.ids


class SampledEdges(NamedTuple):
    """Likewise for edges. Only a set with features has `ids`. The ends are rows."""

    senders: Array
    receivers: Array
    ids: Array | None
    graphs: Array | None

    @property
    def items(self) -> Array:
        return self.senders


class _Reached(NamedTuple):
    """Nodes that need rows. They may repeat, and may have rows already."""

    ids: Array
    graphs: Array | None


Lists = TypeVar("Lists", SampledNodes, SampledEdges)


class Sample(NamedTuple):
    """What a walk found. Holes come last, and a set that it never reached is absent.

    Attributes:
        seeds: The seeds.
        ends: The rows of the seeds' nodes.
        nodes: The nodes of each set, in the order of their rows.
        edges: The edges of each set, hop by hop.
        drawn: As in `Space`.
        used: What `Space` had used after the seeds, and after each hop.
    """

    seeds: Seeds
    ends: list[Array]
    nodes: dict[str, SampledNodes]
    edges: dict[str, SampledEdges]
    drawn: dict[str, Array]
    used: list[dict[str, Any]]


def walk(
    recipe: Recipe, indexes: Indexes, rooms: Mapping[str, int], places: Array, key: Array
) -> Sample:
    """The sample for the given seeds at `places`. It takes at most `rooms` rows on each axis."""
    return _Walk(recipe, indexes, rooms).run(places, key)


class _Walk:
    def __init__(self, recipe: Recipe, indexes: Indexes, rooms: Mapping[str, int]) -> None:
        self._recipe, self._indexes, self._rooms = recipe, indexes, rooms
        self._xp = namespace([indexes.ids])
        self._space = Space(recipe, indexes, rooms)
        self._nodes: dict[str, list[SampledNodes]] = {}
        self._newest: dict[str, SampledNodes] = {}  # those that draw in the next hop
        self._edges: dict[str, list[SampledEdges]] = {}

    def run(self, places: Array, key: Array) -> Sample:
        recipe, names = self._recipe, list(self._recipe.num_rows)
        keys = split_key(key, (1 + recipe.hops, len(names), 3))
        seeds = draw_seeds(recipe, self._indexes, places, keys[0, 0, 0])
        ends = self._add_seeds(seeds)
        used = [dict(self._space.used)]
        for hop in range(recipe.hops):
            self._space.start_hop(hop)
            keys_by_set = {name: keys[1 + hop, number] for number, name in enumerate(names)}
            self._hop(hop, keys_by_set, seeds, ends if hop == 0 else None)
            used.append(dict(self._space.used))
        nodes = {name: self._closed(name, by_hop) for name, by_hop in self._nodes.items()}
        edges = {name: self._closed(name, by_hop) for name, by_hop in self._edges.items()}
        return Sample(seeds, ends, nodes, edges, self._space.drawn, used)

    def _add_seeds(self, seeds: Seeds) -> list[Array]:
        """Their nodes always fit."""
        graphs = numbers_like(seeds.places) if self._recipe.disjoint else None
        rows = dict[int, Array]()
        for name in dict.fromkeys(self._recipe.ends):
            own = [end for end, into in enumerate(self._recipe.ends) if into == name]
            found = self._add_nodes(name, [_Reached(seeds.ends[end], graphs) for end in own], None)
            rows.update(zip(own, found, strict=True))
        return [rows[end] for end in sorted(rows)]

    def _hop(
        self, hop: int, keys: Mapping[str, Array], seeds: Seeds, ends: list[Array] | None
    ) -> None:
        newest, self._newest = self._newest, {}
        drawn: dict[str, dict[str, SampledEdges]] = {}
        for relation in self._recipe.relations:
            if relation.fanouts[hop] and relation.receives in newest:
                nodes = newest[relation.receives]
                eligible = eligible_edges(
                    self._recipe, relation, self._indexes, seeds, nodes.ids, nodes.graphs, ends
                )
                edges = self._draw(relation, hop, nodes, eligible, keys[relation.name])
                drawn.setdefault(relation.sends, {})[relation.name] = edges

        # Edge sets that share their senders' set are thinned together, so that none is favoured.
        for name, by_set in drawn.items():
            reached = [_Reached(edges.senders, edges.graphs) for edges in by_set.values()]
            found = self._add_nodes(name, reached, keys[name][0])
            for (edge_set, edges), rows in zip(by_set.items(), found, strict=True):
                self._add_edges(edge_set, edges._replace(senders=rows))

    def _draw(
        self, relation: Relation, hop: int, nodes: SampledNodes, eligible: Eligible, keys: Array
    ) -> SampledEdges:
        """Edges into `nodes`, as many as their own set has room for. Their senders are ids."""
        name, fanout = relation.name, relation.fanouts[hop]
        index = self._indexes.edges[name]
        counts = self._xp.minimum(eligible.counts, fanout)
        owners, turns = self._space.edges_that_fit(name, keys[0], counts, fanout, nodes.graphs)
        most_choosers = relation.choosers[hop] * self._recipe.most_graphs
        wanted = WantedDraws(keys[1], nodes.rows, fanout, most_choosers, owners, turns)
        places = with_holes_of(owners, drawn_places(relation, self._indexes, eligible, wanted))

        edges = SampledEdges(
            senders=pick(index["senders"], places),
            receivers=pick(nodes.rows, owners),
            ids=pick(index["rows"], places) if "rows" in index else None,
            graphs=None if nodes.graphs is None else pick(nodes.graphs, owners),
        )
        if self._recipe.levels[name]:
            items = with_holes_of(owners, numbers_like(owners))
            edges = _picked(edges, self._space.rows_that_fit(name, keys[2], items, edges.ids))
        return edges

    def _add_nodes(self, name: str, reached: Sequence[_Reached], key: Array | None) -> list[Array]:
        """The rows for each list of nodes. A row is -1 if there is no room."""
        xp, known = self._xp, self._nodes.setdefault(name, [])
        lists: list[SampledNodes | _Reached] = [*known, *reached]
        ids = join([nodes.ids for nodes in lists])
        graphs = _join_optional([nodes.graphs for nodes in lists])
        skip = sum(len(nodes.ids) for nodes in known)
        first = first_copies(ids, self._recipe.num_rows[name], graphs)[skip:]

        places = xp.arange(skip, len(ids), dtype=np.int32)
        is_new = first == with_holes_of(ids[skip:], places)
        most = len(places) if self._recipe.disjoint else self._recipe.num_rows[name]
        new = places_where(is_new, most)
        if key is not None:
            new = self._space.rows_that_fit(name, key, new, pick(ids[skip:], new))
        rows = with_holes_of(new, numbers_like(new) + self._space.used[name])
        later = put(xp.full(len(places), -1, np.int32), new, rows)
        found = rows_at(join([*(nodes.rows for nodes in known), later]), first)

        own_graphs = None if graphs is None else pick(graphs[skip:], new)
        self._newest[name] = added = SampledNodes(pick(ids[skip:], new), rows, own_graphs)
        known.append(added)
        self._space.spend(name, new, added.ids)
        bounds = itertools.accumulate((len(nodes.ids) for nodes in reached), initial=0)
        return [found[start:stop] for start, stop in itertools.pairwise(bounds)]

    def _add_edges(self, name: str, edges: SampledEdges) -> None:
        """Keep those of the `edges` whose senders got a row."""
        has_sender = edges.senders >= 0
        if self._xp is not np:
            edges = _picked(edges, with_holes_of(edges.senders, numbers_like(has_sender)))
        elif not has_sender.all():
            edges = _picked(edges, has_sender.nonzero()[0])
        self._edges.setdefault(name, []).append(edges)
        self._space.spend(name, edges.senders, edges.ids)

    def _closed(self, name: str, by_hop: Sequence[Lists]) -> Lists:
        """The lists of all hops end to end, with their holes last."""
        fields: list[Any] = [_join_optional(lists) for lists in zip(*by_hop, strict=True)]
        whole = type(by_hop[0])(*fields)
        if self._xp is np:
            return whole
        return _picked(whole, places_where(whole.items >= 0, self._rooms[name]))


def _join_optional(lists: Sequence[Any]) -> Array | None:
    return None if lists[0] is None else join(list(lists))


def _picked(lists: Lists, places: Array) -> Lists:
    fields: list[Any] = [None if field is None else pick(field, places) for field in lists]
    return type(lists)(*fields)
