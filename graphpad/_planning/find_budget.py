"""Budgets learned from the sizes of a dataset."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, get_args

import numpy as np

from .._core.arrays import as_count
from .._core.schema import GLOBALS, Schema
from .._core.spec import merge, spec
from .._data.dataset import Dataset, check_dataset, dataset_columns
from .._padding.budget import Budget
from .._padding.limits import spare_rows

Policy = Literal["mean", "worst_case"]

_MOST_GROWTH = 3  # how far beyond batch_size a budget may grow to balance its axes
_MOST_CANDIDATES = 256  # bucket boundaries that are tried


def find_budget(
    data: Dataset | Sequence[Dataset] | Mapping[str, Dataset],
    batch_size: int,
    *,
    policy: Policy = "mean",
    quantile: float = 1.0,
    multiple_of: int = 8,
    min_per_graph: Mapping[str, int] | None = None,
) -> Budget:
    """A budget for about `batch_size` graphs in a batch (or a shard), which every graph fits.

    Args:
        data: A dataset, or several splits that are to share one compiled step.
        batch_size: Real graphs in a batch.
        policy: `"mean"` sizes each set for `batch_size` average graphs. If the largest graph
            needs more than that in the set with the most rows, the other sets grow to match, up
            to three times `batch_size`, so that its room is not wasted. `"worst_case"` holds any
            `batch_size` graphs and never more, at the price of much padding.
        quantile: Size for the graphs within this quantile of every set. The others may not fit:
            plan with `skip_oversize=True`, and find them in `plan.skipped`.
        multiple_of: Round each axis up to this (but not the graphs, under `"worst_case"`).
        min_per_graph: As in `Budget`.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [10, 20, 30] * 100))
    >>> gp.find_budget(data, batch_size=16)
    Budget(graphs=24, nodes=320, edges=0)
    """
    if policy not in get_args(Policy):
        raise ValueError(f"policy must be one of {get_args(Policy)}, got {policy!r}")
    if not 0 < quantile <= 1:
        raise ValueError(f"quantile must be above 0 and at most 1, got {quantile}")
    batch_size = as_count(batch_size, "batch_size", 1)
    schema, sizes = _sizes(data, "find_budget")
    if quantile < 1:
        within = (sizes <= np.quantile(sizes, quantile, axis=1, method="higher")[:, None]).all(
            axis=0
        )
        if not within.any():
            raise ValueError(f"no graph is within the {quantile} quantile of every set; raise it")
        sizes = sizes[:, within]
    least = _minimums(schema, sizes, min_per_graph)

    if policy == "worst_case":
        free = np.sort(sizes - least[:, None], axis=1)[:, -batch_size:].sum(axis=1)
        return _budget(schema, batch_size + 1, free, least, multiple_of)

    mean, largest = sizes.mean(axis=1), sizes.max(axis=1)
    main = mean.argmax()
    forced = largest[main] / mean[main] if mean[main] else 0
    count = min(max(batch_size, min(forced, _MOST_GROWTH * batch_size)), sizes.shape[1])
    # A batch of small graphs holds more than most. Three deviations cover nearly all batches.
    spread = sizes[main].std() / mean[main] if mean[main] else 0
    graphs = min(math.ceil(count + 3 * spread * math.sqrt(count)), sizes.shape[1]) + 1
    graphs += -graphs % as_count(multiple_of, "multiple_of", 1)
    free = np.maximum(np.ceil(np.round(count * (mean - least), 6)), largest - least)
    return _budget(schema, graphs, free, least, multiple_of)


def find_buckets(
    data: Dataset | Sequence[Dataset] | Mapping[str, Dataset],
    count: int,
    *,
    multiple_of: int = 8,
    min_per_graph: Mapping[str, int] | None = None,
) -> tuple[Budget, ...]:
    """Up to `count` nested budgets for single graphs, placed to pad `data` least. Smallest first.

    For sizes beyond the data's, add a larger bucket; `Budget.ladder` spaces them geometrically.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [5, 6, 7, 60, 64]))
    >>> [bucket["nodes"] for bucket in gp.find_buckets(data, 2)]
    [8, 64]
    """
    count = as_count(count, "count", 1)
    schema, sizes = _sizes(data, "find_buckets")
    least = _minimums(schema, sizes, min_per_graph)
    scale = 1 / np.maximum(sizes.mean(axis=1, keepdims=True), 1e-9)
    sizes = sizes[:, (sizes * scale).max(axis=0).argsort(kind="stable")]
    needs = np.maximum.accumulate(sizes, axis=1)  # what holds all graphs up to each
    stops = np.flatnonzero(np.append((needs[:, 1:] != needs[:, :-1]).any(axis=0), True)) + 1
    stops = stops[np.unique(np.linspace(0, len(stops) - 1, _MOST_CANDIDATES).round().astype(int))]

    # cost[i, j]: the rows spent if the graphs from boundary i to boundary j share one bucket.
    bounds = np.append(0, stops)
    cost = (bounds - bounds[:, None]) * np.append(0, (needs[:, stops - 1] * scale).sum(axis=0))
    cost[bounds < bounds[:, None]] = np.inf
    best, choices = cost[0], []
    for _ in range(min(count, len(stops)) - 1):
        options = best[:, None] + cost
        best = options.min(axis=0)
        choices.append(options.argmin(axis=0))
    chosen = [len(stops)]
    for choice in reversed(choices):
        chosen.append(choice[chosen[-1]])
    free = [needs[:, bounds[at] - 1] - least for at in reversed(chosen) if at]
    return tuple(dict.fromkeys(_budget(schema, 2, rows, least, multiple_of) for rows in free))


def _sizes(
    data: Dataset | Sequence[Dataset] | Mapping[str, Dataset], function: str
) -> tuple[Schema, np.ndarray]:
    """The schema, and `[sets, graphs]` sizes over all the splits."""
    splits: list[Dataset]
    if isinstance(data, Mapping):
        splits = list(data.values())
    else:
        splits = list(data) if isinstance(data, Sequence) else [data]
    for position, split in enumerate(splits):
        check_dataset(split, function)
        merge(spec(splits[0]), spec(split), "dataset 0", f"dataset {position}")
    if not sum(map(len, splits)):
        raise ValueError(f"{function} needs at least one graph to learn from")
    parts = [np.stack(list(split.sizes.values())) for split in splits]
    schema = dataset_columns(splits[0], function).table.schema
    return schema, np.concatenate(parts, axis=1, dtype=np.int64)


def _minimums(schema: Schema, sizes: np.ndarray, given: Mapping[str, int] | None) -> np.ndarray:
    blank = Budget(0, dict.fromkeys(schema.axes[1:], 0), min_per_graph=given)
    least = np.array([blank.min_per_graph.get(axis, 0) for axis in schema.axes[1:]])
    for axis, row, minimum in zip(schema.axes[1:], sizes, least, strict=True):
        if row.min() < minimum:
            raise ValueError(
                f'min_per_graph asks for {minimum} rows in "{axis}", but a graph has {row.min()}; '
                "lower it, or take a subset without such graphs"
            )
    return least


def _budget(
    schema: Schema, graphs: int, free: np.ndarray, least: np.ndarray, multiple_of: int
) -> Budget:
    """A budget with `free` rows over the minimums, and the spare rows that indices need."""
    step = as_count(multiple_of, "multiple_of", 1)
    rows = dict(zip(schema.axes[1:], map(int, free + least * graphs), strict=True))
    minimums = dict(zip(schema.axes[1:], map(int, least), strict=True))
    spare = spare_rows(schema, {GLOBALS: graphs, **rows}, minimums)
    for axis in rows:
        rows[axis] += spare[axis]
        rows[axis] += -rows[axis] % step
    return Budget(graphs, rows, min_per_graph=minimums)
