"""The graph of a `VerletList`, which knows where its atoms were and which systems have failed."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array, resize
from ..frozen import unchecked
from .graph import Graph, labelled_leaves, num_rows_of, schema_of, sizes_of


class Anchors(NamedTuple):
    """The geometry for which a graph's shifts are right. An atom that is wrapped later differs.

    Attributes:
        positions: They are NaN where they are not known.
        cell: One for each graph.
        pbc: Likewise.
        failed: For each graph, whether its results must be NaN.
    """

    positions: Array
    cell: Array
    pbc: Array
    failed: Array


class MovingGraph(Graph):
    """A `MovingGraph` is the `Graph` of a `VerletList`.

    It also knows where its atoms were, so that wrapping one into the cell changes no edge's
    vector, and which of its systems have failed.

    >>> pair = gp.Graph({"nodes": gp.NodeSet(2, {"positions": np.float32([[0, 0], [1, 0]])})})
    >>> isinstance(gp.VerletList(pair, 1.5).graph, gp.MovingGraph)
    True
    """

    _anchors: Anchors
    _nodes: str

    def replace(self, **changes: Any) -> Graph:
        """Return a copy with new parts, as `Graph.replace` does."""
        graph, nodes = super().replace(**changes), self._nodes
        if nodes in schema_of(graph).sets and sizes_of(graph, nodes) is sizes_of(self, nodes):
            return anchored(graph, nodes, self._anchors)
        return without_anchors(graph)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_anchors": tuple(self._anchors)}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        super().__setstate__({**state, "_anchors": Anchors(*state["_anchors"])})


def _with_leaves_of(graph: Graph, cls: type[Graph], **fields: Any) -> Graph:
    leaves = tuple(leaf for _, leaf in labelled_leaves(graph))
    return unchecked(cls, _schema=schema_of(graph), _leaves=leaves, **fields)


def anchored(graph: Graph, nodes: str, anchors: Anchors) -> Graph:
    return _with_leaves_of(graph, MovingGraph, _nodes=nodes, _anchors=anchors)


def without_anchors(graph: Graph) -> Graph:
    return _with_leaves_of(graph, Graph) if isinstance(graph, MovingGraph) else graph


def anchors_of(graph: Graph, nodes: str) -> Anchors | None:
    return graph._anchors if isinstance(graph, MovingGraph) and graph._nodes == nodes else None


def failed_graphs(graph: Graph) -> Array | None:
    return graph._anchors.failed if isinstance(graph, MovingGraph) else None


def moving_like(graph: Graph, edited: Graph) -> Graph:
    """The result of an edit that kept the graphs, and the order of their nodes, with anchors."""
    if not isinstance(graph, MovingGraph):
        return edited
    nodes, (positions, *others), count = graph._nodes, graph._anchors, edited.num_graphs
    are_same = resize(sizes_of(graph, nodes), count) == sizes_of(edited, nodes)
    has_all = (are_same | (jnp.arange(count, dtype=np.int32) >= edited.num_real)).all()
    positions = jnp.where(has_all, resize(positions, num_rows_of(edited, nodes)), np.nan)
    return anchored(edited, nodes, Anchors(positions, *(resize(x, count) for x in others)))


def _flatten_with_keys(graph: MovingGraph) -> tuple[list[tuple[Any, Any]], tuple[Any, str]]:
    pairs = [*labelled_leaves(graph), ("anchors", tuple(graph._anchors))]
    return [(jax.tree_util.DictKey(key), x) for key, x in pairs], (schema_of(graph), graph._nodes)


def _unflatten(static: tuple[Any, str], children: Iterable[Any]) -> MovingGraph:
    (schema, nodes), (*leaves, anchors) = static, children
    fields = {"_nodes": nodes, "_anchors": Anchors(*anchors)}
    return unchecked(MovingGraph, _schema=schema, _leaves=tuple(leaves), **fields)


jax.tree_util.register_pytree_with_keys(MovingGraph, _flatten_with_keys, _unflatten)
