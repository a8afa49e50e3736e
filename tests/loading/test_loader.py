import json
import pickle
import threading

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import PartitionSpec as P

import graphpad as gp
from graphpad._data.dataset import dataset_columns
from graphpad._loading.sources.narrow import narrowed

from helpers import (
    assert_same,
    compilations,
    is_numpy,
    mesh_of,
    molecules,
    numbered,
    real_ids,
    run_python,
)
from strategies import graph_lists

DATA = molecules(60)
BUDGET = gp.Budget(9, nodes=64, edges=96)


def one_by_one(loader, data, epoch=0, fill=None):
    plan = loader.plan(epoch)
    rows = [ids[ids >= 0] for ids in plan.ids.reshape(-1, plan.budget.graphs) if ids[0] >= 0]
    return [gp.batch([data[i] for i in ids], plan.budget, fill=fill) for ids in rows]


@given(graph_lists(max_graphs=10), st.integers(1, 3))
def test_batches_equal_batching_graph_by_graph(graphs, batch_size):
    data = gp.Dataset.from_graphs(graphs)
    least = {name: min(1, int(sizes.min())) for name, sizes in data.sizes.items()}
    loader = gp.Loader(data, gp.find_budget(data, batch_size, min_per_graph=least), seed=0)
    assert_same(list(loader), one_by_one(loader, data))


@pytest.mark.parametrize(
    ("largest", "count", "width"),
    [(40, 3000, 3), (3000, 150, 1), (4, 6000, 2), (40, 3000, 100), (500, 700, 1)],
)
@pytest.mark.parametrize("shards", [None, 2])
def test_every_way_of_copying_rows_over_several_chunks(monkeypatch, largest, count, width, shards):
    monkeypatch.setattr("graphpad._loading.sources.cutter._CHUNK_BYTES", 2 << 20)
    rng = np.random.default_rng(0)
    n_node = rng.integers(0, largest, count)
    graph = numbered(n_node, rng.integers(0, 3, count) * n_node).graph
    features = {
        "x": np.asfortranarray(rng.normal(size=(n_node.sum(), width)).astype(np.float32)),
        "y": rng.normal(size=n_node.sum()).astype(jax.numpy.bfloat16),
        "none": np.zeros((n_node.sum(), 0)),
    }
    pairs = gp.Index(np.stack([graph.senders, graph.receivers], axis=1), "nodes")
    data, fill = gp.Dataset(graph.replace(nodes=features, edges=pairs)), {"nodes": {"x": -1}}
    loader = gp.Loader(data, gp.find_budget(data, 50), seed=0, fill=fill, shards=shards)
    with compilations() as seen:
        batches = list(loader)
    assert not seen
    assert is_numpy(batches)
    if shards:
        batches = [shard for batch in batches for shard in gp.unstack(batch) if shard.num_real]
    assert_same(batches, one_by_one(loader, data, fill=fill))


def test_each_loop_is_the_next_epoch():
    loader = gp.Loader(DATA, BUDGET, seed=0)
    assert len(loader) == len(loader.epoch(0)) == len(loader.plan(0))
    first, second = real_ids(loader), real_ids(loader)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(60))
    next(iter(loader))
    assert real_ids(loader) == real_ids(loader.epoch(3))
    assert real_ids(gp.Loader(DATA, BUDGET).epoch(5)) == list(range(60))
    assert real_ids(gp.Loader(DATA.to_device(), BUDGET, seed=0)) == first


@pytest.mark.parametrize(
    "options", [{}, {"shards": 2}, {"prefetch": 2}, {"device": jax.devices()[0]}]
)
def test_resuming_from_every_step(options):
    def loader():
        return gp.Loader(DATA, BUDGET, seed=3, **options)

    running, batches = loader(), []
    positions = [json.dumps(running.position())]
    for _ in range(2):
        for batch in running:
            batches.append(batch)
            positions.append(json.dumps(running.position()))
    for done, position in enumerate(positions[:-1]):
        resumed = loader()
        epoch, step = resumed.restore(json.loads(position))
        assert (
            len(resumed) == len(resumed.epoch(epoch, start=step)) == len(resumed.plan(epoch)) - step
        )
        assert_same([batch for _ in range(epoch, 2) for batch in resumed], batches[done:])


