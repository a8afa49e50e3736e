"""Per-step outputs, back in dataset order."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from .._core.arrays import PyTree, as_int32, describe, expand, rows_of_runs, starts_of
from .._core.checks.validate import check_not_overflowed
from .._core.features.index import Index
from .._core.features.trees import is_compound
from .._core.graphs.graph import Graph, check_name
from .._core.graphs.schema import GLOBALS, SEEDS
from .._core.transfer import to_numpy
from .._data.dataset import Dataset, dataset_columns
from .._padding.budget import Budget
from .._padding.fill import cast
from .._planning.plan import Plan, check_plan, checked_against_outputs
from .._sampling.samplers import Sampler, sampling_of
from .._sampling.walking.batches import KEY_WIDTH
from .sources.sampler import SamplerSource

_STEPS_AT_A_TIME = 64  # the outputs that are held on the devices before they are fetched
_PICK_SEEDS = 'gp.gather(batch, "seeds", values, at=...) picks the rows of their nodes'
_GROWN_BY_JRAPH = (GLOBALS, "nodes")  # `to_jraph` adds one padding row to each of these


def collect(
    outputs: PyTree,
    plan: Plan,
    data: Dataset | Sampler,
    name: PyTree = None,
    *,
    missing: Any = None,
) -> PyTree:
    """Put an epoch's outputs into dataset order, as NumPy arrays without padding.

    `Loader.predict` runs a function over the batches and collects its outputs, in one call.

    Args:
        outputs: A list or an iterator with one pytree for each step. It may also be one pytree (not
            a list) with a leading axis of steps, as `gp.scan_epoch` returns. The outputs may have
            the extra graph and node that `to_jraph` adds. An `Index` among them is renumbered to
            the dataset's rows.
        plan: The plan that the batches came from, such as `batches.plan` for
            `batches = loader.epoch(number)`. It must not repeat a graph. It is an error if other
            plans of its data have run, and this one has not.
        data: The dataset or the sampler of that plan. For a sampler, the outputs have one row for
            each row of `"seeds"`, and come back in the order of its `ids`. Each link is followed by
            its negatives.
        name: The set that the outputs have one row for. With `None` or `"globals"`, they have one
            row for each graph. For outputs on several sets, give a pytree of names that is a prefix
            of the outputs, such as `{"energy": "globals", "forces": "nodes"}`.
        missing: The value for graphs that the plan leaves out. Without it, such graphs raise.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 1, 2, 4]))
    >>> loader = gp.Loader(data, gp.Budget(3, nodes=5, edges=0), seed=0)
    >>> batches = loader.epoch(0)
    >>> gp.collect([batch.n_node for batch in batches], batches.plan, data)
    array([3, 1, 2, 4], dtype=int32)
    """
    with checked_against_outputs(plan) as plan:
        if isinstance(data, Sampler):
            items = _seeds_of(data, plan, name)
        else:
            items = _graphs_of(data, plan, name)
        collector = _Collector(plan, items, _absent(items, len(data), missing))

        steps = len(plan)
        if isinstance(outputs, (list, Iterator)):
            steps = collector.add_steps(outputs)
        elif len(plan.budgets) > 1:
            raise ValueError("this plan has several budgets, so its outputs must come as a list")
        else:
            collector.add_stacked(np.arange(len(plan)), _fetched(outputs))
    if steps != len(plan) or collector.treedef is None:
        raise ValueError(f"got outputs for {steps} steps, and the plan has {len(plan)}")
    return collector.result(missing)


class _Items(NamedTuple):
    """What a plan lists: graphs, or seeds.

    Attributes:
        noun: What messages call one.
        ids: The items of each step, followed by -1.
        sizes: For each axis that outputs may lie along, the rows of each item.
        names: The axis of each part of the outputs.
    """

    noun: str
    ids: np.ndarray
    sizes: dict[str, np.ndarray]
    names: PyTree

    def lengths(self, budget: Budget, axis: str) -> list[int]:
        """The rows that an output along `axis` may have in a step. The first is the usual one."""
        rows = [budget.graphs if axis == GLOBALS else budget[axis]]
        if axis in _GROWN_BY_JRAPH:
            rows.append(rows[0] + 1)
        if self.noun == "seed" and axis == SEEDS and GLOBALS in self.sizes:
            rows.append(budget.graphs)  # Each seed has a graph, so either will do.
        return rows


def _graphs_of(data: Dataset, plan: Plan, name: PyTree) -> _Items:
    columns = dataset_columns(data, "collect")
    check_plan(plan, columns)
    names = _with_default(name, GLOBALS)
    for axis in jax.tree.leaves(names):
        check_name(axis, columns.table.schema.axes)
    return _Items("graph", plan.ids, columns.host_sizes(), names)


def _seeds_of(sampler: Sampler, plan: Plan, name: PyTree) -> _Items:
    source = SamplerSource(sampler, plan.budgets, None, "collect")
    source.check_plan(plan)
    axes = (SEEDS, GLOBALS) if sampling_of(sampler).recipe.disjoint else (SEEDS,)
    names = _with_default(name, SEEDS)
    for axis in jax.tree.leaves(names):
        if axis not in axes:
            raise ValueError(
                f'a sampler\'s outputs need one row for each row of "{SEEDS}", since {axis!r} '
                f"differs from batch to batch; {_PICK_SEEDS}"
            )
    sizes = dict.fromkeys(axes, source.rows_of_seeds())
    return _Items("seed", plan.ids[..., :-KEY_WIDTH], sizes, names)


def _with_default(name: PyTree, default: str) -> PyTree:
    return jax.tree.map(lambda x: default if x is None else x, name, is_leaf=lambda x: x is None)


def _absent(items: _Items, count: int, missing: Any) -> np.ndarray:
    """Whether the plan leaves out each item. Raises unless every item can get one value."""
    visits, noun = np.bincount(items.ids[items.ids >= 0], minlength=count), items.noun
    if visits.max(initial=0) > 1:
        raise ValueError(
            f"the plan has {noun} {visits.argmax()} {visits.max()} times, as weights= allows, so "
            f"its outputs have no single place; use loader.predict, which takes each {noun} once"
        )
    absent = visits == 0
    if absent.any() and missing is None:
        raise ValueError(
            f"the plan leaves out {absent.sum()} {noun}s, {noun} {absent.argmax()} first; "
            "pass missing= with a value for them, such as np.nan"
        )
    return absent


class _Collector:
    """Arrays in dataset order, which are filled a few steps at a time.

    Attributes:
        treedef: The structure of a step's outputs, once one has been seen.
    """

    def __init__(self, plan: Plan, items: _Items, absent: np.ndarray) -> None:
        self._plan, self._items, self._absent = plan, items, absent
        self._sizes = sizes = items.sizes
        self._starts = functools.cache(lambda axis: starts_of(sizes[axis].astype(np.int64)))
        self._axes, self._results = list[str](), dict[int, np.ndarray]()
        self.treedef: Any = None

    def add_steps(self, outputs: Iterable[PyTree]) -> int:
        """Take one pytree for each step, and return how many there were."""
        stream, count = iter(outputs), 0
        while group := list(itertools.islice(stream, _STEPS_AT_A_TIME)):
            fetched, buckets = _fetched(group), self._plan.bucket[count : count + len(group)]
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
            self.treedef, self._axes = treedef, _axis_of_each_leaf(self._items.names, outputs)
        elif treedef != self.treedef:
            raise ValueError(f"step {steps[0]} gave {treedef}, and an earlier one {self.treedef}")
        ids = self._items.ids[steps]
        budget = self._plan.budgets[self._plan.bucket[steps[0]] if len(steps) else 0]
        for number, ((path, output), axis) in enumerate(zip(pairs, self._axes, strict=True)):
            label = f"outputs{jax.tree_util.keystr(path)}"
            leaf = np.asarray(output.values if isinstance(output, Index) else output)
            leads = [(*ids.shape[:-1], rows) for rows in self._items.lengths(budget, axis)]
            _check_shape(leaf, leads, axis, label)
            held = self._held(axis, ids)
            is_real = np.arange(leaf.shape[ids.ndim - 1]) < held.sum(axis=-1, keepdims=True)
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


def _check_shape(leaf: np.ndarray, allowed: list[tuple[int, ...]], axis: str, label: str) -> None:
    lead = allowed[0]
    remedy = (
        "An output needs one value for each graph or each row of a set, and name= says which set "
        "(names= in predict)."
    )
    if axis == SEEDS:
        remedy = f"An output needs one value for each seed; {_PICK_SEEDS}."
    if leaf.shape[: len(lead)] not in allowed:
        raise ValueError(
            f"{label} is {describe(leaf)} over {lead[0]} steps, and this plan calls for "
            f'{list(lead)} in front for "{axis}". {remedy}'
        )


def _stack(*leaves: np.ndarray) -> np.ndarray:
    if len(shapes := {leaf.shape for leaf in leaves}) > 1:
        raise ValueError(
            f"the steps of one budget gave outputs of the shapes {sorted(shapes)}; "
            "leave the padding in them. If these are the pieces of a scan, concatenate them."
        )
    return np.stack(leaves)


def _fetched(tree: PyTree) -> PyTree:
    for node in jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, Graph)):
        if isinstance(node, Graph):
            check_not_overflowed(node, "a graph among the outputs")
    return to_numpy(tree)
