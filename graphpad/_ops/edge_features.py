"""The edge features that graphpad knows by name."""

from .._core.arrays import is_array
from .._core.graphs.schema import Schema
from .._core.tables.table import Table

# The edge features that say which periodic image an edge leads to, and which edge is its reverse.
SHIFT, REVERSE = "shift", "reverse"


def counts_cells(shift: object) -> bool:
    """Whether `edge_vectors` could take this `"shift"`. Any other is an ordinary feature."""
    return is_array(shift) and shift.shape[1:] in ((2,), (3,)) and shift.dtype != bool


def shift_column(table: Table, name: str) -> int | None:
    """The column that says which periodic image each edge leads to, if the set `name` has one."""
    for field in table.schema.fields:
        is_shift = (field.owner, field.path, field.kind) == (name, (SHIFT,), "dense")
        if is_shift and counts_cells(table.columns[field.columns[0]]):
            return field.columns[0]
    return None


def reverse_column(schema: Schema, name: str) -> int | None:
    """The column that `add_reverse_index` gives the set `name`, if it has one."""
    for field in schema.fields:
        into = schema.columns[field.columns[0]].into
        if (field.owner, field.path, field.kind, into) == (name, (REVERSE,), "index", name):
            return field.columns[0]
    return None
