"""Laying chosen graphs out in a budget: the one operation behind `pad`, `batch` and `take`."""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._structures.arrays import Array, gather, namespace, resize
from .._structures.form import Form
from .._structures.graph import Graph, graph_of
from .._structures.report import Truth, negate
from .._structures.table import Table, leaves_of_table, on_device
from .budget import Budget
from .device_rows import DeviceRows, runs_of
from .fill import Fill, resolve_fill
from .host_rows import PrefixRows, RunRows, is_wide
from .threads import in_two_threads

_ROWS_FOR_TWO_THREADS = 200_000


def lay_out(
    table: Table,
    starts: dict[str, Array] | None,
    ids: Array,
    ok: Truth,
    budget: Budget,
    fill: Fill,
) -> Graph:
    """One padded graph, all padding and flagged unless `ok`. The arguments are `arrange`'s."""
    ids = resize(ids, budget.graphs, -1)
    if namespace([*table.arrays(), ids, ok, *jax.tree.leaves(fill)]) is np:
        ids = ids if ok else np.full_like(ids, -1)
        leaves = arrange(table, starts, ids, budget, resolve_fill(table, fill))
        return graph_of(table.form, (*leaves, np.asarray(not ok)))
    table = on_device(table)
    data = table.sizes, table.columns, table.widths, starts, ids, ok, resolve_fill(table, fill)
    return _lay_out_on_device(table.form, table.local, budget, *data)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _lay_out_on_device(form: Form, local: bool, budget: Budget, *data: Any) -> Graph:
    sizes, columns, widths, starts, ids, ok, fills = data
    table = Table(form, sizes, columns, widths, local)
    ids = jnp.where(ok, ids, -1)
    leaves = arrange(table, starts, ids, budget, fills)
    # Under shard_map, the flag must vary between shards as the rest of the graph does.
    return graph_of(form, (*leaves, negate(ok) | (leaves[-1] < 0)))


class _Axis(NamedTuple):
    rows: Any  # PrefixRows, RunRows or DeviceRows
    begins: Array  # where each real graph starts in the batch
    used: Array  # the real rows
    first_padding: Array  # the rows of the first padding graph
    capacity: int
    least: int  # the rows of each later padding graph


def arrange(
    table: Table,
    starts: dict[str, Array] | None,
    ids: Array,
    budget: Budget,
    fills: list[Array | None],
    in_bulk: bool = False,
) -> list[Any]:
    """The leaves of a padded graph, up to `num_real`. The chosen graphs must fit.

    Args:
        table: The source. Its indices must be local unless `starts` is `None`.
        starts: Each graph's first row on each axis, or `None` if the chosen graphs are the
            table's first ones, in order.
        ids: The chosen graphs, then -1, at most `budget.graphs` in all. On the host, leading
            axes make as many batches.
        budget: The shapes that come out.
        fills: From `resolve_fill`.
        in_bulk: The caller will only iterate over the leaves' first axis, on the host. Those of
            `by_step_columns` then come as iterators, and a second thread may help.
    """
    xp, form, slots = namespace([ids]), table.form, budget.graphs
    # The bookkeeping is done for all axes at once, as [axes, ..., slots]; "globals" comes first.
    limits, capacity, least, slot = _constants(form, budget, ids.ndim)
    chosen = xp.asarray([gather(table.sizes[axis], ids) for axis in form.axes])
    held = xp.where((ids >= 0)[None], chosen, 0)
    ends = held.cumsum(axis=-1, dtype=np.int32)
    used = ends[..., -1:] if ids.shape[-1] else np.zeros((*ends.shape[:-1], 1), np.int32)
    begins, count = ends - held, used[:1]
    first_padding = capacity - used - least * (slots - 1 - count)
    padding = xp.where(slot == count, first_padding, least)
    sizes = xp.where(slot < count, _widen(held, slots), padding)

    axes = {}
    runs = runs_of(begins, [room for room, _ in limits]) if xp is jnp else []
    for i, axis in enumerate(form.axes):
        first, room = None if starts is None else gather(starts[axis], ids), limits[i][0]
        rows: Any
        if xp is jnp:
            rows = DeviceRows(first, begins[i], used[i], runs[i])
        elif first is None:
            rows = PrefixRows(held[i], used[i], room)
        else:
            rows = RunRows(np.asarray(first), held[i], used[i], room)
        axes[axis] = _Axis(rows, begins[i], used[i], first_padding[i], *limits[i])

    aims = {link: _aim(axes[link[0]], axes[link[1]]) for link in form.links}
    shifted = table.local and (starts is not None or table.num_graphs > 1)
    by_step = by_step_columns(table) if in_bulk else ()

    def place(i: int) -> Any:
        (_, axis, into), column = form.columns[i], table.columns[i]
        rows = axes[axis].rows
        if into is not None:
            return rows.indices(column, axes[into].begins if shifted else None, aims[axis, into])
        return (rows.features_by_step if i in by_step else rows.features)(column, fills[i])

    if in_bulk and used.sum(dtype=np.int64) >= _ROWS_FOR_TWO_THREADS:
        columns = in_two_threads([functools.partial(place, i) for i in range(len(form.columns))])
    else:
        columns = [place(i) for i in range(len(form.columns))]
    by_axis = {axis: sizes[i] for i, axis in enumerate(form.axes)}
    result = Table(form, by_axis, columns, table.widths, local=False)
    capacities = {axis: layout.capacity for axis, layout in axes.items()}
    return [*leaves_of_table(result, capacities), count[0, ..., 0]]


