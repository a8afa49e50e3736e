"""Graphs side by side as one, with sets such as `"left/nodes"`, and taking them apart again.

The graphs that lie side by side are the *members*, which users' messages call parts.
"""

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
from ..contents import DatasetContents
from ..metadata.metadata import Metadata

T = TypeVar("T")


def zipped(members: Mapping[str, DatasetContents]) -> DatasetContents:
    columns = _zip_columns({key: member.columns for key, member in members.items()})
    for member in members.values():
        if search := member.metadata.search:
            raise search.refusal("it cannot be zipped")
    return DatasetContents(
        columns, _zip_metadata({key: member.metadata for key, member in members.items()})
    )


def unzipped(contents: DatasetContents) -> dict[str, DatasetContents]:
    if search := contents.metadata.search:
        raise search.refusal("it cannot be unzipped")
    columns = contents.columns.on_host()
    skeletons = _member_skeletons(columns.table.schema)
    members = {}
    for key, skeleton in skeletons.items():
        metadata = _member_metadata(contents.metadata, key, list(skeletons))
        members[key] = DatasetContents(regroup_columns([columns], skeleton), metadata)
    return members


def _zip_columns(members: Mapping[str, GraphColumns]) -> GraphColumns:
    if not members:
        raise ValueError('zip needs datasets by name, as in {"left": a, "right": b}, and got none')
    for key in members:
        if not isinstance(key, str) or not key or "/" in key:
            raise ValueError(f'the name of a part is a string with no "/", got {key!r}')
    lengths = {key: len(member) for key, member in members.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"zip needs datasets of one length, and their lengths are {lengths}; "
            "choose the graphs of each part with subset"
        )
    sources = [member.on_host() for member in members.values()]
    sets, globals_ = dict[str, Any](), dict[str, Any]()
    for key, skeleton in zip(members, skeletons_of(sources), strict=True):
        own_sets, globals_[key] = with_sets_renamed(skeleton, functools.partial(_under, key))
        sets |= own_sets
    return regroup_columns(sources, (sets, globals_))


def _zip_metadata(members: Mapping[str, Metadata]) -> Metadata:
    """Names get their member's in front. A split keeps its name if all members have the same."""
    splits = dict[str, Array]()
    for key, member in members.items():
        for name, ids in member.splits.items():
            others = [other.splits.get(name) for other in members.values()]
            is_shared = all(other is not None and np.array_equal(ids, other) for other in others)
            splits[name if is_shared else f"{key}/{name}"] = np.asarray(ids)
    info = _prefixed({key: member.info for key, member in members.items()})
    attrs = _prefixed({key: json.loads(member.attrs) for key, member in members.items()})
    row_splits = {
        f"{key}/{name}": split._replace(into=f"{key}/{split.into}")
        for key, member in members.items()
        for name, split in member.row_splits.items()
    }
    return Metadata(splits, info, json.dumps(attrs), row_splits=row_splits)


def _prefixed(members: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
    return {
        f"{key}/{name}": value for key, member in members.items() for name, value in member.items()
    }


@functools.lru_cache(maxsize=64)
def member_takers(schema: Schema) -> dict[str, Callable[[Graph], Graph]]:
    """For each member, a function that takes it out of a graph of this zipped schema."""
    return {key: graph_regrouper(skeleton) for key, skeleton in _member_skeletons(schema).items()}


def _member_skeletons(schema: Schema) -> dict[str, Skeleton]:
    """For each member of a zipped schema, its skeleton under the names that it had before."""
    sets, globals_ = schema.skeleton
    keys = sorted({name.partition("/")[0] for name in sets if "/" in name})
    if not keys:
        raise ValueError(
            f'unzip needs sets with names such as "left/nodes", as Dataset.zip makes them, '
            f"and the sets are {list(sets)}"
        )
    members = {}
    for key in keys:
        own_sets = {name: rows for name, rows in sets.items() if name.startswith(f"{key}/")}
        own_globals = globals_.get(key) if isinstance(globals_, dict) else None
        members[key] = with_sets_renamed((own_sets, own_globals), functools.partial(_within, key))
    return members


def _under(key: str, name: str) -> str:
    return f"{key}/{name}"


def _within(key: str, name: str) -> str:
    if not name.startswith(f"{key}/"):
        raise ValueError(
            f'the part "{key}" has an Index into "{name}", so it is no graph on its own; '
            'keep links between the parts in a set of their own, with no "/" in its name'
        )
    return name.removeprefix(f"{key}/")


def _member_metadata(metadata: Metadata, key: str, keys: list[str]) -> Metadata:
    """What belongs to the member `key` of these `keys`, and what belongs to none of them."""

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
