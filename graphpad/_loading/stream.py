"""Batches from a stream of graphs."""

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .._shaping.budget import Budget
from .._shaping.conditions import check_names
from .._shaping.fill import Fill, resolve_fill
from .._structures.arrays import as_count
from .._structures.concat import Joiner, adopt, join, snapshots
from .._structures.graph import Graph
from .._structures.spec import Spec, spec, table_spec
from .._structures.table import Table, starts_of_table
from .dataset import Dataset
from .plan import Packing, as_steps, batches_of, is_tight, oversize, raise_oversize, random_state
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
        held: Table | None = None  # the graphs of the unfinished step
        seen, handed_out, ended = 0, None, False
        while not ended:
            chunk = list(itertools.islice(stream, window))
            ended, tables = len(chunk) < window, [joiner(chunk)] if chunk else []
            if held is not None:
                tables.insert(0, adopt(held, tables[0]) if tables else held)
            if not tables:
                return
            table = join(tables)
            assert table is not None, "the joiner holds the chunks to one schema"
            check_names(table.form, budget)
            carried = 0 if held is None else held.num_graphs
            data, room = Dataset._unchecked(_table=table, _splits={}), Room.of(table.form, budget)

            weights = room.weights(table.sizes)
            skipped = oversize(table, weights, room)
            for graph in skipped.tolist():
                number = seen + graph - carried
                if on_oversize is None:
                    remedy = "Use a larger budget, or pass on_oversize= to skip such graphs."
                    raise_oversize(table, graph, budget, f"graph {number}", 1, remedy)
                else:
                    on_oversize(number, data[graph])
            seen += table.num_graphs - carried

            order = np.delete(np.arange(table.num_graphs, dtype=np.int32), skipped)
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
                held = data.subset(np.sort(rest) if tight else rest)._packed()
            if len(ids):
                handed_out = _same_shapes(handed_out, table_spec(table))
                steps = ids if shards is None else as_steps(ids, shards)
                yield from take_steps(
                    table, starts_of_table(table), steps, budget, resolve_fill(table, fill)
                )

    return batches()


def _same_shapes(before: Spec | None, now: Spec) -> Spec:
    if before is not None and before != now:
        label = next(label for label, leaf in now.leaves.items() if before.leaves[label] != leaf)
        raise ValueError(
            f'"{label}" was empty at first, so batches had it as {before.leaves[label]}, '
            f"and it is now {now.leaves[label]}; pass like= to fix the schema from the start"
        )
    return now
