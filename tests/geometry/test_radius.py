import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphpad as gp
from graphpad._search.compiled.grid import grid_of, probe
from graphpad._search.systems import GeometryNames, systems_of

from atoms import (
    brute_force,
    compiled_radius,
    edge_rows,
    edges_of,
    lengths_within,
    one_atom,
    system,
    systems,
)
from helpers import assert_same, is_numpy, recorded

ORACLE = recorded("radius.jsonl")
ATOMS = gp.Budget(4, nodes=460)
ROOMY = ATOMS.replace(edges=20_000)


def compiled(graphs, cutoff=1.0):
    """One shape for all tests, so that each dtype compiles once."""
    with jax.enable_x64(graphs[0].nodes["positions"].dtype == np.float64):
        return jax.device_get(compiled_radius(gp.batch(graphs, ATOMS), cutoff, ROOMY))


def as_float32(graph):
    return jax.tree.map(lambda x: x.astype(np.float32) if x.dtype == np.float64 else x, graph)


@pytest.mark.parametrize("case", ORACLE, ids=lambda case: case["name"])
def test_the_recorded_answers(case):
    graph = system(case["positions"], case["cell"], case["pbc"])
    expected = sorted(map(tuple, case["edges"]))
    assert brute_force([graph], case["cutoff"]) == expected
    assert edges_of(compiled([graph], case["cutoff"])) == expected
    assert edges_of(compiled([as_float32(graph)], case["cutoff"])) == expected
    pytest.importorskip("vesin")
    assert edges_of(gp.radius_graph(graph, case["cutoff"])) == expected
    neighbor_list = pytest.importorskip("ase.neighborlist").neighbor_list
    from_ase = neighbor_list("ijS", gp.interop.to_ase(graph), case["cutoff"])
    assert sorted(map(tuple, np.column_stack(from_ase).tolist())) == expected


@settings(max_examples=40)
@given(st.sampled_from([3, 3, 2]).flatmap(lambda d: st.lists(systems(d), min_size=1, max_size=3)))
def test_any_cells_against_brute_force(graphs):
    expected, result = brute_force(graphs, 1.0), compiled(graphs)
    gp.validate(result)
    assert edges_of(result) == expected
    pytest.importorskip("vesin")
    on_host = gp.radius_graph(gp.batch(graphs), 1.0)
    gp.validate(on_host)
    assert edges_of(on_host) == expected
    assert_same(gp.batch([gp.radius_graph(graph, 1.0) for graph in graphs]), on_host)


@settings(max_examples=20)
@given(systems())
def test_in_float32_only_pairs_at_the_cutoff_differ_and_every_edge_has_its_reverse(graph):
    graph = as_float32(graph)
    found, lengths = edges_of(compiled([graph])), lengths_within(graph, 1.001)
    assert {edge for edge in lengths if lengths[edge] < 0.999} <= set(found) <= set(lengths)
    assert sorted((j, i, *(-n for n in shift)) for i, j, *shift in found) == found


def test_pairs_right_at_the_cutoff_come_both_ways_or_not_at_all():
    pair = system([[0.1, 0, 0], [6.3, 0, 0]], 10 * np.eye(3), dtype=np.float32)
    steps = np.float32(3.8) + np.arange(-4, 5, dtype=np.float32) * np.spacing(np.float32(3.8))
    assert {len(edges_of(compiled([pair], float(cutoff)))) for cutoff in steps} == {0, 2}
    lattice = np.argwhere(np.ones((7, 7, 7))) * 0.7 + 0.1
    for pbc in (True, False):
        found = edges_of(compiled([system(lattice, 4.9 * np.eye(3), pbc, np.float32)], 0.7))
        assert 0 < len(found) < 6 * 343
        assert sorted((j, i, *(-n for n in shift)) for i, j, *shift in found) == found


