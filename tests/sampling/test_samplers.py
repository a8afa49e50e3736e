"""Small cases that are worked out by hand, budgets, and refusals."""

import zipfile

import numpy as np
import pytest
import scipy.sparse

import graphpad as gp

from helpers import assert_same
from samples import batches_of, edges_in, graph_of, random_graph, seeds_in

PATH = graph_of([(0, 1), (1, 2)])


def only_batch(kind, graph, ids, fanouts, **options):
    (batch,) = batches_of(kind(graph, ids, fanouts, len(ids), **options), seed=None)
    return batch


@pytest.mark.parametrize(
    ("edges", "seeds", "fanouts", "nodes", "drawn"),
    [
        ([(0, 1)], [0], [5, 5], [0], []),
        ([(0, 1), (1, 2)], [2], [1, 1], [2, 1, 0], [(1, 2), (0, 1)]),
        ([(0, 1), (1, 2)], [2], [], [2], []),
        ([(0, 1), (1, 2)], [2], [0, 1], [2], []),
        ([(1, 0), (2, 0)], [0], [5], [0, 1, 2], [(1, 0), (2, 0)]),
        ([(0, 1), (1, 0)], [0, 1], [1, 1], [0, 1], [(1, 0), (0, 1)]),
        ([(0, 1), (0, 1), (1, 1)], [1], [-1, -1], [1, 0], [(0, 1), (0, 1), (1, 1)]),
        ([(0, 3)], [3, 3], [1], [3, 0], [(0, 3)]),
    ],
)
def test_small_samples(edges, seeds, fanouts, nodes, drawn):
    batch = only_batch(gp.NodeSampler, graph_of(edges), seeds, fanouts)
    assert (batch.nodes.tolist(), edges_in(batch)) == (nodes, drawn)
    assert [edges[number] for number in batch.edges] == drawn
    assert len(set(batch.edges.tolist())) == len(drawn)
    assert gp.gather(batch, "seeds", batch.nodes, at="node").tolist() == seeds


def test_disjoint_seeds_share_no_node():
    batch = only_batch(gp.NodeSampler, graph_of([(0, 1), (1, 0)]), [0, 1], [1, 1], disjoint=True)
    assert (batch.nodes.tolist(), batch.n_edge.tolist()) == ([0, 1, 1, 0], [2, 2])


def test_the_last_batch_has_the_seeds_that_are_left():
    batches = batches_of(gp.NodeSampler(random_graph(5, 9), None, [2], 4))
    assert [seeds_in(batch)["id"].tolist() for batch in batches] == [[0, 1, 2, 3], [4]]
    (batch,) = batches_of(gp.NodeSampler(PATH, [True, False, True], [2], 4))
    assert seeds_in(batch)["id"].tolist() == [0, 2]
    assert batches_of(gp.LinkSampler(PATH, [], [2], 4)) == []


def test_a_link_is_hidden_before_the_draw_in_both_directions_and_at_every_hop():
    graph = graph_of([(0, 1), (1, 0), (0, 1), (2, 1), (1, 2)])
    for batch in batches_of(gp.LinkSampler(graph, [0] * 20, [1, 1, 1], 1, negatives=0), seed=0):
        assert edges_in(batch) == [(2, 1), (1, 2)]


def test_a_complete_graph_has_no_negatives():
    graph = graph_of([(a, b) for a in range(5) for b in range(5) if a != b])
    batch = only_batch(gp.LinkSampler, graph, range(20), [2], negatives=3)
    assert seeds_in(batch)["id"].tolist() == list(range(20))


def test_the_only_negative_is_always_found():
    graph = graph_of([(0, node) for node in range(1, 1000) if node != 617])
    batch = only_batch(gp.LinkSampler, graph, range(50), [])
    assert batch.nodes[batch.sets["seeds"].receivers.values[1::2]].tolist() == [617] * 50


def sums(graph, layers, values):
    """Some layers in which each node adds up all that it receives."""
    for _ in range(layers):
        before, values = values, dict(values)
        for name, edges in graph.sets.items():
            if isinstance(edges, gp.EdgeSet) and name != "seeds":
                sent = gp.gather(graph, name, before[edges.senders.into])
                into = edges.receivers.into
                values[into] = values[into] + gp.aggregate(graph, name, sent)
    return values


def assert_outputs_are_those_on_the_whole_graph(graph, name, seeds, layers, **options):
    def model(graph):
        sets = graph.sets.items()
        return sums(graph, layers, {n: x.features for n, x in sets if "seeds" != n in node_sets})

    node_sets = [own for own, rows in graph.sets.items() if isinstance(rows, gp.NodeSet)]
    sampler = gp.NodeSampler(graph, seeds, [-1] * layers, 64, name=name, **options)
    loader = gp.Loader(sampler, sampler.budget(), seed=0)
    outputs = loader.predict(lambda batch: gp.gather(batch, "seeds", model(batch)[name], at="node"))
    assert_same(outputs, model(graph)[name][seeds])


