"""Lists of integers whose length depends on the data, in NumPy and under `jit` alike.

On the host such a list is an array of exactly its length. Under `jit` it is an int32 array of a
static length, in which -1 marks a *hole*. These functions work on both.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import INT32_MAX, Array, namespace, owners_from_starts, rows_at, starts_of

T = TypeVar("T")


def numbers_like(items: Array) -> Array:
    """0, 1, 2 and so on, one for each item or hole."""
    return namespace([items]).arange(len(items), dtype=np.int32)


def count_of(items: Array) -> Any:
    """How many of the items are no holes."""
    return len(items) if isinstance(items, np.ndarray) else (items >= 0).sum(dtype=np.int32)


def with_holes_of(items: Array, values: Array, hole: int = -1) -> Array:
    """`values`, but `hole` wherever `items` has one."""
    return values if isinstance(items, np.ndarray) else jnp.where(items >= 0, values, hole)


def pick(values: Array, places: Array) -> Array:
    """`values[places]`, with a hole for each hole in `places`."""
    return with_holes_of(places, rows_at(values, places))


def places_where(keep: Array, most: int) -> Array:
    """The places where `keep` is true, of which there are at most `most`. Holes come last."""
    if isinstance(keep, np.ndarray):
        return keep.nonzero()[0]
    length = min(most, len(keep))
    targets = jnp.where(keep, jnp.cumsum(keep, dtype=np.int32) - 1, -1)
    return put(jnp.full(length, -1, np.int32), targets, numbers_like(keep))


def put(array: Array, places: Array, values: Array) -> Array:
    """`array` with `values` at distinct `places`. A NumPy array is changed in place."""
    if isinstance(places, np.ndarray):
        array[places] = values  # type: ignore[index]
        return array
    return jnp.asarray(array).at[places].set(values, mode="drop", wrap_negative_indices=False)


def join(lists: list[Array]) -> Array:
    """The lists end to end, holes included."""
    return lists[0] if len(lists) == 1 else namespace(lists).concatenate(lists)


def sorting_order(keys: Array) -> Array:
    """The order of a stable sort. Holes come last."""
    if isinstance(keys, np.ndarray):  # NumPy sorts 16 bits in linear time.
        narrow = keys.astype(np.uint16) if keys.max(initial=0) < 2**16 else keys
        return narrow.argsort(stable=True)
    return jnp.argsort(keys.astype(np.uint32), stable=True).astype(np.int32)


def running_total(counts: Array) -> Array:
    """The cumulative sums of int32 counts. They stop at `INT32_MAX`, and never wrap."""
    if isinstance(counts, np.ndarray):
        return np.minimum(counts.cumsum(dtype=np.int64), INT32_MAX)
    sums = jnp.cumsum(counts, dtype=np.int32)  # The first one that wraps is negative.
    return jnp.where(jax.lax.cummin(sums) < 0, INT32_MAX, sums)


def total_of(counts: Array) -> Any:
    """The last of the `running_total`, or 0."""
    if isinstance(counts, np.ndarray):
        return min(int(counts.sum(dtype=np.int64)), INT32_MAX)
    total = counts.sum(dtype=np.int32)  # If it wraps, it is negative or a rough sum is far above.
    has_wrapped = (total < 0) | (counts.astype(np.float32).sum() > 1.5 * 2**31)
    return jnp.where(has_wrapped, INT32_MAX, total)


def sums_by(groups: Array, counts: Array, length: int) -> Array:
    """For each of `length` groups, the sum of its `counts`. A hole belongs to no group."""
    if isinstance(groups, np.ndarray):
        return np.bincount(groups, counts, length).astype(np.int64)
    sums = jnp.zeros(length, np.int32).at[groups]
    return sums.add(counts, mode="drop", wrap_negative_indices=False)


def expand_runs(counts: Array, most: int) -> tuple[Array, Array]:
    """Runs of these lengths, with at most `most` items in all: each item's run, and its rank there.

    Holes come last, and are marked in the runs alone.
    """
    if isinstance(counts, np.ndarray):
        runs = np.arange(len(counts)).repeat(counts)
        return runs, np.arange(len(runs)) - (counts.cumsum() - counts).take(runs)
    items, begins = jnp.arange(most, dtype=np.int32), starts_of(counts)
    owners = owners_from_starts(begins, most)
    is_item = items < counts.sum(dtype=np.int32)
    return jnp.where(is_item, owners, -1), items - rows_at(begins, owners)


def either(condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
    """Run one of two functions. Under `jit`, their results have the same shapes."""
    if isinstance(condition, jax.Array):
        return jax.lax.cond(condition, if_true, if_false)
    return if_true() if condition else if_false()


def repeat_while(condition: Callable[[T], Any], body: Callable[[T], T], state: T) -> T:
    """Under `shard_map`, each array of `state` must already vary as the body's results do."""
    if namespace(jax.tree.leaves(state)) is jnp:
        return jax.lax.while_loop(condition, body, state)
    while condition(state):
        state = body(state)
    return state


def bisect(values: Array, begins: Array, ends: Array, limits: Array) -> Array:
    """For each sorted stretch `values[begin:end]`, the first place whose value passes its limit."""
    xp = namespace([values, begins])

    def halve(state: tuple[Array, Array]) -> tuple[Array, Array]:
        first, left = state
        half = left >> 1
        is_after = ((rows_at(values, first + half) <= limits) & (left > 0)).astype(left.dtype)
        return first + is_after * (half + 1), half - (is_after & ~left)

    start = begins, ends - begins
    if xp is not np:
        return repeat_while(lambda state: state[1].any(), halve, start)[0]
    # Once half of them are done, the others go on alone, so a few long stretches cost little.
    first, left = repeat_while(lambda x: 2 * np.count_nonzero(x[1]) > len(begins), halve, start)
    if not len(rest := left.nonzero()[0]):
        return first
    found = bisect(values, first[rest], first[rest] + left[rest], limits[rest])
    return put(first.copy(), rest, found)
