"""What one layer of a model needs of a sample. `_ops/layers.py` makes it."""

from collections.abc import Mapping
from typing import Any, NoReturn

from ..arrays import Array, PyTree
from ..frozen import Node
from .graph import Graph, check_graph, schema_of
from .schema import SEEDS

_SHOWN = {"sets", "globals", "nodes", "edges", "senders", "n_node", "n_edge"}
_SHOWN |= {"num_graphs", "num_real", "is_padded", "overflow"}


class Layer(Node):
    """A `Layer` is one of the views of a sample that `gp.layers` returns.

    Its sets have the rows that it reads, and only its own edges. The operations take it in place
    of a graph, and it shows the same attributes, except for `receivers`.

    >>> path = gp.Graph.from_edges([2, 1], [1, 0], 3)
    >>> sampler = gp.NodeSampler(path, [0], [1, 1], batch_size=1)
    >>> batch = gp.Loader(sampler, sampler.budget(), seed=0).example()
    >>> [int(layer.n_edge[0]) for layer in gp.layers(batch, 2)]
    [2, 1]
    """

    # `_read` is the graph that users see. Operations work on `_written`, in which each node set has
    # the rows that the layer writes, and senders point into a second set, under `read_name`.
    # `_kept` says which of the rows that come in are written, for each set whose first ones aren't.
    _children = ("_read", "_written", "_kept")

    _remedy_for_graphs = "; call it on the batch, and cut its result with gp.trim in each layer"

    _read: Graph
    _written: Graph
    _kept: Mapping[str, Array]

    def __init__(self, read: Graph, written: Graph, kept: Mapping[str, Array]) -> None:
        self._set(_read=read, _written=written, _kept=kept)

    def __getattr__(self, name: str) -> Any:
        if name in _SHOWN:
            return getattr(self._read, name)
        if name == "receivers":
            raise AttributeError(
                "a layer reads other rows than it writes, so its receivers cannot index both; use "
                'gp.gather(layer, "edges", values, at="receivers") or gp.aggregate'
            )
        raise AttributeError(f"a layer has no {name!r}; edit the batch before you call gp.layers")

    def replace(self, **changes: PyTree) -> NoReturn:
        raise TypeError("a layer cannot be changed; edit the batch before you call gp.layers")

    def __repr__(self) -> str:
        return f"Layer({self._read!r})"


def operand_of(graph: Graph | Layer, function: str) -> Graph:
    """The graph that an operation works on, which may be stacked."""
    if isinstance(graph, Layer):
        return graph._written
    check_graph(graph, function, stacked=True, part=True)
    return graph


def is_of_a_layer(operand: Graph) -> bool:
    sets = schema_of(operand).sets
    return any(read_name(name) in sets for name in sets)


def is_drawn_in_a_layer(operand: Graph, name: str) -> bool:
    """Whether a set holds a layer's drawn edges, which are in order of receiver."""
    return name != SEEDS and name in schema_of(operand).edge_sets and is_of_a_layer(operand)


def kept_rows(layer: Layer, name: str) -> Array | None:
    return layer._kept.get(name)


def read_name(name: str) -> str:
    """What a layer's operand calls the rows of the set `name` that come into the layer."""
    return f"{name} (as the layer reads it)"


def rows_text(graph: Graph, axis: str, rows: int) -> str:
    """The rows of an axis of an operand, for a message."""
    sets = schema_of(graph).sets
    name_of_read = {read_name(name): name for name in sets}
    if axis in name_of_read:
        return (
            f'the {rows} rows of "{name_of_read[axis]}" that this layer reads (the batch\'s '
            "for the first layer, and otherwise those that the layer before it wrote)"
        )
    if read_name(axis) in sets:
        return f'the {rows} rows of "{axis}" that this layer keeps (gp.trim cuts values to them)'
    return f'the {rows} rows of "{axis}"'
