"""NetworkX graphs."""

import difflib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import starts_of
from .._core.extras import require
from .._core.graphs.graph import Graph, num_rows_of
from .._data.dataset import dataset_of_graph
from .._ops.edge_features import SHIFT
from .._padding.batching import unpad
from ._joining import first_rounded, graph_and_row
from ._shared import by_name, check_convertible, each_of


class _Listing(NamedTuple):
    """One graph as lists. An undirected edge is listed once here."""

    nodes: list[Any]
    senders: list[int]
    receivers: list[int]
    is_directed: bool
    node_attributes: list[dict[Any, Any]]
    edge_attributes: list[dict[Any, Any]]
    graph_attributes: dict[Any, Any]


def from_networkx(graph: Any, *, ignore: Iterable[str] = ()) -> Any:
    """A `Graph` from a NetworkX graph, or a `Dataset` from an iterable of them, read once.

    Node `i` is `list(graph)[i]`, and attributes become dicts of features. An undirected edge
    becomes two directed ones, and a self-loop one. Every attribute must be numeric and on every
    node or edge, unless it is named in `ignore`. In a dataset, the strings among the graphs' own
    attributes go to `info`, and a graph with no edges gets the edge features of the others.

    >>> import networkx as nx
    >>> gp.interop.from_networkx(nx.path_graph(3)).senders.tolist()
    [0, 1, 1, 2]
    >>> pair = nx.Graph([(0, 1, {"weight": 0.5})], name="pair")
    >>> data = gp.interop.from_networkx([pair, nx.empty_graph(1)])
    >>> data.graph.edges["weight"].tolist(), data.info["name"].tolist()
    ([0.5, 0.5], ['pair', ''])
    """
    networkx = require("networkx", "networkx")
    skipped = {ignore} if isinstance(ignore, str) else set(ignore)
    if isinstance(graph, networkx.Graph):
        return _joined([_listing(graph)], skipped, set())

    listings = []
    for number, item in enumerate(each_of(graph, "from_networkx", "a NetworkX graph")):
        if not isinstance(item, networkx.Graph):
            raise TypeError(f"from_networkx needs NetworkX graphs; item {number} is {item!r:.60}")
        listings.append(_listing(item))
    info = _strings([listing.graph_attributes for listing in listings], skipped)
    info_by_name = {str(key): strings for key, strings in info.items()}
    return dataset_of_graph(_joined(listings, skipped, set(info)), info=info_by_name)


def _listing(graph: Any) -> _Listing:
    """The dicts are copied, because a generator may change its graph and yield it again."""
    numbers = {node: number for number, node in enumerate(graph)}
    senders, receivers, edge_attributes = [], [], []
    for source, target, attributes in graph.edges(data=True):
        senders.append(numbers[source])
        receivers.append(numbers[target])
        edge_attributes.append(dict(attributes))
    return _Listing(
        nodes=list(numbers),
        senders=senders,
        receivers=receivers,
        is_directed=graph.is_directed(),
        node_attributes=[dict(attributes) for _, attributes in graph.nodes(data=True)],
        edge_attributes=edge_attributes,
        graph_attributes=dict(graph.graph),
    )


def _strings(items: Sequence[Mapping[Any, Any]], skipped: set[str]) -> dict[Any, list[Any]]:
    """The attributes that hold strings. A graph that lacks one has the empty string."""
    keys = {key: None for item in items for key, value in item.items() if isinstance(value, str)}
    return {key: [item.get(key, "") for item in items] for key in keys if key not in skipped}


