"""Control flow whose branches return graphs, with errors that name the branches."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.arrays import Array, ArrayLike, PyTree, as_array, describe, in_native_order, namespace
from ..._core.graphs.graph import Graph, check_graph
from ..._core.transfer import transferable
from ..._padding.buckets import by_size
from ..._padding.budget import Budget
from ..._padding.conditions import fits
from ..._padding.fill import Fill
from ..._padding.no_budget import check_fill_has_budget, own_budget
from ..._padding.pad import pad_like
from .comparison import assert_same_dtypes, assert_same_structure, dtype_difference
from .mesh_switch import is_graph, switch_on_mesh


@jax.named_scope("cond")
def cond(
    pred: ArrayLike,
    true_fn: Callable[..., PyTree],
    false_fn: Callable[..., PyTree],
    *operands: PyTree,
    budget: Budget | None = None,
    fill: Fill = None,
) -> PyTree:
    """Run one of two branches, like `jax.lax.cond`, but let their graphs differ in size.

    Both branches are traced and compared, in the way that `gp.switch` describes.

    Args:
        pred: A scalar that chooses the branch.
        true_fn: The function of `operands` that runs if `pred` is true.
        false_fn: The function of `operands` that runs otherwise.
        operands: The arguments of the branch.
        budget: If given, every graph in a branch's output is padded to it.
        fill: The values of padding rows, as in `gp.pad`.

    >>> small, large = gp.Graph.from_edges([], [], 1), gp.Graph.from_edges([0], [1], 2)
    >>> budget = gp.Budget(2, nodes=4, edges=2)
    >>> gp.cond(True, lambda: small, lambda: large, budget=budget).n_node.tolist()
    [1, 3]
    """
    choice = as_array(pred)
    if choice.shape != ():
        raise TypeError(f"pred must be a scalar, got {describe(choice)}")
    index = (~choice.astype(bool)).astype(np.int32)
    return _choose(index, {"true_fn": true_fn, "false_fn": false_fn}, operands, budget, fill)


@jax.named_scope("switch")
def switch(
    index: ArrayLike,
    branches: Sequence[Callable[..., PyTree]],
    *operands: PyTree,
    budget: Budget | None = None,
    fill: Fill = None,
) -> PyTree:
    """Run one of several branches, like `jax.lax.switch`, but let their graphs differ in size.

    Every branch is traced, and outputs that disagree raise a `TypeError` that names the branches.
    With NumPy inputs, the chosen branch then runs in Python, and nothing is compiled. If tracing
    does not show whether another branch gives 32 or 64 bits, that branch is run too.

    Args:
        index: The number of the branch that runs. As in JAX, it is clamped into range.
        branches: Functions of `operands`.
        operands: The arguments of the branch.
        budget: If given, every graph in a branch's output is padded to it.
        fill: The values of padding rows, as in `gp.pad`.

    >>> small, large = gp.Graph.from_edges([], [], 1), gp.Graph.from_edges([0], [1], 2)
    >>> budget = gp.Budget(2, nodes=4, edges=2)
    >>> choose = jax.jit(lambda i: gp.switch(i, [lambda: small, lambda: large], budget=budget))
    >>> choose(1).n_node.tolist()
    [2, 2]
    """
    choice = as_array(index)
    if choice.shape != () or not jnp.issubdtype(choice.dtype, np.integer):
        raise TypeError(f"index must be an integer scalar, got {describe(choice)}")
    if not branches:
        raise ValueError("switch needs at least one branch")
    named = {f"branches[{i}]": branch for i, branch in enumerate(branches)}
    return _choose(choice, named, operands, budget, fill)


@jax.named_scope("run_in_bucket")
def run_in_bucket(
    function: Callable[[Graph], PyTree],
    graph: Graph,
    buckets: Sequence[Budget],
    *,
    fill: Fill = None,
) -> PyTree:
    """Run `function` on `graph`, padded to the smallest bucket that it fits, under `jit` too.

    The compiled program holds a copy of `function` for each bucket, and the data picks the copy
    that runs. Under `vmap`, every copy runs. If no bucket fits, the function runs on the graph in
    its own shape.

    Args:
        function: A function of one graph. Graphs in its output are padded back to the shapes of
            `graph`. All its other outputs must have the same shape in every bucket.
        graph: Any unstacked graph.
        buckets: The budgets to choose from.
        fill: The values of the padding rows that `function` gets, as in `gp.pad`.

    >>> buckets = gp.Budget(2, nodes=64, edges=0).ladder(3)
    >>> graph = gp.pad(gp.Graph.from_edges([], [], 20), buckets[-1])
    >>> gp.run_in_bucket(lambda graph: graph.n_node, graph, buckets).tolist()  # 32 rows, not 64
    [20, 12]
    """
    check_graph(graph, "run_in_bucket")
    ladder, own = by_size(buckets), own_budget(graph)
    verdicts = {bucket: fits(graph, bucket) for bucket in ladder}
    # Each copy costs compile time, so leave out those that shapes show will never run.
    options = [bucket for bucket in ladder if verdicts[bucket] is not False]
    certain = next((i for i, bucket in enumerate(options) if verdicts[bucket] is True), None)
    options = [*options, own] if certain is None else options[: certain + 1]
    options = list(dict.fromkeys(options))
    chances = [*(verdicts[bucket] for bucket in options[:-1]), True]
    index = namespace(chances).asarray(chances).argmax()
    branches = {
        repr(bucket): lambda g, bucket=bucket: function(_padded(g, bucket, fill))
        for bucket in options
    }
    return _choose(index, branches, (graph,), own, None)


def _padded(graph: Graph, budget: Budget, fill: Fill) -> Graph:
    """`gp.pad`, but a graph that is padded already keeps the values of its padding."""
    check_graph(graph, "pad")
    return pad_like(graph, budget, fill, graph)


def _choose(
    index: Array,
    branches: Mapping[str, Callable[..., PyTree]],
    operands: tuple[PyTree, ...],
    budget: Budget | None,
    fill: Fill,
) -> PyTree:
    check_fill_has_budget(fill, budget)
    on_host = namespace([index, *jax.tree.leaves(operands)]) is np
    seen: dict[str, PyTree] = {}

    def run(name: str, *args: PyTree) -> PyTree:
        return jax.tree.map(
            lambda x: _padded(x, budget, fill) if budget and is_graph(x) else x,
            branches[name](*args),
            is_leaf=is_graph,
        )

    def traced(name: str) -> Callable[..., PyTree]:
        def branch(*args: PyTree) -> PyTree:
            out = jax.tree.map(in_native_order, run(name, *args))
            seen[name] = jax.tree.map(_abstract, out)
            first = next(iter(seen))
            try:
                assert_same_structure(seen[first], seen[name], names=(first, name))
            except TypeError as error:
                nodes = jax.tree.leaves(out, is_leaf=is_graph)
                if budget is None and any(map(is_graph, nodes)):
                    raise TypeError(f"{error}. Pass budget= to pad graphs to one size.") from None
                raise
            return out if on_host else transferable(out, "the leaf ")

        return branch

    if not on_host:
        return switch_on_mesh(
            index, [traced(name) for name in branches], *transferable(operands, "the leaf ")
        )
    operands = jax.tree.map(in_native_order, operands)
    names = list(branches)
    chosen = names[min(max(int(index), 0), len(names) - 1)]
    if len(names) > 1:
        with warnings.catch_warnings():  # On the host, a cast to 64 bits is not truncated.
            warnings.filterwarnings("ignore", "Explicitly requested dtype")
            for name in names:
                jax.eval_shape(traced(name), *operands)
    result = run(chosen, *operands)
    for name in names:
        if name == chosen:
            continue
        other = _run_if_dtypes_may_differ(functools.partial(run, name), operands, result)
        if other is None:
            continue
        if names.index(name) < names.index(chosen):
            assert_same_dtypes(other, result, names=(name, chosen))
        else:
            assert_same_dtypes(result, other, names=(chosen, name))
    return result


def _run_if_dtypes_may_differ(
    branch: Callable[..., PyTree], operands: tuple[PyTree, ...], result: PyTree
) -> PyTree | None:
    """A branch's host output, if that is the only way to tell that it has the dtypes of `result`.

    An ordinary trace shows float64 as float32. A 64-bit trace keeps them apart, but it also
    widens JAX's own defaults, so it can only raise a doubt. A branch that was not chosen need not
    work on these operands; if it fails, the ordinary trace has the last word.
    """
    with contextlib.suppress(Exception), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        with jax.enable_x64(), jax.numpy_dtype_promotion("standard"):
            traced = jax.eval_shape(branch, *operands)
        if dtype_difference(traced, result) is not None:
            return branch(*operands)
    return None


def _abstract(leaf: Any) -> jax.ShapeDtypeStruct:
    kind = jax.typeof(leaf)
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype)
