"""Everything that a loader does, with a sampler as its source."""

import gc
import json
import os
import pickle
import re
import threading
import tracemalloc

import jax
import numpy as np
import pytest

import graphpad as gp
from graphpad._sampling.preparing import indexer
from graphpad._sampling.walking import recycler

from helpers import assert_same, compilations, loops, mesh_of, run_python
from samples import batches_of, random_graph, record, seeds_in, stacked

GRAPH = random_graph(60, 400)
SEEDS = np.arange(59, 9, -2)  # 25 of them


def nodes(**options):
    return gp.NodeSampler(GRAPH, SEEDS, [3, 2], 4, **options)


def links(**options):
    return gp.LinkSampler(GRAPH, SEEDS, [3], 4, negatives=2, **options)


def loader_of(sampler, **options):
    return gp.Loader(sampler, sampler.budget(0.5), **options)


def ids_in(batches):
    found = [seeds_in(batch)["id"][gp.mask(batch, "seeds")] for batch in batches]
    return np.concatenate(found).tolist()


@pytest.mark.parametrize("shards", [None, 2, 5, 40])
def test_every_seed_comes_once_in_an_epoch_and_any_step_is_reached_directly(shards):
    loader = loader_of(nodes(), seed=0, shards=shards)
    first, second = list(loader.epoch(0)), list(loader.epoch(1))
    assert len(first) == -(-7 // (shards or 1))
    assert sorted(ids_in(first)) == sorted(ids_in(second)) == sorted(SEEDS)
    assert ids_in(first) != ids_in(second)
    assert_same(loader.epoch(1)[-1], second[-1])
    assert first[-1].num_real.sum() == {None: 1, 2: 1, 5: 5, 40: 25}[shards]


def test_without_a_seed_all_epochs_are_alike_and_in_order():
    loader = loader_of(nodes(), prefetch=2)
    assert ids_in(loader) == SEEDS.tolist()
    assert_same(list(loader.epoch(0)), list(loader.epoch(3)))


def test_shards_with_the_same_seeds_draw_differently():
    sampler = gp.NodeSampler(GRAPH, [0] * 8, [2, 2], 1)
    (batch,) = gp.Loader(sampler, sampler.budget(), shards=8)
    assert len({tuple(edges) for edges in batch.edges.tolist()}) == 8


def test_weights_an_epoch_size_and_a_dropped_remainder():
    weights = np.zeros(25)
    weights[:2] = 3, 1
    drawn = ids_in(loader_of(nodes(), seed=0, weights=weights, epoch_size=400))
    assert (len(drawn), set(drawn)) == (400, {59, 57})
    assert 270 < drawn.count(59) < 330
    assert len(set(ids_in(loader_of(nodes(), seed=0, epoch_size=9)))) == 9
    loader = loader_of(nodes(), seed=0, shards=2, drop_remainder=True)
    assert sorted(ids_in(loader.epoch(0)) + SEEDS[loader.plan(0).dropped].tolist()) == sorted(SEEDS)
    with pytest.raises(ValueError, match="60 weights and 25 seeds"):
        loader_of(nodes(), seed=0, weights=np.ones(60))


@pytest.mark.parametrize("make", [nodes, links])
def test_a_position_resumes_exactly_and_only_into_the_same_sampler(make):
    loader = loader_of(make(), seed=4)
    batches = list(loader.epoch(2))
    next(iter(loader.epoch(2, start=3)))
    position = json.loads(json.dumps(loader.position()))
    other = loader_of(make(), seed=4)
    assert other.restore(position) == (2, 4)
    assert_same(list(pickle.loads(pickle.dumps(other))), batches[4:])


@pytest.mark.parametrize(
    ("key", "sampler"),
    [
        ("graph", lambda: gp.NodeSampler(random_graph(60, 400, seed=1), SEEDS, [3, 2], 4)),
        ("seeds", lambda: gp.NodeSampler(GRAPH, SEEDS[::-1], [3, 2], 4)),
        ("fanouts", lambda: gp.NodeSampler(GRAPH, SEEDS, [2, 3], 4)),
        ("batch_size", lambda: gp.NodeSampler(GRAPH, SEEDS, [3, 2], 3)),
    ],
)
def test_another_samplers_position_is_refused(key, sampler):
    position = gp.Loader(nodes(), nodes().budget()).position()
    with pytest.raises(ValueError, match=f"another loader: {key} was"):
        gp.Loader(sampler(), nodes().budget()).restore(position)


@pytest.mark.parametrize("shards", [None, 3])
def test_predictions_come_in_the_order_of_the_ids(shards):
    def own(batch):
        return gp.gather(batch, "seeds", batch.nodes, at="node")

    assert loader_of(nodes(), seed=0, shards=shards).predict(own).tolist() == SEEDS.tolist()
    apart = loader_of(nodes(disjoint=True), seed=0, shards=shards)
    for names in (None, "globals"):
        pooled = apart.predict(lambda batch: gp.pool(batch, "seeds", own(batch)), names)
        assert pooled.tolist() == SEEDS.tolist()
    with pytest.raises(ValueError, match="one row for each row of \"seeds\", since 'nodes'"):
        apart.predict(lambda batch: batch.nodes, "nodes")


def test_predictions_for_links_have_each_one_followed_by_its_negatives():
    graph = random_graph(5, 14)
    sampler = gp.LinkSampler(graph, None, [2], 4, negatives=2)
    loader = gp.Loader(sampler, sampler.budget(), seed=0)

    def outputs(batch):
        return seeds_in(batch)["id"], gp.gather(batch, "seeds", batch.nodes)

    ids, senders = loader.predict(outputs)
    assert 14 < len(ids) < 3 * 14
    assert ids[ids >= 0].tolist() == list(range(14))
    assert_same(senders, graph.senders[np.maximum.accumulate(ids)])
    collected = gp.collect([outputs(batch) for batch in loader.epoch(1)], loader.plan(1), sampler)
    assert_same(collected, (ids, senders))
    with pytest.raises(ValueError, match="not for a sampler of 25 seeds in batches of 4"):
        gp.collect([], loader_of(gp.NodeSampler(GRAPH, None, [3], 4)).plan(0), nodes())


@pytest.mark.parametrize("mesh", [pytest.param("Auto", marks=pytest.mark.slow), "Explicit"])
def test_scans_on_a_mesh_see_the_hosts_batches_and_compile_once(mesh):
    sampler = links(disjoint=True) if mesh == "Auto" else nodes()
    sharding = jax.NamedSharding(mesh_of(mesh), jax.P("data"))
    options = {"seed": 0, "shards": 8, "fill": {"nodes": -1}}
    loader, host = loader_of(sampler, sharding=sharding, **options), loader_of(sampler, **options)
    assert_same(list(loader.epoch(0)), list(host.epoch(0)))
    for resident in (False, True):
        assert_same(loader.scan(record, 0, 0, resident=resident)[1], stacked(host.epoch(0)))
        with compilations() as compiled:
            _, seen = loader.scan(record, 0, 1, resident=resident)
        assert loops(compiled) == []
        assert_same(seen, stacked(host.epoch(1)))


def test_a_resident_scan_with_64_bit_types():
    graph = GRAPH.replace(nodes=2**40 + np.arange(60))
    loader = loader_of(gp.LinkSampler(graph, SEEDS, [3], 4), seed=0)
    with pytest.raises(ValueError, match='"nodes" holds 1099511627835.*would wrap'):
        loader.scan(record, 0, 0, resident=True)
    with jax.enable_x64():
        assert_same(loader.scan(record, 0, 0, resident=True)[1], stacked(loader.epoch(0)))


def test_the_compiled_sampler_lowers_for_accelerators_with_no_callback():
    loader = loader_of(links(disjoint=True), seed=0)
    epoch = jax.jit(lambda count: loader.scan(record, count, 0, resident=True))
    exported = jax.export.export(epoch, platforms=["cuda", "tpu"])(0)
    assert "stablehlo.while" in exported.mlir_module()
    assert re.findall(r"custom_call @\w*callback", exported.mlir_module()) == []


def test_samplers_of_one_graph_share_its_index_and_workers_map_it(tmp_path, monkeypatch):
    graph = random_graph(5000, 100_000, seed=7)
    gp.Dataset(graph).save(tmp_path / "store")
    sampler = gp.LinkSampler(gp.Dataset.open(tmp_path / "store"), range(9), [3], 4)
    with monkeypatch.context() as patch:
        patch.setattr(indexer, "edges_by_receiver", None)
        gp.NodeSampler(graph, [0], [1], 1)

    epoch = gp.Loader(sampler, sampler.budget(), seed=0).epoch(1)
    (tmp_path / "epoch").write_bytes(pickle.dumps(epoch))
    assert (tmp_path / "epoch").stat().st_size < 10_000
    worker = """
import pickle, sys
from graphpad._sampling.links import negatives
from graphpad._sampling.preparing import derived, indexer
indexer.edges_by_receiver = negatives.linked_by_sender = derived.hashlib = None
print(pickle.load(open(sys.argv[1], "rb"))[2].edges.tolist())
"""
    expected = epoch[2].edges.tolist()
    assert json.loads(run_python("-c", worker, tmp_path / "epoch").stdout) == expected

    folders = [x["folder"] for x in sampler.__getstate__()["derived"]["references"].values()]
    del sampler, epoch
    gc.collect()
    assert [os.path.exists(folder) for folder in folders] == [False, False]
    assert pickle.loads((tmp_path / "epoch").read_bytes())[2].edges.tolist() == expected


def test_a_stores_features_stay_on_disk(tmp_path):
    gp.Dataset(GRAPH.replace(nodes=np.ones((60, 100_000), np.float32))).save(tmp_path)
    batches_of(nodes())  # The first loader of a process sets aside a block that it never uses.
    tracemalloc.start()
    (batch,) = batches_of(gp.NodeSampler(gp.Dataset.open(tmp_path), [0], [1], 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert batch.nodes.sum() == 200_000
    assert peak < 60 * 400_000 / 5


def test_large_batches_are_right_and_their_memory_is_reused_only_once_it_is_free(monkeypatch):
    monkeypatch.setattr(recycler, "_LARGE_BYTES", 1 << 20)
    wide = np.arange(60, dtype=np.float32)[:, None] + np.zeros((1, 30_000), np.float32)
    sampler = gp.NodeSampler(GRAPH.replace(nodes=wide), SEEDS, [3, 2], 4)
    loader, threads = gp.Loader(sampler, nodes().budget(), seed=0), threading.active_count()
    expected = [batch.nodes for batch in gp.Loader(nodes(), nodes().budget(), seed=0)]
    views = [batch.nodes[:, -1] for batch in loader.epoch(0)]
    on_device = [jax.device_put(batch.nodes) for batch in loader.epoch(0)]
    addresses = set()
    for batch in loader.epoch(1):
        assert threading.active_count() == threads
        addresses.add(batch.nodes.ctypes.data)
    np.testing.assert_array_equal(views, expected)
    np.testing.assert_array_equal([x[:, 0] for x in jax.device_get(on_device)], expected)
    assert len(addresses) <= 3
