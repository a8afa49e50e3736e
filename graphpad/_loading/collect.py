"""Per-step outputs, back in dataset order."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from .._core.arrays import PyTree, as_int32, describe, expand, rows_of_runs, starts_of
from .._core.checks.validate import check_not_overflowed
from .._core.features.index import Index
from .._core.features.trees import is_compound
from .._core.graphs.graph import Graph, check_name
from .._core.graphs.schema import GLOBALS
from .._core.transfer import finished_if_spread, to_numpy
from .._padding.budget import Budget
from .._padding.fill import cast
from .._planning.plan import Plan, checked_against_outputs
from .sources.interface import BatchSource, WholeSource, source_for
from .sources.kinds import Data
from .sources.places import OutputPlaces

_STEPS_AT_A_TIME = 64  # the outputs that are held on the devices before they are fetched
_GROWN_BY_JRAPH = (GLOBALS, "nodes")  # `to_jraph` adds one padding row to each of these
_NAME_THE_SET = (
    "An output needs one value for each graph or each row of a set, and name= says which set "
    "(names= in predict)."
)


def collect(
    outputs: PyTree,
    plan: Plan,
    data: Data,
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
        source = source_for(data, plan.budgets, None, "collect")
        whole = as_whole_source(source, data, "collect")
        source.check_plan(plan)
        ordered = OrderedOutputs(plan, whole.output_places(plan, name), missing)
        ordered.add(outputs)
    return ordered.result()


def as_whole_source(source: BatchSource, data: object, function: str) -> WholeSource:
    if not isinstance(source, WholeSource):
        raise TypeError(
            f"{function} needs a Dataset or a sampler, got {type(data).__name__}, whose source "
            "does not say where its outputs go; loop over the loader's batches"
        )
    return source


class OrderedOutputs:
    """Arrays in dataset order, which are filled a few steps at a time."""

    def __init__(self, plan: Plan, places: OutputPlaces, missing: Any) -> None:
        self._plan, self._places, self._missing = plan, places, missing
        self._absent = _absent(places, missing)
        self._sizes = sizes = places.sizes
        self._starts = functools.cache(lambda axis: starts_of(sizes[axis].astype(np.int64)))
        self._steps = 0
        self._treedef: Any = None  # that of a step's outputs, once one has been seen
        self._axes: list[str] = []
        self._results: dict[int, np.ndarray] = {}

    def add(self, outputs: PyTree) -> None:
        """Take the outputs of all steps, in any of the forms that `collect` describes."""
        if isinstance(outputs, (list, Iterator)):
            self._add_steps(outputs)
        elif len(self._plan.budgets) > 1:
            raise ValueError("this plan has several budgets, so its outputs must come as a list")
        else:
            self._add_stacked(np.arange(len(self._plan)), _fetched(outputs))
            self._steps = len(self._plan)

    def _add_steps(self, outputs: Iterable[PyTree]) -> None:
        stream = map(finished_if_spread, outputs)
        while group := list(itertools.islice(stream, _STEPS_AT_A_TIME)):
            fetched, first = _fetched(group), self._steps
            buckets = self._plan.bucket[first : first + len(group)]
            for bucket in np.unique(buckets):
                own = np.flatnonzero(buckets == bucket)
                self._add_stacked(first + own, jax.tree.map(_stack, *(fetched[i] for i in own)))
            self._steps += len(group)

    def _add_stacked(self, steps: np.ndarray, outputs: PyTree) -> None:
        """Take NumPy outputs whose leading axis is these `steps`, which share a budget."""
        pairs = jax.tree.leaves_with_path(outputs, is_leaf=is_compound)
        for path, output in pairs:
            if is_compound(output) and not isinstance(output, Index):
                raise TypeError(
                    f"outputs{jax.tree_util.keystr(path)} is a {type(output).__name__}; return its "
                    "values, under the name that the budget has for them"
                )
        treedef = jax.tree.structure(outputs)
        if self._treedef is None:
            self._treedef, self._axes = treedef, _axis_of_each_leaf(self._places.axes, outputs)
        elif treedef != self._treedef:
            raise ValueError(f"step {steps[0]} gave {treedef}, and an earlier one {self._treedef}")
        ids = self._places.ids[steps]
        budget = self._plan.budgets[self._plan.bucket[steps[0]] if len(steps) else 0]
        for number, ((path, output), axis) in enumerate(zip(pairs, self._axes, strict=True)):
            label = f"outputs{jax.tree_util.keystr(path)}"
            leaf = np.asarray(output.values if isinstance(output, Index) else output)
            self._check_shape(leaf, ids.shape[:-1], budget, axis, label)
            held = self._held(axis, ids)
            is_real = np.arange(leaf.shape[ids.ndim - 1]) < held.sum(axis=-1, keepdims=True)
            rows = rows_of_runs(self._starts(axis)[ids].ravel(), held.ravel())
            values = leaf[is_real]
            if isinstance(output, Index):
                shift = expand(self._shifts(output.into, ids).repeat(held.ravel()), values.ndim)
                values = np.asarray(as_int32(values + shift, label))
            self._store(number, rows, values, label)

    def _check_shape(
        self, leaf: np.ndarray, lead: tuple[int, ...], budget: Budget, axis: str, label: str
    ) -> None:
        """Raise unless `leaf` has the axes `lead`, and then the rows of `axis` in a batch."""
        usual = _rows_on(budget, axis)
        lengths = [usual]
        if axis in _GROWN_BY_JRAPH:
            lengths.append(usual + 1)
        if axis in self._places.stand_ins:
            lengths.append(_rows_on(budget, self._places.stand_ins[axis]))
        if leaf.shape[: len(lead) + 1] not in [(*lead, length) for length in lengths]:
            remedy = self._places.remedies.get(axis, _NAME_THE_SET)
            raise ValueError(
                f"{label} is {describe(leaf)} over {lead[0]} steps, and this plan calls for "
                f'{[*lead, usual]} in front for "{axis}". {remedy}'
            )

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

    def result(self) -> PyTree:
        if self._steps != len(self._plan) or self._treedef is None:
            raise ValueError(
                f"got outputs for {self._steps} steps, and the plan has {len(self._plan)}"
            )
        leaves = list(self._results.values())
        if self._absent.any():
            for leaf, axis in zip(leaves, self._axes, strict=True):
                leaf[self._absent.repeat(self._sizes[axis])] = cast(self._missing, leaf, "missing")
        return self._treedef.unflatten(leaves)


def _absent(places: OutputPlaces, missing: Any) -> np.ndarray:
    """Whether the plan leaves out each item. Raises unless every item can get one value."""
    visits, noun = np.bincount(places.ids[places.ids >= 0], minlength=places.num_items), places.noun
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


def _rows_on(budget: Budget, axis: str) -> int:
    return budget.graphs if axis == GLOBALS else budget[axis]


def _axis_of_each_leaf(names: PyTree, outputs: PyTree) -> list[str]:
    try:
        return jax.tree.leaves(jax.tree.broadcast(names, outputs))
    except ValueError:
        raise ValueError(
            f"the names {names!r} do not match the outputs, {jax.tree.structure(outputs)}; "
            "give one name, or a name for each part of the outputs"
        ) from None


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
