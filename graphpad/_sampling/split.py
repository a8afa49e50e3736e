"""Holding links out of a graph, for validation and testing."""

import itertools
import math
from collections.abc import Mapping
from fractions import Fraction
from numbers import Real
from typing import TypeVar, cast

import numpy as np

from .._core.arrays import as_count
from .._core.convert import to_graph
from .._core.graph import Graph
from .._core.table import Table, total_rows_by_axis
from .._data.dataset import Dataset
from .._data.transforms import select
from .arguments import Names, as_one_graph, checked_reverse, end_sets, ends_of, names_in, table_of
from .held_out import HeldOut, Split, take_features
from .index import pair_keys, places_in
from .mirrors import Links

OneGraph = TypeVar("OneGraph", Graph, Dataset)


def split_edges(
    graph: OneGraph,
    fractions: Mapping[str, float],
    *,
    name: str = "edges",
    reverse: Names = None,
    seed: int = 0,
) -> tuple[OneGraph, dict[str, HeldOut]]:
    """Take random links out of a graph, so that a model can be tested on predicting them.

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
    links = Links(table, name)
    holders = links.holders(named, table.schema.edge_sets, needs_reverse=reverse is None)

    keys = links.distinct_in(name)
    stops = [round(share * len(keys)) for share in itertools.accumulate(shares)]
    chosen = keys[rng.permutation(len(keys))[: max(stops, default=0)]]
    held = np.sort(chosen)
    places = {own: places_in(held, links.keys_in(own)) for own in holders}

    # Any of a link's edges may stand for it, so that no direction is favoured.
    edges = rng.permutation(np.flatnonzero(places[name] >= 0))
    stands_for = np.zeros(len(held), np.int32)
    stands_for[places[name][edges]] = edges
    pairs = _as_held_out(table, name, stands_for[places_in(held, chosen)])

    rest = select(graph, {own: _like(graph, own, places[own] < 0) for own in places})
    parts = cast(list[HeldOut], np.split(pairs, stops))
    return cast(OneGraph, rest), dict(zip(fractions, parts, strict=False))


def _as_held_out(table: Table, name: str, rows: np.ndarray) -> HeldOut:
    """The links that some `rows` of an edge set stand for."""
    pairs = np.stack([end[rows] for end in ends_of(table, name)], axis=1).astype(np.int32)
    order = pair_keys(*pairs.T).argsort()
    features = to_graph(table, total_rows_by_axis(table)).sets[name].features
    ends, rows = end_sets(table.schema, name), rows[order]
    return HeldOut(pairs, *Split(ends, pairs[order], rows, take_features(features, rows)))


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


def _like(graph: Graph | Dataset, name: str, keep: np.ndarray) -> np.ndarray:
    """A mask for the real rows, extended over the graph's padding."""
    if isinstance(graph, Dataset):
        return keep
    return np.pad(keep, (0, graph.sets[name].num_rows - len(keep)))
