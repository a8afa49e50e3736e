"""Checking what users pass to the samplers and to `split_edges`."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._core.arrays import ArrayLike, as_count, describe, is_array
from .._core.graph import Graph
from .._core.schema import Schema
from .._core.table import Table
from .._data.dataset import Dataset, dataset_columns, node_splits_of
from .index import pair_keys
from .recipe import SEEDS

Fanouts: TypeAlias = Sequence[int] | Mapping[str, Sequence[int]]

ALL_EDGES = -1
_MANY_ROWS = 32


def as_one_graph(graph: Graph | Dataset, function: str) -> Dataset:
    if not isinstance(graph, (Graph, Dataset)):
        raise TypeError(f"{function} needs a Graph or a Dataset, got {type(graph).__name__}")
    data = graph if isinstance(graph, Dataset) else Dataset(graph)
    if len(data) != 1:
        raise ValueError(
            f"{function} works on one graph, and got {len(data)}; pick one with "
            "data.subset([number]), or give many small graphs straight to a Loader"
        )
    return data


def table_of(data: Dataset) -> Table:
    """The columns of a dataset of one graph. They are views, so a store stays memory-mapped."""
    return dataset_columns(data, "a sampler").on_host().gather()


def end_sets(schema: Schema, name: str) -> tuple[str, str]:
    """The sets that the senders and the receivers of an edge set point into."""
    edges = schema.skeleton[0][name]
    return edges.senders.into, edges.receivers.into


def ends_of(table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The senders and the receivers of an edge set."""
    first = next(field for field in table.schema.fields if field.owner == name).columns[0]
    return np.asarray(table.columns[first]), np.asarray(table.columns[first + 1])


def check_schema(schema: Schema) -> None:
    """Refuse what a sample cannot carry."""
    if SEEDS in schema.sets:
        raise ValueError(f'a sample has a set "{SEEDS}" of its own; rename the one in the graph')
    for field in schema.fields:
        into = schema.columns[field.columns[0]].into
        if field.kind == "index" and field.path is not None:
            raise ValueError(
                f'"{field.label}" is an Index into "{into}", and the rows that it points at may '
                "not be drawn. Drop it, keep its .values as plain integers, or make it an edge set."
            )
        if field.kind == "index" and into in schema.edge_sets:
            raise ValueError(
                f'"{field.label}" points into the edge set "{into}", and only edges between nodes '
                f'can be sampled; drop "{field.owner}", and add it to the batches if you need it'
            )


def check_node_set(schema: Schema, name: str) -> None:
    if name in schema.edge_sets:
        raise ValueError(f'"{name}" is an edge set; use a LinkSampler, or name a node set')
    if name not in schema.sets:
        node_sets = [own for own in schema.sets if own not in schema.edge_sets]
        raise ValueError(f"there is no set {name!r}; pass name= with one of {node_sets}")


def check_edge_sets(schema: Schema, name: str, reverse: str | None) -> None:
    for own in (name,) if reverse is None else (name, reverse):
        if own not in schema.edge_sets:
            raise ValueError(f"there is no edge set {own!r}; name one of {list(schema.edge_sets)}")
    if reverse is not None and end_sets(schema, reverse) != end_sets(schema, name)[::-1]:
        ends = ('"{}" to "{}"'.format(*end_sets(schema, own)) for own in (reverse, name))
        raise ValueError(
            f'"{reverse}" goes from {next(ends)}, so it cannot hold the reverses of "{name}", '
            f"which goes from {next(ends)}"
        )


def warn_of_mirrors(table: Table, name: str, others: Iterable[str]) -> None:
    """Warn if one of some edge sets is the set `name` turned around, edge by edge."""
    schema, (senders, receivers) = table.schema, ends_of(table, name)
    for other in others:
        if (
            other == name
            or not len(senders)
            or end_sets(schema, other) != end_sets(schema, name)[::-1]
        ):
            continue
        if all(map(np.array_equal, ends_of(table, other), (receivers, senders))):
            warnings.warn(
                f'"{other}" holds the reverse of every edge in "{name}", so it would give the '
                f'links away; pass reverse="{other}"',
                stacklevel=3,
            )


