"""Which links are hidden, in which sets, and when a sampler or a split has to ask."""

import pickle

import numpy as np
import pytest

import graphpad as gp

from helpers import assert_same
from samples import batches_of, edges_in, graph_of, pairs_of, random_graph

RNG = np.random.default_rng(0)
BUYS = np.unique(RNG.integers(60, size=(300, 2)), axis=0)
RANDOM = RNG.integers(60, size=(300, 2))


def shop(buys=BUYS, *, nodes=60, one_type=False, **others):
    """A synthetic graph of users and items. A set whose name starts with "rev" is turned around."""
    types = ("user", "user" if one_type else "item")
    sets = {name: gp.NodeSet(nodes, {"id": np.arange(nodes)}) for name in types}
    for name, pairs in {"buys": buys, **others}.items():
        ends = [gp.Index(pairs[:, end], into) for end, into in enumerate(types)]
        sets[name] = gp.EdgeSet(len(pairs), *(ends[::-1] if name.startswith("rev") else ends))
    return gp.Graph(sets)


def links_in(graph, name):
    return {pair[::-1] if name.startswith("rev") else pair for pair in pairs_of(graph, name)}


def sampler_of(graph, ids=None, fanouts=(-1,), **options):
    return gp.LinkSampler(graph, ids, fanouts, 32, name="buys", negatives=0, **options)


def leaks(sampler, name):
    """How many seeds have their own link in a set of their batch."""
    return sum(len(links_in(b, "seeds") & links_in(b, name)) for b in batches_of(sampler, seed=0))


@pytest.mark.parametrize("one_type", [False, True])
@pytest.mark.parametrize("ids", [None, BUYS[::3]], ids=["rows", "pairs"])
@pytest.mark.parametrize("reverse", [None, ()])
def test_links_are_hidden_in_mirrors_and_copies_in_any_order(one_type, ids, reverse):
    twice = np.random.default_rng(1).permutation(np.vstack([BUYS, BUYS[:50]]))
    graph = shop(rev=twice, copy=BUYS[::-1], views=RANDOM, one_type=one_type)
    sampler = pickle.loads(pickle.dumps(sampler_of(graph, ids, reverse=reverse)))
    assert [leaks(sampler, name) for name in ("buys", "rev", "copy")] == [0, 0, 0]
    assert leaks(sampler, "views") > 0

    rest, held = gp.split_edges(graph, {"test": 0.2}, name="buys", reverse=reverse)
    assert links_in(rest, "buys") == links_in(rest, "rev") == links_in(rest, "copy")
    assert not links_in(rest, "buys") & {tuple(pair) for pair in held["test"].tolist()}
    assert rest.sets["views"].num_rows == len(RANDOM)


def test_pairs_that_were_left_in_the_mirror_alone_are_hidden_there():
    assert leaks(sampler_of(shop(BUYS[40:], rev=BUYS), BUYS[:40]), "rev") == 0
    with pytest.raises(ValueError, match='"rev" has .* Pass reverse="rev"'):
        sampler_of(shop(BUYS[40:], rev=BUYS), BUYS[:20])


@pytest.mark.parametrize("name", ["views", "rev_views"])
@pytest.mark.parametrize(
    "pairs",
    [BUYS[20:], BUYS[::10], np.vstack([BUYS, RANDOM]), np.vstack([BUYS[::2], RANDOM])],
    ids=["nearly all", "a tenth", "all and more", "half and more"],
)
def test_a_set_with_far_more_of_the_links_than_chance_is_an_error_until_it_is_settled(name, pairs):
    graph = shop(**{name: pairs})
    message = rf'"{name}" has \d+ of the {len(BUYS)} links.*reverse="{name}".*reverse=\(\)'
    for ids in (None, BUYS[:31]):
        with pytest.raises(ValueError, match=message):
            sampler_of(graph, ids)
    assert leaks(sampler_of(graph, reverse=name), name) == 0
    assert leaks(sampler_of(graph, reverse=()), name) > 0
    assert leaks(sampler_of(graph, fanouts={"buys": [2, 2], name: [0, -1]}), name) == 0

    with pytest.raises(ValueError, match=message):
        gp.split_edges(graph, {"test": 0.5}, name="buys")
    rest, held = gp.split_edges(graph, {"test": 0.5}, name="buys", reverse=[name])
    assert leaks(sampler_of(rest, held["test"]), name) == 0  # There is nothing left to ask about.
    rest, held = gp.split_edges(graph, {"test": 0.5}, name="buys", reverse=())
    assert rest.sets[name].num_rows == len(pairs)
    with pytest.raises(ValueError, match=f'reverse="{name}"'):
        sampler_of(rest, held["test"])


