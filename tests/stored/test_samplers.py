"""Samplers of the second release that leaked, or that have to ask, still resume.

That release wrote `samplers.pickle`, from `RELEASED` without the arguments that it lacked. For each
sampler it holds a position, the pickled loader, and the batches that were left. Never write it
again.
"""

import pickle
from pathlib import Path

import jax
import numpy as np
import pytest

import graphpad as gp

from helpers import assert_same
from samples import pairs_of, seeds_in

BUYS = np.random.RandomState(0).randint(30, size=(60, 2))


def shop(**turned):
    sets = {name: gp.NodeSet(30, {"id": np.arange(30, dtype=np.int8)}) for name in ("user", "item")}
    for name, pairs in {"buys": BUYS, **turned}.items():
        ends = gp.Index(pairs[:, 0], "user"), gp.Index(pairs[:, 1], "item")
        sets[name] = gp.EdgeSet(len(pairs), *(ends if name == "buys" else ends[::-1]))
    return gp.Graph(sets)


def held_out():
    rest, held = gp.split_edges(shop(), {"valid": 0.4, "test": 0.4}, name="buys")
    return rest, held["test"]


RELEASED = {
    "a mirror": (lambda: (shop(rev=BUYS[::-1]), None), {}),
    "two parts": (held_out, {}),
    "an overlap": (lambda: (shop(rev=BUYS[10:]), None), {"reverse": ()}),
    "some edges": (lambda: (shop(), np.vstack([BUYS[:12], 29 - BUYS[:12]])), {"hide": True}),
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_position_with_a_measured_budget_and_a_pickle_still_resume(name):
    stored = pickle.loads(
        Path(__file__).with_name("pickles").joinpath("samplers.pickle").read_bytes()
    )
    (position, pickled, expected), (arguments, options) = stored[name], RELEASED[name]
    sampler = gp.LinkSampler(*arguments(), [3, 3], 12, name="buys", negatives=2, **options)
    loader = gp.Loader(sampler, sampler.budget(0.5), seed=0)
    assert loader.restore(position) == (0, 1)
    assert pickled.position() == position
    for batches in (list(loader), list(pickled.epoch(0, start=1))):
        assert_same([seeds_in(x)["id"] for x in batches], [seeds_in(x)["id"] for x in expected])
        if options:
            assert_same(jax.tree.leaves(batches), jax.tree.leaves(expected))
        for batch in map(gp.unpad, batches) if name == "a mirror" else ():
            assert not set(pairs_of(batch, "seeds")) & {x[::-1] for x in pairs_of(batch, "rev")}
