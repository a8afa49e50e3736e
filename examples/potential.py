"""Train a small interatomic potential on energies and forces, and run dynamics with it.

python examples/potential.py               # synthetic Lennard-Jones argon
python examples/potential.py train.extxyz  # any xyz file, in eV and angstroms
"""

import argparse
import functools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import trange

import graphpad as gp

CUTOFF, RADIAL, WIDTH, LAYERS, ELEMENTS = 5.0, 16, 32, 2, 119
TIME_STEP = 0.1  # About a femtosecond, in the units that go with eV, angstroms and daltons.
THERMAL_ENERGY = 0.0259  # 300 kelvin, in eV.
STEPS_IN_A_SCAN = 100

Params = dict[str, Any]


def synthetic(count: int = 300) -> gp.Dataset:
    """Rattled fcc crystals of argon. A tenth have no energy, and another tenth no forces."""
    rng, crystals = np.random.default_rng(0), []
    fcc = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
    for repeats in rng.integers(1, 3, (count, 3)):
        side = rng.uniform(4.9, 5.5)
        points = side * (np.argwhere(np.ones(repeats))[:, None] + fcc).reshape(-1, 3)
        atoms = {
            "positions": points + rng.normal(0, 0.15, points.shape),
            "numbers": np.full(len(points), 18),
            "masses": np.full(len(points), 39.95),
        }
        cell = {"cell": np.diag(side * repeats)[None]}
        crystals.append(gp.Graph({"nodes": gp.NodeSet(len(points), atoms)}, cell))
    data = gp.Dataset.from_graphs(crystals)

    graph = gp.radius_graph(data.graph, CUTOFF)
    vectors = gp.edge_vectors(graph)
    squares = (vectors**2).sum(axis=1)
    ratio, at_cutoff = (3.4**2 / squares) ** 3, (3.4 / CUTOFF) ** 6
    energy = gp.pool(graph, "edges", 0.0208 * (ratio**2 - ratio - at_cutoff**2 + at_cutoff))
    pushes = 0.2496 * (2 * ratio**2 - ratio) / squares
    forces = gp.aggregate(graph, "edges", pushes[:, None] * vectors)
    lot = rng.integers(10, size=count)
    energy[lot == 0], forces[gp.broadcast(graph, "nodes", lot) == 1] = np.nan, np.nan
    data = data.add_features("globals", {"energy": energy})
    return data.add_features("nodes", {"forces": forces})


def read(path: Path) -> gp.Dataset:
    data = gp.io.read_xyz(path)
    if "masses" in data.graph.nodes:
        return data
    from ase.data import atomic_masses

    return data.add_features("nodes", {"masses": atomic_masses[data.graph.nodes["numbers"]]})


def prepare(data: gp.Dataset, train: np.ndarray, energy_key: str, forces_key: str) -> gp.Dataset:
    """Edges, and labels in which NaN means unknown.

    Total energies are too large for float32. So the best fit of one energy for each element is
    taken off here, in float64. Predicting zero for what is left is then the trivial baseline.
    """
    graph = data.graph
    if energy_key not in graph.globals and forces_key not in graph.nodes:
        raise SystemExit(
            f"name the labels with --energy, one of {list(graph.globals)}, "
            f"or with --forces, one of {list(graph.nodes)}"
        )
    energy = graph.globals.get(energy_key, np.full(len(data), np.nan))
    forces = graph.nodes.get(forces_key, np.full_like(graph.nodes["positions"], np.nan))
    numbers = graph.nodes["numbers"]
    counts = gp.pool(graph, "nodes", np.float64(numbers[:, None] == np.unique(numbers)))
    known = train[~np.isnan(energy[train])]
    shares = counts[known] / graph.n_node[known, None]
    element_energies = np.linalg.lstsq(shares, energy[known] / graph.n_node[known])[0]

    atoms = {key: graph.nodes[key] for key in ("positions", "numbers", "masses")}
    cells = {key: graph.globals[key] for key in ("cell", "pbc") if key in graph.globals}
    data = data.replace(
        nodes=atoms | {"forces": forces},
        globals=cells | {"energy": energy - counts @ element_energies},
    )
    return gp.radius_graph(data, CUTOFF)


