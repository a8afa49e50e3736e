"""Saved positions resume into these plans and default budgets, so none of them may ever change.

The digests were recorded from the first release. A change to the packer needs a new position
version, with the old planner kept for old positions.
"""

import hashlib

import numpy as np
import pytest

import graphpad as gp
from graphpad import Budget

from helpers import numbered, real_ids


def digest(*arrays):
    parts = [str(np.shape(array)).encode() + np.asarray(array, "<i4").tobytes() for array in arrays]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:8]


def draw(seed, low, high, count):
    """Synthetic sizes from one of the random streams that NumPy has frozen."""
    return np.random.RandomState(seed).randint(low, high, count, np.int32)


def unlinked(**sizes):
    return gp.Dataset(gp.Graph({name: gp.NodeSet(rows) for name, rows in sizes.items()}))


def linked(count, seed=0):
    n_node = draw(seed, 1, 40, count)
    return numbered(n_node, n_node * draw(seed + 1, 0, 5, count))


def heavy_tailed(count):
    n_node = 2000 // draw(2, 1, 400, count)
    return numbered(n_node, n_node * draw(3, 1, 4, count))


def chained(count):
    """Triplets point at edges, which point at nodes, as the globals do. Nodes point at nodes."""
    sizes = {name: draw(seed, 1, 9, count) for seed, name in enumerate(["nodes", "edges", "trios"])}

    def index(owners, into):
        return gp.Index(np.repeat(sizes[into].cumsum() - sizes[into], owners), into)

    tokens = draw(7, 0, 3, sizes["nodes"].sum())
    features = {
        "parent": index(sizes["nodes"], "nodes"),
        "tokens": gp.Ragged.from_lengths(np.zeros(tokens.sum()), [tokens]),
    }
    sets = {
        "nodes": gp.NodeSet(sizes["nodes"], features),
        "edges": gp.EdgeSet(sizes["edges"], *[index(sizes["edges"], "nodes")] * 2),
        "trios": gp.EdgeSet(sizes["trios"], *[index(sizes["trios"], "edges")] * 2),
    }
    return gp.Dataset(gp.Graph(sets, {"root": index(1, "nodes")}))


def many_sets(low, high, names="abcde"):
    sizes = {name: draw(seed, low, high, 3000) for seed, name in enumerate(names)}
    return unlinked(**sizes), Budget(17, dict.fromkeys(names, 100))


def sparse_sets():
    sizes = {f"s{i}": draw(i, 1, 40, 2000) * (draw(50 + i, 0, 20, 2000) == 0) for i in range(20)}
    return unlinked(**sizes), Budget(64, dict.fromkeys(sizes, 48))


