"""The splits in OGB's `split` folder: of graphs, or of the nodes of one graph."""

import re

import numpy as np

from ..._core.features.index import Index
from ..._core.graphs.graph import Graph
from ..._core.graphs.sets import NodeSet
from .._shared.files import Files
from .._text.matrix import Matrix


def read_splits(
    files: Files, root: str, graph: Graph, *, has_types: bool
) -> dict[str, np.ndarray | Index]:
    """The files `split/scheme/part.csv`, or `split/scheme/type/part.csv` for a type of node."""
    type_folder = "(?:([^/]+)/)?" if has_types else "()"
    found = files.find(rf"{re.escape(root)}split/([^/]+)/{type_folder}([^/]+)\.csv")
    found = [match for match in found if match[3].lower() != "nodetype-has-split"]
    matrices = [Matrix(files, match.string) for match in found]
    of_nodes = not has_types and _are_of_nodes(graph, matrices)

    several, splits = len({match[1] for match in found}) > 1, dict[str, np.ndarray | Index]()
    with_zero: dict[tuple[str, str | None], list[Matrix]] = {}
    for match, matrix in zip(found, matrices, strict=True):
        scheme, kind, part = match[1].lower(), match[2], match[3].lower()
        into: str | None
        if kind:
            into = _node_type(graph, kind, matrix)
            name = f"{into}/{part}"
        else:
            into, name = "nodes" if of_nodes else None, part
        ids = matrix.integers(1)[:, 0]
        if into is None:
            count, noun = graph.num_graphs, "graphs; only a single graph has splits of its nodes"
        else:
            count, noun = graph.sets[into].num_rows, f'rows of "{into}"'
        matrix.refuse((ids < 0) | (ids >= count), f"is not one of the {count} {noun}")
        if several:
            name = f"{scheme}/{name}"
        splits[name] = ids if into is None else Index(ids, into)
        with_zero.setdefault((scheme, into), []).extend([matrix] * int((ids == 0).sum()))
    for holders in with_zero.values():
        _check_for_header(holders)
    return splits


def _check_for_header(holders: list[Matrix]) -> None:
    """`holders` has a file for each time that one scheme lists the number 0."""
    suspects = [matrix for matrix in holders if matrix.starts_like_a_header()]
    if len(holders) > 1 and suspects:
        raise ValueError(
            f"the splits list 0 {len(holders)} times, and {suspects[0].where(0)} may be a header "
            "that pandas wrote. If it is, remove it. If it is meant, write it as +0."
        )


def _are_of_nodes(graph: Graph, matrices: list[Matrix]) -> bool:
    """The files do not say. A node-level data set is one graph, whose nodes have the labels."""
    if graph.num_graphs != 1 or "label" in (graph.globals or {}):
        return False
    return "label" in (graph.nodes or {}) or any(matrix.integers(1).any() for matrix in matrices)


def _node_type(graph: Graph, folder: str, matrix: Matrix) -> str:
    types = [name for name, rows in graph.sets.items() if isinstance(rows, NodeSet)]
    for name in types:
        if name.lower() == folder.lower():
            return name
    raise ValueError(f'{matrix.label} is a split of "{folder}", but the node types are {types}')


def pickled_splits(files: Files, root: str) -> list[str]:
    """The files that are never loaded, because a pickle can run any code."""
    found = files.find(rf"{re.escape(root)}(split/.*\.(?:pt|pth|pkl|pickle))")
    return [match[1] for match in found]
