"""Train a small interatomic potential on energies and forces, and run dynamics with it.

python examples/potential.py               # synthetic Lennard-Jones argon
python examples/potential.py train.extxyz  # any xyz file, in eV and angstroms

It needs the extras `atoms` and `demo`.
"""

import argparse
import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ase import units
from ase.build import bulk
from ase.calculators.lj import LennardJones
from ase.calculators.singlepoint import SinglePointCalculator
from ase.md.verlet import VelocityVerlet
from tqdm import trange

import graphpad as gp

CUTOFF, RADIAL, WIDTH, LAYERS, ELEMENTS = 5.0, 16, 32, 2, 119

Params = dict[str, Any]


def synthetic(count: int = 300) -> gp.Dataset:
    """Rattled fcc crystals of argon, labelled by ASE. Some lack their energy or their forces."""
    rng, frames = np.random.default_rng(0), []
    for repeats in rng.integers(1, 3, (count, 3)):
        atoms = bulk("Ar", a=rng.uniform(4.9, 5.5), cubic=True) * repeats
        atoms.rattle(0.15, rng=rng)
        labels = LennardJones(sigma=3.4, epsilon=0.0104, rc=CUTOFF)
        kept = [name for name in ("energy", "forces") if rng.random() > 0.1]
        results = {name: labels.get_property(name, atoms) for name in kept}
        atoms.calc = SinglePointCalculator(atoms, **results)
        frames.append(atoms)
    return gp.interop.from_ase(frames)


def prepare(
    data: gp.Dataset, train: np.ndarray, energy_key: str, forces_key: str
) -> tuple[gp.Dataset, dict[int, float]]:
    """Edges, labels in which NaN means unknown, and the reference energy of each element.

    Total energies are too large for float32, so the references are taken off here, in float64.
    Predicting zero for what is left is then the trivial baseline.
    """
    graph = data.graph
    if energy_key not in graph.globals and forces_key not in graph.nodes:
        raise SystemExit(
            f"name the labels with --energy, one of {list(graph.globals)}, "
            f"or with --forces, one of {list(graph.nodes)}"
        )
    energy = graph.globals.get(energy_key, np.full(len(data), np.nan))
    forces = graph.nodes.get(forces_key, np.full_like(graph.nodes["positions"], np.nan))
    numbers, elements = graph.nodes["numbers"], np.unique(graph.nodes["numbers"])
    counts = gp.pool(graph, "nodes", np.float64(numbers[:, None] == elements))
    known = train[~np.isnan(energy[train])]
    shares = counts[known] / graph.n_node[known, None]
    fit = np.linalg.lstsq(shares, energy[known] / graph.n_node[known])[0]

    cells = {key: graph.globals[key] for key in ("cell", "pbc") if key in graph.globals}
    data = data.replace(
        nodes={"positions": graph.nodes["positions"], "numbers": numbers, "forces": forces},
        globals=cells | {"energy": energy - counts @ fit},
    )
    return gp.radius_graph(data, CUTOFF), dict(zip(elements, fit, strict=True))


def init(rng: np.random.Generator) -> Params:
    def matrix(rows: int, columns: int) -> np.ndarray:
        return rng.normal(0, rows**-0.5, (rows, columns)).astype(np.float32)

    return {
        "elements": rng.normal(size=(ELEMENTS, WIDTH)).astype(np.float32),
        "layers": [(matrix(RADIAL, WIDTH), matrix(WIDTH, WIDTH)) for _ in range(LAYERS)],
        "readout": np.zeros(WIDTH, np.float32),
    }


def filtered(filters: jax.Array, sent: jax.Array, lengths: jax.Array, _: None) -> jax.Array:
    """Messages fade to nothing at the cutoff, so that the energy is smooth."""
    fade = jnp.maximum(1 - lengths**2, 0) ** 2
    offsets = RADIAL * lengths - np.arange(RADIAL, dtype=np.float32)[None]
    return sent * (fade * jnp.exp(-(offsets**2) / 4) @ filters)


@gp.with_forces
def predict(graph: gp.Graph, vectors: jax.Array, params: Params) -> jax.Array:
    lengths = jnp.linalg.norm(vectors, axis=1, keepdims=True) / CUTOFF
    h = params["elements"][graph.nodes["numbers"]]
    for filters, mixer in params["layers"]:
        message = functools.partial(filtered, filters)
        messages = gp.propagate(graph, "edges", h, message=message, edges=lengths)
        h = h + jax.nn.silu(messages @ mixer / 4)
    return gp.pool(graph, "nodes", h @ params["readout"])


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
        out, atoms, real = predict(graph, params), jnp.maximum(graph.n_node, 1), gp.mask(graph)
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
    model = jax.jit(functools.partial(predict, params=params))
    out = gp.Loader(test, budget).predict(
        model, {"energy": None, "forces": "nodes", "stress": None}
    )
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


def simulate(params: Params, system: gp.Graph, references: dict[int, float], steps: int) -> None:
    """ASE's integrator at 300 kelvin, with steps of a femtosecond."""
    atoms, model = gp.interop.to_ase(system), functools.partial(predict, params=params)
    atoms.calc = gp.interop.to_calculator(model, CUTOFF, references=references)
    speeds = np.sqrt(300 * units.kB / atoms.get_masses())[:, None]
    atoms.set_velocities(speeds * np.random.default_rng(0).normal(size=(len(atoms), 3)))
    totals = [atoms.get_total_energy() for _ in VelocityVerlet(atoms, units.fs).irun(steps)]
    drift = 1000 * np.ptp(totals) / len(atoms)
    print(f"{steps} steps of {len(atoms)} atoms kept the energy within {drift:.3f} meV an atom")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", type=Path, help="an xyz file")
    parser.add_argument("--energy", default="energy", help="the key of each frame's energy")
    parser.add_argument("--forces", default="forces", help="the key of each atom's force")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--steps", type=int, default=1000, help="of dynamics")
    args = parser.parse_args()

    data = gp.io.read_xyz(args.path) if args.path else synthetic()
    if len(data) < 5:
        raise SystemExit(f"holding out a fifth needs 5 frames or more, and there are {len(data)}")
    held_out, rest = np.split(np.random.default_rng(0).permutation(len(data)), [len(data) // 5])
    data, references = prepare(data, rest, args.energy, args.forces)
    train, test = data.subset(rest), data.subset(held_out)
    budget = gp.find_budget([train, test], args.batch_size)

    params = fit(train, budget, args.epochs)
    report(params, test, budget)
    simulate(params, test[int(test.sizes["nodes"].argmax())], references, args.steps)


if __name__ == "__main__":
    main()
