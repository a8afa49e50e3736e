"""The Verlet list."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphpad as gp

from atoms import CUTOFF, brute_force, crystal, edges_of, lennard_jones, one_atom, system
from helpers import assert_same

update = jax.jit(gp.VerletList.update)


@pytest.mark.slow
def test_two_thousand_steps_with_a_skin_follow_those_with_a_search_at_each():
    graph = gp.batch([crystal((2, 2, 2), 0, side=1.75), crystal((1, 1, 2), 1, side=1.75)])
    velocities = np.random.default_rng(0).normal(size=(40, 3))

    @jax.jit
    def run(verlet):
        def step(state, number):
            verlet, positions, velocities = state
            verlet = verlet.update(positions, graph.globals["cell"] * (1 - 2e-5 * number))
            slope = jax.grad(
                lambda x: lennard_jones(verlet.graph, gp.edge_vectors(verlet.graph, x)).sum()
            )
            velocities -= 0.001 * slope(verlet.graph.nodes["positions"])[:40]
            return (verlet, positions + 0.001 * velocities, velocities), verlet.graph.senders.sum()

        start = verlet, graph.nodes["positions"], velocities
        (verlet, positions, _), digests = jax.lax.scan(step, start, jnp.arange(2000.0))
        return verlet.overflow, positions, (jnp.diff(digests) != 0).sum()

    with jax.enable_x64():
        lazy, eager = (jax.device_get(run(gp.VerletList(graph, CUTOFF, s, 1.0))) for s in (0.3, 0))
    assert not lazy[0]
    assert not eager[0]
    assert 3 < lazy[2] < 100 < eager[2]
    assert abs(eager[1] - graph.nodes["positions"]).max() > 0.5
    np.testing.assert_allclose(lazy[1], eager[1], atol=1e-7)


def pairs(first, second=5.0):
    """A pair along x in a box of 10, and another pair that is always joined."""
    return np.float32([[first, 0, 0], [second, 0, 0], [0, 5, 5], [0.5, 5, 5]])


@pytest.fixture(scope="module")
def apart():
    graph = system(pairs(3.79), 10 * np.eye(3), dtype=np.float32)
    return gp.VerletList(graph, cutoff=1.0, skin=0.2, headroom=1.0)


def has_pair(verlet):
    return [edge[2] for edge in edges_of(verlet.graph) if edge[:2] == (0, 1)]


def test_it_searches_when_it_must_and_only_then(apart):
    assert has_pair(apart) == []
    assert has_pair(apart.update(pairs(3.88, 4.91))) == []
    assert has_pair(apart.update(pairs(3.9, 4.89))) == [0]
    assert has_pair(apart.update(pairs(3.88, 4.91)).update(pairs(3.9, 4.89))) == [0]
    assert has_pair(apart.update(pairs(3.9, 4.89)).update(pairs(13.9, 4.89))) == [1]
    assert_same(apart.update(pairs(3.8)).graph.nodes["positions"][:4], pairs(3.8))


def test_a_strain_counts_as_a_move(apart):
    def strained(matrix):
        return apart.update(pairs(3.79) @ matrix, 10 * matrix)

    assert has_pair(strained(0.85 * np.eye(3))) == []
    assert has_pair(strained(np.diag([0.82, 1, 1]))) == [0]
    assert has_pair(strained(np.array([[0, 0.85, 0], [-1, 0, 0], [0, 0, 1]]))) == []
    assert has_pair(apart.update(pairs(3.79), np.diag([2.2, 10, 10]))) == [-1]
    assert_same(strained(0.85 * np.eye(3)).graph.globals["cell"][0], np.float32(8.5 * np.eye(3)))


def test_no_pair_is_ever_missing_in_a_random_walk_of_atoms_and_cell():
    rng = np.random.default_rng(0)
    positions, cell, pbc = rng.uniform(0, 3, (20, 2)), np.array([[3, 0], [1, 3.0]]), [True, False]
    verlet = gp.VerletList(system(positions, cell, pbc), 1.0, skin=0.4, headroom=2)
    for _ in range(60):
        strain = np.eye(2) + rng.normal(0, 0.02, (2, 2))
        positions, cell = positions @ strain + rng.normal(0, 0.02, (20, 2)), cell @ strain
        verlet = verlet.update(positions, cell)
        assert set(brute_force([system(positions, cell, pbc)], 0.9999)) <= set(
            edges_of(verlet.graph)
        )


@pytest.fixture(scope="module")
def alone():
    return gp.VerletList(one_atom(), 1.1, skin=0, headroom=0)


def at(place=0.0, sides=(1, 1, 1)):
    """A position and a cell for `alone`. They have padding, so `grow` runs the same programs."""
    return np.float32([[place] * 3, [0] * 3]), np.float32([np.diag(sides), np.zeros((3, 3))])


CROWDED = at(sides=[0.5] * 3)


def slopes_of(verlet, power):
    def total(positions, cell):
        return (gp.edge_vectors(verlet.update(positions, cell).graph) ** power).sum()

    return jax.grad(total, (0, 1))(*map(jnp.asarray, CROWDED))


def test_overflow_stays_until_the_list_grows(alone):
    assert len(alone.graph.senders) == len(edges_of(alone.update(*at(0.3)).graph)) == 6
    failed = update(alone, *CROWDED).update(*at())
    assert (bool(failed.overflow), int(failed.needed)) == (True, 32)
    assert np.isnan(failed.graph.nodes["positions"]).all()
    grown = pickle.loads(pickle.dumps(failed)).grow()
    assert len(edges_of(grown.graph)) == 6
    assert len(edges_of(grown.update(*CROWDED).graph)) == 32


def test_a_list_remembers_the_most_edges_that_it_has_needed(alone):
    fewer = alone.update(*at(0.3, [1, 1, 2]))
    assert (len(edges_of(fewer.graph)), int(fewer.needed)) == (4, 6)
    # A search would fit at each of these later steps, and must not clear the failure.
    failed = update(alone, *CROWDED).update(*at(5)).update(*at())
    assert (bool(failed.overflow), int(failed.needed)) == (True, 32)


def test_a_list_grows_by_its_first_failure_whatever_came_after(alone):
    failed = update(alone, *CROWDED)
    for geometry in (at(np.nan, [0.5] * 3), at(sides=[1 / 9] * 3)):
        later = failed.update(*geometry)
        with pytest.raises(gp.BudgetError, match="too many rows"):
            gp.unpad(later.graph)
        for grown in (later.grow(), later.replace(headroom=0)):
            assert len(grown.graph.senders) == len(edges_of(grown.graph)) == 32
    by_position, _ = slopes_of(failed, power=1)
    assert np.isnan(by_position[0]).all()


def test_outside_jit_a_list_grows_by_itself(alone):
    assert edges_of(alone.update(*CROWDED).graph) == brute_force([one_atom(0.5)], 1.1)
    assert all(np.isfinite(slope).all() for slope in slopes_of(alone, power=2))


def test_a_list_keeps_the_positions_that_it_was_given_and_the_fill():
    raw = np.zeros(32, np.float32)
    positions = raw[-raw.ctypes.data % 64 // 4 :][:6].reshape(2, 3)  # JAX could use it in place.
    padded = gp.pad(one_atom(), gp.Budget(2, nodes=2), fill={"globals": {"cell": np.eye(3)}})
    verlet = gp.VerletList(padded, 1.1).update(positions)
    positions += 1
    assert not verlet.graph.nodes["positions"].any()
    assert verlet.graph.globals["cell"][1].tolist() == np.eye(3).tolist()


def test_lists_for_padded_batches_and_plain_points():
    points = gp.Graph.from_edges([], [], [2, 1], nodes=[[0, 0], [1, 0], [0, 0]])
    verlet = gp.VerletList(gp.pad(points, gp.Budget(5, nodes=8, edges=0)), 1.0)
    assert (verlet.graph.num_graphs, verlet.graph.nodes.shape) == (5, (8, 2))
    assert verlet.graph.nodes.dtype == np.float32
    assert edges_of(verlet.graph) == [(0, 1, 0, 0), (1, 0, 0, 0)]
    with pytest.raises(ValueError, match=r"shape \[3, 2\], or \[8, 2\] with the padding"):
        verlet.update(np.zeros((2, 2)))
    with pytest.raises(ValueError, match="a graph with no cell"):
        verlet.update(np.zeros((3, 2)), np.eye(2))
    with pytest.raises(ValueError, match="skin must be finite and 0 or more"):
        gp.VerletList(points, 1.0, skin=-1)
    slope = jax.grad(lambda x: gp.edge_vectors(verlet.update(x).graph)[0, 0])(points.nodes * 1.0)
    assert slope.tolist() == [[1, 0], [-1, 0], [0, 0]]


@pytest.mark.parametrize("mapped", [pytest.param(False, marks=pytest.mark.slow), True])
def test_devices_share_a_list_and_each_searches_for_itself(apart, mapped):
    def lengths(positions):
        padded = jnp.pad(positions, [(0, 1), (0, 0)])
        return (
            gp.edge_vectors(apart.update(positions).graph, padded if mapped else None) ** 2
        ).sum()

    def slope(block):
        return jax.vmap(jax.grad(lengths))(block) if mapped else jax.grad(lengths)(block[0])[None]

    mesh = jax.make_mesh((2,), ("x",), devices=jax.devices("cpu")[:2])
    apart = jax.device_get(apart)
    positions = np.stack([pairs(3.88, 4.91), pairs(3.9, 4.89)])
    sharded = jax.shard_map(slope, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"))
    slopes = jax.jit(sharded)(jax.device_put(positions, jax.NamedSharding(mesh, jax.P("x"))))
    expected = [[0, 0, -2, 2], [-3.96, 3.96, -2, 2]]
    np.testing.assert_allclose(np.asarray(slopes)[..., 0], expected, atol=1e-5)


def test_other_features_keep_their_values_and_gradients():
    nodes = {"charge": np.float32([2, 3]), "positions": np.float32([[0, 0], [0.5, 0]])}
    bonds = gp.EdgeSet([1], gp.Index([0], "nodes"), gp.Index([1], "nodes"), np.float32([5]))
    graph = gp.Graph({"bonds": bonds, "nodes": gp.NodeSet([2], nodes)}, globals=np.float32([7]))

    def product(verlet, positions):
        graph = verlet.update(positions).graph
        return graph.nodes["charge"][0] * graph.sets["bonds"].features[0] * graph.globals[0]

    verlet = gp.VerletList(graph, 1.0, cell=None)
    for step in (0, 1):
        both = jax.value_and_grad(product, allow_int=True)
        value, slopes = both(verlet, nodes["positions"] + step)
        assert value == 70
        total = sum(x.sum() for x in jax.tree.leaves(slopes) if x.dtype == np.float32)
        assert total == 35 + 14 + 10


def test_a_list_with_other_settings_starts_from_the_latest_positions(apart):
    wider = apart.update(pairs(3.7)).replace(skin=0.4)
    assert (wider.cutoff, wider.skin, has_pair(wider)) == (1.0, 0.4, [0])
    assert has_pair(apart.update(pairs(3.55)).replace(skin=0.4)) == []
    assert repr(wider).startswith("VerletList(cutoff=1.0, skin=0.4, graph=Graph(")
    with pytest.raises(TypeError, match="as an array, not a Graph"):
        apart.update(apart.graph)


def test_edges_from_another_search_are_refused_unless_they_are_fixed():
    graph = gp.radius_graph(system([[0, 0], [1, 0]]), 1.5, name="short")
    with pytest.raises(ValueError, match='"short" has shifts.* stale.*fixed="short"'):
        gp.VerletList(graph, 2.0)
    verlet = gp.VerletList(graph, 2.0, fixed="short").replace(skin=0.1)
    assert verlet.graph.sets["short"].sizes[0] == 2
    with pytest.raises(ValueError, match="radius_graph makes edges"):
        gp.edge_vectors(graph)
