"""Synthetic graphs of random schemas, and a naive batcher to compare with."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st

import graphpad as gp

DTYPES = [np.float32, np.int32, np.int8, bool, jnp.bfloat16]


@st.composite
def graph_lists(draw, max_graphs=4, compound=True):
    """Single graphs that share a schema: hyperedges, indices into edges, ragged and sparse."""
    names = [f"n{i}" for i in range(draw(st.integers(1, 2)))]
    ends = {}
    for i in range(draw(st.integers(0, 2))):
        ends[f"e{i}"] = draw(st.lists(st.sampled_from(names), min_size=2, max_size=3))
        names = [*names, f"e{i}"]
    kinds = ["dense", "wide", "own", *(["ragged", "deep", "sparse"] if compound else [])]
    leaves = {
        name: {
            kind: draw(st.sampled_from(DTYPES))
            for kind in draw(st.lists(st.sampled_from(kinds), max_size=2, unique=True))
            if (name, kind) != ("globals", "own")
        }
        for name in [*names, "globals"]
    }
    rooted = draw(st.booleans())
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))

    def leaf(name, kind, dtype, rows):
        def values(*shape):
            return rng.integers(1, 5, shape).astype(dtype)

        if kind == "own":
            return gp.Index(rng.integers(max(rows, 1), size=(rows, 2)), name)
        if kind == "sparse":
            at = np.argwhere(rng.random((rows, 3)) < 0.5)
            return gp.Coo(at, values(len(at)), [rows, 3])
        lengths = [rng.integers(3, size=rows)]
        if kind == "deep":
            lengths.append(rng.integers(3, size=lengths[0].sum()))
            return gp.Ragged.from_lengths(values(lengths[1].sum(), 2), lengths)
        if kind == "ragged":
            return gp.Ragged.from_lengths(values(lengths[0].sum()), lengths)
        return values(rows) if kind == "dense" else values(rows, 2, 3)

    def graph():
        sizes, sets = {}, {}
        for name in names:
            possible = all(sizes[end] for end in ends.get(name, ()))
            sizes[name] = rows = draw(st.integers(int(rooted and name == "n0"), 4)) * possible
            features = {k: leaf(name, k, dtype, rows) for k, dtype in leaves[name].items()}
            if name in ends:
                first, second, *rest = (
                    gp.Index(rng.integers(max(sizes[end], 1), size=rows), end) for end in ends[name]
                )
                features |= {"third": rest[0]} if rest else {}
                sets[name] = gp.EdgeSet(rows, first, second, features or None)
            else:
                sets[name] = gp.NodeSet(rows, features or None)
        globals_ = {k: leaf("globals", k, dtype, 1) for k, dtype in leaves["globals"].items()}
        if rooted:
            globals_["root"] = gp.Index([rng.integers(sizes["n0"])], "n0")
        return gp.Graph(sets, globals_ or None)

    return [graph() for _ in range(draw(st.integers(1, max_graphs)))]


@st.composite
def graphs_and_budget(draw, **options):
    graphs = draw(graph_lists(**options))
    sizes = gp.Dataset.from_graphs(graphs).sizes
    slots = len(graphs) + draw(st.integers(1, 3))
    least = {name: min(int(s.min()), draw(st.integers(0, 2))) for name, s in sizes.items()}
    rows = {
        name: int(s.sum()) + least[name] * (slots - len(graphs)) + draw(st.integers(1, 5))
        for name, s in sizes.items()
    }
    return graphs, gp.Budget(slots, rows, min_per_graph=least)


def naive_batch(graphs):
    """Batching as anyone would first write it, a graph and a leaf at a time."""
    offsets = {
        name: list(itertools.accumulate((g.sets[name].num_rows for g in graphs), initial=0))
        for name in graphs[0].sets
    }

    def join(*leaves):
        first = leaves[0]
        if isinstance(first, gp.Index):
            shifted = [x.values + n for x, n in zip(leaves, offsets[first.into], strict=False)]
            return gp.Index(np.concatenate(shifted), first.into)
        if isinstance(first, gp.Ragged):
            levels = zip(*(x.splits for x in leaves), strict=True)
            lengths = [np.concatenate([np.diff(s) for s in level]) for level in levels]
            return gp.Ragged.from_lengths(np.concatenate([x.values for x in leaves]), lengths)
        if isinstance(first, gp.Coo):
            rows = list(itertools.accumulate((x.dense_shape[0] for x in leaves), initial=0))
            at = [x.indices + np.array([n, 0]) for x, n in zip(leaves, rows, strict=False)]
            values = np.concatenate([x.values for x in leaves])
            return gp.Coo(np.concatenate(at), values, [rows[-1], first.dense_shape[1]])
        return np.concatenate(leaves)

    def join_trees(trees):
        whole = (gp.Index, gp.Ragged, gp.Coo)
        return jax.tree.map(join, *trees, is_leaf=lambda x: isinstance(x, whole))

    sets = {}
    for name, first in graphs[0].sets.items():
        parts = [g.sets[name] for g in graphs]
        sizes, features = [p.num_rows for p in parts], join_trees([p.features for p in parts])
        if isinstance(first, gp.EdgeSet):
            ends = join_trees([(p.senders, p.receivers) for p in parts])
            sets[name] = gp.EdgeSet(sizes, *ends, features)
        else:
            sets[name] = gp.NodeSet(sizes, features)
    return gp.Graph(sets, join_trees([g.globals for g in graphs]))
