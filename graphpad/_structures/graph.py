"""The graph: named sets of rows, and globals."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any

import jax
import numpy as np

from .arrays import Array, ArrayLike, PyTree, is_traced
from .features import as_features, check_rows, summarise
from .form import GLOBALS, Form, form_of
from .frozen import Frozen
from .index import Index
from .sets import EdgeSet, NodeSet, as_sizes


class Graph(Frozen):
    """Any number of graphs of one schema. An immutable pytree.

    This constructor always makes an **unpadded** graph, in which every row is real. To change
    the features of a padded graph and keep its padding, use `replace` or `with_features`.

    Args:
        sets: At least one `NodeSet` or `EdgeSet`, by name. None may be called `"globals"`.
        globals: A pytree of arrays with one row per graph, or `None`.

    >>> writes = gp.EdgeSet(2, gp.Index([0, 1], "author"), gp.Index([0, 0], "paper"))
    >>> graph = gp.Graph({"author": gp.NodeSet(2), "paper": gp.NodeSet(1), "writes": writes})
    >>> graph.sets["writes"].senders.values
    array([0, 1], dtype=int32)
    """

    # The arrays are kept flat, and sets are assembled when asked for. So making a batch, or
    # passing one to jit, costs one Python object whatever the schema. A padded graph has two
    # more leaves: num_real and overflow.
    _form: Form
    _leaves: tuple[Any, ...]

    def __init__(self, sets: Mapping[str, NodeSet | EdgeSet], globals: PyTree = None) -> None:
        self._build(sets, globals, ())

    def _build(
        self, sets: Mapping[str, NodeSet | EdgeSet], globals: PyTree, padding: tuple[Array, ...]
    ) -> "Graph":
        if not isinstance(sets, Mapping) or not sets:
            raise ValueError("a Graph needs a mapping with at least one NodeSet or EdgeSet")
        first = next(iter(sets))
        for name, rows in sets.items():
            if not isinstance(name, str) or name == GLOBALS:
                raise ValueError(f'a set\'s name is a string other than "globals", got {name!r}')
            if not isinstance(rows, (NodeSet, EdgeSet)):
                raise TypeError(f'"{name}" must be a NodeSet or an EdgeSet, got {type(rows)}')
            if rows.sizes.shape != sets[first].sizes.shape:
                raise ValueError(
                    f'"{name}" has sizes for {rows.sizes.shape[-1]} graphs and "{first}" for '
                    f"{sets[first].sizes.shape[-1]}; every set needs one size per graph"
                )
        *lead, num_graphs = sets[first].sizes.shape
        globals = as_features(globals, GLOBALS)
        check_rows(globals, GLOBALS, num_graphs, tuple(lead))
        leaves, treedef = jax.tree.flatten((dict(sets), globals))
        return self._set(_form=form_of(treedef), _leaves=(*leaves, *padding))

    @classmethod
    def from_edges(
        cls,
        senders: ArrayLike,
        receivers: ArrayLike,
        n_node: ArrayLike,
        *,
        n_edge: ArrayLike | None = None,
        nodes: PyTree = None,
        edges: PyTree = None,
        globals: PyTree = None,
    ) -> "Graph":
        """A graph with the two sets `"nodes"` and `"edges"`.

        `n_node` is an int for one graph. For several, give `n_node` and `n_edge` as vectors, and
        count the indices from the start of all nodes.

        >>> gp.Graph.from_edges([0, 1], [1, 2], 3).n_edge
        array([2], dtype=int32)
        """
        ends = Index(senders, "nodes"), Index(receivers, "nodes")
        node_sizes = as_sizes(n_node, "n_node")
        if n_edge is None:
            if len(node_sizes) != 1 and len(ends[0].values):
                raise ValueError(f"n_node lists {len(node_sizes)} graphs, so n_edge is needed too")
            n_edge = np.full(len(node_sizes), len(ends[0].values))
        sets: dict[str, NodeSet | EdgeSet] = {
            "nodes": NodeSet._unchecked()._build(node_sizes, nodes, None, "nodes"),
            "edges": EdgeSet._unchecked()._build(as_sizes(n_edge, "n_edge"), *ends, edges, "edges"),
        }
        return cls(sets, globals)

    def _parts(self) -> tuple[dict[str, NodeSet | EdgeSet], PyTree]:
        return self._form.treedef.unflatten(self._leaves[: self._form.num_leaves])

    @property
    def sets(self) -> Mapping[str, Any]:
        """The node and edge sets, sorted by name. Read-only."""
        return MappingProxyType(self._parts()[0])

    @property
    def globals(self) -> PyTree:
        """The features with one row per graph."""
        return self._parts()[1]

    @property
    def is_padded(self) -> bool:
        """Whether the graph records padding, even if it fills its budget exactly."""
        return len(self._leaves) > self._form.num_leaves

    @property
    def num_graphs(self) -> int:
        """The number of graphs, padding included. Always a Python int."""
        return self._sizes(self._form.sets[0]).shape[-1]

    @property
    def num_real(self) -> int | Array:
        """The number of real graphs, which come first: an int32 array if the graph is padded."""
        return self._leaves[-2] if self.is_padded else self.num_graphs

    @property
    def overflow(self) -> bool | Array:
        """True if traced data did not fit its budget. The graph is then all padding."""
        return self._leaves[-1] if self.is_padded else False

    @property
    def nodes(self) -> PyTree:
        """The features of the set `"nodes"`."""
        return self._standard("nodes").features

    @property
    def edges(self) -> PyTree:
        """The features of the set `"edges"`."""
        return self._standard("edges").features

    @property
    def senders(self) -> Array:
        """The senders of the set `"edges"`."""
        return self._standard("edges").senders.values

    @property
    def receivers(self) -> Array:
        """The receivers of the set `"edges"`."""
        return self._standard("edges").receivers.values

    @property
    def n_node(self) -> Array:
        """The sizes of the set `"nodes"`."""
        return self._standard("nodes").sizes

    @property
    def n_edge(self) -> Array:
        """The sizes of the set `"edges"`."""
        return self._standard("edges").sizes

    def replace(self, **changes: Any) -> "Graph":
        """A copy with new `nodes`, `edges`, `senders`, `receivers`, `globals` or `sets`.

        Row counts are checked. Padding and `overflow` are kept, so new `sets` must describe the
        same graphs.
        """
        sets, globals = self._parts()
        sets, globals = dict(changes.pop("sets", sets)), changes.pop("globals", globals)
        for key, value in changes.items():
            if key not in ("nodes", "edges", "senders", "receivers"):
                raise TypeError(
                    f"cannot replace {key!r}; use nodes, edges, senders, receivers, globals or "
                    "sets, or with_features(name, features)"
                )
            name = "nodes" if key == "nodes" else "edges"
            check_name(name, sets)
            if key == name:
                sets[name] = sets[name]._with(name, features=value)
            else:
                end = Index(value, getattr(sets[name], key).into)
                sets[name] = sets[name]._with(name, **{key: end})
        graph = self._unchecked()._build(sets, globals, self._leaves[self._form.num_leaves :])
        if self.is_padded and graph.num_graphs != self.num_graphs:
            raise ValueError(
                f"the new sets have {graph.num_graphs} graphs and the padded graph has "
                f"{self.num_graphs}; use gp.pad to change that"
            )
        return graph

    def with_features(self, name: str, features: PyTree) -> "Graph":
        """A copy in which the set `name` (or `"globals"`) has new features. Padding is kept."""
        if name == GLOBALS:
            return self.replace(globals=features)
        sets = self._parts()[0]
        check_name(name, sets)
        return self.replace(sets={**sets, name: sets[name]._with(name, features=features)})

    def _standard(self, name: str) -> Any:
        if name not in self._form.sets:
            raise AttributeError(
                f'this graph has no set "{name}"; use graph.sets[...] with {list(self._form.sets)}'
            )
        return self._parts()[0][name]

    def _sizes(self, name: str) -> Array:
        return self._leaves[self._form.size_leaves[name]]

    def _num_rows(self, name: str) -> int:
        return self._leaves[self._form.row_leaves[name]].shape[len(self._lead)]

    @property
    def _lead(self) -> tuple[int, ...]:
        """The leading axes of a stacked graph."""
        return self._sizes(self._form.sets[0]).shape[:-1]

    def __repr__(self) -> str:
        sets, globals = self._parts()
        head = []
        if hasattr(self._sizes(self._form.sets[0]), "shape"):
            head = [f"stacked={self._lead}"] * bool(self._lead) + [f"graphs={self.num_graphs}"]
        if self.is_padded:
            shown = isinstance(self.num_real, np.ndarray) or (
                isinstance(self.num_real, jax.Array)
                and not is_traced(self.num_real, self.overflow)
                and self.num_real.is_fully_addressable
            )
            head.append(f"real={np.asarray(self.num_real).tolist() if shown else '?'}")
            head += ["overflow=True"] * bool(shown and np.any(self.overflow))
        body = [f"{name}={rows!r}" for name, rows in sets.items()]
        return f"Graph({', '.join([*head, *body, f'globals={summarise(globals)}'])})"


def graph_of(form: Form, leaves: Iterable[Any]) -> Graph:
    """A graph from its flat leaves, with no checks."""
    graph = object.__new__(Graph)
    object.__setattr__(graph, "_form", form)
    object.__setattr__(graph, "_leaves", tuple(leaves))
    return graph


def check_name(name: str, names: Iterable[str]) -> None:
    if name not in names:
        raise ValueError(f"there is no set {name!r}; the sets are {list(names)}")


def check_graph(graph: object, function: str, *, stacked: bool = False) -> None:
    """Raise unless `graph` is a `Graph`, and an unstacked one unless `stacked` is set."""
    if not isinstance(graph, Graph):
        raise TypeError(f"{function} needs a Graph, got {type(graph).__name__}")
    if not stacked and graph._lead:
        raise ValueError(
            f"{function} does not take a stacked graph, and this one has leading axes "
            f"{graph._lead}; use gp.unstack first, or map over them with jax.vmap or shard_map"
        )


def _flatten_with_keys(graph: Graph) -> tuple[list[tuple[Any, Any]], Form]:
    keys = map(jax.tree_util.DictKey, graph._form.leaf_labels)
    return list(zip(keys, graph._leaves, strict=False)), graph._form


jax.tree_util.register_pytree_with_keys(
    Graph, _flatten_with_keys, graph_of, lambda graph: (graph._leaves, graph._form)
)
