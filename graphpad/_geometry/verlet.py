"""A neighbour list that searches again only once its atoms have moved far enough."""

import math
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, ArrayLike, as_array, describe, gather, is_array, namespace
from .._core.convert import axis_lengths
from .._core.frozen import Node, unchecked
from .._core.graph import Graph, check_graph, check_leaf_transfers, nan_if_overflowed, num_rows_of
from .._core.transfer import to_jax
from .._core.validate import to_host
from .._ops.edits import SHIFT
from .._ops.masks import graph_ids, mask
from .._padding.batching import pad_like, unpad
from .._padding.budget import Budget
from .attach import attach_traced, check_replaceable, own_budget, with_set, without_set
from .cells import dual_of, periodic_part, times
from .host_search import check_images
from .neighbours import as_length, compiled_search, edge_set
from .systems import (
    Names,
    Systems,
    checked_duals,
    feature,
    float_dtype,
    positions_of,
    systems_of,
    with_feature,
)
from .tree_search import pairs_within

# A list's `graph`, `needed` and `_searched`.
_Search: TypeAlias = tuple[Graph, Array, tuple[Array, Array]]


class VerletList(Node):
    """A `VerletList` keeps the edges of moving atoms up to date, under `jit` and `scan`.

    It holds every pair that was within `cutoff + skin` at its last search, so a model must ignore
    the edges that are longer than `cutoff`. It searches again once any other pair could have come
    within `cutoff`.

    The list is an immutable pytree. Make it on the host, where it takes its shapes from `graph`.
    The graph's other sets are carried along unchanged. `gp.radius_graph` describes the arguments
    `name`, `nodes`, `positions`, `cell` and `pbc`.

    Args:
        graph: One system or a batch of them, padded or not.
        cutoff: The longest distance at which the model lets atoms interact.
        skin: The distance that is searched beyond `cutoff`. A larger skin means fewer searches and
            more edges.
        headroom: The room for more edges, as a fraction of those that the first search finds.
        fixed: The other edge sets that have a `"shift"` and are meant to stay as they are, such as
            bonds. Any other such set is refused, because it would go stale as the atoms move.

    Attributes:
        graph: A padded graph of JAX arrays, with the edges and the latest positions and cell.
        needed: The most edges that any search has needed, up to the first that failed. If that is
            far more than there was room for, this is only a lower bound.

    >>> line = gp.Graph.from_edges([], [], 3, nodes=[[0.0, 0.0], [1.2, 0.0], [4.0, 0.0]])
    >>> edges = gp.unpad(gp.VerletList(line, cutoff=1.0, skin=0.5).graph)
    >>> edges.senders.tolist(), edges.receivers.tolist()
    ([1, 0], [0, 1])
    """

    # `_atoms` is the graph without its edges, which an overflow leaves whole. `_searched` has the
    # positions and cells of the last search, and none follows one that failed. `_real` counts the
    # real graphs and nodes.
    # These names are in users' pickles, which is why `_keys` is a plain tuple.
    _children = ("graph", "needed", "_atoms", "_searched")
    _static = ("cutoff", "skin", "headroom", "_real", "_keys")

    graph: Graph
    needed: Array
    cutoff: float
    skin: float
    headroom: float
    _atoms: Graph
    _searched: tuple[Array, Array]
    _real: tuple[int, int]
    _keys: tuple[Any, ...]

    def __init__(
        self,
        graph: Graph,
        cutoff: float,
        skin: float = 0.5,
        headroom: float = 0.25,
        *,
        fixed: str | Sequence[str] = (),
        name: str = "edges",
        nodes: str = "nodes",
        positions: str = "positions",
        cell: str | None = "cell",
        pbc: str = "pbc",
    ) -> None:
        check_graph(graph, "VerletList")
        names = Names(name, nodes, positions, cell, pbc).checked()
        check_replaceable(graph, name)
        self._set(
            cutoff=as_length(cutoff, "cutoff"),
            skin=as_length(skin, "skin", may_be_zero=True),
            headroom=as_length(headroom, "headroom", may_be_zero=True),
            _keys=tuple(names),
        )
        _check_other_sets(graph, name, [fixed] if isinstance(fixed, str) else fixed)
        self._start(to_host(graph, "VerletList"), 0, 0)

    def _start(self, graph: Graph, needed: int, least_room: int) -> Self:
        """Search a host graph, and leave headroom over its edges or those `needed` before."""
        names, radius = self._names, self.cutoff + self.skin
        graph = _with_float_geometry(without_set(graph, names.edges), names)
        real = unpad(graph)
        systems = systems_of(real, names)
        dual = checked_duals(systems, 0)
        check_images(systems, dual, radius, 0)
        pairs = pairs_within(systems, dual, radius)
        needed = max(needed, len(pairs.senders))

        held, lengths = axis_lengths(real), axis_lengths(graph)
        rows = {axis: max(lengths[axis], held[axis] + 1) for axis in lengths}
        budget = Budget(rows.pop("globals"), rows)
        room = max(math.ceil(needed * (1 + self.headroom)), least_room)
        joined = with_set(real, names.edges, edge_set(pairs, names.nodes))
        padded = pad_like(joined, budget.replace(sets={names.edges: room}), None, graph)
        check_leaf_transfers(padded)
        padded, atoms = jax.device_put((padded, pad_like(real, budget, None, graph)))
        positions, _, cell, _ = systems_of(atoms, names)
        return self._set(
            graph=padded,
            needed=jnp.asarray(needed, np.int32),
            _atoms=atoms,
            _searched=(positions, cell),
            _real=(real.num_graphs, held[names.nodes]),
        )

    @property
    def _names(self) -> Names:
        return Names(*self._keys)

    @property
    def overflow(self) -> Array:
        """Tell whether any search has failed. If so, `graph` is NaN until you `grow`."""
        return jnp.asarray(self.graph.overflow)

    @jax.named_scope("VerletList.update")
    def update(self, positions: ArrayLike, cell: ArrayLike | None = None) -> Self:
        """Return the list for new positions, and search again if the atoms have moved too far.

        This runs under `jit` and `scan`. If the edges no longer fit, `overflow` is set.

        Args:
            positions: A position for each real node. Rows for the graph's padding nodes may follow.
            cell: A cell for each real graph, or one cell for all. Cells for the padding graphs may
                follow. By default the cells do not change.

        >>> pair = gp.Graph.from_edges([], [], 2, nodes=[[0.0, 0.0], [3.0, 0.0]])
        >>> verlet = gp.VerletList(pair, cutoff=1.0).update([[0.0, 0.0], [2.0, 0.0]])
        >>> gp.unpad(verlet.graph).nodes.tolist(), bool(verlet.overflow)
        ([[0.0, 0.0], [2.0, 0.0]], False)
        """
        names, (num_graphs, num_nodes) = self._names, self._real
        check_graph(self.graph, "VerletList.update")
        old = positions_of(self._atoms, names.nodes, names.positions)
        points, cells = _padded_like(old, positions, num_nodes, "positions"), None
        if cell is not None:
            old, cells = feature(self._atoms.globals, names.cell), as_array(cell)
            if old is None:
                raise ValueError("this list was made from a graph with no cell, so it takes none")
            if cells.shape == old.shape[1:]:
                cells = namespace([cells]).broadcast_to(cells, (num_graphs, *cells.shape))
            cells = _padded_like(old, cells, num_graphs, "cell")
        return _compiled_update(self, points, cells)

    def _update(self, positions: Array, cell: Array | None) -> Self:
        atoms = _moved(self._atoms, self._names, positions, cell)
        # Under `vmap` the lists take turns, since a mapped `cond` would search at every step.
        renewed = jax.custom_batching.sequential_vmap(VerletList._renewed)
        graph, needed, searched = renewed(*jax.lax.stop_gradient((self, atoms)))
        graph = nan_if_overflowed(_with_floats_of(atoms, graph))
        changes = {"graph": graph, "needed": needed, "_atoms": atoms, "_searched": searched}
        return unchecked(type(self), **{**vars(self), **changes})

    def _renewed(self, atoms: Graph) -> _Search:
        """The last search if it still holds for `atoms`, and otherwise a new one."""
        names, budget, radius = self._names, own_budget(self.graph), self.cutoff + self.skin
        now = systems_of(atoms, names)
        owners, real = graph_ids(atoms, names.nodes), mask(atoms, names.nodes)
        holds = jnp.all(_safe_range(self._searched, now, owners, real, radius) >= self.cutoff)
        holds |= self.overflow  # What comes after a failure is NaN, and would only hide its cause.

        def keep() -> _Search:
            return _varying_as(holds, (self.graph, self.needed, self._searched))

        def search() -> _Search:
            pairs, needed, cause = compiled_search(atoms, radius, budget[names.edges], names, None)
            edges = edge_set(pairs, names.nodes)
            graph = attach_traced(atoms, names.edges, edges, cause, budget, None)
            searched = now.positions, now.cell
            return _varying_as(holds, (graph, jnp.maximum(self.needed, needed), searched))

        return jax.lax.cond(holds, keep, search)

    def grow(self) -> Self:
        """Return a list with room for the edges that were `needed`, plus the headroom.

        Call this on the host, after an overflow. The room is what the first search that failed
        needed. The new list is at the latest positions if they fit it, and otherwise at those of
        that search. The shapes may be new, in which case a `jit` compiles again. The steps since
        the overflow are NaN, so go back to the positions, and the cell, from before it.

        Raises:
            ValueError: If no amount of room would help, as when a position was NaN before the
                overflow. The message names the graph.

        >>> pair = gp.Graph.from_edges([], [], 2, nodes=[[0.0, 0.0], [3.0, 0.0]])
        >>> verlet = gp.VerletList(pair, cutoff=1.0).update([[0.0, 0.0], [0.9, 0.0]])
        >>> bool(verlet.overflow), int(verlet.needed)
        (True, 2)
        >>> gp.unpad(verlet.grow().graph).senders.tolist()
        [1, 0]
        """
        names, latest = self._names, to_host(self._atoms, "grow")
        searched = self._as_last_searched() if self.overflow else latest
        grown = self._restarted(searched)
        if not _has_moved(searched, latest, names):
            return grown
        # A search with fixed room costs little even if the atoms have collapsed since.
        positions = positions_of(latest, names.nodes, names.positions)
        fits = not grown.update(positions, feature(latest.globals, names.cell)).overflow
        return grown._restarted(latest) if fits else grown

    def _restarted(self, atoms: Graph) -> Self:
        room = num_rows_of(self.graph, self._names.edges)
        return unchecked(type(self), **vars(self))._start(atoms, int(self.needed), room)

    def _as_last_searched(self) -> Graph:
        """The atoms on the host, where they were at the last search."""
        positions, cell = self._searched
        has_cell = feature(self._atoms.globals, self._names.cell) is not None
        atoms = _moved(self._atoms, self._names, positions, cell if has_cell else None)
        return to_host(atoms, "grow")

    def replace(self, **changes: Any) -> Self:
        """Return a new list for the latest positions, with some constructor arguments changed.

        Call this on the host. After an overflow, the positions are those that `grow` takes.

        >>> pair = gp.Graph.from_edges([], [], 2, nodes=[[0.0, 0.0], [3.0, 0.0]])
        >>> verlet = gp.VerletList(pair, cutoff=1.0)
        >>> int(verlet.needed), int(verlet.replace(cutoff=3.0).needed)
        (0, 2)
        """
        settings = {"cutoff": self.cutoff, "skin": self.skin, "headroom": self.headroom}
        keys = dict(zip(("name", *Names._fields[1:]), self._keys, strict=True))
        atoms = self.grow()._atoms if self.overflow and "graph" not in changes else self._atoms
        given = {"graph": atoms, "fixed": tuple(atoms.sets), **settings, **keys}
        return type(self)(**given | changes)

    def __repr__(self) -> str:
        return f"VerletList(cutoff={self.cutoff}, skin={self.skin}, graph={self.graph!r})"


