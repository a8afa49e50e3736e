"""The data sets: public ones from GRAPHPAD_DATA, or synthetic stand-ins of similar sizes."""

import os
from pathlib import Path
from types import ModuleType

import numpy as np

import graphpad as gp

# Graphs, mean nodes, spread of the nodes' logarithm, edges a node, node and edge features.
_STAND_INS = {
    "hiv": (40_000, 25, 0.4, 2.2, 9, 3),
    "dd": (1_200, 280, 0.7, 5.0, 1, 0),
    "reddit-binary": (2_000, 430, 1.0, 2.3, 1, 0),
}


def load(name: str, package: ModuleType = gp) -> tuple[str, gp.Dataset]:
    """A title and the dataset, made by `package`. Features are int32; globals are the labels."""
    if folder := os.environ.get("GRAPHPAD_DATA"):
        with np.load(Path(folder) / "flat" / f"{name}.npz") as file:
            title, arrays = name.upper(), {key: file[key].astype(np.int32) for key in file}
    else:
        title, arrays = f"synthetic {name.upper()}-like", _synthetic(*_STAND_INS[name])
    n_node, n_edge = arrays["n_node"], arrays["n_edge"]
    first = np.repeat(n_node.cumsum() - n_node, n_edge)
    graph = package.Graph.from_edges(
        arrays["senders"] + first,
        arrays["receivers"] + first,
        n_node,
        n_edge=n_edge,
        nodes=arrays["node_feat"],
        edges=arrays.get("edge_feat"),
        globals=arrays["label"],
    )
    return title, package.Dataset(graph)


def _synthetic(
    count: int, mean: int, spread: float, degree: float, node_width: int, edge_width: int
) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    n_node = (mean * rng.lognormal(-(spread**2) / 2, spread, count)).astype(np.int32) + 1
    n_edge = rng.poisson(degree * n_node).astype(np.int32)
    senders, receivers = rng.integers(np.repeat(n_node, n_edge), size=(2, n_edge.sum()))
    arrays = {"n_node": n_node, "n_edge": n_edge, "senders": senders, "receivers": receivers}
    arrays["node_feat"] = rng.integers(8, size=(n_node.sum(), node_width), dtype=np.int32)
    if edge_width:
        arrays["edge_feat"] = rng.integers(4, size=(n_edge.sum(), edge_width), dtype=np.int32)
    return arrays | {"label": rng.integers(2, size=count, dtype=np.int32)}