def whole_numbers(rows):
    return np.random.default_rng(rows).integers(100, size=(rows, 2))


@pytest.mark.parametrize("disjoint", [False, True])
def test_full_fanouts_give_the_outputs_of_a_whole_synthetic_graph(disjoint):
    graph = random_graph(200, 500).replace(nodes=whole_numbers(200))
    assert_outputs_are_those_on_the_whole_graph(graph, "nodes", range(200), 3, disjoint=disjoint)


@pytest.mark.parametrize("disjoint", [False, True])
def test_full_fanouts_give_the_outputs_of_all_of_cora(data_dir, disjoint):
    with zipfile.ZipFile(data_dir / "large/cora.zip") as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("cora.cites"))
        papers, ends = np.unique(np.loadtxt(archive.open(name), int), return_inverse=True)
    graph = gp.Graph.from_edges(*ends.reshape(-1, 2).T, len(papers), nodes=whole_numbers(2708))
    graph, seeds = gp.add_reverse_edges(graph), range(0, 2708, 9 if disjoint else 1)
    assert_outputs_are_those_on_the_whole_graph(graph, "nodes", seeds, 3, disjoint=disjoint)


@pytest.mark.slow
def test_full_fanouts_give_the_outputs_of_all_of_dblp(data_dir):
    counts = {"p": 14328, "a": 4057, "c": 20, "t": 7723}
    sets = {name: gp.NodeSet(rows, whole_numbers(rows)) for name, rows in counts.items()}
    for other in "act":
        pairs = np.loadtxt(data_dir / f"large/dblp/p{other}.txt", int)
        ends = gp.Index(pairs[:, 0], "p"), gp.Index(pairs[:, 1], other)
        sets[f"p{other}"] = gp.EdgeSet(len(pairs), *ends)
        sets[f"{other}p"] = gp.EdgeSet(len(pairs), *ends[::-1])
    assert_outputs_are_those_on_the_whole_graph(gp.Graph(sets), "a", range(4057), 3)


def test_features_stay_sparse_and_padding_takes_the_fill():
    words = scipy.sparse.random_array((50, 1000), density=0.01, dtype=np.float32, rng=0).tocsc()
    graph = random_graph(50, 200)
    nodes = {"id": graph.nodes, "words": gp.interop.from_scipy(words)}
    sampler = gp.NodeSampler(graph.replace(nodes=nodes), [1, 2], [2], 4)
    fill = {"nodes": {"id": -1}, "seeds": {"id": -7}}
    batch = gp.Loader(sampler, sampler.budget(), fill=fill).example()
    real, ids = gp.mask(batch, "nodes"), batch.nodes["id"]
    assert_same(batch.nodes["words"].to_dense()[0][real], words.toarray()[ids[real]])
    assert (set(ids[~real]), seeds_in(batch)["id"].tolist()) == ({-1}, [1, 2, -7, -7])


def test_the_worst_case_is_capped_by_the_graph():
    dense = graph_of([(a, b) for a in range(100) for b in range(100)])
    rows = {"nodes": 2 * (1 + 3 + 6) + 1, "edges": 2 * (3 + 6), "seeds": 2}
    hops = {"nodes": [2, 2 * (1 + 3)], "edges": [0, 2 * 3]}
    assert gp.NodeSampler(dense, None, [3, 2], 2).budget() == gp.Budget(2, rows, hops=hops)
    apart = gp.NodeSampler(dense, None, [3, 2], 2, disjoint=True)
    assert apart.budget() == gp.Budget(3, rows, hops=hops)
    hops = {"nodes": [64] + [100] * 8, "edges": [0, 6400] + [10_000] * 7}
    capped = gp.Budget(2, {"nodes": 101, "edges": 10_000, "seeds": 64}, hops=hops)
    assert gp.NodeSampler(dense, None, [-1] * 9, 64).budget() == capped
    with pytest.raises(ValueError, match='10000000000 rows in "edges".*quantile=0.99'):
        gp.NodeSampler(dense, None, [-1, -1], 10**6, disjoint=True).budget()


@pytest.mark.parametrize(("quantile", "low", "high"), [(0.5, 0.35, 0.65), (0.95, 0.005, 0.1)])
def test_a_measured_budget_holds_that_share_of_the_samples(quantile, low, high):
    sampler = gp.NodeSampler(random_graph(8000, 40_000), None, [5, 5], 20)
    budget = sampler.budget(quantile, trials=200)
    batches = batches_of(sampler, budget, seed=5)
    assert low < np.mean([seeds_in(batch)["thinned"][0] for batch in batches]) < high
    assert np.mean([batch.n_edge[0] for batch in batches]) > 0.8 * budget["edges"]


