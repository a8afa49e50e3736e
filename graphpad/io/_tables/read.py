"""`read_tables`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, overload

import numpy as np

from ..._data.dataset import Dataset, dataset_of_graph
from .._assemble import assemble
from .._files import MAX_UNPACKED_BYTES
from .._keys import length_of, take
from .._names import key_of
from .choices import Choices, Contents, as_names
from .classes import class_numbers
from .linking import link, link_edges_alone
from .opening import open_sheet
from .sheet import Sheet
from .strays import warn_of_unused_strays

Table: TypeAlias = Any  # a path, a pandas DataFrame, or anything that exports an Arrow stream


@overload
def read_tables(
    nodes: Table | None = None,
    edges: Table | None = None,
    *,
    return_ids: Literal[True],
    **options: Any,
) -> tuple[Dataset, np.ndarray, np.ndarray]: ...


@overload
def read_tables(
    nodes: Table | None = None, edges: Table | None = None, **options: Any
) -> Dataset: ...


def read_tables(  # type: ignore[misc]
    nodes: Table | None = None,
    edges: Table | None = None,
    *,
    graphs: Table | None = None,
    node_id: str = "id",
    source: str = "source",
    target: str = "target",
    graph_id: str | None = None,
    node_columns: Sequence[str] | None = None,
    edge_columns: Sequence[str] | None = None,
    graph_columns: Sequence[str] | None = None,
    groups: Mapping[str, str | Iterable[str]] | None = None,
    classes: Iterable[str] = (),
    info: Iterable[str] = (),
    ignore: Iterable[str] = (),
    return_ids: bool = False,
    max_unpacked_bytes: int = MAX_UNPACKED_BYTES,
) -> Dataset | tuple[Dataset, np.ndarray, np.ndarray]:
    """Read graphs from tables of nodes and edges, whose ids are any integers or strings.

    A table is a pandas `DataFrame`, an Arrow table, or the path of a CSV or Parquet file or of a
    folder of its parts. A path may lead into a zip, as `"cora.zip/cora/cora.cites"` does.

    Every other column becomes a feature, named in `lower_case`. Rows keep their order within a
    graph. If there is no graph-id column, there is one graph, which is `data[0]`.

    Args:
        nodes: A table with a row for each node. Without it, the nodes are the ids that the edges
            name, in ascending order.
        edges: A table with a row for each directed edge. If it has the graph-id column, node ids
            need only be unique within a graph.
        graphs: A table with a row for each graph, which gives the globals, the graphs' order and
            any empty graphs. Without it, graphs come in the order in which they are first named.
        node_id: The column of the nodes' ids. `""` means an index or a column with no name.
        source: The column of the ids that the edges start from.
        target: The column of the ids that the edges lead to.
        graph_id: The column of the graphs' ids. By default it is `"graph_id"`, if there is one.
        node_columns: The names of all the node table's columns, for a file with no header. One
            name may end in `*`, and then takes all the columns left over, as one feature.
        edge_columns: The names of all the edge table's columns, in the same way.
        graph_columns: The names of all the graph table's columns, in the same way.
        groups: Features of shape `[rows, columns]`, each made of a list of columns, such as
            `{"position": ["x", "y", "z"]}`, or of those that match a pattern, such as `"w*"`.
        classes: Columns to read as class numbers, with -1 for an empty cell. The sorted names go
            to `data.attrs["classes"]`, under `"nodes"`, `"edges"` or `"globals"` and the column.
        info: Columns of the graph table to keep as text in `data.info`.
        ignore: Columns to leave out.
        return_ids: Whether to return each node's and each graph's original id too, in the
            dataset's order.
        max_unpacked_bytes: The most that each compressed table may unpack to.

    >>> import pandas as pd
    >>> atoms = pd.DataFrame({"id": [7, 3, 5], "element": ["O", "H", "H"]})
    >>> bonds = pd.DataFrame({"source": [3, 5], "target": [7, 7]})
    >>> data = gp.io.read_tables(atoms, bonds, classes=["element"])
    >>> data[0].senders.tolist(), data[0].nodes["element"].tolist()
    ([1, 2], [1, 0, 0])
    >>> data.attrs["classes"]
    {'nodes': {'element': ['H', 'O']}}
    """
    if edges is None:
        raise TypeError(
            'read_tables takes a table of nodes and one of edges, as in ("nodes.csv", '
            '"edges.csv"), or an edge list alone, as in (edges="edges.csv")'
        )
    choices, graph_column = Choices(ignore, groups, classes, info), str(graph_id or "graph_id")
    tables = {
        "nodes": (nodes, "node", {"node_id": node_id}, node_columns),
        "edges": (edges, "edge", {"source": source, "target": target}, edge_columns),
        "globals": (graphs, "graph", {"graph_id": graph_column}, graph_columns),
    }
    sheets, ids = dict[str, Sheet](), dict[str, dict[str, str]]()
    renamed = {name for name, (*_, given) in tables.items() if given is not None}
    for name, (table, noun, own_ids, given) in tables.items():
        if table is not None:
            names = None if given is None else _column_names(given)
            ids[name] = {option: str(column) for option, column in own_ids.items()}
            sheets[name] = open_sheet(
                table, noun, ids[name], graph_column, names, max_unpacked_bytes
            )
        elif given is not None:
            raise ValueError(f"{noun}_columns was given, but there is no table of {noun}s")
    choices.check(sheets)

    naming = [n for n, sheet in sheets.items() if key_of(graph_column) in map(key_of, sheet.names)]
    if naming or graph_id is not None:
        for name in (*naming, "edges" if nodes is None else "nodes"):
            ids[name]["graph_id"] = graph_column
    contents = {
        name: choices.read(
            sheet, ids[name], of_graphs=name == "globals", is_renamed=name in renamed
        )
        for name, sheet in sheets.items()
    }
    of_graphs = contents.get("globals")
    if nodes is None:
        links = link_edges_alone(contents["edges"], of_graphs)
    else:
        links = link(contents["nodes"], contents["edges"], of_graphs)

    if of_graphs is not None:
        warn_of_unused_strays(of_graphs.sheet, links.graph_ids, [links.owners], "graph")

    features, class_names = _features(contents)
    graph, order = assemble(
        length_of(links.graph_ids), links.owners, links.senders, links.receivers, **features
    )
    texts = {} if of_graphs is None else of_graphs.info
    data = dataset_of_graph(
        graph,
        info={name: take(column, slice(None)) for name, column in texts.items()},
        attrs={"classes": class_names} if class_names else None,
    )
    if not return_ids:
        return data
    return data, take(links.node_ids, order), take(links.graph_ids, slice(None))


def _column_names(given: Sequence[str]) -> list[str]:
    return as_names(given.split(",") if isinstance(given, str) else given)


def _features(contents: Mapping[str, Contents]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each table's features, class numbers among them, and the names of the classes."""
    features, class_names = dict[str, Any](), dict[str, Any]()
    for name, table in contents.items():
        features[name] = table.features
        for column, keys in table.classes.items():
            numbers, names = class_numbers(keys, f'{table.sheet.label}, column "{column}"')
            features[name][column] = numbers
            class_names.setdefault(name, {})[column] = names
    return features, class_names
