"""Checking what users pass to the samplers and to `split_edges`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..._core.arrays import ArrayLike, as_count, check_unmasked, describe, is_array
from ..._core.graphs.schema import SEEDS, Schema
from ..._data.dataset import Dataset, node_splits_of
from .one_graph import end_sets, may_hold_links

Fanouts: TypeAlias = Sequence[int] | Mapping[str, Sequence[int]]
EdgeSetNames: TypeAlias = str | Sequence[str] | None

ALL_EDGES = -1

# From this many rows on, a 0 or a 1 for each row is taken for a mask. It takes more if they are all
# alike, since one row may be a seed many times.
_MASK_ROWS, _UNIFORM_MASK_ROWS = 4, 32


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


def check_receives_edges(schema: Schema, name: str, fanouts: Mapping[str, list[int]]) -> None:
    """Refuse to draw neighbours for a set of nodes that can have none."""
    ends = {own: end_sets(schema, own) for own in fanouts}
    if not any(map(any, fanouts.values())) or any(into == name for _, into in ends.values()):
        return
    sent = next((own for own in ends if ends[own][0] == name), None)
    arguments = "" if sent is None else f'(graph, "{sent}", as_set="rev_{sent}")'
    raise ValueError(
        f'nodes draw the edges that they receive, and no edge set goes into "{name}", so every '
        f"sample would be empty. Add one, as with gp.add_reverse_edges{arguments}, or pass "
        "fanouts=[] for the seeds alone."
    )


def names_in(names: EdgeSetNames) -> tuple[str, ...]:
    if names is None:
        return ()
    return (names,) if isinstance(names, str) else tuple(names)


def checked_reverse(schema: Schema, name: str, reverse: EdgeSetNames) -> EdgeSetNames:
    """Check an edge set and its `reverse`. The result is `None`, a name, or several in order."""
    if not (reverse is None or isinstance(reverse, Iterable)):
        raise TypeError(f"reverse takes the name of an edge set, several, or (); got {reverse!r}")
    names = names_in(reverse)
    for own in (name, *names):
        if own not in schema.edge_sets:
            raise ValueError(f"there is no edge set {own!r}; name one of {list(schema.edge_sets)}")
        if not may_hold_links(schema, own, name):
            raise ValueError(
                f'"{own}" goes from {_course(schema, own)}, so it cannot hold the reverses of '
                f'"{name}", which goes from {_course(schema, name)}'
            )
    distinct = tuple(sorted(set(names)))
    if not distinct:
        return None
    return distinct[0] if len(distinct) == 1 else distinct


def _course(schema: Schema, name: str) -> str:
    sends, receives = end_sets(schema, name)
    return f'"{sends}" to "{receives}"'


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
    return in_range(splits[split].rows, "ids[{}]", name, int(data.sizes[name][0]))


def checked_rows(ids: ArrayLike | range | None, name: str, count: int) -> np.ndarray:
    """Row numbers in a set of `count` rows, from row numbers, a mask, or `None` for all."""
    check_unmasked(ids, "ids")
    array = np.arange(count) if ids is None else np.asarray(ids)
    if array.dtype == bool and array.shape == (count,):
        array = array.nonzero()[0]
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(
            f'ids must be a vector of row numbers in "{name}", or a mask for all its {count} rows, '
            f"got {describe(array)}"
        )
    is_like_mask = len(array) == count >= _MASK_ROWS and array.min() >= 0 and array.max() <= 1
    if is_like_mask and (array.min() < array.max() or count >= _UNIFORM_MASK_ROWS):
        raise ValueError(
            f'ids has a 0 or a 1 for each of the {count} rows of "{name}", so as row numbers it '
            "would make every seed row 0 or row 1; pass a mask as bools, with ids.astype(bool)"
        )
    return in_range(array, "ids[{}]", name, count)


def as_links(ids: Any) -> np.ndarray | None:
    """Row numbers, a mask or pairs as an array. A tuple of two arrays is senders and receivers."""
    check_unmasked(ids, "ids")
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
    ends = [in_range(pairs[:, i], f"ids[{{}}, {i}]", x, num_rows[x]) for i, x in enumerate(sets)]
    return np.stack(ends, axis=1)


def in_range(rows: np.ndarray, label: str, name: str, count: int) -> np.ndarray:
    """`label` has a `{}` for each axis of `rows`."""
    stray = np.argwhere((rows < 0) | (rows >= count))
    if stray.size:
        raise IndexError(
            f'{label.format(*stray[0])} is {rows[tuple(stray[0])]}, and the rows of "{name}" are '
            f"numbered from 0 to {count - 1}"
        )
    return rows.astype(np.int32)
