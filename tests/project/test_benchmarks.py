"""That the benchmarks run and can fail. Nothing here depends on how long anything takes."""

import numpy as np
import pytest

import graphpad as gp
from benchmarks import atoms, by_hand, data, peers, report, sampling, steps, timing

from helpers import run_python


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


def test_the_numpy_gather_delivers_every_graph(small):
    peers.check_same_graphs(
        small, {"by hand": by_hand.columnar_gather(small, gp.find_budget(small, 8))}
    )


@pytest.mark.slow
def test_the_gpu_suite_runs_on_any_device_with_no_other_library():
    script = """
import sys
others = ["jraph", "jax_md", "optax", "matplotlib", "tqdm", "ase", "vesin"]
sys.modules.update(dict.fromkeys(others))
from benchmarks import data, gpu, report
small = data.load("hiv")[1].subset(range(40))
print(report.table(list(gpu.records("few", small, [8], rounds=1))))
print(report.table(list(gpu.searches([3, 4], rounds=1))))
print(report.table(list(gpu.samples(500, [(16, [3])], rounds=1))))
print(report.table(list(gpu.messages(600, 3, rounds=1))))
print(report.table(list(gpu.in_parts(300, rounds=1))))
"""
    table = run_python("-c", script).stdout
    assert "| A compiled search of 256 atoms | graphpad |" in table
    assert "| resident scan |" in table
    assert "| sampled in the compiled loop |" in table
    assert "| 20 sums of 256 bfloat16 rows into 2 graphs | `pool` |" in table
    assert "| Training on forces, 108 copper atoms | gather and aggregate |" in table
    assert "| GraphSAGE, a synthetic mesh of 300 nodes, in 1 parts | halo exchange |" in table
    assert "jraph" not in table


@pytest.mark.parametrize(
    ("measured", "verdict"),
    [
        (4, "met"),
        (3.9, "missed"),
        ([9.0], "within noise"),
        ([4.1, 4.2, 9, 9, 9], "met"),
        ([3.9, 4.2, 9, 9, 9], "within noise"),
        ([1, 1, 1, 3.9, 4.1], "within noise"),
        ([1, 1, 1, 3.8, 3.9], "missed"),
        ([1] + [5] * 14, "met"),
    ],
)
def test_noise_never_counts_as_a_met_target(measured, verdict):
    assert timing.figure("a", measured, least=4)["verdict"] == verdict
    assert timing.figure("a", np.negative(measured).tolist(), most=-4)["verdict"] == verdict


def test_the_table_has_one_contender_a_row_and_the_lowest_run():
    runs = [
        timing.record("work", {"x": [n], "y": [0.5]}, timing.figure("a", [n], least=2))
        for n in (3, 1, 4)
    ]
    assert report.table([timing.merge_runs(runs)]).splitlines()[2:] == [
        "| work | x | 3,000 ms | 1,000 to 4,000 |  |",
        "|  | y | 500 ms |  |  |",
        "|  | **a** | **3** | 1 to 4 | at least 2: within noise |",
    ]


def test_the_chart_shows_the_speed_ups_over_the_main_peers(tmp_path):
    figures = timing.figure("times jraph", [6, 7.25, 8]), timing.figure("steps", 1269)
    report.chart({"epochs": [timing.record("Molecules", {}, *figures)]}, tmp_path / "chart.svg")
    text = (tmp_path / "chart.svg").read_text()
    assert all(words in text for words in ("beside jraph<", ">Molecules<", ">7.25<"))
    assert not any(words in text for words in ("1,269", "PyG"))


def test_a_race_pairs_its_rounds_and_keeps_to_its_limit(monkeypatch):
    monkeypatch.setattr(timing, "clock", lambda work, number: work(number))
    contenders = {"slow": lambda i: 3.0 * i, "quick": lambda i: 2.0 * i}
    assert timing.ratios(timing.race(contenders, 3), "slow", "quick") == [1.5] * 3
    assert timing.race(contenders, 3, limit=-1) == {"slow": [3], "quick": [2]}
    calls = []
    assert len(timing.race({"only": calls.append}, 2, repeat=True)["only"]) == 2
    assert calls == [0, 1, 1, 2, 2]


def test_a_search_that_finds_other_pairs_is_caught():
    with pytest.raises(RuntimeError, match="different numbers of pairs"):
        atoms.agreed({"ours": (print, 38_444), "theirs": (print, 38_400)})


def test_steps_that_give_different_results_are_caught(monkeypatch):
    calls = {"old": (lambda x: x + 1, 1.0), "new": (lambda x: x + 2, 1.0)}
    monkeypatch.setattr("jax.clear_caches", lambda: None)  # Later tests would compile all again.
    with pytest.raises(AssertionError, match="Not equal"):
        steps.Programs(calls, rounds=1)


def test_samples_of_another_size_are_caught():
    sampling.check_same_sizes({"nodes": 1000, "edges": 5000}, {"nodes": 1010, "edges": 4990})
    with pytest.raises(RuntimeError, match="5000 edges against 5200"):
        sampling.check_same_sizes({"nodes": 1000, "edges": 5000}, {"nodes": 1000, "edges": 5200})
