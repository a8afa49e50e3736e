"""Nothing changes its value on the way to a device."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphpad as gp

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
        gp.Dataset(data.graph.replace(nodes=np.append(values[:4], 1e40))).to_device()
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
