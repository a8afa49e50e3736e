"""Which part owns each row, from what the user gave as `by`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.arrays import describe, starts_of
from .._core.graphs.graph import Graph, field_arrays, num_rows_of, schema_of
from .._ops.indices import index_field, single_indices, target_of
from .cutting import Workload, by_metis, by_neighbours, by_positions

_CHOICES = 'a part number for each node, positions of shape [nodes, dimensions], or "metis"'


def owners_by_set(graph: Graph, count: int, by: Any) -> dict[str, np.ndarray]:
    """For each set of a host graph, the part of each row."""
    schema = schema_of(graph)
    sizes = {name: num_rows_of(graph, name) for name in schema.sets if name not in schema.edge_sets}
    homes = _homes(graph, sizes)
    if by is not None and not isinstance(by, str):
        by = _joined(by, sizes, count)
    elif by not in (None, "metis"):
        raise ValueError(f"by takes {_CHOICES}, got {by!r}")

    if isinstance(by, np.ndarray) and by.ndim == 1:
        parts = by
    elif count == 1 or not sum(sizes.values()):
        parts = np.zeros(sum(sizes.values()), np.int32)
    elif isinstance(by, np.ndarray):
        parts = by_positions(_workload(graph, sizes, homes), count, by)
    elif by == "metis":
        parts = by_metis(_workload(graph, sizes, homes), count)
    else:
        parts = by_neighbours(_workload(graph, sizes, homes), count)
    return {name: parts[nodes] for name, nodes in homes.items()}


def _homes(graph: Graph, sizes: Mapping[str, int]) -> dict[str, np.ndarray]:
    """For each row, the node that it stays with. An edge stays with its receiver."""
    firsts = starts_of(np.array(list(sizes.values()), np.int64)).tolist()
    homes = {
        name: np.arange(first, first + size, dtype=np.int32)
        for first, (name, size) in zip(firsts, sizes.items(), strict=True)
    }
    ends = {name: index_field(graph, name, "receivers") for name in schema_of(graph).edge_sets}
    while waiting := [name for name in ends if name not in homes]:
        ready = [name for name in waiting if target_of(graph, ends[name]) in homes]
        if not ready:
            raise ValueError(
                f'an edge goes to the part of its receiver, but those of "{waiting[0]}" never lead '
                "to a node set; swap its ends, or remove it"
            )
        for name in ready:
            homes[name] = homes[target_of(graph, ends[name])][single_indices(graph, ends[name])]
    return homes


def _workload(graph: Graph, sizes: Mapping[str, int], homes: Mapping[str, np.ndarray]) -> Workload:
    """All nodes together are half of the work, and all edges the other half."""
    schema, total = schema_of(graph), sum(sizes.values())
    edges = sum((np.bincount(homes[x], minlength=total) for x in schema.edge_sets), np.zeros(total))
    senders, receivers = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)]
    local = [index_field(graph, name, "receivers") for name in schema.edge_sets]
    for field in schema.fields:
        if field.kind == "index" and field not in local:
            (ids,) = field_arrays(graph, field)
            senders.append(homes[target_of(graph, field)][ids.ravel()])
            receivers.append(homes[field.owner].repeat(np.prod(ids.shape[1:], dtype=int)))
    return Workload(
        sets=np.arange(len(sizes), dtype=np.int32).repeat(list(sizes.values())),
        work=1 / total + edges / max(edges.sum(), 1),
        senders=np.concatenate(senders),
        receivers=np.concatenate(receivers),
    )


def _joined(by: Any, sizes: Mapping[str, int], count: int) -> np.ndarray:
    """The part numbers or the positions of all node sets, end to end."""
    if not isinstance(by, Mapping) and len(sizes) == 1:
        by = dict.fromkeys(sizes, by)
    if not isinstance(by, Mapping) or by.keys() != sizes.keys():
        raise ValueError(
            f"by must be a dict with an array for each of the node sets {list(sizes)}, got "
            f"{list(by) if isinstance(by, Mapping) else 'one array'}"
        )
    arrays = {name: _checked(by[name], name, size, count) for name, size in sizes.items()}
    if len({array.shape[1:] for array in arrays.values()}) > 1:
        shown = {name: describe(array) for name, array in arrays.items()}
        raise ValueError(f"by must have part numbers, or positions of one kind, for all of {shown}")
    return np.concatenate(list(arrays.values()))


def _checked(given: Any, name: str, size: int, count: int) -> np.ndarray:
    array = np.asarray(given)
    is_numbers = array.ndim == 1 and (array.dtype.kind in "biu" or not array.size)
    is_positions = array.ndim == 2 and array.shape[1] and array.dtype.kind in "iufV"
    if not (is_numbers or is_positions):
        raise ValueError(
            f'by takes {_CHOICES}, and has {describe(array)} for "{name}"; cast part numbers to '
            "integers, or give a single coordinate as a column"
        )
    if len(array) != size:
        raise ValueError(
            f'by has {len(array)} rows for "{name}", which has {size}; give one for each node'
        )
    if is_numbers:
        is_bad, fault = (array < 0) | (array >= count), f"the parts are 0 to {count - 1}"
    else:
        is_bad, fault = ~np.isfinite(array).all(axis=1), "positions must be finite"
    if is_bad.any():
        row = is_bad.argmax()
        raise ValueError(f'by has {array[row].tolist()} for row {row} of "{name}", and {fault}')
    return array.astype(np.int32 if is_numbers else np.float64)
