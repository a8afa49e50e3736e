"""A second kind of batch source, which the loader and the scan have never heard of."""

import dataclasses
import json
import pickle
from typing import NamedTuple

import jax
import numpy as np
import pytest

import graphpad as gp
from graphpad._core.graphs.graph import Padding, with_padding
from graphpad._core.transfer import device_put, transferable
from graphpad._loading.sources.interface import source_for
from graphpad._planning.order import Ordering

from helpers import assert_same, mesh_of

BUDGET = gp.Budget(2, nodes=4)


class Windows(NamedTuple):
    """A series, in which every three consecutive values are the nodes of a graph."""

    values: np.ndarray


def window(values, row):
    """The first number in a row says where its window starts. With -1, the batch is all padding."""
    nodes = values[row[0] + np.arange(3, dtype=np.int32)]
    graph = gp.Graph({"nodes": gp.NodeSet(3, nodes)})
    num_real = (row[0] >= 0).astype(np.int32)
    return gp.pad(with_padding(graph, Padding(num_real, np.asarray(False))), BUDGET)


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class WindowsOnDevice:
    values: jax.Array

    def batch(self, row):
        return window(self.values, row)


class WindowSource:
    def __init__(self, data, budgets, fill, function):
        self.values, self.count = data.values, len(data.values) - 2

    def plan(self, epoch, options):
        starts = Ordering.of(options.seed, epoch, None).rng.permutation(self.count).tolist()
        starts += [-1] * (-self.count % (options.shards or 1))
        rows = np.int32([[start, -1] for start in starts])
        steps = rows.reshape(-1, options.shards, 2) if options.shards else rows
        return gp.Plan(steps, BUDGET, {"nodes": 0.75}, np.int32([]), np.int32([]))

    def check_plan(self, plan):
        if plan.ids.max() >= self.count:
            raise ValueError("the plan is for a longer series")

    def batches_per_epoch(self, options):
        return self.count

    def host_batches(self, rows, budget):
        for step in rows:
            if step.ndim == 1:
                yield window(self.values, step)
            else:
                yield gp.stack([window(self.values, row) for row in step])

    def stacked_batches(self, rows, budget, *, narrow):
        return gp.stack(self.host_batches(rows, budget))

    def bytes_to_move(self):
        return self.values.nbytes

    def on_device(self, target):
        return device_put(WindowsOnDevice(transferable(self.values, "values")), target)

    def fingerprint(self):
        return {"windows": self.count, "shape": self.values.shape}


source_for.register(Windows, WindowSource)

SERIES = Windows(np.arange(9, dtype=np.float32) ** 2)


def record(count, batch):
    return count + 1, batch


def test_a_loader_delivers_resumes_and_pickles_it():
    loader = gp.Loader(SERIES, BUDGET, seed=3, prefetch=1)
    batches = list(loader.epoch(1))
    found = sorted(batch.nodes.tolist() for batch in batches)
    assert found == [[i**2, (i + 1) ** 2, (i + 2) ** 2, 0] for i in range(7)]

    next(iter(loader.epoch(1, start=2)))
    other = gp.Loader(SERIES, BUDGET, seed=3)
    assert other.restore(json.loads(json.dumps(loader.position()))) == (1, 3)
    assert_same(list(pickle.loads(pickle.dumps(other))), batches[3:])
    with pytest.raises(ValueError, match="windows was 7 and is now 6"):
        gp.Loader(Windows(SERIES.values[1:]), BUDGET, seed=3).restore(loader.position())


@pytest.mark.parametrize("mesh", [None, "Auto", "Explicit"])
@pytest.mark.parametrize("resident", [False, True])
def test_a_scan_sees_the_batches_of_the_host(mesh, resident):
    sharding = mesh and jax.NamedSharding(mesh_of(mesh), jax.P("data"))
    loader = gp.Loader(SERIES, BUDGET, seed=3, sharding=sharding)
    expected = jax.tree.map(lambda *leaves: np.stack(leaves), *loader.epoch(0))
    count, seen = loader.scan(record, 0, 0, resident=resident)
    assert count == (2 if mesh else 7)
    assert seen.num_real.sum() == 7
    assert_same(seen, expected)
    assert_same(gp.scan_epoch(record, 0, SERIES, loader.plan(0), sharding=sharding)[1], expected)


def test_the_source_checks_a_plan_that_the_user_brings():
    plan = gp.Loader(SERIES, BUDGET, seed=3).plan(0)
    with pytest.raises(ValueError, match="for a longer series"):
        gp.scan_epoch(record, 0, Windows(SERIES.values[1:]), plan)


def test_outputs_are_collected_only_from_a_source_that_says_where_they_go():
    loader = gp.Loader(SERIES, BUDGET)
    with pytest.raises(TypeError, match="predict needs a Dataset or a sampler, got Windows"):
        loader.predict(lambda batch: batch.n_node)
    with pytest.raises(TypeError, match="collect needs a Dataset or a sampler, got Windows"):
        gp.collect([batch.n_node for batch in loader], loader.plan(0), SERIES)


def test_a_source_that_breaks_the_protocol_is_refused(monkeypatch):
    monkeypatch.setattr(WindowSource, "fingerprint", lambda _: {"step": 4, "seed": 7})
    with pytest.raises(ValueError, match=r"position's keys \['seed', 'step'\]"):
        gp.Loader(SERIES, BUDGET, seed=3).position()
    unsharded = gp.Loader(SERIES, BUDGET, seed=3).plan(0)
    monkeypatch.setattr(WindowSource, "plan", lambda *_: unsharded)
    with pytest.raises(ValueError, match="a Windows cannot be loaded with shards=2"):
        gp.Loader(SERIES, BUDGET, seed=3, shards=2)
