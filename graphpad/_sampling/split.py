"""Holding links out of a graph, for validation and testing."""

import itertools
import math
from collections.abc import Mapping
from fractions import Fraction
from numbers import Real
from typing import TypeVar, cast

import numpy as np

from .._core.arrays import as_count, is_first_of_run
from .._core.graph import Graph
from .._data.dataset import Dataset
from .._data.transforms import select
from .arguments import as_one_graph, check_edge_sets, end_sets, ends_of, table_of, warn_of_mirrors
from .index import pair_keys

OneGraph = TypeVar("OneGraph", Graph, Dataset)


def split_edges(
    graph: OneGraph,
    fractions: Mapping[str, float],
    *,
    name: str = "edges",
    reverse: str | None = None,
    seed: int = 0,
) -> tuple[OneGraph, dict[str, np.ndarray]]:
    """Take random links out of a graph, so that a model can be tested on predicting them.

    A *link* is an edge together with its parallel copies and its reverses. They all leave the graph
    together, and no link is in two parts.

    Args:
        graph: One graph, or a `Dataset` of one graph.
        fractions: The share of the links that each part takes, by the name of the part. Each is
            rounded to a whole number of links.
        name: The name of the edge set.
        reverse: The edge set that holds the reverses of `name`, if they have a set of their own.
        seed: The seed of the random choice. The same seed gives the same parts.

    Returns:
        The graph without those links, for training, and a dict with the links of each part. They
        are int32 `[links, 2]` pairs of a sender and a receiver, which a `LinkSampler` takes as its
        `ids`.

    >>> graph = gp.Graph.from_edges([0, 1, 1, 2], [1, 0, 2, 1], 3)
    >>> rest, held_out = gp.split_edges(graph, {"test": 0.5})
    >>> len(rest.senders), held_out["test"].shape
    (2, (1, 2))
    """
    table = table_of(as_one_graph(graph, "split_edges"))
    check_edge_sets(table.schema, name, reverse)
    if reverse is None:
        warn_of_mirrors(table, name, table.schema.edge_sets)
    shares = _checked_shares(fractions)
    rng = np.random.RandomState(np.random.PCG64(as_count(seed, "seed")))
    sends, receives = end_sets(table.schema, name)

    def link_keys(senders: np.ndarray, receivers: np.ndarray) -> np.ndarray:
        if sends != receives:
            return pair_keys(senders, receivers)
        return pair_keys(np.minimum(senders, receivers), np.maximum(senders, receivers))

    senders, receivers = ends_of(table, name)
    keys = {name: link_keys(senders, receivers)}
    if reverse not in (None, name):
        keys[str(reverse)] = link_keys(*ends_of(table, str(reverse))[::-1])
    links = np.sort(keys[name])
    links = links[is_first_of_run(links)]

    stops = [round(share * len(links)) for share in itertools.accumulate(shares)]
    chosen = links[rng.permutation(len(links))[: max(stops, default=0)]]
    held = np.sort(chosen)
    places = {own: _places_in(held, keys[own]) for own in keys}

    # Any of a link's edges may stand for it, so that no direction is favoured.
    edges = rng.permutation(np.flatnonzero(places[name] >= 0))
    stands_for = np.zeros(len(held), np.int64)
    stands_for[places[name][edges]] = edges
    edges = stands_for[held.searchsorted(chosen)]
    pairs = np.stack([senders[edges], receivers[edges]], axis=1).astype(np.int32)

    rest = select(graph, {own: _like(graph, own, places[own] < 0) for own in places})
    return cast(OneGraph, rest), dict(zip(fractions, np.split(pairs, stops), strict=False))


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


def _places_in(held: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each key is among the sorted `held` ones, or -1."""
    places = held.searchsorted(keys)
    return np.where(np.append(held, -1)[places] == keys, places, -1)


def _like(graph: Graph | Dataset, name: str, keep: np.ndarray) -> np.ndarray:
    """A mask for the real rows, extended over the graph's padding."""
    if isinstance(graph, Dataset):
        return keep
    return np.pad(keep, (0, graph.sets[name].num_rows - len(keep)))
