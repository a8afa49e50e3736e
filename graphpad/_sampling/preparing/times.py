"""From a sampler's arguments about time to the fields of its `Request`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._core.arrays import ArrayLike, PyTree
from ..._core.graphs.schema import Schema
from ..._core.tables.table import Table
from ..inputs.columns import FeatureNames, checked_names
from ..inputs.one_graph import nodes_of_seeds, sets_of_seeds
from ..inputs.request import Request
from ..timing.ages import AGE
from ..timing.timeline import Timeline, last_of
from ..timing.values import checked_times, checked_window, one_for_each
from .leaks import check_seeds_exist, check_timeless

# What messages call the times that are not in the graph.
_OF_SEEDS, _OF_PART, _OF_SPLIT = "seed_times", "the held-out part", "the held-out links"


class TimeOptions(NamedTuple):
    time: FeatureNames
    seed_times: ArrayLike | None
    inclusive: bool
    window: float | np.timedelta64 | None
    latest: bool


def with_times(
    table: Table, request: Request, options: TimeOptions, of_part: PyTree, of_split: PyTree
) -> Request:
    """`of_part` has the features of a held-out part, and `of_split` those of `request.held_out`."""
    schema, name = table.schema, request.name
    names = checked_names(schema, options.time, schema.sets, "time")
    if not names:
        for key, value in options._asdict().items():
            if value is not None and value is not False:
                raise ValueError(f"{key}= needs time=, which names the feature that has the times")
        return request
    _check_names(schema, names, request, options.latest)

    seed_times = _checked(one_for_each(options.seed_times, len(request.ids)), _OF_SEEDS)
    link_times = _checked(_feature(of_part, names.get(name)), _OF_PART)
    held_out_times = _checked(_feature(of_split, names.get(name)), _OF_SPLIT)
    given = {_OF_SEEDS: seed_times, _OF_PART: link_times, _OF_SPLIT: held_out_times}
    others = {label: times for label, times in given.items() if times is not None}
    timeline = Timeline.checked(table, names, others)
    seed_times, link_times, held_out_times = (
        None if times is None else times.astype(timeline.dtype)
        for times in (seed_times, link_times, held_out_times)
    )
    if request.ids.ndim == 1 and name in names and name in schema.edge_sets:
        link_times = timeline.columns[name][request.ids].astype(timeline.dtype)
    if seed_times is None:
        seed_times = _own_times(timeline, request) if link_times is None else link_times
    if len(seed_times) != len(request.ids):
        raise ValueError(
            f"seed_times has {len(seed_times)} times for {len(request.ids)} seeds; give one for "
            "each of ids, or one for all"
        )

    check_timeless(table, request, options.time, names)
    request = request._replace(
        disjoint=True,
        time=names,
        seed_times=seed_times,
        link_times=link_times,
        held_out_times=held_out_times,
        inclusive=options.inclusive,
        window=checked_window(options.window, timeline.dtype),
        latest=options.latest,
    )
    check_seeds_exist(timeline, request)
    return request


def _feature(features: PyTree, key: str | None) -> PyTree:
    return features.get(key) if isinstance(features, Mapping) else None


def _checked(times: ArrayLike | None, label: str) -> np.ndarray | None:
    return None if times is None else checked_times(times, label)


def _check_names(schema: Schema, names: Mapping[str, str], request: Request, latest: bool) -> None:
    for field in schema.fields:
        if field.owner in names and names[field.owner] != AGE and (field.path or ())[:1] == (AGE,):
            raise ValueError(
                f'in a batch, "{AGE}" stands in place of the time "{names[field.owner]}", and '
                f'"{field.owner}" has a feature of that name already; rename it'
            )
    if latest and request.weight:
        raise ValueError("latest=True takes the newest edges, whatever their weight; pass only one")


def _own_times(timeline: Timeline, request: Request) -> np.ndarray:
    """A seed's node's, or the later of its two. Those do not say when a timed link happened."""
    table, name = timeline.table, request.name
    sets, nodes = sets_of_seeds(table.schema, name), nodes_of_seeds(table, name, request.ids)
    of_ends = [timeline.of_rows(*end) for end in zip(sets, nodes, strict=True)]
    ticks = last_of(of_ends)
    are_pairs = request.ids.ndim == 2
    if ticks is None or (are_pairs and name in timeline.columns):
        what = "these pairs are no rows of" if are_pairs else "there is none in"
        raise ValueError(
            f'the seeds have no time, from ids[0] on, because {what} "{name}"; pass seed_times=, '
            "with the time at which each is to be predicted"
        )
    is_receivers = np.ones(len(ticks), bool) if of_ends[0] is None else of_ends[0] < ticks
    if request.negatives and is_receivers.any():
        raise ValueError(
            f"{is_receivers.sum()} of the {len(ticks)} links, first ids[{is_receivers.argmax()}], "
            "would take their time from their receiver, whose age of 0 would tell them from their "
            "negatives. Give only links whose sender is the later end, turning the others round "
            "or naming the reverse set, or pass seed_times=."
        )
    return ticks.view(timeline.dtype)
