"""Sampling by time: particular cases, its errors, and all that a loader does with it."""

import datetime
import json
import pickle
import re
from fractions import Fraction

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats

import graphpad as gp

from helpers import assert_same, mesh_of
from samples import batches_of, record, seeds_in, stacked


def star(times, **options):
    """Node 0 receives an edge at each time."""
    count = len(times)
    edges = {"t": np.asarray(times), "id": np.arange(count)}
    return gp.Graph.from_edges(1 + np.arange(count), [0] * count, count + 1, edges=edges, **options)


def seen(times, seed_time, fanout=-1, **options):
    sampler = gp.NodeSampler(
        star(times), [0], [fanout], 1, time="t", seed_times=seed_time, **options
    )
    return batches_of(sampler)[0].edges


def auc(scores, labels):
    wins = scipy.stats.mannwhitneyu(scores[labels], scores[~labels]).statistic
    return wins / labels.sum() / (~labels).sum()


def test_a_coin_flip_that_only_the_future_shows_scores_a_half():
    rng = np.random.default_rng(0)
    heads = rng.random(4000) < 0.5
    receivers = np.append(
        np.arange(4000).repeat(rng.integers(5, 15, 4000)), heads.nonzero()[0].repeat(60)
    )
    times = np.where(np.arange(len(receivers)) < len(receivers) - 60 * heads.sum(), -1.0, 1.0)
    graph = gp.Graph.from_edges(receivers[::-1], receivers, 4000, edges={"t": np.float32(times)})

    def score(past, **options):
        sampler = gp.NodeSampler(graph, None, [10], 500, disjoint=True, **options)
        loader = gp.Loader(sampler, sampler.budget())
        return auc(-loader.predict(lambda batch: gp.pool(batch, "edges", past(batch))), heads)

    assert score(lambda batch: np.float32(batch.edges["t"] < 0)) > 0.99
    assert score(lambda batch: batch.edges["age"], time="t", seed_times=0) == pytest.approx(
        0.5, abs=0.02
    )


def test_draws_are_uniform_among_the_eligible_edges():
    times = np.random.default_rng(0).permutation(40)
    options = {"time": "t", "seed_times": 30, "window": 20}
    (batch,) = batches_of(gp.NodeSampler(star(times), [0] * 5000, [3], 5000, **options))
    counts = np.bincount(np.int32(batch.edges["age"]))
    assert (len(counts), counts[0]) == (21, 0)
    assert scipy.stats.chisquare(counts[1:]).pvalue > 1e-3


def test_the_latest_come_newest_first():
    assert seen([5, 1, 9, 7, 3], 9, 3, latest=True)["age"].tolist() == [2, 4, 6]


def test_floats_are_compared_exactly_at_the_end_of_a_window():
    rng = np.random.default_rng(0)
    for now, window in rng.random((40, 2)) * [1, 3]:
        start = now - window
        times = [np.nextafter(start, -np.inf), start, np.nextafter(start, np.inf)]
        due = [i for i, t in enumerate(times) if Fraction(now) - Fraction(t) <= Fraction(window)]
        assert seen(times, now, window=window)["id"].tolist() == due


@pytest.mark.parametrize(
    ("times", "now", "options", "ages"),
    [
        (np.float32([0.1, 0.05]), 0.1, {"inclusive": True}, [0.05]),  # The float32 is larger.
        ([1, 2, 3], 2.5, {}, [1.5, 0.5]),
        ([1, 2, 3], 4, {"window": 2.9}, [2, 1]),
        ([-(2**63), 2**63 - 9], 2**63 - 1, {"inclusive": True}, [2.0**64, 8]),
        ([-(2**63), -5], -1, {"window": 10**30}, [2.0**63, 4]),
        (np.array([0], "M8[s]"), datetime.date(1970, 1, 2), {}, [86400]),
        (np.array([0], "M8[s]"), datetime.datetime.fromisoformat("1970-01-01T02:00+01:00"),
         {}, [3600]),
        (np.array([0], "M8[s]"), pd.Series([pd.Timestamp(5, tz="Asia/Tokyo")]), {}, [5e-9]),
        (np.uint8([[3], [250]]), 251, {}, [248, 1]),
        (np.array(["2020-01", "2020-02"], "M8[M]"), np.datetime64("2020-02-01T00:00:00.5"),
         {"window": datetime.timedelta(days=31)}, [0.5]),
        (np.array(["2020-01-01", "2020-01-02"], "M8[ns]"), np.datetime64("2020-01-03"),
         {"window": 86400}, [86400]),
    ],
)  # fmt: skip
def test_times_of_any_type(times, now, options, ages):
    assert seen(times, now, **options)["age"].tolist() == np.float32(ages).tolist()


