"""`read_tables`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from ..._data.dataset import Dataset, dataset_of_graph
from .._shared.assemble import assemble
from .._shared.files import MAX_UNPACKED_BYTES
from .._shared.keys import keys_at, length_of
from .._shared.names import key_of
from .._text.head import head_of
from .choices import Choices, Classes, ColumnNames, Headings, as_names, naming_hint
from .contents import Contents, class_attrs, read_contents
from .ids import check_filled
from .linking import link, link_edges_alone
from .opening import GivenTable, TableLike, open_sheet
from .roles import id_column, roles_of
from .sheet import Sheet
from .slips import name_two_kinds


class _TableOptions(NamedTuple):
    """The arguments of `read_tables` that are about one table."""

    noun: str
    table: TableLike | None
    id_columns: dict[str, str]  # by the option that names each
    columns: Sequence[str] | None


@overload
def read_tables(
    nodes: TableLike | None = None,
    edges: TableLike | None = None,
    *,
    return_ids: Literal[True],
    **options: Any,
) -> tuple[Dataset, np.ndarray, np.ndarray]: ...


@overload
def read_tables(
    nodes: TableLike | None = None, edges: TableLike | None = None, **options: Any
) -> Dataset: ...


def read_tables(  # type: ignore[misc]
    nodes: TableLike | None = None,
    edges: TableLike | None = None,
    *,
    graphs: TableLike | None = None,
    node_id: str = "id",
    source: str = "source",
    target: str = "target",
    graph_id: str | None = None,
    node_columns: Sequence[str] | None = None,
    edge_columns: Sequence[str] | None = None,
    graph_columns: Sequence[str] | None = None,
    groups: Mapping[str, ColumnNames] | None = None,
    classes: Classes = (),
    info: ColumnNames = (),
    ignore: ColumnNames = (),
    verbatim: ColumnNames = (),
    one_kind: bool = False,
    decimal: str | None = None,
    date_format: str | Mapping[str, str] | None = None,
    return_ids: bool = False,
    max_unpacked_bytes: int = MAX_UNPACKED_BYTES,
) -> Dataset | tuple[Dataset, np.ndarray, np.ndarray]:
    """Read graphs from tables of nodes and edges, whose ids are any integers or strings.

    A table is a pandas `DataFrame`, an Arrow table, or the path of a CSV or Parquet file or of a
    folder of its parts. A path may lead into a zip, as `"cora.zip/cora/cora.cites"` does.

    Every other column becomes a feature, named in `lower_case`. Dates become Unix seconds. Rows
    keep their order within a graph. With no graph-id column there is one graph, which is `data[0]`.

    Args:
        nodes: A table with a row for each node. Without it, the nodes are the ids that the edges
            name, in ascending order.
        edges: A table with a row for each directed edge. If it has the graph-id column, node ids
            need only be unique within a graph. Without it, there are no edges.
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
            To fix the numbers, pass a dict of each column's classes, or those `attrs` themselves.
            In such a dict, a value that is not listed is an error, and a column whose entry is
            `None` gets its own values.
        info: Columns of the graph table, which may include its ids, to keep in `data.info`. They
            are kept as text, or as integers if they hold nothing else.
        ignore: Columns to leave out.
        verbatim: Columns of ids or classes to take as they are written, even where a value looks
            like a slip, as `alice` does beside `Alice`.
        one_kind: Whether the sources and the targets of an edge list alone are nodes of one kind,
            though their columns are named like two.
        decimal: The decimal mark in text, `"."` or `","`. The other may then group thousands.
        date_format: The form of dates that are not in ISO's, such as `"%d/%m/%Y"`, or a dict with
            the form of each column.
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
    if nodes is None and edges is None:
        raise TypeError(
            'read_tables takes a table of nodes and one of edges, as in ("nodes.csv", '
            '"edges.csv"), or an edge list alone, as in (edges="edges.csv")'
        )
    graph_column = str(graph_id or "graph_id")
    source, target = str(source), str(target)
    tables = {
        "nodes": _TableOptions("node", nodes, {"node_id": str(node_id)}, node_columns),
        "edges": _TableOptions("edge", edges, {"source": source, "target": target}, edge_columns),
        "globals": _TableOptions("graph", graphs, {"graph_id": graph_column}, graph_columns),
    }
    choices = Choices(
        list(tables),
        groups=groups,
        classes=classes,
        ignore=ignore,
        verbatim=verbatim,
        decimal=decimal,
        date_format=date_format,
    )
    sheets, ids = dict[str, Sheet](), dict[str, dict[str, int]]()
    for name, (noun, table, id_columns, columns) in tables.items():
        if table is None:
            if columns is not None:
                raise ValueError(f"{noun}_columns was given, but there is no table of {noun}s")
            continue
        remedy = _how_to_name(list(id_columns), is_alone=edges is None)
        given = GivenTable(
            table,
            argument=f"{noun}s",
            label=f"the {noun} table",
            needed=list(id_columns.values()),
            remedy=remedy,
            optional=[graph_column],
            names_option=f"{noun}_columns",
            names=_column_names(columns),
        )
        sheets[name] = open_sheet(given, max_unpacked_bytes)
        ids[name] = {key: id_column(sheets[name], own, remedy) for key, own in id_columns.items()}
    if edges is None and {key_of(source), key_of(target)} <= _keys_of(sheets["nodes"]):
        raise ValueError(
            f'{sheets["nodes"].label} has the columns "{source}" and "{target}", and was given as '
            "the table of nodes; for an edge list alone, pass it as edges="
        )
    naming = [name for name, sheet in sheets.items() if key_of(graph_column) in _keys_of(sheet)]
    if naming or graph_id is not None:
        for name in (*naming, "edges" if nodes is None else "nodes"):
            remedy = _how_to_name(["graph_id"])
            ids[name]["graph_id"] = id_column(sheets[name], graph_column, remedy)
    renamed = {name for name, own in tables.items() if own.columns is not None}
    contents = _read(sheets, ids, choices, as_names(info), renamed)

    if nodes is None:
        two_kinds = None if one_kind else _why_two_kinds(sheets["edges"], source, target)
        found = link_edges_alone(contents["edges"], contents.get("globals"), two_kinds)
    else:
        found = link(contents["nodes"], contents.get("edges"), contents.get("globals"))
    features = {name: table.features for name, table in contents.items()}
    graph, order = assemble(
        length_of(found.graph_ids), found.owners, found.senders, found.receivers, **features
    )
    texts = contents["globals"].info if graphs is not None else {}
    data = dataset_of_graph(
        graph,
        info={name: keys_at(column) for name, column in texts.items()},
        attrs=class_attrs(contents),
    )
    if not return_ids:
        return data
    return data, keys_at(found.node_ids, order), keys_at(found.graph_ids)


