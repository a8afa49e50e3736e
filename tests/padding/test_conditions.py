import itertools
import re

import jax
import pytest
from jax.experimental import checkify

import graphpad as gp
from graphpad import Budget

from helpers import assert_same, at_trace_time, recorded, sized


def oracle_case(case):
    sets = {name: gp.NodeSet(sizes) for name, sizes in case["node_sets"].items()}
    for name, edges in case["edge_sets"].items():
        first, second, *rest = map(gp.Index, edges["index"], edges["into"])
        sets[name] = gp.EdgeSet(edges["sizes"], first, second, rest or None)
    limits = case["budget"]
    return gp.Graph(sets), Budget(
        limits["graphs"], limits["rows"], min_per_graph=limits["min_per_graph"]
    )


def test_recorded_tfgnn_answers():
    cases = recorded("fit.jsonl")
    assert len(cases) == 600
    for number, case in enumerate(cases):
        graph, budget = oracle_case(case)
        assert gp.fits(graph, budget) is case["fits"], number
        if not case["fits"]:
            with pytest.raises(gp.BudgetError):
                gp.pad(graph, budget)
            continue
        padded = gp.pad(graph, budget)
        assert {name: s.sizes.tolist() for name, s in padded.sets.items()} == case["padded_sizes"]
        assert gp.mask(padded).tolist() == case["graph_mask"]
        gp.validate(padded)
        assert_same(gp.unpad(padded), graph)
        if number % 10 == 0:
            assert_same(jax.jit(gp.pad)(graph, budget), padded)


def by_the_table(n_node, n_edge, budget):
    """The conditions as the docs' table states them."""
    n, real, least = len(n_node), {"nodes": sum(n_node), "edges": sum(n_edge)}, budget.min_per_graph
    return (
        n <= budget.graphs
        and all(real[s] + least.get(s, 0) * (budget.graphs - n) <= budget[s] for s in real)
        and all(n < budget.graphs or real[s] == budget[s] for s in real)
        and (real["edges"] == budget["edges"] or real["nodes"] < budget["nodes"])
        and all(size >= least.get("nodes", 0) for size in n_node)
    )


@pytest.mark.parametrize("sizes", [[(2, 1)], [(2, 2), (0, 0)], [(1, 0), (1, 1)]])
def test_every_small_budget_on_the_host_and_traced(sizes):
    graph = gp.batch([sized(*pair) for pair in sizes])
    padded = gp.pad(graph, Budget(3, nodes=4, edges=3))
    budgets = [
        Budget(g, nodes=n, edges=e, min_per_graph={"nodes": least})
        for g, n, e, least in itertools.product(range(4), range(5), range(4), range(2))
    ]
    expected = [by_the_table(*zip(*sizes, strict=True), budget) for budget in budgets]
    assert 0 < sum(expected) < len(expected)
    for g in (graph, padded):
        assert [gp.fits(g, budget) for budget in budgets] == expected
        assert [
            bool(ok) for ok in jax.jit(lambda g: [gp.fits(g, b) for b in budgets])(g)
        ] == expected


GRAPH = gp.batch([sized(3, 2), sized(2, 2)])
PADDED = gp.pad(GRAPH, Budget(3, nodes=8, edges=6))
ROOTED = gp.pad(GRAPH.replace(globals=gp.Index([0, 3], "nodes")), Budget(3, nodes=8, edges=6))
LEAST = {"min_per_graph": {"nodes": 2}}
GRAPHS, ROOM, OWNER = (
    "real graphs, and the budget",
    '"nodes" has .* budget holds',
    '"nodes".*to own',
)
TARGET, ROOT, SMALL = '"edges".*to point at', '"globals".*to point at', "min_per_graph"


