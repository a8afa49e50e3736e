"""That the benchmarks run and can fail. Nothing here depends on how long anything takes."""

import pytest

import graphpad as gp
from benchmarks import data, gpu, peers, release, report, timing, training


@pytest.fixture
def small(monkeypatch):
    monkeypatch.delenv("GRAPHPAD_DATA", raising=False)
    return data.load("hiv")[1].subset(range(40))


def test_a_pipeline_that_loses_or_changes_a_graph_is_caught(small):
    honest = peers.with_jraph(small, gp.find_budget(small, 8))
    peers.check_same_graphs(small, {"jraph": honest})
    short = honest._replace(epoch=lambda seed: list(honest.epoch(seed))[1:])
    wrong = honest._replace(to_graph=lambda b: honest.to_graph(b._replace(nodes=b.nodes + 1)))
    for pipeline in (short, wrong):
        with pytest.raises(RuntimeError, match="exactly once"):
            peers.check_same_graphs(small, {"peer": pipeline})


def test_the_gpu_suites_parts_run_on_any_device(small, lenient):
    records = [
        training.epoch_record("epoch", small, 8, 1, 5),
        gpu.spreading(small, 8, 1),
        gpu.row_ids(small, 8, 1),
    ]
    assert [len(record["seconds"]) for record in records] == [5, 2, 3]
    assert report.table(records).count("\n") == 4


def test_a_missed_target_is_marked():
    figures = timing.figure("a", 3, least=4), timing.figure("b", 3, most=4)
    row = report.table([timing.record("work", {}, *figures)]).splitlines()[-1]
    assert "**a: 3** (target at least 4: missed)<br>**b: 3** (target at most 4)" in row


def test_the_comparison_with_a_release_pairs_the_rounds(monkeypatch):
    monkeypatch.setattr(timing, "clock", lambda work, number: work(number))
    found = release.compare("work", lambda i: 3.0 * i, lambda i: 2.0 * i, rounds=5)
    assert [figure["value"] for figure in found["figures"]] == [1.5, 1.5, 1.5]
    assert found["seconds"]["release"] == {"median": 6, "min": 2, "max": 10}