@pytest.mark.parametrize("centre", [0, 5e6, 1e7])
def test_a_small_cluster_in_a_huge_float32_box(centre):
    points = centre + np.random.default_rng(0).uniform(-7, 7, (400, 3))
    graph = system(points, 1e7 * np.eye(3), dtype=np.float32)
    expected = edges_of(gp.radius_graph(graph, 2.7))
    assert len(expected) > 3000
    assert edges_of(compiled([graph], 2.7)) == expected


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from([[True] * 3, [True, True, False]]))
def test_an_equivalent_cell_gives_the_same_pairs(seed, pbc):
    rng, steps, axes = np.random.default_rng(seed), np.eye(3, dtype=int), sum(pbc)
    for first, second in (rng.permutation(axes)[:2] for _ in range(5)):
        steps[first] += rng.integers(-4, 5) * steps[second]
    cell = 7 * (np.eye(3) + rng.uniform(-0.2, 0.2, (3, 3)))
    points = rng.uniform(-1, 2, (400, 3)) @ cell
    plain, sheared = system(points, cell, pbc), system(points, steps @ cell, pbc)

    def in_plain_shifts(graph):
        rows = edge_rows(graph)
        return sorted(map(tuple, np.column_stack([rows[:, :2], rows[:, 2:] @ steps]).tolist()))

    expected = brute_force([plain], 1.0)
    assert in_plain_shifts(compiled([sheared])) == expected
    assert in_plain_shifts(gp.radius_graph(sheared, 1.0)) == expected
    assert in_plain_shifts(gp.knn_graph(sheared, 2, cutoff=1.0)) == brute_force([plain], 1.0, 2)