def init(rng: np.random.Generator) -> Params:
    def matrix(rows: int, columns: int) -> np.ndarray:
        return rng.normal(0, rows**-0.5, (rows, columns)).astype(np.float32)

    return {
        "elements": rng.normal(size=(ELEMENTS, WIDTH)).astype(np.float32),
        "layers": [(matrix(RADIAL, WIDTH), matrix(WIDTH, WIDTH)) for _ in range(LAYERS)],
        "readout": np.zeros(WIDTH, np.float32),
    }


def filtered(filters: jax.Array, sent: jax.Array, lengths: jax.Array, _: None) -> jax.Array:
    """Messages fade to nothing at the cutoff, so the longer edges of a Verlet list do not count."""
    fade = jnp.maximum(1 - lengths**2, 0) ** 2
    offsets = RADIAL * lengths - np.arange(RADIAL, dtype=np.float32)[None]
    return sent * (fade * jnp.exp(-(offsets**2) / 4) @ filters)


def energies(params: Params, graph: gp.Graph, positions: jax.Array) -> jax.Array:
    lengths = jnp.linalg.norm(gp.edge_vectors(graph, positions), axis=1, keepdims=True) / CUTOFF
    h = params["elements"][graph.nodes["numbers"]]
    for filters, mixer in params["layers"]:
        message = functools.partial(filtered, filters)
        messages = gp.propagate(graph, "edges", h, message=message, edges=lengths)
        h = h + jax.nn.silu(messages @ mixer / 4)
    return gp.pool(graph, "nodes", h @ params["readout"])


def predict(params: Params, graph: gp.Graph) -> dict[str, jax.Array]:
    energy, pull_back = jax.vjp(lambda x: energies(params, graph, x), graph.nodes["positions"])
    return {"energy": energy, "forces": pull_back(-jnp.ones_like(energy))[0]}


def squared_error(predicted: jax.Array, label: jax.Array, real: jax.Array) -> jax.Array:
    """A missing label is replaced before the subtraction, or its NaN would reach the gradient."""
    errors = (predicted - jnp.nan_to_num(label)).reshape(len(label), -1)
    known = ~jnp.isnan(label).reshape(len(label), -1).any(axis=1)
    return jnp.where(real, (errors**2).mean(axis=1) * known.astype(errors.dtype), 0).sum()


def fit(train: gp.Dataset, budget: gp.Budget, epochs: int) -> Params:
    loader = gp.Loader(train, budget, seed=0)
    graphs_a_step = len(train) / len(loader)
    atoms_a_step = float(train.sizes["nodes"].sum() / len(loader))

    def loss_of(params: Params, graph: gp.Graph) -> jax.Array:
        """Fixed divisors give each label the same weight, whatever else its batch holds."""
        out, atoms, real = predict(params, graph), jnp.maximum(graph.n_node, 1), gp.mask(graph)
        energy = squared_error(out["energy"] / atoms, graph.globals["energy"] / atoms, real)
        forces = squared_error(out["forces"], graph.nodes["forces"], gp.mask(graph, "nodes"))
        return energy / graphs_a_step + forces / atoms_a_step

    schedule = optax.cosine_decay_schedule(1e-2, epochs * len(loader))
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(schedule))

    def step(state: Any, graph: gp.Graph) -> tuple[Any, jax.Array]:
        params, moments = state
        loss, grads = jax.value_and_grad(loss_of)(params, graph)
        updates, moments = optimiser.update(grads, moments)
        return (optax.apply_updates(params, updates), moments), loss

    params = jax.device_put(init(np.random.default_rng(0)))
    state = params, optimiser.init(params)
    for epoch in (bar := trange(epochs, unit="epoch")):
        state, losses = loader.scan(step, state, epoch)
        bar.set_postfix(loss=f"{losses.mean():.3g}")
    return state[0]