def test_resuming_in_a_new_process():
    loader = gp.Loader(DATA, BUDGET, seed=3)
    batches = iter(loader.epoch(4))
    next(batches), next(batches)
    script = f"""
from graphpad import Budget, Loader
from helpers import molecules, real_ids
loader = Loader(molecules(60), {BUDGET}, seed=3)
loader.restore({loader.position()})
print(real_ids(loader))
"""
    assert json.loads(run_python("-c", script).stdout) == real_ids(batches)


def test_a_version_1_position_still_restores():
    stored = """{"version": 1, "epoch": 2, "step": 1, "sizes": "7 graphs, cd2d962b2822dbaf",
        "budget": {"graphs": 4, "sets": {"edges": 0, "nodes": 8}, "min_per_graph": {}},
        "seed": 7, "shards": null, "packing": "tight",
        "skip_oversize": false, "drop_remainder": false}"""
    loader = gp.Loader(numbered([3, 1, 4, 1, 5, 2, 6]), gp.Budget(4, nodes=8, edges=0), seed=7)
    assert loader.restore(json.loads(stored)) == (2, 1)
    assert real_ids(loader) == [3, 6, 0, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": molecules(60, seed=1)}, "sizes was"),
        ({"budget": BUDGET.replace(nodes=65)}, "budget was"),
        ({"seed": 4}, "seed was 3 and is now 4"),
        ({"shards": 2}, "shards was None"),
        ({"packing": "arrival"}, "packing was 'tight'"),
    ],
)
def test_a_position_fits_only_its_own_loader(change, message):
    arguments = {"data": DATA, "budget": BUDGET, "seed": 3}
    with pytest.raises(ValueError, match=message):
        gp.Loader(**arguments | change).restore(gp.Loader(**arguments).position())


def test_damaged_positions():
    loader = gp.Loader(DATA, BUDGET)
    good = loader.position()
    for bad, message in (
        ({**good, "version": 2}, "upgrade"),
        ({**good, "step": 99}, "step 99"),
        ({}, "expected"),
        ("x", "expected"),
    ):
        with pytest.raises(ValueError, match=message):
            loader.restore(bad)


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
@pytest.mark.parametrize("shards", [None, 8])
def test_sharded_placement(kind, shards):
    sharding = jax.NamedSharding(mesh_of(kind), P("data"))
    placed = list(gp.Loader(DATA, BUDGET, seed=0, shards=shards, sharding=sharding))
    assert_same(placed, list(gp.Loader(DATA, BUDGET, seed=0, shards=shards or 4)))
    assert all(
        leaf.sharding.is_equivalent_to(sharding, leaf.ndim) for leaf in jax.tree.leaves(placed)
    )
    assert sorted(real_ids(placed)) == list(range(60))
    with pytest.raises(ValueError, match="multiple of 4"):
        gp.Loader(DATA, BUDGET, shards=6, sharding=sharding)


@pytest.mark.parametrize("prefetch", [0, 3])
def test_an_error_arrives_in_its_turn(prefetch):
    data = gp.Dataset(numbered([1] * 4).graph.replace(globals=np.array([0, 1, 2**40, 3])))
    device, seen = jax.devices("cpu")[1], []
    loader = gp.Loader(data, gp.Budget(2, nodes=1, edges=0), device=device, prefetch=prefetch)
    with pytest.raises(ValueError, match="would wrap"):
        seen.extend(loader)
    assert real_ids(seen) == [0, 1]
    assert seen[0].nodes.devices() == {device}
    assert loader.position()["step"] == 2


def test_no_thread_outlives_a_break():
    def threads():
        return [t for t in threading.enumerate() if t.name.startswith("graphpad")]

    for _ in gp.Loader(DATA, BUDGET, prefetch=2):
        assert threads()
        break
    assert not threads()


def test_an_epoch_is_a_picklable_sequence():
    epoch = gp.Loader(DATA, BUDGET, seed=0, shards=2).epoch(1, start=1)
    copy = pickle.loads(pickle.dumps(epoch))
    assert_same([copy[i] for i in range(len(copy))], list(epoch))
    assert_same(copy[-1], list(epoch)[-1])
    assert repr(copy) == repr(epoch)
    with pytest.raises(IndexError):
        epoch[len(epoch)]


