"""The one kind of error that is graphpad's own."""

from typing import Any

from .frozen import Public


class BudgetError(ValueError, metaclass=Public):
    """A `BudgetError` is the `ValueError` that is raised when graphs do not fit a budget.

    Host code also raises it for a graph that has overflowed, and the message then gives the cause.

    Attributes:
        needed: A budget that would fit, which the message also gives. It is `None` if no such
            budget is known.

    >>> try:
    ...     gp.pad(gp.Graph.from_edges([0], [1], 9), gp.Budget(2, nodes=8, edges=4))
    ... except gp.BudgetError as error:
    ...     print(error.needed)
    Budget(graphs=2, nodes=10, edges=4)
    """

    needed: Any = None
