"""Synthetic graphs to cut, ways of mapping over their parts, and a model of all operations."""

import jax
import jax.numpy as jnp
import numpy as np

import graphpad as gp

from messages import assert_close

REDUCTIONS = ["sum", "mean", "max", "min", "var", "std"]


def mesh_of(count):
    return jax.sharding.Mesh(jax.devices()[:count], ("parts",))


def mapped(way, model, count):
    """`model(shared, part)` for all parts. Its results are stacked."""
    if way == "vmap":
        return jax.vmap(model, (None, 0), axis_name="parts")
    if way == "pmap":
        return jax.pmap(model, "parts", in_axes=(None, 0), devices=jax.devices()[:count])

    def on_device(shared, parts):
        return jax.tree.map(lambda x: x[None], model(shared, *gp.unstack(parts)))

    specs = {"in_specs": (jax.P(), jax.P("parts")), "out_specs": jax.P("parts")}
    return jax.shard_map(on_device, mesh=mesh_of(count), **specs)


def floats(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def directed(seed, nodes=23, edges=70):
    """It has a hub at each end, loops, repeated edges and nodes with none."""
    rng = np.random.default_rng(seed)
    senders, receivers = ((nodes - 2) * rng.random((2, edges)) ** 2).astype(int)
    return gp.Graph.from_edges(
        senders,
        receivers,
        nodes,
        nodes={"x": floats(rng, nodes, 3)},
        edges={"x": floats(rng, edges, 3)},
        globals={"x": floats(rng, 1, 3)},
    )


def with_random_features(graph, seed):
    rng = np.random.default_rng(seed)
    for name, rows in graph.sets.items():
        graph = graph.add_features(name, {"x": floats(rng, rows.num_rows, 3)})
    return graph.add_features("globals", {"x": floats(rng, 1, 3)})


def nearest(seed):
    points = np.random.default_rng(seed).random((30, 2), np.float32)
    graph = gp.knn_graph(gp.Graph({"nodes": gp.NodeSet(30, {"positions": points})}), 4)
    return with_random_features(graph, seed)


def crystal(seed, atoms=14):
    """Its cell is skewed, and so small that an atom has edges to its own images."""
    rng = np.random.default_rng(seed)
    cell = np.float32([[1.5, 0, 0], [0.7, 3, 0], [0, 0.4, 4]])
    nodes = gp.NodeSet(atoms, {"positions": rng.random((atoms, 3), np.float32) @ cell})
    graph = gp.radius_graph(gp.Graph({"nodes": nodes}, {"cell": cell[None]}), 1.6)
    return with_random_features(graph, seed)


def typed(seed):
    """Two node sets, an empty one, edges both ways, and edges between edges."""
    rng = np.random.default_rng(seed)
    sizes = {"user": 11, "item": 6, "none": 0, "buys": 30, "likes": 9, "follows": 20}
    ends = {"buys": ("user", "item"), "likes": ("item", "user"), "follows": ("buys", "likes")}
    sets = {name: gp.NodeSet(size) for name, size in sizes.items() if name not in ends}
    for name, both in ends.items():
        indices = [gp.Index(rng.integers(sizes[end], size=sizes[name]), end) for end in both]
        sets[name] = gp.EdgeSet(sizes[name], *indices)
    graph = with_random_features(gp.Graph(sets), seed)
    return graph.add_features("item", {"sellers": gp.Index(rng.integers(11, size=(6, 2)), "user")})


def random_assignment(graph, count, seed):
    """The last of several parts is empty."""
    rng = np.random.default_rng(seed)
    return {
        name: rng.integers(max(count - 1, 1), size=rows.num_rows)
        for name, rows in graph.sets.items()
        if isinstance(rows, gp.NodeSet)
    }


def every_operation(matrix, graph):
    """Results for each set and the globals. All depend on the matrix."""
    h = {name: jnp.tanh(rows.features["x"] @ matrix) for name, rows in graph.sets.items()}
    out = {name: {} for name in [*h, "globals"]}
    for name, rows in graph.sets.items():
        out["globals"][name] = pooled = {r: gp.pool(graph, name, h[name], r) for r in REDUCTIONS}
        out[name]["spread"] = gp.broadcast(graph, name, pooled["std"] * graph.globals["x"])
        out[name]["shares"] = gp.softmax(graph, name, h[name])
        if "sellers" in rows.features:
            out[name]["sellers"] = gp.gather(graph, name, h["user"], at="sellers")
        if isinstance(rows, gp.NodeSet):
            continue
        ends = {"senders": rows.senders.into, "receivers": rows.receivers.into}
        for at, into in ends.items():
            out[name][at] = gp.gather(graph, name, h[into], at=at)
            out[name][f"shares at {at}"] = gp.softmax(graph, name, h[name], at=at)
            out[into][f"{name} at {at}"] = [
                gp.aggregate(graph, name, h[name], r, at=at) for r in REDUCTIONS
            ]
        sent, received = h[ends["senders"]], h[ends["receivers"]]
        out[ends["receivers"]][name] = [
            gp.propagate(graph, name, sent, "max"),
            gp.propagate(graph, name, sent, "mean", weights=h[name][:, 0]),
            gp.propagate(
                graph,
                name,
                sent,
                message=lambda s, e, r: jnp.sin((s - r) @ matrix) * e,
                edges=h[name],
                receivers=received,
            ),
        ]
    return out


def total_of(graph, out):
    """One number, in which every row of every result has its own weight."""
    sums = [jnp.sin(x).sum() for x in jax.tree.leaves(out["globals"])]
    for name in graph.sets:
        sums += [gp.pool(graph, name, jnp.sin(x)).sum() for x in jax.tree.leaves(out[name])]
    return sum(sums)


def assert_whole(parts, found, expected, tolerance=1e-4):
    """`found` has the parts' results by set, and `expected` the whole graph's."""
    joined = {name: gp.unpartition(parts, name, values) for name, values in found.items()}
    assert_close(joined, jax.device_get(expected), tolerance)
