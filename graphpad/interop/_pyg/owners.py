"""What `owners=` and an attribute's name say about the set that it belongs to."""

from collections.abc import Collection, Iterable, Mapping
from typing import TypeAlias

from ..._core.graphs.schema import GLOBALS
from .columns import EDGE_INDEX, PygKey

Owners: TypeAlias = Mapping[str, str | None]

_NODE_KEYS = ("x", "pos", "z", "normal")


def is_named(key: PygKey, owners: Owners) -> bool:
    return key.name != EDGE_INDEX and (key.label in owners or key.name in owners)


def is_dropped(key: PygKey, owners: Owners) -> bool:
    return is_named(key, owners) and _entry(key, owners) is None


def _entry(key: PygKey, owners: Owners) -> str | None:
    return owners[key.label] if key.label in owners else owners[key.name]


def asked_owner(
    key: PygKey, owners: Owners, sets: Collection[str], edge_sets: Collection[str]
) -> str | None:
    """The one of `sets`, or `"globals"`, that `owners` gives an attribute to, if it names it.

    In a `HeteroData`, `"nodes"` and `"edges"` mean the attribute's own type, or else the only one.
    """
    if not is_named(key, owners):
        return None
    owner = _entry(key, owners)
    if owner == GLOBALS or owner in sets:
        return owner
    if owner in ("nodes", "edges"):
        of_kind = [name for name in sets if (name in edge_sets) == (owner == "edges")]
        if key.store in of_kind:
            return key.store
        if len(of_kind) == 1:
            return of_kind[0]
    raise ValueError(
        f"owners[{key.label!r}] must be one of {[*sets, GLOBALS]} or None, got {owner!r}"
    )


def owner_by_name(key: PygKey) -> str | None:
    if key.store is not None:
        return key.store
    if key.name in _NODE_KEYS or key.name.startswith("node_"):
        return "nodes"
    return "edges" if key.name.startswith("edge_") else None


def described_indices(key: PygKey, indices: Iterable[PygKey]) -> list[PygKey]:
    """Those of `indices` that `key` is named after, as `edge_label` is after `edge_label_index`."""
    found = []
    for other in indices:
        stem = other.name.removesuffix("_index")
        if other.store != key.store or stem in ("node", "edge", *_NODE_KEYS):
            continue
        if key.name == stem or key.name.startswith(f"{stem}_"):
            found.append(other)
    return sorted(found, key=lambda other: -len(other.name))


def has_index_name(name: str) -> bool:
    """Whether a plain `Data` takes an attribute of this name for node numbers."""
    return "index" in name or name == "face"
