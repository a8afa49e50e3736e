"""How each link of a sample ranks among its negatives."""

import jax
import numpy as np

from .._core.arrays import Array, describe, is_array, namespace, rows_at
from .._core.graphs.graph import Graph
from .._core.graphs.layer import Layer, operand_of
from .._core.graphs.schema import SEEDS
from .._core.graphs.sets import EdgeSet
from .masks import real_rows
from .operands import per_leaf


@jax.named_scope("link_ranks")
def link_ranks(batch: Graph | Layer, scores: Array) -> Array:
    """Return the rank of each link of a `LinkSampler`'s batch among its own negatives, as float32.

    A link gets 1, plus its negatives that score higher, plus half of those that tie, as in OGB and
    TGB. A NaN score ranks last. A negative or a padding row gets 0, so the mean reciprocal rank is
    the mean of `1 / ranks[ranks != 0]`.

    Args:
        batch: The batch, stacked or not, or one of its layers.
        scores: One number for each row of `"seeds"`. The higher it is, the likelier is the link.

    >>> graph = gp.Graph.from_edges([0], [1], 5)
    >>> sampler = gp.LinkSampler(graph, [0], [1], batch_size=1, negatives=[[2, 3, 4]])
    >>> batch = gp.Loader(sampler, sampler.budget()).example()
    >>> gp.link_ranks(batch, np.array([0.5, 0.9, 0.5, 0.1])).tolist()
    [2.5, 0.0, 0.0, 0.0]
    """
    seeds = operand_of(batch, "link_ranks").sets.get(SEEDS)
    labels = seeds.features if isinstance(seeds, EdgeSet) else None
    if not (isinstance(labels, dict) and is_array(labels.get("label"))):
        raise ValueError(
            f'link_ranks needs a batch of a LinkSampler, whose edge set "{SEEDS}" has a "label"; '
            f"this one has the sets {list(batch.sets)}"
        )
    ranks: Array = per_leaf(_ranks, batch, SEEDS, scores, "link_ranks")
    return ranks


def _ranks(batch: Graph, scores: Array) -> Array:
    if scores.ndim != 1:
        raise ValueError(
            f"link_ranks needs one score for each seed, and got {describe(scores)}; "
            "take scores[:, 0] if they stand in a column"
        )
    is_real, labels = real_rows(batch, SEEDS), batch.sets[SEEDS].features["label"]
    xp, is_link = namespace([is_real, scores]), is_real & labels.astype(bool)
    rows = xp.arange(len(scores), dtype=np.int32)
    latest_of = np.maximum.accumulate if xp is np else jax.lax.cummax
    links = latest_of(xp.where(is_link, rows, 0))
    own = rows_at(scores, links)
    halves = xp.where((scores > own) | xp.isnan(own), 2, xp.where(scores == own, 1, 0))
    halves = xp.where(is_real & ~is_link, halves, 0)
    if xp is np:
        totals = np.bincount(links, halves, len(rows))
    else:
        totals = xp.zeros_like(halves).at[links].add(halves)
    ranks: Array = xp.where(is_link, 1 + totals.astype(np.float32) / 2, 0)
    return ranks
