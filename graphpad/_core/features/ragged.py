"""Arrays whose rows differ in length."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike

from ..arrays import Array, ArrayLike, as_array, as_count, as_int32, describe, is_traced, splits_of
from ..checks.report import Condition, Report, to_python_bool
from ..frozen import Node


class Ragged(Node):
    """A `Ragged` holds rows of different lengths, as flat values and the places to split them.

    The constructor raises if shapes or concrete splits show a fault. To check traced splits, use
    `check`.

    Args:
        values: An array of shape `[values, ...]`. The axes after the first are dense.
        splits: One vector of row splits for each ragged level, with the outermost first. Row `i` of
            a level spans the items `splits[i]` to `splits[i + 1]` of the next level, or of
            `values`.

    >>> gp.Ragged([1, 2, 3, 4], [[0, 3, 3, 4]]).to_list()
    [[1, 2, 3], [], [4]]
    """

    _children = ("values", "splits")

    values: Array
    splits: tuple[Array, ...]

    def __init__(self, values: ArrayLike, splits: Sequence[ArrayLike]) -> None:
        if len(splits) == 0:
            raise ValueError("a Ragged needs at least one vector of splits, and got no splits")
        vectors = tuple(_vector(s, f"splits[{level}]") for level, s in enumerate(splits))
        for level, vector in enumerate(vectors):
            if vector.size == 0:
                raise ValueError(f"splits[{level}] is empty; a level with no rows has splits [0]")
        array = as_array(values)
        if array.ndim == 0:
            raise ValueError("values is a scalar; a Ragged needs values of rank 1 or more")
        self._set(values=array, splits=vectors)
        raise_bad_splits(self.check())

    @classmethod
    def from_lengths(cls, values: ArrayLike, lengths: Sequence[ArrayLike]) -> "Ragged":
        """Make a ragged array from flat values and the lengths of its rows.

        `lengths` has one vector for each ragged level, with the outermost first.

        >>> gp.Ragged.from_lengths([1, 2, 3], [[2, 0, 1]]).to_list()
        [[1, 2], [], [3]]
        """
        vectors = [_vector(rows, f"lengths[{level}]") for level, rows in enumerate(lengths)]
        wide = [v.astype(np.int64) if isinstance(v, np.ndarray) else v for v in vectors]
        return cls(values, [splits_of(vector) for vector in wide])

    @classmethod
    def from_list(
        cls, rows: Sequence[Any], *, levels: int | None = None, dtype: DTypeLike | None = None
    ) -> "Ragged":
        """Make a ragged array from nested lists, on the host.

        Args:
            rows: Nested lists, tuples or arrays.
            levels: How many levels are ragged. Deeper levels are dense. By default each level of
                lists is ragged, and so is the first axis of an array that stands for a row.
            dtype: The dtype of the values. If all rows may be empty, give both this and `levels`.

        >>> ragged = gp.Ragged.from_list([[1, 2], [], [3]])
        >>> ragged.values.tolist(), ragged.splits[0].tolist()
        ([1, 2, 3], [0, 2, 2, 3])
        >>> gp.Ragged.from_list([[[1, 2]], [[3, 4], [5, 6]]], levels=1, dtype=np.int32)
        Ragged(int32[3,2], rows=2, levels=1)
        """
        if levels is not None:
            levels = as_count(levels, "levels", 1)
        items, lengths = list(rows), list[list[int]]()
        while len(lengths) != levels:
            nested = [isinstance(item, (list, tuple)) for item in items]
            if levels is None and lengths and not any(nested):
                break
            for item, is_list in zip(items, nested, strict=True):
                if not is_list and np.ndim(item) == 0:
                    raise ValueError(
                        f"found {item!r} at depth {len(lengths) + 1}, where a row is needed; "
                        "every value must be nested equally deep"
                    )
            lengths.append([len(item) for item in items])
            if items and not any(nested):
                filled = [item for item in items if len(item)] or items[:1]
                if levels in (None, len(lengths)):
                    return cls.from_lengths(np.asarray(np.concatenate(filled), dtype), lengths)
            items = list(itertools.chain.from_iterable(items))
        return cls.from_lengths(np.asarray(items, dtype), lengths)

    @property
    def num_rows(self) -> int:
        """Return the number of rows at the outermost level."""
        return self.splits[0].shape[-1] - 1

    def to_list(self) -> list[Any]:
        """Return the rows as nested Python lists.

        >>> gp.Ragged([1, 2, 3], [[0, 1, 3]]).to_list()
        [[1], [2, 3]]
        """
        rows: list[Any] = np.asarray(self.values).tolist()
        for splits in reversed(self.splits):
            rows = [rows[a:b] for a, b in itertools.pairwise(np.asarray(splits).tolist())]
        return rows

    def check(self) -> Report:
        """Check the splits, which may be traced, and return a `Report`.

        The splits of each level must start at 0, never decrease, and end at the length of the next
        level.

        >>> gp.Ragged([1, 2, 3], [[0, 1, 3]]).check()
        Report(
          ok     the first split of splits[0] must be 0, and is 0
          ok     splits[0] must not decrease
          ok     there are 3 values, so the last split of splits[0] must be 3, and is 3
        )
        """
        ends = [(len(s) - 1, f"splits[{k}] has {{}} rows") for k, s in enumerate(self.splits)][1:]
        ends.append((len(self.values), "there are {} values"))
        conditions = []
        for level, (splits, (end, following)) in enumerate(zip(self.splits, ends, strict=True)):
            name, first, last, fall = f"splits[{level}]", "", "", ""
            if not is_traced(splits):
                splits = np.asarray(splits)
                first, last = f", and is {splits[0]}", f", and is {splits[-1]}"
            falls = splits[1:] < splits[:-1]
            rises = len(splits) == 1 or to_python_bool(~falls.any())
            if rises is False:
                i = int(falls.argmax())
                fall = f", and decreases from {splits[i]} to {splits[i + 1]} at position {i + 1}"
            conditions += [
                Condition(
                    f"the first split of {name} must be 0{first}", to_python_bool(splits[0] == 0)
                ),
                Condition(f"{name} must not decrease{fall}", rises),
                Condition(
                    f"{following.format(end)}, so the last split of {name} must be {end}{last}",
                    to_python_bool(splits[-1] == end),
                ),
            ]
        return Report(tuple(conditions))

    def __repr__(self) -> str:
        rows = self.num_rows if hasattr(self.splits[0], "shape") else "?"
        return f"Ragged({describe(self.values)}, rows={rows}, levels={len(self.splits)})"


def raise_bad_splits(report: Report, prefix: str = "") -> None:
    if report.failures:
        raise ValueError(prefix + report.failures[0].message)


def _vector(values: ArrayLike, name: str) -> Array:
    array = as_array(values)
    integer = array.size == 0 or array.dtype == object or jnp.issubdtype(array.dtype, np.integer)
    if array.ndim != 1 or not integer:
        hint = "; pass a list with one vector for each level" if array.ndim == 0 else ""
        raise ValueError(f"{name} must be a 1-D integer vector, got {describe(array)}{hint}")
    return as_int32(array, name)
