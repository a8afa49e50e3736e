"""A few budgets, for graphs of a few ranges of size."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from .._core.arrays import as_count
from .._core.graphs.schema import Schema
from .._padding.budget import Budget
from .find_budget import SomeGraphs, budget_with_room, checked_minimums, pooled_sizes, room_for_any

_MOST_CANDIDATES = 256  # bucket boundaries that are tried


def find_buckets(
    data: SomeGraphs,
    count: int,
    *,
    multiple_of: int = 8,
    min_per_graph: Mapping[str, int] | None = None,
    batch_size: int | None = None,
) -> tuple[Budget, ...]:
    """Find up to `count` budgets, called buckets, that together pad `data` least.

    The bucket for the smallest graphs comes first. For graphs that are larger than any in `data`,
    add a larger bucket, or use `Budget.ladder`, which spaces buckets geometrically.

    Args:
        data: A dataset, or several splits that are to share the buckets.
        count: The most buckets. A step is compiled once for each.
        multiple_of: The rows, and each `max_per_graph`, are rounded up to a multiple of this.
        min_per_graph: The rows that every graph must have in a set, as in `gp.Budget`.
        batch_size: Without it, each bucket is for a single graph, and holds whatever the one before
            it holds. With it, each bucket is for this many graphs of similar size, for
            `gp.Loader(data, buckets)`. Each then has a `max_per_graph` for every node set, which is
            chosen to waste the fewest pairs of nodes.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [5, 6, 7, 60, 64]))
    >>> [bucket["nodes"] for bucket in gp.find_buckets(data, 2)]
    [8, 64]
    >>> gp.find_buckets(data, 2, batch_size=3)[0]
    Budget(graphs=4, nodes=24, edges=0, max_per_graph={'nodes': 8})
    """
    count, multiple_of = as_count(count, "count", 1), as_count(multiple_of, "multiple_of", 1)
    schema, sizes = pooled_sizes(data, "find_buckets")
    least = checked_minimums(schema, sizes, min_per_graph)
    if batch_size is not None:
        batch_size = as_count(batch_size, "batch_size", 1)
        return _for_batches(schema, sizes, least, count, batch_size, multiple_of)

    scale = 1 / np.maximum(sizes.mean(axis=1, keepdims=True), 1e-9)
    ordered = sizes[:, (sizes * scale).max(axis=0).argsort(kind="stable")]
    needs = _best_ranges(ordered, count, lambda graphs, rows: graphs * (rows * scale).sum(axis=0))
    budgets = (budget_with_room(schema, 2, rows - least, least, multiple_of) for rows in needs)
    return tuple(dict.fromkeys(budgets))


def _for_batches(
    schema: Schema,
    sizes: np.ndarray,
    least: np.ndarray,
    count: int,
    batch_size: int,
    multiple_of: int,
) -> tuple[Budget, ...]:
    names = [name for name in schema.sets if name not in schema.edge_sets] or list(schema.sets)
    slots = sizes[[schema.axes[1:].index(name) for name in names]]
    slots += -slots % multiple_of

    def pairs(graphs: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """The cells of `[graph, slot, slot]` arrays in an epoch, with the padding graphs'."""
        graph_slots = np.ceil(graphs / batch_size) * (np.minimum(graphs, batch_size) + 1)
        return graph_slots * slots.sum(axis=0, dtype=np.float64) ** 2

    budgets, waiting = list[Budget](), np.ones(sizes.shape[1], bool)
    for most in _best_ranges(slots[:, slots.sum(axis=0).argsort(kind="stable")], count, pairs):
        members = waiting & (slots <= most[:, None]).all(axis=0)
        if not members.any():
            continue
        waiting &= ~members
        graphs = min(batch_size, int(members.sum()))
        free = _room_for_full_batches(graphs, sizes[:, members], least)
        budget = budget_with_room(schema, graphs + 1, free, least, multiple_of)
        # `bucket_of` tells buckets apart by their shapes.
        while any((budget.graphs, budget.sets) == (other.graphs, other.sets) for other in budgets):
            budget = budget.replace(sets={names[0]: budget[names[0]] + multiple_of})
        budgets.append(budget.replace(max_per_graph=dict(zip(names, most.tolist(), strict=True))))
    return tuple(budgets)


def _room_for_full_batches(graphs: int, sizes: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Rows over the minimums, enough that nearly any `graphs` of these fit.

    An empty graph slot costs as many pairs as a full one, so the rows should not run out first.
    """
    likely = graphs * (sizes.mean(axis=1) - least) + 3 * math.sqrt(graphs) * sizes.std(axis=1)
    largest = sizes.max(axis=1) - least
    return np.clip(np.ceil(np.round(likely, 6)), largest, room_for_any(graphs, sizes, least))


def _best_ranges(
    sizes: np.ndarray, count: int, cost_of: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> list[np.ndarray]:
    """Cut graphs into up to `count` ranges at the least cost, and return the rows that each needs.

    Args:
        sizes: `[sets, graphs]`, from the smallest graph to the largest.
        count: The most ranges.
        cost_of: From `[ranges, ends]` numbers of graphs, and the `[sets, ends]` rows that hold
            every graph up to each end, to the cost of each range.
    """
    needs = np.maximum.accumulate(sizes, axis=1)  # what holds all graphs up to each
    stops = np.flatnonzero(np.append((needs[:, 1:] != needs[:, :-1]).any(axis=0), True)) + 1
    stops = stops[np.unique(np.linspace(0, len(stops) - 1, _MOST_CANDIDATES).round().astype(int))]

    # cost[i, j]: what is spent if the graphs from boundary i to boundary j share one bucket.
    bounds = np.append(0, stops)
    cost = cost_of(bounds - bounds[:, None], np.pad(needs[:, stops - 1], ((0, 0), (1, 0))))
    cost[bounds < bounds[:, None]] = np.inf
    best, choices = cost[0], []
    for _ in range(min(count, len(stops)) - 1):
        options = best[:, None] + cost
        best = options.min(axis=0)
        choices.append(options.argmin(axis=0))
    chosen = [len(stops)]
    for choice in reversed(choices):
        chosen.append(choice[chosen[-1]])
    return [needs[:, bounds[at] - 1] for at in reversed(chosen) if at]
