"""The sizes of a sample's hops, which `gp.layers` trims it to."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from ..._core.arrays import INT32_MAX
from ..._core.graphs.schema import Hops
from ..._padding.limits import Limits, hops_for
from ..recipe import Indexes, Recipe
from .bounds import RowsByAxis, most_by_hop

HopSizes = dict[str, tuple[int, ...]]  # as in `Budget.hops`


def _worst(recipe: Recipe, indexes: Indexes) -> HopSizes:
    """They ignore which seeds were given, so that samplers of one graph compile alike."""
    rows = dict.fromkeys(recipe.num_rows, 0)
    for name, count in zip(recipe.ends, recipe.nodes_of_seeds, strict=True):
        rows[name] = min(rows[name] + count, recipe.num_rows[name])
    by_hop = most_by_hop(recipe, indexes, rows)
    return {
        name: tuple(min(own[name] * recipe.most_graphs, INT32_MAX) for own in by_hop)
        for name in rows
    }


def worst_case_hops(recipe: Recipe, indexes: Indexes) -> HopSizes:
    return _inner(_worst(recipe, indexes))


def _inner(sizes: HopSizes) -> HopSizes:
    """A budget lists no size for all hops, since that is its own."""
    return {name: own[:-1] for name, own in sizes.items()}


def measured_hops(
    recipe: Recipe, indexes: Indexes, trials: Sequence[Sequence[RowsByAxis]]
) -> HopSizes:
    """The most that any trial had, and their mean deviation, so that hardly a sample has more."""
    worst, sizes = worst_case_hops(recipe, indexes), {}
    for name in worst:
        counts = np.array([[rows[name] for rows in trial[:-1]] for trial in trials], np.int64)
        deviations = abs(counts - np.sort(counts, axis=0)[len(counts) // 2]).sum(axis=0)
        most = counts.max(axis=0) + deviations // len(counts)
        sizes[name] = [*map(min, most.tolist(), worst[name])]
    return _holding_seeds(recipe, indexes, worst, sizes)


def _holding_seeds(
    recipe: Recipe, indexes: Indexes, worst: HopSizes, sizes: Mapping[str, Sequence[int]]
) -> HopSizes:
    """Sizes that hold any batch's seeds, and any one seed's sample, as `predict` needs."""
    alone, found = _worst(dataclasses.replace(recipe, batch_size=1), indexes), {}
    for name, own in sizes.items():
        raised = list(own)
        for least in (worst[name][:1], alone[name]):
            for hop in range(min(len(least), len(raised))):
                raised[hop] = max(raised[hop], least[hop])
        found[name] = tuple(itertools.accumulate(raised, max))
    return found


def within_budget(recipe: Recipe, indexes: Indexes, limits: Limits) -> Recipe:
    """The recipe whose samples keep to a budget's hops, or else are known to keep to the worst."""
    worst, given = _worst(recipe, indexes), dict(hops_for(recipe.schema, limits.budget))
    sizes = _holding_seeds(recipe, indexes, worst, given) if given else _inner(worst)

    def may_bind(name: str, hop: int) -> bool:
        most = min(worst[name][hop], limits.real_rows[name])
        return hop < len(sizes[name]) and sizes[name][hop] < most

    caps = [
        tuple((name, sizes[name][hop]) for name in sizes if may_bind(name, hop))
        for hop in range(1, recipe.hops + 1)
    ]
    hop_sizes: Hops = tuple(sizes.items()) if any(sizes.values()) else ()
    return dataclasses.replace(recipe, hop_sizes=hop_sizes, caps=tuple(caps) if any(caps) else ())
