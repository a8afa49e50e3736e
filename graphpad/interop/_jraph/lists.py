"""Many of jraph's tuples as one dataset, joined by column."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from ..._core.arrays import Array, PyTree, as_int32, check_unmasked, describe, starts_of
from ..._core.features.trees import is_compound, label_of, named_leaves
from ..._core.graphs.graph import Graph
from ..._data.dataset import Dataset, dataset_of_graph
from .._joining import join_rows
from .._shared import by_name


def dataset_of_tuples(items: Iterable[Any]) -> Dataset:
    """Join one or more unpadded, unstacked tuples."""
    tuples = list(items)
    node_sizes = [np.asarray(item.n_node).reshape(-1) for item in tuples]
    edge_sizes = [np.asarray(item.n_edge).reshape(-1) for item in tuples]
    num_graphs = np.array([len(sizes) for sizes in node_sizes])
    n_node = as_int32(_column(node_sizes, "n_node", num_graphs), "n_node")
    n_edge = as_int32(_column(edge_sizes, "n_edge", num_graphs), "n_edge")
    num_nodes, num_edges = _totals(n_node, num_graphs), _totals(n_edge, num_graphs)

    ends = []
    pieces: list[Any]
    for name in ("senders", "receivers"):
        pieces = [[] if getattr(item, name) is None else getattr(item, name) for item in tuples]
        local = as_int32(_column(pieces, name, num_edges), name)
        ends.append(local + starts_of(num_nodes).repeat(num_edges))

    globals_ = _features([item.globals for item in tuples], "globals", num_graphs)
    globals_, info = _without_strings(globals_)
    graph = Graph.from_edges(
        ends[0],
        ends[1],
        n_node,
        n_edge=n_edge,
        nodes=_features([item.nodes for item in tuples], "nodes", num_nodes),
        edges=_features([item.edges for item in tuples], "edges", num_edges),
        globals=globals_,
    )
    return dataset_of_graph(graph, info=info)


def _totals(sizes: Array, num_graphs: np.ndarray) -> np.ndarray:
    """The rows of each tuple, from the rows of each graph."""
    running = np.concatenate([[0], sizes.cumsum(dtype=np.int64)])
    return np.diff(running[num_graphs.cumsum()], prepend=0)


def _features(trees: Sequence[PyTree], owner: str, rows: np.ndarray) -> PyTree:
    """One tree of columns. A tuple with no rows need not have the features of the others."""
    numbers = np.flatnonzero(rows).tolist()
    if not numbers:
        numbers = [next((i for i, tree in enumerate(trees) if tree is not None), 0)]
    flat: list[Any] = [jax.tree.flatten(trees[number], is_leaf=_is_leaf) for number in numbers]
    structure = flat[0][1]
    for number, (_, own) in zip(numbers, flat, strict=True):
        if own != structure:
            raise ValueError(
                f"the {owner} of tuple {number} are {own}, and those of tuple {numbers[0]} are "
                f"{structure}; every graph needs the same features"
            )
    columns = []
    for path, position in named_leaves(structure.unflatten(range(len(flat[0][0])))):
        pieces = [leaves[position] for leaves, _ in flat]
        columns.append(_column(pieces, label_of(owner, path), rows, numbers))
    return structure.unflatten(columns)


def _is_leaf(node: object) -> bool:
    """Whether `node` is one feature, as a list of numbers or strings is."""
    if type(node) is list or (type(node) is tuple and node):
        return all(np.isscalar(x) or (not is_compound(x) and _is_leaf(x)) for x in node)
    return is_compound(node)


def _column(
    pieces: Sequence[Any], label: str, rows: np.ndarray, numbers: Sequence[int] | None = None
) -> np.ndarray:
    """Join the pieces that the tuples `numbers` have. Tuple `i` must have `rows[i]` rows."""
    chosen = range(len(pieces)) if numbers is None else numbers
    arrays, expected = [], rows.tolist()
    for number, piece in zip(chosen, pieces, strict=True):
        if type(piece) is not np.ndarray:
            piece = _as_array(piece, f'"{label}" of tuple {number}')
        if piece.shape[:1] != (expected[number],):
            raise ValueError(
                f'"{label}" is {describe(piece)} in tuple {number}, but its sizes call for '
                f"{expected[number]} rows"
            )
        arrays.append(piece.astype(object) if piece.dtype.kind in "UT" else piece)
    return join_rows(arrays, f'"{label}"', lambda piece: f"tuple {chosen[piece]}")


def _as_array(leaf: Any, what: str) -> np.ndarray:
    if is_compound(leaf):
        raise TypeError(
            f"{what} is {leaf!r}, which is no array; convert each tuple by itself, and join the "
            "results with gp.Dataset.from_graphs"
        )
    check_unmasked(leaf, what)
    return np.array([leaf], object) if isinstance(leaf, str) else np.asarray(leaf)


def _without_strings(globals_: PyTree) -> tuple[PyTree, dict[str, np.ndarray]]:
    """The globals that are numbers, and the others as a dataset's `info`."""
    named = by_name(globals_, "globals")
    info = {name: column for name, column in named.items() if column.dtype == object}
    if not info:
        return globals_, info
    return _pruned(jax.tree.map(lambda x: None if x.dtype == object else x, globals_)), info


def _pruned(tree: PyTree) -> PyTree:
    """The tree without the entries of its dicts that are `None`."""
    if not isinstance(tree, dict):
        return tree
    pruned = {key: _pruned(value) for key, value in tree.items()}
    return {key: value for key, value in pruned.items() if value is not None} or None