def _column_names(given: Sequence[str] | None) -> list[str] | None:
    if isinstance(given, str):
        return given.split(",")
    return None if given is None else as_names(given)


def _keys_of(sheet: Sheet) -> set[str]:
    return set(map(key_of, sheet.names))


def _how_to_name(options: list[str], *, is_alone: bool = False) -> str:
    """The remedy for a table that lacks an id column."""
    remedy = f"Say which column to use with {' and '.join(options)}."
    if options == ["node_id"]:
        remedy += ' For an index or a first column with no name, pass node_id="".'
        remedy += " For an edge list alone, pass the table as edges=." if is_alone else ""
    return remedy


def _read(
    sheets: Mapping[str, Sheet],
    ids: Mapping[str, Mapping[str, int]],
    choices: Choices,
    info: list[str],
    renamed: set[str],
) -> dict[str, Contents]:
    headings = {name: Headings(name, sheet.names) for name, sheet in sheets.items()}
    for name in info:
        if "globals" not in headings or not headings["globals"].matching(name):
            raise ValueError(
                f'info names "{name}", which is no column of the table of graphs; for text in '
                f"the other tables, use classes or ignore{naming_hint([name])}"
            )
    choices.check(list(headings.values()))
    contents = {}
    for name, sheet in sheets.items():
        own_info = info if name == "globals" else ()
        own_ids, starred = ids[name], name in renamed
        roles = roles_of(
            sheet, headings[name], choices, own_ids.values(), info=own_info, starred=starred
        )
        hint = _hint(of_graphs=name == "globals", has_graph_ids="graph_id" in own_ids)
        contents[name] = read_contents(sheet, headings[name], choices, own_ids, roles, hint)
        for column in contents[name].ids.values():
            check_filled(column)
    if info and ids["globals"]["graph_id"] in headings["globals"].matching(*info):
        column = contents["globals"].ids["graph_id"]
        contents["globals"].info[key_of(column.name)] = column.keys
    return contents


def _hint(*, of_graphs: bool, has_graph_ids: bool) -> str:
    graphs = ""
    if not has_graph_ids:
        graphs = ". If the column says which graph a row is in, name it in graph_id"
    info = "in info to keep the text, " if of_graphs else ""
    return (
        f"{graphs}. If it is meant to hold text, name it in classes to get class numbers, {info}or "
        "in ignore to leave it out."
    )


def _why_two_kinds(sheet: Sheet, source: str, target: str) -> str | None:
    """What shows that an edge list's sources and targets are of two kinds, if anything does."""
    if sheet.layouts:
        head = head_of(sheet.layouts[0].files, sheet.layouts[0].name)
        if head and re.match(r"%\s*bip\b", head[0].text):  # KONECT writes this.
            return f"its first line, {head[0].text!r:.60}, says that it is bipartite"
    if name_two_kinds(source, target):
        return f'"{source}" and "{target}" are named like two kinds of node'
    return None
