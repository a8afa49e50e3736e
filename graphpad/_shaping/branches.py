"""Control flow whose branches return graphs, with errors that name the branches."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._structures.arrays import ArrayLike, PyTree, as_array, describe, in_native_order, namespace
from .._structures.form import GLOBALS
from .._structures.graph import Graph, check_graph
from .._structures.table import rows_of_graph
from .._structures.transfer import transferable
from .batching import pad
from .buckets import by_size
from .budget import Budget
from .conditions import fits
from .fill import Fill


def assert_same_structure(
    first: PyTree, second: PyTree, *, names: tuple[str, str] = ("first", "second")
) -> None:
    """Raise a `TypeError` unless two pytrees agree in structure, dtypes and shapes.

    The message names both sides and the first path at which they differ.

    >>> gp.assert_same_structure({"a": np.zeros(2)}, {"a": np.zeros(3)})
    Traceback (most recent call last):
    TypeError: first and second differ at ['a']: first has float64[2], and second has float64[3]
    """
    if difference := _difference(first, second, ""):
        path, *sides = difference
        a, b = names
        message = f"{a} and {b} differ at {path or 'the root'}: "
        message += f"{a} has {sides[0]}, and {b} has {sides[1]}"
        counts = [len(jax.tree.leaves(tree)) for tree in (first, second)]
        if counts[0] != counts[1]:
            message += f" ({counts[0]} leaves against {counts[1]} in all)"
        raise TypeError(message)


def _difference(a: PyTree, b: PyTree, path: str) -> tuple[str, str, str] | None:
    (children_a, node_a), (children_b, node_b) = _one_level(a), _one_level(b)
    if node_a != node_b:
        for key in [*children_a, *children_b] if type(a) is type(b) else []:
            if (key in children_a) != (key in children_b):
                sides = [_text(c[key]) if key in c else "nothing" for c in (children_a, children_b)]
                return path + key, sides[0], sides[1]
        return path, _text(a), _text(b)
    if jax.tree_util.all_leaves([a]):
        return None if _text(a) == _text(b) else (path, _text(a), _text(b))
    found = (_difference(children_a[key], children_b[key], path + key) for key in children_a)
    return next(filter(None, found), None)


def _one_level(tree: PyTree) -> tuple[dict[str, PyTree], Any]:
    pairs, node = jax.tree_util.tree_flatten_with_path(tree, is_leaf=lambda x: x is not tree)
    return {jax.tree_util.keystr(path): child for path, child in pairs if path}, node


def _text(tree: PyTree) -> str:
    if isinstance(tree, (bool, int, float, complex)):
        return describe(jax.typeof(tree))
    if jax.tree_util.all_leaves([tree]):
        return describe(tree)
    if isinstance(tree, Graph):
        return repr(tree)
    return "None" if tree is None else f"{type(tree).__name__} {jax.tree.structure(tree)}"


def cond(
    pred: ArrayLike,
    true_fn: Callable[..., PyTree],
    false_fn: Callable[..., PyTree],
    *operands: PyTree,
    budget: Budget | None = None,
    fill: Fill = None,
) -> PyTree:
    """`jax.lax.cond`, whose branches may return graphs of different sizes. See `switch`."""
    choice = as_array(pred)
    if choice.shape != ():
        raise TypeError(f"pred must be a scalar, got {describe(choice)}")
    index = (~choice.astype(bool)).astype(np.int32)
    return _choose(index, {"true_fn": true_fn, "false_fn": false_fn}, operands, budget, fill)


def switch(
    index: ArrayLike,
    branches: Sequence[Callable[..., PyTree]],
    *operands: PyTree,
    budget: Budget | None = None,
    fill: Fill = None,
) -> PyTree:
    """`jax.lax.switch`, whose branches may return graphs of different sizes.

    Every branch is traced, and outputs that disagree raise a `TypeError` that names the branches.
    With NumPy inputs the chosen branch then runs in Python, and nothing is compiled. Tracing
    may not show whether another branch gives 32 or 64 bits; then that branch is run too.

    Args:
        index: Which branch runs. As in JAX, it is clamped into range.
        branches: Functions of `operands`.
        operands: Their arguments.
        budget: If given, every graph in a branch's output is padded to it.
        fill: As in `pad`.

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


