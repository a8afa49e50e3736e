"""Where a link's negatives come from: the `"linked"` arrays that a batch draws them with."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import as_count, check_unmasked, describe, inverse_of
from ..._core.tables.table import Table, total_rows_by_axis
from ..index import Arrays, linked_by_sender, pair_keys, places_in
from ..inputs.arguments import in_range
from ..inputs.one_graph import by_direction, checked_ends, end_sets, nodes_of_seeds
from ..inputs.request import Request
from ..lists import bisect
from ..timing.timeline import Timeline, last_of
from ..timing.values import as_ticks, just_after


class _TimedLinks(NamedTuple):
    senders: np.ndarray
    receivers: np.ndarray
    ticks: np.ndarray | None

    def turned(self) -> "_TimedLinks":
        return _TimedLinks(self.receivers, self.senders, self.ticks)


def checked_negatives(
    negatives: Any, links: int, name: str, count: int
) -> tuple[int, np.ndarray | None]:
    """The most that a link has, and their receivers in the set `name` if those are given."""
    if np.ndim(negatives) == 0:
        return as_count(negatives, "negatives"), None
    check_unmasked(negatives, "negatives")
    fixed = np.asarray(negatives)
    if fixed.ndim != 2 or len(fixed) != links or (fixed.size and fixed.dtype.kind not in "iu"):
        raise ValueError(
            f"negatives must be a number, or integers of shape [{links}, k] with the receivers for "
            f"each link and -1 for none, got {describe(fixed)}"
        )
    is_none = fixed == -1
    in_range(np.where(is_none, 0, fixed), "negatives[{}, {}]", name, count)
    in_front = np.take_along_axis(fixed, is_none.argsort(axis=1, stable=True), axis=1)
    return fixed.shape[1], in_front.astype(np.int32)


def links_to_avoid(table: Table, request: Request) -> Arrays:
    """For a sampler with no time: `linked_by_sender`."""
    sends, receives = end_sets(table.schema, request.name)
    count = total_rows_by_axis(table)[sends]
    links = [(own.senders, own.receivers) for own in _true_links(table, request, None)]
    if sends == receives:
        links.append((np.arange(count, dtype=np.int32),) * 2)
    return linked_by_sender(links, nodes_of_seeds(table, request.name, request.ids)[0], count)


def links_to_avoid_in_time(timeline: Timeline, request: Request, ticks: np.ndarray) -> Arrays:
    """The same for seeds at these `ticks`, with the receivers numbered in order of their birth.

    `"receivers"` is that order. If links have times, each sender has a list of them for each time
    at which it is a seed. Each seed has the number of its list in `"lists"`, and in `"unlinked"`
    how many nodes exist by then and are not on it.
    """
    table, moments = timeline.table, np.unique(ticks)
    sends, receives = end_sets(table.schema, request.name)
    senders = nodes_of_seeds(table, request.name, request.ids)[0]
    links = list(_true_links(table, request, timeline))
    births = _births(timeline, request.name, links)
    order = births.argsort(stable=True).astype(np.int32)
    numbers = np.asarray(inverse_of(order))

    def keys(senders: np.ndarray, ticks: np.ndarray | None) -> np.ndarray:
        """Of the lists. A time that is no seed's gives a key that no list has."""
        if ticks is None or request.name not in timeline.columns:
            return senders
        return pair_keys(senders, places_in(moments, ticks))

    distinct, lists = np.unique(keys(senders, ticks), return_inverse=True)
    listed = [(lists, numbers[senders])] if sends == receives else []
    for own_senders, receivers, own_ticks in links:
        found = places_in(distinct, keys(own_senders, own_ticks))
        listed.append((found[found >= 0], numbers[receivers[found >= 0]]))
    index = linked_by_sender(listed, lists, len(distinct))

    starts, born = index["starts"], births[order].searchsorted(just_after(ticks))
    ranks = np.arange(starts[-1]) - starts[:-1].repeat(np.diff(starts))
    stops = bisect(index["unlinked_before"] + ranks, starts[lists], starts[lists + 1], born - 1)
    of_seeds = {"lists": lists, "unlinked": born - (stops - starts[lists])}
    return index | {"receivers": order} | {k: np.asarray(x, np.int32) for k, x in of_seeds.items()}


def _true_links(table: Table, request: Request, timeline: Timeline | None) -> Iterator[_TimedLinks]:
    """The edges, the given and the held-out pairs, and the reverses of all those.

    If the links have times, whatever lacks one is left out, and the other way round.
    """
    schema, name, timed = table.schema, request.name, request.name in request.time

    def ticks(times: np.ndarray | None) -> np.ndarray | None:
        return None if times is None or not timed else as_ticks(times, times.dtype)

    forward, backward = by_direction(schema, name, request.named_sets)
    for other in sorted(x for x in forward | backward if (x in request.time) == timed):
        own_ticks = None if timeline is None else timeline.of_rows(other)
        edges = _TimedLinks(*checked_ends(table, other), own_ticks)
        if other in forward:
            yield edges
        if other in backward:
            yield edges.turned()

    pairs = []
    if request.ids.ndim == 2 or timed:  # A seed's time need not be that of its row.
        senders, receivers = nodes_of_seeds(table, name, request.ids)
        pairs.append(_TimedLinks(senders, receivers, ticks(request.seed_times)))
    if request.held_out is not None and (request.held_out_times is not None or not timed):
        senders, receivers = request.held_out.T
        pairs.append(_TimedLinks(senders, receivers, ticks(request.held_out_times)))
    for links in pairs:
        yield links
        if name in backward:
            yield links.turned()


def _births(timeline: Timeline, name: str, links: list[_TimedLinks]) -> np.ndarray:
    """The time of each possible receiver of a set, or else that of its first edge or link."""
    table, is_float = timeline.table, timeline.dtype.kind == "f"
    receives = end_sets(table.schema, name)[1]
    if (own := timeline.of_rows(receives)) is not None:
        return own
    events = [(receivers, ticks) for _, receivers, ticks in links if ticks is not None]
    for other in table.schema.edge_sets:
        ends = [i for i, into in enumerate(end_sets(table.schema, other)) if into == receives]
        if ends and (ticks := last_of(timeline.of_edges(other, ends=[0, 1]))) is not None:
            events += [(checked_ends(table, other)[end], ticks) for end in ends]
    never = np.inf if is_float else np.iinfo(np.int64).max
    births = np.full(total_rows_by_axis(table)[receives], never if events else -never)
    for nodes, ticks in events:
        np.minimum.at(births, nodes, ticks)
    return births
