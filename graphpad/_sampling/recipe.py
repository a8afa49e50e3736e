"""What a sampler does, as static values, and the arrays that it does it with."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.graphs.schema import Field, Hops, Schema
from .._core.tables.table import Table
from .timing.ages import Times

Way = Literal["uniform", "newest", "by weight"]


class Relation(NamedTuple):
    """An edge set that is sampled.

    Attributes:
        name: Its name.
        sends: The node set of its senders; likewise `receives`.
        fanouts: For each hop, the most edges that a node draws. It is never more than the
            most that any node receives.
        choosers: For each hop, how many of the graph's nodes receive more edges than that.
        hidden_at: The ends of a link at which its copies are hidden: 1 for its receiver, and 0 for
            its sender, which receives the reverses.
        way: How its edges are drawn.
    """

    name: str
    sends: str
    receives: str
    fanouts: tuple[int, ...]
    choosers: tuple[int, ...]
    hidden_at: tuple[int, ...]
    way: Way


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The static part of a sampler.

    Attributes:
        schema: That of the batches: the source's sets, and `"seeds"`.
        sizes: The rows of each of the source's sets, in the order of their names.
        relations: The edge sets.
        hops: The length of every list of fanouts.
        ends: The node set of a seed; for links, that of its sender and that of its receiver.
        batch_size: The given seeds in a batch.
        negatives: The negatives that follow each given link.
        disjoint: Whether each seed gets a graph of its own.
        brought: The keys of the seeds' features that have the rows of the links' edge set. The
            others that are copied have a row for each given seed.
        time_dtype: The one that all times share, if the sampler has any.
        hides_from_negatives: Whether a link is hidden in the graphs of its negatives too.
        hop_sizes: What its batches tell `gp.layers`. They come from the budget, as do `caps`.
        caps: For each hop, the most rows that some sets may have after it, where that is less than
            the budget's. It is empty if there are none at all.
    """

    schema: Schema
    sizes: tuple[tuple[str, int], ...]
    relations: tuple[Relation, ...]
    hops: int
    ends: tuple[str, ...]
    batch_size: int
    negatives: int
    disjoint: bool
    brought: tuple[str, ...]
    time_dtype: np.dtype | None
    hides_from_negatives: bool
    hop_sizes: Hops = ()
    caps: tuple[tuple[tuple[str, int], ...], ...] = ()

    @functools.cached_property
    def num_rows(self) -> Mapping[str, int]:
        return dict(self.sizes)

    @functools.cached_property
    def levels(self) -> Mapping[str, list[list[str]]]:
        """For each set, the axes of each of its ragged and sparse features, outermost first."""
        levels: dict[str, list[list[str]]] = {name: [] for name in self.schema.axes}
        for field in self.schema.compounds:
            levels[field.owner].append(axes_of(self.schema, field))
        return levels

    @property
    def most_seeds(self) -> int:
        """The seeds in a full batch, negatives included."""
        return self.batch_size * (1 + self.negatives)

    @property
    def nodes_of_seeds(self) -> tuple[int, ...]:
        """For each of `ends`, the most nodes that the seeds of one graph have there."""
        counts = (1, 1) if self.disjoint else (self.batch_size, self.most_seeds)
        return counts[: len(self.ends)]

    @property
    def most_graphs(self) -> int:
        return self.most_seeds if self.disjoint else 1


def axes_of(schema: Schema, field: Field) -> list[str]:
    return list(dict.fromkeys(schema.columns[number].axis for number in field.columns))


class Indexes(NamedTuple):
    """The arrays that a sample is drawn from. They are all NumPy's or all JAX's.

    Attributes:
        ids: The `"id"` of each given seed.
        ends: The nodes of the given seeds, for each of the recipe's `ends`.
        edges: `Indexer.edge_index` for each relation that has a fanout.
        levels: `values_by_row` for each axis of a ragged or sparse feature.
        linked: What `links/negatives.py` makes, if there are negatives.
        sight: `Sight.of_seeds`, if there are times.
        times: Those of each set that has any, and of the given seeds.
    """

    ids: Array
    ends: tuple[Array, ...]
    edges: Mapping[str, Mapping[str, Array]]
    levels: Mapping[str, Mapping[str, Array]]
    linked: Mapping[str, Array]
    sight: Mapping[str, Array]
    times: Mapping[str, Times]


class Sampling(NamedTuple):
    """A sampler, ready to draw.

    Attributes:
        recipe: Its static part.
        indexes: Its arrays, on the host.
        blank: A table with the batches' schema and dtypes. It has the source's features, whole.
        features: The numbers of the columns that hold those features.
        fingerprint: JSON values that change if the samples would.
    """

    recipe: Recipe
    indexes: Indexes
    blank: Table
    features: list[int]
    fingerprint: dict[str, Any]
