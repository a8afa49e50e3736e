import numpy as np
import pytest

from helpers import run_on_hosts

SCRIPT = """
from graphpad._loading.sources import cutter
from helpers import numbered

gathered, held_rows = set(), cutter.held_rows
def spy(sizes, ids, limits):
    gathered.update(ids[ids >= 0].tolist())
    return held_rows(sizes, ids, limits)
cutter.held_rows = spy

def step(total, batch):
    pooled = gp.pool(batch, "nodes", batch.nodes)
    return total * 0.5 + gp.masked_mean(pooled, gp.mask(batch)), pooled

data = numbered([3] * 15, [2] * 15)  # five batches of three
awkward = {"label": np.float32([np.nan] * 15), "weight": np.arange(15) / 7}
data = gp.Dataset(data.graph.replace(globals=awkward))
mesh = jax.sharding.Mesh(jax.devices(), ("data",))
sharding = jax.NamedSharding(mesh, jax.P("data"))
loader = gp.Loader(data, gp.Budget(5, nodes=10, edges=8), seed=0, sharding=sharding)
own = gp.Loader(data, gp.Budget(5, nodes=10, edges=8), sharding=jax.NamedSharding(mesh, jax.P()),
                fill={"globals": {"label": np.nan}})
total, outputs = 0.0, []
for batch in loader.epoch(0):
    total, pooled = jax.jit(step)(total, batch)
    outputs.append(pooled)
with jax.transfer_guard("disallow"):
    streamed, stacked = loader.scan(step, 0.0, 0, resident=False)
own_graphs = sorted(gathered)
scanned, _ = loader.scan(step, 0.0, 0, resident=True)

many = numbered([1, 2, 5] * 50)
buckets = [gp.Budget(3, nodes=n, edges=0, max_per_graph={"nodes": n}) for n in (2, 5)]
long = gp.Loader(many, buckets, seed=0, sharding=sharding)  # It moves by chunks.
predicted = long.predict(lambda batch: batch.globals).tolist()

def add_weights(state, batch):
    return {**state, "sum": state["sum"] + batch.globals["weight"].sum()}, None

state = {"sum": np.float64(0.1), "best": np.nan, "key": jax.random.key(0)}
weights = [float(own.scan(add_weights, state, 0)[0]["sum"])]
weights += [0.1 + sum(float(np.asarray(b.globals["weight"]).sum()) for b in own)]

from samples import random_graph, seeds_in
sampler = gp.NodeSampler(random_graph(40, 300), range(19), [2], 2)
sampled = gp.Loader(sampler, sampler.budget(), seed=0, sharding=sharding)
def add_edges(total, batch):
    return total + batch.edges.sum(), None
drawn = [int(sampled.scan(add_edges, 0, 1, resident=r)[0]) for r in (False, True)]
print("RESULT", json.dumps({
    "weights": weights,
    "predicted": predicted,
    "drawn": drawn,
    "seeds": sampled.predict(lambda batch: seeds_in(batch)["id"]).tolist(),
    "steps": len(outputs),
    "totals": [float(total), float(scanned), float(streamed)],
    "pooled": [gp.collect(x, loader.plan(0), data).tolist() for x in (outputs, stacked)],
    "gathered": own_graphs,
}))
"""


@pytest.mark.slow
def test_two_processes_get_the_result_of_one():
    (single,), hosts = run_on_hosts(SCRIPT, 1), run_on_hosts(SCRIPT, 2)
    assert single["pooled"] == [[9 * i + 3 for i in range(15)]] * 2
    for host in hosts:
        assert host["predicted"] == list(range(150))
        assert (host["seeds"], host["drawn"]) == (list(range(19)), single["drawn"][:1] * 2)
        assert (host["steps"], host["pooled"]) == (2, single["pooled"])
        np.testing.assert_allclose(host["totals"], single["totals"][0], rtol=1e-6)
        np.testing.assert_allclose(host["weights"], [15.1, 15.1], rtol=1e-6)
    assert sorted(hosts[0]["gathered"] + hosts[1]["gathered"]) == list(range(15))


MANY_STEPS = """
from helpers import numbered

sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("data",)), jax.P("data"))
budget = gp.Budget(3, nodes=11, edges=0)
loader = gp.Loader(numbered([1, 2, 5] * 200), budget, seed=0, sharding=sharding)
alone = lambda batch: batch.globals
together = jax.jit(lambda batch: batch.globals + (batch.globals.min() > 600).astype(np.int32))
print("RESULT", json.dumps([loader.predict(fn).tolist() for fn in [alone, together] * 3]))
"""


@pytest.mark.slow
def test_many_steps_that_exchange_values_do_not_block_each_other():
    for host in run_on_hosts(MANY_STEPS, 2):
        assert host == [list(range(600))] * 6
