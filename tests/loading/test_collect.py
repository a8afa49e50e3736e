import contextlib

import jax
import numpy as np
import pytest

import graphpad as gp

from helpers import assert_same, is_numpy, molecules, numbered, real_ids


@pytest.mark.parametrize("shards", [None, 3])
def test_outputs_come_back_in_dataset_order(shards):
    data = molecules(50)
    loader = gp.Loader(data, gp.find_budget(data, 4), seed=0, shards=shards)
    plan, whole = loader.plan(0), data.graph
    assert_same(
        gp.collect([{"y": b.globals} for b in loader.epoch(0)], plan, data), {"y": whole.globals}
    )
    assert_same(gp.collect((b.nodes for b in loader.epoch(0)), plan, data, "nodes"), whole.nodes)
    _, scanned = loader.scan(lambda state, b: (state, b.nodes), None, 0)
    assert_same(gp.collect(scanned, plan, data, "nodes"), whole.nodes)
    with pytest.raises(ValueError, match="name= says"):
        gp.collect(scanned, plan, data)
    with pytest.raises(ValueError, match="outputs for 1 steps"):
        gp.collect([scanned[0]], plan, data, "nodes")


def test_skipped_graphs_never_shift_the_others():
    data = numbered([1, 3, 0, 2])
    loader = gp.Loader(data, gp.Budget(3, nodes=2, edges=0), skip_oversize=True)
    outputs = [b.nodes for b in loader]
    with pytest.raises(ValueError, match="graph 1 first.*missing="):
        gp.collect(outputs, loader.plan(0), data, "nodes")
    assert_same(
        gp.collect(outputs, loader.plan(0), data, "nodes", missing=np.nan),
        np.float32([0, np.nan, np.nan, np.nan, 4, 5]),
    )


DATA = molecules(200)
BUDGET = gp.find_budget(DATA, 2)


def labels(batches):
    return [batch.globals for batch in batches]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"seed": 1, "weights": np.arange(200) % 2, "epoch_size": 9},
        {"seed": 1, "shards": 7, "drop_remainder": True, "packing": "thorough"},
        {"device": jax.devices()[0], "prefetch": 2},
    ],
)
def test_predict_takes_every_graph_once(options):
    loader, whole = gp.Loader(DATA, BUDGET, **options), DATA.graph
    before = loader.position()
    found = loader.predict(
        lambda b: {"id": b.globals, "rows": (b.nodes, {"twice": 2 * b.nodes}), "none": None},
        {"id": "globals", "rows": "nodes", "none": "edges"},
    )
    rows = whole.nodes, {"twice": 2 * whole.nodes}
    assert_same(found, {"id": whole.globals, "rows": rows, "none": None})
    assert is_numpy(found)
    assert loader.position() == before
    assert real_ids(loader) == real_ids(loader.epoch(0))


def test_predict_needs_a_value_for_skipped_graphs():
    loader = gp.Loader(numbered([1, 3, 2]), gp.Budget(3, nodes=2, edges=0), skip_oversize=True)
    with pytest.raises(ValueError, match="graph 1 first.*missing="):
        loader.predict(lambda batch: pytest.fail("nothing need run to see that"))
    assert loader.predict(lambda batch: batch.globals, missing=-1).tolist() == [0, -1, 2]


@pytest.mark.parametrize("shards", [None, 2])
def test_the_extra_rows_of_jraph_are_accepted(shards):
    def outputs(batch):
        theirs = gp.interop.to_jraph(batch)
        return theirs.globals, theirs.nodes

    found = gp.Loader(DATA, BUDGET, shards=shards).predict(outputs, (None, "nodes"))
    assert_same(found, (DATA.graph.globals, DATA.graph.nodes))


@pytest.mark.parametrize(
    ("fn", "names", "message"),
    [
        (lambda b: {"a": b.nodes}, {"b": "nodes"}, "do not match the outputs"),
        (lambda b: {"a": b.nodes}, {"a": "edges"}, r"outputs\['a'\] is float32.*for .edges."),
        (lambda b: b.nodes, "atoms", "there is no set 'atoms'"),
        (lambda b: b.globals[: b.num_real], None, "leave the padding in them"),
        (lambda b: b.num_real, None, "name= says"),
    ],
)
def test_outputs_that_do_not_match_their_names(fn, names, message):
    with pytest.raises(ValueError, match=message):
        gp.Loader(DATA, BUDGET).predict(fn, names)


def test_outputs_of_another_epoch_are_warned_of():
    loader = gp.Loader(DATA, BUDGET, seed=0)
    next(iter(loader))
    outputs = labels(loader)
    with (
        pytest.warns(UserWarning, match=r"ran epoch 1.*loader.plan\(1\).*predict") as seen,
        contextlib.suppress(ValueError),  # The two epochs may differ in length.
    ):
        gp.collect(outputs, loader.plan(0), DATA)
    assert seen[0].filename == __file__
    assert gp.collect(outputs, loader.plan(1), DATA).tolist() == list(range(200))


@pytest.mark.parametrize(
    "second_pass",
    [
        lambda loader: labels(loader) and (batch.globals for batch in loader),
        lambda loader: labels(loader.epoch(1)),
        lambda loader: loader.scan(lambda state, batch: (state, batch.globals), None, 1)[1],
    ],
)
def test_every_way_of_running_another_epoch_is_warned_of(second_pass):
    data = numbered([1] * 20)
    loader = gp.Loader(data, gp.Budget(5, nodes=8, edges=0), seed=0)
    with pytest.warns(UserWarning, match="ran epoch 1"):
        gp.collect(second_pass(loader), loader.plan(0), data)


@pytest.mark.parametrize("shards", [None, 2])
def test_an_index_comes_back_as_rows_of_the_dataset(shards):
    loader = gp.Loader(DATA, BUDGET, seed=0, shards=shards)
    outputs = [batch.sets["edges"].senders for batch in loader]
    assert_same(
        gp.collect(outputs, loader.plan(0), DATA, "edges"), DATA.graph.sets["edges"].senders
    )
    with pytest.raises(TypeError, match="is a Ragged; return its values"):
        loader.predict(lambda batch: gp.Ragged.from_list([[1]]))


def test_right_uses_give_no_warning():
    def step(state, batch):
        return state, batch.globals

    loader, unseeded = gp.Loader(DATA, BUDGET, seed=0), gp.Loader(DATA, BUDGET)
    for epoch in range(2):
        gp.collect(labels(loader), loader.plan(epoch), DATA)
    next(iter(unseeded))
    pairs = [
        (labels(loader), loader.plan(2)),
        (labels(loader.epoch(5)), loader.plan(5)),
        (loader.scan(step, None, 6)[1], loader.plan(6)),
        (gp.scan_epoch(step, None, DATA, loader.plan(7))[1], loader.plan(7)),
        (labels(unseeded), unseeded.plan(0)),
    ]
    for outputs, plan in pairs:
        assert gp.collect(outputs, plan, DATA).tolist() == list(range(200))