def run_in_bucket(
    function: Callable[[Graph], PyTree],
    graph: Graph,
    buckets: Sequence[Budget],
    *,
    fill: Fill = None,
) -> PyTree:
    """Run `function` on `graph`, shrunk to the smallest bucket that it fits, under `jit` too.

    One program holds a copy of `function` for each bucket, and the data picks the copy that runs.
    `fill` is for the padding of its input.

    If no bucket fits, it runs in the graph's own shape. Graphs in the output are padded back to
    that shape; all other outputs must have one shape in every bucket. Under `vmap` every copy runs.
    """
    check_graph(graph, "run_in_bucket")
    ladder, rows = by_size(buckets), rows_of_graph(graph)
    own = Budget(rows.pop(GLOBALS), rows)
    verdicts = {bucket: fits(graph, bucket) for bucket in ladder}
    # Each copy costs compile time, so leave out those that shapes show will never run.
    options = [bucket for bucket in ladder if verdicts[bucket] is not False]
    certain = next((i for i, bucket in enumerate(options) if verdicts[bucket] is True), None)
    options = [*options, own] if certain is None else options[: certain + 1]
    options = list(dict.fromkeys(options))
    chances = [*(verdicts[bucket] for bucket in options[:-1]), True]
    index = namespace(chances).asarray(chances).argmax()
    branches = {
        repr(bucket): lambda g, bucket=bucket: function(pad(g, bucket, fill=fill))
        for bucket in options
    }
    return _choose(index, branches, (graph,), own, None)


def _choose(
    index: Any,
    branches: dict[str, Any],
    operands: tuple[PyTree, ...],
    budget: Budget | None,
    fill: Fill,
) -> PyTree:
    if budget is None and fill is not None:
        raise ValueError("fill needs a budget: without one there is no padding to fill")
    seen: dict[str, PyTree] = {}

    def run(name: str, *args: PyTree) -> PyTree:
        return jax.tree.map(
            lambda x: pad(x, budget, fill=fill) if budget and isinstance(x, Graph) else x,
            branches[name](*args),
            is_leaf=lambda x: isinstance(x, Graph),
        )

    def traced(name: str) -> Callable[..., PyTree]:
        def branch(*args: PyTree) -> PyTree:
            out = jax.tree.map(in_native_order, run(name, *args))
            seen[name] = jax.tree.map(_abstract, out)
            first = next(iter(seen))
            try:
                assert_same_structure(seen[first], seen[name], names=(first, name))
            except TypeError as error:
                nodes = jax.tree.leaves(out, is_leaf=lambda x: isinstance(x, Graph))
                if budget is None and any(isinstance(node, Graph) for node in nodes):
                    raise TypeError(f"{error}. Pass budget= to pad graphs to one size.") from None
                raise
            return out if on_host else transferable(out, "the leaf ")

        return branch

    on_host = namespace([index, *jax.tree.leaves(operands)]) is np
    if not on_host:
        return jax.lax.switch(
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
        if name != chosen:
            other = _run_if_dtypes_may_differ(functools.partial(run, name), operands, result)
            if other is not None:
                results = {chosen: result, name: other}
                _assert_same_dtypes({key: results[key] for key in names if key in results})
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
        if _dtype_difference(traced, result) is not None:
            return branch(*operands)
    return None


def _assert_same_dtypes(results: dict[str, PyTree]) -> None:
    (first, a), (second, b) = results.items()
    if difference := _dtype_difference(a, b):
        path, text_a, text_b = difference
        raise TypeError(
            f"{first} and {second} differ at {path or 'the root'}: "
            f"{first} has {text_a}, and {second} has {text_b}"
        )


def _dtype_difference(a: PyTree, b: PyTree) -> tuple[str, str, str] | None:
    """The first leaves that differ in dtype. A weakly typed number goes with any width."""
    for (path, x), y in zip(jax.tree.leaves_with_path(a), jax.tree.leaves(b), strict=True):
        weak = any(getattr(leaf, "weak_type", not hasattr(leaf, "dtype")) for leaf in (x, y))
        if not weak and x.dtype != y.dtype:
            return jax.tree_util.keystr(path), describe(x), describe(y)
    return None


def _abstract(leaf: Any) -> jax.ShapeDtypeStruct:
    kind = jax.typeof(leaf)
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype)
