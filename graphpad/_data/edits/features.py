"""New features for some sets of a dataset. Its other columns are shared, and are not read."""

from collections.abc import Mapping

import numpy as np

from ..._core.arrays import PyTree
from ..._core.features.index import Index
from ..._core.features.trees import as_features, merge_features, named_leaves
from ..._core.graphs.graph import Graph, check_name
from ..._core.graphs.schema import GLOBALS
from ..._core.graphs.sets import named_node_set
from ..._core.tables.columns import GraphColumns
from ..._core.tables.regroup import features_in, regroup_columns, skeletons_of, with_features_in
from ..contents import DatasetContents
from ..intake import columns_of_graph
from ..searched import recounted


def with_new_features(
    contents: DatasetContents, changes: Mapping[str, PyTree], *, merge: bool
) -> DatasetContents:
    """The contents with these features for some sets, by name."""
    columns, search = contents.columns, contents.metadata.search
    for name, features in changes.items():
        if search is not None and name == search.names.edges:
            raise search.refusal("they can have no features of their own")
        columns = _with_features(columns, name, features, merge=merge)
    if search is not None:
        search = recounted(search, contents.columns, columns)
    return DatasetContents(columns, contents.metadata._replace(search=search))


def _with_features(
    columns: GraphColumns, name: str, features: PyTree, *, merge: bool
) -> GraphColumns:
    """Columns in which the set `name` has `features`, alone or merged with its own."""
    if name != GLOBALS:
        check_name(name, columns.table.schema.sets)
    if merge:
        features = merge_features(None, features, name)  # This refuses all but a dict.
    columns = columns.on_host()
    sources = [columns, _columns_of(as_features(features, name), name, columns)]
    old, new = skeletons_of(sources)
    tree = features_in(new, name)
    if merge:
        tree = merge_features(features_in(old, name), tree, name)
    return regroup_columns(sources, with_features_in(old, name, tree))


def _columns_of(features: PyTree, name: str, like: GraphColumns) -> GraphColumns:
    """The features alone, checked. Only their own set, and those that they point into, get rows."""
    used = {name, *(leaf.into for _, leaf in named_leaves(features) if isinstance(leaf, Index))}
    no_rows = np.zeros(len(like), np.int32)
    sets = {
        own: named_node_set(
            own,
            like.table.sizes[own] if own in used else no_rows,
            features if own == name else None,
        )
        for own in like.table.schema.sets
    }
    return columns_of_graph(Graph(sets, features if name == GLOBALS else None), "a Dataset")
