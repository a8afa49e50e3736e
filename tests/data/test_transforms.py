"""Each transform of a dataset against a loop over its graphs, for random schemas."""

import dataclasses
import pickle
import tempfile
from pathlib import Path

import jax
import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same
from strategies import graph_lists, naive_batch

ATTRS = {"cutoff": 5.0, "units": {"length": "Å"}, "classes": ["a", None, True]}
WHOLE = (gp.Index, gp.Ragged, gp.Coo)
quick = settings(max_examples=30)


@dataclasses.dataclass
class Expected:
    """A dataset as plain lists."""

    graphs: list
    splits: dict
    info: dict
    attrs: dict
    source_ids: list

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def at(self, ids):
        info = {name: [values[i] for i in ids] for name, values in self.info.items()}
        sources = [self.source_ids[i] for i in ids]
        return Expected([self.graphs[i] for i in ids], {}, info, self.attrs, sources)

    def check(self, data):
        assert_same(list(data), self.graphs)
        assert {name: ids.tolist() for name, ids in data.splits.items()} == self.splits
        assert {name: values.tolist() for name, values in data.info.items()} == self.info
        assert (data.attrs, data.source_ids.tolist()) == (self.attrs, self.source_ids)


@dataclasses.dataclass
class Case:
    """A subset that skips, repeats and reorders the graphs of a dataset, which may be a store."""

    parent: list
    ids: list
    names: list
    splits: dict
    from_store: bool
    to_store: bool
    seed: int

    def __enter__(self):
        self.folder = tempfile.TemporaryDirectory()
        self.root, self.rng = Path(self.folder.name), np.random.default_rng(self.seed)
        self.path = self.root / "result" if self.to_store else None
        numbers = list(range(len(self.parent)))
        info = {"name": self.names, "number": [2**60 + i for i in numbers]}
        data = gp.Dataset.from_graphs(self.parent, info=info, attrs=ATTRS)
        if self.from_store:
            data.save(self.root / "source")
            data = gp.Dataset.open(self.root / "source")
        expected = Expected(self.parent, {}, info, ATTRS, numbers).at(self.ids)
        return data.subset(self.ids).replace(splits=self.splits), expected.but(splits=self.splits)

    def __exit__(self, *error):
        self.folder.cleanup()

    def check(self, data, expected):
        """As it is, in batches, from a pickle, and through a store."""
        expected.check(data)
        gp.validate(data)
        expected.check(pickle.loads(pickle.dumps(data)))
        if expected.graphs:
            assert_same(data.graph, naive_batch(expected.graphs))
            loader = gp.Loader(data, gp.find_budget(data, 2))
            assert_same([g for batch in loader for g in gp.unbatch(batch)], expected.graphs)
        if self.path:
            if not self.path.exists():
                data.save(self.path)
            original = expected.but(source_ids=list(range(len(data))))
            original.check(gp.Dataset.open(self.path))


@st.composite
def cases(draw, length=None, **options):
    graphs = draw(graph_lists(max_graphs=5, **options))
    numbers = st.integers(0, len(graphs) - 1)
    ids = st.lists(numbers, min_size=length or 1, max_size=length or 6)
    ids = draw(ids if length else st.just(list(range(len(graphs)))) | ids)
    names = draw(st.lists(st.text(max_size=20), min_size=len(graphs), max_size=len(graphs)))
    split = st.lists(st.integers(0, len(ids) - 1), max_size=4)
    splits = draw(st.dictionaries(st.sampled_from(["train", "test"]), split))
    stores = draw(st.booleans()), draw(st.booleans())
    return Case(graphs, ids, names, splits, *stores, seed=draw(st.integers(0, 99)))


def features_of(graph, name):
    return (graph.globals if name == "globals" else graph.sets[name].features) or {}


def new_features(graph, name, rng):
    """One of each kind. They differ between the copies of one graph."""
    rows = 1 if name == "globals" else graph.sets[name].num_rows
    lengths, at = rng.integers(3, size=rows), np.argwhere(rng.random((rows, 2)) < 0.5)
    features = {
        "dense": rng.random((rows, 20), np.float32),
        "narrow": rng.integers(99, size=rows, dtype=np.int16),
        "list": gp.Ragged.from_lengths(rng.random(lengths.sum()), [lengths]),
        "matrix": gp.Coo(at, rng.random(len(at)), [rows, 2]),
    }
    if name != "globals":
        features["next"] = gp.Index(rng.permutation(rows), name)
    return features


