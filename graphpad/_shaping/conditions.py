"""The conditions under which graphs fit a budget. They are listed here, and nowhere else."""

import functools
from collections.abc import Callable, Iterator
from typing import TypeAlias

import jax.numpy as jnp
from jax.experimental import checkify

from .._structures.arrays import INT32_MAX
from .._structures.form import GLOBALS, Form
from .._structures.graph import Graph, check_graph
from .._structures.report import Condition, Report, Truth, all_of, any_of, negate, settle
from .._structures.table import lower, rows_of_graph
from .budget import Budget
from .tally import Tally, tally_prefix


class BudgetError(ValueError):
    """Graphs do not fit a budget."""


# Whether a condition holds, and its message, which is only put into words if someone reads it.
_Rule: TypeAlias = tuple[Truth, Callable[[], str]]


def _rules(form: Form, tally: Tally, budget: Budget) -> Iterator[_Rule]:
    """Everything that real graphs with these counts must satisfy to fit `budget`.

    Only the rules on room mention excess, so that one fault fails one condition.
    """
    graphs, slots = tally.rows[GLOBALS], budget.graphs
    yield (
        graphs.at_most(slots),
        lambda: f"there are {graphs} real graphs, and the budget holds {slots}",
    )
    for axis in form.axes[1:]:
        yield from _set_rules(axis, tally, budget)
    for axis, into in form.links:
        yield _index_rule(axis, into, tally, budget)
    flaw = _flaw(form, budget)
    yield (
        not flaw,
        lambda: f"the budget must hold a batch with no real graphs{flaw and ', but '}{flaw}",
    )


def _set_rules(axis: str, tally: Tally, budget: Budget) -> Iterator[_Rule]:
    graphs, slots = tally.rows[GLOBALS], budget.graphs
    rows, room, least = tally.rows[axis], budget[axis], budget._minimum(axis)
    if least:
        smallest = tally.smallest[axis]
        yield (
            least * slots <= room and (rows + graphs.times(-least)).at_most(budget._free(axis)),
            lambda: (
                f'"{axis}" has {rows} real rows, each padding graph needs {least}, '
                f"and the budget holds {room}"
            ),
        )
        yield (
            smallest.at_least(least),
            lambda: (
                f'every real graph needs {least} rows in "{axis}" (min_per_graph)'
                + f", and the smallest has {smallest}" * (smallest.high < least)
            ),
        )
    else:
        yield (
            rows.at_most(room),
            lambda: f'"{axis}" has {rows} real rows, and the budget holds {room}',
        )
    yield (
        any_of([graphs.differs_from(slots), rows.at_least(room)]),
        lambda: (
            f'"{axis}" has {rows} real rows of {room}, and padding rows need a padding graph '
            f"to own them, with {graphs} of {slots} graphs real"
        ),
    )


def _index_rule(axis: str, into: str, tally: Tally, budget: Budget) -> _Rule:
    rows, room = tally.rows[axis], budget._capacity(axis)
    targets, target_room = tally.rows[into], budget._capacity(into)
    return (
        axis == into or any_of([rows.at_least(room), targets.differs_from(target_room)]),
        lambda: (
            f'"{axis}" has {rows} real rows of {room}, and its padding rows need a padding '
            f'row in "{into}" to point at, with {targets} of {target_room} rows real'
        ),
    )


def holds(form: Form, tally: Tally, budget: Budget) -> Truth:
    return all_of(truth for truth, _ in _rules(form, tally, budget))


def _conditions(form: Form, tally: Tally, budget: Budget) -> tuple[Condition, ...]:
    return tuple(Condition(message(), truth) for truth, message in _rules(form, tally, budget))


@functools.lru_cache(maxsize=256)
def _flaw(form: Form, budget: Budget) -> str:
    """Why a batch that is all padding, as an overflow makes, cannot have this shape."""
    for axis, room in budget.sets.items():
        if room and not budget.graphs:
            return f'no graph can own the {room} rows of "{axis}"'
        if budget._free(axis) < 0:
            return f'min_per_graph needs {room - budget._free(axis)} rows in "{axis}", not {room}'
    for axis, into in form.links:
        if budget._capacity(axis) and not budget._capacity(into):
            return f'the {budget._capacity(axis)} rows of "{axis}" have no "{into}" to point at'
    return ""