_compiled_update = jax.jit(VerletList._update)


def _check_other_sets(graph: Graph, name: str, fixed: Sequence[str]) -> None:
    for other, rows in graph.sets.items():
        if other not in (name, *fixed) and feature(rows.features, SHIFT) is not None:
            raise ValueError(
                f'"{other}" has shifts, as if from a search, and would go stale, because this list '
                f'searches only for "{name}". Remove it, and pick its edges from the list\'s at '
                f'each step with gp.select. If they are bonds that stay, pass fixed="{other}".'
            )


def _has_moved(before: Graph, after: Graph, names: Names) -> bool:
    """Whether host atoms have other positions or cells than before, and those are finite."""
    old, new = (systems_of(unpad(graph), names) for graph in (before, after))
    is_finite = np.isfinite(new.positions).all() and np.isfinite(new.cell).all()
    return bool(is_finite) and not all(map(np.array_equal, old, new))


def _with_float_geometry(graph: Graph, names: Names) -> Graph:
    """Positions that were given as whole numbers must be able to move by less."""
    positions, cell = (
        positions_of(graph, names.nodes, names.positions),
        feature(graph.globals, names.cell),
    )
    systems_of(graph, names)
    dtype = float_dtype(positions)
    return _moved(
        graph, names, positions.astype(dtype), None if cell is None else cell.astype(dtype)
    )


