"""A view of a sample for each layer of a model, without the rows that cannot reach a seed.

In each graph of a sample, the nodes and the edges lie in the order of their hops. So if there is
one graph, a layer has the first rows of every set. Otherwise its rows are gathered.
"""

import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import (
    Array,
    PyTree,
    as_array,
    as_count,
    count_ids,
    expand,
    gather,
    is_traced,
    namespace,
    splits_of,
    true_first,
)
from .._core.convert import axis_lengths, to_graph, to_table
from .._core.features import is_compound
from .._core.graph import (
    Graph,
    cause_of,
    check_graph,
    check_name,
    graph_namespace,
    hops_of,
    leading_axes,
    num_rows_of,
    padding_after,
    padding_of,
    with_padding,
)
from .._core.index import Index
from .._core.layer import Layer, kept_rows, operand_of, read_name
from .._core.overflow import Cause, main_cause, unless
from .._core.report import MaybeTracedBool, all_of, to_python_bool
from .._core.schema import SEEDS
from .._core.sets import EdgeSet, NodeSet
from .._core.stacking import map_shards
from .._core.table import Table, on_device
from .masks import real_rows
from .segments import per_leaf


@jax.named_scope("layers")
def layers(graph: Graph, count: int) -> list[Any]:
    """Return a view of a sample for each of `count` layers of a model, the outermost first.

    Each has only the edges that can still reach a seed. Layer `i` reads the nodes within
    `count - i` hops of the seeds, and writes those within one hop fewer. The seeds get the same
    outputs and gradients as on the whole sample, with far less work.

    `gp.propagate`, and `gp.gather` at the senders, take values for the rows that a layer reads.
    Those are the batch's for the first layer. The other operations work on the rows that it writes,
    and `gp.trim` cuts values down to those. A statistic over a layer's rows, such as a batch
    normalisation or a sender's degree, sees only those rows.

    Args:
        graph: Any graph, stacked or not. If it is no sampler's batch, or has been given other rows
            since, every layer is the graph itself.
        count: The layers of the model. Beyond the sample's hops, the first are the whole sample.

    >>> path = gp.Graph.from_edges([0, 1], [1, 2], 3, nodes=[1.0, 2.0, 4.0])
    >>> sampler = gp.NodeSampler(path, [2], fanouts=[1, 1], batch_size=1)
    >>> batch = gp.Loader(sampler, sampler.budget()).example()
    >>> h = batch.nodes
    >>> for layer in gp.layers(batch, 2):
    ...     h = gp.trim(layer, "nodes", h) + gp.propagate(layer, "edges", h)
    ...     print(h[gp.mask(layer, "nodes")])
    [6. 3.]
    [9.]
    """
    check_graph(graph, "layers", stacked=True)
    count, hops = as_count(count, "count"), hops_of(graph)
    trimmed = min(count, *map(len, hops.values())) if hops else 0
    return [graph] * (count - trimmed) + (_last_layers(graph, trimmed) if trimmed else [])


@jax.named_scope("trim")
def trim(layer: Graph | Layer, name: str, values: PyTree) -> PyTree:
    """Cut values for the rows that a layer reads down to the rows that it writes.

    For an edge set, it cuts values for the edges of the layer before, or of the batch, down to the
    layer's own edges. On a graph that is no sample, nothing is cut.

    Args:
        layer: One of `gp.layers`.
        name: The name of a set.
        values: An array of shape `[rows, ...]`, or a pytree of such arrays.

    >>> path = gp.Graph.from_edges([0], [1], 2, nodes=[10, 11])
    >>> sampler = gp.NodeSampler(path, [1], fanouts=[1], batch_size=1)
    >>> batch = gp.Loader(sampler, sampler.budget()).example()
    >>> (layer,) = gp.layers(batch, 1)
    >>> gp.trim(layer, "nodes", batch.nodes)[gp.mask(layer, "nodes")]
    array([11])
    """
    graph = operand_of(layer, "trim")
    check_name(name, layer.sets)
    if not isinstance(layer, Layer) or name == SEEDS:
        return per_leaf(lambda _, leaf: leaf, graph, name, values, "trim")
    rows, length = kept_rows(layer, name), num_rows_of(graph, name)
    if rows is None:
        return per_leaf(lambda _, leaf: leaf[:length], graph, read_name(name), values, "trim")
    graph = graph.with_features(name, rows)  # So they are mapped with the shards.
    return per_leaf(
        lambda shard, leaf: gather(leaf, shard.sets[name].features),
        graph,
        read_name(name),
        values,
        "trim",
    )


class _Part(NamedTuple):
    """Some rows of an axis of the batch, which become the first of `length` rows.

    Attributes:
        keep: Whether each of the batch's rows is one of them.
        length: They are padded to this many.
        is_prefix: Whether they are the batch's first rows.
    """

    keep: Array
    length: int
    is_prefix: bool

    def pick(self, values: Array) -> Array:
        """Their rows of `values`, and then others."""
        if self.is_prefix:
            return values[: self.length]
        rows = true_first(self.keep)[: self.length]
        return gather(values, namespace([rows]).where(rows < 0, len(self.keep) - 1, rows))

    def renumber(self, ids: Array) -> Array:
        """Where these rows of the batch are in the part."""
        return ids if self.is_prefix else gather(splits_of(self.keep.astype(np.int32)), ids)

    def is_real(self) -> Array:
        return namespace([self.keep]).arange(self.length, dtype=np.int32) < self.keep.sum()

    def is_whole(self) -> MaybeTracedBool:
        """Whether `pick` gives all its rows first, and then a padding row if the batch has one."""
        picked = (self.keep[: self.length] & self.is_real()) if self.is_prefix else self.is_real()
        has_padding = self.length == len(self.keep) or self.keep.sum() < self.length
        return to_python_bool((picked.sum() == self.keep.sum()) & has_padding)


