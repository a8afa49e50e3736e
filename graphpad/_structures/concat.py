"""Many graphs as one table, checked on the way."""

from collections.abc import Iterable, Iterator, Sequence

import jax
import numpy as np

from .arrays import Array, check_transfer, is_traced, namespace
from .form import GLOBALS
from .graph import Graph, check_graph, graph_of
from .spec import Spec, empty_table, merge, spec, table_spec
from .table import Table, head, lower, on_host, rebase
from .validate import check_compounds, check_indices, check_sizes


def real_table(graph: Graph) -> Table:
    """The columns of a graph, less its padding if concrete values show where that starts."""
    check_compounds(graph)
    table = lower(graph)
    if graph.is_padded and has_concrete_padding(graph, table):
        return head(table, int(graph.num_real))
    return table


def checked_table(graph: Graph) -> Table:
    """`real_table`, after every check that concrete values allow."""
    table = real_table(graph)
    if has_concrete_padding(graph, table):
        check_sizes(table)
        check_indices(table)
    return table


def snapshots(graphs: Iterable[Graph]) -> Iterator[Graph]:
    """The graphs of an iterable; copies, unless it is a sequence. A generator may reuse arrays."""
    return iter(graphs) if isinstance(graphs, Sequence) else map(snapshot, graphs)


def snapshot(graph: Graph) -> Graph:
    if not isinstance(graph, Graph):
        return graph  # for the caller to refuse
    return graph_of(graph._form, [x.copy() if type(x) is np.ndarray else x for x in graph._leaves])


def has_concrete_padding(graph: Graph, table: Table) -> bool:
    return not is_traced(graph.num_real, *table.sizes.values())


def concatenate(graphs: Sequence[Graph], function: str, first: int = 0) -> Table:
    """The real graphs of `graphs` as one local table. Messages number the graphs from `first`."""
    table = _join_singles(graphs)
    if table is not None:
        check_indices(table, lambda graph: f"graph {first + graph}")
        return table
    if is_traced(*jax.tree.leaves(list(graphs))):
        graphs = [_as_traced(graph) for graph in graphs]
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
    table = join(parts)
    if table is None:  # Only now is it worth describing each graph.
        blank = empty_table(common_spec(graphs, first), guess=True)
        table = join([adopt(part, blank) for part in parts])
        assert table is not None, "the specs merged"
    if not is_traced(*table.sizes.values()):
        _check(table, parts, first)
    return table


def _as_traced(graph: Graph) -> Graph:
    """Narrow 64-bit NumPy leaves as tracing has narrowed those of the graphs beside this one."""
    if not isinstance(graph, Graph):
        return graph
    leaves = []
    for label, leaf in zip(graph._form.leaf_labels, graph._leaves, strict=False):
        check_transfer(leaf, f'"{label}"')
        narrow = isinstance(leaf, np.ndarray) and leaf.shape != (0,)
        leaves.append(
            np.asarray(leaf, jax.dtypes.canonicalize_dtype(leaf.dtype)) if narrow else leaf
        )
    return graph_of(graph._form, leaves)


def _join_singles(graphs: Sequence[Graph]) -> Table | None:
    """The usual case, with no Python work per graph: single unpadded graphs of dense NumPy arrays.

    Anything else gives `None`, faults included, and is left to the general path.
    """
    if set(map(type, graphs)) != {Graph}:
        return None
    form = graphs[0]._form
    leaves = [graph._leaves if graph._form is form else () for graph in graphs]
    if len(form.axes) > len(form.sets) + 1 or set(map(len, leaves)) != {form.num_leaves}:
        return None
    stacks = list(zip(*leaves, strict=True))
    try:  # NumPy's own methods refuse other arrays, and `item` refuses several graphs.
        counts = {n: list(map(np.ndarray.item, stacks[i])) for n, i in form.size_leaves.items()}
        counts[GLOBALS] = [1] * len(graphs)
        for field in form.fields:
            if list(map(np.ndarray.__len__, stacks[field.leaves[0]])) != counts[field.owner]:
                return None
        columns = [np.concatenate(stacks[field.leaves[0]], casting="no") for field in form.fields]
    except (TypeError, ValueError):
        return None
    if graphs[0]._lead:
        return None
    sizes = dict(zip(counts, np.array(list(counts.values()), np.int32), strict=True))
    return Table(form, sizes, columns, [], True)


def join(parts: Sequence[Table]) -> Table | None:
    """Concatenate local tables, or return `None` if forms, dtypes or trailing shapes differ."""
    form = parts[0].form
    if any(part.form is not form and part.form != form for part in parts):
        return None
    columns = []
    for column, arrays in zip(
        form.columns, zip(*[p.columns for p in parts], strict=True), strict=True
    ):
        if len({(array.dtype, array.shape[1:]) for array in arrays}) > 1:
            return None
        columns.append(_concatenate(arrays, column.label))
    widths = []
    for arrays in zip(*[part.widths for part in parts], strict=True):
        if len({tuple(np.asarray(w).tolist()) for w in arrays if not is_traced(w)}) > 1:
            return None
        widths.append(namespace(arrays).stack(arrays).max(axis=0))
    sizes = {axis: _concatenate([part.sizes[axis] for part in parts], axis) for axis in form.axes}
    return Table(form, sizes, columns, widths, True)


def _concatenate(arrays: Sequence[Array], label: str) -> Array:
    xp = namespace(arrays)
    if xp is not np:
        for array in arrays:
            check_transfer(array, f'"{label}"')
    return xp.concatenate(arrays)


def common_spec(graphs: Sequence[Graph], first: int, like: Spec | None = None) -> Spec:
    """The merged spec of `graphs`. An error names the graph that disagrees."""
    known, source = like, "the schema so far"
    for position, graph in enumerate(graphs, first):
        own = spec(graph)
        merged = own if known is None else merge(known, own, source, f"graph {position}")
        if merged != known and like is None:
            source = f"graph {position}" if merged == own else "the graphs before it"
        known = merged
    assert known is not None, "callers refuse an empty sequence"
    return known


def adopt(table: Table, like: Table) -> Table:
    """Give each column that is an empty vector the dtype and trailing shape it has in `like`."""
    pairs = zip(table.columns, like.columns, strict=True)
    return table._replace(columns=[b[:0] if a.shape == (0,) else a for a, b in pairs])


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
    for i, column in enumerate(table.form.columns):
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


class Joiner:
    """Joins the successive chunks of a stream of host graphs, and holds them to one schema."""

    def __init__(self, function: str, like: Spec | None = None) -> None:
        self.function = function
        self.spec = like
        self.count = 0

    def __call__(self, graphs: Sequence[Graph]) -> Table:
        for position, graph in enumerate(graphs, self.count):
            if isinstance(graph, Graph) and graph.is_padded and np.any(graph.overflow):
                raise ValueError(f"graph {position} has overflowed, so its data is lost")
        table = on_host(concatenate(graphs, self.function, self.count))
        if self.spec != table_spec(table):
            rowless = any(column.shape == (0,) for column in table.columns)
            if self.spec is None and not rowless:
                self.spec = table_spec(table)
            else:
                self.spec = common_spec(graphs, self.count, self.spec)
                table = adopt(table, empty_table(self.spec, guess=True))
        self.count += len(graphs)
        return table