def test_a_budget_must_hold_any_seeds():
    sampler = gp.NodeSampler(random_graph(9, 30), None, [2], 4, disjoint=True)
    budget = sampler.budget()
    with pytest.raises(gp.BudgetError, match='"nodes" needs 5 rows, and has 4\n.*4 real') as error:
        gp.Loader(sampler, budget.replace(graphs=4, nodes=4))
    assert error.value.needed == budget.replace(nodes=5)
    with pytest.raises(ValueError, match='no entry for "seeds"'):
        gp.Loader(sampler, gp.Budget(5, nodes=99, edges=99))
    with pytest.raises(ValueError, match="has a min_per_graph"):
        gp.Loader(sampler, budget.replace(min_per_graph={"nodes": 1}))
    with pytest.raises(ValueError, match="takes one budget for a sampler, and got 2"):
        gp.Loader(sampler, [budget, budget.with_headroom(1)])
    with pytest.raises(gp.BudgetError, match='may have 3 rows in "nodes"') as error:
        gp.Loader(sampler, budget.replace(max_per_graph={"nodes": 2}))
    assert gp.fits(gp.Loader(sampler, error.value.needed).example(), error.value.needed)


BIPARTITE = gp.Graph(
    {
        "a": gp.NodeSet(2),
        "b": gp.NodeSet(3),
        "ab": gp.EdgeSet(1, gp.Index([0], "a"), gp.Index([2], "b")),
        "bb": gp.EdgeSet(1, gp.Index([0], "b"), gp.Index([2], "b")),
    }
)
POINTING = PATH.replace(nodes={"parent": gp.Index([0, 0, 1], "nodes")})
NODES, LINKS = gp.NodeSampler, gp.LinkSampler


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NODES([PATH], [0], [1], 1), "needs a Graph or a Dataset, got list"),
        (lambda: NODES(gp.batch([PATH, PATH]), [0], [1], 1), "one graph, and got 2"),
        (lambda: NODES(POINTING, [0], [1], 1), '"nodes/parent" is an Index'),
        (lambda: NODES(gp.Graph({"seeds": gp.NodeSet(1)}), [0], [], 1), "of its own; rename"),
        (lambda: NODES(PATH, [0, 3], [1], 1), r"ids\[1\] is 3.*from 0 to 2"),
        (lambda: NODES(PATH, [-1], [1], 1), r"ids\[0\] is -1"),
        (lambda: NODES(PATH, [2**32], [1], 1), "is 4294967296"),
        (lambda: NODES(PATH, [0.0], [1], 1), "must be a vector of row numbers"),
        (lambda: NODES(PATH, [True], [1], 1), "a mask for all its 3 rows"),
        (lambda: NODES(PATH, [0], 5, 1), "a list with a number for each hop"),
        (lambda: NODES(PATH, [0], [-2], 1), "-1 takes all"),
        (lambda: NODES(PATH, [0], [1], 0), "batch_size must be at least 1"),
        (lambda: NODES(PATH, [0], [1], 1, name="edges"), "use a LinkSampler"),
        (lambda: NODES(BIPARTITE, [0], [1], 1), "no set 'nodes'; pass name=.*'b'.$"),
        (lambda: NODES(BIPARTITE, [0], {"ab": [1]}, 1, name="b"), r"no list for \['bb'\]"),
        (lambda: NODES(PATH, [0], {"edge": [1]}, 1), "names 'edge'"),
        (lambda: NODES(BIPARTITE, [0], {"ab": [1], "bb": []}, 1, name="b"), "differ in length"),
        (lambda: NODES(PATH, [0], [1], 1).budget(99), "at most 1, got 99"),
        (lambda: NODES(PATH, [0], [1], 1).budget(trials=9), "pass a quantile too"),
        (lambda: list(NODES(PATH, [0], [1], 1)), "through a loader"),
        (lambda: gp.plan(NODES(PATH, [0], [1], 1), None), "got NodeSampler; use sampler.budget"),
        (lambda: gp.find_budget(NODES(PATH, [0], [1], 1), 8), r"sampler.budget\(\)"),
        (lambda: gp.Loader(NODES(PATH, [0], [1], 1), 8), r"sampler.budget\(\)"),
        (lambda: gp.Loader(gp.Dataset(PATH), NODES(PATH, [0], [1], 1).budget()), "the sampler as"),
        (lambda: gp.Dataset(PATH, splits={"train": [1, 2]}), "a split of nodes as gp.Index"),
        (lambda: gp.Index([True, False], "nodes"), "np.flatnonzero"),
        (lambda: LINKS(PATH, {"test": [[0, 1]]}, [1], 1), "pass one of its values"),
        (lambda: LINKS(PATH, [0], [1], 1, hide="edges"), "hide must be True, False or None"),
        (lambda: LINKS(PATH, [0], [1], 1, reverse=True), "reverse takes the name"),
        (lambda: LINKS(PATH, [0], [1], 1, reverse=["edges", "rev"]), "no edge set 'rev'"),
        (lambda: NODES(PATH, np.ma.masked_equal([0, 1], 1), [1], 1), "ids has 1 masked"),
        (lambda: LINKS(PATH, [0], [1], 1, name="nodes"), "no edge set 'nodes'"),
        (lambda: LINKS(PATH, [[0, 1, 2], [1, 2, 0]], [1], 1), r"\[links, 2\].*transpose it"),
        (lambda: LINKS(BIPARTITE, [[2, 2]], [1], 1, name="ab"), r'ids\[0, 0\] is 2.*"a"'),
        (lambda: LINKS(BIPARTITE, [0], [1], 1, name="ab", reverse="bb"), "cannot hold the rev"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((IndexError, TypeError, ValueError), match=message):
        call()


def test_two_arrays_are_senders_and_receivers():
    batch = only_batch(gp.LinkSampler, PATH, (np.int32([0, 0]), np.int32([1, 2])), [], negatives=0)
    assert gp.gather(batch, "seeds", batch.nodes, at="receivers").tolist() == [1, 2]


@pytest.mark.parametrize("kind", [NODES, LINKS])
@pytest.mark.parametrize("mask", [[0, 1, 1, 0], np.uint8(np.arange(40) % 2), [1] * 40, [0] * 40])
def test_a_mask_of_integers_is_refused(kind, mask):
    graph = random_graph(len(mask), len(mask))
    with pytest.raises(ValueError, match=r"every seed row 0 or row 1.*ids.astype\(bool\)"):
        kind(graph, mask, [1], 4)
    assert len(kind(graph, np.asarray(mask).astype(bool), [1], 4)) == sum(mask)
    assert len(kind(graph, mask[1:], [1], 4)) == len(mask) - 1


def test_rows_that_only_resemble_a_mask_are_taken():
    assert len(NODES(graph_of([(0, 1)]), [1, 0], [1], 1)) == 2
    assert len(NODES(random_graph(5, 9), [0] * 5, [1], 1)) == 5
    data = gp.Dataset(random_graph(4, 9), splits={"twice": gp.Index([0, 1, 0, 1], "nodes")})
    assert len(NODES(data, "twice", [1], 1)) == 4


def test_seeds_of_a_type_that_receives_no_edge_set_are_refused():
    with pytest.raises(ValueError, match=r'add_reverse_edges\(graph, "ab", as_set="rev_ab"\)'):
        NODES(BIPARTITE, [0], [1], 1, name="a")
    graph = gp.add_reverse_edges(BIPARTITE, "ab", as_set="rev_ab")
    assert only_batch(NODES, graph, [0], [1], name="a").sets["rev_ab"].num_rows == 1
    assert only_batch(NODES, BIPARTITE, [0], [], name="a").sets["a"].num_rows == 1


def test_edges_between_edges_are_refused_by_name():
    pairs = gp.EdgeSet(1, gp.Index([0], "edges"), gp.Index([1], "edges"))
    with pytest.raises(ValueError, match='"pairs.senders" points into the edge set "edges"'):
        gp.NodeSampler(gp.Graph({**PATH.sets, "pairs": pairs}), [0], [1], 1)


def test_a_damaged_store_is_not_sampled_from(tmp_path):
    gp.Dataset(PATH).save(tmp_path)
    np.save(next(tmp_path.glob("*column-0.npy")), np.int32([0, 77]))
    with pytest.raises(ValueError, match='"edges.senders" holds 77.*gp.validate'):
        gp.NodeSampler(gp.Dataset.open(tmp_path), [0], [1], 1)


def test_a_samplers_repr_has_the_options_that_are_not_at_their_defaults():
    graph = random_graph(10, 30)
    assert repr(gp.NodeSampler(graph, [1, 2], [3, 2], 4)) == (
        "NodeSampler(2 seeds in 'nodes', fanouts=[3, 2], batch_size=4)"
    )
    assert repr(gp.LinkSampler(graph, [1], [3], 2, hide=False, disjoint=True)) == (
        "LinkSampler(1 seeds in 'edges', fanouts=[3], batch_size=2, negatives=1, disjoint=True, "
        "hide=False)"
    )
