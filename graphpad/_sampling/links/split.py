"""Holding links out of a graph, for validation and testing."""

import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from numbers import Real
from typing import NamedTuple, TypeVar, cast

import numpy as np

from ..._core.arrays import as_count, inverse_of, is_first_of_run
from ..._core.graphs.graph import Graph
from ..._core.tables.convert import to_graph
from ..._core.tables.table import Table, total_rows_by_axis
from ..._data.dataset import Dataset
from ..._data.edits.transforms import select
from ..index import pair_keys, places_in
from ..inputs.arguments import EdgeSetNames, checked_reverse, names_in
from ..inputs.columns import FeatureNames, checked_names
from ..inputs.one_graph import as_one_graph, end_sets, ends_of, table_of
from ..timing.timeline import Timeline, last_of
from ..timing.values import ranks_of
from .held_out import HeldOut, Split, take_features
from .mirrors import LinkKeys

OneGraph = TypeVar("OneGraph", Graph, Dataset)


def split_edges(
    graph: OneGraph,
    fractions: Mapping[str, float],
    *,
    name: str = "edges",
    reverse: EdgeSetNames = None,
    seed: int = 0,
    time: FeatureNames = None,
) -> tuple[OneGraph, dict[str, HeldOut]]:
    """Take random links out of a graph, or the latest, to test a model on predicting them.

    A *link* is an edge together with its parallel copies and its reverses. They all leave the graph
    together, from the set `name` and from any set that mirrors or copies it. No link is in two
    parts.

    Args:
        graph: One graph, or a `Dataset` of one graph.
        fractions: The share of the links that each part takes, by the name of the part. Each is
            rounded to a whole number of links.
        name: The name of the edge set.
        reverse: Further edge sets to take the links out of, as in `gp.LinkSampler`.
        seed: The seed of the random choice. The same seed gives the same parts.
        time: The name of a feature with times, as in `gp.NodeSampler`. The parts are then the
            latest links, in the order of `fractions`, and links of one time stay together. Edges
            between the same nodes at different times are different links.

    Returns:
        The graph without those links, for training, and a dict with the links of each part. They
        are int32 `[links, 2]` pairs of a sender and a receiver, which a `LinkSampler` takes as its
        `ids`. Each part also has `.rows`, the rows of its links in the given edge set, and
        `.features`, the features of those rows.

    >>> graph = gp.Graph.from_edges([0, 1, 1, 2], [1, 0, 2, 1], 3)
    >>> rest, held_out = gp.split_edges(graph, {"test": 0.5})
    >>> len(rest.senders), held_out["test"].shape
    (2, (1, 2))
    >>> bool(graph.senders[held_out["test"].rows] == held_out["test"][:, 0])
    True
    """
    table = table_of(as_one_graph(graph, "split_edges"))
    named = names_in(checked_reverse(table.schema, name, reverse))
    shares = _checked_shares(fractions)
    rng = np.random.RandomState(np.random.PCG64(as_count(seed, "seed")))
    links = LinkKeys(table, name)
    holders = links.holders(named, table.schema.edge_sets, needs_reverse=reverse is None)

    if time is None:
        choice: _Choice = _at_random(links, name, holders, shares, rng)
    else:
        names = checked_names(table.schema, time, table.schema.sets, "time")
        timeline = Timeline.checked(table, names, {})
        choice = _latest(timeline, links, name, holders, shares, rng)
    rest = select(graph, {own: _over_padding(graph, own, choice.is_kept[own]) for own in holders})
    pairs = _as_held_out(table, name, choice.rows)
    parts = [pairs[start:stop] for start, stop in itertools.pairwise([0, *choice.stops])]
    return cast(OneGraph, rest), dict(zip(fractions, parts, strict=True))


class _Choice(NamedTuple):
    """The links that are held out.

    Attributes:
        rows: An edge that stands for each, part by part.
        stops: Where each part stops among those.
        is_kept: For each set that holds the links, a mask of the edges that stay.
    """

    rows: np.ndarray
    stops: list[int]
    is_kept: dict[str, np.ndarray]


def _at_random(
    links: LinkKeys,
    name: str,
    holders: Sequence[str],
    shares: Sequence[Fraction],
    rng: np.random.RandomState,
) -> _Choice:
    keys = links.distinct_in(name)
    stops = [round(share * len(keys)) for share in itertools.accumulate(shares)]
    chosen = keys[rng.permutation(len(keys))[: max(stops, default=0)]]
    held = np.sort(chosen)
    places = {own: places_in(held, links.keys_in(own)) for own in holders}
    rows = _one_edge_each(places[name], len(held), rng)[places_in(held, chosen)]
    return _Choice(rows, stops, {own: places[own] < 0 for own in holders})


