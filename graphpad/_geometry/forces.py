"""Forces and stress from a function that gives energies."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, as_array, describe, expand, is_array, is_float, varying_axes
from .._core.checks.overflow import nan_if
from .._core.graphs.graph import Graph, check_graph, leading_axes
from .._core.graphs.graph_part import GraphPart, axis_of_parts
from .._core.graphs.stacking import map_shards
from .._core.transfer import to_jax
from .._ops.indices import joined_set
from .._ops.masks import mask
from .._ops.reducing.reductions import zero_unless
from .._ops.reducing.segments import aggregate, broadcast, pool
from .._search.cells import times
from .._search.systems import (
    GeometryNames,
    float_dtype,
    optional_global,
    positions_of,
    with_geometry,
)
from .vectors import check_edges, edge_vectors


def with_forces(
    energy_fn: Callable[..., Array],
    *,
    name: str = "edges",
    positions: str = "positions",
    cell: str = "cell",
) -> Callable[..., dict[str, Array]]:
    """Turn a function that gives energies into one that gives forces and stress too.

    The new function takes a graph, and then any other arguments of `energy_fn`. It can be compiled,
    and differentiated again for training. Under `jit`, a stress that is not used costs nothing.

    Args:
        energy_fn: A function `energy_fn(graph, vectors, *args)` that returns one number for each
            graph, padding included. `vectors` are those of `gp.edge_vectors`. It may also read the
            graph's positions and cell, or make other vectors from them.
        name: The name of the edge set whose vectors it gets.
        positions: The key of the positions, among the features of the nodes that those edges join.
        cell: The key of the global that holds the cell.

    Returns:
        A function that returns a dict, in ASE's signs. Its `"energy"` has the shape `[graphs]`, its
        `"forces"` has that of the positions, and its `"stress"` has that of the cells. A system
        whose cell is missing or has no volume has zero stress, and all three are zero for padding.
        They are NaN for a system whose positions or cell are not finite.

    >>> def springs(graph, vectors, stiffness):
    ...     return gp.pool(graph, "edges", stiffness * (vectors**2).sum(axis=1) / 2)
    >>> pair = gp.Graph.from_edges([0], [1], 2, nodes={"positions": [[0.0, 0.0], [3.0, 0.0]]})
    >>> out = gp.with_forces(springs)(pair, 2.0)
    >>> out["energy"].tolist(), out["forces"][:, 0].tolist()
    ([9.0], [6.0, -6.0])
    """
    if not callable(energy_fn):
        raise TypeError(f"with_forces needs a function, got {type(energy_fn).__name__}")
    keys = GeometryNames(edges=name, positions=positions, cell=cell or "cell").checked()

    def predict(graph: Graph, /, *args: Any, **kwargs: Any) -> dict[str, Array]:
        check_graph(graph, "a function from with_forces", stacked=True, part=True)
        check_edges(graph, name)
        names = keys._replace(nodes=joined_set(graph, name, "forces"))

        def energies(graph: Graph, vectors: Array) -> Array:
            return _checked(energy_fn(graph, vectors, *args, **kwargs), graph)

        def in_shard(shard: Graph) -> dict[str, Array]:
            if leading_axes(shard):
                return map_shards(in_shard, shard)
            return _derivatives(energies, shard, names)

        return in_shard(jax.tree.map_with_path(_leaf_to_jax, graph))

    return predict


def _leaf_to_jax(path: jax.tree_util.KeyPath, leaf: Array) -> Array:
    return to_jax(as_array(leaf), f"the leaf {jax.tree_util.keystr(path)}")


def _checked(energy: Any, graph: Graph) -> Array:
    if not (is_array(energy) and is_float(energy) and energy.shape == (graph.num_graphs,)):
        raise ValueError(
            "with_forces needs one energy for each graph, as floats of shape "
            f"[{graph.num_graphs}], and the function returned {describe(energy)}; add up the "
            "energies of atoms or edges with gp.pool"
        )
    return energy


@jax.named_scope("with_forces")
def _derivatives(
    energies: Callable[[Graph, Array], Array], graph: Graph, names: GeometryNames
) -> dict[str, Array]:
    """Most of the stress comes from the vectors, which are short, and so keep their digits."""
    vectors = edge_vectors(graph, names.positions, names.cell, name=names.edges)
    points = positions_of(graph, names.nodes, names.positions)
    points, cell = points.astype(float_dtype(points)), optional_global(graph, names.cell, "cell")
    cell = None if cell is None else cell.astype(points.dtype)

    def energies_at(vectors: Array, points: Array, cell: Array | None) -> Array:
        return energies(with_geometry(graph, names, points, cell), vectors)

    energy, pull_back = jax.vjp(energies_at, vectors, points, cell)
    copied = _axes_that_add_copies(graph, points)
    copies = math.prod(map(jax.lax.axis_size, copied))
    by_vector, by_point, by_cell = pull_back(jnp.ones_like(energy) / copies)

    at = functools.partial(aggregate, graph, names.edges, by_vector)
    forces = at(at="senders") - at(at="receivers") - by_point
    virial = pool(graph, names.edges, vectors[:, :, None] * by_vector[:, None])
    virial += pool(graph, names.nodes, points[:, :, None] * by_point[:, None])
    failed = pool(graph, names.nodes, ~jnp.isfinite(points).all(axis=1)) > 0
    if cell is None:
        stress: Array = jnp.zeros_like(virial)
        failed |= pool(graph, names.edges, jnp.isnan(vectors).any(axis=1)) > 0  # They need a cell.
    else:
        virial += times(cell.mT, jax.lax.psum(by_cell, copied)[:, None])
        stress = _over_volume((virial + virial.mT) / 2, cell)
        failed |= ~jnp.isfinite(cell).all(axis=(1, 2))

    real, failed = mask(graph), failed | graph.overflow
    forces = nan_if(broadcast(graph, names.nodes, failed) | graph.overflow, forces)
    return {
        "energy": zero_unless(real, nan_if(failed, energy)),
        "forces": zero_unless(mask(graph, names.nodes), forces),
        "stress": zero_unless(real, nan_if(failed, stress)),
    }


def _over_volume(virial: Array, cell: Array) -> Array:
    if cell.shape[-1] == 2:
        volume = abs(cell[:, 0, 0] * cell[:, 1, 1] - cell[:, 0, 1] * cell[:, 1, 0])
    else:
        volume = abs((cell[:, 0] * jnp.cross(cell[:, 1], cell[:, 2])).sum(axis=1))
    return virial / expand(jnp.where(volume > 0, volume, np.inf), 3)


def _axes_that_add_copies(graph: Graph, points: Array) -> tuple[str, ...]:
    """The axes of a graph's parts on which JAX takes the copies of an energy for so many terms."""
    if not isinstance(graph, GraphPart):
        return ()
    unchecked = set(jax.sharding.get_abstract_mesh().manual_axes) - varying_axes(points)
    return tuple(name for name in axis_of_parts(graph).names if name in unchecked)
