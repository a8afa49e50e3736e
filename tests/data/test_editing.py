"""What the transforms share, what they refuse, and how their results behave under JAX."""

import errno
import os
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import graphpad as gp
from graphpad._data.store.npy import GrowingFile

from helpers import assert_same, is_numpy, mesh_of, molecules, numbered, sized

DATA = molecules(12)
NAMED = DATA.replace(nodes={"x": DATA.graph.nodes}, globals={"id": DATA.graph.globals})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def from_graph_8(change):
    return lambda graph: change(graph) if graph.globals[0] >= 8 else graph


def stray_edge(graph):
    return graph.replace(senders=np.zeros_like(graph.senders))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: gp.unbatch(g)[0], "graphs 8 to 11 has 1 graphs, and map needs 4.*filter"),
        (lambda g: g.replace(nodes=None), 'graphs 8 to 11 lacks "nodes"'),
        (lambda g: g.replace(nodes=g.nodes[:, None]), "graphs 8 to 11.*the ranks differ"),
        (lambda g: g.replace(nodes=np.float64(g.nodes)), "float64.*graphs 8 to 11.*float32"),
        (stray_edge, 'graph 9: "edges.senders" holds the index 0'),
        (gp.unbatch, "graphs 8 to 11 is a list"),
        (lambda g: gp.stack([g, g]), "graphs 8 to 11: .*stacked"),
        (lambda g: g.nodes.fill(0), "read-only"),
        (lambda g: 1 / 0, "in the chunk with graphs 8 to 11"),
    ],
)
def test_a_faulty_map_names_the_graphs_and_leaves_the_store(tmp_path, change, message):
    numbered([1]).save(tmp_path / "old")
    before = contents(tmp_path / "old")
    for path in (None, tmp_path / "old", tmp_path / "new"):
        with pytest.raises((TypeError, ValueError, ZeroDivisionError), match=message):
            DATA.map(from_graph_8(change), path=path, chunk_size=4)
    assert contents(tmp_path / "old") == before
    assert not (tmp_path / "new").exists()


def test_map_takes_padded_and_jax_results_reused_arrays_and_its_own_store(tmp_path):
    budget, double = gp.Budget(4, nodes=64, edges=170), lambda g: g.replace(nodes=2 * g.nodes)
    expected, step = double(DATA.graph), jax.jit(double)
    assert_same(DATA.map(lambda g: step(gp.pad(g, budget)), chunk_size=3).graph, expected)
    scratch = np.zeros(64, np.float32)

    def reusing(graph):
        return graph.replace(nodes=np.multiply(graph.nodes, 2, out=scratch[: len(graph.nodes)]))

    assert_same(DATA.map(reusing, chunk_size=3).graph, expected)
    DATA.save(tmp_path)
    assert_same(gp.Dataset.open(tmp_path).map(reusing, path=tmp_path, chunk_size=3).graph, expected)
    assert gp.spec(DATA.subset([]).map(double)) == gp.spec(DATA)


@pytest.mark.parametrize("stored", [False, True])
def test_a_chunk_with_no_rows_does_not_decide_the_dtype(tmp_path, stored):
    def label(graph):
        return graph.replace(edges=np.array([np.int8([1, 2])] * len(graph.senders)))

    data = numbered([1, 1, 1], [0, 2, 0]).map(
        label, chunk_size=1, path=tmp_path if stored else None
    )
    assert_same(data.graph.edges, np.int8([[1, 2], [1, 2]]))


def test_work_on_a_store_holds_little_of_it_and_shows_progress(tmp_path, capsys):
    wide = np.ones((80_000, 100), np.float32)
    gp.Dataset(gp.Graph.from_edges([], [], [1] * len(wide), nodes=wide)).save(tmp_path / "a")
    data = gp.Dataset.open(tmp_path / "a")
    for work in (
        lambda: data.map(gp.add_self_loops, path=tmp_path / "b", progress=True),
        lambda: data.filter(lambda graph: graph.nodes[:, 0] > 0, progress=True),
        lambda: gp.Dataset.concat([data], path=tmp_path / "b", progress=True),
    ):
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < wide.nbytes / 2
        assert "80000/80000" in capsys.readouterr().err


def test_select_on_a_dataset_keeps_its_place_across_chunks():
    data = numbered([2] * 5000)
    keep = np.random.default_rng(0).random(10_000) < 0.5
    assert_same(gp.select(data, {"nodes": keep}).graph.nodes, np.float32(np.flatnonzero(keep)))
    rooted = data.replace(globals=gp.Index(np.arange(0, 10_000, 2), "nodes"))
    with pytest.raises(ValueError, match="graph 4500 would lose a row"):
        gp.select(rooted, {"nodes": np.arange(10_000) != 9000})


