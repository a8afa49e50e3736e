"""Where each graph's rows lie in a padded batch. This is arithmetic on sizes, and moves no data."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, namespace, rows_at
from .._core.tables.table import Table
from .limits import Limits


class AxisLayout(NamedTuple):
    """One axis of a batch. Each array has the batches' leading axes, if there are any.

    Attributes:
        held: The rows of each real graph.
        begins: The row at which each real graph starts.
        used: The real rows, with a last axis of length 1; an int from `lay_out_first`.
        first_padding: The rows of the first padding graph, likewise. It takes all that are left.
        minimum: The rows of each later padding graph.
        capacity: All rows.
    """

    held: Array
    begins: Array
    used: Array | int
    first_padding: Array | int
    minimum: int
    capacity: int


class Layout(NamedTuple):
    """All axes of a batch.

    Attributes:
        axes: Each axis by name.
        sizes: For each axis, the rows of each graph, padding graphs included.
        begins: The `begins` of all axes, as one array.
        num_real: The real graphs.
    """

    axes: dict[str, AxisLayout]
    sizes: dict[str, Array]
    begins: Array
    num_real: Array


def held_rows(sizes: Mapping[str, Array], ids: Array, limits: Limits) -> Array:
    """The rows of the graphs `ids` as `[axes, ..., graphs]`, with 0 for an id of -1."""
    xp = namespace([ids])
    chosen = xp.asarray([rows_at(sizes[axis], ids) for axis in limits.schema.axes])
    return xp.where((ids >= 0)[None], chosen, 0)


def lay_out(held: Array, limits: Limits) -> Layout:
    """Place graphs that fit, with these `held_rows`, one after another. Padding follows them.

    All axes are worked on at once. On the host, `held` may cover many batches, and may list fewer
    graphs than the budget has.
    """
    xp, slots = namespace([held]), limits.budget.graphs
    capacity, minimum, slot = _constants(limits, held.ndim)
    ends = held.cumsum(axis=-1, dtype=np.int32)
    begins = ends - held
    used = ends[..., -1:] if held.shape[-1] else np.zeros((*held.shape[:-1], 1), np.int32)
    num_real = used[:1]  # The first axis is "globals", where each graph has one row.

    first_padding = _first_padding(capacity - used, minimum, slots - num_real)
    padding_sizes = xp.where(slot == num_real, first_padding, minimum)
    sizes = xp.where(slot < num_real, _widen(held, slots), padding_sizes)

    axes, sizes_by_axis = {}, {}
    for i, axis in enumerate(limits.schema.axes):
        arrays = held[i], begins[i], used[i], first_padding[i]
        axes[axis] = AxisLayout(*arrays, limits.minimum[axis], limits.capacity[axis])
        sizes_by_axis[axis] = sizes[i]
    return Layout(axes, sizes_by_axis, begins, num_real[0, ..., 0])


def lay_out_first(sizes: Mapping[str, Array], count: int, limits: Limits) -> Layout:
    """`lay_out` for the first `count` graphs of a host table.

    For one batch, NumPy's cost for each call is most of the work, so the totals are Python ints.
    """
    slots = limits.budget.graphs
    held = np.array([sizes[axis][:count] for axis in limits.schema.axes], np.int32)
    ends = held.cumsum(axis=1, dtype=np.int32)
    begins = ends - held
    totals = ends[:, -1].tolist() if count else [0] * len(held)
    padded = _constants(limits, 2)[1].repeat(slots, axis=1)  # Every graph has the minimum.
    padded[:, :count] = held

    axes, sizes_by_axis = {}, {}
    for i, (axis, used) in enumerate(zip(limits.schema.axes, totals, strict=True)):
        capacity, minimum = limits.capacity[axis], limits.minimum[axis]
        first_padding = _first_padding(capacity - used, minimum, slots - count)
        if count < slots:
            padded[i, count] = first_padding
        axes[axis] = AxisLayout(held[i], begins[i], used, first_padding, minimum, capacity)
        sizes_by_axis[axis] = padded[i]
    return Layout(axes, sizes_by_axis, begins, np.array(count, np.int32))


def _first_padding(padding_rows: Any, minimum: Any, padding_graphs: Any) -> Any:
    """The first padding graph owns the rows that are left once the others have their minimum."""
    return padding_rows - minimum * (padding_graphs - 1)


@functools.lru_cache(maxsize=256)
def _constants(limits: Limits, ndim: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each axis's capacity and minimum, and each graph's number, shaped to go with `held`."""
    ones, slots = (1,) * (ndim - 1), limits.budget.graphs
    capacity = np.array(list(limits.capacity.values()), np.int32).reshape(-1, *ones)
    minimum = np.array(list(limits.minimum.values()), np.int32).reshape(-1, *ones)
    return capacity, minimum, np.arange(slots, dtype=np.int32).reshape(*ones, slots)


def _widen(held: Array, slots: int) -> Array:
    """Extend the last axis with zeros. Only the host lists fewer graphs than slots."""
    if held.shape[-1] == slots:
        return held
    wide = np.zeros((*held.shape[:-1], slots), np.int32)
    wide[..., : held.shape[-1]] = held
    return wide


def padded_table(source: Table, layout: Layout, columns: Sequence[Array]) -> Table:
    """The table of a batch, from the columns of `source` once they are padded."""
    return Table(source.schema, layout.sizes, columns, source.widths, local=False)


def padding_targets(
    rank: Array,
    source: AxisLayout,
    target: AxisLayout,
    for_padding: Callable[[Any], Any] | None = None,
) -> Array:
    """The row of `target` that each padding row of `source` points at.

    That is a row of the same padding graph, or the last padding row if that graph has none.
    `rank` numbers each batch's padding rows from 0. A layout from `lay_out` needs a `for_padding`,
    which gives each padding row its batch's value.
    """
    first_target, count, choices = target.used, source.first_padding, target.first_padding
    if for_padding is not None:
        first_target, count, choices = map(for_padding, (first_target, count, choices))
    in_first_graph = first_target + _spread(rank, count, choices)
    if not source.minimum:  # The first padding graph owns all the padding rows.
        return in_first_graph

    in_later_graph: Array | int = target.capacity - 1
    if target.minimum:
        graph, row = (rank - count) // source.minimum, (rank - count) % source.minimum
        graph_start = first_target + choices + graph * target.minimum
        in_later_graph = graph_start + _spread(row, source.minimum, target.minimum)
    return namespace([rank]).where(rank < count, in_first_graph, in_later_graph)


def _spread(rank: Array, count: Any, choices: Any) -> Array:
    """Deal `count` rows to `choices` targets in order, evenly, without a product that overflows.

    The first `extra` targets get `share + 1` rows and the others `share`.
    """
    xp = namespace([rank])
    divide: Any = operator.floordiv if xp is np else _divide_on_device
    larger: Any = max if xp is np and isinstance(count, int) else xp.maximum
    share = divide(count, larger(choices, 1))
    extra = count - share * choices
    if xp is np:
        return np.maximum(rank // (share + 1), (rank - extra) // larger(share, 1))
    is_early = rank < extra * (share + 1)  # XLA divides one number at a time, so once is enough.
    return divide(xp.where(is_early, rank, rank - extra), larger(share + jnp.int32(is_early), 1))


def _divide_on_device(a: Array | int, b: Array | int) -> jax.Array:
    """XLA's truncating division is the cheaper one, and no result that is used is negative."""
    return jax.lax.div(jnp.int32(a), jnp.int32(b))
