import dataclasses
import functools
import gc
import types
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from jax.sharding import PartitionSpec as P

import graphpad as gp
from graphpad._loading.delivery.delivery import Delivery
from graphpad._loading.delivery.precision import DataCheck
from graphpad._loading.scan import loop as scan
from graphpad._loading.sources.interface import source_for
from graphpad._padding import host_rows

from helpers import assert_same, compilations, loops, mesh_of, molecules, numbered
from strategies import graph_lists

DATA = molecules(80)
BUDGET = gp.Budget(9, nodes=40, edges=64)

both_ways = pytest.mark.parametrize("resident", [False, True], ids=["streamed", "resident"])


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr("graphpad._loading.delivery.chunks._CHUNK_BYTES", 3000)


def count_graphs(count, batch):
    return count + batch.num_real.sum(), batch.globals


def stacked(batches):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *batches)


@pytest.mark.parametrize("schemas", [3, pytest.param(6, marks=pytest.mark.slow)])
def test_scan_sees_the_loaders_batches(schemas):
    @settings(max_examples=schemas)  # Each compiles two loops.
    @given(graph_lists(max_graphs=8))
    def check(graphs):
        data = gp.Dataset.from_graphs(graphs)
        loader = gp.Loader(data, gp.find_budget(data, 2, multiple_of=1), seed=0, shards=2)
        for resident in (False, True):
            seen = loader.scan(lambda state, batch: (state, batch), None, 1, resident=resident)[1]
            assert_same(seen, stacked(loader.epoch(1)))

    check()


@both_ways
def test_fill_gives_the_same_batches_and_loss_by_both_paths(lenient, resident):
    loader = gp.Loader(DATA, BUDGET, seed=0, fill={"nodes": 7.0, "globals": -1})

    def step(total, batch):
        return total + batch.nodes.sum(), batch

    total, batches = loader.scan(step, 0, 2, start=3, resident=resident)
    assert_same(batches, stacked(loader.epoch(2, start=3)))
    assert total == pytest.approx(sum(batch.nodes.sum() for batch in loader.epoch(2, start=3)))
    assert batches.globals[0, -1] == -1


@pytest.mark.parametrize("device", [None, jax.devices("cpu")[1]])
@both_ways
def test_one_compilation_for_epochs_of_different_lengths(device, resident):
    loader, traces = gp.Loader(DATA, BUDGET, seed=0, packing="arrival", device=device), []

    def step(state, batch):
        traces.append(1)
        return {
            "steps": state["steps"] + 1,
            "key": jax.random.split(state["key"])[0],
        }, batch.num_real

    state, lengths = {"steps": 0, "key": jax.random.key(0)}, []
    with compilations() as seen:
        for epoch in range(8):
            state, counts = loader.scan(step, state, epoch, resident=resident)
            lengths.append(len(loader.plan(epoch)))
            assert np.asarray(counts).shape == (lengths[-1],)
            assert np.asarray(counts).sum() == 80
    assert len(set(lengths)) > 1
    assert int(state["steps"]) == sum(lengths)
    assert (len(traces), len(loops(seen))) == (1, 1)
    assert len(seen) <= 1 + len(set(lengths))  # Each new length cuts its outputs to size.


def test_the_plan_is_checked_against_the_data():
    def step(state, batch):
        return state, None

    plan = gp.plan(numbered([2, 2, 2]), gp.Budget(3, nodes=4, edges=0))
    with pytest.raises(gp.BudgetError, match="step 1 of the plan"):
        gp.scan_epoch(step, 0, numbered([2, 2, 9]), plan)
    with pytest.raises(IndexError, match="graph 2"):
        gp.scan_epoch(step, 0, numbered([2, 2]), plan)
    with pytest.raises(TypeError, match=r"\(state, out\)"):
        gp.scan_epoch(lambda state, batch: state, 0, numbered([2, 2, 2]), plan)


def test_a_state_that_changes_its_kind_is_refused():
    loader = gp.Loader(DATA, BUDGET)
    with pytest.raises(TypeError, match="float32"):
        loader.scan(lambda state, batch: (batch.num_real, state), 0.5, 0)
    with pytest.raises(TypeError, match="the state and the step's new state differ"):
        loader.scan(lambda state, batch: ((state, state), None), 0.0, 0)


