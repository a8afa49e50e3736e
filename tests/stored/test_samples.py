"""Saved positions resume into these samples, plans and budgets, so none of them may ever change."""

import hashlib
import pickle

import jax
import numpy as np
import pytest

import graphpad as gp

from helpers import ROOT, assert_same


def graph():
    """Synthetic, from one of the random streams that NumPy has frozen."""
    rng = np.random.RandomState(0)

    def edges(count, senders, receivers):
        ends = (gp.Index(rng.randint(200, size=count) ** 2 // 200, x) for x in (senders, receivers))
        return gp.EdgeSet(count, *ends, np.arange(count))

    lengths = rng.randint(4, size=200)
    words = gp.Ragged.from_lengths(np.arange(lengths.sum()), [lengths])
    sets = {"a": gp.NodeSet(200, np.arange(200)), "b": gp.NodeSet(200, words)}
    sets |= {"aa": edges(2000, "a", "a"), "ab": edges(900, "a", "b"), "ba": edges(900, "b", "a")}
    return gp.Graph(sets)


def events():
    rng = np.random.RandomState(1)
    edges = {"t": 50 + rng.randint(100, size=3000), "w": rng.randint(9, size=3000)}
    ends = rng.randint(100, size=(2, 3000)) ** 2 // 100
    return gp.Graph.from_edges(*ends, 100, nodes={"t": rng.randint(50, size=100)}, edges=edges)


def digest(tree):
    leaves = [np.asarray(leaf, "<i4") for leaf in jax.tree.leaves(tree)]
    parts = [str(leaf.shape).encode() + leaf.tobytes() for leaf in leaves]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:8]


SAMPLERS = {
    "nodes": lambda: gp.NodeSampler(graph(), range(50), [3, 2], 8, name="a"),
    "disjoint": lambda: gp.NodeSampler(graph(), range(50), [60, -1], 8, name="b", disjoint=True),
    "links": lambda: gp.LinkSampler(graph(), range(50), [3, 2], 8, name="aa", negatives=2),
    "pairs": lambda: gp.LinkSampler(
        graph(),
        gp.split_edges(graph(), {"test": 0.05}, name="ab", reverse="ba", seed=3)[1]["test"],
        [3, 2],
        8,
        name="ab",
        reverse="ba",
    ),
    "time": lambda: gp.LinkSampler(events(), range(50), [3, 2], 8, time="t", window=90),
    "latest": lambda: gp.LinkSampler(events(), range(50), [3], 8, time={"edges": "t"}, latest=True),
    "weight": lambda: gp.LinkSampler(events(), range(50), [3, 2], 8, weight="w"),
}


def digests(sampler):
    budgets = sampler.budget(), sampler.budget(0.3), sampler.budget(0.9, trials=20)
    loaders = [
        gp.Loader(sampler, budgets[0]),
        gp.Loader(sampler, budgets[1], seed=5, shards=3),
        gp.Loader(sampler, budgets[2], seed=5, weights=np.arange(len(sampler)), epoch_size=20),
    ]
    return [digest([*map(what_was_drawn, loader.epoch(2))]) for loader in loaders]


def what_was_drawn(batch):
    """The digests leave out the features that links bring, which their ids decide."""
    pairs = jax.tree.leaves_with_path(batch)
    return [leaf for path, leaf in pairs if "seeds/edge" not in jax.tree_util.keystr(path)]


DIGESTS = {
    "nodes": ["a4ce7ebd", "7d1a2107", "eee06f11"],
    "disjoint": ["4cc615e5", "81155a21", "23eecb6e"],
    "links": ["ba4addf2", "5f70fe18", "8a667f7c"],
    "pairs": ["91dccd07", "6274ffe1", "77d05c2d"],
    "time": ["dbc4c2b5", "17f4e9fc", "e5283992"],
    "latest": ["844bf092", "a620f554", "6160536e"],
    "weight": ["0ddabf62", "9b7a6245", "02a64764"],
}
POSITION = {
    "version": 1,
    "epoch": 0,
    "step": 1,
    "graph": "6b114a509b0c24cb",
    "seeds": '3 in "edges", eb4e0318aca86749',
    "fanouts": {"edges": [1]},
    "batch_size": 1,
    "disjoint": False,
    "negatives": 1,
    "reverse": None,
    "budget": {"graphs": 2, "sets": {"edges": 3, "nodes": 6, "seeds": 2}, "min_per_graph": {}},
    "seed": 1,
    "shards": None,
    "packing": "tight",
    "skip_oversize": False,
    "drop_remainder": False,
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_samples_never_change(name):
    assert digests(SAMPLERS[name]()) == DIGESTS[name]


def test_a_saved_position_and_a_pickled_loader_still_resume():
    ring = gp.Graph.from_edges([0, 1, 2, 3], [1, 2, 3, 0], 5, nodes=np.arange(5))
    sampler = gp.LinkSampler(ring, [0, 1, 2], [1], 1)
    loader = gp.Loader(sampler, sampler.budget(), seed=1)
    assert loader.restore(POSITION) == (0, 1)
    pickled = pickle.loads((ROOT / "tests/stored/pickles/sampler_loader.pickle").read_bytes())
    assert pickled.position() == POSITION
    assert_same(list(pickled.epoch(0, start=1)), list(loader))
