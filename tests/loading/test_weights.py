import json
import pickle

import numpy as np
import pytest
import scipy.stats

import graphpad as gp

from helpers import assert_same, compilations, loops, molecules, numbered, real_ids

DATA = molecules(40)
BUDGET = gp.Budget(9, nodes=64, edges=96)
WEIGHTS = np.arange(40) % 4


def drawn(plan):
    return plan.ids[plan.ids >= 0]


@pytest.mark.parametrize("packing", ["tight", "arrival", "thorough"])
def test_graphs_are_drawn_in_proportion(packing):
    plan = gp.plan(DATA, BUDGET, seed=0, weights=WEIGHTS, epoch_size=30_000, packing=packing)
    counts = np.bincount(drawn(plan), minlength=40)
    assert not counts[WEIGHTS == 0].any()
    assert scipy.stats.chisquare(counts[WEIGHTS > 0], 500 * WEIGHTS[WEIGHTS > 0]).pvalue > 0.01
    assert len(np.unique(plan.ids[:40])) > 25  # Copies of a graph do not come together.
    rows = DATA.sizes["nodes"][drawn(plan)].sum()
    assert plan.occupancy["nodes"] == pytest.approx(rows / (64 * len(plan)))


def test_batches_hold_the_drawn_graphs():
    loader = gp.Loader(DATA, BUDGET, seed=0, weights=WEIGHTS)
    rows = [ids[ids >= 0] for ids in loader.plan(0).ids]
    assert sum(map(len, rows)) == 40
    assert_same(list(loader), [gp.batch([DATA[i] for i in ids], BUDGET) for ids in rows])
    with pytest.raises(ValueError, match=r"has graph \d+ \d times.*predict"):
        gp.collect([b.globals for b in loader.epoch(0)], loader.plan(0), DATA, missing=0)


def test_an_epoch_size_alone_takes_distinct_graphs():
    loader = gp.Loader(DATA, BUDGET, seed=0, epoch_size=15)
    epochs = [set(real_ids(loader)) for _ in range(30)]
    assert {len(epoch) for epoch in epochs} == {15}
    assert set.union(*epochs) == set(range(40))
    assert real_ids(gp.Loader(DATA, BUDGET, epoch_size=15)) == list(range(15))


def test_weights_of_any_scale_and_oversize_graphs():
    data, budget = numbered([1, 9, 1, 1]), gp.Budget(4, nodes=4, edges=0)
    weights = [1e308, 1e308, 1e308, 0]
    plan = gp.plan(data, budget, seed=0, weights=weights, epoch_size=50, skip_oversize=True)
    assert (set(drawn(plan)), len(drawn(plan)), plan.skipped.tolist()) == ({0, 2}, 50, [1])


def test_resuming_and_pickling():
    weights = WEIGHTS.astype(np.float64)
    loader = gp.Loader(DATA, BUDGET, seed=0, weights=weights, epoch_size=70)
    weights[:] = 1  # The loader has its own copy.
    batches = iter(loader.epoch(3))
    next(batches), next(batches)
    position = json.loads(json.dumps(loader.position()))
    resumed = gp.Loader(DATA, BUDGET, seed=0, weights=WEIGHTS.tolist(), epoch_size=70)
    assert resumed.restore(position) == (3, 2)
    assert_same(list(pickle.loads(pickle.dumps(resumed))), list(batches))

    plain = gp.Loader(DATA, BUDGET, seed=0)
    assert not {"weights", "epoch_size"} & plain.position().keys()
    with pytest.raises(ValueError, match="weights was '40 numbers, .*' and is now None"):
        plain.restore(position)
    with pytest.raises(ValueError, match="epoch_size was None and is now 70"):
        resumed.restore(plain.position())
    with pytest.raises(ValueError, match="weights was"):
        gp.Loader(DATA, BUDGET, seed=0, weights=weights, epoch_size=70).restore(position)


@pytest.mark.parametrize("resident", [False, True])
def test_one_compilation_over_all_epochs(resident):
    def step(count, batch):
        return count + batch.num_real, batch.num_real

    loader, count = gp.Loader(DATA, BUDGET, seed=0, weights=WEIGHTS, epoch_size=300), 0
    with compilations() as seen:
        for epoch in range(6):
            count, _ = loader.scan(step, count, epoch, resident=resident)
    assert len({len(loader.plan(epoch)) for epoch in range(6)}) > 1
    assert (count, len(loops(seen))) == (1800, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": WEIGHTS[1:]}, "39 weights and 40 graphs"),
        ({"weights": -WEIGHTS}, "graph 1 has the weight -1.0"),
        ({"weights": np.where(WEIGHTS == 2, np.nan, 1)}, "graph 2 has the weight nan"),
        ({"weights": 0 * WEIGHTS}, "none can be drawn"),
        ({"weights": WEIGHTS[:, None]}, "a vector of numbers"),
        ({"weights": ["1"] * 40}, "a vector of numbers"),
        ({"weights": WEIGHTS, "seed": None}, "need a seed"),
        ({"epoch_size": 41}, "only 40 graphs.*weights="),
        ({"epoch_size": 0}, "at least 1"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gp.Loader(DATA, BUDGET, **{"seed": 0} | options)
