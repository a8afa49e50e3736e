"""A second thread for large copies."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def in_two_threads(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """The jobs' results. A helper works from the front, and the caller from the back.

    Gathering rows from all over a dataset mostly waits for memory with the GIL released, so a
    second thread pays. It has ended when this returns: none is alive while a batch is in use.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if cores == 1:
        return [job() for job in jobs]
    with ThreadPoolExecutor(1, "graphpad-copy") as pool:
        futures = [pool.submit(job) for job in jobs]
        results = []
        for job, future in zip(reversed(jobs), reversed(futures), strict=True):
            if future.cancel():  # The helper has not reached this one.
                results.append(job())
            else:
                results.append(future.result())
    return results[::-1]
