"""Refusing what would show a seed its future: a timeless set, or its own node."""

from collections.abc import Mapping

import numpy as np

from ..._core.graphs.schema import Schema
from ..._core.tables.table import Table
from ..inputs.columns import FeatureNames
from ..inputs.one_graph import end_sets, ends_of, has_features, nodes_of_seeds, sets_of_seeds
from ..inputs.request import Request
from ..links.mirrors import LinkKeys
from ..timing.timeline import Timeline
from ..timing.values import as_ticks


def check_seeds_exist(timeline: Timeline, request: Request) -> None:
    """Raise if a seed's node, or a fixed negative's, is later than the seed."""
    table, name, ticks = timeline.table, request.name, as_ticks(request.seed_times, timeline.dtype)
    sets, nodes = sets_of_seeds(table.schema, name), nodes_of_seeds(table, name, request.ids)
    given = [("ids[{}]", into, own[:, None]) for into, own in zip(sets, nodes, strict=True)]
    if request.fixed is not None:
        given.append(("negatives[{}]", sets[-1], request.fixed))
    for label, into, rows in given:
        own = timeline.of_rows(into, rows)
        if own is not None and (is_later := (own > ticks[:, None]) & (rows >= 0)).any():
            seed, node = is_later.any(axis=1).argmax(), rows[is_later][0]
            raise ValueError(
                f'{label.format(seed)} needs row {node} of "{into}", whose time is '
                f"{timeline.columns[into][node]}, at the time {ticks.view(timeline.dtype)[seed]}, "
                f"so its sample would hold the future; {is_later.any(axis=1).sum()} of the "
                f"{len(ticks)} seeds do. Leave those out, or give the nodes the times at which "
                "they were first known."
            )


def check_timeless(
    table: Table, request: Request, time: FeatureNames, names: Mapping[str, str]
) -> None:
    """Raise if an edge set that is drawn lacks a time that it plainly should have.

    `time` is as the user gave it, so it may call a set timeless. `names` is what it came to.
    """
    schema, meant = table.schema, set(time) if isinstance(time, Mapping) else set()
    drawn = [name for name, fanouts in request.fanouts.items() if any(fanouts)]
    timeless = [name for name in drawn if name not in names and name not in meant]

    def remedy(name: str) -> str:
        return f"If it is meant to be timeless, pass time={ {**names, name: None} }."

    timed = [name for name in schema.edge_sets if name in names and table.sizes[name].any()]
    for name in timed:
        _, *mirrors = LinkKeys(table, name).holders([], timeless, needs_reverse=False)
        if mirrors:
            other = mirrors[0]
            raise ValueError(
                f'"{other}" has the links of "{name}" and no time, so a seed would see the later '
                f"ones there. Give it their times, and name those too if time= is a dict. "
                f"{remedy(other)}"
            )
    senders = {end_sets(schema, name)[0] for name in timeless} - names.keys() - meant
    for name in schema.edge_sets:
        source, target = end_sets(schema, name)
        if source in senders and target in names and _is_reference(table, name):
            raise ValueError(
                f'the rows of "{source}" refer to those of "{target}", through "{name}", and have '
                "no time, so a seed would see the rows that refer to later ones. Give each row the "
                f"time of the row that it refers to, or its own. {remedy(source)}"
            )
    of_seeds = names.keys() & sets_of_seeds(schema, request.name)
    for name in timeless:
        if (target := end_sets(schema, name)[1]) in of_seeds and _is_table_of_edges(schema, name):
            raise ValueError(
                f'the edges of "{name}" have features and no time, so a seed would see those of '
                f'its own row of "{target}", as a race would see its results. Give them and their '
                f"reverses the time of that row, or their own. {remedy(name)}"
            )


def _is_table_of_edges(schema: Schema, name: str) -> bool:
    """Whether an edge set has features, and is named as a table in `read_relational`'s `edges`."""
    other = name.removeprefix("rev_") if name.startswith("rev_") else f"rev_{name}"
    return has_features(schema, name) and other in schema.edge_sets


def _is_reference(table: Table, name: str) -> bool:
    """Whether an edge set is a column of ids in a table, as `read_relational` makes it."""
    (source, target), senders = end_sets(table.schema, name), ends_of(table, name)[0]
    is_named = name.startswith(f"{source}__") and name.endswith(f"__{target}")
    is_named = is_named and not name.startswith(f"{source}__rev_")
    return is_named and len(senders) > 0 and bool(np.all(senders[1:] > senders[:-1]))
