"""A view of a sample for each layer of a model, without the rows that cannot reach a seed.

In each graph of a sample, the nodes and the edges lie in the order of their hops. So if there is
one graph, a layer has the first rows of every set. Otherwise its rows are gathered.
"""

import functools
import itertools
import operator
from typing import cast

import jax
import jax.numpy as jnp

from .._core.arrays import PyTree, as_array, as_count, is_traced, rows_at
from .._core.checks.overflow import Cause, main_cause, unless
from .._core.checks.report import MaybeTracedBool, all_of, to_python_bool
from .._core.features.index import Index
from .._core.features.trees import is_compound
from .._core.graphs.graph import (
    Graph,
    cause_of,
    check_graph,
    check_name,
    graph_namespace,
    hops_of,
    leading_axes,
    num_rows_of,
    padding_after,
    with_padding,
)
from .._core.graphs.layer import Layer, kept_rows, operand_of, read_name
from .._core.graphs.schema import SEEDS
from .._core.graphs.sets import EdgeSet, NodeSet
from .._core.graphs.stacking import map_shards
from .._core.tables.convert import to_table
from .._core.tables.table import Table, on_device
from .operands import per_leaf
from .portions import Portion, Portions, Prefix, Scattered, cut, first_false, pointers


@jax.named_scope("layers")
def layers(graph: Graph, count: int) -> list[Layer]:
    """Return a view of a sample for each of `count` layers of a model, the outermost first.

    Each has only the edges that can still reach a seed. Layer `i` reads the nodes within
    `count - i` hops of the seeds, and writes those within one hop fewer. The seeds get the same
    outputs and gradients as on the whole sample, with far less work.

    `gp.propagate`, and `gp.gather` at the senders, take values for the rows that a layer reads.
    Those are the batch's for the first layer. `gp.aggregate`, `gp.mask`, `gp.pool` and their like
    work on the rows that it writes, and `gp.trim` cuts values down to those. A statistic over a
    layer's rows, such as a batch normalisation or a sender's degree, sees only those rows.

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
    check_graph(graph, "layers", stacked=True, part=True)
    count, hops = as_count(count, "count"), hops_of(graph)
    trimmed = min(count, *map(len, hops.values())) if hops else 0
    untrimmed = [cast(Layer, graph)] * (count - trimmed)  # A graph does all that a layer does.
    return untrimmed + _last_layers(graph, trimmed) if trimmed else untrimmed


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
        lambda shard, leaf: rows_at(leaf, shard.sets[name].features),
        graph,
        read_name(name),
        values,
        "trim",
    )


def _last_layers(graph: Graph, count: int) -> list[Layer]:
    if leading_axes(graph):
        return map_shards(functools.partial(_last_layers, count=count), graph)
    whole: Portions = {name: Prefix.whole(graph, name) for name in graph.sets}
    by_layer = _portions_by_layer(graph, whole, count)
    checks = [portion.fits() for portions in by_layer for portion in portions.values()]
    checks += [_is_intact(graph, name, portion) for name, portion in whole.items()]
    is_sample = all_of(checks)
    if is_sample is False:
        raise ValueError(
            "the rows of this sample are no longer in the order of their hops; change its ends "
            "with graph.replace, and not as a pytree"
        )
    # A sampler's own indices pass every check, so whichever one fails, the indices are at fault.
    cause = main_cause([cause_of(graph), unless(is_sample, Cause.INDEX)])
    if is_traced(cause):
        graph = with_padding(graph, padding_after(cause, as_array(graph.num_real)))
    table = on_device(to_table(graph)) if graph_namespace(graph) is jnp else to_table(graph)
    pairs = itertools.pairwise([{}, *by_layer])
    return [_layer(graph, table, whole | before, whole | own) for before, own in pairs]


def _ends_of(rows: NodeSet | EdgeSet) -> list[Index]:
    return [leaf for leaf in jax.tree.leaves(rows, is_leaf=is_compound) if isinstance(leaf, Index)]


def _is_intact(graph: Graph, name: str, whole: Portion) -> MaybeTracedBool:
    """Whether a set's indices are in range, and drawn edges are in order of receiver."""
    rows = graph.sets[name]
    faults = [(x.values < 0) | (x.values >= num_rows_of(graph, x.into)) for x in _ends_of(rows)]
    if not faults:
        return True
    if name != SEEDS:
        ids, xp = rows.receivers.values, graph_namespace(graph)
        faults.append(ids < xp.concatenate([ids[:1], ids[:-1]]))
    return to_python_bool(first_false(~functools.reduce(operator.or_, faults)) >= whole.count)


def _portions_by_layer(graph: Graph, whole: Portions, count: int) -> list[Portions]:
    """For each layer, the nodes that it writes, and its edges."""
    hops, sets = hops_of(graph), graph.sets
    edge_sets = [name for name in hops if isinstance(sets[name], EdgeSet)]
    kind = Prefix if graph.num_graphs <= 2 else Scattered
    near: Portions = {name: kind.none_of(whole[name]) for name in hops if name not in edge_sets}

    def length(name: str, hop: int) -> int:
        """A portion has a row more than it can need, for padding to point at."""
        most = whole[name].length
        return min(hops[name][hop] + 1, most) if hop < len(hops[name]) else most

    def reach(index: Index, rows: Portion) -> None:
        near[index.into] = near[index.into].with_rows(rows.pick(index.values), rows.is_real())

    for index in _ends_of(sets[SEEDS]):
        reach(index, whole[SEEDS])
    by_layer: list[Portions] = []
    for hop in range(count):
        portions = {name: portion.resized(length(name, hop)) for name, portion in near.items()}
        for name in edge_sets:
            ends = sets[name].receivers
            portions[name] = portions[ends.into].pointing_here(
                ends.values, whole[name], length(name, hop + 1)
            )
            reach(sets[name].senders, portions[name])
        by_layer.insert(0, portions)
    return by_layer


def _layer(graph: Graph, table: Table, before: Portions, own: Portions) -> Layer:
    """The layer that has its `own` portions, and comes after one that had the portions `before`."""
    edge_sets = [name for name in table.schema.edge_sets if name != SEEDS]
    read = cut(graph, table, before | {name: own[name] for name in edge_sets})
    written = cut(graph, table, own)
    sets, kept = dict(written.sets), {}
    for name in hops_of(graph):
        sizes = before[name].sizes(table.sizes[name], graph.num_real)
        sets[read_name(name)] = NodeSet(sizes, num_rows=before[name].length)
        if isinstance(portion := own[name], Scattered):
            kept[name] = pointers(portion.rows, portion, before[name])
    for name in edge_sets:
        senders = read.sets[name].senders
        sets[name] = sets[name].replace(senders=senders.replace(into=read_name(senders.into)))
    return Layer(read, written.replace(sets=sets), kept)
