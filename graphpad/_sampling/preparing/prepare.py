"""From a sampler's arguments to all that its batches are made from."""

import numpy as np

from ..._core.graphs.schema import SEEDS
from ..._core.tables.table import Table
from ..._data.store.checks import check_before_reading
from ..index import Arrays
from ..inputs.arguments import ALL_EDGES
from ..inputs.one_graph import by_direction, end_sets, nodes_of_seeds, sets_of_seeds
from ..inputs.request import Request
from ..recipe import Indexes, Recipe, Relation, Sampling, Way
from .blank import blank_of
from .derived import Derived
from .indexer import Indexer


def prepare(table: Table, request: Request, derived: Derived) -> Sampling:
    indexer, blank = Indexer(table, request, derived), blank_of(table, request)
    edges = {name: indexer.edge_index(name) for name, own in request.fanouts.items() if any(own)}
    recipe = Recipe(
        schema=blank.table.schema,
        sizes=tuple((name, indexer.num_rows[name]) for name in table.schema.sets),
        relations=tuple(_relation(table, request, x, edges.get(x, {})) for x in request.fanouts),
        hops=max(map(len, request.fanouts.values()), default=0),
        ends=sets_of_seeds(table.schema, request.name),
        batch_size=request.batch_size,
        negatives=request.negatives,
        disjoint=request.disjoint,
        brought=blank.brought,
        time_dtype=indexer.timeline.dtype if request.time else None,
        hides_from_negatives=request.disjoint and request.negatives > 0,
    )
    times = {}
    if request.seed_times is not None:
        times = indexer.timeline.columns | {SEEDS: request.seed_times}
    indexes = Indexes(
        ids=request.ids if request.ids.ndim == 1 else np.arange(len(request.ids), dtype=np.int32),
        ends=nodes_of_seeds(table, request.name, request.ids),
        edges=edges,
        levels=indexer.level_indexes(),
        linked=indexer.linked_index(),
        sight=indexer.sight(),
        times=times,
    )
    check_before_reading(table.columns)
    fingerprint = indexer.digests.fingerprint()
    return Sampling(recipe, indexes, blank.table, blank.features, fingerprint)


def _relation(table: Table, request: Request, name: str, index: Arrays) -> Relation:
    degrees = np.diff(index["starts"]) if index else np.zeros(0, np.int32)
    most = int(degrees.max(initial=0))
    fanouts = tuple(most if k == ALL_EDGES else min(k, most) for k in request.fanouts[name])
    choosers = tuple(int(np.count_nonzero(degrees > k)) for k in fanouts)
    hidden_at = list[int]()
    if name in request.hidden_in:
        forward, backward = by_direction(table.schema, request.name, [name])
        if forward:
            hidden_at.append(1)
        if backward:
            hidden_at.append(0)
    way: Way = "by weight" if name in request.weight else "uniform"
    if request.latest and "periods" in index:
        way = "newest"
    return Relation(name, *end_sets(table.schema, name), fanouts, choosers, tuple(hidden_at), way)
