"""NetworkX graphs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._core.graph import Graph, num_rows_of
from .._extras import require
from .._padding.batching import unpad
from ._shared import by_name, check_convertible


def from_networkx(graph: Any, *, ignore: Iterable[str] = ()) -> Graph:
    """A `Graph` whose node `i` is `list(graph)[i]`, with attributes as dicts of features.

    An undirected edge becomes two directed ones, and a self-loop one. Every attribute must be
    numeric and on every node or edge, unless it is named in `ignore`.
    """
    if not isinstance(graph, require("networkx", "networkx").Graph):
        raise TypeError(f"expected a NetworkX graph, got {type(graph).__name__}")
    skipped = {ignore} if isinstance(ignore, str) else set(ignore)
    numbers = {node: number for number, node in enumerate(graph)}
    edges = []
    for source, target, attributes in graph.edges(data=True):
        edges.append(((source, target), attributes))
        if not graph.is_directed() and source != target:
            edges.append(((target, source), attributes))
    return Graph.from_edges(
        [numbers[source] for (source, _), _ in edges],
        [numbers[target] for (_, target), _ in edges],
        len(numbers),
        nodes=_features("node", list(graph.nodes(data=True)), skipped),
        edges=_features("edge", edges, skipped),
        globals=_features("graph", [(0, graph.graph)], skipped),
    )


def _features(
    kind: str, items: Sequence[tuple[Any, Mapping[Any, Any]]], skipped: set[str]
) -> dict[Any, np.ndarray] | None:
    features = {}
    for key in {key: None for _, attributes in items for key in attributes if key not in skipped}:
        remedy = f"to leave it out, pass ignore=[{key!r}]"
        shape = None
        for name, attributes in items:
            if key not in attributes:
                raise ValueError(f"{kind} {name!r} lacks the attribute {key!r}; {remedy}")
            value = np.asarray(attributes[key])
            shape = value.shape if shape is None else shape
            if value.dtype.kind in "OSU" or value.shape != shape:
                raise ValueError(
                    f"{kind} {name!r} has {attributes[key]!r:.60} for {key!r}, and a feature "
                    f"holds numbers of one shape; {remedy}"
                )
        features[key] = np.array([attributes[key] for _, attributes in items])
    return features or None


def to_networkx(graph: Graph) -> Any:
    """One real graph as a `networkx.MultiDiGraph` on the nodes 0, 1, ...; a lone array of
    features becomes the attribute `"features"`."""
    result = require("networkx", "networkx").MultiDiGraph()
    graph = unpad(graph)
    check_convertible(graph, "NetworkX", homogeneous=True)
    if graph.num_graphs != 1:
        raise ValueError(f"this holds {graph.num_graphs} graphs; convert each of gp.unbatch(graph)")

    def rows(features: Any, count: int) -> list[dict[str, Any]]:
        columns = {name: np.array(leaf) for name, leaf in by_name(features, "features").items()}
        return [{name: column[row] for name, column in columns.items()} for row in range(count)]

    result.add_nodes_from(enumerate(rows(graph.nodes, num_rows_of(graph, "nodes"))))
    ends = graph.senders.tolist(), graph.receivers.tolist()
    result.add_edges_from(zip(*ends, rows(graph.edges, len(ends[0])), strict=True))
    result.graph.update(rows(graph.globals, 1)[0])
    return result
