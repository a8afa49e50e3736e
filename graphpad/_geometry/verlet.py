"""A neighbour list that searches again only once its atoms have moved far enough."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, ArrayLike, as_array, describe, expand, is_traced
from .._core.checks.overflow import is_readable
from .._core.checks.validate import to_host
from .._core.frozen import Node, unchecked
from .._core.graphs.graph import (
    Graph,
    check_graph,
    check_leaf_transfers,
    leading_axes,
    num_rows_of,
    schema_of,
)
from .._core.graphs.moving_graph import Anchors, anchored
from .._core.graphs.schema import GLOBALS
from .._core.graphs.stacking import map_shards
from .._core.tables.convert import axis_lengths
from .._core.transfer import to_jax
from .._ops.edge_features import SHIFT
from .._ops.masks import real_rows
from .._padding.batching import unpad
from .._padding.budget import Budget
from .._padding.pad import pad_like
from .._search.host.search import search_on_host
from .._search.soundness import cannot_be_searched
from .._search.systems import (
    GeometryNames,
    feature,
    float_dtype,
    positions_of,
    systems_of,
    with_geometry,
)
from .attach import check_has_entry, check_replaceable, with_set, without_set
from .following import ListState, followed
from .neighbours import as_length, edge_set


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
        headroom: The room for more edges, as a fraction of those that the first search finds. For
            a padded graph the room is rounded up, so that like batches give lists of one shape.
        budget: The shapes of `graph`, in place of those that follow from the first search. Lists
            that have one budget have one shape, so a function of them compiles once.
        fixed: The other edge sets that have a `"shift"` and are meant to stay as they are, such as
            bonds. Any other such set is refused, because it would go stale as the atoms move.

    Attributes:
        needed: The most edges that any search has needed, up to the first that failed. If that is
            far more than there was room for, this is only a lower bound.

    >>> line = gp.Graph.from_edges([], [], 3, nodes=[[0.0, 0.0], [1.2, 0.0], [4.0, 0.0]])
    >>> edges = gp.unpad(gp.VerletList(line, cutoff=1.0, skin=0.5).graph)
    >>> edges.senders.tolist(), edges.receivers.tolist()
    ([1, 0], [0, 1])
    """

    # `_atoms` is the graph without its edges, which an overflow leaves whole. `_searched` is as in
    # `ListState`. `_real` is the least number of graphs and of nodes that `update` takes.
    # These names are in users' pickles, which is why `_keys` is a plain tuple, and why the property
    # `graph` stands in front of an entry of that name.
    _children = ("graph", "needed", "_atoms", "_searched")
    _static = ("cutoff", "skin", "headroom", "_real", "_keys")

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
        budget: Budget | None = None,
        fixed: str | Sequence[str] = (),
        name: str = "edges",
        nodes: str = "nodes",
        positions: str = "positions",
        cell: str | None = "cell",
        pbc: str = "pbc",
    ) -> None:
        check_graph(graph, "VerletList")
        names = GeometryNames(name, nodes, positions, cell, pbc).checked()
        check_replaceable(schema_of(graph), name)
        self._set(
            cutoff=as_length(cutoff, "cutoff"),
            skin=as_length(skin, "skin", may_be_zero=True),
            headroom=as_length(headroom, "headroom", may_be_zero=True),
            _keys=tuple(names),
        )
        _check_other_sets(graph, name, [fixed] if isinstance(fixed, str) else fixed)
        given = to_host(graph, "VerletList")
        atoms = _with_float_geometry(without_set(given, name), names)
        joined = self._joined(atoms)
        counts = joined.num_graphs, num_rows_of(joined, nodes)
        # The counts are static, so they must not tell apart two lists that have one shape.
        self._set(_real=counts if budget is None and not given.is_padded else (0, 0))
        if budget is None:
            budget = _shapes(atoms, joined, name, self._room(given, joined))
        check_has_entry(budget, name, "VerletList")
        self._start(atoms, joined, budget)

    def _joined(self, atoms: Graph) -> Graph:
        """The real graphs of host `atoms`, with their edges."""
        names, real = self._names, unpad(atoms)
        systems = systems_of(real, names)
        pairs = search_on_host(systems, self.cutoff + self.skin, 0, needs_vesin=False)
        return with_set(real, names.edges, edge_set(pairs, names.nodes))

    def _room(self, given: Graph, joined: Graph) -> int:
        """The rows for edges. For a padded graph they follow from its shapes, as far as can be."""
        names, spare = self._names, 1 + self.headroom
        needed = num_rows_of(joined, names.edges)
        if not given.is_padded:
            return math.ceil(needed * spare)
        dimensions = positions_of(given, names.nodes, names.positions).shape[1]
        own = num_rows_of(given, names.edges) if names.edges in given.sets else 0
        room = math.ceil(own * (1 + self.skin / self.cutoff) ** dimensions * spare)
        if room > 0 and room >= needed:
            return room
        degree = spare * needed / max(num_rows_of(joined, names.nodes), 1)
        return num_rows_of(given, names.nodes) * 2 ** math.ceil(math.log2(max(degree, 1)))

    def _start(self, atoms: Graph, joined: Graph, budget: Budget, needed: int = 0) -> Self:
        """Begin with the edges that `joined` has for the host graph `atoms`."""
        name = self._names.edges
        padded = pad_like(joined, budget, None, atoms)
        check_leaf_transfers(padded)
        padded, atoms = jax.device_put((padded, without_set(padded, name)))
        positions, _, cell, _ = systems_of(atoms, self._names)
        most = jnp.asarray(max(needed, num_rows_of(joined, name)), np.int32)
        vars(self).update(graph=padded, needed=most, _atoms=atoms, _searched=(positions, cell))
        return self

    @property
    def _names(self) -> GeometryNames:
        return GeometryNames(*self._keys)

    @property
    def _state(self) -> ListState:
        return ListState(vars(self)["graph"], self.needed, self._atoms, self._searched)

    @property
    @jax.named_scope("VerletList.graph")
    def graph(self) -> Graph:
        """Return a padded graph of JAX arrays, with the edges and the latest positions and cell."""
        graph, names = self._state.graph, self._names
        cell, pbc, failed = _cells_and_failures(self._atoms, names, self.cutoff + self.skin)
        positions = positions_of(graph, names.nodes, names.positions)
        return anchored(graph, names.nodes, Anchors(positions, cell, pbc, failed))

    @property
    def overflow(self) -> Array:
        """Tell whether any search has run out of room. If so, `graph` is NaN until you `grow`."""
        return jnp.asarray(self._state.graph.overflow)

    @property
    @jax.named_scope("VerletList.failed")
    def failed(self) -> Array:
        """Tell for each graph, padding included, whether it cannot be searched where it now is.

        That is so if its positions or its cell are not finite, if its cell has collapsed, or if an
        atom is millions of cells away. Its results are then NaN, and the other systems go on.

        >>> pairs = gp.Graph.from_edges([], [], [1, 1], nodes=[[0.0, 0.0], [3.0, 0.0]])
        >>> gp.VerletList(pairs, 1.0).update([[np.nan, 0.0], [3.0, 0.0]]).failed.tolist()
        [True, False, False]
        """
        return _cells_and_failures(self._atoms, self._names, self.cutoff + self.skin).failed

    @jax.named_scope("VerletList.update")
    def update(self, positions: ArrayLike, cell: ArrayLike | None = None) -> Self:
        """Return the list for new positions, and search again if the atoms have moved too far.

        This runs under `jit` and `scan`, where `overflow` is set if the edges no longer fit.
        Outside them, the list grows by itself. Wrapping an atom into its cell costs no search.

        Args:
            positions: A position for each real node. Rows for the graph's padding nodes may follow.
            cell: A cell for each real graph, or one cell for all. Cells for the padding graphs may
                follow. By default the cells do not change.

        >>> pair = gp.Graph.from_edges([], [], 2, nodes=[[0.0, 0.0], [3.0, 0.0]])
        >>> verlet = gp.VerletList(pair, cutoff=1.0).update([[0.0, 0.0], [0.5, 0.0]])
        >>> gp.unpad(verlet.graph).senders.tolist(), bool(verlet.overflow)
        ([1, 0], False)
        """
        names, atoms = self._names, self._atoms
        check_graph(atoms, "VerletList.update")
        old = positions_of(atoms, names.nodes, names.positions)
        points = self._checked(positions, old, names.nodes, "positions")
        cells: Array | None = None
        if cell is not None:
            old = feature(atoms.globals, names.cell)
            if old is None:
                raise ValueError("this list was made from a graph with no cell, so it takes none")
            if np.shape(cell) == old.shape[1:]:  # It is one cell for all.
                cells = _own_copy(cell, "cell")
            else:
                cells = self._checked(cell, old, GLOBALS, "cell")
        updated = _compiled_update(self, points, cells)
        if not is_readable(updated.overflow) or not updated.overflow or self.overflow:
            return updated
        if is_traced(*jax.tree.leaves((self, updated._searched))):
            return updated
        return _compiled_update(updated._restarted(updated._as_last_searched()), points, cells)

    def _checked(self, given: ArrayLike, old: Array, axis: str, what: str) -> Array:
        new = _own_copy(given, what)
        least_graphs, least_nodes = self._real
        least = least_graphs if axis == GLOBALS else least_nodes
        fits = new.shape[1:] == old.shape[1:] and least <= len(new) <= len(old)
        is_known = not least and not is_traced(*jax.tree.leaves(self._atoms))
        if is_known and not (fits and len(new) == len(old)):
            least = int(real_rows(jax.device_get(self._atoms), axis).sum())
        if not fits or len(new) < least:
            raise ValueError(
                f"{what} must have shape {[least or 'real rows', *old.shape[1:]]}, or "
                f"{list(old.shape)} with the padding, and is {describe(new)}"
            )
        return new

    def _update(self, positions: Array, cell: Array | None) -> Self:
        names, atoms = self._names, self._atoms
        old = positions_of(atoms, names.nodes, names.positions)
        positions = _padded_like(old, positions, real_rows(atoms, names.nodes))
        if cell is not None:
            old, real = feature(atoms.globals, names.cell), real_rows(atoms)
            if cell.ndim == 2:
                cell = jnp.where(expand(real, 3), cell[None].astype(old.dtype), old)
            cell = _padded_like(old, cell, real)
        moved = with_geometry(atoms, names, positions, cell)
        state = followed(self._state, moved, names, self.cutoff, self.skin)
        return self._copy(**dict(zip(self._children, state, strict=True)))

    def _copy(self, **changes: Any) -> Self:
        copy = unchecked(type(self))
        vars(copy).update(vars(self), **changes)
        return copy

    def grow(self) -> Self:
        """Return a list with room for the edges that were `needed`, plus the headroom.

        Call this on the host, after an overflow. The room is what the first search that failed
        needed. The new list is at the latest positions if they fit it, and otherwise at those of
        that search. The shapes may be new, in which case a `jit` compiles again. The steps since
        the overflow are NaN, so go back to the positions, and the cell, from before it.

        Raises:
            ValueError: If no amount of room would help, as when the atoms have billions of pairs.
                The message names the graph.

        >>> pair = gp.Graph.from_edges([], [], 2, nodes=[[0.0, 0.0], [3.0, 0.0]])
        >>> verlet = gp.VerletList(pair, cutoff=1.0)
        >>> verlet = jax.jit(gp.VerletList.update)(verlet, np.array([[0.0, 0.0], [0.9, 0.0]]))
        >>> bool(verlet.overflow), int(verlet.needed)
        (True, 2)
        >>> gp.unpad(verlet.grow().graph).senders.tolist()
        [1, 0]
        """
        names, latest = self._names, to_host(self._atoms, "grow")
        searched = self._as_last_searched()
        grown = self._restarted(searched)
        before, after = (systems_of(graph, names) for graph in (searched, latest))
        if all(map(np.array_equal, before, after)) or (self.overflow and self.failed.any()):
            return grown
        # A search with fixed room costs little even if the atoms have collapsed since.
        positions = positions_of(latest, names.nodes, names.positions)
        moved = _compiled_update(grown, positions, feature(latest.globals, names.cell))
        if moved.overflow:
            return grown
        return moved if self.failed.any() else moved._restarted(to_host(moved._atoms, "grow"))

    def _restarted(self, atoms: Graph) -> Self:
        """A list for host `atoms`, with headroom over their edges or those `needed` before."""
        name, joined, needed = self._names.edges, self._joined(atoms), int(self.needed)
        room = math.ceil(max(needed, num_rows_of(joined, name)) * (1 + self.headroom))
        budget = _shapes(atoms, joined, name, max(room, num_rows_of(self._state.graph, name)))
        return self._copy()._start(atoms, joined, budget, needed)

    def _as_last_searched(self) -> Graph:
        """The atoms on the host, where they were at the last search."""
        positions, cell = self._searched
        has_cell = feature(self._atoms.globals, self._names.cell) is not None
        atoms = with_geometry(self._atoms, self._names, positions, cell if has_cell else None)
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
        atoms = self.grow()._atoms if self.overflow and "graph" not in changes else self._atoms
        atoms = unpad(atoms) if any(self._real) else atoms  # That is how it was given.
        given: dict[str, Any] = {
            "graph": atoms,
            "fixed": tuple(atoms.sets),
            **settings,
            **self._names.as_arguments(),
        }
        return type(self)(**given | changes)

    def __repr__(self) -> str:
        return f"VerletList(cutoff={self.cutoff}, skin={self.skin}, graph={self._state.graph!r})"


