import numpy as np
import pytest

import graphpad as gp

from helpers import assert_same, molecules, numbered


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