def _moved(graph: Graph, names: Names, positions: Array, cell: Array | None) -> Graph:
    features = graph.sets[names.nodes].features
    moved = positions if is_array(features) else with_feature(features, names.positions, positions)
    graph = graph.with_features(names.nodes, moved)
    if cell is None:
        return graph
    return graph.replace(globals=with_feature(graph.globals, names.cell, cell))


def _with_floats_of(atoms: Graph, graph: Graph) -> Graph:
    """Edges are all integers, so every float comes from `atoms`, and its gradient with it."""

    def is_float(leaf: Array) -> bool:
        return jnp.issubdtype(leaf.dtype, np.inexact)

    floats = filter(is_float, jax.tree.leaves(atoms))
    return jax.tree.map(lambda leaf: next(floats) if is_float(leaf) else leaf, graph)


def _varying_as(flag: Array, search: _Search) -> _Search:
    """The same values, typed under `shard_map` as differing between devices wherever `flag` does.

    A `cond` needs that of both branches when the devices share a list. XLA drops the selection.
    """
    return jax.tree.map(lambda leaf: jnp.where(flag, leaf, leaf), search)


def _padded_like(old: Array, given: ArrayLike, num_real: int, what: str) -> jax.Array:
    if isinstance(given, Graph):
        raise TypeError(f"update takes the {what} as an array, not a Graph")
    new = as_array(given)
    # JAX may go on reading a NumPy array in place after this returns, while the caller moves it.
    new = to_jax(new.copy() if isinstance(new, np.ndarray) else new, what)
    if new.shape[1:] != old.shape[1:] or not num_real <= len(new) <= len(old):
        raise ValueError(
            f"{what} must have shape {[num_real, *old.shape[1:]]}, or {list(old.shape)} with the "
            f"padding, and is {describe(new)}"
        )
    return jnp.concatenate([new.astype(old.dtype), old[len(new) :]])


def _safe_range(
    searched: tuple[Array, Array], now: Systems, owners: Array, real: Array, radius: float
) -> Array:
    """For each atom, a length such that the list is complete up to the least of them.

    The change of cell is a linear map, which shortens no vector by more than its least singular
    value. Whatever an atom has moved beyond that map, its partner may have moved too.
    """
    positions, cell = searched
    dual, _ = dual_of(cell, now.pbc)
    strain = times(dual, periodic_part(now.cell - cell, now.pbc)[:, None])
    identity = np.eye(cell.shape[-1], dtype=cell.dtype)[None]
    metric = times(strain + identity, (strain + identity).mT[:, None])
    # Gershgorin's bound on the least eigenvalue.
    least = (2 * (metric * identity).sum(axis=2) - jnp.abs(metric).sum(axis=2)).min(axis=1)
    drift = now.positions - positions - times(positions, gather(strain, owners))
    safe = radius * gather(jnp.sqrt(least), owners) - 2 * jnp.linalg.norm(drift, axis=1)
    return jnp.where(real, safe, np.inf)
