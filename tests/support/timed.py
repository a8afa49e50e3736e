"""Synthetic graphs with times and weights, and a plain check of a sample that is drawn by them."""

import collections
import math
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import graphpad as gp

from samples import pairs_of

# Each turns small integers into times that 32 bits cannot tell apart, but for the first. It also
# has the length of a step, as an age.
CLOCKS = {
    "int8": (np.int8, 1),
    "int64": (lambda steps: np.int64(steps) + 2**60, 1),
    "negative": (lambda steps: np.int64(steps) * 3 - 2**44 - 7, 3),
    "float64": (lambda steps: 2.0**31 + (np.int64(steps) - 5) * 2.0**-21, 2.0**-21),
    "days": (lambda steps: (np.int64(steps) - 5).astype("M8[D]"), 86400),
    "nanoseconds": (lambda steps: (np.int64(steps) + 17 * 10**17 - 5).astype("M8[ns]"), 1e-9),
}
STEPS = 10
WEIGHTS = np.float32([0, 1e-9, 1, 3, 1e9])


class Timed(NamedTuple):
    """A sampler's arguments, with all times in steps. Each edge is `(sender, receiver, id)`."""

    sizes: dict
    ends: dict
    edges: dict
    steps: dict
    weights: dict
    clock: str
    ids: np.ndarray
    seed_steps: np.ndarray
    fanouts: dict
    batch_size: int
    options: dict

    @property
    def is_links(self):
        return "negatives" in self.options

    def graph(self):
        def features(name, ids):
            found = {"id": np.int32(ids)}
            if name in self.steps:
                found["t"] = CLOCKS[self.clock][0](self.steps[name])
            return found | ({"w": self.weights[name]} if name in self.weights else {})

        sets = {x: gp.NodeSet(n, features(x, range(n))) for x, n in self.sizes.items()}
        for name, edges in self.edges.items():
            ends = map(gp.Index, edges.T, self.ends[name])
            sets[name] = gp.EdgeSet(len(edges), *ends, features(name, edges[:, 2]))
        return gp.Graph(sets)

    def sampler(self):
        as_times = CLOCKS[self.clock][0]
        options = self.options | {"seed_times": as_times(self.seed_steps)}
        options["time"] = {name: "t" if name in self.steps else None for name in self.all_sets()}
        options["weight"] = "w" if self.weights else None
        options["features"] = {"place": np.arange(len(self.ids), dtype=np.int32)}
        if options["window"] is not None:
            options["window"] = as_times(options["window"]) - as_times(0)
        kind = gp.LinkSampler if self.is_links else gp.NodeSampler
        return kind(self.graph(), self.ids, self.fanouts, self.batch_size, **options)

    def all_sets(self):
        return [*self.sizes, *self.edges]

    def link(self, place):
        """Its sender, its receiver, and when it happened."""
        if self.ids.ndim == 2:
            return *self.ids[place].tolist(), self.seed_steps[place]
        row = self.ids[place]
        step = self.steps["e0"][row] if "e0" in self.steps else self.seed_steps[place]
        return *self.edges["e0"][row, :2].tolist(), step

    def times_of(self, name, row):
        """Those of an edge and of its sender."""
        owners = (name, row), (self.ends[name][0], self.edges[name][row, 0])
        return [self.steps[own][i] for own, i in owners if own in self.steps]

    def is_eligible(self, name, row, place):
        now, window = self.seed_steps[place], self.options["window"]
        oldest, newest = (
            (0 if self.options["inclusive"] else 1),
            math.inf if window is None else window,
        )
        if not all(oldest <= now - step <= newest for step in self.times_of(name, row)):
            return False
        if name in self.weights and self.weights[name][row] == 0:
            return False
        if not (self.is_links and name in ("e0", "mirror") and self.fanouts[name][0]):
            return True
        sender, receiver, step = self.link(place)
        copies = {(sender, receiver) if name == "e0" else (receiver, sender)}
        if len(set(self.ends["e0"])) == 1:
            copies = {(sender, receiver), (receiver, sender)}
        is_then = name not in self.steps or self.steps[name][row] == step
        return not (is_then and tuple(self.edges[name][row, :2].tolist()) in copies)