def test_a_map_that_reorders_the_graphs_is_refused():
    with pytest.raises(ValueError, match="another order.*use subset"):
        numbered([1, 2, 3]).map(lambda graph: gp.batch(gp.unbatch(graph)[::-1]))


def test_a_dataset_shares_only_arrays_that_cannot_change_or_are_mapped(tmp_path):
    buffer, frozen = np.zeros((3, 2)), np.zeros(3)
    frozen.flags.writeable = False
    mapped = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (3,))
    nodes = {"view": buffer[:2].reshape(-1)[:3], "frozen": frozen, "mapped": mapped}
    data = gp.Dataset(gp.Graph.from_edges([], [], 3, nodes=nodes))
    found = data.add_features("nodes", {"added": buffer})[0].nodes
    buffer += 1
    assert (found["view"].sum(), found["added"].sum()) == (0, 0)
    assert np.shares_memory(found["frozen"], frozen)
    assert np.shares_memory(found["mapped"], mapped)


def test_columns_that_are_left_alone_are_shared():
    some, original = NAMED.subset([5, 3, 5]), NAMED[5].nodes["x"]
    extra = {"y": np.zeros(some.sizes["nodes"].sum())}
    for graph in (
        some.add_features("nodes", extra)[2],
        some.replace(globals=[1, 2, 3], edges=None)[0],
        NAMED.filter(lambda graph: graph.globals["id"] == 5)[0],
        gp.unzip(gp.Dataset.zip({"a": some, "b": some})[2])["b"],
    ):
        assert np.shares_memory(graph.nodes["x"], original)


def test_saving_in_place_writes_only_what_is_new(tmp_path, monkeypatch):
    def files(folder):
        return {path.stat().st_ino for path in folder.glob("*-column-*")}

    store, weights = tmp_path / "a", np.arange(12.0)
    NAMED.save(store)
    before, opened = files(store), gp.Dataset.open(store)
    opened.add_features("globals", {"a_weight": weights}).save(store)
    assert before < files(store)
    found = gp.Dataset.open(store)
    gp.validate(found)
    assert_same(found.graph, NAMED.graph.add_features("globals", {"a_weight": weights}))
    found.save(tmp_path / "b")
    assert files(store).isdisjoint(files(tmp_path / "b"))

    for change in (
        lambda data: data.subset(slice(None, None, -1)),
        lambda data: data.subset(range(5)),
        lambda data: data.replace(nodes=data.graph.nodes["x"][::-1]),
    ):
        NAMED.save(store)
        change(gp.Dataset.open(store)).save(store)
        assert_same(gp.Dataset.open(store).graph, change(NAMED).graph)
    opened.save(store)  # Its files are gone by now, so they are written again.
    assert_same(gp.Dataset.open(store).graph, NAMED.graph)

    def no_links(source, target):
        raise PermissionError("this file system has no hard links")

    monkeypatch.setattr(os, "link", no_links)
    gp.Dataset.open(store).save(store)
    assert_same(gp.Dataset.open(store).graph, NAMED.graph)


def test_pairs_with_labels_are_the_same_however_they_are_delivered():
    left, right = np.random.default_rng(0).integers(12, size=(2, 40))
    pairs = gp.Dataset.zip({"left": NAMED.subset(left), "right": DATA.subset(right)})
    pairs = pairs.add_features("globals", {"y": np.int32(left + right)})
    pairs = pairs.add_features(
        "left/nodes", {"y": np.int32(left).repeat(DATA.sizes["nodes"][left])}
    )
    budget = gp.find_budget(pairs, 4)

    def step(state, batch):
        a, b = gp.unzip(batch).values()
        total = gp.pool(a, "nodes", a.nodes["y"], "max") + b.globals
        return state, (total, a.globals["id"] + b.globals, batch.globals["y"])

    sharding = jax.NamedSharding(mesh_of("Explicit"), P("data"))
    for options, resident in (({}, False), ({}, True), ({"sharding": sharding}, False)):
        loader = gp.Loader(pairs, budget, seed=0, **options)
        outputs = loader.scan(step, None, 0, resident=resident)[1]
        assert_same(gp.collect(outputs, loader.plan(0), pairs), (np.int32(left + right),) * 3)
    take, ids = jax.jit(gp.take, static_argnums=2), np.int32([39, 7, -1])
    assert_same(take(pairs, ids, budget), gp.batch([pairs[39], pairs[7]], budget))
    assert_same(gp.take(pairs, ids, budget), gp.batch([pairs[39], pairs[7]], budget))


