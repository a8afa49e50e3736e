"""Many graphs as one table, checked on the way."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from ..arrays import Array, is_traced, namespace
from ..checks.spec import Spec, binding_spec, empty_table, is_default_float, merge_specs
from ..checks.validate import check_compounds, check_indices, check_sizes
from ..graphs.graph import (
    Graph,
    check_graph,
    check_leaf_transfers,
    leaves_across,
    map_leaves,
    schema_of,
)
from ..graphs.schema import GLOBALS
from ..transfer import check_transfer
from .bare_sets import with_features_for_bare_sets
from .convert import to_table
from .table import Table, first_graphs, rebase


class JoinedGraphs(NamedTuple):
    """What `join_graphs` returns.

    Attributes:
        table: All inputs, end to end, with local indices. Padding is left out, unless where it
            starts is traced.
        parts: Each input's share of `table`. There are none if the inputs were single unpadded
            host graphs, which are joined without a table of their own.
    """

    table: Table
    parts: Sequence[Table]


def join_graphs(
    graphs: Sequence[Graph], function: str, first: int = 0, like: Table | None = None
) -> JoinedGraphs:
    """Join and check the inputs of `function`. Messages number them from `first`.

    `like` is a table of no graphs, with the schema of those that came before these.
    """
    table = _join_single_host_graphs(graphs)
    if table is not None and (like is None or like.schema == table.schema):
        check_indices(table, lambda graph: f"graph {first + graph}")
        return JoinedGraphs(table, ())
    graphs = with_features_for_bare_sets(graphs, like)
    if is_traced(*jax.tree.leaves(list(graphs))):
        graphs = [_narrow_as_if_traced(graph) for graph in graphs]
    parts = []
    for position, graph in enumerate(graphs, first):
        try:
            check_graph(graph, function)
            part = real_table(graph)
            if not part.local and not is_traced(*part.sizes.values()):
                check_sizes(part)
            parts.append(rebase(part, local=True))
        except (TypeError, ValueError) as error:
            raise type(error)(f"graph {position}: {error}") from None
    table = join_tables(parts, first)
    if not is_traced(*table.sizes.values()):
        _check(table, parts, first)
    return JoinedGraphs(table, parts)


def real_table(graph: Graph) -> Table:
    """The columns of a graph, less its padding if concrete values show where that starts."""
    check_compounds(graph)
    table = to_table(graph)
    if graph.is_padded and not is_traced(graph.num_real, *table.sizes.values()):
        return first_graphs(table, int(graph.num_real))
    return table


def snapshots(graphs: Iterable[Graph]) -> Iterator[Graph]:
    """The graphs of an iterable; copies, unless it is a sequence. A generator may reuse arrays."""
    return iter(graphs) if isinstance(graphs, Sequence) else map(snapshot, graphs)


def snapshot(graph: Graph) -> Graph:
    if not isinstance(graph, Graph):
        return graph  # for the caller to refuse
    return map_leaves(_copy_if_numpy, graph)


def _copy_if_numpy(leaf: Array) -> Array:
    return leaf.copy() if type(leaf) is np.ndarray else leaf


def _narrow_as_if_traced(graph: Graph) -> Graph:
    """Narrow 64-bit NumPy leaves as tracing has narrowed those of the graphs beside this one."""
    if not isinstance(graph, Graph):
        return graph  # for the caller to refuse
    check_leaf_transfers(graph)

    def narrow(leaf: Array) -> Array:
        if isinstance(leaf, np.ndarray) and leaf.shape != (0,):
            return np.asarray(leaf, jax.dtypes.canonicalize_dtype(leaf.dtype))
        return leaf

    return map_leaves(narrow, graph)


def _join_single_host_graphs(graphs: Sequence[Graph]) -> Table | None:
    """The usual case, with no Python work per graph: single unpadded graphs of dense NumPy arrays.

    Anything else gives `None`. So does a fault, which the general way then finds and names.
    """
    leaves = leaves_across(graphs)
    if leaves is None:
        return None
    schema = schema_of(graphs[0])
    if schema.compounds or leaves[0][0].ndim != 1:
        return None
    counts = {GLOBALS: [1] * len(graphs)}
    columns = []
    # Checking each array first would cost as much as joining them. NumPy's own methods refuse
    # other kinds of array, `item` refuses several graphs, and `concatenate` a second schema.
    try:
        for name, leaf in schema.size_leaves.items():
            counts[name] = list(map(np.ndarray.item, leaves[leaf]))
        for field in schema.fields:
            (arrays,) = leaves[field.leaves]
            if list(map(np.ndarray.__len__, arrays)) != counts[field.owner]:
                return None
            columns.append(np.concatenate(arrays, casting="no"))
    except (TypeError, ValueError):
        return None
    sizes = dict(zip(counts, np.array(list(counts.values()), np.int32), strict=True))
    return Table(schema, sizes, columns, [], True)


def join_tables(parts: Sequence[Table], first: int = 0) -> Table:
    """Concatenate local tables. If their schemas differ, the error numbers them from `first`."""
    if not _are_alike(parts):  # Only now is it worth describing each one.
        common = merge_specs(map(binding_spec, parts), first)
        blank = blank_table(common, parts)
        parts = [retype_empty_columns(part, blank) for part in parts]
    schema = parts[0].schema
    columns = [
        _concatenate([part.columns[i] for part in parts], column.label)
        for i, column in enumerate(schema.columns)
    ]
    widths = []
    for arrays in zip(*[part.widths for part in parts], strict=True):
        widths.append(namespace(arrays).stack(arrays).max(axis=0))
    sizes = {axis: _concatenate([part.sizes[axis] for part in parts], axis) for axis in schema.axes}
    return Table(schema, sizes, columns, widths, True)


def _are_alike(parts: Sequence[Table]) -> bool:
    schema = parts[0].schema
    if any(part.schema is not schema and part.schema != schema for part in parts):
        return False
    for arrays in zip(*[part.columns for part in parts], strict=True):
        if len({(array.dtype, array.shape[1:]) for array in arrays}) > 1:
            return False
    for arrays in zip(*[part.widths for part in parts], strict=True):
        if len({tuple(np.asarray(w).tolist()) for w in arrays if not is_traced(w)}) > 1:
            return False
    return True


def _concatenate(arrays: Sequence[Array], label: str) -> Array:
    xp = namespace(arrays)
    if xp is not np:
        for array in arrays:
            check_transfer(array, f'"{label}"')
    return xp.concatenate(arrays)


def blank_table(common: Spec, parts: Sequence[Table]) -> Table:
    """A table of no graphs. A column that is empty in all `parts` takes the first chosen dtype."""
    blank = empty_table(common, guess=True)
    columns = list(blank.columns)
    for field, leaf in zip(blank.schema.fields, common.leaves.values(), strict=True):
        if leaf.dtype is None:
            at = field.columns[-1]
            empties = [
                part.columns[own.columns[-1]]
                for part in parts
                for own in part.schema.fields
                if own.label == field.label
            ]
            chosen = next((array for array in empties if not is_default_float(array)), empties[0])
            columns[at] = columns[at].astype(chosen.dtype)
    return blank._replace(columns=columns)


def retype_empty_columns(table: Table, like: Table) -> Table:
    """Give each empty column the dtype and trailing shape that it has in `like`."""
    columns = [
        own if own.size else np.zeros((len(own), *model.shape[1:]), model.dtype)
        for own, model in zip(table.columns, like.columns, strict=True)
    ]
    return table._replace(columns=columns)


def _check(table: Table, parts: Sequence[Table], first: int) -> None:
    """Check each part's sizes, rows and indices, for all parts at once."""
    counts = np.array([part.num_graphs for part in parts])
    ends = counts.cumsum()
    totals = {}
    for axis, sizes in table.sizes.items():
        sizes = np.asarray(sizes)
        if (counts != 1).any():
            running = np.concatenate([[0], sizes.cumsum(dtype=np.int64)])
            sizes = running[ends] - running[ends - counts]
        totals[axis] = sizes.tolist()
    for i, column in enumerate(table.schema.columns):
        lengths = [len(part.columns[i]) for part in parts]
        if lengths != totals[column.axis]:
            at = int(np.not_equal(lengths, totals[column.axis]).argmax())
            raise ValueError(
                f'graph {first + at}: "{column.label}" has {lengths[at]} rows, '
                f"but the sizes call for {totals[column.axis][at]}"
            )

    def name(graph: int) -> str:
        at = int(np.searchsorted(ends, graph, side="right"))
        inner = f"graph {graph - ends[at] + counts[at]} of input {first + at}"
        return f"graph {first + at}" if counts[at] == 1 else inner

    check_indices(table, name)