def _latest(
    timeline: Timeline,
    links: LinkKeys,
    name: str,
    holders: Sequence[str],
    shares: Sequence[Fraction],
    rng: np.random.RandomState,
) -> _Choice:
    """Edges are copies of one link only if their times are equal too."""
    ticks = timeline.of_rows(name)
    if ticks is None:
        ticks = last_of(timeline.of_edges(name, ends=[0, 1]))
    if ticks is None:
        raise ValueError(f'neither "{name}" nor its nodes have a time; name one in time=')
    pairs = links.keys_in(name)
    keys = pair_keys(ranks_of(ticks), places_in(links.distinct_in(name), pairs))
    in_order = np.unique(keys)

    first, *stops = _cuts(np.flatnonzero(is_first_of_run(in_order >> 32)), len(in_order), shares)
    places = places_in(in_order[first:], keys)
    rows = _one_edge_each(places, len(in_order) - first, rng)
    of_senders = timeline.of_edges(name, ends=[0])
    if name not in timeline.columns and of_senders:  # A sampler needs the later end to send.
        from_later = np.flatnonzero((places >= 0) & (of_senders[0] == ticks))
        rows[places[from_later]] = from_later

    held, is_kept = np.unique(pairs[rows]), {name: places < 0}
    for own in holders[1:]:
        is_kept[own] = places_in(held, links.keys_in(own)) < 0
        if (own_ticks := timeline.of_rows(own)) is not None and len(rows):
            is_kept[own] |= own_ticks < ticks[rows[0]]
        elif (places_in(held, pairs[places < 0]) >= 0).any():
            raise ValueError(
                f'"{own}" has no time, so the latest links of "{name}" cannot be told from earlier '
                "ones between the same nodes there; give it a time too"
            )
    return _Choice(rows, [stop - first for stop in stops], is_kept)


def _cuts(changes: np.ndarray, count: int, shares: Sequence[Fraction]) -> list[int]:
    """Where each part starts among `count` links in order of time, and where the last one stops.

    That is where the time `changes`, as near as can be to its share. But a part or a rest that is
    due any link gets those of at least one time.
    """
    due = [round((1 - sum(shares[i:])) * count) for i in range(len(shares) + 1)]
    least = np.cumsum(np.diff(due, prepend=0) > 0)  # the times that must lie before each cut
    if least[-1] > len(changes):
        raise ValueError(
            f"the links have {len(changes)} distinct times, and the parts and the rest need "
            f"{least[-1]}, since equal times stay together; give finer times, or leave out time="
        )
    bounds = np.append(changes, count)
    nearest = np.array([abs(bounds - start).argmin() for start in due])
    spare = np.maximum.accumulate(np.clip(nearest - least, 0, len(changes) - least[-1]))
    cuts: list[int] = bounds[least + spare].tolist()
    return cuts


def _one_edge_each(places: np.ndarray, count: int, rng: np.random.RandomState) -> np.ndarray:
    """Any of a link's edges may stand for it, so that no direction is favoured.

    `places` has the number of each edge's link, or -1 if that is not held out.
    """
    edges, rows = rng.permutation(np.flatnonzero(places >= 0)), np.zeros(count, np.int32)
    rows[places[edges]] = edges
    return rows


def _as_held_out(table: Table, name: str, rows: np.ndarray) -> HeldOut:
    """The links that some `rows` of an edge set stand for."""
    pairs = np.stack([end[rows] for end in ends_of(table, name)], axis=1).astype(np.int32)
    keys = pair_keys(*pairs.T)
    order = keys.argsort()
    known = None if is_first_of_run(keys[order]).all() else inverse_of(order)
    features = to_graph(table, total_rows_by_axis(table)).sets[name].features
    ends, rows = end_sets(table.schema, name), rows[order]
    return HeldOut(pairs, Split(ends, pairs[order], rows, take_features(features, rows)), known)


def _checked_shares(fractions: Mapping[str, float]) -> list[Fraction]:
    if not isinstance(fractions, Mapping):
        raise TypeError(f'fractions must be a dict, as in {{"test": 0.1}}, got {fractions!r}')
    for part, share in fractions.items():
        if not (isinstance(share, Real) and math.isfinite(share) and 0 <= share <= 1):
            raise ValueError(f"the fraction for {part!r} must be from 0 to 1, got {share!r}")
    shares = [Fraction(float(share)).limit_denominator(10**9) for share in fractions.values()]
    if sum(shares) > 1:
        raise ValueError(f"the fractions add up to {float(sum(shares))}, and may be 1 at most")
    return shares


def _over_padding(graph: Graph | Dataset, name: str, keep: np.ndarray) -> np.ndarray:
    """A mask for the real rows, extended over the graph's padding."""
    if isinstance(graph, Dataset):
        return keep
    return np.pad(keep, (0, graph.sets[name].num_rows - len(keep)))
