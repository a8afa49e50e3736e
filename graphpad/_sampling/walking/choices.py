"""The `Eligible` and the `Draw` that a sampler's options call for."""

from collections.abc import Mapping, Sequence

from ..._core.arrays import Array, rows_at
from ..choosing.by_rank import newest, uniform
from ..choosing.by_weight import by_weight
from ..choosing.eligible import Sifted, all_edges, in_time
from ..choosing.hiding import without_links, without_places
from ..choosing.interface import Draw, Eligible
from ..lists import join, pick
from ..recipe import Indexes, Recipe, Relation, Way
from ..walking.seeds import Seeds

DRAWS: Mapping[Way, Draw] = {"uniform": uniform, "newest": newest, "by weight": by_weight}


def eligible_without_time(
    recipe: Recipe,
    relation: Relation,
    indexes: Indexes,
    ids: Array,
    seeds: Seeds,
    ends: Sequence[Array] | None,
) -> Eligible:
    """For the nodes `ids`. In the first hop, `ends` has the rows of the seeds' nodes among them.

    Only those can receive a link that is to be predicted, and each node draws once.
    """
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


def eligible_in_time(relation: Relation, indexes: Indexes, ids: Array, places: Array) -> Eligible:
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