def test_several_sets_are_named_at_once_and_each_brings_its_mirrors():
    graph = shop(carts=BUYS[5:], rev_carts=BUYS[5:], views=BUYS[9:])
    with pytest.raises(ValueError, match=r'reverse=\("carts", "rev_carts", "views"\)'):
        sampler_of(graph)
    sampler = sampler_of(graph, reverse=("views", "carts"))
    assert [leaks(sampler, name) for name in ("carts", "rev_carts", "views")] == [0, 0, 0]
    rest, _ = gp.split_edges(graph, {"test": 0.5}, name="buys", reverse="carts")
    assert links_in(rest, "carts") == links_in(rest, "rev_carts") <= links_in(rest, "buys")


@pytest.mark.parametrize("one_type", [False, True])
@pytest.mark.parametrize(
    ("nodes", "edges", "skew"), [(5, 8, 1), (20, 4000, 1), (300, 30_000, 1), (3000, 30_000, 5)]
)
def test_unrelated_sets_raise_no_alarm_though_they_are_dense_or_share_hubs(
    one_type, nodes, edges, skew
):
    buys, views = np.int32(nodes * np.random.default_rng(0).random((2, edges, 2)) ** skew)
    graph = shop(buys[: edges // 8], nodes=nodes, one_type=one_type, views=views)
    assert len(sampler_of(graph)) == edges // 8
    assert gp.split_edges(graph, {"test": 0.5}, name="buys")[0].sets["views"].num_rows == edges


def test_candidates_are_scored_with_the_whole_history_in_view():
    graph, candidates = shop(rev=BUYS), np.int32([(7, item) for item in range(60)])
    history = {tuple(pair) for pair in BUYS.tolist() if pair[0] == 7}
    with pytest.raises(ValueError, match=f"{len(history)} of the 60 given.*hide=False.*hide=True"):
        sampler_of(graph, candidates)
    for batch in batches_of(sampler_of(graph, candidates, hide=False)):
        assert links_in(batch, "rev") == history
    assert leaks(sampler_of(graph, candidates, hide=True), "rev") == 0
    assert leaks(sampler_of(graph, hide=False), "buys") == len(BUYS)


def test_true_links_may_have_their_reverses_in_a_directed_graph_and_candidates_may_not():
    graph, pairs = graph_of([(1, 0), (2, 0), (3, 2)]), [(0, 1), (0, 3)]
    (batch,) = batches_of(gp.LinkSampler(graph, pairs, [-1], 2))
    assert edges_in(batch) == [(2, 0)]
    with pytest.raises(ValueError, match=r"1 of the 2 given pairs.*ids\[0\]"):
        gp.LinkSampler(graph, pairs, [-1], 2, negatives=0)
    with pytest.raises(ValueError, match=r"1 of the 2 given pairs.*ids\[1\]"):
        gp.LinkSampler(graph, [(0, 3), (3, 2)], [-1], 2)


def test_a_position_tells_whether_links_are_hidden_and_not_how_that_was_said():
    def loader(**options):
        sampler = sampler_of(shop(views=RANDOM), **options)
        return gp.Loader(sampler, sampler.budget(), seed=0)

    assert loader().position() == loader(reverse=(), hide=True).position()
    assert loader(reverse="views").position() == loader(reverse=["views"]).position()
    with pytest.raises(ValueError, match="another loader: seeds was .* with hide=False"):
        loader(hide=False).restore(loader().position())
    unhidden = loader(hide=False)
    assert_same(list(pickle.loads(pickle.dumps(unhidden))), list(unhidden))


def test_a_senders_degree_does_not_tell_a_link_from_its_negatives_in_their_own_graphs():
    graph = gp.add_reverse_edges(random_graph(300, 600))
    sampler = gp.LinkSampler(graph, None, [-1], 100, negatives=4, disjoint=True)

    def degrees(batch):
        return gp.gather(batch, "seeds", gp.aggregate(batch, "edges", np.ones(len(batch.senders))))

    found = gp.Loader(sampler, sampler.budget()).predict(degrees).reshape(-1, 5)
    assert (found == found[:, :1]).all()
