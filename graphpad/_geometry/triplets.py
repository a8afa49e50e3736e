"""Pairs of edges that meet at a node, for angles."""

import functools
from typing import cast

import jax
import numpy as np

from .._core.arrays import (
    INT32_MAX,
    Array,
    count_ids,
    inverse_of,
    namespace,
    owners_of,
    rows_at,
    splits_of,
    starts_of,
)
from .._core.checks.overflow import Cause, unless
from .._core.graphs.graph import Graph, check_leaf_transfers, graph_namespace, schema_of
from .._core.graphs.moving_graph import moving_like
from .._core.graphs.sets import EdgeSet
from .._core.tables.table import check_length
from .._data.dataset import Dataset
from .._data.edits.chunked import StorePath
from .._data.edits.transforms import Graphs, graph_without_path
from .._ops.indices import joined_set
from .._ops.masks import real_rows
from .._padding.budget import Budget
from .._padding.fill import Fill
from .._search.host.limits import CheckCount
from .._search.ordering import order_by
from .attach import (
    attach_in_dataset,
    attach_on_host,
    attach_traced,
    budget_for,
    check_replaceable,
    is_known_failure,
    loose_edges,
    room_check,
)
from .reverses import reverses_of


@jax.named_scope("add_triplets")
def add_triplets(
    graphs: Graphs,
    budget: Budget | None = None,
    *,
    name: str = "edges",
    as_set: str = "triplets",
    fill: Fill = None,
    path: StorePath | None = None,
) -> Graphs:
    """Add a set of triplets, which join each edge (k, j) to each edge (j, i), for angles.

    An edge is not joined to its own reverse. Reverses are matched as in `gp.add_reverse_index`, but
    an edge need not have one. In a small periodic cell, `k` and `i` may therefore be two images of
    one node.

    Args:
        graphs: A `Dataset`, or an unstacked `Graph`, which may be padded or traced.
        budget: The static shapes that a graph is then padded to, as in `gp.radius_graph`. It needs
            an entry for the triplets.
        name: The name of the edge set whose edges are joined.
        as_set: The name of the edge set to add or replace. Its senders and receivers are rows of
            the set `name`.
        fill: The values of padding rows, as in `gp.pad`.
        path: For a dataset, a folder to write the result to as a store, as in `Dataset.map`.

    >>> path = gp.Graph.from_edges([0, 1, 1], [1, 2, 0], 3)
    >>> triplets = gp.add_triplets(path).sets["triplets"]
    >>> triplets.senders.values.tolist(), triplets.receivers.values.tolist()
    ([0], [1])
    """
    if as_set == name:
        raise ValueError(f'the triplets cannot replace "{name}", which they point into')

    def make(graph: Graph, first: int) -> EdgeSet:
        triplets, _ = _triplets(graph, name, None, room_check(graph, as_set, budget))
        return triplets

    if isinstance(graphs, Dataset):
        return cast(Graphs, attach_in_dataset(graphs, as_set, make, budget, fill, path))
    graph = graph_without_path(graphs, "add_triplets", path)
    check_replaceable(schema_of(graph), as_set)
    budget = budget_for(graph, as_set, budget, "add_triplets")
    on_host = functools.partial(attach_on_host, graph, as_set, make, budget, fill, "add_triplets")
    if budget is None or graph_namespace(graph) is np:
        return cast(Graphs, on_host())
    check_leaf_transfers(graph)
    triplets, fits = _compiled_triplets(graph, name, budget[as_set])
    cause = unless(fits, Cause.ROOM)
    if is_known_failure(cause):
        return cast(Graphs, on_host())
    padded = attach_traced(graph, as_set, triplets, cause, budget, fill)
    return cast(Graphs, moving_like(graph, padded))


def _triplets(
    graph: Graph, name: str, room: int | None, check_count: CheckCount | None = None
) -> tuple[EdgeSet, Array]:
    """The triplets in the order of their receivers, and whether they fit `room`, if it is given."""
    num_nodes = graph.sets[joined_set(graph, name, "triplets")].num_rows
    edges, reverses = graph.sets[name], reverses_of(graph, name)
    xp, middles = namespace([reverses]), edges.senders.values
    by_receiver = order_by([edges.receivers.values]).astype(np.int32)
    degrees = count_ids(edges.receivers.values, num_nodes)
    counts = rows_at(degrees, middles) - (reverses >= 0).astype(np.int32)
    counts = xp.where(real_rows(graph, name), counts, 0)
    if room is None:
        room = int(counts.sum(dtype=np.int64))
        check_length({"triplets": room})
        if check_count is not None:
            check_count(room, room)
    ends = splits_of(counts)
    fits = (ends >= 0).all() & (ends[-1] <= room)  # A running total that wraps turns negative.

    # Each edge takes the run of edges that its sender receives, and steps over its own reverse.
    receivers = owners_of(counts, room)
    offsets = rows_at(starts_of(degrees), middles) - ends[:-1]
    skipped = xp.where(reverses >= 0, rows_at(inverse_of(by_receiver), reverses), INT32_MAX)
    places = xp.arange(room, dtype=np.int32) + rows_at(offsets, receivers)
    is_past_reverse = places >= rows_at(skipped, receivers)
    senders = rows_at(by_receiver, places + is_past_reverse.astype(np.int32))
    sizes = xp.diff(rows_at(ends, splits_of(edges.sizes)))
    return loose_edges(sizes, senders, receivers, name), fits


_compiled_triplets = jax.jit(_triplets, static_argnums=(1, 2))
