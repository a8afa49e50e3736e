"""What each seed may see, in int32 numbers that compare as the times do.

The ends of all seeds' spans cut time into *periods*. A row is in sight if its period is above the
seed's `"since"`, and at most its `"until"`. An edge counts from its own time or its sender's,
whichever is later, and a window must hold the earlier of the two as well.
"""

import functools

import numpy as np

from ..index import Arrays, count_at_most
from ..inputs.one_graph import end_sets
from ..lists import bisect
from .timeline import Timeline, last_of
from .values import earliest_within, just_after


class Sight:
    def __init__(self, ticks: np.ndarray, inclusive: bool, window: float | None) -> None:
        self._ticks, self._inclusive, self._window = ticks, inclusive, window

    @functools.cached_property
    def _bounds(self) -> Arrays:
        """For each seed, the first tick that is too late, and the first that is not too early."""
        bounds = {"until": just_after(self._ticks) if self._inclusive else self._ticks}
        if self._window is not None:
            bounds["since"] = earliest_within(self._ticks, self._window)
        return bounds

    @functools.cached_property
    def _cuts(self) -> np.ndarray:
        return np.unique(np.concatenate(list(self._bounds.values())))

    def of_seeds(self) -> Arrays:
        return {key: count_at_most(self._cuts, ticks) - 1 for key, ticks in self._bounds.items()}

    def of_edges(self, timeline: Timeline, name: str, rows: np.ndarray) -> Arrays:
        """For the `rows` of an index, their `"periods"`, and `"first_periods"` if those matter."""
        times = timeline.of_edges(name, rows, ends=[0])
        found = {"periods": count_at_most(self._cuts, functools.reduce(np.maximum, times))}
        if self._window is not None and len(times) > 1:
            first = count_at_most(self._cuts, np.minimum(*times))
            if not np.array_equal(first, found["periods"]):
                found["first_periods"] = first
        return found


def places_of_copies(
    timeline: Timeline,
    name: str,
    index: Arrays,
    links: tuple[np.ndarray, np.ndarray],
    ticks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Where the copies of some `links` begin and end in an edge set's index.

    If the set has times, only an edge with the link's own `ticks` is a copy.
    """
    senders, receivers = links
    begins, ends = index["starts"][receivers], index["starts"][receivers + 1]
    of_senders = timeline.of_rows(end_sets(timeline.table.schema, name)[0], senders)
    latest = last_of([ticks if name in timeline.columns else None, of_senders])
    keys = [(index["senders"], senders)]  # what the index is in order of, and the links' values
    if latest is not None:
        times = timeline.of_edges(name, index["rows"], ends=[0])
        keys.insert(0, (functools.reduce(np.maximum, times), latest))
        if len(times) > 1:
            keys.append((times[0], ticks))
    for in_order, own in keys:
        before = np.nextafter(own, -np.inf) if own.dtype.kind == "f" else own - 1
        begins, ends = (np.asarray(bisect(in_order, begins, ends, x)) for x in (before, own))
    return begins, ends
