import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same, molecules, real_ids, sized
from strategies import graph_lists

DATA = molecules(150)
BUDGET = gp.Budget(9, nodes=64, edges=96)


@pytest.mark.parametrize("lookahead", [1, 7, 150, None])
@pytest.mark.parametrize("shards", [None, 3])
def test_a_stream_in_arrival_order_equals_the_loader(lookahead, shards):
    options = {"shards": shards, "fill": {"nodes": 5.0}}
    assert_same(
        list(gp.pack(DATA, BUDGET, lookahead=lookahead, **options)),
        list(gp.Loader(DATA, BUDGET, **options)),
    )


@given(graph_lists(max_graphs=10), st.integers(1, 4))
def test_any_schema_comes_back(graphs, lookahead):
    budget = gp.find_budget(gp.Dataset.from_graphs(graphs), 2, multiple_of=1)
    assert_same(
        [g for b in gp.pack(graphs, budget, lookahead=lookahead) for g in gp.unbatch(b)], graphs
    )


def test_tight_packing_loses_nothing_and_takes_fewer_steps():
    tight = list(gp.pack(DATA, BUDGET, seed=0))
    assert sorted(real_ids(tight)) == list(range(150))
    assert len(tight) < len(list(gp.pack(DATA, BUDGET)))
    assert sorted(real_ids(gp.pack(DATA, BUDGET, seed=0, packing="arrival", shards=2))) == list(
        range(150)
    )


@pytest.mark.parametrize("seed", [None, 0])
def test_an_endless_stream_is_read_a_bounded_way_ahead(seed):
    waiting = set()

    def endless():
        for i in itertools.count():
            waiting.add(i)
            yield sized(1 + i * 7 % 19, i % 5, seed=i)

    for batch in itertools.islice(
        gp.pack(endless(), BUDGET, lookahead=20, shards=2, seed=seed), 60
    ):
        assert len(waiting) <= 20 + 2 * BUDGET.graphs
        assert max(waiting) - min(waiting) < 80
        waiting -= set(real_ids([batch]))


def test_memory_does_not_grow_with_the_stream():
    graph = gp.Graph.from_edges([0], [0], 8, nodes=np.zeros((8, 256)))

    def peak(count):
        tracemalloc.start()
        assert (
            sum(int(b.num_real) for b in gp.pack(itertools.repeat(graph, count), BUDGET)) == count
        )
        result = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result

    assert peak(3000) < 1.5 * peak(300)


def test_like_fixes_a_schema_that_the_first_graphs_do_not_show():
    linked = gp.Graph.from_edges([0], [0], 60, edges=np.ones((1, 3), np.float32))
    graphs = [gp.Graph.from_edges([], [], 60, edges=[])] * 4 + [linked]
    for like in (linked, gp.spec(linked)):
        assert {b.edges.shape for b in gp.pack(graphs, BUDGET, lookahead=2, like=like)} == {(96, 3)}
    with pytest.raises(ValueError, match="like="):
        list(gp.pack(graphs, BUDGET, lookahead=2))
    with pytest.raises(ValueError, match="in graph 0"):
        list(gp.pack([linked.replace(edges=np.ones((1, 3)))], BUDGET, like=linked))


def test_oversize_graphs_raise_or_are_reported():
    graphs, skipped = [sized(n, seed=i) for i, n in enumerate([2, 2, 2, 99, 2])], []
    with pytest.raises(gp.BudgetError, match="graph 3 does not fit alone"):
        list(gp.pack(graphs, BUDGET, lookahead=2))
    batches = gp.pack(graphs, BUDGET, lookahead=2, on_oversize=lambda *pair: skipped.append(pair))
    assert real_ids(batches) == [0, 1, 2, 4]
    assert_same(skipped, [(3, graphs[3])])
    assert list(gp.pack([], BUDGET)) == []


def test_a_seed_shuffles_arrival_order_within_the_lookahead():
    def order(seed):
        return real_ids(gp.pack(DATA, BUDGET, lookahead=30, seed=seed, packing="arrival"))

    assert order(0) == order(0) != order(1)
    for first in range(0, 150, 30):
        window = order(0)[first : first + 30]
        assert window != sorted(window) == list(range(first, first + 30))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (sized(99), "graph 40 does not fit alone"),
        (sized(1, 1).replace(senders=[5]), "graph 40: .* holds the index 5"),
        (sized(1).replace(nodes=None), "graph 40 lacks"),
        ("text", "graph 40: pack needs a Graph"),
        (None, "the source failed"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"lookahead": 20}, {"seed": 0, "shards": 2}])
def test_an_error_comes_after_the_graphs_ahead_of_it(bad, message, options):
    def graphs():
        yield from (sized(1 + i % 9, 1, seed=i) for i in range(40))
        if bad is None:
            raise OSError("the source failed")
        yield from (bad, sized(1), sized(1).replace(edges=None))

    batches = []
    with pytest.raises((OSError, TypeError, ValueError), match=message):
        batches.extend(gp.pack(graphs(), BUDGET, **options))
    assert sorted(real_ids(batches)) == list(range(40))


@given(
    st.lists(st.integers(0, 3), min_size=1, max_size=40),
    st.sampled_from([1, 5, None]),
    st.sampled_from([None, 2]),
    st.sampled_from(["arrival", "tight", "thorough"]),
)
def test_an_items_graphs_can_be_kept_together(counts, lookahead, shards, packing):
    groups = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
    items, budget = [DATA.subset(ids).graph for ids in groups], gp.Budget(6, nodes=64, edges=170)
    items[0] = gp.pad(items[0], budget)
    options = {"lookahead": lookahead, "shards": shards, "packing": packing}
    steps = list(gp.pack(items, budget, keep_together=True, **options))
    batches = [shard for step in steps for shard in gp.unstack(step)] if shards else steps
    found = [real_ids([batch]) for batch in batches]
    assert sorted(itertools.chain(*found)) == list(range(sum(counts)))
    for group in filter(len, groups):
        (ids,) = [ids for ids in found if group[0] in ids]
        assert ids[ids.index(group[0]) :][: len(group)] == group.tolist()
    for batch, ids in zip(batches, found, strict=True):
        assert_same(batch, gp.take(DATA, ids, budget))


def test_an_item_that_does_not_fit_whole_is_named_or_skipped():
    items = [gp.batch([sized(n) for n in sizes]) for sizes in ([2, 2], [3, 3], [1], [1, 1, 1, 1])]
    budget, skipped = gp.Budget(4, nodes=5, edges=0), []
    batches = gp.pack(items, budget, keep_together=True)
    assert next(batches).n_node.tolist() == [2, 2, 1, 0]
    with pytest.raises(gp.BudgetError, match="item 1 does not fit alone") as error:
        next(batches)
    assert gp.fits(items[1], error.value.needed)
    batches = gp.pack(items, budget, keep_together=True, on_oversize=lambda *x: skipped.append(x))
    assert [int(batch.num_real) for batch in batches] == [3]
    assert_same(skipped, [(1, items[1]), (3, items[3])])
