"""Which rows are real, and whose they are."""

import jax
import numpy as np

from .._core.arrays import Array, owners_of
from .._core.checks.overflow import settled
from .._core.graphs.graph import (
    Graph,
    check_name,
    graph_namespace,
    leading_axes,
    num_rows_of,
    schema_of,
    sizes_of,
)
from .._core.graphs.graph_part import GraphPart
from .._core.graphs.layer import Layer, operand_of
from .._core.graphs.schema import GLOBALS
from .._core.graphs.stacking import map_shards
from .._core.tables.convert import axis_lengths, axis_sizes


@jax.named_scope("mask")
def mask(graph: Graph | Layer, name: str | None = None) -> Array:
    """Return a mask that is true for the real graphs, or for the real rows of the set `name`.

    `name` may also be the budget's name for the values of a ragged or sparse feature. For a stacked
    graph, the mask has one row for each shard. After an overflow the mask is true everywhere, so
    that it does not hide the NaN.

    >>> padded = gp.pad(gp.Graph.from_edges([0], [1], 2), gp.Budget(2, nodes=3, edges=3))
    >>> gp.mask(padded).tolist(), gp.mask(padded, "nodes").tolist()
    ([True, False], [True, True, False])
    """
    graph = operand_of(graph, "mask")
    if leading_axes(graph):
        return map_shards(lambda shard: mask(shard, name), graph)
    real, failed = real_rows(graph, GLOBALS if name is None else name), settled(graph.overflow)
    return real if failed is False else real | failed


def real_rows(graph: Graph, name: str = GLOBALS) -> Array:
    """`mask` for graphpad's own use on an unstacked graph. An overflowed one has no real row."""
    xp = graph_namespace(graph)
    if name == GLOBALS:
        return xp.arange(graph.num_graphs, dtype=np.int32) < graph.num_real
    sizes, num_rows = axis_of(graph, name)
    return xp.arange(num_rows, dtype=np.int32) < count_real_rows(graph, sizes)


def count_real_rows(graph: Graph, sizes: Array) -> Array:
    """The real rows of an axis on which the graphs have these `sizes`. They come first."""
    return graph_namespace(graph).where(real_rows(graph), sizes, 0).sum(dtype=np.int32)


@jax.named_scope("graph_ids")
def graph_ids(graph: Graph | Layer, name: str) -> Array:
    """Return the number of the graph that each row of the set `name` belongs to, as int32.

    A padding row gets the number of the padding graph that owns it. On a part, all rows get 0.

    >>> gp.graph_ids(gp.Graph.from_edges([], [], [2, 0, 1]), "nodes")
    array([0, 0, 2], dtype=int32)
    """
    graph = operand_of(graph, "graph_ids")
    if leading_axes(graph):
        return map_shards(lambda shard: graph_ids(shard, name), graph)
    sizes, num_rows = axis_of(graph, name)
    if isinstance(graph, GraphPart):
        return graph_namespace(graph).zeros_like(sizes, shape=num_rows)
    return owners_of(graph_namespace(graph).asarray(sizes), num_rows)


def axis_of(graph: Graph, name: str) -> tuple[Array, int]:
    """The sizes and the length of an axis of an unstacked graph."""
    if name in schema_of(graph).sets:
        return sizes_of(graph, name), num_rows_of(graph, name)
    if name != GLOBALS:
        check_name(name, schema_of(graph).axes[1:])
    return axis_sizes(graph, name), axis_lengths(graph)[name]
