"""Many graphs as one table, checked on the way."""

from collections.abc import Iterable, Iterator, Sequence

import jax
import numpy as np

from .arrays import Array, is_traced, namespace
from .form import GLOBALS
from .graph import Graph, check_graph, graph_of
from .spec import Spec, binding_spec, empty_table, is_default_float, merge_specs
from .table import Table, head, lower, on_host, rebase
from .transfer import check_transfer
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
    table = join(parts, first)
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


def join(parts: Sequence[Table], first: int = 0) -> Table:
    """Concatenate local tables. If their schemas differ, the error numbers them from `first`."""
    if not _are_alike(parts):  # Only now is it worth describing each one.
        common = merge_specs(map(binding_spec, parts), first)
        blank = _blank_table(common, parts)
        parts = [adopt(part, blank) for part in parts]
    form = parts[0].form
    columns = [
        _concatenate([part.columns[i] for part in parts], column.label)
        for i, column in enumerate(form.columns)
    ]
    widths = []
    for arrays in zip(*[part.widths for part in parts], strict=True):
        widths.append(namespace(arrays).stack(arrays).max(axis=0))
    sizes = {axis: _concatenate([part.sizes[axis] for part in parts], axis) for axis in form.axes}
    return Table(form, sizes, columns, widths, True)


def _are_alike(parts: Sequence[Table]) -> bool:
    form = parts[0].form
    if any(part.form is not form and part.form != form for part in parts):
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


def _blank_table(common: Spec, parts: Sequence[Table]) -> Table:
    """A table of no graphs. A column that is empty in all `parts` takes the first chosen dtype."""
    blank = empty_table(common, guess=True)
    columns = list(blank.columns)
    for field, leaf in zip(blank.form.fields, common.leaves.values(), strict=True):
        if leaf.dtype is None:
            at = field.columns[-1]
            empties = [part.columns[at] for part in parts]
            chosen = next((array for array in empties if not is_default_float(array)), empties[0])
            columns[at] = columns[at].astype(chosen.dtype)
    return blank._replace(columns=columns)


def adopt(table: Table, like: Table) -> Table:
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
    """Joins the successive chunks of a stream of host graphs, and holds them to one schema.

    A chunk that is refused changes nothing.

    Attributes:
        blank: A table of no graphs, with the dtypes and shapes that are known so far. It is
            `None` until there is a schema.
    """

    def __init__(self, function: str, like: Spec | None = None) -> None:
        self._function, self._count = function, 0
        self._binding = like
        self.blank = None if like is None else empty_table(like, guess=True)

    def __call__(self, graphs: Sequence[Graph]) -> Table:
        for position, graph in enumerate(graphs, self._count):
            if isinstance(graph, Graph) and graph.is_padded and np.any(graph.overflow):
                raise ValueError(f"graph {position} has overflowed, so its data is lost")
        table = on_host(concatenate(graphs, self._function, self._count))
        binding = binding_spec(table)
        if self._binding is not None and binding != self._binding:
            if self._binding.is_compatible(binding):
                binding = self._binding.merge(binding)
            else:  # This raises, and names the graph.
                each = (binding_spec(real_table(graph)) for graph in graphs)
                binding = merge_specs(each, self._count, self._binding)
        self.blank = _blank_table(binding, [table] if self.blank is None else [self.blank, table])
        self._binding = binding
        self._count += len(graphs)
        return adopt(table, self.blank)

    def rejoin(self, tables: Sequence[Table]) -> Table:
        """Join tables that this has returned, some perhaps before the schema was fully known."""
        assert self.blank is not None, "the tables came from here"
        return join([adopt(table, self.blank) for table in tables])
