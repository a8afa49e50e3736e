"""What a budget allows on each axis of a schema, worked out once and cached."""

import functools
from collections.abc import Mapping

from .._core.graphs.schema import GLOBALS, SEEDS, Hops, Schema
from .budget import Budget


class Limits:
    """A budget that is known to have one entry for each axis of a schema. Get one from `limits_of`.

    Attributes:
        capacity: The rows of a batch on each axis. On `"globals"`, that is its graphs.
        minimum: The rows that every graph has on each axis, padding graphs included.
        guarded: The sets with a `min_per_graph`.
        maximum: The `max_per_graph` of the sets that have one.
        max_graphs: The most graphs that may be real.
        free: For each set, the rows that are left once every graph has its minimum.
        spare: For each set, the free rows that must stay padding. See `spare_rows`.
        real_rows: For each set, the free rows that are not spare.
        flaw: Why a batch that is all padding cannot have this shape. It is empty if one can.
    """

    def __init__(self, schema: Schema, budget: Budget) -> None:
        sets = schema.axes[1:]
        self.schema, self.budget = schema, budget
        self.capacity = {GLOBALS: budget.graphs} | {axis: budget[axis] for axis in sets}
        self.minimum = {GLOBALS: 1} | {axis: budget.min_per_graph.get(axis, 0) for axis in sets}
        self.guarded = tuple(budget.min_per_graph)
        self.maximum = dict(budget.max_per_graph)
        self.max_graphs = budget.graphs
        if budget.max_graphs is not None:
            self.max_graphs = min(budget.graphs, budget.max_graphs)
        self.free = {axis: budget[axis] - self.minimum[axis] * budget.graphs for axis in sets}
        self.spare = spare_rows(schema, self.capacity, self.minimum)
        self.real_rows = {axis: self.free[axis] - self.spare[axis] for axis in sets}
        self.flaw = self._find_flaw()
        self._hash = hash((schema, budget))

    def _find_flaw(self) -> str:
        for axis, rows in self.budget.sets.items():
            if rows and not self.budget.graphs:
                return f'no graph can own the {rows} rows of "{axis}"'
            if self.free[axis] < 0:
                return f'min_per_graph needs {rows - self.free[axis]} rows in "{axis}", not {rows}'
        for axis, into in self.schema.links:
            if self.capacity[axis] and not self.capacity[into]:
                return f'the {self.capacity[axis]} rows of "{axis}" have no "{into}" to point at'
        return ""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Limits):
            return False
        return self.schema == other.schema and self.budget == other.budget

    def __hash__(self) -> int:
        return self._hash


def limits_of(schema: Schema, budget: Budget) -> Limits:
    """Raises unless `budget` is a `Budget` with exactly one entry for each axis."""
    check_budget(budget)
    return _cached_limits(schema, budget)


def check_budget(budget: object) -> None:
    if not isinstance(budget, Budget):
        raise TypeError(
            f"expected a gp.Budget, got {budget!r}; gp.find_budget makes one, and so does "
            "sampler.budget()"
        )


@functools.lru_cache(maxsize=256)
def _cached_limits(schema: Schema, budget: Budget) -> Limits:
    sets = schema.axes[1:]
    problems = [f'has no entry for "{axis}"' for axis in sets if axis not in budget.sets]
    problems += [f'names "{name}", which is no set' for name in budget.sets if name not in sets]
    if problems:
        is_samplers = SEEDS in budget.sets and SEEDS not in sets
        hint = (
            ". If this is a sampler's budget, pass the sampler as the data" if is_samplers else ""
        )
        raise ValueError(f"{budget} {' and '.join(problems)}; it needs exactly {sets}{hint}")
    return Limits(schema, budget)


def hops_for(schema: Schema, budget: Budget) -> Hops:
    """A budget's sizes for each hop, as a sample keeps them."""
    sets = [name for name in schema.sets if name != SEEDS]
    if budget.hops and list(budget.hops) != sets:
        raise ValueError(f"{budget} must have hops for exactly the sets {sets}, or for none")
    return tuple(budget.hops.items())


def spare_rows(
    schema: Schema, rows: Mapping[str, int], minimum: Mapping[str, int]
) -> dict[str, int]:
    """For each set, 1 if a batch must keep a padding row in it, and otherwise 0.

    Padding indices point at padding rows. So a set needs one if another axis that has `rows`
    points into it, unless its `minimum` gives the padding graph a row already. That row may call
    for one in the next set: triplets point at edges, and those at nodes.
    """
    targets: set[str] = set()
    for _ in schema.links:
        targets |= {
            into for axis, into in schema.links if axis != into and (rows[axis] or axis in targets)
        }
    return {axis: int(axis in targets and not minimum.get(axis)) for axis in schema.axes[1:]}