def test_scan_inside_jit():
    def step(count, batch):
        return count + batch.num_real, None

    loader = gp.Loader(DATA, BUDGET)
    assert jax.jit(lambda n: loader.scan(step, n, 0)[0])(0) == loader.scan(step, 0, 0)[0] == 80
    assert jax.jit(lambda n: loader.scan(step, n, 0, resident=False)[0])(0) == 80
    with pytest.raises(TypeError, match="cannot be an argument of jit"):
        jax.jit(lambda data: gp.scan_epoch(step, 0, data, loader.plan(0)))(DATA)


@both_ways
def test_an_empty_plan_runs_no_step(resident):
    plan = gp.plan(DATA, BUDGET)
    state, out = gp.scan_epoch(
        lambda n, g: (n + 1, g.n_node),
        0,
        DATA,
        dataclasses.replace(plan, ids=plan.ids[:0]),
        resident=resident,
    )
    assert (state, out.shape) == (0, (0, 9))


def errors(w, g):
    return (gp.pool(g, "nodes", g.nodes * w / 1000, "mean") - 1) ** 2, gp.mask(g)


def training_step(w, batch, style, mesh=None):
    def loss(w):
        if style == "shard_map":
            return jax.shard_map(
                lambda w, g: gp.masked_mean(*errors(w, g), axis_name="data"),
                mesh=mesh,
                in_specs=(P(), P("data")),
                out_specs=P(),
            )(w, batch)
        return gp.masked_mean(
            *(jax.vmap(errors, (None, 0)) if style == "vmap" else errors)(w, batch)
        )

    value, grad = jax.value_and_grad(loss)(w)
    return w - grad, (value, batch.globals)


@functools.cache
def trained_on_one_device():
    loader = gp.Loader(DATA, BUDGET, seed=0, shards=4)
    return loader.scan(lambda w, batch: training_step(w, batch, "vmap"), 0.0, 0)


@pytest.mark.parametrize(
    ("kind", "style", "resident"),
    [
        ("Explicit", "stacked", True),
        ("Auto", "vmap", False),
        ("Auto", "shard_map", True),
        ("Explicit", "shard_map", False),
        pytest.param("Auto", "stacked", True, marks=pytest.mark.slow),
        pytest.param("Explicit", "vmap", False, marks=pytest.mark.slow),
        pytest.param("Explicit", "shard_map", True, marks=pytest.mark.slow),
        pytest.param("Auto", "shard_map", False, marks=pytest.mark.slow),
    ],
)
def test_data_parallel_training_equals_one_device(kind, style, resident):
    mesh, traces = mesh_of(kind), []

    def step(w, batch):
        traces.append(1)
        return training_step(w, batch, style, mesh)

    loader = gp.Loader(DATA, BUDGET, seed=0, sharding=jax.NamedSharding(mesh, P("data")))
    w, (losses, ids) = loader.scan(step, jnp.float32(0), 0, resident=resident)
    with compilations() as seen:
        loader.scan(step, w, 1, resident=resident)
    assert (len(traces), len(loops(seen)), len(w.devices())) == (1, 0, 4)
    assert gp.collect(ids, loader.plan(0), DATA).tolist() == list(range(80))
    single = trained_on_one_device()
    np.testing.assert_allclose(w, single[0], rtol=1e-5)
    np.testing.assert_allclose(losses, single[1][0], rtol=1e-5)


def test_the_position_after_a_scan_is_the_start_of_the_next_epoch():
    loader, resumed = gp.Loader(DATA, BUDGET, seed=0), gp.Loader(DATA, BUDGET, seed=0)
    loader.scan(lambda state, batch: (state, None), None, 3, start=2)
    assert resumed.restore(loader.position()) == (4, 0)
    assert_same(list(resumed), list(loader.epoch(4)))
    assert_same(list(loader), list(loader.epoch(0)))  # A scan does not move the `for` loop.


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
@pytest.mark.parametrize(
    ("spec", "shards"), [(P(), None), (P(), 2), (P(None), None), (P("data", None), None)]
)
@both_ways
def test_every_way_of_writing_a_sharding(kind, spec, shards, resident):
    sharding = jax.NamedSharding(mesh_of(kind), spec)
    loader = gp.Loader(DATA, BUDGET, seed=0, shards=shards, sharding=sharding)
    seen = loader.scan(lambda s, batch: (s, batch), None, 0, resident=resident)[1]
    assert_same(seen, stacked(loader.epoch(0)))