def report(params: Params, test: gp.Dataset, budget: gp.Budget) -> None:
    model = jax.jit(functools.partial(predict, params))
    out = gp.Loader(test, budget).predict(model, {"energy": None, "forces": "nodes"})
    graph = test.graph
    rows = [
        ("energy", "meV an atom", "one for each element", graph.globals, graph.n_node),
        ("forces", "meV/A", "zero", graph.nodes, 1),
    ]
    for key, unit, baseline, labels, divisor in rows:
        if not np.isnan(labels[key]).all():
            error, trivial = (
                1000 * np.nanmean(abs(x - labels[key]) / divisor) for x in (out[key], 0)
            )
            print(f"held-out {key}, mean error in {unit}: {error:.2f} ({baseline}: {trivial:.2f})")


class Motion(NamedTuple):
    """The positions and velocities have a row for each node of the list's graph, padding too."""

    verlet: gp.VerletList
    positions: jax.Array
    velocities: jax.Array


@jax.jit
def advance(params: Params, motion: Motion) -> tuple[Motion, jax.Array]:
    """Some steps of the position Verlet method, and the total energy at each."""

    def step(motion: Motion, _: None) -> tuple[Motion, jax.Array]:
        halfway = motion.positions + TIME_STEP / 2 * motion.velocities
        verlet = motion.verlet.update(halfway)
        out, masses = predict(params, verlet.graph), verlet.graph.nodes["masses"][:, None]
        kick = TIME_STEP * out["forces"] / jnp.where(masses > 0, masses, 1)
        kinetic = (masses * (motion.velocities + kick / 2) ** 2).sum() / 2
        velocities = motion.velocities + kick
        moved = Motion(verlet, halfway + TIME_STEP / 2 * velocities, velocities)
        return moved, out["energy"].sum() + kinetic

    return jax.lax.scan(step, motion, length=STEPS_IN_A_SCAN)


def simulate(params: Params, system: gp.Graph, scans: int, headroom: float) -> None:
    verlet = gp.VerletList(system, CUTOFF, skin=0.5, headroom=headroom)
    atoms, count = verlet.graph.nodes, system.n_node[0]
    velocities = np.zeros(atoms["positions"].shape, np.float32)
    speeds = np.sqrt(THERMAL_ENERGY / system.nodes["masses"])[:, None]
    velocities[:count] = speeds * np.random.default_rng(0).normal(size=(count, 3))

    motion, totals = Motion(verlet, atoms["positions"], jnp.asarray(velocities)), []
    while len(totals) < scans:
        after, energy = advance(params, motion)
        if after.verlet.overflow:  # Make more room, and take the same steps again.
            print(f"growing the list, which needed {after.verlet.needed} edges")
            motion = motion._replace(verlet=after.verlet.grow())
        else:
            motion, totals = after, [*totals, energy]
    drift = 1000 * np.ptp(totals) / count
    print(
        f"{np.size(totals)} steps of {count} atoms kept the energy within {drift:.3f} meV an atom"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", type=Path, help="an xyz file")
    parser.add_argument("--energy", default="energy", help="the key of each frame's energy")
    parser.add_argument("--forces", default="forces", help="the key of each atom's force")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--scans", type=int, default=10, help=f"of {STEPS_IN_A_SCAN} steps each")
    parser.add_argument("--headroom", type=float, default=0.25, help="of the Verlet list")
    args = parser.parse_args()

    data = read(args.path) if args.path else synthetic()
    if len(data) < 5:
        raise SystemExit(f"holding out a fifth needs 5 frames or more, and there are {len(data)}")
    held_out, rest = np.split(np.random.default_rng(0).permutation(len(data)), [len(data) // 5])
    data = prepare(data, rest, args.energy, args.forces)
    train, test = data.subset(rest), data.subset(held_out)
    budget = gp.find_budget([train, test], args.batch_size)

    params = fit(train, budget, args.epochs)
    report(params, test, budget)
    simulate(params, test[int(test.sizes["nodes"].argmax())], args.scans, args.headroom)


if __name__ == "__main__":
    main()
