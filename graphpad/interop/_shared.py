"""What the converters have in common."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._core.arrays import PyTree
from .._core.features.trees import named_leaves
from .._core.graphs.graph import Graph, schema_of


def _is_homogeneous(graph: Graph) -> bool:
    """Whether the graph has just the two sets that `Graph.from_edges` makes."""
    schema = schema_of(graph)
    ends = [schema.columns[field.columns[0]].into for field in schema.fields if field.path is None]
    return (
        schema.sets == ("edges", "nodes")
        and schema.edge_sets == ("edges",)
        and ends == ["nodes"] * 2
    )


def check_convertible(graph: Graph, library: str, *, homogeneous: bool) -> None:
    """Refuse what `library` has no place for, or would batch wrongly."""
    if homogeneous and not _is_homogeneous(graph):
        raise ValueError(
            f'{library} needs just the sets "nodes" and "edges", and this graph has '
            f"{list(schema_of(graph).sets)}"
        )
    for field in schema_of(graph).fields:
        if field.path is not None and field.kind != "dense":
            raise ValueError(
                f'{library} has no place for the {field.kind} feature "{field.label}"; '
                "replace it with a plain array, or remove it"
            )


def each_of(items: Any, function: str, single: str) -> Iterator[Any]:
    """The items of what `function` got in place of one object, which is described as `single`."""
    is_indexed = hasattr(items, "__getitem__") and hasattr(items, "__len__")  # as torch's datasets
    is_iterable = isinstance(items, Iterable)
    if isinstance(items, (str, bytes, os.PathLike, Mapping)) or not (is_iterable or is_indexed):
        raise TypeError(
            f"{function} needs {single}, or an iterable of them, and got {type(items).__name__}"
        )
    is_empty = True
    for item in items if is_iterable else map(items.__getitem__, range(len(items))):
        is_empty = False
        yield item
    if is_empty:
        raise ValueError("cannot make a Dataset of no graphs: the schema is unknown")


def by_name(features: PyTree, default: str) -> dict[str, Any]:
    """Features as flat attributes. Nested keys are joined by `/`; a lone array is `default`."""
    return {"/".join(map(str, path)) or default: leaf for path, leaf in named_leaves(features)}
