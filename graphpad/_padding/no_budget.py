"""What a call does when it is given no budget: it keeps the shapes that it finds."""

from collections.abc import Mapping

from .._core.graphs.graph import Graph
from .._core.graphs.schema import GLOBALS
from .._core.tables.convert import axis_lengths
from .budget import Budget
from .fill import Fill


def own_budget(graph: Graph) -> Budget:
    """The budget with the graph's own shapes."""
    return budget_of_lengths(axis_lengths(graph))


def budget_of_lengths(lengths: Mapping[str, int]) -> Budget:
    return Budget(lengths[GLOBALS], {axis: n for axis, n in lengths.items() if axis != GLOBALS})


def check_fill_has_budget(fill: Fill, budget: Budget | None) -> None:
    if budget is None and fill is not None:
        raise ValueError("fill needs a budget: without one there is no padding to fill")
