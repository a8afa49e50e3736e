"""Checking the graph and the values that an operation was given, and mapping it over them."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .._core.arrays import Array, PyTree, describe
from .._core.checks.overflow import nan_if
from .._core.features.trees import as_features, is_compound
from .._core.graphs.graph import (
    Graph,
    graph_namespace,
    leading_axes,
)
from .._core.graphs.graph_part import (
    GraphPart,
    check_in_its_map,
)
from .._core.graphs.layer import Layer, operand_of, rows_text
from .._core.graphs.schema import Field
from .._core.graphs.stacking import map_shards
from .._core.transfer import to_jax
from .masks import axis_of
from .trust import has_failed


def per_leaf(
    function: Callable[[Graph, Array], Array],
    graph: Graph | Layer,
    axis: str,
    values: PyTree,
    caller: str,
    indices: Sequence[Field] = (),
) -> PyTree:
    """Apply `function` to each shard of each leaf of `values`, whose rows lie along `axis`.

    The result is NaN if the graph, or one of the `indices` that `function` uses, `has_failed`.
    """
    graph = mapped_operand_of(graph, caller)

    def shard(graph: Graph, leaf: Array) -> Any:
        if leading_axes(graph):
            return map_shards(shard, graph, leaf)
        check_rows_of(graph, axis, leaf, caller)
        failed = has_failed(graph, axis, indices)
        return nan_if(failed, function(graph, nan_if(failed, leaf)))

    def apply(leaf: Any) -> Any:
        if is_compound(leaf):
            raise TypeError(f"{caller} takes dense arrays, got {leaf!r}")
        check_leading_axes(graph, leaf)
        if graph_namespace(graph) is jnp:
            leaf = to_jax(leaf, "values")
        return shard(graph, leaf)

    return jax.tree.map(apply, as_features(values, "values"), is_leaf=is_compound)


def mapped_operand_of(graph: Graph | Layer, caller: str) -> Graph:
    """The graph that an operation works on. If it is a part, the others must be within reach."""
    graph = operand_of(graph, caller)
    if isinstance(graph, GraphPart):
        check_in_its_map(graph, caller)
    return graph


def check_leading_axes(graph: Graph, values: Array) -> None:
    lead = leading_axes(graph)
    if values.shape[: len(lead)] != lead:
        raise ValueError(f"the graph is stacked as {lead}, but got {describe(values)}")


def check_rows_of(graph: Graph, axis: str, values: Array, caller: str) -> None:
    """Raise unless `values` has a row for each row of an axis of an unstacked graph."""
    rows = axis_of(graph, axis)[1]
    if values.shape[:1] != (rows,):
        raise ValueError(
            f"{caller} needs one value for each of {rows_text(graph, axis, rows)}, padding "
            f"included, and got {describe(values)}"
        )
