"""Finding a graph's indices by name, and checking what they join."""

from .._core.arrays import Array, describe
from .._core.graphs.graph import (
    Graph,
    check_name,
    field_arrays,
    leading_axes,
    schema_of,
)
from .._core.graphs.schema import GLOBALS, Field


def index_field(graph: Graph, name: str, at: str) -> Field:
    """The `Index` called `at` in the set `name`."""
    schema = schema_of(graph)
    if name != GLOBALS:
        check_name(name, schema.sets)
    fields = [f for f in schema.fields if f.owner == name and f.kind == "index"]
    ends = {field.key: field for field in reversed(fields)}
    if at not in ends:
        raise ValueError(f'"{name}" has no Index called {at!r}; it has {sorted(ends)}')
    return ends[at]


def end_fields(graph: Graph, name: str) -> list[Field]:
    """The senders and the receivers of the edge set `name`."""
    return [index_field(graph, name, end) for end in ("senders", "receivers")]


def target_of(graph: Graph, field: Field) -> str:
    """The set that an `Index` points into."""
    return str(schema_of(graph).columns[field.columns[0]].into)


def single_indices(graph: Graph, field: Field) -> Array:
    (ids,) = field_arrays(graph, field)
    if ids.ndim != 1:
        raise ValueError(f'"{field.label}" must hold one index a row, and is {describe(ids)}')
    return ids


def joined_set(graph: Graph, name: str, what: str) -> str:
    """The set that holds both ends of the edges `name`, which they need to have `what`."""
    check_name(name, schema_of(graph).edge_sets)
    senders, receivers = graph.sets[name].senders, graph.sets[name].receivers
    ranks = {senders.values.ndim, receivers.values.ndim}
    if senders.into != receivers.into or ranks != {len(leading_axes(graph)) + 1}:
        raise ValueError(
            f'"{name}" must join single rows of one set to have {what}, '
            f"and it joins {senders!r} to {receivers!r}"
        )
    return senders.into
