"""Which set an attribute belongs to. PyG does not record that, and only this file decides it.

`decide_owner` has the rules that `docs/converters.md` lists, in that order. Its callers differ only
in what they know of an attribute's length.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._core.graphs.schema import GLOBALS
from .columns import EDGE_INDEX, PygColumn, PygKey

Owners: TypeAlias = Mapping[str, str | None]

_NODE_KEYS = ("x", "pos", "z", "normal")
_MOST_TARGETS = 32  # A longer vector is not likely to be as long as a set by chance.


class KnownSets(NamedTuple):
    """The sets that an attribute may go to.

    Attributes:
        names: All of them.
        native: PyG's own sets of nodes and edges, without those that further indices make.
        of_edges: PyG's own sets of edges.
        indices: The indices whose sets take the attributes that are named after them.
    """

    names: Collection[str]
    native: Collection[str]
    of_edges: Collection[str]
    indices: Collection[PygKey]


class Evidence(NamedTuple):
    """What is known of an attribute's rows.

    Attributes:
        is_stacked: Whether PyG stacks it, with one row for each graph.
        is_index: Whether its values are row numbers.
        is_one_each: Whether every graph is known to have one row.
        fits: Whether it is as long as a set, or as `"globals"`.
    """

    is_stacked: bool
    is_index: bool
    is_one_each: bool
    fits: Callable[[str], bool]


class Verdict(NamedTuple):
    """The sets that may own an attribute. Only its length can leave more than one."""

    candidates: list[str]
    is_by_length: bool = False


def decide_owner(key: PygKey, owners: Owners, sets: KnownSets, evidence: Evidence) -> Verdict:
    if is_named(key, owners):
        return Verdict([_asked_owner(key, owners, sets)])
    if evidence.is_stacked:
        return Verdict([GLOBALS])
    for other in _described_indices(key, sets.indices):
        if evidence.fits(other.own_set):
            return Verdict([other.own_set])
    owner = _owner_by_name(key)
    if owner is not None and not evidence.is_index:
        return Verdict([owner])
    if owner is not None and owner in sets.native and evidence.fits(owner):
        return Verdict([owner])  # Indices go by their name only if they are as long as that set.
    if evidence.is_one_each:
        return Verdict([GLOBALS], is_by_length=True)
    fitting = [name for name in (*sets.native, GLOBALS) if evidence.fits(name)]
    if key.name == "y" and "nodes" in fitting and "edges" in fitting:
        fitting.remove("edges")
    return Verdict(fitting or [GLOBALS], is_by_length=True)


def sole_owner(key: PygKey, column: PygColumn, verdict: Verdict) -> str:
    """The owner of a column with the rows of all graphs. Doubt is an error."""
    owner, *others = verdict.candidates
    if others:
        raise ValueError(
            f"{key.label!r} has {len(column.values)} rows, and so have both the {owner} "
            f"and the {others[0]}; say whose it is with "
            f'owners={{{key.label!r}: "{owner}"}}'
        )
    if verdict.is_by_length and owner != GLOBALS and _may_fit_by_chance(key, column):
        raise ValueError(
            f"{key.label!r} has {column.counts[0]} values in every graph, and every graph has as "
            f'many {owner}; say whose it is with owners={{{key.label!r}: "{owner}"}} or '
            f'owners={{{key.label!r}: "globals"}}'
        )
    return owner


def _may_fit_by_chance(key: PygKey, column: PygColumn) -> bool:
    """Where all graphs have one size, a vector of that length may as well be each graph's own."""
    counts = np.asarray(column.counts)
    if column.values.ndim != 1 or not counts[0] or (counts != counts[0]).any():
        return False
    are_several, are_floats = len(counts) > 1, column.values.dtype.kind == "f"
    if key.name != "y":
        return are_several and counts[0] == 3  # It may be a vector in space, as a dipole is.
    if counts[0] <= _MOST_TARGETS:
        return are_several or are_floats
    return are_several and are_floats


def needs_own_set(
    key: PygKey, column: PygColumn, owners: Owners, sets: KnownSets, evidence: Evidence
) -> bool:
    """Of indices, pairs and faces do, and so does a vector that is as long as nothing else."""
    if is_named(key, owners) or evidence.is_stacked:
        return False
    fits_a_set = any(map(evidence.fits, sets.native))
    if column.values.ndim > 1:
        return column.axis != 0 or len(column.targets) > 1 or not fits_a_set
    return column.lacking is None and not (evidence.is_one_each or fits_a_set)


def is_named(key: PygKey, owners: Owners) -> bool:
    return key.name != EDGE_INDEX and (key.label in owners or key.name in owners)


def is_dropped(key: PygKey, owners: Owners) -> bool:
    return is_named(key, owners) and _entry(key, owners) is None


def _entry(key: PygKey, owners: Owners) -> str | None:
    return owners[key.label] if key.label in owners else owners[key.name]


def _asked_owner(key: PygKey, owners: Owners, sets: KnownSets) -> str:
    """The set, or `"globals"`, that `owners` gives an attribute to.

    In a `HeteroData`, `"nodes"` and `"edges"` mean the attribute's own type, or else the only one.
    """
    owner = _entry(key, owners)
    if owner is not None and (owner == GLOBALS or owner in sets.names):
        return owner
    if owner in ("nodes", "edges"):
        of_kind = [name for name in sets.names if (name in sets.of_edges) == (owner == "edges")]
        if key.store in of_kind:
            return key.store
        if len(of_kind) == 1:
            return of_kind[0]
    raise ValueError(
        f"owners[{key.label!r}] must be one of {[*sets.names, GLOBALS]} or None, got {owner!r}"
    )


def _owner_by_name(key: PygKey) -> str | None:
    if key.store is not None:
        return key.store
    if key.name in _NODE_KEYS or key.name.startswith("node_"):
        return "nodes"
    return "edges" if key.name.startswith("edge_") else None


def _described_indices(key: PygKey, indices: Iterable[PygKey]) -> list[PygKey]:
    """Those of `indices` that `key` is named after, as `edge_label` is after `edge_label_index`."""
    found = []
    for other in indices:
        stem = other.name.removesuffix("_index")
        if other.store != key.store or stem in ("node", "edge", *_NODE_KEYS):
            continue
        if key.name == stem or key.name.startswith(f"{stem}_"):
            found.append(other)
    return sorted(found, key=lambda other: -len(other.name))
