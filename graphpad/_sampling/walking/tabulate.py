"""A sample as the columns of a batch, before any feature is copied."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from ..._core.arrays import Array, namespace, resize, rows_at, splits_of
from ..._core.graphs.schema import GLOBALS, SEEDS, Field
from ..._core.tables.table import Table
from ..lists import (
    count_of,
    expand_runs,
    numbers_like,
    pick,
    put,
    sorting_order,
    sums_by,
    with_holes_of,
)
from ..recipe import Indexes, Recipe, axes_of
from ..timing.ages import AGE, ages, words_at
from .seeds import Seeds
from .walk import Sample


class Tabulated(NamedTuple):
    """A sample's table, and how many of its graphs are real.

    In place of each of the source's features, the table has the rows of it that are to be copied.
    It has no `widths`. Under `jit`, its columns may be longer than its sizes call for.
    """

    table: Table
    num_real: Any


def tabulate(
    recipe: Recipe, indexes: Indexes, rooms: Mapping[str, int], sample: Sample
) -> Tabulated:
    xp, schema, seeds = namespace([indexes.ids]), recipe.schema, sample.seeds
    nothing = xp.zeros(0, np.int32)
    seed_numbers = with_holes_of(seeds.ends[0], numbers_like(seeds.places))
    graphs = seed_numbers if recipe.disjoint else seed_numbers[:1]

    sizes = {name: xp.zeros(recipe.most_graphs, np.int32) for name in recipe.num_rows}
    sizes[GLOBALS] = xp.ones(recipe.most_graphs, np.int32)
    sizes[SEEDS] = _sizes(recipe, seed_numbers, seed_numbers)
    for name, lists in (sample.nodes | sample.edges).items():
        sizes[name] = _sizes(recipe, lists.items, lists.graphs)
    if recipe.disjoint:
        sample = _grouped_by_graph(recipe, sample)

    is_thinned = xp.zeros(recipe.most_graphs, bool)
    for name, drawn in sample.drawn.items():
        is_thinned |= drawn > sizes[name]
    own_ids = pick(indexes.ids, seeds.places)
    of_seeds = {
        "id": xp.where(seeds.is_given, own_ids, -1),
        "thinned": rows_at(is_thinned, seed_numbers),
    }
    if len(sample.ends) == 1:
        of_seeds["node"] = sample.ends[0]
    else:
        of_seeds["label"] = seeds.is_given
        of_seeds["senders"], of_seeds["receivers"] = sample.ends
    ids = {name: lists.ids for name, lists in (sample.nodes | sample.edges).items()}
    ids[GLOBALS] = with_holes_of(graphs, xp.zeros_like(graphs))

    columns = list[Any]()
    for field in schema.fields:
        rows = ids.get(field.owner, nothing)
        if field.owner == SEEDS:
            key = str(field.path[0]) if field.path else field.key
            copied_rows = own_ids if key in recipe.brought else seeds.places
            columns.append(of_seeds.get(key, copied_rows))
        elif field.owner in indexes.times and field.path == (AGE,):
            columns.append(_ages(recipe, indexes, field.owner, rows, seeds, sizes[field.owner]))
        elif field.kind == "index":
            edges = sample.edges.get(field.owner)
            columns.append(nothing if edges is None else getattr(edges, field.key))
        elif field.kind == "dense":
            columns.append(rows)
        else:
            columns += _compound_columns(recipe, indexes, rooms, field, rows, sizes)
    return Tabulated(Table(schema, sizes, columns, [], local=False), count_of(graphs))


def _ages(
    recipe: Recipe, indexes: Indexes, name: str, rows: Any, seeds: Seeds, sizes: Array
) -> Array:
    dtype, places = cast(np.dtype, recipe.time_dtype), resize(seeds.places, len(sizes))
    of_seeds = words_at(indexes.times[SEEDS], places, dtype)
    return ages(of_seeds, sizes, words_at(indexes.times[name], rows, dtype))


def _sizes(recipe: Recipe, items: Array, graphs: Any) -> Array:
    xp = namespace([items])
    if recipe.disjoint:
        return sums_by(graphs, xp.ones(len(items), np.int32), recipe.most_graphs)
    return xp.asarray(count_of(items), np.int32)[None]


def _grouped_by_graph(recipe: Recipe, sample: Sample) -> Sample:
    """Each graph's rows together, in the order that they had."""
    nodes, edges, new_rows = {}, {}, {}
    for name, own in sample.nodes.items():
        order = sorting_order(cast(Array, own.graphs))
        nodes[name] = own._replace(ids=rows_at(own.ids, order))
        new_rows[name] = put(namespace([order]).zeros_like(order), order, numbers_like(order))
    for relation in recipe.relations:
        if (found := sample.edges.get(relation.name)) is not None:
            order = sorting_order(cast(Array, found.graphs))
            edges[relation.name] = found._replace(
                senders=pick(new_rows[relation.sends], rows_at(found.senders, order)),
                receivers=pick(new_rows[relation.receives], rows_at(found.receivers, order)),
                ids=None if found.ids is None else rows_at(found.ids, order),
            )
    ends = [pick(new_rows[name], rows) for name, rows in zip(recipe.ends, sample.ends, strict=True)]
    return sample._replace(ends=ends, nodes=nodes, edges=edges)


def _compound_columns(
    recipe: Recipe,
    indexes: Indexes,
    rooms: Mapping[str, int],
    field: Field,
    ids: Any,
    sizes: dict[str, Array],
) -> list[Array]:
    """The columns of a ragged or sparse feature for the rows `ids`. Its axes get their `sizes`."""
    columns, parent = [], field.owner
    for axis in axes_of(recipe.schema, field):
        index = indexes.levels[axis]
        begins = rows_at(index["starts"], ids)
        counts = with_holes_of(ids, rows_at(index["starts"], ids + 1) - begins, 0)
        bounds = rows_at(splits_of(counts), splits_of(sizes[parent]))
        sizes[axis], parent = bounds[1:] - bounds[:-1], axis

        owners, ranks = expand_runs(counts, rooms[axis])
        ids = with_holes_of(owners, rows_at(begins, owners) + ranks)
        if "rows" in index:
            ids = pick(index["rows"], ids)
        columns.append(owners)
    return columns + [ids] * (len(field.columns) - len(columns))
