"""Per-step outputs, back in dataset order."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from .._core.arrays import PyTree, describe, rows_of_runs, starts_of
from .._core.graph import check_name
from .._core.schema import GLOBALS
from .._data.dataset import Dataset, dataset_columns
from .._padding.fill import cast
from .._padding.limits import limits_of
from .._planning.plan import Plan, check_plan
from .placement import replicated


def collect(
    outputs: PyTree, plan: Plan, data: Dataset, name: str | None = None, *, missing: Any = None
) -> PyTree:
    """An epoch's outputs as NumPy arrays in dataset order, without padding.

    Args:
        outputs: A list or an iterator with one pytree for each step; or one pytree (not a list)
            with a leading axis of steps, as `scan_epoch` returns.
        plan: The plan that the batches came from.
        data: Its dataset.
        name: The set that the outputs have one row for. `None`: one row for each graph.
        missing: The value for graphs that the plan skips or drops. Without it, those raise.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 1, 2, 4]))
    >>> loader = gp.Loader(data, gp.Budget(3, nodes=5, edges=0), seed=0)
    >>> gp.collect([batch.n_node for batch in loader.epoch(0)], loader.plan(0), data)
    array([3, 1, 2, 4], dtype=int32)
    """
    columns = dataset_columns(data, "collect")
    check_plan(plan, columns)
    axis, schema = GLOBALS if name is None else name, columns.table.schema
    check_name(axis, schema.axes)
    if isinstance(outputs, (list, Iterator)):
        steps = [jax.tree.map(_to_numpy, step) for step in outputs]
        if len(steps) != len(plan) or not steps:
            raise ValueError(f"got outputs for {len(steps)} steps, and the plan has {len(plan)}")
        outputs = jax.tree.map(lambda *leaves: np.stack(leaves), *steps)

    sizes = columns.host_sizes()[axis].astype(np.int64)
    capacity = limits_of(schema, plan.budget).capacity[axis]
    first = _first_rows(plan, sizes, capacity)
    absent = first < 0
    if absent.any() and missing is None:
        raise ValueError(
            f"the plan leaves out {absent.sum()} graphs, graph {absent.argmax()} first; "
            "pass missing= with a value for them, such as np.nan"
        )
    present = ~absent.repeat(sizes)
    rows = rows_of_runs(first[~absent], sizes[~absent])
    lead = (*plan.ids.shape[:-1], capacity)

    def order(leaf: Any) -> np.ndarray:
        leaf = _to_numpy(leaf)
        if leaf.shape[: len(lead)] != lead:
            raise ValueError(
                f"the outputs over all steps are {describe(leaf)}, and this plan calls for "
                f'{list(lead)} in front for "{axis}"; name= says which set they belong to'
            )
        found = leaf.reshape(math.prod(lead), *leaf.shape[len(lead) :])[rows]
        if present.all():
            return found
        result = np.empty((len(present), *found.shape[1:]), found.dtype)
        result[present], result[~present] = found, cast(missing, found, "missing")
        return result

    return jax.tree.map(order, outputs)


def _first_rows(plan: Plan, sizes: np.ndarray, capacity: int) -> np.ndarray:
    """The row at which each graph starts, with all batches end to end; -1 if it is in none."""
    ids = plan.ids.reshape(math.prod(plan.ids.shape[:-1]), plan.budget.graphs)
    held = np.append(sizes, 0)[ids]
    starts = starts_of(held) + np.arange(len(ids))[:, None] * capacity
    first, real = np.full(len(sizes), -1), ids >= 0
    first[ids[real]] = starts[real]
    return first


def _to_numpy(leaf: Any) -> np.ndarray:
    if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
        # Every process needs every shard, so every process must call `collect`.
        leaf = jax.device_put(leaf, replicated(leaf.sharding))  # type: ignore[arg-type]
    return np.asarray(leaf)