Parts = dict[str, _Part]


def _last_layers(graph: Graph, count: int) -> list[Layer]:
    if leading_axes(graph):
        return map_shards(functools.partial(_last_layers, count=count), graph)
    whole = {
        name: _Part(real_rows(graph, name), num_rows_of(graph, name), True) for name in graph.sets
    }
    by_layer = _parts_by_layer(graph, whole, count)
    in_order = all_of(part.is_whole() for parts in by_layer for part in parts.values())
    if in_order is False:
        raise ValueError(
            "the rows of this sample are no longer in the order of their hops; change its ends "
            "with graph.replace, and not as a pytree"
        )
    cause = main_cause([cause_of(graph), unless(in_order, Cause.INDEX)])
    if is_traced(cause):
        graph = with_padding(graph, padding_after(cause, as_array(graph.num_real)))
    table = on_device(to_table(graph)) if graph_namespace(graph) is jnp else to_table(graph)
    pairs = itertools.pairwise([{}, *by_layer])
    return [_layer(graph, table, whole | before, whole | own) for before, own in pairs]


def _parts_by_layer(graph: Graph, whole: Parts, count: int) -> list[Parts]:
    """For each layer, the nodes that it writes, and its edges."""
    hops, is_prefix, sets = hops_of(graph), graph.num_graphs <= 2, graph.sets
    edge_sets = [name for name in hops if isinstance(sets[name], EdgeSet)]
    near = {name: whole[name].keep & False for name in hops if name not in edge_sets}

    def reach(index: Index, keep: Array) -> None:
        known = near[index.into]
        near[index.into] = known | _pointed_at(index.values, keep, len(known), is_prefix)

    def part(name: str, keep: Array, hop: int) -> _Part:
        """It has a row more than it can need, for padding to point at."""
        most = hops[name][hop] + 1 if hop < len(hops[name]) else whole[name].length
        return _Part(keep, min(most, whole[name].length), is_prefix)

    for leaf in jax.tree.leaves(sets[SEEDS], is_leaf=is_compound):
        if isinstance(leaf, Index):
            reach(leaf, whole[SEEDS].keep)
    by_layer = list[Parts]()
    for hop in range(count):
        parts = {name: part(name, keep, hop) for name, keep in near.items()}
        for name in edge_sets:
            receivers = sets[name].receivers
            keep = whole[name].keep & gather(parts[receivers.into].keep, receivers.values)
            parts[name] = part(name, keep, hop + 1)
            reach(sets[name].senders, keep)
        by_layer.insert(0, parts)
    return by_layer


def _pointed_at(ids: Array, keep: Array, length: int, is_prefix: bool) -> Array:
    """Which of `length` rows the kept `ids` point at. In a prefix, the rows before them count."""
    xp = namespace([ids, keep])
    if is_prefix:
        return xp.arange(length, dtype=np.int32) <= xp.where(keep, ids, -1).max(initial=-1)
    return count_ids(xp.where(keep, ids, length), length + 1)[:length] > 0


def _layer(graph: Graph, table: Table, before: Parts, own: Parts) -> Layer:
    """The layer that has its `own` parts, and comes after one that had the parts `before`."""
    edge_sets = [name for name in table.schema.edge_sets if name != SEEDS]
    read = _cut(graph, table, before | {name: own[name] for name in edge_sets})
    written = _cut(graph, table, own)
    sets, kept = dict(written.sets), {}
    for name in hops_of(graph):
        sizes = _sizes(graph, table.sizes[name], before[name])
        sets[read_name(name)] = NodeSet(sizes, num_rows=before[name].length)
        if not own[name].is_prefix:
            rows = own[name].pick(np.arange(len(own[name].keep), dtype=np.int32))
            kept[name] = _pointers(rows, own[name], before[name])
    for name in edge_sets:
        senders = read.sets[name].senders
        sets[name] = sets[name].replace(senders=senders.replace(into=read_name(senders.into)))
    return Layer(read, written.replace(sets=sets), kept)


def _cut(graph: Graph, table: Table, parts: Parts) -> Graph:
    """The graph with these parts of its sets. The values of dropped rows become padding."""
    parts, columns = dict(parts), []
    for (_, axis, into), column in zip(table.schema.columns, table.columns, strict=True):
        if into in parts and axis not in parts:
            parts[axis] = _Part(gather(parts[into].keep, column), len(column), False)
        if axis in parts:
            column = parts[axis].pick(column)
        columns.append(_pointers(column, parts[axis], parts[into]) if into in parts else column)
    lengths = axis_lengths(graph) | {axis: part.length for axis, part in parts.items()}
    sizes = {axis: _sizes(graph, table.sizes[axis], part) for axis, part in parts.items()}
    table = table._replace(sizes={**table.sizes, **sizes}, columns=columns)
    return to_graph(table, lengths, padding_of(graph))


def _pointers(ids: Array, own: _Part, into: _Part) -> Array:
    """Indices into a part, from the batch's, for the rows of `own`. Padding points at padding."""
    is_real = expand(own.is_real(), ids.ndim)
    return namespace([ids, is_real]).where(is_real, into.renumber(ids), np.int32(into.length - 1))


def _sizes(graph: Graph, sizes: Array, part: _Part) -> Array:
    """Each graph's rows in a part. The first padding graph owns the rest."""
    xp, count = namespace([sizes, part.keep]), part.keep.sum(dtype=np.int32)
    bounds = xp.minimum(part.renumber(splits_of(sizes)), count)
    is_first_padding = xp.arange(len(sizes), dtype=np.int32) == graph.num_real
    return xp.where(is_first_padding, part.length - count, bounds[1:] - bounds[:-1])
