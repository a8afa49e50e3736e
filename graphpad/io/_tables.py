"""Graphs from a table of nodes and a table of edges."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Literal, overload

import numpy as np

from .._data.dataset import Dataset
from ._assemble import assemble
from ._cells import to_integer
from ._files import MAX_UNPACKED_BYTES, PathLike
from ._sheet import Sheet


@overload
def read_tables(
    nodes: PathLike, edges: PathLike, *, return_ids: Literal[True], **options: Any
) -> tuple[Dataset, np.ndarray, np.ndarray]: ...


@overload
def read_tables(nodes: PathLike, edges: PathLike, **options: Any) -> Dataset: ...


def read_tables(  # type: ignore[misc]
    nodes: PathLike,
    edges: PathLike,
    *,
    graphs: PathLike | None = None,
    node_id: str = "id",
    source: str = "source",
    target: str = "target",
    graph_id: str | None = None,
    ignore: Iterable[str] = (),
    return_ids: bool = False,
    max_unpacked_bytes: int = MAX_UNPACKED_BYTES,
) -> Dataset | tuple[Dataset, np.ndarray, np.ndarray]:
    """Read graphs from CSV or Parquet tables whose ids are any integers or strings.

    Every column that is no id becomes a feature, named in `lower_case`. Rows keep their order
    within a graph. Without a graph-id column there is one graph: `data[0]`.

    Args:
        nodes: A table with a row for each node.
        edges: A table with a row for each directed edge. If it has the graph-id column, node ids
            need only be unique within a graph.
        graphs: A table with a row for each graph, which gives the globals, the graphs' order and
            any empty graphs. Without it, graphs come in the order that `nodes` first names them.
        node_id: The name of that column; likewise `source` and `target`.
        graph_id: The name of that column. By default `"graph_id"`, if `nodes` has it.
        ignore: Columns to leave out, such as text.
        return_ids: Also return each node's and each graph's original id, in dataset order.
        max_unpacked_bytes: The most that each compressed file may unpack to.
    """
    ignore = [ignore] if isinstance(ignore, str) else list(ignore)
    node_sheet, edge_sheet = Sheet(nodes, max_unpacked_bytes), Sheet(edges, max_unpacked_bytes)
    graph_sheet = None if graphs is None else Sheet(graphs, max_unpacked_bytes)
    names, *ends = _comparable(
        node_sheet.take_ids(node_id, "node_id"),
        edge_sheet.take_ids(source, "source"),
        edge_sheet.take_ids(target, "target"),
    )

    column = graph_id or "graph_id"
    grouped = graph_id is not None or graph_sheet is not None or column in node_sheet
    grouped = grouped or column in edge_sheet
    scoped = grouped and column in edge_sheet
    node_graphs, edge_graphs, listed = _comparable(
        node_sheet.take_ids(column, "graph_id") if grouped else [0] * len(names),
        edge_sheet.take_ids(column, "graph_id") if scoped else [],
        [] if graph_sheet is None else graph_sheet.take_ids(column, "graph_id"),
    )
    if graph_sheet is None:
        listed = list(dict.fromkeys(node_graphs)) if grouped else [0]
    numbers = _number(listed, (graph_sheet or node_sheet).where, "graph", "")
    owners = _look_up(node_graphs, numbers, node_sheet.where, "graph", graphs)

    keys: Sequence[Hashable] = list(zip(node_graphs, names, strict=True)) if scoped else names
    hint = f'; if ids restart in each graph, give {edges} a "{column}" column too'
    rows = _number(keys, node_sheet.where, "node", hint * (grouped and not scoped))
    if scoped:
        ends = [list(zip(edge_graphs, end, strict=True)) for end in ends]
    pairs = np.stack([_look_up(end, rows, edge_sheet.where, "node", nodes) for end in ends], axis=1)
    for edge in np.flatnonzero(owners[pairs[:, 0]] != owners[pairs[:, 1]])[:1]:
        first, second = (listed[owner] for owner in owners[pairs[edge]])
        raise ValueError(
            f"{edge_sheet.where(edge)}: the edge crosses from graph {first!r} to graph {second!r}"
        )

    sheets = node_sheet, edge_sheet, graph_sheet
    features = [{} if sheet is None else sheet.features(ignore) for sheet in sheets]
    data, order = assemble(len(listed), owners, pairs, *features)
    return (data, _as_array(names)[order], _as_array(listed)) if return_ids else data


def _comparable(*columns: list[Any]) -> list[list[Any]]:
    """The columns as integers if every id in them spells one, and as strings otherwise."""
    integers = {value: to_integer(str(value)) for value in set().union(*columns)}
    # One stray word among the edges' ids is their fault, and must not turn the nodes' into text.
    if all(integers[value] is not None for value in columns[0]):
        return [[v if integers[v] is None else integers[v] for v in column] for column in columns]
    return [list(map(str, column)) for column in columns]


def _as_array(ids: list[Any]) -> np.ndarray:
    fit = all(isinstance(value, int) and -(2**63) <= value < 2**63 for value in ids)
    return np.array(ids, np.int64 if fit else object)


def _number(
    keys: Sequence[Hashable], where: Callable[[int], str], kind: str, hint: str
) -> dict[Hashable, int]:
    numbers: dict[Hashable, int] = {}
    for row, key in enumerate(keys):
        if (earlier := numbers.setdefault(key, row)) != row:
            raise ValueError(f"{where(row)}: {_name(kind, key)} is also at {where(earlier)}{hint}")
    return numbers


def _look_up(
    keys: Sequence[Hashable],
    numbers: dict[Hashable, int],
    where: Callable[[int], str],
    kind: str,
    table: PathLike | None,
) -> np.ndarray:
    found = np.fromiter((numbers.get(key, -1) for key in keys), np.int64, len(keys))
    for row in np.flatnonzero(found < 0)[:1]:
        raise ValueError(f"{where(row)}: {_name(kind, keys[row])} is not in {table}")
    return found


def _name(kind: str, key: Hashable) -> str:
    return f"{kind} {key[1]!r} of graph {key[0]!r}" if isinstance(key, tuple) else f"{kind} {key!r}"