@pytest.mark.parametrize(
    ("graph", "budget", "pattern", "expected"),
    [
        (GRAPH, Budget(3, nodes=8, edges=6), GRAPHS, True),
        (GRAPH, Budget(1, nodes=8, edges=6), GRAPHS, False),
        (PADDED, Budget(3, nodes=8, edges=6), GRAPHS, True),
        (PADDED, Budget(2, nodes=8, edges=6), GRAPHS, "traced"),
        (GRAPH, Budget(3, nodes=5, edges=6), ROOM, True),
        (GRAPH, Budget(3, nodes=4, edges=6), ROOM, False),
        (GRAPH, Budget(3, nodes=6, edges=6, **LEAST), ROOM, False),
        (PADDED, Budget(3, nodes=8, edges=6), ROOM, True),
        (PADDED, Budget(3, nodes=7, edges=6), ROOM, "traced"),
        (PADDED, Budget(3, nodes=14, edges=6, **LEAST), ROOM, True),
        (PADDED, Budget(3, nodes=13, edges=6, **LEAST), ROOM, "traced"),
        (PADDED, Budget(9, nodes=11, edges=6, **LEAST), ROOM, False),
        (GRAPH, Budget(2, nodes=5, edges=4), OWNER, True),
        (GRAPH, Budget(2, nodes=6, edges=4), OWNER, False),
        (PADDED, Budget(4, nodes=8, edges=6), OWNER, True),
        (PADDED, Budget(3, nodes=8, edges=6), OWNER, "traced"),
        (PADDED, Budget(0, nodes=9, edges=6), OWNER, "traced"),
        (GRAPH, Budget(3, nodes=5, edges=4), TARGET, True),
        (GRAPH, Budget(3, nodes=5, edges=5), TARGET, False),
        (PADDED, Budget(3, nodes=9, edges=6), TARGET, True),
        (PADDED, Budget(3, nodes=8, edges=6), TARGET, "traced"),
        (gp.unpad(ROOTED), Budget(2, nodes=5, edges=4), ROOT, True),
        (gp.unpad(ROOTED), Budget(3, nodes=5, edges=4), ROOT, False),
        (ROOTED, Budget(3, nodes=9, edges=6), ROOT, True),
        (ROOTED, Budget(3, nodes=8, edges=6), ROOT, "traced"),
        (GRAPH, Budget(3, nodes=9, edges=6, **LEAST), SMALL, "traced"),
        (GRAPH, Budget(3, nodes=9, edges=6, min_per_graph={"nodes": 3}), SMALL, False),
        (sized(3, 2), Budget(3, nodes=9, edges=6, **LEAST), SMALL, True),
        (sized(1, 2), Budget(3, nodes=9, edges=6, **LEAST), SMALL, False),
        (PADDED, Budget(3, nodes=9, edges=6, **LEAST), SMALL, "traced"),
        (GRAPH, Budget(3, nodes=8, edges=6), "overflowed", True),
        (PADDED, Budget(3, nodes=8, edges=6), "overflowed", "traced"),
        (PADDED, Budget(3, nodes=8, edges=6), "no real graphs", True),
        (PADDED, Budget(3, nodes=0, edges=4), "no real graphs", False),
    ],
)
def test_each_condition_is_static_when_it_can_be(graph, budget, pattern, expected):
    def status(graph):
        found = [c for c in gp.check(graph, budget).conditions if re.search(pattern, c.message)]
        return found[0].holds if isinstance(found[0].holds, bool) else "traced"

    assert at_trace_time(status, graph) == expected
    assert gp.check(graph, budget).traced == ()


def test_fits_folds_in_python():
    assert at_trace_time(lambda g: gp.fits(g, Budget(3, nodes=8, edges=6)), GRAPH) is True
    assert at_trace_time(lambda g: gp.fits(g, Budget(3, nodes=0, edges=4)), PADDED) is False
    assert gp.fits(jax.device_put(PADDED), Budget(3, nodes=8, edges=6)) is True
    concrete = jax.device_put(PADDED)
    assert at_trace_time(lambda: gp.fits(concrete, Budget(3, nodes=6, edges=6))) is True


def test_a_report_has_no_truth_value():
    with pytest.raises(TypeError, match="report.ok"):
        bool(gp.check(GRAPH, Budget(3, nodes=8, edges=6)))


def test_the_report_names_the_set_at_fault():
    edges = gp.EdgeSet(3, gp.Index([0] * 3, "n"), gp.Index([0] * 3, "n"))
    graph = gp.Graph({"n": gp.NodeSet(1), "first": edges, "second": edges})
    (failure,) = gp.check(graph, Budget(2, {"n": 2, "first": 4, "second": 2})).failures
    assert failure.message == '"second" has 3 real rows, and the budget holds 2'


def test_the_error_lists_every_failure_and_a_budget_that_fits():
    graph = gp.batch([sized(1, 4)] * 4 + [sized(1, 3)])
    for run in (gp.assert_fits, gp.pad, jax.jit(gp.assert_fits)):
        with pytest.raises(gp.BudgetError) as error:
            run(graph, Budget(4, nodes=8, edges=16))
        assert str(error.value).splitlines()[:4] == [
            "2 conditions fail for Budget(graphs=4, nodes=8, edges=16):",
            "  there are 5 real graphs, and the budget holds 4",
            '  "edges" has 19 real rows, and the budget holds 16',
            "Budget(graphs=6, nodes=8, edges=19) would fit.",
        ]


def test_the_suggested_budget_always_fits():
    for graph, g, n, e, least in itertools.product(
        (GRAPH, ROOTED), (1, 2, 5), (0, 5), (0, 5), (0, 3)
    ):
        budget = Budget(g, nodes=n, edges=e, min_per_graph={"nodes": least})
        with pytest.raises(gp.BudgetError) as error:
            gp.assert_fits(graph, budget)
        assert gp.fits(graph, eval(str(error.value).splitlines()[-1].removesuffix(" would fit.")))


def test_budget_and_graph_must_name_the_same_sets():
    with pytest.raises(ValueError, match='no entry for "edges" and names "edge", which is no set'):
        gp.check(GRAPH, Budget(3, {"nodes": 8, "edge": 6}))


def test_only_assert_fits_emits_a_runtime_check():
    small, roomy = Budget(3, {"nodes": 4, "edges": 6}), Budget(3, nodes=6, edges=6)
    checked = checkify.checkify(jax.jit(gp.assert_fits))
    assert checked(PADDED, roomy)[0].get() is None
    assert '"nodes" has' in checked(PADDED, small)[0].get()
    assert not jax.make_jaxpr(gp.pad)(PADDED, small).effects
