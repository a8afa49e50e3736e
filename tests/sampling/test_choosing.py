"""Every kind of `Eligible` answers its questions alike, and works with every kind of `Draw`."""

import numpy as np
import pytest

from graphpad._sampling.choosing.by_rank import newest, uniform
from graphpad._sampling.choosing.by_weight import by_weight, tree_of
from graphpad._sampling.choosing.eligible import Sifted, all_edges
from graphpad._sampling.choosing.hiding import without_places
from graphpad._sampling.choosing.interface import WantedDraws
from graphpad._sampling.lists import expand_runs

INDEX = {"starts": np.int32([0, 6, 6, 8, 12]), **tree_of(np.arange(1.0, 13))}
NODES = np.arange(4, dtype=np.int32)

SPAN = all_edges(INDEX, NODES)
GAPPED = without_places(SPAN, np.int32([[1], [0], [6], [0]]), np.int32([[3], [0], [7], [0]]))
SIFTED = Sifted(GAPPED, np.arange(12, dtype=np.int32) % 4, np.zeros(4, np.int32))

each_kind = pytest.mark.parametrize(
    ("eligible", "expected"),
    [
        (SPAN, [[0, 1, 2, 3, 4, 5], [], [6, 7], [8, 9, 10, 11]]),
        (GAPPED, [[0, 3, 4, 5], [], [7], [8, 9, 10, 11]]),
        (SIFTED, [[3, 5], [], [7], [9, 10, 11]]),
    ],
    ids=["span", "gapped", "sifted"],
)


def with_runs(by_node, runs):
    ends = runs.begins + 1 if runs.ends is None else runs.ends
    for owner, begin, end in zip(runs.owners, runs.begins, ends, strict=True):
        by_node[owner] += range(begin, end)
    return by_node


@each_kind
def test_counts_places_and_runs_tell_of_the_same_edges(eligible, expected):
    assert eligible.counts.tolist() == [len(own) for own in expected]
    owners, ranks = expand_runs(eligible.counts, 12)
    places = eligible.places(owners, ranks)
    assert [places[owners == node].tolist() for node in NODES] == expected
    assert eligible.fold(with_runs, [[] for _ in NODES]) == expected
    if (runs := eligible.one_run_each(NODES)) is not None:
        assert with_runs([[] for _ in NODES], runs) == expected


@each_kind
@pytest.mark.parametrize("draw", [uniform, newest, by_weight])
def test_any_draw_takes_distinct_eligible_edges(draw, eligible, expected):
    owners, turns = expand_runs(np.minimum(eligible.counts, 2), 8)
    for seed in range(10):
        wanted = WantedDraws(np.uint32([seed, 1]), NODES, 2, len(NODES), owners, turns)
        places = draw(INDEX, eligible, wanted)
        for node, own in enumerate(expected):
            drawn = set(places[owners == node].tolist())
            assert drawn <= set(own)
            assert len(drawn) == min(len(own), 2)
