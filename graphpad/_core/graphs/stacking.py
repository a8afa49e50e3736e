"""A leading device axis: adding it, removing it, and mapping over it."""

import operator
from collections.abc import Callable, Iterable

import jax
import numpy as np
from jax.sharding import PartitionSpec

from ..arrays import PyTree, describe, namespace
from ..checks.spec import merge_specs, spec
from ..tables.join import snapshots
from ..transfer import check_transfer, transferable
from .graph import Graph, check_graph, hops_of, labelled_leaves, leading_axes, with_hops
from .moving_graph import without_anchors


@jax.named_scope("stack")
def stack(graphs: Iterable[Graph]) -> Graph:
    """Stack graphs of one shape along a new leading axis, for `pmap`, `shard_map` or `vmap`.

    Each of the graphs becomes a shard. Its indices are not shifted, so they still count from the
    start of that shard.

    >>> padded = gp.pad(gp.Graph.from_edges([0], [1], 2), gp.Budget(2, nodes=4, edges=3))
    >>> gp.stack([padded, padded]).senders.shape
    (2, 3)
    """
    graphs = list(snapshots(graphs))
    if not graphs:
        raise ValueError("cannot stack no graphs: the schema is unknown")
    for position, graph in enumerate(graphs):
        check_graph(graph, "stack", stacked=True)
        if graph.is_padded != graphs[0].is_padded:
            raise ValueError(
                f"only one of graphs 0 and {position} is padded; pad all to one budget"
            )
    merge_specs(map(spec, graphs))
    leaves = []
    for labelled in zip(*map(labelled_leaves, graphs), strict=True):
        label, arrays = labelled[0][0], [array for _, array in labelled]
        xp, first = namespace(arrays), describe(arrays[0])
        for position, array in enumerate(arrays):
            if describe(array) != first:
                raise ValueError(
                    f'"{label}" is {describe(array)} in graph {position}, but '
                    f"{first} in graph 0; pad all graphs to one budget first"
                )
            if xp is not np:
                check_transfer(array, f'"{label}"')
        leaves.append(xp.stack(arrays))
    are_alike = all(hops_of(graph) == hops_of(graphs[0]) for graph in graphs)
    like = without_anchors(graphs[0]) if are_alike else with_hops(graphs[0], ())
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


@jax.named_scope("unstack")
def unstack(graph: Graph) -> list[Graph]:
    """Split a stacked graph along its leading axis, into a list of its shards.

    Inside `shard_map`, where a device has one shard, write `(shard,) = gp.unstack(batch)`.

    >>> stacked = gp.stack([gp.Graph.from_edges([0], [1], 2), gp.Graph.from_edges([1], [0], 2)])
    >>> [shard.senders.tolist() for shard in gp.unstack(stacked)]
    [[0], [1]]
    """
    check_graph(graph, "unstack", stacked=True, part=True)
    if not leading_axes(graph):
        raise ValueError("this graph has no leading axis to unstack; gp.unbatch splits a batch")
    shards = range(leading_axes(graph)[0])
    return [jax.tree.map(operator.itemgetter((shard, ...)), graph) for shard in shards]


def map_shards(function: Callable[..., PyTree], *mapped: PyTree, shared: PyTree = ()) -> PyTree:
    """`function(*shared, *mapped)` for each position on the leading axis of `mapped`."""
    leaves = jax.tree.leaves(mapped)
    if namespace([*leaves, *jax.tree.leaves(shared)]) is np:
        results = [
            function(*shared, *jax.tree.map(lambda x, i=i: x[i, ...], mapped))
            for i in range(len(leaves[0]))
        ]
        return jax.tree.map(lambda *parts: np.stack(parts), *results)

    shared, mapped = transferable((shared, mapped), "the leaf ")

    def each(shared: PyTree, mapped: PyTree) -> PyTree:
        return jax.vmap(lambda shard: function(*shared, *shard))(mapped)

    # Gathers and scatters cannot be vmapped over an Explicit mesh axis, so step inside it.
    for leaf in leaves:
        sharding = jax.typeof(leaf).sharding
        if sharding.spec and sharding.spec[0] is not None:
            return over_mesh(each, getattr(leaf, "sharding", sharding), shared, mapped)
    return each(shared, mapped)


def over_mesh(
    function: Callable[[PyTree, PyTree], PyTree],
    sharding: jax.NamedSharding,
    shared: PyTree,
    mapped: PyTree,
) -> PyTree:
    """`function(shared, part of mapped)` on each device of the sharding's first axis."""
    split = PartitionSpec(sharding.spec[0]) if any(sharding.spec[:1]) else PartitionSpec()
    if sharding.mesh.explicit_axes:
        mapped = jax.sharding.reshard(mapped, jax.NamedSharding(sharding.mesh, split))
    return jax.shard_map(
        function, mesh=sharding.mesh, in_specs=(PartitionSpec(), split), out_specs=split
    )(shared, mapped)
