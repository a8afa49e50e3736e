"""The sets and features that a sampler's batches have."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from ..._core.arrays import PyTree, read_only
from ..._core.features.index import Index
from ..._core.features.trees import as_features, is_compound, label_of, named_leaves
from ..._core.graphs.schema import SEEDS, Schema, schema_of_skeleton
from ..._core.graphs.sets import EdgeSet, NodeSet
from ..._core.tables.convert import to_graph
from ..._core.tables.table import Table, first_graphs, total_rows_by_axis
from ..inputs.one_graph import sets_of_seeds
from ..inputs.request import Request
from ..timing.ages import AGE

_OF_NODES, _OF_LINKS = ("id", "thinned", "node"), ("id", "thinned", "label", "senders", "receivers")


class Blank(NamedTuple):
    """What batches are filled from.

    Attributes:
        table: It has the batches' schema and dtypes, and the features whose rows are copied, whole.
        features: The numbers of the columns that hold those features.
        brought: The keys of the seeds' features that have the rows of their edge set.
    """

    table: Table
    features: list[int]
    brought: tuple[str, ...]


def checked_features(features: Any, count: int, *, is_links: bool) -> dict[str, PyTree]:
    """A copy of what the user has given for `count` seeds."""
    if features is None:
        return {}
    if not isinstance(features, Mapping) or not all(isinstance(key, str) for key in features):
        raise TypeError(
            'features takes a dict with a row for each seed, as in {"target": y}, and got '
            f"{list(features) if isinstance(features, Mapping) else type(features).__name__}"
        )
    if taken := [key for key in features if key in (_OF_LINKS if is_links else _OF_NODES)]:
        raise ValueError(f'"{SEEDS}" has a "{taken[0]}" of its own; give that feature another name')
    given = as_features(dict(features), SEEDS)
    for path, leaf in named_leaves(given):
        label = label_of(SEEDS, path)
        if is_compound(leaf):
            raise TypeError(
                f'the features of seeds must be dense arrays, and "{label}" is {leaf!r}'
            )
        if len(leaf) != count:
            fault = "has none" if len(leaf) < count else "is one too many"
            raise ValueError(
                f'"{label}" has {len(leaf)} rows for {count} seeds, so row {min(len(leaf), count)} '
                f"{fault}; give a row for each of ids, as with y[ids]"
            )
    copies: dict[str, PyTree] = jax.tree.map(lambda leaf: read_only(np.array(leaf)), given)
    return copies


def brought_by_links(features: PyTree, time: str | None) -> dict[str, PyTree]:
    """Of an edge set's features, those that its rows bring as seeds, by their names there.

    A ragged or sparse one would need a size in the budget, and a `time` has no use.
    """
    is_named = isinstance(features, Mapping) and all(isinstance(key, str) for key in features)
    brought = {}
    for key, tree in features.items() if is_named else [("edge", features)]:
        leaves = jax.tree.leaves(tree, is_leaf=is_compound)
        if leaves and key != time and not any(map(is_compound, leaves)):
            brought[f"edge_{key}" if key in _OF_LINKS else key] = tree
    return brought


def blank_of(source: Table, request: Request) -> Blank:
    schema, name, time = source.schema, request.name, request.time
    brought = {}
    if request.ids.ndim == 1 and name in schema.edge_sets:
        brought = brought_by_links(_dense_features(source, name), time.get(name))
        brought = {key: tree for key, tree in brought.items() if key not in request.features}
    given = {**brought, **request.features}
    batches = _schema_of_batches(source, request, given)

    kept = (f for f in schema.fields if f.owner not in time or f.path != (time[f.owner],))
    own = (source.columns[number] for field in kept for number in field.columns)
    of_seeds: dict[Any, Any] = dict(named_leaves(given))
    columns, features = list[Any](), list[int]()
    for field in batches.fields:
        for number in field.columns:
            if field.owner == SEEDS:
                array = of_seeds.get(field.path)
                dtype: type = bool if field.path in (("label",), ("thinned",)) else np.int32
            elif field.owner in time and field.path == (AGE,):
                array, dtype = None, np.float32
            else:
                array, dtype = next(own), np.int32
            if array is not None and batches.columns[number].into is None:
                features.append(number)
            else:
                array = np.zeros(0, dtype)
            columns.append(array)
    return Blank(Table(batches, {}, columns, source.widths, local=False), features, tuple(brought))


def _dense_features(table: Table, name: str) -> PyTree:
    """A set's features, whole. A ragged or sparse one stands as its skeleton."""
    fields = {field.leaves.start: field for field in table.schema.fields}
    return jax.tree.map(
        lambda leaf: leaf if is_compound(leaf) else table.columns[fields[leaf].columns[0]],
        table.schema.skeleton[0][name].features,
        is_leaf=is_compound,
    )


def _schema_of_batches(source: Table, request: Request, of_seeds: Mapping[str, PyTree]) -> Schema:
    """It is made from sets of no rows."""
    (sets, globals_), none = source.schema.skeleton, np.zeros(0, np.int32)
    sets = dict(sets)
    if request.time:
        empty = first_graphs(source, 0)
        graph = to_graph(empty, total_rows_by_axis(empty))
        for name, time in request.time.items():
            kept = {key: tree for key, tree in graph.sets[name].features.items() if key != time}
            sets[name] = graph.sets[name].replace(features=kept | {AGE: none})

    ends = [Index(none, name) for name in sets_of_seeds(source.schema, request.name)]
    features = jax.tree.map(lambda _: none, {**of_seeds, "id": none, "thinned": none})
    if len(ends) == 1:
        sets[SEEDS] = NodeSet(0, features | {"node": ends[0]})
    else:
        sets[SEEDS] = EdgeSet(0, ends[0], ends[1], features | {"label": none})
    return schema_of_skeleton((sets, globals_))
