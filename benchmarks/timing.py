"""Timing contenders in alternation, and the records that suites yield."""

import collections
import gc
import importlib
import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import scipy.stats

Times = dict[str, list[float]]  # each contender's seconds in each round
Figure = dict[str, Any]
Record = dict[str, Any]


def run_suite(name: str, rounds: int) -> list[Record]:
    return list(importlib.import_module(f"benchmarks.{name}").run(rounds))


def race(
    contenders: Mapping[str, Callable[[int], object]],
    rounds: int,
    *,
    limit: float = math.inf,
    repeat: bool = False,
) -> Times:
    """Seconds for each contender in each round. It is called with the round's number.

    Contenders take turns, so that a slow spell of the machine falls on all, and every other round
    runs in reverse order. Round 0 compiles and warms caches, and is left out. After round 1, no
    round starts once `limit` seconds have passed. With `repeat`, each timed call follows an untimed
    one, as in a training loop, so that none pays for the memory that another has just given back.
    """
    gc.collect()
    gc.freeze()  # or whoever triggers a collection pays for walking the peers' lists of graphs
    seconds, deadline = collections.defaultdict(list), time.monotonic() + limit
    for number in range(rounds + 1):
        if number > 1 and time.monotonic() > deadline:
            break
        for name in reversed(list(contenders)) if number % 2 else contenders:
            if repeat and number:
                contenders[name](number)
            seconds[name].append(clock(contenders[name], number))
    gc.unfreeze()
    return {name: values[1:] for name, values in seconds.items()}


def clock(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def drain(items: Iterable[object]) -> None:
    for _ in items:
        pass


def read_fields(batches: Iterable[Any]) -> None:
    """Read the seven fields of each `Graph` or `GraphsTuple`, as any model would."""
    for b in batches:
        _ = b.nodes, b.edges, b.senders, b.receivers, b.globals, b.n_node, b.n_edge


def ratios(times: Times, top: str, bottom: str) -> list[float]:
    """One ratio for each round, so that the machine's drift cancels."""
    return [a / b for a, b in zip(times[top], times[bottom], strict=True)]


def fastest(times: Times, names: Iterable[str]) -> str:
    return min(names, key=lambda name: statistics.median(times[name]))


def figure(
    name: str,
    measured: float | Sequence[float],
    *,
    least: float | None = None,
    most: float | None = None,
) -> Figure:
    """An exact number, or the median of noisy ones, with its target if it has one.

    `low` and `high` hold the true median with a confidence of 90% or more; with fewer than five
    values they are just the extremes. A target counts as met only if both ends meet it.
    """
    values = sorted(measured) if isinstance(measured, Sequence) else [measured]
    outside = max(int(scipy.stats.binom.ppf(0.05, len(values), 0.5)) - 1, 0)
    low, high = float(values[outside]), float(values[-1 - outside])
    result = {"name": name, "value": float(statistics.median(values)), "low": low, "high": high}
    result |= {"least": least, "most": most}
    if least is None and most is None:
        return result
    lower, upper = -math.inf if least is None else least, math.inf if most is None else most
    if high < lower or low > upper:
        return result | {"verdict": "missed"}
    is_one_timing = isinstance(measured, Sequence) and len(values) == 1
    is_clear = lower <= low and high <= upper and not is_one_timing
    return result | {"verdict": "met" if is_clear else "within noise"}


def record(work: str, times: Times, *figures: Figure) -> Record:
    return {"work": work, "seconds": times, "figures": list(figures)}


def merge_runs(runs: Sequence[Record]) -> Record:
    """One work's records from several processes. A figure's values are then the runs' own."""
    if len(runs) == 1:
        return runs[0]
    times = {name: [s for run in runs for s in run["seconds"][name]] for name in runs[0]["seconds"]}
    figures = [
        figure(
            same[0]["name"],
            [f["value"] for f in same],
            least=same[0]["least"],
            most=same[0]["most"],
        )
        for same in zip(*(run["figures"] for run in runs), strict=True)
    ]
    return record(runs[0]["work"], times, *figures)
