"""The invariants that `validate.py` cannot check, because their values are traced."""

import jax.numpy as jnp
import numpy as np

from ..arrays import INT32_MAX, Array, expand, is_traced, owners_of, rows_at, starts_of
from ..features.ragged import Ragged
from ..frozen import unchecked
from ..graphs.graph import Graph, cause_of, field_arrays, num_rows_of, schema_of, sizes_of
from ..tables.table import Table
from .overflow import Cause, MaybeTracedCause, main_cause, unless
from .report import MaybeTracedBool, all_of


def fault_in(graph: Graph, table: Table) -> MaybeTracedCause:
    """Why an unstacked graph cannot be used: an earlier overflow, or a broken traced invariant.

    `table` has the graph's columns, with either kind of index.
    """
    if not is_traced(graph.num_real, *table.arrays()):
        return cause_of(graph)
    sizes = [sizes_agree(graph, name) for name in schema_of(graph).sets]
    causes = [
        cause_of(graph),
        unless(all_of([*sizes, *_splits_agree(graph)]), Cause.SIZES),
        unless(all_of(_indices_stay_inside(table, graph.num_real)), Cause.INDEX),
    ]
    return main_cause(causes)


def sizes_agree(graph: Graph, name: str) -> MaybeTracedBool:
    """Whether the sizes of a set add up to its rows. Concrete ones are checked elsewhere."""
    sizes, rows = sizes_of(graph, name), num_rows_of(graph, name)
    return not is_traced(sizes) or (sizes.sum() == rows) & ((sizes >= 0) & (sizes <= rows)).all()


def _splits_agree(graph: Graph) -> list[MaybeTracedBool]:
    truths = []
    for field in schema_of(graph).compounds:
        arrays = field_arrays(graph, field)
        if field.kind == "ragged" and is_traced(*arrays[1:]):
            truths.append(unchecked(Ragged, values=arrays[0], splits=arrays[1:]).check().ok)
        elif field.kind == "sparse" and is_traced(arrays[2]):
            truths.append(arrays[2][0] >= 0)  # the mark that ragged_to_coo leaves
    return truths


def _indices_stay_inside(table: Table, num_real: int | Array) -> list[MaybeTracedBool]:
    """For each index and each sparse feature, whether the real graphs' values are in range."""
    truths: list[MaybeTracedBool] = []
    widths = iter(table.widths)
    for field in table.schema.fields:
        if field.kind in ("index", "sparse"):
            first = field.columns[0]
            owners, is_inside = _inside_own_graph(table, first)
            if field.kind == "sparse":
                coordinates, width = table.columns[first + 1], next(widths)[None]
                is_inside &= ((coordinates >= 0) & (coordinates < width)).all(axis=1)
            truths.append((is_inside | expand(owners >= num_real, is_inside.ndim)).all())
    return truths


def with_strays_out_of_range(table: Table) -> Table:
    """A local table in which an index that leaves its graph is far below 0.

    An unpadded graph has no flag to set. Once the graphs are joined, such an index would point into
    a neighbour, and the operations can only see that an index is outside the whole set.
    """
    columns = list(table.columns)
    for field in table.schema.fields:
        i = field.columns[0]
        if field.kind == "index" and is_traced(columns[i], *table.sizes.values()):
            columns[i] = jnp.where(_inside_own_graph(table, i)[1], columns[i], -INT32_MAX)
    return table._replace(columns=columns)


def _inside_own_graph(table: Table, number: int) -> tuple[Array, Array]:
    """The graph of each row of a column of indices, and whether each index stays inside it."""
    (_, axis, into), indices = table.schema.columns[number], table.columns[number]
    targets = jnp.asarray(table.sizes[str(into)])
    if table.num_graphs == 1:
        return np.zeros(len(indices), np.int32), (indices >= 0) & (indices < targets[0])
    owners = owners_of(jnp.asarray(table.sizes[axis]), len(indices))
    if not table.local:
        indices = indices - expand(rows_at(starts_of(targets), owners), indices.ndim)
    return owners, (indices >= 0) & (indices < expand(rows_at(targets, owners), indices.ndim))