CHAINED_ROWS = {"nodes": 48, "edges": 45, "trios": 44, "nodes/tokens.values": 50}
CASES = {
    "just one window": lambda: (unlinked(n=draw(0, 1, 50, 98_303)), Budget(65, {"n": 512})),
    "just two windows": lambda: (unlinked(n=draw(0, 1, 50, 98_304)), Budget(65, {"n": 512})),
    "four windows": lambda: (linked(250_000), Budget(49, nodes=640, edges=1280)),
    "999 batches": lambda: (unlinked(n=draw(0, 1, 50, 140_000)), Budget(257, {"n": 3514})),
    "1000 batches": lambda: (unlinked(n=draw(0, 1, 50, 140_000)), Budget(257, {"n": 3513})),
    "a few stalls": lambda: many_sets(1, 30),
    "many stalls": lambda: many_sets(1, 60),
    "stalls to the end": lambda: many_sets(1, 100),
    "one to a batch": lambda: many_sets(51, 70),
    "two to a batch": lambda: many_sets(34, 45, "ab"),
    "sparse sets": sparse_sets,
    "giants": lambda: (heavy_tailed(3000), Budget(129, nodes=2048, edges=6016)),
    "edges": lambda: (linked(3000), Budget(17, nodes=160, edges=320)),
    "no edges": lambda: (numbered(draw(0, 1, 40, 3000)), Budget(17, nodes=160, edges=0)),
    "chains of indices": lambda: (chained(2000), Budget(17, CHAINED_ROWS)),
    "min_per_graph": lambda: (
        linked(3000),
        Budget(17, nodes=160, edges=320, min_per_graph={"nodes": 1}),
    ),
    "below min_per_graph": lambda: (
        chained(2000),
        Budget(17, CHAINED_ROWS, min_per_graph={"nodes": 2, "edges": 1}),
    ),
    "exact fits": lambda: (numbered([3] * 500, [4] * 500), Budget(4, nodes=12, edges=16)),
    "some exact fits": lambda: (
        numbered(draw(0, 1, 8, 900), draw(1, 0, 8, 900)),
        Budget(3, nodes=6, edges=6),
    ),
    "few graph slots": lambda: (linked(3000), Budget(5, nodes=640, edges=1280)),
}
WAYS = [
    {"seed": 1, "epoch": 2},
    {"seed": 2**40, "shards": 7},
    {"seed": 3, "shards": 7, "drop_remainder": True},
    {"packing": "tight", "epoch": 5},
    {"seed": 1, "epoch": 2, "packing": "arrival"},
    {"shards": 16},
]
PLANS = {
    "just one window": "8809c200 3013f7bd",
    "just two windows": "3c8f9751 8dc90e6a",
    "four windows": "3b840a67 aae0c2c7",
    "999 batches": "31d167f5 bf89cf8b",
    "1000 batches": "f193eaf7 375d724b",
    "a few stalls": "46fd6d96 7b978643 9d60b3fd b446c9c9 3e1202cf 850cdeae",
    "many stalls": "86417542 de40d65b 86d0185f d21fe73f adfebf3b 09528e4c",
    "stalls to the end": "a6764a5b 720f8758 c10244d3 2564c573 f33c2b1f 42c9f47a",
    "one to a batch": "618b5106 599a786f 0e9204ce db090354 8c7c4c41 045a9862",
    "two to a batch": "2d8990bf f24acdef 9cc10b17 d1d23137 68898cb2 5d934d30",
    "sparse sets": "0fa926bf 2c4c462e 0f299320 7caf5221 4ddc6e36 eb77909e",
    "giants": "cc28da30 78e31497 e9152747 3d57fa57 37ce2006 1b5a9237",
    "edges": "7a1fd940 c8f8402e 37cb176f ff3cbdc8 ffa81f9c 16f567d3",
    "no edges": "582a3401 4e66db54 74025a3c 9dadcdd1 94d74e2f 0b9b91be",
    "chains of indices": "bcdb400a 7d56cda7 5b26cf1e 676a8675 6b7ae26f 2b30a5fd",
    "min_per_graph": "8e58df4e 0f3b99db 709e4ea0 1a4423cd a481111c d69c1098",
    "below min_per_graph": "8dc0bc7f e17ef856 f1e61075 f78ea511 48649404 acf2ca26",
    "exact fits": "b167c73c eb225c0a 92388973 80c96899 61276647 227bff5a",
    "some exact fits": "6103f258 bf84fe20 0d12a851 5a67c1a7 e31d4ad8 9b4aae45",
    "few graph slots": "77375856 65514eb8 a55a69b0 03d5ed08 a50c4b99 d5385563",
}


def plan_digests(case):
    data, budget = CASES[case]()
    ways = WAYS if len(data) < 10_000 else WAYS[:2]
    plans = [gp.plan(data, budget, skip_oversize=True, **options) for options in ways]
    return " ".join(digest(plan.ids, plan.skipped, plan.dropped) for plan in plans)


@pytest.mark.parametrize("case", CASES)
def test_plans(case):
    assert plan_digests(case) == PLANS[case]


STREAM_WAYS = [
    {"seed": 4},
    {"seed": 4, "lookahead": 50, "shards": 3},
    {"seed": 4, "lookahead": 50, "packing": "arrival"},
    {"packing": "tight", "lookahead": 50},
]
STREAMS = ["724d4f0b", "86b38ca9", "61988565", "7f507948"]


