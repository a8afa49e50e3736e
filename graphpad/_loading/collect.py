"""Per-step outputs, back in dataset order."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from .._core.arrays import PyTree, as_int32, describe, expand, rows_of_runs, starts_of
from .._core.features import is_compound
from .._core.graph import check_name
from .._core.index import Index
from .._core.schema import GLOBALS
from .._data.dataset import Dataset, dataset_columns
from .._padding.fill import cast
from .._planning.plan import Plan, check_plan
from .passes import warn_unless_run
from .placement import replicated

_STEPS_AT_A_TIME = 64  # the outputs that are held on the devices before they are fetched
_GROWN_BY_JRAPH = (GLOBALS, "nodes")  # `to_jraph` adds one padding row to each of these


def collect(
    outputs: PyTree, plan: Plan, data: Dataset, name: PyTree = None, *, missing: Any = None
) -> PyTree:
    """An epoch's outputs as NumPy arrays in dataset order, without padding.

    `Loader.predict` runs a function over the batches and does this, in one call.

    Args:
        outputs: A list or an iterator with one pytree for each step; or one pytree (not a list)
            with a leading axis of steps, as `scan_epoch` returns. They may have the extra graph
            and node of `to_jraph`. An `Index` among them is renumbered to the dataset's rows.
        plan: The plan that the batches came from. It may not repeat a graph.
        data: Its dataset.
        name: The set that the outputs have one row for; `None` or `"globals"` for one row a
            graph. For outputs on several sets, give a pytree of names that is a prefix of theirs,
            such as `{"energy": "globals", "forces": "nodes"}`.
        missing: The value for graphs that the plan leaves out. Without it, those raise.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 1, 2, 4]))
    >>> loader = gp.Loader(data, gp.Budget(3, nodes=5, edges=0), seed=0)
    >>> gp.collect([batch.n_node for batch in loader.epoch(0)], loader.plan(0), data)
    array([3, 1, 2, 4], dtype=int32)
    """
    columns = dataset_columns(data, "collect")
    check_plan(plan, columns)
    names = jax.tree.map(lambda x: GLOBALS if x is None else x, name, is_leaf=lambda x: x is None)
    for axis in jax.tree.leaves(names):
        check_name(axis, columns.table.schema.axes)
    collector = _Collector(plan, columns.host_sizes(), names, _absent(plan, len(data), missing))

    steps = len(plan)
    if isinstance(outputs, (list, Iterator)):
        steps = collector.add_steps(outputs)
    elif len(plan.budgets) > 1:
        raise ValueError("this plan has several budgets, so its outputs must come as a list")
    else:
        collector.add_stacked(np.arange(len(plan)), _to_numpy(outputs))
    warn_unless_run(plan)
    if steps != len(plan) or collector.treedef is None:
        raise ValueError(f"got outputs for {steps} steps, and the plan has {len(plan)}")
    return collector.result(missing)


def _absent(plan: Plan, num_graphs: int, missing: Any) -> np.ndarray:
    """Whether the plan leaves out each graph. Raises unless every graph can get one value."""
    visits = np.bincount(plan.ids[plan.ids >= 0], minlength=num_graphs)
    if visits.max(initial=0) > 1:
        raise ValueError(
            f"the plan has graph {visits.argmax()} {visits.max()} times, as weights= allows, so "
            "its outputs have no single place; use loader.predict, which takes each graph once"
        )
    absent = visits == 0
    if absent.any() and missing is None:
        raise ValueError(
            f"the plan leaves out {absent.sum()} graphs, graph {absent.argmax()} first; "
            "pass missing= with a value for them, such as np.nan"
        )
    return absent


class _Collector:
    """Arrays in dataset order, which are filled a few steps at a time.

    Attributes:
        treedef: The structure of a step's outputs, once one has been seen.
    """

    def __init__(
        self, plan: Plan, sizes: dict[str, np.ndarray], names: PyTree, absent: np.ndarray
    ) -> None:
        self._plan, self._names, self._absent = plan, names, absent
        self._sizes = sizes
        self._starts = functools.cache(lambda axis: starts_of(sizes[axis].astype(np.int64)))
        self._axes, self._results = list[str](), dict[int, np.ndarray]()
        self.treedef: Any = None

    def add_steps(self, outputs: Iterable[PyTree]) -> int:
        """Take one pytree for each step, and return how many there were."""
        stream, count = iter(outputs), 0
        while group := list(itertools.islice(stream, _STEPS_AT_A_TIME)):
            fetched, buckets = _to_numpy(group), self._plan.bucket[count : count + len(group)]
            for bucket in np.unique(buckets):
                own = np.flatnonzero(buckets == bucket)
                self.add_stacked(count + own, jax.tree.map(_stack, *(fetched[i] for i in own)))
            count += len(group)
        return count

    def add_stacked(self, steps: np.ndarray, outputs: PyTree) -> None:
        """Take NumPy outputs whose leading axis is these `steps`, which share a budget."""
        pairs = jax.tree.leaves_with_path(outputs, is_leaf=is_compound)
        for path, output in pairs:
            if is_compound(output) and not isinstance(output, Index):
                raise TypeError(
                    f"outputs{jax.tree_util.keystr(path)} is a {type(output).__name__}; return its "
                    "values, under the name that the budget has for them"
                )
        treedef = jax.tree.structure(outputs)
        if self.treedef is None:
            self.treedef, self._axes = treedef, _axis_of_each_leaf(self._names, outputs)
        elif treedef != self.treedef:
            raise ValueError(f"step {steps[0]} gave {treedef}, and an earlier one {self.treedef}")
        ids = self._plan.ids[steps]
        budget = self._plan.budgets[self._plan.bucket[steps[0]] if len(steps) else 0]
        for number, ((path, output), axis) in enumerate(zip(pairs, self._axes, strict=True)):
            label = f"outputs{jax.tree_util.keystr(path)}"
            leaf = np.asarray(output.values if isinstance(output, Index) else output)
            lead = (*ids.shape[:-1], budget.graphs if axis == GLOBALS else budget[axis])
            _check_shape(leaf, lead, axis, label)
            held = self._held(axis, ids)
            is_real = np.arange(leaf.shape[len(lead) - 1]) < held.sum(axis=-1, keepdims=True)
            rows = rows_of_runs(self._starts(axis)[ids].ravel(), held.ravel())
            values = leaf[is_real]
            if isinstance(output, Index):
                shift = expand(self._shifts(output.into, ids).repeat(held.ravel()), values.ndim)
                values = np.asarray(as_int32(values + shift, label))
            self._store(number, rows, values, label)

    def _held(self, axis: str, ids: np.ndarray) -> np.ndarray:
        return np.where(ids >= 0, self._sizes[axis][ids], 0)

    def _shifts(self, axis: str, ids: np.ndarray) -> np.ndarray:
        """For each graph of some batches, how much later its rows start in the dataset."""
        check_name(axis, self._sizes)
        held = self._held(axis, ids)
        return (self._starts(axis)[ids] - starts_of(held)).ravel()

    def _store(self, number: int, rows: np.ndarray, values: np.ndarray, label: str) -> None:
        if number not in self._results:
            total = self._sizes[self._axes[number]].sum()
            self._results[number] = np.zeros((total, *values.shape[1:]), values.dtype)
        result = self._results[number]
        if result.shape[1:] != values.shape[1:]:
            raise ValueError(
                f"a row of {label} has shape {result.shape[1:]} in one step and "
                f"{values.shape[1:]} in another; gp.from_dense turns slots back into rows"
            )
        if result.dtype != values.dtype:
            result = self._results[number] = result.astype(np.result_type(result, values))
        result[rows] = values

    def result(self, missing: Any) -> PyTree:
        leaves = list(self._results.values())
        if self._absent.any():
            for leaf, axis in zip(leaves, self._axes, strict=True):
                leaf[self._absent.repeat(self._sizes[axis])] = cast(missing, leaf, "missing")
        return self.treedef.unflatten(leaves)


def _axis_of_each_leaf(names: PyTree, outputs: PyTree) -> list[str]:
    try:
        return jax.tree.leaves(jax.tree.broadcast(names, outputs))
    except ValueError:
        raise ValueError(
            f"the names {names!r} do not match the outputs, {jax.tree.structure(outputs)}; "
            "give one name, or a name for each part of the outputs"
        ) from None


def _check_shape(leaf: np.ndarray, lead: tuple[int, ...], axis: str, label: str) -> None:
    allowed = [lead, (*lead[:-1], lead[-1] + 1)] if axis in _GROWN_BY_JRAPH else [lead]
    if leaf.shape[: len(lead)] not in allowed:
        raise ValueError(
            f"{label} is {describe(leaf)} over {lead[0]} steps, and this plan calls for "
            f'{list(lead)} in front for "{axis}". An output needs one value for each graph or each '
            "row of a set, and name= says which set (names= in predict)."
        )


def _stack(*leaves: np.ndarray) -> np.ndarray:
    if len(shapes := {leaf.shape for leaf in leaves}) > 1:
        raise ValueError(
            f"the steps of one budget gave outputs of the shapes {sorted(shapes)}; "
            "leave the padding in them. If these are the pieces of a scan, concatenate them."
        )
    return np.stack(leaves)


def _to_numpy(tree: PyTree) -> PyTree:
    def addressable(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
            # Every process needs every shard, so every process must call `collect`.
            return jax.device_put(leaf, replicated(leaf.sharding))  # type: ignore[arg-type]
        return leaf

    return jax.tree.map(np.asarray, jax.device_get(jax.tree.map(addressable, tree)))
