"""From a graph to PyG's objects."""

import collections
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from ..._core.arrays import PyTree
from ..._core.extras import require
from ..._core.graphs.graph import Graph, check_graph, schema_of
from ..._core.graphs.schema import GLOBALS
from ..._core.graphs.sets import NodeSet
from ..._padding.batching import unbatch
from .._shared import by_name, check_convertible
from .columns import EDGE_INDEX
from .plain_classes import StoreType, new_data
from .shifting import has_group_name, is_shifted_by_nodes

_RESERVED = (EDGE_INDEX, "num_nodes", "batch", "ptr")  # PyG would overwrite or misread these.


class _Outgoing(NamedTuple):
    """A feature, and what goes in front of its name if that is taken."""

    prefix: str
    name: str
    array: np.ndarray


class _FurtherPairs(NamedTuple):
    """An edge set that PyG keeps as an `attribute` beside the `edge_index` of the set `main`."""

    main: str
    attribute: str


def to_pyg(graph: Graph) -> Any:
    """One real graph as a `Data` or a `HeteroData`, or several as a `Batch` of those.

    A lone array of features becomes `x`, `edge_attr` or `y`. A `Data` has one attribute of each
    name, so a name that is used twice, or that PyG keeps for itself, gets `node_`, `edge_` or
    `graph_` in front. PyG would shift a feature with a name such as `atom_index` when it batches,
    so then the result is of a subclass that leaves the feature as it is.

    >>> graph = gp.Graph.from_edges([0], [1], 2, nodes={"label": [4, 5]}, globals={"label": [1]})
    >>> data = gp.interop.to_pyg(graph)  # doctest: +SKIP
    >>> data.node_label.tolist(), data.graph_label.tolist()  # doctest: +SKIP
    ([4, 5], [1])
    """
    pyg = require("torch_geometric.data", "pyg")
    check_graph(graph, "to_pyg")
    singles = unbatch(graph)
    check_convertible(graph, "PyG", homogeneous=False)
    if not singles:
        raise ValueError("there is no real graph to convert")
    converted = [_to_data(single) for single in singles]
    return converted[0] if len(singles) == 1 else pyg.Batch.from_data_list(converted)


def _to_data(graph: Graph) -> Any:
    sets = graph.sets
    ends = {name: _ends_of(graph, name) for name in schema_of(graph).edge_sets}
    further = _further_pairs(ends)
    main_ends = {name: pair for name, pair in ends.items() if name not in further}
    has_two_sets = sets.keys() - further.keys() == {"nodes", "edges"}
    is_homogeneous = has_two_sets and main_ends == {"edges": ("nodes", "nodes")}

    # Each store has attributes that PyG is to shift, and features with a prefix for their names.
    structure: dict[StoreType, dict[str, Any]] = collections.defaultdict(dict)
    features: dict[StoreType, list[_Outgoing]] = collections.defaultdict(list)
    for name, rows in sets.items():
        if isinstance(rows, NodeSet):
            store: StoreType = None if is_homogeneous else name
            structure[store]["num_nodes"] = rows.num_rows
            prefix, default = "node", "x"
        else:
            main, attribute = further.get(name, (name, EDGE_INDEX))
            source, target = ends[name]
            relation = main.removeprefix(f"{source}__").removesuffix(f"__{target}")
            store = None if is_homogeneous else (source, relation, target)
            if attribute in structure[store]:
                raise ValueError(f'"{name}" and another set would both be {store}; rename one')
            pairs = np.stack([rows.senders.values, rows.receivers.values])
            structure[store][attribute] = _to_torch(pairs).long()
            prefix = attribute.removesuffix("_index")
            default = f"{prefix}_attr"
        features[store] += _outgoing(rows.features, prefix, default)
    features[None] += _outgoing(graph.globals, "graph", "y")

    named = {store: _named(found, structure[store]) for store, found in features.items()}
    plain = frozenset(
        (store, name)
        for store, arrays in named.items()
        for name in arrays
        if _would_be_shifted(name, store, is_homogeneous)
    )
    data = new_data(is_homogeneous, plain)
    for store, arrays in named.items():
        storage = data.stores[0] if store is None else data[store]
        for name, value in structure[store].items():
            storage[name] = value
        for name, array in arrays.items():
            storage[name] = _to_torch(array)
    return data


def _ends_of(graph: Graph, name: str) -> tuple[str, str]:
    ends = graph.sets[name].senders.into, graph.sets[name].receivers.into
    if set(ends) & {GLOBALS, *schema_of(graph).edge_sets}:
        raise ValueError(f'PyG has no place for "{name}", whose ends are edges')
    return ends


def _further_pairs(ends: Mapping[str, tuple[str, str]]) -> dict[str, _FurtherPairs]:
    """The sets that are named as `from_pyg` names further pairs."""
    found = {}
    for name in ends:
        main, _, attribute = name.rpartition("__")
        main = main or "edges"
        is_pairs = attribute.endswith("_index") and attribute != EDGE_INDEX
        if is_pairs and not has_group_name(attribute) and ends.get(main) == ends[name]:
            found[name] = _FurtherPairs(main, attribute)
    return found


def _outgoing(features: PyTree, prefix: str, default: str) -> list[_Outgoing]:
    return [_Outgoing(prefix, name, array) for name, array in by_name(features, default).items()]


def _named(features: list[_Outgoing], taken: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The features of one store, each with a name of its own."""
    uses = collections.Counter(feature.name for feature in features)
    arrays = {}
    for prefix, name, array in features:
        if uses[name] > 1 or name in _RESERVED or name in taken:
            clashing, name = name, f"{prefix}_{name}"
            if name in uses or name in taken or name in arrays:
                raise ValueError(
                    f"two attributes would be called {clashing!r}, and {name!r} is in use too; a "
                    "Data has room for one of each name, so rename a feature"
                )
        arrays[name] = array
    return arrays


def _would_be_shifted(name: str, store: StoreType, is_homogeneous: bool) -> bool:
    if has_group_name(name):
        return True
    is_of_edges = isinstance(store, tuple)
    return is_shifted_by_nodes(name, is_heterogeneous=not is_homogeneous, is_of_edges=is_of_edges)


def _to_torch(array: np.ndarray) -> Any:
    torch, array = require("torch", "pyg"), np.array(array)
    if array.dtype == jnp.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
