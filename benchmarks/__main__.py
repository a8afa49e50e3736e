"""Run the benchmarks, print their tables, and write JSON and a chart."""

import argparse
import importlib.metadata
import importlib.util
import json
import multiprocessing
import os
import platform
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from . import report
from .timing import merge_runs, run_suite

SUITES = (
    "epochs",
    "delivery",
    "buckets",
    "lists",
    "planning",
    "take",
    "training",
    "steps",
    "ragged",
    "readers",
    "tables",
    "converters",
    "store",
    "editing",
    "atoms",
    "frames",
    "sampling",
    "time_and_weight",
    "parts",
    "release",
)
PACKAGES = (
    "jax",
    "numpy",
    "jraph",
    "torch",
    "torch-geometric",
    "tensorflow",
    "tensorflow-gnn",
    "jax-md",
    "vesin",
    "matscipy",
    "pandas",
    "pyarrow",
)


def machine() -> dict[str, Any]:
    installed = {d.name.replace("_", "-"): d.version for d in importlib.metadata.distributions()}
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(": ")[1] for line in lines if line.startswith("model name")]
    return {
        "cpu": names[0] if names else platform.processor(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        **{name: installed.get(name) for name in PACKAGES},
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)} (the default), and gpu")
    parser.add_argument("--rounds", type=int, default=7, help="timed calls of each contender")
    parser.add_argument("--runs", type=int, default=1, help="processes that run each suite in turn")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "out")
    args = parser.parse_args()
    if unknown := set(args.suites) - {*SUITES, "gpu"}:
        parser.error(f"there is no suite {', '.join(unknown)}")

    results: dict[str, Any] = {"machine": machine(), "suites": {}}
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.suites or SUITES:
        # Each run gets a new process, so that no other suite's threads or memory affect it.
        runs = []
        for _ in range(args.runs):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                runs.append(pool.submit(run_suite, name, args.rounds).result())
        results["suites"][name] = [merge_runs(same) for same in zip(*runs, strict=True)]
        print(f"\n## {name}\n\n{report.table(results['suites'][name])}", flush=True)
        (args.out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    if importlib.util.find_spec("matplotlib"):
        report.chart(results["suites"], args.out / "speed.svg")
    print(f"\nWritten to {args.out}")


if __name__ == "__main__":
    main()
