"""A second thread for large copies."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def usable_cores() -> int:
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

    if usable_cores() == 1:
        work()
    else:
        with ThreadPoolExecutor(1, "graphpad-copy") as pool:
            helper = pool.submit(work)
            work()
            helper.result()
    return [results[number] for number in range(len(jobs))]