def test_seeds_have_their_own_times_by_default():
    years = {"year": np.array([2001, 2002, 2003, 2004]), "id": np.arange(4)}
    papers = gp.Graph.from_edges([1, 2, 2, 3, 3], [0, 0, 1, 1, 2], 4, nodes=years)
    papers = gp.add_reverse_edges(papers)
    (batch,) = batches_of(gp.NodeSampler(papers, [2], [-1], 1, time="year"))
    assert batch.nodes["age"].tolist() == [0, 2, 1]
    (batch,) = batches_of(gp.LinkSampler(papers, [2], [-1], 1, time="year", negatives=0))
    assert batch.nodes["id"][np.stack([batch.senders, batch.receivers])].tolist() == [
        [0, 0],
        [2, 1],
    ]


@pytest.mark.parametrize("negatives", [1, [[0], [0]]])
def test_a_link_that_has_negatives_may_not_take_its_time_from_its_receiver(negatives):
    papers = gp.Graph.from_edges([2, 1], [1, 2], 3, nodes={"year": [2001, 2002, 2003]})
    with pytest.raises(ValueError, match=r"1 of the 2 links, first ids\[1\].*age of 0"):
        gp.LinkSampler(papers, None, [1], 1, time="year", negatives=negatives)


def test_earlier_links_are_history_and_the_link_itself_is_hidden_from_its_negatives_too():
    edges = {"t": np.array([1, 2, 2, 3, 2])}
    graph = gp.add_reverse_edges(gp.Graph.from_edges([0] * 5, [1, 1, 1, 1, 2], 4, edges=edges))
    for options, ages in [
        ({}, [[1, 1], [1]]),
        ({"inclusive": True}, [[1, 0, 1], [1, 0]]),
        ({"seed_times": 9}, [[8, 7, 6, 8, 6], [8, 7, 6]]),
        ({"inclusive": True, "hide": False}, [[1, 0, 0, 0, 1, 0, 0], [1, 0, 0, 0]]),
    ]:
        (batch,) = batches_of(
            gp.LinkSampler(graph, [1], [-1], 1, time="t", negatives=[[3]], **options)
        )
        assert [own.edges["age"].tolist() for own in gp.unbatch(batch)] == ages


def test_history_that_is_older_than_its_sender_is_not_hidden_with_the_link():
    graph = gp.Graph.from_edges([0] * 3, [1] * 3, 2, nodes={"t": [5, 0]}, edges={"t": [4, 5, 3]})
    sampler = gp.LinkSampler(graph, [1], [-1], 1, time="t", inclusive=True, negatives=0)
    assert batches_of(sampler)[0].edges["age"].tolist() == [2, 1]


def shop(**features):
    ends = gp.Index([0, 1], "user"), gp.Index([1, 0], "item")
    sets = {"user": gp.NodeSet(2), "item": gp.NodeSet(2)}
    sets |= {
        "buys": gp.EdgeSet(2, *ends, {"t": [1, 2]}),
        "rev": gp.EdgeSet(2, *ends[::-1], features),
    }
    return gp.Graph(sets)


def test_a_timeless_mirror_is_refused_unless_that_is_meant():
    for graph, time in (shop(), "t"), (shop(t=[1, 2]), {"buys": "t"}):
        with pytest.raises(ValueError, match=r"\"rev\" has the links.*{'buys': 't', 'rev': None}"):
            gp.NodeSampler(graph, [0], [2], 1, name="user", time=time, seed_times=0)
    meant = gp.NodeSampler(
        shop(), [0], [2], 1, name="user", time={"buys": "t", "rev": None}, seed_times=0
    )
    assert batches_of(meant)[0].sets["rev"].num_rows == 1


def test_timeless_rows_that_refer_to_rows_with_times_are_refused(tmp_path):
    (tmp_path / "races.csv").write_text("id,date\n1,2020-01-01\n2,2021-01-01\n")
    (tmp_path / "results.csv").write_text("race,driver,place\n1,7,3\n2,7,1\n")
    references = {"results": {"race": "races", "driver": "drivers"}}
    data = gp.io.read_relational(tmp_path, keys={"races": "id"}, references=references)
    options = {"name": "drivers", "time": "date", "seed_times": 1_600_000_000}
    with pytest.raises(ValueError, match='rows of "results" refer to those of "races"'):
        gp.NodeSampler(data, [0], [5, 5], 1, **options)
    graph = data[0]
    dates = gp.gather(
        graph, "results__race__races", graph.sets["races"].features["date"], at="receivers"
    )
    sampler = gp.NodeSampler(
        graph.add_features("results", {"date": dates}), [0], [5, 5], 1, **options
    )
    assert batches_of(sampler)[0].sets["results"].features["place"].tolist() == [3]


