"""Graphs side by side as one, with sets such as `"left/nodes"`, and taking them apart again."""

import functools
import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from ..._core.arrays import Array
from ..._core.graphs.graph import Graph
from ..._core.graphs.schema import Schema
from ..._core.tables.columns import GraphColumns
from ..._core.tables.regroup import (
    Skeleton,
    graph_regrouper,
    regroup_columns,
    skeletons_of,
    with_sets_renamed,
)
from ..metadata.metadata import Metadata

T = TypeVar("T")


def zip_columns(parts: Mapping[str, GraphColumns]) -> GraphColumns:
    if not parts:
        raise ValueError('zip needs datasets by name, as in {"left": a, "right": b}, and got none')
    for key in parts:
        if not isinstance(key, str) or not key or "/" in key:
            raise ValueError(f'the name of a part is a string with no "/", got {key!r}')
    lengths = {key: len(part) for key, part in parts.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"zip needs datasets of one length, and their lengths are {lengths}; "
            "choose the graphs of each part with subset"
        )
    sources = [part.on_host() for part in parts.values()]
    sets, globals_ = dict[str, Any](), dict[str, Any]()
    for key, skeleton in zip(parts, skeletons_of(sources), strict=True):
        own_sets, globals_[key] = with_sets_renamed(skeleton, f"{key}/".__add__)
        sets |= own_sets
    return regroup_columns(sources, (sets, globals_))


def zip_metadata(parts: Mapping[str, Metadata]) -> Metadata:
    """Names get their part's in front. A split keeps its name if it is the same in all parts."""
    splits = dict[str, Array]()
    for key, part in parts.items():
        for name, ids in part.splits.items():
            others = [other.splits.get(name) for other in parts.values()]
            is_shared = all(other is not None and np.array_equal(ids, other) for other in others)
            splits[name if is_shared else f"{key}/{name}"] = np.asarray(ids)
    info = _prefixed({key: part.info for key, part in parts.items()})
    attrs = _prefixed({key: json.loads(part.attrs) for key, part in parts.items()})
    row_splits = {
        f"{key}/{name}": split._replace(into=f"{key}/{split.into}")
        for key, part in parts.items()
        for name, split in part.row_splits.items()
    }
    return Metadata(splits, info, json.dumps(attrs), row_splits=row_splits)


def _prefixed(parts: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
    return {f"{key}/{name}": value for key, part in parts.items() for name, value in part.items()}


@functools.lru_cache(maxsize=64)
def part_takers(schema: Schema) -> dict[str, Callable[[Graph], Graph]]:
    """For each part, a function that takes it out of a graph of this zipped schema."""
    return {key: graph_regrouper(skeleton) for key, skeleton in part_skeletons(schema).items()}


def part_skeletons(schema: Schema) -> dict[str, Skeleton]:
    """For each part of a zipped schema, its skeleton under the names that it had before."""
    sets, globals_ = schema.skeleton
    keys = sorted({name.partition("/")[0] for name in sets if "/" in name})
    if not keys:
        raise ValueError(
            f'unzip needs sets with names such as "left/nodes", as Dataset.zip makes them, '
            f"and the sets are {list(sets)}"
        )
    parts = {}
    for key in keys:
        own_sets = {name: rows for name, rows in sets.items() if name.startswith(f"{key}/")}
        own_globals = globals_.get(key) if isinstance(globals_, dict) else None
        parts[key] = with_sets_renamed((own_sets, own_globals), functools.partial(_within, key))
    return parts


def _within(key: str, name: str) -> str:
    if not name.startswith(f"{key}/"):
        raise ValueError(
            f'the part "{key}" has an Index into "{name}", so it is no graph on its own; '
            'keep links between the parts in a set of their own, with no "/" in its name'
        )
    return name.removeprefix(f"{key}/")


def part_metadata(metadata: Metadata, key: str, keys: list[str]) -> Metadata:
    """What belongs to the part `key` of these `keys`, and what belongs to none of them."""

    def own(named: Mapping[str, T]) -> dict[str, T]:
        prefixes = tuple(f"{other}/" for other in keys)
        shared = {name: value for name, value in named.items() if not name.startswith(prefixes)}
        names = [name for name in named if name.startswith(f"{key}/")]
        return shared | {name.removeprefix(f"{key}/"): named[name] for name in names}

    attrs = json.dumps(own(json.loads(metadata.attrs)))
    row_splits = {
        name.removeprefix(f"{key}/"): split._replace(into=split.into.removeprefix(f"{key}/"))
        for name, split in metadata.row_splits.items()
        if split.into.startswith(f"{key}/")
    }
    return Metadata(
        own(metadata.splits), own(metadata.info), attrs, metadata.source_ids, row_splits
    )