@quick
@given(cases(), st.booleans())
def test_new_features(case, merge):
    with case as (data, expected):
        name = str(case.rng.choice([*expected.graphs[0].sets, "globals"]))
        alone = [g.with_features(name, new_features(g, name, case.rng)) for g in expected.graphs]
        new = features_of(naive_batch(alone), name)
        graphs = [
            g.with_features(name, (features_of(g, name) if merge else {}) | features_of(h, name))
            for g, h in zip(expected.graphs, alone, strict=True)
        ]
        found = data.add_features(name, new) if merge else data.with_features(name, new)
        case.check(found, expected.but(graphs=graphs))
        expected.but(graphs=graphs).at([len(data) - 1, 0]).check(found.subset([len(data) - 1, 0]))
        expected.check(data)


@quick
@given(cases(), st.integers(1, 4))
def test_map(case, chunk_size):
    def count_rows(graph):
        counts = graph.sets["n0"].sizes
        return graph.add_features("n0", {"count": gp.broadcast(graph, "n0", counts)})

    with case as (data, expected):
        graphs = []
        for g in expected.graphs:
            rows = g.sets["n0"].num_rows
            count = {"count": np.full(rows, rows, np.int32)}
            graphs.append(g.with_features("n0", features_of(g, "n0") | count))
        found = data.map(count_rows, path=case.path, chunk_size=chunk_size)
        case.check(found, expected.but(graphs=graphs))


@quick
@given(cases(), st.integers(1, 4))
def test_filter(case, chunk_size):
    with case as (data, expected):
        kept = [i for i, g in enumerate(expected.graphs) if g.sets["n0"].num_rows % 2]
        splits = {
            name: [kept.index(i) for i in ids if i in kept] for name, ids in case.splits.items()
        }
        found = data.filter(lambda g: g.sets["n0"].sizes % 2 == 1, chunk_size=chunk_size)
        case.check(found, expected.at(kept).but(splits=splits))
        expected.at(kept).but(splits=splits).check(data.filter(data.sizes["n0"] % 2 == 1))
        for name, ids in case.splits.items():
            expected.at(ids).check(data.subset(name))


def as_missing(leaf):
    if isinstance(leaf, gp.Ragged):
        lengths = [np.zeros(leaf.num_rows, int), *[np.zeros(0, int)] * (len(leaf.splits) - 1)]
        return gp.Ragged.from_lengths(leaf.values[:0], lengths)
    if isinstance(leaf, gp.Coo):
        return gp.Coo(leaf.indices[:0], leaf.values[:0], leaf.dense_shape)
    return leaf if isinstance(leaf, gp.Index) else np.ones_like(leaf)


@quick
@given(cases())
def test_concat(case):
    with case as (data, expected):
        name, count = str(case.rng.choice([*expected.graphs[0].sets, "globals"])), len(data)
        indices = {k: x for k, x in features_of(data.graph, name).items() if type(x) is gp.Index}
        bare = data.with_features(name, indices or None).replace(info={}, splits={"test": [0]})
        filled = []
        for g in expected.graphs:
            own = jax.tree.map(as_missing, features_of(g, name), is_leaf=lambda x: type(x) in WHOLE)
            filled.append(g.with_features(name, own or None))
        splits = {name: [i + count for i in ids] for name, ids in case.splits.items()}
        splits["test"] = [0, *splits.get("test", [])]
        info = {"name": [""] * count, "number": [1] * count}
        info = {key: values + expected.info[key] for key, values in info.items()}
        found = gp.Dataset.concat([bare, data.subset([]), data], missing=1, path=case.path)
        case.check(found, Expected(filled + expected.graphs, splits, info, ATTRS, case.ids * 2))


def side_by_side(graphs):
    sets, globals_ = {}, {}
    for key, graph in graphs.items():
        own_sets, globals_[key] = jax.tree.map(
            lambda x, key=key: gp.Index(x.values, f"{key}/{x.into}") if type(x) is gp.Index else x,
            (dict(graph.sets), graph.globals),
            is_leaf=lambda x: type(x) in WHOLE,
        )
        sets |= {f"{key}/{name}": rows for name, rows in own_sets.items()}
    return gp.Graph(sets, globals_)


