"""A Verlet list as its atoms wrap, fail and outgrow it."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphpad as gp

from atoms import CUTOFF, brute_force, crystal, lennard_jones, system
from helpers import assert_same

predict = gp.with_forces(lennard_jones)
SHEARED = np.array([[1, 0, 0], [40, 1, 0], [-7, 9, 1]])


def with_bonds(graph):
    bonds = gp.radius_graph(graph, 1.3, name="bonds").sets["bonds"]
    floats = bonds.replace(features={"shift": np.float32(bonds.features["shift"])})
    return graph.replace(sets={**graph.sets, "bonds": bonds, "floats": floats})


@pytest.mark.parametrize("steps", [pytest.param(np.eye(3), marks=pytest.mark.slow), SHEARED])
def test_wrapping_changes_no_vector_and_costs_no_search(steps):
    graph, rng = crystal((2, 2, 2), 0), np.random.default_rng(0)
    points, cell = graph.nodes["positions"], graph.globals["cell"][0]
    fixed = "bonds", "floats"
    verlet = gp.VerletList(with_bonds(system(points, steps @ cell)), CUTOFF, fixed=fixed)
    vectors = jax.jit(lambda g, x: [gp.edge_vectors(g, x, name=n) for n in ("edges", *fixed)])

    def padded(positions):
        return np.pad(positions, [(0, 1), (0, 0)])

    def assert_near(found, expected):
        for pair in zip(found, expected, strict=True):
            np.testing.assert_allclose(*pair, atol=1e-3)

    moved = points + rng.normal(0, 0.03, points.shape)
    wrapped = moved + rng.integers(-2, 3, points.shape) @ cell
    expected, after = vectors(verlet.graph, padded(moved)), verlet.update(wrapped)
    assert_near(vectors(verlet.graph, padded(wrapped)), expected)
    assert_near(vectors(verlet.graph, padded(moved + cell.sum(axis=0) / 2)), expected)
    assert_near(vectors(after.graph, None), expected)
    plain = gp.unpad(after.graph)  # Its shifts alone are right.
    assert_near([gp.edge_vectors(plain)], [expected[0][: len(plain.senders)]])
    assert_same(after.graph.senders, verlet.graph.senders)  # A search would give another order.

    far = wrapped + cell.sum(axis=0) / 2
    searched = after.update(far)
    assert_near(vectors(searched.graph, None)[1:], expected[1:])
    assert_near(vectors(searched.grow().graph, None)[1:], expected[1:])
    found = gp.edge_vectors(gp.unpad(searched.graph))
    assert len(found) == len(brute_force([system(moved, cell)], CUTOFF + 0.5))


@pytest.mark.slow
def test_jax_md_conserves_energy_with_wrapped_positions(lenient):
    jax_md = pytest.importorskip("jax_md", exc_type=ImportError)  # It needs a Flax that works.
    graph = crystal((3, 3, 3), 0)
    side, points = 5.4, graph.nodes["positions"] @ np.linalg.inv(graph.globals["cell"][0])
    verlet = gp.VerletList(system(side * points % side, side * np.eye(3)), CUTOFF, headroom=0.5)

    def energy(positions, verlet):
        vectors = gp.edge_vectors(verlet.graph, jnp.pad(positions, [(0, 1), (0, 0)]))
        return lennard_jones(verlet.graph, vectors).sum()

    start, advance = jax_md.simulate.nve(energy, jax_md.space.periodic(side)[1], dt=0.002)

    def step(pair, _):
        state = advance(pair[0], verlet=pair[1])
        verlet, wraps = pair[1].update(state.position), abs(state.position - pair[0].position) > 1
        total = energy(state.position, verlet) + (state.momentum**2).sum() / 2
        return (state, verlet), (total, wraps.sum())

    state = start(jax.random.key(0), verlet.graph.nodes["positions"][:-1], kT=1.5, verlet=verlet)
    totals, wraps = jax.lax.scan(step, (state, verlet), length=1000)[1]
    assert wraps.sum() > 50
    assert np.ptp(totals) / 108 < 3e-3


@pytest.mark.slow
def test_one_bad_structure_leaves_the_others_to_relax():
    graphs = [crystal((1, 1, 2), seed) for seed in range(16)]
    twins = graphs[5].nodes["positions"][[0, 0, 2, 3, 4, 5, 6, 7]]
    graphs[5] = graphs[5].add_features("nodes", {"positions": twins})

    @jax.jit
    def relax(verlet):
        def descend(_, verlet):
            moves = 0.002 * predict(verlet.graph)["forces"]
            return verlet.update(verlet.graph.nodes["positions"] + moves)

        verlet = jax.lax.fori_loop(0, 300, descend, verlet)
        return verlet, predict(verlet.graph)

    verlet, out = jax.device_get(relax(gp.VerletList(gp.batch(graphs), CUTOFF)))
    assert not verlet.overflow
    assert np.flatnonzero(verlet.failed).tolist() == [5]
    assert np.flatnonzero(np.isnan(out["energy"])).tolist() == [5]
    largest = abs(out["forces"][:128]).reshape(16, -1).max(axis=1)
    assert np.isnan(out["forces"][40:48]).all()
    assert (np.delete(largest, 5) < 0.05).all()


@pytest.fixture(scope="module")
def three():
    return gp.VerletList(gp.batch([crystal((1, 1, 1), seed) for seed in range(3)]), CUTOFF)


@pytest.mark.parametrize("fault", ["nan", "far", "flat", "tiny", "infinite"])
def test_a_system_that_cannot_be_searched_fails_alone_until_it_is_mended(three, fault):
    good = jax.device_get((three.graph.nodes["positions"], three.graph.globals["cell"]))
    positions, cell = good[0] + 0.4, good[1].copy()  # All have moved, so there is a search.
    if fault in ("nan", "far"):
        positions[5, 0] = np.nan if fault == "nan" else 1e12
    else:
        cell[1] = {"flat": np.ones((3, 3)), "tiny": np.eye(3) / 1e3, "infinite": np.inf}[fault]
    verlet = three.update(positions, cell)
    assert (verlet.failed.tolist(), bool(verlet.overflow)) == ([False, True, False, False], False)

    def energies(graph):
        return np.asarray(compiled_energies(graph))

    expected = energies(three.graph) * [[1, np.nan, 1, 1]]
    for graph in (verlet.graph, verlet.grow().graph, pickle.loads(pickle.dumps(verlet.graph))):
        np.testing.assert_allclose(energies(graph), expected, rtol=1e-4)
    np.testing.assert_allclose(energies(verlet.update(*good).graph), energies(three.graph), 1e-4)


@jax.jit
def compiled_energies(graph):
    """On the list's graph, and after edits that drop the edges of a system that has failed."""
    is_short = jnp.linalg.norm(gp.edge_vectors(graph), axis=1) < CUTOFF
    short = gp.add_reverse_index(gp.select(graph, {"edges": is_short}))
    return jnp.stack([lennard_jones(g, gp.edge_vectors(g)) for g in (graph, short)])