def test_zips_nest_and_splits_that_disagree_are_both_kept():
    a = DATA.replace(splits={"all": range(12), "test": [0]})
    b = DATA.replace(splits={"all": range(12), "test": [1]})
    pairs = gp.Dataset.zip({"a": a, "b": b})
    assert list(pairs.splits) == ["all", "a/test", "b/test"]
    assert list(gp.Dataset.zip({"a": a, "b": DATA}).splits) == ["a/all", "a/test"]
    assert gp.unzip(pairs)["b"].splits["test"].tolist() == [1]
    triples = gp.Dataset.zip({"pair": pairs, "c": NAMED})
    assert_same(gp.unzip(gp.unzip(triples[3])["pair"]), {"a": DATA[3], "b": DATA[3]})


def test_concat_takes_a_missing_value_for_each_feature():
    a = numbered([1]).replace(globals={"energy": [1.5], "class": [2]}, info={"n": [3], "s": ["x"]})
    b = numbered([2]).replace(globals=None, attrs={"cutoff": 5})
    missing = {"globals": {"energy": np.nan, "class": -1}, "info": {"n": 0.5, "s": "?"}}
    both = gp.Dataset.concat([a, b], missing=missing)
    assert_same(both.graph.globals, {"energy": np.array([1.5, np.nan]), "class": np.array([2, -1])})
    assert {k: x.tolist() for k, x in both.info.items()} == {"n": [3, 0.5], "s": ["x", "?"]}
    assert both.attrs == {"cutoff": 5}


def joined(other, **options):
    return lambda: gp.Dataset.concat([NAMED.replace(attrs={"a": 1}), other], **options)


def linked_pairs():
    pairs = gp.Dataset.zip({"a": NAMED, "b": NAMED})
    return pairs.add_features(
        "a/nodes", {"twin": gp.Index(DATA.graph.nodes.astype(int), "b/nodes")}
    )


ROOTED = NAMED.add_features(
    "globals", {"root": gp.Index(np.cumsum(DATA.sizes["nodes"]) - 1, "nodes")}
)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DATA.subset("train"), r"no split 'train'; the splits are \[\]"),
        (lambda: DATA.replace(globals=[1, 2]), '"globals" has 2 rows, but the sizes call for 12'),
        (lambda: DATA.replace(globals=gp.Index([0] * 12, "nodes")), "graph 1: .*own graph"),
        (lambda: DATA.with_features("atoms", None), "no set 'atoms'"),
        (lambda: DATA.add_features("nodes", {"y": DATA.graph.nodes}), "no dict"),
        (lambda: DATA.filter(lambda graph: graph.n_node), r"graphs 0 to 11 is int32\[12\]"),
        (lambda: DATA.filter([True]), r"the mask is bool\[1\], and filter needs bool\[12\]"),
        (lambda: DATA.subset([True]), r"a mask for all 12 graphs, got bool\[1\]"),
        (lambda: DATA["train"], "use data.subset"),
        (lambda: DATA.replace(globals=np.ma.masked_less(np.arange(12), 2)), "2 masked values"),
        (lambda: DATA.replace(nodes=[g.nodes for g in DATA]), '"nodes/0" has.*np.concatenate'),
        (lambda: DATA.replace(globals=[jnp.ones(())] * 12), "is a scalar.*np.stack"),
        (joined(NAMED.replace(globals=None), missing={"id": 0}), "missing={'globals': {'id': "),
        (lambda: gp.Dataset.concat([]), "at least one"),
        (joined(NAMED.replace(globals=None)), 'dataset 1 lacks "globals/id".*missing='),
        (joined(NAMED.replace(globals=None), missing=np.nan), '"globals/id" is nan.*int32'),
        (joined(NAMED.replace(globals={"id": np.ones(12)})), "float64.*in dataset 1, but.*int32"),
        (joined(DATA, missing=0), 'dataset 1 lacks "nodes/x"'),
        (joined(ROOTED, missing=0), 'dataset 0 lacks "globals/root", which is an Index'),
        (joined(gp.add_reverse_edges(NAMED, as_set="back")), 'dataset 0 lacks the set "back"'),
        (joined(NAMED.replace(info={"n": range(12)})), r"dataset 0 lacks info\['n'\]"),
        (joined(NAMED.replace(info={"n": range(12)}), missing=""), "of different kinds"),
        (joined(NAMED.replace(attrs={"a": 2})), r"attrs\['a'\] is 2 in dataset 1, and 1"),
        (lambda: gp.Dataset.zip([DATA, DATA]), "takes a dict"),
        (lambda: gp.Dataset.zip({"a/b": DATA}), 'no "/"'),
        (lambda: gp.Dataset.zip({"a": DATA, "b": DATA.subset([0])}), "{'a': 12, 'b': 1}"),
        (lambda: gp.unzip(DATA[0]), '"left/nodes"'),
        (lambda: gp.unzip(linked_pairs()[0]), 'part "a" has an Index into "b/nodes"'),
        (lambda: gp.select(DATA, {}, gp.Budget(1, nodes=1, edges=1)), "no budget"),
        (lambda: gp.select(DATA, {"nodes": [True]}), r'keep\["nodes"\] must be bool\['),
        (lambda: jax.jit(gp.select)(DATA[0], {}), "give select a budget"),
        (lambda: gp.add_self_loops(DATA[0], path="x"), "a path only for a Dataset"),
        (lambda: gp.coalesce(DATA, reduce="last"), "reduce must be one of.*'first'"),
        (lambda: jax.jit(gp.coalesce)(DATA[0]), "cannot run under jit"),
    ],
)
def test_errors(call, message):
    with pytest.raises((KeyError, TypeError, ValueError), match=message):
        call()


