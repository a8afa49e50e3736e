"""`propagate` with NumPy. Each block is reduced together with what the earlier ones came to."""

import jax
import numpy as np

from ..._core.arrays import Array, PyTree, expand, is_float, namespace, rows_at
from ..reducing.groups import Groups
from ..reducing.reductions import mean_dtype, reduce_groups
from .message import Arguments, MessageReduce, UserMessage, messages_of
from .routes import MessageEdges, Place

_FEWEST_ROWS = 16384  # A block is also as long as the result, so that merging costs it no more.


def reduce_on_host(
    edges: MessageEdges,
    length: int,
    given: Arguments,
    message: UserMessage | None,
    reduce: MessageReduce,
) -> PyTree | None:
    """For each of `length` receivers, its reduced messages; or `None` if JAX must do the blocks."""
    count, block = int(edges.num_real), max(length, _FEWEST_ROWS)
    blocks = np.array_split(np.arange(count, dtype=np.int32), max(-(-count // block), 1))
    made, receivers = _messages(edges, given, message, blocks[0]), edges.receivers[:count]
    if len(blocks) == 1:
        groups = Groups(receivers, np.ones(count, bool), length)
        return jax.tree.map(lambda leaf: reduce_groups(leaf, groups, reduce), made)
    leaves, tree = jax.tree.flatten(made)
    if namespace(leaves) is not np:
        return None

    totals, reached = [_Total(leaf[:0], reduce) for leaf in leaves], np.zeros(0, np.int32)
    for number, rows in enumerate(blocks):
        if number > 0:
            made = _messages(edges, given, message, rows)
        reached, ids = np.unique(np.append(reached, receivers[rows]), return_inverse=True)
        for total, messages in zip(totals, jax.tree.leaves(made), strict=True):
            total.add(messages, Groups(ids, np.ones(len(ids), bool), len(reached)))
    degrees = np.bincount(receivers, minlength=length)
    return jax.tree.unflatten(tree, [total.result(reached, degrees) for total in totals])


def _messages(
    edges: MessageEdges, given: Arguments, message: UserMessage | None, rows: Array
) -> PyTree:
    leaves, structure = jax.tree.flatten(given)
    picked = [
        rows_at(leaf, rows if place is Place.EDGES else edges.end(place)[rows])
        for place, leaf in zip(given.places(), leaves, strict=True)
    ]
    return messages_of(message, jax.tree.unflatten(structure, picked), len(rows))


class _Total:
    """One leaf of the result, with a row for each receiver that has been reached so far."""

    def __init__(self, no_rows: Array, reduce: MessageReduce) -> None:
        self._is_mean = reduce == "mean"
        self._reduce: MessageReduce = "sum" if self._is_mean else reduce
        self._dtype: np.dtype | None = None  # that of the result, if the sum is kept wider
        if self._is_mean or (reduce == "sum" and is_float(no_rows)):
            self._dtype = mean_dtype(no_rows)
            no_rows = no_rows.astype(np.complex128 if no_rows.dtype.kind == "c" else np.float64)
        self._rows = no_rows

    def add(self, messages: Array, groups: Groups) -> None:
        if self._dtype is not None:
            self._dtype = max(self._dtype, mean_dtype(messages), key=lambda dtype: dtype.itemsize)
            messages = messages.astype(self._rows.dtype)
        self._rows = reduce_groups(np.concatenate([self._rows, messages]), groups, self._reduce)

    def result(self, reached: np.ndarray, degrees: np.ndarray) -> np.ndarray:
        rows = self._rows
        if self._is_mean:
            rows = rows / expand(degrees[reached], rows.ndim)
        out = np.zeros((len(degrees), *rows.shape[1:]), self._dtype or rows.dtype)
        out[reached] = rows
        return out