@both_ways
def test_a_scan_follows_64_bit_mode(resident):
    data = gp.Dataset(numbered([1]).graph.replace(globals=np.array([1 + 1e-12])))
    loader = gp.Loader(data, BUDGET)

    def label():
        _, labels = loader.scan(lambda s, batch: (s, batch.globals), None, 0, resident=resident)
        return np.asarray(labels)[0, :1]

    assert_same(label(), np.float32([1]))
    with jax.enable_x64():
        assert_same(label(), np.float64([1 + 1e-12]))
    assert_same(label(), np.float32([1]))


@pytest.mark.parametrize("mesh", [None, "Explicit"])
def test_a_stream_of_many_chunks(short_chunks, mesh):
    sharding = mesh and jax.NamedSharding(mesh_of(mesh), P("data"))
    loader = gp.Loader(DATA, BUDGET, seed=0, sharding=sharding)
    _, seen = loader.scan(lambda state, batch: (state, batch), None, 0, resident=False)
    assert_same(seen, stacked(loader.epoch(0)))


def test_folds_share_one_streamed_program():
    def step(count, batch):
        return count + batch.num_real, None

    with compilations() as seen:
        for fold in range(5):
            loader = gp.Loader(DATA.subset(range(fold, 80 - 9 * fold)), BUDGET, seed=fold)
            assert loader.scan(step, 0, 0, resident=False)[0].item() == 80 - 10 * fold
    assert len(seen) == 1


@both_ways
def test_pieces_add_up_to_the_epoch_and_share_a_program(resident):
    def step(count, batch):
        return count_graphs(count, batch)

    loader, count, pieces = gp.Loader(DATA, BUDGET, seed=0), 0, []
    steps = len(loader.plan(2))
    with compilations() as seen:
        for start in range(0, steps, 7):
            count, ids = loader.scan(step, count, 2, start, stop=start + 7, resident=resident)
            pieces.append(np.asarray(ids))
            expected = (2, start + 7) if start + 7 < steps else (3, 0)
            assert gp.Loader(DATA, BUDGET, seed=0).restore(loader.position()) == expected
    assert (count, len(loops(seen))) == (80, 1)
    assert_same(np.concatenate(pieces), stacked(loader.epoch(2)).globals)
    with pytest.raises(ValueError, match="stop must be at least 3, got 2"):
        loader.scan(step, 0, 0, 3, stop=2)


@both_ways
@pytest.mark.parametrize("donate", [False, True])
def test_only_a_donated_state_is_used_up(short_chunks, resident, donate):
    def step(state, batch):
        return jax.tree.map(lambda leaf: leaf + batch.num_real, state), None

    shared, host = jnp.zeros(64, np.int32), np.zeros(1 << 16, np.int32)
    loader = gp.Loader(DATA, BUDGET)
    state, _ = loader.scan(step, [shared, shared, host], 0, donate=donate, resident=resident)
    assert [np.unique(leaf).tolist() for leaf in state] == [[80]] * 3
    assert shared.is_deleted() == donate
    assert not host.any()


@both_ways
@pytest.mark.parametrize("place", ["default", "device", "mesh", "dataset"])
def test_a_scan_makes_no_implicit_transfer(resident, place):
    options = {
        "device": {"device": jax.devices("cpu")[1]},
        "mesh": {"sharding": jax.NamedSharding(mesh_of("Auto"), P("data"))},
    }.get(place, {})
    data = DATA.to_device() if place == "dataset" else DATA
    loader = gp.Loader(data, BUDGET, seed=0, fill={"globals": -1}, **options)
    with jax.transfer_guard("disallow"):
        count, ids = loader.scan(count_graphs, 0, 0, resident=resident)
    assert count == (ids >= 0).sum() == 80


