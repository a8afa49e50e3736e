"""Telling from the arrays alone whether a user's function has left rows in their order."""

import numpy as np

from .._core.tables.table import Table


def why_rows_may_have_moved(name: str, before: Table, after: Table) -> str | None:
    """It is `None` if the set `name` of one graph shows that its rows have kept their numbers.

    That takes a feature which tells rows apart and is unchanged, or edges which have only been
    added to or dropped. New rows may follow the old ones.
    """
    count = int(before.sizes[name][0])
    if name not in after.schema.sets or name in after.schema.edge_sets:
        return "there is no such node set"
    if after.sizes[name][0] < count:
        return f"it has {after.sizes[name][0]} rows in place of {count}"
    old, new = _features(before, name), _features(after, name)
    old = {label: rows for label, rows in old.items() if not _are_same(rows[1:], rows[:-1])}
    new = {label: rows[:count] for label, rows in new.items()}
    for label, rows in old.items():
        if label in new and is_shuffled(rows, new[label]):
            return f'"{label}" has its rows in another order'
    if any(_are_same(rows, other) for rows in old.values() for other in new.values()):
        return None
    links, new_links = _links(before, name), _links(after, name)
    if any(_one_holds_the_other(links[key], new_links[key]) for key in links.keys() & new_links):
        return None
    return "no feature or edge shows that they are in the same order" if old or links else None


def is_shuffled(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether two arrays have the same rows, and in another order."""
    if (before.shape, before.dtype) != (after.shape, after.dtype) or _are_same(before, after):
        return False
    old, new = _whole_rows(before), _whole_rows(after)
    return bool((new == old[0]).any()) and np.array_equal(np.sort(old), np.sort(new))


def _are_same(a: np.ndarray, b: np.ndarray) -> bool:
    """The bits are compared, so that NaN equals itself."""
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    return a.size == 0 or np.array_equal(_whole_rows(a), _whole_rows(b))


def _whole_rows(array: np.ndarray) -> np.ndarray:
    """A vector whose items are the bytes of each row."""
    rows = np.ascontiguousarray(array).reshape(len(array), -1)
    return rows.view(f"V{rows[0].nbytes}").ravel()


def _features(table: Table, name: str) -> dict[str, np.ndarray]:
    fields = [f for f in table.schema.fields if f.owner == name and f.kind == "dense"]
    return {field.label: np.asarray(table.columns[field.columns[0]]) for field in fields}


def _links(table: Table, name: str) -> dict[str, np.ndarray]:
    """For each set that has edges with an end in the set `name`, a number for each edge."""
    links = {}
    for edges in table.schema.edge_sets:
        ends = [f.columns[0] for f in table.schema.fields if f.owner == edges and f.path is None]
        senders, receivers = (np.asarray(table.columns[end]) for end in ends)
        touches = name in (table.schema.columns[end].into for end in ends)
        if touches and senders.ndim == receivers.ndim == 1 and senders.size:
            links[edges] = (senders.astype(np.int64) << 32) + receivers
    return links


def _one_holds_the_other(a: np.ndarray, b: np.ndarray) -> bool:
    return np.array_equal(a, b[: len(a)]) or bool(np.isin(a, b).all() or np.isin(b, a).all())
