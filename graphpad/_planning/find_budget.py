"""A budget learned from the sizes of a dataset."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from .._core.arrays import as_count
from .._core.checks.spec import merge, spec
from .._core.graphs.graph import Graph
from .._core.graphs.schema import GLOBALS, Schema
from .._core.tables.joiner import Joiner
from .._core.tables.table import Table
from .._data.dataset import Dataset, dataset_columns
from .._padding.budget import Budget
from .._padding.limits import spare_rows

Policy = Literal["mean", "worst_case"]
SomeGraphs: TypeAlias = (
    Dataset | Iterable[Dataset] | Mapping[str, Dataset] | Graph | Iterable[Graph]
)

_MOST_GROWTH = 3  # how far beyond batch_size a budget may grow to balance its axes


def find_budget(
    data: SomeGraphs,
    batch_size: int,
    *,
    policy: Policy = "mean",
    quantile: float = 1.0,
    multiple_of: int = 8,
    min_per_graph: Mapping[str, int] | None = None,
    max_graphs: int | None = None,
) -> Budget:
    """Find a budget that holds about `batch_size` graphs in a batch, or in a shard.

    Every graph of `data` fits the budget, unless `quantile` is below 1.

    Args:
        data: A dataset, or several splits that are to share one compiled step. It may also be one
            `Graph`, or graphs in a list or an iterator that ends. A sample of a stream should have
            many more graphs than `batch_size`, and `budget.with_headroom` makes room for larger
            graphs than those in the sample.
        batch_size: The number of real graphs that a batch should hold.
        policy: `"mean"` sizes each set for `batch_size` average graphs. If the largest graph needs
            more than that in the set with the most rows, the other sets grow to match, up to three
            times `batch_size`, so that the room is not wasted. Every set also has room for its own
            largest graph, so a batch of small graphs can hold many more than `batch_size`.
            `"worst_case"` holds any `batch_size` graphs, at the price of much padding.
        quantile: Only the graphs within this quantile of every set's sizes are considered. The
            others may not fit, so plan with `skip_oversize=True`, and find them in `plan.skipped`.
        multiple_of: Each axis is rounded up to a multiple of this. Under `"worst_case"`, the number
            of graphs is not rounded.
        min_per_graph: The rows that every graph must have in a set, as in `gp.Budget`.
        max_graphs: No batch has more real graphs than this, whatever room it has left. A larger
            `batch_size` is lowered to it.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [10, 20, 30] * 100))
    >>> gp.find_budget(data, batch_size=16)
    Budget(graphs=24, nodes=320, edges=0)
    """
    if policy not in get_args(Policy):
        raise ValueError(f"policy must be one of {get_args(Policy)}, got {policy!r}")
    if not 0 < quantile <= 1:
        raise ValueError(f"quantile must be above 0 and at most 1, got {quantile}")
    batch_size = as_count(batch_size, "batch_size", 1)
    most_graphs = math.inf if max_graphs is None else as_count(max_graphs, "max_graphs", 1)
    batch_size = int(min(batch_size, most_graphs))
    schema, sizes = pooled_sizes(data, "find_budget")
    if quantile < 1:
        most = np.quantile(sizes, quantile, axis=1, method="higher")
        within = (sizes <= most[:, None]).all(axis=0)
        if not within.any():
            raise ValueError(f"no graph is within the {quantile} quantile of every set; raise it")
        sizes = sizes[:, within]
    least = checked_minimums(schema, sizes, min_per_graph)

    if policy == "worst_case":
        graphs, free = batch_size + 1, room_for_any(batch_size, sizes, least)
    else:
        graphs, free = _room_for_average(batch_size, sizes, least, most_graphs)
        graphs += -graphs % as_count(multiple_of, "multiple_of", 1)
    if graphs <= most_graphs:
        return budget_with_room(schema, graphs, free, least, multiple_of)
    budget = budget_with_room(schema, int(most_graphs) + 1, free, least, multiple_of)
    return budget.replace(max_graphs=max_graphs)


def room_for_any(count: int, sizes: np.ndarray, least: np.ndarray) -> np.ndarray:
    """For each set, the rows over the minimums that its `count` largest graphs take."""
    return np.sort(sizes - least[:, None], axis=1)[:, -count:].sum(axis=1)


def _room_for_average(
    batch_size: int, sizes: np.ndarray, least: np.ndarray, most_graphs: float
) -> tuple[int, np.ndarray]:
    """The graphs, and each set's rows over the minimums, under the policy `"mean"`."""
    mean, largest = sizes.mean(axis=1), sizes.max(axis=1)
    main = mean.argmax()
    forced = largest[main] / mean[main] if mean[main] else 0
    count = max(batch_size, min(forced, _MOST_GROWTH * batch_size))
    count = min(count, sizes.shape[1], most_graphs)
    # A batch of small graphs holds more than most. Three deviations cover nearly all batches.
    spread = sizes[main].std() / mean[main] if mean[main] else 0
    graphs = min(math.ceil(count + 3 * spread * math.sqrt(count)), sizes.shape[1]) + 1
    return graphs, np.maximum(np.ceil(np.round(count * (mean - least), 6)), largest - least)


def pooled_sizes(data: SomeGraphs, function: str) -> tuple[Schema, np.ndarray]:
    """The schema, and `[sets, graphs]` sizes over all the splits or graphs."""
    pieces = []
    for table in _tables(data, function):  # Of graphs from an iterator, only the sizes are kept.
        schema = table.schema
        pieces.append(np.stack([table.sizes[axis] for axis in schema.axes[1:]]))
    if not sum(piece.size for piece in pieces):
        raise ValueError(f"{function} needs at least one graph to learn from")
    return schema, np.concatenate(pieces, axis=1, dtype=np.int64)


def _tables(data: SomeGraphs, function: str) -> Iterator[Table]:
    items: Any = data.values() if isinstance(data, Mapping) else data
    if isinstance(items, Dataset) or not isinstance(items, Iterable):
        items = [items]
    rest = iter(items)
    head = list(itertools.islice(rest, 1))
    items = itertools.chain(head, rest)
    if head and isinstance(head[0], Graph):
        yield from Joiner(function).chunks(items)
        return
    for position, split in enumerate(items):
        table = dataset_columns(split, function).table
        merge(spec(head[0]), spec(split), "dataset 0", f"dataset {position}")
        yield table


def checked_minimums(
    schema: Schema, sizes: np.ndarray, given: Mapping[str, int] | None
) -> np.ndarray:
    blank = Budget(0, dict.fromkeys(schema.axes[1:], 0), min_per_graph=given)
    least = np.array([blank.min_per_graph.get(axis, 0) for axis in schema.axes[1:]])
    for axis, row, minimum in zip(schema.axes[1:], sizes, least, strict=True):
        if row.min() < minimum:
            raise ValueError(
                f'min_per_graph asks for {minimum} rows in "{axis}", but a graph has {row.min()}; '
                "lower it, or take a subset without such graphs"
            )
    return least


def budget_with_room(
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