def test_edge_dropout_keeps_the_shapes_of_a_batch():
    budget = gp.Budget(3, nodes=8, edges=9)
    batch, keep = gp.batch([sized(3, 4), sized(2, 3)], budget), np.arange(9) % 2 == 0
    assert_same(
        jax.jit(gp.select)(batch, {"edges": keep}), gp.select(batch, {"edges": keep}, budget)
    )
    shrunk = gp.select(gp.unpad(batch), {"edges": jnp.asarray(keep[:7])})
    assert (shrunk.n_edge.tolist(), shrunk.is_padded, is_numpy(shrunk)) == ([2, 2], False, False)
    full = gp.pad(sized(3, 4), gp.Budget(2, nodes=3, edges=4))
    assert jax.jit(gp.select)(full, {"edges": keep[:4]}).overflow


@pytest.mark.parametrize("reduce", ["first", "sum", "mean", "max", "min", "std"])
def test_coalesce_merges_features_within_each_graph(reduce):
    weights = np.float32([3, 7, 1, 9, 2])
    graph = gp.Graph.from_edges([1, 0, 1, 1, 1], [0, 1, 0, 1, 0], 2, edges=weights)
    merge = (lambda x: x[0]) if reduce == "first" else getattr(np, reduce)
    edges = np.float32([merge(weights[rows]) for rows in ([0, 2, 4], [1], [3])])
    expected = gp.Graph.from_edges([1, 0, 1], [0, 1, 1], 2, edges=edges)
    budget = gp.Budget(3, nodes=5, edges=13)
    found = gp.coalesce(jax.device_put(gp.batch([graph] * 2, budget)), reduce=reduce)
    assert isinstance(found.edges, jax.Array)
    assert_same(found, gp.batch([expected] * 2, budget))
    if reduce != "first":
        with pytest.raises(ValueError, match=f'"edges" is index, and has no {reduce}'):
            gp.coalesce(graph.replace(edges=gp.Index([0] * 5, "nodes")), reduce=reduce)


def test_a_full_disk_during_map_leaves_the_store(tmp_path, monkeypatch):
    def full(file, array):
        raise OSError(errno.ENOSPC, "No space left on device")

    DATA.save(tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(GrowingFile, "append", full)
    for chunk_size in (5, 12):
        with pytest.raises(OSError, match="No space.*intact"):
            DATA.map(gp.add_self_loops, path=tmp_path, chunk_size=chunk_size)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_coalesce_refuses_a_sum_that_would_wrap(dtype):
    def summed(*weights):
        graph = gp.Graph.from_edges([0, 0], [1, 1], 2, edges={"weight": np.array(weights, dtype)})
        return gp.coalesce(graph, reduce="sum").edges["weight"].tolist()

    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert summed(most - 1, 1) == [most]
    assert summed(least, most) == [least + most]
    message = f'weight", which would wrap in {dtype.__name__}'
    with pytest.raises(ValueError, match=message):
        summed(most, 1)
    if least < 0:
        with pytest.raises(ValueError, match=message):
            summed(least, -1)
