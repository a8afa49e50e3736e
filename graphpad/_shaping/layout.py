"""Laying chosen graphs out in a budget: the one operation behind `pad`, `batch` and `take`."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._structures.arrays import Array, gather, namespace, resize, starts_of
from .._structures.form import Form
from .._structures.graph import Graph, graph_of
from .._structures.report import Truth, negate
from .._structures.table import Table, leaves_of_table, on_device
from .budget import Budget
from .device_rows import DeviceRows
from .fill import Fill, resolve_fill
from .host_rows import HostRows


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
    rows: Any  # HostRows or DeviceRows
    begins: Array  # where each real graph starts in the batch
    used: Array  # the real rows
    first_padding: Array  # the rows of the first padding graph
    least: int  # the rows of each later one
    capacity: int


def arrange(
    table: Table,
    starts: dict[str, Array] | None,
    ids: Array,
    budget: Budget,
    fills: list[Array | None],
) -> list[Array]:
    """The leaves of a padded graph, up to `num_real`. The chosen graphs must fit.

    Args:
        table: The source. Its indices must be local unless `starts` is `None`.
        starts: Each graph's first row on each axis, or `None` if the chosen graphs are the
            table's first ones, in order.
        ids: The chosen graphs, then -1, at most `budget.graphs` in all. On the host, leading
            axes make as many batches.
        budget: The shapes that come out.
        fills: From `resolve_fill`.
    """
    xp = namespace([ids])
    real = ids >= 0
    count = real.sum(axis=-1, dtype=np.int32, keepdims=True)
    slot = xp.arange(budget.graphs, dtype=np.int32).reshape((1,) * (ids.ndim - 1) + (-1,))
    after_real, first_padding_slot = (slot >= count).astype(np.int32), slot == count

    axes, sizes = {}, {}
    for axis in table.form.axes:
        capacity, least = budget._capacity(axis), budget._minimum(axis)
        held = gather(table.sizes[axis], ids) * real.astype(np.int32)
        used = held.sum(axis=-1, dtype=np.int32, keepdims=True)
        first_padding = capacity - used - least * (budget.graphs - count - 1)
        own = _widen(held, budget.graphs)
        sizes[axis] = xp.where(
            first_padding_slot, first_padding, own + least * after_real if least else own
        )
        first = None if starts is None else gather(starts[axis], ids)
        rows = (HostRows if xp is np else DeviceRows)(first, held, capacity)  # type: ignore[arg-type]
        axes[axis] = _Axis(rows, starts_of(held), used, first_padding, least, capacity)

    aims = {link: _aim(axes[link[0]], axes[link[1]]) for link in table.form.links}
    shifted = table.local and (starts is not None or table.num_graphs > 1)
    columns = []
    for (_, axis, into), column, fill in zip(table.form.columns, table.columns, fills, strict=True):
        if into is None:
            columns.append(axes[axis].rows.features(column, fill))
        else:
            shift = axes[into].begins if shifted else None
            columns.append(axes[axis].rows.indices(column, shift, aims[axis, into]))
    capacities = {axis: layout.capacity for axis, layout in axes.items()}
    result = Table(table.form, sizes, columns, table.widths, False)
    return [*leaves_of_table(result, capacities), count[..., 0]]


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
    rank, each = source.rows.padding_rank, source.rows.for_padding
    xp = namespace([rank])
    count, choices = each(source.first_padding).ravel(), each(target.first_padding).ravel()
    base = each(target.used).ravel()
    aim = base + _spread(rank, count, choices)
    if source.least:
        graph, later = xp.divmod(rank - count, source.least)
        own = base + choices + graph * target.least
        own += _spread(later, source.least, target.least)
        aim = xp.where(rank < count, aim, own if target.least else target.capacity - 1)
    return aim


def _spread(rank: Array, count: Array | int, choices: Array | int) -> Array:
    """Deal `count` rows to `choices` targets in order, evenly, without a product that overflows.

    The first `extra` targets get `share + 1` rows and the others `share`.
    """
    xp = namespace([rank])
    share, extra = xp.divmod(count, xp.maximum(choices, np.int32(1)))
    return xp.maximum(rank // (share + 1), (rank - extra) // xp.maximum(share, 1))
