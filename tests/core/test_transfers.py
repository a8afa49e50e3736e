"""Nothing changes its value on the way to a device."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphpad as gp
from graphpad._core.arrays import aligned_empty

from helpers import assert_same

BUDGET = gp.Budget(3, nodes=4, edges=2)
AT = np.int32([[0, 0]])


def graph_with(values):
    return gp.Graph.from_edges([0], [0], 1, nodes=values)


def mixed(values):
    """A graph whose sizes are on a device, and whose features are not."""
    return graph_with(values).replace(senders=jnp.int32([0]))


def unchanged(state, batch):
    return state, None


def scanned(values, resident):
    loader = gp.Loader(gp.Dataset(graph_with(values)), BUDGET)
    return loader.scan(lambda state, batch: (state, batch.nodes), None, 0, resident=resident)[1]


TRANSFERS = {
    "to_bcoo": lambda x: gp.Coo(AT, x, [1, 1]).to_bcoo().data,
    "Coo.to_dense": lambda x: gp.Coo(jnp.asarray(AT), x, [1, 1]).to_dense()[0],
    "Coo.to_ragged": lambda x: gp.Coo(jnp.asarray(AT), x, [1, 1]).to_ragged().values,
    "Coo.stack": lambda x: gp.Coo.stack([gp.Coo(jnp.asarray(AT), x, [1, 1])]).values,
    "ragged_to_coo": lambda x: gp.ragged_to_coo(gp.Ragged(x, [jnp.int32([0, 1])])).values,
    "masked_mean": lambda x: gp.masked_mean(x, jnp.array([True])),
    "pool": lambda x: gp.pool(mixed(None), "nodes", x),
    "to_dense": lambda x: gp.to_dense(graph_with(None), "nodes", (x, jnp.ones(1))).values[0],
    "pad": lambda x: gp.pad(mixed(x), BUDGET).nodes,
    "batch": lambda x: gp.batch([mixed(x), mixed(x)], BUDGET).nodes,
    "select": lambda x: gp.select(graph_with(x), {"nodes": jnp.array([True])}, BUDGET).nodes,
    "add_self_loops": lambda x: gp.add_self_loops(mixed(x)).nodes,
    "stacked to_jraph": lambda x: gp.interop.to_jraph(gp.stack([mixed(x)])).nodes,
    "cond operand": lambda x: gp.cond(jnp.array(True), lambda v: v, lambda v: v, x),
    "cond result": lambda x: gp.cond(jnp.array(True), lambda: x, lambda: x),
    "to_device": lambda x: gp.Dataset(graph_with(x)).to_device().graph.nodes,
    "take": lambda x: gp.take(gp.Dataset(graph_with(x)), jnp.array([0]), BUDGET).nodes,
    "device=": lambda x: (
        next(iter(gp.Loader(gp.Dataset(graph_with(x)), BUDGET, device=jax.devices()[0]))).nodes
    ),
    "streamed scan": lambda x: scanned(x, resident=False),
    "resident scan": lambda x: scanned(x, resident=True),
    "to_dense_pairs": lambda x: gp.to_dense_pairs(mixed(None), "edges", x, reduce="max").values,
    "state": lambda x: gp.Loader(gp.Dataset(graph_with(None)), BUDGET).scan(unchanged, x, 0)[0],
    "scalar state": lambda x: gp.Loader(gp.Dataset(graph_with(None)), BUDGET).scan(
        unchanged, x[0], 0
    )[0],
}


@pytest.mark.parametrize("name", TRANSFERS)
def test_a_value_arrives_or_is_refused(name):
    transfer = TRANSFERS[name]
    for values, message in (
        (np.int64([2**32 + 5]), "4294967301.*would wrap"),
        (np.uint64([2**32 + 5]), "4294967301.*would wrap"),
        (np.float64([-1e40]), r"-1e\+40.*would become infinite"),
        (np.complex128([1e40j]), r"1e\+40.*would become infinite"),
    ):
        with pytest.raises(ValueError, match=message):
            transfer(values)
    for values in (np.float32([1.5]), np.array([1.5], ">f4"), np.array([1.5], ">f8")):
        assert np.asarray(transfer(values)).ravel()[0] == 1.5


def test_what_is_infinite_already_or_only_rounds_is_moved():
    largest = float(np.finfo(np.float32).max)
    values = np.array([np.inf, -np.inf, np.nan, 1e-60, largest * (1 + 1e-9)])
    data = gp.Dataset(gp.Graph.from_edges([], [], 5, nodes=values))
    assert_same(data.to_device().graph.nodes, np.float32([np.inf, -np.inf, np.nan, 0, largest]))
    with pytest.raises(ValueError, match=r'"nodes" holds 1e\+40'):
        gp.Dataset(data.graph.replace(nodes=np.append(values[:4], [1e40]))).to_device()
    with jax.enable_x64():
        assert gp.Dataset(graph_with([1e40])).to_device().graph.nodes[0] == 1e40


def test_big_endian_features_become_native_on_the_way_in():
    def graph(order):
        x = np.array([1.5, 2.5], f"{order}f4")
        features = {"x": x, "ragged": gp.Ragged(x, [[0, 2, 2]]), "coo": gp.Coo([[0], [1]], x, [2])}
        ends = np.array([[0], [1]], f"{order}i4")
        return gp.Graph.from_edges(*ends, 2, nodes=features)

    assert_same(gp.batch([graph(">"), graph("<")]), gp.batch([graph("<")] * 2))
    assert gp.LeafSpec(dtype=">f4") == gp.LeafSpec(dtype=np.float32)
    unchecked = jax.tree.map(lambda x: x.astype(x.dtype.newbyteorder(">")), graph("<"))
    step = jax.jit(lambda batch: batch.nodes["x"].sum())
    for source in (graph("<"), graph(">"), unchecked):
        data = gp.Dataset(source)
        assert [step(batch) for batch in gp.Loader(data, gp.find_budget(data, 1))] == [4]


def with_nodes(values, n_node=None):
    return gp.Graph.from_edges([], [], n_node or len(values), nodes=values)


def loader_of(graph, **options):
    data = gp.Dataset(graph)
    return gp.Loader(data, gp.find_budget(data, 1), **options)


def budget_for(graph):
    return gp.Budget(graph.num_graphs + 1, nodes=len(graph.nodes) + 1, edges=0)


def sampled(graph, **options):
    sampler = gp.NodeSampler(graph, np.arange(len(graph.nodes)), [1], len(graph.nodes))
    return gp.Loader(sampler, sampler.budget(), **options)


MOVES = {
    "to_device": lambda g: gp.Dataset(g).to_device(),
    "pool": lambda g: gp.pool(jax.device_put(g.replace(nodes=None)), "nodes", g.nodes),
    "pad": lambda g: gp.pad(g.replace(senders=jnp.int32([])), budget_for(g)),
    "state": lambda g: loader_of(graph_with(None)).scan(unchanged, g.nodes, 0),
    "take": lambda g: gp.take(gp.Dataset(g), jnp.array([0]), budget_for(g)),
    "device=": lambda g: list(loader_of(g, device=jax.devices()[0], numpy_only=True)),
    "streamed": lambda g: loader_of(g, numpy_only=True).scan(unchanged, 0, 0, resident=False),
    "resident": lambda g: loader_of(g).scan(unchanged, 0, 0, resident=True),
    "scan_epoch": lambda g: gp.scan_epoch(unchanged, 0, gp.Dataset(g), loader_of(g).plan(0)),
    "sampler": lambda g: sampled(g).scan(unchanged, 0, 0),
}
NUMPY_BATCHES = {
    "loop": lambda g, **only: next(iter(loader_of(g, **only))).nodes,
    "prefetch": lambda g, **only: next(iter(loader_of(g, prefetch=1, **only))).nodes,
    "index": lambda g, **only: loader_of(g, **only).epoch(0)[0].nodes,
    "example": lambda g, **only: loader_of(g, **only).example().nodes,
    "predict": lambda g, **only: loader_of(g, **only).predict(lambda b: b.nodes, "nodes"),
    "pickle": lambda g, **only: pickle.loads(pickle.dumps(loader_of(g, **only))).example().nodes,
    "sampler": lambda g, **only: sampled(g, **only).example().nodes,
    "pack": lambda g, **only: next(gp.pack([g], budget_for(g), **only)).nodes,
    "take": lambda g, **only: gp.take(gp.Dataset(g), [0], budget_for(g), **only).nodes,
}
TIMES = np.array([1700000001.0, 1700000050.0])


@pytest.mark.parametrize("way", NUMPY_BATCHES)
@pytest.mark.parametrize(
    ("values", "fate"),
    [
        (np.array([2**40 + 1, 2**41 + 1]), "wrap"),
        (np.array([1, 1e40]), "infinite"),
        (TIMES, "merge"),
    ],
)
def test_numpy_batches_hold_nothing_that_jit_would_ruin(way, values, fate):
    nodes_of, graph = NUMPY_BATCHES[way], with_nodes(values)
    with pytest.raises(ValueError, match=f'"nodes" .*{fate}.*numpy_only=True'):
        nodes_of(graph)
    assert_same(nodes_of(graph, numpy_only=True)[:2], values)
    with jax.enable_x64():
        assert_same(nodes_of(graph)[:2], values)


def test_only_the_values_that_a_batch_holds_are_refused(tmp_path, monkeypatch):
    graph = with_nodes(np.array([0, 1, 2**40, 3]), [1] * 4)
    data, budget = gp.Dataset(graph), gp.Budget(2, nodes=2, edges=0)
    assert len(list(gp.Loader(data.subset([0, 1, 3]), budget))) == 2
    with pytest.raises(ValueError, match="would wrap"):
        list(gp.Loader(data.subset([0]), budget, fill={"nodes": 2**40}))

    monkeypatch.setattr("graphpad._loading.delivery.precision._MOST_MAPPED_BYTES", 0)
    data.save(tmp_path)
    for batches in (gp.Loader(gp.Dataset.open(tmp_path), budget), gp.pack(data, budget)):
        seen = []
        with pytest.raises(ValueError, match='"nodes" holds 1099511627776'):
            seen.extend(batches)
        assert [batch.nodes.tolist() for batch in seen] == [[0, 1]]


@pytest.mark.parametrize("move", MOVES)
def test_floats_that_would_merge_are_never_moved(move):
    with pytest.raises(ValueError, match="from 1700000001.0 to 1700000050.0.*steps of 128.*offset"):
        MOVES[move](with_nodes(TIMES))


UNIFORM = np.random.default_rng(0).random((3000, 3))
SWAMPED = {
    "positions": 5.4e6 + 5 * UNIFORM[:20],
    "one coordinate": np.array([0, 5.4e6, 0]) + 5 * UNIFORM,
    "energies": np.array([-1234567.891, -1234567.902]),
    "with gaps": np.where(UNIFORM[:, 0] < 0.1, np.nan, 1.7e9 + 600 * UNIFORM[:, 1]),
    "with zeros": np.where(UNIFORM[:, 0] < 0.5, 0, 1.7e9 + 600 * UNIFORM[:, 1]),
    "one row": TIMES[None],
    "tiny": np.array([1e-60, 3e-60]),
}
ORDINARY = {
    "any scale": UNIFORM * [1e-20, 1, 1e20],
    "constant": np.full((9, 2), 1700000001.1),
    "a constant column": np.array([1700000001.1, 0, 0]) + UNIFORM * [0, 1, 1],
    "constant but for rounding": (1e12 + 0.1) * (1 + 1e-15 * UNIFORM),
    "counts from a solver": np.array([92.999992045098, 93.000015087801]),
    "unit norms": 1 + 1e-7 * UNIFORM,
    "a flat sheet": np.array([0, 0, 20.1]) + UNIFORM * [10, 10, 1e-5],
    "total energies": -406757.59 + 30 * UNIFORM[:, 0],
    "times of a year": 1.7e9 + 3e7 * UNIFORM[:, 0],
    "exact in float32": np.array([5400000.0, 5400000.5]),
    "a radial basis": np.exp(-((UNIFORM[:, :1] - np.arange(20)) ** 2)),
    "two close values and padding": np.array([-1234.5678, -1234.5679, 0]),
    "all missing": np.full(4, np.nan),
    "missing and infinite": np.array([[np.nan, np.inf], [np.nan, 100.1], [np.nan, -np.inf]]),
}


@pytest.mark.parametrize("move", [MOVES["to_device"], NUMPY_BATCHES["example"]])
def test_rounding_is_judged_against_the_spread(move):
    for values in SWAMPED.values():
        with pytest.raises(ValueError, match="would merge"):
            move(with_nodes(values))
    for values in ORDINARY.values():
        move(with_nodes(values))


@pytest.mark.parametrize(
    "run",
    [
        lambda graph: list(loader_of(graph)),
        lambda graph: list(loader_of(graph, device=jax.devices()[0])),
        lambda graph: loader_of(graph).scan(unchanged, 0, 0),
        lambda graph: gp.take(gp.Dataset(graph), jnp.array([0]), budget_for(graph)),
        lambda graph: list(gp.pack(gp.unbatch(graph), gp.Budget(2, nodes=2, edges=0), lookahead=1)),
    ],
)
def test_the_spread_is_that_of_most_graphs_and_never_of_one_batch(run):
    sites = 5.4e6 + 1000 * np.arange(10)[:, None]
    with pytest.raises(ValueError, match="would merge"):
        run(with_nodes((sites + np.array([0, 0.2])).ravel(), [2] * 10))
    steps = np.array([[0, 0.2]] + [[0, 500.1]] * 9)
    run(with_nodes((sites + steps).ravel(), [2] * 10))


KEPT = {
    "to_device": lambda x: gp.Dataset(with_nodes(x)).to_device().graph.nodes,
    "to_bcoo": lambda x: gp.Coo(np.arange(len(x))[:, None], x, [len(x)]).to_bcoo().data,
    "state": lambda x: loader_of(graph_with(None)).scan(unchanged, x, 0, stop=0, donate=True)[0],
}


@pytest.mark.parametrize("name", KEPT)
def test_a_later_write_does_not_show_on_the_device(name):
    values = aligned_empty((64,), np.dtype(np.float32))  # JAX on a CPU would share such an array.
    values[:] = 0
    moved = KEPT[name](values)
    values += 1
    assert not np.asarray(moved).any()
    assert KEPT[name](np.ones(2, jnp.bfloat16)).dtype == jnp.bfloat16
