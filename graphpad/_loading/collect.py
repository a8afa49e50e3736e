"""Per-step outputs, back in dataset order."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from .._shaping.fill import cast
from .._structures.arrays import PyTree, describe
from .._structures.form import GLOBALS
from .._structures.graph import check_name
from .dataset import Dataset, check_dataset
from .plan import Plan, check_plan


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
    check_dataset(data, "collect")
    check_plan(plan, data)
    axis = GLOBALS if name is None else name
    check_name(axis, data._table.form.axes)
    if isinstance(outputs, (list, Iterator)):
        steps = [jax.tree.map(_to_numpy, step) for step in outputs]
        if len(steps) != len(plan) or not steps:
            raise ValueError(f"got outputs for {len(steps)} steps, and the plan has {len(plan)}")
        outputs = jax.tree.map(lambda *leaves: np.stack(leaves), *steps)

    sizes, capacity = (
        np.asarray(data._table.sizes[axis], np.int64),
        plan.budget._capacity(axis),
    )
    ids = plan.ids.reshape(int(np.prod(plan.ids.shape[:-1])), plan.budget.graphs)
    real = ids >= 0
    held = np.append(sizes, 0)[ids]
    first = np.full(len(data), -1)
    first[ids[real]] = (held.cumsum(axis=1) - held + np.arange(len(ids))[:, None] * capacity)[real]
    absent = first < 0
    if absent.any() and missing is None:
        raise ValueError(
            f"the plan leaves out {absent.sum()} graphs, graph {absent.argmax()} first; "
            "pass missing= with a value for them, such as np.nan"
        )
    present = ~absent.repeat(sizes)
    rows = ((first - (sizes.cumsum() - sizes)).repeat(sizes) + np.arange(sizes.sum()))[present]
    lead = (*plan.ids.shape[:-1], capacity)

    def order(leaf: Any) -> np.ndarray:
        leaf = _to_numpy(leaf)
        if leaf.shape[: len(lead)] != lead:
            raise ValueError(
                f"the outputs over all steps are {describe(leaf)}, and this plan calls for "
                f'{list(lead)} in front for "{axis}"; name= says which set they belong to'
            )
        found = leaf.reshape(len(ids) * capacity, *leaf.shape[len(lead) :])[rows]
        if present.all():
            return found
        result = np.empty((len(present), *found.shape[1:]), found.dtype)
        result[present], result[~present] = found, cast(missing, found, "missing")
        return result

    return jax.tree.map(order, outputs)


def _to_numpy(leaf: Any) -> np.ndarray:
    if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
        # Every process needs every shard, so every process must call `collect`.
        everywhere = jax.NamedSharding(leaf.sharding.mesh, jax.sharding.PartitionSpec())  # type: ignore[attr-defined]
        leaf = jax.device_put(leaf, everywhere)
    return np.asarray(leaf)
