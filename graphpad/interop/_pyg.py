"""PyTorch Geometric's `Data` and `HeteroData`."""

import copy
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from .._core.graph import Graph, schema_of
from .._core.index import Index
from .._core.schema import GLOBALS
from .._core.sets import EdgeSet, NodeSet
from .._extras import require
from .._padding.batching import batch, unbatch
from ._shared import by_name, check_convertible, is_homogeneous

_NODE_KEYS = ("x", "pos", "z", "normal")


def from_pyg(data: Any, *, owners: Mapping[str, str | None] | None = None) -> Graph:
    """A `Graph` from a `Data`, a `HeteroData` or a `Batch`, with attributes as dicts of features.

    A `Data` gives the sets `"nodes"` and `"edges"`. A `HeteroData` gives a set for each node type,
    and one named `source__relation__target` for each edge type.

    Args:
        data: The graph or graphs.
        owners: Where attributes go: `"nodes"`, `"edges"`, `"globals"`, or `None` to leave one out.
            PyG does not record this, so by default an attribute goes by its name (`x`, `pos`,
            `node_*`, `edge_*`) or else its length; a length that fits both sets is an error.
    """
    pyg, owners = require("torch_geometric.data", "pyg"), owners or {}
    if isinstance(data, pyg.Batch):
        return batch(from_pyg(single, owners=owners) for single in _separate(data))
    if isinstance(data, pyg.HeteroData):
        return _from_hetero(data, owners)
    if not isinstance(data, pyg.Data):
        raise TypeError(f"expected a Data, a HeteroData or a Batch, got {type(data).__name__}")
    senders, receivers = _ends(data)
    counts = {"nodes": data.num_nodes or 0, "edges": len(senders)}
    features: dict[str, dict[str, np.ndarray]] = {"nodes": {}, "edges": {}, GLOBALS: {}}
    for key, array in _attributes(data, owners).items():
        owner = owners.get(key) or _owner(key, array, counts)
        if owner not in features:
            raise ValueError(
                f"owners[{key!r}] must be one of {list(features)} or None, got {owner!r}"
            )
        features[owner][key] = _one_row(array) if owner == GLOBALS else array
    parts = {owner: found or None for owner, found in features.items()}
    return Graph.from_edges(senders, receivers, counts["nodes"], **parts)  # type: ignore[arg-type]


def _separate(data: Any) -> list[Any]:
    """`to_data_list`, which by itself fails on a node type that has only `num_nodes`."""
    data = copy.copy(data)
    for name in ("_slice_dict", "_inc_dict"):
        if hasattr(data, name) and hasattr(data, "node_types"):
            setattr(data, name, {kind: {} for kind in data.node_types} | dict(getattr(data, name)))
    return data.to_data_list()


def _from_hetero(data: Any, owners: Mapping[str, str | None]) -> Graph:
    sets: dict[str, NodeSet | EdgeSet] = {}
    for name, store in data.node_items():
        sets[name] = NodeSet(store.num_nodes or 0, _attributes(store, owners) or None)
    for (source, relation, target), store in data.edge_items():
        senders, receivers = _ends(store)
        ends = Index(senders, source), Index(receivers, target)
        features = _attributes(store, owners) or None
        sets[f"{source}__{relation}__{target}"] = EdgeSet(len(senders), *ends, features)
    globals_ = {key: _one_row(array) for key, array in _attributes(data.stores[0], owners).items()}
    return Graph(sets, globals_ or None)


def _ends(store: Any) -> np.ndarray:
    return _to_numpy(store["edge_index"]) if "edge_index" in store else np.zeros((2, 0), np.int32)


def _attributes(store: Any, owners: Mapping[str, str | None]) -> dict[str, np.ndarray]:
    torch, arrays = require("torch", "pyg"), {}
    for key, value in store.items():
        if key in ("edge_index", "num_nodes") or owners.get(key, "") is None:
            continue
        dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
        if not (dense or isinstance(value, (np.ndarray, np.generic, int, float))):
            fault = "is not a dense tensor"
        elif ("index" in key or key == "face") and key not in owners:
            fault = "holds indices that PyG shifts in a batch; add it as a gp.Index afterwards"
        else:
            arrays[key] = _to_numpy(value) if dense else np.asarray(value)
            continue
        raise ValueError(f"{key!r} {fault}. To leave it out, pass owners={{{key!r}: None}}.")
    return arrays


def _owner(key: str, array: np.ndarray, counts: dict[str, int]) -> str:
    if key in _NODE_KEYS or key.startswith("node_"):
        return "nodes"
    if key.startswith("edge_"):
        return "edges"
    fitting = [name for name, count in counts.items() if array.shape[:1] == (count,)]
    if not fitting or len(array) == 1:
        return GLOBALS
    if len(fitting) > 1 and key != "y":
        raise ValueError(
            f"{key!r} has {len(array)} rows, and so have both the nodes and the edges; "
            f'say whose it is with owners={{{key!r}: "nodes"}}'
        )
    return fitting[0]


def _one_row(array: np.ndarray) -> np.ndarray:
    return array if array.shape[:1] == (1,) else array[None]


def _to_numpy(tensor: Any) -> np.ndarray:
    torch, tensor = require("torch", "pyg"), tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(jnp.bfloat16).copy()
    return tensor.numpy().copy()


def to_pyg(graph: Graph) -> Any:
    """One real graph as a `Data` or a `HeteroData`, or several as a `Batch` of those.

    A lone array of features becomes `x`, `edge_attr` or `y`.
    """
    pyg = require("torch_geometric.data", "pyg")
    singles = unbatch(graph)
    check_convertible(graph, "PyG", homogeneous=False)
    if not singles:
        raise ValueError("there is no real graph to convert")
    converted = [_to_data(single, pyg) for single in singles]
    return converted[0] if len(singles) == 1 else pyg.Batch.from_data_list(converted)


def _to_data(graph: Graph, pyg: Any) -> Any:
    homogeneous = is_homogeneous(graph)
    data = pyg.Data() if homogeneous else pyg.HeteroData()

    def put(store: Any, features: Any, default: str) -> None:
        for key, array in by_name(features, default).items():
            if key in store:
                raise ValueError(f"two features are called {key!r}, and a Data has room for one")
            setattr(store, key, _to_torch(array))

    for name, rows in graph.sets.items():
        if isinstance(rows, NodeSet):
            store = data if homogeneous else data[name]
            store.num_nodes = rows.num_rows
            put(store, rows.features, "x")
            continue
        source, target = rows.senders.into, rows.receivers.into
        if {source, target} & set(schema_of(graph).edge_sets):
            raise ValueError(f'PyG has no place for "{name}", whose ends are edges')
        relation = name.removeprefix(f"{source}__").removesuffix(f"__{target}")
        store = data if homogeneous else data[source, relation, target]
        store.edge_index = _to_torch(np.stack([rows.senders.values, rows.receivers.values])).long()
        put(store, rows.features, "edge_attr")
    put(data if homogeneous else data.stores[0], graph.globals, "y")
    return data


def _to_torch(array: np.ndarray) -> Any:
    torch, array = require("torch", "pyg"), np.array(array)
    if array.dtype == jnp.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