def stream_digest(options):
    batches = list(gp.pack(linked(400), Budget(17, nodes=160, edges=320), **options))
    return digest(real_ids(batches), [batch.num_real for batch in batches])


def test_streams():
    assert list(map(stream_digest, STREAM_WAYS)) == STREAMS


BUDGET_DATA = {
    "edges": lambda: linked(3000),
    "no edges": lambda: numbered(draw(0, 1, 40, 3000)),
    "giants": lambda: heavy_tailed(3000),
    "few graphs": lambda: linked(5),
    "two splits": lambda: [linked(300), linked(50, seed=9)],
    "chains of indices": lambda: chained(2000),
}
BUDGET_WAYS = [
    {},
    {"multiple_of": 1},
    {"multiple_of": 1, "policy": "worst_case"},
    {"multiple_of": 1, "quantile": 0.9},
    {"multiple_of": 1, "min_per_graph": {"nodes": 1}},
]
# For each data set: the default budget for 32 graphs, and a digest of many other budgets.
BUDGETS = {
    "edges": ([56, 1272, 640], "b0a816f4"),
    "no edges": ([48, 0, 640], "daed8485"),
    "giants": ([216, 6000, 3056], "4d536dd6"),
    "few graphs": ([8, 96, 40], "d44ded33"),
    "two splits": ([56, 1232, 624], "09cee1de"),
    "chains of indices": ([48, 152, 144, 144, 144], "f3a6ed1d"),
}


def found_budgets(case):
    data = BUDGET_DATA[case]()
    budgets = [
        gp.find_budget(data, batch_size, **options)
        for batch_size in (1, 8, 32, 256)
        for options in BUDGET_WAYS
    ]
    budgets += gp.find_buckets(data, 4)
    default = gp.find_budget(data, 32)
    return [default.graphs, *default.sets.values()], digest(
        [[budget.graphs, *budget.sets.values()] for budget in budgets]
    )


@pytest.mark.parametrize("case", BUDGET_DATA)
def test_budgets(case):
    assert found_budgets(case) == BUDGETS[case]


def weighted(data):
    return {"weights": draw(5, 0, 9, len(data)) / 7, "epoch_size": 2500}


def in_buckets(data):
    return {"budget": gp.find_buckets(data, 4, batch_size=8)}


# Each gives more arguments for `plan`. These digests were recorded when the options were added.
OPTIONS = {
    "weights": ("edges", weighted),
    "epoch_size": ("edges", lambda _: {"epoch_size": 700}),
    "buckets": ("giants", in_buckets),
    "buckets with chains": ("chains of indices", in_buckets),
    "weighted buckets": ("edges", lambda data: weighted(data) | in_buckets(data)),
    "buckets in order": ("giants", lambda data: in_buckets(data) | {"seed": None}),
    "max_graphs": ("giants", lambda data: {"budget": gp.find_budget(data, 4, max_graphs=6)}),
    "thorough, sparse": ("sparse sets", lambda _: {"packing": "thorough"}),
    "thorough, dense": ("many stalls", lambda _: {"packing": "thorough"}),
}
PLANS_WITH_OPTIONS = {
    "weights": "45205557 a118a58c",
    "epoch_size": "5a74e8cc 6832768e",
    "buckets": "88181fa2 d19fe94d",
    "buckets with chains": "b3dcd2da f7995068",
    "weighted buckets": "7070d37b ca84160a",
    "buckets in order": "94e59f96 1c2ee5b4",
    "max_graphs": "1c0d39e9 d980f81b",
    "thorough, sparse": "d0f9986e 852bb986",
    "thorough, dense": "c8f7c32f c6c9adaa",
}


def option_digests(name):
    case, arguments = OPTIONS[name]
    data, budget = CASES[case]()
    given = {"budget": budget, "seed": 1, "epoch": 2} | arguments(data)
    plans = [gp.plan(data, **given, shards=shards) for shards in (None, 3)]
    return " ".join(digest(plan.ids, plan.bucket) for plan in plans)


@pytest.mark.parametrize("name", OPTIONS)
def test_plans_with_options(name):
    assert option_digests(name) == PLANS_WITH_OPTIONS[name]
