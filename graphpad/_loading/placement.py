"""Getting batches onto devices ahead of use."""

import collections
import math
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from .._structures.graph import Graph, graph_of
from .._structures.transfer import check_transfer, device_put

T = TypeVar("T")


def count_parts(sharding: jax.NamedSharding) -> int:
    """Into how many parts `sharding` cuts a batch's leading axis."""
    if not isinstance(sharding, jax.NamedSharding):
        raise TypeError(f"sharding must be a jax.NamedSharding, got {sharding!r}")
    first, *rest = tuple(sharding.spec) or (None,)
    if any(names is not None for names in rest):
        raise ValueError(f"only a batch's leading axis can be sharded, got {sharding.spec}")
    names = () if first is None else (first,) if isinstance(first, str) else first
    return math.prod(sharding.mesh.shape[name] for name in names)


def on_leading_axis(sharding: jax.NamedSharding) -> jax.NamedSharding:
    """The same sharding without trailing `None`s, so that it suits leaves of every rank."""
    count_parts(sharding)
    names = [sharding.spec[0]] if any(sharding.spec) else []
    return sharding.update(spec=jax.sharding.PartitionSpec(*names))


def check_shards(shards: int | None, sharding: jax.NamedSharding) -> None:
    parts = count_parts(sharding)
    if (shards or 1) % parts or (shards is None and any(sharding.spec)):
        raise ValueError(
            f"the sharding cuts the leading axis into {parts} parts, so shards must be a "
            f"multiple of {parts}; got shards={shards}"
        )


def local_shards(shards: int, sharding: jax.NamedSharding) -> np.ndarray:
    """The shards that this process's devices hold, in order."""
    slices = sharding.addressable_devices_indices_map((shards,)).values()
    return np.unique(np.concatenate([np.arange(shards)[index] for index in slices]))


def place(graph: Graph, target: Any, shards: int | None = None) -> Graph:
    """Move a host batch to a device or a sharding.

    If the sharding spans processes, `graph` holds only the local ones of `shards` shards.
    """
    for label, leaf in zip(graph._form.leaf_labels, graph._leaves, strict=False):
        check_transfer(leaf, f'"{label}"')
    if shards is None or getattr(target, "is_fully_addressable", True):
        return device_put(graph, target)
    leaves = (
        jax.make_array_from_process_local_data(target, leaf, (shards, *leaf.shape[1:]))
        for leaf in graph._leaves
    )
    return graph_of(graph._form, leaves)


def one_ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """Make each item before handing out the one before it. An error waits for its turn."""
    held: list[T] = []
    while True:
        try:
            held.append(next(items))
        except StopIteration:
            yield from held
            return
        except Exception:
            yield from held
            raise
        if len(held) == 2:
            yield held.pop(0)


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