def test_a_seed_is_not_shown_the_timeless_results_of_its_own_race():
    races = pd.DataFrame({"id": [1, 2], "date": [10, 20]})
    results = pd.DataFrame({"driver": [7, 7], "race": [1, 2], "place": [3, 1]})
    graph = gp.io.read_relational(
        {"races": races, "results": results},
        keys={"races": "id"},
        references={"results": {"driver": "drivers", "race": "races"}},
        edges=["results"],
    )[0]
    for kind, name in (gp.NodeSampler, "races"), (gp.LinkSampler, "results"):
        with pytest.raises(ValueError, match='edges of "results" have features and no time'):
            kind(graph, [1], [-1], 1, name=name, time="date", seed_times=20)
    past = gp.NodeSampler(graph, [0], [-1], 1, name="drivers", time="date", seed_times=20)
    assert batches_of(past)[0].sets["rev_results"].features["place"].tolist() == [3]
    meant = gp.NodeSampler(
        graph, [1], [-1], 1, name="races", time={"races": "date", "results": None}
    )
    assert batches_of(meant)[0].sets["results"].features["place"].tolist() == [1]


DAYS = np.array(["2020-01-01", "2020-01-02"], "M8[D]")


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([1, np.nan], {}, '"edges/t" has no usable time in 1 of its 2 rows, first in row 1.* nan'),
        ([np.inf, 1], {}, "row 0, which is inf"),
        (np.array(["2020", "NaT"], "M8[s]"), {"seed_times": DAYS}, "row 1, which is NaT"),
        ([1, 2], {"seed_times": [1, np.nan]}, "seed_times has no usable time.* row 1"),
        ([1, 2], {"seed_times": np.ma.array([1, 2], mask=[0, 1])}, "1 masked values"),
        ([1, 2], {"seed_times": [1, 2, 3]}, "3 times for 2 seeds"),
        ([1, 2], {"seed_times": ["2020", "2021"]}, "integers, floats or datetime64"),
        ([1, 2], {"seed_times": None}, r"no time, from ids\[0\] on.*\"nodes\"; pass seed_times="),
        ([1, 2], {"seed_times": DAYS}, 'seed_times has dates, and "edges/t" has numbers'),
        ([1, 2**60], {"seed_times": 0.5}, "row 1, and other times are float64"),
        (DAYS.astype("M8[ns]"), {"seed_times": np.datetime64("9999")}, "9999 in row 0"),
        ([[1, 2], [3, 4]], {}, r"one value for each row, and is int64\[2,2\]"),
        ([1, 2], {"time": "when"}, "time='when' names no feature.*'edges/t'"),
        ([1, 2], {"time": {"edges": "t", "nodes": "t"}}, "{'nodes': 't'} names no feature"),
        ([1, 2], {"time": None}, "seed_times= needs time="),
        ([1, 2], {"time": None, "seed_times": None, "window": 0}, "window= needs time="),
        ([1, 2], {"window": -1}, "not negative, got -1"),
        ([1, 2], {"window": np.nan}, "not negative, got nan"),
        ([1, 2], {"window": np.timedelta64(1, "D")}, "86400 for a day"),
        (DAYS, {"seed_times": DAYS, "window": np.timedelta64(1, "M")}, "no fixed length"),
    ],
)
def test_bad_times_are_refused(times, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gp.NodeSampler(star(times), [0, 0], [1], 1, **{"time": "t", "seed_times": 5} | options)


def test_pairs_need_times_and_a_feature_called_age_is_not_overwritten():
    with pytest.raises(ValueError, match=r"from ids\[0\] on, because these pairs are no rows"):
        gp.LinkSampler(star([1, 2], nodes={"t": [0, 0, 0]}), [[1, 0]], [1], 1, time="t")
    with pytest.raises(ValueError, match='"nodes" has a feature of that name already'):
        gp.NodeSampler(star([1], nodes={"t": [0, 0], "age": [30, 40]}), [0], [1], 1, time="t")


def test_a_seed_or_a_fixed_negative_that_does_not_exist_yet_is_refused():
    graph = star([5, 6], nodes={"t": [1, 2, 7]})
    with pytest.raises(ValueError, match=r'ids\[1\] needs row 2 of "nodes".* 7, at the time 6'):
        gp.LinkSampler(graph, None, [1], 1, time="t")
    with pytest.raises(ValueError, match=r"negatives\[0\] needs row 2"):
        gp.LinkSampler(graph, [0], [1], 1, time="t", negatives=[[-1, 2]])
    with pytest.raises(ValueError, match=r"ids\[1\] needs row 1.*2 of the 3 seeds"):
        gp.NodeSampler(graph, None, [1], 1, time="t", seed_times=1)


def test_dates_stay_on_the_host():
    data = gp.Dataset(star(DAYS))
    sampler = gp.NodeSampler(data, [0], [1], 1)
    for move in (data.to_device, lambda: next(iter(gp.Loader(sampler, sampler.budget())))):
        with pytest.raises(ValueError, match='"edges/t" holds dates.*time='):
            move()
    assert gp.pool(data[0], "edges", DAYS, "max") == DAYS[1]
    for reduce in ("sum", "mean", "std"):
        with pytest.raises(TypeError, match="cannot be added up"):
            gp.pool(data[0], "edges", DAYS, reduce)
    assert_same(gp.unbatch(gp.pad(data[0], gp.Budget(2, nodes=5, edges=4)))[0], star(DAYS))


def events():
    """Its nodes and its edges have times, and its edges have weights."""
    rng = np.random.default_rng(0)
    nodes, edges = (1_700_000_000_000_000_000 + rng.integers(10**11, size=n) for n in (40, 900))
    ends = rng.integers(40, size=(2, 900))
    edges[:25] = np.maximum(edges[:25], nodes[ends[:, :25]].max(axis=0))  # These are the seeds.
    nodes = {"t": nodes.astype("M8[ns]"), "x": rng.random(40, np.float32)}
    edges = {"t": edges.astype("M8[ns]"), "w": rng.random(900, np.float32)}
    return gp.Graph.from_edges(*ends, 40, nodes=nodes, edges=edges)


def links(graph=None, **options):
    options = {"time": "t", "weight": "w", "inclusive": True, "window": 70} | options
    return gp.LinkSampler(graph or events(), np.arange(25), [2, 2], 4, **options)


def test_a_store_a_pickle_and_a_position_give_the_same_batches(tmp_path):
    gp.Dataset(events()).save(tmp_path)
    stored = links(gp.Dataset.open(tmp_path))
    loader, other = (gp.Loader(x, x.budget(0.5), seed=4) for x in (links(), stored))
    batches = list(loader.epoch(2))
    next(iter(loader.epoch(2, start=3)))
    assert other.restore(json.loads(json.dumps(loader.position()))) == (2, 4)
    assert_same(list(pickle.loads(pickle.dumps(other))), batches[4:])


@pytest.mark.parametrize(
    "options",
    [
        {"window": 60},
        {"inclusive": False},
        {"weight": None},
        {"time": {"edges": "t"}},
        {"seed_times": np.datetime64("2024")},
        {"negatives": np.full((25, 1), -1)},
    ],
)
def test_a_position_with_other_options_is_refused(options):
    budget = links().budget() | links(**options).budget()
    with pytest.raises(ValueError, match="another loader: seeds was"):
        gp.Loader(links(**options), budget).restore(gp.Loader(links(), budget).position())


def test_a_scan_on_a_mesh_sees_the_hosts_batches():
    sampler = gp.LinkSampler(
        events(), np.arange(25), [2], 2, time="t", weight="w", window=70, inclusive=True
    )
    sharding, budget = jax.NamedSharding(mesh_of("Explicit"), jax.P("data")), sampler.budget()
    loader, host = (
        gp.Loader(sampler, budget, seed=0, shards=4, sharding=x) for x in (sharding, None)
    )
    assert_same(loader.scan(record, 0, 0, resident=True)[1], stacked(host.epoch(0)))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"time": None, "inclusive": False, "window": None}])
