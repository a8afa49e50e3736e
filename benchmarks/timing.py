"""Timing contenders in alternation, and the records that suites yield."""

import collections
import gc
import importlib
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Times = dict[str, dict[str, float]]
Record = dict[str, Any]


def run_suite(name: str, rounds: int) -> list[Record]:
    return list(importlib.import_module(f"benchmarks.{name}").run(rounds))


def race(contenders: Mapping[str, Callable[[int], object]], rounds: int) -> Times:
    """The spread of each contender's seconds. The first round is kept apart."""
    seconds = take_turns(contenders, rounds)
    return {name: {**spread(rest), "first": first} for name, (first, *rest) in seconds.items()}


def take_turns(
    contenders: Mapping[str, Callable[[int], object]], rounds: int, *, alternate: bool = False
) -> dict[str, list[float]]:
    """Seconds for each contender in each round. It is called with the round's number.

    Contenders take turns, so that a slow spell of the machine falls on all. An extra first round
    compiles and warms caches. With `alternate`, every other round runs in reverse order.
    """
    gc.collect()
    gc.freeze()  # or whoever triggers a collection pays for walking the peers' lists of graphs
    seconds = collections.defaultdict(list)
    for number in range(rounds + 1):
        for name in reversed(list(contenders)) if alternate and number % 2 else contenders:
            seconds[name].append(clock(contenders[name], number))
    gc.unfreeze()
    return seconds


def clock(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def spread(seconds: list[float]) -> dict[str, float]:
    return {"median": statistics.median(seconds), "min": min(seconds), "max": max(seconds)}


def drain(items: Iterable[object]) -> None:
    for _ in items:
        pass


def ratio(times: Times, top: str, bottom: str) -> float:
    return times[top]["median"] / times[bottom]["median"]


def figure(
    name: str, value: float, *, least: float | None = None, most: float | None = None
) -> dict[str, Any]:
    """A measured number, with its target if it has one."""
    result: dict[str, Any] = {"name": name, "value": value}
    if least is not None:
        result |= {"target": f"at least {least:g}", "met": bool(value >= least)}
    if most is not None:
        result |= {"target": f"at most {most:g}", "met": bool(value <= most)}
    return result


def record(work: str, times: Times, *figures: dict[str, Any]) -> Record:
    return {"work": work, "seconds": times, "figures": list(figures)}