@st.composite
def timed_cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**20)))
    sizes = {f"n{i}": int(rng.choice([4, 9, 25])) for i in range(rng.integers(1, 3))}
    ends = {"e0": rng.choice(list(sizes), 2).tolist()}
    # Two sets between the same nodes could be mirrors by chance.
    others = [[a, b] for a in sizes for b in sizes if sorted([a, b]) != sorted(ends["e0"])]
    if others:
        ends["e1"] = others[rng.integers(len(others))]
    edges = {}
    for name, into in ends.items():
        count = int(rng.choice([0, 6, 40, 250], p=[0.05, 0.15, 0.4, 0.4])) + (name == "e0")
        columns = [(rng.random(count) ** 2 * sizes[own]).astype(int) for own in into]
        edges[name] = np.stack([*columns, np.arange(count)], axis=1)
    rows = sizes | {name: len(own) for name, own in edges.items()}
    timed = [name for name in rows if rng.random() < 0.6] or ["e0"]
    steps = {name: rng.integers(STEPS, size=rows[name]) for name in timed}
    way = rng.choice(["uniform", "latest", "weight"])
    weights = {x: rng.choice(WEIGHTS, rows[x]) for x in edges if way == "weight"}
    if rng.random() < 0.5:
        order = rng.permutation(rows["e0"])
        ends["mirror"], edges["mirror"] = ends["e0"][::-1], edges["e0"][order][:, [1, 0, 2]]
        steps |= {"mirror": steps["e0"][order]} if "e0" in steps else {}

    hops, count = rng.integers(1, 4), rng.integers(1, 7)
    fanouts = {name: rng.choice([-1, 0, 1, 2, 2, 3], hops).tolist() for name in edges}
    window = rng.choice([None, None, 0, 2, 5])
    options = {"inclusive": rng.random() < 0.4, "window": window, "latest": way == "latest"}
    seed_steps = rng.integers(STEPS + 2, size=count)
    if draw(st.booleans()):
        options["name"] = ends["e0"][1]
        ids = rng.integers(sizes[options["name"]], size=count)
    else:
        options |= {"name": "e0", "negatives": int(rng.integers(4)), "hide": True}
        ids = rng.integers(rows["e0"], size=count)
        if "e0" in steps and rng.random() < 0.6:
            seed_steps = steps["e0"][ids]
        if rng.random() < 0.4:
            ids = edges["e0"][ids, :2]
    if ids.ndim == 1 and len(ids) == rows[options["name"]]:  # They must not look like a mask.
        ids, seed_steps = np.append(ids, 0), np.append(seed_steps, 3)
    nodes = [ids] if "negatives" not in options else ids.T if ids.ndim == 2 else edges["e0"][ids].T
    for name, own in zip(ends["e0"][-min(len(nodes), 2) :], nodes, strict=False):
        if name in steps:  # A seed's nodes must exist by then.
            np.minimum.at(steps[name], own, seed_steps)
    clock, batch_size = rng.choice(list(CLOCKS)), int(rng.integers(1, 5))
    return Timed(
        sizes, ends, edges, steps, weights, clock, ids, seed_steps, fanouts, batch_size, options
    )


def assert_is_timed_sample(case, graph):
    """Follow one unpadded graph of a batch from its seed outwards, with Python's sets."""
    seeds = graph.sets["seeds"]
    (place,), (is_thinned,) = seeds.features["place"], seeds.features["thinned"]
    rows = {name: graph.sets[name].features["id"].tolist() for name in case.all_sets()}
    for name, edges in case.edges.items():
        rows[name] = [edges[:, 2].tolist().index(number) for number in rows[name]]
        assert pairs_of(graph, name) == [tuple(x) for x in edges[rows[name], :2].tolist()]
    for name in case.all_sets():
        features = graph.sets[name].features
        assert len(set(rows[name])) == len(rows[name])
        assert "t" not in features
        assert ("age" in features) == (name in case.steps)
        if name in case.steps:
            ages = (case.seed_steps[place] - case.steps[name][rows[name]]) * CLOCKS[case.clock][1]
            assert features["age"].dtype == np.float32
            np.testing.assert_allclose(
                features["age"], ages, rtol=1e-4 * (case.clock == "nanoseconds")
            )

    ends = [seeds.senders, seeds.receivers] if case.is_links else [seeds.features["node"]]
    newest = {(end.into, rows[end.into][end.values[0]]) for end in ends}
    seen, explained = set(newest), collections.Counter()
    for hop in range(len(case.fanouts["e0"])):
        reached = set()
        for name, edges in case.edges.items():
            (sends, receives), fanout = case.ends[name], case.fanouts[name][hop]
            for node in (node for own, node in newest if own == receives):
                received = np.flatnonzero(edges[:, 1] == node)
                eligible = {row for row in received if case.is_eligible(name, row, place)}
                drawn = set(received) & set(rows[name])
                due = len(eligible) if fanout < 0 else min(len(eligible), fanout)
                assert drawn <= eligible
                assert len(drawn) <= due if is_thinned else len(drawn) == due
                if case.options["latest"] and not is_thinned:
                    times = {row: max(case.times_of(name, row), default=0) for row in eligible}
                    assert all(times[x] >= times[y] for x in drawn for y in eligible - drawn)
                explained[name] += len(drawn)
                reached |= {(sends, edges[row, 0]) for row in drawn}
        newest, seen = reached - seen, seen | reached
    assert all(explained[name] == len(rows[name]) for name in case.edges)
    assert seen == {(name, row) for name in case.sizes for row in rows[name]}
