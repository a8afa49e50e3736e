"""From the references between tables to the sets of a graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._core.features.index import Index
from ..._core.graphs.sets import EdgeSet, NodeSet, as_sizes, named_edge_set, named_node_set
from .._shared.assemble import take_rows
from .._shared.keys import MISSING, Coded, Keys, length_of, show_key, spelled_integers
from .contents import Contents
from .ids import check_declared, check_filled, check_unique, distinct_ids
from .lookup import Lookup
from .relations import KEY, Reference
from .slips import KeyColumn


def follow_references(
    contents: Mapping[str, Contents], links: Sequence[Reference]
) -> tuple[dict[str, Keys], dict[Reference, np.ndarray]]:
    """Each set's ids, and the row that each reference names, or -1 if it is empty."""
    ids, rows = dict[str, Keys](), dict[Reference, np.ndarray]()
    keyed = [name for name, table in contents.items() if KEY in table.ids]
    for target in dict.fromkeys([*keyed, *(link.target for link in links)]):
        own = [link for link in links if link.target == target]
        columns = [contents[link.table].ids.pop(link.role) for link in own]
        if target in contents:
            key = contents[target].ids[KEY]
            ids[target], found = key.keys, _rows_with_key(columns, key)
        else:
            columns, ids[target] = distinct_ids(columns, _gaps(columns))
            lookup = Lookup(ids[target])
            found = [_rows_named(column, lookup, f'"{target}"') for column in columns]
        rows.update(zip(own, found, strict=True))
    return ids, {link: rows[link] for link in links}


def _rows_with_key(columns: Sequence[KeyColumn], key: KeyColumn) -> list[np.ndarray]:
    """The rows that each column names, of the table that has this key."""
    check_filled(key)
    lookup = Lookup(key.keys)
    check_unique(key, lookup, "the key")
    rows = [_rows_named(column, lookup, f'"{key.name}" of {key.sheet.label}') for column in columns]
    check_declared(key, rows)
    return rows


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
            f'{column.sheet.where(row)}: "{column.name}" is {show_key(column.keys, row)}, which is '
            f"not in {place}; {is_unknown.sum()} of {len(rows)} references are unknown. Add the "
            "rows that they name, or empty them."
        )
    return rows


def whole_rows(rows: Mapping[Reference, np.ndarray], table: str) -> np.ndarray | slice:
    """The rows of a table of edges that have both their ends."""
    senders, receivers = (own for link, own in rows.items() if link.table == table)
    is_whole = (senders >= 0) & (receivers >= 0)
    return slice(None) if is_whole.all() else np.flatnonzero(is_whole)


def sets_of_tables(
    contents: Mapping[str, Contents],
    ids: Mapping[str, Keys],
    rows: Mapping[Reference, np.ndarray],
    edges: Sequence[str],
) -> dict[str, NodeSet | EdgeSet]:
    sets: dict[str, NodeSet | EdgeSet] = {}
    for name in {*contents, *ids} - set(edges):
        if name in contents:
            num_rows, features = contents[name].sheet.num_rows, contents[name].features
        else:
            num_rows, features = length_of(ids[name]), {}
        sets[name] = named_node_set(name, as_sizes(num_rows, "n_node"), features or None)

    def add(name: str, senders: Index, receivers: Index, features: dict[str, Any] | None) -> None:
        if name in sets:
            raise ValueError(f'there would be two sets called "{name}"; rename a table')
        size = as_sizes(len(senders.values), "n_edge")
        sets[name] = named_edge_set(name, size, senders, receivers, features)

    for name in dict.fromkeys(edges):
        kept = whole_rows(rows, name)
        first, second = (Index(rows[x][kept], x.target) for x in rows if x.table == name)
        edge_features = take_rows(contents[name].features, kept)
        add(name, first, second, edge_features)
        add(f"rev_{name}", second, first, edge_features)
    for (table, column, target), own in rows.items():
        if table not in edges:
            filled = np.flatnonzero(own >= 0)
            first, second = Index(filled, table), Index(own[filled], target)
            add(f"{table}__{column}__{target}", first, second, None)
            add(f"{target}__rev_{column}__{table}", second, first, None)
    return sets