def check_names(form: Form, budget: Budget) -> None:
    """Raise unless the budget has exactly one entry for each axis."""
    if not isinstance(budget, Budget):
        raise TypeError(f"expected a gp.Budget, got {budget!r}")
    axes = form.axes[1:]
    if budget._rows.keys() == set(axes):
        return
    problems = [f'has no entry for "{axis}"' for axis in axes if axis not in budget._rows]
    problems += [f'names "{name}", which is no set' for name in budget._rows if name not in axes]
    raise ValueError(f"{budget} {' and '.join(problems)}; it needs exactly {axes}")


def enforce(form: Form, tally: Tally, budget: Budget, subject: str = "") -> Truth:
    """Raise if a static condition fails, and return whether the traced ones hold."""
    ok = holds(form, tally, budget)
    if ok is False:
        _raise_failures(Report(_conditions(form, tally, budget)), form, tally, budget, subject)
    return ok


def _raise_failures(
    report: Report, form: Form, tally: Tally, budget: Budget, subject: str = ""
) -> None:
    if failures := report.failures:
        count = "1 condition fails" if len(failures) == 1 else f"{len(failures)} conditions fail"
        lines = [f"{subject}{count} for {budget}:", *(f"  {c.message}" for c in failures)]
        better = _budget_for(form, tally, budget)
        raise BudgetError("\n".join(lines + [f"{better} would fit."] * (better is not None)))


def _budget_for(form: Form, tally: Tally, budget: Budget) -> Budget | None:
    """The budget, grown until it fits whatever the counts turn out to be."""
    if holds(form, tally, budget) is not False:
        return None
    graphs = max(budget.graphs, tally.rows[GLOBALS].high + 1)
    targets = {into for _, into in form.links}
    least = {axis: min(n, tally.smallest[axis].high) for axis, n in budget._least.items()}
    rows = {}
    for axis, room in budget.sets.items():
        padding = least.get(axis, 0) * (graphs - tally.rows[GLOBALS].low)
        rows[axis] = max(room, tally.rows[axis].high + max(padding, axis in targets))
    if max(graphs, *rows.values()) >= INT32_MAX:
        return None
    return Budget(graphs, rows, min_per_graph=least)


def tally_graph(graph: Graph, budget: Budget) -> Tally:
    check_names(graph._form, budget)
    num_real = graph.num_real if graph.is_padded else None
    return tally_prefix(lower(graph), rows_of_graph(graph), num_real, budget._least)


def _report(graph: Graph, budget: Budget, function: str) -> tuple[Report, Tally]:
    check_graph(graph, function)
    tally = tally_graph(graph, budget)
    intact = Condition("the graph must not have overflowed", negate(settle(graph.overflow)))
    return Report((*_conditions(graph._form, tally, budget), intact)), tally


def check(graph: Graph, budget: Budget) -> Report:
    """Every condition under which `graph` fits `budget`, each static or traced.

    A condition is a Python bool for concrete arrays, and under `jit` wherever shapes settle it.

    >>> report = gp.check(gp.Graph.from_edges([0], [1], 9), gp.Budget(2, nodes=8, edges=4))
    >>> [condition.message for condition in report.failures]
    ['"nodes" has 9 real rows, and the budget holds 8']
    """
    return _report(graph, budget, "check")[0]


def fits(graph: Graph, budget: Budget) -> Truth:
    """Whether `graph` fits `budget`: a Python bool if the static conditions decide it."""
    return _report(graph, budget, "fits")[0].ok


def assert_fits(graph: Graph, budget: Budget) -> None:
    """Raise a `BudgetError` that lists the static conditions that fail, if any do.

    Traced conditions go to `checkify.debug_check`. They are reported only if the caller uses
    `checkify.checkify`, and they slow every call of the enclosing `jit`; reading `overflow`
    after `pad` costs nothing.
    """
    report, tally = _report(graph, budget, "assert_fits")
    _raise_failures(report, graph._form, tally, budget)
    for condition in report.traced:
        message = f"a condition fails for {budget}: {condition.message}"
        checkify.debug_check(
            jnp.asarray(condition.holds), message.replace("{", "{{").replace("}", "}}")
        )
