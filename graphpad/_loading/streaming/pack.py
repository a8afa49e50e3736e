"""Packing a stream of graphs into batches."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..._core.arrays import as_count
from ..._core.checks.spec import Spec, spec, table_spec
from ..._core.graphs.graph import Graph
from ..._core.tables.columns import GraphColumns
from ..._core.tables.join import snapshots
from ..._core.tables.joiner import Joiner
from ..._core.tables.table import Table
from ..._core.transfer import SAMPLE_GRAPHS
from ..._data.dataset import Dataset
from ..._padding.budget import Budget
from ..._padding.fill import Fill, resolve_fill
from ..._padding.limits import Limits, check_budget, limits_of
from ..._planning.capacity import BinCapacity
from ..._planning.order import Ordering, Packing, as_steps, pack_order
from ..delivery.precision import NUMPY_ONLY, all_in_range, check_ranges, check_samples
from ..sources.cutter import Cutter
from ..sources.dataset import sample_columns
from .units import Units
from .windows import read_window


def pack(
    graphs: Iterable[Graph],
    budget: Budget,
    *,
    lookahead: int | None = None,
    seed: int | None = None,
    shards: int | None = None,
    packing: Packing | None = None,
    like: Spec | Graph | Dataset | None = None,
    fill: Fill = None,
    on_oversize: Callable[[int, Graph], object] | None = None,
    keep_together: bool = False,
    numpy_only: bool = False,
) -> Iterator[Graph]:
    """Pack an iterable of graphs, which may be endless, into padded NumPy batches.

    Every graph is checked. If one is faulty or too large, all the graphs ahead of it are delivered
    before the error is raised.

    Args:
        graphs: Graphs of one schema. Each item may hold several graphs.
        budget: The shapes of a batch, or of a shard.
        lookahead: How many items are read at a time. By default it is `8 * budget.graphs` for each
            shard. At most these items and one unfinished step are held.
        seed: The seed that shuffles the items within the look-ahead.
        shards: The number of batches that are stacked in a step, as in `gp.plan`.
        packing: How batches are filled, as in `gp.plan`.
        like: The schema of the graphs. Give it if the first graphs may not show it, for example
            because they have no edges.
        fill: The values of padding rows, as in `gp.pad`.
        on_oversize: A function that is called as `on_oversize(number, graph)` for each graph that
            does not fit alone, which is then skipped. Without it, such a graph raises.
        keep_together: If true, the graphs of each item stay side by side in one batch (or shard),
            in their order. `on_oversize` then gets the number and the graphs of an item that does
            not fit.
        numpy_only: Whether the batches may hold 64-bit values that JAX would ruin, as in
            `gp.Loader`. Whether floats would merge is judged from the stream's first graphs.

    >>> graphs = (gp.Graph.from_edges([], [], n) for n in (3, 2, 3))
    >>> [int(batch.num_real) for batch in gp.pack(graphs, gp.Budget(3, nodes=5, edges=0))]
    [2, 1]
    """
    check_budget(budget)
    if shards is not None:
        shards = as_count(shards, "shards", 1)
    if lookahead is None:
        lookahead = 8 * max(budget.graphs, 1) * (shards or 1)
    lookahead = as_count(lookahead, "lookahead", 1)
    ordering = Ordering.of(seed, 0, packing)
    packer = _StreamPacker(budget, shards, ordering, fill, on_oversize, keep_together, numpy_only)
    joiner = Joiner("pack", None if like is None else spec(like))
    return packer.batches(snapshots(graphs), joiner, lookahead)


@dataclasses.dataclass
class _StreamPacker:
    """Packs a stream a window at a time. The last step of a window waits for the next window.

    What is packed is *units*: single graphs, or with `keep_together` the items of the stream.

    Attributes:
        waiting: The graphs of that unfinished step, as one table or none.
        waiting_counts: How many of those graphs each of its units has.
        seen: How many units have been read.
        delivered: The spec of the batches so far.
        samples: Rows of the first `sampled` graphs, by which the spread of their floats is judged.
    """

    budget: Budget
    shards: int | None
    ordering: Ordering
    fill: Fill
    on_oversize: Callable[[int, Graph], object] | None
    keep_together: bool
    numpy_only: bool
    waiting: list[Table] = dataclasses.field(default_factory=list)
    waiting_counts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.int32))
    seen: int = 0
    delivered: Spec | None = None
    samples: dict[str, list[np.ndarray]] = dataclasses.field(default_factory=dict)
    sampled: int = 0

    def batches(self, stream: Iterator[Graph], joiner: Joiner, lookahead: int) -> Iterator[Graph]:
        is_last = False
        while not is_last:
            items, fresh, error = read_window(stream, joiner, lookahead)
            is_last = len(items) < lookahead or error is not None
            if self.waiting or fresh:
                table = joiner.rejoin(self.waiting + fresh)
                # If the graphs ahead of a fault have the wrong sets, `error` says how they differ.
                if error is None or set(table.schema.axes[1:]) == set(self.budget.sets):
                    units = Units(GraphColumns(table), self._counts(table, items))
                    yield from self._pack_window(units, is_last=is_last)
            if error is not None:
                raise error

    def _counts(self, table: Table, items: list[Graph]) -> np.ndarray:
        """The graphs in each unit of a window, whose table has the waiting graphs first."""
        if not self.keep_together:
            return np.ones(table.num_graphs, np.int32)
        return np.array([*self.waiting_counts, *(item.num_real for item in items)], np.int32)

    def _pack_window(self, units: Units, *, is_last: bool) -> Iterator[Graph]:
        limits = limits_of(units.columns.table.schema, self.budget)
        num_waiting = len(self.waiting_counts)
        offset = self.seen - num_waiting  # from a new unit's place here to that in the stream
        self.seen = offset + len(units)

        capacity = BinCapacity.of(limits)
        weights, admitted = units.weigh(capacity)
        oversize = (~admitted).nonzero()[0]
        order = (admitted & (units.counts > 0)).nonzero()[0].astype(np.int32)
        error: ValueError | None = None
        kind = "item" if self.keep_together else "graph"
        if self.on_oversize is not None:
            for unit in oversize.tolist():
                self.on_oversize(offset + unit, units.graph(unit))
        elif oversize.size:
            unit = int(oversize[0])
            error = units.oversize_error(
                unit,
                limits,
                subject=f"{kind} {offset + unit} does not fit alone",
                remedy=f"Use a larger budget, or pass on_oversize= to skip such {kind}s.",
            )
            order, is_last = order[order < unit], True

        if not self.numpy_only:
            self._check_spread(units, order[order >= num_waiting], is_last=is_last)
            if lost := _first_out_of_range(units, order):
                unit, fault = lost
                error = ValueError(f"{kind} {offset + unit}: {fault}")
                order, is_last = order[order < unit], True

        ids = pack_order(order, weights, capacity, self.ordering, waiting=num_waiting)
        if not is_last:
            ids = self._keep_last_step_waiting(units, ids)
        if len(ids):
            yield from self._cut(units, ids, limits)
        if error is not None:
            raise error

    def _check_spread(self, units: Units, new: np.ndarray, *, is_last: bool) -> None:
        if self.sampled < SAMPLE_GRAPHS:
            graphs = units.columns.subset(units.graphs_of(new))
            self.sampled += len(graphs)
            for label, rows in sample_columns(graphs).items():
                self.samples.setdefault(label, []).extend(rows)
            if self.sampled >= SAMPLE_GRAPHS or is_last:
                check_samples(self.samples, NUMPY_ONLY)

    def _keep_last_step_waiting(self, units: Units, ids: np.ndarray) -> np.ndarray:
        """The batches that go out now: whole steps, without the last batch, which may yet grow."""
        if self.ordering.tight:  # No graph waits for ever: the oldest one's batch goes first.
            oldest = np.where(ids < 0, len(units), ids).min(axis=1)
            ids = ids[np.argsort(oldest, stable=True)]
        per_step = self.shards or 1
        ready, rest = np.split(ids, [max(len(ids) - 1, 0) // per_step * per_step])
        rest = np.sort(rest[rest >= 0]) if self.ordering.tight else rest[rest >= 0]
        self.waiting = [units.columns.gather(units.graphs_of(rest))]
        self.waiting_counts = units.counts[rest]
        return ready

    def _cut(self, units: Units, ids: np.ndarray, limits: Limits) -> Iterator[Graph]:
        table = units.columns.table
        self.delivered = _same_shapes(self.delivered, table_spec(table))
        steps = units.as_graph_ids(ids if self.shards is None else as_steps(ids, self.shards))
        cutter = Cutter(units.columns, resolve_fill(table, self.fill), reused=False)
        return cutter.by_step(steps, limits)


def _first_out_of_range(units: Units, order: np.ndarray) -> tuple[int, ValueError] | None:
    """The first of the units `order` that has a value which JAX cannot hold, with its error."""
    if not all_in_range(units.columns.table.columns):
        for unit in order.tolist():
            try:
                check_ranges(units.graph(unit), NUMPY_ONLY)
            except ValueError as error:
                return unit, error
    return None


def _same_shapes(before: Spec | None, now: Spec) -> Spec:
    if before is not None and before != now:
        label = next(label for label, leaf in now.leaves.items() if before.leaves[label] != leaf)
        raise ValueError(
            f'"{label}" was empty at first, so batches had it as {before.leaves[label]}, '
            f"and it is now {now.leaves[label]}; pass like= to fix the schema from the start"
        )
    return now
