"""Some of a batch's rows, as a smaller padded graph. `layers.py` makes its layers of these."""

import abc
import dataclasses
import functools
from typing import Self

import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, count_ids, expand, namespace, rows_at, splits_of
from .._core.checks.report import MaybeTracedBool, to_python_bool
from .._core.graphs.graph import Graph, num_rows_of, padding_of, sizes_of
from .._core.tables.convert import axis_lengths, to_graph
from .._core.tables.table import Table
from .masks import count_real_rows


@dataclasses.dataclass(frozen=True)
class Portion(abc.ABC):
    """`count` of the `total` rows of an axis of a batch, which are padded to `length` rows."""

    count: Array
    length: int
    total: int

    @abc.abstractmethod
    def pick(self, values: Array) -> Array:
        """Its rows of the batch's `values`, and then others as padding."""

    @abc.abstractmethod
    def renumber(self, rows: Array) -> Array:
        """For some rows of the batch, how many of its own lie before each."""

    @abc.abstractmethod
    def has(self, rows: Array) -> Array:
        """Whether each of some rows of the batch is one of its own."""

    @abc.abstractmethod
    def with_rows(self, rows: Array, is_real: Array) -> "Portion":
        """A portion that has those of some rows as well which are real."""

    @abc.abstractmethod
    def pointing_here(self, ids: Array, whole: "Portion", length: int) -> "Portion":
        """The real rows of another axis whose `ids`, which are sorted, point at this portion."""

    def resized(self, length: int) -> Self:
        return dataclasses.replace(self, length=length)

    def is_real(self) -> Array:
        return namespace([self.count]).arange(self.length, dtype=np.int32) < self.count

    def fits(self) -> MaybeTracedBool:
        """Whether it is padded as a batch must be."""
        return self.length == self.total or to_python_bool(self.count < self.length)

    def sizes(self, in_batch: Array, num_real: int | Array) -> Array:
        """Each graph's rows in it, from those in the batch. The first padding one owns the rest."""
        xp, bounds = namespace([in_batch, self.count]), self.renumber(splits_of(in_batch))
        is_first_padding = xp.arange(len(in_batch), dtype=np.int32) == num_real
        return xp.where(is_first_padding, self.length - self.count, bounds[1:] - bounds[:-1])


class Prefix(Portion):
    """The first rows."""

    @classmethod
    def whole(cls, graph: Graph, name: str) -> Self:
        total = num_rows_of(graph, name)
        return cls(count_real_rows(graph, sizes_of(graph, name)), total, total)

    @classmethod
    def none_of(cls, whole: Portion) -> Self:
        return cls(whole.count * 0, whole.length, whole.total)

    def pick(self, values: Array) -> Array:
        return values[: self.length]

    def renumber(self, rows: Array) -> Array:
        return namespace([rows, self.count]).minimum(rows, self.count)

    def has(self, rows: Array) -> Array:
        return rows < self.count

    def with_rows(self, rows: Array, is_real: Array) -> Portion:
        xp = namespace([rows, is_real])
        counts = xp.append(xp.where(is_real, rows + 1, 0), self.count)
        return dataclasses.replace(self, count=counts[counts.argmax()])

    def pointing_here(self, ids: Array, whole: Portion, length: int) -> Portion:
        keep = self.has(ids[:length]) & whole.is_real()[:length]
        return Prefix(first_false(keep), length, whole.total)


@dataclasses.dataclass(frozen=True)
class Scattered(Portion):
    """The rows for which `keep` is true."""

    keep: Array

    @classmethod
    def of(cls, keep: Array, length: int) -> Self:
        return cls(keep.sum(dtype=np.int32), length, len(keep), keep)

    @classmethod
    def none_of(cls, whole: Portion) -> Self:
        return cls.of(whole.is_real() & False, whole.length)

    @functools.cached_property
    def rows(self) -> Array:
        """The batch's last row stands for padding."""
        rows = namespace([self.keep]).full(self.length, self.total - 1, np.int32)
        if isinstance(rows, np.ndarray):
            kept = np.flatnonzero(self.keep)[: self.length]
            rows[: len(kept)] = kept
            return rows
        places = jnp.where(self.keep, self._before[:-1], self.length)
        return rows.at[places].set(jnp.arange(self.total, dtype=np.int32), mode="drop")

    @functools.cached_property
    def _before(self) -> Array:
        return splits_of(self.keep.astype(np.int32))

    def pick(self, values: Array) -> Array:
        return rows_at(values, self.rows)

    def renumber(self, rows: Array) -> Array:
        return rows_at(self._before, rows)

    def has(self, rows: Array) -> Array:
        return rows_at(self.keep, rows)

    def with_rows(self, rows: Array, is_real: Array) -> Portion:
        counts = count_ids(namespace([rows]).where(is_real, rows, self.total), self.total + 1)
        return self.of(self.keep | (counts[:-1] > 0), self.length)

    def pointing_here(self, ids: Array, whole: Portion, length: int) -> Portion:
        return self.of(self.has(ids) & whole.is_real(), length)


Portions = dict[str, Portion]


def first_false(flags: Array) -> Array:
    """Its place, or the length. XLA compiles one kernel for an `argmin`, and four for a sum."""
    return namespace([flags]).append(flags, False).argmin().astype(np.int32)


def cut(graph: Graph, table: Table, portions: Portions) -> Graph:
    """A graph with these portions of its sets. The ragged values of other rows become padding."""
    portions, columns = dict(portions), []
    for (_, axis, into), column in zip(table.schema.columns, table.columns, strict=True):
        if into in portions and axis not in portions:
            portions[axis] = Scattered.of(portions[into].has(column), len(column))
        if axis in portions:
            column = portions[axis].pick(column)
        if into in portions:
            column = pointers(column, portions[axis], portions[into])
        columns.append(column)
    lengths, sizes = dict(axis_lengths(graph)), dict(table.sizes)
    for axis, portion in portions.items():
        lengths[axis], sizes[axis] = portion.length, portion.sizes(sizes[axis], graph.num_real)
    return to_graph(table._replace(sizes=sizes, columns=columns), lengths, padding_of(graph))


def pointers(ids: Array, own: Portion, into: Portion) -> Array:
    """Indices into `into`, from the batch's, for the rows of `own`. Padding points at padding."""
    is_real = expand(own.is_real(), ids.ndim)
    return namespace([ids, is_real]).where(is_real, into.renumber(ids), np.int32(into.length - 1))
