"""The vector along each edge."""

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, ArrayLike, as_array, is_traced, namespace
from .._core.checks.overflow import nan_if
from .._core.graphs.graph import Graph, check_graph, graph_namespace, leading_axes, sizes_of
from .._core.graphs.moving_graph import anchors_of
from .._core.graphs.stacking import map_shards
from .._core.transfer import to_jax
from .._ops.edge_features import SHIFT
from .._ops.indices import end_fields, joined_set
from .._ops.masks import real_rows
from .._ops.operands import mapped_operand_of
from .._ops.reducing.grouping import groups_at, groups_of
from .._ops.reducing.groups import copy_to_rows
from .._ops.reducing.reductions import zero_unless
from .._ops.trust import has_failed
from .._search.cells import times
from .._search.motion import unwrapped
from .._search.systems import (
    Systems,
    check_shape,
    dimensions_of,
    feature,
    float_dtype,
    optional_global,
    positions_of,
)


@jax.named_scope("edge_vectors")
def edge_vectors(
    graph: Graph,
    positions: ArrayLike | str | None = None,
    cell: ArrayLike | str | None = None,
    *,
    name: str = "edges",
) -> Array:
    """Return each edge's vector, `positions[receiver] - positions[sender] + shift @ cell`.

    The result is differentiable in `positions` and `cell`, which gives forces and stress. Padding
    edges get the first unit vector, so that a norm has a finite gradient. Mask whatever you compute
    from them. On the graph of a `VerletList`, an atom that has been wrapped into its cell since the
    last `update` gives the same vectors as if it had not. A graph that is padded or unpadded from
    that one is an ordinary graph.

    Args:
        graph: Any graph, stacked or not. If the edges have no `"shift"`, it is taken as zero.
        positions: An array with a position for each node, padding included, or the key of that
            feature. By default it is `"positions"`.
        cell: An array with a cell for each graph, or one cell for all, or the key of that global.
            By default it is `"cell"`. If there is no cell, a shift that is not zero raises, or
            gives NaN if it is traced.
        name: The name of the edge set.

    >>> pair = gp.Graph.from_edges([0], [1], 2, nodes={"positions": [[0.0, 1.0], [3.0, 5.0]]})
    >>> gp.edge_vectors(pair)
    array([[3., 4.]])
    """
    check_graph(graph, "edge_vectors", stacked=True, part=True)
    mapped_operand_of(graph, "edge_vectors")
    check_edges(graph, name)
    nodes = joined_set(graph, name, "vectors")
    if positions is None or isinstance(positions, str):
        positions = positions_of(graph, nodes, positions or "positions")
    if cell is None or isinstance(cell, str):
        cell = optional_global(graph, cell or "cell", "cell")
    points, cells = as_array(positions), None if cell is None else as_array(cell)
    if jnp in (graph_namespace(graph), namespace([points, cells])):
        points = to_jax(points, "positions")
        cells = None if cells is None else to_jax(cells, "cell")

    def in_shard(
        shared_cell: Array | None, shard: Graph, points: Array, cells: Array | None
    ) -> Array:
        if leading_axes(shard):
            return map_shards(in_shard, shard, points, cells, shared=(shared_cell,))
        return _vectors(shard, points, shared_cell if cells is None else cells, name, nodes)

    if cells is not None and cells.ndim == 2:
        return in_shard(cells, graph, points, None)
    return in_shard(None, graph, points, cells)


def check_edges(graph: Graph, name: str) -> None:
    if name not in graph.sets:
        raise ValueError(
            f'there is no set "{name}" among {list(graph.sets)}; gp.radius_graph makes edges'
        )


def _vectors(graph: Graph, positions: Array, cell: Array | None, name: str, nodes: str) -> Array:
    edges, rows = graph.sets[name], graph.sets[nodes].num_rows
    shift, xp, real = feature(edges.features, SHIFT), namespace([positions]), real_rows(graph, name)
    what = "positions, padding included,"
    dimensions = dimensions_of(positions, what, rows, any_number=shift is None)
    square = dimensions, dimensions
    if shift is not None and cell is not None:
        check_shape(cell, "cell", (graph.num_graphs, *square), square)
        positions = _as_the_shifts_expect(graph, nodes, positions, cell)
    ends = end_fields(graph, name)
    failed = has_failed(graph, name, ends)
    positions = nan_if(failed, positions.astype(float_dtype(positions)))
    starts, stops = (copy_to_rows(positions, groups_at(graph, end)) for end in ends)
    vectors = stops - starts
    if shift is not None:
        check_shape(shift, f'"{name}/{SHIFT}"', (edges.num_rows, dimensions))
        if cell is None:
            vectors = vectors + _refuse_shifts(zero_unless(real, shift), name).astype(vectors.dtype)
        else:
            cell = nan_if(failed, cell.astype(vectors.dtype))
            if cell.ndim == 3:
                cell = copy_to_rows(cell, groups_of(graph, name))
            vectors = vectors + times(shift.astype(vectors.dtype), cell.reshape(-1, *square))
    unit = np.eye(1, dimensions, dtype=vectors.dtype)
    return nan_if(failed, xp.where(real[:, None], vectors, unit))


def _as_the_shifts_expect(graph: Graph, nodes: str, positions: Array, cell: Array) -> Array:
    """The positions, but for any wrapping since a `VerletList` made `graph`."""
    anchors = anchors_of(graph, nodes)
    if anchors is None or positions is anchors.positions:
        return positions
    dtype, sizes, pbc = float_dtype(positions), jnp.asarray(sizes_of(graph, nodes)), anchors.pbc

    def systems_at(points: Array, cells: Array) -> Systems:
        return Systems(jnp.asarray(points, dtype), sizes, jnp.asarray(cells, dtype), pbc)

    now = systems_at(positions, jnp.broadcast_to(cell, anchors.cell.shape))
    return _unwrapped(systems_at(anchors.positions, anchors.cell), now)


_unwrapped = jax.jit(unwrapped)


def _refuse_shifts(shift: Array, name: str) -> Array:
    """What the shifts add in open space: zeros, and NaN for a traced one that would need a cell."""
    if not is_traced(shift) and shift.any():
        raise ValueError(
            f'"{name}" has periodic shifts, and there is no "globals/cell"; pass cell= with the '
            "cell or its key"
        )
    return namespace([shift]).where(shift == 0, 0, np.nan)
