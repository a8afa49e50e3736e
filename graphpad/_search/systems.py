"""Reading and replacing the positions and cells in a graph."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import (
    Array,
    PyTree,
    describe,
    is_array,
    namespace,
)
from .._core.features.trees import is_compound, label_of, named_leaves
from .._core.graphs.graph import Graph, check_name, schema_of, sizes_of
from .._core.graphs.schema import GLOBALS


class GeometryNames(NamedTuple):
    """The edge set to make, the set that it joins, and the keys of the leaves to read."""

    edges: str = "edges"
    nodes: str = "nodes"
    positions: str = "positions"
    cell: str | None = "cell"
    pbc: str = "pbc"

    def as_arguments(self) -> dict[str, str | None]:
        """By the keywords of the public functions, in which the edge set is `name`."""
        return dict(zip(("name", "nodes", "positions", "cell", "pbc"), self, strict=True))

    def checked(self) -> Self:
        for keyword, key in self.as_arguments().items():
            is_open_space = keyword == "cell" and key is None
            if not (isinstance(key, str) or is_open_space):
                raise TypeError(
                    f"{keyword}= takes the name of a part of the graph, not {describe(key)}; to "
                    "give new values, use add_features, and for open space, pass cell=None"
                )
        return self


class Systems(NamedTuple):
    """Each graph's atoms and cell, padding included. A pytree.

    Attributes:
        positions: `[atoms, d]`. On the host, if `d` is neither 2 nor 3, the cells have no rows.
        sizes: The atoms of each graph, with 0 for padding graphs.
        cell: `[graphs, d, d]`, in the dtype of the positions.
        pbc: `[graphs, d]` bools.
    """

    positions: Array
    sizes: Array
    cell: Array
    pbc: Array


class Pairs(NamedTuple):
    """Edges, grouped by graph. Under `jit`, arbitrary rows follow those that `sizes` counts."""

    sizes: Array
    senders: Array
    receivers: Array
    shift: Array


def feature(features: PyTree, key: str | None) -> Any:
    """The feature called `key` in a dict, a named tuple or a dataclass; otherwise `None`."""
    if isinstance(features, Mapping):
        return features.get(key)
    return dict(named_leaves(features)).get((key,))


def with_feature(features: PyTree, key: str | None, value: Array) -> PyTree:
    """`features` with a new value for one that `feature` finds."""
    leaves = [value if path == (key,) else leaf for path, leaf in named_leaves(features)]
    return jax.tree.unflatten(jax.tree.structure(features, is_leaf=is_compound), leaves)


def positions_of(graph: Graph, nodes: str, key: str) -> Array:
    """The feature `key` of the set `nodes`. If the set has just one bare array, it is that."""
    check_name(nodes, schema_of(graph).sets)
    features = graph.sets[nodes].features
    positions = features if is_array(features) else feature(features, key)
    if positions is None:
        known = [label_of(nodes, path) for path, _ in named_leaves(features)]
        raise ValueError(
            f'there is no "{nodes}/{key}"; the features of "{nodes}" are {known}. '
            "Name the one that holds the positions with positions=."
        )
    return positions


def with_geometry(
    graph: Graph, names: GeometryNames, positions: Array, cell: Array | None
) -> Graph:
    """The graph with new values for its positions, and for its cell unless that is `None`."""
    features = graph.sets[names.nodes].features
    moved = positions if is_array(features) else with_feature(features, names.positions, positions)
    graph = graph.with_features(names.nodes, moved)
    if cell is None:
        return graph
    return graph.replace(globals=with_feature(graph.globals, names.cell, cell))


def optional_global(graph: Graph, key: str | None, default_key: str) -> Any:
    """A global that may be missing, unless the user has named it."""
    found = feature(graph.globals, key)
    if found is None and key not in (None, default_key):
        known = [label_of(GLOBALS, path) for path, _ in named_leaves(graph.globals)]
        raise ValueError(f'there is no "globals/{key}" for {default_key}=; the globals are {known}')
    return found


def check_shape(array: Any, what: str, *shapes: tuple[int, ...], of: str = "real numbers") -> None:
    if not is_array(array) or array.shape not in shapes or array.dtype.kind == "c":
        wanted = " or ".join(dict.fromkeys(str(list(shape)) for shape in shapes))
        raise ValueError(f"{what} must be {of} of shape {wanted}, got {describe(array)}")


def dimensions_of(positions: Any, what: str, rows: int, *, any_number: bool) -> int:
    """How many coordinates each position has. Unless told otherwise, it must be two or three."""
    shapes = [(rows, 3), (rows, 2)]
    if any_number and is_array(positions) and positions.ndim == 2 and positions.shape[1]:
        shapes.append((rows, positions.shape[1]))
    check_shape(positions, what, *shapes)
    return positions.shape[1]


def float_dtype(array: Array) -> np.dtype:
    """Geometry is done in 32 bits or more."""
    is_wide = jnp.issubdtype(array.dtype, np.floating) and array.dtype.itemsize >= 8
    return np.dtype(np.float64 if is_wide else np.float32)


def systems_of(graph: Graph, names: GeometryNames, *, any_dimensions: bool = False) -> Systems:
    """The systems of an unstacked graph. NumPy's are in float64.

    With `any_dimensions`, points that have no cell may have any number of coordinates.
    """
    positions = positions_of(graph, names.nodes, names.positions)
    rows, graphs = graph.sets[names.nodes].num_rows, graph.num_graphs
    xp, cell = namespace([positions]), optional_global(graph, names.cell, "cell")
    label = f'"{names.nodes}/{names.positions}"'
    dimensions = dimensions_of(positions, label, rows, any_number=any_dimensions and cell is None)
    axes = dimensions if dimensions in (2, 3) else 0
    pbc = None if names.cell is None or not axes else optional_global(graph, names.pbc, "pbc")
    pbc = xp.full((graphs, axes), cell is not None) if pbc is None else pbc
    cell = xp.zeros((graphs, axes, dimensions)) if cell is None else cell
    check_shape(cell, f'"globals/{names.cell}"', (graphs, axes, dimensions))
    check_shape(pbc, f'"globals/{names.pbc}"', (graphs, axes), of="bools")
    dtype = np.float64 if xp is np else float_dtype(positions)
    is_real = xp.arange(graphs, dtype=np.int32) < graph.num_real
    sizes = xp.where(is_real, sizes_of(graph, names.nodes), 0)
    return Systems(positions.astype(dtype), sizes, cell.astype(dtype), pbc.astype(bool))
