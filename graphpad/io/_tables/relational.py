"""`read_relational`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, overload

import numpy as np

from ..._core.features.index import Index
from ..._core.graphs.graph import Graph
from ..._core.graphs.sets import EdgeSet, NodeSet, as_sizes, named_edge_set, named_node_set
from ..._data.dataset import Dataset, dataset_of_graph
from .._shared.assemble import take_rows
from .._shared.files import MAX_UNPACKED_BYTES, PathLike
from .._shared.keys import MISSING, Coded, Keys, keys_at, length_of, show_key, spelled_integers
from .._text.numbers import NotANumber
from .choices import Choices, Classes, ColumnNames, Headings, as_names, check_names
from .contents import Contents, check_filled, id_column, read_contents
from .linking import check_declared, check_unique, distinct_ids
from .lookup import Lookup
from .opening import TableLike, open_sheet
from .relations import Reference, as_dict, check_relations, listed_references, tables_in
from .sheet import Sheet
from .slips import KeyColumn
from .text_sheet import TextSheet

_KEY = ""  # No reference has this name.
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
    only = {
        name: as_names(own) for name, own in as_dict(columns, "columns", "{table: [...]}").items()
    }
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
    ids, rows = _link(contents, links)
    class_names = {name: table.classes for name, table in contents.items() if table.classes}
    data = dataset_of_graph(
        Graph(_sets(contents, ids, rows, edges)),
        attrs={"classes": class_names} if class_names else None,
    )
    if not return_ids:
        return data
    kept = {name: _whole_rows(rows, name) for name in edges}
    return data, {name: keys_at(own, kept.get(name, slice(None))) for name, own in ids.items()}


def _read(
    tables: Mapping[str, TableLike],
    keys: Mapping[str, str],
    links: Sequence[Reference],
    only: Mapping[str, list[str]],
    choices: Choices,
    limit: int,
) -> dict[str, Contents]:
    """The tables. Each has its key under `_KEY`, and its references under their names."""
    needed = {name: {_KEY: str(keys[name])} if name in keys else {} for name in tables}
    for table, column, _ in links:
        needed[table][column] = column
    remedy = "Correct its name in keys or references."
    sheets = {}
    for name, table in tables.items():
        argument, label = f'tables["{name}"]', f'the table "{name}"'
        sheets[name] = open_sheet(table, argument, label, [*needed[name].values()], limit, remedy)
    headings = {name: Headings(name, sheet.names) for name, sheet in sheets.items()}
    choices.check(list(headings.values()))
    contents, faults = {}, []
    for name, sheet in sheets.items():
        groups = set(choices.groups_of(headings[name]))
        check_names(f'columns["{name}"]', set(only.get(name, ())) - groups, [headings[name]])
        ids = {key: id_column(sheet, column, remedy) for key, column in needed[name].items()}
        try:
            contents[name] = read_contents(
                sheet, headings[name], choices, ids, hint=_HINT, only=only.get(name)
            )
        except NotANumber as fault:  # A database has many such columns, so they come in one error.
            faults.append(NotANumber(str(fault), *(f"{name}.{own}" for own in fault.columns)))
    if faults:
        first = NotANumber.joined(faults)
        others = f" These columns have such values: {list(first.columns)}"
        raise ValueError(f"{first}{others if len(first.columns) > 1 else ''}")
    return contents


def _check_empty_rows(sheet: Sheet) -> None:
    """With no key to show it, a row of gaps cannot be told from a spreadsheet's empty row."""
    for part in sheet.parts if isinstance(sheet, TextSheet) else ():
        if part.empty_rows:
            raise ValueError(
                f"{part.label}, line {part.empty_rows[0]}: every value is empty, and the table has "
                "no key, so this may or may not be a row. Remove the line, or write \\N in it."
            )


