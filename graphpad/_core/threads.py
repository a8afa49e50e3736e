"""Threads for work that releases the GIL: large copies, and parsing."""

import collections
import os
import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 4


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_two_threads(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """The jobs' results. The caller and a helper each take the next job whenever they are free.

    Gathering rows from all over a dataset mostly waits for memory with the GIL released, so a
    second thread pays. It has ended when this returns: none is alive while a batch is in use.
    """
    waiting, results = iter(list(enumerate(jobs))), dict[int, T]()

    def work() -> None:
        for number, job in waiting:
            results[number] = job()

    if len(jobs) < 2 or _usable_cores() == 1 or _is_address_space_limited():
        work()
    else:
        with ThreadPoolExecutor(1, "graphpad-copy") as pool:
            helper = pool.submit(work)
            work()
            helper.result()
    return [results[number] for number in range(len(jobs))]


def ahead_of_use(work: Callable[[T], R], items: Iterable[T]) -> Generator[tuple[T, R], None, None]:
    """Each item with its result, in order, while threads work on the next few."""
    threads, waiting = min(_usable_cores(), _MOST_THREADS), collections.deque[tuple[T, Future]]()
    if threads == 1 or _is_address_space_limited():
        yield from ((item, work(item)) for item in items)
        return
    with ThreadPoolExecutor(threads, "graphpad-parse") as pool:
        for item in items:
            waiting.append((item, pool.submit(work, item)))
            if len(waiting) > threads:
                first, result = waiting.popleft()
                yield first, result.result()
        yield from ((item, result.result()) for item, result in waiting)


def _is_address_space_limited() -> bool:
    """Each thread that allocates reserves 64 MB on Linux, which counts against `ulimit -v`."""
    if sys.platform != "linux":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