def test_compiled_draws_need_no_callback_and_are_the_same_with_64_bit_types(options):
    sampler = links(
        events().replace(nodes=None, edges={"t": np.arange(900) / 9, "w": events().edges["w"]}),
        **options,
    )
    loader = gp.Loader(sampler, sampler.budget(), seed=0)
    epoch = jax.jit(lambda count: loader.scan(record, count, 0, resident=True))
    module = jax.export.export(epoch, platforms=["cuda", "tpu"])(0).mlir_module()
    assert re.findall(r"custom_call @\w*callback", module) == []
    with jax.enable_x64():
        loader = gp.Loader(sampler, sampler.budget(), seed=0)
        assert_same(loader.scan(record, 0, 0, resident=True)[1], stacked(loader.epoch(0)))


def test_layers_give_the_seeds_what_the_whole_sample_does():
    def outputs(batch, layers):
        h = batch.nodes["x"] + batch.nodes["age"]
        for layer in layers:
            h = gp.trim(layer, "nodes", h) + gp.propagate(
                layer, "edges", h, weights=layer.edges["age"]
            )
        return gp.gather(layer, "seeds", h, at="receivers")[gp.mask(batch, "seeds")]

    for batch in gp.Loader(links(), links().budget(0.5), seed=0):
        assert seeds_in(batch).keys() == {"id", "label", "thinned", "w"}
        np.testing.assert_allclose(
            outputs(batch, gp.layers(batch, 2)), outputs(batch, [batch] * 2), rtol=1e-5
        )
