"""Synthetic systems of atoms, and their edges by brute force."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st

import graphpad as gp

compiled_radius = jax.jit(gp.radius_graph, static_argnames=("name", "positions", "cell"))


def system(positions, cell=None, pbc=True, dtype=np.float64):
    positions = np.asarray(positions, dtype)
    dimensions = positions.shape[1]
    pbc = np.broadcast_to(pbc and cell is not None if pbc is True else pbc, dimensions)
    cell = np.zeros((dimensions, dimensions)) if cell is None else cell
    return gp.Graph(
        {"nodes": gp.NodeSet(len(positions), {"positions": positions})},
        {"cell": np.asarray(cell, dtype)[None], "pbc": np.array(pbc)[None]},
    )


def one_atom(side=1.0, dtype=np.float32):
    return system(np.zeros((1, 3)), side * np.eye(3), dtype=dtype)


def edge_rows(graph):
    """`[sender, receiver, *shift]` for each real edge, in the graph's own order."""
    graph = gp.unpad(graph)
    return np.column_stack([graph.senders, graph.receivers, graph.edges["shift"]])


def edges_of(graph):
    return sorted(map(tuple, edge_rows(graph).tolist()))


def lengths_within(graph, cutoff):
    """The length of each pair of one system, by `(sender, receiver, *shift)`."""
    positions = graph.nodes["positions"].astype(float)
    cell, pbc = graph.globals["cell"][0].astype(float), graph.globals["pbc"][0]
    inverse = np.linalg.pinv(cell * pbc[:, None])
    differences = positions[None] - positions[:, None]
    nearest = -np.rint(differences @ inverse).astype(int) * pbc
    most = np.ceil(cutoff * np.linalg.norm(inverse, axis=0) + 0.5).astype(int) * pbc
    found = {}
    for image in itertools.product(*(range(-n, n + 1) for n in most)):
        shifts = nearest + image
        lengths = np.linalg.norm(differences + shifts @ cell, axis=-1)
        for i, j in np.argwhere(lengths < cutoff).tolist():
            if i != j or shifts[i, j].any():
                found[(i, j, *shifts[i, j].tolist())] = lengths[i, j]
    return found


def brute_force(graphs, cutoff, k=None):
    """The sorted edges of a batch of `graphs`, or of those each receiver's `k` shortest."""
    edges, first = [], 0
    for graph in graphs:
        lengths = lengths_within(graph, cutoff)
        ranked = sorted(lengths, key=lambda edge: (edge[1], round(lengths[edge], 9), edge))
        for _, received in itertools.groupby(ranked, lambda edge: edge[1]):
            edges += [(i + first, j + first, *s) for i, j, *s in itertools.islice(received, k)]
        first += int(graph.n_node[0])
    return sorted(edges)


@st.composite
def systems(draw, dimensions=3, most=150):
    """Skewed, left-handed, small and partly periodic cells, and atoms far outside. For cutoff 1."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = draw(st.sampled_from([0, 1, 2, 5, 20, most // 2, most]))
    side = max(count, 1) ** (1 / dimensions) * draw(st.sampled_from([0.7, 1.0, 2.0]))
    cell = np.diag(side * rng.uniform(0.6, 1.6, dimensions) * rng.choice([-1, 1], dimensions))
    shear = draw(st.sampled_from([0, 0.5, 2])) * rng.uniform(-1, 1, cell.shape)
    rotation = np.linalg.qr(rng.normal(size=cell.shape))[0]
    cell = (np.eye(dimensions) + np.tril(shear, -1)) @ cell @ rotation
    pbc = np.array(draw(st.tuples(*[st.booleans()] * dimensions) | st.just((True,) * dimensions)))
    away = rng.integers(-40, 40, (count, dimensions)) * pbc * draw(st.booleans())
    positions = (rng.random((count, dimensions)) + away) @ cell
    return system(positions, cell * (pbc[:, None] | draw(st.booleans())), pbc)


CUTOFF = 2.0


def lennard_jones(graph, vectors):
    """Each graph's energy, shifted to be zero at the cutoff. Its `where` hides a NaN length."""

    def pair(length):
        return 4 * (length**-12 - length**-6)

    lengths = jnp.linalg.norm(vectors, axis=1)
    return gp.pool(graph, "edges", jnp.where(lengths < CUTOFF, pair(lengths) - pair(CUTOFF), 0) / 2)


def crystal(repeats, seed, side=1.6):
    basis = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
    points = (np.argwhere(np.ones(repeats))[:, None] + basis).reshape(-1, 3)
    rng = np.random.default_rng(seed)
    strain = side * (np.eye(3) + rng.uniform(-0.04, 0.04, (3, 3)))
    return system(points @ strain + rng.normal(0, 0.03, points.shape), np.diag(repeats) @ strain)
