"""The same arrays under another schema, with no copy.

A *skeleton* is a graph's `(sets, globals)` with each array's number in its place. To rename, drop
or combine features, edit skeletons, and then have the arrays follow their numbers.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from ..arrays import Array, PyTree
from ..features.index import Index
from ..frozen import unchecked
from ..graphs.graph import Graph, leaf_picker
from ..graphs.schema import GLOBALS, Field, Schema, schema_for
from ..graphs.sets import EdgeSet, placeholder_node_set
from .columns import GraphColumns
from .table import Table

Skeleton: TypeAlias = tuple[dict[str, Any], PyTree]


def skeletons_of(sources: Sequence[GraphColumns]) -> list[Skeleton]:
    """Each source's skeleton, numbered on from the one before, as `regroup_columns` needs."""
    return [
        jax.tree.map(functools.partial(operator.add, first), source.table.schema.skeleton)
        for first, source in _with_first_numbers(sources)
    ]


def _with_first_numbers(sources: Sequence[GraphColumns]) -> list[tuple[int, GraphColumns]]:
    firsts = np.cumsum([0, *(source.table.schema.num_leaves for source in sources)]).tolist()
    return list(zip(firsts, sources, strict=False))


def features_in(skeleton: Skeleton, name: str) -> PyTree:
    sets, globals_ = skeleton
    return globals_ if name == GLOBALS else sets[name].features


def with_features_in(skeleton: Skeleton, name: str, features: PyTree) -> Skeleton:
    sets, globals_ = skeleton
    if name == GLOBALS:
        return sets, features
    if isinstance(sets[name], EdgeSet):
        rows: Any = unchecked(EdgeSet, **{**vars(sets[name]), "features": features})
    else:
        rows = placeholder_node_set(features, sizes=sets[name].sizes)
    return {**sets, name: rows}, globals_


def with_sets_renamed(skeleton: Skeleton, rename: Callable[[str], str]) -> Skeleton:
    """Each `Index` follows the set that it points into."""

    def follow(leaf: Any) -> Any:
        if not isinstance(leaf, Index):
            return leaf
        return unchecked(Index, values=leaf.values, into=rename(leaf.into))

    sets, globals_ = jax.tree.map(follow, skeleton, is_leaf=lambda leaf: isinstance(leaf, Index))
    return {rename(name): rows for name, rows in sets.items()}, globals_


def graph_regrouper(skeleton: Skeleton) -> Callable[[Graph], Graph]:
    """From a graph to the one for a skeleton that was made from its own. Its padding stays."""
    numbers, treedef = jax.tree.flatten(skeleton)
    return leaf_picker(schema_for(treedef), numbers)


def regroup_columns(sources: Sequence[GraphColumns], skeleton: Skeleton) -> GraphColumns:
    """The columns for a skeleton that was made from `skeletons_of(sources)`.

    The sources are on the host. Whatever ends up in one set must have the same sizes.
    """
    numbers, treedef = jax.tree.flatten(skeleton)
    schema: Schema = schema_for(treedef)
    set_at, field_at = (
        dict[int, tuple[GraphColumns, str]](),
        dict[int, tuple[GraphColumns, Field]](),
    )
    for first, source in _with_first_numbers(sources):
        old = source.table.schema
        set_at |= {first + leaf: (source, name) for name, leaf in old.size_leaves.items()}
        field_at |= {first + field.leaves.start: (source, field) for field in old.fields}

    sizes, starts, own_starts = dict[str, Array](), dict[str, Array](), dict[int, Array]()
    columns, widths = list[Array](), list[Array]()
    for field in schema.fields:
        source, old_field = field_at[numbers[field.leaves.start]]
        table = source.table
        for new, was in zip(field.columns, old_field.columns, strict=True):
            axis, where = schema.columns[new].axis, source.starts_of_column(was)
            columns.append(table.columns[was])
            if axis not in sizes:
                sizes[axis], starts[axis] = table.sizes[table.schema.columns[was].axis], where
            elif not np.array_equal(where, starts[axis]):
                own_starts[new] = where
        if field.kind == "sparse":
            widths.append(table.widths[table.schema.sparse.index(old_field)])

    owners = {name: set_at[numbers[leaf]] for name, leaf in schema.size_leaves.items()}
    for axis, (source, name) in (owners | {GLOBALS: (sources[0], GLOBALS)}).items():
        if axis not in sizes:  # It has no column.
            sizes[axis], starts[axis] = source.table.sizes[name], source.starts[name]
    return GraphColumns(Table(schema, sizes, columns, widths, local=True), starts, own_starts)
