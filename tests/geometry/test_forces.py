"""`with_forces` and the ASE calculator, against ASE's own Lennard-Jones calculator."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphpad as gp

from atoms import CUTOFF, crystal, lennard_jones, system
from helpers import compilations
from parted import assert_whole, mapped

ase = pytest.importorskip("ase")
LennardJones = pytest.importorskip("ase.calculators.lj").LennardJones

predict = gp.with_forces(lennard_jones)
BUDGET = gp.Budget(6, nodes=70, edges=3000)


def assorted():
    """Two crystals, a left-handed slab far from its cell, and a molecule with no cell."""
    small, large = crystal((1, 1, 1), 0), crystal((2, 1, 3), 1)
    points, cell = large.nodes["positions"], large.globals["cell"][0]
    slab = system(points + 50, cell[[1, 0, 2]], [True, True, False])
    return [small, large, slab, system(points[:7])]


def by_ase(graph):
    atoms = gp.interop.to_ase(graph)
    atoms.calc = LennardJones(rc=CUTOFF)
    stress = atoms.get_stress(voigt=False) if atoms.cell.rank == 3 else np.zeros((3, 3))
    return atoms.get_potential_energy(), atoms.get_forces(), stress


def from_the_graph(graph, vectors):
    """Half of the energy comes by way of the graph's own positions and cell."""
    return (lennard_jones(graph, vectors) + lennard_jones(graph, gp.edge_vectors(graph))) / 2


@pytest.mark.parametrize("energy_fn", [lennard_jones, from_the_graph])
def test_energy_forces_and_stress_equal_those_of_ase(energy_fn):
    batch = gp.radius_graph(gp.batch(assorted()), CUTOFF, BUDGET)
    with jax.enable_x64():
        out = jax.device_get(jax.jit(gp.with_forces(energy_fn))(batch))
    energies, forces, stresses = zip(*map(by_ase, assorted()), strict=True)
    expected = {"energy": energies, "forces": np.concatenate(forces), "stress": stresses}
    for name, values in expected.items():
        np.testing.assert_allclose(out[name][: len(values)], values, atol=1e-9)
        assert not out[name][len(values) :].any()


def test_a_term_in_the_volume_is_a_pressure():
    def enthalpy(graph, _, *, pressure):
        return pressure * jnp.abs(jnp.linalg.det(graph.globals["cell"]))

    graph = gp.radius_graph(system([[0, 0]], [[0, 2], [3, 1]]), 1.0)
    out = jax.jit(gp.with_forces(enthalpy))(graph, pressure=5.0)
    np.testing.assert_allclose(out["stress"], [5 * np.eye(2)], atol=1e-5)
    assert not out["forces"].any()


def test_it_can_be_trained_on_stacks():
    scaled = gp.with_forces(lambda graph, vectors, depth: depth * lennard_jones(graph, vectors))
    batch = gp.radius_graph(gp.batch(assorted()), CUTOFF, BUDGET)

    def loss(depth, stack):
        return sum((x**2).sum() for x in scaled(stack, depth).values())

    value, slope = jax.jit(jax.value_and_grad(loss))(3.0, gp.stack([batch, batch]))
    once = sum((x**2).sum() for graph in assorted() for x in map(np.asarray, by_ase(graph)))
    assert (value, slope) == pytest.approx((2 * 9 * once, 2 * 6 * once), rel=1e-3)


def test_what_is_not_finite_or_has_overflowed_is_nan():
    batch = gp.radius_graph(gp.batch(assorted()), CUTOFF, BUDGET)
    positions = batch.nodes["positions"].copy()
    positions[1, 2] = np.inf
    out = jax.jit(predict)(batch.add_features("nodes", {"positions": positions}))
    assert np.isnan(out["energy"]).tolist() == [True] + [False] * 5
    assert np.isnan(out["stress"]).all(axis=(1, 2)).tolist() == [True] + [False] * 5
    assert np.flatnonzero(np.isnan(out["forces"]).all(axis=1)).tolist() == [0, 1, 2, 3]
    out = jax.jit(predict)(batch.replace(globals=None))  # All but the molecule need their cells.
    assert np.isnan(out["stress"]).all(axis=(1, 2)).tolist() == [True] * 3 + [False] * 3
    crowded = jax.jit(lambda graph: gp.pad(graph, BUDGET.replace(edges=10)))(batch)
    assert all(np.isnan(x).all() for x in jax.jit(predict)(crowded).values())