@pytest.mark.slow
def test_grain_workers_read_an_epoch(tmp_path):
    DATA.save(tmp_path / "store")
    script = tmp_path / "read.py"
    script.write_text(f"""
import absl.app, grain
from graphpad import Budget, Dataset, LinkSampler, Loader
from helpers import assert_same
from samples import random_graph

def main(_):
    epoch = Loader(Dataset.open({str(tmp_path / "store")!r}), {BUDGET}, seed=0).epoch(2)
    workers = grain.MultiprocessingOptions(num_workers=2)
    batches = list(grain.MapDataset.source(epoch).to_iter_dataset().mp_prefetch(workers))
    assert_same(batches, list(epoch))
    sampler = grain.samplers.IndexSampler(len(epoch), grain.sharding.NoSharding(), num_epochs=1)
    batches = list(grain.DataLoader(data_source=epoch, sampler=sampler, worker_count=2))
    assert_same(batches, list(epoch))
    print(len(batches))

    links = LinkSampler(random_graph(50, 300), range(40), [3], 8)
    epoch = Loader(links, links.budget(), seed=0).epoch(2)
    batches = list(grain.MapDataset.source(epoch).to_iter_dataset().mp_prefetch(workers))
    assert_same(batches, list(epoch))

if __name__ == "__main__":
    absl.app.run(main)
""")
    assert int(run_python(script).stdout) == len(gp.plan(DATA, BUDGET, seed=0, epoch=2))


@pytest.mark.parametrize("target", ["device", "Auto", "Explicit"])
def test_batches_that_move_by_chunks(monkeypatch, target):
    monkeypatch.setattr(
        "graphpad._loading.delivery.chunks._CHUNK_BYTES", 40_000 if target == "device" else 160_000
    )
    monkeypatch.setattr("graphpad._loading.sources.narrow._FEWEST_BYTES", 0)
    graph = molecules(1700).graph
    data = gp.Dataset(graph.replace(edges=np.arange(len(graph.senders)) % 300))
    device, mesh = jax.devices("cpu")[1], mesh_of("Auto" if target == "device" else target)
    sharding = jax.NamedSharding(mesh, P("data"))
    options = {"device": device} if target == "device" else {"sharding": sharding}
    loader = gp.Loader(data, BUDGET, seed=0, **options)
    with jax.set_mesh(mesh), jax.transfer_guard("disallow"), compilations() as seen:
        batches = list(loader.epoch(0, start=3)) + list(loader.epoch(1))
    assert len(seen) == 1
    host = gp.Loader(data, BUDGET, seed=0, shards=loader.plan(0).shards)
    expected = jax.device_put(list(host.epoch(0, start=3)) + list(host.epoch(1)))
    assert_same(batches, expected)
    for leaf, alone in zip(*map(jax.tree.leaves, (batches[-1], loader.example())), strict=True):
        assert (leaf.sharding, leaf.committed) == (alone.sharding, True)


def test_an_error_within_a_chunk_arrives_in_its_turn():
    labels = np.where(np.arange(40) == 30, 2**40, np.arange(40))
    data, seen = gp.Dataset(numbered([1] * 40).graph.replace(globals=labels)), []
    with pytest.raises(ValueError, match="would wrap"):
        seen.extend(gp.Loader(data, gp.Budget(2, nodes=1, edges=0), device=jax.devices()[0]))
    assert real_ids(seen) == list(range(30))


@pytest.mark.parametrize(
    ("low", "high", "fill"),
    [(0, 255, 0), (0, 256, 0), (0, 255, -1), (-128, 127, 0), (0, 9, 2**16), (-(2**15) - 1, 0, 0)],
)
@pytest.mark.parametrize("width", [2, 70])
def test_narrow_copies_change_no_batch(monkeypatch, low, high, fill, width):
    monkeypatch.setattr("graphpad._loading.sources.narrow._FEWEST_BYTES", 0)
    graph = molecules(900).graph
    values = np.random.default_rng(0).choice([low, 1, high], (len(graph.nodes), width))
    data, fills = gp.Dataset(graph.replace(nodes=values)), {"nodes": fill}
    loader = gp.Loader(data, gp.find_budget(data, 50), seed=0, fill=fills)
    expected = gp.take(data, loader.plan(0).ids, loader.plan(0).budget, fill=fills)
    assert_same(gp.stack(loader.epoch(0)), expected)
    _, seen = loader.scan(lambda state, batch: (state, batch.nodes), None, 0, resident=False)
    np.testing.assert_array_equal(seen, expected.nodes)


