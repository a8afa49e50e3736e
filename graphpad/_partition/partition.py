"""From a graph to its parts, and from values for the parts' rows back to the graph's order."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from .._core.arrays import Array, PyTree, as_count, describe, expand, starts_of
from .._core.checks.validate import to_host, validated_table
from .._core.features.trees import as_features, is_compound
from .._core.graphs.graph import (
    Graph,
    check_graph,
    check_leaf_transfers,
    check_name,
    graph_namespace,
    leading_axes,
    schema_of,
)
from .._core.graphs.graph_part import (
    DEFAULT_AXIS,
    Axis,
    GraphPart,
    RemoteIndices,
    as_parts,
    axis_of_parts,
    origins_of,
)
from .._core.graphs.schema import GLOBALS, Schema
from .._core.tables.convert import to_graph, to_table
from .._core.transfer import to_numpy
from .._data.dataset import Dataset
from .._ops.edits.edge_order import by_sender_columns, without_by_sender
from .._ops.indices import index_field
from .._padding.fill import Fill, resolve_fill
from .exchange import plan_exchange
from .owners import owners_by_set


def partition(
    graph: Graph | Dataset,
    count: int,
    *,
    axis_name: str | Sequence[str] = DEFAULT_AXIS,
    by: Any = None,
    fill: Fill = None,
) -> GraphPart:
    """Cut one graph into `count` parts of one shape, and return them as a stacked graph.

    Each node goes to one part, and each edge to its receiver's. Map a model over the parts with
    `shard_map`, `pmap` or `vmap`, along an axis called `axis_name`. graphpad's operations then
    fetch what they need from the other parts, and give the values of the whole graph. Those rows
    are fetched with one `all_to_all`. If that would be mostly padding, and there is only one axis,
    they take a few rounds of `ppermute`.

    Args:
        graph: One unpadded graph, or a dataset of one. Its features may be arrays, and those of its
            sets may also be an `Index`.
        count: The number of parts, which must be the size of the mapped axis.
        axis_name: The name of that axis, or several names for nested maps, the outermost first.
        by: An integer for each node, which is its part. Or positions of shape `[nodes, dimensions]`
            to cut across. For several node sets, give a dict of either. `"metis"` needs the extra
            of that name. By default, the cuts follow a breadth-first search. That search, and cuts
            by positions, balance each node set by itself.
        fill: The values of padding rows, as in `gp.pad`.

    >>> ring = gp.Graph.from_edges([0, 1, 2, 3], [1, 2, 3, 0], 4, nodes=[1.0, 2.0, 4.0, 8.0])
    >>> parts = gp.partition(ring, 2)
    >>> model = jax.vmap(lambda part: gp.propagate(part, "edges", part.nodes), axis_name="parts")
    >>> gp.unpartition(parts, "nodes", model(parts)).tolist()
    [8.0, 1.0, 2.0, 4.0]
    """
    axis, given = Axis(_names(axis_name), as_count(count, "count", 1)), _one_graph(graph)
    graph = to_host(given, "partition")
    validated_table(graph)
    ordered = by_sender_columns(schema_of(graph))
    for name in ordered:
        graph = graph.with_features(name, without_by_sender(graph.sets[name].features))
    owners = owners_by_set(graph, axis.size, by)
    rows = {name: _RowsInParts.of(parts, axis.size) for name, parts in owners.items()}
    parts = _split(graph, rows, axis, fill, ordered)
    if graph_namespace(given) is np:
        return parts
    check_leaf_transfers(graph)
    return jax.device_put(parts)


def unpartition(parts: Graph, name: str, values: PyTree) -> PyTree:
    """Put values for the rows of all parts together, in NumPy and in the whole graph's order.

    If the arrays are spread over several processes, all must call this, and each gets the result.

    Args:
        parts: What `gp.partition` returned.
        name: The name of a set. For `"globals"`, the result is the first part's copy.
        values: An array of shape `[parts, rows, ...]`, or a pytree of such arrays. The first two
            axes may also be one, as they are if `shard_map` has joined the results of its shards.

    >>> parts = gp.partition(gp.Graph.from_edges([], [], 3, nodes=[7, 8, 9]), 2, by=[1, 0, 1])
    >>> parts.nodes.tolist()
    [[8, 0, 0], [7, 9, 0]]
    >>> gp.unpartition(parts, "nodes", parts.nodes).tolist()
    [7, 8, 9]
    """
    if not isinstance(parts, GraphPart) or leading_axes(parts) != (axis_of_parts(parts).size,):
        raise TypeError(f"unpartition needs all the parts that gp.partition made, got {parts!r}")
    if name == GLOBALS:
        origins = np.full((axis_of_parts(parts).size, 1), -1)
        origins[0] = 0
    else:
        check_name(name, schema_of(parts).sets)
        origins = to_numpy(origins_of(parts, name))
    is_real = origins >= 0

    def whole(leaf: Array) -> np.ndarray:
        if is_compound(leaf):
            raise TypeError(f"unpartition takes dense arrays, got {leaf!r}")
        if leaf.shape[:2] != origins.shape and leaf.shape[:1] != (origins.size,):
            raise ValueError(
                f"unpartition needs values of shape [{len(origins)}, {origins.shape[1]}, ...] for "
                f'"{name}", with all rows of all parts, padding included, and got {describe(leaf)}'
            )
        rows = to_numpy(leaf)
        rows = rows[is_real] if leaf.shape[:2] == origins.shape else rows[is_real.ravel()]
        result = np.empty_like(rows)
        result[origins[is_real]] = rows
        return result

    return jax.tree.map(whole, as_features(values, "values"), is_leaf=is_compound)


def _names(axis_name: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(axis_name) if isinstance(axis_name, (tuple, list)) else (axis_name,)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"axis_name must be a string, or several, got {axis_name!r}")
    return tuple(map(str, names))


def _one_graph(given: Graph | Dataset) -> Graph:
    if not isinstance(given, Dataset):
        check_graph(given, "partition")
        if given.is_padded:
            raise ValueError("partition takes an unpadded graph; call gp.unpad on this one first")
    count = len(given) if isinstance(given, Dataset) else given.num_graphs
    if count != 1:
        raise ValueError(
            f"partition takes one graph, and this is a batch of {count}; pick one of them, or "
            "give each device whole graphs with gp.Loader(..., shards=n)"
        )
    graph = given[0] if isinstance(given, Dataset) else given
    _check_features(schema_of(graph))
    return graph


def _check_features(schema: Schema) -> None:
    for field in schema.fields:
        if field.kind in ("ragged", "sparse"):
            raise ValueError(
                f'"{field.label}" is {field.kind}, so it cannot be split; make it an array with '
                "its to_dense, or remove it"
            )
        if field.kind == "index" and field.owner == GLOBALS:
            raise ValueError(
                f'"{field.label}" points at a row that only one part has, so it cannot be split; '
                "mark that row with a feature of its set, and remove the Index"
            )


class _RowsInParts(NamedTuple):
    """Where the rows of one set go. They keep their order, and each part ends with padding.

    Attributes:
        owners: Each row's part; likewise `places` for its row there.
        sizes: Each part's real rows.
        origins: For each row of each part, its number in the graph, or -1.
    """

    owners: np.ndarray
    places: np.ndarray
    sizes: np.ndarray
    origins: np.ndarray

    @classmethod
    def of(cls, owners: np.ndarray, count: int) -> Self:
        sizes = np.bincount(owners, minlength=count).astype(np.int32)
        order = np.argsort(owners.astype(np.min_scalar_type(count)), stable=True)  # by radix
        places = np.empty(len(owners), np.int32)
        places[order] = np.arange(len(owners), dtype=np.int32) - starts_of(sizes).repeat(sizes)
        origins = np.full((count, sizes.max() + 1), -1, np.int32)
        origins[np.arange(origins.shape[1]) < sizes[:, None]] = order
        return cls(owners, places, sizes, origins)

    @property
    def length(self) -> int:
        return self.origins.shape[1]

    def split(self, column: Array, padding: Any) -> np.ndarray:
        parts = np.empty((*self.origins.shape, *column.shape[1:]), column.dtype)
        if len(column):
            np.take(column, self.origins, axis=0, out=parts, mode="clip")
        parts[self.origins < 0] = padding
        return parts

    def split_indices(self, ids: np.ndarray, into: "_RowsInParts") -> np.ndarray:
        """Padding is spread over the padding rows of `into`, as in a batch."""
        parts, rows = np.nonzero(self.origins < 0)
        firsts = into.sizes[parts]
        return self.split(ids, expand(firsts + rows % (into.length - firsts), ids.ndim))


def _split(
    graph: Graph, rows: Mapping[str, _RowsInParts], axis: Axis, fill: Fill, ordered: Container[str]
) -> GraphPart:
    """The edge sets that are `ordered` have been through `sort_edges`."""
    table, columns = to_table(graph), list[Any]()
    for field, column, padding in zip(
        table.schema.fields, table.columns, resolve_fill(table, fill), strict=True
    ):
        into = table.schema.columns[field.columns[0]].into
        if field.owner == GLOBALS:
            columns.append(np.stack([column] * axis.size))
        elif into is None:
            zero = np.zeros((), column.dtype)
            columns.append(rows[field.owner].split(column, zero if padding is None else padding))
        elif field.path is None and field == index_field(graph, field.owner, "receivers"):
            columns.append(rows[field.owner].split_indices(rows[into].places[column], rows[into]))
        else:
            is_ordered = field.path is None and field.owner in ordered
            columns.append(_remote(column, rows[field.owner], rows[into], axis, is_ordered))
    sizes = {name: own.sizes[:, None] for name, own in rows.items()}
    table = table._replace(sizes=sizes, columns=columns, local=False)
    stacked = to_graph(table, {name: own.length for name, own in rows.items()})
    return as_parts(stacked, {name: own.origins for name, own in rows.items()}, axis)


def _remote(
    ids: Array, own: _RowsInParts, into: _RowsInParts, axis: Axis, is_ordered: bool
) -> RemoteIndices:
    sources, slots = into.owners[ids], into.places[ids]
    targets = np.broadcast_to(expand(own.owners, ids.ndim), ids.shape)
    is_far = sources != targets
    exchange = plan_exchange(sources[is_far], targets[is_far], slots[is_far], into.length, axis)
    slots[is_far] = into.length + exchange.places
    slots, by_sender = own.split_indices(slots, into), None
    if is_ordered:
        keys = np.where(own.origins < 0, np.iinfo(np.int32).max, slots)
        by_sender = np.argsort(keys, axis=1, stable=True).astype(np.int32)
    return RemoteIndices(slots, exchange.sent, by_sender, exchange.rounds)