def test_it_needs_an_energy_for_each_graph():
    graph = gp.radius_graph(crystal((1, 1, 1), 0), CUTOFF)
    with pytest.raises(ValueError, match=r"shape \[1\], and the function returned float32\[\]"):
        gp.with_forces(lambda _, vectors: vectors.sum())(graph)
    with pytest.raises(ValueError, match="radius_graph makes edges"):
        predict(crystal((1, 1, 1), 0))


@pytest.mark.parametrize(
    "way", ["vmap", *(pytest.param(x, marks=pytest.mark.slow) for x in ("pmap", "shard_map"))]
)
def test_parts_give_the_whole_graphs_forces_and_stress(way):
    def model(_, graph):
        def energy(graph, vectors):
            volume = jnp.abs(jnp.linalg.det(graph.globals["cell"]))
            return from_the_graph(graph, vectors) + volume

        out = gp.with_forces(energy)(graph)
        return {"nodes": out.pop("forces"), "globals": out}

    graph = gp.radius_graph(crystal((2, 1, 3), 1), CUTOFF)
    parts, run = gp.partition(graph, 3), mapped(way, model, 3)
    found = (run if way == "pmap" else jax.jit(run))(0.0, parts)
    assert_whole(parts, found, jax.jit(model)(0.0, graph))


def uncut(graph, vectors):
    """It has no cutoff of its own, so it is right only on the edges that it was trained on."""
    squares = (vectors**2).sum(axis=1)
    return gp.pool(graph, "edges", 2 * (squares**-6 - squares**-3 - CUTOFF**-12 + CUTOFF**-6))


@pytest.mark.slow
def test_the_calculator_follows_ases_own_as_systems_move_and_change():
    calculator = gp.interop.to_calculator(gp.with_forces(uncut), CUTOFF, references={0: -1e6})
    rng = np.random.default_rng(0)

    def check(atoms):
        atoms.calc = calculator
        energy, forces, stress = by_ase(gp.interop.from_ase(atoms.copy()))
        assert atoms.get_potential_energy() + 1e6 * len(atoms) == pytest.approx(energy, rel=1e-3)
        np.testing.assert_allclose(atoms.get_forces(), forces, rtol=1e-3, atol=1e-2)
        np.testing.assert_allclose(atoms.get_stress(voigt=False), stress, rtol=1e-3, atol=1e-2)

    for graph in assorted()[::-1]:
        check(atoms := gp.interop.to_ase(graph))
    for factor in (1.0, 1.0, 0.8):  # The last needs more room than the list has.
        atoms.set_cell(atoms.cell * factor, scale_atoms=True)
        atoms.positions += 0.7 + rng.normal(0, 0.02, (4, 3))
        atoms.wrap()
        check(atoms)
    atoms.pbc = False
    check(atoms)

    atoms.pbc, atoms.cell = True, atoms.cell * 1.25
    check(atoms)
    with compilations() as compiled:
        for seed in range(3):
            atoms.rattle(0.01, seed=seed)
            check(atoms)
    assert not compiled

    atoms.positions[2] = np.nan
    with pytest.raises(ValueError, match="node 2 is at .nan"):
        atoms.get_forces()
    with pytest.raises(ValueError, match=r"no reference energy for the atomic numbers \[1\]"):
        calculator.get_potential_energy(ase.Atoms("H"))


def test_the_calculator_says_what_a_model_must_return():
    with pytest.raises(ValueError, match='dict whose "energy".*float32'):
        gp.interop.to_calculator(lambda g: g.nodes["positions"], 1.0).calculate(ase.Atoms("H"))
    with pytest.raises(TypeError, match="dict of energies by atomic number"):
        gp.interop.to_calculator(predict, 1.0, references={"H": 1.0})
    only = gp.interop.to_calculator(lambda g: {"energy": jnp.float32(g.n_node)}, 1.0)
    assert (only.get_potential_energy(ase.Atoms("H")), "forces" in only.results) == (1, False)
