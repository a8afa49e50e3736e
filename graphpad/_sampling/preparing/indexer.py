"""Building the indexes of a sampler's graph, or finding them among those already built."""

import functools

import numpy as np

from ..._core.tables.table import Table, total_rows_by_axis
from ..choosing.by_weight import tree_of
from ..index import Arrays, edges_by_receiver, edges_in_order, values_by_row
from ..inputs.one_graph import (
    by_direction,
    checked_column,
    checked_ends,
    end_sets,
    has_features,
    nodes_of_seeds,
)
from ..inputs.request import Request
from ..links.negatives import links_to_avoid, links_to_avoid_in_time
from ..timing.sight import Sight, places_of_copies
from ..timing.timeline import Timeline
from ..timing.values import as_ticks, ranks_of
from .derived import Derived
from .digests import SamplerDigests
from .weights import weights_of


class Indexer:
    """Each index is kept under a key that spells out all that it was made from.

    Attributes:
        timeline: Without a `time`, everything in it is timeless.
        digests: Of what the indexes are made from.
    """

    def __init__(self, table: Table, request: Request, derived: Derived) -> None:
        self._table, self._request, self._derived = table, request, derived
        self.num_rows = total_rows_by_axis(table)
        times = np.zeros(0) if request.seed_times is None else request.seed_times
        self.timeline = Timeline(table, request.time, times.dtype)
        self.digests = SamplerDigests(self.timeline, request, derived)
        self._ticks = as_ticks(times, times.dtype)
        self._sight = Sight(self._ticks, request.inclusive, request.window)

    def edge_index(self, name: str) -> Arrays:
        """`edges_in_order`, and whatever else an edge set's draws need."""
        sends, receives = end_sets(self._table.schema, name)
        with_rows = has_features(self._table.schema, name)
        key = f"edges {self.digests.of_edges(name)} {self.num_rows[receives]} {with_rows}"
        if self.timeline.is_timed(name):
            key += f" in time {self.digests.of_times(name)} {self.digests.of_times(sends)}"
        if name in self._request.weight:
            key += f" by weight {self.digests.of_weights(name)}"
        index = self._derived.arrays(key, functools.partial(self._edges, name, with_rows))
        if self.timeline.is_timed(name):
            build = functools.partial(self._sight.of_edges, self.timeline, name, index["rows"])
            index = index | self._derived.arrays(f"{key} {self._sight_key()}", build)
        if self._request.time and name in self._request.hidden_in:
            index = index | self._hidden_places(name, index, key)
        return index

    def _edges(self, name: str, with_rows: bool) -> Arrays:
        ends = checked_ends(self._table, name)
        count = self.num_rows[end_sets(self._table.schema, name)[1]]
        times = self.timeline.of_edges(name, ends=[0])
        weights = weights_of(self._table, self._request, name)
        if not times and weights is None:
            return edges_by_receiver(*ends, count, with_rows=with_rows)
        by = [ranks_of(functools.reduce(np.maximum, times)), ends[0]] if times else [ends[0]]
        if len(times) > 1:  # A link's copies then lie together even if their sender is later.
            by.append(ranks_of(times[0]))
        index = edges_in_order(*ends, count, None if weights is None else weights.nonzero()[0], by)
        return index if weights is None else index | tree_of(weights[index["rows"]])

    def _hidden_places(self, name: str, index: Arrays, key: str) -> Arrays:
        """For each given link, where its copies and its reverses begin and end in an index."""
        request = self._request
        times = request.seed_times if request.link_times is None else request.link_times
        ticks = as_ticks(times, self.timeline.dtype)
        senders, receivers = nodes_of_seeds(self._table, request.name, request.ids)
        forward, backward = by_direction(self._table.schema, request.name, [name])

        def build() -> Arrays:
            links = []
            if forward:
                links.append((senders, receivers))
            if backward:
                links.append((receivers, senders))
            found = [places_of_copies(self.timeline, name, index, own, ticks) for own in links]
            begins, ends = (np.stack(own, axis=1) for own in zip(*found, strict=True))
            return {"hidden_begins": begins, "hidden_ends": ends}

        of_ticks = self.digests.of_values("link times", ticks)
        hidden = self._links_key(), of_ticks, len(forward), len(backward)
        return self._derived.arrays(f"{key} without {hidden}", build)

    def sight(self) -> Arrays:
        if not self._request.time:
            return {}
        return self._derived.arrays(self._sight_key(), self._sight.of_seeds)

    def level_indexes(self) -> dict[str, Arrays]:
        indexes, schema = {}, self._table.schema
        for number in (number for field in schema.compounds for number in field.columns):
            _, axis, into = schema.columns[number]
            if into is not None:
                build = functools.partial(self._level_index, number, self.num_rows[into])
                key = f"values {self.digests.of_column(number)} {self.num_rows[into]}"
                indexes[axis] = self._derived.arrays(key, build)
        return indexes

    def _level_index(self, number: int, num_rows: int) -> Arrays:
        return values_by_row(checked_column(self._table, number), num_rows)

    def linked_index(self) -> Arrays:
        """What the negatives are drawn from."""
        table, request, held_out = self._table, self._request, self._request.held_out
        if not request.negatives:
            return {}
        if request.fixed is not None:
            return {"fixed": request.fixed, "unlinked": (request.fixed >= 0).sum(1, np.int32)}
        sends, receives = end_sets(table.schema, request.name)
        directions = by_direction(table.schema, request.name, request.named_sets)
        sets = [sorted(map(self.digests.of_edges, names)) for names in directions]
        held = "" if held_out is None else self._derived.digest("held out", held_out)
        key = f"linked {sets} {self._links_key()}{held} {self.num_rows[sends]} {sends == receives}"
        if not request.time:
            return self._derived.arrays(key, functools.partial(links_to_avoid, table, request))
        if held and request.held_out_times is not None:
            key += self.digests.of_values("held-out times", request.held_out_times)
        shape = {name: end_sets(table.schema, name) for name in table.schema.edge_sets}
        key += f" {request.named_sets} {shape} {self.digests.of_graph()} {self.digests.options()}"
        build = functools.partial(links_to_avoid_in_time, self.timeline, request, self._ticks)
        return self._derived.arrays(key, build)

    def _links_key(self) -> tuple[str, str]:
        return self.digests.of_edges(self._request.name), self.digests.of_seeds()

    def _sight_key(self) -> str:
        request, ticks = self._request, self.digests.of_seed_times()
        return f"sight {ticks} {self.timeline.dtype} {request.inclusive} {request.window}"