@quick
@given(cases(length=3), cases(length=3))
def test_zip_and_unzip(first, second):
    with first as (a, left), second as (b, right):
        b = b.replace(splits=left.splits)
        pairs, sides = gp.Dataset.zip({"a": a, "b": b}), {"a": left, "b": right}
        graphs = [side_by_side({"a": left.graphs[i], "b": right.graphs[i]}) for i in range(3)]
        info = {f"{key}/{k}": x for key, side in sides.items() for k, x in side.info.items()}
        attrs = {f"{key}/{k}": x for key in sides for k, x in ATTRS.items()}
        first.check(pairs, Expected(graphs, left.splits, info, attrs, [0, 1, 2]))
        batch = gp.take(pairs, [2, 0], gp.find_budget(pairs, 2, policy="worst_case"))
        for key, side in sides.items():
            side.but(splits=left.splits, source_ids=[0, 1, 2]).check(gp.unzip(pairs)[key])
            gp.validate(gp.unzip(batch)[key])
            assert_same(gp.unbatch(gp.unzip(batch)[key]), side.at([2, 0]).graphs)


@quick
@given(cases())
def test_select(case):
    """`tests/ops/test_select.py` holds the single graphs' results to a loop over rows."""
    with case as (data, expected):
        data = data.replace(globals=None)
        keeps = [
            {name: case.rng.random(rows.num_rows) < 0.8 for name, rows in g.sets.items()}
            for g in expected.graphs
        ]
        budget = gp.find_budget(data, 1)
        graphs = [
            gp.unpad(gp.select(g.replace(globals=None), keep, budget))
            for g, keep in zip(expected.graphs, keeps, strict=True)
        ]
        keep = {name: np.concatenate([own[name] for own in keeps]) for name in keeps[0]}
        case.check(gp.select(data, keep, path=case.path), expected.but(graphs=graphs))
        assert_same(gp.select(data.graph, keep), naive_batch(graphs))


def naive_coalesce(graph, name):
    edges, survivors = graph.sets[name], {}
    pairs = list(zip(edges.senders.values.tolist(), edges.receivers.values.tolist(), strict=True))
    survivor = np.int32([survivors.setdefault(pair, i) for i, pair in enumerate(pairs)])

    def follow(leaf):
        is_into = type(leaf) is gp.Index and leaf.into == name
        return gp.Index(survivor[leaf.values], name) if is_into else leaf

    parts = dict(graph.sets), graph.globals
    graph = gp.Graph(*jax.tree.map(follow, parts, is_leaf=lambda x: type(x) in WHOLE))
    return gp.select(graph, {name: survivor == np.arange(len(pairs))})


@quick
@given(cases())
def test_coalesce(case):
    assume("e0" in case.parent[0].sets)
    with case as (data, expected):
        graphs = [naive_coalesce(g, "e0") for g in expected.graphs]
        case.check(gp.coalesce(data, "e0", path=case.path), expected.but(graphs=graphs))


@quick
@given(cases(), st.sampled_from([gp.add_self_loops, gp.add_reverse_edges, gp.add_virtual_node]))
def test_added_rows(case, add):
    """`test_add_rows.py` holds the single graphs' results to a loop over rows."""

    def with_chain(graph):
        nodes = graph.sets["n0"]
        every, own = np.arange(nodes.num_rows), features_of(graph, "n0")
        plain = {key: x for key, x in own.items() if type(x) is not gp.Index}
        chain = gp.EdgeSet(
            len(every[1:]), gp.Index(every[:-1], "n0"), gp.Index(every[1:], "n0"), every[1:] * 0.5
        )
        sets = {**graph.sets, "n0": nodes.replace(features=plain), "edges": chain}
        return graph.replace(sets=sets)

    with dataclasses.replace(case, parent=list(map(with_chain, case.parent))) as (data, expected):
        graphs = list(map(add, expected.graphs))
        with case:
            case.check(add(data, path=case.path), expected.but(graphs=graphs))
