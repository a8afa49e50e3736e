"""Where the outputs of a plan's steps belong, as a source tells `collect`."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np

from ..._core.arrays import PyTree


class OutputPlaces(NamedTuple):
    """A plan lists *items*, such as graphs. An output has the rows of a step's items, in order.

    Attributes:
        noun: What messages call an item.
        num_items: How many items the data has.
        ids: The items of each step, followed by -1.
        sizes: For each axis that outputs may lie along, the rows of each item.
        axes: The axis of each output, as a pytree that is a prefix of the outputs.
        stand_ins: For some axes, another that has the same real rows, so that either will do.
        remedies: For some axes, what to tell a user whose output has the wrong length.
    """

    noun: str
    num_items: int
    ids: np.ndarray
    sizes: Mapping[str, np.ndarray]
    axes: PyTree
    stand_ins: Mapping[str, str] = {}
    remedies: Mapping[str, str] = {}


def with_default_axis(names: PyTree, default: str) -> PyTree:
    """The `names` that a user gave, with `default` for each `None`."""
    return jax.tree.map(lambda x: default if x is None else x, names, is_leaf=lambda x: x is None)
