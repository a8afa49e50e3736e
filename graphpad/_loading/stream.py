"""Batches from a stream of graphs."""

import bisect
import copy
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .._shaping.budget import Budget
from .._shaping.conditions import check_names
from .._shaping.fill import Fill, resolve_fill
from .._structures.arrays import as_count
from .._structures.concat import Joiner, snapshots
from .._structures.graph import Graph
from .._structures.spec import Spec, spec, table_spec
from .._structures.table import Table, starts_of_table
from .dataset import Dataset
from .plan import Packing, as_steps, batches_of, is_tight, oversize, oversize_error, random_state
from .room import Room
from .take import take_steps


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
) -> Iterator[Graph]:
    """NumPy batches from an iterable of graphs, which may be endless. Every graph is checked.

    An error waits for its turn: all graphs ahead of the one at fault are delivered first.

    Args:
        graphs: Graphs of one schema. An item may hold several.
        budget: The shapes of a batch, or of a shard.
        lookahead: Items read at a time; by default `8 * budget.graphs` for each shard. No more
            than these and one unfinished step are ever held.
        seed: Shuffles within the look-ahead. With `shards` and `packing`, as in `gp.plan`.
        like: The schema. Give it if the first graphs may not show it, as edgeless ones do not.
        fill: As in `pad`.
        on_oversize: Called with the number and the graph for each one that does not fit alone,
            which is then skipped. Without it, such a graph raises.

    >>> graphs = (gp.Graph.from_edges([], [], n) for n in (3, 2, 3))
    >>> [int(batch.num_real) for batch in gp.pack(graphs, gp.Budget(3, nodes=5, edges=0))]
    [2, 1]
    """
    if not isinstance(budget, Budget):
        raise TypeError(f"expected a gp.Budget, got {budget!r}")
    group = 1 if shards is None else as_count(shards, "shards", 1)
    window = (
        8 * max(budget.graphs, 1) * group
        if lookahead is None
        else as_count(lookahead, "lookahead", 1)
    )
    tight, rng = is_tight(seed, packing), random_state(seed, 0)
    joiner, stream = Joiner("pack", None if like is None else spec(like)), snapshots(graphs)

    def batches() -> Iterator[Graph]:
        held: list[Table] = []  # the graphs of the unfinished step
        seen, handed_out, ended, error = 0, None, False, None
        while not ended:
            items, error = _read(stream, window)
            fresh, error = _join_until_fault(joiner, items, error)
            ended = len(items) < window or error is not None
            if not held and not fresh:
                break
            table = joiner.rejoin(held + fresh)
            if error is not None and set(table.form.axes[1:]) != set(budget.sets):
                break  # The graphs ahead are not good ones, and `error` says how they differ.
            check_names(table.form, budget)
            carried = sum(part.num_graphs for part in held)
            data, room = Dataset._unchecked(_table=table, _splits={}), Room.of(table.form, budget)

            weights = room.weights(table.sizes)
            skipped = oversize(table, weights, room)
            order = np.delete(np.arange(table.num_graphs, dtype=np.int32), skipped)
            for graph in skipped.tolist():
                number = seen + graph - carried
                if on_oversize is None:
                    remedy = "Use a larger budget, or pass on_oversize= to skip such graphs."
                    error = oversize_error(table, graph, budget, f"graph {number}", 1, remedy)
                    order, ended = order[:graph], True
                    break
                on_oversize(number, data[graph])
            seen += table.num_graphs - carried

            if tight or seed is not None:
                rng.shuffle(order if tight else order[carried:])
            ids = batches_of(order, weights, room, rng if tight else None)
            if not ended:
                if tight:  # No graph waits for ever: the oldest one's batch goes first.
                    ids = ids[
                        np.argsort(np.where(ids < 0, len(data), ids).min(axis=1), stable=True)
                    ]
                ids, rest = np.split(ids, [max(len(ids) - 1, 0) // group * group])
                rest = rest[rest >= 0]
                held = [data.subset(np.sort(rest) if tight else rest)._packed()]
            if len(ids):
                handed_out = _same_shapes(handed_out, table_spec(table))
                steps = ids if shards is None else as_steps(ids, shards)
                yield from take_steps(
                    table, starts_of_table(table), steps, budget, resolve_fill(table, fill)
                )
        if error is not None:
            raise error

    return batches()


def _read(stream: Iterator[Graph], count: int) -> tuple[list[Graph], Exception | None]:
    """Up to `count` items, and the error that cut them short, if one did."""
    items: list[Graph] = []
    try:
        items.extend(itertools.islice(stream, count))
    except Exception as error:
        return items, error
    return items, None


def _join_until_fault(
    joiner: Joiner, items: list[Graph], error: Exception | None
) -> tuple[list[Table], Exception | None]:
    """The items before the first bad one, as one table or none, and the first error of all."""
    try:
        return [joiner(items)] if items else [], error
    except (TypeError, ValueError):
        pass

    def fault_among(count: int) -> Exception | None:
        try:
            copy.copy(joiner)(items[:count])
        except (TypeError, ValueError) as fault:
            return fault
        return None

    good = bisect.bisect(range(1, len(items)), False, key=lambda n: fault_among(n) is not None)
    fault = fault_among(good + 1)
    return [joiner(items[:good])] if good else [], fault


def _same_shapes(before: Spec | None, now: Spec) -> Spec:
    if before is not None and before != now:
        label = next(label for label, leaf in now.leaves.items() if before.leaves[label] != leaf)
        raise ValueError(
            f'"{label}" was empty at first, so batches had it as {before.leaves[label]}, '
            f"and it is now {now.leaves[label]}; pass like= to fix the schema from the start"
        )
    return now
