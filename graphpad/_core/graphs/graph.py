"""The graph: named sets of rows, and globals."""

import copyreg
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType, ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from ..arrays import Array, ArrayLike, PyTree, is_array, namespace
from ..checks.overflow import (
    Cause,
    MaybeTracedCause,
    is_readable,
    main_cause,
    nan_if,
    settled,
    unless,
)
from ..features.index import Index
from ..features.trees import as_features, check_row_counts, describe_features, merge_features
from ..frozen import Frozen, unchecked
from ..transfer import check_transfer
from .lending import Loan, guarded, is_open, not_returned, unguarded
from .schema import (
    GLOBALS,
    Field,
    Hops,
    Schema,
    Subtree,
    fields_with_schema,
    schema_for,
    schema_with_hops,
    state_with_skeleton,
)
from .sets import (
    EdgeSet,
    NodeSet,
    as_sizes,
    named_edge_set,
    named_node_set,
    noting_padding,
    replace_in_set,
    shared_padding,
)


class Padding(NamedTuple):
    """What a padded graph holds beyond an unpadded one.

    Attributes:
        num_real: How many of its graphs are real, as int32. They come first. After an overflow
            none is, and this holds minus the `Cause`. A third leaf would not match the graphs in
            users' checkpoints and exported functions.
        overflow: Whether compiled code failed to make the graph.
    """

    num_real: Array
    overflow: Array