def _joined(listings: Sequence[_Listing], skipped: set[str], in_info: set[str]) -> Graph:
    n_node = np.array([len(listing.nodes) for listing in listings])
    n_listed = np.array([len(listing.senders) for listing in listings])

    def chained(field: str) -> list[Any]:
        return list(itertools.chain.from_iterable(getattr(x, field) for x in listings))

    def in_graph(graph: int) -> str:
        return f" of graph {graph}" if len(listings) > 1 else ""

    def node_name(row: int) -> str:
        graph, node = graph_and_row(n_node, row)
        return f"node {listings[graph].nodes[node]!r}{in_graph(graph)}"

    def edge_name(row: int) -> str:
        graph, edge = graph_and_row(n_listed, row)
        listing = listings[graph]
        ends = listing.nodes[listing.senders[edge]], listing.nodes[listing.receivers[edge]]
        return f"edge {ends!r}{in_graph(graph)}"

    of_nodes, of_edges = chained("node_attributes"), chained("edge_attributes")
    graphs = [listing.graph_attributes for listing in listings]
    _check_spelling(skipped, itertools.chain(of_nodes, of_edges, graphs))
    nodes, edges = _features(of_nodes, skipped, node_name), _features(of_edges, skipped, edge_name)
    globals_ = _features(graphs, skipped | in_info, "graph {}".format)

    # Each undirected edge that is no self-loop is followed by its reverse.
    graph_of = np.arange(len(listings)).repeat(n_listed)
    ends = np.array([chained("senders"), chained("receivers")], np.int64)
    ends += starts_of(n_node)[graph_of]
    is_directed = np.array([listing.is_directed for listing in listings])[graph_of]
    rows = np.arange(len(graph_of)).repeat(np.where(is_directed | (ends[0] == ends[1]), 1, 2))
    is_reverse = np.diff(rows, prepend=-1) == 0
    shifts = edges.get(SHIFT, np.zeros(0))
    if shifts.shape[1:] in ((2,), (3,)) and shifts[~is_directed].any():
        raise ValueError(
            f"an undirected edge does not say which way its {SHIFT!r} points; use a "
            f"MultiDiGraph, or pass ignore=[{SHIFT!r}]"
        )
    senders, receivers = np.where(is_reverse, ends[::-1, rows], ends[:, rows])
    return Graph.from_edges(
        senders,
        receivers,
        n_node,
        n_edge=np.bincount(graph_of[rows], minlength=len(listings)),
        nodes=nodes or None,
        edges={key: column[rows] for key, column in edges.items()} or None,
        globals=globals_ or None,
    )


def _check_spelling(skipped: set[str], items: Iterable[Mapping[Any, Any]]) -> None:
    """One `ignore` may serve many graphs, so a name that is absent and like no other is allowed."""
    if not skipped:
        return
    present = {key for item in items for key in item if isinstance(key, str)}
    for name in skipped - present:
        if alike := difflib.get_close_matches(str(name), present - skipped, 1, 0.8):
            raise ValueError(
                f"ignore names {name!r}, which is no attribute, and {alike[0]!r} is one; correct "
                "the name, or remove it"
            )


def _features(
    items: Sequence[Mapping[Any, Any]], skipped: set[str], name: Callable[[int], str]
) -> dict[Any, np.ndarray]:
    """A column for each attribute. Messages call the item in a row `name(row)`."""
    features = {}
    for key in dict.fromkeys(itertools.chain.from_iterable(items)):
        if key in skipped:
            continue
        remedy = f"to leave it out, pass ignore=[{key!r}]"
        values = [item[key] for item in items if key in item]
        if len(values) < len(items):
            row = next(row for row, item in enumerate(items) if key not in item)
            raise ValueError(f"{name(row)} lacks the attribute {key!r}; {remedy}")
        column = _as_numbers(values)
        if column is None:
            row = _first_odd_value(values)
            raise ValueError(
                f"{name(row)} has {values[row]!r:.60} for {key!r}, and a feature holds numbers of "
                f"one shape; {remedy}"
            )
        if (rounded := first_rounded(column, values)) is not None:
            raise ValueError(
                f"{name(rounded)} has {values[rounded]!r:.60} for {key!r}, which would be rounded "
                f"as {column.dtype}; give all values one type, or {remedy}"
            )
        features[key] = column
    return features


def _as_numbers(values: Any) -> np.ndarray | None:
    try:
        array = np.array(values)
    except ValueError:  # The shapes differ.
        return None
    return None if array.dtype.kind in "OSUT" else array


def _first_odd_value(values: Sequence[Any]) -> int:
    """The first value that does not make an array of numbers with value 0."""
    return next((i for i, x in enumerate(values) if _as_numbers([values[0], x]) is None), 0)


def to_networkx(graph: Graph) -> Any:
    """One real graph as a `networkx.MultiDiGraph` on the nodes 0, 1, and so on.

    Features become attributes of the same names, and a lone array becomes `"features"`.

    >>> graph = gp.Graph.from_edges([0], [1], 2, edges={"weight": [0.5]})
    >>> float(gp.interop.to_networkx(graph).size(weight="weight"))
    0.5
    """
    result = require("networkx", "networkx").MultiDiGraph()
    graph = unpad(graph)
    check_convertible(graph, "NetworkX", homogeneous=True)
    if graph.num_graphs != 1:
        raise ValueError(f"this holds {graph.num_graphs} graphs; convert each of gp.unbatch(graph)")

    def rows(features: Any, count: int) -> list[dict[str, Any]]:
        columns = {name: np.array(leaf) for name, leaf in by_name(features, "features").items()}
        return [{name: column[row] for name, column in columns.items()} for row in range(count)]

    result.add_nodes_from(enumerate(rows(graph.nodes, num_rows_of(graph, "nodes"))))
    ends = graph.senders.tolist(), graph.receivers.tolist()
    result.add_edges_from(zip(*ends, rows(graph.edges, len(ends[0])), strict=True))
    result.graph.update(rows(graph.globals, 1)[0])
    return result
