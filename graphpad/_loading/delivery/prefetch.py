"""Making the items of an iterator ahead of their use."""

import collections
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def ahead(items: Iterator[T], depth: int) -> Generator[T, None, None]:
    """Make `depth` more items before handing one out. An error waits for its turn."""
    held = collections.deque[T]()
    while True:
        try:
            held.append(next(items))
        except StopIteration:
            yield from held
            return
        except Exception:
            yield from held
            raise
        if len(held) > depth:
            yield held.popleft()


def in_thread(items: Iterator[T], depth: int) -> Generator[T, None, None]:
    """Make up to `depth` items ahead in a thread, which ends when this generator does."""
    pool = ThreadPoolExecutor(1, thread_name_prefix="graphpad")
    try:
        pending = collections.deque(pool.submit(next, items, None) for _ in range(depth))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