class Graph(Frozen):
    """A `Graph` holds any number of graphs that share one schema. It is an immutable pytree.

    The graph is unpadded, so that every row is real, unless some of its sets were taken from a
    padded graph. It then has that graph's padding. To change a graph's features, use `replace`,
    `with_features` or `add_features`.

    Args:
        sets: At least one `NodeSet` or `EdgeSet`, by name. No set may be called `"globals"`.
        globals: A pytree of arrays with one row for each graph, or `None`.

    >>> writes = gp.EdgeSet(2, gp.Index([0, 1], "author"), gp.Index([0, 0], "paper"))
    >>> graph = gp.Graph({"author": gp.NodeSet(2), "paper": gp.NodeSet(1), "writes": writes})
    >>> graph.sets["writes"].senders.values
    array([0, 1], dtype=int32)
    """

    # The arrays are kept flat, and sets are assembled when asked for. So making a batch, or
    # passing one to jit, costs one Python object whatever the schema. A padded graph has the
    # fields of `Padding` after the schema's leaves. Other modules use the functions below.
    __slots__ = ("_leaves", "_schema")
    _schema: Schema
    _leaves: tuple[Any, ...]
    _loans: Sequence[Loan] = ()
    _is_whole: bool = True

    def __init__(self, sets: Mapping[str, NodeSet | EdgeSet], globals: PyTree = None) -> None:
        self._build(sets, globals, None)
        if (padding := shared_padding(sets)) is not None:
            padded = nan_if_overflowed(with_padding(self, Padding(*padding)))
            self._set(_leaves=padded._leaves)

    def _build(
        self, sets: Mapping[str, NodeSet | EdgeSet], globals: PyTree, padding: Padding | None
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
        check_row_counts(globals, GLOBALS, num_graphs, tuple(lead))
        leaves, treedef = jax.tree.flatten((dict(sets), globals))
        return self._set(
            _schema=schema_for(treedef), _leaves=(*map(unguarded, leaves), *(padding or ()))
        )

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
        """Make a graph with the two sets `"nodes"` and `"edges"`.

        Args:
            senders: The node that each edge starts at.
            receivers: The node that each edge ends at.
            n_node: The number of nodes. For several graphs, give a vector with one number for each,
                and count `senders` and `receivers` from the first node of the first graph.
            n_edge: The number of edges in each graph. It is needed if there are several graphs and
                any edges.
            nodes: A pytree of arrays with one row for each node.
            edges: A pytree of arrays with one row for each edge.
            globals: A pytree of arrays with one row for each graph.

        >>> path = gp.Graph.from_edges([0, 1], [1, 2], 3, nodes=[10, 11, 12])
        >>> path.nodes[path.receivers].tolist()
        [11, 12]
        >>> gp.Graph.from_edges([0, 2], [1, 3], [2, 2], n_edge=[1, 1]).num_graphs
        2
        """
        ends = Index(senders, "nodes"), Index(receivers, "nodes")
        node_sizes = as_sizes(n_node, "n_node")
        if n_edge is None:
            if len(node_sizes) != 1 and len(ends[0].values):
                raise ValueError(f"n_node lists {len(node_sizes)} graphs, so n_edge is needed too")
            n_edge = np.full(len(node_sizes), len(ends[0].values))
        sets: dict[str, NodeSet | EdgeSet] = {
            "nodes": named_node_set("nodes", node_sizes, nodes),
            "edges": named_edge_set("edges", as_sizes(n_edge, "n_edge"), *ends, edges),
        }
        return cls(sets, globals)

    def _sets_and_globals(self) -> tuple[dict[str, NodeSet | EdgeSet], PyTree]:
        return self._schema.treedef.unflatten(self._leaves[: self._schema.num_leaves])

    @property
    def sets(self) -> Mapping[str, Any]:
        """Return the node and edge sets as a read-only mapping, sorted by name."""
        return MappingProxyType(_Sets(self))

    @property
    def globals(self) -> PyTree:
        """Return the features that have one row for each graph."""
        return self._attribute(GLOBALS)

    @property
    def is_padded(self) -> bool:
        """Tell whether the graph was padded, even if it fills its budget exactly."""
        return len(self._leaves) > self._schema.num_leaves

    @property
    def num_graphs(self) -> int:
        """Return the number of graphs, padding included. It is always a Python int."""
        return sizes_of(self, self._schema.sets[0]).shape[-1]

    @property
    def num_real(self) -> int | Array:
        """Return the number of real graphs, which come before the padding graphs.

        It is an int32 array if the graph is padded, and a Python int otherwise.
        """
        padding = padding_of(self)
        return self.num_graphs if padding is None else _at_least_zero(padding.num_real)

    @property
    def overflow(self) -> bool | Array:
        """Tell whether compiled code failed to make this graph, as when the data did not fit.

        If so, the data is gone. The graph's floats are NaN, and so is whatever is computed from it.
        """
        padding = padding_of(self)
        return False if padding is None else padding.overflow

    @property
    def nodes(self) -> PyTree:
        """Return the features of the set `"nodes"`."""
        return self._attribute("nodes")

    @property
    def edges(self) -> PyTree:
        """Return the features of the set `"edges"`."""
        return self._attribute("edges")

    @property
    def senders(self) -> Array:
        """Return the row that each edge of the set `"edges"` starts at."""
        return self._attribute("senders")

    @property
    def receivers(self) -> Array:
        """Return the row that each edge of the set `"edges"` ends at."""
        return self._attribute("receivers")

    @property
    def n_node(self) -> Array:
        """Return the number of rows that each graph has in the set `"nodes"`."""
        return self._attribute("n_node")

    @property
    def n_edge(self) -> Array:
        """Return the number of rows that each graph has in the set `"edges"`."""
        return self._attribute("n_edge")

    def replace(self, **changes: Any) -> "Graph":
        """Return a copy with new `nodes`, `edges`, `senders`, `receivers`, `globals` or `sets`.

        The numbers of rows are checked. The copy keeps the padding and `overflow`, so new `sets`
        must describe the same graphs.

        >>> graph = gp.Graph.from_edges([0], [1], 2, nodes=[1, 2])
        >>> graph.replace(nodes=10 * graph.nodes).nodes.tolist()
        [10, 20]
        """
        self._settle_loans(changes)
        sets, globals = self._sets_and_globals()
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
                sets[name] = replace_in_set(name, sets[name], features=value)
            else:
                end = Index(value, getattr(sets[name], key).into)
                sets[name] = replace_in_set(name, sets[name], **{key: end})
        graph = unchecked(type(self))._build(sets, globals, padding_of(self))
        if self.is_padded and graph.num_graphs != self.num_graphs:
            raise ValueError(
                f"the new sets have {graph.num_graphs} graphs and the padded graph has "
                f"{self.num_graphs}; use gp.pad to change that"
            )
        if self._schema.hops and _have_same_rows(graph, self):
            graph = with_hops(graph, self._schema.hops)
        return nan_if_overflowed(graph, like=self)

    def with_features(self, name: str, features: PyTree) -> "Graph":
        """Return a copy in which the set `name`, or `"globals"`, has new features.

        The copy keeps the padding, so the features need a row for each padding row too.

        >>> graph = gp.Graph({"atoms": gp.NodeSet(2, {"mass": [1.0, 16.0]})})
        >>> graph.with_features("atoms", {"charge": [1, -2]}).sets["atoms"].features
        {'charge': array([ 1, -2])}
        """
        if name == GLOBALS:
            return self.replace(globals=features)
        self._settle_loans(features)
        sets = self._sets_and_globals()[0]
        check_name(name, sets)
        return self.replace(
            sets={**sets, name: replace_in_set(name, sets[name], features=features)}
        )

    def add_features(self, name: str, features: Mapping[Any, PyTree]) -> "Graph":
        """Return a copy in which the set `name`, or `"globals"`, has these features as well.

        The features that the set already has must be a dict, or `None`. If a key is already there,
        it gets the new value.

        >>> graph = gp.Graph.from_edges([0], [1], 2, nodes={"mass": [1.0, 2.0]})
        >>> list(graph.add_features("nodes", {"charge": [0, 1]}).nodes)
        ['charge', 'mass']
        """
        if name != GLOBALS:
            check_name(name, self._schema.sets)
        self._settle_loans(features)
        sets, globals = self._sets_and_globals()
        own = globals if name == GLOBALS else sets[name].features
        return self.with_features(name, merge_features(own, features, name))

    def _attribute(self, name: str) -> Any:
        place = self._schema.attribute_leaves.get(name)
        if place is None:
            needed = "nodes" if name in ("nodes", "n_node") else "edges"
            kind = "edge set" if needed in self._schema.sets else "set"
            raise AttributeError(
                f'this graph has no {kind} "{needed}"; use graph.sets[...] with '
                f"{list(self._schema.sets)}"
            )
        if type(place) is int:
            return (_leaves_of(self) if self._loans else self._leaves)[place]
        if type(place) is slice:
            return guarded(self._leaves[place.start]) if place.stop else None
        return self._lend(place)

    def _lend(self, subtree: Subtree, leaves: Sequence[Any] | None = None) -> Any:
        """New containers for some of the arrays. `lending.py` says why they are remembered."""
        owner, span, treedef = subtree
        leaves = [*map(guarded, leaves or self._leaves[span])]
        tree, loans = treedef.unflatten(leaves), self._loans
        held = [loan for loan in loans if loan[0] != owner or is_open(loan)] if loans else []
        vars(self)["_loans"] = [*held, (owner, tree, leaves, treedef)]
        return tree

    def _settle_loans(self, returned: PyTree = None) -> None:
        """Raise if a loan has changed, unless it is `returned` to become part of a new graph."""
        if self._loans:
            vars(self)["_loans"] = [*filter(is_open, not_returned(self._loans, returned))]

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_schema": self._schema, "_leaves": _leaves_of(self)}
        state.pop("_loans", None)
        return state_with_skeleton(state)

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._set(**fields_with_schema(state))

    def __repr__(self) -> str:
        sets, globals = self._sets_and_globals()
        parts = []
        if hasattr(sizes_of(self, self._schema.sets[0]), "shape"):
            if leading_axes(self):
                parts.append(f"stacked={leading_axes(self)}")
            parts.append(f"graphs={self.num_graphs}")
        padding = padding_of(self)
        if padding is not None and all(map(is_readable, padding)):
            parts.append(f"real={np.asarray(self.num_real).tolist()}")
            if np.any(padding.overflow):
                parts.append("overflow=True")
        elif padding is not None:
            parts.append("real=?")
        if self._schema.hops:
            parts.append(f"hops={len(self._schema.hops[0][1])}")
        lines = [", ".join(parts)] if parts else []
        lines += [f"{name}={rows!r}" for name, rows in sets.items()]
        lines.append(f"globals={describe_features(globals)}")
        if sets.keys() <= {"nodes", "edges"}:
            return f"Graph({', '.join(lines)})"
        return "Graph(" + ",\n  ".join(lines) + ",\n)"


class _Sets(Mapping[str, Any]):
    """A graph's sets, each of which is assembled when it is first asked for."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._subtrees = graph, graph._schema.set_leaves
        self._assembled: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._assembled:
            rows = self._graph._lend(self._subtrees[name])
            self._assembled[name] = noting_padding(rows, padding_of(self._graph))
        return self._assembled[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._subtrees)

    def __len__(self) -> int:
        return len(self._subtrees)

    def __contains__(self, name: object) -> bool:
        return name in self._subtrees

    # A mapping proxy passes these on, and a dict has them.

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._subtrees)

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def __ror__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**other, **self}

    def copy(self) -> dict[str, Any]:
        return dict(self)

    def __repr__(self) -> str:
        return repr(dict(self))


def _at_least_zero(count: Array) -> Array:
    """The usual count is left alone, so that reading it compiles nothing."""
    if type(count) is np.ndarray and not count.ndim:
        return count if count.item() >= 0 else np.zeros_like(count)
    if not is_array(count) or (is_readable(count) and np.all(jax.device_get(count) >= 0)):
        return count
    return namespace([count]).maximum(count, 0)


def _leaves_of(graph: Graph) -> tuple[Any, ...]:
    """The leaves, once it is certain that nobody has tried to change them."""
    if graph._loans:
        graph._settle_loans()
    return graph._leaves


def schema_of(graph: Graph) -> Schema:
    return graph._schema.plain


def hops_of(graph: Graph) -> dict[str, tuple[int, ...]]:
    """The sizes of a sample's hops, by set. Any other graph has none."""
    return dict(graph._schema.hops)


def with_hops(graph: Graph, hops: Hops) -> Graph:
    """The same arrays, as a sample whose rows are in the order of these hops."""
    return _unflatten(schema_with_hops(schema_of(graph), hops), graph._leaves)


def _have_same_rows(first: Graph, second: Graph) -> bool:
    """Whether two graphs have the very same arrays for their sizes and indices."""

    def arrays(graph: Graph) -> list[tuple[str, int]]:
        schema = graph._schema
        indices = {f.label: f.leaves.start for f in schema.fields if f.kind == "index"}
        numbers = [*schema.size_leaves.items(), *indices.items()]
        return [(label, id(graph._leaves[number])) for label, number in numbers]

    return arrays(first) == arrays(second) and first._schema.links == second._schema.links


def padding_of(graph: Graph) -> Padding | None:
    extra = graph._leaves[graph._schema.num_leaves :]
    return Padding(*extra) if extra else None


def with_padding(graph: Graph, padding: Padding) -> Graph:
    """The same arrays, with another record of which graphs are real."""
    return graph_from_leaves(graph._schema, graph._leaves[: graph._schema.num_leaves], padding)


def padding_after(cause: MaybeTracedCause, num_real: Array) -> Padding:
    """The record of a graph with `num_real` real graphs, unless there is a cause of overflow."""
    xp = namespace([cause, num_real])
    if xp is np and not cause:
        return Padding(num_real, np.asarray(False))
    # Under shard_map the flag must vary between shards, so it is computed from the count.
    count = xp.where(cause > 0, -xp.asarray(cause, np.int32), num_real)
    return Padding(count, xp.asarray(count < 0))


def cause_of(graph: Graph) -> MaybeTracedCause:
    """Why an unstacked graph has overflowed, or `Cause.NONE`."""
    padding = padding_of(graph)
    if padding is None or settled(padding.overflow) is False:
        return Cause.NONE
    count, failed = jax.device_get(padding) if all(map(is_readable, padding)) else padding
    # A stored graph may have the flag alone.
    return main_cause([-count, unless(~failed, Cause.ROOM)])


def nan_if_overflowed(graph: Graph, like: Graph | None = None) -> Graph:
    """The graph with NaN for its floats if it has overflowed. Those of `like` are NaN already."""
    failed = settled(graph.overflow)
    if failed is False:
        return graph
    done = set() if like is None else set(map(id, like._leaves))
    return map_leaves(lambda leaf: leaf if id(leaf) in done else nan_if(failed, leaf), graph)


def sizes_of(graph: Graph, name: str) -> Array:
    """The rows that each graph has in the set `name`."""
    return graph._leaves[graph._schema.size_leaves[name]]


def num_rows_of(graph: Graph, name: str) -> int:
    """The rows of the set `name`, padding included."""
    return graph._leaves[graph._schema.row_leaves[name]].shape[len(leading_axes(graph))]


def leading_axes(graph: Graph) -> tuple[int, ...]:
    """The shape that stacking has put in front of every leaf."""
    return graph._leaves[0].shape[:-1]  # The first leaf is the first set's sizes.


def field_arrays(graph: Graph, field: Field) -> tuple[Array, ...]:
    """The arrays of one end or feature, in the order in which its own class flattens."""
    return graph._leaves[field.leaves]


def graph_namespace(graph: Graph) -> ModuleType:
    """`jax.numpy` if any of the graph's arrays is JAX's, and `numpy` otherwise."""
    return namespace(graph._leaves)


def labelled_leaves(graph: Graph) -> Iterable[tuple[str, Array]]:
    """Every array of the graph, with its name in messages and key paths."""
    return zip([*graph._schema.leaf_labels, *Padding._fields], _leaves_of(graph), strict=False)


def check_leaf_transfers(graph: Graph) -> None:
    """Refuse a graph that has a value which would not survive the move to a device."""
    for label, leaf in labelled_leaves(graph):
        check_transfer(leaf, f'"{label}"')


def map_leaves(function: Callable[[Array], Array], graph: Graph) -> Graph:
    """`jax.tree.map` for one graph, at a fraction of its cost."""
    return _unflatten(graph._schema, map(function, _leaves_of(graph)))


def graph_from_leaves(
    schema: Schema, leaves: Iterable[Any], padding: tuple[Array, Array] | None
) -> Graph:
    """A graph from the leaves that `schema` lists, with no checks. For the core alone."""
    return _unflatten(schema, leaves if padding is None else (*leaves, *padding))


def graphs_from_leaves(schema: Schema, steps: Iterable[tuple[Any, ...]]) -> Iterator[Graph]:
    """A padded graph for each tuple of leaves, which ends with its `Padding`. For the core."""
    return map(_unflatten, itertools.repeat(schema), steps)


def leaf_picker(schema: Schema, numbers: Sequence[int]) -> Callable[[Graph], Graph]:
    """From a graph to one of `schema`, with its leaves `numbers` and its padding. For the core."""
    pick = operator.itemgetter(*numbers)  # Every graph has two leaves or more, so this is a tuple.

    def picked(graph: Graph) -> Graph:
        leaves = graph._leaves
        return _unflatten(schema, pick(leaves) + leaves[graph._schema.num_leaves :])

    return picked


def leaves_across(graphs: Sequence[Graph]) -> list[tuple[Any, ...]] | None:
    """For each leaf, its array in every graph. For the core alone.

    It is `None` unless all are graphs of one schema, and none is padded.
    """
    if set(map(type, graphs)) != {Graph}:
        return None
    schema = graphs[0]._schema
    leaves = [_leaves_of(graph) if graph._schema is schema else () for graph in graphs]
    if set(map(len, leaves)) != {schema.num_leaves}:
        return None
    return list(zip(*leaves, strict=True))


def check_name(name: str, names: Iterable[str]) -> None:
    if name not in names:
        raise ValueError(f"there is no set {name!r}; the sets are {list(names)}")


def check_graph(graph: object, function: str, *, stacked: bool = False, part: bool = False) -> None:
    """Raise unless `graph` is a `Graph`. Only if told so may it be `stacked`, or a `part`."""
    if not isinstance(graph, Graph):
        remedy = getattr(type(graph), "_remedy_for_graphs", "")
        raise TypeError(f"{function} needs a Graph, got {type(graph).__name__}{remedy}")
    if not (graph._is_whole or part):
        raise TypeError(
            f"{function} needs a whole graph, and this one is in parts; call it before "
            "gp.partition. To put values for the parts' rows together, use gp.unpartition."
        )
    _leaves_of(graph)
    if not stacked and leading_axes(graph):
        raise ValueError(
            f"{function} does not take a stacked graph, and this one has leading axes "
            f"{leading_axes(graph)}; use gp.unstack first, or map over them with jax.vmap or "
            "shard_map"
        )


def _flatten(graph: Graph) -> tuple[tuple[Any, ...], Schema]:
    return _leaves_of(graph) if graph._loans else graph._leaves, graph._schema


def _flatten_with_keys(graph: Graph) -> tuple[list[tuple[Any, Any]], Schema]:
    pairs = [(jax.tree_util.DictKey(label), leaf) for label, leaf in labelled_leaves(graph)]
    return pairs, graph._schema


# Every batch is made here, and setting a slot directly is twice as quick as `Frozen._set`.
_set_schema, _set_leaves = vars(Graph)["_schema"].__set__, vars(Graph)["_leaves"].__set__


def _unflatten(schema: Schema, leaves: Iterable[Any]) -> Graph:
    graph = object.__new__(Graph)
    _set_schema(graph, schema)
    _set_leaves(graph, tuple(leaves))
    return graph


jax.tree_util.register_pytree_with_keys(Graph, _flatten_with_keys, _unflatten, _flatten)

# A pickled tree structure holds a bare schema. It travels in a graph, whose path is public.
copyreg.pickle(Schema, lambda schema: (operator.attrgetter("_schema"), (_unflatten(schema, ()),)))
