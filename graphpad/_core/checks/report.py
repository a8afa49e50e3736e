"""Conditions that are settled in Python when they can be, and traced when they must be."""

import dataclasses
import functools
import operator
from collections.abc import Iterable
from typing import NoReturn, TypeAlias

import jax.numpy as jnp
import numpy as np

from ..arrays import Array, is_traced
from ..frozen import Public

MaybeTracedBool: TypeAlias = bool | np.bool_ | Array


def to_python_bool(value: MaybeTracedBool) -> MaybeTracedBool:
    """A concrete scalar as a Python bool; a tracer or a vector as it is."""
    if isinstance(value, (bool, np.bool_)) or not (is_traced(value) or value.ndim):
        return bool(value)
    return value


def negate(value: MaybeTracedBool) -> MaybeTracedBool:
    return not value if isinstance(value, bool) else ~value


def all_of(values: Iterable[MaybeTracedBool]) -> MaybeTracedBool:
    """`and`, folded in Python: `False & tracer` would be a tracer, and this is `False`."""
    undecided = []
    for value in values:
        if value is False:
            return False
        if value is not True:
            undecided.append(value)
    if len(undecided) > 2 and is_traced(*undecided):
        # XLA copies a chain of `&` into every kernel that reads it, and it turns `all` of a stack
        # into such a chain. This form it computes once.
        return ~(~jnp.stack(undecided)).any(axis=0)
    return functools.reduce(operator.and_, undecided) if undecided else True


def any_of(values: Iterable[MaybeTracedBool]) -> MaybeTracedBool:
    """`or`, folded in Python like `all_of`."""
    return negate(all_of(map(negate, values)))


@dataclasses.dataclass(frozen=True, eq=False)
class Condition(metaclass=Public):
    """A `Condition` states one requirement of a check, and whether it holds.

    Attributes:
        message: A sentence that says what is compared, with the set and the numbers.
        holds: Whether the requirement is met. It is a Python bool if shapes or concrete values
            settle it, and a traced bool otherwise.

    >>> report = gp.check(gp.Graph.from_edges([0], [1], 9), gp.Budget(2, nodes=8, edges=4))
    >>> condition = report.failures[0]
    >>> condition.message, condition.holds
    ('"nodes" has 9 real rows, and the budget holds 8', False)
    """

    message: str
    holds: MaybeTracedBool

    def __bool__(self) -> NoReturn:
        raise TypeError("a Condition has no truth value; use condition.holds")


@dataclasses.dataclass(frozen=True, eq=False)
class Report(metaclass=Public):
    """A `Report` lists every condition of a check. `gp.check` and `Ragged.check` return one.

    Write `if report.ok`, not `if report`. A report has no truth value, because `ok` may be traced.

    Attributes:
        conditions: Every `Condition` that was checked, whether it holds or not.

    >>> report = gp.check(gp.Graph.from_edges([0], [1], 9), gp.Budget(2, nodes=8, edges=4))
    >>> report.ok, len(report.failures), report.traced
    (False, 1, ())
    """

    conditions: tuple[Condition, ...]

    @property
    def static(self) -> tuple[Condition, ...]:
        """Return the conditions that are already settled, because their `holds` is a bool."""
        return tuple(c for c in self.conditions if isinstance(c.holds, bool))

    @property
    def traced(self) -> tuple[Condition, ...]:
        """Return the conditions that only the running program can settle."""
        return tuple(c for c in self.conditions if not isinstance(c.holds, bool))

    @property
    def failures(self) -> tuple[Condition, ...]:
        """Return the static conditions that fail."""
        return tuple(c for c in self.conditions if c.holds is False)

    @property
    def ok(self) -> MaybeTracedBool:
        """Tell whether all conditions hold. It is a Python bool if the static ones decide that."""
        return all_of(c.holds for c in self.conditions)

    def __bool__(self) -> NoReturn:
        raise TypeError("a Report has no truth value; use report.ok")

    def __repr__(self) -> str:
        def status(holds: MaybeTracedBool) -> str:
            return "ok" if holds is True else "FAILS" if holds is False else "traced"

        lines = [f"  {status(c.holds):6} {c.message}" for c in self.conditions]
        return "\n".join(["Report(", *lines, ")"])
