"""Matching each edge with its reverse."""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, count_ids, inverse_of, is_traced, namespace, rows_at, starts_of
from .._core.checks.overflow import Cause, main_cause, unless
from .._core.checks.traced import fault_in
from .._core.checks.validate import checked_table, to_host
from .._core.features.index import Index
from .._core.graphs.graph import Graph, graph_namespace
from .._core.graphs.moving_graph import moving_like, without_anchors
from .._data.dataset import Dataset
from .._data.edits.chunked import StorePath
from .._data.edits.transforms import Graphs, graph_without_path, map_chunks
from .._ops.edge_features import REVERSE, SHIFT
from .._ops.indices import joined_set
from .._ops.masks import graph_ids, real_rows
from .._padding.limits import limits_of
from .._padding.no_budget import own_budget
from .._padding.pad import pad_first_graphs
from .._search.ordering import order_by
from .._search.systems import feature


@jax.named_scope("add_reverse_index")
def add_reverse_index(
    graphs: Graphs, name: str = "edges", *, path: StorePath | None = None
) -> Graphs:
    """Add the edge feature `"reverse"`, an `Index` that points at each edge's reverse.

    The reverse has the ends swapped, and the opposite `"shift"` if the edges have one. Parallel
    edges are matched one to one, and a self-loop with no shift is its own reverse.

    Args:
        graphs: A `Dataset`, or an unstacked `Graph`.
        name: The name of an edge set whose features are a dict or `None`.
        path: For a dataset, a folder to write the result to as a store, as in `Dataset.map`.

    Raises:
        ValueError: If an edge has no reverse. A traced graph cannot raise, so it sets `overflow`.
            For that reason it always comes back as a padded graph, with the same shapes.

    >>> there_and_back = gp.Graph.from_edges([0, 1, 1], [1, 1, 0], 2)
    >>> gp.add_reverse_index(there_and_back).edges["reverse"].values
    array([2, 1, 0], dtype=int32)
    """
    if isinstance(graphs, Dataset):
        return cast(Graphs, map_chunks(graphs, lambda g, at: _with_reverses(g, name, at), path))
    graph = graph_without_path(graphs, "add_reverse_index", path)
    return cast(Graphs, moving_like(graph, _with_reverses(without_anchors(graph), name, 0)))


def _with_reverses(graph: Graph, name: str, first: int) -> Graph:
    joined_set(graph, name, "reverses")
    given = checked_table(graph)
    reverses, real = reverses_of(graph, name), real_rows(graph, name)
    xp, is_lonely = namespace([reverses]), real & (reverses < 0)
    index = Index(xp.where(real, reverses, xp.arange(len(real), dtype=np.int32)), name)
    if not is_traced(is_lonely) and is_lonely.any():
        host = to_host(graph, "add_reverse_index")
        raise _no_reverse(host, name, int(is_lonely.argmax()), first)
    result = graph.add_features(name, {REVERSE: index})
    if not is_traced(is_lonely):
        return result

    table = checked_table(result)
    limits = limits_of(table.schema, own_budget(result))
    cause = main_cause([unless(~is_lonely.any(), Cause.REVERSE), fault_in(graph, given)])
    padded = pad_first_graphs(table, result.num_real, cause, limits, None)
    if not graph.is_padded:
        return padded
    # Padding afresh would change what the padding holds, so that is only for a failure.
    return jax.tree.map(lambda own, blank: jnp.where(cause > 0, blank, own), result, padded)


def _no_reverse(graph: Graph, name: str, row: int, first: int) -> ValueError:
    edges, owner = graph.sets[name], graph_ids(graph, name)[row]
    start = starts_of(graph.sets[edges.senders.into].sizes)[owner]
    sender, receiver = edges.senders.values[row] - start, edges.receivers.values[row] - start
    shift = feature(edges.features, SHIFT)
    shifted = "" if shift is None else f" with shift {shift[row].tolist()}"
    return ValueError(
        f"graph {first + owner}: the edge from node {sender} to node {receiver}{shifted} "
        f'in "{name}" has no reverse of its own. gp.add_reverse_edges gives every edge one.'
    )


def reverses_of(graph: Graph, name: str) -> Array:
    """The row of each edge's reverse, or -1. What padding rows get is arbitrary."""
    edges, xp = graph.sets[name], graph_namespace(graph)
    senders, receivers = xp.asarray(edges.senders.values), xp.asarray(edges.receivers.values)
    shift = feature(edges.features, SHIFT)
    components = [] if shift is None else _components_of_shift(xp.asarray(shift), name)
    direction = xp.sign(receivers - senders)
    for component in components:
        direction = xp.where(direction == 0, xp.sign(component), direction)

    # An edge and its reverse share these keys. In each such group, the backward edges come first.
    keys = [xp.minimum(senders, receivers), xp.maximum(senders, receivers)]
    keys += [component * direction for component in components]
    order = order_by([*keys, direction])
    rows, direction = xp.arange(len(order), dtype=np.int32), rows_at(direction, order)
    is_first = rows == 0
    for key in keys:
        key = rows_at(key, order)
        is_first |= key != xp.roll(key, 1)
    groups = is_first.cumsum(dtype=np.int32) - 1
    backward = count_ids(xp.where(direction < 0, groups, len(rows)), len(rows) + 1)
    partners = rows - direction * rows_at(backward, groups)
    is_matched = (partners < len(rows)) & (rows_at(groups, partners) == groups)
    is_matched &= rows_at(direction, partners) == -direction
    found = xp.where(is_matched, rows_at(order, partners), -1).astype(np.int32)
    return rows_at(found, inverse_of(order))


def _components_of_shift(shift: Array, name: str) -> list[Array]:
    if not jnp.issubdtype(shift.dtype, np.signedinteger) or shift.ndim != 2:
        raise TypeError(
            f'"{name}/{SHIFT}" must count cells, as signed integers of shape [edges, axes], and it '
            f"is {shift.dtype}{list(shift.shape)}; cast it, or give it another name"
        )
    return list(shift.astype(np.int32).T)