def _link(
    contents: Mapping[str, Contents], links: Sequence[Reference]
) -> tuple[dict[str, Keys], dict[Reference, np.ndarray]]:
    """Each set's ids, and the row that each reference names, or -1 if it is empty."""
    ids, rows = dict[str, Keys](), dict[Reference, np.ndarray]()
    keyed = [name for name, table in contents.items() if _KEY in table.ids]
    for target in dict.fromkeys([*keyed, *(link.target for link in links)]):
        own = {x: contents[x.table].ids.pop(x.column) for x in links if x.target == target}
        key = contents[target].ids[_KEY] if target in contents else None
        if key is None:
            columns, ids[target] = distinct_ids(list(own.values()), _gaps(list(own.values())))
            own = dict(zip(own, columns, strict=True))
        else:
            check_filled(key)
            ids[target] = key.keys
        lookup = Lookup(ids[target])
        if key is not None:
            check_unique(key, lookup, "the key")
        place = f'"{target}"' if key is None else f'"{key.name}" of {key.sheet.label}'
        rows |= {link: _rows_named(column, lookup, place) for link, column in own.items()}
        if key is not None:
            check_declared(key, [rows[link] for link in own])
    return ids, {link: rows[link] for link in links}


def _gaps(columns: Sequence[KeyColumn]) -> set[str]:
    """The names that stand for no id. Among words, NA may be a name."""
    names = [name for x in columns if isinstance(x.keys, Coded) for name in x.keys.names]
    gaps = {name for name in names if name.lower() in MISSING}
    are_integers = spelled_integers([name for name in names if name not in gaps]) is not None
    return gaps if are_integers else {""}


def _rows_named(column: KeyColumn, lookup: Lookup, place: str) -> np.ndarray:
    rows = lookup.find(column.keys)
    is_unknown = rows < 0
    if isinstance(column.keys, Coded) and is_unknown.any():
        codes, names = column.keys
        is_unknown &= np.array([name.lower() not in MISSING for name in names])[codes]
    if is_unknown.any():
        row = int(is_unknown.argmax())
        raise ValueError(
            f'{column.sheet.where(row)}: "{column.name}" is {show_key(column.keys, row)}, which is not '
            f"in {place}; {is_unknown.sum()} of {len(rows)} references are unknown. Add the rows "
            "that they name, or empty them."
        )
    return rows


def _whole_rows(rows: Mapping[Reference, np.ndarray], table: str) -> np.ndarray | slice:
    """The rows of a table of edges that have both their ends."""
    senders, receivers = (own for link, own in rows.items() if link.table == table)
    is_whole = (senders >= 0) & (receivers >= 0)
    return slice(None) if is_whole.all() else np.flatnonzero(is_whole)


def _sets(
    contents: Mapping[str, Contents],
    ids: Mapping[str, Keys],
    rows: Mapping[Reference, np.ndarray],
    edges: Sequence[str],
) -> dict[str, NodeSet | EdgeSet]:
    sets: dict[str, NodeSet | EdgeSet] = {}
    for name in {*contents, *ids} - set(edges):
        table = contents.get(name)
        size = as_sizes(table.sheet.num_rows if table else length_of(ids[name]), "n_node")
        sets[name] = named_node_set(name, size, (table.features or None) if table else None)

    def add(names: tuple[str, str], ends: tuple[Index, Index], features: Any = None) -> None:
        size = as_sizes(len(ends[0].values), "n_edge")
        for name, (senders, receivers) in zip(names, (ends, ends[::-1]), strict=True):
            if name in sets:
                raise ValueError(f'there would be two sets called "{name}"; rename a table')
            sets[name] = named_edge_set(name, size, senders, receivers, features)

    for name in dict.fromkeys(edges):
        kept = _whole_rows(rows, name)
        first, second = (
            Index(x[kept], link.target) for link, x in rows.items() if link.table == name
        )
        add((name, f"rev_{name}"), (first, second), take_rows(contents[name].features, kept))
    for (name, column, target), own in rows.items():
        if name not in edges:
            names = f"{name}__{column}__{target}", f"{target}__rev_{column}__{name}"
            filled = np.flatnonzero(own >= 0)
            add(names, (Index(filled, name), Index(own[filled], target)))
    return sets
