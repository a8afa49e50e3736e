"""`read_relational`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, overload

import numpy as np

from ..._core.graphs.graph import Graph
from ..._data.dataset import Dataset, dataset_of_graph
from .._shared.files import MAX_UNPACKED_BYTES, PathLike
from .._shared.keys import keys_at
from .._text.numbers import NotANumber
from .choices import Choices, Classes, ColumnNames, Headings, as_names, check_names
from .contents import Contents, class_attrs, read_contents
from .opening import GivenTable, TableLike, open_sheet
from .references import follow_references, sets_of_tables, whole_rows
from .relations import KEY, Reference, as_dict, check_relations, listed_references, tables_in
from .roles import id_column, roles_of
from .sheet import Sheet

_HINT = (
    ". If it is meant to hold text, name it in classes to get class numbers, or in ignore to leave "
    "it out. To keep only some of a table's columns, list them in columns."
)


@overload
def read_relational(
    tables: Mapping[str, TableLike] | PathLike, *, return_ids: Literal[True], **options: Any
) -> tuple[Dataset, dict[str, np.ndarray]]: ...


@overload
def read_relational(tables: Mapping[str, TableLike] | PathLike, **options: Any) -> Dataset: ...


def read_relational(  # type: ignore[misc]
    tables: Mapping[str, TableLike] | PathLike,
    *,
    keys: Mapping[str, str] | None = None,
    references: Mapping[str, Mapping[str, str]] | None = None,
    edges: ColumnNames = (),
    columns: Mapping[str, ColumnNames] | None = None,
    groups: Mapping[str, ColumnNames] | None = None,
    classes: Classes = (),
    ignore: ColumnNames = (),
    verbatim: ColumnNames = (),
    decimal: str | None = None,
    date_format: str | Mapping[str, str] | None = None,
    return_ids: bool = False,
    max_unpacked_bytes: int = MAX_UNPACKED_BYTES,
) -> Dataset | tuple[Dataset, dict[str, np.ndarray]]:
    """Read tables that refer to each other, as a `Dataset` of one graph.

    Each table is a node set, with its rows in order, and its other columns as features. Each
    reference is the edge set `table__column__target`, from a row to the row that it names, and has
    the reverse `target__rev_column__table`. An empty reference gives no edge. In these names, the
    column is spelled as it is in `references`.

    The options that are not listed here are those of `read_tables`. They name a column as
    `"column"`, in all the tables that have it, or as `"table.column"`.

    Args:
        tables: The tables by name, each as `read_tables` takes one. Or it is a folder or a zip, in
            which the tables that `keys`, `references` and `columns` name are found by name.
        keys: The column of ids of each table that is referred to.
        references: For each table, its columns that hold ids, and the table that each refers to.
            A name that has no table is a node set of the distinct ids, in ascending order.
        edges: Tables with two references. Each is an edge set from the first to the second, with
            its other columns as features, and has the reverse `rev_` + its name.
        columns: For some tables, the only columns to keep as features. A key or a reference that
            is named here is a feature too.
        return_ids: Whether to return a dict too, with the ids of each set that has them.

    >>> import pandas as pd
    >>> films = pd.DataFrame({"film": [5, 2], "year": [1995, 2001]})
    >>> ratings = pd.DataFrame({"user": [2, 9, 2], "film": [2, 2, 5], "stars": [4.0, 3.5, 1.0]})
    >>> data, ids = gp.io.read_relational(
    ...     {"films": films, "ratings": ratings},
    ...     keys={"films": "film"},
    ...     references={"ratings": {"user": "users", "film": "films"}},
    ...     edges=["ratings"],
    ...     return_ids=True,
    ... )
    >>> list(data[0].sets), ids["users"].tolist()
    (['films', 'ratings', 'rev_ratings', 'users'], [2, 9])
    >>> data[0].sets["ratings"].receivers.values.tolist()
    [1, 1, 0]
    """
    keys, edges = as_dict(keys, "keys", '{"films": "id"}'), as_names(edges)
    columns = as_dict(columns, "columns", "{table: [...]}")
    only = {name: as_names(own) for name, own in columns.items()}
    links = list(listed_references(references))
    if not isinstance(tables, Mapping):
        names = [*keys, *(link.table for link in links), *only]
        tables = tables_in(tables, names, links, max_unpacked_bytes)
    check_relations(list(tables), keys, links, edges, only)
    choices = Choices(
        list(tables),
        groups=groups,
        classes=classes,
        ignore=ignore,
        verbatim=verbatim,
        decimal=decimal,
        date_format=date_format,
    )
    contents = _read(tables, keys, links, only, choices, max_unpacked_bytes)
    for name in contents.keys() - {*keys, *edges}:
        _check_empty_rows(contents[name].sheet)
    ids, rows = follow_references(contents, links)
    graph = Graph(sets_of_tables(contents, ids, rows, edges))
    data = dataset_of_graph(graph, attrs=class_attrs(contents))
    if not return_ids:
        return data
    kept = {name: whole_rows(rows, name) for name in edges}
    return data, {name: keys_at(own, kept.get(name, slice(None))) for name, own in ids.items()}


def _read(
    tables: Mapping[str, TableLike],
    keys: Mapping[str, str],
    links: Sequence[Reference],
    only: Mapping[str, list[str]],
    choices: Choices,
    limit: int,
) -> dict[str, Contents]:
    needed = {name: {KEY: str(keys[name])} if name in keys else {} for name in tables}
    for link in links:
        needed[link.table][link.role] = link.column
    remedy = "Correct its name in keys or references."
    sheets = {}
    for name, table in tables.items():
        argument, label = f'tables["{name}"]', f'the table "{name}"'
        given = GivenTable(table, argument, label, list(needed[name].values()), remedy)
        sheets[name] = open_sheet(given, limit)
    headings = {name: Headings(name, sheet.names) for name, sheet in sheets.items()}
    choices.check(list(headings.values()))
    contents, faults = {}, []
    for name, sheet in sheets.items():
        groups = set(choices.groups_of(headings[name]))
        check_names(f'columns["{name}"]', set(only.get(name, ())) - groups, [headings[name]])
        ids = {key: id_column(sheet, column, remedy) for key, column in needed[name].items()}
        roles = roles_of(sheet, headings[name], choices, ids.values(), only=only.get(name))
        try:
            contents[name] = read_contents(sheet, headings[name], choices, ids, roles, _HINT)
        except NotANumber as fault:  # A database has many such columns, so they come in one error.
            faults.append(NotANumber(str(fault), *(f"{name}.{own}" for own in fault.columns)))
    if faults:
        first = NotANumber.joined(faults)
        others = f" These columns have such values: {list(first.columns)}"
        raise ValueError(f"{first}{others if len(first.columns) > 1 else ''}")
    return contents


def _check_empty_rows(sheet: Sheet) -> None:
    """With no key to show it, a row of gaps cannot be told from a spreadsheet's empty row."""
    for part in sheet.layouts:
        if part.empty_rows:
            raise ValueError(
                f"{part.label}, line {part.empty_rows[0]}: every value is empty, and the table has "
                "no key, so this may or may not be a row. Remove the line, or write \\N in it."
            )
