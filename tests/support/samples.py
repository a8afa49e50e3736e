"""Synthetic graphs to sample from, and a plain check of everything that a sample must be."""

import collections
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st

import graphpad as gp


def graph_of(edges, nodes=None):
    """A graph whose nodes and edges have their own numbers as features."""
    senders, receivers = np.int32(edges).reshape(-1, 2).T
    nodes = int(np.max(edges)) + 1 if nodes is None else nodes
    numbers = np.arange(nodes, dtype=np.int32), np.arange(len(senders), dtype=np.int32)
    return gp.Graph.from_edges(senders, receivers, nodes, nodes=numbers[0], edges=numbers[1])


def random_graph(nodes, edges, seed=0):
    return graph_of(np.random.default_rng(seed).integers(nodes, size=(edges, 2)), nodes)


def batches_of(sampler, budget=None, epoch=0, **options):
    """An epoch's batches, without their padding."""
    loader = gp.Loader(sampler, budget or sampler.budget(), **options)
    return [gp.unpad(batch) for batch in loader.epoch(epoch)]


def edges_in(batch):
    """The source's numbers of the ends of each edge, for a `graph_of`."""
    return list(zip(*batch.nodes[np.stack([batch.senders, batch.receivers])].tolist(), strict=True))


def seeds_in(batch):
    return batch.sets["seeds"].features


def record(count, batch):
    return count + 1, batch


def stacked(batches):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *batches)


class Case(NamedTuple):
    """A sampler's arguments. Every node has its number as the feature `"id"`."""

    graph: gp.Graph
    ids: np.ndarray
    fanouts: dict
    batch_size: int
    options: dict

    @property
    def is_links(self):
        return "negatives" in self.options

    def sampler(self):
        kind = gp.LinkSampler if self.is_links else gp.NodeSampler
        return kind(*self[:4], **self.options)


def random_features(rng, kinds, rows):
    def values(*shape):
        return rng.integers(1, 99, shape).astype(np.float32)

    features = {}
    if "id" in kinds:
        features["id"] = np.arange(rows, dtype=np.int32)
    if "wide" in kinds:
        features["wide"] = values(rows, 2, 3).astype(jnp.bfloat16)
    if "ragged" in kinds:
        outer = rng.integers(3, size=rows)
        inner = rng.integers(3, size=outer.sum())
        features["ragged"] = gp.Ragged.from_lengths(values(inner.sum(), 2), [outer, inner])
    if "sparse" in kinds:
        at = rng.permutation(np.argwhere(rng.random((rows, 4)) < 0.5))
        features["sparse"] = gp.Coo(at, values(len(at)), [rows, 4])
    return features or None


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))

    def kinds():
        return [kind for kind in ("wide", "ragged", "sparse") if rng.random() < 0.25]

    sizes = {f"n{i}": int(rng.choice([1, 3, 8, 30])) for i in range(rng.integers(1, 3))}
    sets = {n: gp.NodeSet(k, random_features(rng, ["id", *kinds()], k)) for n, k in sizes.items()}
    ends = {f"e{i}": rng.choice(list(sizes), 2).tolist() for i in range(rng.integers(1, 4))}
    has_mirror = rng.random() < 0.3
    if has_mirror:
        ends["e1"] = ends["e0"][::-1]
    for name, into in ends.items():
        count = int(rng.choice([0, 4, 20, 90], p=[0.1, 0.2, 0.3, 0.4])) + (name == "e0")
        columns = [gp.Index((rng.random(count) ** 2 * sizes[n]).astype(int), n) for n in into]
        features = random_features(rng, ["id", *kinds()] if rng.random() < 0.7 else [], count)
        sets[name] = gp.EdgeSet(count, *columns, features)
    if rng.random() < 0.3:  # a mirror or a copy, in another order and with some edges twice
        count, own = sets["e0"].num_rows, (sets["e0"].senders, sets["e0"].receivers)
        rows = rng.permutation(count + 2) % count
        columns = [e.replace(values=e.values[rows]) for e in own]
        sets["twin"] = gp.EdgeSet(count + 2, *columns[:: rng.choice([1, -1])])
    graph = gp.Graph(sets, random_features(rng, kinds(), 1))

    hops = rng.choice(4, p=[0.05, 0.25, 0.4, 0.3])
    fanouts = {
        name: rng.choice([-1, 0, 1, 2, 2, 3], hops).tolist() for name in sets if name not in sizes
    }
    count, options = rng.integers(1, 9), {"disjoint": draw(st.booleans())}
    if draw(st.booleans()):
        options["name"] = ends["e0"][1]
        ids = rng.integers(sizes[options["name"]], size=count)
    else:
        options |= {"name": "e0", "negatives": int(rng.integers(3))}
        options["reverse"] = "e1" if has_mirror else ()
        ids = rng.integers(sets["e0"].num_rows, size=count)
        if rng.random() < 0.3:
            ids = np.stack([rng.integers(sizes[n], size=count) for n in ends["e0"]], axis=1)
            options["hide"] = True
        if rng.random() < 0.15:
            options["hide"] = False
    if ids.ndim == 1 and len(ids) == sets[options["name"]].num_rows:
        ids = np.append(ids, 0)  # They must not look like a mask.
    return Case(graph, ids, fanouts, int(rng.integers(1, 5)), options)


