"""Integers that point at rows of a named set."""

from typing import Any

import numpy as np

from ..arrays import Array, ArrayLike, as_int32, describe
from ..frozen import Node


class Index(Node):
    """An `Index` holds row numbers that point into the set named `into`.

    When graphs are batched, an `Index` is shifted so that it still points at the same rows. Plain
    integer features are never shifted. To look rows up, write `x[index.values]`, or use
    `gp.gather`.

    Args:
        values: Integers of shape `[rows, ...]`, stored as int32. They count from the start of the
            whole set, and each must point at a row of its own graph.
        into: The name of the set that they point into.

    >>> rooted = gp.Graph.from_edges([], [], 3, globals={"root": gp.Index([1], into="nodes")})
    >>> gp.batch([rooted, rooted]).globals["root"].values.tolist()
    [1, 4]
    """

    _children = ("values",)
    _static = ("into",)

    values: Array
    into: str

    def __init__(self, values: ArrayLike, into: str) -> None:
        if not isinstance(into, str):
            raise TypeError(f"`into` must be the name of a set, got {into!r}")
        array = as_int32(values, f'indices into "{into}"')
        if array.ndim == 0:
            raise ValueError(f'an Index into "{into}" needs one row per item; wrap it in a list')
        self._set(values=array, into=into)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def __str__(self) -> str:
        # JAX offers no way to be an index. Its error shows this text, so the remedy goes here.
        return f"{self!r}; its row numbers are in .values"

    def __repr__(self) -> str:
        return f"Index({describe(self.values)}, into={self.into!r})"
