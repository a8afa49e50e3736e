"""The `Groups` of a graph's rows: by the graph that owns them, or by the row that they point at."""

from typing import NamedTuple

import jax.numpy as jnp

from ..._core.arrays import Array, namespace
from ..._core.graphs.graph import (
    Graph,
    field_arrays,
    num_rows_of,
)
from ..._core.graphs.graph_part import (
    GraphPart,
    RemoteIndices,
    axis_of_parts,
)
from ..._core.graphs.layer import is_drawn_in_a_layer
from ..._core.graphs.schema import Field
from ..indices import index_field, single_indices, target_of
from ..masks import axis_of, graph_ids, real_rows
from .groups import Groups
from .links import Halo, Whole


def groups_of(graph: Graph, name: str) -> Groups:
    """The rows of an axis, grouped by graph."""
    is_real, sizes = real_rows(graph), axis_of(graph, name)[0]
    if isinstance(graph, GraphPart):  # Its padding rows make a second group, which stays inside.
        real, link = real_rows(graph, name), Whole(axis_of_parts(graph))
        return Groups(jnp.int32(~real), real, 2, jnp.pad(sizes, (0, 1)), link)
    sizes = namespace([is_real, sizes]).where(is_real, sizes, 0)
    return Groups(graph_ids(graph, name), real_rows(graph, name), graph.num_graphs, sizes)


def groups_at(graph: Graph, field: Field) -> Groups:
    """The rows of a set, grouped by the row that they point at."""
    single_indices(graph, field)
    index = index_values(graph, field)
    groups = Groups(index.ids, real_rows(graph, field.owner), index.num_targets, link=index.halo)
    is_drawn = is_drawn_in_a_layer(graph, field.owner)
    if is_drawn and field == index_field(graph, field.owner, "receivers"):
        return groups.in_runs()
    return groups


class IndexValues(NamedTuple):
    """An index's values, and how many rows they choose from. On a part, the last are a halo."""

    ids: Array
    num_targets: int
    halo: Halo | None


def index_values(graph: Graph, field: Field) -> IndexValues:
    (ids,) = field_arrays(graph, field)
    rows = num_rows_of(graph, target_of(graph, field))
    if isinstance(graph, GraphPart) and isinstance(ids, RemoteIndices):
        halo = Halo(axis_of_parts(graph), jnp.asarray(ids.sent), ids.rounds)
        return IndexValues(jnp.asarray(ids.slots), rows + len(ids.sent), halo)
    return IndexValues(ids, rows, None)