def sparse_systems(count, rng):
    side = count**0.5
    slab = rng.uniform(0, [side, side, 2], (count, 3))
    clusters = rng.uniform(-1e6, 1e6, (count // 4, 1, 3)) + rng.random((count // 4, 4, 3))
    wire = rng.uniform(0, [1, 1, count / 2], (count, 3))
    droplet = rng.uniform(0, count ** (1 / 3), (count, 3))
    return {
        "slab": system(slab, np.diag([side, side, 1e5])),
        "upright slab": system(slab[:, ::-1], np.diag([1e5, side, side])),
        "far-flung": system(clusters.reshape(-1, 3)),
        "wire": system(wire),
        "droplet in a vacuum": system(droplet, 1e4 * np.eye(3)),
        "droplet and a stray": system(np.concatenate([droplet[1:], [[1e30, -1e12, 0]]])),
    }


@pytest.mark.parametrize("name", sparse_systems(4, np.random.default_rng(0)))
def test_mostly_empty_space(name):
    graph = as_float32(sparse_systems(400, np.random.default_rng(0))[name])
    expected = brute_force([graph], 1.0)
    assert edges_of(gp.radius_graph(graph, 1.0)) == edges_of(compiled([graph])) == expected
    large = as_float32(sparse_systems(40_000, np.random.default_rng(0))[name])
    most_probes, candidates = work_of(large)
    assert most_probes <= 32
    assert candidates < 150


@jax.jit
def work_of(graph):
    """The most probes of any atom, and the candidates for a mean atom."""
    grid = grid_of(systems_of(graph, GeometryNames()), jnp.float32(1), one_way=False)
    counts = jnp.diff(grid.probe_ends, prepend=0)
    atoms, numbers = jnp.divmod(jnp.arange(32 * len(counts)), 32)
    starts, stops, _ = probe(grid, atoms, numbers)
    candidates = jnp.where(numbers < counts[atoms], stops - starts, 0).sum() // len(counts)
    return jnp.where(grid.cause == 0, counts.max(), 999), candidates


def test_a_dense_clump_and_a_tiny_cell_need_no_room_but_for_their_edges():
    clump = system(np.random.default_rng(0).random((140, 3)) / 2)
    assert len(edges_of(compiled([clump]))) == 140 * 139
    sheared = system([[0, 0, 0]], [[1, 0, 0], [300, 1, 0], [0, 0, 1]])
    assert len(edges_of(compiled([sheared], 1.1))) == 6
    assert edges_of(compiled([one_atom(0.1, float)], 1.05)) == brute_force(
        [one_atom(0.1, float)], 1.05
    )


def test_systems_and_padding_stay_apart():
    pair, empty = system([[0, 0, 0], [0.5, 0, 0]]), system(np.zeros((0, 3)), np.zeros((3, 3)))
    expected = [(i, j, 0, 0, 0) for i, j in [(0, 1), (1, 0), (2, 3), (3, 2)]]
    padded = gp.radius_graph(gp.batch([pair, empty, pair], ATOMS), 1.0, ROOMY)
    assert is_numpy(padded)
    for result in (padded, compiled([pair, empty, pair])):
        assert edges_of(result) == expected
        assert result.n_edge[:3].tolist() == [2, 0, 2]


def test_an_exact_fit_and_one_edge_too_few():
    points = np.random.default_rng(0).random((141, 3)) / 2
    clumps = [system(points[:count]) for count in (141, 16, 5)]
    assert len(edges_of(compiled(clumps))) == ROOMY["edges"]
    with_a_pair = system(np.concatenate([points[:5], points[:2] + 9]))
    assert compiled([*clumps[:2], with_a_pair]).overflow
    assert len(edges_of(compiled([one_atom(0.5)], 1.1))) == 32
    five = gp.Budget(2, nodes=2, edges=5)
    failed = compiled_radius(one_atom(), 1.1, five)
    assert failed.overflow
    assert np.isnan(gp.edge_vectors(failed)).all()
    pytest.importorskip("vesin")
    for graph in (one_atom(), jax.device_put(one_atom())):
        with pytest.raises(gp.BudgetError, match='"edges" has 6 real rows') as caught:
            gp.radius_graph(graph, 1.1, five)
        assert caught.value.needed["edges"] >= 6


FAULTS = {
    "node 1 is at .nan, 0.0, 0.0.": system([[0, 0, 0], [np.nan, 0, 0]]),
    "node 0 is at .inf": system([[np.inf, 0, 0]], np.eye(3)),
    "vectors are zero or dependent": system([[0, 0, 0]], np.diag([1, 1, 0])),
    "with pbc .True, True, False.": system([[0, 0, 0]], np.ones((3, 3)), [True, True, False]),
    "a cell must be finite": system([[0, 0, 0]], np.diag([1, np.nan, 1])),
    "more cells away than an int32": system([[1e10, 0, 0]], np.eye(3)),
    "in the same units": one_atom(1e-10, float),
    "the limit is 6.6e.04": one_atom(0.015, float),
}
CAUSES = 2 * ["a position was NaN"] + 3 * ["a periodic cell was flat"] + 3 * ["too many cells"]


@pytest.mark.parametrize(("message", "cause"), list(zip(FAULTS, CAUSES, strict=True)))
def test_a_bad_system_is_named_or_overflows(message, cause):
    graphs = [system([[0, 0, 0]]), FAULTS[message]]
    with pytest.raises(ValueError, match=f"graph 1: .*{message}"):
        gp.radius_graph(gp.batch(graphs), 1.0)
    with pytest.raises(ValueError, match=f"graph 5000: .*{message}"):
        gp.radius_graph(gp.Dataset.from_graphs(graphs).subset([0] * 5000 + [1]), 1.0)
    failed = compiled(graphs)
    assert failed.overflow
    with pytest.raises(gp.BudgetError, match=cause):
        gp.unpad(failed)


@pytest.mark.parametrize("cutoff", [0.0, -1.0, np.nan, np.inf])
def test_a_bad_cutoff(cutoff):
    with pytest.raises(ValueError, match="cutoff must be finite and more than 0"):
        gp.radius_graph(one_atom(), cutoff)
    failed = compiled([system([[0, 0, 0]])], cutoff)
    assert failed.overflow
    with pytest.raises(gp.BudgetError, match="the cutoff was not a positive number"):
        gp.unpad(failed)


def test_a_dataset_keeps_its_names_and_goes_to_a_store(tmp_path):
    rng = np.random.default_rng(0)
    graphs = [system(rng.uniform(0, 3, (n, 2)), 3 * np.eye(2)) for n in (5, 0, 9)]
    data = gp.Dataset.from_graphs(graphs, splits={"test": [2]}, info={"name": list("abc")})
    gp.radius_graph(gp.radius_graph(data, 2.0), 1.0, path=tmp_path / "store")
    stored = gp.Dataset.open(tmp_path / "store")
    assert edges_of(stored.graph) == brute_force(graphs, 1.0)
    assert stored.subset("test").info["name"].tolist() == ["c"]
    assert len(gp.radius_graph(data.subset([]), 1.0).sizes["edges"]) == 0
    with pytest.raises(ValueError, match="takes no budget"):
        gp.radius_graph(data, 1.0, ROOMY)


def test_other_names_and_other_sets():
    bonds = gp.EdgeSet(1, gp.Index([0], "atom"), gp.Index([1], "atom"), [7])
    atoms = gp.NodeSet(2, {"x": np.float32([[0, 0], [9, 0]])})
    graph = gp.Graph({"atom": atoms, "bond": bonds}, {"box": np.float32([10 * np.eye(2)])})
    budget = gp.Budget(2, {"atom": 3, "bond": 2, "near": 3})
    search = functools.partial(gp.radius_graph, name="near", nodes="atom", positions="x")
    for run in (search, jax.jit(search, static_argnames="cell")):
        result = gp.unpad(run(graph, 2.0, budget, cell="box"))
        assert result.sets["near"].features["shift"].tolist() == [[1, 0], [-1, 0]]
        assert result.sets["bond"].features.tolist() == [7]
    assert search(graph, 2.0, cell=None).sets["near"].num_rows == 0
    with pytest.raises(ValueError, match='no "globals/lattice" for cell=.*globals/box'):
        search(graph, 2.0, cell="lattice")
    with pytest.raises(ValueError, match='no "atom/positions".*atom/x'):
        gp.radius_graph(graph, 2.0, nodes="atom")
    with pytest.raises(ValueError, match='"atom" is a node set'):
        search(graph, 2.0, name="atom")
    with pytest.raises(ValueError, match=r"shape \[2, 3\] or \[2, 2\], got float64\[2,4\]"):
        search(graph.with_features("atom", np.zeros((2, 4))), 2.0, cell="box")


def test_sets_that_point_into_the_old_edges_are_refused():
    graph = gp.add_reverse_index(gp.radius_graph(system([[0, 0], [0.5, 0], [0, 0.5]]), 1.0))
    assert list(gp.radius_graph(graph, 0.6).edges) == ["shift"]
    graph = gp.add_triplets(graph)
    for call in (gp.radius_graph, gp.knn_graph, gp.VerletList):
        with pytest.raises(ValueError, match='"triplets.senders" points into "edges"'):
            call(graph, 1)
    with pytest.raises(ValueError, match='"triplets.senders" points into "edges"'):
        gp.radius_graph(gp.Dataset(graph), 1.0)


def test_what_needs_a_budget():
    graph = system([[0, 0], [0.5, 0]], dtype=np.float32)
    padded = gp.pad(graph, gp.Budget(2, nodes=4))
    for call in (lambda: gp.radius_graph(padded, 1.0), lambda: compiled_radius(graph, 1.0)):
        with pytest.raises(TypeError, match='needs a budget with room for "edges"'):
            call()
    with pytest.raises(ValueError, match='no entry for "edges"'):
        gp.radius_graph(padded, 1.0, gp.Budget(2, nodes=4))
    budget = gp.Budget(2, nodes=4, edges=5)
    first = gp.radius_graph(padded, 0.1, budget, fill={"edges": {"shift": 7}})
    assert first.edges["shift"].tolist() == [[7, 7]] * 5
    assert_same(gp.radius_graph(first, 1.0), gp.radius_graph(padded, 1.0, budget))
    assert isinstance(gp.radius_graph(jax.device_put(graph), 1.0).senders, jax.Array)


def test_under_vmap_scan_shard_map_and_grad():
    rng = np.random.default_rng(0)
    graphs = [system(rng.uniform(0, 2, (n, 2)), 2 * np.eye(2), dtype=np.float32) for n in (3, 6)]
    stacked = gp.stack(
        gp.pad(graph, gp.Budget(2, nodes=8, edges=40))
        for graph in [gp.radius_graph(graph, 0.01) for graph in graphs]
    )
    mesh = jax.make_mesh((2,), ("x",), devices=jax.devices("cpu")[:2])
    search = functools.partial(gp.radius_graph, cutoff=1.0)
    sharded = jax.shard_map(jax.vmap(search), mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"))
    for result in (
        jax.jit(sharded)(jax.device_put(stacked, jax.NamedSharding(mesh, jax.P("x")))),
        jax.lax.scan(lambda _, graph: (None, search(graph)), None, stacked)[1],
    ):
        assert edges_of(result) == brute_force(graphs, 1.0)

    def squares(positions, graph):
        graph = search(graph.replace(nodes={"positions": positions}))
        return (gp.edge_vectors(graph) ** 2).sum() / 4

    graph, on_host = gp.unstack(stacked)[1], search(gp.unstack(stacked)[1])
    expected = gp.aggregate(on_host, "edges", gp.edge_vectors(on_host))
    gradient = jax.jit(jax.grad(squares))(graph.nodes["positions"], graph)
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


@pytest.mark.slow
def test_every_other_builder_under_shard_map():
    def build(verlet, positions):
        graph = gp.add_reverse_index(verlet.update(positions).graph)
        budget = gp.Budget(2, {"nodes": 4, "edges": 12, "triplets": 9})
        nearest = gp.knn_graph(verlet.update(positions).graph, 1, cutoff=1.0)
        return gp.add_triplets(graph, budget), gp.edge_vectors(nearest)

    # The first shard keeps its edges, and the second must search again.
    still = np.array([[0, 0], [0.5, 0], [4, 0]], np.float32)
    positions = np.stack([still, still - np.array([[0, 0], [0, 0], [3.2, 0]], np.float32)])
    verlet = gp.VerletList(system(still, 9 * np.eye(2), dtype=np.float32), 1.0, headroom=2)
    mesh = jax.make_mesh((2,), ("x",), devices=jax.devices("cpu")[:2])
    sharded = jax.shard_map(jax.vmap(build), mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"))
    arguments = jax.tree.map(lambda x: np.stack([x, x]), verlet), positions
    graphs, vectors = jax.device_get(
        jax.jit(sharded)(*jax.device_put(arguments, jax.NamedSharding(mesh, jax.P("x"))))
    )
    graphs = [gp.unpad(graph) for graph in gp.unstack(graphs)]
    assert [len(graph.senders) for graph in graphs] == [2, 6]
    assert [graph.sets["triplets"].sizes.tolist() for graph in graphs] == [[0], [6]]
    np.testing.assert_allclose(vectors[:, :3, 0], [[-0.5, 0.5, 1], [-0.5, -0.3, 0.3]], atol=1e-6)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_everything_lowers_with_no_host_callback(platform):
    def build(verlet, positions):
        graph = verlet.update(positions).graph
        nearest = gp.knn_graph(graph, 2, cutoff=1.0)
        budget = gp.Budget(2, {"nodes": 3, "edges": 9, "triplets": 9})
        return gp.edge_vectors(nearest), gp.add_triplets(gp.add_reverse_index(graph), budget)

    verlet = gp.VerletList(system([[0, 0, 0], [1, 0, 0]], 9 * np.eye(3)), 1.0)
    exported = jax.export.export(jax.jit(build), platforms=[platform])(verlet, np.zeros((2, 3)))
    assert "stablehlo.while" in exported.mlir_module()
    assert "custom_call" not in exported.mlir_module()
    assert jax.export.deserialize(exported.serialize()).in_tree == exported.in_tree


@settings(max_examples=30)
@given(st.lists(systems(most=70), min_size=1, max_size=2), st.sampled_from([1, 4]))
def test_nearest_neighbours_against_brute_force(graphs, k):
    expected = brute_force(graphs, 1.3, k)
    on_host = gp.knn_graph(gp.batch(graphs), k, cutoff=1.3)
    gp.validate(on_host)
    assert edges_of(on_host) == expected
    unlimited = gp.knn_graph(gp.batch(graphs), k)
    longest = np.linalg.norm(gp.edge_vectors(unlimited), axis=1).max(initial=0)
    assert edges_of(unlimited) == brute_force(graphs, longest + 0.1, k)
    counts = [k if g.globals["pbc"].any() else min(k, g.n_node[0] - 1) for g in graphs]
    assert (unlimited.n_edge == unlimited.n_node * counts).all()
    if k == 4:
        assert edges_of(compiled_nearest(graphs, 1.3)) == expected


_nearest = jax.jit(lambda graph, cutoff: gp.knn_graph(graph, 4, ROOMY, cutoff=cutoff))


def compiled_nearest(graphs, cutoff):
    with jax.enable_x64():
        return jax.device_get(_nearest(gp.batch(graphs, ATOMS), cutoff))


def test_ties_go_to_the_lower_sender_and_then_the_lower_shift():
    lattice = system(np.argwhere(np.ones((5, 5, 5))), 5 * np.eye(3))
    graphs = [one_atom(1, float), lattice, system(np.zeros((90, 3)))]
    on_host = gp.knn_graph(gp.batch(graphs), 4)
    assert edges_of(on_host) == brute_force(graphs, 2.5, 4)
    assert edge_rows(on_host)[:4, 2:].tolist() == [[-1, 0, 0], [0, -1, 0], [0, 0, -1], [0, 0, 1]]
    assert_same(edge_rows(compiled_nearest(graphs, 2.5)), edge_rows(on_host))


def test_few_points_have_few_neighbours():
    line = system([[0, 0], [1, 0], [3, 0]])
    assert edges_of(gp.knn_graph(line, 1)) == [(0, 1, 0, 0), (1, 0, 0, 0), (1, 2, 0, 0)]
    assert gp.knn_graph(line, 5).senders.tolist() == [1, 2, 0, 2, 1, 0]
    assert gp.knn_graph(line, 5, cutoff=2).senders.tolist() == [1, 0]
    with pytest.raises(TypeError, match="under jit, knn_graph needs a budget and a cutoff"):
        jax.jit(lambda graph: gp.knn_graph(graph, 1, ROOMY))(line)
    with pytest.raises(ValueError, match="k must be at least 1"):
        gp.knn_graph(line, 0)


def test_a_periodic_system_whose_cell_has_another_key_is_not_taken_for_open():
    graph = one_atom()
    graph = graph.replace(globals={"lattice": graph.globals["cell"], "pbc": graph.globals["pbc"]})
    with pytest.raises(ValueError, match="under another key, give that with cell="):
        gp.radius_graph(graph, 1.1)
    assert gp.radius_graph(graph, 1.1, cell=None).n_edge == 0


@pytest.mark.parametrize("keywords", [{"cell": np.eye(3)}, {"pbc": False}, {"positions": None}])
def test_values_in_place_of_keys_are_explained(keywords):
    with pytest.raises(TypeError, match=f"{next(iter(keywords))}= takes the name of a part"):
        gp.radius_graph(one_atom(), 1.1, **keywords)
