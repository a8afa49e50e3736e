"""The `Eligible` and the `Draw` that a sampler's options call for."""

from collections.abc import Mapping, Sequence

from ..._core.arrays import Array, rows_at
from ..choosing.by_rank import newest, uniform
from ..choosing.by_weight import by_weight
from ..choosing.eligible import Sifted, all_edges, in_time
from ..choosing.hiding import without_links, without_places
from ..choosing.interface import Draw, Eligible, WantedDraws
from ..lists import join, pick
from ..recipe import Indexes, Recipe, Relation, Way
from .seeds import Seeds

_DRAWS: Mapping[Way, Draw] = {"uniform": uniform, "newest": newest, "by weight": by_weight}


def eligible_edges(
    recipe: Recipe,
    relation: Relation,
    indexes: Indexes,
    seeds: Seeds,
    ids: Array,
    graphs: Array | None,
    ends: Sequence[Array] | None,
) -> Eligible:
    """The edges of a relation that some nodes may draw.

    Args:
        recipe: The sampler's; so are the `indexes`.
        relation: The edge set.
        seeds: Those of the batch.
        ids: The nodes.
        graphs: The graph of each node, in a disjoint sample. One with times always is.
        ends: In the first hop, the rows of the seeds' nodes among these. Later it is `None`.
    """
    if recipe.time_dtype is None:
        return _without_time(recipe, relation, indexes, ids, seeds, ends)
    assert graphs is not None
    return _at_seed_times(relation, indexes, ids, rows_at(seeds.places, graphs))


def drawn_places(
    relation: Relation, indexes: Indexes, eligible: Eligible, wanted: WantedDraws
) -> Array:
    """Where the edge of each wanted draw is in the relation's index."""
    return _DRAWS[relation.way](indexes.edges[relation.name], eligible, wanted)


def _without_time(
    recipe: Recipe,
    relation: Relation,
    indexes: Indexes,
    ids: Array,
    seeds: Seeds,
    ends: Sequence[Array] | None,
) -> Eligible:
    """Only the seeds' nodes can receive a link that is to be predicted, and each draws once."""
    index = indexes.edges[relation.name]
    edges = all_edges(index, ids)
    if ends is None or not relation.hidden_at:
        return edges
    rows = [ends[end] for end in relation.hidden_at]
    senders = [seeds.ends[1 - end] for end in relation.hidden_at]
    if recipe.hides_from_negatives and 0 in relation.hidden_at:
        rows.append(ends[0])  # Or the sender would have one edge more in each negative's graph.
        senders.append(pick(indexes.ends[1], seeds.places))
    return without_links(index, edges, join(rows), join(senders))


def _at_seed_times(relation: Relation, indexes: Indexes, ids: Array, places: Array) -> Eligible:
    """For the nodes `ids`, each of which is in a graph of the given seed at one of `places`."""
    index, sight = indexes.edges[relation.name], indexes.sight
    since = rows_at(sight["since"], places) if "since" in sight else None
    span = all_edges(index, ids)
    if "periods" in index:
        span = in_time(index, span, since, rows_at(sight["until"], places))
    edges: Eligible = span
    if "hidden_begins" in index:
        gaps = (rows_at(index[key], places) for key in ("hidden_begins", "hidden_ends"))
        edges = without_places(span, *gaps)
    if since is not None and "first_periods" in index:
        edges = Sifted(edges, index["first_periods"], since)
    return edges