def warn_of_copies(table: Table, name: str, others: Iterable[str]) -> None:
    """Warn if one of some edge sets has many links of `name`, which are hidden only there."""
    schema, (senders, receivers) = table.schema, ends_of(table, name)
    rows = slice(None, None, max(len(senders) // 1000, 1))
    links = np.unique(pair_keys(senders[rows], receivers[rows]))
    if len(links) < _MANY_ROWS:
        return
    num_pairs = math.prod(int(table.sizes[end].sum()) for end in end_sets(schema, name))
    for other in others:
        if other == name or end_sets(schema, other) != end_sets(schema, name):
            continue
        starts, ends = ends_of(table, other)
        near = np.isin(starts, senders[rows])
        share = np.isin(links, pair_keys(starts[near], ends[near])).mean()
        if share >= 0.25 + len(starts) / num_pairs:  # A dense set has many of them by chance.
            warnings.warn(
                f'"{other}" has about {share:.0%} of the links in "{name}" too, and they are not '
                f'hidden there. To hide them, pass the links as pairs, with name="{other}".',
                stacklevel=3,
            )


def sets_with_links(schema: Schema, name: str, reverse: str | None) -> tuple[set[str], set[str]]:
    """The edge sets that may hold a link of `name`, and those that may hold its reverse."""
    mirrors = set() if reverse is None else {reverse}
    sends, receives = end_sets(schema, name)
    if sends == receives:
        return {name} | mirrors, {name} | mirrors
    return {name}, mirrors


def checked_fanouts(fanouts: Fanouts, edge_sets: Sequence[str]) -> dict[str, list[int]]:
    """A list for each edge set, all of one length."""
    if not isinstance(fanouts, Mapping):
        return dict.fromkeys(edge_sets, _checked_list(fanouts, "fanouts"))
    for name in fanouts:
        if name not in edge_sets:
            raise ValueError(f"fanouts names {name!r}, but the edge sets are {list(edge_sets)}")
    if absent := [name for name in edge_sets if name not in fanouts]:
        raise ValueError(f"fanouts has no list for {absent}; give zeros to leave an edge set out")
    lists = {name: _checked_list(fanouts[name], f'the fanouts of "{name}"') for name in edge_sets}
    hops = {name: len(own) for name, own in lists.items()}
    if len(set(hops.values())) > 1:
        raise ValueError(
            f"the lists of fanouts differ in length, {hops}; give a 0 for each hop that an edge "
            "set sits out"
        )
    return lists


def _checked_list(fanouts: Any, what: str) -> list[int]:
    if np.ndim(fanouts) != 1:
        raise TypeError(f"{what} must be a list with a number for each hop, got {fanouts!r}")
    return [as_count(fanout, f"each of {what} (-1 takes all)", ALL_EDGES) for fanout in fanouts]


def rows_of_split(data: Dataset, split: str, name: str) -> np.ndarray:
    splits = node_splits_of(data)
    if split not in splits:
        raise KeyError(f"there is no split of nodes called {split!r}; they are {list(splits)}")
    into = splits[split].into
    if into != name:
        raise ValueError(f'the split {split!r} lists rows of "{into}", so pass name="{into}"')
    return splits[split].rows


def checked_rows(ids: ArrayLike | range | None, name: str, count: int) -> np.ndarray:
    """Row numbers in a set of `count` rows, from row numbers, a mask, or `None` for all."""
    array = np.arange(count) if ids is None else np.asarray(ids)
    if array.dtype == bool and array.shape == (count,):
        array = array.nonzero()[0]
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(
            f'ids must be a vector of row numbers in "{name}", or a mask for all its {count} rows, '
            f"got {describe(array)}"
        )
    if len(array) == count >= _MANY_ROWS and (array.min(), array.max()) == (0, 1):
        warnings.warn(
            f"ids has a 0 or a 1 for each of the {count} rows, so every seed is row 0 or row 1; "
            "if it is a mask, pass it as bools",
            stacklevel=3,
        )
    return _in_range(array, "ids[{}]", name, count)


def as_links(ids: Any) -> np.ndarray | None:
    """Row numbers, a mask or pairs as an array. A tuple of two arrays is senders and receivers."""
    if isinstance(ids, Mapping):
        raise TypeError(f"ids is a dict with the keys {list(ids)}; pass one of its values")
    if isinstance(ids, tuple) and len(ids) == 2 and all(is_array(x) and x.ndim == 1 for x in ids):
        if len(ids[0]) != len(ids[1]):
            raise ValueError(f"ids has {len(ids[0])} senders and {len(ids[1])} receivers")
        return np.stack(ids, axis=1)
    return None if ids is None else np.asarray(ids)


def checked_pairs(
    pairs: np.ndarray, sets: Sequence[str], num_rows: Mapping[str, int]
) -> np.ndarray:
    if pairs.shape[1] != 2 or (pairs.size and pairs.dtype.kind not in "iu"):
        hint = "; transpose it" if len(pairs) == 2 != pairs.shape[1] else ""
        raise TypeError(
            "pairs must be integers of shape [links, 2], with a sender and a receiver in each row, "
            f"got {describe(pairs)}{hint}"
        )
    ends = [_in_range(pairs[:, i], f"ids[{{}}, {i}]", x, num_rows[x]) for i, x in enumerate(sets)]
    return np.stack(ends, axis=1)


def _in_range(rows: np.ndarray, label: str, name: str, count: int) -> np.ndarray:
    stray = np.flatnonzero((rows < 0) | (rows >= count))
    if stray.size:
        raise IndexError(
            f'{label.format(stray[0])} is {rows[stray[0]]}, and the rows of "{name}" are numbered '
            f"from 0 to {count - 1}"
        )
    return rows.astype(np.int32)
