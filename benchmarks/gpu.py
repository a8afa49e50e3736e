"""The training epoch on a GPU, and the two choices in the layout that were made for GPUs."""

import functools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

import graphpad as gp
from graphpad._core.arrays import owners_of

from .data import load
from .timing import Record, figure, race, ratio, record
from .training import WIDTH, epoch_record


def run(rounds: int) -> Iterator[Record]:
    if jax.default_backend() != "gpu":
        raise SystemExit(f"this suite needs a GPU, and JAX runs on {jax.default_backend()}")
    title, data = load("hiv")
    for batch_size in (32, 256, 1024):
        work = f"{title}, {batch_size} a batch, on {jax.devices()[0].device_kind}"
        yield epoch_record(work, data, batch_size, rounds, 5)
        yield spreading(data, batch_size, rounds)
        yield row_ids(data, batch_size, rounds)


def repeated(
    function: Callable[[jax.Array], jax.Array], inputs: np.ndarray
) -> Callable[[int], object]:
    """`function` for each input in one program, so that dispatch is not what is timed."""
    program, placed = jax.jit(functools.partial(jax.lax.map, function)), jnp.asarray(inputs)
    return lambda _: program(placed).block_until_ready()


def spreading(data: gp.Dataset, batch_size: int, rounds: int) -> Record:
    """Summing messages when a third of each batch is padding."""
    budget = gp.find_budget(data, batch_size)
    roomy = budget.with_headroom(0.5)
    batches = gp.take(data, gp.plan(data, budget, seed=0).ids[:20], roomy)
    first_padding = gp.mask(batches, "nodes").sum(axis=1, keepdims=True, dtype=np.int32)
    on_one = np.where(gp.mask(batches, "edges"), batches.receivers, first_padding)
    messages = jax.random.normal(jax.random.key(0), (roomy["edges"], WIDTH))
    scatter = functools.partial(jax.ops.segment_sum, messages, num_segments=roomy["nodes"])
    times = race(
        {"spread": repeated(scatter, batches.receivers), "one node": repeated(scatter, on_one)},
        rounds,
    )
    saving = figure("one node over spread", ratio(times, "one node", "spread"))
    return record(f"20 scatters with padding edges, {batch_size} a batch", times, saving)


def row_ids(data: gp.Dataset, batch_size: int, rounds: int) -> Record:
    """Ways of turning sizes into each row's graph. graphpad uses the first."""
    budget = gp.find_budget(data, batch_size)
    sizes, rows = (
        gp.take(data, gp.plan(data, budget, seed=0).ids[:20], budget).n_edge,
        budget["edges"],
    )

    def search(method: str, sizes: jax.Array) -> jax.Array:
        return jnp.searchsorted(sizes.cumsum(), jnp.arange(rows), side="right", method=method)

    ways = {"scatter and cumsum": functools.partial(owners_of, num_rows=rows)}
    ways |= {
        method: functools.partial(search, method) for method in ("scan_unrolled", "compare_all")
    }
    times = race({name: repeated(way, sizes) for name, way in ways.items()}, rounds)
    return record(f"Row ids for 20 batches, {batch_size} a batch", times)
