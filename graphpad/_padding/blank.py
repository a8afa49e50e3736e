"""Batches without data, from a spec and a budget."""

import jax
import numpy as np

from .._core.arrays import as_count
from .._core.checks.spec import Spec, empty_table
from .._core.graphs.graph import Graph, with_hops
from .._core.graphs.schema import SEEDS
from .._core.graphs.stacking import stack
from .._core.tables.convert import to_graph
from .._core.tables.table import total_rows_by_axis
from .budget import Budget
from .fill import Fill
from .limits import hops_for
from .pad import pad


def empty_batch(
    spec: Spec, budget: Budget, *, shards: int | None = None, fill: Fill = None
) -> Graph:
    """Make a NumPy batch that is all padding, for example to initialise a model.

    Args:
        spec: The schema of the batch. Every dtype and shape in it must be known.
        budget: The shapes of the batch, or of each shard.
        shards: If given, the batch gets a leading axis of this length.
        fill: The values of padding rows, as in `gp.pad`.

    >>> spec = gp.spec(gp.Graph.from_edges([0], [1], 2))
    >>> gp.empty_batch(spec, gp.Budget(2, nodes=4, edges=3)).n_node
    array([4, 0], dtype=int32)
    """
    if not isinstance(spec, Spec):
        raise TypeError(f"expected a Spec, got {type(spec).__name__}; gp.spec(x) makes one")
    table = empty_table(spec)
    graph = pad(to_graph(table, total_rows_by_axis(table)), budget, fill=fill)
    if SEEDS in table.schema.sets:  # It then has the structure of a sampler's batches.
        graph = with_hops(graph, hops_for(table.schema, budget))
    return graph if shards is None else stack([graph] * as_count(shards, "shards", 1))


def abstract_batch(
    spec: Spec,
    budget: Budget,
    *,
    shards: int | None = None,
    sharding: jax.sharding.Sharding | None = None,
) -> Graph:
    """Make a batch of `jax.ShapeDtypeStruct`s, for `jax.jit(step).lower` and `jax.export`.

    Args:
        spec: The schema of the batch. Every dtype and shape in it must be known.
        budget: The shapes of the batch, or of each shard.
        shards: If given, the batch gets a leading axis of this length.
        sharding: The sharding that every leaf gets.

    >>> spec = gp.spec(gp.Graph.from_edges([0], [1], 2, nodes=np.zeros((2, 3), np.float32)))
    >>> batch = gp.abstract_batch(spec, gp.Budget(2, nodes=8, edges=4))
    >>> type(batch.nodes).__name__, batch.nodes.shape
    ('ShapeDtypeStruct', (8, 3))
    """

    def abstract(leaf: np.ndarray) -> jax.ShapeDtypeStruct:
        lead = () if shards is None else (as_count(shards, "shards", 1),)
        dtype = jax.dtypes.canonicalize_dtype(leaf.dtype)
        return jax.ShapeDtypeStruct(lead + leaf.shape, dtype, sharding=sharding)

    return jax.tree.map(abstract, empty_batch(spec, budget))
