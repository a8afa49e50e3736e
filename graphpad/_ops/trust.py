"""Whether an operation can trust the graph that it was given."""

from collections.abc import Sequence

import jax
import numpy as np

from .._core.arrays import Array, expand, is_traced, rows_at
from .._core.checks.overflow import nan_if, settled
from .._core.checks.report import MaybeTracedBool, any_of, negate
from .._core.checks.traced import sizes_agree
from .._core.graphs.graph import Graph, field_arrays, num_rows_of, schema_of
from .._core.graphs.graph_part import GraphPart
from .._core.graphs.layer import is_of_a_layer
from .._core.graphs.moving_graph import failed_graphs
from .._core.graphs.schema import GLOBALS, Field
from .indices import target_of
from .masks import graph_ids, real_rows


def has_failed(graph: Graph, name: str, indices: Sequence[Field] = ()) -> MaybeTracedBool:
    """Whether results on the axis `name` of an unstacked graph must be NaN.

    They must if it has overflowed, or if its traced sizes or these traced `indices` are not valid.
    A gather would clip a bad index, and a scatter would drop it. A concrete one raises.
    """
    if is_of_a_layer(graph) or isinstance(graph, GraphPart):  # It was checked when it was made.
        return settled(graph.overflow)
    flags = [settled(graph.overflow), *(_points_outside(graph, field) for field in indices)]
    if not graph.is_padded and name in schema_of(graph).sets:
        flags.append(negate(sizes_agree(graph, name)))
    return any_of(flags)


def nan_where_failed(graph: Graph, name: str, values: Array) -> Array:
    """A result on the axis `name`, with NaN for the systems of a `VerletList` that have failed.

    Their lengths are NaN already, but a model's `where(length < cutoff, ...)` would hide that.
    """
    if (failed := failed_graphs(graph)) is None:
        return values
    return nan_if(failed if name == GLOBALS else rows_at(failed, graph_ids(graph, name)), values)


def _points_outside(graph: Graph, field: Field) -> MaybeTracedBool:
    (ids,) = field_arrays(graph, field)
    into = target_of(graph, field)
    rows = num_rows_of(graph, into)
    if not is_traced(ids):
        ids = ids if isinstance(ids, np.ndarray) else jax.device_get(ids)
        if ids.view(np.uint32).max(initial=0) < rows:  # As unsigned, negative ones are too large.
            return False
    is_outside = ((ids < 0) | (ids >= rows)) & expand(real_rows(graph, field.owner), ids.ndim)
    if is_traced(is_outside):
        return is_outside.any()
    if is_outside.any():
        raise ValueError(
            f'"{field.label}" holds the index {ids[np.asarray(is_outside)][0]}, but "{into}" has '
            f"{rows} rows, counted from 0; an index must stay inside its own graph"
        )
    return False
