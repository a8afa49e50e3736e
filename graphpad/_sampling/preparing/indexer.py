"""A sampler's graph, with the indexes that are derived from it."""

import functools
from typing import Any

import numpy as np

from ..._core.graphs.schema import SEEDS
from ..._core.tables.table import Table, total_rows_by_axis
from ..choosing.by_weight import tree_of
from ..index import Arrays, edges_by_receiver, edges_in_order, values_by_row
from ..inputs.columns import column_named
from ..inputs.one_graph import (
    by_direction,
    checked_column,
    checked_ends,
    end_columns,
    end_sets,
    nodes_of_seeds,
)
from ..inputs.request import Request
from ..links.negatives import links_to_avoid, links_to_avoid_in_time
from ..timing.sight import Sight, places_of_copies
from ..timing.timeline import Timeline
from ..timing.values import as_ticks, ranks_of
from .derived import Derived


class Indexer:
    """Each index is kept under a key that spells out all that it was made from.

    Attributes:
        timeline: Without a `time`, everything in it is timeless.
    """

    def __init__(self, table: Table, request: Request, derived: Derived) -> None:
        self._table, self._request, self._derived = table, request, derived
        self.num_rows = total_rows_by_axis(table)
        times = np.zeros(0) if request.seed_times is None else request.seed_times
        self.timeline = Timeline(table, request.time, times.dtype)
        self._ticks = as_ticks(times, times.dtype)
        self._sight = Sight(self._ticks, request.inclusive, request.window)

    def digest(self) -> str:
        """Of the structure that rows are drawn from."""
        parts = [self._digest_of(i) for i, c in enumerate(self._table.schema.columns) if c.into]
        return self._digest_of_text("graph", (parts, sorted(self.num_rows.items())))

    def seeds_digest(self) -> str:
        return self._derived.digest(SEEDS, self._request.ids)

    def options(self) -> list[str]:
        """Those of a fingerprint that are not at their defaults, in words."""
        request, words = self._request, []
        if not request.hide:
            words.append("hide=False")
        if request.fixed is not None:
            words.append(f"negatives {self._derived.digest('fixed', request.fixed)[:16]}")
        if request.weight:
            weights = {name: self._weight_digest(name) for name in request.weight}
            words.append(f"weights {self._digest_of_text('weights', weights)}")
        if request.time:
            times = {name: self._time_digest(name) for name in request.time}
            words.append(f"times {self._digest_of_text('times', times)}")
            words.append(f"seed_times {self._values_digest('seed times', self._ticks)[:16]}")
        options = {key: getattr(request, key) for key in ("inclusive", "window", "latest")}
        return words + [f"{k}={x}" for k, x in options.items() if x is not None and x is not False]

    def edge_index(self, name: str) -> Arrays:
        """`edges_in_order`, and whatever else an edge set's draws need."""
        table, (sends, receives) = self._table, end_sets(self._table.schema, name)
        has_features = any(f.owner == name and f.path is not None for f in table.schema.fields)
        key = f"edges {self._edge_digest(name)} {self.num_rows[receives]} {has_features}"
        if self.timeline.is_timed(name):
            key += f" in time {self._time_digest(name)} {self._time_digest(sends)}"
        if name in self._request.weight:
            key += f" by weight {self._weight_digest(name)}"
        index = self._derived.arrays(key, functools.partial(self._edges, name, has_features))
        if self.timeline.is_timed(name):
            build = functools.partial(self._sight.of_edges, self.timeline, name, index["rows"])
            index = index | self._derived.arrays(f"{key} {self._sight_key()}", build)
        if self._request.time and name in self._request.hidden_in:
            index = index | self._hidden_places(name, index, key)
        return index

    def _edges(self, name: str, has_features: bool) -> Arrays:
        ends = checked_ends(self._table, name)
        count = self.num_rows[end_sets(self._table.schema, name)[1]]
        times, weights = self.timeline.of_edges(name, ends=[0]), self._weights(name)
        if not times and weights is None:
            return edges_by_receiver(*ends, count, with_rows=has_features)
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
        forward, backward = map(len, by_direction(self._table.schema, request.name, [name]))

        def build() -> Arrays:
            links = [(senders, receivers)] * forward + [(receivers, senders)] * backward
            found = [places_of_copies(self.timeline, name, index, own, ticks) for own in links]
            begins, ends = (np.stack(own, axis=1) for own in zip(*found, strict=True))
            return {"hidden_begins": begins, "hidden_ends": ends}

        links = self._links_key(), self._values_digest("link times", ticks), forward, backward
        return self._derived.arrays(f"{key} without {links}", build)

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
                key = f"values {self._digest_of(number)} {self.num_rows[into]}"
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
        sets = [sorted(map(self._edge_digest, names)) for names in directions]
        held = "" if held_out is None else self._derived.digest("held out", held_out)
        key = f"linked {sets} {self._links_key()}{held} {self.num_rows[sends]} {sends == receives}"
        if not request.time:
            return self._derived.arrays(key, functools.partial(links_to_avoid, table, request))
        if held and request.held_out_times is not None:
            key += self._values_digest("held-out times", request.held_out_times)
        shape = {name: end_sets(table.schema, name) for name in table.schema.edge_sets}
        key += f" {request.named_sets} {shape} {self.digest()} {self.options()}"
        build = functools.partial(links_to_avoid_in_time, self.timeline, request, self._ticks)
        return self._derived.arrays(key, build)

    def _weights(self, name: str) -> np.ndarray | None:
        if name not in self._request.weight:
            return None
        return column_named(self._table, name, self._request.weight[name]).astype(np.float64)

    def _links_key(self) -> tuple[str, str]:
        return self._edge_digest(self._request.name), self.seeds_digest()

    def _sight_key(self) -> str:
        request, ticks = self._request, self._values_digest("seed times", self._ticks)
        return f"sight {ticks} {self.timeline.dtype} {request.inclusive} {request.window}"

    def _weight_digest(self, name: str) -> str:
        return self._values_digest(f"weights of {name}", self._weights(name))

    def _time_digest(self, name: str) -> str:
        ticks = self._values_digest(f"times of {name}", self.timeline.of_rows(name))
        return f"{self.timeline.dtype} {ticks}"

    def _edge_digest(self, name: str) -> str:
        return "".join(map(self._digest_of, end_columns(self._table.schema, name)))

    def _digest_of(self, number: int) -> str:
        return self._derived.digest(f"column {number}", np.asarray(self._table.columns[number]))

    def _values_digest(self, label: str, values: np.ndarray | None) -> str:
        """Of 64-bit values."""
        if values is None:
            return "none"
        return self._derived.digest(label, np.ascontiguousarray(values).view(np.int32))

    def _digest_of_text(self, label: str, value: Any) -> str:
        return self._derived.digest(label, np.frombuffer(repr(value).encode(), np.uint8))[:16]
