"""A sampler's arguments, once they are checked."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._core.arrays import PyTree
from .arguments import EdgeSetNames, names_in


class Request(NamedTuple):
    """They lack only the graph. Pickles store them by these names.

    Attributes:
        ids: Rows of the set `name`, or `[links, 2]` pairs of nodes.
        reverse: As `checked_reverse` returns it.
        hide: False if the user has said so.
        hidden_in: The edge sets that the links are hidden in.
        held_out: If `ids` is a part of a split, the pairs of all its parts.
        features: Those that were given for the seeds, or that a held-out part brought.
        fixed: The receivers of each link's negatives, followed by -1, if they were given.
        weight: The name of the weight, for each edge set that has one. Likewise `time`.
        seed_times: In the dtype that all times share. Only a sampler with a `time` has them.
        link_times: When the given links happened, if that is known. Likewise `held_out_times`.
        window: In ticks.
    """

    ids: np.ndarray
    fanouts: Mapping[str, list[int]]
    batch_size: int
    name: str
    disjoint: bool
    negatives: int = 0
    reverse: EdgeSetNames = None
    hide: bool = True
    hidden_in: tuple[str, ...] = ()
    held_out: np.ndarray | None = None
    features: Mapping[str, PyTree] = {}
    fixed: np.ndarray | None = None
    weight: Mapping[str, str] = {}
    time: Mapping[str, str] = {}
    seed_times: np.ndarray | None = None
    link_times: np.ndarray | None = None
    held_out_times: np.ndarray | None = None
    inclusive: bool = False
    window: float | None = None
    latest: bool = False

    @property
    def named_sets(self) -> tuple[str, ...]:
        return self.name, *names_in(self.reverse)