@settings(max_examples=40)
@given(graph_lists(max_graphs=6), st.integers(0, 4))
def test_narrow_copies_and_blocks_suit_any_schema(graphs, way):
    data = gp.Dataset.from_graphs(graphs).subset(np.arange(40) % len(graphs))
    budget = gp.find_budget(data, 2, max_graphs=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("graphpad._loading.sources.narrow._FEWEST_BYTES", 1)
        patch.setattr("graphpad._padding.host_rows._FEW_ROWS", 8192 * (way % 2))
        loader = gp.Loader(data, budget, seed=0, device=jax.devices()[0] if way == 4 else None)
        expected = [gp.take(data, ids, budget) for ids in loader.plan(0).ids]
        assert_same(list(loader), jax.device_put(expected) if way == 4 else expected)


def test_a_store_or_a_small_subset_gets_no_narrow_copy(tmp_path):
    data = gp.Dataset(gp.Graph({"nodes": gp.NodeSet([100] * 3000, np.ones(300_000, np.int64))}))
    data.save(tmp_path / "store")

    def dtype_of(data):
        return narrowed(dataset_columns(data, "test"), [None]).table.columns[0].dtype

    others = data.subset(range(100)), gp.Dataset.open(tmp_path / "store")
    assert [dtype_of(each) for each in (data, *others)] == [np.uint8, np.int64, np.int64]


def test_an_example_moves_no_position():
    loader = gp.Loader(DATA, BUDGET, seed=0)
    loader.restore({**loader.position(), "epoch": 1, "step": 2})
    before = loader.position()
    assert_same(loader.example(), loader.epoch(0)[0])
    assert loader.position() == before
    assert real_ids(loader) == real_ids(loader.epoch(1, start=2))
    with pytest.raises(ValueError, match="epoch 0 is empty"):
        gp.Loader(DATA, BUDGET, shards=100, drop_remainder=True).example()


def test_an_epoch_or_a_bucket_that_its_options_empty_is_refused():
    def step(state, batch):
        return state, None

    dropping = gp.Loader(DATA, BUDGET, shards=100, drop_remainder=True)
    for run in (
        lambda: list(dropping),
        lambda: dropping.epoch(1),
        lambda: dropping.scan(step, None, 0),
        lambda: gp.scan_epoch(step, None, DATA, dropping.plan(0)),
    ):
        with pytest.raises(ValueError, match="60 graphs.*100 shards.*drop_remainder=False"):
            run()
    assert dropping.predict(lambda batch: batch.globals).tolist() == list(range(60))
    with pytest.raises(ValueError, match="none of its 2 graphs fits"):
        list(gp.Loader(numbered([3, 4]), gp.Budget(2, nodes=2, edges=0), skip_oversize=True))
    assert list(gp.Loader(DATA.subset([]), BUDGET)) == []

    buckets = [gp.Budget(2, nodes=1, edges=0), gp.Budget(2, nodes=9, edges=0)]
    rare = gp.Loader(numbered([1] * 5 + [9]), buckets, shards=2, drop_remainder=True)
    with pytest.raises(ValueError, match=r"the 1 graphs of .*nodes=9.*fewer buckets"):
        list(rare)
    rare.restore({**rare.position(), "step": 1})  # A run that was saved like this still resumes.
    assert real_ids(rare) == [2, 3]
    enough = gp.Loader(numbered([1] * 5 + [9] * 3), buckets, shards=2, drop_remainder=True)
    assert sorted(real_ids(enough)) == [0, 1, 2, 3, 5, 6]


def test_take_accepts_a_list_of_traced_ids():
    data = molecules(5)
    budget = gp.find_budget(data, 2)
    taken = jax.jit(lambda data, first: gp.take(data, [first, -1], budget))(data.to_device(), 3)
    assert_same(jax.device_get(taken), gp.take(data, [3, -1], budget))


def test_each_batch_of_a_small_subset_is_checked_for_values_that_would_wrap():
    values = np.append(np.arange(299), 2**40)
    data = gp.Dataset(gp.Graph({"nodes": gp.NodeSet([1] * 300, values)})).subset([7, 299])
    batches = iter(gp.Loader(data, gp.Budget(2, nodes=1)))
    assert next(batches).nodes.tolist() == [7]
    with pytest.raises(ValueError, match="would wrap"):
        next(batches)