def tight_budget(sampler, share):
    """A budget between the least that holds the seeds, and the worst case."""
    most = sampler.budget()
    try:
        least = most.replace(sets=dict.fromkeys(most.sets, 0))
        gp.Loader(sampler, least)
    except gp.BudgetError as error:
        least = error.needed
    rows = {name: least[name] + int(share * (most[name] - least[name])) + 1 for name in most.sets}
    return most.replace(sets=rows)


def rows_of(feature):
    """A feature as a list of its rows."""
    if isinstance(feature, gp.Ragged):
        return feature.to_list()
    dense = feature.to_dense()[0] if isinstance(feature, gp.Coo) else feature
    return np.asarray(dense, np.float32).tolist()


def assert_features_are_those_of(features, source, ids):
    assert (features or {}).keys() == (source or {}).keys()
    for key in source or {}:
        whole = rows_of(source[key])
        np.testing.assert_equal(rows_of(features[key]), [whole[i] for i in ids])


def pairs_of(graph, name):
    """The source's numbers of the ends of each edge of a set."""
    edges = graph.sets[name]
    ends = (graph.sets[e.into].features["id"][e.values] for e in (edges.senders, edges.receivers))
    return list(zip(*(end.tolist() for end in ends), strict=True))


def turned_like_e0(case, name, pairs):
    """Some pairs of a set as links of "e0", or the other way round. `None` if they cannot be."""
    own, other = (
        (x.senders.into, x.receivers.into) for x in map(case.graph.sets.get, ("e0", name))
    )
    turned = {pair[::-1] for pair in pairs}
    if sorted(own) != sorted(other):
        return None
    return set(pairs) | turned if own[0] == own[1] else set(pairs) if own == other else turned


def hidden_pairs(case, links, given=()):
    """For each edge set, the pairs that stand for these links. A mirror may have `given` too."""
    hidden = collections.defaultdict(set)
    if not case.is_links:
        return hidden
    held = {name: turned_like_e0(case, name, pairs_of(case.graph, name)) for name in case.fanouts}
    named = [held["e0"], held[case.options["reverse"] or "e0"]]
    extra = turned_like_e0(case, "e0", given)
    for name, theirs in held.items():
        if theirs is not None and any(own <= theirs <= own | extra for own in named):
            hidden[name] = turned_like_e0(case, name, links)
    return hidden


def assert_is_sample(case, graph, link=None):
    """Follow one unpadded graph of a batch from its seeds outwards, with Python's sets.

    If it is a negative's own graph, its sender does not draw the `link` either.
    """
    source, seeds = case.graph, graph.sets["seeds"]
    for name, rows in source.sets.items():
        if rows.features is not None:
            ids = graph.sets[name].features["id"].tolist()
            assert len(set(ids)) == len(ids)
            assert_features_are_those_of(graph.sets[name].features, rows.features, ids)
        if name in case.fanouts and rows.features is not None:
            whole = pairs_of(source, name)
            assert pairs_of(graph, name) == [whole[i] for i in ids]
    assert_features_are_those_of(graph.globals, source.globals, [0])

    ends = [seeds.senders, seeds.receivers] if case.is_links else [seeds.features["node"]]
    newest = {
        (e.into, i) for e in ends for i in graph.sets[e.into].features["id"][e.values].tolist()
    }
    links = pairs_of(graph, "seeds") if case.is_links and case.options.get("hide", True) else []
    hidden = hidden_pairs(case, links, [tuple(x) for x in case.ids if case.ids.ndim == 2])
    if links and link:
        for name, pairs in hidden_pairs(
            case, [link], [tuple(x) for x in case.ids if case.ids.ndim == 2]
        ).items():
            at_sender = source.sets[name].receivers.into, link[0]
            hidden[name] |= {x for x in pairs if (seeds.senders.into, x[1]) == at_sender}
    seen, lost, unexplained = set(newest), set(), {n: pairs_of(graph, n) for n in case.fanouts}
    for hop in range(len(case.fanouts["e0"])):
        reached, lost_before = set(), set(lost)
        for name, fanouts in case.fanouts.items():
            sends, receives = source.sets[name].senders.into, source.sets[name].receivers.into
            visible = [pair for pair in pairs_of(source, name) if pair not in hidden[name]]
            for node in (node for own, node in newest if own == receives):
                possible = [pair for pair in visible if pair[1] == node]
                drawn = [pair for pair in unexplained[name] if pair[1] == node]
                unexplained[name] = [pair for pair in unexplained[name] if pair[1] != node]
                assert collections.Counter(drawn) <= collections.Counter(possible)
                due = len(possible) if fanouts[hop] < 0 else min(len(possible), fanouts[hop])
                assert len(drawn) <= (0 if name in lost_before else due)
                if len(drawn) < due:
                    lost.add(name)
                reached |= {(sends, sender) for sender, _ in drawn}
        newest, seen = reached - seen, seen | reached

    assert not any(unexplained.values())
    node_sets = source.sets.keys() - case.fanouts.keys()
    assert seen == {(n, i) for n in node_sets for i in graph.sets[n].features["id"].tolist()}
    assert set(seeds.features["thinned"].tolist()) == {bool(lost)}
