import pickle

import jax
import numpy as np
import pytest

import graphpad as gp

from helpers import assert_same, is_numpy, mesh_of, molecules, numbered, real_ids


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


EVEN_BUDGET = gp.Budget(5, nodes=8, edges=0)  # Every epoch of `even` has the same shape in it.


@pytest.fixture
def even():
    return numbered([1] * 20)


def label_step(state, batch):
    return state, batch.globals


def after_a_peek(loader, data):
    next(iter(loader))
    return labels(loader)


def after_a_look_at_epoch_0(loader, data):
    assert len(loader.epoch(0)) == len(loader.plan(0)) > loader.plan(0).occupancy["nodes"]
    loader.example(), loader.epoch(0)[0], next(iter(loader.epoch(0))), repr(loader.plan(0))
    return labels(loader.epoch(1))


EPOCH_1 = [
    after_a_peek,
    after_a_look_at_epoch_0,
    lambda loader, data: labels(loader) and labels(loader),
    lambda loader, data: labels(loader.epoch(0)) and (b.globals for b in loader.epoch(1)),
    lambda loader, data: labels(loader.epoch(1)[step] for step in range(len(loader))),
    lambda loader, data: loader.scan(label_step, None, 1)[1],
    lambda loader, data: gp.scan_epoch(label_step, None, data, loader.plan(1))[1],
]


@pytest.mark.parametrize("outputs_of", EPOCH_1)
@pytest.mark.parametrize("planner", ["loader.plan", "gp.plan", "another loader"])
def test_outputs_of_another_epoch_are_refused(even, outputs_of, planner):
    loader = gp.Loader(even, EVEN_BUDGET, seed=0)
    plan_of = {
        "loader.plan": loader.plan,
        "gp.plan": lambda epoch: gp.plan(even, EVEN_BUDGET, seed=0, epoch=epoch),
        "another loader": gp.Loader(even, EVEN_BUDGET, seed=0).plan,
    }[planner]
    outputs = outputs_of(loader, even)
    for _ in range(2 if isinstance(outputs, list) else 1):
        with pytest.raises(ValueError, match=r"wrong order.*predict.*batches\.plan"):
            gp.collect(outputs, plan_of(0), even)
    if isinstance(outputs, list):
        assert gp.collect(outputs, plan_of(1), even).tolist() == list(range(20))


def test_a_plan_of_another_seed_or_an_earlier_loader_is_refused(even):
    labels(gp.Loader(even, EVEN_BUDGET, seed=0).epoch(0))
    loader = gp.Loader(even, EVEN_BUDGET, seed=0)
    outputs = labels(loader.epoch(1))
    for plan in (loader.plan(0), gp.plan(even, EVEN_BUDGET), loader.epoch(2).plan):
        with pytest.raises(ValueError, match="epoch 1 of a loader"):
            gp.collect(outputs, plan, even)


@pytest.mark.parametrize("kind", [gp.Dataset, gp.NodeSampler])
def test_predict_takes_an_embedding_table_on_the_manuals_mesh(kind):
    table = jax.numpy.arange(30.0) * 2
    sharding = jax.NamedSharding(mesh_of("Auto"), jax.P("data"))
    ring = np.arange(30, dtype=np.int32)
    if kind is gp.Dataset:
        data = gp.Dataset(gp.Graph.from_edges([], [], [1] * 30, nodes=ring))
        budget = gp.find_budget(data, 4)
    else:
        data = kind(gp.Graph.from_edges(ring, np.roll(ring, 1), 30, nodes=ring), ring, [1], 4)
        budget = data.budget()

    def embed(batch):
        if kind is gp.Dataset:
            return gp.pool(batch, "nodes", table[batch.nodes])
        return gp.gather(batch, "seeds", table[batch.nodes], at="node")

    found = gp.Loader(data, budget, seed=0, sharding=sharding).predict(jax.jit(jax.vmap(embed)))
    assert found.tolist() == list(range(0, 60, 2))


@pytest.mark.parametrize("shards", [None, 2])
def test_an_index_comes_back_as_rows_of_the_dataset(shards):
    loader = gp.Loader(DATA, BUDGET, seed=0, shards=shards)
    outputs = [batch.sets["edges"].senders for batch in loader]
    assert_same(
        gp.collect(outputs, loader.plan(0), DATA, "edges"), DATA.graph.sets["edges"].senders
    )
    with pytest.raises(TypeError, match="is a Ragged; return its values"):
        loader.predict(lambda batch: gp.Ragged.from_list([[1]]))


def test_right_uses_are_never_refused(even):
    def plan_of(epoch):
        return gp.plan(even, EVEN_BUDGET, seed=0, epoch=epoch)

    loader, unseeded = gp.Loader(even, EVEN_BUDGET, seed=0), gp.Loader(even, EVEN_BUDGET)
    pairs = [(labels(loader.epoch(20)), loader.plan(20))]
    for epoch in range(2):
        gp.collect(labels(loader), loader.plan(epoch), even)
    next(iter(unseeded))
    batches = loader.epoch(4)
    pairs += [
        (labels(loader), loader.plan(2)),
        (labels(batches), batches.plan),
        (labels(loader.epoch(5)), plan_of(5)),
        (loader.scan(label_step, None, 6)[1], loader.plan(6)),
        (gp.scan_epoch(label_step, None, even, loader.plan(7))[1], loader.plan(7)),
        (gp.scan_epoch(label_step, None, even.to_device(), plan_of(8))[1], plan_of(8)),
        (labels(gp.take(even, ids, EVEN_BUDGET) for ids in loader.plan(9).ids), loader.plan(9)),
        (
            labels(gp.batch(list(even.subset(i[:4])), EVEN_BUDGET) for i in plan_of(10).ids),
            plan_of(10),
        ),
        (labels(pickle.loads(pickle.dumps(loader.epoch(11)))), loader.plan(11)),
        (labels(gp.Loader(even, EVEN_BUDGET, seed=0).epoch(12)), loader.plan(12)),
        (labels(unseeded), unseeded.plan(0)),
        (labels(unseeded), gp.plan(even, EVEN_BUDGET)),
    ]
    loader.predict(lambda batch: batch.globals)
    for outputs, plan in pairs:
        assert gp.collect(outputs, plan, even).tolist() == list(range(20))


def test_steps_with_different_dtypes_are_collected_in_one_that_holds_both():
    data = numbered([1] * 65)  # The outputs are fetched 64 steps at a time.
    plan = gp.plan(data, gp.Budget(2, nodes=1, edges=0))
    outputs = [np.int8([1, 0])] * 64 + [np.float32([0.5, 0])]
    assert_same(gp.collect(outputs, plan, data), np.float32([1] * 64 + [0.5]))
