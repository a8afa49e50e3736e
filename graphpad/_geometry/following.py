"""One update of a `VerletList`, in compiled code."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, expand, is_float, rows_at
from .._core.checks.overflow import nan_if
from .._core.graphs.graph import Graph, nan_if_overflowed, schema_of
from .._ops.edge_features import SHIFT, counts_cells
from .._ops.masks import graph_ids, real_rows
from .._padding.no_budget import own_budget
from .._search.motion import moved_by, safe_ranges, wraps_between
from .._search.soundness import cannot_be_searched
from .._search.systems import (
    GeometryNames,
    feature,
    positions_of,
    systems_of,
    with_feature,
    with_geometry,
)
from .attach import attach_traced
from .neighbours import compiled_search, edge_set

_Ends = tuple[Array, Array]  # the senders and the receivers of some edges


class ListState(NamedTuple):
    """The arrays of a list.

    Attributes:
        graph: The atoms and their edges.
        needed: As in `VerletList`.
        atoms: The graph without those edges.
        searched: The positions and cells of the last search, but with each atom in the image that
            it has been wrapped into since. All shifts suit them. None follows a search that failed.
    """

    graph: Graph
    needed: Array
    atoms: Graph
    searched: tuple[Array, Array]


def followed(
    last: ListState, atoms: Graph, names: GeometryNames, cutoff: float, skin: float
) -> ListState:
    """The state for `atoms`, which differ from the last in their positions and cells."""
    failed = cannot_be_searched(systems_of(atoms, names), cutoff + skin)
    # Under `vmap` the lists take turns, since a mapped `cond` would search at every step.
    renewed = functools.partial(_renewed, names=names, cutoff=cutoff, skin=skin)
    arguments = jax.lax.stop_gradient((last, atoms, failed))
    new = jax.custom_batching.sequential_vmap(renewed)(*arguments)

    positions = positions_of(atoms, names.nodes, names.positions)
    cell = feature(atoms.globals, names.cell)
    positions = nan_if(rows_at(failed, graph_ids(atoms, names.nodes)), positions)
    shown = with_geometry(atoms, names, positions, None if cell is None else nan_if(failed, cell))
    graph = nan_if_overflowed(_with_floats_of(shown, new.graph))
    return new._replace(graph=graph, atoms=_with_floats_of(atoms, new.atoms))


def _renewed(
    last: ListState, atoms: Graph, failed: Array, names: GeometryNames, cutoff: float, skin: float
) -> ListState:
    """The last search if it still holds for `atoms`, or a new one. Its graphs' floats are stale."""
    now = systems_of(atoms, names)
    last_positions, last_cell = last.searched
    before = now._replace(positions=last_positions, cell=last_cell)
    # A system that has failed stays where it was searched. After an overflow all do, because what
    # follows is NaN, and would only hide its cause.
    stays = failed | last.graph.overflow
    is_still = rows_at(stays, graph_ids(atoms, names.nodes)) | ~real_rows(atoms, names.nodes)
    now = now._replace(
        positions=jnp.where(expand(is_still, 2), before.positions, now.positions),
        cell=jnp.where(expand(stays, 3), before.cell, now.cell),
    )
    has_cell = feature(atoms.globals, names.cell) is not None
    wraps = wraps_between(before, now) if has_cell else jnp.zeros(now.positions.shape, np.int32)
    wrapped = before._replace(positions=moved_by(before, wraps))
    holds = (safe_ranges(wrapped, now, cutoff + skin) >= cutoff).all() | last.graph.overflow

    def keep() -> ListState:
        return last

    def wrap() -> ListState:
        # After small moves, each atom's own jump is known.
        def apart(ends: _Ends) -> Array:
            senders, receivers = ends
            return rows_at(wraps, receivers) - rows_at(wraps, senders)

        graph, bare = (_shifted(x, names.nodes, apart) for x in (last.graph, last.atoms))
        return ListState(graph, last.needed, bare, (wrapped.positions, wrapped.cell))

    def search() -> ListState:
        bare = with_geometry(last.atoms, names, now.positions, now.cell if has_cell else None)
        if has_cell:  # After large moves, only a bond's two ends show how they have come apart.
            bare = _shifted(bare, names.nodes, functools.partial(wraps_between, before, now))
        budget = own_budget(last.graph)
        pairs, needed, cause = compiled_search(
            bare, cutoff + skin, budget[names.edges], names, None
        )
        graph = attach_traced(bare, names.edges, edge_set(pairs, names.nodes), cause, budget, None)
        return ListState(graph, jnp.maximum(last.needed, needed), bare, (now.positions, now.cell))

    choice = jnp.where(holds, 1 + jnp.int32(wraps.any()), 0)
    branches = [functools.partial(_varying_as, choice, work) for work in (search, keep, wrap)]
    return jax.lax.switch(choice, branches)


def _shifted(graph: Graph, nodes: str, apart: Callable[[_Ends], Array]) -> Graph:
    """Each set of edges with shifts that undo the cells by which its ends have jumped `apart`."""
    for name in schema_of(graph).edge_sets:
        edges = graph.sets[name]
        shift = feature(edges.features, SHIFT)
        if {edges.senders.into, edges.receivers.into} != {nodes} or not counts_cells(shift):
            continue
        jumps = apart((edges.senders.values, edges.receivers.values))
        jumps = jnp.where(expand(real_rows(graph, name), 2), jumps, 0)
        graph = _with_shift(graph, name, shift - jumps.astype(shift.dtype))
    return graph


def _with_shift(graph: Graph, name: str, shift: Array) -> Graph:
    return graph.with_features(name, with_feature(graph.sets[name].features, SHIFT, shift))


def _with_floats_of(atoms: Graph, graph: Graph) -> Graph:
    """Every float but a shift comes from `atoms`, and its gradient with it."""
    floats = filter(is_float, jax.tree.leaves(atoms))
    result = jax.tree.map(lambda leaf: next(floats) if is_float(leaf) else leaf, graph)
    for name in schema_of(graph).edge_sets:
        shift = feature(graph.sets[name].features, SHIFT)
        if counts_cells(shift) and is_float(shift):
            result = _with_shift(result, name, shift)
    return result


def _varying_as(choice: Array, work: Callable[[], ListState]) -> ListState:
    """Its result, typed under `shard_map` as differing between devices wherever `choice` does.

    A `switch` needs that of all branches when the devices share a list. XLA drops the selection.
    """
    return jax.tree.map(lambda leaf: jnp.where(choice > 0, leaf, leaf), work())