def test_ten_batches_of_one_shape_give_lists_of_one_shape():
    repeats = np.random.default_rng(0).integers(1, 3, (60, 3))
    bare = gp.Dataset.from_graphs(crystal(shape, seed) for seed, shape in enumerate(repeats))
    roomy = gp.Budget(9, nodes=200, edges=12_000)
    for data, budget in ((gp.radius_graph(bare, CUTOFF), None), (bare, None), (bare, roomy)):
        batches = list(gp.Loader(data, gp.find_budget(data, 6)))
        lists = [gp.VerletList(batch, CUTOFF, budget=budget) for batch in batches]
        shapes = {(jax.tree.structure(x), *map(np.shape, jax.tree.leaves(x))) for x in lists}
        assert len(lists) >= 10
        # With neither edges nor a budget, the room goes by the density, which here is near a step.
        assert len(shapes) == (1 if budget or "edges" in data.sizes else 2)
    assert len(lists[0].graph.senders) == 12_000
    with pytest.raises(gp.BudgetError, match="edges"):
        gp.VerletList(batches[0], CUTOFF, budget=roomy.replace(edges=10))


def test_real_rows_that_are_missing_under_jit_fail_their_systems():
    points = gp.Graph.from_edges([], [], [2, 1], nodes=[[0.0, 0], [1, 0], [0, 0]])
    verlet = gp.VerletList(gp.pad(points, gp.Budget(4, nodes=8, edges=0)), 1.0)
    updated = jax.jit(gp.VerletList.update)(verlet, np.zeros((2, 2)))
    assert updated.failed.tolist() == [False, True, False, False]


@pytest.mark.slow
def test_a_lists_graph_goes_wherever_a_graph_does(three):
    graph, budget = three.graph, gp.Budget(5, nodes=20, edges=900)
    plain = gp.unpad(graph)
    assert_same(gp.unpad(gp.pad(graph, budget)), plain)
    assert_same(gp.unpad(gp.unstack(gp.stack([graph, graph]))[1]), plain)
    assert_same(gp.Dataset.from_graphs([graph]).graph, plain)
    assert_same(gp.unpad(gp.sort_edges(graph)), gp.sort_edges(plain))
    assert b"graphpad._" not in pickle.dumps(graph)
    exported = jax.export.deserialize(jax.export.export(compiled_energies)(graph).serialize())
    assert_same(exported.call(graph), compiled_energies(graph))
    stacked = jax.tree.map(lambda x: np.stack([x, x]), three)
    assert stacked.failed.shape == (2, 4)
    assert_same(gp.edge_vectors(stacked.graph)[1], gp.edge_vectors(graph))