@functools.lru_cache(maxsize=256)
def _constants(
    form: Form, budget: Budget, ndim: int
) -> tuple[list[tuple[int, int]], np.ndarray, np.ndarray, np.ndarray]:
    """Each axis's capacity and minimum, as numbers and then as arrays; and the slots' numbers."""
    limits = [(budget._capacity(axis), budget._minimum(axis)) for axis in form.axes]
    capacity, least = np.array(limits, np.int32).T.reshape(2, -1, *(1,) * ndim)
    slot = np.arange(budget.graphs, dtype=np.int32).reshape(*(1,) * ndim, budget.graphs)
    return limits, capacity, least, slot


def by_step_columns(table: Table) -> list[int]:
    """The features whose rows are so wide that cutting many batches at once gains nothing."""
    return [
        f.columns[-1]
        for f in table.form.fields
        if f.kind != "index" and is_wide(table.columns[f.columns[-1]])
    ]


def _widen(held: Array, slots: int) -> Array:
    """Extend the last axis with zeros. Only the host passes fewer ids than slots."""
    if held.shape[-1] == slots:
        return held
    wide = np.zeros((*held.shape[:-1], slots), np.int32)
    wide[..., : held.shape[-1]] = held
    return wide


def _aim(source: _Axis, target: _Axis) -> Array:
    """The row of `target` that each padding row of `source` points at.

    That is a row of the same padding graph, or the last padding row if that graph has none.
    """
    rank, each = source.rows.padding_ranks(), source.rows.for_padding
    base, count, choices = map(each, (target.used, source.first_padding, target.first_padding))
    aim = base + _spread(rank, count, choices)
    if source.least:
        graph, later = (rank - count) // source.least, (rank - count) % source.least
        own = base + choices + graph * target.least + _spread(later, source.least, target.least)
        aim = namespace([rank]).where(
            rank < count, aim, own if target.least else target.capacity - 1
        )
    return aim


def _spread(rank: Array, count: Any, choices: Any) -> Array:
    """Deal `count` rows to `choices` targets in order, evenly, without a product that overflows.

    The first `extra` targets get `share + 1` rows and the others `share`.
    """
    xp = namespace([rank])
    # Nothing that is used is negative, and XLA's truncating division is the cheaper one.
    divide: Any = (
        operator.floordiv if xp is np else lambda a, b: jax.lax.div(jnp.int32(a), jnp.int32(b))
    )
    at_least_one: Any = max if xp is np and isinstance(count, int) else xp.maximum
    share = divide(count, at_least_one(choices, 1))
    extra = count - share * choices
    return xp.maximum(divide(rank, share + 1), divide(rank - extra, at_least_one(share, 1)))