_compiled_update = jax.jit(VerletList._update)


class _Cells(NamedTuple):
    """The fields of `Anchors` that have a row for each graph."""

    cell: Array
    pbc: Array
    failed: Array


@jax.jit(static_argnums=(1, 2))
def _cells_and_failures(atoms: Graph, names: GeometryNames, radius: float) -> _Cells:
    if leading_axes(atoms):
        return map_shards(lambda shard: _cells_and_failures(shard, names, radius), atoms)
    systems = systems_of(atoms, names)
    return _Cells(systems.cell, systems.pbc, cannot_be_searched(systems, radius))


def _check_other_sets(graph: Graph, name: str, fixed: Sequence[str]) -> None:
    for other, rows in graph.sets.items():
        if other not in (name, *fixed) and feature(rows.features, SHIFT) is not None:
            raise ValueError(
                f'"{other}" has shifts, as if from a search, and would go stale, because this list '
                f'searches only for "{name}". Remove it, and pick its edges from the list\'s at '
                f'each step with gp.select. If they are bonds that stay, pass fixed="{other}".'
            )


def _shapes(atoms: Graph, joined: Graph, name: str, room: int) -> Budget:
    """Those of `atoms`, or a row more than the real graphs have, and `room` for the edges."""
    held, lengths = axis_lengths(joined), axis_lengths(atoms)
    rows = {axis: max(lengths[axis], held[axis] + 1) for axis in lengths}
    return Budget(rows.pop(GLOBALS), rows | {name: room})


def _with_float_geometry(graph: Graph, names: GeometryNames) -> Graph:
    """Positions that were given as whole numbers must be able to move by less."""
    systems_of(graph, names)
    positions = positions_of(graph, names.nodes, names.positions)
    cell, dtype = feature(graph.globals, names.cell), float_dtype(positions)
    cell = None if cell is None else cell.astype(dtype)
    return with_geometry(graph, names, positions.astype(dtype), cell)


def _own_copy(given: ArrayLike, what: str) -> jax.Array:
    """JAX may go on reading a NumPy array in place, while the caller moves the atoms on."""
    if isinstance(given, Graph):
        raise TypeError(f"update takes the {what} as an array, not a Graph")
    new = as_array(given)
    return to_jax(new.copy() if isinstance(new, np.ndarray) else new, what)


def _padded_like(old: Array, new: Array, real: Array) -> jax.Array:
    """A real row that is missing cannot raise here, so it is NaN, and its system has failed."""
    rest = jnp.where(expand(real, old.ndim), np.nan, old)[len(new) :]
    return jnp.concatenate([new.astype(old.dtype), rest])
