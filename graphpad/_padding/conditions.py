"""The conditions under which graphs fit a budget. They are listed here, and nowhere else."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax.experimental import checkify

from .._core.arrays import INT32_MAX, is_traced
from .._core.checks.overflow import EXPLANATIONS
from .._core.checks.report import (
    Condition,
    MaybeTracedBool,
    Report,
    all_of,
    any_of,
    negate,
    to_python_bool,
)
from .._core.checks.validate import check_not_overflowed
from .._core.errors import BudgetError
from .._core.graphs.graph import Graph, cause_of, check_graph, schema_of
from .._core.graphs.schema import GLOBALS
from .._core.tables.convert import axis_sizes
from .budget import Budget
from .counts import Count, RowCounts, count_real_graphs
from .limits import Limits, limits_of, spare_rows


def budget_error(message: str, needed: Budget | None) -> BudgetError:
    error = BudgetError(message)
    error.needed = needed
    return error


# Whether a condition holds, and its message, which is only put into words if someone reads it.
_Rule: TypeAlias = tuple[MaybeTracedBool, Callable[[], str]]


def _rules(counts: RowCounts, limits: Limits) -> Iterator[_Rule]:
    """Everything that real graphs with these counts must satisfy to fit the budget.

    Only the rules on capacity fail when there are too many rows, so each problem is reported once.
    """
    graphs = counts.rows[GLOBALS]
    yield (
        graphs.at_most(limits.max_graphs),
        lambda: f"there are {graphs} real graphs, and the budget holds {limits.max_graphs}",
    )
    for axis in limits.schema.axes[1:]:
        yield from _set_rules(axis, counts, limits)
    for axis, into in limits.schema.links:
        yield _index_rule(axis, into, counts, limits)
    message = "the budget must hold a batch with no real graphs"
    yield not limits.flaw, lambda: f"{message}, but {limits.flaw}" if limits.flaw else message


def _set_rules(axis: str, counts: RowCounts, limits: Limits) -> Iterator[_Rule]:
    graphs, slots = counts.rows[GLOBALS], limits.budget.graphs
    rows, capacity, minimum = counts.rows[axis], limits.capacity[axis], limits.minimum[axis]
    if minimum:
        free = limits.free[axis]
        yield (
            free >= 0 and (rows + graphs.times(-minimum)).at_most(free),
            lambda: (
                f'"{axis}" has {rows} real rows, each padding graph needs {minimum}, '
                f"and the budget holds {capacity}"
            ),
        )
        yield _minimum_rule(axis, counts.smallest[axis], minimum)
    else:
        yield (
            rows.at_most(capacity),
            lambda: f'"{axis}" has {rows} real rows, and the budget holds {capacity}',
        )
    if axis in limits.maximum:
        yield _maximum_rule(axis, counts.largest[axis], limits.maximum[axis])
    yield (
        slots > limits.max_graphs or any_of([graphs.differs_from(slots), rows.at_least(capacity)]),
        lambda: (
            f'"{axis}" has {rows} real rows of {capacity}, and padding rows need a padding graph '
            f"to own them, with {graphs} of {slots} graphs real"
        ),
    )


def _minimum_rule(axis: str, smallest: Count, minimum: int) -> _Rule:
    def message() -> str:
        need = f'every real graph needs {minimum} rows in "{axis}" (min_per_graph)'
        return f"{need}, and the smallest has {smallest}" if smallest.high < minimum else need

    return smallest.at_least(minimum), message


def _maximum_rule(axis: str, largest: Count, maximum: int) -> _Rule:
    def message() -> str:
        rule = f'a real graph may have {maximum} rows in "{axis}" (max_per_graph)'
        return f"{rule}, and the largest has {largest}" if largest.low > maximum else rule

    return largest.at_most(maximum), message


def _index_rule(axis: str, into: str, counts: RowCounts, limits: Limits) -> _Rule:
    rows, capacity = counts.rows[axis], limits.capacity[axis]
    targets, target_capacity = counts.rows[into], limits.capacity[into]
    return (
        axis == into or any_of([rows.at_least(capacity), targets.differs_from(target_capacity)]),
        lambda: (
            f'"{axis}" has {rows} real rows of {capacity}, and its padding rows need a padding '
            f'row in "{into}" to point at, with {targets} of {target_capacity} rows real'
        ),
    )


def holds(counts: RowCounts, limits: Limits) -> MaybeTracedBool:
    if _leaves_padding_everywhere(counts, limits):
        return True
    return all_of(truth for truth, _ in _rules(counts, limits))


def _leaves_padding_everywhere(counts: RowCounts, limits: Limits) -> bool:
    """The usual case, which is quick to see. With no other limits, every rule then holds."""
    if limits.guarded or limits.maximum or limits.flaw:
        return False
    if counts.rows[GLOBALS].high > limits.max_graphs:
        return False
    return all(counts.rows[axis].high < rows for axis, rows in limits.capacity.items())


def _conditions(counts: RowCounts, limits: Limits) -> tuple[Condition, ...]:
    return tuple(Condition(message(), truth) for truth, message in _rules(counts, limits))


def enforce(counts: RowCounts, limits: Limits, subject: str = "") -> MaybeTracedBool:
    """Raise if a static condition fails, and return whether the traced ones hold."""
    ok = holds(counts, limits)
    if ok is False:
        _raise_failures(Report(_conditions(counts, limits)), counts, limits, subject)
    return ok


def _raise_failures(report: Report, counts: RowCounts, limits: Limits, subject: str = "") -> None:
    if failures := report.failures:
        count = "1 condition fails" if len(failures) == 1 else f"{len(failures)} conditions fail"
        lines = [f"{subject}{count} for {limits.budget}:", *(f"  {c.message}" for c in failures)]
        if (larger := budget_that_fits(counts, limits)) is not None:
            lines.append(f"{larger} would fit.")
        raise budget_error("\n".join(lines), larger)


def budget_that_fits(counts: RowCounts, limits: Limits) -> Budget | None:
    """The budget, grown until it fits whatever the counts turn out to be."""
    if holds(counts, limits) is not False:
        return None
    schema, real_graphs = limits.schema, counts.rows[GLOBALS]
    graphs = max(limits.budget.graphs, real_graphs.high + 1)
    minimum = {
        axis: min(limits.minimum[axis], counts.smallest[axis].high) for axis in limits.guarded
    }
    spare = spare_rows(schema, dict.fromkeys(schema.axes, 1), minimum)
    rows = {}
    for axis in schema.axes[1:]:
        padding = minimum.get(axis, 0) * (graphs - real_graphs.low) + spare[axis]
        rows[axis] = max(limits.capacity[axis], counts.rows[axis].high + padding)
    if max(graphs, *rows.values()) >= INT32_MAX:
        return None
    maximum = {
        axis: max(most, min(counts.largest[axis].high, rows[axis]))
        for axis, most in limits.maximum.items()
    }
    cap = limits.budget.max_graphs
    cap = None if cap is None else max(cap, real_graphs.high)
    return Budget(graphs, rows, min_per_graph=minimum, max_per_graph=maximum, max_graphs=cap)


def _report(graph: Graph, budget: Budget, function: str) -> tuple[Report, RowCounts, Limits]:
    check_graph(graph, function)
    limits = limits_of(schema_of(graph), budget)
    sizes = {axis: axis_sizes(graph, axis) for axis in limits.schema.axes}
    counts = count_real_graphs(graph, sizes, limits)
    return Report(_conditions(counts, limits)), counts, limits


@jax.named_scope("check")
def check(graph: Graph, budget: Budget) -> Report:
    """Return a `Report` of every condition that `graph` must meet to fit `budget`.

    For concrete arrays, every condition is settled as a Python bool. Under `jit`, so is each
    condition that the shapes settle, and the others are traced. Each problem is reported once, so
    too many graphs is not also reported as the lack of a padding graph.

    >>> report = gp.check(gp.Graph.from_edges([0], [1], 9), gp.Budget(2, nodes=8, edges=4))
    >>> [condition.message for condition in report.failures]
    ['"nodes" has 9 real rows, and the budget holds 8']
    """
    report = _report(graph, budget, "check")[0]
    intact = Condition("the graph must not have overflowed", negate(to_python_bool(graph.overflow)))
    return Report((*report.conditions, intact))


def fits(graph: Graph, budget: Budget) -> MaybeTracedBool:
    """Tell whether `graph` fits `budget`.

    The answer is a Python bool if shapes or concrete values decide it, and a traced bool otherwise.

    >>> budget = gp.Budget(2, nodes=8, edges=4)
    >>> [gp.fits(gp.Graph.from_edges([0], [1], n_node), budget) for n_node in (5, 9)]
    [True, False]
    """
    check_graph(graph, "fits")
    return check(graph, budget).ok


def assert_fits(graph: Graph, budget: Budget | None = None) -> None:
    """Raise a `BudgetError` if `graph` is known to have overflowed, or not to fit `budget`.

    The error gives the cause of the overflow, or lists every condition that fails. Traced
    conditions, and each cause of a traced overflow, go to `checkify.debug_check`. They are reported
    only if the caller uses `checkify.checkify`. They slow every call of the enclosing `jit` and
    keep `jax.export` from serializing it, so use this to debug.

    >>> try:
    ...     gp.assert_fits(gp.Graph.from_edges([0], [1], 9), gp.Budget(2, nodes=8, edges=4))
    ... except gp.BudgetError as error:
    ...     print(error)
    1 condition fails for Budget(graphs=2, nodes=8, edges=4):
      "nodes" has 9 real rows, and the budget holds 8
    Budget(graphs=2, nodes=10, edges=4) would fit.
    """
    check_graph(graph, "assert_fits")
    check_not_overflowed(graph)
    if is_traced(cause := cause_of(graph)):
        for number, explanation in EXPLANATIONS.items():
            _debug_check(cause != int(number), f"this graph has overflowed: {explanation}")
    if budget is not None:
        report, counts, limits = _report(graph, budget, "assert_fits")
        _raise_failures(report, counts, limits)
        for condition in report.traced:
            _debug_check(condition.holds, f"a condition fails for {budget}: {condition.message}")


def _debug_check(holds: MaybeTracedBool, message: str) -> None:
    checkify.debug_check(jnp.asarray(holds), message.replace("{", "{{").replace("}", "}}"))