@both_ways
def test_a_scan_never_waits_for_its_outputs(monkeypatch, resident):
    def wait(*arguments, **options):
        raise AssertionError("the scan waited for an array")

    loader, array_type = gp.Loader(DATA, BUDGET, seed=0), type(jnp.zeros(()))
    as_numpy = np.asarray
    with monkeypatch.context() as patch:
        patch.setattr(array_type, "block_until_ready", wait)
        patch.setattr(array_type, "__array__", wait)
        patch.setattr(jax, "block_until_ready", wait)
        patch.setattr(
            np,
            "asarray",
            lambda x, *a, **k: (wait if type(x) is array_type else as_numpy)(x, *a, **k),
        )
        count, ids = loader.scan(count_graphs, 0, 0, resident=resident)
    assert (count, len(ids)) == (80, len(loader.plan(0)))


def test_a_state_leaf_that_is_no_array_is_named():
    state = {"weight": np.ones(2, np.float32), "activation": jax.nn.relu}
    with pytest.raises(TypeError, match=r"state\['activation'\] is <.*eqx.partition"):
        gp.Loader(DATA, BUDGET).scan(lambda state, batch: (state, None), state, 0)


@pytest.mark.parametrize(("memory", "resident"), [(100_000, True), (10_000, False)])
def test_an_accelerator_keeps_a_dataset_that_is_small_for_it(monkeypatch, memory, resident):
    card = types.SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": memory})
    monkeypatch.setattr("graphpad._loading.delivery.delivery.local_device", lambda target: card)

    def should_be_resident(data):
        source = source_for(data, [BUDGET], None, "scan")
        return Delivery(source, DataCheck(data, source), None).should_be_resident()

    assert should_be_resident(DATA) == resident
    assert should_be_resident(DATA.to_device())


@both_ways
def test_large_outputs_get_room_for_a_few_steps_at_a_time(monkeypatch, resident):
    def step(key, batch):
        return key, (batch.nodes, key)

    monkeypatch.setattr(scan, "_OUTPUT_BYTES", 1000)  # five steps' worth
    lengths, loop = set(), scan._loop
    monkeypatch.setattr(scan, "_loop", lambda *given: lengths.add(given[1]) or loop(*given))
    loader = gp.Loader(DATA, BUDGET, seed=0)
    _, (nodes, keys) = loader.scan(step, jax.random.key(0), 0, resident=resident)
    assert_same(nodes, stacked(loader.epoch(0)).nodes)
    assert (lengths, keys.shape) == ({5}, (len(nodes),))


def test_a_weakly_typed_state_stays_on_its_device():
    device = jax.devices("cpu")[3]
    count, _ = gp.Loader(DATA, BUDGET).scan(count_graphs, jax.device_put(0, device), 0)
    assert (count, count.devices()) == (80, {device})


def test_a_state_leaf_that_changes_its_dtype_is_named():
    with pytest.raises(TypeError, match=r"new state differ.*'count'.*int32.*float32"):
        gp.Loader(DATA, BUDGET).scan(
            lambda s, g: ({"count": g.nodes[0]}, None), {"count": np.int32(0)}, 0
        )


def test_a_stream_lets_go_of_the_chunks_that_have_run(monkeypatch):
    chunks, most, allocate = [], [], host_rows.aligned_empty

    def watched(shape, dtype):
        array = allocate(shape, dtype)
        chunks.append(weakref.ref(array.base))
        most.append(sum(chunk() is not None for chunk in chunks))
        return array

    def slow_step(matrix, batch):
        return matrix @ matrix @ matrix * batch.nodes[0, 0], None

    monkeypatch.setattr(host_rows, "aligned_empty", watched)
    monkeypatch.setattr("graphpad._loading.delivery.chunks._CHUNK_BYTES", 1_200_000)
    wide = np.ones((540_000, 16), np.float32)
    data = gp.Dataset(gp.Graph({"nodes": gp.NodeSet([9000] * 60, wide)}))
    loader = gp.Loader(data, gp.Budget(2, nodes=9000))
    gc.disable()  # or the test would depend on when Python collects by itself
    try:
        loader.scan(slow_step, np.eye(400, dtype=np.float32), 0, resident=False)
    finally:
        gc.enable()
    assert len(chunks) >= 30
    assert max(most) <= 10


def test_a_dataset_on_one_device_is_scanned_on_the_loaders():
    first, second = jax.devices("cpu")[:2]
    count, _ = gp.Loader(DATA.to_device(first), BUDGET, device=second).scan(count_graphs, 0, 0)
    assert (count, count.devices()) == (80, {second})
