"""Synthetic objects that releases stored, in `tests/stored`.

Neither these functions' results nor those files may ever change.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import graphpad as gp


def version_1_dataset():
    """A dataset with every kind of leaf and container."""
    paper = {
        "x": np.arange(6).reshape(3, 2).astype(jnp.bfloat16),
        "nested": [np.array([True, False, True]), (None, {7: np.int64([1, 2, 2**40])})],
        "text": gp.Ragged.from_list([[[1], []], [], [[2, 3]]], dtype=np.uint8),
        "words": gp.Coo([[0, 4], [2, 1]], np.float32([0.5, 2]), [3, 5]),
    }
    writes = gp.EdgeSet([2, 0, 1], gp.Index([0, 0, 1], "author"), gp.Index([1, 0, 2], "paper"))
    sets = {
        "paper": gp.NodeSet([2, 0, 1], paper),
        "author": gp.NodeSet([1, 0, 1]),
        "writes": writes,
    }
    twin = gp.Index([1, 0, 2], "writes")
    graph = gp.Graph(sets, {"y": np.float64([1, np.nan, 3])}).with_features("writes", twin)
    return gp.Dataset(graph, splits={"train": [2, 0]})


def version_2_dataset():
    return gp.Dataset(
        gp.Graph.from_edges([0], [1], [2, 0, 1], n_edge=[1, 0, 0]),
        splits={"test": [1]},
        info={"name": ["CCO", "", "β-carotene"], "year": np.int16([1994, 2003, 2020])},
        attrs={"cutoff": 5.0, "units": {"length": "Å"}, "classes": ["a", None]},
    )


def version_3_dataset(*, store_edges):
    """Two periodic chains, of two atoms and of one."""
    atoms = gp.NodeSet([2, 1], {"positions": np.float32([[0, 0], [1, 0], [0, 0]])})
    cells = {"cell": np.float32([[[2.5, 0], [0, 9]], [[1.25, 0], [0, 9]]])}
    data = gp.Dataset(gp.Graph({"nodes": atoms}, cells), splits={"test": [1]})
    return gp.radius_graph(data, 1.4, store_edges=store_edges)


def budget():
    data = version_1_dataset()
    rows = {name: int(sizes.sum()) + 2 for name, sizes in data.sizes.items()}
    return gp.Budget(3, rows)


def loader():
    """A loader that has handed out the first batch of its first epoch."""
    fill = {"globals": {"y": -1.0}}
    result = gp.Loader(version_1_dataset(), budget(), seed=5, fill=fill, numpy_only=True)
    next(iter(result))
    return result


def padded():
    return gp.pad(version_1_dataset()[0], budget())


PICKLED = {
    "graph": lambda: version_1_dataset().graph,
    "padded_graph": padded,
    "stacked_graph": lambda: gp.stack([padded(), padded()]),
    "sets": lambda: dict(padded().sets),
    "tree_structure": lambda: jax.tree.structure(padded()),
    "budget": lambda: gp.Budget(4, {"a": 9}, nodes=8, edges=16, min_per_graph={"nodes": 1}),
    "spec": lambda: gp.spec(version_1_dataset()).replace({"globals/y": gp.LeafSpec()}),
    "dataset": version_1_dataset,
    "subset": lambda: version_1_dataset().subset([2, 2, 0]),
    "plan": lambda: loader().plan(3),
    "loader": loader,
    "epoch": lambda: loader().epoch(3, start=1),
    "report": lambda: gp.check(padded(), budget().replace(sets={"paper": 1})),
    "budget_error": lambda: gp.BudgetError("too many"),
    "dense_view": lambda: gp.to_dense(padded(), "author", np.arange(4, dtype=np.int32)),
    "record_schema": lambda: gp.io.RecordSchema(["float32"], [(2,)], ["int8"], [(-1,)]),
    "functions": lambda: [functools.partial(gp.pad, budget=budget()), gp.Dataset.subset],
}
