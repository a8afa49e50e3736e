"""The most rows that a sample can have. Saved positions name budgets that are made of these."""

import collections
from collections.abc import Mapping

import numpy as np

from ..._core.graphs.schema import GLOBALS, SEEDS
from ..recipe import Indexes, Recipe
from ..walking.thinning import values_of_rows

RowsByAxis = dict[str, int]  # real rows, for each axis but the globals


def largest_sample(recipe: Recipe, indexes: Indexes) -> RowsByAxis:
    return in_all_graphs(recipe, most_in_a_graph(recipe, indexes))


def in_all_graphs(recipe: Recipe, rows: RowsByAxis) -> RowsByAxis:
    return {axis: count * recipe.most_graphs for axis, count in rows.items()}


def most_for_seeds(recipe: Recipe, indexes: Indexes) -> RowsByAxis:
    """The most rows that the seeds of one graph take, with no edge drawn."""
    possible = {name: np.zeros(recipe.num_rows[name], bool) for name in recipe.ends}
    for name, nodes in zip(recipe.ends, indexes.ends, strict=True):
        possible[name][nodes] = True
    if recipe.negatives:
        possible[recipe.ends[1]][:] = True

    rows = dict.fromkeys(recipe.schema.axes[1:], 0) | {SEEDS: recipe.nodes_of_seeds[-1]}
    for name, count in zip(recipe.ends, recipe.nodes_of_seeds, strict=True):
        rows[name] = min(rows[name] + count, int(possible[name].sum()))
    for name in possible:
        rows |= _most_values(recipe, indexes, name, possible[name].nonzero()[0], rows[name])
    return rows | _most_values(recipe, indexes, GLOBALS, np.zeros(1, np.int32), 1)


def most_in_a_graph(recipe: Recipe, indexes: Indexes) -> RowsByAxis:
    """The most rows that one graph of a sample can have. No node or edge is in it twice."""
    rows = most_by_hop(recipe, indexes, most_for_seeds(recipe, indexes))[-1]
    for name, count in recipe.num_rows.items():
        if recipe.levels[name]:
            rows |= _most_values(recipe, indexes, name, np.arange(count), rows[name])
    return rows


def most_by_hop(recipe: Recipe, indexes: Indexes, of_seeds: RowsByAxis) -> list[RowsByAxis]:
    """The most nodes and edges that one graph has within 0 hops, 1 hop, and so on up to all."""
    degrees = {name: np.diff(index["starts"]) for name, index in indexes.edges.items()}
    drawable = {
        own.name: int(np.minimum(degrees[own.name], max(own.fanouts)).sum(dtype=np.int64))
        for own in recipe.relations
        if own.name in degrees
    }
    found = [of_seeds]
    newest: Mapping[str, int] = {name: of_seeds[name] for name in recipe.ends}
    for hop in range(recipe.hops):
        rows, reached = dict(found[-1]), collections.Counter[str]()
        for relation in recipe.relations:
            if relation.fanouts[hop] and relation.receives in newest:
                counts = np.minimum(degrees[relation.name], relation.fanouts[hop])
                drawn = _sum_of_largest(counts, newest[relation.receives])
                rows[relation.name] = min(rows[relation.name] + drawn, drawable[relation.name])
                reached[relation.sends] += drawn
        newest = reached
        for name, count in reached.items():
            rows[name] = min(rows[name] + count, recipe.num_rows[name])
        found.append(rows)
    return found


def _most_values(
    recipe: Recipe, indexes: Indexes, name: str, ids: np.ndarray, count: int
) -> RowsByAxis:
    """The most ragged and sparse values that `count` of a set's rows `ids` own."""
    counts = values_of_rows(recipe, indexes, name, ids)
    return {axis: _sum_of_largest(np.asarray(own), count) for axis, own in counts.items()}


def _sum_of_largest(values: np.ndarray, count: int) -> int:
    if count < len(values):
        values = np.sort(values)[len(values) - count :]
    return int(values.sum(dtype=np.int64))
