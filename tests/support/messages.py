"""Synthetic graphs to pass messages on, and the plain way of doing so."""

import jax
import jax.numpy as jnp
import numpy as np

import graphpad as gp


def by_aggregate(graph, name, values, reduce="sum", *, weights=None, message=None, **rows):
    messages = gp.gather(graph, name, values)
    if message is not None:
        received = gp.gather(graph, name, rows.get("receivers"), at="receivers")
        messages = message(messages, rows.get("edges"), received)
    if weights is not None:
        messages = messages * weights.reshape(weights.shape + (1,) * (messages.ndim - weights.ndim))
    return gp.aggregate(graph, name, messages, reduce)


def typed_graph(seed, edges=300, users=9, items=7):
    """Edges from users to items, with a hub at each end. The last of each have none."""
    rng = np.random.default_rng(seed)
    ends = [
        gp.Index(((count - 1) * rng.random(edges) ** 4).astype(int), name)
        for name, count in (("user", users), ("item", items))
    ]
    sets = {"user": gp.NodeSet(users), "item": gp.NodeSet(items)}
    return gp.Graph(sets | {"buys": gp.EdgeSet(edges, *ends)})


def padded_batch(seed, sort=False):
    graphs = [typed_graph(seed), typed_graph(seed, 0, 2, 0), typed_graph(seed + 1, 41, 4, 5)]
    graphs = [gp.sort_edges(graph, "buys") for graph in graphs] if sort else graphs
    return gp.batch(graphs, gp.Budget(5, {"user": 18, "item": 14, "buys": 390}))


def arrays_for(graph, seed=0, dtype=np.float32):
    """Rows for each set, weights for two heads, and the parameters of `message_of`."""
    rng = np.random.default_rng(seed)
    lead = graph.sets["buys"].sizes.shape[:-1]
    shapes = {name: (*lead, rows.num_rows, 2, 3) for name, rows in graph.sets.items()}
    shapes |= {"weights": shapes["buys"][:-1], "matrix": (3, 3)}
    return {key: jnp.asarray(rng.normal(size=shape), dtype) for key, shape in shapes.items()}


def message_of(matrix):
    return lambda sent, edges, received: jnp.tanh((sent - received) @ matrix) * edges["gate"]


def model(propagate, kind, reduce="sum"):
    """A function of `arrays_for` and their graph."""

    def function(arrays, graph):
        options = {} if kind == "plain" else {"weights": arrays["weights"]}
        if kind == "function":
            options |= {"message": message_of(arrays["matrix"]), "receivers": arrays["item"]}
            options |= {"edges": {"gate": arrays["buys"]}}
        return propagate(graph, "buys", arrays["user"], reduce, **options)

    return function


def loss_of(function):
    return lambda arrays, graph: jnp.sin(function(arrays, graph).astype(np.float32) / 8).sum()


def assert_close(found, expected, tolerance=2e-5):
    """Equal in structure and dtypes, and within a share of each array's largest value."""
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for (path, a), b in zip(
        jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True
    ):
        assert (a.shape, a.dtype) == (b.shape, b.dtype), path
        a, b = np.float64(a), np.float64(b)
        atol = tolerance * max(abs(b).max(initial=0), 1e-3)
        np.testing.assert_allclose(a, b, 0, atol, equal_nan=False, err_msg=str(path))
