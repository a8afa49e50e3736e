import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphpad as gp

from samples import batches_of, seeds_in


def ratings(seed, count=60, times=15, nodes=5):
    rng = np.random.default_rng(seed)
    ends = [gp.Index(rng.integers(nodes, size=count), name) for name in ("user", "item")]
    features = {"t": 2**60 + rng.integers(times, size=count), "row": np.arange(count)}
    sets = {name: gp.NodeSet(nodes, {"id": np.arange(nodes)}) for name in ("user", "item")}
    graph = gp.Graph(sets | {"rates": gp.EdgeSet(count, *ends, features)})
    return gp.add_reverse_edges(graph, "rates", as_set="rated")


def events_of(graph, rows):
    edges = graph.sets["rates"]
    columns = edges.features["t"], edges.senders.values, edges.receivers.values
    return list(zip(*(column[rows].tolist() for column in columns), strict=True))


@given(st.integers(0, 2**16), st.sampled_from([4, 15, 10**6]), st.sampled_from([0, 0.1, 0.5]))
def test_the_parts_are_the_latest_links_and_equal_times_stay_together(seed, times, share):
    graph = ratings(seed, times=times)
    rest, held = gp.split_edges(graph, {"valid": share, "test": 0.25}, name="rates", time="t")
    kept = rest.sets["rates"].features["row"]
    assert rest.sets["rated"].features["row"].tolist() == kept.tolist()
    parts = [
        sorted(set(events_of(graph, kept))),
        *(events_of(graph, x.rows) for x in held.values()),
    ]
    whole = sorted(set(events_of(graph, slice(None))))
    assert [event for part in parts for event in part] == whole
    assert len(kept) == sum(event in parts[0] for event in events_of(graph, slice(None)))

    changes = [
        i for i in range(len(whole) + 1) if i in (0, len(whole)) or whole[i - 1][0] < whole[i][0]
    ]
    for cut, due in zip(np.cumsum([len(x) for x in parts]), [0.75 - share, 0.75], strict=False):
        assert cut in changes
        assert (
            times == 4
            or abs(cut - due * len(whole)) <= min(abs(x - due * len(whole)) for x in changes) + 1
        )
    assert [bool(part) for part in parts] == [True, share > 0, True]
    for part, events in zip(held.values(), parts[1:], strict=True):
        assert part.tolist() == [list(event[1:]) for event in events]
        assert part.features["row"].tolist() == part.rows.tolist()


def test_a_part_with_one_pair_many_times_keeps_its_rows_or_says_that_it_cannot():
    part = gp.split_edges(ratings(0, nodes=2), {"test": 0.5}, name="rates", time="t")[1]["test"]
    rows, order = part.rows.copy(), np.random.default_rng(0).permutation(len(part))
    assert len(set(rows.tolist())) == len(part) > 4
    for key in (order, slice(3, None, 2), part[:, 0] == 1, (order, slice(None))):
        picked = pickle.loads(pickle.dumps(part[key].copy()))
        assert picked.rows.tolist() == rows[key[0] if isinstance(key, tuple) else key].tolist()
    part[:] = part[order]
    with pytest.raises(AttributeError, match=r"part\[order\]"):
        _ = part.rows


def test_a_part_brings_its_times_and_its_negatives_avoid_the_links_of_that_time():
    graph = ratings(1, count=200, nodes=8)
    rest, held = gp.split_edges(graph, {"valid": 0.2, "test": 0.2}, name="rates", time="t")
    whole, part = set(events_of(graph, slice(None))), held["test"][::2]
    for source in (rest, graph):
        sampler = gp.LinkSampler(source, part, [-1], 200, name="rates", time="t", negatives=8)
        for sample in gp.unbatch(batches_of(sampler)[0]):
            now = graph.sets["rates"].features["t"][seeds_in(sample)["row"][0]]
            user, item = (sample.sets[name].features["id"][0] for name in ("user", "item"))
            assert ((now, user, item) in whole) == seeds_in(sample)["label"][0]
            past = [event for event in events_of(source, slice(None)) if event[0] < now]
            ages = [now - time for time, sender, _ in past if sender == user]
            assert sorted(sample.sets["rated"].features["age"]) == sorted(ages)


def test_a_link_with_no_time_has_that_of_its_later_end():
    papers = gp.Graph.from_edges([1, 2, 2, 3], [0, 0, 1, 1], 4, nodes={"year": [1, 2, 4, 3]})
    rest, held = gp.split_edges(gp.add_reverse_edges(papers), {"test": 0.5}, time="year")
    assert held["test"].tolist() == [[2, 0], [2, 1]]
    assert rest.senders.tolist() == [1, 3, 0, 1]


def test_coarse_times_leave_no_part_empty():
    years = ratings(0, times=3)
    rest, held = gp.split_edges(years, {"valid": 0.05, "test": 0.1}, name="rates", time="t")
    times = [x.features["t"] for x in (rest.sets["rates"], *held.values())]
    assert [set(own.tolist()) for own in times] == [{2**60 + year} for year in range(3)]
    with pytest.raises(ValueError, match="2 distinct times, and the parts and the rest need 3"):
        gp.split_edges(ratings(0, times=2), {"valid": 0.05, "test": 0.1}, name="rates", time="t")


def test_times_that_are_missing_are_errors():
    graph = ratings(0)
    with pytest.raises(ValueError, match='"rated" has no time'):
        gp.split_edges(graph, {"test": 0.2}, name="rates", time={"rates": "t"})
    with pytest.raises(ValueError, match='neither "rates" nor its nodes have a time'):
        gp.split_edges(graph, {"test": 0.2}, name="rates", time={"rated": "t"})
    gap = graph.add_features("rates", {"when": np.where(np.arange(60) == 7, np.nan, 1)})
    with pytest.raises(ValueError, match='"rates/when" has no usable time.* row 7'):
        gp.split_edges(gap, {"test": 0.2}, name="rates", time="when")
