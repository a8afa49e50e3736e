"""A decoded graph as nodes and edges again."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._core.features.ragged import Ragged
from ..._core.graphs.graph import Graph
from ..._core.graphs.sets import EdgeSet, NodeSet


def items_of(graph: Graph) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The nodes and the edges, each in order of id, as the dicts that a schema encodes."""
    types = {name: _type_of(name, rows) for name, rows in graph.sets.items()}
    nodes, edges = list[dict[str, Any]](), list[dict[str, Any]]()
    for name, rows in graph.sets.items():
        into = edges if isinstance(rows, EdgeSet) else nodes
        into.extend(item | {"type": types[name]} for item in _items(graph, rows))
    nodes.sort(key=lambda item: item["id"])
    edges.sort(key=lambda item: item["id"])
    return nodes, edges


def _type_of(name: str, rows: NodeSet | EdgeSet) -> int:
    """A decoded graph has each set's type nowhere but in its name."""
    pattern = r"edge_-?\d+_(-?\d+)_-?\d+" if isinstance(rows, EdgeSet) else r"node_(-?\d+)"
    match = re.fullmatch(pattern, name)
    if not match or not isinstance(rows.features, dict) or "id" not in rows.features:
        raise ValueError(
            f'"{name}" cannot be encoded: sets are named node_TYPE or edge_SOURCE_TYPE_TARGET, '
            'and their features are a dict with an "id", as decode gives them'
        )
    return int(match[1])


def _items(graph: Graph, rows: NodeSet | EdgeSet) -> Iterator[dict[str, Any]]:
    columns, masks = {}, {}
    for key, feature in rows.features.items():
        values = feature.to_list() if isinstance(feature, Ragged) else np.asarray(feature).tolist()
        if key.startswith("has_"):
            masks[key.removeprefix("has_")] = values
        else:
            columns[key] = values
    if isinstance(rows, EdgeSet):
        for key, end in (("src_id", rows.senders), ("dst_id", rows.receivers)):
            columns[key] = graph.sets[end.into].features["id"][end.values].tolist()
    for row in range(rows.num_rows):
        yield {key: own[row] for key, own in columns.items() if key not in masks or masks[key][row]}
